import hashlib
import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from stubs import TINY_BERT, WeightedWords, attack_rows, demo_rows
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from attacktrain import AttackResult, EvalArgs, Trainer, TrainingArgs, UsageError, build_attack, evaluate, load_victim
from attacktrain.attacks.fit import load_fit_scorer
from attacktrain.cli import main
from attacktrain.engine import run_all
from attacktrain.evaluation.suites import build_suite
from attacktrain.evaluation.validity import Judges, Verdict, edited_passages, worst_fit
from attacktrain.reporting.results import Change
from attacktrain.tasks.classification import is_robust
from attacktrain.text.lexicon import Lexicon

WEIGHTS = {"good": 1, "great": 1, "superb": 1, "bad": -1, "okay": -1, "big": -1, "fine": 0.5}
ROWS = [("good", 1), ("great", 1), ("good great", 1), ("superb", 1), ("bad", 0), ("bad", 1)]
SOUND = [*ROWS[:4], ("bad bad good", 0)]


def swapping(name, **table):
    return replace(build_attack("synonyms", lexicon=Lexicon.from_mapping(table)), name=name)


FIRST, SECOND = swapping("first", good=["okay"], superb=["fine"]), swapping("second", great=["big"])


def run(model, rows=ROWS, attacks=(FIRST, SECOND), keywords=None, **args):
    return evaluate(model, rows, EvalArgs(silent=True, validity=False, **args), attacks=attacks, **keywords or {})


def test_each_attack_meets_the_survivors_and_the_headline_is_the_worst_case():
    evaluation = run(WeightedWords({**WEIGHTS, "okay": -2}))
    (model,) = evaluation.to_dict()["models"]
    assert (model["clean_accuracy"], model["robust_accuracy"]) == (5 / 6, 2 / 6)
    assert [(a["rows"], a["succeeded"], a["robust_accuracy"]) for a in model["attacks"]] == [(6, 2, 0.5), (3, 1, 2 / 6)]
    assert model["interval"][0] < 2 / 6 < model["interval"][1]
    assert [r.perturbed for r in evaluation.models[0].results] == ["okay", "big", "okay great", "fine", "bad", "bad"]
    # "great": the original and a deletion for each attack, and the one edit.
    assert evaluation.models[0].results[1].queries == 5


def test_models_are_compared_on_the_same_rows():
    found = run({"weak": WeightedWords({**WEIGHTS, "okay": -2}), "strong": WeightedWords({**WEIGHTS, "okay": 1})})
    (pair,) = found.comparisons
    assert (pair["first"], pair["second"], pair["clean"]["difference"]) == ("weak", "strong", 0)
    assert (pair["robust"]["only_first"], pair["robust"]["only_second"]) == (0, 2)
    assert list(found.to_pandas()["robust_accuracy"]) == [2 / 6, 4 / 6]


def test_without_attacks_only_clean_figures_are_given():
    model = WeightedWords(WEIGHTS)
    (figures,) = run(model, attacks=[]).to_dict()["models"]
    assert (figures["clean_accuracy"], figures["robust_accuracy"], figures["attacks"]) == (5 / 6, None, [])
    assert set(model.asked) <= {text for text, _ in ROWS} | {"a short text"}


def noisy(texts, rng=np.random.default_rng(0)):  # noqa: B008
    return WeightedWords(WEIGHTS)(texts) + rng.normal(0, 0.01, (len(texts), 2))


def fragile(texts):
    if "fine" in texts:
        raise ValueError("no")
    return WeightedWords(WEIGHTS)(texts)


@pytest.mark.parametrize(
    ("model", "args", "message"),
    [
        (noisy, {}, "is random"),
        (WeightedWords({}, 1), {}, "is constant"),
        (WeightedWords({"good": 1, "superb": 1, "bad": -1, "great": -3}), {}, "not clearly better than random"),
        (lambda texts: WeightedWords(WEIGHTS)(texts).argmax(1), {}, "saturated"),
        (WeightedWords(WEIGHTS), {"query_budget": 1}, "the budget ended"),
        (fragile, {}, "first: 20 of 100 examples ended in an error"),
        (WeightedWords(WEIGHTS), {"keywords": {"train_dataset": [("Good,  great!", 1), ("x", 0)]}}, "Dropped 20"),
    ],
)
def test_each_warning_is_provoked(model, args, message):
    assert message in " ".join(run(model, ROWS[:5] * 20, **args).models[0].figures["warnings"])


def test_finding_little_is_a_doubt_for_the_first_attack_alone():
    evaluation = run(WeightedWords(WEIGHTS), [("superb", 1), ("bad", 0)] * 50, (FIRST, replace(FIRST, name="again")))
    assert [warning.split(".")[0] for warning in evaluation.models[0].figures["warnings"]] == [
        "first: The attack found little",
        "50 of the 100 rows count as unbroken though no edit could be tried on them: their words are protected, "
        "cut off or unknown to the recipe, or its constraints refused every edit",
    ]


def test_a_sound_evaluation_has_no_warning():
    assert run(WeightedWords(WEIGHTS), SOUND * 20).models[0].figures["warnings"] == []


