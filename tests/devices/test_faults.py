"""Right values for what differs on a GPU, shown without one."""

import json

import numpy as np
import pytest
import torch
import transformers
from fake_device import on_fake_device
from generative_models import tiny_tokenizer
from offline_models import random_bert, saved_bert
from safetensors.torch import load_file
from stubs import demo_rows
from toys import Bag, toy_trainer

from attacktrain import RunError, Trainer, TrainingArgs, UsageError, load_victim
from attacktrain.cli import main
from attacktrain.models.batching import _without_tf32, evaluating
from attacktrain.models.store import pretrained
from attacktrain.models.victims.gradients import _sums
from attacktrain.training.run.session import Session
from attacktrain.training.step import Stepper

ROWS = demo_rows("train", 8)
has_kernels = pytest.mark.skipif(not hasattr(transformers.PreTrainedModel, "kernels_mode"), reason="fetches none")


def train(folder, model, tokenizer=None, attack=None, rows=ROWS, **settings):
    settings = {"num_epochs": 1, "num_eval_adv_examples": 0, "device": "cpu"} | settings
    args = TrainingArgs(output_dir=folder, silent=True, **settings)
    trainer = Trainer(model, None, attack, rows, ROWS, args, tokenizer=tokenizer)
    return trainer, trainer.train()


@has_kernels
@pytest.mark.parametrize("given", ["name", "object", "inside a module"])
def test_no_kernel_is_fetched(tmp_path, monkeypatch, given):
    model, tokenizer, fetched = saved_bert(tmp_path / "base"), None, []
    if given != "name":
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(model)
        assert model.use_kernels
    if given == "inside a module":
        model, words = torch.nn.Sequential(model), tokenizer
        tokenizer = lambda texts: words(texts, padding=True, return_tensors="pt")["input_ids"]  # noqa: E731
    monkeypatch.setattr(transformers.modeling_utils, "kernelize", lambda *args, **options: fetched.append(args))
    train(tmp_path / "run", model, tokenizer)
    assert fetched == []


@has_kernels
def test_a_kernel_that_a_config_names_is_refused(tmp_path):
    folder = saved_bert(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text()) | {"attn_implementation": "someone/attention"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UsageError, match="never run"):
        load_victim(folder)


def test_a_mode_is_restored_through_the_models_own_train():
    class Merging(torch.nn.Linear):
        def train(self, mode=True):
            self.merged = not mode
            return super().train(mode)

    model = torch.nn.Sequential(Merging(1, 1), Merging(1, 1)).train()
    model[1].eval()
    with evaluating(model):
        assert model[0].merged
    assert [(part.training, part.merged) for part in model] == [(True, False), (False, True)]


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16])
def test_a_large_model_under_lora_keeps_its_frozen_weights_in_16_bits(tmp_path, monkeypatch, stored):
    model, tokenizer = random_bert()
    for part in (model.to(stored), tokenizer):
        part.save_pretrained(tmp_path / "base")

    def dtypes(name, **settings):
        trainer, _ = train(tmp_path / name, str(tmp_path / "base"), lora_rank=2, learning_rate=0.1, **settings)
        weights = list(trainer.model.parameters())
        return trainer, [{weight.dtype for weight in weights if weight.requires_grad == side} for side in (False, True)]

    assert dtypes("small")[1] == [{torch.float32}] * 2
    monkeypatch.setattr(pretrained, "LARGE_MODEL", model.num_parameters())
    assert dtypes("exact", precision="fp32")[1] == [{torch.float32}] * 2
    trainer, found = dtypes("large", attack="synonyms", num_epochs=2, num_eval_adv_examples=2)
    assert found == [{stored}, {torch.float32}]
    assert {weight.dtype for weight in load_file(tmp_path / "large/last_model/model.safetensors").values()} == {
        torch.float32
    }
    texts = [text for text, _ in ROWS]
    scored = load_victim(trainer.model, trainer.tokenizer).exact_scores(texts)
    np.testing.assert_allclose(load_victim(tmp_path / "large/last_model").exact_scores(texts), scored, atol=0.05)

    settings = json.loads((tmp_path / "small/training_args.json").read_text())
    del settings["frozen_dtypes"]  # A run of an earlier release, which held them in 32 bits.
    (tmp_path / "small/training_args.json").write_text(json.dumps(settings))
    assert dtypes("small", resume=True)[1] == [{torch.float32}] * 2


def test_what_is_set_aside_for_the_baseline_takes_no_memory_on_the_device(tmp_path, monkeypatch):
    load, places = Session.load, set()

    def watched(session, contents):
        leaves = torch.utils._pytree.tree_leaves([contents, session.kept])
        places.update(leaf.device.type for leaf in leaves if torch.is_tensor(leaf))
        load(session, contents)

    monkeypatch.setattr(Session, "load", watched)
    with on_fake_device():
        args = TrainingArgs(num_epochs=2, num_eval_adv_examples=0, output_dir=tmp_path, silent=True)
        trainer = Trainer("cnn", None, "synonyms", ROWS, demo_rows(count=100), args)
        assert trainer.train()["trade_off"] and trainer.network.device.type == "mps"
    assert places == {"cpu"}


