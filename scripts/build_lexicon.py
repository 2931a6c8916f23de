"""Build the tables in attacktrain/text/tables from WordNet 3.0. The same input gives the same tables.

    python scripts/build_lexicon.py path/to/nltk_data

The folder holds corpora/wordnet, corpora/opinion_lexicon and sentiment/vader_lexicon, unpacked, as plain files. The two
sentiment lists only filter and rank what WordNet proposes. docs/lexicon.md describes the method.
"""

import argparse
import math
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import lemminflect
import nltk
from nltk.corpus.reader.wordnet import Synset, WordNetCorpusReader

from attacktrain.text.tables import FOLDER, write_table
from attacktrain.text.wordlists import are_antonyms, load_stopwords

NAME = "wordnet-1"
MAX_NEIGHBOURS = 20  # for each part of speech
MIN_SENSE = 0.12  # how common a sense must be, as a share of the word's commonest
MIN_PART_OF_SPEECH = 0.08  # how often a word must be used in a part of speech to have neighbours in it
MIN_SCORE = 0.06

# Parts of speech go by the first letter of their Penn Treebank forms.
LETTERS = {"n": "N", "v": "V", "a": "J", "s": "J", "r": "R"}
UNIVERSAL = {"N": "NOUN", "V": "VERB", "J": "ADJ", "R": "ADV"}
# WordNet counts lemmas, so a lemma's count is shared among its forms by these rough shares.
FORM_SHARES = {
    "N": {"NN": 0.75, "NNS": 0.25},
    "V": {"VB": 0.35, "VBD": 0.2, "VBN": 0.2, "VBG": 0.13, "VBZ": 0.12},
    "J": {"JJ": 1.0, "JJR": 0.05, "JJS": 0.05},
    "R": {"RB": 1.0, "RBR": 0.05, "RBS": 0.05},
}
BASE_FORMS = {"NN", "VB", "JJ", "RB"}

ABSTRACT_NOUNS = {
    f"noun.{name}" for name in ("act", "attribute", "cognition", "communication", "event", "feeling", "state")
}
NUMBERS = {"integer.n.01", "cardinal.a.02", "ordinal.a.02"}
OFFENSIVE_DOMAINS = {"obscenity.n.02", "ethnic_slur.n.01", "disparagement.n.01"}
OFFENSIVE_GLOSS = re.compile(r"\b(offensive|obscene|vulgar|derogatory|disparaging) (term|name|word|slang)|ethnic slur")
# Offensive words that WordNet does not mark, or marks in a rare sense only.
OFFENSIVE_WORDS = re.compile(
    r"\w*(fuck|shit|nigg|bitch|whore|slut|asshole|goddam)\w*|(ass|arse|bastard|blackamoor|bugger|chink|cock|coolie|coon"
    r"|crap|crappy|cretin|cretinous|cripple|cunt|dago|damn|damned|darky|dick|dike|dyke|fag|faggot|fagot|gimp|gimpy|gook"
    r"|gyp|gypsy|gipsy|harlot|homo|hussy|jew|midget|mongoloid|mulatto|negro|negroid|oriental|piss|pissed|prick|pussy"
    r"|queer|retard|retarded|sissy|spastic|spic|squaw|tit|turd|twat|wank|wench|wop)(s|es|ly|ness)?"
)
# Words with a harmless sense in WordNet that a reader would take in another, or as an insult.
NEVER_OFFERED = (
    {"gay", "gayly", "gaily", "colored", "coloured", "welsh", "welch", "pansy", "fairy", "moron", "moronic", "imbecile"}
    | {"intercourse", "ejaculate", "ejaculation", "molest", "rape", "hooker", "tart", "horny", "hump", "screw", "boob"}
    | {"fart", "sod", "freaking", "lam", "scat", "hare", "ware"}
)

Lemma = tuple[str, str]  # a word and the letter of its part of speech


def is_plain_word(word: str) -> bool:
    return re.fullmatch("[a-z]{2,}", word) is not None


@cache
def spellings(lemma: Lemma) -> dict[str, tuple[str, ...]]:
    """The lemma's forms, each with its spellings, the usual one first."""
    word, letter = lemma
    found = lemminflect.getAllInflections(word, UNIVERSAL[letter])
    if "VBD" in found:
        found.setdefault("VBN", found["VBD"])
    forms = {}
    for form in FORM_SHARES[letter]:
        options = (word,) if form in BASE_FORMS else tuple(filter(is_plain_word, found.get(form, ())))
        if form == "NNS" and options[:1] != (word,):
            options = tuple(option for option in options if option != word)  # "film" is listed as a plural of film
        if options:
            forms[form] = options
    return forms


