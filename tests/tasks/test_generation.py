import copy
import json
import math

import numpy as np
import pytest
import torch
import transformers as hf
from generative_models import CAUSAL, PAIRS, SEQ2SEQ, TEXTS, own_pass, tiny_model, tiny_trainer
from stubs import TINY_BERT, attack_rows
from toys import lines_of, weights_of

from attacktrain import Attacker, UsageError, allowed_edits, build_attack, load_victim
from attacktrain.cli import main
from attacktrain.models.networks.generation import Pair
from attacktrain.models.store.loading import wrap
from attacktrain.models.victims.gradients import GradientQuery
from attacktrain.tasks import get_task
from attacktrain.tasks.base import Pass
from attacktrain.text import Text

SOURCES, TARGETS = map(list, zip(*PAIRS))
PLAIN = [{"text": text} for text in TEXTS]


def own_perplexity(model, tokenizer, rows):
    with torch.no_grad():
        passes = [own_pass(model.eval(), tokenizer, *row) for row in rows]
    return math.exp(sum(output.loss * count for output, _, count in passes) / sum(count for *_, count in passes))


@pytest.mark.parametrize("family", SEQ2SEQ + CAUSAL)
def test_a_victims_losses_are_transformers_own_row_by_row(family):
    model, tokenizer = tiny_model(family)
    expected = [own_pass(model, tokenizer, *row)[0].loss.item() for row in PAIRS]
    assert load_victim(model, tokenizer).exact_scores(PAIRS) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("family", SEQ2SEQ + CAUSAL)
def test_batched_generation_is_each_rows_own(family):
    model, tokenizer = tiny_model(family, tie_word_embeddings=False)
    model.generation_config.max_new_tokens = 4
    expected = []
    for source in SOURCES[:3]:
        ids = tokenizer(source, return_tensors="pt")["input_ids"]
        written = model.generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=1)[0]
        expected.append(
            tokenizer.decode(written[ids.shape[1] * (family in CAUSAL) :], skip_special_tokens=True).strip()
        )
    assert load_victim(model, tokenizer).generations(SOURCES[:3]) == expected


@pytest.mark.parametrize("family", SEQ2SEQ + CAUSAL)
def test_an_edits_estimated_effect_is_the_slope_of_the_loss(family):
    model, tokenizer = tiny_model(family)
    victim, source, target = load_victim(model, tokenizer, source_prefix="das:"), SOURCES[4], " ein Hund"
    (found,) = victim.gradients([GradientQuery(Text(" " + source), target, [(5, "small")])])
    assert all(parameter.grad is None for parameter in model.parameters())
    assert len(found.saliency) == 8 and found.saliency.all()

    old, new = victim.network.pieces(["a", "small"])
    start, table = len(tokenizer.tokenize("das: the happy child sleeps in")), victim.network.embedding.weight.detach()
    start += family in ("bart", "llama")

    def loss_at(distance):
        calls = []

        def move(_, __, output):
            if not calls:
                output[0, start : start + len(old)] += distance * (table[new].mean(0) - table[old].mean(0))
            calls.append(1)

        with victim.network.embedding.register_forward_hook(move), torch.no_grad():
            return own_pass(model, tokenizer, "das: " + source, target)[0].loss.item()

    assert found.objective == pytest.approx(loss_at(0), rel=1e-4)
    assert found.effects[0] == pytest.approx((loss_at(0.002) - loss_at(-0.002)) / 0.004, rel=0.05, abs=2e-4)


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_divergence_compares_the_same_target_tokens_of_texts_of_other_lengths(family):
    model, tokenizer = tiny_model(family)
    network, edited = wrap(model, tokenizer), ["a wee " + SOURCES[0], SOURCES[1], "dog"]
    total = count = 0
    for clean, adversarial, target in zip(SOURCES, edited, TARGETS):
        (p, _, size), (q, *_) = (own_pass(model, tokenizer, text, target) for text in (clean, adversarial))
        p, q = (side.logits[0, : -1 if family in CAUSAL else None][-size:].log_softmax(-1) for side in (p, q))
        total, count = total + (p.exp() * (p - q)).sum().item(), count + size
    task = get_task(network.task)
    whole = [Pass(texts, task.metric_inputs(network, texts, TARGETS[:3])[0]) for texts in (SOURCES[:3], edited)]
    selected = [Pass(t, network.scored_logits(logits, network.pairs(t, TARGETS[:3]))[None]) for t, logits in whole]
    for passes in (whole, selected):
        assert task.divergence(network, *passes, TARGETS[:3]).item() == pytest.approx(total / count, rel=1e-3)
    slopes = torch.autograd.grad(
        task.divergence(network, *whole, TARGETS[:3]), [s.logits for s in whole], allow_unused=True
    )
    assert slopes[0] is None and slopes[1].any()


