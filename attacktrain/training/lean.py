"""A training pass with less waste, made by hooks on the model's own code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, cast

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from attacktrain.models.batching import evaluating
from attacktrain.models.networks.network import Network, reruns_layers
from attacktrain.models.precision import autocast
from attacktrain.reporting.terminal import warn
from attacktrain.training.dropout import QuickDropout

__all__ = ["LeanPass"]

_AFTER_ATTENTION = ("attention.output", "sa_layer_norm")
_TRIAL = ["a short text", "a text that is a good deal longer than the one before it, on purpose"]


def _first_position(_: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(hidden[:, :1] for hidden in inputs)


def _ready_mask(_: nn.Module, args: object, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """transformers takes a mask with four axes as it is. Of one with two, it asks the device whether it is all ones."""
    return args, kwargs | {"attention_mask": kwargs["attention_mask"][:, None, None, :].bool()}


class LeanPass:
    """Inside `applied`, the last layer works on the one position that the head reads, the mask needs no host, and
    the layers may be compiled. A trial decides each: a model whose output it would change goes without.
    """

    def __init__(self, network: Network, precision: str, compiles: bool) -> None:
        self.network, self.precision = network, precision
        module = network.module
        stacks = [part for part in module.modules() if isinstance(part, nn.ModuleList) and len(part)]
        stacks = [] if reruns_layers(module) else stacks  # The backward pass would run them without our hooks.
        self._layers = [layer for layer in stacks[0] if type(layer) is type(stacks[0][0])] if stacks else []
        self._hooks: list[tuple[nn.Module, Any, bool]] = []
        self._compiled: list[Any] = []
        self.description = "eager"
        self._saves_on_cpu = False
        self._words: nn.Embedding | None = None
        self._word_gradient = torch.zeros(0)
        if self._layers and (config := getattr(module, "config", None)) and not config.output_hidden_states:
            last = dict(self._layers[-1].named_modules())
            if cut := next((last[name] for name in _AFTER_ATTENTION if name in last), None):
                body = cast(nn.Module, getattr(network, "base", module).base_model)
                if not compiles:  # Layers share their compiled code, whatever hooks each has.
                    self._keep_if_same((cut, _first_position, False))
                self._keep_if_same((body, _ready_mask, True))
        if compiles:
            self._compile()
        elif self._hooks and network.device.type == "cpu":
            self._saves_on_cpu, words = True, network.embedding
            if type(words) is nn.Embedding and not words.sparse and words.weight.dtype == torch.float32:
                self._words, self._word_gradient = words, torch.zeros_like(words.weight)

    def begin_step(self) -> None:
        """On a CPU, each pass adds its few rows to this gradient of the word embeddings, and makes no other."""
        if self._words is not None and self._words.weight.requires_grad:
            self._words.weight.grad = self._word_gradient.zero_()

    def _logits(self) -> torch.Tensor:
        batch = self.network.tokenize(_TRIAL)  # A causal LM leaves the cutting to its callers.
        return self.network.logits({key: ids[:, : self.network.max_length] for key, ids in batch.items()})

    def _keep_if_same(self, hook: tuple[nn.Module, Any, bool]) -> None:
        with evaluating(self.network.module):
            expected = self._logits()
            self._hooks.append(hook)
            try:
                with self.applied():
                    torch.testing.assert_close(self._logits(), expected, atol=1e-5, rtol=1e-4)
            except Exception:
                self._hooks.pop()

    def _compile(self) -> None:
        """Layer by layer: that is quick, leaves the weights' names alone, and lets hooks reach the embeddings."""
        self._compiled = [torch.compile(layer.forward, dynamic=True) for layer in self._layers]
        try:
            if not self._compiled:
                raise TypeError("the model has no stack of layers")
            with evaluating(self.network.module, gradients=True), self.retaining_graphs():
                self.network.module.train()
                with self.applied(), autocast(self.network.device, self.precision):
                    total = self._logits().float().sum()
                trainable = [p for p in self.network.module.parameters() if p.requires_grad]
                # With the graph retained, as methods may ask: a compiled backward pass must know that from the start.
                torch.autograd.grad(total, trainable, allow_unused=True, retain_graph=True)
            self.description = "compiled layers"
        except Exception as error:
            self._compiled, cause = [], str(error).strip().partition("\n")[0][:200]
            self.description = f"eager, since compiling failed ({cause})"
            warn(f"Training runs {self.description}.")

    def retaining_graphs(self) -> AbstractContextManager[Any]:
        """Goes around forward and backward passes. A compiled one would otherwise overwrite what it has saved."""
        return torch._functorch.config.patch(donated_buffer=False) if self._compiled else nullcontext()

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            for module, hook, with_kwargs in self._hooks:
                stack.enter_context(module.register_forward_pre_hook(hook, with_kwargs=with_kwargs))
            for layer, forward in zip(self._layers, self._compiled):
                if "forward" not in vars(layer):
                    vars(layer)["forward"] = forward
                    stack.callback(vars(layer).pop, "forward")
            if self.network.device.type == "cuda":  # cuDNN's attention plans anew for each shape.
                stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
                torch.backends.cuda.enable_cudnn_sdp(False)
            elif self.precision == "bf16":  # On a CPU, fused attention's backward pass is slower than plain matmuls.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
            if self._saves_on_cpu:
                stack.enter_context(QuickDropout())
            if self._words is not None and self._words.weight.grad is self._word_gradient:
                self._words.sparse = True
                stack.callback(setattr, self._words, "sparse", False)
            yield
