import json

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from stubs import TINY_BERT
from torch import nn
from toys import Bag, hashed_ids

from attacktrain import AttackArgs, Attacker, UsageError, load_victim, load_weights, save_model
from attacktrain.models import WordLSTM, WordTokenizer, load_network
from attacktrain.models.precision import half_precision
from attacktrain.models.store.loading import as_network, new_network
from attacktrain.models.store.sources import Source

TEXTS = ["a good film", "the plot is dull from its first scene to its last"]


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(TINY_BERT)


def bert(kind="ForSequenceClassification", **settings):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return getattr(transformers, f"Bert{kind}")(
            transformers.BertConfig(**sizes, initializer_range=0.5, **settings)
        ).eval()


@pytest.fixture
def saved(tmp_path, tokenizer):
    def saved(model, rename=None, name="model"):
        model.save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)
        if rename:
            weights = {rename(key): value for key, value in model.state_dict().items() if rename(key)}
            save_file(weights, tmp_path / name / "model.safetensors", {"format": "pt"})
        return str(tmp_path / name)

    return saved


def logits(network):
    network.module.eval()
    return network.logits(network.tokenize(TEXTS)).detach()


def own_logits(model, tokenizer):
    return model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.detach()


@pytest.mark.parametrize(
    "start", ["module.bert.", "_orig_mod.bert.", "module._orig_mod.bert.", "model.bert.", "bert._orig_mod."]
)
def test_a_wrappers_prefix_comes_off_and_stays_off(saved, tokenizer, tmp_path, start):
    model, outer = bert(), start.partition("bert.")[0]
    folder = saved(model, lambda key: key.replace("bert.", start) if key.startswith("bert.") else outer + key)
    for network in (load_network(folder), new_network(folder, "classification", ["0", "1"], [])):
        torch.testing.assert_close(logits(network), own_logits(model, tokenizer))
    save_model(network, tmp_path / "again")
    assert load_file(tmp_path / "again/model.safetensors").keys() == model.state_dict().keys()


def test_a_body_that_would_be_random_in_part_is_refused_for_training_too(saved):
    folder = saved(bert(), lambda key: key.replace("encoder.layer", "blocks"))
    with pytest.raises(UsageError, match=r"random in part.*bert\.encoder\.layer\.0.*bert\.blocks\.0"):
        new_network(folder, "classification", ["a", "b"], [])


def test_stored_weights_that_go_unused_are_mentioned(saved):
    model = bert()
    model.gate = nn.Linear(8, 8)
    assert "gate.weight" in Attacker("pruthi", [("film", 1)], model=saved(model)).summary()["warnings"][0]


def test_a_class_of_its_own_is_not_scored_without_its_further_weights(saved):
    model = type("Gated", (transformers.BertForSequenceClassification,), {})(bert().config)
    model.loss_fct = nn.CrossEntropyLoss(torch.ones(2))
    load_victim(saved(model, name="weighted"))
    model.gate = nn.Linear(8, 8)
    with pytest.raises(UsageError, match=r"a class of its own.*gate\.weight"):
        load_victim(saved(model))


def test_a_tagger_is_no_classifier_and_the_advised_training_gives_it_a_new_head(saved, tokenizer):
    tagger = bert("ForTokenClassification")
    for arguments in ((saved(tagger),), (tagger, tokenizer)):
        with pytest.raises(UsageError, match="has a tagging head"):
            load_victim(*arguments, task="classification")
    with pytest.raises(UsageError, match="no head that scores a text"):
        load_victim(tagger.bert, tokenizer)
    model = new_network(saved(tagger), "classification", ["a", "b"], []).module
    assert torch.equal(model.bert.embeddings.LayerNorm.weight, tagger.bert.embeddings.LayerNorm.weight)
    assert not torch.allclose(model.classifier.weight, tagger.classifier.weight)


def test_a_setfit_folder_is_named_as_such(saved, tmp_path, caplog):
    folder = saved(bert("Model"))
    (tmp_path / "model/model_head.pkl").touch()
    with pytest.raises(UsageError, match=r"SetFit model.*predict_proba"):
        load_victim(folder)
    new_network(folder, "classification", ["a", "b"], [])
    assert "trained head" in caplog.text


