"""Compares a plug-in's backward with the numerical derivative of its float64 reference."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from opsnn import _backward
from opsnn._check import samples, shaped
from opsnn._definitions import Operator
from opsnn.ops import _function

_STEP = 1e-6
_PROBES = 256  # Of each input, over as many calls as that takes. Each runs the reference twice.
# A wrong derivative is off by far more. The backward's own check is the one that counts ulps.
_LEAST_TOLERANCE = 1e-4

Array = NDArray[np.float64]


@dataclasses.dataclass
class Verdict:
    name: str  # The backward's.
    values_compared: int = 0
    failure: str | None = None


def check(op: Operator, settings: Mapping[str, float]) -> Verdict:
    """Runs the backward on the current device, on small calls. `settings` pins numbers."""
    verdict = Verdict(str(op.backward))
    try:
        pairing = _backward.of(op)
        for small in shaped.small_calls(op, settings):
            for inputs in _redrawn(op, small):
                verdict.failure = verdict.failure or _first_failure(op, pairing, inputs, verdict)
    except ValueError as refusal:
        verdict.failure = str(refusal)
    if not verdict.failure and not verdict.values_compared:
        verdict.failure = "the reference has no derivative at any value that was tried"
    return verdict


def _redrawn(op: Operator, small: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    tensors = [param for param in op.inputs if param.is_tensor]
    shapes = {p: (_PROBES,) if op.shapes is None else small[p.name].shape for p in tensors}
    count = -(-_PROBES // max(1, *map(math.prod, shapes.values())))
    drawn = {
        param.name: samples.column(op, param, 0, count * math.prod(shape)).reshape(count, *shape)
        for param, shape in shapes.items()
    }
    for call in range(count):
        yield {**small, **{name: x[call, ...] for name, x in drawn.items()}}


def _first_failure(
    op: Operator, pairing: _backward.Backward, drawn: Mapping[str, Any], verdict: Verdict
) -> str | None:
    shared = [dtype for dtype in op.dtypes if dtype in pairing.op.dtypes] or op.dtypes
    dtype = "float32" if "float32" in shared else shared[0]
    tolerance = max(_LEAST_TOLERANCE, 4 * float(ml_dtypes.finfo(dtype).eps))

    def converted(values: Mapping[str, Any], to: Any) -> dict[str, Any]:
        return {n: x.astype(to) if isinstance(x, np.ndarray) else x for n, x in values.items()}

    def representable(values: Mapping[str, Any]) -> dict[str, Any]:
        return converted(converted(values, dtype), np.float64)

    random = np.random.default_rng(verdict.values_compared)
    inputs = representable(drawn)
    outputs = shaped.evaluate(op, inputs)
    weights = representable({n: np.array(random.normal(size=y.shape)) for n, y in outputs.items()})
    given = {name: (inputs | outputs)[name] for name in pairing.saved}
    given |= {pairing.incoming[name]: weight for name, weight in weights.items()}
    keywords = {_function.python_name(pairing.op.param(name)): x for name, x in given.items()}
    results = _function.make(pairing.op)(**converted(keywords, dtype))
    results = results if isinstance(results, tuple) else (results,)

    for (name, label), result in zip(pairing.gradients.items(), results, strict=True):
        shape = inputs[name].shape
        if result.shape != shape:
            return f"{label}: expected shape {list(shape)} like {name}, given {list(result.shape)}"
        places = np.sort(random.permutation(result.size)[:_PROBES])
        slopes = [_slopes(op, inputs, outputs, weights, name, place) for place in places]
        left, right = np.reshape(slopes, (-1, 2)).T
        expected, actual = (left + right) / 2, result.astype(np.float64).ravel()[places]
        is_finite = np.isfinite(expected)
        typical = np.abs(expected[is_finite]).sum() / max(is_finite.sum(), 1)
        allowed = tolerance * (np.abs(expected) + typical) + _STEP
        # At a kink or a jump there is no derivative to compare with.
        is_smooth = is_finite & (np.abs(left - right) <= allowed)
        verdict.values_compared += int(is_smooth.sum())
        for k in np.flatnonzero(is_smooth & ~(np.abs(actual - expected) <= allowed))[:1]:
            index = [int(i) for i in np.unravel_index(places[k], shape)]
            numbers = "".join(
                f", {n}={x:g}" for n, x in inputs.items() if not op.param(n).is_tensor
            )
            return (
                f"{label}{index} is {actual[k]:.6g}, and the reference's derivative is "
                f"{expected[k]:.6g}, where {name} is {inputs[name].flat[places[k]]:.6g}{numbers}"
            )
    return None


def _slopes(
    op: Operator,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Array],
    weights: Mapping[str, Array],
    name: str,
    place: int,
) -> list[float]:
    """Of the outputs' weighted sum, on either side of one element of an input."""
    slopes = []
    for step in (-_STEP, _STEP):
        moved = inputs[name].copy()
        moved.flat[place] += step
        nearby = shaped.evaluate(op, {**inputs, name: moved})
        with np.errstate(invalid="ignore"):
            # Elements that stay as they are, NaN or infinite too, must not spoil the sum.
            change = sum(
                np.sum(weights[n] * (y - outputs[n]), where=~_same(y, outputs[n]))
                for n, y in nearby.items()
            )
        slopes.append(float(change) / step)
    return slopes


def _same(a: Array, b: Array) -> NDArray[np.bool_]:
    same: NDArray[np.bool_] = (a == b) | (np.isnan(a) & np.isnan(b))
    return same
