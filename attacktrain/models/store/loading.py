"""From what a user calls a model (a name, a folder, an object) to a `Network`. Nothing loaded here can run code."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from safetensors import SafetensorError
from torch import nn

from attacktrain.data.names import listing
from attacktrain.errors import UsageError, explaining_memory
from attacktrain.models.networks.builtin import BUILT_IN, WordModel, WordTokenizer
from attacktrain.models.networks.generation import CausalNetwork, GenerativeNetwork, Seq2SeqNetwork
from attacktrain.models.networks.huggingface import THRESHOLDS_KEY, HuggingFaceNetwork, task_of_head
from attacktrain.models.networks.network import Network
from attacktrain.models.networks.plain import MODEL_FILE, MODEL_FORMAT, WEIGHTS_FILE, PlainNetwork
from attacktrain.models.networks.prompt import CONFIG_KEY, Prompt
from attacktrain.models.networks.prompted import PromptedCausalNetwork, PromptedSeq2SeqNetwork
from attacktrain.models.networks.tagger import TaggerNetwork
from attacktrain.models.precision import choose_device
from attacktrain.models.store.pretrained import Loaded, load_config, load_model, load_tokenizer
from attacktrain.models.store.saving import load_module
from attacktrain.models.store.sources import Source, drop_hub_kernels
from attacktrain.reporting.files import read_json
from attacktrain.reporting.terminal import warn
from attacktrain.task_specs import CAUSAL_LM, CLASSIFICATION, REGRESSION, SEQ2SEQ, TAGGING, spec_of

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

__all__ = ["as_network", "load_network", "load_pretrained", "load_tokenizer", "new_network"]

Name = str | os.PathLike[str]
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

    source = Source.of(name)
    if name in BUILT_IN or _is_plain(source):
        raise UsageError(f"{name} is no Hugging Face model. Its vocabulary is already that of its training rows.")
    config = load_config(source)
    kind = getattr(transformers, _architecture(config), None)
    known = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    return load_model(source, _architecture(config) if known else "AutoModel", "model", config)[:2]


def wrap(
    model: Any, tokenizer: Any, max_length: int | None = None, name: str | None = None, prompt: Prompt | None = None
) -> HuggingFaceNetwork:
    """The kind of network that a Hugging Face model's head calls for, with `prompt` or else the one that it stores."""
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    if prompt := prompt or Prompt.stored_in(base.config):
        if not base.can_generate():
            raise _no_language_model(name or type(base).__name__)
        kind = PromptedSeq2SeqNetwork if base.config.is_encoder_decoder else PromptedCausalNetwork
        return kind(model, tokenizer, prompt, max_length, name)
    if base.can_generate():
        return (Seq2SeqNetwork if base.config.is_encoder_decoder else CausalNetwork)(model, tokenizer, max_length, name)
    forward = type(base).forward  # A user's subclass with its own forward pass may give anything.
    owner = forward.__qualname__.removesuffix(".forward")
    if any(kind.__name__.endswith(_TAGGER) for kind in type(base).__mro__):
        return TaggerNetwork(model, tokenizer, max_length, name)
    if forward.__module__.startswith("transformers.") and not owner.endswith("ForSequenceClassification"):
        raise UsageError(
            f"A {type(base).__name__} {_other_head(owner) or 'has no head that scores a text'}, so it gives no class "
            "or score for a whole text. Load it with AutoModelForSequenceClassification and train it."
        )
    return HuggingFaceNetwork(model, tokenizer, max_length, name)


def _no_language_model(name: object) -> UsageError:
    return UsageError(f"--prompt is for a causal or seq2seq language model, and {name} is none. Leave it out.")


def _load_prompted(
    source: Source, task: str | None, prompt: Prompt, max_length: int | None, device: str | None, frozen: str = "fp32"
) -> Network:
    if not spec_of(task or CLASSIFICATION.name).has_classes:
        raise UsageError(f"--prompt makes a classifier, which cannot do {task}. Leave out one of the two.")
    if _is_plain(source) or source.place in BUILT_IN:
        raise _no_language_model(source)
    config = load_config(source)
    if not spec_of(head := _task_of_head(config)).generative:
        raise _no_language_model(source)
    with torch.random.fork_rng(devices=[]):
        loaded = load_model(source, spec_of(head).auto_class, "model", config, frozen)
    if loaded.untrained:
        raise UsageError(f"{source} lacks {loaded.untrained[0]}, so it would answer at random. Name another model.")
    return _wrap_loaded(loaded, source, max_length, device, prompt)


