"""Runs an opsnn optimizer beside torch's per-tensor loop."""

import copy
import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

import opsnn.optim

# Each class with all the state that it can have.
FULL_OPTIONS = {
    "Adam": {"amsgrad": True, "weight_decay": 0.1},
    "AdamW": {"amsgrad": True},
    "RMSprop": {"centered": True, "momentum": 0.5, "weight_decay": 0.1},
    "Adadelta": {"weight_decay": 0.1},
    "SGD": {"momentum": 0.5, "dampening": 0.25, "weight_decay": 0.1},
    "Adagrad": {"lr_decay": 0.1, "initial_accumulator_value": 0.3, "weight_decay": 0.1},
    "Adamax": {"weight_decay": 0.1},
    "NAdam": {"weight_decay": 0.1, "momentum_decay": 0.05},
    "RAdam": {"weight_decay": 0.1},
    "ASGD": {"weight_decay": 0.1, "lambd": 0.1, "t0": 1},
    "Rprop": {},
}
NUMBER_KEYS = ("step", "mu_product", "eta", "mu")
each_class = pytest.mark.parametrize("name", FULL_OPTIONS)


def weights(*shapes, dtype=None):
    return [nn.Parameter(torch.randn(shape, dtype=dtype)) for shape in shapes]


def with_gradient(values, gradient, dtype=torch.float32):
    param = nn.Parameter(torch.as_tensor(values, dtype=dtype))
    param.grad = torch.as_tensor(gradient, dtype=dtype)
    return param


def params_of(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def reasons(optimizer):
    return [fallback.reason for fallback in optimizer.last_step.fallbacks]


def snapshot(optimizer):
    """Copies of the parameters, and of the state of each."""
    params = params_of(optimizer)
    live = params, [dict(optimizer.state.get(param, {})) for param in params]
    return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), live)


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


class Pair:
    """`ours` and `theirs`, each on its own result of `make()`, from the same seed."""

    def __init__(self, name, make=lambda: weights((5, 7), (67,), ()), full=True, **options):
        options = (FULL_OPTIONS[name] if full else {}) | options
        torch.manual_seed(1)
        self.ours = getattr(opsnn.optim, name)(make(), **copy.deepcopy(options))
        torch.manual_seed(1)
        for mode in options.keys() & {"foreach", "fused"}:
            options[mode] = False
        self.theirs = getattr(torch.optim, name)(make(), **copy.deepcopy(options))

    def __iter__(self):
        return iter((self.ours, self.theirs))

    def step(self, count=1, gradient=torch.randn_like, fallbacks=0, **tolerance):
        """Steps both, and checks that they agree and that all but `fallbacks` ran natively."""
        for _ in range(count):
            seed = int(torch.randint(1 << 30, ()))
            for optimizer in self:
                torch.manual_seed(seed)
                for param in params_of(optimizer):
                    param.grad = gradient(param)
                optimizer.step()
            stepped = sum(param.grad is not None for param in params_of(self.ours))
            assert self.ours.last_step.native == stepped - fallbacks, self.ours.last_step
            assert len(self.ours.last_step.fallbacks) == fallbacks
            assert_close(snapshot(self.ours), snapshot(self.theirs), **tolerance)

    def assert_both_raise(self):
        """Ours raises what torch raises, and changes neither a parameter nor any state."""
        with pytest.raises(Exception) as expected:
            self.theirs.step()
        before = snapshot(self.ours)
        with pytest.raises(expected.type) as raised:
            self.ours.step()
        assert str(raised.value) == str(expected.value)
        assert_same(snapshot(self.ours), before)


# Every class, with options under which it can have 8-bit state if it ever can.
ALL_OPTIONS = FULL_OPTIONS | {
    "RMSprop": {"momentum": 0.5, "weight_decay": 0.1},
    "Lion": {"weight_decay": 0.1, "betas": (0.8713, 0.99)},
    "LAMB": {"weight_decay": 0.1},
}
MODES = {
    "master": {"master_weights": True},
    "kahan": {"rounding": "kahan"},
    "stochastic": {"rounding": "stochastic"},
    "bf16 state": {"state_dtype": torch.bfloat16},
    "8-bit": {"state_dtype": torch.uint8},
    "everything": {"master_weights": True, "state_dtype": torch.uint8, "max_grad_norm": 1.0},
}
EVERY_MODE = MODES | {
    "default": {},
    "nearest": {"rounding": "nearest"},
    "fp32 state": {"state_dtype": torch.float32},
}
each_class_and_mode = pytest.mark.parametrize(
    ("name", "mode"),
    [
        (name, mode)
        for name in ALL_OPTIONS
        for mode, options in MODES.items()
        if name != "ASGD" or options.get("state_dtype") is not torch.uint8
    ],
)


def make(name, params, **options):
    return getattr(opsnn.optim, name)(params, **ALL_OPTIONS[name] | options)


def train(optimizer, count=2):
    torch.manual_seed(2)
    for _ in range(count):
        for param in params_of(optimizer):
            param.grad = torch.randn(param.shape).to(param.dtype)
        optimizer.step()
    return optimizer


def through_a_file(optimizer):
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()))


def transfer(path, model, optimizer, twin, reader, options=None):
    """The optimizer's state to the twin's, through a distributed checkpoint."""
    from torch.distributed.checkpoint import load, save, state_dict

    save(state_dict.get_optimizer_state_dict(model, optimizer, options=options), checkpoint_id=path)
    # This makes the reader's state, by a step with lr 0.
    state = state_dict.get_optimizer_state_dict(twin, reader, options=options)
    load(state, checkpoint_id=path)
    state_dict.set_optimizer_state_dict(twin, reader, state, options=options)


def decoded(state, key, row):
    """8-bit state in float64, straight from the documented format."""
    codes = state[key].flatten().long()
    signed = key in ("exp_avg", "momentum_buffer", "prev")
    top = 127 if signed else 255
    place = codes & top
    rank = place + state["block_offsets"][row].long().repeat_interleave(256)[: len(codes)]
    values = (1 + rank % 8 / 8).double() * torch.exp2((rank // 8 - 127).double())
    values = values.masked_fill(place == 0, 0).masked_fill(place == top, torch.inf)
    return torch.where(codes > top, -values, values).view(state[key].shape)


def exact(optimizer, param):
    """The weight and torch's state that the stored tensors stand for, in float64."""
    state = optimizer.state.get(param, {})
    wide = {"weight": state.get("master", param).detach().double() + state.get("compensation", 0)}
    for key, value in state.items():
        if value.dtype is torch.uint8:
            wide[key] = decoded(state, key, optimizer._slots.keys.index(key))
        elif key not in ("master", "compensation", "block_offsets"):
            wide[key] = value.double().clone()
    return wide
