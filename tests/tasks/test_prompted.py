import json

import numpy as np
import pytest
import torch
from stubs import TINY_BERT, demo_rows
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from attacktrain import AttackArgs, Attacker, EvalArgs, Trainer, TrainingArgs, evaluate, load_victim
from attacktrain.cli import main
from attacktrain.errors import UsageError
from attacktrain.models.victims.gradients import GradientQuery
from attacktrain.text import Text

PROMPT = "Read this review, and say how it feels.\nReview: {text}\nAnswer:"
TEXTS = ["a warm and clever film", "Dull.", "I did not like the plot, nor the acting, nor the music at all", ""]
CHAT = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}<s>{% endfor %}{{ 'bot\n' if add_generation_prompt }}"
WORDS = [["the", "a"], ["utterly dreadful", "utterly wonderful", "so-so", "the"]]


@pytest.fixture(scope="module")
def folders(tiny_gpt, tmp_path_factory):
    """Random models that share `tiny_gpt`'s vocabulary: a chat model with rotary positions, and a T5."""
    from tokenizers.processors import TemplateProcessing
    from transformers import LlamaConfig, LlamaForCausalLM, T5Config, T5ForConditionalGeneration

    base, ids = tmp_path_factory.mktemp("prompted"), {"vocab_size": 900, "eos_token_id": 0, "pad_token_id": 0}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        LlamaForCausalLM(LlamaConfig(**ids, bos_token_id=0, **sizes, initializer_range=0.3)).save_pretrained(
            base / "chat"
        )
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
        T5ForConditionalGeneration(T5Config(**ids, **sizes)).save_pretrained(base / "t5")
    chat, t5 = (AutoTokenizer.from_pretrained(tiny_gpt) for _ in range(2))
    chat.chat_template = CHAT
    t5.backend_tokenizer.post_processor = TemplateProcessing("$A <s>", "$A <s> $B <s>", [("<s>", 0)])
    chat.save_pretrained(base / "chat")
    t5.save_pretrained(base / "t5")
    return {"gpt": tiny_gpt, "chat": str(base / "chat"), "t5": str(base / "t5")}


