"""Rows without labels, changed predictions, cases, gates, groups and the paper's table, on worked examples."""

import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import fisher_exact
from stubs import WeightedWords

from attacktrain import AttackArgs, Attacker, AttackResult, EvalArgs, UsageError, build_attack, evaluate
from attacktrain.cli import main
from attacktrain.data import DataOptions
from attacktrain.evaluation import paper
from attacktrain.evaluation.weak_spots import weakest_groups
from attacktrain.measures.statistics import holm
from attacktrain.models import FunctionVictim
from attacktrain.reporting import terminal
from attacktrain.text.lexicon import Lexicon

WEIGHTS = {"good": 1, "great": 1, "superb": 1, "bad": -1, "okay": -2, "big": -1}
ROWS = [("good", 1), ("great", 1), ("superb", 1), ("bad", 0), ("bad film", 1)]
TEXTS = [text for text, _ in ROWS]
MARKUP = '=1+1 </failure>]]><b x="&"> \x01 \\input{x} | $_%'


def swapping(name, **table):
    return replace(build_attack("synonyms", lexicon=Lexicon.from_mapping(table)), name=name)


FIRST, SECOND = swapping("first", good=["okay"]), swapping("second", good=["big"], great=["big"])
OLD, NEW = WeightedWords(WEIGHTS), WeightedWords(WEIGHTS | {"okay": 1, "film": 2, "superb": -1})


def run(models=OLD, rows=ROWS, attacks=(FIRST,), keywords=None, **args):
    return evaluate(models, rows, EvalArgs(silent=True, validity=False, **args), attacks=attacks, **keywords or {})


def figures(*arguments, **keywords):
    return run(*arguments, **keywords).models[-1].figures


@pytest.mark.parametrize(
    "rows",
    [
        TEXTS,
        [(text, None) for text in TEXTS],
        [{"id": at, "text": text} for at, text in enumerate(TEXTS)],
        [{"user": f"u{at}", "channel": "web", "text": text} for at, text in enumerate(TEXTS)],
        iter(TEXTS),
    ],
)
def test_without_labels_the_figures_are_agreement(rows):
    found = figures(rows=rows)
    assert (found["clean_agreement"], found["robust_agreement"]) == (1, 4 / 5)
    assert [
        key for key, value in (found | found["attacks"][0]).items() if "accuracy" in key and value is not None
    ] == []


def test_a_column_that_may_be_the_label_is_asked_about_and_the_advice_works():
    rows = [{"text": text, "seen": at % 2, "liked": 1} for at, text in enumerate(TEXTS)]
    with pytest.raises(UsageError, match='label_column="none"'):
        run(rows=rows)
    assert figures(rows=rows, keywords={"data_options": DataOptions(label_column="none")})["robust_agreement"] == 4 / 5


def test_with_some_labels_accuracy_rests_on_those_alone():
    rows = [("good", None), ("great", None), *ROWS[2:]]
    found = run({"old": OLD, "new": NEW}, rows).to_dict()
    old = found["models"][0]
    assert (old["robust_accuracy"], old["unlabelled"]["rows"], old["unlabelled"]["robust_agreement"]) == (2 / 3, 2, 0.5)
    results = Attacker(FIRST, rows, AttackArgs(silent=True), model=OLD).attack_dataset()
    assert [(r.index, r.label, r.status) for r in results][::4] == [(0, 1, "succeeded"), (4, 1, "skipped")]


def test_other_tasks_and_filters_need_no_labels():
    scores = figures(lambda texts: OLD(texts)[:, 1], TEXTS, keywords={"task": "regression"})
    assert scores["robust_agreement"] == pytest.approx(np.corrcoef([-2, 1, 1, -1, -1], [1, 1, 1, -1, -1])[0, 1])
    sets = figures(lambda texts: OLD(texts) * 3, TEXTS, keywords={"task": "multi-label"})
    assert (sets["clean_agreement"], sets["robust_agreement"]) == (1, pytest.approx(2 * 2 / (2 + 3)))
    assert figures(rows=TEXTS, positive_class=1, threshold=0.6)["robust_agreement"] == 2 / 3
    with pytest.raises(UsageError, match="no labels"):
        run(rows=TEXTS, positive_class=1)


