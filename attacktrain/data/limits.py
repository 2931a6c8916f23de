"""The stated limits on input. They lie far above real data, so passing one usually means a file was misread."""

__all__ = ["MAX_CLASSES", "MAX_COLUMNS", "MAX_TEXT_CHARACTERS"]

MAX_TEXT_CHARACTERS = 1_000_000
MAX_CLASSES = 50_000
MAX_COLUMNS = 16_384
