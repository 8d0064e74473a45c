"""How far a search has got: a live line on a terminal, and elsewhere a line now and then."""

import math
import shutil
import sys
import time

_SECONDS_BETWEEN_REDRAWS, _SECONDS_BETWEEN_LINES = 0.1, 5.0
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self, default_cycles: int) -> None:
        self._is_live = sys.stderr is not None and sys.stderr.isatty()
        self._default = default_cycles
        self._best = math.inf
        self._done, self._total = 0.0, 1.0
        self._stage = ""
        self._due = 0.0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

    def begin(self, total: float) -> None:
        self._done, self._total, self._best = 0, total, math.inf

    def stage(self, name: str) -> None:
        self._stage = name
        if self._is_live:
            self._due = 0
        self._show()

    def count(self, done: float, cycles: float) -> None:
        self._done += done
        self._best = min(self._best, cycles)
        self._show()

    def _show(self) -> None:
        if not self._stage or sys.stderr is None or (now := time.monotonic()) < self._due:
            return
        line = f"tune: {self._stage}, {min(self._done / self._total, 1):.0%}; "
        line += f"default {self._default:,} cycles"
        if self._best < self._default:
            line += f", best {self._best:,.0f}"
        if self._is_live:
            self._due = now + _SECONDS_BETWEEN_REDRAWS
            width = shutil.get_terminal_size().columns - 1
            print(_CLEAR_LINE + line[:width], end="", file=sys.stderr, flush=True)
        else:
            self._due = now + _SECONDS_BETWEEN_LINES
            print(line, file=sys.stderr, flush=True)
