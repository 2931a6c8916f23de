"""English parts of speech and inflections, from tables alone: no tagger model and no download."""

from collections.abc import Sequence
from functools import lru_cache

from attacktrain.text.tables import shipped_table

__all__ = ["fits", "inflections", "parts_of_speech", "tag"]

_CACHED_WORDS = 1 << 16
# Forms carry Penn Treebank names (NNS, VBD, JJR), whose first letter gives the part of speech.
_TAG_OF_LETTER = {"N": "NOUN", "V": "VERB", "J": "ADJ", "R": "ADV"}
_LETTER_OF_TAG = {name: letter for letter, name in _TAG_OF_LETTER.items()}

_FUNCTION_WORDS = {
    "DET": "a an the this that these those each every another some any no either neither my your his her its our their",
    "PRON": "i you he she it we they me him us them who whom whose which what myself yourself himself herself itself "
    "ourselves themselves something nothing anything everything someone anyone everyone nobody",
    "ADP": "of in on at by for with from into onto about over under between through during without within among "
    "against despite toward towards upon across than as",
    "CONJ": "and or but nor if because although though while whether unless whereas when where",
    "PRT": "to not n't 's s",
    "VERB": "am is are was were be been can could will would shall should may might must ca wo",
    "ADV": "very too quite never",
}
_FUNCTION_TAG = {word: name for name, words in _FUNCTION_WORDS.items() for word in words.split()}


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_BEFORE_BASE_VERB = _word_set(
    "can could will would shall should may might must do does did don't doesn't didn't can't cannot won't wouldn't "
    "couldn't shouldn't ca wo 'll 'd i'll you'll we'll i'd you'd"
)
_SUBJECTS = _word_set("i you he she we they who")
_LINKING_VERBS = _word_set(
    "be am is are was were been being isn't aren't wasn't weren't it's that's i'm they're 're 'm seem seems seemed "
    "feel feels felt look looks looked become becomes became remains remained tasted tastes sounded"
)
_HAVE = _word_set("have has had having 've i've we've you've haven't hasn't hadn't")
_DEGREE_WORDS = _word_set("very so too quite rather more most less least fairly extremely how pretty")
_SKIPPED = _word_set("not n't never also just always still even only really")
# These also stand alone as subjects: "this works", "a film that works".
_WEAK_DETERMINERS = _word_set("this that these those")

_SUFFIX_TAGS = (
    (("ly",), "ADV"),
    (("ous", "ful", "less", "ish", "able", "ible", "ive", "ic", "al", "esque", "y", "ed", "ing"), "ADJ"),
    (("ize", "izes", "ify", "ifies"), "VERB"),
)


@lru_cache(maxsize=_CACHED_WORDS)
def _forms(word: str) -> dict[str, float]:
    """Each form that the word can be, with a weight that grows with how often it is."""
    entries = (entry.split(":") for entry in shipped_table("forms").rows.get(word, "").split())
    return {form: float(weight) for form, weight in entries}


@lru_cache(maxsize=_CACHED_WORDS)
def _tag_weights(word: str) -> dict[str, float]:
    weights: dict[str, float] = {}
    for form, weight in _forms(word).items():
        weights[_TAG_OF_LETTER[form[0]]] = weights.get(_TAG_OF_LETTER[form[0]], 0.0) + weight
    return weights


def parts_of_speech(word: str) -> frozenset[str]:
    """Every universal tag that the word can have; empty for an unknown word."""
    word = word.lower()
    return frozenset([_FUNCTION_TAG[word]] if word in _FUNCTION_TAG else _tag_weights(word))


def _guess(word: str) -> str:
    if not any(character.isalpha() for character in word):
        return "NUM" if any(character.isdigit() for character in word) else "X"
    if word in _BEFORE_BASE_VERB or word in _LINKING_VERBS or word in _HAVE:
        return "VERB"
    return next((name for suffixes, name in _SUFFIX_TAGS if word.endswith(suffixes)), "ADJ" if "-" in word else "NOUN")


@lru_cache(maxsize=_CACHED_WORDS)
def _usual_tag(word: str) -> str:
    weights = _tag_weights(word)
    return _FUNCTION_TAG.get(word) or (max(weights, key=weights.__getitem__) if weights else _guess(word))


