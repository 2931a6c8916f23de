"""Disguises: ways to write a message that a person still reads and a filter may not. Links and numbers stay whole."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING

import regex

from attacktrain.attacks.parts import Transformation
from attacktrain.attacks.surroundings import adjoining
from attacktrain.attacks.transformations import spellings
from attacktrain.attacks.transformations.characters import LONGEST_WORD
from attacktrain.errors import unknown_name
from attacktrain.text import Text

if TYPE_CHECKING:
    from attacktrain.attacks.attack import Attack
    from attacktrain.attacks.probe import Probe

# A word with a digit in it, and whatever a phone would make a link of.
_KEPT_WHOLE = regex.compile(r"\d|(?<![\w-])[\w-]++(?:\.[\w-]++)*\.(?:[a-z]{2,}+|[A-Z]{2,}+)(?!\w)(?:/\S*+)?")


class Disguise(Transformation):
    """Draws a style at random, and writes any number of words in it."""

    def draw(self, text: Text, slots: Sequence[int], probe: Probe) -> dict[int, str]:
        """What to put in some of `slots`. A word that is disguised already is written anew from the original."""
        raise NotImplementedError

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        return [text.edit(edits) for slot in slots if (edits := self.draw(text, [slot], probe))]


@lru_cache(maxsize=4096)
def _plain_slots(original: Text, spares_numbers: bool) -> frozenset[int]:
    """Those of the words that may be respelt."""
    kept = [[match.span() for match in _KEPT_WHOLE.finditer(field) if spares_numbers] for field in original.fields]
    return frozenset(
        slot
        for slot, (start, end) in enumerate(original.spans)
        if 0 < end - start <= LONGEST_WORD
        and not any(start < last and first < end for first, last in kept[original.field_of(slot)])
    )


def _respellable(text: Text, slots: Sequence[int], spares_numbers: bool = True) -> list[int]:
    """Merged words are left out, since writing one of them anew would lose the other."""
    plain, words = _plain_slots(text.original, spares_numbers), text.words
    return [s for s in slots if s in plain and words[s] and not (s + 1 in plain and not words[s + 1])]


@dataclass(frozen=True)
class Respelling(Disguise):
    """Writes words in one of the styles of `spellings.STYLES`, or in several, one over the other.

    Args:
        styles: Their names, in the order to apply them.
        spares_numbers: Whether links and words with a digit stay whole, as a sender needs them to.
    """

    styles: tuple[str, ...]
    spares_numbers: bool = True

    def draw(self, text: Text, slots: Sequence[int], probe: Probe) -> dict[int, str]:
        new = words = {slot: text.original.words[slot] for slot in _respellable(text, slots, self.spares_numbers)}
        for name in self.styles:
            write = spellings.STYLES[name](probe.rng)
            new = {slot: write(word) for slot, word in new.items()}
        return {slot: word for slot, word in new.items() if word != words[slot]}


@dataclass(frozen=True)
class MergeWords(Disguise):
    """Leaves out the spaces between words.

    Args:
        max_words: The most that become one.
    """

    max_words: int = 4

    def draw(self, text: Text, slots: Sequence[int], probe: Probe) -> dict[int, str]:
        edits: dict[int, str] = {}
        free = set(_respellable(text, probe.editable(text)))
        for slot in sorted(slots):
            if slot not in free or slot in edits:
                continue
            for last in range(slot, slot + int(probe.rng.integers(1, self.max_words))):
                if last + 1 not in free or not adjoining(text, last):
                    break
                edits[slot], edits[last + 1] = edits.get(slot, text.words[slot]) + text.words[last + 1], ""
        return edits


@cache
def _built_in_texts() -> frozenset[str]:
    return frozenset(files(__package__).joinpath("tables/harmless.txt").read_text("utf-8").splitlines())


@dataclass(frozen=True)
class Padding(Disguise):
    """Adds a harmless text, or a few words of such texts, before or after the message. It needs margins to write in.

    Args:
        texts: Harmless texts. By default a few everyday English sentences.
        max_words: The most that it adds on each side.
    """

    texts: frozenset[str] = field(default_factory=_built_in_texts)
    max_words: int = 30

    @cached_property
    def _pool(self) -> list[list[str]]:
        return [words for text in sorted(self.texts) if (words := text.split()[: self.max_words])]

    def draw(self, text: Text, slots: Sequence[int], probe: Probe) -> dict[int, str]:
        edits, rng, pool = {}, probe.rng, self._pool
        if not pool or not any(field.strip() for field in text.original.fields):
            return {}
        margins = [slot for slot in slots if not text.original.words[slot]]
        for slot in margins:
            if rng.random() < 0.6:
                added = pool[rng.integers(len(pool))]
            else:
                sources = (pool[number] for number in rng.integers(len(pool), size=rng.integers(1, 9)))
                added = [words[rng.integers(len(words))] for words in sources]
            padding = " ".join([*added, *text.words[slot].split()][: self.max_words])
            edits[slot] = f"{padding} " if slot == text.slots_of(text.field_of(slot)).start else f" {padding}"
        return edits


@dataclass(frozen=True)
class Weaving(Disguise):
    """Puts a harmless word after some of the message's own.

    Args:
        texts: The harmless texts that the words are taken from. By default a few everyday English sentences.
    """

    texts: frozenset[str] = field(default_factory=_built_in_texts)

    @cached_property
    def _pool(self) -> list[str]:
        return [word for text in sorted(self.texts) for word in text.split()[:30] if word.isalpha()]

    def draw(self, text: Text, slots: Sequence[int], probe: Probe) -> dict[int, str]:
        rng, pool, open_slots = probe.rng, self._pool, _respellable(text, slots)
        if not pool:
            return {}
        # Only half of the words, or the message would no longer be readable.
        chosen = rng.permutation(open_slots)[: math.ceil(len(open_slots) / 2)].tolist()
        return {slot: f"{text.original.words[slot]} {pool[rng.integers(len(pool))]}" for slot in chosen}


KINDS: dict[str, Disguise] = {
    **{name: Respelling((name,)) for name in spellings.STYLES},
    "merged": MergeWords(),
    "woven": Weaving(),
    "padding": Padding(),
}
# Leetspeak's signs cannot be told from separators, so the two together are past reading.
_LAYERS = (("look-alikes", "parted"), ("typos", "look-alikes"), ("leet", "split"))


@dataclass(frozen=True)
class Disguises(Disguise):
    """Any of several kinds of disguise.

    Args:
        kinds: Those to choose from.
    """

    kinds: tuple[Disguise, ...]

    @classmethod
    def named(cls, names: Iterable[str] = KINDS) -> Disguises:
        """These kinds, and those pairs of them that are still readable one over the other."""
        names = list(dict.fromkeys(names))
        for name in names:
            if name not in KINDS:
                raise unknown_name("kind of disguise", name, KINDS)
        layered = (Respelling(styles) for styles in _LAYERS if set(styles) <= set(names))
        return cls((*(KINDS[name] for name in names), *layered))

    @property
    def paddings(self) -> list[Disguise]:
        return [kind for kind in self.kinds if isinstance(kind, Padding)]

    @property
    def rewritings(self) -> list[Disguise]:
        return [kind for kind in self.kinds if not isinstance(kind, Padding)]

    def draw(self, text: Text, slots: Sequence[int], probe: Probe) -> dict[int, str]:
        return self.kinds[probe.rng.integers(len(self.kinds))].draw(text, slots, probe)

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        return [candidate for kind in self.kinds for candidate in await kind.propose(text, slots, probe)]


def padding_with(attack: Attack, texts: Iterable[str]) -> Attack:
    """The attack, padding with these texts if it pads at all. A filter's own harmless rows are the best camouflage."""
    if not isinstance(disguises := attack.transformation, Disguises) or not (pool := frozenset(texts)):
        return attack
    kinds = (replace(kind, texts=pool) if isinstance(kind, Padding | Weaving) else kind for kind in disguises.kinds)
    return replace(attack, transformation=Disguises(tuple(kinds)))


def also_in_numbers(attack: Attack) -> Attack:
    """The attack, with each of its styles once more for numbers and links too."""
    if not isinstance(disguises := attack.transformation, Disguises):
        return attack
    more = (replace(kind, spares_numbers=False) for kind in disguises.kinds if isinstance(kind, Respelling))
    return replace(attack, transformation=Disguises((*disguises.kinds, *more)))
