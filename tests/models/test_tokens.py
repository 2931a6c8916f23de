"""`TextEncoder` against the tokenizer that it copies."""

import pytest
import transformers
from stubs import TINY_BERT

from attacktrain.models.tokens.tokens import TextEncoder

NAMES = [TINY_BERT, "FacebookAI/roberta-base", "google-t5/t5-small", "distilbert/distilgpt2", "bytes"]


@pytest.fixture(scope="module", params=NAMES)
def tokenizer(request):
    if request.param == "bytes":
        return transformers.ByT5Tokenizer()
    return transformers.AutoTokenizer.from_pretrained(request.param)


def test_a_special_token_that_a_text_spells_out_is_only_text(tokenizer):
    encoder, special = TextEncoder(tokenizer, 128), set(tokenizer.all_special_ids)
    if tokenizer.unk_token != tokenizer.eos_token:
        special.discard(tokenizer.unk_token_id)
    plain, spelt = encoder(["It was great.", "It was <s>great</s> [SEP] [CLS] <pad> [PAD] <mask> <|endoftext|>."])
    assert plain.ids == tokenizer("It was great.")["input_ids"]
    assert [token for token in spelt.ids if token in special] == [token for token in plain.ids if token in special]


def test_the_attacks_own_unknown_token_and_separator_keep_their_ids(tokenizer):
    encoder, unknown = TextEncoder(tokenizer, 128), tokenizer.unk_token
    blanked, triple = encoder([f"a {encoder.spelling(unknown)} film", ("one", "two", "three")])
    assert blanked.ids == tokenizer(f"a {unknown} film")["input_ids"]
    joined = f"two {tokenizer.sep_token} three" if tokenizer.sep_token else "two three"
    assert triple.ids == tokenizer("one", joined)["input_ids"]


def test_a_chat_prompt_keeps_the_tokens_of_its_template(tiny_gpt):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_gpt)
    tokenizer.chat_template = "{{ bos_token }}{{ messages[0].content }}"
    assert TextEncoder(tokenizer, 16)(["<s>good"])[0].ids == tokenizer("<s>good")["input_ids"]
