"""Writes all that follows from the operators' declarations, as the installed library reports them.

A record only grows. If one of its lines would go or change, nothing is written, unless the line has
one of the names that --changed gives.
"""

import argparse
import collections
import re
import sys
from pathlib import Path

import c_api
import npu_coverage
import pages
import records

from opsnn import _definitions

REPOSITORY = Path(__file__).resolve().parents[2]
FOLDERS = ("include/opsnn", "src/api/aclnn/operators", "docs/operators")


def generated_files(root: Path) -> set[str]:
    """Those of today, which may be of a family that is gone."""
    paths = (path for folder in FOLDERS for path in (root / folder).glob("*.*"))
    return {str(path.relative_to(root)) for path in paths if c_api.NOTICE in path.read_text()[:300]}


def broken_promises(old: str, new: str, changed: list[str]) -> list[str]:
    excused = set(changed)
    for name in changed:
        excused |= {a + name + b for a in ("aclnn", "opsnn") for b in ("", "GetWorkspaceSize")}
    kept = set(new.splitlines())
    lost = (line for line in old.splitlines() if line not in kept and not line.startswith("#"))
    # A line's own name comes before any parenthesis.
    return [line for line in lost if excused.isdisjoint(re.findall(r"[\w-]+", line.split("(")[0]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changed", default="", help="names whose records may lose lines")
    parser.add_argument("--root", type=Path, default=REPOSITORY, help="the tree to write into")
    options = parser.parse_args()

    def present(name: str) -> str:
        return (options.root / name).read_text() if (options.root / name).exists() else ""

    operators = [op for op in _definitions.all_operators() if not op.plugin]
    name, count = collections.Counter(op.name for op in operators).most_common(1)[0]
    if count > 1:
        sys.exit(f"{count} operators are named {name}")

    recorded = records.files(operators)
    lost = [
        f"  {name}: {line}"
        for name, text in recorded.items()
        for line in broken_promises(present(name), text, options.changed.split())
    ]
    if lost:
        advice = 'If that is meant: make generate CHANGED="the names, such as Add or --seed"'
        sys.exit("\n".join(["Gone or changed, which breaks programs that use it:", *lost, advice]))

    wanted = c_api.files(operators) | pages.files(operators) | recorded
    wanted |= npu_coverage.files(records.exports(operators))
    wanted |= dict.fromkeys(generated_files(options.root) - wanted.keys(), "")
    for name in sorted(name for name, text in wanted.items() if present(name) != text):
        path = options.root / name
        print("writing" if wanted[name] else "removing", name)
        if wanted[name]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(wanted[name])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
