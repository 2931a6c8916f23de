"""Whole scripts in TextAttack's style."""

import csv
import json
import math
import random
import sys
import threading
from collections import OrderedDict
from http.server import BaseHTTPRequestHandler, HTTPServer

import datasets
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from stubs import TINY_BERT, WeightedWords, demo_rows
from toys import Bag, hashed_ids
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import attacktrain.compat as textattack
from attacktrain import AttackArgs, Attacker
from attacktrain.compat import augmentation, metrics
from attacktrain.compat.attack_recipes import DeepWordBugGao2018, PWWSRen2019
from attacktrain.compat.datasets import Dataset, HuggingFaceDataset
from attacktrain.compat.models import wrappers

ROWS = [("=good <b>plot</b>", 1), ("good film", 0), ("dull film", 0), ("a good film here", 1)]


class Wrapper(WeightedWords, wrappers.ModelWrapper):
    pass


def attack(rows=ROWS, **args):
    recipe = DeepWordBugGao2018.build(Wrapper({"good": 2.0}, bias=-1.0))
    return textattack.Attacker(recipe, Dataset(rows), textattack.AttackArgs(**args)).attack_dataset()


def test_the_name_textattack_is_never_taken():
    assert not [name for name in sys.modules if name.partition(".")[0] == "textattack"]


def test_a_recipe_on_a_hugging_face_wrapper_is_our_recipe(bert_folder):
    model = AutoModelForSequenceClassification.from_pretrained(bert_folder)
    tokenizer, rows = AutoTokenizer.from_pretrained(bert_folder), demo_rows(count=4)
    wrapper = wrappers.HuggingFaceModelWrapper(model, tokenizer)
    found = textattack.Attacker(PWWSRen2019.build(wrapper), Dataset(rows)).attack_dataset()
    expected = Attacker("pwws", rows, AttackArgs(silent=True), model=bert_folder).attack_dataset()
    assert [result.record for result in found] == expected
    logits = model(**tokenizer(found[0].perturbed_text(), return_tensors="pt")).logits
    assert torch.allclose(found[0].perturbed_result.raw_output, logits[0].softmax(0), atol=1e-4)
    assert torch.allclose(wrapper([found[0].perturbed_text()]), logits, atol=1e-4)
    assert wrapper.get_grad("a film")["gradient"].shape == (4, 128)


def test_the_logs_have_textattacks_columns_and_keep_text_as_text(tmp_path, capsys):
    results = attack(log_to_csv=tmp_path / "a.csv", log_to_txt=tmp_path, log_summary_to_json=tmp_path / "s.json")
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert ",".join(rows[0]) == (
        "original_text,perturbed_text,original_score,perturbed_score,original_output,perturbed_output,"
        "ground_truth_output,num_queries,result_type"
    )
    assert [row["result_type"] for row in rows] == ["Successful", "Skipped", "Failed", "Successful"]
    assert rows[0]["original_text"] == "'=[[good]] <b>plot</b>"
    assert rows[0]["original_score"] == pytest.approx(1 / (1 + math.exp(1.001)))
    assert "<b>" not in "".join(results[0].diff_color("html")) + results._repr_html_()
    summary = json.loads((tmp_path / "s.json").read_text())["Attack Results"]
    assert [summary[key] for key in ("Original accuracy:", "Accuracy under attack:", "Attack success rate:")] == [
        75.0,
        25.0,
        66.67,
    ]
    assert summary["Average perturbed word %:"] == (50 + 25) / 2  # A tag holds no word.
    assert next(tmp_path.glob("*-log.txt")).read_text().count("-->") == capsys.readouterr().out.count("-->") == 4


@pytest.mark.parametrize(
    ("args", "indices"),
    [
        ({"num_examples": 2}, [0, 1]),
        ({"num_examples": 2, "num_examples_offset": 1}, [1, 2]),
        ({"num_examples": 2, "attack_n": True}, [0, 1, 2]),
        ({"num_examples": 1, "num_successful_examples": 2}, [0, 1, 2, 3]),
    ],
)
def test_rows_are_taken_in_order(args, indices):
    assert [result.record.index for result in attack(silent=True, **args)] == indices


def test_a_wrapper_is_a_regressor_only_if_it_gives_one_number():
    class Stars(wrappers.ModelWrapper):
        def __call__(self, texts):
            return [3.0 + 0.75 * ("good" in text) for text in texts]

    moved = DeepWordBugGao2018.build(Stars()).attack("good film", 3.75)
    assert (moved.record.status, moved.perturbed_result.output, moved.perturbed_result.score) == ("succeeded", 3, 0.75)
    floats = attack([(text, float(label)) for text, label in ROWS], silent=True)
    assert list(map(str, floats)) == list(map(str, attack(silent=True)))


def test_a_scikit_learn_wrapper_and_a_maximizing_recipe():
    texts, labels = zip(*demo_rows("train", 60))
    vectorizer = CountVectorizer().fit(texts)
    model = LogisticRegression().fit(vectorizer.transform(texts), labels)
    recipe = textattack.attack_recipes.InputReductionFeng2018.build(wrappers.SklearnModelWrapper(model, vectorizer))
    result = recipe.attack(texts[0], labels[0])
    assert isinstance(result, textattack.attack_results.MaximizedAttackResult) and result.record.words_changed
    expected = model.predict_proba(vectorizer.transform([result.perturbed_text()]))[0]
    assert result.perturbed_result.raw_output.tolist() == pytest.approx(expected) and expected.argmax() == labels[0]


