"""Lines on which a space parts the label from the text, as in fastText's and TREC's files."""

import json
import re
from pathlib import Path

import pyarrow as pa

from attacktrain.data.names import expected_names, plain
from attacktrain.data.options import DataOptions
from attacktrain.data.table import Table, records_to_arrow
from attacktrain.data.textfiles import open_lines
from attacktrain.errors import UsageError
from attacktrain.task_specs import spec_of

__all__: list[str] = []

_FASTTEXT = re.compile(r"__label__(?P<label>\S+)\s*(?P<text>.*)")
_TREC = re.compile(r"(?P<label>(?P<coarse>[A-Z]+):[a-z]+) (?P<text>.*)")
_LABEL_FIRST = re.compile(r"(?P<label>\S+)\s*(?P<text>.*)")
_LABEL_LAST = re.compile(r"(?:(?P<text>.*\S)\s+)?(?P<label>\S+)")


def line_pattern(head: list[str], options: DataOptions) -> re.Pattern[str] | None:
    """How to part such lines, if `head` begins a file of them. Without a known mark, only a space separator says so."""
    lines = [line.strip() for line in head if line.strip()]
    if not lines or options.separator not in (None, " ") or spec_of(options.task).label_optional:
        return None
    for pattern in (_FASTTEXT, _TREC):
        if all(map(pattern.fullmatch, lines)) and (pattern is _FASTTEXT or not any("\t" in line for line in lines)):
            return pattern
    words = [line.split() for line in lines]
    is_table = len(set(map(len, words))) == 1 or all(line.count('"') > 1 for line in lines[1:] if len(line.split()) > 2)
    if options.separator is None or is_table:
        return None
    first, last = (len({row[side] for row in words}) for side in (0, -1))
    ends_sentences = all(re.search(r"[.!?]$", row[-1]) for row in words[1:])
    return _LABEL_LAST if last < first and not ends_sentences else _LABEL_FIRST


def read_labelled_lines(path: Path, pattern: re.Pattern[str], options: DataOptions) -> Table:
    def record(number: int, line: str) -> dict[str, str]:
        if not (match := pattern.fullmatch(line.strip())):
            raise UsageError(f"{path}, line {number}: it does not start with a label, as those before it do. Add one.")
        found = match.groupdict("")
        labels = [found["label"]]
        while pattern is _FASTTEXT and (further := pattern.fullmatch(found["text"])):
            found["text"] = further["text"]
            labels.append(further["label"])
        return found | {"label": json.dumps(labels, ensure_ascii=False)} if len(labels) > 1 else found

    with open_lines(path, options.encoding) as lines:
        records = (record(number, line) for number, line in enumerate(lines, 1) if line.strip())
        arrow: pa.Table = records_to_arrow(records, str(path))
    first = arrow.slice(0, 1).to_pylist()[0]
    has_header = not options.no_header and all(plain(cell) in expected_names(options) for cell in first.values())
    return Table(arrow.slice(int(has_header)), str(path), layout=(("text",), "label"))