@pytest.mark.parametrize(("classes", "task"), [(2, None), (3, None), (3, "classification")])
def test_an_adapter_folder_gives_what_peft_gives(saved, tokenizer, tmp_path, classes, task):
    base = transformers.BertForSequenceClassification.from_pretrained(saved(bert("Model")), num_labels=classes)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", r=2, init_lora_weights=False)).eval()
    model.save_pretrained(tmp_path / "adapter")
    torch.testing.assert_close(logits(load_network(tmp_path / "adapter", task)), own_logits(model, tokenizer))
    (tmp_path / "model").rename(tmp_path / "moved")
    with pytest.raises(UsageError, match="base of the adapter"):
        load_network(tmp_path / "adapter", task)


def test_an_adapter_without_its_head_is_untrained(saved, tmp_path):
    base = transformers.BertForSequenceClassification.from_pretrained(saved(bert("Model")))
    peft.get_peft_model(base, peft.LoraConfig(r=2)).save_pretrained(tmp_path / "adapter")
    with pytest.raises(UsageError, match="no trained classification head"):
        load_network(tmp_path / "adapter")


@pytest.mark.parametrize("wrapper", [nn.DataParallel, torch.compile, lambda m: nn.DataParallel(torch.compile(m))])
def test_a_wrapped_model_is_the_model(tokenizer, wrapper):
    model = bert(id2label={0: "no", 1: "yes"})
    network = as_network(wrapper(model), tokenizer)
    assert network.module is model and network.label_names == ["no", "yes"]


@pytest.mark.parametrize("problem", [None, "multi_label_classification"])
def test_one_logit_on_two_classes_is_a_classifier(saved, tokenizer, tmp_path, problem):
    model = bert(num_labels=1, problem_type=problem)
    model.classifier.bias.data -= own_logits(model, tokenizer).mean()
    own = own_logits(model, tokenizer)[:, 0]
    rows = list(zip(TEXTS, (own > 0).int().tolist()))
    attacker = Attacker("pruthi", rows, AttackArgs(silent=True), model=saved(model))
    assert [result.original_output for result in attacker.attack_dataset()] == [label for _, label in rows]
    torch.testing.assert_close(logits(attacker.victim.network).softmax(1)[:, 1], own.sigmoid())
    assert attacker.victim.forward_pass == "packed"
    attacker.victim.network.label_names = ["no", "yes"]
    save_model(attacker.victim.network, tmp_path / "again")
    assert load_victim(tmp_path / "again").label_names == ["no", "yes"]


def test_one_output_stays_a_score_where_the_labels_the_model_or_the_caller_say_so(saved):
    def task(model, labels, **options):
        return Attacker("pruthi", list(zip(TEXTS, labels)), model=saved(model), **options).victim.task

    assert task(bert(num_labels=1), [0, 4]) == task(bert(num_labels=1), [0, 1], task="regression") == "regression"
    assert task(bert(num_labels=1, problem_type="regression"), [0, 1]) == "regression"


def test_a_module_that_ends_in_a_sigmoid_is_cut_at_a_half():
    class Probability(Bag):
        def forward(self, ids):
            return super().forward(ids).sigmoid().squeeze(1)

    model = Probability(outputs=1)
    network = load_victim(model, hashed_ids, task="classification").network
    torch.testing.assert_close(logits(network).softmax(1)[:, 1], model(hashed_ids(TEXTS)).detach())


class OwnHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = bert("Model"), nn.Linear(8, 2)

    def forward(self, input_ids, attention_mask=None):
        return self.head(self.encoder(input_ids, attention_mask).last_hidden_state[:, 0])


def test_a_module_that_takes_a_mask_gets_one_and_has_gradients(tokenizer):
    model = OwnHead().eval()
    network = as_network(model, tokenizer)
    alone = torch.cat([model(tokenizer(text, return_tensors="pt").input_ids) for text in TEXTS])
    torch.testing.assert_close(logits(network), alone.detach())
    assert network.embedding is model.encoder.embeddings.word_embeddings and network.max_length == 512


def test_a_module_gets_lengths_and_is_told_what_it_cannot_get():
    class Lengths(nn.Module):
        def forward(self, ids, lengths):
            return torch.stack([lengths, lengths], 1)

    class Mask(nn.Module):
        def forward(self, ids, mask): ...

    assert logits(as_network(Lengths(), hashed_ids))[:, 0].tolist() == [3, 11]
    with pytest.raises(UsageError, match=r"needs mask.*attention_mask"):
        as_network(Mask(), hashed_ids)


