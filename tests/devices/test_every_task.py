"""Every task and method trains, scores, saves and resumes on a device that is not the CPU."""

import warnings
from contextlib import contextmanager

import pytest
import torch
from fake_device import on_fake_device
from generative_models import PAIRS, TEXTS, tiny_model
from offline_models import random_bert
from stubs import demo_rows, every_row_is_new
from toys import weights_of

from attacktrain import Trainer, TrainingArgs, load_victim
from attacktrain.training.methods import METHODS
from attacktrain.training.step import Stepper

ROWS = demo_rows("train", 4)
TAGGED = [(["Greta", "left", "lovely", "Oslo"], ["B-PER", "O", "O", "B-LOC"]), (["good", "Peter"], ["O", "B-PER"])] * 2
TAGS = {"id2label": dict(enumerate(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]))}
SETS = [(text, [["food"], ["food", "music"]][at % 2]) for at, (text, _) in enumerate(ROWS)]
PROMPT = {"prompt": "{text} It was", "label_words": "bad,good"}
# The model and its tokenizer, the rows, the Trainer's keywords and the settings.
CASES = {
    "regression": (lambda: random_bert(num_labels=1), [(t, at / 3) for at, (t, _) in enumerate(ROWS)], {}, {}),
    "pairs": (random_bert, [((text, "a fine film"), label) for text, label in ROWS], {}, {}),
    "multi-label": (lambda: random_bert(problem_type="multi_label_classification"), SETS, {}, {}),
    "tagging": (lambda: random_bert("TokenClassification", **TAGS), TAGGED, {}, {}),
    "tagging-kl": (lambda: random_bert("TokenClassification", **TAGS), TAGGED, {}, {"method": "consistency"}),
    "seq2seq": (lambda: tiny_model("t5"), PAIRS[:4], {}, {}),
    "causal-lm": (lambda: tiny_model("gpt2"), TEXTS[:4], {}, {}),
    "prompted": (lambda: tiny_model("llama"), [(text, at % 2) for at, (text, _) in enumerate(PAIRS[:4])], PROMPT, {}),
    "filter": (random_bert, ROWS, {"attack": "disguise"}, {"positive_class": 1}),
    "cnn": (lambda: ("cnn", None), ROWS, {}, {}),
    "lstm": (lambda: ("lstm", None), ROWS, {}, {"optimizer": "adafactor"}),
    "lora": (random_bert, ROWS, {}, {"lora_rank": 2}),
    **{method: (random_bert, ROWS, {}, {"method": method}) for method in METHODS if method != "freelb++"},
}
# These make strings for their adversarial rows in each step, which only the host can do.
EDIT_STRINGS = {"seq2seq", "causal-lm", "filter"}


@pytest.fixture(params=["fake", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Its name, and a context that lists where the host waits for it."""

    @contextmanager
    def fake_waits():
        fake.reads = found = []
        yield found
        fake.reads = None

    @contextmanager
    def cuda_waits():
        found = []
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield found
            finally:
                torch.cuda.set_sync_debug_mode("default")
        found += [f"{w.filename}:{w.lineno}" for w in caught if "called a synchronizing" in str(w.message)]

    if request.param == "cuda":
        yield "cuda", cuda_waits
    else:
        with on_fake_device() as fake:
            yield "mps", fake_waits


def trainer_of(case, folder, device):
    make, rows, keywords, settings = CASES[case]
    model, tokenizer = make()
    sizes = {"num_epochs": 2, "per_device_train_batch_size": 4, "num_eval_adv_examples": 2, "query_budget": 6}
    sizes |= {"num_test_adv_examples": 2, "baseline": False}
    args = TrainingArgs(output_dir=folder, silent=True, resume=True, device=device, **sizes | settings)
    keywords = {"attack": "synonyms", "tokenizer": tokenizer, "test_dataset": rows} | keywords
    with every_row_is_new():
        return Trainer(model, train_dataset=rows, eval_dataset=rows, training_args=args, **keywords)


@pytest.mark.parametrize("case", CASES)
def test_a_run_stays_on_the_device_never_waits_in_a_step_and_resumes(tmp_path, monkeypatch, device, case):
    (name, watching), step, waits, steps = device, Stepper.step, [], []

    def watched(*arguments):
        with watching() as found:
            steps.append(step(*arguments))
        waits.extend(found)
        return steps[-1]

    monkeypatch.setattr(Stepper, "step", watched)
    first = trainer_of(case, tmp_path, name)
    summary = first.train()
    assert first.network.device.type == name and len(steps) == summary["steps"] >= 2
    assert summary["attacked_rows"] and not any('"errored"' in log.read_text() for log in tmp_path.glob("*.jsonl"))
    # Where a model's own code asks about its mask, only transformers can change that.
    assert case in EDIT_STRINGS or [place for place in waits if "transformers" not in place] == []

    (tmp_path / "summary.json").unlink()
    max(tmp_path.glob("checkpoint-*")).rename(tmp_path / "last-checkpoint")
    resumed = trainer_of(case, tmp_path, name)
    resumed.train()
    assert len(steps) > summary["steps"]
    assert torch.equal(weights_of(resumed.model).cpu(), weights_of(first.model).cpu())
    assert load_victim(tmp_path, device=name).network.device.type == name


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda there: there + torch.ones(2), "on the CPU"),
        (lambda there: there.double(), "float64"),
        (lambda there: there.long().scatter_reduce(0, there.long(), there.long(), "amin"), "of integers"),
        (lambda there: there.mode(), "no mode"),
        (lambda there: there.numpy(), "no array"),
    ],
)
def test_the_fake_device_refuses_what_a_real_one_would(fault, message):
    with on_fake_device(), pytest.raises(AssertionError, match=message):
        fault(torch.ones(2, device="mps") * 1)


def test_the_fake_device_sees_each_wait():
    with on_fake_device() as fake:
        there, fake.reads = torch.ones(2).to("mps") + 1, []
        assert there.sum().item() == 4 and there[there > 0].cpu().tolist() == [2, 2]
    assert len(fake.reads) == 3
