import logging

import pytest
import transformers
from stubs import demo_rows
from torch import nn
from toys import logged, toy_trainer

from attacktrain import TrainingArgs
from attacktrain.training.optimizer import build_optimizer, decay_groups

SMALL = {"vocab_size": 20, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def decayed_names(model):
    decayed, exempt = decay_groups(model)
    assert sorted(name for name, _ in decayed + exempt) == sorted(name for name, _ in model.named_parameters())
    return {".".join(name.split(".")[-2:]).removesuffix(".weight") for name, _ in decayed}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (
            transformers.BertConfig(intermediate_size=8, **SMALL),
            "word_embeddings position_embeddings token_type_embeddings query key value dense",
        ),
        (
            transformers.DistilBertConfig(hidden_dim=8, **SMALL),
            "word_embeddings position_embeddings q_lin k_lin v_lin out_lin lin1 lin2",
        ),
        (transformers.GPT2Config(bos_token_id=0, eos_token_id=0, **SMALL), "wte wpe c_attn c_proj c_fc"),
        (
            transformers.T5Config(vocab_size=20, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2),
            "shared q k v o wi wo",
        ),
    ],
    ids=["bert", "distilbert", "gpt2", "t5"],
)
def test_only_matrices_decay(config, expected):
    assert decayed_names(transformers.AutoModel.from_config(config)) == set(expected.split())


def test_norms_are_found_by_structure_and_frozen_weights_are_left_out():
    parts = {"conv": nn.Conv1d(2, 2, 1), "a": nn.BatchNorm1d(2), "b": nn.LayerNorm((2, 2)), "normal": nn.LSTM(2, 2)}
    model = nn.ModuleDict(parts)
    assert decayed_names(model) == {"conv", "normal.weight_ih_l0", "normal.weight_hh_l0"}
    model["normal"].requires_grad_(False)
    groups = build_optimizer(model, TrainingArgs(weight_decay=0.2)).param_groups
    assert [(len(group["params"]), group["weight_decay"]) for group in groups] == [(1, 0.2), (5, 0.0)]


def rates(folder, **args):
    summary = toy_trainer(folder, learning_rate=0.1, num_eval_adv_examples=0, **args).train()
    found = [record["learning_rate"] for record in logged(folder, "step")]
    assert len(found) == summary["steps"]
    return found


@pytest.mark.parametrize("warmup", [2, 0.25])
def test_the_rate_at_every_step(tmp_path, warmup):
    expected = [0, 1 / 2, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6]
    assert rates(tmp_path, num_warmup_steps=warmup) == pytest.approx([0.1 * share for share in expected])


@pytest.mark.parametrize(("amount", "steps"), [(0.5, 40), (50, 40), (-1, 50)])
def test_the_decay_ends_at_the_real_last_step(tmp_path, amount, steps):
    settings = {"rows": demo_rows("train", 100), "per_device_train_batch_size": 10, "num_epochs": 3, "method": "plain"}
    found = rates(tmp_path, num_train_adv_examples=amount, num_warmup_steps=0, **settings)
    assert found == pytest.approx([0.1 * (steps - step) / steps for step in range(steps)])


@pytest.mark.parametrize("accumulation", [1, 4])
def test_warmup_counts_optimizer_steps(tmp_path, accumulation):
    settings = {"attack": None, "per_device_train_batch_size": 1, "gradient_accumulation_steps": accumulation}
    found = rates(tmp_path, num_warmup_steps=10, **settings)
    assert found.index(max(found)) == 10


def test_a_warmup_longer_than_the_run_is_reported(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        rates(tmp_path, attack=None, num_warmup_steps=500)
    assert "longer than the run" in caplog.text
