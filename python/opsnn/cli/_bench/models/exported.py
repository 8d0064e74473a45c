"""ONNX Runtime and OpenVINO, which run a model's inference after it has been exported.

Both report to their makers by default, so they are imported here alone, once that is off.
"""

import copy
import dataclasses
import functools
import importlib.util
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from opsnn.cli._bench.models import waiting
from opsnn.cli._bench.models.engines import QUIET
from opsnn.cli._bench.models.task import Results, Task

_ONNX = ("onnx", "onnxscript")
# Attention is spelt out in the first, and one operator in the second.
_OPSETS = (20, 23)
_TRIAL_SECONDS = 0.3

Step = Callable[[], Any]
Mode = tuple[str, Callable[[], Step]]


class Unavailable(Exception):
    pass


@dataclasses.dataclass
class Exported:
    """Stands in for the task. A step gives arrays, and becomes tensors outside the timing."""

    mode: str
    call: Step
    like: Results
    training: bool = False

    def step(self, model: Any = None) -> Any:
        return self.call()

    def finish(self, arrays: Any) -> Results:
        pairs = zip(self.like.items(), arrays, strict=True)
        return {name: torch.tensor(array).to(like.dtype) for (name, like), array in pairs}

    def run(self, model: Any = None) -> Results:
        return self.finish(self.step())


class _Function(nn.Module):
    """The task as a function of plain tensors, in fp32. It need not hand back its cache."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self._task = task = task.copy(torch.float32)
        # The exporters' own layout, which the peers turn into whichever suits them.
        self.model = task.model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        self.inputs = tuple(holder[key].contiguous() for holder, key in _places(self._copied()))
        self.arrays = [tensor.numpy() for tensor in self.inputs]
        self.eval()

    def _copied(self) -> Task:
        task = copy.copy(self._task)
        task.args, task.kwargs = list(task.args), dict(task.kwargs)  # type: ignore[assignment]
        if (cache := task.cache) is not None:
            task.cache = copy.copy(cache)
            task.cache.layers = [*map(copy.copy, cache.layers)]
            task.kwargs |= {name: task.cache for name, v in task.kwargs.items() if v is cache}
        return task

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        task = self._copied()
        for (holder, key), tensor in zip(_places(task), tensors, strict=True):
            holder[key] = tensor if holder is task.args or holder is task.kwargs else tensor.clone()
        return tuple(task.outputs(self.model(*task.args, **task.kwargs)).values())


def _places(task: Task) -> list[tuple[Any, Any]]:
    layers = task.cache.layers if task.cache is not None else ()
    places: list[tuple[Any, Any]] = [(task.args, k) for k in range(len(task.args))]
    places += [(holder, key) for holder in (task.kwargs, *map(vars, layers)) for key in holder]
    return [(holder, key) for holder, key in places if isinstance(holder[key], Tensor)]


def _prepare(packages: tuple[str, ...], how: str) -> None:
    os.environ.update(QUIET)
    if not all(map(importlib.util.find_spec, packages)):
        raise Unavailable(f"not installed: {how}")


def _fastest(task: Task, modes: Callable[[_Function, Any, Path], Iterator[Mode]]) -> Exported:
    """Tries each of a peer's modes. One that fails is left out, unless all do."""
    function, like = _Function(task), task.run()
    with torch.no_grad():
        program = torch.export.export(function, function.inputs)
    steps: dict[str, Step] = {}
    failures: list[Exception] = []
    with tempfile.TemporaryDirectory(prefix="opsnn-bench-") as folder:
        for name, make in modes(function, program, Path(folder)):
            try:
                (step := make())()
                steps[name] = step
            except Exception as error:
                failures.append(error)
    if not steps:
        raise failures[0]
    times = sorted((_best_seconds(steps[name]), name) for name in [*steps] * 2)
    return Exported(times[0][1], steps[times[0][1]], like)


def _best_seconds(step: Step) -> float:
    waiting.let_threads_rest()
    times: list[float] = []
    while sum(times) < _TRIAL_SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return min(times)


def _onnx_file(program: Any, opset: int, folder: Path) -> str:
    path = str(folder / f"{opset}.onnx")
    # Or the exporter assumes the strides of torch's fused kernel, and fails on models such as T5.
    with sdpa_kernel(SDPBackend.MATH):
        torch.onnx.export(program, (), path, opset_version=opset, verbose=False)
    return path


def on_onnx_runtime(task: Task, dtype: torch.dtype) -> Exported:
    _prepare(("onnxruntime", *_ONNX), "pip install onnxruntime onnx onnxscript")
    if dtype != torch.float32:
        raise Unavailable("its CPU kernels take no bfloat16")

    def modes(function: _Function, program: Any, folder: Path) -> Iterator[Mode]:
        runtime = importlib.import_module("onnxruntime")

        def session(opset: int) -> Step:
            options = runtime.SessionOptions()
            options.intra_op_num_threads = torch.get_num_threads()
            made = runtime.InferenceSession(
                _onnx_file(program, opset, folder), options, providers=["CPUExecutionProvider"]
            )
            names = (each.name for each in made.get_inputs())
            feed = dict(zip(names, function.arrays, strict=True))
            return lambda: made.run(None, feed)

        for opset in _OPSETS:
            yield f"opset {opset}", functools.partial(session, opset)

    return _fastest(task, modes)


def on_openvino(task: Task, dtype: torch.dtype) -> Exported:
    _prepare(("openvino",), "pip install --no-deps openvino")
    if importlib.util.find_spec("openvino_telemetry"):
        raise Unavailable("it would report its use: pip uninstall openvino-telemetry")
    openvino = importlib.import_module("openvino")
    core, precision = openvino.Core(), "f32" if dtype == torch.float32 else "bf16"
    if precision == "bf16" and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise Unavailable("it computes in bfloat16 only where the processor does")
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
    }

    def modes(function: _Function, program: Any, folder: Path) -> Iterator[Mode]:
        def request(source: Any) -> Step:
            model = openvino.convert_model(source)
            model.reshape({k: list(array.shape) for k, array in enumerate(function.arrays)})
            made = core.compile_model(model, "CPU", settings).create_infer_request()
            for k, array in enumerate(function.arrays):
                made.set_input_tensor(k, openvino.Tensor(array))
            return lambda: made.infer(share_outputs=True).to_tuple()

        yield "torch.export", lambda: request(program)
        if all(map(importlib.util.find_spec, _ONNX)):
            yield "ONNX", lambda: request(_onnx_file(program, _OPSETS[0], folder))

    return _fastest(task, modes)
