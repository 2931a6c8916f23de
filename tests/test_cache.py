import os
import shutil

import pytest
import torch
from generative_models import PAIRS, tiny_model, tiny_trainer
from stubs import demo_rows
from toys import toy_trainer, trained_weights, weights_of

from attacktrain import allowed_edits, build_attack
from attacktrain.attacks.fit import MIN_FIT, FitScorer, load_fit_scorer
from attacktrain.cache import Answers, trim_tables
from attacktrain.engine import run_all
from attacktrain.models.helpers.substitutes import SubstituteModel, WordVectors
from attacktrain.text.lexicon import load_lexicon
from attacktrain.training.adversaries import edit_table


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTACKTRAIN_CACHE", str(tmp_path / "cache"))
    load_fit_scorer.cache_clear()
    return tmp_path / "cache"


def cut_files(cache):
    for path in (path for path in cache.rglob("*") if path.is_file()):
        os.truncate(path, path.stat().st_size // 2)


def test_answers_are_kept_by_model_and_question_and_damage_is_only_a_miss(cache):
    Answers("one").put({"a": b"1", ("b", 2): b"", "c": bytes(50_000)})
    assert Answers("one").get([("b", 2), "a", "z"]) == [b"", b"1", None] and Answers("other").get(["a"]) == [None]
    cut_files(cache)
    assert Answers("one").get(["c"]) == [None]
    Answers("one").put({"c": b"3"})
    assert Answers("one").get(["c"]) == [b"3"]


def test_the_least_recently_used_answers_go_first(cache, monkeypatch):
    monkeypatch.setenv("ATTACKTRAIN_CACHE_GB", "0.001")
    answers = Answers("model")
    for number in range(40):
        answers.put({number: bytes(40_000)})
        answers.get([0])
    assert [found is not None for found in answers.get([0, 1, 39])] == [True, False, True]
    assert sum(path.stat().st_size for path in cache.iterdir()) < 600_000


def test_the_least_recently_used_tables_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTACKTRAIN_CACHE_GB", "0.0005")
    for age, name in enumerate("abcd"):
        (tmp_path / f"{name}.arrow").write_bytes(bytes(100_000))
        os.utime(tmp_path / f"{name}.arrow", (age, age))
    trim_tables(tmp_path, tmp_path / "a.arrow")
    assert sorted(path.stem for path in tmp_path.glob("*.arrow")) == ["a", "d"]


def test_another_seed_or_recipe_asks_the_masked_lm_nothing_and_gets_the_same_edits(tmp_path, monkeypatch):
    rows = demo_rows("train", 12)
    texts, settings = [text for text, _ in rows], {"rows": rows, "num_eval_adv_examples": 0}
    first = trained_weights(tmp_path / "first", attack="textfooler", **settings)
    assert "_model" not in vars(load_fit_scorer("cpu")._model)
    with monkeypatch.context() as patch:
        patch.setattr(SubstituteModel, "_compute", None)
        load_fit_scorer.cache_clear()
        assert torch.equal(trained_weights(tmp_path / "again", attack="textfooler", **settings), first)
        toy_trainer(tmp_path / "other", attack="faithful", random_seed=1, **settings).train()
        cached = allowed_edits(build_attack("faithful"), texts)
    monkeypatch.setenv("ATTACKTRAIN_CACHE_GB", "0")
    load_fit_scorer.cache_clear()
    assert allowed_edits(build_attack("faithful"), texts) == cached


def test_word_vectors_are_asked_only_where_they_can_decide(monkeypatch):
    scorer, asked, compute = FitScorer("cpu"), [], WordVectors._compute
    monkeypatch.setattr(WordVectors, "_compute", lambda self, words: asked.extend(words) or compute(self, words))
    (words,) = run_all([scorer.read("The old director tells a long and very strange story.")])
    swaps = [(old, new) for old in words.values() for new in load_lexicon().neighbours(old.word)]
    (verdicts,), for_verdicts = run_all([scorer.fits(swaps, MIN_FIT)]), len(asked)
    (scores,) = run_all([scorer.scores(swaps)])
    assert verdicts == [score >= MIN_FIT for score in scores] and any(verdicts) and for_verdicts < len(asked)


def test_a_table_that_is_cut_or_deleted_meanwhile_is_built_again(tmp_path, cache, monkeypatch):
    expected, write = trained_weights(tmp_path / "sound"), edit_table._write
    cut_files(cache)
    assert torch.equal(trained_weights(tmp_path / "cut"), expected)
    shutil.rmtree(cache)
    monkeypatch.setattr(edit_table, "_write", lambda path, batches: (write(path, batches), shutil.rmtree(cache)))
    assert torch.equal(trained_weights(tmp_path / "deleted"), expected)


def test_random_edits_never_lie_in_a_file_with_a_name(tmp_path, cache, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    trainer = toy_trainer(tmp_path / "run", attack="deepwordbug")
    assert trainer.train()["edit_table"]["edits"]
    assert [path for folder in (scratch, cache) for path in folder.rglob("*") if path.is_file()] == []


def test_another_prompt_gets_its_own_table(tmp_path, cache):
    rows = [(text, at % 2) for at, (text, _) in enumerate(PAIRS)]

    def trained(name, prompt):
        keywords = {"prompt": prompt, "label_words": "bad,good"}
        trainer = tiny_trainer(tmp_path / name, *tiny_model("llama"), rows, keywords=keywords, num_eval_adv_examples=0)
        trainer.train()
        return weights_of(trainer.model)

    expected = trained("alone", "{text} a dog is")
    shutil.rmtree(cache)
    trained("first", "{text} is")
    assert torch.equal(trained("second", "{text} a dog is"), expected)
