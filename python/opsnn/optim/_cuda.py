"""Steps CUDA tensors with opsnn's kernels, on torch's current stream, if OPSNN_TORCH_CUDA=1."""

import contextlib
import dataclasses
import os
import warnings
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from opsnn import _native
from opsnn.optim._precision import HALVES
from opsnn.optim._recipe import Group, Recipe, State
from opsnn.optim._report import StepReport
from opsnn.optim._signals import deferred_signals

if TYPE_CHECKING:
    from opsnn.optim._base import NativeOptimizer


class Gpus:
    """All that is asked of torch.cuda. Tests without a GPU put host memory in its place."""

    device_type = "cuda"
    dlpack_device_type = 2

    def __init__(self) -> None:
        exchange_api = getattr(Tensor, "__dlpack_c_exchange_api__", None)
        self.reader = _native.TorchReader(torch, exchange_api, self.dlpack_device_type)

    def current_stream(self, device: torch.device) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)


gpus = Gpus()


def try_step(optimizer: "NativeOptimizer") -> StepReport | None:
    """Takes the whole step, or changes nothing and returns None. A group needs one GPU."""
    if os.environ.get("OPSNN_TORCH_CUDA") != "1":
        return None
    firsts = [
        (number, first.device)
        for number, group in enumerate(optimizer.param_groups)
        if (first := next((p for p in group["params"] if p.grad is not None), None)) is not None
    ]
    if not any(device.type == gpus.device_type for _, device in firsts):
        return None
    try:
        steps = [_GroupStep.plan(optimizer, number, device) for number, device in firsts]
    except (ValueError, RuntimeError) as reason:  # The latter for an old driver, among others.
        warnings.warn(f"opsnn.optim left CUDA tensors to torch: {reason}", stacklevel=2)
        return None
    # A buffer that is stored counts as having had its first step, so this once the host must ask.
    if any(step.starts_momentum for step in steps) and getattr(optimizer, "found_inf", None):
        return StepReport()
    with deferred_signals():
        for step in steps:
            step.run(optimizer.state)
    return StepReport(sum(step.count for step in steps))


def _refuse_options(optimizer: "NativeOptimizer", group: Group, recipe: Recipe) -> None:
    stored = optimizer._stored(group)
    given = stored.precision.as_options().items()
    options = [*optimizer._global_options(), *(name for name, value in given if value != "nearest")]
    for dtype in {p.dtype for p in group["params"] if p.grad is not None}.intersection(HALVES):
        if stored.precision.rounding != "nearest" or dtype is torch.float16:
            options.append(f"the default treatment of {dtype}")
    if group.get("differentiable"):
        options.append("differentiable")
    if not recipe.has_twin:
        options.append(type(optimizer).__name__)
    if options:
        raise ValueError(f"{options[0]} has no CUDA kernel")
    if any(isinstance(number, Tensor) and not number.is_cpu for number in recipe.numbers):
        raise ValueError("an option is held in a tensor on a GPU")


@dataclasses.dataclass
class _GroupStep:
    call: _native.CudaStep
    workspace: Tensor
    count: int
    written: list[Tensor]
    changes: dict[Tensor, State]
    starts_momentum: bool

    @classmethod
    def plan(cls, optimizer: "NativeOptimizer", number: int, device: torch.device) -> "_GroupStep":
        """Changes nothing. Raises ValueError or RuntimeError to decline."""
        group, kept = optimizer.param_groups[number], optimizer._descriptors[number]
        recipe = optimizer._recipe(group)
        _refuse_options(optimizer, group, recipe)
        if device.type != gpus.device_type:
            raise ValueError("a group is not on a GPU")
        # GradScaler sets these two for the length of a step if the optimizer is `fused`.
        scale, overflow = (getattr(optimizer, name, None) for name in ("grad_scale", "found_inf"))
        scalars = [
            None if each is None else each.to(device, torch.float32, non_blocking=True)
            for each in (scale, overflow)
        ]
        numbers, flags = list(map(float, recipe.numbers)), list(map(bool, recipe.flags))

        def describe(lists: list[list[Tensor]], changes: dict[Tensor, State]) -> "_GroupStep":
            gpu, stream = device.index or 0, gpus.current_stream(device)
            call = _native.CudaStep(
                gpus.reader, gpu, stream, recipe.operator, lists, scalars, numbers, flags, kept
            )
            # Torch reuses this only after the work now on its stream, and keeps it for a graph.
            workspace = torch.empty(call.workspace_bytes, dtype=torch.uint8, device=device)
            written = sum(lists if scale is not None else [lists[0], *lists[2:]], list[Tensor]())
            starts_momentum = bool(changes) and not recipe.torch_counts
            return cls(call, workspace, len(lists[0]), written, changes, starts_momentum)

        # The usual case, with no Python work per tensor: all state exists, and is on the GPU.
        keys = recipe.keys
        lists = gpus.reader.gather(group["params"], optimizer.state, keys, len(keys))
        if lists is not None:
            with contextlib.suppress(ValueError):
                return describe(lists, {})
        return describe(*_complete_state(optimizer, group, recipe, device))

    def run(self, state: dict[Tensor, State]) -> None:
        self.call.run(self.workspace.data_ptr())
        for param, entries in self.changes.items():
            state[param].update(entries)
        # Backward through a graph that saved the old values must raise.
        torch.autograd.graph.increment_version(self.written)


def _complete_state(
    optimizer: "NativeOptimizer", group: Group, recipe: Recipe, device: torch.device
) -> tuple[list[list[Tensor]], dict[Tensor, State]]:
    """The operator's lists, and the entries that are new or moved to the GPU, not yet stored."""
    keys = recipe.keys
    used = [key for key in (keys[-1], *keys[:-1]) if key is not None]
    changes: dict[Tensor, State] = {}
    rows: list[list[Any]] = []
    for param in (p for p in group["params"] if p.grad is not None):
        made = optimizer._missing_state(group, param, used)
        state = optimizer.state.get(param, {}) | made
        if keys[-1] is not None and state[keys[-1]].device != device:
            made[keys[-1]] = state[keys[-1]] = state[keys[-1]].to(device)
        if made:
            changes[param] = made
        rows.append([param, param.grad, *(key and state[key] for key in keys)])
    if keys[-1] is None and changes:
        # SGD keeps no count, but its operator needs one to know a first step.
        for row in rows:
            row[-1] = torch.full((), 0 if row[0] in changes else 1, device=device)
    columns = zip(*rows, strict=True)
    return [[] if column[0] is None else list(column) for column in columns], changes
