"""`textattack.transformations`."""

from __future__ import annotations

import random
import string
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from attacktrain import attacks
from attacktrain.attacks import Probe
from attacktrain.attacks import transformations as ours
from attacktrain.compat.shared import AttackedText
from attacktrain.compat.support import Adapter, Theirs, dropped, lone_probe, no_effect, overrides, ready_made
from attacktrain.engine import run_all
from attacktrain.errors import UsageError
from attacktrain.models.helpers.masked_lm import load_masked_lm
from attacktrain.recipes.augmenters import build_augmenter
from attacktrain.recipes.kit import BERT
from attacktrain.reporting.terminal import describe_provenance, warn
from attacktrain.text import Text
from attacktrain.text.lexicon import Lexicon, load_lexicon


class Transformation(Theirs):
    deterministic = True

    def __call__(
        self,
        current_text: AttackedText,
        pre_transformation_constraints: Iterable[Any] = (),
        indices_to_modify: Iterable[int] | None = None,
    ) -> list[AttackedText]:
        indices = set(range(current_text.num_words) if indices_to_modify is None else indices_to_modify)
        indices = indices.intersection(*(allowed(current_text, self) for allowed in pre_transformation_constraints))
        return self._get_transformations(current_text, indices)

    def _get_transformations(self, current_text: AttackedText, indices_to_modify: set[int]) -> list[AttackedText]:
        if self.part is None:
            raise NotImplementedError(f"{type(self).__name__} needs _get_transformations")
        text, slots = current_text.slotted, sorted(current_text.slots_at(indices_to_modify))
        return list(map(AttackedText, run_all([self.part.propose(text, slots, lone_probe(text))])[0]))


class WordSwap(Transformation):
    letters_to_insert = string.ascii_letters

    def __init__(self, letters_to_insert: str | None = None) -> None:
        self.letters_to_insert = letters_to_insert or string.ascii_letters

    def _get_random_letter(self) -> str:
        return random.choice(self.letters_to_insert)

    def _get_replacement_words(self, word: str) -> list[str]:
        if not isinstance(self.part, attacks.WordSwap):
            raise NotImplementedError(f"{type(self).__name__} needs _get_replacement_words")
        return list(self.part.replacements(word, np.random.default_rng(random.getrandbits(32))))

    def _get_transformations(self, current_text: AttackedText, indices_to_modify: set[int]) -> list[AttackedText]:
        if self.part is not None and not overrides(self, "_get_replacement_words"):
            return super()._get_transformations(current_text, indices_to_modify)
        words = current_text.words
        return [
            current_text.replace_word_at_index(index, new)
            for index in sorted(indices_to_modify)
            for new in self._get_replacement_words(words[index])
            if new != words[index]
        ]


class CompositeTransformation(Transformation):
    def __init__(self, transformations: Sequence[Any]) -> None:
        self.transformations = transformations

    @property
    def part(self) -> attacks.Transformation:
        return ours.AnyOf(*map(transformation_part, self.transformations))


class _UserTransformation(Adapter, attacks.Transformation):
    async def propose(self, text: Text, slots: Sequence[int], probe: Probe) -> Iterable[Text]:
        current = AttackedText(text)
        return [new.on_top_of(text) for new in self.wrapped(current, [], current.convert_from_original_idxs(slots))]


def transformation_part(thing: Any) -> Any:
    if not isinstance(thing, Transformation):
        return thing
    is_users = thing.part is None or overrides(thing, "__call__", "_get_transformations", "_get_replacement_words")
    return _UserTransformation.around(thing) if is_users else thing.part


def members(thing: Any) -> list[Transformation]:
    """What a constraint's `check_compatibility` is asked about. One of our own parts counts as a word swap."""
    if isinstance(thing, CompositeTransformation):
        return [member for inner in thing.transformations for member in members(inner)]
    return [thing if isinstance(thing, Transformation) else WordSwap()]


def _stand_in(name: str, missing: str) -> Lexicon:
    warn(f"{name} uses the WordNet lexicon, since {missing}.")
    return load_lexicon()


@ready_made(WordSwap)
def WordSwapEmbedding(max_candidates: int = 15, embedding: Any = None) -> Any:
    if embedding is None:
        embedding = _stand_in("WordSwapEmbedding", "no embedding= names a file of word vectors")
    return ours.NeighbourSwap(load_lexicon(embedding), max_candidates)


@ready_made(WordSwap)
def WordSwapHowNet(max_candidates: int = -1) -> Any:
    lexicon = _stand_in("WordSwapHowNet", "HowNet is not shipped")
    return ours.NeighbourSwap(lexicon, max_candidates if max_candidates > 0 else 50)


@ready_made(WordSwap)
def WordSwapWordNet(language: str = "eng") -> Any:
    if language != "eng":
        raise UsageError("The shipped WordNet is English. Use WordSwapEmbedding(embedding=FILE) or WordSwapMaskedLM.")
    return ours.NeighbourSwap(load_lexicon())


@ready_made(WordSwap)
def WordSwapGradientBased(model_wrapper: Any = None, top_n: int = 1) -> Any:
    lexicon = _stand_in("WordSwapGradientBased", "any token of the vocabulary would not keep the meaning")
    return ours.BestByGradient(ours.NeighbourSwap(lexicon), top_n)


