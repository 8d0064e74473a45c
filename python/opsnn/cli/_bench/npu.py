"""Training steps of stock models under the torch_npu wheel, beside eager PyTorch on the CPU."""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import torch

from opsnn.cli._bench.cases import Benchmark, Race
from opsnn.cli._bench.models import waiting, workloads
from opsnn.cli._bench.models.accuracy import Judge, WrongResult
from opsnn.cli._bench.models.task import Task, classifying
from opsnn.cli._errors import CommandError

_TARGET = 1.15
_TASKS: dict[str, Callable[[], Task]] = {
    "llama-train": lambda: workloads.build("llama-train"),
    "bert-train": lambda: classifying(workloads.build("bert-8x128")),
    "resnet18-train": lambda: workloads.build("resnet18-train"),
}


def _dense_on(device: str, task: Task) -> Task:
    """A copy in row-major order, since torch_npu has no channels-last tensors."""

    def moved(value: Any) -> Any:
        return value.contiguous().to(device) if isinstance(value, torch.Tensor) else value

    made = task.copy(torch.float32)
    for parameter in made.model.parameters():
        parameter.data = parameter.data.contiguous()
    return dataclasses.replace(
        made,
        model=made.model.to(device),
        args=tuple(map(moved, made.args)),
        kwargs={name: moved(value) for name, value in made.kwargs.items()},
        classes=moved(made.classes),
    )


def _race(name: str) -> Race:
    if not importlib.util.find_spec("torch_npu"):
        raise CommandError("bench npu needs the torch-npu that matches your torch")
    importlib.import_module("torch_npu")
    original = _TASKS[name]()
    ours, peers = _dense_on("npu", original), {"eager": _dense_on("cpu", original).run}
    if original.args:
        peers["eager, channels-last"] = original.copy(torch.float32).run
    judge = Judge(original, torch.float32, original.run())

    def step() -> None:
        ours.run()
        torch.accelerator.synchronize()

    def check() -> None:
        try:
            judge.check({key: value.cpu() for key, value in ours.run().items()})
        except WrongResult as error:
            raise CommandError(f"{name}: {error}") from None

    return Race(step, peers, check=check, reset=waiting.let_threads_rest, rounds=4)


def benchmarks() -> list[Benchmark]:
    return [Benchmark(name, functools.partial(_race, name), target=_TARGET) for name in _TASKS]