def read_polarities(folder: Path) -> dict[str, int]:
    """+1 or -1 for each word that carries sentiment."""
    polarities = {}
    for name, sign in (("positive", 1), ("negative", -1)):
        lines = (folder / f"corpora/opinion_lexicon/{name}-words.txt").read_text(encoding="latin-1").splitlines()
        polarities.update(dict.fromkeys(filter(is_plain_word, lines), sign))
    # Where the lists disagree, VADER's graded ratings win: the other has "funny" as negative.
    for line in (folder / "sentiment/vader_lexicon/vader_lexicon.txt").read_text(encoding="utf-8").splitlines():
        word, rating = line.split("\t")[:2]
        if abs(float(rating)) >= 1:
            polarities[word] = 1 if float(rating) > 0 else -1
    return polarities


class Builder:
    def __init__(self, folder: Path) -> None:
        nltk.data.path.append(str(folder))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the multilingual functions are not needed
            wordnet = WordNetCorpusReader(str(folder / "corpora/wordnet"), None)
        self.polarities = read_polarities(folder)
        self.stopwords = load_stopwords()
        index = map(str.split, (folder / "corpora/wordnet/index.sense").read_text(encoding="utf-8").splitlines())
        rank_and_count = {key: (int(rank), int(count)) for key, _, rank, count in index}

        self.counts: Counter[Lemma] = Counter()
        self.senses: dict[Lemma, dict[Synset, float]] = defaultdict(dict)
        self.members: dict[Synset, list[str]] = defaultdict(list)
        self.adverbs: dict[Synset, list[Synset]] = defaultdict(list)
        for synset in wordnet.all_synsets():
            for adjective in adjectives_of(synset) if synset.pos() == "r" else ():
                self.adverbs[adjective].append(synset)
            for entry in synset.lemmas():
                if is_plain_word(entry.name()):
                    lemma = (entry.name(), LETTERS[synset.pos()])
                    rank, count = rank_and_count.get(entry.key(), (9, 0))
                    self.counts[lemma] += count
                    # Most senses were never counted; for them the order of senses is all there is to go by.
                    self.senses[lemma][synset] = count**0.9 + 2 / rank
                    self.members[synset].append(entry.name())
        for senses in self.senses.values():
            commonest = max(senses.values())
            senses.update({synset: weight / commonest for synset, weight in senses.items()})

        self.forms: dict[str, Counter[str]] = defaultdict(Counter)
        self.readings: dict[str, Counter[Lemma]] = defaultdict(Counter)
        for lemma, senses in self.senses.items():
            for form, options in spellings(lemma).items():
                for word in options:
                    weight = (self.counts[lemma] + 0.5 * len(senses)) * FORM_SHARES[lemma[1]][form]
                    if form in ("VBG", "VBN") and (word, "J") in self.senses:
                        weight *= 0.4  # "boring" and "charming" are seldom verbs
                    self.forms[word][form] += weight
                    self.readings[word][lemma] += weight

    def related(self, synset: Synset) -> list[tuple[Synset, float]]:
        if synset.pos() != "r":
            return related_synsets(synset)
        # Adverbs have no links of their own, so they borrow those of their adjectives.
        closest = {synset: 1.0}
        for adjective in adjectives_of(synset):
            for other, closeness in related_synsets(adjective):
                for adverb in self.adverbs.get(other, ()):
                    closest[adverb] = max(closest.get(adverb, 0.0), 0.7 * closeness)
        return sorted(closest.items())

    def usage(self, word: str, lemma: Lemma) -> float:
        """The share of the word's uses that are forms of this lemma."""
        return self.readings[word][lemma] / self.readings[word].total()

    def commonness(self, lemma: Lemma, synset: Synset) -> float:
        """How common the sense is, as a share of the lemma's commonest."""
        share = self.senses[lemma][synset]
        polarity = self.polarities.get(lemma[0])
        # WordNet's counts undervalue senses of praise and blame: in them, "great" is nearly always "large".
        if polarity and lemma[1] in "JR":
            allies = sum(self.polarities.get(word) == polarity for word in self.members[synset])
            if allies >= 3:
                return max(share, 0.4)
        return share

    def familiarity(self, lemma: Lemma) -> float:
        """From 0, for a word that only WordNet knows, to 1."""
        word, letter = lemma
        if word in self.stopwords or word in NEVER_OFFERED or OFFENSIVE_WORDS.fullmatch(word):
            return 0
        if any(is_offensive(synset) and share >= 0.5 for synset, share in self.senses[lemma].items()):
            return 0
        listed = UNIVERSAL[letter] in lemminflect.getAllLemmas(word)
        evidence = 0.35 * listed + 0.25 * (word in self.polarities) + 0.2 * math.log1p(self.counts[lemma])
        return min(evidence, 1.0)

    def lemma_neighbours(self, lemma: Lemma, familiarity: dict[Lemma, float]) -> dict[str, float]:
        word, letter = lemma
        polarity = self.polarities.get(word, 0)
        scores: dict[str, float] = {}
        for synset in self.senses[lemma]:
            own_commonness = self.commonness(lemma, synset)
            if own_commonness < MIN_SENSE or is_offensive(synset) or is_number(synset):
                continue
            for related, closeness in self.related(synset):
                for other in self.members.get(related, ()):
                    commonness, other_polarity = (
                        self.commonness((other, letter), related),
                        self.polarities.get(other, 0),
                    )
                    if (
                        commonness < MIN_SENSE
                        or other == word
                        or polarity * other_polarity < 0
                        or is_offensive(related)
                    ):
                        continue
                    # Beyond true synonyms, shared sentiment is the best sign that the meaning holds.
                    agreement = 0.4 if polarity != other_polarity else 1.4 if polarity else 1.0
                    score = closeness * agreement * (own_commonness * commonness) ** 0.7 * familiarity[other, letter]
                    known = scores.get(other, 0.0)
                    scores[other] = max(known, score) + 0.3 * min(known, score)
        return {other: score for other, score in scores.items() if score >= MIN_SCORE}

    def word_neighbours(self) -> dict[str, dict[str, dict[str, float]]]:
        """Scores by word, part of speech and neighbour, with each neighbour inflected as the word is."""
        familiarity = {lemma: self.familiarity(lemma) for lemma in self.senses}
        found: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for lemma in self.senses:
            if lemma[0] in self.stopwords:
                continue
            for other, score in self.lemma_neighbours(lemma, familiarity).items():
                if are_antonyms(lemma[0], other):
                    continue
                other_lemma = (other, lemma[1])
                for word, replacement in inflected_pairs(lemma, other_lemma):
                    own_usage, usage = self.usage(word, lemma), self.usage(replacement, other_lemma)
                    fitted = score * min(1.0, 2 * usage) ** 0.7
                    if own_usage >= MIN_PART_OF_SPEECH and fitted >= MIN_SCORE and self.allows(word, replacement):
                        row = found[word][lemma[1]]
                        row[replacement] = max(row.get(replacement, 0.0), fitted * own_usage**0.7)
        return found

    def allows(self, word: str, replacement: str) -> bool:
        return (
            self.readings[word].keys().isdisjoint(self.readings[replacement])  # not the same word in another form
            and self.stopwords.isdisjoint((word, replacement))
            and not OFFENSIVE_WORDS.fullmatch(replacement)
            and replacement not in NEVER_OFFERED
            and not are_antonyms(word, replacement)
            and self.polarities.get(word, 0) * self.polarities.get(replacement, 0) >= 0
        )

    def neighbour_rows(self) -> dict[str, str]:
        rows = {}
        for word, parts in self.word_neighbours().items():
            best: dict[str, float] = defaultdict(float)
            letters: dict[str, str] = defaultdict(str)
            for letter, scores in sorted(parts.items()):
                for other in best_first(scores)[:MAX_NEIGHBOURS]:
                    best[other] = max(best[other], scores[other])
                    letters[other] += letter
            rows[word] = " ".join(f"{other}:{letters[other]}" for other in best_first(best))
        return rows

    def form_rows(self) -> dict[str, str]:
        return {
            word: " ".join(f"{form}:{weight:.3g}" for form, weight in sorted(forms.items()))
            for word, forms in self.forms.items()
        }

    def antonym_rows(self) -> dict[str, str]:
        rows: dict[str, set[str]] = defaultdict(set)
        for synset in list(self.members):
            letter = LETTERS[synset.pos()]
            for word, other in self.opposed_words(synset):
                for form, options in spellings((word, letter)).items():
                    for a in options:
                        for b in set(spellings((other, letter)).get(form, ())) - {a}:
                            rows[a].add(b)
                            rows[b].add(a)
        return {word: " ".join(sorted(others)) for word, others in rows.items()}

    def opposed_words(self, synset: Synset) -> Iterator[tuple[str, str]]:
        """WordNet's antonyms, widened to the synonyms and like adjectives for which that sense is the usual one."""
        for entry in synset.lemmas():
            for antonym in entry.antonyms():
                if not (is_plain_word(entry.name()) and is_plain_word(antonym.name())):
                    continue
                yield entry.name(), antonym.name()
                if self.senses[entry.name(), LETTERS[synset.pos()]][synset] >= 0.5:
                    for related in (antonym.synset(), *antonym.synset().similar_tos()):
                        for word in self.members.get(related, ()):
                            if self.senses[word, LETTERS[related.pos()]][related] == 1:
                                yield entry.name(), word


