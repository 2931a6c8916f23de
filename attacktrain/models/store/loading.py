"""From what a user calls a model (a name, a folder, an object) to a `Network`. Nothing loaded here can run code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from safetensors import SafetensorError
from torch import nn

from attacktrain.errors import UsageError, explaining_memory
from attacktrain.messages import listing, warn
from attacktrain.models.networks.builtin import BUILT_IN, WordModel, WordTokenizer
from attacktrain.models.networks.generation import CausalNetwork, GenerativeNetwork, Seq2SeqNetwork
from attacktrain.models.networks.huggingface import HuggingFaceNetwork, task_of_head, without_adapter
from attacktrain.models.networks.network import Network
from attacktrain.models.networks.plain import PlainNetwork
from attacktrain.models.networks.prompted import PromptedCausalNetwork, PromptedSeq2SeqNetwork
from attacktrain.models.networks.tagger import TaggerNetwork
from attacktrain.models.precision import choose_device
from attacktrain.models.prompt import Prompt
from attacktrain.models.record import ModelRecord
from attacktrain.models.store.pretrained import Loaded, load_model, load_tokenizer
from attacktrain.models.store.records import MODEL_FILE, WEIGHTS_FILE, StoredModel, record_of
from attacktrain.models.store.sources import Source, drop_hub_kernels
from attacktrain.models.store.weights import load_module
from attacktrain.task_specs import CAUSAL_LM, CLASSIFICATION, REGRESSION, SEQ2SEQ, TAGGING, spec_of

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

__all__ = ["as_network", "load_network", "load_pretrained", "load_tokenizer", "new_network"]

Name = str | os.PathLike[str] | StoredModel
_OTHER_HEADS = {
    "ForQuestionAnswering": "finds an answer's span",
    "ForQuestionAnsweringSimple": "finds an answer's span",
    "ForMultipleChoice": "chooses among answers",
}
_TAGGER = "ForTokenClassification"
_SETFIT = "config_setfit.json", "model_head.pkl"


def load_pretrained(name: str, auto_class: str, role: str, device: str | None = None) -> tuple[Any, Any]:
    """A frozen helper model and its tokenizer. `role`, such as "sentence encoder", is for the error message."""
    with torch.random.fork_rng(devices=[]):
        model, tokenizer, untrained, _ = load_model(Source.of(name), auto_class, role)
    if missing := [key for key in untrained if "pooler" not in key]:
        raise UsageError(f"{name} is no {role}: {missing[0]} is missing, so it would answer at random. Name another.")
    return model.eval().requires_grad_(False).to(choose_device(device)), tokenizer


def load_as_saved(name: str) -> tuple[Any, Any]:
    """A Hugging Face model with whatever head it was saved with, and its tokenizer."""
    import transformers

    stored = StoredModel.of(name)
    if (config := stored.config) is None:
        raise UsageError(f"{name} is no Hugging Face model. Its vocabulary is already that of its training rows.")
    kind = getattr(transformers, _architecture(config), None)
    known = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    stored.record.attach(config)
    loaded = load_model(stored.source, _architecture(config) if known else "AutoModel", "model", config)
    return loaded.model, stored.record.tokenizer(loaded.tokenizer)


def wrap(
    model: Any,
    tokenizer: Any,
    max_length: int | None = None,
    name: str | None = None,
    record: ModelRecord | None = None,
) -> HuggingFaceNetwork:
    """The kind of network that a Hugging Face model's head and its record call for: by default the one it carries."""
    base = without_adapter(model)
    record = record or record_of(base)
    network = _kind_of(base, record, name)(model, tokenizer, max_length, name, record)
    _drop_thresholds_of_another_head(network)
    return network


