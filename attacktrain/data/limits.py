"""The stated limits on input. They lie far above real data, so passing one usually means a file was misread."""

__all__ = ["MAX_CLASSES", "MAX_COLUMNS", "MAX_LABELS", "MAX_TEXT_CHARACTERS"]

MAX_TEXT_CHARACTERS = 1_000_000
MAX_CLASSES = 50_000
MAX_LABELS = 5_000
"""Of a multi-label model. Each row holds a byte for each."""
MAX_COLUMNS = 16_384
