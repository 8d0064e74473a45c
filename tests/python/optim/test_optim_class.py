"""The classes, their options and the tools that drive them."""

import copy
import inspect
import pickle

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
from torch.optim import lr_scheduler
from torch.testing import assert_close

import opsnn.optim
from opsnn.optim import AdamW, Fallback, StepReport


@each_class
def test_has_torchs_signature_and_group_keys(name):
    ours, theirs = Pair(name)
    assert isinstance(ours, type(theirs))
    assert repr(ours) == repr(theirs)
    parameters = list(inspect.signature(type(ours)).parameters.values())
    shared = list(inspect.signature(type(theirs)).parameters.values())
    assert parameters[: len(shared)] == shared
    added = parameters[len(shared) :]
    assert all(each.kind is each.KEYWORD_ONLY for each in added)
    assert {each.name: each.default for each in added} == {
        "state_dtype": None,
        "master_weights": False,
        "rounding": None,
        "rounding_seed": 0,
        "max_grad_norm": None,
        "skip_nonfinite": False,
    }


@pytest.mark.parametrize("name", ["AdamW", "Adamax", "SGD", "RMSprop"])
@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=8),
        lambda optimizer: lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, step_size_up=2),
    ],
)
def test_schedulers_change_the_rate_and_the_momentum(name, schedule):
    pair = Pair(name)
    schedulers = [schedule(optimizer) for optimizer in pair]
    for _ in range(6):
        pair.step()
        for scheduler in schedulers:
            scheduler.step()


@pytest.mark.parametrize("shape", [(), (1,)])
def test_tensor_options_are_read_on_every_step(shape):
    lr, *betas = (torch.full(shape, value) for value in (0.1, 0.5, 0.75))
    pair = Pair("AdamW", lr=lr, betas=tuple(betas))
    # Older versions of torch cannot step with betas of rank 1.
    ours, theirs = (optimizer.param_groups[0] for optimizer in pair)
    theirs.update(lr=0.1, betas=(0.5, 0.75))
    pair.step()
    ours["lr"].fill_(0.3)
    ours["betas"][0].fill_(0.25)
    theirs.update(lr=0.3, betas=(0.25, 0.75))
    pair.step()


def torch_steps_late_groups(name):
    optimizer = getattr(torch.optim, name)(weights(1))
    optimizer.add_param_group({"params": [with_gradient([1], [1])]})
    try:
        optimizer.step()
    except KeyError:
        return False
    return True


@each_class
def test_empty_late_and_annotated_groups(name):
    if not torch_steps_late_groups(name):
        pytest.skip(f"this torch's {name} makes no state for a late group")
    pair = Pair(name, lambda: [{"params": []}, {"params": weights(3, 4), "label": "first"}])
    pair.step(gradient=lambda p: torch.randn_like(p) if len(p) == 3 else None)
    for optimizer in pair:
        late = {"params": [nn.Parameter(torch.ones(5))], "lr": 0.5, "initial_accumulator_value": 9}
        optimizer.add_param_group(late)
    pair.step(2)


@pytest.mark.parametrize(
    ("name", "option", "key"),
    [
        ("SGD", {"momentum": 0.5, "dampening": 0.25}, None),
        ("RMSprop", {"momentum": 0.5}, "momentum_buffer"),
        ("RMSprop", {"centered": True}, "grad_avg"),
        ("AdamW", {"amsgrad": True}, "max_exp_avg_sq"),
    ],
)
def test_an_option_turned_on_later_gets_its_state(name, option, key):
    pair = Pair(name, full=False)
    pair.step(2)
    for optimizer in pair:
        optimizer.param_groups[0].update(option)
    for param in params_of(pair.theirs) if key else []:
        pair.theirs.state[param][key] = torch.zeros_like(param)  # Torch would raise KeyError.
    pair.step(2)


def test_sgd_dampens_all_but_each_parameters_first_step():
    pair = Pair("SGD", lambda: weights(3, 4))
    pair.step(gradient=lambda p: torch.randn_like(p) if len(p) == 3 else None)
    pair.step(2)


def test_sgd_without_momentum_has_no_state():
    pair = Pair("SGD", full=False)
    pair.step()
    assert not pair.ours.state


def test_adagrad_has_state_from_construction():
    ours, theirs = Pair("Adagrad")
    assert len(ours.state) == 3
    assert_same(snapshot(ours), snapshot(theirs))


