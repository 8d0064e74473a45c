"""Rows of inputs from the whole range of a dtype, with zeros, infinities and NaN.

One input at a time leaves the ordinary values. Were several to be huge or tiny at once, the
products of nearly any formula would overflow on the way to a result that does not.
"""

import functools
import itertools

import ml_dtypes
import numpy as np

from opsnn._check import samples
from opsnn._check.references import Column
from opsnn._definitions import Operator, Param

_SPECIAL = (0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan)
_MODERATE_ROWS = 1024


def _magnitudes(dtype: str) -> Column:
    """Some in every binade, and many where functions saturate and formulas have thresholds."""
    limits = ml_dtypes.finfo("float32" if dtype == "float64" else dtype)
    least, most = float(limits.smallest_subnormal), float(limits.max)
    random = np.random.default_rng(0)
    binades = np.arange(np.log2(least), np.log2(most))
    exponents = [binades, binades + random.random(binades.size), random.uniform(-8, 10, 512)]
    found = np.concatenate([*map(np.exp2, exponents), np.arange(0.5, 128, 0.5), [most]])
    return np.unique(np.minimum(found, most).astype(dtype).astype(np.float64))


def _inputs(op: Operator) -> list[Param]:
    return [param for param in op.inputs if param.form == "elements"]


@functools.lru_cache(maxsize=4)
def _table(op: Operator, dtype: str) -> Column:
    inputs = _inputs(op)
    magnitudes = _magnitudes(dtype)
    singles = np.concatenate([magnitudes, -magnitudes, np.tile(_SPECIAL, 8)])
    pairs = np.array(list(itertools.product(_SPECIAL, repeat=2)))
    # Which inputs leave the ordinary values, and a row of values for them.
    changes: list[tuple[tuple[int, ...], Column]]
    changes = [((place,), singles[:, None]) for place in range(len(inputs))]
    changes += [(places, pairs) for places in itertools.combinations(range(len(inputs)), 2)]
    changes.append((tuple(range(len(inputs))), np.array(_SPECIAL)[:, None]))

    length = _MODERATE_ROWS + sum(len(values) for _, values in changes)
    table = np.stack([samples.column(op, param, 0, length) for param in inputs], axis=1)
    # All the inputs at once, from 1/256 to 16.
    table[:_MODERATE_ROWS] *= np.abs(table[:_MODERATE_ROWS])
    first = _MODERATE_ROWS
    for places, values in changes:
        table[first : first + len(values), places] = values
        first += len(values)
    positive = [samples.is_positive(op, param) for param in inputs]
    table[:, positive] = np.abs(table[:, positive])

    # The mildest first, so that the first wrong value is where the trouble starts.
    with np.errstate(divide="ignore"):
        wildness = np.abs(np.log2(np.abs(table))).max(axis=1)
    return table[np.argsort(wildness, kind="stable")]


def row_count(op: Operator, dtype: str) -> int:
    return len(_table(op, dtype))


def column(op: Operator, dtype: str, param: Param, rows: range, first: int, length: int) -> Column:
    """Goes round and round `rows`, of which `first` have gone into earlier tensors of a list."""
    values = _table(op, dtype)[rows.start : rows.stop : rows.step, _inputs(op).index(param)]
    return np.resize(np.roll(values, -first), length)
