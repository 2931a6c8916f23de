"""Cutting down a tokenizer.json."""

from __future__ import annotations

import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attacktrain.errors import UsageError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


_KEPT_FILES = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def needed_ids(tokenizer: PreTrainedTokenizerBase, used: set[int]) -> set[int]:
    """`used`, and what the tokenizer needs to reach those tokens and to spell any other word."""
    layout = json.loads(tokenizer.backend_tokenizer.to_str())
    model = layout["model"]
    if model["type"] not in ("WordPiece", "BPE", "Unigram"):
        raise UsageError(f"Trimming works on WordPiece, BPE and Unigram tokenizers; this one is {model['type']}.")
    vocabulary = _vocabulary(model)
    prefix, suffix = model.get("continuing_subword_prefix") or "", model.get("end_of_word_suffix") or ""
    used = used | {token["id"] for token in layout["added_tokens"]} | {*tokenizer.all_special_ids, model.get("unk_id")}
    pending = [
        token
        for token, id_ in vocabulary.items()
        if id_ in used
        or token == model.get("unk_token")
        or len(token.removeprefix(prefix).removesuffix(suffix)) <= 1
        or re.fullmatch("<0x[0-9A-F]{2}>", token)
    ]
    parents: dict[str, list[str]] = defaultdict(list)
    for left, right, merged in _merges(model):
        parents[merged] += left, right
    kept = set()
    while pending:
        kept.add(token := pending.pop())
        pending += parents.pop(token, ())
    return (used - {None}) | {vocabulary[token] for token in kept}


def _vocabulary(model: dict[str, Any]) -> dict[str, int]:
    if model["type"] == "Unigram":
        return {token: id_ for id_, (token, _) in enumerate(model["vocab"])}
    return model["vocab"]


def _merges(model: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    prefix = model.get("continuing_subword_prefix") or ""
    for left, right in model.get("merges", ()):
        yield left, right, left + right.removeprefix(prefix)


def keep_tokens(tokenizer: PreTrainedTokenizerBase, new_ids: dict[int, int]) -> Any:
    """A tokenizer of the same class with only the keys of `new_ids`. It is read from files, as a saved one will be."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tokenizer.save_pretrained(folder)
        for path in folder.iterdir():
            if path.is_file() and path.name not in _KEPT_FILES:
                path.unlink()
        layout = json.loads((folder / "tokenizer.json").read_text("utf-8"))
        _cut(layout, new_ids)
        (folder / "tokenizer.json").write_text(json.dumps(layout), "utf-8")
        settings = json.loads((folder / "tokenizer_config.json").read_text("utf-8"))
        for stale in ("added_tokens_decoder", "vocab", "merges", *tokenizer.vocab_files_names):
            settings.pop(stale, None)
        (folder / "tokenizer_config.json").write_text(json.dumps(settings), "utf-8")
        trimmed = type(tokenizer).from_pretrained(folder)
    trimmed.name_or_path = ""
    return trimmed


def _cut(layout: dict[str, Any], new_ids: dict[int, int]) -> None:
    model = layout["model"]
    if model["type"] == "Unigram":
        model["vocab"] = [entry for id_, entry in enumerate(model["vocab"]) if id_ in new_ids]
        model["unk_id"] = new_ids.get(model["unk_id"])
    else:
        model["vocab"] = {token: new_ids[id_] for token, id_ in model["vocab"].items() if id_ in new_ids}
    if "merges" in model:
        model["merges"] = [merge[:2] for merge in _merges(model) if all(token in model["vocab"] for token in merge)]
    for token in layout["added_tokens"]:
        token["id"] = new_ids[token["id"]]
    if layout.get("padding"):
        layout["padding"]["pad_id"] = new_ids[layout["padding"]["pad_id"]]
    _remap_processor(layout.get("post_processor") or {}, new_ids)


def _remap_processor(processor: dict[str, Any], new_ids: dict[int, int]) -> None:
    for inner in processor.get("processors", ()):
        _remap_processor(inner, new_ids)
    for special in processor.get("special_tokens", {}).values():
        special["ids"] = [new_ids[id_] for id_ in special["ids"]]
    for role in ("cls", "sep"):
        if role in processor:
            processor[role][1] = new_ids[processor[role][1]]