def test_changes_that_cancel_out_are_counted_and_listed(tmp_path):
    found = run({"old": OLD, "new": NEW}, save_changes=tmp_path / "c.csv", max_changed=0.3)
    assert found.comparisons[0]["clean"]["difference"] == 0 and not found.passed
    assert found.to_dict()["changes"] == {"changed": 2, "fixed": 1, "broken": 1}
    with (tmp_path / "c.csv").open(encoding="utf-8-sig") as file:
        assert [(row["outcome"], row["text"]) for row in csv.DictReader(file)] == [
            ("broken", "superb"),
            ("fixed", "bad film"),
        ]
    unlabelled = run({"old": OLD, "new": NEW}, TEXTS, max_changed=0.4, save_changes=tmp_path / "c.csv")
    assert unlabelled.to_dict()["changes"] == {"changed": 2} and unlabelled.passed


@pytest.mark.parametrize("rows", [TEXTS, [(text, ["no", "yes"][label]) for text, label in ROWS]])
def test_the_same_model_with_its_classes_in_another_order_changes_nothing(rows):
    mirrored = FunctionVictim(lambda texts: OLD(texts)[:, ::-1], label_names=["yes", "no"])
    found = run([FunctionVictim(OLD, label_names=["no", "yes"]), mirrored], rows)
    assert found.to_dict()["changes"]["changed"] == 0
    assert found.models[0].measured == found.models[1].measured


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv"])
@pytest.mark.parametrize("label", [1, None])
def test_saved_cases_replay_with_no_search(tmp_path, name, label):
    run(rows=[(f"{MARKUP} good", label), ("great", label)], attacks=[FIRST, SECOND], save_cases=tmp_path / name)
    model = WeightedWords(WEIGHTS | {"okay": 1})
    cases = figures(model, None, None, cases=tmp_path / name)["cases"]
    assert (cases["passed"], cases["failed"], cases["newly_failed"]) == (1, 1, [])
    assert {kind: found["pass_rate"] for kind, found in cases["kinds"].items()} == {"first": 1, "second": 0}
    originals = {f"{MARKUP} good", "great"} if label is None else set()
    assert set(model.asked) - {"a short text"} == {f"{MARKUP} okay", "big"} | originals
    with pytest.raises(UsageError, match="already exists"):
        run(save_cases=tmp_path / name)


OWN_CASES = [
    {"text": f"superb {MARKUP}", "label": 1, "kind": MARKUP, "original": None},
    {"text": "good", "label": 1, "kind": MARKUP, "original": None},
    {"text": "okay", "label": None, "kind": "pair", "original": "good"},
    {"text": "bad one", "label": None, "kind": "pair", "original": "bad"},
]


def test_peoples_own_cases_are_gated_by_kind_and_their_text_stays_text_in_junit(tmp_path):
    found = run(
        {"old": OLD, "new": NEW},
        None,
        None,
        cases=OWN_CASES,
        fail_under=0.75,
        max_new_failures=0,
        junit=tmp_path / "j.xml",
    )
    assert [case["row"] for case in found.models[1].figures["cases"]["newly_failed"]] == [0]
    root = ElementTree.parse(tmp_path / "j.xml").getroot()
    failed = [(case.get("classname"), case.get("name")) for case in root.iter("testcase") if len(case)]
    shown = MARKUP.replace("\x01", "\\x01")
    assert failed == [("old", "cases: pair"), ("new", f"cases: {shown}"), ("new", f"new failures: {shown}")]
    assert (root.get("tests"), root.get("failures")) == ("6", "3") and not found.passed
    assert list(root.iter("failure"))[1].text == f"row 0: 0 in place of 1: superb {shown}"


def test_a_case_that_tests_nothing_is_refused():
    with pytest.raises(UsageError, match=r"row 4 .* no label and no original"):
        run(OLD, None, None, cases=[*OWN_CASES, {"text": "x", "label": None, "kind": "", "original": None}])