def best_first(scores: dict[str, float]) -> list[str]:
    return sorted(scores, key=lambda word: (-round(scores[word], 6), word))


def inflected_pairs(lemma: Lemma, other: Lemma) -> Iterator[tuple[str, str]]:
    """Each spelling of the lemma, with the other's spelling in the same form."""
    own, theirs = spellings(lemma), spellings(other)
    for word in dict.fromkeys(word for options in own.values() for word in options):
        forms = [form for form, options in own.items() if word in options]
        if forms[0] in BASE_FORMS:
            forms = forms[:1]
        # "loved" is a past tense and a participle, so only a word that is both can stand in for it.
        fitting = {theirs[form][0] if form in theirs else None for form in forms}
        if len(fitting) == 1 and (replacement := fitting.pop()):
            yield word, replacement


@cache
def is_offensive(synset: Synset) -> bool:
    domains = {domain.name() for domain in synset.usage_domains()}
    return bool(domains & OFFENSIVE_DOMAINS or OFFENSIVE_GLOSS.search(synset.definition()))


def adjectives_of(adverb: Synset) -> set[Synset]:
    return {adjective.synset() for entry in adverb.lemmas() for adjective in entry.pertainyms()}


def is_number(synset: Synset) -> bool:
    above = {*synset.similar_tos(), *(synset.closure(Synset.hypernyms) if synset.lexname() == "noun.quantity" else ())}
    return any(other.name() in NUMBERS for other in above)


