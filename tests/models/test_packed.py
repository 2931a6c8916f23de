"""The packed forward pass, against the model's own."""

import numpy as np
import pytest
import torch
import transformers
from stubs import TINY_BERT, attack_rows, demo_rows

from attacktrain import UsageError, build_attack, load_victim
from attacktrain.models.batching import without_cudnn
from attacktrain.models.packed.linears import prepared
from attacktrain.models.victims.gradients import GradientQuery, GradientRunner
from attacktrain.text import Text

TEXTS = [text for text, _ in demo_rows(count=12)] + ["", ("A dog runs.", "An animal moves."), "word " * 80]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "max_position_embeddings": 64}


def random_model(kind):
    torch.manual_seed(0)
    widths = {"hidden_dim": 48} if kind == "distilbert" else {"intermediate_size": 48}
    config = transformers.AutoConfig.for_model(kind, vocab_size=30522, num_labels=3, pad_token_id=0, **SIZES, **widths)
    config.initializer_range = 0.2
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    return model, transformers.AutoTokenizer.from_pretrained(TINY_BERT)


def one_by_one(victim, texts):
    with torch.no_grad():
        return np.concatenate([victim.network.logits(victim.network.tokenize([text])).cpu() for text in texts])


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta"])
def test_packed_scores_and_gradients_are_the_models_own(kind):
    victim = load_victim(*random_model(kind))
    assert victim.forward_pass == "packed"
    np.testing.assert_allclose(victim.scores(TEXTS), one_by_one(victim, TEXTS), atol=1e-4)
    queries = [GradientQuery(Text(text), 1, [(1, "unbelievably"), (2, "dog")]) for text in TEXTS[:6]]
    for packed, plain in zip(victim.gradients(queries), GradientRunner(victim.network, victim.objective)(queries)):
        np.testing.assert_allclose(np.hstack(packed), np.hstack(plain), rtol=1e-2, atol=1e-4)


def test_a_model_whose_forward_pass_differs_is_run_by_its_own_code():
    model, tokenizer = random_model("bert")
    model.bert.encoder.layer[0].attention.self.scaling *= 3
    victim = load_victim(model, tokenizer)
    assert victim.forward_pass == "plain"
    np.testing.assert_allclose(victim.scores(TEXTS), one_by_one(victim, TEXTS), atol=1e-4)


@pytest.mark.parametrize("change", ["weights", "hook"])
def test_the_packed_encoder_follows_later_changes_to_the_model(change):
    model, tokenizer = random_model("bert")
    victim, layer = load_victim(model, tokenizer), model.bert.encoder.layer[1].output.dense
    before = victim.scores(TEXTS)
    layer.weight.data.mul_(2) if change == "weights" else layer.register_forward_hook(lambda *call: call[2] * 2)
    np.testing.assert_allclose(victim.scores(TEXTS), one_by_one(victim, TEXTS), atol=1e-4)
    assert not np.allclose(before, victim.scores(TEXTS), atol=1e-2)


def assert_successes_hold(victim, recipe="synonyms"):
    successes = [r for r in attack_rows(build_attack(recipe), victim, demo_rows(count=8)) if r.status == "succeeded"]
    assert successes and all(one_by_one(victim, [r.perturbed]).argmax() != r.label for r in successes)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_successes_in_reduced_precision_hold_in_the_models_own(bert_folder, precision):
    if prepared(precision) is None:
        pytest.skip("int8 needs a CPU with VNNI")
    victim = load_victim(bert_folder, precision=precision, device="cpu")
    assert victim.precision == precision and 0 < np.abs(victim.scores(TEXTS) - victim.exact_scores(TEXTS)).max() < 0.5
    assert_successes_hold(victim)


@pytest.mark.skipif(prepared("int8") is not None, reason="this CPU has VNNI")
def test_int8_is_refused_without_vnni(bert_folder):
    with pytest.raises(UsageError, match="cannot be run in int8"):
        load_victim(bert_folder, precision="int8", device="cpu")


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize(("built", "asked"), [(True, True), (True, False), (False, True)])
def test_inference_mode_changes_no_answer(packed, built, asked):
    def answers(built, asked):
        with torch.inference_mode(built):
            model, tokenizer = random_model("bert")
        if not packed:
            model.register_forward_hook(lambda *call: None)
        with torch.inference_mode(asked):
            victim = load_victim(model, tokenizer)
            scores, (gradients,) = (
                victim.scores(TEXTS),
                victim.gradients([GradientQuery(Text("a dog"), 1, [(1, "cat")])]),
            )
        assert model.classifier.weight.is_inference() == built and (victim.forward_pass == "packed") == packed
        return np.hstack([scores.ravel(), *gradients])

    np.testing.assert_allclose(answers(built, asked), answers(False, False), atol=1e-5)


def test_an_edits_effect_is_its_mean_embeddings_along_the_gradient_without_embedding_bag(monkeypatch):
    monkeypatch.delattr(torch, "embedding_bag")  # A Mac's GPU has none.
    monkeypatch.setattr("attacktrain.models.victims.victims.unit_of", torch.ones_like)  # Plain log-odds, as below.
    model, tokenizer = random_model("bert")
    table, words = model.get_input_embeddings().weight.detach(), ["unforgettably", "cat", ""]
    embedded = table[tokenizer("a dog")["input_ids"]].requires_grad_()
    logits = model(inputs_embeds=embedded[None]).logits[0]
    (logits[[0, 2]].logsumexp(0) - logits[1]).backward()
    means = [table[ids].mean(0) if ids else 0 for ids in tokenizer(words, add_special_tokens=False)["input_ids"]]
    expected = [float((mean - embedded[2].detach()) @ embedded.grad[2]) for mean in means]
    (found,) = load_victim(model, tokenizer).gradients([GradientQuery(Text("a dog"), 1, [(1, w) for w in words])])
    np.testing.assert_allclose(found.effects, expected, atol=1e-4)


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_cudnn_is_turned_off_and_on_under_the_newer_precision_settings(monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "ieee")
    with without_cudnn():
        assert not torch.backends.cudnn.enabled
    assert torch.backends.cudnn.enabled
