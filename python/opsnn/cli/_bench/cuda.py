"""`opsnn bench cuda`: steps and operators on a GPU, against PyTorch's and a device copy."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn import optim
from opsnn._check.oracle import mapped, tensors
from opsnn.cli._bench.cases import BareLoop, Benchmark, Race, Work
from opsnn.cli._bench.gpu_call import GpuCall
from opsnn.cli._bench.steps import WORKLOADS
from opsnn.cli._errors import CommandError

# The class's options, torch's fastest mode, the tensors moved per weight, and the target on gpt.
_STEPS: dict[str, tuple[dict[str, Any], str, int, float]] = {
    "AdamW": ({}, "fused", 7, 1.0),
    "RMSprop": ({"momentum": 0.9, "centered": True}, "foreach", 9, 2.2),
    "Adadelta": ({}, "foreach", 7, 2.2),
}
_IN_A_ROW = 20
_ROWS, _WIDTH = 32768, 4096  # Several times any L2 cache, in 16 bits too.


def _gpu_seconds(work: Work) -> float:
    """The host's time counts wherever it leaves the GPU idle."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    work()
    start.record()
    for _ in range(_IN_A_ROW):
        work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / _IN_A_ROW


def _race(ours: Work, peers: dict[str, Work], moved: int, tolerance: float | None) -> Race:
    """The limit is a device copy that reads and writes so many bytes in all."""
    source, target = torch.randint(256, (2, moved // 512 * 256), dtype=torch.uint8, device="cuda")
    loop = BareLoop(functools.partial(_gpu_seconds, functools.partial(target.copy_, source)), moved)
    return Race(ours, peers, [loop], tolerance=tolerance, meter=_gpu_seconds, rounds=5)


def _random(dtype: torch.dtype, shape: Sequence[int] = (_ROWS, _WIDTH)) -> Tensor:
    if not torch.cuda.is_available():
        raise CommandError("bench cuda needs a GPU that PyTorch can use")
    return torch.randn(shape, dtype=dtype, device="cuda")


def _list(workload: str, dtype: torch.dtype) -> list[Tensor]:
    return [_random(dtype, shape) for shape in WORKLOADS[workload]]


def _parameters(workload: str, dtype: torch.dtype) -> list[Tensor]:
    torch.manual_seed(0)
    made = _list(workload, dtype)
    for param in made:
        param.grad = torch.randn_like(param)
    return made


def _step_race(name: str, workload: str, dtype: torch.dtype) -> Race:
    os.environ["OPSNN_TORCH_CUDA"] = "1"
    options, mode, streams, _ = _STEPS[name]
    own, other = _parameters(workload, dtype), _parameters(workload, dtype)
    ours = getattr(optim, name)(own, **options, rounding="nearest")  # As torch rounds.
    theirs = getattr(torch.optim, name)(other, **options, **{mode: True})
    ours.step()
    theirs.step()
    if ours.last_step.native != len(own):
        raise CommandError(f"{name}: the step was left to torch: {ours.last_step}")
    tolerance = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(own, other, rtol=tolerance, atol=tolerance)
    return _race(ours.step, {mode: theirs.step}, streams * sum(p.nbytes for p in own), None)


def _swiglu(x: Tensor, dim: int) -> Tensor:
    gate, value = x.chunk(2, dim)
    return F.silu(gate) * value


def _grad_norm(gradients: list[Tensor]) -> Any:
    return torch.stack(torch._foreach_norm(gradients)).norm()


def _add(x: Tensor, y: Tensor, alpha: int) -> Tensor:
    return torch.add(x, y, alpha=alpha)


def _other(dtype: torch.dtype) -> torch.dtype:
    return torch.bfloat16 if dtype is torch.float32 else torch.float32


# By a title that starts with the operator: its inputs for a dtype, and torch's function of them.
_OPERATORS: dict[str, tuple[Callable[[torch.dtype], tuple[Any, ...]], Callable[..., Any]]] = {
    "Add": (lambda t: (_random(t), _random(t), 1), _add),
    "Add off alignment": (lambda t: (*(_random(t).flatten()[1:] for _ in range(2)), 1), _add),
    "Add of a row": (lambda t: (_random(t), _random(t, [_WIDTH]), 1), _add),
    "Mul by a column": (lambda t: (_random(t), _random(t, [_ROWS, 1])), torch.mul),
    "Relu": (lambda t: (_random(t),), torch.relu),
    "Silu": (lambda t: (_random(t),), F.silu),
    "Gelu": (lambda t: (_random(t),), F.gelu),
    "GeluBackward": (lambda t: (_random(t), _random(t)), torch.ops.aten.gelu_backward),
    "GtScalar": (lambda t: (_random(t), 0.5), torch.gt),
    "SWhere": (lambda t: (_random(t) > 0, _random(t), _random(t)), torch.where),
    "Cast to the other": (lambda t: (_random(t), _other(t)), Tensor.to),
    "SwiGlu": (lambda t: (_random(t), -1), _swiglu),
    "ForeachMulScalarV2": (lambda t: (_list("gpt", t), 0.5), torch._foreach_mul),
    "Norm": (lambda t: (_random(t), 2.0, [0, 1], False), torch.linalg.vector_norm),
    "ForeachNorm": (lambda t: (_list("gpt", t), 2.0), torch._foreach_norm),
    "GradNorm": (lambda t: (_list("gpt", t),), _grad_norm),
    "Add of a transpose": (lambda t: (_random(t), _random(t, [_WIDTH, _ROWS]).T, 1), _add),
}


def _operator_race(title: str, dtype: torch.dtype) -> Race:
    make, function = _OPERATORS[title]
    name, inputs = title.split()[0], make(dtype)
    theirs = functools.partial(function, *inputs)
    wide = torch.float64 if name == "GradNorm" else None
    out = mapped(lambda result: torch.zeros_like(result, dtype=wide), theirs())
    moved = sum(x.nbytes for x in tensors(*inputs, out))
    tolerance = max(2 * torch.finfo(dtype).eps, 1e-5)
    return _race(GpuCall(name, *inputs, out), {"torch": theirs}, moved, tolerance)


def benchmarks() -> list[Benchmark]:
    steps = [
        Benchmark(
            f"{name}, {workload}, {dtype}",
            functools.partial(_step_race, name, workload, getattr(torch, dtype)),
            target=target if workload == "gpt" else None,
            limit_target=0.9 if workload == "gpt" else None,
        )
        for workload, dtype in [("gpt", "float32"), ("gpt", "bfloat16"), ("lora", "float32")]
        for name, (*_, target) in _STEPS.items()
    ]
    return steps + [
        Benchmark(
            f"{title}, {dtype}", functools.partial(_operator_race, title, getattr(torch, dtype))
        )
        for title in _OPERATORS
        for dtype in ("float32", "bfloat16")
    ]
