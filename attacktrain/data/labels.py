"""From labels as a source spells them to a model's targets."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from attacktrain.data.examples import Examples
from attacktrain.data.limits import MAX_CLASSES
from attacktrain.data.names import TARGETS, is_number, is_sentence, plain
from attacktrain.data.table import spell
from attacktrain.errors import UsageError
from attacktrain.label_names import NUMBER, label_key
from attacktrain.messages import listing

__all__ = ["class_names", "encode_classes", "encode_scores", "looks_like_scores", "looks_like_text"]

UNLABELLED = -1
IGNORED = -100  # torch's mark for a row that has no loss.
#: Beside 0 and 1, -1 is a class from this share of the rows up; below it, it marks rows that nobody labelled.
SIGNED_CLASS_SHARE = 0.1
_MOST_GRADES = 5  # On a scale of a few grades, a binary set's 1 would be read as "neutral" or "two stars".
_SIGNS = {"negative": -1, "neutral": 0, "positive": 1}


class LabelsDoNotFit(UsageError):
    """The labels are sound, but the model's head is for other classes."""


def looks_like_scores(examples: Examples) -> bool:
    """Whether the labels are numbers and some are not whole."""
    return pa.types.is_floating(examples.label_array.type)


def looks_like_text(examples: Examples) -> bool:
    """Whether the labels are texts to generate: mostly different from each other, and not single words."""
    if examples.label_column is None or not pa.types.is_large_string(examples.label_array.type):
        return False
    labels = examples.sample(1000).label_values().drop_null().to_pylist()
    if len(set(labels)) <= len(labels) / 2 or any(re.fullmatch(r"\[.*\]", label) for label in labels[:1]):
        return False
    called_target = plain(examples.label_column) in TARGETS and len(set(labels)) > 10
    return called_target or sum(map(is_sentence, labels)) >= len(labels) / 2


def class_names(*examples: Examples | None) -> list[str]:
    """The classes of all `examples` in natural order. Names that come with a data set keep their own order.

    Args:
        *examples: Any number of splits. None is skipped.

    Returns:
        The names.
    """
    given = [_without_ignored(part) for part in examples if part is not None]
    if given and given[0].label_names:
        return list(given[0].label_names)
    counts: Counter[Any] = Counter()
    for part in given:
        for label, count in _counts(part).items():
            counts[part.label_names[label] if part.label_names else label] += count
    if _marks_unlabelled(counts):
        del counts[UNLABELLED]
    spellings: dict[str, str] = {}
    for label, _ in sorted(counts.items(), key=lambda pair: (-pair[1], str(pair[0]))):
        spellings.setdefault(label_key(label), str(spell(label)))
    if given:
        _refuse_stray_words(counts, given[0].name)
    return sorted(spellings.values(), key=natural_order)