def _drop_thresholds_of_another_head(network: Network) -> None:
    """`from_pretrained` with other labels makes a new head, and keeps the old one's record in the config."""
    record, point = network.record, network.record.operating_point
    if not point and not record.label_thresholds:
        return
    names = network.label_names or [str(number) for number in range(network.num_outputs)]
    if point and not point.fits(names):
        record.operating_point = None
        network.notes.append(
            f"{network.name} has a threshold for {point.positive_class!r}, which is no longer its class "
            f"{point.positive}. The threshold is not used."
        )
    if record.label_thresholds and len(record.label_thresholds) != len(names):
        record.label_thresholds = None
        network.notes.append(f"{network.name} has thresholds for another number of labels. They are not used.")


def _kind_of(base: Any, record: ModelRecord, name: str | None) -> type[HuggingFaceNetwork]:
    if record.prompt:
        if not base.can_generate():
            raise _no_language_model(name or type(base).__name__)
        return PromptedSeq2SeqNetwork if base.config.is_encoder_decoder else PromptedCausalNetwork
    if base.can_generate():
        return Seq2SeqNetwork if base.config.is_encoder_decoder else CausalNetwork
    forward = type(base).forward  # A user's subclass with its own forward pass may give anything.
    owner = forward.__qualname__.removesuffix(".forward")
    if any(kind.__name__.endswith(_TAGGER) for kind in type(base).__mro__):
        return TaggerNetwork
    if forward.__module__.startswith("transformers.") and not owner.endswith("ForSequenceClassification"):
        raise UsageError(
            f"A {type(base).__name__} {_other_head(owner) or 'has no head that scores a text'}, so it gives no class "
            "or score for a whole text. Load it with AutoModelForSequenceClassification and train it."
        )
    return HuggingFaceNetwork


def _no_language_model(name: object) -> UsageError:
    return UsageError(f"--prompt is for a causal or seq2seq language model, and {name} is none. Leave it out.")


def _with_prompt(stored: StoredModel, task: str | None, prompt: Prompt | None) -> StoredModel:
    """With the prompt that was given, or else its own. A task of another kind takes the model without that."""
    classifies = spec_of(task or CLASSIFICATION.name).has_classes
    if prompt and not classifies:
        raise UsageError(f"--prompt makes a classifier, which cannot do {task}. Leave out one of the two.")
    if stored.record.prompt and not classifies:
        return stored._replace(record=stored.record.without_head())
    return stored._replace(record=stored.record.with_prompt(prompt))


def _load_prompted(stored: StoredModel, max_length: int | None, device: str | None, frozen: str = "fp32") -> Network:
    if stored.config is None or not spec_of(head := _task_of_head(stored.config)).generative:
        raise _no_language_model(stored.name)
    with torch.random.fork_rng(devices=[]):
        loaded = load_model(stored.source, spec_of(head).auto_class, "model", stored.config, frozen)
    if loaded.untrained:
        raise UsageError(
            f"{stored.name} lacks {loaded.untrained[0]}, so it would answer at random. Name another model."
        )
    return _wrap_loaded(loaded, stored, max_length, device)


def set_source_prefix(network: Network, prefix: str | None) -> None:
    """None keeps the prefix that the model was trained with."""
    if prefix is None:
        return
    if network.record.prompt:
        raise UsageError(f"{network.name} has a prompt. Put the --source-prefix in that.")
    if not isinstance(network, GenerativeNetwork):
        raise UsageError(f"--source-prefix is for generative models, and {network.name} is none. Leave it out.")
    network.record.source_prefix = prefix


def _architecture(config: PreTrainedConfig) -> str:
    return (config.architectures or [""])[0]


def _other_head(architecture: str) -> str | None:
    return _OTHER_HEADS.get("".join(re.findall(r"For[A-Z]\w+$", architecture)))


def _task_of_head(config: PreTrainedConfig) -> str | None:
    architecture = _architecture(config)
    if architecture.endswith(_TAGGER):
        return TAGGING.name
    if architecture.endswith("ForSequenceClassification"):
        return task_of_head(config) or REGRESSION.name
    if getattr(config, "is_encoder_decoder", False):
        return SEQ2SEQ.name
    is_multimodal = architecture.endswith("ForConditionalGeneration") and hasattr(config, "text_config")
    return (
        CAUSAL_LM.name if is_multimodal or architecture.endswith(("ForCausalLM", "LMHeadModel", "WithLMHead")) else None
    )


