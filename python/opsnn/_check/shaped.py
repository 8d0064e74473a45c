"""Runs one call of a plug-in with `shapes` against its float64 reference of whole tensors."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from opsnn import _native, _planning
from opsnn._check import errors, references, samples, shaped_cases, swept
from opsnn._check.memory import Array, Placed
from opsnn._check.shaped_cases import ShapedCase
from opsnn._check.trial import Comparison, Failure, Outcome
from opsnn._definitions import Operator
from opsnn._planning import Plan, Report, Settings

Inputs = Mapping[str, Any]  # By name: a float64 array for a tensor, or a number.

_UNWRITTEN = np.uint64(0x7FF8_0123_4567_89AB)  # A NaN that no arithmetic makes, and sums keep.
_PROBES = 8
_LARGEST_PROBE = 2.0**10
# So small that a function's curvature is lost in float64, and yet every rounding comes out anew.
_STRAIGHT_NUDGE = 2.0**-30
# Below this, float32 leaves a formula too little room for its factors.
_TINY = 2.0**-100
# A tail such as that of 1 + tanh(x) is lost in float32, and too flat for any probe to show why.
_MAY_BE_ZERO = 2.0**-22
_MANY_RESULTS = 256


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
        p.name: np.full(all_shapes[p.name], _UNWRITTEN).view(np.float64)
        if p.output
        else np.array(inputs[p.name], np.float64, order="C")
        for p in op.params
    }
    try:
        _native.run_tensor_reference(op.name, list(arrays.values()))
    except ValueError as error:
        raise ValueError(str(error).replace("opsnnRunTensorReference", op.name, 1)) from None
    for param in op.outputs:
        for at in np.flatnonzero(arrays[param.name].view(np.uint64) == _UNWRITTEN)[:1]:
            raise ValueError(
                f"{op.name}: reference: expected it to set every element of {param.name}, "
                f"and it left element {at} of shape {list(all_shapes[param.name])} unset"
            )
    return {param.name: arrays[param.name] for param in op.outputs}


def small_calls(op: Operator, pinned: Settings) -> Iterator[dict[str, Any]]:
    """The inputs of a small call of any plug-in, for each choice of numbers that it accepts."""
    tensors = [param for param in op.inputs if param.is_tensor]
    for place, numbers in enumerate(shaped_cases.choices_of_numbers(op, pinned)):
        try:
            case = shaped_cases.smallest_useful(ShapedCase(op, (), op.dtypes[0], numbers))
        except ValueError:
            if place == 0:
                raise
            continue
        yield dict(numbers) | {
            param.name: samples.column(op, param, 0, math.prod(shape)).reshape(shape)
            for param, shape in zip(tensors, case.shapes, strict=True)
        }


def _probed(
    op: Operator,
    inputs: Inputs,
    results: Mapping[str, Array],
    nudges: tuple[float, float],
    size: Callable[[Array, Array], Array],
) -> dict[str, Array]:
    """Moves each input element in proportion to itself, to a Cauchy variate and to each nudge.

    `size` takes a result's two moves. For each flat output, a row for each probe, ascending.
    """
    rng = np.random.default_rng(0)
    tensors = {p.name: inputs[p.name] for p in op.inputs if p.is_tensor}
    sizes: dict[str, list[Array]] = {name: [] for name in results}
    for _ in range(_PROBES):
        steps = {
            name: x * rng.standard_cauchy(x.shape).clip(-_LARGEST_PROBE, _LARGEST_PROBE)
            for name, x in tensors.items()
        }
        up, down = (
            evaluate(op, {**inputs, **{n: x + nudge * steps[n] for n, x in tensors.items()}})
            for nudge in nudges
        )
        for name, y in results.items():
            sizes[name].append(
                np.nan_to_num(np.ravel(size(up[name] - y, down[name] - y)), posinf=0)
            )
    return {name: np.sort(each, axis=0) for name, each in sizes.items()}


def _terms(op: Operator, inputs: Inputs, results: Mapping[str, Array]) -> dict[str, Array]:
    """For each result y, an estimate of the sum of |x * dy/dx| over all input elements x.

    If each x moves by a Cauchy variate, y moves by one whose scale is that sum. Each probe goes
    both ways, to cross a nearby kink. The second largest of eight errs upward, typically threefold,
    and practically never far downward.
    """
    nudges = errors.NUDGE, -errors.NUDGE
    moves = _probed(op, inputs, results, nudges, lambda a, b: np.fmax(np.abs(a), np.abs(b)))
    return {name: each[-2] / errors.NUDGE for name, each in moves.items()}


def _inner_terms(op: Operator, inputs: Inputs, results: Mapping[str, Array]) -> dict[str, Array]:
    """The size of what cancels inside the formula, such as the 1 in 1 - x^2 / (x^2 + eps).

    No input's derivative shows it, but the reference's own rounding does: that is all which keeps
    two tiny moves from lying on a straight line. They are unequal, or they would round alike.
    """
    nudges = _STRAIGHT_NUDGE, -_STRAIGHT_NUDGE / math.e
    bends = _probed(op, inputs, results, nudges, lambda a, b: np.abs(a + math.e * b))
    return {name: each[-2] / np.finfo(np.float64).eps for name, each in bends.items()}


def _in_ulps(op: Operator, given: Array, expected: Array, terms: Array, inner: Array) -> Array:
    def nearest(slack: Array | float) -> Array:
        gap = np.nan_to_num(given.astype(np.float64) - expected)
        return np.asarray(expected + gap.clip(-slack, slack))

    # Among many results, a tail is small beside the others too.
    scale = min(np.nan_to_num(np.abs(expected)).max(), 1) if expected.size >= _MANY_RESULTS else 1
    expected = np.where((given == 0) & (np.abs(expected) < _MAY_BE_ZERO * scale), 0, expected)
    widest = np.maximum(terms, inner)
    if given.itemsize > 2:
        return errors.in_ulps(given, nearest(_TINY), widest)
    # A kernel should sum in float32 and round once, so the sum may be off by only that much.
    slack = errors.allowed_ulps("float32") * np.finfo(np.float32).eps * widest
    # A composite may keep intermediate values in 16 bits.
    rounded = terms * (op.engine != "plugin") / errors.SHARE_OF_TERMS_IN_16_BITS
    return errors.in_ulps(given, nearest(slack + _TINY), rounded)


def _compare(
    case: ShapedCase, tensors: Mapping[str, list[Placed]], max_ulps: float | None
) -> list[Comparison]:
    op = case.op
    inputs = dict(case.settings) | {
        p.name: tensors[p.name][0].before.astype(np.float64) for p in op.inputs if p.is_tensor
    }
    allowed = errors.allowed_ulps(case.dtype, max_ulps)
    results = evaluate(op, inputs)
    with np.errstate(all="ignore"):
        terms = _terms(op, inputs, results)

    def compare(name: str, inner: Array) -> Comparison:
        given, expected = tensors[name][0].array.reshape(-1), results[name].reshape(-1)
        ulps = _in_ulps(op, given, expected, terms[name], inner)
        return Comparison(name, 0, given, expected, ulps, allowed)

    with np.errstate(all="ignore"):
        comparisons = [compare(name, terms[name]) for name in results]
        if any(each.complaint() for each in comparisons):
            comparisons = [compare(*each) for each in _inner_terms(op, inputs, results).items()]
    return comparisons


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
    for part in report.get("on_cpu", ()):
        return Outcome(case, declined=f"{part['operator']} is not simulated: {part['reason']}")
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