def encode_classes(examples: Examples, names: Sequence[str] | None, num_outputs: int) -> Examples:
    """`examples` with each label as the index of a model's output. `names` are the model's, in output order.

    Args:
        examples: Rows with class labels.
        names: The model's classes, or None if its outputs have no names.
        num_outputs: The size of its head.

    Returns:
        The same rows, with integer labels.
    """
    examples = _without_ignored(examples)
    counts = _counts(examples)
    outputs = {label_key(name): index for index, name in enumerate(names or ()) if index < num_outputs}
    keys = {label: label_key(examples.label_names[label] if examples.label_names else label) for label in counts}
    unknown = [label for label in counts if keys[label] not in outputs]
    if not unknown or (unknown == [UNLABELLED] and len(counts) > 1 and _marks_unlabelled(counts, by_name=True)):
        ids = {label: outputs[key] for label, key in keys.items() if key in outputs}
    elif all(isinstance(label, int) for label in counts):
        ids = _signed_ids(counts, outputs, num_outputs) or _own_ids(examples, counts, num_outputs)
        _refuse_crossed_names(examples, ids, keys, outputs)
        if 1 < len(ids) < num_outputs and sorted(ids.values()) == list(range(len(ids))) and len(examples) >= 10:
            problem = _fewer_classes(examples.name, len(ids), names, num_outputs)
            if names and len(ids) == 2 and num_outputs <= _MOST_GRADES:
                raise LabelsDoNotFit(problem)
            examples = examples.noting(problem)
    elif set(keys.values()) <= {"false", "true"} and num_outputs == 2:
        ids = {label: int(key == "true") for label, key in keys.items()}
    else:
        _refuse_stray_words(counts, examples.name)
        known = f"whose labels are {listing(names)}" if names else "which have no names"
        raise LabelsDoNotFit(
            f"{examples.name} has the label {listing(unknown)}, but the model has {num_outputs} outputs, {known}. "
            f"Use the model's label names, or class ids from 0 to {num_outputs - 1}."
        )
    positions = pc.index_in(examples.label_array, pa.array(list(ids), examples.label_array.type))
    encoded = replace(
        examples,
        label_array=pa.array(list(ids.values()), pa.int64()).take(positions),
        label_names=tuple(names) if names and len(names) == num_outputs else None,
    )
    return encoded.drop(encoded.label_values().is_null().to_numpy(zero_copy_only=False), "labelled -1")


def _fewer_classes(source: str, classes: int, names: Sequence[str] | None, num_outputs: int) -> str:
    meaning = (
        f", so they are read as {listing(names[:classes])}, and none as {listing(names[classes:])}" if names else ""
    )
    return (
        f"{source} has the class ids 0 to {classes - 1}, and the model has {num_outputs} outputs{meaning}. "
        "Write the model's own labels in their place, to say which they mean."
    )


def has_two_classes(examples: Examples) -> bool:
    """Whether the labels are 0 and 1, -1 and 1, true and false, or two words, as a model with one logit takes them."""
    if examples.label_column is None:
        return False
    keys = {label_key(label) for label in examples.label_values().drop_null().unique()[:100].to_pylist()}
    keys -= {str(IGNORED)}
    worded = len(keys) == 2 and not any(is_number(key) for key in keys)
    return worded or keys <= {"0", "1"} or keys <= {"true", "false"} or keys == {"-1", "1"}


def encode_scores(examples: Examples) -> Examples:
    """`examples` with float labels, for regression."""
    _require_labels(examples)
    labels = examples.label_array
    if pa.types.is_large_string(labels.type):
        labels = pc.replace_substring(labels, ",", ".")
        labels = pc.if_else(pc.match_substring_regex(labels, f"^{NUMBER}$"), pc.utf8_ltrim(labels, "+"), None)
    scores = replace(examples, label_array=labels.cast(pa.float64()), label_names=None)
    position = pc.index(pc.is_finite(scores.label_values()).fill_null(False), False).as_py()
    if position >= 0:
        raise UsageError(
            f"{examples.name}, data row {examples.row_ids[position]} (from 0): regression needs a number, but the "
            f"label is {listing([examples[position][1]])}. Correct it, or check --label-column and --task."
        )
    others = scores.labels[scores.labels != IGNORED]
    # On a scale that reaches near it, -100 is a score.
    is_a_mark = len(others) > 1 and others.min() - IGNORED >= others.max() - others.min() and others.min() > IGNORED / 2
    return scores.drop(scores.labels == IGNORED, f"labelled {IGNORED}") if is_a_mark else scores


def _without_ignored(examples: Examples) -> Examples:
    """Beside 100, -100 is one end of a scale."""
    _require_labels(examples)
    if pa.types.is_nested(examples.label_array.type):
        return examples
    spelt = examples.label_values().cast(pa.large_string()).fill_null("")
    ignored = pc.equal(spelt, str(IGNORED)).to_numpy(zero_copy_only=False)
    if not ignored.any() or pc.any(pc.equal(spelt, str(-IGNORED))).as_py():
        return examples
    if ignored.all():
        raise UsageError(
            f"Every row of {examples.name} is labelled {IGNORED}, the mark for none. Check --label-column."
        )
    return examples.drop(ignored, f"labelled {IGNORED}")


