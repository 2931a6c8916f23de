import copy
from functools import cache

import pytest
import torch
import transformers as hf
from peft import LoraConfig, get_peft_model

from attacktrain.errors import UsageError
from attacktrain.models.vocabulary import check_vocabulary, replace_vocabulary, trim_vocabulary

CORPUS = ["A wonderful film, beautifully photographed.", "Zwei Männer überqueren die Straße!", "I hated it 1000 times"]
BERT = "google/bert_uncased_L-2_H-128_A-2"
ENCODER = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
BART = {f"{side}_{name}": 1 for side in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")}
T5 = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1, "decoder_start_token_id": 0}
FAMILIES = {
    "bert": (BERT, hf.AutoModelForMaskedLM, ENCODER),
    "gpt2": ("distilbert/distilgpt2", hf.AutoModelForCausalLM, {"n_embd": 8, "n_layer": 1, "n_head": 1}),
    "t5": ("google-t5/t5-small", hf.AutoModelForSeq2SeqLM, T5),
    "bart": (
        "distilbert/distilroberta-base",
        hf.AutoModelForSeq2SeqLM,
        {"d_model": 8, "scale_embedding": True, **BART},
    ),
    "roberta": (
        "distilbert/distilroberta-base",
        hf.AutoModelForMaskedLM,
        {**ENCODER, "vocab_size": 50265, "type_vocab_size": 1},
    ),
}


@cache
def real_tokenizer(name):
    return hf.AutoTokenizer.from_pretrained(name)


def build(family, **settings):
    name, auto, sizes = FAMILIES[family]
    torch.manual_seed(0)
    model = auto.from_config(hf.AutoConfig.for_model(family, **sizes, **settings)).eval()
    for key, tensor in model.state_dict().items():
        if key.endswith("bias"):
            tensor.normal_()  # zeros would hide a bias cut in the wrong place
    return model, real_tokenizer(name)


@cache
def small_tokenizer(family):
    return real_tokenizer(FAMILIES[family][0]).train_new_from_iterator([*CORPUS, "a filmfilm"] * 3, 400)


def run(model, tokenizer, text):
    inputs = tokenizer(text, return_tensors="pt")
    return model(**inputs, labels=inputs["input_ids"])


