import json
import random
import shutil

import numpy as np
import pytest
import torch
from seqeval.metrics import f1_score, precision_score, recall_score
from stubs import TINY_BERT, every_row_is_new
from transformers import AutoModelForTokenClassification, AutoTokenizer

from attacktrain import AttackArgs, Attacker, EvalArgs, Trainer, TrainingArgs, build_attack, evaluate, load_victim
from attacktrain.attacks.entities import is_respelling
from attacktrain.cli import main
from attacktrain.data import DataOptions, load_examples
from attacktrain.errors import UsageError
from attacktrain.reporting.result_files import read_results
from attacktrain.tags import entities_in, retagged, runs_of
from attacktrain.tasks import Pass, Tagging
from attacktrain.training.adversaries.base import Supervisor
from attacktrain.training.batches import Batch

PEOPLE = ["Maria Lopez", "Peter", "Aisha Khan", "John Smith", "Greta", "Tomasz Nowak"]
PLACES = ["Paris", "New York", "Lisbon", "San Luis Obispo", "Kenya", "Oslo"]
FRAMES = ["P quickly travelled to L .", "yesterday P left L early", "we met P in lovely L !", "nothing much happened"]
QUIET = AttackArgs(num_examples=-1, keep_seen_rows=True, silent=True)


def sentences(count, seed=0):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        tokens, tags = [], []
        for word in rng.choice(FRAMES).split():
            kind, names = {"P": ("PER", PEOPLE), "L": ("LOC", PLACES)}.get(word, (None, [word]))
            own = rng.choice(names).split()
            tokens += own
            tags += [f"{'I' if at else 'B'}-{kind}" if kind else "O" for at in range(len(own))]
        rows.append((tokens, tags))
    return rows


def entities(tagged):
    return [run for run in runs_of(tagged) if run[1]]


def tags_of(rows):
    return [[tag for _, tag in tagged] for tagged in rows]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    settings = {"learning_rate": 2e-3, "per_device_train_batch_size": 16, "num_eval_adv_examples": 4}
    args = TrainingArgs(num_epochs=2, num_test_adv_examples=4, output_dir=str(folder), silent=True, **settings)
    rows = [row for row in sentences(400) if row not in sentences(20, 1)][:160]
    with every_row_is_new():
        trainer = Trainer(TINY_BERT, None, "deepwordbug", rows, sentences(20, 1), args, test_dataset=sentences(20, 1))
    return folder, trainer.train()


@pytest.fixture(scope="module")
def victim(run):
    return load_victim(run[0])


def attacked(victim, recipe, **options):
    results = Attacker(build_attack(recipe, **options), sentences(12, 2), QUIET, model=victim).attack_dataset()
    assert [result.error for result in results if result.error] == []
    return results


@pytest.mark.parametrize("prefixes", ["BI", "I", "BIES"])
def test_span_f1_is_seqevals_on_any_sequence_of_tags(prefixes):
    rng, tags = random.Random(0), ["O", "O", *(f"{p}-{kind}" for p in prefixes for kind in ("PER", "creative-work"))]
    true = [rng.choices(tags, k=rng.randint(1, 9)) for _ in range(300)]
    given = [[tag if rng.random() < 0.7 else rng.choice(tags) for tag in row] for row in true]
    found = Tagging().metrics(*([[["w", tag] for tag in row] for row in side] for side in (given, true)))
    expected = {"f1": f1_score, "precision": precision_score, "recall": recall_score}
    expected = {name: score(true, given) for name, score in expected.items()}
    assert found == pytest.approx(expected | {"macro_f1": f1_score(true, given, average="macro")})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([(11, 14, "N ew")], ["Ann Lee", "N ew York"]),
        ([(0, 3, "dear Ann"), (15, 19, "York today")], ["Ann Lee", "New York"]),
        ([(4, 7, "B. Lee"), (8, 10, "is now at")], ["Ann B. Lee", "New York"]),
        ([(0, 3, "Bo"), (4, 7, ""), (11, 14, "Bank in Oslo"), (15, 19, "")], ["Bo", "Bank in Oslo"]),
        ([(8, 10, "")], ["Ann Lee", "New York"]),
        ([(0, 0, "hi there "), (19, 19, " bye")], ["Ann Lee", "New York"]),
        ([(0, 3, ""), (4, 7, "")], ["New York"]),
    ],
)
def test_tags_follow_the_edits(changes, expected):
    ((text, tagged),) = load_examples([("Ann Lee in New York", "B-PER I-PER O B-LOC I-LOC")])
    for start, end, new in reversed(changes):
        text = text[:start] + new + text[end:]
    assert [words for words, _ in entities(retagged(tagged, text, changes))] == expected


def test_tags_follow_a_text_whose_edits_are_not_known():
    ((_, tagged),) = load_examples([("Ann Lee is in New York", "B-PER I-PER O O B-LOC I-LOC")])
    assert entities(retagged(tagged, "oh Ann Lee is in Ne w Yrok")) == [("Ann Lee", "PER"), ("Ne w Yrok", "LOC")]


