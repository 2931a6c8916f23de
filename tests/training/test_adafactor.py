import copy
import json

import pytest
import torch
from safetensors.torch import load, save

from attacktrain.training.adafactor import HEURISTIC, Adafactor, FactorDim, default_factor_map

ROW, COL, BATCH, NONE = FactorDim.ROW, FactorDim.COLUMN, FactorDim.BATCH, FactorDim.NONE


def parameter(values, gradient=None):
    made = torch.nn.Parameter(torch.as_tensor(values, dtype=torch.float32).clone())
    made.grad = torch.ones_like(made) if gradient is None else torch.as_tensor(gradient, dtype=torch.float32)
    return made


def stepped(values, gradient=None, lr=0.1, **options):
    weight = parameter(values, gradient)
    optimizer = Adafactor([("layer.weight", weight)], lr, **options)
    optimizer.step()
    return weight.detach(), optimizer.state[weight]


def close(tensor, expected):
    torch.testing.assert_close(tensor, torch.as_tensor(expected, dtype=tensor.dtype).expand_as(tensor))


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [
        ({"min_dim_size_to_factor": 0}, {"v_row": 0.9, "v_col": 0.1}, {"v_row": 0.9574349, "v_col": 0.6169143}),
        (
            {"min_dim_size_to_factor": 0, "global_norm_clip_threshold": 1.0},
            {"v_row": 0.9, "v_col": 0.1},
            {"v_row": 0.4788106, "v_col": 0.1382899},
        ),
        ({"min_dim_size_to_factor": 32, "beta1": 0.0}, {"v": 0.5}, {"v": 0.7871746, "m": 0.1}),
    ],
)
def test_worked_cases_at_the_second_step(options, before, after):
    weight = parameter(torch.ones(3, 2))
    optimizer = Adafactor([weight], 0.1, **options)
    optimizer.step()
    weight.data.fill_(1)
    for slot, tensor in optimizer.state[weight].items():
        tensor.fill_(before.get(slot, 0))
    optimizer.step()
    for slot, value in after.items():
        close(optimizer.state[weight][slot], value)
    if "global_norm_clip_threshold" in options:
        close(weight.grad, 1)
    close(weight.detach(), 0.9)


def test_asymmetric_worked_case():
    weight, _ = stepped([[1, 2], [3, 4], [5, 6]], [[1, -2], [3, 0.5], [-1, 4]], min_dim_size_to_factor=0)
    close(weight, [[0.711872, 2.424717], [2.364492, 3.921936], [5.156259, 5.539330]])


@pytest.mark.parametrize(
    ("shape", "rule", "minimum", "expected"),
    [
        ((24, 16), HEURISTIC, 8, [(16,), (24,), (1,)]),
        ((24, 16), (ROW, COL), 8, [(16,), (24,), (1,)]),
        ((24, 16), (COL, ROW), 8, [(16,), (24,), (1,)]),
        ((24, 16), (ROW, COL), 32, [(1,), (1,), (24, 16)]),
        ((24, 16), None, 8, [(1,), (1,), (24, 16)]),
        ((24, 4, 16), (COL, BATCH, ROW), 32, [(4, 16), (24, 4), (1,)]),
        ((24, 4, 16), (ROW, BATCH, COL), 32, [(24, 4), (4, 16), (1,)]),
        ((24, 4, 16), (COL, ROW, ROW), 32, [(4, 16), (24,), (1,)]),
        ((24, 4, 16), ("column", "column", "row"), 32, [(16,), (24, 4), (1,)]),
        ((24, 4, 16), (NONE, BATCH, NONE), 0, [(1,), (1,), (24, 4, 16)]),
        ((), HEURISTIC, 0, [(1,), (1,), ()]),
    ],
)
def test_state_shapes(shape, rule, minimum, expected):
    _, state = stepped(torch.ones(shape), factor_map=[("layer/weight", rule)], min_dim_size_to_factor=minimum)
    assert [tuple(state[slot].shape) for slot in ("v_row", "v_col", "v", "m")] == [*expected, (1,)]


def test_a_batch_axis_holds_independent_matrices():
    values, gradient = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    together, _ = stepped(values, gradient, factor_map=[("", (BATCH, ROW, COL))])
    close(together, torch.stack([stepped(*pair, min_dim_size_to_factor=0)[0] for pair in zip(values, gradient)]))


