"""When two spellings are the same label, in a data set or in a flag."""

import re
import unicodedata

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def label_key(label: object) -> str:
    """The same for labels that differ in case, spacing, Unicode form or a closing full stop."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    text = re.sub(r"(?<=[^\W\d])\.$", "", text)
    return repr(float(text)).removesuffix(".0") if len(text) < 16 and re.fullmatch(NUMBER, text) else text