def test_an_entity_may_be_respelt_and_not_replaced():
    assert all(
        is_respelling("Paris", new) for new in ("Prais", "P a r i s", "P4r1s", "Ｐａｒｉｓ", "PARIS", "P.a.r.i.s")
    )
    assert not any(is_respelling("Paris", new) for new in ("", "London", "old Paris", "Saint-Denis", "capital"))


def test_the_saved_tagger_gives_in_transformers_the_f1_that_training_reported(run, victim):
    folder, summary = run
    assert (summary.task, summary.train_search) == ("tagging", "gradient")
    assert summary.edit_table["edits"] > 0 and summary.adversarial_examples > 100
    model = AutoModelForTokenClassification.from_pretrained(folder / "best_model").eval()
    tokenizer, given = AutoTokenizer.from_pretrained(folder / "best_model"), []
    for tokens, _ in sentences(20, 1):
        encoded = tokenizer(tokens, is_split_into_words=True, return_tensors="pt")
        firsts = [encoded.word_ids().index(word) for word in range(len(tokens))]
        logits = model(**encoded).logits[0, firsts].detach()
        (answer,) = victim.exact_scores([" ".join(tokens)])
        np.testing.assert_allclose(answer.log_probabilities, logits.log_softmax(1), atol=1e-4)
        given.append([model.config.id2label[tag] for tag in logits.argmax(1).tolist()])
    assert summary.clean_f1 == pytest.approx(f1_score([tags for _, tags in sentences(20, 1)], given))
    assert summary.clean_f1 > 0.7


def test_spliced_ids_have_the_labels_and_the_divergence_of_their_strings(run, tmp_path):
    args = TrainingArgs(output_dir=str(tmp_path), train_search="random", edit_share=1.0, silent=True)
    trainer = Trainer(str(run[0]), None, "deepwordbug", sentences(24), sentences(4, 1), args)
    task, network, adversary = trainer.task, trainer.network, trainer.plan.adversary
    network.module.eval()
    adversary.begin_epoch(2, Supervisor())
    batch = Batch.of(zip(*trainer.train_dataset))
    spliced = adversary.perturb(batch, None)
    (ours, labels), (theirs, expected) = (
        task.token_labels(network, t, batch.targets) for t in (spliced, list(spliced))
    )
    assert ours["input_ids"].shape[1] > network.tokenize(batch.texts)["input_ids"].shape[1]
    assert torch.equal(ours["input_ids"], theirs["input_ids"]) and torch.equal(labels, expected)
    assert [[network.label_names[tag] for tag in row if tag >= 0] for row in labels.tolist()] == tags_of(batch.targets)

    def passed(texts):
        return Pass(texts, network.logits(task.inputs(network, texts)))

    before, after = (task.victim(network, "fp32").exact_scores(list(texts)) for texts in (batch.texts, spliced))
    p, q = (np.concatenate([answer.log_probabilities for answer in side]) for side in (before, after))
    for texts in (spliced, list(spliced)):
        found = task.divergence(network, passed(batch.texts), passed(texts), batch.targets).item()
        assert found == pytest.approx((np.exp(p) * (p - q)).sum(1).mean(), rel=1e-3)
    longer = [f"so {text}" for text in batch.texts]
    q = np.concatenate([answer.log_probabilities[1:] for answer in task.victim(network, "fp32").exact_scores(longer)])
    found = task.divergence(network, passed(batch.texts), passed(longer), batch.targets).item()
    assert found == pytest.approx((np.exp(p) * (p - q)).sum(1).mean(), rel=1e-3)


def test_a_success_has_more_span_errors_and_the_report_marks_the_spans(victim, tmp_path):
    args = EvalArgs(validity=False, silent=True, keep_seen_rows=True, report=str(tmp_path / "r.html"))
    (found,) = evaluate(victim, sentences(30, 2), args, attacks=["deepwordbug"]).models
    successes = [result for result in found.results if result.status == "succeeded"]
    assert successes
    for result in successes:
        true, before, after = (
            set(entities_in(t)) for t in (result.label, result.original_output, result.perturbed_output)
        )
        assert len(true ^ after) > len(true ^ before)
        assert result.perturbed_output == victim.exact_scores([result.perturbed])[0].tagged()
    true = tags_of(result.label for result in found.results)
    left = (r.perturbed_output if r.status == "succeeded" else r.original_output for r in found.results)
    assert found.figures["robust_f1"] == pytest.approx(f1_score(true, tags_of(left)))
    assert found.figures["clean_f1"] == pytest.approx(f1_score(true, tags_of(r.original_output for r in found.results)))
    assert "<mark>Lisbon<small>LOC</small></mark>" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("scope", ["context", "entities"])
