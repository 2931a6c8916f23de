"""`--config`: options from a YAML or JSON file, turned into flags so that the one parser checks them."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from attacktrain.errors import UsageError, unknown_name
from attacktrain.training.args import TrainingArgs
from attacktrain.training.methods import METHODS

_RUN_FILE = "training_args.json"
_SWITCH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# A flag from one of these groups overrides the whole group in the file.
_RIVALS = ({"model", "model_from_file"}, {"dataset", "dataset_from_file", "dataset_by_model"})


def _actions(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    return {flag: action for action in parser._actions for flag in action.option_strings}


def typed(parser: argparse.ArgumentParser, words: Sequence[str]) -> set[str]:
    """The options that these words set, as opposed to those left at their defaults."""
    actions = _actions(parser)
    flags = (word.partition("=")[0] if word.startswith("--") else word[:2] for word in words)
    return {actions[flag].dest for flag in flags if flag in actions}


def with_config(parser: argparse.ArgumentParser, words: Sequence[str]) -> list[str]:
    """A command's words, after the flags for what its `--config` file sets and they do not."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False, prog=parser.prog)
    finder.add_argument("--config", action="append", default=[])
    named = finder.parse_known_args(words)[0].config
    if not named or "--config" not in _actions(parser):
        return [*words]
    if len(named) > 1:
        raise UsageError("Give one --config file.")
    path, given = _file(named[0]), typed(parser, words)
    given = given.union(*(group for group in _RIVALS if group & given))
    options = read(path)
    if "format_version" in options:
        options = _options_of_run(parser, path, given)
    actions = _actions(parser)
    flags: list[str] = []
    known = {
        flag.lstrip("-").replace("_", "-"): flag
        for flag in actions
        if flag not in ("--help", "--help-all", "-h", "--config")
    }
    for key, value in options.items():
        name = str(key).lstrip("-").replace("_", "-")
        if name not in known:
            shown = (name for name, flag in known.items() if len(name) > 1 and actions[flag].help != argparse.SUPPRESS)
            raise unknown_name(f"option in {path}:", str(key), shown)
        if actions[known[name]].dest not in given and value is not None:
            flags += _flags(known[name], actions[known[name]], value, path)
    return [*flags, *words]


def _file(name: str) -> Path:
    path = Path(name).expanduser()
    return path / _RUN_FILE if path.is_dir() else path


def read(name: str | Path) -> dict[str, Any]:
    import yaml

    path = _file(str(name))
    try:
        content = path.read_bytes()
        # YAML's values stay as they are typed, since it would read a column called `no` as False and 010 as 8.
        options = json.loads(content) if path.suffix.lower() == ".json" else yaml.load(content, yaml.BaseLoader)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check --config.") from None
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None
    if not isinstance(options, dict):
        raise UsageError(f"{path} must map options to values, as in `recipe: pwws`.")
    return {key: None if value in ("", "~", "null") else value for key, value in options.items()}


def _options_of_run(parser: argparse.ArgumentParser, path: Path, given: set[str]) -> dict[str, Any]:
    """What repeats a run in a new folder; with --resume, what continues it in its own."""
    from attacktrain.training.run.folder import read_stored

    if "--num-epochs" not in _actions(parser) or "num_epochs" not in read(path):
        raise UsageError(f"{path} is a stored record. Only `train` takes one, and only a run's {_RUN_FILE}.")
    stored = read_stored(path)
    command = stored.get("command")
    if command is None and not given >= {"model", "dataset", "recipe"}:
        raise UsageError(
            f"{path} is of a run that was started from Python, so it has the training settings but not where the rest "
            "came from. Add --model, --dataset and --recipe."
        )
    settings = {field.name: stored[field.name] for field in fields(TrainingArgs) if field.name in stored}
    if source := stored.get("method_source"):
        settings["method"], command = source, {k: v for k, v in (command or {}).items() if k != "method"}
    elif str(settings["method"] or "plain").partition("^")[0].lower() not in METHODS and "method" not in given:
        raise UsageError(f"{path} is of a run with a method of your own. Add --method FILE.py:Class.")
    place = {"output_dir": str(path.parent) if "resume" in given else None, "resume": None}
    return {**settings, **(command or {}), **place}


def _flags(flag: str, action: argparse.Action, value: object, path: Path) -> Iterator[str]:
    if action.nargs == 0:
        wanted = _SWITCH.get(str(value).lower())
        if wanted is None:
            raise UsageError(f"In {path}, {flag.lstrip('-')} is true or false, not {value!r:.60}.")
        if wanted:
            yield flag
        elif isinstance(action, argparse.BooleanOptionalAction):
            yield next(opposite for opposite in action.option_strings if opposite != flag)
        return
    if isinstance(value, dict) and action.type is json.loads:
        value = json.dumps(value)
    values = value if isinstance(value, list) else [value]
    if any(isinstance(entry, list | dict) for entry in values):
        raise UsageError(f"In {path}, {flag.lstrip('-')} takes a value or a list of values. Options are not nested.")
    if action.nargs in ("*", "+"):
        yield from (flag, *map(str, values))
    elif isinstance(action, argparse._AppendAction):
        yield from (f"{flag}={entry}" for entry in values)
    else:
        yield f"{flag}={','.join(map(str, values))}"
