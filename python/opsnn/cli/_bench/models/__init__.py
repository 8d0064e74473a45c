"""`opsnn bench models`: whole models on every engine, beside the floor.

`cases` chooses, `workloads` and `named` make a `task`, and `race` times it in a `process`.
"""

import argparse
import functools
import os
import sys
from collections.abc import Callable, Collection

from opsnn.cli import _atomic, _names, _report
from opsnn.cli._bench import report as shared_report
from opsnn.cli._bench.models import cases, report
from opsnn.cli._bench.models.engines import ENGINES, QUIET
from opsnn.cli._errors import CommandError

OPTIONS = ("engines", "dtypes", "rounds")
_ROUNDS = 5


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        given = text.lower().split(",")
        for name in given:
            if name not in known:
                raise argparse.ArgumentTypeError(f'"{name}" is not {_names.listing(known, "or")}')
        return [name for name in known if name in given]

    return parse


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number above 0')
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("options of models")
    for flag, known in (("--engines", ENGINES), ("--dtypes", cases.DTYPES)):
        text = f"some of {','.join(known)}; by default, all"
        group.add_argument(flag, metavar="A,B", type=_some_of(known), help=text)
    text = f"the turns that each engine takes; by default, {_ROUNDS}"
    group.add_argument("--rounds", metavar="N", type=_count, help=text)


def run(arguments: argparse.Namespace, image_format: str | None) -> None:
    from opsnn.cli._bench.models import process

    os.environ.update(QUIET)  # Also for each case's process.
    chosen = cases.choose(arguments.cases[1:], arguments.dtypes or [*cases.DTYPES])
    records = []
    for number, case in enumerate(chosen, 1):
        print(f"[{number}/{len(chosen)}] {case.name}", file=sys.stderr, flush=True)
        names = {"case": case.name, "workload": case.workload, "dtype": case.dtype}
        found = process.measure(case, arguments.engines or [*ENGINES], arguments.rounds or _ROUNDS)
        records.append(names | {"title": case.title} | found)
    records = [report.judged(record, records) for record in records]

    # A failure comes last, so that it does not cost the other cases' figures.
    if any("engines" in record for record in records):
        if arguments.json:
            _report.show_json(shared_report.setting() | {"cases": records})
        else:
            report.show(records)
        if image_format:
            from opsnn.cli._bench.models import chart

            draw = functools.partial(chart.draw, records, shared_report.heading(), image_format)
            _atomic.write_all({arguments.plot: draw})
    if failures := [*report.reasons(records, "failed")]:
        others = f" (and {len(failures) - 1} more)" if failures[1:] else ""
        raise CommandError(failures[0] + others)
