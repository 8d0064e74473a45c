"""What the time model says of a call that was rehearsed on sim."""

from collections.abc import Iterator

from opsnn._planning import Report
from opsnn.cli import _wording

UNIT_NAMES = {
    "move_in": "the unit that copies in",
    "matrix": "the matrix unit",
    "compute": "the vector unit",
    "move_out": "the unit that copies out",
}
_MEMORIES = {"unified": "ub", "operand": "operand", "accumulator": "accumulator"}


def is_timed(report: Report) -> bool:
    return bool(report.get("model") and report["model"]["cycles"])


def is_of_whole_call(report: Report) -> bool:
    """For a composite, only the last node is rehearsed."""
    return len(report.get("steps", ())) <= 1


def share_of_roofline(report: Report) -> float:
    model = report["model"]
    return min(float(model["least_cycles"] / model["cycles"]), 1) if model["cycles"] else 1


def cores_at_work(report: Report) -> int:
    """In the stage that has most. A core that only adds to others' sums stores no result."""
    return max([len(report["cores"]), *(stage["cores"] for stage in report.get("stages", ()))])


def units(report: Report) -> list[str]:
    """The matrix unit is left out unless it works."""
    return [u for u in UNIT_NAMES if u != "matrix" or report["timelines"]["planned"][u]]


def busiest_unit(report: Report) -> str:
    kinds = (
        ("move_in", "move_out") if report["model"]["bound"] == "copies" else ("matrix", "compute")
    )
    return max(kinds, key=report["timelines"]["planned"].__getitem__)


def bound(report: Report) -> str:
    """Whether copies or compute bind the plan, and by how much."""
    unit, timeline = busiest_unit(report), report["timelines"]["planned"]
    return (
        f"{report['model']['bound']}: {UNIT_NAMES[unit]} is busy for "
        f"{timeline[unit] / max(timeline['cycles'], 1):.0%} of the slowest core's time"
    )


def time(report: Report) -> str:
    seconds = report["timelines"]["planned"]["microseconds"] / 1e6
    return (
        f"{report['model']['cycles']:,} cycles ({_wording.scaled(seconds, 's')}), "
        f"{share_of_roofline(report):.0%} of the roofline"
        + ("" if is_of_whole_call(report) else ", for the last node")
    )


def traffic(report: Report) -> str:
    def moved(way: str) -> str:
        done, least = report["model"][f"bytes_{way}"], report["model"][f"least_bytes_{way}"]
        excess = f" ({done / least:.3g} times the least)" if 0 < 1.01 * least < done else ""
        return f"{_wording.scaled(done, 'B')} {way}{excess}"

    return f"{moved('read')}, {moved('written')}"


def buffers(report: Report) -> tuple[list[str], list[list[str]]]:
    """Headers and rows."""
    columns = {"name": "Buffer", "space": "Memory", "address": ">Address", "depth": ">Depth"}
    if len(list(memories(report))) == 1:
        del columns["space"]
    rows = [[str(buffer[key]) for key in (*columns, "bytes")] for buffer in report["buffers"]]
    return [*columns.values(), ">Bytes each"], rows


def memories(report: Report) -> Iterator[tuple[str, int, int]]:
    """The name, the bytes used and the size of the unified buffer, and of the others if used."""
    for space, key in _MEMORIES.items():
        if (used := report[f"{key}_used"]) or space == "unified":
            yield space, used, report["profile"][f"{key}_bytes"]
