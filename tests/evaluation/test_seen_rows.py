"""`attack` and `eval` on rows that a run's model was trained or chosen on."""

import pytest
from stubs import demo_rows
from toys import toy_trainer

from attacktrain import AttackArgs, Attacker, EvalArgs, UsageError, evaluate

ROWS = demo_rows("train", 60)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    trainer = toy_trainer(tmp_path_factory.mktemp("run"), "cnn", attack=None, rows=ROWS, held_out=(), num_epochs=1)
    trainer.train()
    return trainer


def attacked(run, rows, **args):
    args = AttackArgs(silent=True, query_budget=2, **args)
    return [result.original for result in Attacker("pruthi", rows, args, model=run.output_dir).attack_dataset()]


def evaluated(run, rows, attacks=("pruthi",), **args):
    args = EvalArgs(silent=True, validity=False, query_budget=2, **args)
    return evaluate(run.output_dir, rows, args, attacks=list(attacks))


def test_of_the_runs_own_file_only_its_test_rows_are_scored(run):
    test = [text for text, _ in run.test_dataset]
    (model,) = evaluated(run, ROWS).models
    assert [result.original for result in model.results] == attacked(run, ROWS) == test
    assert model.figures["warnings"][:2] == [
        f"Dropped {len(run.train_dataset)} rows of the data: in the training data.",
        f"Dropped {len(run.eval_dataset)} rows of the data: among the validation rows that chose the model.",
    ]


def test_rows_that_were_all_seen_are_refused_unless_they_are_asked_for(run):
    seen = [*run.eval_dataset, *run.train_dataset[:4]]
    for measured in (attacked, evaluated):
        with pytest.raises(UsageError, match="keep_seen_rows=True"):
            measured(run, seen)
    assert len(attacked(run, seen, keep_seen_rows=True)) == len(seen)
    for found in (evaluated(run, seen, keep_seen_rows=True), evaluated(run, seen, attacks=())):
        assert found.to_dict()["seen_rows"] == len(seen) and "model, on rows that it has seen" in str(found)
    for args in ({}, {"keep_seen_rows": True}):
        with pytest.raises(UsageError, match="gate"):
            evaluated(run, seen, attacks=(), fail_under=0.1, **args)


def test_results_that_were_begun_with_seen_rows_resume_with_them(run, tmp_path):
    output, rows = tmp_path / "results.jsonl", list(run.train_dataset[:3]) + list(run.test_dataset[:1])
    assert attacked(run, rows, output=output, keep_seen_rows=True) == attacked(run, rows, output=output, resume=True)
    evaluated(run, rows, output_dir=tmp_path / "eval", keep_seen_rows=True)
    assert evaluated(run, rows, output_dir=tmp_path / "eval", resume=True).to_dict()["seen_rows"] == 3