def test_edits_keep_to_their_scope(victim, scope):
    edited = {change.old for result in attacked(victim, "deepwordbug", edit_scope=scope) for change in result.changes}
    assert edited
    assert {word[0].isupper() for word in edited} == {scope == "entities"}


@pytest.mark.parametrize("recipe", ["synonyms", pytest.param("swift", marks=pytest.mark.slow)])
def test_word_swaps_leave_entities_alone(victim, recipe, tmp_path):
    (tmp_path / "words.tsv").write_text("paris\tbanana\nlisbon\tbanana\npeter\tbanana\nlovely\tkenya\n")
    options = {"lexicon": str(tmp_path / "words.tsv")} if recipe == "synonyms" else {"min_similarity": -1.0}
    results = attacked(victim, recipe, **options)
    assert any(result.changes for result in results)
    assert all(entities(result.perturbed_label) == entities(result.label) for result in results)


def test_a_hidden_entity_has_no_tagged_word(victim):
    pool = [([word], ["B-per"]) for word in ("happened", "nothing", "quickly")]
    results = attacked(victim, "entity-swap", entities=pool, hide="per")
    successes = [result for result in results if result.status == "succeeded"]
    assert successes
    for result in successes:
        ((start, end, _),) = (entity for entity in entities_in(result.perturbed_label) if entity.type == "PER")
        assert (end - start, result.perturbed_output[start][1]) == (1, "O")
        assert [result.perturbed_label[start][0]] in [tokens for tokens, _ in pool]
    assert {result.status for result in results if not entities(result.label)} == {"skipped"}
    assert [tagged for _, tagged in load_examples(results.to_dataset())] == [r.perturbed_label for r in successes]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"attack_epoch_interval": 2}, {"method": "fgm", "lora_rank": 2}])
def test_edits_that_change_the_number_of_words_train_as_strings(run, settings, tmp_path):
    args = TrainingArgs(num_epochs=1, num_clean_epochs=0, num_eval_adv_examples=0, output_dir=str(tmp_path), **settings)
    attack = build_attack("entity-swap", entities=sentences(30), max_words_changed=9)
    summary = Trainer(str(run[0]), None, attack, sentences(16), sentences(10, 1), args).train()
    assert summary.attacked_training_rows == 16 and summary.clean_f1 > 0.7


def test_the_commands_read_conll_and_store_results_that_read_back(run, tmp_path, capsys):
    lines = ("".join(f"{token}\t{tag}\n" for token, tag in zip(*row)) for row in sentences(6, 3))
    (tmp_path / "a.conll").write_text("\n".join(lines).replace("PER", "person"))
    model = shutil.copytree(run[0] / "best_model", tmp_path / "model")  # Apart from its run, it knows no rows.
    flags = ["--model", str(model), "--dataset", str(tmp_path / "a.conll"), "--recipe", "deepwordbug", "--json"]
    assert main(["attack", *flags]) == 2
    assert "--entity-types" in capsys.readouterr().err
    flags += ["--entity-types", "person=PER"]
    assert main(["eval", *flags, "--no-validity"]) == 0
    (figures,) = json.loads(capsys.readouterr().out)["models"]
    assert main(["attack", *flags, "--output", str(tmp_path / "r.csv")]) == 0
    stored = Tagging().attacked_metrics(None, list(read_results(tmp_path / "r.csv")))
    assert stored["f1"] == figures["robust_f1"] <= figures["clean_f1"]


def test_words_that_are_cut_off_or_have_no_token_are_outside(run):
    (answer,) = load_victim(run[0], max_length=6).exact_scores(["\u200b we met Peter in lovely Paris"])
    assert entities(answer.tagged()) == [("Peter", "PER")]


def test_labels_are_given_in_the_scheme_of_the_models_tags(run):
    network = load_victim(run[0]).network
    network.label_names = ["O", "B-X", "I-X", "L-X", "U-X"]
    assert network.tag_ids([(0, 1, "X"), (2, 5, "X")], 5) == [4, 0, 1, 2, 3]


def test_what_does_not_fit_a_tagger_is_refused(run, victim, cnn_folder):
    with pytest.raises(UsageError, match="has a tagging head"):
        load_victim(run[0], task="classification")
    with pytest.raises(UsageError, match="no head that tags each token"):
        load_victim(cnn_folder, task="tagging")
    with pytest.raises(UsageError, match="has no entity type 'dog'"):
        attacked(victim, "deepwordbug", hide="dog")
    with pytest.raises(UsageError, match="is for taggers"):
        Attacker(build_attack("deepwordbug", edit_scope="context"), "demo", model=cnn_folder)
    with pytest.raises(UsageError, match="for multi-label models and taggers"):
        Attacker(build_attack("deepwordbug", hide="any"), "demo", model=cnn_folder)
    with pytest.raises(UsageError, match="Choose a Hugging Face model"):
        Trainer("cnn", train_dataset=sentences(9), data_options=DataOptions(task="tagging"))