@cache
def related_synsets(synset: Synset) -> list[tuple[Synset, float]]:
    """The synsets whose words may stand in for this one's, each with how well it keeps the meaning."""
    related = [(synset, 1.0)]
    if synset.pos() in "as":
        related += [(other, 0.5) for other in synset.similar_tos()]
        related += [(other, 0.25) for other in synset.also_sees()]
        if synset.pos() == "s":
            for head in synset.similar_tos():
                related += [(other, 0.3 * narrowness(head.similar_tos())) for other in head.similar_tos()]
    elif synset.pos() in "nv":
        related += [(other, 0.5) for other in synset.verb_groups()]
        # Kinds of animal, food or person are different things; kinds of feeling or quality are near-synonyms.
        weight = 0.45 if synset.pos() == "v" or synset.lexname() in ABSTRACT_NOUNS else 0.2
        related += [(other, weight * narrowness(other.hyponyms())) for other in synset.hypernyms()]
        related += [(other, 0.7 * weight * narrowness(synset.hyponyms())) for other in synset.hyponyms()]
    closest: dict[Synset, float] = {}
    for other, closeness in related:
        closest[other] = max(closest.get(other, 0.0), closeness)
    return sorted(closest.items())


def narrowness(children: list[Synset]) -> float:
    """A concept with many kinds, such as `move` or `person`, says little about any one of them."""
    return min(1.0, (8 / max(len(children), 1)) ** 0.6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nltk_data", type=Path)
    folder = parser.parse_args().nltk_data.resolve()
    builder = Builder(folder)
    write_table(FOLDER / "forms.tsv.gz", NAME, builder.form_rows())
    # Antonyms come first: the neighbours are filtered through the table just written.
    write_table(FOLDER / "antonyms.tsv.gz", NAME, builder.antonym_rows())
    write_table(FOLDER / "neighbours.tsv.gz", NAME, builder.neighbour_rows())
    (FOLDER / "WORDNET-LICENSE").write_bytes((folder / "corpora/wordnet/LICENSE").read_bytes())


if __name__ == "__main__":
    main()
