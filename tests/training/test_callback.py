import datasets
import pytest
import transformers
from stubs import demo_rows

from attacktrain import AdversarialCallback, UsageError, load_victim
from attacktrain.decisions import OperatingPoint
from attacktrain.models.record import ModelRecord
from attacktrain.training.randomness import seeded_rng

ROWS = demo_rows(count=8)


@pytest.fixture
def script(bert_folder, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert_folder)

    def trainer(keep_text=True, **padding):
        rows = datasets.Dataset.from_dict(dict(zip(("text", "label"), map(list, zip(*ROWS)))))
        rows = rows.map(lambda row: tokenizer(row["text"], **padding), remove_columns=None if keep_text else "text")
        settings = {"num_train_epochs": 2, "per_device_train_batch_size": 4, "save_strategy": "no", "use_cpu": True}
        return transformers.Trainer(
            transformers.AutoModelForSequenceClassification.from_pretrained(bert_folder),
            transformers.TrainingArguments(tmp_path, disable_tqdm=True, **settings),
            train_dataset=rows,
            processing_class=None if padding else tokenizer,
        )

    with seeded_rng(0):
        yield trainer, tokenizer


@pytest.mark.parametrize("padding", [{}, {"padding": "max_length", "max_length": 48}])
def test_what_a_round_finds_is_trained_on_with_its_rows_label(script, padding):
    make, tokenizer = script
    trainer, seen = make(keep_text=not padding, **padding), []
    more = {"texts": [text for text, _ in ROWS], "tokenizer": tokenizer} if padding else {}
    trainer.add_callback(callback := AdversarialCallback(trainer, "synonyms", **more))

    def note(model, _, inputs):
        if model.training:
            seen.extend(zip(tokenizer.batch_decode(inputs["input_ids"], True), inputs["labels"].tolist()))

    trainer.model.register_forward_pre_hook(note, with_kwargs=True)
    assert trainer.train().global_step == 8

    def as_read(rows):
        limit = trainer.train_dataset.max_length
        return sorted(
            (tokenizer.decode(tokenizer(t, truncation=True, max_length=limit).input_ids, True), y) for t, y in rows
        )

    found = callback.adversarial_texts
    slots = [(found.get(row, text), label) for row, (text, label) in enumerate(ROWS)]
    assert found and sorted(seen[:16]) == as_read(ROWS * 2) and sorted(seen[16:]) == as_read(ROWS + slots)


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "texts="), ({"texts": [text for text, _ in ROWS[::-1]]}, "same order"), ({"alpha": 2}, "Unknown setting")],
)
def test_a_mistake_is_refused_and_leaves_the_trainer_alone(script, options, message):
    trainer = script[0](keep_text=False)
    with pytest.raises(UsageError, match=message):
        AdversarialCallback(trainer, "synonyms", **options)
    assert len(trainer.train_dataset) == len(ROWS)


def test_a_filter_with_no_rows_for_a_new_threshold_is_refused_and_the_advice_drops_the_old_one(script):
    trainer = script[0]()
    ModelRecord(operating_point=OperatingPoint("positive", 1, 99.0, "given", 0.3)).attach(trainer.model.config)
    with pytest.raises(UsageError, match='positive_class="none"'):
        AdversarialCallback(trainer, "synonyms")
    AdversarialCallback(trainer, "synonyms", positive_class="none").on_train_end(None, None, None)
    assert load_victim(trainer.model, script[1]).record.operating_point is None


def test_a_filter_is_folded_and_saved_with_a_threshold_for_its_new_weights(script, tmp_path):
    make, tokenizer = script
    trainer, styled = make(), "ａ ｗｏｎｄｅｒｆｕｌ ｆｉｌｍ"
    trainer.eval_dataset = trainer.train_dataset
    trainer.train_dataset = trainer.train_dataset.add_item({"text": styled, "label": 1, **tokenizer(styled)})
    trainer.args.save_strategy, trainer.args.learning_rate = "epoch", 1e-3
    old = OperatingPoint("positive", 1, 99.0, "given", 0.3)
    ModelRecord(operating_point=old).attach(trainer.model.config)
    trainer.add_callback(AdversarialCallback(trainer, "disguise", query_budget_train=20))
    assert trainer.train_dataset[8]["input_ids"] == tokenizer("a wonderful film").input_ids
    steps = trainer.train().global_step
    trainer.save_model(tmp_path / "saved")
    for folder in (tmp_path / "saved", tmp_path / f"checkpoint-{steps}"):
        victim = load_victim(folder)
        point, harmless = victim.record.operating_point, victim.logits([text for text, label in ROWS if not label])
        assert point.min_log_odds == pytest.approx(max(harmless[:, 1] - harmless[:, 0]) + 1e-3, abs=1e-4)
        assert (point.target_false_positive_rate, victim.record.max_length) == (0.3, 512)
        assert victim.record.trained_against[0]["recipe"] == "disguise"
        assert transformers.AutoTokenizer.from_pretrained(folder).tokenize(styled) == ["a", "wonderful", "film"]
