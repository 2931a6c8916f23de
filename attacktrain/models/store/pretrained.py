"""Loading a Hugging Face model or an adapter so that every stored weight, and every weight left at random, is known."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from attacktrain.errors import UsageError
from attacktrain.messages import listing
from attacktrain.models.precision import HALF_TYPES
from attacktrain.models.store.sources import Source, without_hub_kernels

if TYPE_CHECKING:
    from transformers import PreTrainedConfig


LARGE_MODEL = 1_000_000_000
"""In weights."""
_ADAPTER_FILE = "adapter_config.json"
_OUTPUT_LAYER = re.compile(
    r"base_model\.model\.(classifier|score|logits_proj|classification_head)(\.out_proj)?\.weight"
)
_WRAPPER = re.compile(r"\.(module|_orig_mod)(?=\.)")
# Left in checkpoints by pretraining, by a loss, by older transformers, and for images. No text's output needs them.
_LEFTOVER = re.compile(
    r"(^|\.)(pooler|cls|lm_head|lm_predictions|mask_predictions|predictions|vocab_\w+|position_ids|masked_bias|inv_freq)\b"
    r"|^(loss\w*|criterion)\.|attn\.bias$|(^|\.)(visual|vision_tower|audio_tower|multi_modal_projector|mtp)\."
)


class Loaded(NamedTuple):
    model: Any
    tokenizer: Any
    untrained: list[str]
    """The weights of the head that are still random. None of the body's is."""
    unused: list[str]
    """Stored weights that the model has no place for."""


def load_config(source: Source) -> Any:
    """For an adapter, the config of the model that it makes of its base."""
    from transformers import AutoConfig

    if source.is_folder and _is_adapter(source):
        return _Adapter(source).config()
    if source.is_folder and not source.has("config.json"):
        source.refuse_other_format()
        raise UsageError(f"The folder {source} holds no model: it has no config.json. Save one with save_pretrained.")
    try:
        return source.load(AutoConfig, "model")
    except UsageError:
        if not _is_adapter(source):
            raise
    return _Adapter(source).config()


def load_tokenizer(name: str) -> Any:
    from transformers import AutoTokenizer

    return Source.of(name).load(AutoTokenizer, "tokenizer")


def load_model(
    source: Source, auto_class: str, role: str, config: PreTrainedConfig = None, frozen_precision: str = "fp32"
) -> Loaded:
    """Refuses a model whose body would be random in any part.

    `frozen_precision` is for a model whose weights will not train: unless it is fp32, a large one gets 16 bits.
    """
    from transformers import AutoTokenizer

    if auto_class == "AutoModelForCausalLM" and hasattr(config, "text_config"):
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

        if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:  # As LLaVA, which reads a text alone all the same.
            auto_class = "AutoModelForImageTextToText"
    adapter = getattr(config, "attacktrain_adapter", None)
    if adapter:
        loaded = _Adapter(source).merged(auto_class, config)
    else:
        loaded = _load_weights(source, auto_class, role, config, _dtype_for(auto_class, config, frozen_precision))
    has_tokenizer = not adapter or source.has("tokenizer_config.json")
    tokenizer = (source if has_tokenizer else _Adapter(source).base).load(AutoTokenizer, role, config=config)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:  # What transformers builds when the files are missing.
        raise UsageError(f"The {role} {str(source)!r} has no tokenizer files. Save its tokenizer in the same folder.")
    return loaded._replace(tokenizer=tokenizer)


def _dtype_for(auto_class: str, config: PreTrainedConfig, precision: str) -> torch.dtype:
    """It does not depend on the device, so that a run can be resumed on another."""
    import transformers

    if precision == "fp32":
        return torch.float32
    with torch.device("meta"), torch.random.fork_rng(devices=[]), without_hub_kernels():
        outline = getattr(transformers, auto_class).from_config(copy.deepcopy(config), trust_remote_code=False)
    if outline.num_parameters() < LARGE_MODEL:
        return torch.float32
    return HALF_TYPES.get(precision) or (torch.float16 if config.dtype == torch.float16 else torch.bfloat16)