def test_overlap_is_with_the_train_split_of_a_dataset_that_has_several():
    splits = {"train": [("x", 0), ("y", 1)], "test": SOUND}
    evaluation = run(WeightedWords(WEIGHTS), SOUND * 20, keywords={"train_dataset": splits})
    assert evaluation.models[0].figures["warnings"] == []


def test_a_row_whose_attack_crashed_is_not_counted_as_robust():
    assert run(fragile, [("superb", 1), *[("bad", 0)] * 3]).models[0].figures["robust_accuracy"] == 0.75


def test_an_evaluation_resumes_from_its_folder_and_never_overwrites_it(tmp_path):
    whole = run(WeightedWords(WEIGHTS), output_dir=tmp_path).to_dict()["models"]
    with pytest.raises(UsageError, match="already exists"):
        run(WeightedWords(WEIGHTS), output_dir=tmp_path)
    (tmp_path / "model-1/attack-2.jsonl").write_text('{"index": 1, "sta')
    model = WeightedWords(WEIGHTS)
    assert run(model, output_dir=tmp_path, resume=True).to_dict()["models"] == whole
    assert "big" in model.asked and model.asked.count("okay") == 1  # Once, to see that it is the same model.


@pytest.fixture(scope="module")
def trained(tmp_path_factory, cnn_folder):
    folder = tmp_path_factory.mktemp("lineage") / "run"
    args = TrainingArgs(num_epochs=1, num_clean_epochs=0, num_eval_adv_examples=6, output_dir=folder, silent=True)
    Trainer(cnn_folder, None, "synonyms,pruthi", demo_rows("train", 40), demo_rows(count=10), args).train()
    return folder


def test_a_mix_of_recipes_gives_each_row_one_of_them(trained):
    lexicon = build_attack("synonyms").transformation.lexicon
    rows = [json.loads(line) for line in (trained / "attack-train-1.jsonl").read_text().splitlines()]
    kinds = [{new.lower() in lexicon.neighbours(old.lower()) for *_, old, new in row["changes"]} for row in rows]
    assert kinds.count({True}) > 8 and kinds.count({False}) > 8 and {True, False} not in kinds


def test_attacks_that_training_never_saw_are_shown_apart(trained):
    rows, victim = demo_rows()[10:40], load_victim(trained)
    (model,) = run(trained / "best_model", rows, ["pwws", "checklist", "pruthi", "deepwordbug"]).to_dict()["models"]
    assert [attack["recipe"] for attack in model["trained_against"]] == ["synonyms", "pruthi"]
    assert [attack["seen_in_training"] for attack in model["attacks"]] == [True, False, True, False]
    alone = {a["name"]: attack_rows(build_attack(a["name"]), victim, rows, seed=765) for a in model["attacks"]}
    assert model["robust_accuracy"] == np.mean([all(map(is_robust, row)) for row in zip(*alone.values())])
    assert model["unseen_accuracy"] == np.mean(
        [is_robust(a) and is_robust(b) for a, b in zip(alone["checklist"], alone["deepwordbug"])]
    )


def test_a_run_remembers_its_training_rows_and_its_model_does_not(trained):
    assert "Dropped 3 rows of the data: in the training data" in str(
        run(trained, demo_rows("train", 3) + demo_rows()[10:16], [])
    )
    assert not list((trained / "best_model").glob("*.npy"))


def test_the_model_card_gives_the_figure_and_the_attack_behind_it(trained):
    card, summary = (trained / "best_model/README.md").read_text(), json.loads((trained / "summary.json").read_text())
    assert f"| robust accuracy (95%) | {summary['robust_accuracy']:.3f} (" in card
    assert "synonyms: " in card and "lexicon wordnet-1" in card


@pytest.mark.parametrize(("least", "code"), [(0.0, 0), (0.99, 1)])
def test_fail_under_is_a_gate(cnn_folder, capsys, least, code):
    flags = f"--recipe synonyms,pruthi --no-validity -n 8 --json --fail-under {least}"
    assert main(["eval", "--model", cnn_folder, "--model", cnn_folder, *flags.split()]) == code
    printed = json.loads(capsys.readouterr().out)
    assert len(printed["models"]) == 2 and printed["comparisons"][0]["robust"]["p_value"] == 1


def test_the_first_standard_suite_never_changes():
    suite = build_suite("standard-1", None, None, masked_lm=TINY_BERT, encoder=TINY_BERT)
    assert suite.name == "standard-1 with another masked lm, encoder" and suite.query_budget == 5000
    described = json.dumps([attack.describe() for attack in suite.attacks], sort_keys=True)
    assert hashlib.sha256(described.encode()).hexdigest()[:12] == "acd9acf71206", described


@pytest.fixture(scope="module")
def nli_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nli")
    torch.manual_seed(0)
    names = dict(enumerate(["entailment", "CONTRADICTION"]))
    model = AutoModelForSequenceClassification.from_pretrained(TINY_BERT, id2label=names)
    model.classifier.weight.data *= 50
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(TINY_BERT).save_pretrained(folder)
    return str(folder)


