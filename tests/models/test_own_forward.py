"""Models as people have them are scored as their own forward pass scores them."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from stubs import TINY_BERT, demo_rows
from toys import Bag, OwnTrainingStep, hashed_ids, toy_trainer

from attacktrain import AttackArgs, Attacker, Trainer, UsageError, build_attack, load_victim
from attacktrain.attacks.searches import ExhaustiveSearch
from attacktrain.models.folding import fold_characters
from attacktrain.models.prompt import Prompt

TEXTS = ["a warm film", "a dull and long story"]
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
ASKED = {"prompt": "Good? {text}", "label_words": "the,a"}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def bert(kind=transformers.BertForSequenceClassification, **settings):
    config = transformers.BertConfig(**SIZES, initializer_range=0.5, **settings)
    return kind(config).eval(), transformers.AutoTokenizer.from_pretrained(TINY_BERT)


def ending_in(end):
    class Ending(Bag):
        def forward(self, ids):
            return end(super().forward(ids))

    return Ending(3)


@pytest.mark.parametrize(
    "end",
    [
        lambda logits: logits.softmax(-1),
        lambda logits: logits.log_softmax(-1).exp(),
        lambda logits: {"loss": None, "scores": logits},
        lambda logits: {"out": logits},
        lambda logits: (None, logits.argmax(1), logits),
    ],
    ids=range(5),
)
def test_any_shape_of_output_gives_the_same_probabilities(end):
    found = torch.tensor(load_victim(ending_in(end), hashed_ids).logits(TEXTS)).softmax(1)
    np.testing.assert_allclose(found, Bag(3)(hashed_ids(TEXTS)).softmax(1).detach(), atol=1e-5)


def test_a_sigmoid_for_each_label_is_taken_once():
    found = load_victim(ending_in(torch.sigmoid), hashed_ids, task="multi-label").logits(TEXTS)
    np.testing.assert_allclose(found, Bag(3)(hashed_ids(TEXTS)).detach(), atol=1e-4)


def test_an_output_with_no_clear_scores_is_refused():
    with pytest.raises(UsageError, match="under 'logits'"):
        load_victim(ending_in(lambda logits: {"a": logits, "b": -logits}), hashed_ids)


def test_a_subclass_that_gives_probabilities_and_a_tokenizer_that_does_more():
    class Softmaxed(transformers.BertForSequenceClassification):
        def forward(self, input_ids, attention_mask):
            return super().forward(input_ids, attention_mask).logits.softmax(-1)

    model, plain = bert(Softmaxed)

    class Masking(type(plain)):
        def __call__(self, texts, **options):
            return super().__call__([text.replace("@", "user ") for text in texts], **options)

    tokenizer = Masking.from_pretrained(TINY_BERT)
    ids = tokenizer(["@ann is good"], return_tensors="pt")
    found = np.exp(load_victim(model, tokenizer).logits(["@ann is good"]))
    np.testing.assert_allclose(found, model(ids.input_ids, ids.attention_mask).detach(), atol=1e-5)


@pytest.mark.parametrize("kind", [Trainer, OwnTrainingStep])
def test_batch_norm_trains_through_a_last_batch_of_one(tmp_path, kind):
    model = Bag()
    model.dropout = torch.nn.BatchNorm1d(8)
    toy_trainer(tmp_path, model, kind, attack=None, rows=demo_rows("train", 17), num_epochs=1).train()
    assert model.dropout.num_batches_tracked == 2


def test_names_are_found_in_either_map():
    model, tokenizer = bert()
    model.config.label2id = {"spam": 1, "ham": 0}
    assert load_victim(model, tokenizer).label_names == ["ham", "spam"]
    module = Bag()
    module.id2label = {"1": "yes", "0": "no"}
    assert load_victim(module, hashed_ids).label_names == ["no", "yes"]


@pytest.mark.parametrize(("file", "kind"), [("model.onnx", "ONNX"), ("model.gguf", "GGUF")])
def test_another_runtimes_weights_are_named_as_such(tmp_path, file, kind):
    transformers.BertConfig(**SIZES).save_pretrained(tmp_path)
    (tmp_path / file).write_bytes(b"\x08")
    for name in (tmp_path, tmp_path / file):
        with pytest.raises(UsageError, match=f"in {kind} format"):
            load_victim(name)


@pytest.mark.parametrize(("limit", "is_proved"), [(32, True), (4, False)])
def test_a_text_that_is_cut_is_never_proved(limit, is_proved):
    model, tokenizer = bert()
    model.classifier.bias.data[1] = 100
    attack, args = (
        replace(build_attack("synonyms"), search=ExhaustiveSearch()),
        AttackArgs(silent=True, precision="fp32"),
    )
    attacker = Attacker(attack, [("a good film", 1)], args, model=model, tokenizer=tokenizer, max_length=limit)
    assert (attacker.attack_dataset()[0].stop_reason == "proved") == is_proved


@pytest.mark.parametrize("place", ["Oslo", "Denholt"])
def test_words_that_folding_joins_share_their_tag(place):
    model, tokenizer = bert(transformers.BertForTokenClassification, id2label={0: "O", 1: "B-LOC", 2: "I-LOC"})
    model.classifier.bias.data[1] = 100
    plain, parted = load_victim(model, fold_characters(tokenizer)).exact_scores(
        [f"see {name} today" for name in (place, " ".join(place))]
    )
    assert [entity[:2] for entity in parted.entities] == [(0, 1), (1, 1 + len(place)), (1 + len(place), 2 + len(place))]
    np.testing.assert_allclose(parted.log_probabilities[[0, 1, -1]], plain.log_probabilities, atol=1e-4)


def own_scores(model, tokenizer, string, words):
    ids = tokenizer(string, add_special_tokens=False, return_tensors="pt").input_ids
    found = model.eval()(input_ids=ids).logits[0, -1].log_softmax(0)
    return [found[tokenizer.convert_tokens_to_ids(word)].item() for word in words]


def llama(kind=transformers.LlamaForCausalLM):
    return kind(
        transformers.LlamaConfig(vocab_size=900, bos_token_id=0, eos_token_id=0, initializer_range=0.3, **SIZES)
    )


USER = "{% for m in messages %}{% if m.role == 'user' %}Q: {{ m.content }} A:{% else %}"
TEMPLATES = {
    USER + " {{ m.content }}<s>{% endif %}{% endfor %}": ("Q: Good? a warm film A:", ["Ġthe", "Ġa"]),
    USER + "[final]{{ m.content }}{% endif %}{% endfor %}": ("Q: Good? a warm film A:[final]", ["the", "a"]),
    USER + "{{ m.content }}{% endif %}{% endfor %}{{ '<think>' if add_generation_prompt }}": (
        "Q: Good? a warm film A:<think>\n</think>\n\n",
        ["the", "a"],
    ),
    "Q: {% for p in messages[0].content if p.type == 'text' %}{{ p.text }}{% endfor %}!": (
        "Q: Good? a warm film!",
        ["the", "a"],
    ),
}


@pytest.mark.parametrize("template", TEMPLATES, ids=["space", "channel", "think", "parts"])
def test_a_label_word_is_scored_where_the_reply_begins(tiny_gpt, template):
    model, tokenizer = llama(), transformers.AutoTokenizer.from_pretrained(tiny_gpt, chat_template=template)
    string, words = TEMPLATES[template]
    network = load_victim(model, tokenizer, **ASKED).network
    assert tokenizer.decode(network.encode(TEXTS)[0].ids) == string
    first = [tokenizer.convert_ids_to_tokens(network._label_ids(word)) for word in ("the", "a")]
    assert ["".join(pieces) for pieces in first] == words
    found = load_victim(network).logits(TEXTS)[0, 1]
    assert found == pytest.approx(own_scores(model, tokenizer, string, words[1:])[0], abs=1e-4)


def test_a_template_that_drops_the_prompt_is_refused_and_a_stored_prompt_reads_as_it_did(tiny_gpt):
    model, tokenizer = llama(), transformers.AutoTokenizer.from_pretrained(tiny_gpt, chat_template="Q:")
    with pytest.raises(UsageError, match="chat template"):
        load_victim(model, tokenizer, **ASKED)
    tokenizer.chat_template = next(iter(TEMPLATES))
    model.config.attacktrain_prompt = json.loads(json.dumps(Prompt("{text}", ("I", "a"), None, 1).to_dict()))
    expected = own_scores(model, tokenizer, "Q: a warm film A:", ["I", "a"])
    assert load_victim(model, tokenizer).logits(TEXTS)[0] == pytest.approx(expected, abs=1e-4)


def test_a_head_that_defeats_the_shortcut_gets_the_whole_pass(tiny_gpt):
    class Mixing(transformers.LlamaForCausalLM):
        def forward(self, input_ids, **_):
            output = super().forward(input_ids)
            output.logits = output.logits.cumsum(1)
            return output

    model, tokenizer = llama(Mixing), transformers.AutoTokenizer.from_pretrained(tiny_gpt)
    expected = [own_scores(model, tokenizer, f"Good? {text}", ["Ġthe", "Ġa"]) for text in TEXTS]
    np.testing.assert_allclose(load_victim(model, tokenizer, **ASKED).logits(TEXTS), expected, atol=1e-4)
    ids = torch.tensor([[*tokenizer("a warm film").input_ids, tokenizer.eos_token_id]])
    start = len(tokenizer("a warm").input_ids)
    loss = torch.nn.functional.cross_entropy(model(ids).logits[0, start - 1 : -1], ids[0, start:]).item()
    assert load_victim(model, tokenizer).exact_scores([("a warm", " film")])[0] == pytest.approx(loss, abs=1e-4)


@pytest.mark.parametrize("family", ["Gemma3", "Llava"])
def test_a_multimodal_checkpoint_takes_a_prompt(tiny_gpt, tmp_path, family):
    text = {"vocab_size": 900, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 77, **SIZES}
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config={"image_size": 28, "patch_size": 14, **SIZES}, mm_tokens_per_image=4
    )
    model = getattr(transformers, f"{family}ForConditionalGeneration")(config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_gpt)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    victim = load_victim(tmp_path, device="cpu", **ASKED)
    expected = own_scores(model, tokenizer, "Good? a warm film", ["Ġthe", "Ġa"])
    assert victim.logits(TEXTS)[0] == pytest.approx(expected, abs=1e-4) and victim.max_length == 77
