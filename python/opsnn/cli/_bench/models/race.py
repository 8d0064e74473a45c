"""One task on every engine: first calls, checks, memory, and then turns."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from rich.text import Text

import opsnn
from opsnn.cli._bench import memory
from opsnn.cli._bench.models import exported, waiting
from opsnn.cli._bench.models.accuracy import Judge, WrongResult
from opsnn.cli._bench.models.engines import ENGINES
from opsnn.cli._bench.models.floor import Floor
from opsnn.cli._bench.models.task import Results, Task
from opsnn.cli._errors import cause

_SECONDS_PER_TURN = 0.15
# An engine whose step takes this long, and this many times another's, has one turn.
_SLOW_SECONDS, _SLOW_MULTIPLE = 1.0, 3
_LONGEST_REASON = 300


class _Side:
    """An engine with a copy of the task. After a failure, its record holds only the reason."""

    def __init__(self, name: str, original: Task, dtype: torch.dtype) -> None:
        self.name, self.engine, self.dtype = name, ENGINES[name], dtype
        self.task: Any = original.copy(dtype)
        self.model: Any = self.task.model
        self.record: dict[str, Any] = {"seconds": math.inf, "calls": 0}

    @property
    def is_running(self) -> bool:
        return "seconds" in self.record

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_plain = isinstance(error, WrongResult | exported.Unavailable)
            kind = "" if is_plain else f"{type(error).__name__}: "
            # Torch colours its messages, and follows them with pages of advice.
            message = Text.from_ansi(str(error)).plain.split("\n\n")[0]
            reason = kind + cause(Exception(message))[:_LONGEST_REASON]
            self.record = {"failed" if self.engine.is_ours else "skipped": reason}

    def first_call(self) -> Results:
        start, compiled_before = time.perf_counter(), self._compile_seconds()
        with self.engine.setting(self.task.training):
            if self.engine.compile_with:
                self.model = torch.compile(self.model, **self.engine.compile_with)
            if self.engine.exporter:
                export = getattr(exported, self.engine.exporter)
                self.task, self.model = export(self.task, self.dtype), None
                self.record["mode"] = self.task.mode
            results: Results = self.task.run(self.model)
        self.record["first_call_seconds"] = time.perf_counter() - start
        if self._uses_our_back_end():
            self.record["own_compile_seconds"] = self._compile_seconds() - compiled_before
        return results

    def step_bytes(self) -> int | None:
        with self.engine.setting(self.task.training):
            return memory.extra_bytes(lambda: self.task.run(self.model))

    def turn(self) -> Results:
        """Returns the last step's results."""
        waiting.let_threads_rest()
        opsnn.report(reset=True)
        steps = 0
        results: Results | None = None
        with self.engine.setting(self.task.training):
            end = time.perf_counter() + _SECONDS_PER_TURN
            while not steps or time.perf_counter() < end:
                results = output = None  # Freed before the step, whose memory they would hold.
                start = time.perf_counter()
                output = self.task.step(self.model)
                seconds = time.perf_counter() - start
                results, steps = self.task.finish(output), steps + 1
                self.record["seconds"] = min(self.record["seconds"], seconds)
        self.record["calls"] += steps
        if self.engine.is_ours:
            self._note_report(steps)
        assert results is not None
        return results

    def _note_report(self, steps: int) -> None:
        report = opsnn.report(reset=True)
        if self._uses_our_back_end() and not report.rows:
            raise WrongResult("Dynamo gave the back end nothing to run")
        if report.aten_share <= self.record.get("aten_share", 1):
            rows = [dataclasses.asdict(row) for row in report.rows if row.reason]
            per_step = [r | {key: r[key] / steps for key in ("calls", "seconds")} for r in rows]
            self.record |= {"aten_share": report.aten_share, "in_aten": per_step}

    def _uses_our_back_end(self) -> bool:
        return self.engine.is_ours and bool(self.engine.compile_with)

    def _compile_seconds(self) -> float:
        if not self._uses_our_back_end():
            return 0
        from opsnn._torch import backend

        return backend.compile_seconds()


def measure(original: Task, dtype: torch.dtype, engines: Sequence[str], rounds: int) -> Any:
    """`original` is in fp32. This sets the process's allocator."""
    memory.return_large_blocks()
    floor = Floor(original, dtype)
    names = [n for n in ENGINES if n in engines and (ENGINES[n].trains or not original.training)]
    # Eager runs once even if it is not chosen, since its error is the yardstick.
    eager = _Side("eager", original, dtype)
    judge = Judge(eager.task, dtype, eager.first_call())
    sides = [eager if name == "eager" else _Side(name, original, dtype) for name in names]

    for side in sides:
        with side.guarded():
            held = memory.bytes_in_large_blocks()
            if side is not eager:
                judge.check(side.first_call())
            if original.training and side.name in ("eager", "opsnn"):
                # What an engine keeps between steps, such as an arena, counts towards its peak.
                kept, extra = max(memory.bytes_in_large_blocks() - held, 0), side.step_bytes()
                side.record["peak_bytes"] = None if extra is None else kept + extra

    memory.keep_freed()
    for number in range(rounds):
        floor.turn()
        running = [side for side in sides if side.is_running]
        fastest = min((side.record["seconds"] for side in running), default=0)
        for side in running:
            if side.record["seconds"] <= max(_SLOW_SECONDS, _SLOW_MULTIPLE * fastest):
                with side.guarded():
                    results = side.turn()
                    if number in (0, rounds - 1):
                        side.record["error"] = judge.check(results)
                    del results
    return {"engines": {side.name: side.record for side in sides}, "floor": floor.record()}
