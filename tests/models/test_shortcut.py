"""The packed forward pass, against the model's own."""

import numpy as np
import pytest
import torch
import transformers
from stubs import TINY_BERT, attack_rows, demo_rows

from attacktrain import UsageError, build_attack, load_victim
from attacktrain.models.gradients import GradientQuery, GradientRunner
from attacktrain.models.shortcut.linears import prepared
from attacktrain.text import Text

TEXTS = [text for text, _ in demo_rows(count=12)] + ["", ("A dog runs.", "An animal moves."), "word " * 80]
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4, "max_position_embeddings": 64}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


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
def test_the_shortcut_follows_later_changes_to_the_model(change):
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
        with pytest.raises(UsageError, match="cannot be run in int8"):
            load_victim(bert_folder, precision=precision, device="cpu")
        return
    victim = load_victim(bert_folder, precision=precision, device="cpu")
    assert victim.precision == precision and 0 < np.abs(victim.scores(TEXTS) - victim.exact_scores(TEXTS)).max() < 0.5
    assert_successes_hold(victim)


@needs_gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16", "auto"])
@pytest.mark.parametrize("recipe", ["synonyms", "swift"])
def test_a_gpu_agrees_with_the_cpu(bert_folder, precision, recipe):
    victim = load_victim(bert_folder, precision=precision, device="cuda")
    np.testing.assert_allclose(victim.scores(TEXTS), load_victim(bert_folder, device="cpu").scores(TEXTS), atol=0.1)
    assert_successes_hold(victim, recipe)


@needs_gpu
@pytest.mark.parametrize("model", [TINY_BERT, "lstm"])
def test_training_on_a_gpu(tmp_path, model):
    from attacktrain import Trainer, TrainingArgs

    args = TrainingArgs(num_epochs=2, device="cuda", output_dir=tmp_path, silent=True, num_eval_adv_examples=8)
    summary = Trainer(model, None, "synonyms", demo_rows("train", 256), demo_rows(count=8), args).train()
    assert summary["adversarial_examples"] > 200 and np.isfinite(summary["epochs"][1]["loss"])