@pytest.mark.parametrize(
    ("family", "method", "rows"),
    [
        ("t5", "consistency", PAIRS),
        ("bart", "freelb", PAIRS),
        ("llama", "plain", PAIRS),
        ("gpt2", "consistency", PLAIN),
        ("reformer", "consistency", PAIRS),
        ("reformer", "pgd^steps=1", PLAIN),
    ],
)
def test_each_method_trains_and_reports_the_perplexity_that_a_plain_loop_measures(tmp_path, family, method, rows):
    model, tokenizer = tiny_model(family)
    model.generation_config.max_new_tokens = 3
    as_tuples = [(row["text"],) for row in rows] if rows is PLAIN else rows
    before = own_perplexity(model, tokenizer, as_tuples)
    summary = tiny_trainer(
        tmp_path,
        model,
        tokenizer,
        rows,
        method=method,
        **({} if method == "consistency" else {"keep_worst": True, "query_budget_train": 20}),
        per_device_eval_batch_size=9,
    ).train()
    assert summary["adversarial_examples"] > 0 and not summary["epochs"][0]["errored_rows"]
    assert summary["clean_perplexity"] == pytest.approx(own_perplexity(model, tokenizer, as_tuples), rel=1e-4)
    assert summary["clean_perplexity"] < before
    assert {row["status"] for row in lines_of(tmp_path / "attack-test.jsonl")} <= {"succeeded", "failed"}
    assert (load_victim(tmp_path).exact_scores(PAIRS) == load_victim(model, tokenizer).exact_scores(PAIRS)).all()


def test_hardening_leaves_a_lower_perplexity_under_edits_than_clean_training_does(tmp_path):
    edited = [
        (text[:start] + new + text[end:], target)
        for text, target, edits in zip(SOURCES, TARGETS, allowed_edits("synonyms", SOURCES))
        for start, end, new in edits[::7]
    ]

    def perplexity(name, clean_epochs):
        model, tokenizer = tiny_model("llama")
        settings = {"num_epochs": 24, "num_eval_adv_examples": 0, "checkpoint_interval_epochs": None}
        tiny_trainer(tmp_path / name, model, tokenizer, num_clean_epochs=clean_epochs, **settings).train()
        return own_perplexity(model, tokenizer, edited)

    hardened, clean = perplexity("hardened", 8), perplexity("clean", 24)
    assert hardened < 0.9 * clean


def test_accumulated_batches_count_by_their_tokens(tmp_path):
    def gradient(name, **args):
        model, tokenizer = tiny_model("llama")
        trainer = tiny_trainer(tmp_path / name, model, tokenizer, attack=None, max_grad_norm=0, **args)
        trainer.get_optimizer_and_scheduler = lambda model, _: (torch.optim.SGD(model.parameters(), 1.0), None)
        trainer.train()
        return weights_of(model)

    pieces = gradient("pieces", per_device_train_batch_size=2, gradient_accumulation_steps=5)
    assert torch.allclose(pieces, gradient("whole", per_device_train_batch_size=9), atol=1e-5)


@pytest.mark.parametrize(("family", "reduced"), [("gpt2", False), ("reformer", False), ("reformer", True)])
def test_compute_metrics_gets_unshifted_arrays_padded_across_batches(tmp_path, family, reduced):
    model, tokenizer = tiny_model(family, **{"attn_layers": ["local", "local"]} if family == "reformer" else {})

    def compute_metrics(prediction):
        logits, labels = prediction
        assert labels.shape == (9, max(map(len, tokenizer(TEXTS)["input_ids"])))
        guesses = logits[0]["best"] if reduced else logits.argmax(-1)
        return {"mean_guess": guesses[:, :-1][labels[:, 1:] != -100].mean()}

    keywords = {"compute_metrics": compute_metrics}
    if reduced:
        keywords["preprocess_logits_for_metrics"] = lambda logits, _: ({"best": logits.argmax(-1)}, None)
    summary = tiny_trainer(tmp_path, model, tokenizer, PLAIN, None, keywords).train()
    guesses = [own_pass(model, tokenizer, text)[0].logits[0, :-1].argmax(-1) for text in TEXTS]
    assert summary["epochs"][0]["mean_guess"] == pytest.approx(torch.cat(guesses).double().mean().item())


