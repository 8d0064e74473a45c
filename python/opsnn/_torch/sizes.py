"""Sizes that change between calls.

A graph is lowered once, with the sizes of one call at hand. Each is a `Size`, which computes like
its number and also keeps its formula. Every comparison is noted, so the lowering serves any later
call for which they all come out the same.
"""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._sympy.functions import FloorDiv

Formula = Any  # An expression of SymPy's, or a plain number.
Assumption = tuple[Callable[[Any, Any], bool], Formula, Formula, bool]


class Unsupported(Exception):
    """ATen must run this operator, for the reason that the text gives."""


class Sizes:
    """The numbers of one call."""

    def __init__(self, given: Mapping[Formula, int | float]) -> None:
        self._given = given
        self._known = dict(given)
        self.assumptions: set[Assumption] = set()

    def evaluate(self, formula: Formula) -> Any:
        if isinstance(formula, int | float):
            return formula
        if (number := self._known.get(formula)) is None:
            number = self._known[formula] = self._computed(formula)
        return number

    def _computed(self, formula: Formula) -> int | float:
        # Sums and products of integers are nearly all there is, and SymPy is slow at them.
        if formula.is_Integer:
            return int(formula)
        if formula.is_Add or formula.is_Mul:
            terms = list(map(self.evaluate, formula.args))
            if all(isinstance(term, int) for term in terms):
                return int(sum(terms) if formula.is_Add else math.prod(terms))
        result = formula.xreplace(self._given)
        if getattr(result, "free_symbols", None):
            raise Unsupported("a size or a number depends on data")
        is_whole = isinstance(result, int) or getattr(result, "is_Integer", False)
        return int(result) if is_whole else float(result)

    def sources(self, formula: Formula) -> list[Formula]:
        """What its number follows from, and is quicker to find."""
        symbols = sorted(formula.free_symbols, key=str)
        return symbols if all(each in self._given for each in symbols) else [formula]

    def fit(self, assumptions: set[Assumption]) -> bool:
        return all(
            compare(self.evaluate(a), self.evaluate(b)) == outcome
            for compare, a, b, outcome in assumptions
        )

    def of(self, traced: Any) -> Any:
        """A number of the traced graph, as a Size if it can change."""
        if isinstance(traced, torch.SymBool):
            raise Unsupported("a flag depends on the sizes")
        if not isinstance(traced, torch.SymInt | torch.SymFloat):
            return traced
        kind = int if isinstance(traced, torch.SymInt) else float
        return self.size(traced.node.expr, kind)

    def size(self, formula: Formula, kind: type[int | float] = int) -> Any:
        if isinstance(formula, int | float) or not formula.free_symbols:
            return kind(formula)
        return Size(formula, kind(self.evaluate(formula)), self)

    def resolve(self, value: Any) -> Any:
        """`value`, or the list that it is, with this call's number for each Size."""
        if isinstance(value, Size):
            return type(value.number)(self.evaluate(value.formula))
        if type(value) not in (list, tuple):
            return value
        return type(value)([each if type(each) is int else self.resolve(each) for each in value])


def formula_of(value: Any) -> Formula:
    return value.formula if isinstance(value, Size) else value


def varies(value: Any) -> bool:
    return any(map(varies, value)) if type(value) in (list, tuple) else isinstance(value, Size)


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: "Size", other: Any) -> Any:
        operands = self.formula, formula_of(other)
        numbers = self.number, getattr(other, "number", other)
        kind = int if all(isinstance(number, int) for number in numbers) else float
        return self.sizes.size(function(*operands[:: -1 if reflected else 1]), kind)

    return method


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    def method(self: "Size", other: Any) -> Any:
        if not isinstance(other, Size | int | float):
            return NotImplemented
        outcome = compare(self.number, getattr(other, "number", other))
        if self.formula != formula_of(other):
            self.sizes.assumptions.add((compare, self.formula, formula_of(other), outcome))
        return outcome

    return method


class Size:
    def __init__(self, formula: Formula, number: int | float, sizes: Sizes) -> None:
        self.formula, self.number, self.sizes = formula, number, sizes

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(FloorDiv), _arithmetic(FloorDiv, reflected=True)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        return bool(self != 0)