def edited(text, old, new):
    start = text.index(old)
    change = Change(0, start, start + len(old), old, new)
    return AttackResult(0, "succeeded", "goal_reached", text, text.replace(old, new, 1), 1, changes=[change])


def test_validity_agrees_with_the_models_asked_one_text_at_a_time(tiny_gpt, nli_folder):
    result = edited("The soup was good and hot.", "good", "terrible")
    (verdict,) = Judges(TINY_BERT, tiny_gpt, nli_folder).verdicts([result])
    writer, letters = AutoModelForCausalLM.from_pretrained(tiny_gpt), AutoTokenizer.from_pretrained(tiny_gpt)
    judge, words = (
        AutoModelForSequenceClassification.from_pretrained(nli_folder),
        AutoTokenizer.from_pretrained(TINY_BERT),
    )
    texts = result.original, result.perturbed
    with torch.no_grad():
        losses = [writer(ids := torch.tensor([[0, *letters(text).input_ids]]), labels=ids).loss for text in texts]
        vectors = [judge.bert(**words(text, return_tensors="pt")).last_hidden_state.mean(1) for text in texts]
        contradicts = judge(**words(*texts, return_tensors="pt")).logits.argmax() == 1
    expected = float(torch.cosine_similarity(*vectors)), math.exp(losses[1] - losses[0]), bool(contradicts)
    assert verdict[:3] == pytest.approx(expected, rel=1e-3)


def test_a_success_is_valid_if_each_edit_fits_or_is_a_readable_typo():
    text = "We pretty much agreed that the movie was wonderful, and the story was not long."
    cases = {
        ("movie", "film"): True,
        ("wonderful", "wondreful"): True,
        ("story", "floor"): False,
        ("long", "short"): False,
        ("pretty", "fairly"): False,
        ("story", "stony"): False,
        ("not", ""): False,
    }
    fits = run_all(worst_fit(load_fit_scorer(), edited(text, *edit)) for edit in cases)
    assert [Verdict(0, 99, True, fit).valid for fit in fits] == list(cases.values())


@pytest.mark.parametrize(("name", "digest"), [("standard-2", "ad2db5f121b9"), ("standard-3", "9150fa0baec5")])
def test_a_later_standard_suite_never_changes(name, digest):
    suite = build_suite(name, None, None, masked_lm=TINY_BERT, encoder=TINY_BERT)
    described = json.dumps([attack.describe() for attack in (*suite.attacks, *suite.loose)], sort_keys=True)
    described = re.sub(r" \((bf|fp)16\)", "", described)
    assert (suite.query_budget, hashlib.sha256(described.encode()).hexdigest()[:12]) == (2000, digest), described


def test_a_long_text_is_judged_where_it_was_edited():
    words = [f"w{i}" for i in range(90)]
    assert list(edited_passages(edited(" ".join(words), "w70", "new"))) == [
        (" ".join(words[60:]), " ".join(words[60:]).replace("w70", "new"))
    ]


def test_the_standard_suite_runs_with_validity(bert_folder, tiny_gpt, nli_folder, capsys):
    helpers = f"--masked-lm {TINY_BERT} --encoder {TINY_BERT} --validity-encoder {TINY_BERT} --nli-model {nli_folder}"
    flags = f"--model {bert_folder} --validity-language-model {tiny_gpt} -n 12 -q 40 --json {helpers}"
    assert main(["eval", *flags.split()]) == 0
    (model,) = json.loads(capsys.readouterr().out)["models"]
    assert [attack["name"] for attack in model["attacks"]] == ["faithful", "typos", "exhaustive"]
    assert [attack["name"] for attack in model["loose"]["attacks"]] == ["textfooler", "deepwordbug", "bae"]
    assert model["validity"]["valid_success_rate"] == model["success_rate"] > 0
    assert len(model["validity"]["verdicts"]) == sum(attack["succeeded"] for attack in model["attacks"])
    assert 0 < model["proved_accuracy"] <= model["robust_accuracy"]


def test_a_regressor_gets_its_own_metrics():
    rows = [("good", 1.0), ("great superb", 2.0), ("bad", -1.0), ("good good good", 3.0)]
    (model,) = run(lambda texts: WeightedWords(WEIGHTS)(texts)[:, 1], rows, [FIRST], {"task": "regression"}).to_dict()[
        "models"
    ]
    assert model["clean_pearson"] == pytest.approx(1) and model["clean_accuracy"] is None
    assert model["robust_pearson"] == pytest.approx(np.corrcoef([-1, 1.5, -1, 1], [1, 2, -1, 3])[0, 1])


def test_the_suites_beam_attack_can_be_repeated_by_its_name():
    last = build_suite("standard-1", None, None, masked_lm=TINY_BERT, encoder=TINY_BERT).attacks[-1]
    assert build_attack(last.name, encoder=TINY_BERT).describe() == last.describe()


def test_a_function_that_continues_texts_is_scored_on_what_it_writes():
    rows = [("the dogs walked home today", "the dogs walked home today")]
    (model,) = run(lambda texts: texts, rows, ["morpheus"], {"task": "causal-lm"}).to_dict()["models"]
    assert model["clean_bleu"] == pytest.approx(100) and model["robust_bleu"] < 50
