"""How far results lie from the reference's.

An error is counted in ulps: units in the last place of the tensor's dtype. A sum that cancels has
an error in proportion to its terms and not to itself, so the unit is that of the larger of the
result and its terms: the sum of |x * dy/dx| over the input tensors x.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from opsnn._check import references
from opsnn._check.references import Column, Reference, Values
from opsnn._check.trial import Comparison
from opsnn._definitions import Operator

Measurements = Iterator[tuple[str, int, Column, Column]]

# Each term is found by a finite difference about as wide as float32's own rounding.
NUDGE = 2.0**-22
_CHUNK = 1 << 13
# A 16-bit result is computed with bits to spare, so only deep cancellation excuses an error.
SHARE_OF_TERMS_IN_16_BITS = 1 / 8


def allowed_ulps(dtype: str, chosen: float | None = None) -> float:
    """Eight ulps of the arithmetic's type, and for 16 bits one rounding to nearest after them."""
    if chosen is not None:
        return chosen
    return 0.51 if np.dtype(dtype).itemsize == 2 else 8.0


def with_terms(
    reference: Reference, values: Values, nudges: Sequence[float] = (NUDGE,)
) -> dict[str, tuple[Column, Column]]:
    """Each column that should change, and the sum of its terms."""
    results = {name: y for name, y in reference(values).items() if np.ndim(y) == 1}
    sums = {name: np.zeros_like(y) for name, y in results.items()}
    for name, x in values.items():
        if np.ndim(x) == 1:
            nudged = {nudge: reference({**values, name: x * (1 + nudge)}) for nudge in nudges}
            for result, y in results.items():
                term = np.fmax.reduce([np.abs((z[result] - y) / n) for n, z in nudged.items()])
                np.add(sums[result], term, out=sums[result], where=np.isfinite(term))
    return {name: (y, sums[name]) for name, y in results.items()}


def in_ulps(actual: NDArray[Any], expected: Column, terms: Column) -> Column:
    share = SHARE_OF_TERMS_IN_16_BITS if actual.itemsize == 2 else 1
    scale = np.maximum(np.abs(expected), share * terms)
    limits = ml_dtypes.finfo(actual.dtype)
    # Arithmetic may flush subnormal float32 to zero; those of float16 are far above them.
    smallest = max(float(limits.smallest_subnormal), 4 * float(np.finfo(np.float32).tiny))
    unit = np.ldexp(float(limits.eps) / 2, np.frexp(np.maximum(scale, smallest))[1])
    wide = actual.astype(np.float64)
    errors: Column = np.abs(wide - expected) / np.maximum(unit, smallest)
    odd = ~np.isfinite(errors)
    if odd.any():
        rounded = expected[odd].astype(actual.dtype).astype(np.float64)
        agree = (wide[odd] == rounded) | (np.isnan(wide[odd]) & np.isnan(rounded))
        errors[odd] = np.where(agree, 0, np.inf)
    return errors


def rows_of(values: Values, which: slice | NDArray[Any]) -> Values:
    return {
        name: value[which].astype(np.float64) if np.ndim(value) == 1 else value
        for name, value in values.items()
    }


def measure(reference: Reference, before: Values, after: Values, length: int) -> Measurements:
    """Yields a tensor's name, a first index, and from there the expected values and the errors.

    The tensors in `before` and `after` are flat and of their own dtypes. Working in chunks keeps
    the reference's temporaries in the cache.
    """
    for start in range(0, length, _CHUNK):
        part = slice(start, start + _CHUNK)
        values = rows_of(before, part)
        with np.errstate(all="ignore"):
            measured = [
                (name, start, y, in_ulps(after[name][part], y, terms))
                for name, (y, terms) in with_terms(reference, values).items()
            ]
        yield from measured


def compare(
    op: Operator,
    before: Values,
    after: Values,
    measure: Callable[[Reference, Values, Values, int], Measurements] = measure,
    max_ulps: float | None = None,
) -> Iterator[Comparison]:
    """All that a call should have changed. The arguments are as `references.positions` takes."""
    reference = references.reference_for(op)
    counts = [param.name for param in op.params if param.writes and param.form != "elements"]
    positions = zip(references.positions(op, before), references.positions(op, after), strict=True)
    for position, (old, new) in enumerate(positions):
        length = max(x.size for x in old.values() if np.ndim(x) == 1)
        for name, start, expected, ulps in measure(reference, old, new, length):
            given = new[name][start : start + ulps.size]
            allowed = allowed_ulps(given.dtype.name, max_ulps)
            yield Comparison(name, position, given, expected, ulps, allowed, start, old)
        changes = reference(rows_of(old, slice(0))) if counts else {}
        for name in changes.keys() & counts:
            given, expected = np.array([new[name]]), np.array([changes[name]])
            yield Comparison(name, position, given, expected, given != expected, None)
