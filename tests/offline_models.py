"""Small random BERTs whose vocabulary is the demo set's, so that they need no download."""

from collections import Counter
from functools import cache
from string import ascii_lowercase

import torch
import transformers
from stubs import demo_rows, words_of


@cache
def _vocabulary():
    counts = Counter(word for text, _ in demo_rows("train") for word in words_of(text.replace("'", " ")))
    letters = [*ascii_lowercase, *(f"##{letter}" for letter in ascii_lowercase), *".,!?'-"]
    return list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *sorted(counts)]))


def random_bert(head="SequenceClassification", **settings):
    """A model and its tokenizer."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(_vocabulary()), **sizes | {"initializer_range": 0.2} | settings)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = getattr(transformers, f"BertFor{head}")(config)
    return model, transformers.BertTokenizer(vocab={word: at for at, word in enumerate(_vocabulary())})


def saved_bert(folder, head="SequenceClassification", **settings):
    for part in random_bert(head, **settings):
        part.save_pretrained(folder)
    return str(folder)
