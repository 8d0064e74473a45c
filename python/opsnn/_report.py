"""`opsnn.report()`: what the PyTorch back end and the eager routes ran, and where."""

import collections
import dataclasses
from collections.abc import Callable, Iterable
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Row:
    door: Literal["compile", "eager"]
    operator: str
    reason: str | None  # Why ATen ran it. None if opsnn did.
    calls: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class Report:
    """Its text is a table, with the longest time first."""

    rows: tuple[Row, ...]

    @property
    def aten_share(self) -> float:
        """The fraction of the rows' time that ATen took."""
        total = sum(row.seconds for row in self.rows)
        return sum(row.seconds for row in self.rows if row.reason) / total if total else 0.0

    def __repr__(self) -> str:
        if not self.rows:
            return 'Nothing has run under torch.compile(backend="opsnn") or opsnn.enable().'
        table = [("Door", "Operator", "Ran in", "Calls", "ms", "Why")]
        for row in self.rows:
            place = "ATen" if row.reason else "opsnn"
            figures = f"{row.calls:,}", f"{row.seconds * 1e3:,.2f}"
            table.append((row.door, row.operator, place, *figures, row.reason or ""))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        form = "{:<{w[0]}}  {:<{w[1]}}  {:<{w[2]}}  {:>{w[3]}}  {:>{w[4]}}  {}"
        lines = [form.format(*cells, w=widths).rstrip() for cells in table]
        return "\n".join([*lines, f"ATen took {self.aten_share:.1%} of this time."])


# Each door adds one when it is first used. It gives its rows, and forgets them if passed True.
sources: list[Callable[[bool], Iterable[Row]]] = []


def report(*, reset: bool = False) -> Report:
    """What has run on opsnn, what ran in ATen and why, and the time of each.

    It counts from the start of the process, or from the last call with `reset=True`.
    """
    alike = collections.defaultdict(list)
    for source in sources:
        for row in source(reset):
            if row.calls:
                alike[row.door, row.operator, row.reason].append(row)
    rows = (
        Row(*key, sum(row.calls for row in same), sum(row.seconds for row in same))
        for key, same in alike.items()
    )
    return Report(tuple(sorted(rows, key=lambda row: -row.seconds)))
