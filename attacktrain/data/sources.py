"""Finding what a source names: a file, a folder of splits, the demo set, a hub data set or a Python object."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from attacktrain.data.exports import unpack
from attacktrain.data.files import READERS, read_file
from attacktrain.data.objects import dataset_to_table, object_to_table
from attacktrain.data.options import DataOptions
from attacktrain.data.table import Table
from attacktrain.errors import UsageError
from attacktrain.imports import is_instance
from attacktrain.messages import listing

__all__ = ["read_table"]

DEMO = Path(__file__).with_name("demo")
EVALUATION_ORDER = ("test", "validation", "train")
_ALIASES = {"training": "train", "testing": "test"} | dict.fromkeys(("dev", "val", "valid", "eval"), "validation")
_SHARD = re.compile(r"-\d+-of-\d+(-[0-9a-f]+)?$")

Readers = dict[str, Callable[[], Table]]


def read_table(source: object, options: DataOptions | None = None, split: str | None = None) -> Table:
    """Every column of `source`. Of several splits the default is test, else validation, else train."""
    readers = find_splits(source, options or DataOptions())
    return readers[splits_to_try(readers, split, source)[0]]()


def split_name(name: object) -> str:
    return _ALIASES.get(str(name).lower(), str(name).lower())


def splits_to_try(readers: Readers, split: str | None, source: object) -> list[str]:
    if "" in readers:
        return [""]
    wanted = EVALUATION_ORDER if split is None else (split_name(split),)
    found = [name for name in wanted if name in readers]
    if not found and split is None and len(readers) == 1:
        return list(readers)
    if not found:
        where = source if isinstance(source, str | os.PathLike) else "The data"
        raise UsageError(
            f"{where} has no split {listing(wanted)}; it has {listing(readers)}. "
            "Name one with --dataset-split, or give a file."
        )
    return found


def find_splits(source: object, options: DataOptions) -> Readers:
    """A reader for each split, by name. A source that has no splits gives one reader, named ""."""
    if isinstance(source, Table):
        return {"": lambda: source}

    def read(split: str, note: str | None = None) -> Table:
        table = unpack(found[split](), options)
        return replace(table, notes=(*table.notes, note)) if note else table

    found = _stored_splits(source, options)
    readers: Readers = {split: partial(read, split) for split in found}
    if not found.keys() & {"validation", "test"}:  # As in MNLI, whose splits are `validation_matched` and the like.
        for kind in ("validation", "test"):
            if alike := [split for split in found if _kind_of(split) == kind]:
                note = f"Of the splits {listing(alike)}, the first was read. --dataset-split names another."
                readers[kind] = partial(read, alike[0], note if len(alike) > 1 else None)
    return readers


def _kind_of(split: object) -> str:
    return split_name(re.split(r"[_\-. ]", str(split))[0])


def _stored_splits(source: object, options: DataOptions) -> Readers:
    if isinstance(source, Mapping) and (
        any(split_name(key) in EVALUATION_ORDER for key in source) or is_instance(source, "datasets", "DatasetDict")
    ):
        return {split_name(key): partial(read_table, part, options) for key, part in source.items()}
    if not isinstance(source, str | os.PathLike):
        return {"": partial(object_to_table, source, options)}
    if source == "demo" and not (os.path.isdir("demo") and _split_files(Path("demo")).keys() & {*EVALUATION_ORDER}):
        return {split: partial(_read_demo, read) for split, read in _folder_splits(DEMO, DataOptions()).items()}
    path = Path(os.path.expanduser(source))
    if source and os.path.isdir(path):
        return _folder_splits(path, options)
    if source and os.path.exists(path):
        return {"": partial(read_file, path, options)}
    is_hub_name = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source)
    if not is_hub_name or path.suffix.lower() in READERS:
        raise UsageError(f"No file or folder at {str(source)!r}. Check the path; the working folder is {Path.cwd()}.")
    return _hub_splits(str(source), options)


def _read_demo(read: Callable[[], Table]) -> Table:
    return replace(read(), name="demo")


def _split_files(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() in READERS and path.is_file() and not path.name.startswith((".", "~$")):
            files.setdefault(split_name(_SHARD.sub("", path.stem)), []).append(path)
    return files


def _folder_splits(folder: Path, options: DataOptions) -> Readers:
    if options.subset and (folder / options.subset).is_dir():
        folder = folder / options.subset
    if (folder / "dataset_dict.json").exists() or any(folder.glob("data-*.arrow")):
        from datasets import load_from_disk

        return _stored_splits(load_from_disk(str(folder)), options)
    files = _split_files(folder)
    if not files and (folder / "data").is_dir():
        files = _split_files(folder / "data")
    if not files:
        raise UsageError(f"{folder} holds no train.*, validation.* or test.* file ({', '.join(READERS)}). Give a file.")
    return {split: partial(_read_shards, paths, options) for split, paths in files.items()}


def _read_shards(paths: list[Path], options: DataOptions) -> Table:
    if len(paths) == 1:
        return read_file(paths[0], options)
    if not all(_SHARD.search(path.stem) for path in paths):
        raise UsageError(f"{listing(path.name for path in paths)} in {paths[0].parent} are the same split. Keep one.")
    shards = [read_file(path, options) for path in paths]
    try:
        arrow = pa.concat_tables([shard.arrow for shard in shards], promote_options="permissive")
    except pa.ArrowException as error:
        raise UsageError(f"The shards beside {paths[0]} differ in their columns: {error}") from None
    reasons = {reason for shard in shards for reason in shard.dropped}
    dropped = {reason: sum(shard.dropped.get(reason, 0) for shard in shards) for reason in sorted(reasons)}
    return replace(shards[0], arrow=arrow, dropped=dropped)


def _hub_splits(name: str, options: DataOptions) -> Readers:
    import datasets

    counting = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # a request that the user did not ask for
    try:
        splits = datasets.load_dataset(name, options.subset)
    except Exception as error:  # the hub, its HTTP client and each builder raise their own kinds
        raise UsageError(
            f"{name!r} is not a file or folder here, and the hub did not give it: {' '.join(str(error).split()):.400} "
            "Check the name, the --subset and the network, or give a local file."
        ) from error
    finally:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counting
    return {split_name(split): partial(dataset_to_table, part, f"{name} ({split})") for split, part in splits.items()}
