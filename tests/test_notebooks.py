from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "examples").glob("*.ipynb"))


def test_the_notebooks_run_and_show_marked_edits(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebooks = [nbformat.read(path, as_version=4) for path in NOTEBOOKS]
    assert len(notebooks) == 3
    # One kernel, emptied between them, pays for importing torch once.
    cells = [cell for notebook in notebooks for cell in (*notebook.cells, nbformat.v4.new_code_cell("%reset -f"))]
    together = nbformat.v4.new_notebook()
    together.cells = cells
    NotebookClient(together, timeout=600, kernel_name="python3", resources={"metadata": {"path": tmp_path}}).execute()
    for notebook in notebooks:
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
        assert any("<ins" in output.get("data", {}).get("text/html", "") for output in outputs)
        assert not any("ended in an error" in output.get("text", "") for output in outputs)
