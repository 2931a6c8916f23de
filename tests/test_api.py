import re
from importlib import import_module
from pathlib import Path

import attacktrain

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")


def test_every_top_level_name_exists_and_is_on_the_api_page():
    assert all(getattr(attacktrain, name) for name in attacktrain.__all__)
    assert [name for name in attacktrain.__all__ if not re.search(rf"`{name}[`(]", PAGE)] == []


def test_every_name_that_the_page_promises_from_a_submodule_is_exported():
    rows = re.findall(r"^\| `(attacktrain\.[\w.]+)` \| (`.*) \|$", PAGE, re.MULTILINE)
    assert len(rows) > 8
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) <= set(import_module(module).__all__), module
