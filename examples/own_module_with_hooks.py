"""Harden a plain nn.Module, with an optimizer of your own."""

import zlib

import torch
from torch import nn

from attacktrain import Trainer, TrainingArgs
from attacktrain.data import load_examples


def tokenizer(texts):
    rows = [torch.tensor([1 + zlib.crc32(word.encode()) % 4999 for word in text.lower().split()]) for text in texts]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True).long()


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(5000, 32, padding_idx=0)
        self.head = nn.Linear(32, 2)

    def forward(self, ids):
        return self.head(self.embedding(ids).sum(1))


class AdagradTrainer(Trainer):
    def get_optimizer_and_scheduler(self, model, num_training_steps):
        return torch.optim.Adagrad(model.parameters(), lr=0.1), None


rows = load_examples("demo", split="train").sample(300)
args = TrainingArgs(num_epochs=2, output_dir="runs/own-module")
summary = AdagradTrainer(BagOfWords(), None, "synonyms", rows, training_args=args, tokenizer=tokenizer).train()
print(f"clean {summary['clean_accuracy']:.2f}, robust {summary['robust_accuracy']:.2f}")
