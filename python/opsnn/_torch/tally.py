"""The compiled graphs' part of `opsnn.report()`."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from opsnn import _native, _report, _runtime


class Tally:
    """The time of one step. It outlives the step, and holds nothing else alive."""

    def __init__(self, operators: Sequence[str], origins: Sequence[int], reason: str | None):
        """`origins` has, for each of the step's calls, its place among the traced operators."""
        self.runs = 0
        self.seconds = np.zeros(len(origins))
        self._operators, self._origins, self._reason = operators, origins, reason
        _tallies.append(self)

    def timing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For a step that is one call in ATen."""
        name, reason = self._operators[0].removesuffix(".default"), self._reason
        is_reported = reason is not None and _runtime.is_simulated()

        def timed(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds[0] += time.perf_counter() - start
            self.runs += 1
            if is_reported:
                _native.report_cpu_call(name, f"left to PyTorch: {reason}")
            return result

        return timed

    def rows(self) -> Iterator[_report.Row]:
        seconds = np.bincount(self._origins, self.seconds, len(self._operators))
        for name, each in zip(self._operators, seconds.tolist(), strict=True):
            yield _report.Row(
                "compile", name.removesuffix(".default"), self._reason, self.runs, each
            )


_tallies: list[Tally] = []


def _rows(reset: bool) -> list[_report.Row]:
    used = [tally for tally in _tallies if tally.runs]
    rows = [row for tally in used for row in tally.rows()]
    for tally in used if reset else ():
        tally.runs = 0
        tally.seconds.fill(0)
    return rows


_report.sources.append(_rows)
