"""16-bit weights learn with no option set. Expected values come from torch.optim in float64."""

import copy

import pytest
import torch
from optim_support import (
    ALL_OPTIONS,
    NUMBER_KEYS,
    assert_same,
    make,
    params_of,
    snapshot,
    through_a_file,
    train,
    weights,
    with_gradient,
)
from torch import nn
from torch.testing import assert_close

import opsnn.optim
from opsnn.optim import SGD, Adam, AdamW

each_half = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
each_route = pytest.mark.parametrize("lead", [(), (1,) * 8], ids=["native", "fallback"])

# Each step is far below half the spacing of a weight of 1.5, in float16 too.
TINY_STEPS = {
    "Adadelta": {"lr": 0.03},
    "Adagrad": {"lr": 2e-4, "eps": 1e-12},
    "ASGD": {"lr": 0.1},
    "Rprop": {"lr": 1e-4, "step_sizes": (1e-6, 1e-4)},
    "SGD": {"lr": 0.1},
}


@each_half
@each_route
@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_small_steps_add_up(name, lead, dtype):
    options = TINY_STEPS.get(name, {"lr": 1e-4})
    ours = with_gradient(torch.full((*lead, 32768), 1.5), torch.full((*lead, 32768), 2**-10), dtype)
    exact = with_gradient([1.5], [2**-10], torch.float64)
    optimizer = getattr(opsnn.optim, name)([ours], **options)
    oracle = optimizer._torch_class([exact], **options)
    for _ in range(100):
        optimizer.step()
        oracle.step()
    assert optimizer.last_step.native == (not lead)
    assert_close(1.5 - ours.detach().double().mean(), 1.5 - exact.detach()[0], rtol=0.06, atol=0)


@each_half
def test_weight_decay_and_second_moments_do_not_stall(dtype):
    decayed, driven = (
        with_gradient(torch.ones(4096), torch.full((4096,), g), dtype) for g in (0, 1)
    )
    optimizer = AdamW([decayed, driven], weight_decay=0.1)
    for step in range(1, 3001):
        optimizer.step()
        if step == 1000:
            assert_close(decayed.detach().double().mean().item(), 0.9048, rtol=0, atol=2e-3)
    moments = optimizer.state[driven]["exp_avg_sq"]
    assert_close(moments.double().mean().item(), 0.9503, rtol=0, atol=5e-3)


@each_route
@pytest.mark.parametrize("rounding", [None, "nearest"])
@pytest.mark.parametrize("resumes", [False, True])
def test_a_second_moment_below_the_range_of_fp16(lead, rounding, resumes):
    param = with_gradient(torch.full((*lead, 9), 0.02), torch.full((*lead, 9), 1e-3), torch.float16)
    start, optimizer = param.detach().double(), AdamW([param], rounding=rounding)
    optimizer.step()
    if resumes:
        saved, optimizer = through_a_file(optimizer), AdamW([param], rounding=rounding)
        optimizer.load_state_dict(saved)
    param.grad.zero_()
    optimizer.step()
    assert_close(start - param.detach(), torch.full_like(start, 0.00167), rtol=0, atol=2**-15)


def test_nearest_is_torchs_rounding_and_so_stalls():
    decayed, driven = (with_gradient([1], [g], torch.bfloat16) for g in (0, 1))
    optimizer = copy.deepcopy(AdamW([decayed, driven], weight_decay=0.1, rounding="nearest"))
    optimizer.load_state_dict(through_a_file(optimizer))
    for param, gradient in zip(params_of(optimizer), (0, 1), strict=True):
        param.grad = torch.full_like(param, gradient)
    for _ in range(3000):
        optimizer.step()
    (decayed, _), (_, state) = snapshot(optimizer)
    assert (decayed.item(), state["exp_avg_sq"].item()) == (1, 0.25)


@each_half
@pytest.mark.parametrize("rounding", [None, "nearest"])
@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_checkpoints_have_torchs_keys_and_resume_bit_for_bit(name, rounding, dtype):
    params = weights(300, (1,) * 8 + (300,), dtype=dtype) + weights(5)
    ours = train(make(name, params, rounding=rounding))
    theirs = train(ours._torch_class(copy.deepcopy(params), **ALL_OPTIONS[name]))
    saved, model = through_a_file(ours), theirs.state_dict()
    assert saved["param_groups"] == model["param_groups"]
    assert ours.param_groups[0].keys() == theirs.param_groups[0].keys()
    assert {k: set(v) for k, v in saved["state"].items()} == {
        k: set(v) for k, v in model["state"].items()
    }

    resumed = make(name, copy.deepcopy(params), rounding=rounding)
    resumed.load_state_dict(saved)
    assert_same(snapshot(train(resumed)), snapshot(train(ours)))


@each_half
@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_state_is_never_float16(name, dtype):
    params = weights(9, dtype=dtype)
    theirs = train(make(name, params)._torch_class(params, **ALL_OPTIONS[name]))
    fresh, loaded, handed = (make(name, params) for _ in range(3))
    loaded.load_state_dict(through_a_file(theirs))
    handed.state.update(theirs.state)  # As ZeroRedundancyOptimizer loads it.
    for optimizer in (train(fresh), loaded, train(handed)):
        state = optimizer.state[params[0]]
        wanted = torch.float32 if dtype is torch.float16 or name == "ASGD" else dtype
        assert {value.dtype for key, value in state.items() if key not in NUMBER_KEYS} == {wanted}


