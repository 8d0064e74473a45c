"""Plans a call on a chosen device, to explain it or to run it under another plan."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from opsnn import _native
from opsnn._definitions import Operator, Param

Shape = tuple[int, ...]
# By parameter name: each attribute, and the number in each one-element tensor that is given.
Settings = Mapping[str, float]
# Values for some of the fields under "plan", "launch" and "knobs" in a report, set in this order.
Plan = Mapping[str, int]
Report = dict[str, Any]
# An entry for each parameter. None leaves an optional input out, and has an output allocated.
# False leaves an optional output out.
Values = dict[str, Any]

# For a required number without a default. No plan depends on it, and every range allows it.
ANY_NUMBER = 0.5
# First in a plan of a built-in operator, it chooses one of `kernels_on_sim` by its place.
KERNEL = "kernel"


@contextlib.contextmanager
def on_device(name: str) -> Iterator[None]:
    """Makes this thread's calls go to the device, which is named as in OPSNN_DEVICE."""
    previous = _native.current_context()
    context = _native.create_context(name.encode(errors="replace"))
    try:
        yield
    finally:
        _native.set_current_context(previous)
        _native.destroy_context(context)


def takes_lists(op: Operator) -> bool:
    return any(param.kind == "tensor_list" for param in op.params)


def defaults(op: Operator) -> dict[str, float]:
    """The attributes that have a default."""
    return {
        param.name: bool(param.default) if param.kind == "bool" else param.default
        for param in op.inputs
        if param.default is not None
    }


@dataclasses.dataclass(frozen=True)
class Call:
    """All that a plan depends on. There is a shape for each position of the operator's lists."""

    op: Operator
    shapes: tuple[Shape, ...]
    dtype: str
    settings: Settings

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    def takes(self, param: Param) -> bool:
        """Whether the call passes tensors for this parameter."""
        if not param.is_tensor:
            return False
        if param.used_if:
            return bool(self.settings.get(param.used_if))
        return not param.optional or param.name in self.settings

    def dtype_of(self, param: Param) -> str:
        if not param.dtypes:
            return self.dtype
        return "float32" if "float32" in param.dtypes else param.dtypes[0]

    def scalar(self, param: Param) -> float:
        """The number of an aclScalar, as the operator will see it."""
        place, number = self.op.params.index(param), self.settings[param.name]
        try:
            return _native.nearest_accepted(self.op, place, number, self.dtype)
        except ValueError as error:
            raise ValueError(f"{self.op.name}: {param.name}: {error}") from None

    def shapes_of(self, param: Param) -> list[Shape]:
        shapes = self.shapes if param.kind == "tensor_list" else self.shapes[:1]
        return [shape if param.form == "elements" else () for shape in shapes]


Tensors = Mapping[str, Sequence[NDArray[Any]]]  # A lone tensor is a list of one.


def as_values(op: Operator, tensors: Tensors) -> Values:
    return {
        name: each if op.param(name).kind == "tensor_list" else each[0]
        for name, each in tensors.items()
    }


def values_of(call: Call, tensors: Tensors | None = None) -> Values:
    def value(param: Param) -> object:
        if not param.is_tensor:
            return call.scalar(param) if param.kind == "scalar" else call.settings[param.name]
        if not call.takes(param):
            return False if param.output and param.optional else None
        each: Sequence[object]
        if tensors is None:
            each = [_native.WithoutData(s, call.dtype_of(param)) for s in call.shapes_of(param)]
        else:
            each = tensors[param.name]
        return each if param.kind == "tensor_list" else each[0]

    return {param.name: value(param) for param in call.op.params}


def report(op: Operator, values: Values, plan: Plan | None = None) -> Report:
    """That of opsnnExplain. The extension binds the values as it does to run a call."""
    return dict(json.loads(_native.explain(op, values, dict(plan or {}))))


def replanner(op: Operator, values: Values, plan: Plan) -> Callable[[Plan], Report]:
    """Gives reports without running the planner again. Each plan is laid over the one before."""
    planned = _native.PlannedCall(op, values, dict(plan))
    return lambda change: dict(json.loads(planned.explain(dict(change))))


def explain(call: Call, plan: Plan | None = None, tensors: Tensors | None = None) -> Report:
    """Without tensors, operands are dense and take no memory."""
    return report(call.op, values_of(call, tensors), plan)


def run_values(op: Operator, values: Values, plan: Plan) -> None:
    _native.run_with_plan(op, values, dict(plan))


def run(call: Call, plan: Plan, tensors: Tensors) -> None:
    run_values(call.op, values_of(call, tensors), plan)


def kernels_on_sim(op: Operator) -> list[str]:
    return [kernel.name for kernel in op.kernels if kernel.device == "sim"]


def fields_of(report: Report) -> dict[str, int]:
    return {**report["plan"], **report.get("launch", {})}


def error_in(report: Report) -> Report | None:
    """The finding that stopped the rehearsal."""
    return next((f for f in report.get("findings", ()) if f["severity"] == "error"), None)
