"""Searches that make their own training rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Search
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe


class SamplingSearch(Search):
    """A search whose edits are too many to list, so that training draws them at random."""

    async def sample(self, probe: Probe) -> Text:
        """An admitted text, made without asking the victim."""
        raise NotImplementedError
