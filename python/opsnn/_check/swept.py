"""Runs one case of a sweep against the float64 reference."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from opsnn import _planning
from opsnn._check import errors, range_errors, samples, whole_range
from opsnn._check.cases import Case
from opsnn._check.memory import Placed, dense_strides
from opsnn._check.trial import Failure, Outcome
from opsnn._definitions import Param
from opsnn._planning import Plan, Report


def peak_bytes(case: Case) -> int:
    """An upper bound: strided tensors with two copies each, and the making of one more."""
    streams = sum(param.form == "elements" for param in case.op.params if case.takes(param))
    return case.elements * (5 * streams * np.dtype(case.dtype).itemsize + 32)


def attempt(case: Case, plan: Plan, max_ulps: float | None) -> Outcome:
    """On the current device, with the operator's own plan or with `plan` over it."""
    tensors = tensors_of(case) if case.with_data else {}
    views = {name: [tensor.array for tensor in each] for name, each in tensors.items()}
    try:
        report = _planning.explain(case, plan, views or None)
    except ValueError as refusal:
        return Outcome(case, failure=Failure("refused", str(refusal)))
    outcome = Outcome(case, report.get("findings", []), first_error(report))
    if not case.with_data and report.get("simulated") is False:
        outcome.failure = Failure("too_large", "the call is too large to simulate")
    if outcome.failure or not case.with_data:
        return outcome
    try:
        _planning.run(case, plan, views)
    except ValueError as fault:
        outcome.failure = Failure("kernel_failed", str(fault))
        return outcome
    measure = errors.measure if case.rows is None else range_errors.measure
    comparisons = errors.compare(case.op, _inputs(case, tensors), views, measure, max_ulps)
    # A kernel may walk transposed operands in another order than that of their indices.
    outcome.examine(tensors, comparisons, plan=None if case.layout == "transposed" else report)
    return outcome


def first_error(report: Report) -> Failure | None:
    names = [field.name for field in dataclasses.fields(Failure)]
    for finding in report.get("findings", []):
        if finding["severity"] == "error":
            return Failure(**{name: finding[name] for name in names if name in finding})
    return None


def _inputs(case: Case, tensors: Mapping[str, list[Placed]]) -> dict[str, Any]:
    """As the operator saw them: rounded to their dtypes."""

    def value(param: Param) -> Any:
        if param.is_tensor:
            return [tensor.before for tensor in tensors.get(param.name, ())]
        return float(case.scalar(param)) if param.kind == "scalar" else case.settings[param.name]

    return {param.name: value(param) for param in case.op.inputs}


def tensors_of(case: Case) -> dict[str, list[Placed]]:
    """By parameter name. A lone tensor is held as a list of one."""
    tensors: dict[str, list[Placed]] = {}
    for param in filter(case.takes, case.op.params):
        if case.layout == "in place" and param.replaces:
            tensors[param.name] = tensors[param.replaces]
        else:
            positions = range(len(case.shapes_of(param)))
            tensors[param.name] = [_placed(case, param, position) for position in positions]
    return tensors


def _placed(case: Case, param: Param, position: int) -> Placed:
    dtype = case.dtype_of(param)
    if param.form != "elements":
        number = case.settings[param.name]
        # Each member of a list is at a step of its own.
        return Placed((), dtype, number + position * bool(number and param.kind == "tensor_list"))
    shape = case.shapes_of(param)[position]
    # Operands differ from their neighbours, so that no kernel can take them all as dense.
    place = case.op.params.index(param)
    strides = dense_strides(shape)
    if case.layout == "strided":
        strides = [stride * (2 + place % 2) for stride in strides]
    elif case.layout == "transposed" and place % 2:
        strides = dense_strides(shape[::-1])[::-1]
    shift = (1 + place) * np.dtype(dtype).itemsize * (case.layout == "unaligned")
    values = _column(case, param, position).reshape(shape) if param.reads else None
    return Placed(shape, dtype, values, strides, shift)


def _column(case: Case, param: Param, position: int) -> Any:
    *earlier, length = map(math.prod, case.shapes_of(param)[: position + 1])
    if case.rows is None:
        return samples.column(case.op, param, position, length)
    return whole_range.column(case.op, case.dtype, param, case.rows, sum(earlier), length)
