"""When two spellings are the same label, in a data set or in a flag."""

import re
import unicodedata
from collections.abc import Sequence

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def label_key(label: object) -> str:
    """The same for labels that differ in case, spacing, Unicode form or a closing full stop."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    text = re.sub(r"(?<=[^\W\d])\.$", "", text)
    return repr(float(text)).removesuffix(".0") if len(text) < 16 and re.fullmatch(NUMBER, text) else text


def output_called(given: int | str, names: Sequence[str] | None, num_outputs: int) -> int | None:
    """The output that has this name, or else this number."""
    numbers = [str(number) for number in range(num_outputs)]
    for known in (list(map(label_key, names or ())), numbers) if isinstance(given, str) else (numbers,):
        if label_key(given) in known:
            return known.index(label_key(given))
    return None