@lru_cache(maxsize=_CACHED_WORDS)
def _tag_in_context(word: str, before: str, tag_before: str, tag_after: str) -> str:
    """The word's commonest tag, after its context has made some tags likelier."""
    if word == "like" and not (before in _SUBJECTS or before in _BEFORE_BASE_VERB or before == "to"):
        return "ADP"  # WordNet has no prepositions, so its counts cannot tell
    forms = _forms(word)
    odds: dict[str, float] = {}
    if before in _BEFORE_BASE_VERB or before == "to":
        odds = {"VERB": (8 if before == "to" else 100) if "VB" in forms else 0.2}
    elif before in _SUBJECTS:
        odds = {"VERB": 30}
    elif before in _HAVE:
        odds = {"VERB": 20 if "VBN" in forms else 0.1}
    elif before in _DEGREE_WORDS:
        odds = {"ADJ": 20, "ADV": 10, "VERB": 0.1}
    elif before in _LINKING_VERBS:
        odds = {"ADJ": 8, "VERB": 1 if "VBG" in forms or "VBN" in forms else 0.02}
    elif before == "it" or before in _WEAK_DETERMINERS:
        odds = {"VERB": 4 if "VBZ" in forms or "VBD" in forms else 0.2}
    elif tag_before in ("DET", "ADJ"):
        odds = {"VERB": 0.02, "ADV": 0.3, "ADJ": 3 if tag_after in ("NOUN", "ADJ", "CONJ") else 0.4}
    elif tag_before == "ADP":
        odds = {"VERB": 1 if "VBG" in forms else 0.05}
    elif tag_before == "NOUN":
        odds = {"VERB": 3 if "VBZ" in forms or "VBD" in forms else 0.5}
    if tag_after in ("DET", "PRON") and tag_before not in ("DET", "ADJ"):
        odds["VERB"] = odds.get("VERB", 1) * 5
    elif tag_after == "ADJ":
        odds["ADV"] = odds.get("ADV", 1) * 3
    weights = _tag_weights(word)
    return max(weights, key=lambda name: weights[name] * odds.get(name, 1))


def tag(words: Sequence[str]) -> tuple[str, ...]:
    """A universal tag for each word: NOUN, VERB, ADJ or ADV, else DET, PRON, ADP, CONJ, PRT, NUM or X.

    Args:
        words: A sentence's words, in order.

    Returns:
        One tag for each.
    """
    lowered = [word.lower().replace("’", "'") for word in words]
    tags = [*map(_usual_tag, lowered), "X"]
    before, tag_before = "", "X"
    for position, word in enumerate(lowered):
        if word not in _FUNCTION_TAG and len(_tag_weights(word)) > 1:
            tags[position] = _tag_in_context(word, before, tag_before, tags[position + 1])
        if word not in _SKIPPED:
            before, tag_before = word, tags[position]
    return tuple(tags[:-1])


@lru_cache(maxsize=_CACHED_WORDS)
def _listed_parts(word: str) -> dict[str, str]:
    """For each of the word's shipped neighbours, the parts of speech in which the two are alike."""
    return dict(entry.split(":") for entry in shipped_table("neighbours").rows.get(word, "").split())


@lru_cache(maxsize=4 * _CACHED_WORDS)
def fits(word: str, replacement: str, tag: str) -> bool:
    """Whether the replacement has the part of speech and inflection of the word, used with that tag.

    A word that the tables do not know passes, on either side.

    Args:
        word: The word in the sentence.
        replacement: The word to take its place.
        tag: The word's tag there.

    Returns:
        Whether the grammar holds.
    """
    word, replacement = word.lower(), replacement.lower()
    parts, replacement_parts = parts_of_speech(word), parts_of_speech(replacement)
    if not parts or not replacement_parts:
        return True
    letter = _LETTER_OF_TAG.get(tag)
    if letter is None or tag not in replacement_parts:
        return tag in replacement_parts
    listed = _listed_parts(word).get(replacement)
    if listed is not None:
        return letter in listed
    word_forms = [form for form in _forms(word) if form[0] == letter]
    return not word_forms or any(form in _forms(replacement) for form in word_forms)


@lru_cache(maxsize=_CACHED_WORDS)
def inflections(word: str, tag: str) -> tuple[str, ...]:
    """The other inflections of a noun, verb, adjective or adverb, lower-case and sorted."""
    if tag not in _LETTER_OF_TAG:
        return ()
    import lemminflect

    word = word.lower()
    lemmas = lemminflect.getAllLemmas(word, tag).get(tag, ())
    spellings = (forms for lemma in lemmas for forms in lemminflect.getAllInflections(lemma, tag).values())
    return tuple(sorted({form for forms in spellings for form in forms if " " not in form} - {word}))
