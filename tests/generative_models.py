"""Tiny random models of each generative family, with a tokenizer small enough to make them quick."""

import copy
from functools import cache

import torch
import transformers as hf
from stubs import every_row_is_new
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from attacktrain import Trainer, TrainingArgs

SUBJECTS = {"a small dog": "ein kleiner Hund", "the happy child": "das frohe Kind", "an old man": "ein alter Mann"}
ACTIONS = {"walks": "geht heute", "sleeps in a big house": "schläft im großen Haus", "eats fast": "isst sehr schnell"}
PAIRS = [(f"{a} {b}", f" {c} {d}") for a, c in SUBJECTS.items() for b, d in ACTIONS.items()]
TEXTS = [source + target for source, target in PAIRS]
SEQ2SEQ, CAUSAL = ("t5", "bart"), ("gpt2", "llama", "reformer")

_BART = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
_SIZES = {
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0},
    "bart": {"d_model": 16, "decoder_start_token_id": 1, "forced_eos_token_id": None, "init_std": 0.3}
    | {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in _BART.items()},
    "gpt2": {"n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3, "pad_token_id": None},
    "llama": {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    | {"initializer_range": 0.3},
    "reformer": {"hidden_size": 16, "feed_forward_size": 16, "attention_head_size": 8, "num_attention_heads": 2}
    | {"attn_layers": ["local", "lsh"], "local_attn_chunk_length": 4, "lsh_attn_chunk_length": 8, "num_buckets": 2}
    | {"axial_pos_shape": [4, 8], "axial_pos_embds_dim": [8, 8], "max_position_embeddings": 32}
    | {"is_decoder": True, "hash_seed": 0, "initializer_range": 0.3},
}
_TEMPLATES = {"t5": "$A </s>", "bart": "<s> $A </s>", "llama": "<s> $A"}


@cache
def _backend(size, corpus):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), ["<pad>", "</s>", "<s>"]
    learner = trainers.BpeTrainer(
        vocab_size=size, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(corpus, learner)
    return backend


def tiny_tokenizer(family, size=340, corpus=tuple(TEXTS)):
    backend = copy.deepcopy(_backend(size, corpus))
    if family in _TEMPLATES:
        backend.post_processor = processors.TemplateProcessing(
            single=_TEMPLATES[family], special_tokens=[("</s>", 1), ("<s>", 2)]
        )
    padding = {} if family == "gpt2" else {"pad_token": "<pad>"}
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="</s>", bos_token="<s>", model_max_length=32, **padding
    )


def tiny_model(family, auto=None, **settings):
    tokenizer = tiny_tokenizer(family)
    ids = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
    config = hf.AutoConfig.for_model(family, **ids | _SIZES[family] | settings)
    auto = auto or (hf.AutoModelForSeq2SeqLM if family in SEQ2SEQ else hf.AutoModelForCausalLM)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return auto.from_config(config).eval(), tokenizer


def tiny_trainer(folder, model, tokenizer=None, rows=PAIRS, attack="synonyms", keywords=None, **args):
    settings = {"num_epochs": 1, "num_clean_epochs": 0, "per_device_train_batch_size": 5, "learning_rate": 1e-2}
    settings |= {"num_eval_adv_examples": 2, "query_budget": 8, "per_device_eval_batch_size": 4, "num_warmup_steps": 0}
    arguments = TrainingArgs(output_dir=folder, silent=True, device="cpu", num_test_adv_examples=2, **settings | args)
    keywords = {"tokenizer": tokenizer, "test_dataset": rows, **(keywords or {})}
    with every_row_is_new():
        return Trainer(model, None, attack, rows, rows, arguments, **keywords)


def own_pass(model, tokenizer, text, target=None):
    """Transformers' own output for one row, its labels, and how many of them have a loss."""
    ids = tokenizer(text)["input_ids"]
    if model.config.is_encoder_decoder:
        labels = tokenizer(text_target=target)["input_ids"]
        count = len(labels)
    elif target is None:
        labels, count = ids, len(ids) - 1
    else:
        completion = [*tokenizer(target, add_special_tokens=False)["input_ids"], tokenizer.eos_token_id]
        ids, labels, count = ids + completion, [-100] * len(ids) + completion, len(completion)
    ids, labels = torch.tensor([ids]), torch.tensor([labels])
    return model(input_ids=ids, attention_mask=torch.ones_like(ids), labels=labels), labels[0], count