def test_a_slow_tokenizer_pads_with_its_own_id_and_cuts():
    slow = transformers.ByT5Tokenizer(pad_token="<unk>", model_max_length=16)
    expected = slow(TEXTS, padding=True, truncation=True, return_tensors="pt").input_ids
    assert slow.pad_token_id and torch.equal(as_network(Bag(), slow).tokenize(TEXTS)["input_ids"], expected)


def test_weights_that_are_views_of_one_buffer_or_tied_are_saved_and_loaded(tmp_path):
    def lstm():
        module = WordLSTM(4, 2, 3, 3)
        module.leftward.weight_hh_l0 = module.rightward.weight_hh_l0
        weights = list(module.rightward.parameters())
        nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(weights).detach(), weights)
        return module

    first = lstm()
    save_model(as_network(first, WordTokenizer(["a", "b"])), tmp_path)
    torch.testing.assert_close(load_weights(nn.DataParallel(lstm()), tmp_path).module.state_dict(), first.state_dict())
    with pytest.raises(UsageError, match="cannot be loaded into Bag"):
        load_weights(Bag(), tmp_path)


@pytest.mark.parametrize("settings", [{}, {"pad_token": "<s>", "padding_side": "left"}])
def test_a_saved_decoder_classifier_gives_the_scored_answers_in_a_batch(tiny_gpt, tmp_path, settings):
    words = transformers.AutoTokenizer.from_pretrained(tiny_gpt, **settings)
    network = as_network(transformers.AutoModelForSequenceClassification.from_pretrained(tiny_gpt), words)
    save_model(network, tmp_path)
    answers = transformers.pipeline("text-classification", str(tmp_path))(TEXTS, batch_size=2)
    assert [answer["score"] for answer in answers] == pytest.approx(
        logits(network).softmax(1).amax(1).tolist(), abs=1e-5
    )
    assert (words.pad_token, words.padding_side) == (settings.get("pad_token"), settings.get("padding_side", "right"))


def test_generation_settings_that_transformers_would_not_save_are_kept(tiny_gpt, tmp_path):
    network = load_network(tiny_gpt)
    network.module.generation_config.temperature = 0.7
    save_model(network, tmp_path)
    assert json.loads((tmp_path / "generation_config.json").read_text())["temperature"] == 0.7
    assert load_network(tmp_path).module.generation_config.temperature == 0.7


def test_an_end_token_inside_a_target_is_text_and_one_that_closes_it_is_the_end(tiny_gpt):
    network = load_network(tiny_gpt)
    inside, closed, bare = (pair.targets for pair in network.pairs(["a"] * 3, [" b<s>c", " b<s>", " b"]))
    assert inside.count(0) == 1 and network.tokenizer.decode(inside[:-1]) == " b<s>c"
    assert closed == bare


def test_a_built_in_name_is_the_built_in_model_beside_a_folder_of_that_name(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    save_model(new_network("cnn", "classification", ["a", "b"], ["old"]), tmp_path / "cnn/best_model")
    assert new_network("cnn", "classification", ["a", "b"], ["new"]).tokenizer.words == ["new"]
    assert "give ./cnn" in caplog.text
    assert new_network("./cnn", "classification", ["a", "b"], ["new"]).tokenizer.words == ["old"]


def test_a_name_may_have_a_home_folder_or_a_revision(saved, tmp_path, monkeypatch):
    saved(bert(), name="a@b")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load_network("~/a@b").num_outputs == 2

    class Recorder:
        def from_pretrained(name, revision, **_):
            return name, revision

    assert Source.of("org/model@v1.0").load(Recorder, "model") == ("org/model", "v1.0")


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (OSError("You are trying to access a gated repo."), "Accept its terms.*hf auth login"),
        (ImportError("\nMarianTokenizer requires the SentencePiece library"), r"attacktrain\[sentencepiece\]"),
        (ValueError("It contains custom code: pass trust_remote_code=True"), "pass the object"),
        (OSError("not found"), "hf download org/model --revision v1"),
    ],
)
def test_a_failed_download_gets_the_remedy_for_its_cause(error, advice):
    with pytest.raises(UsageError, match=advice), Source.of("org/model@v1").fetching("model"):
        raise error


def test_fp16_is_never_chosen_for_a_t5(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    configs = transformers.T5Config(), transformers.BertConfig()
    assert [half_precision(torch.device("cuda"), config) for config in configs] == ["fp32", "fp16"]