def test_cases_as_a_spreadsheet_saves_them(tmp_path):
    path, model = tmp_path / "cases.csv", FunctionVictim(lambda texts: [2.0] * len(texts), task="regression")
    rows = "text;label;kind;tolerance;format_version\ngood film;2,25;typos;0,5;1.0\nbad film;1,25;Typos ;0,5;1.0\n"
    path.write_text(rows)
    kinds = figures(model, None, None, cases=path)["cases"]["kinds"]
    assert [(kind, found["passed"], found["failed"]) for kind, found in kinds.items()] == [("typos", 1, 1)]
    path.write_text(rows.replace("bad film", ""))
    with pytest.raises(UsageError, match=r"row 1 .* has no text"):
        run(model, None, None, cases=path)


def test_a_logs_dates_are_no_labels_and_its_empty_column_is_no_text(tmp_path):
    path, model = tmp_path / "log.csv", FunctionVictim(lambda texts: list(map(len, texts)), task="regression")
    path.write_text("date,text\n45352,a good film\n45353,a bad one\n")
    assert figures(model, path, ())["clean_agreement"] == pytest.approx(1)
    for rows in ("date,text\n45352,\n45353,\n", "text,label\n,1\n,2\n"):
        path.write_text(rows)
        with pytest.raises(UsageError, match="has a text in 'text'"):
            run(model, path, ())


def test_cases_on_the_command_line_need_no_data_set(cnn_folder, tmp_path, capsys):
    (tmp_path / "c.csv").write_text("text,label\nA film.,positive\nA film.,negative\n")
    assert main(["eval", "--model", cnn_folder, "--cases", str(tmp_path / "c.csv"), "--fail-under=0.6", "--json"]) == 1
    (model,) = json.loads(capsys.readouterr().out)["models"]
    assert (model["cases"]["passed"], model["cases"]["failed"], model["clean_accuracy"]) == (1, 1, None)


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("report", "r.html"),
        ("junit", "j.xml"),
        ("table", "t.md"),
        ("table", "t.csv"),
        ("table", "t.tex"),
        ("save_changes", "c.jsonl"),
    ],
)
def test_only_a_file_of_ours_is_replaced(tmp_path, flag, name):
    settings = {"models": {"old": OLD, "new": NEW}, "fail_under": 0, flag: tmp_path / name}
    run(**settings)
    run(**settings)
    (tmp_path / name).write_text("<!doctype html><title>Mine</title>")
    with pytest.raises(UsageError, match="did not write it"):
        run(**settings)
    assert "Mine" in (tmp_path / name).read_text()