def reopened(model, tokenizer, family, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return FAMILIES[family][1].from_pretrained(folder), hf.AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize(
    ("family", "tied"), [*((family, True) for family in FAMILIES), ("t5", False), ("bert", False), ("bart", False)]
)
def test_a_trimmed_model_keeps_its_logits_and_reopens(family, tied, tmp_path):
    model, tokenizer = build(family, tie_word_embeddings=tied)
    if family == "t5" and not tied:
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    trimmed, small = trim_vocabulary(model, tokenizer, iter(CORPUS))
    assert len(small) < len(tokenizer) / 10
    assert (trimmed.get_output_embeddings().weight is trimmed.get_input_embeddings().weight) == tied
    kept = tokenizer.convert_tokens_to_ids(small.convert_ids_to_tokens(list(range(len(small)))))
    for pair in [(trimmed, small), reopened(trimmed, small, family, tmp_path)]:
        check_vocabulary(*pair)
        for text in CORPUS:
            torch.testing.assert_close(run(*pair, text).logits, run(model, tokenizer, text).logits[..., kept])
        unseen = "quixotic zebras jump"
        assert pair[1].decode(pair[1](unseen)["input_ids"], skip_special_tokens=True) == unseen
    with pytest.raises(UsageError, match=f"{len(small)} embedding rows"):
        check_vocabulary(trimmed, tokenizer)


def test_trimming_keeps_generation_settings_and_the_lexicons_words():
    class Lexicon:
        def neighbours(self, word):
            return ["terrific"] if word == "wonderful" else []

    model, tokenizer = build("gpt2")
    model.generation_config.bad_words_ids = [tokenizer.encode(" dreadful rubbish")]
    model.generation_config.suppress_tokens = tokenizer.encode(" awful")
    trimmed, small = trim_vocabulary(model, tokenizer, [((CORPUS[0], CORPUS[1]), 1)], lexicon=Lexicon())
    assert small.tokenize("a terrific film") == tokenizer.tokenize("a terrific film")
    assert small.tokenize(" superb") != tokenizer.tokenize(" superb")
    settings = trimmed.generation_config
    assert small.decode(settings.bad_words_ids[0] + settings.suppress_tokens) == " dreadful rubbish awful"
    assert settings.eos_token_id == trimmed.config.eos_token_id == small.eos_token_id == len(small) - 1


def test_mismatches_are_named():
    model, tokenizer = build("bert")
    (first, _), (_, other) = (trim_vocabulary(model, tokenizer, [word]) for word in ("good", "bad"))
    with pytest.raises(UsageError, match="other ones"):
        check_vocabulary(first, other)
    with pytest.raises(UsageError, match="only the tokenizer was trimmed"):
        check_vocabulary(model, other)
    with pytest.raises(UsageError, match="pad_token_id is 1, but the tokenizer's is 0"):
        check_vocabulary(build("roberta")[0], tokenizer)
    with pytest.raises(UsageError, match="no texts"):
        trim_vocabulary(model, tokenizer, [])
    model.resize_token_embeddings(len(other))
    check_vocabulary(model, other)


@pytest.mark.parametrize(
    ("family", "donor"), [("bert", "bert"), ("gpt2", "gpt2"), ("t5", "bert"), ("bart", "t5"), ("roberta", "bert")]
)
def test_a_replaced_vocabulary_copies_rows_trains_and_reopens(family, donor, tmp_path):
    model, tokenizer = build(family)
    before = copy.deepcopy(model.state_dict())
    replaced, new = replace_vocabulary(model, tokenizer, small_tokenizer(donor))
    old_table, table = model.get_input_embeddings().weight, replaced.get_input_embeddings().weight
    assert torch.equal(table[new.convert_tokens_to_ids("a")], old_table[tokenizer.convert_tokens_to_ids("a")])
    (word,) = new.encode(" filmfilm", add_special_tokens=False) if donor != "t5" else (None,)
    if word is not None:
        torch.testing.assert_close(
            table[word], old_table[tokenizer.encode(" filmfilm", add_special_tokens=False)].mean(0)
        )
    again = reopened(replaced, new, family, tmp_path)
    check_vocabulary(*again)
    assert again[0].config.attacktrain_new_embeddings
    assert torch.equal(run(*again, CORPUS[0]).logits, run(replaced, new, CORPUS[0]).logits)
    run(replaced, new, CORPUS[0]).loss.backward()
    torch.optim.SGD(replaced.parameters(), 1.0).step()
    assert table.is_leaf and table.grad.any()
    assert all(torch.equal(tensor, before[key]) for key, tensor in model.state_dict().items())


def test_roberta_keeps_its_positions_when_the_pad_id_moves():
    model, tokenizer = build("roberta")
    replaced, new = replace_vocabulary(model, tokenizer, small_tokenizer("bert"))
    assert (tokenizer.pad_token_id, new.pad_token_id) == (1, 0)
    old_ids = tokenizer.convert_tokens_to_ids(["<s>", "a", ",", "</s>"])
    new_ids = new.convert_tokens_to_ids(["[CLS]", "a", ",", "[SEP]"])
    assert torch.equal(replaced.roberta(torch.tensor([new_ids]))[0], model.roberta(torch.tensor([old_ids]))[0])
    assert "token_type_ids" not in new("a", "b")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("targets", [["c_attn"], ["wte", "lm_head"]])
def test_an_adapter_may_come_before_or_after(targets):
    model, tokenizer = build("gpt2")

    def adapt(base):
        return get_peft_model(base, LoraConfig(r=2, target_modules=targets, task_type="CAUSAL_LM")).eval()

    after, new = replace_vocabulary(model, tokenizer, small_tokenizer("gpt2"))
    before, _ = replace_vocabulary(adapt(model), tokenizer, new)
    torch.testing.assert_close(run(before, new, CORPUS[0]).logits, run(adapt(after), new, CORPUS[0]).logits)
    run(before, new, CORPUS[0]).loss.backward()
    assert {"lora" in name for name, weight in before.named_parameters() if weight.grad is not None} == {True}
