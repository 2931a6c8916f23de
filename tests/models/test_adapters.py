import copy

import pytest
import torch
import transformers as hf
from generative_models import PAIRS, TEXTS, own_pass, tiny_model, tiny_tokenizer, tiny_trainer
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from stubs import TINY_BERT, demo_rows
from toys import toy_trainer, weights_of

from attacktrain import UsageError, load_victim, replace_vocabulary
from attacktrain.models.store.adapters import add_lora

CLASSES = [(source, int("dog" in source)) for source, _ in PAIRS]


def other_tokenizer(family, size):
    return tiny_tokenizer(family, size, (*TEXTS, *[text for text, _ in demo_rows(count=20)]))


def changed_by_training(trainer):
    before = copy.deepcopy(dict(trainer.model.named_parameters()))
    assert trainer.train()["adversarial_examples"] > 0
    return {name for name, now in trainer.model.named_parameters() if not torch.equal(now, before[name])}


def logits(model, tokenizer):
    return own_pass(model.eval(), tokenizer, *PAIRS[0])[0].logits


@pytest.mark.parametrize(
    ("family", "adapter_first", "embeddings", "growth", "tables"),
    [
        ("gpt2", False, "auto", 0, {"wte"}),
        ("gpt2", True, "frozen", 0, set()),
        ("t5", True, "trainable", 30, {"shared"}),
        ("llama", False, "auto", 30, {"embed_tokens", "lm_head"}),
        ("reformer", False, "frozen", 30, set()),
    ],
)
def test_only_the_adapter_and_embeddings_change_and_a_reload_agrees(
    tmp_path, family, adapter_first, embeddings, growth, tables
):
    reference, tokenizer = tiny_model(family)
    reference.generation_config.max_new_tokens = 2
    rows, new = len(tokenizer), other_tokenizer(family, len(tokenizer) + growth)
    if adapter_first:
        reference = add_lora(reference, "seq2seq" if family == "t5" else "causal-lm", 2)
    untouched = weights_of(reference)
    model, new = replace_vocabulary(reference, tokenizer, new)
    assert len(new) == rows + growth
    trainer = tiny_trainer(tmp_path, model, new, lora_rank=None if adapter_first else 2, embeddings=embeddings)
    changed = changed_by_training(trainer)
    assert {name.split(".")[-2] for name in changed if "lora_" not in name} == tables
    assert sum("lora_B" in name for name in changed) >= 4
    assert torch.equal(weights_of(reference), untouched)

    best, trained = tmp_path / "best_model", logits(trainer.model, new)
    auto = hf.AutoModelForSeq2SeqLM if family == "t5" else hf.AutoModelForCausalLM
    assert torch.allclose(
        logits(auto.from_pretrained(best), hf.AutoTokenizer.from_pretrained(best)), trained, atol=1e-4
    )
    base = tiny_model(family)[0]
    base.resize_token_embeddings(len(new), mean_resizing=False)
    if family != "reformer":  # Resizing does not reach its output bias.
        assert torch.allclose(logits(PeftModel.from_pretrained(base, best / "adapter"), new), trained, atol=1e-5)


def test_a_classifier_by_name_trains_its_head_and_resumes_exactly(tmp_path):
    other_tokenizer("bart", 400).save_pretrained(tmp_path / "tokenizer")

    def trainer(name, **args):
        settings = {"lora_rank": 2, "lora_targets": "query,value", "new_tokenizer": str(tmp_path / "tokenizer")}
        return tiny_trainer(tmp_path / name, TINY_BERT, rows=CLASSES, num_epochs=2, **settings | args)

    straight = trainer("straight")
    kinds = {
        name.split(".lora_")[0].split(".modules_to")[0].removesuffix(".weight")
        for name in changed_by_training(straight)
    }
    assert {kind.rpartition(".")[2] for kind in kinds} == {"query", "value", "classifier", "word_embeddings"}
    texts = [text for text, _ in CLASSES]
    trained = load_victim(straight.model, straight.tokenizer).exact_scores(texts)
    assert load_victim(tmp_path / "straight/last_model").exact_scores(texts) == pytest.approx(trained, abs=1e-4)

    stopped = trainer("stopped")
    scores = [0.0]
    stopped.evaluate = scores.pop
    with pytest.raises(IndexError):
        stopped.train()
    resumed = trainer("stopped", resume=True)
    resumed.train()
    assert torch.equal(weights_of(resumed.model), weights_of(straight.model))


@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
def test_an_adapter_on_a_tied_embedding_is_not_merged_into_the_head(tmp_path):
    model, tokenizer = tiny_model("llama", tie_word_embeddings=True)
    model = get_peft_model(model, LoraConfig(r=2, target_modules=["embed_tokens", "q_proj"]))
    tiny_trainer(tmp_path, model, tokenizer, attack=None).train()
    saved = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "best_model")
    assert torch.allclose(logits(saved, tokenizer), logits(model, tokenizer), atol=1e-4)


def test_adapters_that_cannot_work_are_refused_before_training(tmp_path):
    with pytest.raises(UsageError, match="c_attn"):
        tiny_trainer(tmp_path, *tiny_model("gpt2"), lora_rank=2, lora_targets="query")
    with pytest.raises(UsageError, match="Hugging Face"):
        toy_trainer(tmp_path, lora_rank=2)
    with pytest.raises(UsageError, match="lora_rank"):
        toy_trainer(tmp_path, lora_alpha=2)
    model, tokenizer = tiny_model("gpt2")
    with pytest.raises(UsageError, match="cannot be merged"):
        tiny_trainer(
            tmp_path, get_peft_model(model, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)), tokenizer
        )
    with pytest.raises(UsageError, match="already has an adapter"):
        tiny_trainer(tmp_path, add_lora(model, "causal-lm", 2), tokenizer, lora_rank=2)