def test_each_group_has_its_figures():
    rows = [{"text": text, "label": label, "site": "ab"[at // 3]} for at, (text, label) in enumerate(ROWS)]
    groups = figures(rows=rows, group_by="site")["groups"]
    found = {name: (g["rows"], g["clean_accuracy"], g["robust_accuracy"]) for name, g in groups.items()}
    assert found == {"a": (3, 1, 2 / 3), "b": (2, 0.5, 0.5)}


def test_a_weak_group_is_found_and_its_chance_is_corrected():
    texts = ["this is not a good film"] * 20 + ["this is now a good film"] * 60
    results = [AttackResult(at, "failed", "", text, text, at % 2) for at, text in enumerate(texts)]
    held = [at >= 12 and not 20 <= at < 26 for at in range(80)]
    (group,) = weakest_groups(results, held, None)
    assert (group.name, group.rows, group.held.value, group.others.value) == ("with a negation", 20, 0.4, 0.9)
    assert group.p_value == pytest.approx(3 * fisher_exact([[8, 12], [54, 6]], alternative="less").pvalue)
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_each_attack_may_meet_all_rows():
    found = figures(attacks=[SECOND, FIRST], each_attack=True)
    assert [(stage["rows"], stage["robust_accuracy"]) for stage in found["attacks"]] == [(5, 2 / 5), (5, 3 / 5)]
    assert found["robust_accuracy"] == 2 / 5


def test_runs_that_differ_only_in_their_seed_share_a_line_and_names_stay_text(tmp_path):
    def of_a_run(function, name, **settings):
        (tmp_path / name).mkdir()
        stored = {"model": {"name": "m", "max_length": 9}, "data": {"train": {"rows": 9, "content": name}}}
        (tmp_path / name / "training_args.json").write_text(json.dumps(stored | settings | {"output_dir": name}))
        victim = FunctionVictim(function)
        victim.record.folder = tmp_path / name / "best_model"
        return victim

    models = {
        "run-1": of_a_run(OLD, "a", random_seed=1, alpha=1),
        MARKUP: of_a_run(OLD, "b", random_seed=1, alpha=2),
        "run-12": of_a_run(NEW, "c", random_seed=12, alpha=1),
    }
    found = run(models, table=",".join(str(tmp_path / f"t.{kind}") for kind in ("md", "tex", "csv")))
    assert paper.rows_of(paper.by_seed(found.models))[1] == ["run-*", 2, "0.800 ± 0.000", *["0.700 ± 0.141"] * 2]
    latex = (tmp_path / "t.tex").read_text(encoding="utf-8")
    assert r"run-{*} & 2 & 80.0 $\pm$ 0.0 & 70.0 $\pm$ 14.1 & 70.0 $\pm$ 14.1 \\" in latex
    assert r"\textbackslash{}input\{x\} \textbar{} \$\_\% & 1 &" in latex
    assert r"\<b x=" in (tmp_path / "t.md").read_text(encoding="utf-8")
    assert "\"'=1+1" in (tmp_path / "t.csv").read_text(encoding="utf-8")


def test_unseen_attacks_are_those_that_no_compared_model_has_seen():
    plain, hardened = FunctionVictim(OLD), FunctionVictim(OLD)
    plain.record.note_training({"method": "plain", "trained_against": []})
    hardened.record.note_training({"method": "consistency", "trained_against": [SECOND.provenance()]})
    other = replace(build_attack("checklist"), name="other")
    assert figures(plain, attacks=[SECOND, other])["unseen_accuracy"] == 2 / 5
    found = run([plain, hardened], attacks=[SECOND, other])
    assert [model.figures["unseen_accuracy"] for model in found.models] == [4 / 5, 4 / 5]


def test_rows_that_were_trained_on_never_pass_a_gate():
    rows, trained = [("superb", 1)] * 93 + [("bad", 1)] * 7, {"train_dataset": [("Superb!", 1)]}
    found = run(rows=rows, keywords=trained, fail_under=0.8)
    assert not found.passed and found.settings["rows"] == 7
    assert "Dropped 93 rows of the data: in the training data." in found.models[0].figures["warnings"]
    with pytest.raises(UsageError, match="tests nothing"):
        run(rows=rows[:93], keywords=trained, fail_under=0.8)


def test_a_clean_evaluation_names_no_attack_and_warns_of_swapped_labels(monkeypatch):
    titles, progress = [], terminal.progress
    monkeypatch.setattr(terminal, "progress", lambda *given: titles.append(given[1]) or progress(*given))
    warnings = figures(rows=[("good", 0), ("bad", 1)] * 10, attacks=[])["warnings"]
    assert titles == ["scoring"] and any("wrong from the start on 20 of the 20" in text for text in warnings)


@pytest.mark.parametrize(
    "args", [{"max_changed": 0.1}, {"junit": "j.xml"}, {"max_new_failures": 0}, {"each_attack": True}]
)
def test_an_option_that_cannot_apply_is_refused(args):
    with pytest.raises(UsageError, match=next(iter(args))):
        run(attacks=[], **args)


def test_settings_of_a_judge_or_a_recipe_that_does_not_run_are_refused():
    with pytest.raises(UsageError, match="nli_model"):
        EvalArgs(validity=False, nli_model="another")
    with pytest.raises(UsageError, match="max_words_changed"):
        run(attacks=(), keywords={"recipe_options": {"max_words_changed": 1}})
