"""Arithmetic, activations, and the operators over lists."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import ops
from opsnn.cli._bench.operators import Race, benchmark, randn

aten = torch.ops.aten

_LARGE = {"large": (16384, 3072)}
_SHAPES = {"transformer": (1024, 3072), "resnet": (8, 64, 56, 56), "odd": (333, 1001)}
_BROADCASTS = {
    "bias": ((1024, 3072), (3072,)),
    "channels": ((8, 64, 56, 56), (64, 1, 1)),
    "short rows": ((8, 512, 7, 7), (512, 1, 1)),
    "mask": ((8, 12, 128, 128), (128, 128)),
}


def _race(name: str, peer: Callable[..., Any], inputs: list[Tensor], *rest: Any) -> Race:
    ours, theirs = torch.empty_like(inputs[0]), torch.empty_like(inputs[0])
    function, output = getattr(ops, name), {"dx" if "Backward" in name else "out": ours}
    return Race(
        lambda: function(*inputs, *rest, **output),
        {"torch": lambda: peer(*inputs, theirs)},
        reads=[tensor for tensor in inputs if tensor.shape == ours.shape],
        writes=[ours],
    )


def _binary(name: str, peer: Callable[..., Any]) -> None:
    @benchmark(name, target=1, shapes={label: (s, s) for label, s in _SHAPES.items()} | _BROADCASTS)
    @benchmark(name, target=1, limit_target=0.9, shapes={k: (s, s) for k, s in _LARGE.items()})
    def prepare(shapes: Any, dtype: torch.dtype) -> Race:
        return _race(name, lambda x, y, out: peer(x, y, out=out), [randn(s, dtype) for s in shapes])


def _activation(title: str, target: float, peer: Callable[..., Any], *rest: Any) -> None:
    name = title.split()[0]

    @benchmark(title, target=target, shapes=_SHAPES)
    def prepare(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
        inputs = [randn(shape, dtype) for _ in range(2 if "Backward" in name else 1)]
        return _race(name, peer, inputs, *rest)


_binary("Add", torch.add)
_binary("Mul", torch.mul)
_activation("Gelu", 1.2, lambda x, out: aten.gelu.out(x, out=out))
_activation("GeluV2 tanh", 2, lambda x, out: aten.gelu.out(x, approximate="tanh", out=out), 1)
_activation("Silu", 1.2, lambda x, out: aten.silu.out(x, out=out))
_activation("Softshrink", 1, lambda x, out: aten.softshrink.out(x, out=out))
_activation("GeluBackward", 1.2, lambda dy, x, dx: aten.gelu_backward(dy, x, grad_input=dx))
_activation(
    "GeluBackwardV2 tanh",
    2,
    lambda dy, x, dx: aten.gelu_backward(dy, x, approximate="tanh", grad_input=dx),
    "tanh",
)
_activation("SiluBackward", 1.2, lambda dy, x, dx: aten.silu_backward(dy, x, grad_input=dx))

_GATES = {"transformer": (1024, 2 * 2816), "odd": (333, 2 * 1001), "short rows": (16384, 2 * 48)}


@benchmark("SwiGlu", target=1.2, shapes=_GATES)
def _swiglu(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    a, b = x.chunk(2, -1)
    ours, theirs = a.contiguous(), a.contiguous()
    return Race(
        lambda: ops.SwiGlu(x, out=ours), {"torch": lambda: aten.silu.out(a, out=theirs).mul_(b)}
    )


@benchmark("SwiGluGrad", target=1.2, shapes=_GATES)
def _swiglu_grad(shape: tuple[int, ...], dtype: torch.dtype) -> Race:
    x = randn(shape, dtype)
    a, b = x.chunk(2, -1)
    dy, scratch, ours, theirs = randn(a.shape, dtype), a.contiguous(), x.clone(), x.clone()
    activated = F.silu(a)  # Autograd would have saved it.
    da, db = theirs.chunk(2, -1)

    def peer() -> Tensor:
        aten.silu_backward(torch.mul(dy, b, out=scratch), a, grad_input=da)
        torch.mul(dy, activated, out=db)
        return theirs

    return Race(lambda: ops.SwiGluGrad(dy, x, dx=ours), {"torch": peer})


def _numpy_view(tensor: Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def _foreach(name: str, lists: int, peer: Callable[..., Any], *rest: Any) -> None:
    """In place, as optimizers use them. The factors keep the values from drifting out of range."""

    @benchmark(name, target=1.5, shapes={"lora": False}, group="foreach")
    @benchmark(name, target=1.5, shapes={"lora, NumPy views": True}, group="foreach, NumPy views")
    def prepare(in_numpy: bool, dtype: torch.dtype) -> Race:
        given = [[randn([6144], dtype).abs() + 1 for _ in range(192)] for _ in range(lists)]
        theirs, function = [tensor.clone() for tensor in given[0]], getattr(ops, name)
        # Asking torch about a tensor, without linking to it, takes as long as computing on it.
        ours = [[_numpy_view(t) if in_numpy else t for t in each] for each in given]

        def run() -> list[Tensor]:
            function(*ours, *rest, out=ours[0])
            return given[0]

        def run_peer() -> list[Tensor]:
            peer(theirs, *given[1:], *rest)
            return theirs

        return Race(run, {"torch": run_peer})


_foreach("ForeachMulScalarV2", 1, torch._foreach_mul_, -1.0)
_foreach("ForeachAddListV2", 2, lambda x, y, alpha: torch._foreach_add_(x, y, alpha=alpha), 0.5)
_foreach("ForeachAddcmulScalarV2", 3, torch._foreach_addcmul_, 0.5)
_foreach("ForeachAddcdivScalarV2", 3, torch._foreach_addcdiv_, 0.5)
_foreach("ForeachLerpScalar", 2, torch._foreach_lerp_, 0.1)
_foreach("ForeachSqrt", 1, torch._foreach_sqrt_)
