"""Adafactor as T5X defines it, as a torch optimizer."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import torch

__all__ = ["HEURISTIC", "Adafactor", "FactorDim", "default_factor_map"]


class FactorDim(str, Enum):
    """What an axis is to the second moment. Rules may also spell these as strings."""

    NONE = "none"
    BATCH = "batch"
    ROW = "row"
    COLUMN = "column"


#: The rule that factors a matrix when its smaller side is at least `min_dim_size_to_factor`.
HEURISTIC = "heuristic"

#: Ordered (regex, value) pairs, searched for in a parameter's "/"-joined name. The first hit wins.
NameMap = Mapping[str, Any] | Sequence[tuple[str, Any]]


def default_factor_map(model: torch.nn.Module, min_dim_size_to_factor: int = 128) -> list[tuple[str, Any]]:
    """Rules for any model. A tensor above rank 2, such as a convolution, is a matrix of (first axis, the rest).

    Args:
        model: A torch module.
        min_dim_size_to_factor: A tensor with a smaller axis keeps its whole second moment.

    Returns:
        A list of (name, rule) for `Adafactor(factor_map=...)`.
    """
    rules = []
    # Longest first, since a pattern allows for a wrapper's prefix and so also fits any name that ends in its own.
    for name, parameter in sorted(model.named_parameters(remove_duplicate=False), key=lambda pair: -len(pair[0])):
        rule: Any = HEURISTIC
        if parameter.ndim > 2:
            large = min(parameter.shape[0], math.prod(parameter.shape[1:])) >= min_dim_size_to_factor
            rule = (FactorDim.ROW, *[FactorDim.COLUMN] * (parameter.ndim - 1)) if large else None
        rules.append((f"(^|/){re.escape(name.replace('.', '/'))}$", rule))
    return rules


class Adafactor(torch.optim.Optimizer):
    """Adafactor (Shazeer and Stern, 2018) with the options and defaults of T5X. See docs/adafactor.md.

    Maps need names: pass `model.named_parameters()`, or groups of (name, parameter) pairs. A group may override any
    option but the maps, the rules and `global_norm_clip_threshold`. Weight decay is not multiplied by `lr`.

    Args:
        params: Parameters, named parameters or groups.
        lr: The learning rate.
        factored: Keep a row and a column in place of a matrix's second moment.
        multiply_by_parameter_scale: Make steps relative to each tensor's scale. A map sets it by name.
        beta1: The momentum, or None for none.
        decay_rate: The exponent of the second moment's decay.
        step_offset: The step that the decay counts from.
        clipping_threshold: The largest root mean square of an update, or None.
        weight_decay_rate: The weight decay, or None.
        weight_decay_rate_lr_exponent: Scales the decay by the learning rate to this power.
        min_dim_size_to_factor: A tensor with a smaller axis keeps its whole second moment.
        epsilon1: Added to the squared gradient.
        epsilon2: The least parameter scale.
        dtype_momentum: The momentum's number type.
        factor_map: How to factor each tensor, by name.
        logical_factor_rules: A label for each axis name. It overrides the factor map.
        param_axes: Each parameter's axis names.
        global_norm_clip_threshold: Clip all gradients together to this norm.
        max_parameter_scale: The largest parameter scale.
        skip_nan_updates: Leave a weight alone where its update is NaN.
        initial_step: The count of finished steps to start from.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | None = None,
        *,
        factored: bool = True,
        multiply_by_parameter_scale: bool | NameMap = True,
        beta1: float | None = None,
        decay_rate: float = 0.8,
        step_offset: int = 0,
        clipping_threshold: float | None = 1.0,
        weight_decay_rate: float | None = None,
        weight_decay_rate_lr_exponent: float | None = None,
        min_dim_size_to_factor: int = 128,
        epsilon1: float = 1e-30,
        epsilon2: float = 1e-3,
        dtype_momentum: torch.dtype = torch.float32,
        factor_map: NameMap | None = None,
        logical_factor_rules: Mapping[str, FactorDim | str] | None = None,
        param_axes: NameMap | None = None,
        global_norm_clip_threshold: float | None = None,
        max_parameter_scale: float | None = None,
        skip_nan_updates: bool = False,
        initial_step: int = 0,
    ) -> None:
        if factor_map is not None and not factored:
            raise ValueError("factor_map has no use with factored=False. Leave one of them out.")
        if (logical_factor_rules is None) != (param_axes is None):
            raise ValueError("logical_factor_rules and param_axes, which names each parameter's axes, go together.")
        if lr is not None and lr < 0:
            raise ValueError(f"lr must not be negative; got {lr}.")
        scale = multiply_by_parameter_scale
        self._scale = scale if isinstance(scale, bool) else _compile(scale, "multiply_by_parameter_scale")
        self._factor_map = None if factor_map is None else _compile(factor_map, "factor_map")
        self._param_axes = None if param_axes is None else _compile(param_axes, "param_axes")
        self._logical_rules = dict(logical_factor_rules or {})
        defaults = {
            "lr": lr,
            "factored": factored,
            "beta1": beta1,
            "decay_rate": decay_rate,
            "step_offset": step_offset,
            "clipping_threshold": clipping_threshold,
            "weight_decay_rate": weight_decay_rate,
            "weight_decay_rate_lr_exponent": weight_decay_rate_lr_exponent,
            "min_dim_size_to_factor": min_dim_size_to_factor,
            "epsilon1": epsilon1,
            "epsilon2": epsilon2,
            "dtype_momentum": dtype_momentum,
            "global_norm_clip_threshold": global_norm_clip_threshold,
            "max_parameter_scale": max_parameter_scale,
            "skip_nan_updates": skip_nan_updates,
            "step": initial_step,
        }
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        rules = ("_scale", "_factor_map", "_param_axes", "_logical_rules")
        return {**super().__getstate__(), **{name: getattr(self, name) for name in rules}}

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Settles each parameter's rule now, so that a bad one fails early, and keeps it as plain values."""
        if "weight_decay" in param_group:
            raise ValueError("Adafactor's option is weight_decay_rate, which is not multiplied by lr.")
        super().add_param_group(dict(param_group))
        group = self.param_groups.pop()
        if self.param_groups:
            group["step"] = self.param_groups[0]["step"]
        group["dtype_momentum"] = str(group["dtype_momentum"]).removeprefix("torch.")
        scale = group.pop("multiply_by_parameter_scale", self._scale)
        group["plans"] = []
        for name, parameter in zip(group.get("param_names") or [None] * len(group["params"]), group["params"]):
            plan = _plan(self._rule(name) if group["factored"] else None, parameter.shape, name, group)
            plan["scaled"] = scale if isinstance(scale, bool) else bool(_look_up(scale, name))
            group["plans"].append(plan)
        self.param_groups.append(group)

    def _rule(self, name: str | None) -> Any:
        if self._param_axes is None:
            return HEURISTIC if self._factor_map is None else _look_up(self._factor_map, name)
        axes = _look_up(self._param_axes, name)
        if axes is None:
            return None
        rule = [_label(self._logical_rules[axis]) for axis in axes]
        if FactorDim.ROW not in rule or FactorDim.COLUMN not in rule:
            return [FactorDim.BATCH if label is FactorDim.BATCH else FactorDim.NONE for label in rule]
        if FactorDim.NONE in rule:
            raise ValueError(f"{name}: the axes {axes} give ROW and COLUMN together with NONE. Label every axis.")
        return rule

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            if group["lr"] is None:
                raise ValueError("Adafactor needs a learning rate to step. Pass lr.")
            if group["step"] < group["step_offset"]:
                raise ValueError(
                    f"Step {group['step']} is before step_offset {group['step_offset']}. "
                    "Load the state that the offset belongs to, or pass initial_step."
                )
        shrink = self._global_clip_factor()
        for group in self.param_groups:
            for parameter, plan in zip(group["params"], group["plans"]):
                if parameter.grad is not None and parameter.numel():
                    gradient = parameter.grad.to_dense().float()
                    self._update(parameter, gradient if shrink is None else gradient * shrink.to(gradient), plan, group)
            group["step"] += 1
        return loss

    def _global_clip_factor(self) -> torch.Tensor | None:
        threshold = self.param_groups[0]["global_norm_clip_threshold"]
        gradients = [p.grad for group in self.param_groups for p in group["params"] if p.grad is not None]
        if threshold is None or not gradients:
            return None
        norms = [gradient.to_dense().float().norm().to(gradients[0].device) for gradient in gradients]
        return (threshold / torch.stack(norms).norm()).clamp(max=1.0)

    def _update(
        self, parameter: torch.Tensor, gradient: torch.Tensor, plan: dict[str, Any], group: dict[str, Any]
    ) -> None:
        state = self.state[parameter]
        if not state:
            state.update(_zero_state(parameter, plan, group))
        weights, rows, columns = parameter.float(), plan["rows"], plan["columns"]
        mixing = (group["step"] - group["step_offset"] + 1) ** -group["decay_rate"]
        squares = gradient.square().add_(group["epsilon1"])
        new: dict[str, torch.Tensor] = {}

        def remember(name: str, value: torch.Tensor) -> torch.Tensor:
            new[name] = (value * mixing).add_(state[name].view(value.shape), alpha=1 - mixing)
            return new[name]

        if rows or columns:
            by_row, by_column = remember("v_row", _mean(squares, columns)), remember("v_col", _mean(squares, rows))
            # Two roots, because the product of the moments underflows.
            update = (gradient * (by_row / _mean(by_row, rows)).rsqrt_()).mul_(by_column.rsqrt())
        else:
            update = gradient * remember("v", squares).rsqrt()
        if group["clipping_threshold"] is not None:
            update /= (_rms(update, plan["averaged"]) / group["clipping_threshold"]).clamp_(min=1.0)
        rate = group["lr"]
        if plan["scaled"]:
            rate = rate * _rms(weights, plan["averaged"]).clamp_(group["epsilon2"], group["max_parameter_scale"])
        update *= rate
        if group["beta1"] is not None:
            new["m"] = update.mul_(1 - group["beta1"]).add_(state["m"].float(), alpha=group["beta1"])
        decay = group["weight_decay_rate"] or 0.0
        if group["weight_decay_rate_lr_exponent"]:
            decay = (decay or 1.0) * group["lr"] ** group["weight_decay_rate_lr_exponent"]
        stepped = (weights * (1 - decay) if decay else weights) - update
        for old, value in [(parameter, stepped), *((state[name], value) for name, value in new.items())]:
            value = value.reshape(old.shape)
            old.copy_(torch.where(value.isnan(), old, value) if group["skip_nan_updates"] else value)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """As torch's, which would however round the state to each parameter's dtype. Keys may be JSON's strings."""
        saved = {int(index): buffers for index, buffers in state_dict["state"].items()}
        super().load_state_dict({**state_dict, "state": {}})
        for group, saved_group in zip(self.param_groups, state_dict["param_groups"]):
            for parameter, plan, index in zip(group["params"], group["plans"], saved_group["params"]):
                if not saved.get(index):
                    continue
                self.state[parameter] = _zero_state(parameter, plan, group)
                for name, tensor in self.state[parameter].items():
                    if saved[index][name].shape != tensor.shape:
                        raise ValueError(
                            f"The saved {name} of parameter {index} does not fit {tuple(parameter.shape)}."
                        )
                    tensor.copy_(saved[index][name])


