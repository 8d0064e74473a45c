"""Stepping each parameter during backward."""

import copy
import gc

import pytest
import torch
from optim_support import (
    ALL_OPTIONS,
    assert_same,
    make,
    params_of,
    snapshot,
    through_a_file,
    weights,
)
from torch import nn

from opsnn.optim import SGD, StepReport


def trained(name, in_backward, micro_batches=1, **options):
    torch.manual_seed(0)
    shared = nn.Linear(70, 70)
    model = nn.Sequential(nn.Linear(3, 70), shared, nn.Tanh(), shared).bfloat16()
    groups = [{"params": model[0].parameters(), "lr": 0.02}, {"params": shared.parameters()}]
    optimizer = make(name, groups, step_in_backward=in_backward, **options)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    for _ in range(3):
        for left in reversed(range(micro_batches)):
            optimizer.step_in_backward = in_backward and left == 0
            model(torch.randn(4, 3).bfloat16()).square().mean().backward()
        assert all((param.grad is None) == in_backward for param in model.parameters())
        optimizer.step()
        assert optimizer.last_step == StepReport(native=4)
        scheduler.step()
        optimizer.zero_grad()
        optimizer.load_state_dict(through_a_file(optimizer))  # It makes the groups anew.
    return snapshot(optimizer)


@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_has_the_bits_of_an_ordinary_step(name):
    assert_same(*(trained(name, on, rounding="stochastic") for on in (False, True)))


def test_with_accumulation_and_8_bit_state():
    options = {"master_weights": True, "state_dtype": torch.uint8}
    assert_same(*(trained("AdamW", on, 3, **options) for on in (False, True)))


def test_late_groups_copies_and_fallbacks():
    first, late, frozen = (nn.Parameter(torch.zeros(shape)) for shape in (1, (1,) * 9, 1))
    optimizer = SGD([first, frozen.requires_grad_(False)], lr=1, step_in_backward=True)
    optimizer.add_param_group({"params": [late]})
    frozen.requires_grad_()
    for each in (copy.deepcopy(optimizer), optimizer):
        sum(param.sum() for param in params_of(each)).backward()
        assert [param.item() for param in params_of(each)] in ([-1, 0, -1], [-1, -1, -1])
        each.step()
        assert [param.item() for param in params_of(each)] == [-1, -1, -1]
        assert [(f.group, f.index) for f in each.last_step.fallbacks] == [(1, 0)]


def test_the_hooks_go_with_the_optimizer():
    (param,) = weights(3)
    SGD([param], step_in_backward=True)
    gc.collect()
    param.sum().backward()
    assert param.grad.tolist() == [1, 1, 1] and not param._post_accumulate_grad_hooks


def test_it_cannot_be_turned_on_beside_clipping():
    optimizer = SGD(weights(3), max_grad_norm=1.0)
    with pytest.raises(ValueError, match=r"step_in_backward.*max_grad_norm"):
        optimizer.step_in_backward = True
    assert not optimizer.step_in_backward


def test_the_newest_optimizer_takes_over():
    param = nn.Parameter(torch.zeros(1))
    optimizers = [SGD([param], lr=lr, step_in_backward=True) for lr in (1, 0.25)]
    param.sum().backward()
    assert param.item() == -optimizers[-1].defaults["lr"]


def test_a_parameter_that_has_moved_is_found():
    dropped, kept = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
    optimizer = SGD([dropped, kept], lr=1, step_in_backward=True)
    del optimizer.param_groups[0]["params"][0]
    (dropped + 2 * kept).sum().backward()
    assert (dropped.item(), kept.item()) == (0, -2)
