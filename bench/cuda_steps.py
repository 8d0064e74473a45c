"""Optimizer steps on a GPU, against PyTorch's and a device copy. `make gpu-check` runs this."""

import os
from collections.abc import Callable

import torch

import opsnn.optim
from opsnn.cli._bench.cases import DISTILGPT2

WORKLOADS = {"gpt": DISTILGPT2.shapes(), "lora": ((8, 768),) * 192}
# The class, its options, torch's fastest mode, the tensors moved per weight, and the least speedup.
RACES = [
    ("AdamW", {}, "fused", 7, 1.0),
    ("RMSprop", {"momentum": 0.9, "centered": True}, "foreach", 9, 2.2),
    ("Adadelta", {}, "foreach", 7, 2.2),
]
LEAST_SHARE_OF_COPY = 0.9
ROUNDS, REPEATS = 7, 20


def best_seconds(*subjects: Callable[[], object]) -> list[float]:
    """Takes them in turn. The host's time counts wherever it leaves the GPU idle."""
    best = [float("inf")] * len(subjects)
    for _ in range(ROUNDS):
        for k, subject in enumerate(subjects):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            subject()
            start.record()
            for _ in range(REPEATS):
                subject()
            end.record()
            end.synchronize()
            best[k] = min(best[k], start.elapsed_time(end) / 1e3 / REPEATS)
    return best


def parameters(workload: str, dtype: torch.dtype) -> list[torch.Tensor]:
    torch.manual_seed(0)
    made = [torch.randn(shape, dtype=dtype, device="cuda") for shape in WORKLOADS[workload]]
    for param in made:
        param.grad = torch.randn_like(param)
    return made


def race(workload: str, dtype: torch.dtype, row: int) -> str:
    name, options, mode, streams, least_speedup = RACES[row]
    own, other = parameters(workload, dtype), parameters(workload, dtype)
    ours = getattr(opsnn.optim, name)(own, **options)
    theirs = getattr(torch.optim, name)(other, **options, **{mode: True})
    ours.step()
    theirs.step()
    assert ours.last_step.native == len(own), ours.last_step
    tolerance = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(own, other, rtol=tolerance, atol=tolerance)

    source = torch.empty(sum(p.nbytes for p in own), dtype=torch.uint8, device="cuda")
    target = torch.empty_like(source)
    mine, peer, copy = best_seconds(ours.step, theirs.step, lambda: target.copy_(source))
    share, speedup = streams / mine / (2 / copy), peer / mine
    verdict = ""
    if workload == "gpt":
        verdict = "met" if share >= LEAST_SHARE_OF_COPY and speedup >= least_speedup else "MISSED"
    label = f"{name}, {workload}, {str(dtype).removeprefix('torch.')}"
    figures = f"{mine * 1e3:.3f} | {peer * 1e3:.3f} ({mode}) | {speedup:.2f} | {share:.0%}"
    return f"| {label} | {figures} | {verdict} |"


def main() -> None:
    os.environ["OPSNN_TORCH_CUDA"] = "1"
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Step | opsnn, ms | PyTorch, ms | Speedup | Of a copy's bandwidth | Targets |")
    print("|---|---|---|---|---|---|")
    for workload, dtype in ("gpt", torch.float32), ("gpt", torch.bfloat16), ("lora", torch.float32):
        for row in range(len(RACES)):
            print(race(workload, dtype, row), flush=True)


if __name__ == "__main__":
    main()
