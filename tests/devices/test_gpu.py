"""What only a real GPU can show."""

import numpy as np
import pytest
import torch
from offline_models import random_bert
from stubs import attack_rows, demo_rows
from toys import weights_of

from attacktrain import Trainer, TrainingArgs, build_attack, load_victim
from attacktrain.attacks import Attack
from attacktrain.attacks.searches import GradientSearch
from attacktrain.models import WordCNN, WordLSTM, WordTokenizer
from attacktrain.models.victims.gradients import GradientQuery
from attacktrain.text import Text

pytestmark = pytest.mark.gpu
TEXTS = [text for text, _ in demo_rows(count=32)]
WIDE = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "initializer_range": 0.1}


def victim_on(device, precision="fp32"):
    model, tokenizer = random_bert(**WIDE)
    return load_victim(model.to(device), tokenizer, precision=precision)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "auto"])
@pytest.mark.parametrize("by_gradients", [False, True])
def test_a_success_on_the_gpu_is_one_on_the_cpu(precision, by_gradients):
    victim, on_cpu, attack = victim_on("cuda", precision), victim_on("cpu"), build_attack("synonyms")
    expected = np.asarray(on_cpu.scores(TEXTS))
    np.testing.assert_allclose(victim.scores(TEXTS), expected, atol=1e-4 if precision == "fp32" else 0.1)
    if by_gradients:
        attack = Attack(attack.goal, attack.constraints, attack.transformation, GradientSearch())
    results = attack_rows(attack, victim, list(zip(TEXTS, expected.argmax(1).tolist())))
    successes = [result for result in results if result.status == "succeeded"]
    assert successes and not [result for result in results if result.status == "errored"]
    assert all(on_cpu.scores([result.perturbed])[0].argmax() != result.label for result in successes)


def test_gradients_repeat_exactly_and_are_the_cpus():
    text = Text(" ".join(["unputdownableness"] * 20))
    query = [GradientQuery(text, 0, [(slot, "incomprehensibilities") for slot in range(20)])] * 16
    victim = victim_on("cuda")
    first, *again = (np.stack([found.effects for found in victim.gradients(query)]) for _ in range(5))
    assert all(np.array_equal(first, other) for other in again)
    np.testing.assert_allclose(first[0], victim_on("cpu").gradients(query[:1])[0].effects, rtol=1e-2, atol=1e-5)


@pytest.mark.parametrize("kind", [WordCNN, WordLSTM])
def test_fp32_scores_keep_all_their_bits(kind):
    torch.manual_seed(0)
    words = WordTokenizer.fit(TEXTS * 3, 64)
    model = kind(len(words), 2)
    expected = np.asarray(load_victim(model, words).exact_scores(TEXTS))
    np.testing.assert_allclose(load_victim(model.cuda(), words).exact_scores(TEXTS), expected, atol=3e-6)


@pytest.mark.parametrize("settings", [{"precision": "fp16"}, {"compile": "on"}], ids=str)
def test_other_passes_train_as_the_plain_one_does(tmp_path, settings):
    def trained(name, **own):
        model, tokenizer = random_bert(hidden_dropout_prob=0, attention_probs_dropout_prob=0, **WIDE)
        sizes = {"num_epochs": 2, "num_eval_adv_examples": 0, "learning_rate": 1e-3, "precision": "fp32"}
        args = TrainingArgs(output_dir=tmp_path / name, silent=True, device="cuda", **sizes | own)
        before = weights_of(model)
        summary = Trainer(
            model, None, "synonyms", demo_rows("train", 256), demo_rows(count=8), args, tokenizer=tokenizer
        ).train()
        return weights_of(model).cpu() - before, summary

    (expected, _), (found, summary) = trained("plain", compile="off"), trained("other", **settings)
    assert torch.cosine_similarity(found, expected, 0) > 0.7
    assert ("compiled" in summary["step"]) == ("compile" in settings)
