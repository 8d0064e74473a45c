"""The rehearsal of torch's update, and `state_dtype` around it."""

import pytest
import torch
from optim_support import (
    FULL_OPTIONS,
    Pair,
    assert_same,
    each_class,
    params_of,
    snapshot,
    weights,
    with_gradient,
)
from torch import nn

import opsnn.optim
from opsnn.optim import SGD, Adam, _fallback

RANK_9 = (1,) * 8 + (4,)  # Falls back.


@pytest.fixture
def rehearsals(monkeypatch):
    tried, original = [], _fallback.TorchUpdate._try

    def record(self, plan, param, state):
        tried.append(len(param))
        original(self, plan, param, state)

    monkeypatch.setattr(_fallback.TorchUpdate, "_try", record)
    return tried


def look_up(optimizer, table):
    optimizer.zero_grad()
    nn.functional.embedding(torch.tensor([1]), table, sparse=True).sum().backward()
    optimizer.step()


def test_tables_used_in_turn_are_rehearsed_once(rehearsals):
    tables = weights((5, 2), (6, 2))
    optimizer = SGD(tables, lr=0.5)
    for table in tables * 3:
        optimizer.param_groups[0]["lr"] *= 0.9
        look_up(optimizer, table)
    assert rehearsals == [5, 6]


def test_old_cases_are_forgotten(rehearsals, monkeypatch):
    monkeypatch.setattr(_fallback, "_EARLIER_CASES", 1)
    tables = weights((5, 2), (6, 2), (7, 2))
    optimizer = SGD(tables)
    for index in (0, 1, 2, 1, 0):
        look_up(optimizer, tables[index])
    assert rehearsals == [5, 6, 7, 5]


@pytest.mark.parametrize("state_dtype", [None, torch.float32])
def test_a_sparse_step_does_not_copy_the_table(state_dtype):
    table = nn.Parameter(torch.zeros(10_000, 8, dtype=torch.bfloat16))
    optimizer = SGD([table], lr=0.5, state_dtype=state_dtype)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        look_up(optimizer, table)
    assert 0 < max(event.self_cpu_memory_usage for event in profile.function_events) < 10_000
    assert table[1].tolist() == [-0.5] * 8 and table.count_nonzero() == 8


@pytest.mark.parametrize("betas", [(1.0, 0.9), [1, 0.9], (0.9,), (0.9, None)])
def test_bad_betas_written_into_a_rehearsed_group(betas):
    pair = Pair("Adam", lambda: [{"params": weights(2, dtype=d)} for d in (None, torch.cfloat)])
    for optimizer in pair:
        optimizer.param_groups[1]["betas"] = type(betas)((0.9, 0.9))
    pair.step(2, fallbacks=1)
    for optimizer in pair:
        optimizer.param_groups[1]["betas"] = betas
    pair.assert_both_raise()


def test_an_inference_tensor_is_updated_only_in_that_mode():
    def make():
        with torch.inference_mode():
            frozen = torch.ones(2, dtype=torch.cfloat)
        return [*weights(3), frozen]

    pair = Pair("SGD", make, full=False)
    with torch.inference_mode():
        pair.step(fallbacks=1)
    pair.assert_both_raise()


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_widened_parameter_listed_twice():
    ours, theirs = (
        with_gradient(torch.ones(RANK_9), torch.ones(RANK_9), dtype)
        for dtype in (torch.bfloat16, torch.float32)
    )
    options = {"lr": 0.125, "momentum": 0.5}
    SGD([ours, ours], state_dtype=torch.float32, **options).step()
    torch.optim.SGD([theirs, theirs], foreach=False, **options).step()
    assert_same(ours.float(), theirs)


def test_a_bad_state_dtype_written_into_a_group():
    optimizer = Adam([{"params": [with_gradient([1], [1], torch.bfloat16)]} for _ in range(2)])
    optimizer.param_groups[1]["state_dtype"] = torch.float16
    before = snapshot(optimizer)
    with pytest.raises(ValueError, match="state_dtype: expected None or"):
        optimizer.step()
    assert_same(snapshot(optimizer), before)


@each_class
def test_a_late_state_dtype_widens_the_state(name):
    params = weights(40, RANK_9, 3, dtype=torch.bfloat16)
    ours = getattr(opsnn.optim, name)(params, **FULL_OPTIONS[name])
    for param in params:
        param.grad = torch.randn_like(param)
    ours.step()
    params[2].grad = None

    wide = [param.detach().float() for param in params]
    oracle = getattr(torch.optim, name)(wide, **FULL_OPTIONS[name])
    for param, twin in zip(params, wide, strict=True):
        twin.grad = None if param.grad is None else param.grad.float()
        oracle.state[twin] = {key: t.float().clone() for key, t in ours.state[param].items()}
    oracle.step()

    group, before = ours.param_groups[0], snapshot(ours)
    option = "etas" if name == "Rprop" else "lr"
    group.update({"state_dtype": torch.float32, option: None})
    with pytest.raises(TypeError):
        ours.step()
    assert_same(snapshot(ours), before)
    group[option] = ours.defaults[option]
    ours.step()
    assert ours.last_step.native == 1
    torch.testing.assert_close(snapshot(ours)[1], snapshot(oracle)[1])


class Labelled(nn.Parameter):
    pass


@pytest.mark.parametrize("kind", [nn.Parameter, Labelled])
@pytest.mark.parametrize("size", [0, 28])
def test_a_storage_too_small_for_its_view(kind, size):
    param = kind(torch.ones(8)[1::2].view(RANK_9))
    param.grad = torch.ones(RANK_9)
    optimizer = SGD([with_gradient([1], [1]), param])
    param.untyped_storage().resize_(size)
    try:
        with pytest.raises(RuntimeError, match="storage of the parameter has been freed or shrunk"):
            optimizer.step()
    finally:
        param.untyped_storage().resize_(32)  # Printing it may crash otherwise.
    assert params_of(optimizer)[0].item() == 1