@pytest.mark.parametrize("where", ["to", "forward", "backward"])
def test_running_out_of_memory_is_one_message(tmp_path, monkeypatch, capsys, where):
    def fail(*args, **options):
        raise torch.OutOfMemoryError("CUDA out of memory")

    folder = saved_bert(tmp_path / "base", id2label={0: "negative", 1: "positive"})
    monkeypatch.setattr(
        torch.Tensor if where == "backward" else transformers.BertForSequenceClassification, where, fail
    )
    remedy = "half the" if where == "backward" else "lora"
    with pytest.raises(RunError, match=remedy):
        train(tmp_path / "python", folder, attack="synonyms")
    assert (
        main(["train", "--model", folder, "-n", "16", "--recipe", "synonyms", "--output-dir", f"{tmp_path}/cli"]) == 1
    )
    assert remedy in capsys.readouterr().err.splitlines()[-1]


def test_sums_by_group_need_no_order_of_addition():
    values, groups = torch.randn(40, 3), np.random.default_rng(0).integers(-1, 6, 40)
    expected = torch.stack([values[groups == group].sum(0) for group in range(7)])
    with on_fake_device():
        found = _sums(values.to("mps"), groups, 7).cpu()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(_sums(values, groups, 7), expected)


def test_tf32_is_off_while_scoring_and_then_as_it_was():
    cudnn = torch.backends.cudnn
    with _without_tf32():
        assert cudnn.rnn.fp32_precision == "ieee" if hasattr(cudnn, "conv") else not cudnn.allow_tf32
    assert cudnn.allow_tf32


def test_a_run_that_began_without_loss_scaling_resumes_with_it(tmp_path, monkeypatch):
    stopped = toy_trainer(tmp_path, attack=None)
    stopped.evaluate = [0.0].pop
    with pytest.raises(IndexError):
        stopped.train()
    monkeypatch.setattr("attacktrain.training.step.automatic_precision", lambda network: "fp16")
    summary = toy_trainer(tmp_path, attack=None, resume=True).train()
    assert (summary["precision"], summary["steps"]) == ("fp16", 8)


def test_in_fp16_a_process_without_rows_takes_the_step_of_the_others(tmp_path, monkeypatch):
    def others_gradients(stepper, *step, **options):
        for weight in stepper.parameters:
            weight.grad = torch.ones_like(weight)

    monkeypatch.setattr(Stepper, "_backward", others_gradients)
    trainer = toy_trainer(tmp_path, attack=None, precision="fp16", num_warmup_steps=0)
    trainer.train()
    assert (trainer.model.head.bias < Bag().head.bias).all()


@pytest.mark.parametrize("method", ["pgd^noise=0", "consistency^anchor=False"])
def test_in_fp16_the_rows_that_the_model_is_sure_of_are_attacked_too(tmp_path, method):
    model, tokenizer = random_bert(hidden_dropout_prob=0, attention_probs_dropout_prob=0, initializer_range=0.02)
    model.classifier.bias.data[1], passes = 9.0, []
    model.bert.embeddings.LayerNorm.register_forward_pre_hook(
        lambda layer, given: passes.append(given[0].detach()) if layer.training else None
    )
    rows, attack = [("a good film", 1)] * 7 + [("a good film", 0)], "synonyms" if "anchor" in method else None
    train(tmp_path, model, tokenizer, attack, rows, method=method, precision="fp16", num_clean_epochs=0)
    clean, attacked = passes[0], passes[-1]
    assert (clean[:, :4] != attacked[:, :4]).flatten(1).any(1).all()


@pytest.mark.parametrize("words", ["bad,good", "dreadful,good"])
def test_a_prompted_model_gets_ids_and_scores_as_it_does_itself(words):
    class Scaling(transformers.GPT2LMHeadModel):
        """Like Gemma 3n and Falcon-H1, it does something that it can do only with ids."""

        def forward(self, input_ids=None, **options):
            return super().forward(inputs_embeds=3 * self.transformer.wte(input_ids), **options)

    tokenizer = tiny_tokenizer("gpt2")
    torch.manual_seed(0)
    model = Scaling(transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1)).eval()

    def likelihood(word):
        start, ids = len(tokenizer.encode("a dog It was")), torch.tensor([tokenizer.encode(f"a dog It was {word}")])
        return model(ids).logits.log_softmax(2)[0, start - 1 : -1].gather(1, ids[0, start:, None]).sum().item()

    ((first, second),) = load_victim(model, tokenizer, prompt="{text} It was", label_words=words).exact_scores(
        ["a dog"]
    )
    expected = [likelihood(word) for word in words.split(",")]
    assert second - first == pytest.approx(expected[1] - expected[0], abs=1e-4)
