"""Keeping transformers' own reports and bars out of ours."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Downloads keep their progress bars."""
    from huggingface_hub import utils as hub
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    silenced = had_bars and not hub.are_progress_bars_disabled()
    logging.set_verbosity_error()
    if silenced:
        logging.disable_progress_bar()
        hub.enable_progress_bars()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if silenced:
            logging.enable_progress_bar()
