"""Reduces a failing case to the smallest that fails in the same way."""

import dataclasses
from collections.abc import Callable

from opsnn._check.cases import Case
from opsnn._check.trial import Outcome
from opsnn._planning import Settings

# Failures come and go with remainders, so bisection alone would miss the smallest. Lengths are
# tried one by one up to here, and also this far below wherever bisection ends.
_EXHAUSTIVE = 512
_WINDOW = 32
_MOST_ROUNDS = 8


class _Shrinker:
    def __init__(self, failed: Outcome, attempt: Callable[[Case], Outcome]) -> None:
        assert failed.failure is not None
        self.best = failed
        self._kind = failed.failure.kind
        self._attempt = attempt

    def adopt(self, case: Case) -> bool:
        """Keeps the case if it still fails."""
        outcome = self._attempt(case)
        fails = outcome.failure is not None and outcome.failure.kind == self._kind
        if fails:
            self.best = outcome
        return fails

    def simplify(self, usual: Settings) -> None:
        self.adopt(dataclasses.replace(self.best.case, layout="dense"))
        if self.best.case.settings != usual:
            self.adopt(dataclasses.replace(self.best.case, settings=usual))
        if not self.is_flat():
            self.adopt(self.best.case.flat(self.best.case.elements))

    def isolate_row(self) -> bool:
        """Whether the values of the first wrong element fail by themselves."""
        case, failure = self.best.case, self.best.failure
        if case.rows is None or failure is None or failure.element is None:
            return False
        row = case.rows[failure.element % len(case.rows)]
        return self.adopt(dataclasses.replace(case.flat(1), rows=range(row, row + 1)))

    def is_flat(self) -> bool:
        return [len(shape) for shape in self.best.case.shapes] == [1]

    def shorten(self) -> bool:
        """Whether every shorter length has been tried."""
        case = self.best.case
        if any(self.adopt(case.flat(n)) for n in range(1, min(case.elements, _EXHAUSTIVE + 1))):
            return True
        if case.elements <= _EXHAUSTIVE + 1:
            return True
        for _ in range(_MOST_ROUNDS):
            step = 1 << (self.best.case.elements.bit_length() - 1)
            while step > _WINDOW:
                length = self.best.case.elements - step
                if length <= _EXHAUSTIVE or not self.adopt(case.flat(length)):
                    step //= 2
            top = self.best.case.elements
            if not any(self.adopt(case.flat(n)) for n in range(top - _WINDOW, top)):
                break
        return False


def shrink(
    failed: Outcome, usual: Settings, attempt: Callable[[Case], Outcome]
) -> tuple[Outcome, bool]:
    """The smallest failure found, and whether no shorter tensor fails in that way."""
    shrinker = _Shrinker(failed, attempt)
    if shrinker.isolate_row():
        return shrinker.best, True
    # What the simulator finds, it finds sooner without data.
    found_without_data = any(finding["severity"] == "error" for finding in failed.findings)
    shrinker.simplify(usual)
    if found_without_data and shrinker.best.case.layout == "dense":
        shrinker.adopt(dataclasses.replace(shrinker.best.case, with_data=False))
    exhaustive = shrinker.shorten() and shrinker.is_flat()
    return shrinker.best, exhaustive