def _load_weights(
    source: Source, auto_class: str, role: str, config: PreTrainedConfig, dtype: torch.dtype = torch.float32
) -> Loaded:
    import transformers

    def attempt(**options: object) -> tuple[Any, list[str], list[str]]:
        options |= {"dtype": dtype, "output_loading_info": True, "ignore_mismatched_sizes": True}
        model, report = source.load(getattr(transformers, auto_class), role, config=config, **options)
        random = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
        return model, sorted(random), sorted(report["unexpected_keys"])

    model, random, unused = attempt()
    if renames := _wrapper_prefixes(random, unused):
        model, random, unused = attempt(key_mapping=renames)
        model._weight_conversions = None  # Or saving would put the prefixes back.
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    if missing := [key for key in random if key.startswith(body) and "pooler" not in key]:
        stored = f" It stores others, such as {unused[0]}." if unused else ""
        raise UsageError(
            f"The {role} {str(source)!r} would be random in part: {len(missing)} weights of a {type(model).__name__} "
            f"are missing or of another size, such as {missing[0]}.{stored} Build it in Python, load its weights, and "
            "save it with save_pretrained, or pass the object."
        )
    return Loaded(model, None, random, [key for key in unused if not _LEFTOVER.search(key)])


def _wrapper_prefixes(missing: Collection[str], unused: Collection[str]) -> dict[str, str]:
    """Patterns that take off what DataParallel, torch.compile or a Lightning module put into the weights' names."""
    wanted = {*missing, *(key.partition(".")[2] for key in missing if key.count(".") > 2)}  # A bare body's names too.
    prefixes: Counter[str] = Counter()
    for key in (_WRAPPER.sub("", key) for key in unused):
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        if (start := next((start for start in starts if key[start:] in wanted), None)) is not None:
            prefixes[key[:start]] += 1
    if not prefixes:
        return {}
    prefix = prefixes.most_common(1)[0][0]
    inner = {r"\.(?:module|_orig_mod)\.": "."} if any(map(_WRAPPER.search, unused)) else {}
    if not prefix:
        return inner
    return {rf"^{re.escape(prefix)}(?:module\.|_orig_mod\.)*": ""} | inner


def _is_adapter(source: Source) -> bool:
    whole = source.is_folder and any(
        any(Path(source.place).glob(name)) for name in ("model*.safetensors", "pytorch_model*")
    )
    return not whole and source.has(_ADAPTER_FILE)


class _Adapter:
    """What peft's `save_pretrained` wrote. It names its base, and is loaded by merging it into that."""

    def __init__(self, source: Source) -> None:
        from peft import PeftConfig

        self.source = source
        with source.fetching("adapter"):
            self.settings = PeftConfig.from_pretrained(source.place, revision=source.revision)
        base = self.settings.base_model_name_or_path
        if not base or self.settings.is_prompt_learning:
            raise UsageError(
                f"The adapter {source} names no base model, or cannot be merged into one. Load the two with peft, and "
                "pass them in Python or with --model-from-file."
            )
        beside = Path(source.place).resolve().parent / base
        self.base = Source(str(beside) if not Path(base).exists() and beside.is_dir() else base, self.settings.revision)

    def _weights(self) -> dict[str, torch.Tensor]:
        from peft import load_peft_weights

        with self.source.fetching("adapter"):
            return load_peft_weights(self.source.place, device="cpu", revision=self.source.revision)

    def config(self) -> Any:
        from transformers import AutoConfig

        source = self.source if self.source.has("config.json") else self.base
        config = source.load(AutoConfig, f"base of the adapter {self.source},")
        if sizes := [len(weight) for key, weight in self._weights().items() if _OUTPUT_LAYER.fullmatch(key)]:
            config.num_labels = sizes[0]
            head = "Token" if self.settings.task_type == "TOKEN_CLS" else "Sequence"
            config.architectures = [f"{type(config).__name__.removesuffix('Config')}For{head}Classification"]
        config.attacktrain_adapter = True
        return config

    def merged(self, auto_class: str, config: PreTrainedConfig) -> Loaded:
        from peft import PeftModel

        del config.attacktrain_adapter
        base = _load_weights(self.base, auto_class, f"base of the adapter {self.source},", config)
        stored = {key.removeprefix("base_model.model.") for key in self._weights()}
        with self.source.fetching("adapter"):
            adapted = PeftModel.from_pretrained(
                base.model, self.source.place, revision=self.source.revision, torch_device="cpu"
            )
            layers = dict(adapted.get_base_model().named_modules())
            without_layer = [key for key in stored if ".lora_" in key and key.partition(".lora_")[0] not in layers]
            model = adapted.merge_and_unload().requires_grad_(True)
        if without_layer:
            raise UsageError(
                f"The adapter {self.source} is for layers that {self.base} lacks: {listing(without_layer, 2)}."
            )
        vars(model).pop("peft_config", None)
        return Loaded(model, None, [key for key in base.untrained if key not in stored], [])