def stated_task(stored: StoredModel) -> str | None:
    """The task that a stored model was made for, where its files say so. One output is taken for a score."""
    if stored.config is None:
        return stored.record.task
    return CLASSIFICATION.name if stored.record.prompt else _task_of_head(stored.config)


def may_be_binary(stored: StoredModel) -> bool:
    """Whether a stored head has one output and does not say that it is a score, so that it may be a class's logit."""
    return stored.config is not None and stated_task(stored) == REGRESSION.name and task_of_head(stored.config) is None


def load_network(
    name: Name,
    task: str | None = None,
    max_length: int | None = None,
    device: str | None = None,
    prompt: Prompt | None = None,
) -> Network:
    """A trained model, from the hub or a folder. One that would be random in any part is refused."""
    stored = _with_prompt(StoredModel.of(name), task, prompt)
    source, config, stated = stored.source, stored.config, stated_task(stored)
    if stored.record.prompt:
        return _load_prompted(stored, max_length, device)
    if stored.plain:
        return _load_built_in(stored, device)
    train = f"`attacktrain train --model {source}`"
    if config is None:
        raise UsageError(f"`{source}` is untrained. Run {train}, then give its best_model.")
    if task and stated and spec_of(task).has_tags != spec_of(stated).has_tags:  # The two heads may have one name.
        raise UsageError(
            f"{source} has a {stated} head, which cannot do {task}. Leave out --task, or give it a new head: "
            f"`attacktrain train --model {source} --task {task}`"
        )
    if does := _other_head(_architecture(config)):
        raise UsageError(
            f"{source} {does} ({_architecture(config)}), so it gives no class or score for a whole text. Attack a "
            f"function that turns its output into one, or give it a new head: {train}"
        )
    task = task or stated or CLASSIFICATION.name
    with torch.random.fork_rng(devices=[]):
        loaded = load_model(source, spec_of(task).auto_class, "model", config)
    if loaded.untrained and any(map(source.has, _SETFIT)):
        raise UsageError(
            f"{source} is a SetFit model. Its head is a pickle, which can run code and is never loaded. If you trust "
            "it, load it with setfit and attack its predict_proba, in Python or with --model-from-file."
        )
    if loaded.untrained:
        unused = f", and has no place for {loaded.unused[0]}" if loaded.unused else ""
        remedy = "If it was trained with a head of your own, pass the object. Else train" if unused else "Train"
        raise UsageError(
            f"{source} has no trained {task} head (it lacks {loaded.untrained[0]}{unused}), so its answers would be "
            f"random. {remedy} it first: {train}"
        )
    if loaded.unused and _architecture(config) != type(loaded.model).__name__:
        raise UsageError(
            f"{source} was saved by a class of its own, with weights that a {type(loaded.model).__name__} has no place "
            f"for: {listing(loaded.unused, 3)}. Its answers would differ without them. Load it with its class, and "
            "pass the object, in Python or with --model-from-file."
        )
    return _wrap_loaded(loaded, stored, max_length, device)


@explaining_memory()
def _wrap_loaded(loaded: Loaded, stored: StoredModel, max_length: int | None, device: str | None) -> HuggingFaceNetwork:
    stored.record.attach(loaded.model.config)
    network = wrap(loaded.model.to(choose_device(device)), loaded.tokenizer, max_length, stored.name, stored.record)
    if loaded.unused:
        network.notes.append(
            f"{stored.name} stores weights that a {type(loaded.model).__name__} has no place for, and they are left "
            f"out: {listing(loaded.unused, 3)}. If its own class uses them, pass the object."
        )
    return network


