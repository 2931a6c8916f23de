"""The four kinds of part that make an attack. Parts hold settings and never change; a `Probe` holds the state."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from attacktrain.engine import Request
from attacktrain.errors import UsageError
from attacktrain.text import Candidates, Content, Text

if TYPE_CHECKING:
    from attacktrain.attacks.probe import Probe
    from attacktrain.models.victims.victims import Victim

__all__ = [
    "Constraint",
    "Goal",
    "ModelConstraint",
    "Part",
    "Scored",
    "Search",
    "Transformation",
    "WordConstraint",
    "WordSwap",
]


class Scored(NamedTuple):
    """A text, and what the victim and the goal made of it.

    Args:
        text: The candidate.
        output: What the victim answered: logits, a generated string, a loss.
        score: Searches make this larger.
        succeeded: Whether the goal is reached.
    """

    text: Text
    output: Any
    score: float
    succeeded: bool


def best_first(scored: Iterable[Scored]) -> list[Scored]:
    """The successes, then the rest, each by falling score."""
    return sorted(scored, key=lambda entry: (not entry.succeeded, -entry.score))


class Part:
    needs_gradients = False

    def check(self, victim: Victim, field_names: Sequence[str]) -> None:
        """Raises `UsageError`, before the first example, if this part cannot work with the victim or the fields."""

    def describe(self) -> dict[str, Any]:
        """The part's class and public attributes, for the record of a run."""
        settings = {name: _plain(value) for name, value in vars(self).items() if not name.startswith("_")}
        return {"type": type(self).__name__, **settings}

    def parts(self) -> Iterator[Part]:
        """This part, and those that it holds."""
        yield self
        for value in vars(self).values():
            for inner in value if isinstance(value, tuple | list) else (value,):
                if isinstance(inner, Part):
                    yield from inner.parts()


def require_positive(part: Part, *names: str) -> None:
    for name in names:
        if not (value := getattr(part, name)) > 0:
            raise UsageError(f"The {name} of {type(part).__name__} must be above 0, not {value}.")


def has_array_form(part: Part, method: str, *replaced: str) -> bool:
    """Whether `method` can stand in for the `replaced` ones: no subclass has overridden those and left it behind."""
    for kind in type(part).__mro__:
        if method in vars(kind):
            return True
        if any(name in vars(kind) for name in replaced):
            break
    return False


def _plain(value: object) -> Any:
    if isinstance(value, Part):
        return value.describe()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, set | frozenset):
        digest = hashlib.sha256(ascii(sorted(map(str, value))).encode()).hexdigest()
        return f"{len(value)} entries, {digest[:8]}"
    if isinstance(value, tuple | list):
        return [_plain(entry) for entry in value]
    names = (getattr(value, attribute, None) for attribute in ("name", "pattern", "__name__"))
    return next((name for name in names if isinstance(name, str)), type(value).__name__)


class Goal(Part):
    """What counts as success, and how near a text is to it."""

    maximizable = False
    """The search runs to its end, and succeeds if it found anything better than the original."""
    skip_reason = "already_wrong"
    """The `stop_reason` of a row that it `skips`."""
    target: Any = None
    """The label that gradients lead towards. Without one, they lead away from the example's own."""

    def adapt(self, victim: Victim) -> Goal:
        """The form of this goal that suits the victim's task."""
        return self

    def request(self, victim: Victim, contents: list[Content], label: Any, exact: bool) -> Request:
        """Asks for the victim's outputs; `exact` asks at the model's own precision."""
        return Request(victim.exact_scores if exact else victim.scores, contents)

    def assess(self, outputs: Sequence[Any], texts: Sequence[Text], probe: Probe) -> tuple[Any, Any]:
        """A score and a success flag for each text. `probe.first` is None while the original is assessed.

        Args:
            outputs: What the victim answered for each text.
            texts: The texts. They may be made only when read, so read them only if you need them.
            probe: Holds the example's `label` and `original`.

        Returns:
            The scores, which searches make larger, and the flags.
        """
        raise NotImplementedError

    def unit(self, output: Any) -> float:
        """The size of the original's logits, which becomes `probe.unit`. Measured in it, scores do not depend on how
        sharp the model's outputs are, so a model cannot gain by scaling them.
        """
        return 1.0

    def skips(self, first: Scored, probe: Probe) -> bool:
        return first.succeeded

    def gradient_label(self, text: Text, probe: Probe) -> Any:
        """What the gradients at `text` lead away from, in the victim's terms, if the goal has no `target`."""
        return probe.label

    def report(self, output: Any) -> Any:
        """An output as results show it."""
        return output

    def report_for(self, output: Any, label: Any) -> Any:
        """The same in a row that has this label."""
        return self.report(output)

    def fitness(self, scores: np.ndarray) -> np.ndarray:
        """Scores on the scale that papers state temperatures and gains in: a probability, for a classifier."""
        return scores


