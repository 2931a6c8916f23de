import json
import pickle
from dataclasses import replace

import pytest
import torch
import yaml
from stubs import demo_rows
from toys import Bag, hashed_ids, toy_trainer, weights_of

from attacktrain import Trainer, TrainingArgs, UsageError

NOT_GIVEN = TrainingArgs().num_epochs


def trainer_of(folder, rows=32, held_out=100, **settings):
    train = [(f"{text} {at}", label) for at, (text, label) in zip(range(rows), demo_rows("train") * 4)]
    settings["keywords"] = {"test_dataset": demo_rows()[-4:], **settings.get("keywords", {})}
    return toy_trainer(folder, rows=train, held_out=demo_rows(count=held_out), **{"num_epochs": NOT_GIVEN} | settings)


@pytest.mark.parametrize(
    ("rows", "epochs", "doubtful"), [(32, 10, 1), (1000, 9, 1), (2000, 5, 0.5), (3999, 4, 0.25), (4000, 3, 0.25)]
)
def test_few_rows_get_epochs_until_8000_have_been_attacked(tmp_path, rows, epochs, doubtful):
    trainer = trainer_of(tmp_path, rows)
    for args in (trainer.args, trainer.plan.adversary.job.args):
        assert (args.num_epochs, args.num_scored_epochs) == (epochs, 3 if epochs > 3 else None)
        assert args.doubtful_share == doubtful


def test_a_lengthened_run_keeps_the_settings_that_were_given(tmp_path):
    args = trainer_of(tmp_path, doubtful_share=0.25, num_scored_epochs=5).args
    assert (args.num_epochs, args.doubtful_share, args.num_scored_epochs) == (10, 0.25, 5)


class OwnScore(Trainer):
    def evaluate(self):
        return 0.0


@pytest.mark.parametrize(
    "settings",
    [
        {"num_epochs": 3},
        {"held_out": 29},
        {"attack": None},
        {"method": "plain"},
        {"num_clean_epochs": 3},
        {"num_train_adv_examples": 0},
        {"kind": OwnScore},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_other_runs_keep_three_epochs(tmp_path, settings):
    assert trainer_of(tmp_path, **settings).args.num_epochs == 3


def test_the_default_is_settled_by_the_run_and_survives_a_copy(tmp_path, capsys):
    args = pickle.loads(pickle.dumps(replace(TrainingArgs(), output_dir=str(tmp_path))))
    assert (args.with_defaults().num_epochs, args.with_defaults().doubtful_share) == (3, 0.25)
    assert yaml.safe_load(yaml.safe_dump(args.to_dict())) == args.to_dict()
    trainer = Trainer(Bag(), None, "synonyms", demo_rows("train", 32), demo_rows(count=100), args, tokenizer=hashed_ids)
    assert (trainer.args.num_epochs, args.num_epochs) == (10, None)
    assert "takes 10 epochs. Choose otherwise with `num_epochs`" in capsys.readouterr().err


def test_a_lengthened_run_is_the_run_with_those_epochs_given_and_attacks_only_the_last(tmp_path):
    chosen, given = trainer_of(tmp_path / "chosen"), trainer_of(tmp_path / "given", num_epochs=10)
    summary, _ = chosen.train(), given.train()
    assert torch.equal(weights_of(chosen.model), weights_of(given.model))
    assert [epoch["epoch"] for epoch in summary.epochs if "quick_accuracy" in epoch] == [8, 9, 10]
    assert all("clean_accuracy" in epoch for epoch in summary.epochs)
    assert summary.best_epoch >= 8
    assert trainer_of(tmp_path / "chosen", resume=True).train() == summary


def test_a_crash_before_any_epoch_is_scored_resumes_to_the_same_model(tmp_path):
    class Crashing(Trainer):
        def get_eval_dataloader(self, dataset, batch_size):
            if (self.output_dir / "attack-train-4.jsonl").exists():
                raise ZeroDivisionError
            return super().get_eval_dataloader(dataset, batch_size)

    with pytest.raises(ZeroDivisionError):
        trainer_of(tmp_path / "broken", kind=Crashing).train()
    resumed, whole = trainer_of(tmp_path / "broken", resume=True).train(), trainer_of(tmp_path / "whole").train()
    assert resumed.epochs == whole.epochs
    assert len({(tmp_path / run / "best_model/model.safetensors").read_bytes() for run in ("broken", "whole")}) == 1


def test_patience_starts_with_the_first_scored_epoch(tmp_path):
    settings = {"num_epochs": 8, "num_scored_epochs": 4, "early_stopping_epochs": 1, "learning_rate": 0.0}
    summary = toy_trainer(tmp_path, **settings).train()
    assert (summary.best_epoch, len(summary.epochs)) == (5, 6)


def test_a_run_from_before_runs_were_lengthened_resumes_with_its_three_epochs(tmp_path):
    trainer_of(tmp_path, num_epochs=3).train()
    with pytest.raises(UsageError, match="num_epochs was 3 and is now 10"):
        trainer_of(tmp_path, resume=True).train()
    stored = json.loads((path := tmp_path / "training_args.json").read_text())
    del stored["num_scored_epochs"]
    path.write_text(json.dumps(stored))
    assert len(trainer_of(tmp_path, resume=True).train().epochs) == 3


def test_a_run_from_when_more_epochs_took_100_validation_rows_resumes_with_its_three(tmp_path):
    trainer_of(tmp_path, held_out=40, num_epochs=3).train()
    assert trainer_of(tmp_path / "new", held_out=40).args.num_epochs == 10
    stored = json.loads((path := tmp_path / "training_args.json").read_text())
    del stored["max_changed"]
    path.write_text(json.dumps(stored))
    assert len(trainer_of(tmp_path, held_out=40, resume=True).train().epochs) == 3


def test_the_settings_of_a_lengthened_run_can_start_another(tmp_path):
    chosen = trainer_of(tmp_path / "first").args
    settings = {name: getattr(chosen, name) for name in ("num_epochs", "num_scored_epochs", "doubtful_share")}
    assert trainer_of(tmp_path / "again", **settings).args.doubtful_share == 1
    with pytest.raises(UsageError, match="would not use it"):
        trainer_of(tmp_path / "idle", doubtful_share=0.5)
