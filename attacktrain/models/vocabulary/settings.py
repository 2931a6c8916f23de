"""The token ids and sizes that a model's configurations hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transformers import PreTrainedModel


_ID_LISTS = ("suppress_tokens", "begin_suppress_tokens")
_PHRASE_LISTS = ("bad_words_ids", "force_words_ids")
_ID_ALIASES = ("pad_index", "bos_index", "eos_index", "unk_index", "mask_index", "sep_index")


def configurations(model: PreTrainedModel) -> Iterator[Any]:
    """Every config in the model, once. T5's encoder and decoder, for example, each have a copy."""
    pending = [vars(module).get(name) for module in model.modules() for name in ("config", "generation_config")]
    seen = set()
    while pending:
        config = pending.pop()
        if hasattr(config, "to_dict") and id(config) not in seen:
            seen.add(id(config))
            yield config
            pending.extend(getattr(config, name, None) for name in getattr(config, "sub_configs", ()))


def remap_settings(
    model: PreTrainedModel, new_id: Callable[[str, int], int | None], old_rows: int, new_rows: int
) -> None:
    """`new_id(setting, id)` is None for a token that is gone; a phrase that holds one goes with it."""
    for config in configurations(model):
        for name, value in list(vars(config).items()):
            if value is None:
                continue
            if name.endswith("vocab_size") and name != "type_vocab_size" and value == old_rows:
                setattr(config, name, new_rows)
            elif name.endswith("_token_id") or name in _ID_ALIASES or name in _ID_LISTS:
                ids = [new_id(name, old) for old in ([value] if isinstance(value, int) else value)]
                kept = list(dict.fromkeys(new for new in ids if new is not None))
                setattr(config, name, ids[0] if isinstance(value, int) else kept or None)
            elif name in _PHRASE_LISTS:
                phrases = (_phrase(name, phrase, new_id) for phrase in value)
                setattr(config, name, [phrase for phrase in phrases if phrase] or None)
            elif name == "sequence_bias":
                pairs = value.items() if isinstance(value, dict) else value
                biases = ([_phrase(name, phrase, new_id), bias] for phrase, bias in pairs)
                setattr(config, name, [pair for pair in biases if pair[0]] or None)


def _phrase(name: str, phrase: Any, new_id: Callable[[str, int], int | None]) -> list[Any]:
    if not all(isinstance(part, int) for part in phrase):  # a choice between phrases
        return [choice for part in phrase if (choice := _phrase(name, part, new_id))]
    ids = [new_id(name, old) for old in phrase]
    return [] if None in ids else ids


def ids_in_settings(model: PreTrainedModel) -> set[int]:
    found: set[int] = set()

    def collect(value: object) -> None:
        if isinstance(value, int):
            found.add(value)
        elif isinstance(value, list | tuple | dict):
            for part in value:
                collect(part)

    for config in configurations(model):
        for name, value in vars(config).items():
            if name.endswith("_token_id") or name in (*_ID_ALIASES, *_ID_LISTS, *_PHRASE_LISTS, "sequence_bias"):
                collect(value)
    return found
