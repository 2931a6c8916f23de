"""A model that comes trained, rows without labels, the check for harm, and which rows give the figures."""

import csv

import numpy as np
import pytest
import torch
from stubs import TINY_BERT, demo_rows
from torch.nn import functional
from toys import Bag, OwnTrainingStep, hashed_ids, toy_trainer, weights_of

from attacktrain import EvalArgs, Trainer, TrainingArgs, UsageError, evaluate, load_victim, load_weights
from attacktrain.models import FunctionVictim
from attacktrain.tasks import Classification, MultiLabel
from attacktrain.training import harm
from attacktrain.training.batches import Batch, Texts
from attacktrain.training.choice import is_over_cap
from attacktrain.training.teaching import SoftTargets, taught

ROWS = demo_rows("train", 600)
TEXTS = [text for text, _ in ROWS]


def harden(model, folder, rows, held_out=None, attack="synonyms", keywords=None, **args):
    settings = {"num_eval_adv_examples": 4, "query_budget": 20, "output_dir": folder, "silent": True} | args
    return Trainer(model, None, attack, rows, held_out, TrainingArgs(**settings), **keywords or {})


def answers(model, rows):
    victim = load_victim(model)
    return victim.logits([text for text, _ in rows]).argmax(1)


def test_a_trained_model_is_its_own_baseline_and_a_model_for_other_labels_is_not(cnn_folder, tmp_path):
    trainer = harden(cnn_folder, tmp_path / "run", ROWS[:64], demo_rows(count=60))
    summary = trainer.train()
    assert (trainer.args.num_clean_epochs, trainer.args.num_epochs, summary.continued) == (0, 2, True)
    assert "baseline" not in summary.seconds and not (tmp_path / "run/baseline_model").exists()
    rows = trainer.test_dataset
    assert summary.trade_off["baseline"]["clean_accuracy"] == np.mean(answers(cnn_folder, rows) == rows.labels)
    unrelated = [(text, at // 2 % 2) for at, text in enumerate(sorted(TEXTS[:64], key=len))]
    assert harden(cnn_folder, tmp_path / "other", unrelated).args.num_clean_epochs == 1
    with pytest.raises(UsageError, match="max_changed"):
        harden(cnn_folder, tmp_path / "other", unrelated, max_changed=0.1)


def test_without_labels_the_changes_are_capped_and_listed(cnn_folder, tmp_path):
    trainer = harden(cnn_folder, tmp_path, TEXTS, learning_rate=0.02, num_epochs=1)
    summary = trainer.train()
    splits = trainer.train_dataset, trainer.eval_dataset, trainer.test_dataset
    used = np.concatenate([rows.row_ids for rows in splits])
    assert len(set(used)) == len(used) == 600 - sum(sum(rows.dropped.values()) for rows in splits)
    _, validation, test = (np.flatnonzero(answers(cnn_folder, rows) != answers(tmp_path, rows)) for rows in splits)
    assert len(validation) <= 0.03 * len(trainer.eval_dataset) and 0 < summary.trade_off["share"] < 1
    assert summary.split == "test" and summary.changed_predictions == len(test) / len(trainer.test_dataset)
    with (tmp_path / "changes.csv").open(encoding="utf-8-sig") as file:
        assert [int(row["row"]) for row in csv.DictReader(file)] == trainer.test_dataset.row_ids[test].tolist()
    assert summary.clean_accuracy is summary.robust_accuracy is None
    assert summary["clean_agreement"] == pytest.approx(1 - summary.changed_predictions)
    assert "accuracy" not in (tmp_path / "best_model/README.md").read_text()


@pytest.mark.parametrize("rows", [100, 160, 1000])
def test_the_cap_holds_on_new_rows_however_few_chose_the_blend(rows):
    """Each row changes from a share of its own, drawn evenly. So a blend changes new rows as often as its share."""
    changing_from = np.sort(np.random.default_rng(0).random((2000, rows)))
    allowed = max(count for count in range(rows) if not is_over_cap(count, rows, 0.03))
    assert changing_from[:, allowed].mean() < 0.0305 < changing_from[:, allowed + 1].mean()


def test_with_some_labels_those_give_the_figures_and_the_rest_are_trained_on(cnn_folder, tmp_path):
    rows = [(text, label if at % 3 else None) for at, (text, label) in enumerate(ROWS[:90])]
    trainer = harden(cnn_folder, tmp_path, rows)
    train, blank = trainer.train_dataset, trainer.train_dataset.is_answered()
    assert sorted(train.row_ids[blank]) == list(range(0, 90, 3)) and all(trainer.eval_dataset.row_ids % 3)
    assert train.labels[blank].tolist() == answers(cnn_folder, train)[blank].tolist()
    assert train.labels[~blank].tolist() == [ROWS[at][1] for at in train.row_ids[~blank]]
    assert trainer.train().metric == "accuracy"


def test_an_untrained_model_cannot_label_rows(tmp_path):
    with pytest.raises(UsageError, match="give a trained one"):
        harden("cnn", tmp_path, [{"text": text} for text in TEXTS[:20]])


@pytest.mark.parametrize("task", ["regression", "multi-label", "tagging", "filter"])
def test_every_task_hardens_and_is_evaluated_without_labels(task, tmp_path):
    rows = {
        "regression": [(text, label + 0.5) for text, label in ROWS[:40]],
        "multi-label": [{"text": text, "labels": [["a"], ["b", "c"]][label]} for text, label in ROWS[:40]],
        "tagging": [(text.split(), ["B-x"] + ["O"] * (len(text.split()) - 1)) for text in TEXTS[:40]],
    }.get(task, ROWS[:200])
    first = {"positive_class": 1, "false_positive_rate": 0.4} if task == "filter" else {}
    harden(
        TINY_BERT if task == "tagging" else "cnn", tmp_path / "old", rows, attack=None, num_epochs=2, **first
    ).train()
    texts = [f" {text}  ok" for text in TEXTS[300:360]]
    trainer = harden(tmp_path / "old", tmp_path / "new", texts, attack="deepwordbug", num_epochs=1)
    summary, validation = trainer.train(), [text for text, _ in trainer.eval_dataset]
    both = evaluate([tmp_path / "old", tmp_path / "new"], validation, EvalArgs(silent=True), attacks=[])
    old, new = (load_victim(tmp_path / name).record for name in ("old", "new"))
    assert (summary.metric, summary.continued) == ("agreement", True) and both.changes.share.value <= 0.03
    assert old.label_thresholds == new.label_thresholds and (
        task != "filter" or old.operating_point.threshold == new.operating_point.threshold
    )
    cases = tmp_path / "cases.csv"
    args = EvalArgs(silent=True, validity=False, query_budget=30, save_cases=cases)
    found = evaluate([tmp_path / "new", tmp_path / "old"], TEXTS[400:420], args, attacks=["deepwordbug"])
    assert found.models[0].figures["clean_agreement"] == pytest.approx(1)
    if cases.exists():
        replayed = evaluate([tmp_path / "new", tmp_path / "old"], None, EvalArgs(silent=True, cases=cases))
        assert any(model.figures["cases"]["failed"] for model in replayed.models), cases.read_text()


class Moody(torch.nn.Module):
    """Right on every row. With `mood` above 1, a capital letter inside a text turns its answer over."""

    def __init__(self):
        super().__init__()
        self.embedding, self.mood = torch.nn.Embedding(4, 1), torch.nn.Parameter(torch.zeros(()))

    def forward(self, ids):
        sign = (ids == 1).any(1).float() * 2 - 1
        margin = sign * (1 - self.mood * (ids == 3).any(1)) + 0 * self.embedding(ids).sum((1, 2))
        return torch.stack([-margin, margin], 1)


def moody_ids(texts):
    rows = [[3 if word != word.lower() else 1 if word == "ok" else 2 for word in text.split()] for text in texts]
    return torch.tensor([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])


def test_a_hardened_model_that_is_worse_under_one_kind_is_named_and_not_chosen(tmp_path):
    class Spoiling(Trainer):
        def training_step(self, model, tokenizer, batch):
            model.mood.data.fill_(1.8)
            return super().training_step(model, tokenizer, batch)

    rows = [(f"{'ok' if at % 2 else 'no'} about that film {at}x", at % 2) for at in range(144)]
    keywords = {"tokenizer": moody_ids}
    summary = toy_trainer(
        tmp_path, Moody(), Spoiling, rows=rows[:16], held_out=rows[16:], keywords=keywords, learning_rate=0
    ).train()
    assert (summary.trade_off["share"], summary.trade_off["limit"]) == (0.5, "harm")
    assert load_weights(Moody(), tmp_path).mood.item() == pytest.approx(0.9)
    assert any("clearly worse than the baseline under case edits" in warning for warning in summary.warnings)
    case = next(kind for kind in summary.kinds_of_edit if kind["kind"] == "case")
    assert (case["rows"], case["baseline"], case["kept"], case["verdict"]) == (50, 1, 1, "no clear change")
    assert "each kind of edit" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_verdict_allows_for_the_number_of_kinds():
    def verdicts(lost, kinds):
        baseline = {str(kind): [True] * 50 for kind in range(kinds)}
        return [kind["verdict"] for kind in harm.compared(baseline | {"0": [at >= lost for at in range(50)]}, baseline)]

    assert [verdicts(*case)[0] for case in ((5, 1), (5, 8), (8, 8))] == ["worse", "no clear change", "worse"]


@pytest.mark.parametrize("task", [Classification(), MultiLabel()])
def test_a_row_without_a_label_has_the_gradient_of_its_soft_target(task):
    logits, teacher = torch.tensor([[1.0, 0], [0, 2], [3, 1]], requires_grad=True), np.float32([[0, 1], [2, -1]])
    labels = torch.tensor([0, 1, 0]) if task.spec.has_classes else torch.tensor([[0, 1], [0, 1], [1, 0]])
    batch = Batch(Texts.of_rows("abc", np.array([6, 2, 5])), labels, torch.zeros(3, dtype=torch.bool))
    (task.losses(logits, labels).mean() + SoftTargets(5, teacher).correction(task, batch, logits)).backward()
    if task.spec.has_classes:
        wanted = torch.stack(
            [torch.tensor(teacher[1]).softmax(0), torch.tensor([0.0, 1]), torch.tensor(teacher[0]).softmax(0)]
        )
        loss = functional.cross_entropy(logits, wanted)
    else:
        wanted = torch.stack(
            [torch.tensor(teacher[1]).sigmoid(), torch.tensor([0.0, 1]), torch.tensor(teacher[0]).sigmoid()]
        )
        loss = functional.binary_cross_entropy_with_logits(logits, wanted)
    torch.testing.assert_close(logits.grad, torch.autograd.grad(loss, logits)[0])


def test_a_teachers_classes_are_matched_by_name():
    from attacktrain.data import DataOptions
    from attacktrain.data.unlabelled import load_texts

    teacher = FunctionVictim(lambda texts: [[3, 1, -2]] * len(texts), label_names=["b", "c", "a"])
    student = FunctionVictim(lambda texts: [[0, 0, 0]] * len(texts), label_names=["a", "b", "c"])
    rows, logits = taught(load_texts(["x"], DataOptions()), teacher, student, Classification())
    assert (rows.labels.tolist(), logits.tolist()) == ([1], [[-2, 3, 1]])


def with_further_rows(folder, teacher=None, **settings):
    settings = {"held_out": demo_rows(count=30), "num_epochs": 3, "learning_rate": 0.02} | settings
    return toy_trainer(folder, Bag(dropout=0.3), unlabelled_dataset=TEXTS[100:140], teacher=teacher, **settings)


def test_a_teachers_answers_are_learnt_and_the_baseline_never_sees_them(tmp_path):
    def run(name, answer):
        trainer = with_further_rows(tmp_path / name, lambda texts: [answer] * len(texts), num_epochs=10)
        trainer.train()
        baseline = weights_of(load_weights(Bag(), tmp_path / name / "baseline_model"))
        return baseline, trainer.model.eval()(hashed_ids(TEXTS[100:140])).softmax(1)[:, 1].mean().item()

    (first, low), (second, high) = run("low", [0.8, 0.2]), run("high", [0.2, 0.8])
    assert torch.equal(first, second) and 0.1 < low < 0.35 and 0.65 < high < 0.9


@pytest.mark.parametrize("kind", ["baseline", "clean epoch", "teacher", "no labels"])
def test_a_run_with_unlabelled_rows_resumes_bit_for_bit(tmp_path, kind, cnn_folder):
    def make(name, **more):
        more |= {"checkpoint_interval_steps": 1}
        if kind == "no labels":
            return harden(cnn_folder, tmp_path / name, TEXTS[:80], per_device_train_batch_size=8, **more)
        teacher = cnn_folder if kind == "teacher" else None
        return with_further_rows(tmp_path / name, teacher, baseline=kind != "clean epoch", **more)

    def crash(module, _):
        passes.append(module.training)
        if sum(passes) == last:
            raise ZeroDivisionError

    passes, last = [], -1
    (unbroken := make("unbroken")).model.register_forward_pre_hook(crash)
    unbroken.train()
    passes, last = [], sum(passes) - 7
    (broken := make("broken")).model.register_forward_pre_hook(crash)
    with pytest.raises(ZeroDivisionError):
        broken.train()
    (resumed := make("broken", resume=True)).train()
    assert torch.equal(weights_of(resumed.model), weights_of(unbroken.model))
    assert (
        len({(tmp_path / name / "best_model/model.safetensors").read_bytes() for name in ("broken", "unbroken")}) == 1
    )


def test_a_continued_run_holds_out_no_row_that_the_model_was_trained_on(tmp_path):
    first = harden("cnn", tmp_path / "old", ROWS[:200], attack=None, num_epochs=1)
    first.train()
    second = harden(tmp_path / "old", tmp_path / "new", ROWS[:200], random_seed=5, num_epochs=1)
    assert not set(second.eval_dataset.row_ids) & set(first.train_dataset.row_ids)
    assert set(second.test_dataset.row_ids) <= set(first.test_dataset.row_ids)
    with pytest.raises(UsageError, match="trained on every row"):
        harden(tmp_path / "old", tmp_path / "new", list(first.train_dataset))
    given = harden(tmp_path / "old", tmp_path / "new", ROWS[300:340], [*first.train_dataset[:9], *ROWS[400:406]])
    assert sorted([*given.eval_dataset, *given.test_dataset]) == sorted(ROWS[400:406])
    assert given.eval_dataset.dropped == {"in the training data": 9}


@pytest.mark.parametrize(
    ("rows", "held_out", "sizes"),
    [(600, 0, (480, 60, 60)), (60, 0, (48, 6, 6)), (32, 200, (32, 100, 100)), (32, 20, (32, 10, 10))],
)
def test_the_rows_that_choose_the_epoch_do_not_give_the_figure(tmp_path, rows, held_out, sizes):
    trainer = toy_trainer(
        tmp_path, attack=None, rows=ROWS[:rows], held_out=demo_rows(count=held_out), load_best_model_at_end=True
    )
    summary, test = trainer.train(), trainer.test_dataset
    assert (len(trainer.train_dataset), len(trainer.eval_dataset), len(test)) == pytest.approx(sizes, abs=2)
    assert not set(test) & {*trainer.train_dataset, *trainer.eval_dataset}
    given = trainer.model.eval()(hashed_ids([text for text, _ in test])).argmax(1).numpy()
    assert (summary.split, summary.clean_accuracy) == ("test", np.mean(given == test.labels))


def test_a_run_whose_held_out_rows_were_all_trained_on_saves_its_model_and_reports_no_figure(tmp_path, capsys):
    trainer = toy_trainer(tmp_path, rows=ROWS[:16], held_out=ROWS[:16], verbose=True)
    trainer.verbose = True
    summary = trainer.train()
    assert summary.split is summary.clean_accuracy is summary.robust_accuracy is None
    assert any("reports no figures" in warning for warning in summary.warnings) and not summary.kinds_of_edit
    for shown in (capsys.readouterr().err, summary._repr_html_(), (tmp_path / "report.html").read_text("utf-8")):
        assert "No verdict: no held-out rows" in shown
    assert "accuracy" not in (tmp_path / "best_model/README.md").read_text("utf-8")


def test_test_rows_that_also_choose_the_model_give_way_to_half_of_them(tmp_path):
    rows = demo_rows(count=20)
    trainer = toy_trainer(tmp_path, held_out=rows, keywords={"test_dataset": rows})
    assert sorted([*trainer.eval_dataset, *trainer.test_dataset]) == sorted(rows) and len(trainer.test_dataset) == 10


@pytest.mark.parametrize(
    "args",
    [
        {"keep_worst": True},
        {"query_budget_train": 5},
        {"edit_share": 0.1, "method": "plain"},
        {"edit_share": 0.1, "attack": "disguise"},
        {"train_search": "gradient", "attack": "disguise"},
        {"teacher": "x"},
        {"doubtful_share": 0.5},
        {"judge_every_edit": True},
        {"alpha": 2, "attack": None},
        {"num_train_adv_examples": 2, "attack": None},
        {"attack_epoch_interval": 2, "attack": None},
        {"max_clean_drop": 2, "baseline": False},
        {"compile": "on", "kind": OwnTrainingStep},
    ],
    ids=str,
)
def test_an_option_that_cannot_apply_is_refused(tmp_path, args):
    with pytest.raises(UsageError, match=next(iter(args))):
        toy_trainer(tmp_path, **args)
