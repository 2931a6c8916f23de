"""Each kind of model, through every way in and out, keeps its record and gives the decisions that `eval` scored."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import transformers as hf
from generative_models import tiny_model
from stubs import TINY_BERT, demo_rows

from attacktrain import EvalArgs, Trainer, TrainingArgs, evaluate, load_victim, pipeline, save_model, trim_vocabulary
from attacktrain.cli import main
from attacktrain.decisions import OperatingPoint
from attacktrain.models.record import ModelRecord
from attacktrain.tags import runs_of

ROWS = [(" ".join(text.split()[:6]), label) for text, label in demo_rows("train", 48)]
PLACES = ["Paris", "Oslo", "New York"]
KINDS = {
    "filter": (
        [(text, "spam" if label else "ham") for text, label in ROWS] + [("ａ ｗｏｎｄｅｒｆｕｌ ｆｉｌｍ", "spam")],
        {"positive_class": "spam", "false_positive_rate": 0.2, "fold_characters": True},
        {"max_length": 8},
    ),
    "multi-label": ([(text, ["a", "b"][label:] + ["c"] * (len(text) % 2)) for text, label in ROWS], {}, {}),
    "prompted": (
        [(text, "up" if label else "down") for text, label in ROWS],
        {},
        {"prompt": "{text} is", "label_words": "down=a,up=s"},  # One token each, which trimming leaves alone.
    ),
    "tagger": (
        [
            ([*text.split(), *place.split()], ["O"] * len(text.split()) + ["B-LOC", "I-LOC"][: len(place.split())])
            for (text, _), place in zip(ROWS, PLACES * 16)
        ],
        {"num_epochs": 3},
        {},
    ),
}
QUIET = EvalArgs(silent=True, validity=False)


def trained(kind, folder, **more):
    rows, settings, keywords = KINDS[kind]
    model, tokenizer = tiny_model("llama") if kind == "prompted" else (TINY_BERT, None)
    settings = {"num_epochs": 1, "learning_rate": 1e-3, "per_device_train_batch_size": 8} | settings | more
    args = TrainingArgs(output_dir=folder, silent=True, device="cpu", load_best_model_at_end=True, **settings)
    trainer = Trainer(model, None, None, rows, rows, args, tokenizer=tokenizer, **keywords)
    trainer.train()
    return trainer


def decision(answer):
    if isinstance(answer, dict):
        return answer["label"]
    return sorted(part["label"] if "label" in part else (part["word"], part["entity_group"]) for part in answer)


def scored_by_eval(model, rows):
    found = evaluate(model, rows, QUIET, attacks=[]).models[0]

    def named(output):
        if isinstance(output, int):
            return found.label_names[output]
        if isinstance(output[0], list):
            return sorted(run for run in runs_of(output) if run[1])
        return sorted(name for name, given in zip(found.label_names, output) if given)

    return {result.original: named(result.original_output) for result in found.results}, found.figures


def in_the_hubs_cache(folder, cache, monkeypatch):
    """As a download leaves it. Offline, the hub's own client then finds it by its name."""
    repository, commit = cache / "models--someone--model", "0" * 40
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return "someone/model"