class Transformation(Part):
    """Proposes edited texts."""

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        """Texts one edit away from `text`, at these slots. Await `probe.ask` for a model, and draw from `probe.rng`.

        Args:
            text: What to edit.
            slots: The slots that the constraints leave open.
            probe: The example's state.

        Returns:
            Edited forms of `text`.
        """
        raise NotImplementedError

    def propose_candidates(self, text: Text, slots: Sequence[int], probe: Probe) -> Candidates:
        """What `propose` gives, as arrays: all distinct, none equal to `text`. Only if `proposes_candidates`."""
        return Candidates(text, [], [])

    @property
    def proposes_candidates(self) -> bool:
        """Whether every edit is a swap or deletion of one word, and `propose_candidates` gives them."""
        return False


class WordSwap(Transformation):
    """A transformation that needs to see one word only."""

    def replacements(self, word: str, rng: np.random.Generator) -> Iterable[str]:
        """The words that may stand for `word`. Draw from `rng`, and the attack repeats under a seed."""
        raise NotImplementedError

    def _replacements_at(self, text: Text, slot: int, probe: Probe) -> Iterable[str]:
        return self.replacements(text.words[slot], probe.rng)

    def propose_candidates(self, text: Text, slots: Sequence[int], probe: Probe) -> Candidates:
        present = text.words
        at: list[int] = []
        words: list[str] = []
        for slot in slots:
            distinct = dict.fromkeys(self._replacements_at(text, slot, probe))
            distinct.pop(present[slot], None)
            at += [slot] * len(distinct)
            words += distinct
        return Candidates(text, at, words)

    @property
    def proposes_candidates(self) -> bool:
        return has_array_form(self, "propose_candidates", "propose")

    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        return list(self.propose_candidates(text, slots, probe))


class Constraint(Part):
    """Rules out slots (`editable`), candidates (`allows`), or both."""

    per_edit = False
    """Edits that it allows alone are allowed together, so training can judge each one once, before the first epoch."""

    binds_training = True
    """False for a limit that keeps an attack's successes readable, and leaves too few edits to learn from."""
    replaceable_by_fit = False
    """It costs far more than it refuses, so the edit table uses each swap's fit score in its place."""

    def for_example(self, original: Text, label: Any) -> Constraint:
        """This constraint for one example, if it depends on the `label` of `original`. None stands for no label."""
        return self

    def edit_budget(self, original: Text) -> tuple[float, float] | None:
        """For a limit on edits together: the most words, and the most characters, that may change."""
        return None

    def editable(self, text: Text, slots: Sequence[int]) -> Sequence[int]:
        """Those of `slots` that may be edited in `text`."""
        return slots

    def allows(self, candidate: Text) -> bool:
        """`candidate.edits` made it from `candidate.previous`; `candidate.original` is where the search began."""
        return True

    def filter(self, candidates: list[Text]) -> list[Text]:
        """`allows` for many candidates of one example. Override it to share work among them."""
        return list(filter(self.allows, candidates))

    def allows_candidates(self, candidates: Candidates) -> Iterable[bool]:
        """`allows` for each of a set of single swaps and deletions. Override it to spare making their texts.

        Args:
            candidates: Their `parent`, and the `slots` and `words` of their edits.

        Returns:
            A verdict for each.
        """
        return map(self.allows, candidates)


class WordConstraint(Constraint):
    """Judges a swap by its two words. Deletions and insertions pass."""

    against_original = True
    per_edit = True

    def allows_swap(self, old: str, new: str) -> bool:
        """Whether the word `new` may stand for `old`."""
        raise NotImplementedError

    def allows(self, candidate: Text) -> bool:
        if candidate.kind != "swap" or candidate.previous is None:
            return True
        words = (candidate.original if self.against_original else candidate.previous).words
        return all(self.allows_swap(words[slot], new) for slot, new in candidate.edits if new)

    def allows_candidates(self, candidates: Candidates) -> Iterable[bool]:
        words = (candidates.parent.original if self.against_original else candidates.parent).words
        return [not new or self.allows_swap(words[slot], new) for slot, new in zip(candidates.slots, candidates.words)]


class ModelConstraint(Constraint):
    """Asks a helper model, so it runs last, on the candidates that the others let through."""

    async def judge(self, candidates: list[Text], probe: Probe) -> Sequence[bool]:
        """A verdict for each of `candidates`. Await `probe.ask` for the model."""
        raise NotImplementedError


class Search(Part):
    """Chooses which texts to try. It only proposes: the probe counts queries, keeps limits and confirms success."""

    needs_scores = True
    """Whether it is lost against a model that gives only labels."""

    async def search(self, first: Scored, probe: Probe) -> Scored | None:
        """Starts from the scored original. May return the success that it prefers; else the probe's best is taken.

        Args:
            first: The original, with its score.
            probe: Proposes, admits and scores texts.

        Returns:
            A success, or None.
        """
        raise NotImplementedError
