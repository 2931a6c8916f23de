"""The names that data sets give their columns, and the look of their cells."""

import re

from attacktrain.data.options import DataOptions
from attacktrain.label_names import NUMBER

__all__: list[str] = []

TEXT_PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("sentencea", "sentenceb"),
    ("question", "sentence"),
)
TEXTS = frozenset(
    {"text", "texts", "sentence", "review", "reviewtext", "comment", "commenttext", "content", "tweet", "message"}
    | {"source", "src", "prompt", "input", "inputs", "document", "article", "question", "utterance", "body"}
)
LABELS = frozenset({"label", "labels", "goldlabel"})
OTHER_LABELS = frozenset({"class", "category", "sentiment", "polarity", "intent", "score", "rating", "stars", "target"})
TARGETS = frozenset({"target", "targets", "tgt", "completion", "output", "response", "summary", "translation"})
TOKENS = ("tokens", "words", "token", "word", "text", "sentence")
TAGS = ("nertags", "tags", "ner", "labels", "label", "nertag", "tag")
KNOWN = (TEXTS | LABELS | OTHER_LABELS | TARGETS).union(*TEXT_PAIRS, ("tokens", "nertags", "word", "token"))

INDEX = re.compile(r"id|idx|index|row|uid|guid|unnamed\d+|indexlevel\d+|date|datetime|timestamp")
ID = re.compile(r".*([\W_](?i:ids?|uuid|key)|[a-z]I[dD])|(?i:uuid|url|key|(comment|user|post|tweet|doc|video)id)")
"""Such as comment_id and VideoId. A class may be called so too, so this counts only beside a likelier column."""

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_TIME = r"\d\d?:\d\d[\d:.+\- ]*([ap]m|z|[a-z]{2,3}t|utc)?"
_DATE = re.compile(
    rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({_DAY}[ -]{_MONTH},?[ -]\d\d(\d\d)?|{_MONTH} ({_DAY},? )?\d{{4}}"
    rf"|{_MONTH} {_DAY} {_TIME} \d{{4}}|{_MONTH}-\d\d"
    r"|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[/.]\d\d?[/.]\d\d|\d{4}年\d\d?月\d\d?日)"
    rf"((,? |t| at ){_TIME})?",
    re.IGNORECASE,
)


def plain(name: object) -> str:
    """A column's name without case, spacing, or the number that tells a repeated name from the first."""
    return re.sub(r" \(\d+\)$|[\s_\-\ufeff\u200b]", "", str(name).casefold())


def expected_names(options: DataOptions) -> frozenset[str]:
    given = [*(options.text_columns or ()), options.label_column]
    return KNOWN | {plain(name) for name in given if isinstance(name, str) and not name.strip().isdigit()}


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell.strip().replace(",", ".")) is not None


def is_share(cell: str) -> bool:
    return is_number(cell) and 0 <= float(cell.replace(",", ".")) <= 1


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell.strip()) is not None


def is_sentence(cell: str) -> bool:
    """Three words or more, or a run of a script that is written without spaces."""
    return len(cell.split(None, 2)) > 2 or re.search(r"[\u0e00-\u0eff\u3040-\u9fff].{5}", cell) is not None