def as_the_last_release_saved_it(folder, copy):
    """It had no version in its config, and only these keys."""
    config = json.loads((shutil.copytree(folder, copy) / "config.json").read_text())
    kept = ("attacktrain_prompt", "attacktrain_label_thresholds")
    config = {key: value for key, value in config.items() if key in kept or not key.startswith("attacktrain_")}
    (copy / "config.json").write_text(json.dumps(config))
    return copy


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_in_and_out_keeps_the_record_and_the_decisions(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainer, rows, best = trained(kind, "run"), KINDS[kind][0], Path("run/best_model")
    scored, figures = scored_by_eval("run", rows)
    texts, record, architecture = list(scored), load_victim("run").record, type(trainer.model)
    assert len(set(map(str, scored.values()))) > 1 and record.method == "plain"
    assert {
        "filter": record.operating_point and record.folds and record.max_length == 8 and "threshold" in figures,
        "multi-label": record.label_thresholds and set(record.label_thresholds) != {0.5},
        "prompted": record.prompt and record.prompt.label_names == ("down", "up"),
        "tagger": record.task == "tagging",
    }[kind]

    trainer.model.save_pretrained("pushed")  # What push_to_hub uploads.
    trainer.tokenizer.save_pretrained("pushed")
    save_model(load_victim("run"), "saved")
    save_model(trainer.model, "saved-object", trainer.tokenizer)
    Path("rows.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    assert main(["trim-vocab", "--model", "run", "--dataset", "rows.jsonl", "--output-dir", "trimmed"]) == 0
    old = as_the_last_release_saved_it(best, tmp_path / "old")
    first_tokenizer = trainer.tokenizer if kind == "prompted" else hf.AutoTokenizer.from_pretrained(TINY_BERT)
    ways = {
        "run": ("run",),
        "folder": (best,),
        "victim": (load_victim("run"),),
        "object": (trainer.model, first_tokenizer),
        "from_pretrained": (architecture.from_pretrained(best), hf.AutoTokenizer.from_pretrained(best)),
        "save_model": ("saved",),
        "save_model of an object": ("saved-object",),
        "trim-vocab": ("trimmed",),
        "trim_vocabulary": trim_vocabulary(trainer.model, trainer.tokenizer, [*texts, "is a s", " is a s"]),
        "hub": (in_the_hubs_cache("pushed", tmp_path / "hub", monkeypatch),),
    }
    for way, model in ways.items():
        answer = pipeline(*model)
        assert answer.record == record, way
        assert dict(zip(texts, map(decision, answer(texts)))) == scored, way
    as_it_was = scored_by_eval(old, rows)[0] if record.windows else scored  # That release had no windows.
    old_object = architecture.from_pretrained(old), hf.AutoTokenizer.from_pretrained(old)
    for model in ((old,), old_object, (in_the_hubs_cache(old, tmp_path / "old-hub", monkeypatch),)):
        answer = pipeline(*model)
        assert answer.record == replace(record, windows=None)
        assert dict(zip(texts, map(decision, answer(texts)))) == as_it_was
    again = scored_by_eval(load_victim(trainer.model, first_tokenizer), rows)[1]
    assert again.keys() == figures.keys() and again.get("threshold") == figures.get("threshold")


@pytest.fixture(scope="module")
def filter_run(tmp_path_factory):
    trained("filter", folder := tmp_path_factory.mktemp("record") / "run", lora_rank=2)
    return folder


def test_an_adapter_keeps_the_record(filter_run):
    whole, adapter = (pipeline(filter_run / name) for name in ("best_model", "best_model/adapter"))
    texts = [text for text, _ in KINDS["filter"][0]]
    assert adapter.record == whole.record and list(map(decision, adapter(texts))) == list(map(decision, whole(texts)))


def test_an_edited_threshold_is_served_and_an_earlier_models_file_is_not(filter_run, tmp_path):
    path = shutil.copytree(filter_run / "best_model", tmp_path / "model") / "operating_point.json"
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored | {"threshold": 0.001}))
    assert set(map(decision, pipeline(path.parent)([text for text, _ in ROWS]))) == {"spam"}
    path.write_text(json.dumps(stored | {"threshold": 0.5, "min_log_odds": 0.0}))
    assert load_victim(path.parent).record.operating_point.threshold == stored["threshold"]


def test_a_config_is_read_once_for_each_load(filter_run, tmp_path, monkeypatch):
    read, reads = hf.PreTrainedConfig._dict_from_json_file, []
    hf.AutoConfig.from_pretrained(filter_run / "best_model")
    monkeypatch.setattr(hf.PreTrainedConfig, "_dict_from_json_file", lambda path: reads.append(path) or read(path))
    hf.AutoConfig.from_pretrained(filter_run / "best_model")
    once = len(reads)
    load_victim(filter_run)
    rows = KINDS["filter"][0]
    Trainer(filter_run, train_dataset=rows, eval_dataset=rows, training_args=TrainingArgs(output_dir=tmp_path / "run"))
    assert len(reads) == 3 * once > 0


def test_a_head_for_other_labels_does_not_get_the_old_ones_threshold(filter_run, caplog):
    folder = filter_run / "best_model"
    model = hf.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=3, ignore_mismatched_sizes=True)
    assert pipeline(model, hf.AutoTokenizer.from_pretrained(folder)).record.operating_point is None
    assert "threshold for 'spam'" in caplog.text


def test_a_filter_of_several_classes_keeps_its_threshold():
    model, tokenizer = tiny_model("llama", hf.AutoModelForSequenceClassification, id2label=dict(enumerate("abc")))
    ModelRecord(operating_point=OperatingPoint("a,c", (0, 2), 50.0, "given")).attach(model.config)
    assert set(map(decision, pipeline(model, tokenizer)([text for text, _ in ROWS]))) == {"b"}