def _typo(name: str, edit: Any, one_by_default: bool = True) -> Any:
    def make(random_one: bool = one_by_default, skip_first_char: bool = False, skip_last_char: bool = False) -> Any:
        if skip_first_char != skip_last_char:
            raise UsageError(f"{name} spares both ends of a word or neither. Set both skip_ arguments alike.")
        return edit(every=not random_one, inner=skip_first_char or edit.inner)

    make.__name__ = name
    return ready_made(WordSwap)(make)


WordSwapNeighboringCharacterSwap = _typo("WordSwapNeighboringCharacterSwap", ours.SwapCharacters)
WordSwapRandomCharacterDeletion = _typo("WordSwapRandomCharacterDeletion", ours.DeleteCharacter)
WordSwapRandomCharacterInsertion = _typo("WordSwapRandomCharacterInsertion", ours.InsertCharacter)
WordSwapRandomCharacterSubstitution = _typo("WordSwapRandomCharacterSubstitution", ours.SubstituteCharacter)
WordSwapQWERTY = _typo("WordSwapQWERTY", ours.KeyboardTypo)
WordSwapHomoglyphSwap = _typo("WordSwapHomoglyphSwap", ours.Homoglyph, False)
WordSwapInvisibleCharacters = _typo("WordSwapInvisibleCharacters", ours.InvisibleCharacter, False)
WordSwapDeletions = _typo("WordSwapDeletions", ours.HiddenDeletion, False)
WordSwapReorderings = _typo("WordSwapReorderings", ours.HiddenReordering, False)


def _masked(edit: Any, /, **fixed: Any) -> Any:
    def make(
        masked_language_model: Any = BERT,
        tokenizer: Any = None,
        max_length: int | None = None,
        window_size: float | None = None,
        max_candidates: int = 50,
        min_confidence: float = 5e-4,
        batch_size: int | None = None,
    ) -> Any:
        unused = {"tokenizer": tokenizer, "max_length": max_length, "window_size": window_size}
        no_effect("The masked model", "It reads and batches texts in its own way.", **unused, batch_size=batch_size)
        if not isinstance(masked_language_model, str):
            raise UsageError("Give masked_language_model as a hub name or a folder. Save a model object first.")
        return edit(load_masked_lm(masked_language_model), max_candidates, min_confidence, **fixed)

    return make


@ready_made(WordSwap)
def WordSwapMaskedLM(method: str = "bae", *args: Any, **kwargs: Any) -> Any:
    if method not in ("bae", "bert-attack"):
        raise UsageError(f"The method of WordSwapMaskedLM is bae or bert-attack, not {method!r}.")
    return _masked(ours.MaskedSwap, masked=method == "bae")(*args, **kwargs)


@ready_made(Transformation)
def WordInsertionMaskedLM(*args: Any, **kwargs: Any) -> Any:
    return _masked(ours.MaskedInsertion)(*args, **kwargs)


@ready_made(Transformation)
def WordMergeMaskedLM(*args: Any, **kwargs: Any) -> Any:
    return _masked(ours.MaskedMerge)(*args, **kwargs)


@ready_made(WordSwap)
def ChineseWordSwapMaskedLM(*, model: str = "FacebookAI/xlm-roberta-base") -> Any:
    return ours.MaskedSwap(load_masked_lm(model), 5)


@ready_made(WordSwap)
def WordSwapInflections() -> Any:
    return ours.InflectionSwap()


@ready_made(WordSwap)
def WordSwapChangeNumber(*, n: int = 3) -> Any:
    return ours.ChangeNumber(n)


@ready_made(WordSwap)
def WordSwapChangeName(num_name_replacements: int = 3) -> Any:
    warn("WordSwapChangeName changes the names of places too.")
    return ours.ChangeName(num_name_replacements)


@ready_made(WordSwap)
def WordSwapChangeLocation(n: int = 3) -> Any:
    warn("WordSwapChangeLocation changes the names of people too.")
    return ours.ChangeName(n)


@ready_made(WordSwap)
def WordSwapContract() -> Any:
    warn("WordSwapContract and WordSwapExtend are one here: each both forms contractions and expands them.")
    return ours.Contractions()


WordSwapExtend = WordSwapContract


@ready_made(Transformation)
def WordDeletion() -> Any:
    return ours.DeleteWord()


@ready_made(Transformation)
def WordInnerSwapRandom() -> Any:
    return ours.ExchangeWords()


@ready_made(Transformation)
def WordInsertionRandomSynonym() -> Any:
    return ours.NeighbourInsertion()


def BackTranslation(*, translator: str | None = None, pivot: str | None = None, language: str | None = None) -> Any:
    """For `Augmenter` only, with the arguments of our own back-translation."""
    augmenter = build_augmenter("back-translation", translator=translator, pivot=pivot, language=language)
    warn(f"BackTranslation is made by: {describe_provenance(augmenter.provenance())}.")
    return augmenter


_CHINESE = "Use ChineseWordSwapMaskedLM, or your own table with WordSwapEmbedding(embedding=FILE)."
ChineseHomophoneCharacterSwap = dropped("ChineseHomophoneCharacterSwap", _CHINESE)
ChineseMorphonymCharacterSwap = dropped("ChineseMorphonymCharacterSwap", _CHINESE)
ChineseWordSwapHowNet = dropped("ChineseWordSwapHowNet", _CHINESE)
BackTranscription = dropped("BackTranscription", "The nearest is BackTranslationAugmenter.")
