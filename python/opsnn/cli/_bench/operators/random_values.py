"""The random operators. Their values are not torch's, so `opsnn check` alone compares them."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, randn

_SHAPE = (1024, 1024)
_SEED = torch.tensor([1])
_FIXED, _HELD = (1, 0), (_SEED, _SEED, 0)


def _fill(name: str, numbers: Any, peer: Any, shape: Any, dtype: torch.dtype) -> Race:
    ours, theirs = (torch.empty(shape, dtype=dtype) for _ in range(2))
    call = functools.partial(getattr(ops, name), ours, *numbers)
    return Race(call, {"torch": lambda: peer(theirs)}, tolerance=None)


for _name, _numbers, _peer in [
    ("InplaceUniformTensor", (0.0, 1.0, *_HELD), torch.Tensor.uniform_),
    ("InplaceNormalTensor", (0.0, 1.0, *_HELD), torch.Tensor.normal_),
    ("SimThreadExponential", (1 << 20, 1.0, *_FIXED), torch.Tensor.exponential_),
    ("InplaceExponentialTensor", (1.0, *_HELD), torch.Tensor.exponential_),
    ("StatelessExponentialTensor", (*_HELD, 1.0), torch.Tensor.exponential_),
    ("InplaceRandom", (0, 100, *_FIXED), lambda x: x.random_(0, 100)),
    ("InplaceRandomTensor", (0, 100, *_HELD), lambda x: x.random_(0, 100)),
    ("InplaceRandomWithoutFromTo", _FIXED, torch.Tensor.random_),
    ("InplaceRandomWithoutFromToTensor", _HELD, torch.Tensor.random_),
    ("InplaceBernoulli", (0.9, *_FIXED), lambda x: x.bernoulli_(0.9)),
]:
    benchmark(_name, 1, [_SHAPE], functools.partial(_fill, _name, _numbers, _peer))


def _of_tensors(name: str, shape: Any, dtype: torch.dtype) -> Race:
    x, p = randn(shape, dtype), torch.rand(shape).to(dtype)
    out, other, noise = (torch.empty_like(x) for _ in range(3))
    function, stream = getattr(ops, name), _HELD if "Seeded" in name else _FIXED
    copies, mask = [x.clone(), x.clone()], torch.empty(x.numel() // 8, dtype=torch.uint8)
    rrelu = torch.ops.aten.rrelu_with_noise
    sides: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "Bernoulli": (lambda: function(out, p, *stream), lambda: other.bernoulli_(p)),
        "FloatFloat": (lambda: function(0.0, 1.0, *stream, out), other.normal_),
        "TensorFloat": (lambda: function(x, 2.0, out=out), lambda: torch.normal(x, 2.0, out=other)),
        "FloatTensor": (lambda: function(1.0, p, out=out), lambda: torch.normal(1.0, p, out=other)),
        "Normal": (lambda: function(x, p, *stream, out=out), lambda: torch.normal(x, p, out=other)),
        "InplaceRRelu": (
            lambda: function(copies[0], noise, training=True),
            lambda: torch.ops.aten.rrelu_with_noise_(copies[1], noise, training=True),
        ),
        "RRelu": (
            lambda: function(x, noise, training=True),
            lambda: rrelu(x, noise, training=True),
        ),
        "DropoutV3Tensor": (
            lambda: function(x, None, 0.1, *_HELD),
            lambda: torch.native_dropout(x, 0.1, True),
        ),
        "DropoutV3": (lambda: function(x, None, 0.1), lambda: torch.native_dropout(x, 0.1, True)),
        "GenMask": (
            lambda: function(shape, 0.1, *(_HELD if "Tensor" in name else _FIXED), mask=mask),
            functools.partial(torch.empty(shape, dtype=torch.bool).bernoulli_, 0.9),
        ),
    }
    ours, theirs = next(pair for part, pair in sides.items() if part in name)
    reset = functools.partial(torch._foreach_copy_, copies, [x, x]) if "InplaceRR" in name else None
    return Race(ours, {"torch": theirs}, tolerance=None, reset=reset)


for _name in (
    *("InplaceBernoulliTensor", "InplaceSeededBernoulli", "NormalFloatFloat", "NormalTensorFloat"),
    *("NormalFloatTensor", "NormalTensorTensor", "SeededNormal", "RReluWithNoise"),
    *("InplaceRReluWithNoise", "DropoutV3", "DropoutV3Tensor"),
):
    benchmark(_name, 1, [_SHAPE], functools.partial(_of_tensors, _name))
for _name in ("DropoutGenMaskV2", "DropoutGenMaskV2Tensor"):
    benchmark(_name, 1, [_SHAPE], functools.partial(_of_tensors, _name), FP32)


def _masked_scale(shape: Any, dtype: torch.dtype) -> Race:
    x, mask = randn(shape, dtype), (torch.rand(shape) < 0.9).to(torch.uint8)
    ours, theirs = torch.empty_like(x), torch.empty_like(x)
    peer = {"torch": lambda: torch.mul(x, mask, out=theirs).mul_(1.25)}
    return Race(lambda: ops.MaskedScale(x, mask, 1.25, out=ours), peer)


def _dropout_gradient(shape: Any, dtype: torch.dtype) -> Race:
    dy = randn(shape, dtype)
    kept, mask = ops.DropoutV3(torch.ones(shape), None, 0.2)
    peer = functools.partial(torch.ops.aten.native_dropout_backward, dy, kept > 0, 1.25)
    return Race(lambda: ops.DropoutV3Grad(dy, mask, 1.25), {"torch": peer})


def _multinomial(name: str, stream: Any, case: Any, dtype: torch.dtype) -> Race:
    weights, options = randn(case[0]).softmax(-1).to(dtype), case[1:]
    call = functools.partial(getattr(ops, name), weights, *options, *stream)
    return Race(call, {"torch": lambda: torch.multinomial(weights, *options)}, tolerance=None)


def _randperm(name: str, stream: Any, n: int, dtype: torch.dtype) -> Race:
    ours, theirs = (torch.empty(n, dtype=dtype) for _ in range(2))
    call = functools.partial(getattr(ops, name), n, *stream, out=ours)
    return Race(call, {"torch": lambda: torch.randperm(n, out=theirs)}, tolerance=None)


_SAMPLES = {
    "a token for each of 20": ((20, 50257), 1, False),
    "distinct": ((1024, 1024), 16, False),
    "with replacement": ((256, 4096), 1024, True),
}
benchmark("DropoutV3Grad", 1, [_SHAPE], _dropout_gradient)
benchmark("MaskedScale", 1, [_SHAPE], _masked_scale)
for _suffix, _stream in ("", _FIXED), ("Tensor", _HELD):
    _name = f"Multinomial{_suffix}"
    benchmark(_name, 1, _SAMPLES, functools.partial(_multinomial, _name, _stream), FP32)
    _name = f"Randperm{_suffix}"
    benchmark(_name, 1, [1 << 20], functools.partial(_randperm, _name, _stream), [torch.int64])
