"""Word swaps that fit their sentence."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from attacktrain.attacks.parts import Transformation
from attacktrain.text import Text, grammar, match_case
from attacktrain.text.lexicon import Lexicon, load_lexicon
from attacktrain.text.phrases import article_for, without_article
from attacktrain.text.tables import shipped_table
from attacktrain.text.wordlists import are_antonyms, is_negation, load_stopwords

if TYPE_CHECKING:
    from attacktrain.attacks.fit import FitScorer, WordInContext
    from attacktrain.attacks.probe import Probe


@dataclass(frozen=True)
class FittingSwap(Transformation):
    """Neighbours and masked-LM proposals that keep the word's grammar, and that fit the original sentence.

    Args:
        scorer: Scores each swap in its sentence.
        min_fit: The least score, from 0 to 1.
        lexicon: Where the neighbours come from.
        stopwords: Words that are left alone.
        proposes: Whether the masked LM adds words of its own.
    """

    scorer: FitScorer
    min_fit: float
    lexicon: Lexicon = field(default_factory=load_lexicon)
    stopwords: frozenset[str] = field(default_factory=load_stopwords)
    proposes: bool = True

    def candidates(self, old: WordInContext) -> list[str]:
        """The lower-case words that are worth scoring."""
        if old.word in self.stopwords or is_negation(old.word):
            return []
        offered = (*self.lexicon.neighbours(old.word), *(self.scorer.proposals(old) if self.proposes else ()))
        return [
            new
            for new in dict.fromkeys(word.lower() for word in offered)
            if new != old.word and grammar.fits(old.word, new, old.tag)
            if not (is_negation(new) or are_antonyms(old.word, new))
        ]

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        original = text.original
        contexts = {index: await self.scorer.read(original.fields[index]) for index in {*map(text.field_of, slots)}}
        swaps = []
        for slot in slots:
            (start, end), article = original.spans[slot], without_article(original.words[slot])[0]
            if old := contexts[text.field_of(slot)].get((start + len(article), end)):
                swaps += [(slot, old, new) for new in self.candidates(old)]
        verdicts = await self.scorer.fits([(old, new) for _, old, new in swaps], self.min_fit)
        fitting = [(slot, new) for (slot, _, new), fits in zip(swaps, verdicts) if fits]
        return [text.replace(slot, written) for slot, new in fitting if (written := _written(original, slot, new))]


class FaithfulSwap(FittingSwap):
    """A `FittingSwap` in which a noun becomes only a synonym or a wider word. Not every film is a documentary.

    Args:
        scorer: Scores each swap in its sentence.
        min_fit: The least score, from 0 to 1.
        lexicon: Where the neighbours come from. With any but the shipped one, nouns are not held back.
        stopwords: Words that are left alone.
        proposes: Whether the masked LM adds words of its own.
    """

    def candidates(self, old: WordInContext) -> list[str]:
        same = shipped_table("nouns").rows.get(old.word) if old.tag == "NOUN" else None
        if same is None or self.lexicon is not load_lexicon():  # The table knows only the shipped lexicon's pairs.
            return super().candidates(old)
        return [new for new in super().candidates(old) if new in same.split()]


def _written(original: Text, slot: int, new: str) -> str | None:
    """In the word's case, and after the right article. None if the article would be wrong and is out of reach."""
    article, word = without_article(original.words[slot])
    if article:
        before = match_case(article_for(new), article.strip())
        return f"{before.upper() if word.isupper() and article.isupper() else before} {match_case(new, word)}"
    before = original.words[slot - 1].lower() if slot > original.slots_of(original.field_of(slot)).start else ""
    return None if before in ("a", "an") and before != article_for(new) else match_case(new, word)
