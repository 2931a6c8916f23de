"""A filter that reads in windows, against a slow obvious version."""

import json
import random

import numpy as np
import pytest
import torch
import transformers
from offline_models import random_bert
from stubs import demo_rows, words_of
from toys import toy_trainer, weights_of

from attacktrain import AttackArgs, Attacker, UsageError, load_victim, pipeline, save_model
from attacktrain.data import load_examples
from attacktrain.decisions import OperatingPoint
from attacktrain.filters import windows as filters
from attacktrain.models.tokens import windows as tokens
from attacktrain.models.tokens.windows import Windows

WORDS = sorted({word for text, _ in demo_rows("train", 40) for word in words_of(text) if word.isalpha()})
WINDOWS = Windows(6, 1, usual=2.0, most=0.3, power=0.5)


def text_of(count, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


@pytest.fixture(scope="module")
def victim():
    victim = load_victim(*random_bert(initializer_range=0.6, max_position_embeddings=24), device="cpu")
    victim.record.windows = WINDOWS
    return victim


def slowly(victim, text, first=None):
    """Each word is one token. Gives the log-odds of the highest window, less the penalty."""
    words, network, odds = text.split(), victim.network, []
    starts = sorted({*range(0, max(1, len(words) - 6), 3), max(0, len(words) - 6)})
    for start in starts:
        fields = [*filter(None, [first]), " ".join(words[start : start + 6])]
        with torch.no_grad():
            (logits,) = network.module.eval()(**network.tokenizer(*fields, return_tensors="pt")).logits
        odds.append(float(logits[1] - logits[0]))
    return max(odds) - 0.3 * (1 - max(1, len(starts) / 2) ** -0.5)


@pytest.mark.parametrize("first", [None, "a good film"])
def test_the_highest_window_counts_at_any_length(victim, first):
    texts = [text_of(count, count) for count in (1, 5, 6, 7, 9, 10, 23, 80)]
    contents, expected = [(first, t) if first else t for t in texts], [slowly(victim, t, first) for t in texts]
    for logits in (victim.scores(contents), victim.network.decisive_logits(contents)):
        assert (logits[:, 1] - logits[:, 0]).tolist() == pytest.approx(expected, abs=1e-4)


def test_a_text_past_the_limit_is_refused_and_never_passed(victim, tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "MOST_TOKENS", 50)
    save_model(victim, tmp_path)
    served = pipeline(tmp_path)
    assert served.record.windows == WINDOWS and served(text_of(50))
    with pytest.raises(UsageError, match="up to 50 tokens"):
        served(text_of(51))


@pytest.mark.parametrize("recipe", ["synonyms", "swift"])
def test_an_attack_reaches_the_end_of_a_long_text(victim, recipe):
    texts = [f"{'the ' * 40}{text_of(8, seed)}" for seed in range(6)]
    rows = list(zip(texts, victim.scores(texts).argmax(1).tolist()))
    results = Attacker(recipe, rows, AttackArgs(silent=True, query_budget=60), model=victim).attack_dataset()
    assert all(result.error is None for result in results) and any(result.changes for result in results)


def test_no_padding_hides_a_proved_row_and_some_padding_hides_one_that_is_not(victim, monkeypatch):
    monkeypatch.setattr(filters, "PROVED_UP_TO", 40)
    messages = [text_of(14, seed) for seed in range(30)]
    cut = float(np.quantile([slowly(victim, text) for text in messages], 0.3))
    proved = filters.proved(victim.network, OperatingPoint("1", 1, cut, "given"), messages)
    hidden = []
    for message in messages:
        padded = [f"{text_of(a, s)} {message} {text_of(b, s)}" for a in range(7) for b in (0, 1, 19) for s in (0, 1)]
        logits = victim.scores(padded)
        hidden.append(bool((logits[:, 1] - logits[:, 0] < cut).any()))
    assert any(proved) and any(hidden) and not any(a and b for a, b in zip(proved, hidden))


def test_short_windows_are_chosen_only_where_harm_is_local(victim):
    def rows(local, seed, count=300):
        """Harm is one phrase, or else a slight lean of all the words."""
        rng, made = random.Random(seed), []
        for at in range(count):
            lean = [1.0 + 0.8 * (at % 2 and not local) * (number % 2) for number in range(40)]
            words = rng.choices(WORDS[:40], lean, k=200)
            place = rng.randrange(197)
            words[place : place + 3] = WORDS[40:43] if local and at % 2 else words[place : place + 3]
            made.append((" ".join(words), at % 2))
        return load_examples(made)

    network = load_victim(*random_bert(), device="cpu").network
    assert [filters.choose_size(network, 1, 0.05, rows(local, 0), rows(local, 1))[0] for local in (True, False)] == [
        16,
        510,
    ]
    with_two_harmful = rows(False, 1).select([1, 3, *range(0, 300, 2)])
    assert filters.choose_size(network, 1, 0.05, rows(False, 0), with_two_harmful)[0] == 16
    assert filters.choose_size(network, 1, 0.05, rows(False, 0, 1000), with_two_harmful)[0] == 510


def filter_trainer(folder, **settings):
    (model, tokenizer), rows = random_bert(), [(text_of(4 + at % 9, at), at % 2) for at in range(32)]
    settings |= {"positive_class": 1, "false_positive_rate": 0.3, "window": 6, "query_budget": 5}
    keywords = {"tokenizer": tokenizer, "test_dataset": [(text_of(5, 50 + at), at % 2) for at in range(8)]}
    return toy_trainer(folder, model, attack="disguise", rows=rows, held_out=rows, keywords=keywords, **settings)


def test_plain_transformers_decides_as_the_filter_does_on_one_window(tmp_path):
    trainer = filter_trainer(tmp_path, load_best_model_at_end=True, repair_spelling=False)
    summary, texts = trainer.train(), [text_of(5, seed) for seed in range(100, 160)]
    expected = [answer["label"] for answer in pipeline(trainer.model, trainer.tokenizer)(texts)]
    plain = transformers.pipeline("text-classification", str(tmp_path / "best_model"), device="cpu")
    assert [answer["label"] for answer in plain(texts)] == expected and len(set(expected)) == 2
    assert (
        json.loads((tmp_path / "best_model/operating_point.json").read_text())["threshold"] == summary.threshold == 0.5
    )
    assert trainer.network.record.operating_point.threshold == 0.5
    assert "in windows of 6 tokens" in (tmp_path / "best_model/README.md").read_text()


def test_a_filter_with_windows_resumes_exactly(tmp_path):
    (straight := filter_trainer(tmp_path / "run", num_epochs=3, max_checkpoints=9)).train()
    (tmp_path / "run/summary.json").unlink()
    max((tmp_path / "run").glob("checkpoint-*")).rename(tmp_path / "gone")
    (resumed := filter_trainer(tmp_path / "run", num_epochs=3, resume=True)).train()
    assert torch.equal(weights_of(resumed.model), weights_of(straight.model))
    assert resumed.network.record.windows == straight.network.record.windows
