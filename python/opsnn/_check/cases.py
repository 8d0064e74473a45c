"""The sweep: which calls are most likely to find a kernel's faults."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from opsnn import _planning, _runtime
from opsnn._check import samples, whole_range
from opsnn._definitions import Param
from opsnn._planning import Call, Settings, Shape

Layout = Literal["dense", "in place", "unaligned", "strided", "transposed", "float32 state"]

# A profile may put its tile boundaries anywhere. Past this length the sweep checks the plan alone.
_MOST_ELEMENTS_WITH_DATA = 1 << 22
_LONGEST = 1 << 26
# A shape that the user has fixed gets the rows of the whole range in this many calls at most.
_MOST_CALLS_FOR_THE_RANGE = 32

# On cpu: vector steps, the block, the tile, and the least that a thread is woken for.
_CPU_STEPS = (4, 8, 16, 32, 64, 256)
_CPU_THREAD_SHARE = 16384


@dataclasses.dataclass(frozen=True)
class Case(Call):
    layout: Layout = "dense"
    with_data: bool = True
    rows: range | None = None  # Of `whole_range`, in place of ordinary values.

    def dtype_of(self, param: Param) -> str:
        is_state = param.writes and param.form == "elements" and param not in self.op.params[:2]
        return "float32" if is_state and self.layout == "float32 state" else super().dtype_of(param)

    def flat(self, length: int) -> "Case":
        return dataclasses.replace(self, shapes=((length,),))


def _around(*lengths: int) -> set[int]:
    return {length + step for length in lengths for step in (-1, 0, 1)}


def _longest_tile(base: Case, profile: dict[str, int]) -> int:
    """Seen in a call that overfills every core's buffer, since each plan has its own names."""
    room = profile["ub_bytes"] // np.dtype(base.dtype).itemsize
    try:
        report = _planning.explain(base.flat(min(room * profile["cores"], _LONGEST)))
    except ValueError:
        return room
    stores = (end - start for core in report["cores"] for start, end, _ in core["stores"])
    return max(stores, default=room)


def _lengths(base: Case) -> tuple[list[int], int]:
    """The lengths to try, and a modest one that keeps several cores busy and leaves a tail."""
    profile = _planning.explain(base).get("profile")
    if profile is None:
        shares = (_CPU_THREAD_SHARE * count for count in (2, _runtime.describe()["threads"]))
        lengths, modest = _around(*_CPU_STEPS, *shares), 3 * _CPU_STEPS[-1] + 5
    else:
        cores, tile = profile["cores"], _longest_tile(base, profile)
        block = profile["block_bytes"] // np.dtype(base.dtype).itemsize
        lengths = _around(block, 2 * block, cores, cores * block, tile, cores * tile)
        # A third tile is the first to reuse a buffer when there are two.
        lengths.add(cores * (2 * tile + block) + block + 3)
        modest = min((cores + 3) * block + 5, 4099)
    return sorted(n for n in lengths | {1, 2, 3, modest} if 0 < n <= _LONGEST), modest


def _views(base: Case, mixing: bool) -> Iterator[Case]:
    layouts: list[Layout] = ["unaligned", "strided", "transposed"]
    if any(param.replaces for param in base.op.outputs):
        layouts.append("in place")
    if mixing and base.op.mixed_dtypes and np.dtype(base.dtype).itemsize == 2:
        layouts.append("float32 state")
    return (dataclasses.replace(base, layout=layout) for layout in layouts)


def _options(base: Case, pinned: Settings) -> Iterator[Case]:
    return (dataclasses.replace(base, settings=s) for s in samples.other_settings(base.op, pinned))


def _over_the_range(base: Case, pinned: Settings) -> Iterator[Case]:
    if base.elements == 0:
        return
    count = whole_range.row_count(base.op, base.dtype)
    rows = range(0, count, math.ceil(count / (base.elements * _MOST_CALLS_FOR_THE_RANGE)))
    others = samples.other_settings(base.op, pinned, briefly=True)
    for settings in (base.settings, *(others if base.elements <= 1 << 16 else ())):
        for first in range(0, len(rows), base.elements):
            part = rows[first : first + base.elements]
            yield dataclasses.replace(base, settings=settings, rows=part)


def at_one_shape(base: Case, pinned: Settings, mixing: bool) -> list[Case]:
    views = list(_views(base, mixing))
    # Each option is another pass over the data, and is no more likely to fail at length.
    options = _options(base, pinned) if base.elements <= 1 << 14 else ()
    return [base, *views, *options, *_over_the_range(base, pinned)]


def sweep(base: Case, pinned: Settings, mixing: bool) -> list[Case]:
    """Shortest first, then empty, then the whole range of values.

    `mixing` lets 16-bit weights have float32 state.
    """
    op = base.op
    lengths, modest = _lengths(base)
    shapes: list[Sequence[Shape]] = [[(length,)] for length in lengths]
    shapes += [[(3, 1, 5)], [(2,) * op.max_rank]]
    shapes += [[()]] if op.min_rank == 0 else []
    shapes += [[(0,)], [(3, 0)]] if op.allows_empty else []
    if _planning.takes_lists(op):
        shapes += [[(1,), (modest,), (3, 5), (lengths[3],)], [(length,) for length in range(1, 20)]]
    cases = [dataclasses.replace(base, shapes=tuple(each)) for each in shapes]
    cases += _options(base.flat(modest), pinned)
    for shape in ((3, 5), (37, math.ceil(modest / 7))):
        cases += _views(dataclasses.replace(base, shapes=(shape,)), mixing)
    ordinary = [
        dataclasses.replace(case, with_data=case.elements <= _MOST_ELEMENTS_WITH_DATA)
        for case in sorted(cases, key=lambda case: case.elements or math.inf)
    ]
    return [*ordinary, *_over_the_range(base.flat(whole_range.row_count(op, base.dtype)), pinned)]
