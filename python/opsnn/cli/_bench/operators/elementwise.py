"""Arithmetic, activations, and the operators over lists."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import ops
from opsnn._check.oracle import to_numpy
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, SHAPES, benchmark, race, randn

aten = torch.ops.aten

_BROADCASTS = {
    "bias": ((1024, 3072), (3072,)),
    "channels": ((8, 64, 56, 56), (64, 1, 1)),
    "short rows": ((8, 512, 7, 7), (512, 1, 1)),
    "mask": ((8, 12, 128, 128), (128, 128)),
}
for _name in ("Add", "Mul"):
    benchmark(_name, 1, {"large": ((16384, 3072), (16384, 3072))}, limit_target=0.9)
    benchmark(_name, 1, SHAPES | _BROADCASTS)
for _name in ("Gelu", "Silu", "GeluBackward", "SiluBackward"):
    benchmark(_name, 1.2)
benchmark("GeluV2 tanh", 2, {label: (s, 1) for label, s in SHAPES.items()})
benchmark("GeluBackwardV2 tanh", 2, {label: (s, s, "tanh") for label, s in SHAPES.items()})


def _swiglu(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    a, b = x.chunk(2, -1)
    return race("SwiGlu", x, peer=lambda out: aten.silu.out(a, out=out).mul_(b))


def _swiglu_grad(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    a, b = x.chunk(2, -1)
    dy, scratch, theirs = randn(a.shape, dtype), a.contiguous(), x.clone()
    activated = F.silu(a)  # Autograd would have saved it.
    da, db = theirs.chunk(2, -1)

    def peer(_: Tensor) -> Tensor:
        aten.silu_backward(torch.mul(dy, b, out=scratch), a, grad_input=da)
        torch.mul(dy, activated, out=db)
        return theirs

    return race("SwiGluGrad", dy, x, peer=peer)


_GATES = {"transformer": (1024, 2 * 2816), "odd": (333, 2 * 1001), "short rows": (16384, 2 * 48)}
benchmark("SwiGlu", 1.2, _GATES, _swiglu)
benchmark("SwiGluGrad", 1.2, _GATES, _swiglu_grad)


def _foreach(name: str, lists: int, peer: Any, *rest: Any) -> None:
    """In place, as optimizers use them. The factors keep the values from drifting out of range."""

    def prepare(in_numpy: bool, dtype: torch.dtype) -> Race:
        given = [[randn([6144], dtype).abs() + 1 for _ in range(192)] for _ in range(lists)]
        theirs = [tensor.clone() for tensor in given[0]]
        # Asking torch about a tensor, without linking to it, takes as long as computing on it.
        mine = [[to_numpy(t) if in_numpy else t for t in each] for each in given]
        ours = functools.partial(getattr(ops, name), *mine, *rest, out=mine[0])
        return Race(
            lambda: (ours(), given[0])[1],
            {"torch": lambda: (peer(theirs, *given[1:], *rest), theirs)[1]},
        )

    benchmark(name, 1.5, {"lora, NumPy views": True}, prepare, group="foreach, NumPy views")
    benchmark(name, 1.5, {"lora": False}, prepare, group="foreach")


_foreach("ForeachMulScalarV2", 1, torch._foreach_mul_, -1.0)
_foreach("ForeachAddListV2", 2, lambda x, y, alpha: torch._foreach_add_(x, y, alpha=alpha), 0.5)
_foreach("ForeachAddcmulScalarV2", 3, torch._foreach_addcmul_, 0.5)
_foreach("ForeachAddcdivScalarV2", 3, torch._foreach_addcdiv_, 0.5)
_foreach("ForeachLerpScalar", 2, torch._foreach_lerp_, 0.1)
_foreach("ForeachSqrt", 1, torch._foreach_sqrt_)


def _update_scale(_: None, dtype: torch.dtype) -> Race:
    scale, tracker, found_inf = torch.ones(1), torch.zeros(1, dtype=torch.int32), torch.zeros(1)
    return race("AmpUpdateScale", scale, tracker, found_inf, reads=[])


benchmark("AmpUpdateScale", 1, {"one number": None}, _update_scale, FP32)
