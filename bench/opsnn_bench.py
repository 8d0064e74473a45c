"""`opsnn bench c` for tools that read Google Benchmark's formats. The tables go to stderr."""

import argparse
import contextlib
import csv
import json
import sys
from pathlib import Path

from opsnn.cli import _bench
from opsnn.cli._bench import native, report
from opsnn.cli._errors import CommandError

parser = argparse.ArgumentParser("opsnn_bench", description=__doc__)
parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
parser.add_argument("--benchmark_filter", default="", metavar="REGEX")
parser.add_argument("--benchmark_format", default="console", choices=["console", "json", "csv"])
arguments = parser.parse_args()
native.folder = arguments.folder
try:
    results = _bench.measure(_bench.choose(["c", arguments.benchmark_filter]))
except CommandError as error:
    sys.exit(f"opsnn_bench: {error}")
with contextlib.redirect_stdout(sys.stderr):
    report.show(results)

rows = [
    {
        "name": f"{result.benchmark.name}/iterations:1/manual_time",
        "iterations": 1,
        "real_time": result.seconds * 1e6 if result.unit == "s" else 0,
        "time_unit": "us",
        "ratio": 1 / result.ratio if result.ratio else result.share_of_limit,
    }
    for result in results
]
if arguments.benchmark_format == "json":
    print(json.dumps({"context": report.setting(), "benchmarks": rows}, indent=2))
else:
    separator = "," if arguments.benchmark_format == "csv" else "\t"
    csv.writer(sys.stdout, delimiter=separator).writerows([rows[0], *map(dict.values, rows)])
