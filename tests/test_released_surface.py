"""Whatever a release offered is still offered. tests/surface.py recorded it."""

import json
from importlib import import_module
from pathlib import Path

import pytest
import surface


@pytest.fixture(params=sorted(Path(__file__).with_name("fixtures").glob("surface-*.json")), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def still_takes(old, new):
    """Every call that the old parameters took binds the same way to the new."""
    if old is None:
        return True
    positional = [[name for name, kind, _ in side if kind.startswith("POSITIONAL")] for side in (old, new)]
    required = [{name for name, _, needed in side if needed} for side in (old, new)]
    kept = {name for name, *_ in old} <= {name for name, *_ in new}
    return kept and positional[1][: len(positional[0])] == positional[0] and required[1] <= required[0]


def test_a_moved_or_newly_required_parameter_counts_as_a_break():
    old = surface.parameters(lambda a, b=1: 0)
    assert still_takes(old, surface.parameters(lambda a=0, b=1, c=2: 0))
    assert not any(still_takes(old, surface.parameters(new)) for new in (lambda b, a: 0, lambda a, b: 0, lambda a: 0))


def test_names_and_signatures(released):
    broken = []
    for path, old in released["names"].items():
        module, name = path.split(":")
        new = surface.describe(getattr(import_module(module), name))
        broken += [path] * (not still_takes(old["parameters"], new["parameters"]))
        for member, parameters in old["members"].items():
            if member not in new["members"] or not still_takes(parameters, new["members"][member]):
                broken.append(f"{path}.{member}")
    assert broken == []


def test_flags_and_listed_names(released):
    flags = surface.flags()
    assert [(command, f) for command, old in released["flags"].items() for f in old if f not in flags[command]] == []
    for kind, old in released["listed"].items():
        assert set(old) <= set(surface.printed("list", kind)["names"])


def test_json_keys(released):
    keys = surface.json_keys()
    assert [(name, key) for name, old in released["json_keys"].items() for key in old if key not in keys[name]] == []
