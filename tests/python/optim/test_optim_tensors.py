"""Tensors that a loop over raw pointers could get wrong."""

import pytest
import torch
from optim_support import Pair, assert_same, each_class, params_of, reasons, weights, with_gradient
from torch import nn

from opsnn.optim import SGD, AdamW

pytestmark = pytest.mark.usefixtures("each_reader")


@each_class
def test_only_the_gradient_decides_who_is_stepped(name):
    pair = Pair(name, lambda: [*weights(3), torch.ones(4)])
    pair.step(2, gradient=lambda p: None if p.requires_grad else torch.randn_like(p))
    assert (params_of(pair.ours)[1] != 1).all()


@each_class
def test_gradients_are_left_unchanged(name):
    gradient = torch.randn(67)
    pair = Pair(name, lambda: weights(67), maximize=True)
    pair.step(2, gradient=lambda _: gradient.clone())
    assert_same(params_of(pair.ours)[0].grad, gradient)


@pytest.mark.parametrize("name", ["SGD", "Adagrad"])
def test_sparse_gradients_go_through_torch(name):
    def uncoalesced(param):
        if param.dim() == 1:
            return torch.randn_like(param)
        return torch.sparse_coo_tensor(
            [[1, 3, 1]], torch.randn(3, 2), param.shape, check_invariants=True
        )

    pair = Pair(name, lambda: weights(3, (5, 2)), weight_decay=0)
    pair.step(3, gradient=uncoalesced, fallbacks=1)
    assert reasons(pair.ours) == ["the gradient is sparse"]


def channels_last(tensor):
    return tensor.contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("shape", [(4, 3, 5, 5), (4, 3, 1, 1), (4, 1, 3, 3)])
@pytest.mark.parametrize("layout", [channels_last, torch.Tensor.contiguous])
def test_channels_last(shape, layout):
    pair = Pair("AdamW", lambda: [nn.Parameter(channels_last(torch.randn(shape)))])
    pair.step(2, gradient=lambda _: layout(torch.randn(shape)))
    ours, theirs = (optimizer.state[params_of(optimizer)[0]]["exp_avg"] for optimizer in pair)
    assert ours.stride() == theirs.stride()


@each_class
@pytest.mark.parametrize(
    "gradient",
    [
        lambda p: torch.randn(p.shape[::-1]).t(),
        lambda p: torch.autograd.grad(p.sum(), p)[0],  # Stride 0.
        lambda p: torch.randn(p.numel() + 1)[1:].view(p.shape),  # Off a vector's alignment.
    ],
)
def test_strided_gradients_and_parameters(name, gradient):
    pair = Pair(name, lambda: [*weights((9, 40)), nn.Parameter(torch.randn(9, 80)[:, 1::2])])
    pair.step(2, gradient=gradient)


@each_class
def test_complex_parameters_go_through_torch(name):
    Pair(name, lambda: [*weights(3, dtype=torch.cfloat), *weights(4)]).step(3, fallbacks=1)


@pytest.mark.parametrize(
    ("param", "gradient", "reason"),
    [
        (lambda p: p, torch._neg_view, "the gradient is lazily negated"),
        (torch._neg_view, lambda g: g, "the parameter is lazily negated"),
        (lambda p: p, lambda g: torch._efficientzerotensor(g.shape), "the gradient has no memory"),
        (lambda p: p.view([1] * 8 + [5]), lambda g: g, "the parameter has more than 8 dimensions"),
    ],
)
def test_unusual_tensors_go_through_torch(param, gradient, reason):
    pair = Pair("AdamW", lambda: [param(torch.randn(5))])
    pair.step(2, gradient=lambda p: gradient(torch.randn(p.shape)), fallbacks=1)
    assert reasons(pair.ours) == [reason]


def test_another_device_goes_through_torch():
    params = [with_gradient([1], [1]), nn.Parameter(torch.ones(3, device="meta"))]
    params[1].grad = torch.ones_like(params[1])
    optimizer = AdamW(params)
    optimizer.step()
    assert optimizer.last_step.native == 1
    assert reasons(optimizer) == ["the parameter is not a dense tensor on the CPU"]
    assert [optimizer.state[param]["step"] for param in params] == [1, 1]


def test_subclasses_are_native_only_if_they_override_nothing():
    class Labelled(nn.Parameter):
        pass

    class Intercepting(torch.Tensor):
        pass

    pair = Pair("SGD", lambda: [Labelled(torch.ones(3)), torch.ones(3).as_subclass(Intercepting)])
    pair.step(2, fallbacks=1)
    assert pair.ours.last_step.fallbacks[0].index == 1


@each_class
def test_a_group_may_mix_dtypes(name):
    pair = Pair(name, lambda: [*weights(5), *weights(70, dtype=torch.float64), *weights(0)])
    pair.step(2)


@each_class
@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_overlapping_entries_run_one_after_another(name):
    def make():
        buffer, twice = torch.randn(100), torch.randn(5)
        return [buffer[:60], twice, buffer[40:], twice, torch.randn(3)]

    Pair(name, make).step(3)


def test_parameters_that_share_a_gradient():
    shared = torch.randn(5)
    Pair("AdamW", lambda: weights(5, 5)).step(2, gradient=lambda _: shared)


@pytest.mark.parametrize(
    "move",
    [
        lambda p: setattr(p, "data", p.data * 2),
        lambda p: p.data.mul_(2),
        lambda p: p.share_memory_(),
        lambda p: nn.utils.vector_to_parameters(torch.arange(12.0), [p]),
        lambda p: setattr(p, "data", p.data.t().contiguous().t()),
        lambda p: torch.utils.swap_tensors(p, nn.Parameter(torch.ones(3, 4))),
    ],
)
def test_parameters_may_move_between_steps(move):
    pair = Pair("AdamW", lambda: weights((3, 4)))
    pair.step()
    for optimizer in pair:
        move(params_of(optimizer)[0])
    pair.step(2)


def test_a_lazy_clone_is_not_written_through():
    original = torch.ones(5)
    param = original._lazy_clone()
    param.grad = torch.ones(5)
    SGD([param], lr=1).step()
    assert (original.tolist(), param.tolist()) == ([1] * 5, [0] * 5)


def test_a_step_holds_on_to_no_tensor():
    param = with_gradient([1, 2], [3, 4])
    optimizer = AdamW([param])
    optimizer.step()
    param.grad.untyped_storage().resize_(0)
    gradient = param.grad
    optimizer.zero_grad()
    assert gradient._use_count() == 1


@each_class
def test_backward_through_a_stale_graph_raises(name):
    pair = Pair(name, lambda: weights(3))
    for _ in range(2):
        loss = (params_of(pair.ours)[0] ** 2).sum()
        pair.step()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@each_class
def test_a_nan_spreads_to_its_element_only(name):
    pair = Pair(name, lambda: weights(67))
    poisoned = torch.randn(67).index_fill(0, torch.tensor([3, 66]), torch.nan)
    pair.step(gradient=lambda _: poisoned, equal_nan=True)
    pair.step(equal_nan=True)
    # Rprop takes signs, and that of NaN is 0.
    assert_same(params_of(pair.ours)[0].isnan(), poisoned.isnan() & (name != "Rprop"))
