"""Times every mode of every side in turns, and checks the results of what it times."""

import contextlib
import dataclasses
import functools
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from modes import GENERATED, LIMITS, PEER, PROMPT, TEXT, Mode, Side, Worker, divergence, our_sides
from numpy.typing import NDArray

if TYPE_CHECKING:
    from session import Session

# After so many rounds, a mode drops out if it takes this much longer than its side's best, both
# for the prompt and for generation.
HEATS = 2
HOPELESS = 1.15
SETTLING_SECONDS = 0.03  # For the last side's threads to stop spinning.


@functools.cache
def _open(path: Path, mode: Mode) -> "Session":
    from session import Session

    return Session(path, mode)


def _describe(path: Path, mode: Mode) -> str:
    if mode.cann:
        features = {"flash": mode.flash, "graphs": mode.graphs}
    else:
        repacked = _open(path, mode).repacked
        features = {"flash": mode.flash, "mmap": mode.mapped, "repacked": repacked}
    return "+".join(name for name, on in features.items() if on) or "plain"


def _lap(path: Path, mode: Mode) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """The seconds of the prompt and of generation, and the logits. All get the same tokens."""
    model = _open(path, mode)
    tokens = model.tokenize(TEXT)[: PROMPT + GENERATED]
    model.restart()
    seconds, logits = [], []
    for batch in [tokens[:PROMPT], *([token] for token in tokens[PROMPT:])]:
        start = time.perf_counter()
        row = model.feed(batch)
        seconds.append(time.perf_counter() - start)
        logits.append(row.copy())
    return np.array([seconds[0], sum(seconds[1:])]), np.concatenate(logits)


@dataclasses.dataclass
class Runner:
    side: Side
    mode: Mode
    name: str
    seconds: NDArray[np.float64] = dataclasses.field(default_factory=lambda: np.full(2, math.inf))


def _best(runners: list[Runner], side: Side, phase: int) -> Runner:
    return min((r for r in runners if r.side == side), key=lambda r: r.seconds[phase])


def _is_hopeless(runner: Runner, runners: list[Runner]) -> bool:
    return all(
        runner.seconds[phase] > HOPELESS * _best(runners, runner.side, phase).seconds[phase]
        for phase in (0, 1)
    )


def race(path: Path, kind: str, rounds: int) -> bool:
    """Prints a row for each side. Returns whether all that ran agreed with the CPU back end."""
    sides = [PEER, *our_sides(kind)]
    passed = True
    with contextlib.ExitStack() as stack:
        workers = {side: stack.enter_context(Worker(side)) for side in sides}
        # Modes that come to the same, as where nothing can be repacked, run once.
        named = {(s, workers[s].run(_describe, path, m)): m for s in sides for m in s.modes()}
        runners = [Runner(side, mode, name) for (side, name), mode in named.items()]
        expected = workers[PEER].run(_lap, path, Mode(cann=False, flash=False))[1]
        for number in range(rounds):
            if number >= HEATS:
                runners = [runner for runner in runners if not _is_hopeless(runner, runners)]
            for runner in runners:
                time.sleep(SETTLING_SECONDS)
                seconds, logits = workers[runner.side].run(_lap, path, runner.mode)
                runner.seconds = np.minimum(runner.seconds, seconds)
                if not (error := divergence(expected, logits)) < LIMITS[kind][1]:
                    print(f"FAILED: {runner.side.name}, {runner.name}: mean KL {error:.1e}")
                    passed = False
    for side in sides:
        cells = []
        for phase, tokens in enumerate((PROMPT, GENERATED)):
            best, peer = _best(runners, side, phase), _best(runners, PEER, phase)
            seconds = best.seconds[phase]
            ratio = peer.seconds[phase] / seconds
            cells.append(f"{tokens / seconds:5.0f} {ratio:5.2f}x {best.name:<20}")
        print(f"{kind:<8} {side.name:<16}", *cells, flush=True)
    return passed
