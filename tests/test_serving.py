import csv
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
import transformers as hf
from generative_models import PAIRS, tiny_model
from stubs import demo_rows

from attacktrain import UsageError, load_victim, pipeline
from attacktrain.cli import main
from attacktrain.data import DataOptions, load_examples
from attacktrain.data.parts import read_parts
from attacktrain.decisions import OperatingPoint

TEXTS = [text for text, _ in demo_rows(count=12)]


def rounded(answer):
    if isinstance(answer, list):
        return list(map(rounded, answer))
    return answer | {"score": pytest.approx(answer["score"], abs=1e-4)}


@pytest.mark.parametrize("made", [{}, {"top_k": None}])
def test_a_classifier_answers_as_transformers_does(bert_folder, made):
    ours, theirs = pipeline(bert_folder, **made), hf.pipeline("text-classification", bert_folder, **made)
    pair = {"text": TEXTS[0], "text_pair": TEXTS[1]}
    for inputs in (TEXTS[0], TEXTS, [pair], pair):
        for options in ({}, {"top_k": None}, {"top_k": 1, "batch_size": 4, "truncation": True}):
            assert ours(inputs, **options) == rounded(theirs(inputs, **options)), (inputs, options)
    assert list(ours(iter(TEXTS))) == rounded(theirs(TEXTS)) and ours([]) == []


def test_a_filters_label_is_its_decision_and_comes_first(bert_folder):
    victim = load_victim(bert_folder)
    text = next(text for text in TEXTS if pipeline(victim)(text)[0]["label"] == "negative")
    victim.record.operating_point = OperatingPoint("positive", 1, -30.0, "given")
    first, second = pipeline(victim)(text, top_k=None)
    assert pipeline(victim)(text) == [first] and first["label"] == "positive" and first["score"] < second["score"]


def test_a_regressor_gives_its_score():
    model, tokenizer = tiny_model(
        "llama", hf.AutoModelForSequenceClassification, num_labels=1, problem_type="regression"
    )
    texts = [text for text, _ in PAIRS]
    assert pipeline(model, tokenizer)(texts) == rounded(
        hf.pipeline("text-classification", model, tokenizer=tokenizer)(texts)
    )


@pytest.mark.parametrize("family", ["bart", "llama"])
def test_a_generative_model_writes_after_its_prefix(family):
    model, tokenizer = tiny_model(family)
    ids = tokenizer("an old man walks", return_tensors="pt").input_ids
    causal = family == "llama"
    written = model.generate(ids, do_sample=False, max_new_tokens=16 if causal else 31)[0, ids.shape[1] * causal :]
    expected = [{"generated_text": tokenizer.decode(written, skip_special_tokens=True).strip()}]
    answer = pipeline(model, tokenizer, source_prefix="an old ")
    assert answer("man walks") == expected and answer(["man walks"]) == ([expected] if causal else expected)


def test_threads_share_a_pipeline(bert_folder):
    answer = pipeline(bert_folder)
    with ThreadPoolExecutor(4) as threads:
        assert [one for (one,) in threads.map(answer, TEXTS)] == rounded(answer(TEXTS))


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([None], {}, "was given None"),
        (3, {}, "not int"),
        ("a", {"top_k": 0}, "from 1"),
        ("a", {"k": 1}, "no option 'k'"),
    ],
)
def test_a_mistake_is_named(cnn_folder, inputs, options, message):
    with pytest.raises(UsageError, match=message):
        pipeline(cnn_folder)(inputs, **options)


def test_serving_imports_nothing_of_training_data_or_attacks(cnn_folder):
    script = f"import sys, attacktrain; attacktrain.pipeline({cnn_folder!r})('a'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    packages = {name.split(".")[1] for name in loaded if name.startswith("attacktrain.")}
    assert "serving" in packages and not packages & {"training", "data", "attacks", "evaluation", "tasks"}


def predict(model, source, output, *more):
    return main(["predict", "--model", str(model), "--dataset", str(source), "--output", str(output), "--json", *more])


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "xlsx"])
def test_predict_reads_in_parts_and_keeps_every_row_and_column(cnn_folder, tmp_path, monkeypatch, capsys, kind):
    monkeypatch.setattr("attacktrain.data.parts.BATCH_ROWS", 5)
    texts, source = ["+1 wonderful", *TEXTS], tmp_path / f"rows.{kind}"
    frame = pandas.DataFrame({"id": [f"00{at}" for at in range(13)], "text": texts, "score": "@x"})
    writers = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    writers[kind](source, index=False) if kind in writers else frame.to_json(source, orient="records", lines=True)
    assert [len(part) for part in read_parts(source, DataOptions(labelled=False))] == [5, 5, 3]
    assert predict(cnn_folder, source, tmp_path / "out.csv") == 0
    assert json.loads(capsys.readouterr().out)["columns"] == ["prediction", "score_2"]
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == list(frame.id) and (rows[0]["text"], rows[0]["score"]) == (
        "'+1 wonderful",
        "'@x",
    )
    found = [{"label": row["prediction"], "score": float(row["score_2"])} for row in rows]
    assert found == rounded(pipeline(cnn_folder)(texts))
    assert [text for text, _ in load_examples(tmp_path / "out.csv", DataOptions(labelled=False))] == texts


def test_predict_keeps_a_row_without_a_text_and_a_column_that_comes_late(cnn_folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("attacktrain.data.parts.BATCH_ROWS", 2)
    (tmp_path / "rows.jsonl").write_text('{"text": "good"}\n{"text": "bad"}\n{"note": "late"}\n')
    assert predict(cnn_folder, tmp_path / "rows.jsonl", tmp_path / "out.tsv") == 0
    frame = pandas.read_csv(tmp_path / "out.tsv", sep="\t")
    assert frame.prediction.isna().tolist() == [False, False, True] and frame.note[2] == "late"
    assert "1 of the 3 rows have no text" in caplog.text


def test_predict_refuses_a_bad_line_and_an_existing_file_before_any_work(cnn_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("attacktrain.data.parts.BATCH_ROWS", 2)
    monkeypatch.setattr("attacktrain.serving.Pipeline.__call__", None)
    (tmp_path / "rows.jsonl").write_text('{"text": "good"}\n' * 5 + "{\n")
    assert predict(cnn_folder, tmp_path / "rows.jsonl", tmp_path / "out.csv") == 2
    assert "line 6" in capsys.readouterr().err and [path.name for path in tmp_path.iterdir()] == ["rows.jsonl"]
    assert predict(cnn_folder, "demo", tmp_path / "rows.jsonl") == 2 and "already exists" in capsys.readouterr().err


def test_predict_takes_a_taggers_tokens(tmp_path):
    model, tokenizer = tiny_model("llama", hf.AutoModelForTokenClassification, id2label={0: "B-A", 1: "I-A", 2: "O"})
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "model")
    (tmp_path / "rows.conll").write_text("an O\nold O\nman B-A\nwalks O\n\ndog B-A\n")
    assert predict(tmp_path / "model", tmp_path / "rows.conll", tmp_path / "out.jsonl") == 0
    found = [json.loads(line)["prediction"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert any(found) and found == rounded(pipeline(model, tokenizer)(["an old man walks", "dog"]))
