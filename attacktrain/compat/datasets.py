"""`textattack.datasets`."""

from __future__ import annotations

import random
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attacktrain.data import DataOptions, load_examples
from attacktrain.errors import UsageError

__all__ = ["Dataset", "HuggingFaceDataset"]


class Dataset:
    """(text or tuple of texts, label) rows, given out as (OrderedDict, label)."""

    def __init__(
        self,
        dataset: Sequence[Any],
        input_columns: Sequence[str] = ("text",),
        label_map: Mapping[Any, Any] | None = None,
        label_names: Sequence[str] | None = None,
        output_scale_factor: float | None = None,
        shuffle: bool = False,
    ) -> None:
        self._dataset, self.input_columns = dataset, input_columns
        self.label_map, self.output_scale_factor, self.label_names = label_map, output_scale_factor, label_names
        if label_map and label_names and sorted(label_map) == sorted(label_map.values()):
            self.label_names = [label_names[old] for old in sorted(label_map, key=label_map.__getitem__)]
        self.shuffled = False
        if shuffle:
            self.shuffle()

    def shuffle(self) -> None:
        self._dataset, self.shuffled = random.sample(list(self._dataset), len(self._dataset)), True

    def filter_by_labels_(self, labels_to_keep: Iterable[Any]) -> None:
        wanted = set(labels_to_keep)
        self._dataset = [row for row in self._dataset if row[1] in wanted]

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        text, label = self._dataset[index][:2]
        fields = (text,) if isinstance(text, str) else text
        if len(fields) != len(self.input_columns):
            raise UsageError(f"Row {index} has {len(fields)} texts. Give as many names as input_columns=.")
        label = self.label_map[label] if self.label_map else label
        label = label / self.output_scale_factor if self.output_scale_factor else label
        return OrderedDict(zip(self.input_columns, fields)), label


class HuggingFaceDataset(Dataset):
    """A hub name or a `datasets.Dataset`, or anything else that `--dataset` takes."""

    def __init__(
        self,
        name_or_dataset: Any,
        subset: str | None = None,
        split: str = "train",
        dataset_columns: tuple[Sequence[str], str] | None = None,
        label_map: Mapping[Any, Any] | None = None,
        label_names: Sequence[str] | None = None,
        output_scale_factor: float | None = None,
        shuffle: bool = False,
    ) -> None:
        texts, label = dataset_columns or (None, None)
        options = DataOptions(texts, label, subset=subset)  # type: ignore[arg-type]
        examples = load_examples(sliced(name_or_dataset, subset, split), options, split)
        names = label_names or examples.label_names
        super().__init__(examples, examples.text_columns, label_map, names, output_scale_factor, shuffle)
        self.output_column = examples.label_column


def sliced(source: Any, subset: str | None, split: str | None) -> Any:
    """A split such as `train[:100]` is the `datasets` library's to read."""
    if not isinstance(source, str) or not {"[", "+"} & set(split or ""):
        return source
    import datasets

    return datasets.load_dataset(source, subset, split=split)
