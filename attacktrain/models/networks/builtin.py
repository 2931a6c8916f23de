"""The built-in `lstm` and `cnn`: small models that learn their word embeddings from the training data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import regex
import torch
from torch import nn

from attacktrain.models.batching import pad

__all__ = ["WordCNN", "WordLSTM", "WordTokenizer"]

PAD, UNKNOWN = 0, 1
_TOKEN = regex.compile(r"\w+|[^\w\s]")


class WordTokenizer:
    """Lower-cased words and punctuation marks. Id 0 is padding and id 1 any unknown word.

    Args:
        words: The vocabulary, from id 2 on.
        max_length: Longer texts are cut.
    """

    field_separator = " ¶ "

    def __init__(self, words: Sequence[str], max_length: int = 256) -> None:
        self.words = list(words)
        self.max_length = max_length
        self._ids = {word: index for index, word in enumerate(self.words, start=2)}

    @classmethod
    def fit(cls, texts: Iterable[str], max_length: int = 256, max_words: int = 50_000) -> WordTokenizer:
        counts = Counter(token for text in texts for token in _TOKEN.findall(text.lower()))
        # Words seen once are left out of a large corpus, so that the unknown word's embedding is trained too.
        least = 2 if len(counts) > 5000 else 1
        return cls([word for word, count in counts.most_common(max_words) if count >= least], max_length)

    def __len__(self) -> int:
        return len(self.words) + 2

    def __call__(self, texts: Sequence[str]) -> list[list[int]]:
        rows = [[self._ids.get(t, UNKNOWN) for t in _TOKEN.findall(text.lower())[: self.max_length]] for text in texts]
        return rows if len(rows) == 1 and rows[0] else pad(rows, PAD, torch.device("cpu")).tolist()

    def to_dict(self) -> dict[str, Any]:
        return {"words": self.words, "max_length": self.max_length}


class WordModel(nn.Module):
    """Embeds, extracts a feature vector at each position, and takes each feature's maximum over the real tokens."""

    kind: str

    def __init__(
        self, vocabulary_size: int, num_outputs: int, embedding_size: int = 128, hidden_size: int = 100
    ) -> None:
        super().__init__()
        self.architecture = {
            "kind": self.kind,
            "vocabulary_size": vocabulary_size,
            "num_outputs": num_outputs,
            "embedding_size": embedding_size,
            "hidden_size": hidden_size,
        }
        self.embedding = nn.Embedding(vocabulary_size, embedding_size, padding_idx=PAD)
        with torch.no_grad():
            self.embedding.weight.mul_(0.1)
        self.dropout = nn.Dropout(0.4)
        self.head = nn.Linear(self._build(embedding_size, hidden_size), num_outputs)

    def _build(self, embedding_size: int, hidden_size: int) -> int:
        raise NotImplementedError

    def _features(self, embedded: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        lengths = (ids != PAD).sum(1).clamp(min=1)
        padding = (torch.arange(ids.shape[1], device=ids.device) >= lengths[:, None])[..., None]
        features = self._features(self.dropout(self.embedding(ids)).masked_fill(padding, 0), lengths)
        return self.head(self.dropout(features.masked_fill(padding, -torch.inf).amax(1)))


class WordLSTM(WordModel):
    """An LSTM over word vectors, which `--model lstm` trains from nothing.

    Args:
        vocabulary_size: The number of ids.
        num_outputs: The number of classes, or 1 for a score.
        embedding_size: The width of a word's vector.
        hidden_size: The width of the hidden layer.
    """

    kind = "lstm"

    def _build(self, embedding_size: int, hidden_size: int) -> int:
        self.rightward = nn.LSTM(embedding_size, hidden_size, batch_first=True)
        self.leftward = nn.LSTM(embedding_size, hidden_size, batch_first=True)
        return 2 * hidden_size

    def _features(self, embedded: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        # Reversing each row within its length keeps padding last in both directions. Packed sequences would too,
        # but they leave the CPU's fused kernel.
        positions = torch.arange(embedded.shape[1], device=embedded.device)
        mirrored = (lengths[:, None] - 1 - positions).clamp(min=0)[..., None].expand_as(embedded)
        return torch.cat([self.rightward(embedded)[0], self.leftward(embedded.gather(1, mirrored))[0]], dim=-1)


class WordCNN(WordModel):
    """Convolutions over word vectors, which `--model cnn` trains from nothing.

    Args:
        vocabulary_size: The number of ids.
        num_outputs: The number of classes, or 1 for a score.
        embedding_size: The width of a word's vector.
        hidden_size: Filters of each width.
    """

    kind = "cnn"

    def _build(self, embedding_size: int, hidden_size: int) -> int:
        widths = (1, 3, 5)
        self.filters = nn.ModuleList(nn.Conv1d(embedding_size, hidden_size, w, padding=w // 2) for w in widths)
        return len(widths) * hidden_size

    def _features(self, embedded: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        channels = embedded.transpose(1, 2)
        return torch.cat([convolve(channels) for convolve in self.filters], dim=1).relu().transpose(1, 2)


BUILT_IN: dict[str, type[WordModel]] = {"lstm": WordLSTM, "cnn": WordCNN}
