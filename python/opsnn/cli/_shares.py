"""Each core's share of a call's results: a range of elements, or else a box."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opsnn._planning import Report
from opsnn.cli import _wording

Core = Mapping[str, Any]
Box = tuple[range, ...]  # Along each axis of the results that is longer than 1.

_LONGEST_RUN = 8


def elements(core: Core) -> int:
    return int(core.get("elements", core["end"] - core["start"]))


def are_ranges(report: Report) -> bool:
    return all(elements(core) == core["end"] - core["start"] for core in report["cores"])


def shape(report: Report) -> list[int]:
    """Of the results, with the axes in the kernel's order. Empty if they are several tensors."""
    return [size for size in report.get("shared_shape") or () if size > 1]


def box(core: Core, sizes: Sequence[int]) -> Box | None:
    """The one between the core's first and last elements, if that is all that it stores."""
    first, last, spans = core["start"], core["end"] - 1, []
    for size in reversed(sizes):
        spans.append(range(first % size, last % size + 1))
        first, last = first // size, last // size
    return tuple(spans[::-1]) if sizes and math.prod(map(len, spans)) == elements(core) else None


def in_words(core: Core, sizes: Sequence[int]) -> str:
    if spans := box(core, sizes):
        return " x ".join(f"[{span.start}, {span.stop})" for span in spans)
    some = "" if elements(core) == core["end"] - core["start"] else "some of "
    return f"{some}elements [{core['start']}, {core['end']})"


def table(report: Report, *, shortened: bool) -> tuple[list[str], list[list[str]]]:
    """Headers and rows. Shortened, a run of equal shares shows its first two and its last."""
    ranges, sizes = are_ranges(report), shape(report)
    where = [">Start", ">End"] if ranges else [f"Share of {' x '.join(map(str, sizes)) or 'all'}"]
    counts = [">Units"] if _wording.counts_units(report) else [">Elements", ">Tiles", ">Tail"]
    headers = [">Core" if "profile" in report else ">Thread", *where, *counts]

    def share(core: Core) -> tuple[int, ...]:
        drift = core["start"] - core["core"] * elements(core) if ranges else 0
        return elements(core), core["tiles"], core["tail"], drift

    def row(core: Core) -> list[str]:
        place = [core["start"], core["end"]] if ranges else [in_words(core, sizes)]
        cells = [core["core"], *place, elements(core), core["tiles"], core["tail"]]
        return list(map(str, cells[: len(headers)]))

    def rows() -> Iterator[list[str]]:
        for _, group in itertools.groupby(report["cores"], share):
            run = list(group)
            if shortened and len(run) > _LONGEST_RUN:
                yield from (
                    row(run[0]),
                    row(run[1]),
                    ["...", *[""] * len(headers[1:])],
                    row(run[-1]),
                )
            else:
                yield from map(row, run)

    return headers, list(rows())
