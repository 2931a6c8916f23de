"""What was read, for `peek-dataset`."""

from typing import Any

from attacktrain.data.examples import Examples
from attacktrain.data.label_sets import has_label_sets
from attacktrain.data.labels import looks_like_scores, looks_like_text
from attacktrain.data.tagged import has_tags

__all__ = ["describe"]

SHOWN_EXAMPLES = 5


def describe(examples: Examples) -> dict[str, Any]:
    """A summary fit for JSON. `dropped` is a count of rows; target texts are not counted as labels."""
    texts, scores = looks_like_text(examples), looks_like_scores(examples)
    kind = "none" if examples.label_column is None else "texts" if texts else "scores" if scores else "classes"
    kind = "tags" if has_tags(examples) else "label sets" if has_label_sets(examples) else kind
    return {
        "rows": len(examples),
        "dropped": sum(examples.dropped.values()),
        "dropped_reasons": dict(examples.dropped),
        "text_columns": list(examples.text_columns),
        "label_column": examples.label_column,
        "warnings": list(examples.notes),
        "label_kind": kind,
        "label_counts": {} if texts else examples.label_counts(),
        "examples": [
            {"text": text if isinstance(text, str) else list(text), "label": label}
            for text, label in examples[:SHOWN_EXAMPLES]
        ],
    }