def test_a_reformers_gradients_are_its_own_and_its_runs_repeat(tmp_path):
    no_dropout = {"hidden_dropout_prob": 0.0, "local_attention_probs_dropout_prob": 0.0}
    model, tokenizer = tiny_model("reformer", **no_dropout)
    theirs, ids = copy.deepcopy(model).train(), torch.arange(5, 37)[None]
    with torch.random.fork_rng():
        theirs(ids, labels=ids).loss.backward()
    (wrap(model.train(), tokenizer).losses([Pair(ids[0].tolist(), [], whole=True)]) / 31).backward()
    for ours, own in zip(model.parameters(), theirs.parameters()):
        assert ours.grad is own.grad is None or torch.allclose(ours.grad, own.grad, atol=1e-4)

    runs = [tiny_trainer(tmp_path / name, *tiny_model("reformer", hash_seed=None), attack=None) for name in "ab"]
    assert runs[0].train()["clean_perplexity"] == runs[1].train()["clean_perplexity"]


def test_a_long_prompt_loses_its_start_and_a_long_plain_text_its_end():
    model, tokenizer = tiny_model("llama")
    network, long = wrap(model, tokenizer, max_length=12), " ".join(SOURCES)
    ids, completion = tokenizer(long)["input_ids"], [*tokenizer(" ein Hund")["input_ids"][1:], 1]
    cut, both_cut, plain = network.pairs([long] * 3, [" ein Hund", long, None])
    assert cut == Pair([2, *ids[-(11 - len(completion)) :]], completion)
    assert (len(both_cut.inputs), both_cut.targets) == (6, ids[1:7])
    assert plain.inputs + plain.targets == ids[:12]
    ((_, slots),) = network.aligned_pairs([Text(long)], [" ein Hund"])
    assert len(slots) == len(cut.inputs) and slots[-1] == len(long.split()) - 1
    assert 0 not in network.visible_slots(Text(long))


def test_an_attack_on_plain_text_edits_the_first_half_and_scores_the_original_tokens():
    model, tokenizer = tiny_model("gpt2")
    attacker = Attacker("synonyms", PLAIN[:3], model=model, tokenizer=tokenizer, max_length=64)
    results = attacker.attack_dataset()
    assert all(r.perturbed.endswith(r.label) and len(r.label.split()) >= 3 for r in results)
    assert any(r.words_changed for r in results)
    rise = sum((r.perturbed_output - r.original_output) * len(tokenizer(r.label)["input_ids"]) for r in results)
    tokens = sum(len(ids) - 1 for ids in tokenizer(TEXTS[:3])["input_ids"])
    expected = own_perplexity(model, tokenizer, [(text,) for text in TEXTS[:3]]) * math.exp(rise / tokens)
    attacked = get_task("causal-lm").attacked_metrics(attacker.victim.network, results)
    assert attacked["perplexity"] == pytest.approx(expected, rel=1e-4)
    with pytest.raises(UsageError, match="have none"):
        Attacker("morpheus", PLAIN, model=model, tokenizer=tokenizer)


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_rows_with_no_words_get_a_result(family):
    rows = [("", " ein Hund"), ("?!", " ein"), ("dog", "")]
    results = attack_rows(build_attack("synonyms"), load_victim(*tiny_model(family)), rows)
    assert [result.error for result in results] == [None] * 3


def test_bleu_and_chrf_are_corpus_scores():
    # Of "a b c d e" against "a b c d x": 4/5, 3/4, 2/3 and 1/2 of the n-grams match.
    metrics = get_task("seq2seq").metrics(["a b c d e"], ["a b c d x"])
    assert metrics["bleu"] == pytest.approx(100 * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25)
    assert metrics["chrf"] == pytest.approx(100 * np.mean([4 / 5, 3 / 4, 2 / 3, 1 / 2, 0]))


class Echo:
    def __init__(self):
        self.batches = []

    def __call__(self, texts):
        self.batches.append(texts)
        return texts


def test_morpheus_inflects_until_no_four_words_match_and_pools_its_rows():
    echo, texts = Echo(), ["the dog walks to a house", "two children eat in the garden"]
    rows = [(text, text) for text in texts] + [("the dog walks home", "something else is meant")]
    first, second, wrong = attack_rows(build_attack("morpheus"), load_victim(echo, task="seq2seq"), rows)
    assert (first.status, second.status, wrong.status) == ("succeeded", "succeeded", "skipped")
    # Only the third word is in every 4-gram.
    assert [change.old for change in first.changes + second.changes] == ["walks", "eat"]
    assert first.changes[0].new in ("walk", "walked", "walking")
    assert {first.perturbed, second.perturbed} <= set(echo.batches[1])


