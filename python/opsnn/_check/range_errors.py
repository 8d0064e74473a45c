"""Errors over the whole range, less those that a right formula and a fair reference may have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsnn._check import errors
from opsnn._check.references import Column, Reference, Values

Mask = NDArray[np.bool_]

# Beyond this and below its inverse, float32 leaves a formula too little room for its factors.
_HUGE = 2.0**100
# From about here on, the exponentials of a reference can overflow.
_LARGE = 64
# From about here on, a periodic function can swing within the rounding of its argument.
_FAR = 2.0**16
_NUDGES = tuple(errors.NUDGE * share for share in (1, -1, 0.83, -0.71, 0.59, -0.47))
# What a reference such as x * (1 + tanh(x)) loses in its tail, where it cancels.
_REFERENCE_NOISE = 2.0**-44
# A large input multiplies roundings that show in no term, such as that of 1 - sigmoid(x).
_ULPS_IN_A_UNIT = 4


def _saturated(x: Column) -> Column:
    magnitudes = np.abs(x)
    limits = np.where(magnitudes > _HUGE, np.inf, np.where(magnitudes < 1 / _HUGE, 0, magnitudes))
    return np.copysign(limits, x)


def _unanswered(reference: Reference, values: Values, name: str, expected: Column) -> Mask:
    """Where the inputs are outside the reference's domain, or it has overflowed itself."""
    inputs = np.abs([x for x in values.values() if np.ndim(x) == 1])
    numbers = {n: np.where(np.isnan(x), 1, x) if np.ndim(x) == 1 else x for n, x in values.items()}
    largest = inputs.max(axis=0)
    unanswered: Mask = np.isnan(expected) & np.isnan(reference(numbers)[name])
    unanswered |= np.isinf(expected) & np.isfinite(largest) & (largest > _LARGE)
    return unanswered


def _judge(reference: Reference, values: Values, name: str, actual: NDArray[Any]) -> Column:
    results = errors.with_terms(reference, values, _NUDGES)
    expected, terms = results.pop(name)
    wide = actual.astype(np.float64)
    gap, ratio = np.abs(wide - expected), wide / expected
    is_far = np.any([np.abs(x) > _FAR for x in values.values() if np.ndim(x) == 1], axis=0)
    excuses = [
        _unanswered(reference, values, name, expected),
        np.isinf(wide) & (wide == _saturated(expected)),
        gap < 1 / _HUGE,
        # A tail that the formula has flattened is soon off by more than a small factor.
        (gap < _REFERENCE_NOISE) & ((expected == 0) | ((ratio > 1 / 4) & (ratio < 4))),
        is_far & np.isfinite(gap) & (terms * errors.NUDGE > np.abs(expected) / 64),
        # This result may be computed from another, in which the overflow shows.
        *(np.isfinite(other) & (np.abs(other) > _HUGE) for other, _ in results.values()),
    ]
    return np.where(np.any(excuses, axis=0), 0, errors.in_ulps(actual, expected, terms))


def measure(
    reference: Reference, before: Values, after: Values, length: int
) -> errors.Measurements:
    """As `errors.measure`. A huge value may count as infinite, and a tiny one as zero."""
    for name, start, expected, ulps in errors.measure(reference, before, after, length):
        unit = 1 if after[name].itemsize == 2 else _ULPS_IN_A_UNIT
        suspects = np.flatnonzero(ulps > unit / 2)
        if suspects.size:
            values, actual = errors.rows_of(before, start + suspects), after[name][start + suspects]
            limits = {n: _saturated(x) if np.ndim(x) == 1 else x for n, x in values.items()}
            with np.errstate(all="ignore"):
                ulps[suspects] = np.minimum(
                    _judge(reference, values, name, actual), _judge(reference, limits, name, actual)
                )
        yield name, start, expected, ulps / unit
