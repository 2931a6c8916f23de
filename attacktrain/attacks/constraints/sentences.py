"""The constraint that a sentence encoder still finds the same meaning."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from attacktrain.attacks.parts import ModelConstraint
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.engine import Runner
    from attacktrain.models.helpers.sentences import SentenceEncoder


@dataclass(frozen=True)
class SentenceSimilarity(ModelConstraint):
    """The cosine between the text before and after an edit is at least `min_similarity`.

    With a `window`, only that many words around each edit are compared, and `skip_short` exempts shorter fields. The
    text before is the original, or the text one edit earlier; several edits at once are then taken one by one.

    Args:
        encoder: The sentence encoder.
        min_similarity: A cosine.
        window: In words, or None for the whole field.
        against_original: Compare with the original text, not with the text one edit earlier.
        skip_short: Pass a field that is shorter than the window.
        replaceable_by_fit: Let the edit table use the fit score in its place.
    """

    encoder: SentenceEncoder
    min_similarity: float
    window: int | None = None
    against_original: bool = True
    skip_short: bool = False
    replaceable_by_fit: bool = False

    @property
    def per_edit(self) -> bool:  # type: ignore[override]
        return self.window is not None

    def describe(self) -> dict[str, Any]:
        # Only training reads it, so it is no setting of an attack.
        return {key: value for key, value in super().describe().items() if key != "replaceable_by_fit"}

    def _pairs(self, candidate: Text) -> Iterator[tuple[str, str]]:
        before = candidate.original if self.against_original else candidate.previous
        if before is None:
            return
        if self.window is None:
            yield from ((old, new) for old, new in zip(before.fields, candidate.fields) if old != new)
            return
        for slot, new in candidate.edits:
            after = candidate if self.against_original or len(candidate.edits) == 1 else before.replace(slot, new)
            if not self.skip_short or len(before.slots_of(before.field_of(slot))) >= self.window:
                yield before.window(slot, self.window), after.window(slot, self.window)
            if not self.against_original:
                before = after

    async def _lowest_cosines(self, candidates: list[Text], runner: Runner, probe: Probe) -> list[float]:
        pairs = [list(self._pairs(candidate)) for candidate in candidates]
        # Remember windows: after one edit is refused, a search asks about the others again, mostly unchanged.
        ask = probe.ask if self.window is None else probe.ask_once
        cosines = iter(await ask(runner, [pair for of_one in pairs for pair in of_one]))
        return [min([float(next(cosines)) for _ in of_one], default=1.0) for of_one in pairs]

    async def judge(self, candidates: list[Text], probe: Probe) -> Sequence[bool]:
        rough = getattr(self.encoder, "rough", None)
        cosines = await self._lowest_cosines(candidates, rough or self.encoder, probe)
        if rough:
            close = [i for i, c in enumerate(cosines) if abs(c - self.min_similarity) < self.encoder.rough_error]
            for i, exact in zip(close, await self._lowest_cosines([candidates[i] for i in close], self.encoder, probe)):
                cosines[i] = exact
            probe.break_similarity_ties = self._break_ties
        passed = [cosine >= self.min_similarity for cosine in cosines]
        probe.similarity.update((c.content, cosine) for c, cosine, ok in zip(candidates, cosines, passed) if ok)
        return passed

    async def _break_ties(self, texts: list[Text], probe: Probe) -> None:
        """Makes sure that the most similar of `texts` is the one that the exact encoder would name."""
        cosines = [probe.similarity.get(text.content, -1.0) for text in texts]
        floor = max(cosines) - self.encoder.rough_error
        if len(tied := [text for text, cosine in zip(texts, cosines) if cosine > floor]) > 1:
            exact = await self._lowest_cosines(tied, self.encoder, probe)
            probe.similarity.update(zip((text.content for text in tied), exact))
