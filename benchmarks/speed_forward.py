"""Times the packed forward pass beside the model's own, `torch.compile` and ONNX Runtime, on an attack's own texts.

All get the same token ids in order of length, on one thread. They take turns, and each one's least CPU time counts.
ONNX Runtime needs `pip install onnx onnxruntime`, and `torch.compile` a C++ compiler.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from attacktrain import AttackArgs, Attacker, load_victim
from attacktrain.evaluation.victims import examples_for
from attacktrain.models.batching import Batcher
from attacktrain.models.packed import PackedEncoder
from attacktrain.models.tokens.splicing import TokenRows

Forward = Callable[[], np.ndarray]


class Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def first_step(rows: list[Any]) -> list[str]:
    """The texts of the first greedy step on these rows."""
    calls: list[list[str]] = []

    def record(texts: list[str]) -> list[list[float]]:
        calls.append(texts)
        return [[0.0, 2.0]] * len(texts)

    Attacker("synonyms", [(text, 1) for text, _ in rows], AttackArgs(silent=True), model=record).attack_dataset()
    return next(texts for texts in calls if len(texts) > len(rows) and rows[0][0] not in texts)


def onnx_sessions(module: Logits, example: tuple[torch.Tensor, ...], folder: Path) -> dict[str, Any]:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    names = ["input_ids", "attention_mask"]
    axes = {name: {0: "rows", 1: "tokens"} for name in names}
    torch.onnx.export(module, example, folder / "fp32.onnx", input_names=names, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(folder / "fp32.onnx", folder / "int8.onnx", per_channel=True, reduce_range=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return {kind: onnxruntime.InferenceSession(folder / f"{kind}.onnx", options) for kind in ("fp32", "int8")}


def contenders(network: Any, texts: list[str], folder: Path) -> dict[str, Forward]:
    rows = TokenRows(network.encode(texts))

    def padded(forward: Callable[..., Any]) -> Forward:
        def run(at: list[int]) -> torch.Tensor:
            batch = network.collate(rows.tokens(at))
            return torch.as_tensor(forward(batch["input_ids"], batch["attention_mask"]))

        return lambda: Batcher(network.device).array(rows.lengths(), run)

    def asking(session: Any) -> Forward:
        return padded(
            lambda ids, mask: session.run(None, {"input_ids": ids.numpy(), "attention_mask": mask.numpy()})[0]
        )

    packed, module = PackedEncoder.of(network), Logits(network.module).eval()

    def unpadded(precision: str) -> Forward:
        return lambda: packed.batcher().array(rows.lengths(), lambda at: packed.outputs(rows.packed(at), precision))

    example = network.tokenize(["a text", "a longer text"])
    sessions = onnx_sessions(module, (example["input_ids"], example["attention_mask"]), folder)
    return {
        "transformers, fp32": padded(module),
        "torch.compile, fp32": padded(torch.compile(copy.deepcopy(module), dynamic=True, options={"freezing": True})),
        **{f"ONNX Runtime, {kind}": asking(session) for kind, session in sessions.items()},
        **{f"packed, {kind}": unpadded(kind) for kind in ("fp32", "bf16", "int8") if packed.supports(kind)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    parser.add_argument("--rows", type=Path, required=True, help="a data file")
    parser.add_argument("--count", type=int, default=8, help="how many of its rows to make candidates of")
    args = parser.parse_args()
    torch.set_num_threads(1)
    victim = load_victim(args.model, device="cpu")
    texts = first_step(list(examples_for(victim, args.rows))[: args.count])
    print(f"{len(texts)} texts, {sum(len(row.ids) for row in victim.network.encode(texts))} tokens")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        forwards = contenders(victim.network, texts, Path(folder))
        seconds: dict[str, list[float]] = {name: [] for name in forwards}
        logits = {}
        for _ in range(3):
            for name, forward in forwards.items():
                start = time.process_time()
                logits[name] = forward()
                seconds[name].append(time.process_time() - start)
    own = next(iter(forwards))
    print("| Forward pass | First call, s | Seconds | Speed | Mean error of a logit |\n|---|---|---|---|---|")
    for name, taken in seconds.items():
        speed, error = min(seconds[own]) / min(taken), np.abs(logits[name] - logits[own]).mean()
        print(f"| {name} | {taken[0]:.1f} | {min(taken):.2f} | {speed:.2f}× | {error:.1g} |")


if __name__ == "__main__":
    main()
