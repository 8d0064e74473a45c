"""`max_grad_norm` and `skip_nonfinite`."""

import copy
import math

import pytest
import torch
from optim_support import (
    ALL_OPTIONS,
    assert_same,
    make,
    params_of,
    snapshot,
    train,
    weights,
    with_gradient,
)
from torch import nn
from torch.testing import assert_close

from opsnn import _native
from opsnn.optim import SGD, AdamW, StepReport


@pytest.mark.parametrize("name", ALL_OPTIONS)
@pytest.mark.parametrize("limit", [0.5, 1000])
def test_matches_clip_grad_norm(name, limit):
    groups = [{"params": weights((30, 31), (1,) * 9)}, {"params": weights(7, dtype=torch.float64)}]
    ours = make(name, groups, max_grad_norm=limit)
    params, twins = params_of(ours), copy.deepcopy(params_of(ours))
    theirs = ours._torch_class(twins, **ALL_OPTIONS[name])
    for _ in range(3):
        for param, twin in zip(params, twins, strict=True):
            twin.grad = torch.randn_like(param)
            param.grad = twin.grad.clone()
        gradients = [param.grad.clone() for param in params]
        norm = nn.utils.clip_grad_norm_(twins, limit)
        ours.step()
        theirs.step()
        assert ours.last_step.native == 2
        assert_close(ours.last_step.grad_norm, float(norm), rtol=1e-6, atol=0)
        assert_close(snapshot(ours), snapshot(theirs), rtol=1e-5, atol=1e-6)
        assert_same([param.grad for param in params], gradients)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("value", [0.1, 1e30, 1e-30])
def test_the_norm_is_that_of_float64(value, dtype):
    param = with_gradient(torch.zeros(3_000_001), torch.full((3_000_001,), value), dtype)
    optimizer = SGD([param], max_grad_norm=math.inf)
    optimizer.step()
    assert_close(
        optimizer.last_step.grad_norm, float(param.grad[0]) * 3_000_001**0.5, rtol=1e-12, atol=0
    )


@pytest.mark.parametrize("size", [4096 * 4 - 1, 4096 * 4, 4096 * 8 - 1, 4096 * 107 + 5])
def test_the_norm_counts_each_chunk_once_with_the_same_bits_on_any_threads(size):
    params = [with_gradient(torch.zeros(n), torch.randn(n)) for n in (5, size, size)]
    norms = set()
    try:
        for threads in (1, 3, 7):
            _native.set_num_threads(threads)
            optimizer = SGD(params, max_grad_norm=math.inf)
            optimizer.step()
            norms.add(optimizer.last_step.grad_norm)
    finally:
        _native.set_num_threads(0)
    (norm,) = norms
    assert math.isclose(norm, torch.cat([p.grad for p in params]).double().norm(), rel_tol=1e-12)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_step_that_is_not_finite(bad):
    optimizer = train(AdamW(weights(300, 5), max_grad_norm=1.0, skip_nonfinite=True))
    params_of(optimizer)[1].grad[2] = bad
    before = snapshot(optimizer)
    optimizer.step()
    assert optimizer.last_step.skipped and not math.isfinite(optimizer.last_step.grad_norm)
    assert_same(snapshot(optimizer), before)

    # Without the option it is as in torch, where a NaN spoils everything.
    optimizer.skip_nonfinite = False
    optimizer.step()
    assert bool(params_of(optimizer)[0].isnan().all()) == math.isnan(bad)


def test_without_gradients_the_norm_is_zero():
    optimizer = AdamW(weights(3), max_grad_norm=1.0)
    optimizer.step()
    assert optimizer.last_step == StepReport(grad_norm=0)


@pytest.mark.parametrize("fused", [False, True])
def test_under_a_loss_scale(fused):
    param = nn.Parameter(torch.zeros(2))
    optimizer = SGD([param], lr=1, max_grad_norm=1.0, fused=fused)
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(param @ torch.tensor([3.0, 4])).backward()
    scaler.step(optimizer)
    assert optimizer.last_step.grad_norm == 5 and param.grad.tolist() == [3, 4]
    assert_close(param.detach(), torch.tensor([-0.6, -0.8]))


def test_the_limit_survives_a_copy_and_stays_out_of_checkpoints():
    optimizer = AdamW(weights(3), max_grad_norm=2, skip_nonfinite=True)
    copied = copy.deepcopy(optimizer)
    assert (copied.max_grad_norm, copied.skip_nonfinite) == (2, True)
    assert optimizer.state_dict() == torch.optim.AdamW(weights(3)).state_dict()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        *(({"max_grad_norm": bad}, "max_grad_norm: exp") for bad in (0, -1, math.nan, "1", True)),
        ({"skip_nonfinite": "yes"}, "skip_nonfinite: expected True or False"),
        ({"max_grad_norm": 1, "differentiable": True}, "max_grad_norm.*differentiable"),
    ],
)
def test_bad_options_are_refused_at_construction(options, named):
    with pytest.raises(ValueError, match=named):
        AdamW(weights(3), **options)


@pytest.mark.parametrize("size", [1e200, 1e-200, 1e-320])
def test_the_norm_of_float64_gradients_whose_squares_leave_its_range(size):
    params = weights(64, 36, dtype=torch.float64) + weights(3)
    for param in params:
        param.grad = torch.full_like(param, size if param.dtype is torch.float64 else 0)
    optimizer = AdamW(params, max_grad_norm=1.0)
    optimizer.step()
    assert math.isclose(optimizer.last_step.grad_norm, 10 * size, rel_tol=1e-12)
