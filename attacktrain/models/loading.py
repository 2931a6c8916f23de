"""From what a user calls a model (a name, a folder, an object) to a `Network`. Nothing loaded here can run code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model
from torch import nn

from attacktrain.errors import UsageError
from attacktrain.models.builtin import BUILT_IN, WordTokenizer
from attacktrain.models.generation import CausalNetwork, GenerativeNetwork, Seq2SeqNetwork
from attacktrain.models.huggingface import HuggingFaceNetwork
from attacktrain.models.network import Network
from attacktrain.models.plain import MODEL_FILE, MODEL_FORMAT, WEIGHTS_FILE, PlainNetwork
from attacktrain.models.precision import choose_device
from attacktrain.models.quiet import quiet_transformers
from attacktrain.reporting.files import read_json
from attacktrain.task_specs import CAUSAL_LM, CLASSIFICATION, SEQ2SEQ, spec_of, task_of_outputs

__all__ = ["as_network", "load_network", "load_pretrained", "new_network"]


@contextmanager
def _fetching(name: str, role: str) -> Iterator[None]:
    """Turns transformers' failures into one message."""
    if (name.startswith((".", "~")) or Path(name).is_absolute() or name.count("/") > 1) and not Path(name).is_dir():
        raise UsageError(f"Cannot load the {role}: there is no folder {name}. The working folder is {Path.cwd()}.")
    try:
        with quiet_transformers():
            yield
    except UsageError:
        raise
    except (OSError, ValueError, SafetensorError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UsageError(
            f"Cannot load the {role} {name!r}: {cause}\nCheck the name. To work offline, run `hf download {name}` "
            "once while online, or give the path of a folder that holds it."
        ) from error


def _load(name: str, auto_class: str, role: str, **options: Any) -> tuple[Any, Any, dict[str, Any]]:
    import transformers

    with _fetching(name, role):
        model, report = getattr(transformers, auto_class).from_pretrained(
            name, trust_remote_code=False, dtype=torch.float32, output_loading_info=True, **options
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:  # What transformers builds when the files are missing.
        raise UsageError(f"The {role} {name!r} has no tokenizer files. Save its tokenizer in the same folder.")
    return model, tokenizer, report


def load_pretrained(name: str, auto_class: str, role: str, device: str | None = None) -> tuple[Any, Any]:
    """A frozen helper model and its tokenizer. `role`, such as "sentence encoder", is for the error message."""
    with torch.random.fork_rng(devices=[]):
        model, tokenizer, report = _load(name, auto_class, role)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise UsageError(f"{name} is no {role}: {missing[0]} is missing, so it would answer at random. Name another.")
    return model.eval().requires_grad_(False).to(choose_device(device)), tokenizer


def load_as_saved(name: str) -> tuple[Any, Any]:
    """A Hugging Face model with whatever head it was saved with, and its tokenizer."""
    import transformers

    name = _model_folder(name)
    if name in BUILT_IN or (Path(name) / MODEL_FILE).exists():
        raise UsageError(f"{name} is no Hugging Face model. Its vocabulary is already that of its training rows.")
    architecture = (_config(name).architectures or [""])[0]
    kind = getattr(transformers, architecture, None)
    known = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    return _load(name, architecture if known else "AutoModel", "model")[:2]


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    with _fetching(name, "tokenizer"):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def wrap(model: Any, tokenizer: Any, max_length: int | None = None, name: str | None = None) -> HuggingFaceNetwork:
    """The kind of network that a Hugging Face model's head calls for."""
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    if not base.can_generate():
        return HuggingFaceNetwork(model, tokenizer, max_length, name)
    return (Seq2SeqNetwork if base.config.is_encoder_decoder else CausalNetwork)(model, tokenizer, max_length, name)


def set_source_prefix(network: Network, prefix: str | None) -> None:
    """None keeps the prefix that the model was trained with."""
    if prefix is None:
        return
    if not isinstance(network, GenerativeNetwork):
        raise UsageError(f"--source-prefix is for models that write text, and {network.name} does not. Leave it out.")
    network.prefix = prefix


def _model_folder(name: str) -> str:
    """A run's folder stands for its best model."""
    for part in ("best_model", "last_model"):
        if (Path(name) / part).is_dir():
            return str(Path(name) / part)
    return name


def stated_task(name: str) -> str | None:
    """The task that a stored model was made for, where its files say so."""
    name = _model_folder(name)
    if name in BUILT_IN:
        return None
    if (Path(name) / MODEL_FILE).exists():
        return read_json(Path(name) / MODEL_FILE, MODEL_FORMAT)["task"]
    config = _config(name)
    architecture = (config.architectures or [""])[0]
    if architecture.endswith("ForSequenceClassification"):
        return task_of_outputs(config.num_labels)
    if getattr(config, "is_encoder_decoder", False):
        return SEQ2SEQ.name
    return CAUSAL_LM.name if architecture.endswith(("ForCausalLM", "LMHeadModel", "WithLMHead")) else None


def _config(name: str) -> Any:
    from transformers import AutoConfig

    if Path(name).is_dir() and not (Path(name) / "config.json").exists():
        if (Path(name) / "adapter_config.json").exists():
            raise UsageError(
                f"The folder {name} holds an adapter without its model. Give the folder of the merged model, or load "
                "the two with peft and pass them in Python or with --model-from-file."
            )
        raise UsageError(f"The folder {name} holds no model: it has neither config.json nor {MODEL_FILE}.")
    with _fetching(name, "model"):
        return AutoConfig.from_pretrained(name, trust_remote_code=False)


def load_network(
    name: str, task: str | None = None, max_length: int | None = None, device: str | None = None
) -> Network:
    """A trained model, from the hub or a folder. One whose head would be random is refused."""
    name = _model_folder(name)
    if name in BUILT_IN:
        raise UsageError(f"`{name}` is untrained. Run `attacktrain train --model {name}`, then give its best_model.")
    if (Path(name) / MODEL_FILE).exists():
        return _load_built_in(Path(name), device)
    task = task or stated_task(name) or CLASSIFICATION.name
    with torch.random.fork_rng(devices=[]):
        model, tokenizer, report = _load(name, spec_of(task).auto_class, "model")
    if missing := sorted(report["missing_keys"]):
        raise UsageError(
            f"{name} has no trained {task} head ({missing[0]} is missing), so its answers would be random. "
            f"Train it first: attacktrain train --model {name}"
        )
    return wrap(model.to(choose_device(device)), tokenizer, max_length, name)


def new_network(
    name: str,
    task: str,
    label_names: Sequence[str] | None,
    corpus: Iterable[str],
    max_length: int | None = None,
    device: str | None = None,
) -> Network:
    """A model to train. It keeps a head that it has, and otherwise gets one for `label_names`."""
    name = _model_folder(name)
    outputs = len(label_names) if label_names else 1
    if name in BUILT_IN:
        if spec_of(task).generative:
            raise UsageError(
                f"`{name}` does classification and regression only. Choose a Hugging Face model for {task}."
            )
        words = WordTokenizer.fit(corpus, max_length or 256)
        module = BUILT_IN[name](len(words), outputs)
        module.label_names, module.attacktrain_task = label_names and list(label_names), task
        return PlainNetwork(module.to(choose_device(device)), words, name=name)
    if (Path(name) / MODEL_FILE).exists():
        return _load_built_in(Path(name), device)
    options: dict[str, Any] = {}
    if not spec_of(task).generative and stated_task(name) != task:
        names = list(label_names or ["score"])
        options = {
            "id2label": dict(enumerate(names)),
            "label2id": {label: index for index, label in enumerate(names)},
            "problem_type": spec_of(task).problem_type,
            "ignore_mismatched_sizes": True,
        }
    model, tokenizer, _ = _load(name, spec_of(task).auto_class, "model", **options)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return wrap(model.to(choose_device(device)), tokenizer, max_length, name)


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
    """Fills a plain module from a run's saved model, and sets its `label_names`."""
    folder = Path(_model_folder(str(folder)))
    if not (folder / MODEL_FILE).exists():
        raise UsageError(f"The folder {folder} holds no saved plain module: {MODEL_FILE} is missing.")
    record = read_json(folder / MODEL_FILE, MODEL_FORMAT)
    try:
        load_model(module, folder / WEIGHTS_FILE)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise UsageError(f"The weights in {folder} cannot be loaded into {type(module).__name__}: {error}") from error
    module.label_names, module.attacktrain_task = record["label_names"], record["task"]
    return module


def as_network(
    model: Any,
    tokenizer: Any = None,
    *,
    max_length: int | None = None,
    pad_id: int | None = None,
    embedding: nn.Module | None = None,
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
    if tokenizer is None:
        raise UsageError(f"{type(model).__name__} needs its tokenizer. Pass tokenizer=.")
    if isinstance(model.get_base_model() if hasattr(model, "get_base_model") else model, PreTrainedModel):
        return wrap(model, tokenizer, max_length)
    return PlainNetwork(model, tokenizer, pad_id=pad_id, embedding=embedding, max_length=max_length)