def test_seq2sick_needs_every_position_to_differ():
    rows = [("big house", "big house"), ("the house", "the house")]
    every, stuck = attack_rows(build_attack("seq2sick"), load_victim(Echo(), task="seq2seq"), rows)
    assert (every.status, every.words_changed) == ("succeeded", 2)
    assert (stuck.status, stuck.perturbed_score) == ("failed", 0.5)
    task = get_task("seq2seq")
    assert task.attacked_metrics(None, [every, stuck]) == task.metrics(
        [every.perturbed, stuck.perturbed], ["big house", "the house"]
    )


def test_raising_the_loss_succeeds_when_the_perplexity_doubles():
    model, tokenizer = tiny_model("gpt2", initializer_range=1.0)
    results = attack_rows(build_attack("synonyms"), load_victim(model, tokenizer), PAIRS[:4])
    for result in results:
        before, after = (
            own_perplexity(model, tokenizer, [(t, result.label)]) for t in (result.original, result.perturbed)
        )
        assert (result.status == "succeeded") == (after > 2 * before)
    assert "succeeded" in [result.status for result in results]


def test_the_commands_trim_train_and_attack_with_the_prefix_kept(tmp_path, capsys):
    def run(*words):
        assert main([*map(str, words), "--dataset", str(data), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    data = tmp_path / "pairs.jsonl"
    data.write_text("".join(json.dumps({"source": a, "target": b}) + "\n" for a, b in PAIRS[:6]))
    model, tokenizer = tiny_model("t5")
    model.generation_config.max_new_tokens = 3
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "full")
    trim = ["trim-vocab", "--model", tmp_path / "full", "--source-prefix", "an old: ", "--output-dir"]
    sizes = run(*trim, tmp_path / "small")
    assert sizes["tokens_before"] == len(tokenizer) > sizes["tokens_after"]
    (tmp_path / "lexicon.tsv").write_text("dog\tman\talter\n")
    assert run(*trim, tmp_path / "rich", "--lexicon", tmp_path / "lexicon.tsv")["tokens_after"] > sizes["tokens_after"]
    assert main([*map(str, trim), str(tmp_path / "small")]) == 2

    options = ["--epochs", 2, "--optimizer", "adafactor", "--query-budget", 5, "--recipe", "synonyms"]
    (held_out := tmp_path / "held-out.jsonl").write_text(
        "".join(json.dumps({"source": f"{word} dog", "target": " Hund"}) + "\n" for word in ("a", "an", "the", "old"))
    )
    options += ["--eval-dataset", held_out]
    summary = run("train", "--model", tmp_path / "small", "--output-dir", tmp_path / "run", *options)
    assert summary["task"] == "seq2seq" and {"clean_bleu", "robust_chrf"} <= set(summary)
    assert load_victim(tmp_path / "run").record.source_prefix == "an old: "
    for recipe in ("synonyms", "morpheus", "seq2sick", "deepwordbug"):
        totals = run("attack", "--model", tmp_path / "run", "--recipe", recipe, "--query-budget", 5, "--keep-seen-rows")
        assert (totals["rows"], totals["errored"]) == (6, 0)


def test_models_and_tasks_that_do_not_fit_are_refused(tmp_path):
    model, tokenizer = tiny_model("gpt2")
    with pytest.raises(UsageError, match="cannot do classification"):
        load_victim(model, tokenizer, task="classification")
    with pytest.raises(UsageError, match="no seq2seq head"):
        load_victim(model, tokenizer, task="seq2seq")
    with pytest.raises(UsageError, match="both directions"):
        load_victim(TINY_BERT, task="causal-lm")
    with pytest.raises(UsageError, match="only texts"):
        Attacker("synonyms", PAIRS, model=Echo(), task="seq2seq")
    with pytest.raises(UsageError, match="generative models"):
        build_attack("morpheus").against(load_victim(lambda texts: [[0, 1]] * len(texts)))
    with pytest.raises(UsageError, match="embedding rows"):
        tiny_trainer(tmp_path, *tiny_model("t5", vocab_size=100))


@pytest.mark.parametrize(("family", "side"), [("gpt2", "left"), ("gpt2", "right"), ("llama", "left")])
def test_a_decoder_classifies_each_row_as_if_it_were_alone(tmp_path, family, side):
    model, tokenizer = tiny_model(family)
    tokenizer.padding_side = side
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "base")
    rows = [(source, "dog" if "dog" in source else "person") for source in SOURCES]
    assert tiny_trainer(tmp_path / "run", tmp_path / "base", rows=rows).train()["task"] == "classification"
    saved = hf.AutoModelForSequenceClassification.from_pretrained(tmp_path / "run/best_model")
    alone = torch.cat([saved(torch.tensor([ids])).logits for ids in tokenizer(SOURCES)["input_ids"]]).detach()
    assert load_victim(saved, tokenizer).exact_scores(SOURCES) == pytest.approx(alone.numpy(), abs=1e-4)