def test_logical_rules_override_the_map():
    rules = {"embed": ROW, "mlp": COL, "layers": BATCH, "other": NONE}

    def state(*axes):
        options = {"logical_factor_rules": rules, "param_axes": [("", axes)], "factor_map": [("", None)]}
        return stepped(torch.ones(2, 3, 4), **options)[1]

    assert state("layers", "embed", "mlp")["v_row"].shape == (2, 3)
    assert state("layers", "embed", "other")["v"].shape == (2, 3, 4)
    with pytest.raises(ValueError, match="NONE"):
        state("other", "embed", "mlp")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 1.8),
        ({"multiply_by_parameter_scale": False}, 1.9),
        ({"multiply_by_parameter_scale": [("bias", True), ("weight", False), ("", True)]}, 1.9),
        ({"max_parameter_scale": 0.5}, 1.95),
        ({"epsilon2": 4.0}, 1.6),
        ({"clipping_threshold": 0.5}, 1.9),
        ({"beta1": 0.75}, 1.95),
        ({"weight_decay_rate": 0.25}, 1.3),
        ({"weight_decay_rate_lr_exponent": 2}, 1.78),
        ({"weight_decay_rate": 0.5, "weight_decay_rate_lr_exponent": 1}, 1.7),
        ({"initial_step": 7, "step_offset": 7, "clipping_threshold": None}, 1.8),
        ({"initial_step": 3, "decay_rate": 1.0, "clipping_threshold": None}, 1.6),
    ],
)
def test_each_option_by_hand(options, expected):
    close(stepped([2.0, 2.0], **options)[0], expected)


def test_nan_elements_keep_their_old_values():
    weight, state = stepped([2.0, 2.0], [1.0, torch.nan], skip_nan_updates=True, clipping_threshold=None)
    close(weight, [1.8, 2.0])
    close(state["v"], [1.0, 0.0])


def test_zero_gradients_do_not_underflow():
    close(stepped(torch.ones(3, 2), torch.zeros(3, 2), min_dim_size_to_factor=0)[0], 1)


@pytest.mark.parametrize(
    ("shape", "options", "error"),
    [
        ((2, 2, 2), {}, ValueError),
        ((2, 2), {"factor_map": [("", (ROW,))]}, ValueError),
        ((2, 2), {"factor_map": [("", None)], "factored": False}, ValueError),
        ((2, 2), {"factor_map": [("bias", None)]}, KeyError),
        ((2, 2), {"factor_map": (ROW, COL)}, TypeError),
        ((2, 2), {"multiply_by_parameter_scale": 1.0}, TypeError),
        ((2, 2), {"step_offset": 1}, ValueError),
        ((2, 2), {"lr": None}, ValueError),
    ],
)
def test_bad_options(shape, options, error):
    with pytest.raises(error):
        stepped(torch.ones(shape), **options)


def test_groups_share_the_step_count_and_own_their_decay():
    late, decayed = parameter([2.0]), parameter([2.0])
    groups = [{"params": [("late", late)]}, {"params": [("decayed", decayed)], "weight_decay_rate": 0.25}]
    optimizer = Adafactor(groups, 0.1)
    late.grad = None
    optimizer.step()
    close(decayed.detach(), 1.3)
    late.grad = torch.ones(1)
    optimizer.step()
    close(optimizer.state[late]["v"], 2**-0.8)
    close(late.detach(), 1.8)


@pytest.mark.parametrize("beta1", [None, 0.9])
@pytest.mark.parametrize("shape", [(7, 5), (5, 7), (6,)])
def test_agrees_with_transformers_over_100_steps(shape, beta1):
    from transformers.optimization import Adafactor as Peer

    generator = torch.Generator().manual_seed(0)
    start = torch.randn(shape, generator=generator)
    ours, theirs = parameter(start), parameter(start)
    optimizers = (
        Adafactor([ours], 0.01, min_dim_size_to_factor=0, beta1=beta1),
        Peer([theirs], 0.01, relative_step=False, beta1=beta1),
    )
    for _ in range(100):
        ours.grad = torch.randn(shape, generator=generator)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    close(ours.detach(), theirs.detach())
    assert (ours - start).abs().max() > 0.05


def test_a_bf16_convolution_resumes_exactly_from_safetensors_and_json():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv1d(64, 128, 3), torch.nn.Conv1d(128, 2, 1)).bfloat16()
    inputs = torch.randn(2, 64, 5).bfloat16()

    def build(net):
        return Adafactor(net.named_parameters(prefix="module"), 0.01, beta1=0.9, factor_map=default_factor_map(net))

    def train(net, optimizer):
        for _ in range(3):
            optimizer.zero_grad()
            net(inputs).square().sum().backward()
            optimizer.step()

    first = build(model)
    train(model, first)
    assert first.state[model[0].weight]["v_col"].shape == (64, 3)
    saved, twin = first.state_dict(), copy.deepcopy(model)
    second = build(twin)
    state = {str(index): load(save(slots)) for index, slots in saved["state"].items()}
    second.load_state_dict({"state": state, "param_groups": json.loads(json.dumps(saved["param_groups"]))})
    assert {tensor.dtype for slots in second.state.values() for tensor in slots.values()} == {torch.float32}
    train(model, first)
    train(twin, second)
    assert all(torch.equal(*pair) for pair in zip(model.parameters(), twin.parameters()))