def new_network(
    name: Name,
    task: str,
    label_names: Sequence[str] | None,
    corpus: Iterable[str],
    max_length: int | None = None,
    device: str | None = None,
    new_head: bool = False,
    prompt: Prompt | None = None,
    frozen_precision: str = "fp32",
) -> Network:
    """A model to train. It keeps its head for this task, unless `new_head`; else it gets one for the labels."""
    spec, outputs = spec_of(task), len(label_names) if label_names else 1
    if prompt and new_head:
        raise UsageError("A prompted model answers with its own head. Leave out --new-head or --prompt.")
    stored = StoredModel.of(name, untrained=True)
    stored = _with_prompt(stored._replace(record=stored.record.without_head()) if new_head else stored, task, prompt)
    source, config = stored.source, stored.config
    if stored.record.prompt:
        return _load_prompted(stored, max_length, device, frozen_precision)
    if stored.plain:
        network = _load_built_in(stored, device)
        return _with_new_head(network, task, label_names) if new_head else network
    if config is None:
        return _new_built_in(stored, task, label_names, corpus, max_length, device)
    architecture, stated = _architecture(config), stated_task(stored)
    is_binary = spec.has_classes and outputs == 2 and may_be_binary(stored)
    replaced = not spec.generative and (new_head or not (stated == task or is_binary))
    if replaced:
        names = list(label_names or ["score"])
        config.id2label, config.label2id = dict(enumerate(names)), {label: index for index, label in enumerate(names)}
        config.problem_type = spec.problem_type
        stored = stored._replace(record=stored.record.without_head())
    loaded = load_model(source, spec.auto_class, "model", config, frozen_precision)
    had_head = bool(_other_head(architecture)) or architecture.endswith(("ForSequenceClassification", _TAGGER))
    if replaced and (had_head or new_head):  # Another head may have this one's name and size.
        _reset_output_layer(loaded)
    if not new_head and ((replaced and had_head) or (source.is_folder and any(map(source.has, _SETFIT)))):
        warn(f"The trained head of {source} is left out, since it is of another kind. It gets a new one for {task}.")
    elif not replaced and loaded.untrained:
        warn(f"{source} lacks part of its head, which starts at random: {listing(loaded.untrained, 3)}.")
    if loaded.tokenizer.pad_token is None:
        loaded.tokenizer.pad_token = loaded.tokenizer.eos_token
    if replaced:
        body = f"{loaded.model.base_model_prefix}."
        loaded = loaded._replace(unused=[key for key in loaded.unused if key.startswith(body)])
    return _wrap_loaded(loaded, stored, max_length, device)


def _reset_output_layer(loaded: Loaded) -> None:
    body = set(loaded.model.base_model.modules())
    layers = [(name, part) for name, part in loaded.model.named_modules() if part not in body]
    for name, layer in layers:
        is_output = isinstance(layer, nn.Linear) and layer.out_features == loaded.model.config.num_labels
        if is_output and f"{name}.weight" not in loaded.untrained:
            nn.init.normal_(layer.weight, std=getattr(loaded.model.config, "initializer_range", 0.02))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _new_built_in(
    stored: StoredModel,
    task: str,
    label_names: Sequence[str] | None,
    corpus: Iterable[str],
    max_length: int | None,
    device: str | None,
) -> Network:
    name = stored.name
    if spec_of(task).generative or spec_of(task).has_tags:
        raise UsageError(f"`{name}` gives one answer for a whole text. Choose a Hugging Face model for {task}.")
    if stored.source.place != name:
        warn(f"`{name}` is the built-in model, which starts untrained. For the run in that folder, give ./{name}.")
    words = WordTokenizer.fit(corpus, max_length or 256)
    module = BUILT_IN[name](len(words), len(label_names) if label_names else 1)
    _attach_record(module, ModelRecord(task, list(label_names) if label_names else None))
    return PlainNetwork(module.to(choose_device(device)), words, name=name)