@pytest.mark.parametrize("gradients", [[1], [3, -1]], ids=["steady", "periodic"])
def test_a_lone_weight_moves_under_sgd_which_keeps_no_count(gradients):
    params = [with_gradient([1.5], [0], torch.bfloat16) for _ in range(64)]
    optimizer = SGD(params, lr=2**-12)
    for step in range(800):
        for param in params:
            param.grad.fill_(gradients[step % len(gradients)])
        optimizer.step()
    moves = 1.5 - torch.cat(params).detach().double()
    assert not optimizer.state and moves.min() > 0
    assert_close(moves.mean().item(), 800 * 2**-12, rtol=0.1, atol=0)


@each_route
def test_rounding_still_varies_once_a_count_has_stopped(lead):
    param = with_gradient(torch.full((*lead, 256), 1.5), torch.ones(*lead, 256), torch.bfloat16)
    optimizer = opsnn.optim.Lion([param], lr=2**-9)
    optimizer.step()
    optimizer.state[param]["step"].fill_(2**24)
    for _ in range(99):
        optimizer.step()
    assert ((param > 1) & (param < 1.5)).all()


def test_sgd_rounds_a_replica_alike_whatever_else_its_rank_holds():
    shared, results = torch.randn(999).bfloat16(), []
    for rank in range(2):
        params = [nn.Parameter(shared.clone()), nn.Parameter(shared + rank)]
        results.append(snapshot(train(SGD(params, momentum=0.9), 5))[0][0])
    assert_same(*results)


@each_half
@pytest.mark.parametrize("name", ["SGD", "Adagrad"])
def test_sparse_rows_learn_and_the_others_stay(name, dtype):
    tables = [nn.Parameter(torch.full((5, 8192), 1.5, dtype=d)) for d in (dtype, torch.float64)]
    for module, table in zip((opsnn.optim, torch.optim), tables, strict=True):
        optimizer = getattr(module, name)([table], lr=2e-4)
        for _ in range(50):
            optimizer.zero_grad()
            nn.functional.embedding(torch.tensor([3, 1, 3]), table, sparse=True).sum().backward()
            optimizer.step()
    assert_close(*(1.5 - table.detach().double().mean(1) for table in tables), rtol=0.06, atol=0)


@each_half
@each_route
@pytest.mark.parametrize("shrink", [0, 0.01, 0.3, -0.26])
@pytest.mark.parametrize("options", [{"rounding": "kahan"}, {"master_weights": True}])
def test_weights_written_from_outside_stay(options, shrink, lead, dtype):
    optimizer = train(Adam(weights((*lead, 20_000), dtype=dtype), **options), 5)
    (param,) = params_of(optimizer)
    written = param.data.mul_(shrink).clone()
    optimizer.param_groups[0]["lr"] = 0
    optimizer.step()
    assert_same(param.detach(), written)


@each_half
@each_route
def test_a_kahan_compensation_of_half_a_spacing_is_kept(lead, dtype):
    spacing = torch.finfo(dtype).eps
    param = with_gradient(torch.full((*lead, 1), 1 + spacing), -torch.ones(*lead, 1), dtype)
    optimizer = SGD([param], lr=spacing / 4, rounding="kahan")
    optimizer.step()
    optimizer.state[param]["compensation"].fill_(spacing / 2)
    optimizer.step()
    assert param.item() == 1 + 2 * spacing


@each_route
@pytest.mark.parametrize("name", ["Adam", "Adamax"])
def test_a_scaled_loss_saves_gradients_below_the_range_of_fp16(name, lead):
    param = nn.Parameter(torch.zeros(*lead, 8, dtype=torch.float16))
    optimizer, scaler = getattr(opsnn.optim, name)([param], lr=0.125), torch.amp.GradScaler("cpu")
    scaler.scale(param.float().sum() * 1e-8).backward()
    scaler.step(optimizer)
    assert_close(param.detach().float(), torch.full(param.shape, -0.0625), rtol=2e-3, atol=0)
    assert not param.grad.any()  # Unscaled afterwards, as GradScaler promises.


@pytest.mark.parametrize("rounding", [None, "kahan"])
@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_dense_and_strided_weights_get_the_same_bits(name, rounding):
    start = torch.randn(1000).bfloat16()
    start[:3] = torch.tensor([torch.inf, torch.nan, torch.finfo(torch.bfloat16).max])
    results = []
    for gap in (1, 2):
        param = nn.Parameter(torch.zeros(1000 * gap, dtype=torch.bfloat16)[::gap].copy_(start))
        results.append(snapshot(train(getattr(opsnn.optim, name)([param], rounding=rounding), 3)))
    assert_same(*results)


def test_a_nan_norm_with_every_bit_set_spoils_the_weights():
    params = [
        with_gradient(torch.ones(512), torch.ones(512), d) for d in (torch.bfloat16, torch.float32)
    ]
    params[1].grad.view(torch.int32).fill_(-1)
    AdamW(params, max_grad_norm=1.0).step()
    assert params[0].isnan().all()
