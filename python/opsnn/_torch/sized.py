"""Calls whose results' sizes depend on data. No graph can hold one, so each is a step of its own,
which goes through `opsnn.ops`."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from opsnn import ops
from opsnn._torch import lowering
from opsnn._torch.aliasing import is_view
from opsnn._torch.sizes import Unsupported
from opsnn._torch.tally import Tally

aten = torch.ops.aten

_CAUSE = "depends on data"  # In the reason, whether tracing or the library has given it.
_ABOUT_SIZES = {
    *(
        aten.sym_numel.default,
        aten.sym_size.int,
        aten.sym_stride.int,
        aten.sym_storage_offset.default,
    ),
    *(aten._assert_scalar.default, aten.sym_constrain_range_for_size.default),
}


class _AtOnce:
    """In place of a Recorder: it makes the call."""

    def __init__(self) -> None:
        self.calls: list[Any] = []
        self.result: Any = None

    def __call__(self, name: str, **named: Any) -> None:
        self.result = getattr(ops, name)(**{k: v for k, v in named.items() if v is not None})


def _through_twin(overload: Any, *arguments: Any) -> Any:
    g: Any = _AtOnce()
    lowering.call_twin(g, overload, [], *arguments)
    if not isinstance(g.result, tuple):
        return g.result
    return tuple(torch.empty(0, dtype=torch.int64) if x is None else x for x in g.result)


def _repeated(repeats: torch.Tensor, size: int | None) -> Any:
    total = int(ops.ReduceSum(repeats)) if size is None else size
    return ops.RepeatInterleaveTensor(repeats, total)


def _runs(x: torch.Tensor, inverse: bool, counts: bool, dim: int | None) -> Any:
    always = dim is not None and (dim, x.ndim) != (0, 1)  # As ATen has it on the CPU.
    overload = aten.unique_consecutive.default
    return _through_twin(overload, x, inverse or always, counts or always, dim)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    aten.nonzero.default: lambda x: ops.NonzeroV2(x).t(),  # ATen's layout.
    aten.unique_consecutive.default: _runs,
    aten.repeat_interleave.Tensor: _repeated,
    # The second half of repeat_interleave, whose index has a size that depends on data.
    aten.index_select.default: lambda *arguments: ops.IndexSelect(*arguments),
}


def is_free(node: Node, reason: str) -> bool:
    """Whether a call that was left out of the graphs only reads, checks or views such a size."""
    return node.target in _ABOUT_SIZES or (is_view(node.target) and _CAUSE in reason)


def step_for(overload: Any, reason: str, in_aten: Callable[..., Any]) -> Callable[..., Any]:
    """For a call that was left out of the graphs. What opsnn refuses goes to `in_aten`, so that a
    fault in the data raises what it raises in eager."""
    function = _FUNCTIONS.get(overload)
    if function is None and lowering.is_sized_by_data(overload):
        function = functools.partial(_through_twin, overload)
    if function is None or _CAUSE not in reason:
        return in_aten
    on_opsnn = Tally([str(overload)], [0], None).timing(function)

    def step(*args: Any, **kwargs: Any) -> Any:
        try:
            with torch.no_grad():
                return on_opsnn(*lowering.all_arguments(overload, args, kwargs))
        except (ValueError, TypeError, Unsupported):
            return in_aten(*args, **kwargs)

    return step
