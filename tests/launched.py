"""What test_processes.py runs, alone and under a launcher: python launched.py FOLDER TOKENIZER_FOLDER.

Each process works in a folder of its own, as on machines that share no disk.
"""

import io
import json
import os
import signal
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import torch
from stubs import demo_rows
from toys import Bag, OwnEvaluateStep, OwnTrainingStep, OwnTrainLoader, toy_trainer, weights_of

from attacktrain import Trainer
from attacktrain.attacks.runs import AttackRun
from attacktrain.cli import main

RANK, COUNT = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class OwnOptimizer(Trainer):
    def get_optimizer_and_scheduler(self, model, num_training_steps):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        return optimizer, torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, num_training_steps)


class OwnEvalLoader(Trainer):
    def get_eval_dataloader(self, dataset, batch_size):
        return [(texts, 1 - targets) for texts, targets in super().get_eval_dataloader(dataset, 3)]


HOOKS = (OwnOptimizer, OwnTrainLoader, OwnTrainingStep, OwnEvalLoader, OwnEvaluateStep)
TRAINING = {
    "default": {},
    "rounds": {"method": "plain", "num_train_adv_examples": 0.6},
    "accumulation": {"gradient_accumulation_steps": 2, "attack_every": 2, "num_warmup_steps": 2},
    "freelb": {"method": "freelb", "attack": None},
    "mix": {"method": "plain", "attack": ["synonyms", "deepwordbug"]},
    "filter": {"attack": "disguise", "positive_class": 1},
    "unlabelled": {"unlabelled_dataset": [text for text, _ in demo_rows("train", 40)[25:]]},
    "no labels": {"rows": [text for text, _ in demo_rows("train", 25)], "max_changed": 0.3},
    "bert": {},
    "causal-lm": {"attack": None},
    **{hook.__name__: {"kind": hook, "method": "plain" if hook is OwnTrainLoader else None} for hook in HOOKS},
}
COMMANDS = {
    "attack": ["attack", "--recipe=synonyms", "--output=attack/results.jsonl"],
    "eval": ["eval", "--recipe=synonyms,deepwordbug", "--no-validity", "--output-dir=eval"],
}


def transformer(name, folder):
    """A model without dropout, and its tokenizer."""
    import transformers

    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder, pad_token="<s>")
    if name == "causal-lm":
        model = transformers.GPT2LMHeadModel.from_pretrained(folder, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
        return model, tokenizer
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    settings = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "initializer_range": 0.3}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.BertConfig(
            vocab_size=len(tokenizer), id2label={0: "negative", 1: "positive"}, **sizes, **settings
        )
        return transformers.BertForSequenceClassification(config), tokenizer


def trainer_for(name, **settings):
    """25 rows in global batches of 8, so that the last batch leaves one process without a row."""
    shared = {"model": Bag(seed=RANK), "rows": demo_rows("train", 25), "held_out": demo_rows(count=7)}
    shared |= {"per_device_train_batch_size": 8 // COUNT, "per_device_eval_batch_size": 2, "query_budget": 30}
    shared |= {"query_budget_train": 30} if settings.get("method") == "plain" else {}
    return toy_trainer(name, **shared | settings)


def train_all(gpt_folder):
    weights = {}
    for name, settings in TRAINING.items():
        if name in ("bert", "causal-lm"):
            model, tokenizer = transformer(name, gpt_folder)
            settings = {**settings, "model": model, "keywords": {"tokenizer": tokenizer}}
        if name == "no labels":  # Every process loads the same trained model.
            settings = settings | {"model": Bag()}
        if name == "causal-lm":
            settings |= {"rows": [text for text, _ in demo_rows("train", 25)], "held_out": ["a film", "a good one"]}
        trainer = trainer_for(name, **settings)
        trainer.train()
        weights[name] = {key: weight.tolist() for key, weight in trainer.model.named_parameters()}
    return weights


def run_commands(model_folder):
    """What each command prints, first afresh and then resumed, and the rows that this process attacked."""
    printed, attacked, attack_row = {}, [], AttackRun.attack_row
    AttackRun.attack_row = lambda run, row: attacked.append(row[0]) or attack_row(run, row)
    try:
        for name, command in COMMANDS.items():
            for resume in ([], ["--resume"]):
                with redirect_stdout(io.StringIO()) as out:
                    shared = [f"--model={model_folder}", "-n=13", "-q=40", "--device=cpu", "--json", "--silent"]
                    assert main([*command, *shared, *resume]) == 0
                printed.setdefault(name, []).append(out.getvalue())
    finally:
        AttackRun.attack_row = attack_row
    return {"printed": printed, "attacked": attacked}


def stop_and_resume():
    """With dropout, the weights of an unbroken run and of one that is stopped twice."""

    def run(name, is_time=lambda module: False, **settings):
        trainer = trainer_for(name, model=Bag(dropout=0.3), method="plain", **settings)
        trainer.model.register_forward_pre_hook(
            lambda module, _: signal.raise_signal(signal.SIGTERM) if is_time(module) else None
        )
        with suppress(KeyboardInterrupt):
            trainer.train()
            return weights_of(trainer.model).tolist()
        return "stopped"

    def in_the_round(module):
        saved.append(len(list(Path("stopped").glob("checkpoint-*"))))
        return RANK == 0 and saved[-1] > 1 and not module.training

    saved = []
    return {
        "unbroken": run("unbroken"),
        "in a step": run("stopped", lambda module: RANK == 1 and module.training),
        "in the round": run("stopped", in_the_round, resume=True, max_checkpoints=9),
        "checkpoints seen in the round": saved[-1],
        "resumed": run("stopped", resume=True),
    }


class SecondProcessDies(Trainer):
    def training_step(self, model, tokenizer, batch):
        if RANK == 1:
            raise ZeroDivisionError("the second process's own error")
        return super().training_step(model, tokenizer, batch)


if __name__ == "__main__":
    base = Path(sys.argv[1])
    (base / f"rank-{RANK}").mkdir()
    os.chdir(base / f"rank-{RANK}")
    found = {"weights": train_all(sys.argv[2]), **run_commands(base / "victim"), "stops": stop_and_resume()}
    (base / f"rank-{RANK}.json").write_text(json.dumps(found))
    trainer_for("dies", kind=SecondProcessDies).train()
