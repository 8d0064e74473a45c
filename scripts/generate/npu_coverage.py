"""docs/torch-npu-coverage.md, from the library's exports and the records of tests/npu."""

import collections
import runpy
from collections.abc import Iterable
from typing import Any

import pages

TESTS = pages.REPOSITORY / "tests/npu"

PAGE = """\
# What torch_npu can call

{notice}

[The guide](torch-npu.md) has the set-up. opsnn exports **{present} of the {named}** entry points
that the wheel of torch-npu {release} names. [Their pages](operators.md) say which modes each
refuses.

## PyTorch's operators

These are the entries of PyTorch's OpInfo database in float32, without `linalg`, `fft` and
`special`. An entry passes if all of its samples give the CPU's results.

{totals}

These entries do not pass.

{causes}

## The `npu_*` functions

The client picks among a function's entry points by the chip, the arguments and what the library
exports, so a function may work although one of its versions is absent.

{functions}

These functions have no entry point here, and raise an error that names the one that they need:
{lacking}.

These other entry points are absent: {others}.
"""


def callers() -> dict[str, list[str]]:
    lines = (TESTS / "entry_points.txt").read_text().splitlines()
    return {name: rest for name, *rest in map(str.split, lines) if name != "#"}


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name.removeprefix('aclnn')}`" for name in names)


def share(part: int, whole: int) -> str:
    return f"{part} of {whole}, {part / whole:.1%}"


def opinfo_tables(results: dict[str, Any]) -> dict[str, str]:
    totals = [
        (
            chip,
            share(count["forward"], count["entries"]),
            share(count["backward"], count["differentiable"]),
            str(count["on_cpu"]),
        )
        for chip, count in results["TOTALS"].items()
    ]
    causes = [
        (
            *(listed(cause.get(way, "").split()) for way in ("forward", "backward")),
            ", ".join(cause["chips"]),
            cause["whose"],
            cause["why"],
        )
        for cause in results["CAUSES"]
    ]
    on_cpu = "Pass because the client hands them to the CPU"
    return {
        "totals": pages.table(["Chip", "Forward", "Backward", on_cpu], totals),
        "causes": pages.table(["Forward", "Backward", "Chips", "Whose", "Cause"], causes),
    }


def files(exported: Iterable[str]) -> dict[str, str]:
    named, results = callers(), runpy.run_path(str(TESTS / "opinfo_results.py"))
    present = named.keys() & {symbol.split("@")[0] for symbol in exported}
    reached = collections.defaultdict(list)
    for name, functions in named.items():
        for function in functions:
            reached[function].append(name)
    rows = [
        (
            f"`{function}`",
            listed(name for name in names if name in present),
            listed(name for name in names if name not in present),
        )
        for function, names in sorted(reached.items())
        if present.intersection(names)
    ]
    text = PAGE.format(
        notice=pages.NOTICE,
        present=len(present),
        named=len(named),
        release=results["RELEASE"],
        functions=pages.table(["Function", "Entry points here", "Absent"], rows),
        lacking=listed(f for f in sorted(reached) if present.isdisjoint(reached[f])),
        others=listed(name for name in named if name not in present and not named[name]),
        **opinfo_tables(results),
    )
    return {"docs/torch-npu-coverage.md": text}