def slow_scores(folder, is_seq2seq, texts, words, prompt=PROMPT):
    """One plain pass for each text and word, summing the log-probability of each of the word's tokens."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = (AutoModelForSeq2SeqLM if is_seq2seq else AutoModelForCausalLM).from_pretrained(folder).eval()

    def score(text, word):
        asked = prompt.replace("{text}", text)
        if is_seq2seq:
            labels = tokenizer(word, add_special_tokens=False, return_tensors="pt").input_ids
            return -model(tokenizer(asked, return_tensors="pt").input_ids, labels=labels).loss.item() * labels.shape[1]
        if tokenizer.chat_template:
            messages = [{"role": "user", "content": asked}]
            asked = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        else:
            word = " " + word
        start, ids = (tokenizer(string, add_special_tokens=False).input_ids for string in (asked, asked + word))
        found = model(torch.tensor([ids])).logits[0].log_softmax(-1)
        return sum(found[at - 1, ids[at]].item() for at in range(len(start), len(ids)))

    return np.array([[score(text, word) for word in words] for text in texts])


@pytest.mark.parametrize("words", WORDS)
@pytest.mark.parametrize("kind", ["gpt", "chat", "t5"])
def test_label_scores_match_one_plain_pass_for_each_word(folders, kind, words):
    victim = load_victim(folders[kind], prompt=PROMPT, label_words=words)
    expected = slow_scores(folders[kind], kind == "t5", TEXTS, words)
    np.testing.assert_allclose(victim.exact_scores(TEXTS), expected, atol=1e-4)
    in_training = victim.network.logits(victim.network.tokenize(TEXTS))
    np.testing.assert_allclose(in_training.detach(), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google/flan-t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_real_models_match_it_too(name):
    words = ["negative", "positive", "neither of those"]
    found = load_victim(name, prompt=PROMPT, label_words=words).exact_scores(TEXTS[:2])
    if "t5" in name:
        np.testing.assert_allclose(found, slow_scores(name, True, TEXTS[:2], words), atol=1e-3)
    else:  # transformers loads it in the bf16 that it is stored in.
        np.testing.assert_allclose(found, slow_scores(name, False, TEXTS[:2], words), atol=0.5)


@pytest.mark.parametrize("kind", ["gpt", "chat"])
def test_the_start_of_a_causal_prompt_is_read_once_and_follows_the_weights(folders, kind):
    victim = load_victim(folders[kind], prompt=PROMPT, label_words=WORDS[0])
    network, texts, seen = victim.network, [text for text, _ in demo_rows(count=150)], []
    before = victim.exact_scores(texts[:1])
    with network.embedding.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        victim.exact_scores(texts)
    opening = network.encode([""])[0].ids[:6]
    assert len(seen) > 2
    assert [row[:6] for ids in seen for row in ids.tolist()].count(opening) == 1
    network.embedding.weight.data.mul_(2)
    after = victim.exact_scores(texts[:1])
    assert not np.allclose(before, after)
    np.testing.assert_allclose(after, network.logits(network.tokenize(texts[:1])).detach(), atol=1e-4)


@pytest.mark.parametrize("kind", ["gpt", "chat", "t5"])
def test_only_the_text_is_cut(folders, kind):
    network = load_victim(folders[kind], prompt=PROMPT, label_words=WORDS[0], max_length=64).network
    text = Text("the " * 99 + "end")
    (row,), visible = network.encode([text.content]), network.visible_slots(text)
    assert (len(row.ids), network.count_truncated([text.content, "short"])) == (64, 1)
    assert 4 < len(visible) < 64
    assert row.ids == network.encode([" ".join(["the"] * len(visible))])[0].ids


@pytest.mark.parametrize("kind", ["chat", "t5"])
def test_a_gradient_foretells_the_effect_of_a_small_step_at_a_word_of_the_text(folders, kind, monkeypatch):
    monkeypatch.setattr("attacktrain.models.victims.victims.unit_of", torch.ones_like)  # No gradient goes through it.
    victim = load_victim(folders[kind], prompt="Say.\n{text}\nSo:", label_words=WORDS[1])
    network, text = victim.network, Text("it is the film")
    (found,) = victim.gradients([GradientQuery(text, 0, [(2, "a")])])
    ((row, slots),), ((old,), (new,)) = network.align([text]), network.pieces(["the", "a"])
    step = (network.embedding.weight[new] - network.embedding.weight[old]).detach() * 1e-3

    def moved(_, given, output):
        at = (torch.tensor(slots) == 2)[:, None]
        return output + at * step if given[0].shape[1] == len(slots) else output

    with network.embedding.register_forward_hook(moved):
        change = victim.objective([row], [0]).item() - found.objective
    assert change / 1e-3 == pytest.approx(found.effects[0], rel=0.05, abs=5e-3)


@pytest.mark.parametrize(
    ("kind", "lora_rank"),
    [("t5", None), ("gpt", 2), *(pytest.param(*case, marks=pytest.mark.slow) for case in [("chat", None), ("t5", 2)])],
)
def test_training_uses_the_edit_table_and_saves_the_prompt(folders, kind, lora_rank, tmp_path):
    rows = [(text, ["neg", "pos"][label]) for text, label in demo_rows("train", 40)]
    args = TrainingArgs(
        num_epochs=2, num_eval_adv_examples=2, lora_rank=lora_rank, output_dir=str(tmp_path), silent=True
    )
    words = ["utterly dreadful", "so good"]
    named = [f"neg={words[0]}", f"pos={words[1]}"]
    trainer = Trainer(folders[kind], None, "deepwordbug", rows, None, args, prompt=PROMPT, label_words=named)
    summary = trainer.train()
    assert summary.edit_table["edits"] > 0 and summary.adversarial_examples > 10
    saved = load_victim(tmp_path / "last_model")
    assert (saved.task, saved.label_names) == ("classification", ["neg", "pos"])
    scores = saved.exact_scores(TEXTS)
    np.testing.assert_allclose(scores, trainer.task.victim(trainer.network, "fp32").exact_scores(TEXTS), atol=1e-3)
    np.testing.assert_allclose(scores, slow_scores(tmp_path / "last_model", kind == "t5", TEXTS, words), atol=1e-3)
    assert not np.allclose(scores, slow_scores(folders[kind], kind == "t5", TEXTS, words), atol=1e-3)
    assert load_victim(tmp_path / "last_model", task="seq2seq" if kind == "t5" else "causal-lm").task != saved.task


def test_label_words_are_matched_by_name_and_else_by_order(folders):
    def labels(rows, words):
        attacker = Attacker("pruthi", rows, AttackArgs(), model=folders["gpt"], prompt=PROMPT, label_words=words)
        return attacker.examples.labels.tolist()

    assert labels([("x", "good"), ("y", "bad")], "good,bad") == [0, 1]
    assert labels([("x", "pos"), ("y", "neg")], "positive,negative") == [0, 1]
    assert labels([("x", "bad"), ("y", "awful")], "bad=mild,awful=grave") == [0, 1]
    with pytest.raises(UsageError, match="awful=WORD,bad=WORD"):
        labels([("x", "bad"), ("y", "awful")], "mild,grave")
    assert labels([("x", 2), ("y", 1)], "bad,good") == [1, 0]
    with pytest.raises(UsageError, match="which word is for which class"):
        labels([("x", "positive"), ("y", "negative")], "positive,bad")


def test_the_commands_take_a_prompt_and_results_name_it(folders, capsys):
    flags = [
        "--model",
        folders["gpt"],
        "--prompt",
        r"Review: {text}\nIt was",
        "--label-words",
        "negative=bad, positive=good",
    ]
    assert main(["attack", *flags, "--recipe", "deepwordbug", "-n", "4", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["errored"], summary["made_by"]["prompt"]) == (0, "Review: {text}\nIt was")
    args, options = EvalArgs(num_examples=20, silent=True), {"prompt": PROMPT, "label_words": ["bad", "good"]}
    found = evaluate(folders["gpt"], demo_rows(count=20), args, attacks=[], **options)
    texts, labels = zip(*demo_rows(count=20))
    right = slow_scores(folders["gpt"], False, texts, ["bad", "good"]).argmax(1) == labels
    assert found.models[0].figures["clean_accuracy"] == right.mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "No mark"}, "once, where the text goes"),
        ({"label_words": None}, "go together"),
        ({"label_words": "good,good"}, "a different word"),
        ({"label_words": "good,good enough"}, "'good enough' starts with 'good'"),
        ({"max_length": 12}, "no room for a text"),
        ({"task": "regression"}, "makes a classifier"),
        ({"source_prefix": "x"}, "has a prompt"),
        ({"model": TINY_BERT}, "is none"),
        ({"model": len}, "gets the texts as they are"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused(tiny_gpt, options, message):
    with pytest.raises(UsageError, match=message):
        load_victim(**{"model": tiny_gpt, "prompt": PROMPT, "label_words": "bad,good", **options})
