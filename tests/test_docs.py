import re
from pathlib import Path

import pytest

from attacktrain.training.randomness import seeded_rng

ROOT = Path(__file__).parents[1]


def blocks_of(page):
    """Each block, after as many empty lines as make a traceback point into the page."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if blocks_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_python_blocks_of_a_page_run(page, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    with seeded_rng(0):
        for block in blocks_of(page):
            exec(compile(block, str(page), "exec"), namespace)
    assert "ended in an error" not in caplog.text
