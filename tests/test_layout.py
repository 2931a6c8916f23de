"""Rules of the code's layout that the import contracts cannot state."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import attacktrain
from attacktrain.task_specs import TASKS

PACKAGE = Path(attacktrain.__file__).parent


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, kind)]


def test_training_has_no_import_circle_and_only_its_trainer_knows_the_trainer():
    imports = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): {
            n.module for n in nodes(path, ast.ImportFrom)
        }
        for path in (PACKAGE / "training").rglob("*.py")
    }
    assert len(list(TopologicalSorter(imports).static_order())) > 30
    assert [name for name, own in imports.items() if "attacktrain.training.trainer" in own] == []


def test_no_task_is_tested_by_name_outside_the_tasks():
    found = [
        f"{path.name}:{test.lineno}"
        for path in PACKAGE.rglob("*.py")
        if not path.relative_to(PACKAGE).parts[0].startswith("task")
        for test in nodes(path, ast.Compare)
        if any(isinstance(node, ast.Constant) and node.value in TASKS for node in ast.walk(test))
    ]
    assert found == []
