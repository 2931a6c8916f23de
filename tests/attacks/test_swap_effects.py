"""Edits that are followed through the layers, against the model's own answers."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, BertConfig

from attacktrain import load_victim
from attacktrain.models.victims.gradients import GradientQuery
from attacktrain.text import Text

TEXTS = [Text("the film is good and the cast is fine"), Text("a bad story"), Text(("a man is here", "the dog is not"))]
WORDS = ["bad", "great", "dog", "the", "not", "film"]


def victim_of(bert_folder, layers):
    tokenizer = AutoTokenizer.from_pretrained(bert_folder)
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 64, "num_hidden_layers": layers}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(tokenizer), initializer_range=0.12, **sizes)
    model = AutoModelForSequenceClassification.from_config(config)
    # Only the other tokens' reaction is taken as linear. With so faint a one, the estimates must be nearly exact.
    for layer in model.bert.encoder.layer:
        layer.attention.output.dense.weight.data *= 0.05
    return load_victim(model, tokenizer)


def edits_of(text, words=WORDS):
    return [(slot, word) for slot, old in enumerate(text.words) for word in words if word != old]


def true_effects(victim, text, words=WORDS):
    logits = victim.scores([text.content, *(text.replace(*edit).content for edit in edits_of(text, words))])
    odds = logits[:, 0] - logits[:, 1]
    return odds[1:] - odds[0]


@pytest.mark.parametrize("layers", [1, 3])
@pytest.mark.parametrize("words", [WORDS, ["", "not good", "dog"]])
def test_followed_edits_are_far_nearer_the_truth_than_the_gradient_alone(bert_folder, layers, words):
    victim = victim_of(bert_folder, layers)
    if "" in words:  # The estimates do not move the later tokens.
        victim.network.module.bert.embeddings.position_embeddings.weight.data.zero_()
    truth = np.concatenate([true_effects(victim, text, words) for text in TEXTS])
    errors = []
    for followed in (0, 1000):
        found = victim.gradients([GradientQuery(text, 1, edits_of(text, words), followed) for text in TEXTS])
        errors.append(np.linalg.norm(np.concatenate([each.effects for each in found]) - truth) / np.linalg.norm(truth))
    assert errors[1] < 0.05 and errors[0] > 0.25, errors


def test_a_rows_estimates_do_not_depend_on_its_batch(bert_folder):
    victim = victim_of(bert_folder, 3)
    queries = [GradientQuery(text, 1, edits_of(text), 9) for text in TEXTS]
    queries += [GradientQuery(TEXTS[1], 0, [(1, "")], 9), GradientQuery(TEXTS[0], 0, [], 9)]
    for query, together in zip(queries, victim.gradients(queries)):
        np.testing.assert_allclose(victim.gradients([query])[0].effects, together.effects, atol=1e-6)


@pytest.mark.parametrize("descends", [False, True])
def test_the_edits_that_are_followed_lie_in_the_wanted_direction(bert_folder, descends):
    victim, text = victim_of(bert_folder, 3), TEXTS[0]
    few, every = (victim.gradients([GradientQuery(text, 1, edits_of(text), n, descends)])[0].effects for n in (6, 99))
    followed = np.isclose(few, every, rtol=1e-4)
    assert followed.sum() == 6 and (true_effects(victim, text)[followed].mean() < 0) == descends
