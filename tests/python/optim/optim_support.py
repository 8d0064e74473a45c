"""Runs an opsnn optimizer beside torch's per-tensor loop."""

import copy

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
}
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
