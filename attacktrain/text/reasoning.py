"""The marks with which language models set their reasoning apart from their answer."""

from __future__ import annotations

_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}


def answer_start(text: str) -> int:
    """Where the answer begins: at the text's end, if the reasoning never stops. A template may have opened it."""
    start = max((text.rfind(mark) + len(mark) for mark in _MARKS.values() if mark in text), default=0)
    return len(text) if text[start:].lstrip().startswith(tuple(_MARKS)) else start


def closing_of(prompt: str) -> str:
    """What ends the reasoning that a prompt's last words open, if they do."""
    return next((f"\n{end}\n\n" for start, end in _MARKS.items() if prompt.rstrip().endswith(start)), "")