def _stored_prompt(config: PreTrainedConfig, task: str | None) -> Prompt | None:
    """A task of another kind takes the model without its prompt."""
    if task is not None and not spec_of(task).has_classes:
        vars(config).pop(CONFIG_KEY, None)
    return Prompt.stored_in(config)


def set_source_prefix(network: Network, prefix: str | None) -> None:
    """None keeps the prefix that the model was trained with."""
    if prefix is None:
        return
    if hasattr(network, "prompt"):
        raise UsageError(f"{network.name} has a prompt. Put the --source-prefix in that.")
    if not isinstance(network, GenerativeNetwork):
        raise UsageError(f"--source-prefix is for generative models, and {network.name} is none. Leave it out.")
    network.prefix = prefix


def _is_plain(source: Source) -> bool:
    return source.is_folder and source.has(MODEL_FILE)


def _architecture(config: PreTrainedConfig) -> str:
    return (config.architectures or [""])[0]


def _other_head(architecture: str) -> str | None:
    return _OTHER_HEADS.get("".join(re.findall(r"For[A-Z]\w+$", architecture)))


def _task_of_config(config: PreTrainedConfig) -> str | None:
    return CLASSIFICATION.name if Prompt.stored_in(config) else _task_of_head(config)


def _task_of_head(config: PreTrainedConfig) -> str | None:
    architecture = _architecture(config)
    if architecture.endswith(_TAGGER):
        return TAGGING.name
    if architecture.endswith("ForSequenceClassification"):
        return task_of_head(config) or REGRESSION.name
    if getattr(config, "is_encoder_decoder", False):
        return SEQ2SEQ.name
    return CAUSAL_LM.name if architecture.endswith(("ForCausalLM", "LMHeadModel", "WithLMHead")) else None


def stated_task(name: Name) -> str | None:
    """The task that a stored model was made for, where its files say so. One output is taken for a score."""
    if name in BUILT_IN:
        return None
    source = Source.of(name)
    if _is_plain(source):
        return read_json(Path(source.place, MODEL_FILE), MODEL_FORMAT)["task"]
    return _task_of_config(load_config(source))


def may_be_binary(name: Name) -> bool:
    """Whether a stored head has one output and does not say that it is a score, so that it may be a class's logit."""
    if name in BUILT_IN or _is_plain(Source.of(name)):
        return False
    config = load_config(Source.of(name))
    return _task_of_config(config) == REGRESSION.name and task_of_head(config) is None


def load_network(
    name: Name,
    task: str | None = None,
    max_length: int | None = None,
    device: str | None = None,
    prompt: Prompt | None = None,
) -> Network:
    """A trained model, from the hub or a folder. One that would be random in any part is refused."""
    source = Source.of(name)
    if prompt:
        return _load_prompted(source, task, prompt, max_length, device)
    if _is_plain(source):
        return _load_built_in(Path(source.place), device)
    if source.place in BUILT_IN:
        raise UsageError(f"`{name}` is untrained. Run `attacktrain train --model {name}`, then give its best_model.")
    config, train = load_config(source), f"`attacktrain train --model {source}`"
    if prompt := _stored_prompt(config, task):
        return _load_prompted(source, task, prompt, max_length, device)
    stated = _task_of_config(config)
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
        stored = f", and has no place for {loaded.unused[0]}" if loaded.unused else ""
        remedy = "If it was trained with a head of your own, pass the object. Else train" if stored else "Train"
        raise UsageError(
            f"{source} has no trained {task} head (it lacks {loaded.untrained[0]}{stored}), so its answers would be "
            f"random. {remedy} it first: {train}"
        )
    return _wrap_loaded(loaded, source, max_length, device)


