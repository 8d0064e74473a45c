"""The ways to get from one plan to the next."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from opsnn.cli._tune.knobs import Knob

Point = dict[str, int]  # A value for each knob.
Change = Callable[[Point], Point]

_COARSE_FACTORS, _FINE_FACTORS = (1 / 2, 2, 1 / 4, 4, 1 / 16), (7 / 8, 8 / 7, 0.99, 1.01)


class Moves:
    def __init__(self, knobs: Sequence[Knob], cores: int) -> None:
        self.free = [knob for knob in knobs if len(knob.allowed) > 1]
        self._knobs = {knob.name: knob for knob in knobs}
        self._cores = cores

    def among(self, group: str, *kinds: str) -> list[Knob]:
        return [knob for knob in self.free if knob.group == group and knob.kind in kinds]

    def singles(self) -> Iterator[tuple[Knob, Change]]:
        for knob in self.free:
            changes: list[Change]
            if knob.kind == "tile":
                changes = [functools.partial(self.scaled, knob, f) for f in _COARSE_FACTORS]
                changes += [functools.partial(self._retiled, knob, more) for more in (0, 1, -1)]
                changes += [functools.partial(self.scaled, knob, f) for f in _FINE_FACTORS]
            elif knob.kind == "choice":
                changes = [functools.partial(self._set, knob, v) for v in knob.allowed[:16]]
            else:
                changes = [functools.partial(self._stepped, knob, step) for step in (1, -1)]
                changes += [functools.partial(self.scaled, knob, factor) for factor in (2, 1 / 2)]
            if knob.kind == "cores":
                changes.insert(0, functools.partial(self._filled, knob))
            elif knob.kind != "choice" and "blockDim" in self._knobs:
                changes.insert(0, functools.partial(self._following, knob, -1))
                changes.append(functools.partial(self._following, knob, 1))
            if knob.kind == "buffers":
                tiles = self.among(knob.group, "tile")
                changes += [functools.partial(self._holding, knob, tile) for tile in tiles]
            yield from ((knob, change) for change in changes)

    def pairs(self) -> Iterator[tuple[Knob, Change]]:
        """Changes that trade one knob against another."""
        for up, down in itertools.permutations(self.free, 2):
            kinds = {up.kind, down.kind}
            if up.group != down.group:
                continue
            if kinds == {"cores"}:
                for factor, keeps_count in itertools.product((1.1, 2, 3, 1 / 2), (False, True)):
                    yield up, functools.partial(self._resplit, up, down, factor, keeps_count)
            elif kinds <= {"tile", "buffers"}:
                yield up, functools.partial(self._traded, up, down)
            elif up.name == "blockDim" and down.kind != "choice":
                for factor, power in itertools.product((self._cores, 2, 1 / 2), (-1, 1)):
                    yield up, functools.partial(self._relaunched, down, factor, power)

    def scaled(self, knob: Knob, factor: float, point: Point) -> Point:
        if knob.kind != "tile":
            wanted = point[knob.name] * factor
            return self._set(knob, (knob.at_least if factor > 1 else knob.at_most)(wanted), point)
        share = self._share(knob, point)
        wanted = min(point[knob.name], share) * factor
        value = knob.at_least(min(wanted, share)) if factor > 1 else knob.at_most(wanted)
        return point | {knob.name: value}

    def shrunk(self, knob: Knob, point: Point) -> Point:
        """By a small step, and for a tile to a size that divides a core's share evenly."""
        smaller = self.scaled(knob, 0.9, point)
        return self._retiled(knob, 0, smaller) if knob.kind == "tile" else smaller

    def _partner(self, knob: Knob, own: str, other: str) -> Knob | None:
        """tileM and coresM cut the same loop."""
        group, dot, name = knob.name.rpartition(".")
        found = self._knobs.get(group + dot + other + name.removeprefix(own))
        return found if found and found.kind == other and name.startswith(own) else None

    def _share(self, tile: Knob, point: Point) -> int:
        cores = self._partner(tile, "tile", "cores")
        return math.ceil(tile.most / (point[cores.name] if cores else 1))

    def _count(self, tile: Knob, point: Point) -> int:
        return math.ceil(self._share(tile, point) / point[tile.name])

    def _retiled(self, tile: Knob, more: int, point: Point) -> Point:
        count = max(self._count(tile, point) + more, 1)
        return point | {tile.name: tile.at_least(self._share(tile, point) / count)}

    def _set(self, knob: Knob, value: int, point: Point, keeps_count: bool = False) -> Point:
        """With other cores, a tile divides the new share: at about its old size, or count."""
        changed = point | {knob.name: min(value, knob.most)}
        tile = self._partner(knob, "cores", "tile")
        if tile is None or changed == point:
            return changed
        more = self._count(tile, point) - self._count(tile, changed) if keeps_count else 0
        return self._retiled(tile, more, changed)

    def _stepped(self, knob: Knob, step: int, point: Point) -> Point:
        nearest = knob.at_least if step > 0 else knob.at_most
        return self._set(knob, nearest(point[knob.name] + step), point)

    def _holding(self, buffers: Knob, tile: Knob, point: Point) -> Point:
        """With a buffer for each tile along a loop, an operand need not be copied again."""
        return point | {buffers.name: buffers.at_least(self._count(tile, point))}

    def _filled(self, knob: Knob, point: Point, keeps_count: bool = False) -> Point:
        """Takes all the cores that the other loops leave."""
        others = (k for k in self._knobs.values() if k.kind == "cores" and k is not knob)
        taken = math.prod(point[other.name] for other in others if other.group == knob.group)
        return self._set(knob, knob.at_most(self._cores / taken), point, keeps_count)

    def _resplit(self, up: Knob, down: Knob, factor: float, keeps: bool, point: Point) -> Point:
        changed = self._set(up, self.scaled(up, factor, point)[up.name], point, keeps)
        return self._filled(down, changed, keeps)

    def _traded(self, up: Knob, down: Knob, point: Point) -> Point:
        return self.scaled(up, 2, self.scaled(down, 1 / 2, point))

    def _following(self, knob: Knob, power: int, point: Point) -> Point:
        """A plug-in's field may be a core's share, or else the count of cores."""
        ratio = point["blockDim"] / self._knobs["blockDim"].default
        return point | {knob.name: knob.at_least(round(knob.default * ratio**power, 6))}

    def _relaunched(self, other: Knob, factor: float, power: int, point: Point) -> Point:
        return self._following(other, power, self.scaled(self._knobs["blockDim"], factor, point))
