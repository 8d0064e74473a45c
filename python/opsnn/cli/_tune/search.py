"""A local search over a kernel's knobs. The same call always gets the same trials."""

import dataclasses
import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence

from opsnn._planning import Plan, Report
from opsnn.cli._tune.knobs import Knob
from opsnn.cli._tune.moves import Change, Moves, Point

# A walk goes on from a plan that is this much slower than the best, to get out of its valley.
_SLACK = 1.04
_MOST_REPEATS = 4  # Of a move that helps, or else small steps would use up the search.
_MOST_SHRINKS = 12
_MOST_IDLE_KICKS = 200


@dataclasses.dataclass(frozen=True)
class Trial:
    """What a rehearsal says of a plan."""

    plan: Plan  # Every field, and the kernel unless it is the default one.
    model: Report | None = None  # Unless there is an error.
    warnings: int = 0
    error: str = ""
    overflows: bool = False  # A memory, or the count of cores.
    steps: float = 0  # What it cost to find out. A clock would make searches differ.

    @property
    def cycles(self) -> float:
        return float(self.model["cycles"]) if self.model else math.inf

    @property
    def cost(self) -> tuple[float, int]:
        return self.cycles, self.warnings


class Search:
    def __init__(
        self, knobs: Sequence[Knob], cores: int, rehearse: Callable[[Point], Trial]
    ) -> None:
        self.knobs = knobs
        self._moves = Moves(knobs, cores)
        self._rehearse = rehearse
        self._random = random.Random(0)
        self._trials: dict[tuple[int, ...], Trial] = {}
        self._left = 0.0

    def trial(self, point: Point) -> Trial:
        key = tuple(point[knob.name] for knob in self.knobs)
        if key not in self._trials:
            self._trials[key] = self._rehearse(point)
            self._left -= self._trials[key].steps
        return self._trials[key]

    def start(self, values: Plan) -> Point:
        """The nearest to these values that the limits allow, made to fit if it can be."""
        point = {k.name: values.get(k.name, k.default) for k in self.knobs}
        point |= {
            k.name: k.at_most(point[k.name]) for k in self.knobs if not k.allows(point[k.name])
        }
        if self.trial(point).error and not self.trial(point).overflows:
            # A plug-in's field that was moved may need another to follow it.
            changes = [change for _, change in (*self._moves.singles(), *self._moves.pairs())]
            neighbours = (change(point) for change in changes)
            return next((each for each in neighbours if not self.trial(each).error), point)
        return self._fitted(point, self._moves.free, rounds=200)

    def improve(self, start: Point, steps: float, accepts: Callable[[Trial], bool]) -> Point:
        """The best that `accepts` takes, of those that so many more steps can rehearse."""
        self._left = steps
        best = here = self._descend(start, accepts)
        changes = [change for _, change in (*self._moves.singles(), *self._moves.pairs())]
        idle = 0
        while changes and self._left > 0 and idle < _MOST_IDLE_KICKS:
            left, point = self._left, here
            for change in self._random.choices(changes, k=self._random.randint(1, 3)):
                point = change(point)
            point = self._fitted(
                point, self._random.sample(self._moves.free, len(self._moves.free))
            )
            trial = self.trial(point)
            if trial.cost < self.trial(best).cost and accepts(trial):
                best = here = point
            elif self.trial(best).cycles <= trial.cycles <= _SLACK * self.trial(best).cycles:
                here = point
            idle = idle + 1 if self._left == left else 0
        return self._simplified(best, start, accepts)

    def _descend(self, best: Point, accepts: Callable[[Trial], bool]) -> Point:
        """Until no move helps. A change that overflows is tried with each other knob giving way."""
        singles, pairs = list(self._moves.singles()), list(self._moves.pairs())
        moves: list[tuple[Change, list[Knob]]] = [(change, []) for _, change in pairs]
        for knob, change in singles:
            others = self._moves.among(knob.group, "tile", "buffers")
            moves += [(change, [other]) for other in others if other is not knob]
        self._random.shuffle(moves)
        moves[:0] = [(change, []) for _, change in singles]
        idle = 0
        for change, giving_way in itertools.cycle(moves):
            if (idle := idle + 1) > len(moves) or self._left <= 0:
                break
            for _ in range(_MOST_REPEATS):
                point = self._fitted(change(best), giving_way)
                trial = self.trial(point)
                if not (trial.cost < self.trial(best).cost and accepts(trial)):
                    break
                best, idle = point, 0
        return best

    def _fitted(
        self, point: Point, giving_way: Iterable[Knob], rounds: int = _MOST_SHRINKS
    ) -> Point:
        """Shrinks in turn the knobs that have a say in the overflow, until there is none."""
        knobs = [knob for knob in giving_way if knob.kind != "choice"]
        for _ in range(rounds):
            before = point
            for knob in knobs:
                if not self.trial(point).overflows:
                    return point
                smaller = self._moves.shrunk(knob, point)
                if self.trial(smaller).error != self.trial(point).error:
                    point = smaller
            if point is before:
                break
        return point

    def _simplified(self, best: Point, start: Point, accepts: Callable[[Trial], bool]) -> Point:
        """Takes back each change that gains nothing, so that the rest explain the gain."""
        for name, value in start.items():
            trial = self.trial(best | {name: value})
            if best[name] != value and trial.cost <= self.trial(best).cost and accepts(trial):
                best = best | {name: value}
        return best