def test_a_wrapper_that_writes_text_meets_a_text_recipe():
    class Shout(wrappers.ModelWrapper):
        def __call__(self, texts):
            return [text.upper() for text in texts]

    rows = Dataset([("the dog walks to a house", "THE DOG WALKS TO A HOUSE")])
    (result,) = textattack.Attacker(textattack.attack_recipes.MorpheusTan2020.build(Shout()), rows).attack_dataset()
    assert result.record.status == "succeeded" and result.perturbed_result.output == result.perturbed_text().upper()


def test_a_checkpoint_is_a_result_file_that_resumes(tmp_path):
    first = attack(silent=True, checkpoint_interval=1, checkpoint_dir=tmp_path)
    again = attack(silent=True, output=str(next(tmp_path.glob("*.jsonl"))), resume=True)
    assert list(map(str, again)) == list(map(str, first))


def test_datasets_map_scale_and_filter():
    pairs = Dataset([(("a", "b"), 0), (("c", "d"), 2)], ("premise", "hypothesis"), {0: 1, 1: 2, 2: 0}, ["x", "y", "z"])
    assert pairs[1:] == [(OrderedDict(premise="c", hypothesis="d"), 0)] and pairs.label_names == ["z", "x", "y"]
    table = datasets.Dataset.from_dict({"sentence": ["so good", "so bad"], "label": [4, 1]})
    scaled = HuggingFaceDataset(table, output_scale_factor=5.0)
    scaled.filter_by_labels_([4])
    assert list(scaled) == [(OrderedDict(sentence="so good"), 0.8)]


def test_hooks_written_for_textattack_get_its_datasets(tmp_path):
    seen = []

    class Own(textattack.Trainer):
        def get_train_dataloader(self, dataset, adv_dataset, batch_size):
            def collate(items):
                flags = [texts.pop("_example_type", None) == "adversarial_example" for texts, _ in items]
                return [texts["text"] for texts, _ in items], torch.tensor([y for _, y in items]), torch.tensor(flags)

            rows = torch.utils.data.ConcatDataset([dataset, adv_dataset]) if adv_dataset else dataset
            return torch.utils.data.DataLoader(rows, batch_size, shuffle=True, collate_fn=collate)

        def get_eval_dataloader(self, dataset, batch_size):
            return super().get_eval_dataloader(Dataset([(t["text"], y) for t, y in dataset]), batch_size)

        def training_step(self, model, tokenizer, batch):
            texts, targets, is_adversarial = batch
            seen.extend(text for text, flag in zip(texts, is_adversarial) if flag)
            logits = model(tokenizer(texts))
            return self.loss_fct(logits, targets).mean(), logits.argmax(1), targets

    wrapper = wrappers.PyTorchModelWrapper(Bag(), hashed_ids)
    train, held_out = demo_rows("train", 16), demo_rows(count=8)
    args = textattack.TrainingArgs(num_epochs=2, output_dir=tmp_path / "run", silent=True, device="cpu")
    trainer = Own(wrapper, "classification", DeepWordBugGao2018.build(wrapper), Dataset(train), Dataset(held_out), args)
    summary = trainer.train()
    assert len(seen) == summary["adversarial_examples"] > 0 and not set(seen) & {text for text, _ in train}
    held_out = list(trainer.eval_dataset)
    right = wrapper([text for text, _ in held_out]).argmax(1) == torch.tensor([label for _, label in held_out])
    assert trainer.evaluate() == right.float().mean().item()


def test_an_augmenter_follows_the_global_seed_and_returns_something():
    augmenter, text = augmentation.EasyDataAugmenter(), "The small rooms were clean and the staff seemed friendly."
    state = random.getstate()
    first, second = augmenter.augment(text), augmenter.augment(text)
    random.setstate(state)
    assert len(first) == 4 and augmenter.augment(text) == first != second
    assert augmentation.WordNetAugmenter().augment_many(["the"]) == [["the"]]


def test_quality_metrics_against_the_models_themselves(tiny_gpt):
    from transformers import AutoModelForCausalLM

    model, tokenizer = AutoModelForCausalLM.from_pretrained(tiny_gpt), AutoTokenizer.from_pretrained(tiny_gpt)
    ids = torch.tensor([[0, *tokenizer("a good film here")["input_ids"]]])
    found = metrics.Perplexity(tiny_gpt).calculate(attack(ROWS[1:], silent=True))
    assert found["avg_original_perplexity"] == pytest.approx(model(ids, labels=ids).loss.exp().item(), rel=1e-3)
    for metric in (metrics.BERTScoreMetric(TINY_BERT, 2), metrics.SBERTMetric(TINY_BERT)):
        (same,), (other,) = (metric.of_pairs([("a good film", new)]).values() for new in ("a good film", "tax law"))
        assert same == 1 > other
    # All three words match, in one chunk.
    assert metrics.MeteorMetric().of_pairs([("a good car", "a good auto")]) == {"avg_attack_meteor_score": 0.98}


def test_a_remote_model_is_asked_for_each_text():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            good = "good" in json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"negative": 1.0 - good, "positive": float(good)}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        scores = wrappers.RemoteModelWrapper(f"http://127.0.0.1:{server.server_port}")(["good", "bad"])
        server.shutdown()
    assert scores.tolist() == [[0, 1], [1, 0]]
