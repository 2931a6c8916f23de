"""Prints the public surface as JSON. Run in a release's checkout, it makes a fixture; old ones are never remade."""

import argparse
import inspect
import io
import json
import re
import tempfile
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path

import attacktrain
from attacktrain.cli import build_parser, main

PARTS = [f"attacktrain.attacks.{kind}" for kind in ("goals", "constraints", "transformations", "searches")]
LISTED = ("recipes", "augmenters", "methods", "tasks", "models")


def documented_names():
    page = (Path(attacktrain.__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(attacktrain\.[\w.]+)` \| (`.*) \|$", page, re.MULTILINE)
    names = [(module, name) for module, cell in rows for name in re.findall(r"`(\w+)`", cell)]
    return names + [(module, name) for module in ("attacktrain", *PARTS) for name in import_module(module).__all__]


def parameters(function):
    """[name, kind, whether it is required] for each."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, p.default is p.empty and not p.kind.name.startswith("VAR")] for p in found]


def describe(value):
    members = {}
    for owner in reversed(value.__mro__) if inspect.isclass(value) else ():
        if owner.__module__.startswith("attacktrain"):
            for name in (name for name in vars(owner) if not name.startswith("_")):
                member = getattr(value, name, None)
                members[name] = parameters(member) if inspect.isroutine(member) else None
    return {"parameters": parameters(value), "members": members}


def flags():
    commands = next(a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction)).choices
    return {name: sorted(f for a in parser._actions for f in a.option_strings) for name, parser in commands.items()}


def printed(*words):
    with redirect_stdout(io.StringIO()) as out:
        assert main([*words, "--json"]) == 0
    return json.loads(out.getvalue())


def keys(value, path=""):
    if isinstance(value, list):
        return {key for entry in value for key in keys(entry, path)}
    if not isinstance(value, dict) or path.endswith(("rejected.", "stop_reasons.", "label_counts.", "command.")):
        return set()
    return {key for name, inner in value.items() for key in {path + name, *keys(inner, f"{path}{name}.")}}


def json_keys():
    with tempfile.TemporaryDirectory() as scratch:
        run, rows = Path(scratch, "run"), ("-n=12", "--recipe=synonyms", "--device=cpu", "--silent")
        training = ("--model=cnn", "--epochs=4", "--batch-size=4", "--num-eval-adv-examples=4", "--num-clean-epochs=0")
        found = {
            "train": printed("train", *training, f"--output-dir={run}", *rows),
            "attack": printed("attack", f"--model={run}", f"--output={scratch}/results.jsonl", *rows),
            "eval": printed("eval", f"--model={run}", f"--model={run}/last_model", "--no-validity", *rows),
            "peek-dataset": printed("peek-dataset"),
            "list": {"names": printed("list")["names"]},
            "training_args.json": json.loads((run / "training_args.json").read_text()),
        }
        for path in (run / "metrics.jsonl", run / "attack-train-1.jsonl", Path(scratch, "results.jsonl")):
            found[path.name] = [json.loads(line) for line in path.read_text().splitlines()]
    # Where the time went depends on what ran.
    return {name: sorted(k for k in keys(value) if not k.startswith("profile.")) for name, value in found.items()}


if __name__ == "__main__":
    surface = {
        "names": {f"{m}:{name}": describe(getattr(import_module(m), name)) for m, name in documented_names()},
        "flags": flags(),
        "listed": {kind: printed("list", kind)["names"] for kind in LISTED},
        "json_keys": json_keys(),
    }
    print(json.dumps(surface, separators=(",", ":")))
