"""Rules of the code's layout that the import contracts cannot state."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import attacktrain
from attacktrain.task_specs import TASKS

PACKAGE = Path(attacktrain.__file__).parent


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, kind)]


def imports_of(path):
    """Those that run when the file is imported."""
    top = [node for node in ast.parse(path.read_text(encoding="utf-8")).body if isinstance(node, ast.ImportFrom)]
    return {name for node in top for name in (node.module, *(f"{node.module}.{part.name}" for part in node.names))}


def test_there_is_no_import_circle_and_only_the_trainer_knows_the_trainer():
    files = (path for path in PACKAGE.rglob("*.py") if path.stem != "__init__")
    imports = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): imports_of(path) for path in files}
    assert len(list(TopologicalSorter(imports).static_order())) > 300
    in_training = (name for name in imports if name.startswith("attacktrain.training"))
    assert [name for name in in_training if "attacktrain.training.trainer" in imports[name]] == []


def test_no_task_is_tested_by_name_outside_the_tasks():
    found = [
        f"{path.name}:{test.lineno}"
        for path in PACKAGE.rglob("*.py")
        if not path.relative_to(PACKAGE).parts[0].startswith("task")
        for test in nodes(path, ast.Compare)
        if any(isinstance(node, ast.Constant) and node.value in TASKS for node in ast.walk(test))
    ]
    assert found == []
