"""Makes the fixtures of a new format version: python tests/stored.py tests/fixtures/v3. Old ones are never remade.

The model, the attack, the optimizer and the data order are all defined here, so that no default decides them.
"""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn

from attacktrain import Attack, AttackArgs, Attacker, Augmenter, Trainer, TrainingArgs, load_weights, save_model
from attacktrain.attacks import Search, WordSwap
from attacktrain.attacks.goals import Untargeted
from attacktrain.models.networks.builtin import WordCNN, WordTokenizer
from attacktrain.models.networks.plain import PlainNetwork
from attacktrain.recipes.augmenters import augment_file, files

WORDS = ["good", "bad", "film", "plot", "fine", "poor"]
ROWS = [("good film", "yes"), ("bad film", "no"), ("good plot", "yes"), ("bad plot", "no")]


def tokenize(texts):
    rows = [[1 + WORDS.index(word) if word in WORDS else 7 for word in text.split()] for text in texts]
    return [row + [0] * (max(map(len, rows)) - len(row)) for row in rows]


class Toy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(8, 2, padding_idx=0)
        self.embedding.weight.data = torch.tensor([0, 1, -1, 0.1, -0.1, -2, 2, 0])[:, None] * torch.tensor([-1, 1])

    def forward(self, ids):
        return self.embedding(ids).sum(1)


class Milder(WordSwap):
    def replacements(self, word, rng):
        return {"good": ["fine"], "bad": ["poor"]}.get(word, [])


class OneEdit(Search):
    async def search(self, first, probe):
        await probe.score(await probe.candidates(first.text))


ATTACK = Attack(Untargeted(), [], Milder(), OneEdit(), name="milder")


class Fixed(Trainer):
    def get_optimizer_and_scheduler(self, model, num_training_steps):
        optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
        return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 / (1 + step))

    def get_train_dataloader(self, dataset, adv_dataset, batch_size):
        rows = [(*row, False) for row in dataset] + [(*row, True) for row in adv_dataset or []]
        return torch.utils.data.DataLoader(rows, batch_size)


def trainer(args):
    return Fixed(Toy(), attack=ATTACK, train_dataset=ROWS, eval_dataset=ROWS, training_args=args, tokenizer=tokenize)


def unusual_trainer(kind, args):
    """For the runs in fixtures/unusual-v1, whose models are set up otherwise since format 2."""
    if kind == "wrapped":
        return Fixed(nn.DataParallel(Toy()), None, ATTACK, ROWS, ROWS, args, tokenizer=tokenize)
    return Fixed("one-output", "classification", ATTACK, ROWS, ROWS, args)


def regression_trainer(args):
    """For fixtures/regression-v2. An edit moves a score by 3: past the margin of 1 then, and within today's 8.4."""
    model = Toy()
    model.embedding = nn.Embedding.from_pretrained(torch.tensor([0.0, 1, -1, 20, -20, -2, 2, 0])[:, None], False)
    rows = [(text, score) for (text, _), score in zip(ROWS, [21.1, 19.1, -19.1, -21.1])]
    return Fixed(model, "regression", ATTACK, rows, rows, args, tokenizer=tokenize)


def stored_args(folder):
    stored = json.loads(Path(folder, "training_args.json").read_text())
    known = {part.name: stored[part.name] for part in fields(TrainingArgs) if part.name in stored}
    return TrainingArgs(**known | {"output_dir": folder, "resume": True})


def attacker(output, resume):
    args = AttackArgs(output=output, resume=resume, precision="fp32", random_seed=1, silent=True)
    return Attacker(ATTACK, ROWS, args, model=load_weights(Toy(), "finished"), tokenizer=tokenize)


def augment(resume):
    augmenter = Augmenter(Milder(), [], 0.5, 1, random_seed=1)
    return augment_file(augmenter, ROWS, "augmented.csv", resume=resume, silent=True)


def make():
    settings = {"num_epochs": 2, "method": "plain", "per_device_train_batch_size": 2, "max_checkpoints": 1}
    settings |= {"label_guard": False, "device": "cpu", "silent": True}
    trainer(TrainingArgs(output_dir="finished", **settings)).train()
    stopped, passes = trainer(TrainingArgs(output_dir="stopped", **settings)), []

    def stop_in_step_3(module, _):
        passes.extend([1] * module.training)
        if len(passes) == 3:
            signal.raise_signal(signal.SIGTERM)

    stopped.model.register_forward_pre_hook(stop_in_step_3)
    with suppress(KeyboardInterrupt):
        stopped.train()
    for name in ("results.jsonl", "results.csv"):
        attacker(name, resume=False).attack_dataset()
    two_rows = patch.object(Augmenter, "stream", side_effect=[iter([["fine film"], ["poor film"]]), KeyboardInterrupt])
    with suppress(KeyboardInterrupt), patch.object(files, "CHUNK_ROWS", 2), two_rows:
        augment(resume=False)
    torch.manual_seed(0)
    cnn = PlainNetwork(WordCNN(8, 2, embedding_size=2, hidden_size=2).eval(), WordTokenizer(WORDS))
    cnn.label_names, cnn.task = ["no", "yes"], "classification"
    save_model(cnn, Path("built_in"))
    Path("built_in/logits.json").write_text(json.dumps(cnn.logits(cnn.tokenize(["good film", "a bad plot"])).tolist()))
    for pattern in (".*lock", "report.html", "README.md", "finished/*.jsonl"):
        for path in Path().rglob(pattern):
            path.unlink()
    shutil.rmtree("stopped/best_model")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    make()