def _refuse_stray_words(counts: Counter[Any], name: str) -> None:
    """One typing slip would turn a column of numbers into names, with a class for the slip."""
    stray = [label for label in counts if not re.fullmatch(NUMBER, label_key(label))]
    if stray and counts.total() >= 10 and sum(counts[label] for label in stray) <= max(1, 0.02 * counts.total()):
        raise UsageError(f"The labels of {name} are numbers, except for {listing(stray)}. Correct those rows.")


def _require_labels(examples: Examples) -> None:
    if examples.label_column is None:
        raise UsageError(f"{examples.name} has no label column. Add one, or name it with --label-column.")


def _counts(examples: Examples) -> Counter[Any]:
    _require_labels(examples)
    values = examples.label_values()
    if values.null_count:
        raise UsageError(f"{values.null_count} rows of {examples.name} have no label. Label them or remove them.")
    counts = pc.value_counts(values)
    if len(counts) > MAX_CLASSES:
        raise UsageError(
            f"{examples.name} has {len(counts):,} different labels; the limit is {MAX_CLASSES:,} classes. "
            "Check --label-column, or pass --task regression or --task seq2seq."
        )
    return Counter(dict(zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist())))


def natural_order(name: str) -> tuple[Any, ...]:
    if re.fullmatch(NUMBER, name):
        return 0, float(name)
    return 1, [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d{1,18})", name.casefold()))]


def _marks_unlabelled(counts: Counter[Any], by_name: bool = False) -> bool:
    """Whether -1 stands for "no label" here, and not for the low end of a scale such as -1/1 or -1/0/1."""
    if UNLABELLED not in counts or not all(isinstance(label, int) and label >= UNLABELLED for label in counts):
        return False
    # Names that lack -1 are evidence too, and a small split's share strays from the whole set's.
    share = SIGNED_CLASS_SHARE * (2.5 if by_name else 1)
    return max(counts) > 1 or (0 in counts and counts[UNLABELLED] < share * counts.total())


def _signed_ids(counts: Counter[Any], outputs: dict[str, int], num_outputs: int) -> dict[Any, int]:
    scale = {2: (-1, 1), 3: (-1, 0, 1)}.get(num_outputs, ())
    if UNLABELLED not in counts or _marks_unlabelled(counts) or not set(counts) <= set(scale):
        return {}
    named = {_SIGNS[name]: index for name, index in outputs.items() if name in _SIGNS}
    return {label: named[label] if set(named) == set(scale) else scale.index(label) for label in counts}


def _own_ids(examples: Examples, counts: Counter[Any], num_outputs: int) -> dict[Any, int]:
    labels = sorted(set(counts) - ({UNLABELLED} if _marks_unlabelled(counts) else set()))
    if misfits := [label for label in labels if not 0 <= label < num_outputs]:
        raise LabelsDoNotFit(
            f"{examples.name} has the label {listing(misfits)}, which does not fit a model with {num_outputs} outputs. "
            f"Number the classes from 0 to {num_outputs - 1}, or use a model with a head for {listing(labels)}."
        )
    return {label: label for label in labels}


def _refuse_crossed_names(
    examples: Examples, ids: dict[Any, int], keys: dict[Any, str], outputs: dict[str, int]
) -> None:
    """Where only some names match, ids may stand in for them, unless the names that do match say otherwise."""
    if any(outputs.get(keys[label], index) != index for label, index in ids.items()):
        raise LabelsDoNotFit(
            f"{examples.name} has the labels {listing(examples.label_names or sorted(ids))}, but the model's are "
            f"{listing(outputs)}: they agree neither by name nor by order. Rename the labels to the model's."
        )
