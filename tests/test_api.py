import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import attacktrain

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
SUBMODULES = re.findall(r"^\| `(attacktrain\.[\w.]+)` \| (`.*) \|$", PAGE, re.MULTILINE)
PARTS = [f"attacktrain.attacks.{kind}" for kind in ("goals", "constraints", "transformations", "searches")]


def test_every_top_level_name_exists_and_is_on_the_api_page():
    assert all(getattr(attacktrain, name) for name in attacktrain.__all__)
    assert [name for name in attacktrain.__all__ if not re.search(rf"`{name}[`(]", PAGE)] == []


def test_every_name_that_the_page_promises_from_a_submodule_is_exported():
    assert len(SUBMODULES) > 8
    for module, names in SUBMODULES:
        assert set(re.findall(r"`(\w+)`", names)) <= set(import_module(module).__all__), module


def parameters(value):
    try:
        return list(inspect.signature(value).parameters)
    except ValueError:  # An exception's class.
        return []


def public_objects():
    names = [(module, name) for module, cell in SUBMODULES for name in re.findall(r"`(\w+)`", cell)]
    names += [(module, name) for module in ("attacktrain", *PARTS) for name in import_module(module).__all__]
    found = {name: getattr(import_module(module), name) for module, name in names}
    return {name: value for name, value in found.items() if callable(value)}


def test_every_public_name_has_a_docstring_that_names_its_arguments():
    missing = [
        (name, parameter)
        for name, value in public_objects().items()
        for parameter in ["", *parameters(value)]
        if not re.search(rf"\b{parameter}\b", inspect.getdoc(value) or "")
    ]
    assert missing == []


def test_the_examples_in_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for name, value in public_objects().items():
        runner.run(parser.get_doctest(inspect.getdoc(value) or "", dict(vars(inspect.getmodule(value))), name, None, 0))
    assert (runner.failures, runner.tries > 12) == (0, True)
