"""Random models so small that a run's time and memory are attacktrain's own."""

from typing import Any

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import BertConfig, BertForSequenceClassification, PreTrainedTokenizerFast

from attacktrain.data import load_examples
from attacktrain.models.networks.builtin import WordCNN, WordTokenizer


def demo_rows(split: str = "train") -> list[tuple[str, int]]:
    return [(text, int(label == "positive")) for text, label in load_examples("demo", split=split)]


def tiny_cnn() -> dict[str, Any]:
    """A plain module whose cost is linear in the words, all of which it sees. As keywords for a Trainer."""
    tokenizer = WordTokenizer.fit([text for text, _ in demo_rows()], max_length=10_000)
    torch.manual_seed(0)
    return {"model": WordCNN(len(tokenizer), 2, embedding_size=16, hidden_size=8), "tokenizer": tokenizer}


def tiny_bert() -> dict[str, Any]:
    """One layer of width 32, with dropout. As keywords for a Trainer."""
    words = ["[PAD]", "[UNK]", "[CLS]", *WordTokenizer.fit([text for text, _ in demo_rows()]).words]
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]")
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(words), max_position_embeddings=128, **sizes)
    return {"model": BertForSequenceClassification(config), "tokenizer": tokenizer}
