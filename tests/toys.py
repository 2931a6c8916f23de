"""A plain module and a small run, for tests of training."""

import json
import zlib

import torch
from stubs import demo_rows
from torch import nn

from attacktrain import Trainer, TrainingArgs


def hashed_ids(texts):
    rows = [[1 + zlib.crc32(word.encode()) % 499 for word in text.lower().split()] for text in texts]
    width = max(1, *map(len, rows))
    return torch.tensor([row + [0] * (width - len(row)) for row in rows])


class Bag(nn.Module):
    def __init__(self, outputs=2, dropout=0.0, seed=0):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.embedding = nn.Embedding(500, 8, padding_idx=0)
            self.hidden = nn.Linear(8, 8)
            self.dropout = nn.Dropout(dropout)
            self.head = nn.Linear(8, outputs)

    def forward(self, ids):
        return self.head(self.dropout(self.hidden(self.embedding(ids).sum(1) / 3).tanh()))


class OwnTrainLoader(Trainer):
    def get_train_dataloader(self, dataset, adv_dataset, batch_size):
        rows = [(*row, False) for row in dataset] + [(*row, True) for row in adv_dataset or []]
        return torch.utils.data.DataLoader(rows[::2], batch_size, shuffle=True)


class OwnTrainingStep(Trainer):
    def training_step(self, model, tokenizer, batch):
        texts, targets, _ = batch
        logits = model(tokenizer(texts))
        return torch.nn.functional.cross_entropy(logits, targets, label_smoothing=0.3), logits.argmax(1), targets


class OwnEvaluateStep(Trainer):
    def evaluate_step(self, model, tokenizer, batch):
        predictions, targets = super().evaluate_step(model, tokenizer, batch)
        return 1 - predictions, targets


def toy_trainer(folder, model=None, kind=Trainer, attack="synonyms", rows=None, held_out=None, keywords=None, **args):
    settings = {
        "num_epochs": 2,
        "per_device_train_batch_size": 8,
        "num_eval_adv_examples": 4,
        "logging_interval_step": 1,
    }
    if held_out is None:  # The shortest run: rows that need no splitting, and no baseline.
        settings["baseline"], keywords = False, {"test_dataset": demo_rows()[-4:], **(keywords or {})}
    return kind(
        Bag() if model is None else model,
        attack=attack,
        train_dataset=demo_rows("train", 32) if rows is None else rows,
        eval_dataset=demo_rows(count=8) if held_out is None else held_out or None,
        training_args=TrainingArgs(output_dir=folder, silent=True, device="cpu", **settings | args),
        **({} if isinstance(model, str) else {"tokenizer": hashed_ids}) | (keywords or {}),
    )


def weights_of(model):
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def trained_weights(folder, **settings):
    trainer = toy_trainer(folder, **settings)
    trainer.train()
    return weights_of(trainer.model)


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def logged(folder, kind):
    return [record for record in lines_of(folder / "metrics.jsonl") if record["kind"] == kind]