@each_class
def test_hooks_fire_once_and_the_closure_has_gradients(name):
    # The complex parameter makes the step call torch's too.
    optimizer, _ = Pair(name, lambda: [*weights(3), *weights(3, dtype=torch.cfloat)])
    events = []
    optimizer.register_step_pre_hook(lambda *_: events.append("before"))
    optimizer.register_step_post_hook(lambda *_: events.append("after"))

    def closure():
        sum(param.abs().sum() for param in params_of(optimizer)).backward()
        return "loss"

    with torch.no_grad():
        assert optimizer.step(closure) == "loss"
    assert events == ["before", "after"]
    assert optimizer.last_step == StepReport(1, (Fallback(0, 1, "the parameter is complex"),))


@each_class
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_steps_on_its_own(name, duplicate):
    pair = Pair(name)
    pair.step()
    original, before = pair.ours, snapshot(pair.ours)
    pair.ours = duplicate(original)
    public = [{name for name in vars(o) if name[0] != "_"} for o in (original, pair.ours)]
    assert public[0] == public[1] and pair.ours.last_step == original.last_step
    pair.step(2)
    assert_same(snapshot(original), before)


def test_a_users_subclass():
    class Halved(AdamW):
        def __init__(self, params, lr):
            super().__init__(params, lr / 2, amsgrad=True)

    pair = Pair("AdamW", lr=0.05)
    pair.ours = Halved(params_of(pair.ours), 0.1)
    pair.step(2)
    assert list(inspect.signature(Halved).parameters) == ["params", "lr"]


@pytest.mark.parametrize("name", ["AdamW", "SGD", "Adagrad"])
@pytest.mark.parametrize("fused", [None, True])
@pytest.mark.parametrize("clip", [False, True])
def test_grad_scaler(name, fused, clip):
    pair = Pair(name, lambda: weights(5, (1,) * 9), fused=fused)  # Rank 9 falls back.
    pair.ours = copy.deepcopy(pair.ours)
    like_ours = getattr(torch.optim, name)(weights(1), fused=fused)
    flags = [getattr(each, "_step_supports_amp_scaling", None) for each in (pair.ours, like_ours)]
    assert flags[0] == flags[1]
    scalers = [torch.amp.GradScaler("cpu", init_scale=64.0) for _ in pair]
    for factor in (torch.inf, 1, torch.inf, 2):
        for optimizer, scaler in zip(pair, scalers, strict=True):
            optimizer.zero_grad()
            loss = sum((param**2).sum() for param in params_of(optimizer))
            scaler.scale(factor * loss).backward()
            if clip:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(params_of(optimizer), 0.5)
            scaler.step(optimizer)
            scaler.update()
        assert_close(snapshot(pair.ours), snapshot(pair.theirs))
    assert pair.ours.last_step.native == 1
    assert_close(*([param.grad for param in params_of(optimizer)] for optimizer in pair))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_inside_torch_compile():
    pair = Pair("AdamW")
    pair.ours.step = torch.compile(pair.ours.step, backend="eager")
    pair.step(3)


@pytest.mark.parametrize("value", [torch.float16, torch.float64, "float32", True])
def test_an_unknown_state_dtype_is_refused(value):
    message = "state_dtype: expected None or torch.float32, torch.bfloat16 or torch.uint8, given"
    with pytest.raises(ValueError, match=message):
        AdamW(weights(3), state_dtype=value)
    with pytest.raises(ValueError, match=message):
        AdamW([{"params": weights(3), "state_dtype": value}])


@each_class
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_fp32_state_on_16_bit_weights(name, dtype):
    narrow = weights(300, (1,) * 9, dtype=dtype)  # Rank 9 falls back.
    ours = getattr(opsnn.optim, name)(narrow, state_dtype=torch.float32, **FULL_OPTIONS[name])
    wide = [param.detach().double() for param in narrow]
    oracle = getattr(torch.optim, name)(wide, **FULL_OPTIONS[name])
    for _ in range(3):
        for param, twin in zip(narrow, wide, strict=True):
            param.grad = torch.randn_like(param)
            twin.copy_(param.detach()).grad = param.grad.double()
        ours.step()
        oracle.step()
        assert ours.last_step.native == 1
        for param, twin in zip(narrow, wide, strict=True):
            assert_close(param.detach(), twin.to(dtype), rtol=torch.finfo(dtype).eps, atol=1e-7)
            expected = {key: value.float() for key, value in oracle.state[twin].items()}
            assert_close(ours.state[param], expected)


def test_state_dtype_leaves_wider_parameters_alone():
    pair = Pair("Adagrad", lambda: weights(3, dtype=torch.float64))
    pair.ours = opsnn.optim.Adagrad(
        params_of(pair.ours), state_dtype=torch.float32, **FULL_OPTIONS["Adagrad"]
    )
    pair.step()
