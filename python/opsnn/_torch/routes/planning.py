"""Decides, once for each layout of call, whether opsnn runs it, and builds the graph if so."""

from typing import Any

import numpy as np
import torch

from opsnn._torch import lowering
from opsnn._torch.calls import Recorder, Role, Tape
from opsnn._torch.routes import gains, results
from opsnn._torch.sizes import Sizes, Unsupported
from opsnn._torch.tensors import Buffer, Tensor

aten = torch.ops.aten


def plan(overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """Answers as `_native.Route` asks. A bad call is handed back too, so that ATen raises."""
    try:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            return _plan(overload, args, kwargs)
    except Unsupported as reason:
        return str(reason)
    except (IndexError, RuntimeError, ValueError):
        return "opsnn refused the arguments"


def _plan(overload: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    arguments = lowering.all_arguments(overload, args, kwargs)
    tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
    if tensors[0].dtype not in (torch.float32, torch.bfloat16, torch.float16):
        raise Unsupported(f"no route takes {tensors[0].dtype}")
    if not tensors[0].numel():
        raise Unsupported("a tensor is empty")
    gains.check(overload, arguments)
    expected = results.ROUTED[overload](*arguments)

    buffers: list[Buffer] = []  # In the order in which the route finds their addresses.

    def lowered(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        buffers.append(Buffer(*_layout(value)))
        return buffers[-1].whole

    args = tuple(map(lowered, args))
    kwargs = {name: lowered(value) for name, value in kwargs.items()}
    given = len(buffers)
    outputs = list(map(lowered, expected))
    recorder = Recorder(Sizes({}))
    _lower(recorder, overload, outputs, args, kwargs)
    written = {t.buffer for call in recorder.calls for t, writes in call.tensors() if writes}

    def role_of(buffer: Buffer) -> Role:
        if buffer in buffers[:given]:
            return Role.STATE if buffer in written else Role.INPUT
        return Role.OUTPUT if buffer in buffers else Role.TEMPORARY

    tape = Tape(recorder.calls, role_of)
    graph = tape.build(recorder.sizes, lambda constant: 0)
    graph.compile(np.zeros(len(recorder.calls)), False)
    layouts = tuple(each and (each.shape, each.strides, each.dtype) for each in outputs)
    return graph, layouts, [buffers.index(buffer) for buffer, _ in tape.arguments]


def _layout(tensor: torch.Tensor) -> tuple[torch.dtype, tuple[int, ...], tuple[int, ...]]:
    return tensor.dtype, tuple(tensor.shape), tensor.stride()


def _lower(g: Recorder, overload: Any, outputs: list[Tensor], args: Any, kwargs: Any) -> None:
    if overload is aten.native_batch_norm.default:
        # The functional form's last results are the new averages, which here replace the old.
        overload, outputs = aten._native_batch_norm_legit_functional.default, [*outputs, *args[3:5]]
    lowering.lower(g, overload, outputs if len(outputs) > 1 else outputs[0], args, kwargs)