def _with_new_head(network: Network, task: str, label_names: Sequence[str] | None) -> Network:
    module, outputs = cast(WordModel, network.module), len(label_names) if label_names else 1
    module.head = nn.Linear(module.head.in_features, outputs).to(network.device)
    module.architecture["num_outputs"] = outputs
    record = replace(network.record, task=task, label_names=list(label_names) if label_names else None)
    _attach_record(module, record)
    return PlainNetwork(module, network.tokenizer, name=network.name, record=record)


def _attach_record(module: nn.Module, record: ModelRecord) -> None:
    record.attach(module)
    vars(module)["label_names"] = record.label_names


def _load_built_in(stored: StoredModel, device: str | None) -> Network:
    plain = stored.plain or {}
    if "architecture" not in plain:
        raise UsageError(
            f"{stored.name} holds the weights of your own class {plain['class']}, and stored code is never run. Build "
            "the module, call attacktrain.load_weights(module, folder), and pass it in Python or with "
            "--model-from-file."
        )
    sizes = dict(plain["architecture"])
    with torch.random.fork_rng(devices=[]):
        module = BUILT_IN[sizes.pop("kind")](**sizes)
    _fill(module, stored)
    words = WordTokenizer(**plain["tokenizer"])
    return PlainNetwork(module.eval().to(choose_device(device)), words, name=stored.name, record=stored.record)


def load_weights(module: nn.Module, folder: str | Path) -> nn.Module:
    """Fills a plain module from a run's saved model, and gives it its `label_names` and its thresholds.

    Args:
        module: A module of the class that was trained. It may be under DataParallel or `torch.compile`.
        folder: A run's folder, or its `best_model` or `last_model`.

    Returns:
        `module`.
    """
    if not Path(place := Source.of(folder).place, MODEL_FILE).exists():
        raise UsageError(f"The folder {place} holds no saved plain module: {MODEL_FILE} is missing.")
    _fill(module, StoredModel.of(place))
    return module


def _fill(module: nn.Module, stored: StoredModel) -> None:
    inner = unwrapped(module)
    try:
        load_module(inner, Path(stored.source.place, WEIGHTS_FILE))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise UsageError(
            f"The weights in {stored.name} cannot be loaded into {type(inner).__name__}: {error}"
        ) from error
    for holder in (inner, module):
        _attach_record(holder, stored.record)


def is_hugging_face(model: Any) -> bool:
    """Also under peft's wrapper."""
    from transformers import PreTrainedModel

    return isinstance(without_adapter(model), PreTrainedModel)


def unwrapped(module: nn.Module) -> nn.Module:
    """The module under DataParallel, DistributedDataParallel and `torch.compile`. It has the same weights."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    return unwrapped(module.get_submodule("_orig_mod")) if type(module).__name__ == "OptimizedModule" else module


def as_network(
    model: Any,
    tokenizer: Any = None,
    *,
    max_length: int | None = None,
    pad_id: int | None = None,
    embedding: nn.Module | None = None,
    prompt: Prompt | None = None,
) -> Network | None:
    """Wraps a model object where it is; None for a callable with no torch module to reach."""
    if isinstance(model, Network):
        return model
    if not isinstance(model, nn.Module) and isinstance(getattr(model, "model", None), nn.Module):  # A model wrapper.
        max_length = max_length or getattr(model, "max_length", None)
        model, tokenizer = model.model, getattr(model, "tokenizer", None) if tokenizer is None else tokenizer
    if not isinstance(model, nn.Module):
        return None
    model = unwrapped(model)
    drop_hub_kernels(model)
    if tokenizer is None:
        raise UsageError(f"{type(model).__name__} needs its tokenizer. Pass tokenizer=.")
    if is_hugging_face(model):
        return wrap(model, tokenizer, max_length, record=record_of(model).with_prompt(prompt))
    if prompt:
        raise _no_language_model(type(model).__name__)
    return PlainNetwork(model, tokenizer, pad_id=pad_id, embedding=embedding, max_length=max_length)
