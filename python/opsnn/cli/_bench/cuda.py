"""`opsnn bench cuda`: optimizer steps on a GPU, against PyTorch's and a device copy."""

import functools
import os
from typing import Any

import torch

from opsnn import optim
from opsnn.cli._bench.cases import BareLoop, Benchmark, Race, Work
from opsnn.cli._bench.steps import WORKLOADS
from opsnn.cli._errors import CommandError

# The class's options, torch's fastest mode, the tensors moved per weight, and the target on gpt.
_STEPS: dict[str, tuple[dict[str, Any], str, int, float]] = {
    "AdamW": ({}, "fused", 7, 1.0),
    "RMSprop": ({"momentum": 0.9, "centered": True}, "foreach", 9, 2.2),
    "Adadelta": ({}, "foreach", 7, 2.2),
}
_IN_A_ROW = 20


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


def _parameters(workload: str, dtype: torch.dtype) -> list[torch.Tensor]:
    torch.manual_seed(0)
    made = [torch.randn(shape, dtype=dtype, device="cuda") for shape in WORKLOADS[workload]]
    for param in made:
        param.grad = torch.randn_like(param)
    return made


def _race(name: str, workload: str, dtype: torch.dtype) -> Race:
    if not torch.cuda.is_available():
        raise CommandError("bench cuda needs a GPU that PyTorch can use")
    os.environ["OPSNN_TORCH_CUDA"] = "1"
    options, mode, streams, _ = _STEPS[name]
    own, other = _parameters(workload, dtype), _parameters(workload, dtype)
    ours = getattr(optim, name)(own, **options)
    theirs = getattr(torch.optim, name)(other, **options, **{mode: True})
    ours.step()
    theirs.step()
    if ours.last_step.native != len(own):
        raise CommandError(f"{name}: the step was left to torch: {ours.last_step}")
    tolerance = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(own, other, rtol=tolerance, atol=tolerance)

    source, target = torch.empty(2, sum(p.nbytes for p in own), dtype=torch.uint8, device="cuda")
    copy = functools.partial(target.copy_, source)
    loop = BareLoop(lambda: _gpu_seconds(copy) * streams / 2, streams * len(source))
    peers = {mode: theirs.step}
    return Race(ours.step, peers, [loop], tolerance=None, meter=_gpu_seconds, rounds=5)


def benchmarks() -> list[Benchmark]:
    return [
        Benchmark(
            f"{name}, {workload}, {dtype}",
            functools.partial(_race, name, workload, getattr(torch, dtype)),
            target=target if workload == "gpt" else None,
            limit_target=0.9 if workload == "gpt" else None,
        )
        for workload, dtype in [("gpt", "float32"), ("gpt", "bfloat16"), ("lora", "float32")]
        for name, (*_, target) in _STEPS.items()
    ]