def _compile(rules: object, option: str) -> list[tuple[re.Pattern[str], Any]]:
    pairs = list(rules.items()) if isinstance(rules, Mapping) else rules
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str | re.Pattern) for pair in pairs
    ):
        raise TypeError(f"{option} takes ordered (regex, value) pairs; got {rules!r}.")
    return [(re.compile(pattern), value) for pattern, value in pairs]


def _look_up(rules: list[tuple[re.Pattern[str], Any]], name: str | None) -> Any:
    if name is None:
        raise ValueError("A map needs the parameters' names. Pass model.named_parameters().")
    path = name.replace(".", "/")
    for pattern, value in rules:
        if re.search(pattern, path):
            return value
    raise KeyError(f"No pattern of the map matches {path!r}.")


def _label(label: FactorDim | str | None) -> FactorDim:
    return FactorDim.NONE if label is None else FactorDim(label.lower())


def _plan(rule: Any, shape: Sequence[int], name: str | None, group: dict[str, Any]) -> dict[str, Any]:
    """The ROW axes, the COLUMN axes, and the axes that an rms covers."""
    axes = range(len(shape))
    labels = [FactorDim.NONE] * len(shape)
    if rule is not None and rule != HEURISTIC:
        labels = [_label(label) for label in rule]
        if len(labels) != len(shape):
            raise ValueError(f"{name}: the rule has {len(labels)} labels, but the shape is {tuple(shape)}.")
        if len(shape) <= 2 and FactorDim.BATCH not in labels:
            rule = HEURISTIC
    if rule == HEURISTIC:
        if len(shape) > 2:
            raise ValueError(
                f"{name or 'A parameter'} has the shape {tuple(shape)}, and above rank 2 factoring needs a rule. "
                "Pass named parameters and factor_map=default_factor_map(model)."
            )
        labels = [FactorDim.NONE] * len(shape)
        if len(shape) == 2 and min(shape) >= group["min_dim_size_to_factor"]:
            labels = [FactorDim.ROW, FactorDim.COLUMN] if shape[0] <= shape[1] else [FactorDim.COLUMN, FactorDim.ROW]
    return {
        "rows": [axis for axis in axes if labels[axis] is FactorDim.ROW],
        "columns": [axis for axis in axes if labels[axis] is FactorDim.COLUMN],
        "averaged": [axis for axis in axes if labels[axis] is not FactorDim.BATCH],
    }


def _zero_state(parameter: torch.Tensor, plan: dict[str, Any], group: dict[str, Any]) -> dict[str, torch.Tensor]:
    def zeros(used: bool, without: Sequence[int] = (), dtype: torch.dtype = torch.float32) -> torch.Tensor:
        shape = [size for axis, size in enumerate(parameter.shape) if axis not in without] if used else [1]
        return torch.zeros(shape, dtype=dtype, device=parameter.device)

    factored = bool(plan["rows"] or plan["columns"])
    return {
        "v_row": zeros(factored, plan["columns"]),
        "v_col": zeros(factored, plan["rows"]),
        "v": zeros(not factored),
        "m": zeros(group["beta1"] is not None, dtype=getattr(torch, group["dtype_momentum"])),
    }


def _mean(tensor: torch.Tensor, axes: list[int]) -> torch.Tensor:
    return tensor.mean(axes, keepdim=True) if axes else tensor  # torch reads no axes as all of them


def _rms(tensor: torch.Tensor, axes: list[int]) -> torch.Tensor:
    return _mean(tensor.square(), axes).sqrt_()
