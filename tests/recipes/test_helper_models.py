import unicodedata

import pytest
import torch
from stubs import TINY_BERT
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from attacktrain.attacks import Attack, Goal, Probe, Search
from attacktrain.attacks import transformations as edits
from attacktrain.attacks.constraints import Protect
from attacktrain.engine import run_all
from attacktrain.models.helpers.language_model import load_language_model
from attacktrain.models.helpers.masked_lm import Gap, load_masked_lm
from attacktrain.text import Text
from attacktrain.text.lexicon import Lexicon


def proposals(transformation, text, slots=None, constraints=()):
    probe = Probe(Attack(Goal(), constraints, transformation, Search()), None, Text(text), None, 0)
    return [found.content for found in run_all([probe.proposals(probe.original, slots)])[0]]


def slow_log_probability(folder, context, rest):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    ids, total = [tokenizer.bos_token_id, *tokenizer(context)["input_ids"]], 0.0
    for token in tokenizer(rest)["input_ids"]:
        total += model(torch.tensor([ids])).logits[0, -1].log_softmax(0)[token].item()
        ids.append(token)
    return total


def test_the_language_model_scores_every_token_of_a_continuation(tiny_gpt):
    rests = [" good", " bad", " splendiferous food", "", " good"]
    pairs = [("", "The"), *(("The room was", rest) for rest in rests), ("The room", " was good")]
    expected = [slow_log_probability(tiny_gpt, *pair) for pair in pairs]
    assert load_language_model(tiny_gpt, "cpu")(pairs).tolist() == pytest.approx(expected, abs=1e-4)


def test_likeliest_keeps_the_likeliest_and_not_the_first(tiny_gpt):
    words = ["splendiferous", "magnanimous", "bad", "fine", "slow"]
    swap = edits.NeighbourSwap(Lexicon.from_mapping({"good": words}))
    words.sort(key=lambda word: -slow_log_probability(tiny_gpt, "It was", f" {word} food"))
    kept = proposals(edits.Likeliest(swap, load_language_model(tiny_gpt, "cpu"), keep=2), "It was good food")
    assert kept == [f"It was {word} food" for word in words[:2]]


@pytest.mark.parametrize(("masked", "seen"), [(True, "[MASK]"), (False, "good")])
def test_fills_are_the_models_likeliest_whole_words(masked, seen):
    model, tokenizer = AutoModelForMaskedLM.from_pretrained(TINY_BERT), AutoTokenizer.from_pretrained(TINY_BERT)
    order = model(**tokenizer(f"the film is {seen}.", return_tensors="pt")).logits[0, 4].argsort(descending=True)
    tokens = tokenizer.convert_ids_to_tokens(order[:60].tolist())
    words = [token for token in tokens if token.isalpha() and (len(token) > 1 or token in "ai")]
    gaps = [
        Gap("a much longer text, which pads the other, is ", "x", "", 3),
        Gap("the film is ", "good", ".", 8, 0, masked),
    ]
    assert load_masked_lm(TINY_BERT, "cpu")(gaps)[1] == tuple(words[:8])


def test_a_fill_is_in_the_script_of_its_word():
    fills = load_masked_lm(TINY_BERT, "cpu")(
        [Gap("这部电影很", "好", "看", 2000), Gap("", "ดี", "", 2000), Gap("", "a", "", 2000)]
    )
    scripts = [{unicodedata.name(fill[0]).split()[0].partition("-")[0] for fill in own} for own in fills]
    assert scripts[:2] == [{"CJK", "KANGXI", "HIRAGANA", "KATAKANA"}, {"THAI"}]
    assert not scripts[2] & (scripts[0] | scripts[1])


def test_a_long_text_is_read_through_a_window_and_keeps_its_tail(monkeypatch):
    masked_lm, widths = load_masked_lm(TINY_BERT, "cpu"), []
    logits = masked_lm.network.logits
    monkeypatch.setattr(masked_lm.network, "logits", lambda b: widths.append(b["input_ids"].shape[1]) or logits(b))
    words = ["the", "[MASK]", "antidisestablishmentarian", "film"] * 500
    (found,) = proposals(edits.MaskedSwap(masked_lm, limit=1), " ".join(words), [1003])
    assert [i for i, pair in enumerate(zip(words, found.split(), strict=True)) if pair[0] != pair[1]] == [1003]
    proposals(edits.MaskedSwap(masked_lm, limit=1), "a good film")
    assert widths == [128, 5]


def test_a_fill_never_doubles_the_word_beside_it():
    masked_lm = load_masked_lm(TINY_BERT, "cpu")
    assert "very" in masked_lm([Gap("it was very ", "truly", " good.", 20)])[0]
    found = proposals(edits.MaskedSwap(masked_lm, limit=20), "it was very truly good.", [3])
    assert len(found) == 20
    assert not {"it was very very good.", "it was very good good."} & set(found)


def test_insertions_and_merges():
    masked_lm = load_masked_lm(TINY_BERT, "cpu")
    (inserted,) = proposals(edits.MaskedInsertion(masked_lm, limit=1), "I saw a good film.", [3])
    assert inserted.split()[:3] + inserted.split()[4:] == ["I", "saw", "a", "good", "film."]
    merge = edits.MaskedMerge(masked_lm, limit=1)
    (merged,) = proposals(merge, "I saw a good film.", [3])
    assert merged.split()[:3] == ["I", "saw", "a"]
    assert (len(merged.split()), merged[-1]) == (4, ".")
    assert proposals(merge, "I saw a good film.", [3], [Protect("film")]) == []