@explaining_memory()
def _wrap_loaded(
    loaded: Loaded, source: Source, max_length: int | None, device: str | None, prompt: Prompt | None = None
) -> HuggingFaceNetwork:
    network = wrap(loaded.model.to(choose_device(device)), loaded.tokenizer, max_length, str(source), prompt)
    if loaded.unused:
        network.notes.append(
            f"{source} stores weights that a {type(loaded.model).__name__} has no place for, and they are left out: "
            f"{listing(loaded.unused, 3)}. If its own class uses them, pass the object."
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
    if prompt:
        return _load_prompted(Source.of(name), task, prompt, max_length, device, frozen_precision)
    if isinstance(name, str) and name in BUILT_IN:
        if spec.generative or spec.has_tags:
            raise UsageError(f"`{name}` gives one answer for a whole text. Choose a Hugging Face model for {task}.")
        if Source.of(name).place != name:
            warn(f"`{name}` is the built-in model, which starts untrained. For the run in that folder, give ./{name}.")
        words = WordTokenizer.fit(corpus, max_length or 256)
        module = BUILT_IN[name](len(words), outputs)
        module.label_names, module.attacktrain_task = label_names and list(label_names), task
        return PlainNetwork(module.to(choose_device(device)), words, name=name)
    source = Source.of(name)
    if _is_plain(source):
        network = _load_built_in(Path(source.place), device)
        return _with_new_head(network, task, label_names) if new_head else network
    config = load_config(source)
    if new_head:
        vars(config).pop(CONFIG_KEY, None)
    if prompt := _stored_prompt(config, task):
        return _load_prompted(source, task, prompt, max_length, device, frozen_precision)
    architecture, stated = _architecture(config), _task_of_config(config)
    is_binary = spec.has_classes and outputs == 2 and stated == REGRESSION.name and task_of_head(config) is None
    replaced = not spec.generative and (new_head or not (stated == task or is_binary))
    if replaced:
        names = list(label_names or ["score"])
        config.id2label, config.label2id = dict(enumerate(names)), {label: index for index, label in enumerate(names)}
        config.problem_type = spec.problem_type
        vars(config).pop(THRESHOLDS_KEY, None)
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
    return _wrap_loaded(loaded, source, max_length, device)


def _reset_output_layer(loaded: Loaded) -> None:
    body = set(loaded.model.base_model.modules())
    layers = [(name, part) for name, part in loaded.model.named_modules() if part not in body]
    for name, layer in layers:
        is_output = isinstance(layer, nn.Linear) and layer.out_features == loaded.model.config.num_labels
        if is_output and f"{name}.weight" not in loaded.untrained:
            nn.init.normal_(layer.weight, std=getattr(loaded.model.config, "initializer_range", 0.02))
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def _with_new_head(network: Network, task: str, label_names: Sequence[str] | None) -> Network:
    module, outputs = cast(WordModel, network.module), len(label_names) if label_names else 1
    module.head = nn.Linear(module.head.in_features, outputs).to(network.device)
    module.architecture["num_outputs"] = outputs
    vars(module).pop(THRESHOLDS_KEY, None)
    module.label_names, module.attacktrain_task = label_names and list(label_names), task
    return PlainNetwork(module, network.tokenizer, name=network.name)


def _load_built_in(folder: Path, device: str | None) -> Network:
    record = read_json(folder / MODEL_FILE, MODEL_FORMAT)
    if "architecture" not in record:
        raise UsageError(
            f"{folder} holds the weights of your own class {record['class']}, and stored code is never run. Build the "
            "module, call attacktrain.load_weights(module, folder), and pass it in Python or with --model-from-file."
        )
    sizes = dict(record["architecture"])
    with torch.random.fork_rng(devices=[]):
        module = BUILT_IN[sizes.pop("kind")](**sizes)
    load_weights(module, folder)
    words = WordTokenizer(**record["tokenizer"])
    return PlainNetwork(module.eval().to(choose_device(device)), words, name=str(folder))


def load_weights(module: nn.Module, folder: str | Path) -> nn.Module:
    """Fills a plain module from a run's saved model, and sets its `label_names`.

    Args:
        module: A module of the class that was trained. It may be under DataParallel or `torch.compile`.
        folder: A run's folder, or its `best_model` or `last_model`.

    Returns:
        `module`.
    """
    folder, inner = Path(Source.of(folder).place), unwrapped(module)
    if not (folder / MODEL_FILE).exists():
        raise UsageError(f"The folder {folder} holds no saved plain module: {MODEL_FILE} is missing.")
    record = read_json(folder / MODEL_FILE, MODEL_FORMAT)
    try:
        load_module(inner, folder / WEIGHTS_FILE)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"The weights in {folder} cannot be loaded into {type(inner).__name__}: {error}") from error
    for holder in (inner, module):
        holder.label_names, holder.attacktrain_task = record["label_names"], record["task"]
        vars(holder)[THRESHOLDS_KEY] = record.get("label_thresholds")
    return module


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
    from transformers import PreTrainedModel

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
    if isinstance(model.get_base_model() if hasattr(model, "get_base_model") else model, PreTrainedModel):
        return wrap(model, tokenizer, max_length, prompt=prompt)
    if prompt:
        raise _no_language_model(type(model).__name__)
    return PlainNetwork(model, tokenizer, pad_id=pad_id, embedding=embedding, max_length=max_length)
