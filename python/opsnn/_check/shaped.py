"""Runs one call of a plug-in with `shapes` against its float64 reference of whole tensors."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opsnn import _native, _planning
from opsnn._check import errors, references, samples, shaped_cases, swept
from opsnn._check.memory import Array, Placed
from opsnn._check.shaped_cases import ShapedCase
from opsnn._check.trial import Comparison, Failure, Outcome
from opsnn._definitions import Operator
from opsnn._planning import Plan, Report

Inputs = Mapping[str, Any]  # By name: a float64 array for a tensor, or a number.

_PROBES = 8
_LARGEST_PROBE = 2.0**10


def evaluate(op: Operator, inputs: Inputs) -> dict[str, Array]:
    """Any plug-in's reference: each output by name."""
    shapes = tuple(np.shape(inputs[p.name]) for p in op.inputs if p.is_tensor)
    if op.shapes is None:
        flat = {name: np.ravel(x) if op.param(name).is_tensor else x for name, x in inputs.items()}
        columns = references.reference_for(op)(flat)
        return {name: np.reshape(y, shapes[0]) for name, y in columns.items()}
    numbers = {p.name: inputs[p.name] for p in op.inputs if not p.is_tensor}
    all_shapes = ShapedCase(op, shapes, op.dtypes[0], numbers).all_shapes()
    arrays = {
        p.name: np.full(all_shapes[p.name], np.nan)
        if p.output
        else np.array(inputs[p.name], np.float64, order="C")
        for p in op.params
    }
    _native.run_tensor_reference(op.name, list(arrays.values()))
    return {param.name: arrays[param.name] for param in op.outputs}


def small_inputs(op: Operator) -> dict[str, Any]:
    """Those of a small call that any plug-in's operator accepts."""
    numbers = shaped_cases.choices_of_numbers(op, {})[0]
    case = shaped_cases.smallest_useful(ShapedCase(op, (), op.dtypes[0], numbers))
    tensors = (param for param in op.inputs if param.is_tensor)
    return dict(numbers) | {
        param.name: samples.column(op, param, 0, math.prod(shape)).reshape(shape)
        for param, shape in zip(tensors, case.shapes, strict=True)
    }


def _terms(op: Operator, inputs: Inputs, results: Mapping[str, Array]) -> dict[str, Array]:
    """For each result y, an estimate of the sum of |x * dy/dx| over all input elements x.

    If each x moves by a Cauchy variate, y moves by one whose scale is that sum. Each probe goes
    both ways, to cross a nearby kink. The second largest of eight errs upward, typically threefold,
    and practically never far downward.
    """
    rng = np.random.default_rng(0)
    tensors = {p.name: inputs[p.name] for p in op.inputs if p.is_tensor}
    moves: dict[str, list[Array]] = {name: [] for name in results}
    for _ in range(_PROBES):
        steps = {
            name: x * rng.standard_cauchy(x.shape).clip(-_LARGEST_PROBE, _LARGEST_PROBE)
            for name, x in tensors.items()
        }
        up, down = (
            evaluate(op, {**inputs, **{n: x + nudge * steps[n] for n, x in tensors.items()}})
            for nudge in (errors.NUDGE, -errors.NUDGE)
        )
        for name, y in results.items():
            move = np.fmax(np.abs(up[name] - y), np.abs(down[name] - y)) / errors.NUDGE
            moves[name].append(np.nan_to_num(move, posinf=0))
    return {name: np.sort(each, axis=0)[-2] for name, each in moves.items()}


def _in_ulps(op: Operator, given: Array, expected: Array, terms: Array) -> Array:
    if given.itemsize > 2:
        return errors.in_ulps(given, expected, terms)
    if op.engine != "plugin":  # A composite may keep intermediate values in 16 bits.
        return errors.in_ulps(given, expected, terms / errors.SHARE_OF_TERMS_IN_16_BITS)
    # A kernel should sum in float32 and round once, so the sum may be off by only that much.
    slack = errors.allowed_ulps("float32") * np.finfo(np.float32).eps * terms
    nearest = expected + np.nan_to_num(given.astype(np.float64) - expected).clip(-slack, slack)
    return errors.in_ulps(given, nearest, np.zeros_like(terms))


def _compare(
    case: ShapedCase, tensors: Mapping[str, list[Placed]], max_ulps: float | None
) -> Iterator[Comparison]:
    op = case.op
    inputs = dict(case.settings) | {
        p.name: tensors[p.name][0].before.astype(np.float64) for p in op.inputs if p.is_tensor
    }
    allowed = errors.allowed_ulps(case.dtype, max_ulps)
    results = evaluate(op, inputs)
    with np.errstate(all="ignore"):
        all_terms = _terms(op, inputs, results)
    for name, terms in all_terms.items():
        given, expected = tensors[name][0].array.reshape(-1), results[name].reshape(-1)
        with np.errstate(all="ignore"):
            ulps = _in_ulps(op, given, expected, np.reshape(terms, -1))
        yield Comparison(name, 0, given, expected, ulps, allowed)


def _traced(failure: Failure, case: ShapedCase, report: Report) -> Failure:
    """To the store whose box holds the wrong element. Only the first output's are listed."""
    output = case.op.outputs[0]
    if failure.element is None or failure.buffer != output.name:
        return failure
    axes = shaped_cases.axes_of_copies(case, output)
    at = np.array(np.unravel_index(failure.element, axes))
    for core in report.get("cores", []) if "profile" in report else []:
        for start, end, tile in core["stores"]:
            first, last = np.transpose(np.unravel_index([start, end - 1], axes))
            if (first <= at).all() and (at <= last).all():
                box = " x ".join(f"[{a}, {b + 1})" for a, b in zip(first, last, strict=True))
                place = f" at core {core['core']}, tile {tile}, elements {box}:"
                message = re.sub(":", place, failure.message, count=1)
                return dataclasses.replace(failure, message=message, core=core["core"], tile=tile)
    return failure


def attempt(case: ShapedCase, plan: Plan, max_ulps: float | None) -> Outcome:
    """On the current device, with the operator's own plan or with `plan` over it."""
    tensors = swept.tensors_of(case) if case.with_data else {}
    views = {name: [tensor.array for tensor in each] for name, each in tensors.items()}
    try:
        report = _planning.explain(case, plan, views or None)
    except ValueError as refusal:
        # What fits may depend on the profile, which a shape rule cannot see.
        return Outcome(case, declined=str(refusal))
    outcome = Outcome(case, report.get("findings", []), swept.first_error(report))
    if not case.with_data and report.get("simulated") is False:
        reason = "the call is too large to simulate"
        if case.sizes is not None:
            return Outcome(case, declined=reason)
        outcome.failure = Failure("too_large", reason)
    if outcome.failure or not case.with_data:
        return outcome
    try:
        _planning.run(case, plan, views)
    except ValueError as fault:
        outcome.failure = Failure("kernel_failed", str(fault))
        return outcome
    outcome.examine(tensors, _compare(case, tensors, max_ulps))
    if outcome.failure and case.op.engine == "plugin":
        outcome.failure = _traced(outcome.failure, case, report)
    return outcome
