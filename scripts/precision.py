"""Rewrites the table in docs/precision.md from what `opsnn check` reports."""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "precision.md"
DTYPES = ("float32", "float16", "bfloat16", "float64")


def opsnn(*words: str) -> Any:
    return json.loads(subprocess.check_output([sys.executable, "-m", "opsnn", *words, "--json"]))


def row(operator: str) -> str:
    reports = [opsnn("check", operator, "--device", device) for device in ("cpu", "sim")]
    cells = [f"`{operator}`"]
    for dtype in DTYPES:
        errors = [r["dtypes"][dtype]["largest_error_ulps"] for r in reports if dtype in r["dtypes"]]
        cells.append(f"{max(errors):.2f}" if errors else "-")
    cells.append(f"{sum(report['cases'] for report in reports):,}")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    lines = [f"| Operator | {' | '.join(DTYPES)} | Cases |", "|---" + "|---:" * 5 + "|"]
    plain = ("optimizers", "stream")
    lines += [row(op["name"]) for op in opsnn("ops") if (op["family"], op["engine"]) == plain]
    table = "".join(f"{line}\n" for line in lines)
    page, found = re.subn(r"^\| Operator \|.*\n(\|.*\n)*", table, PAGE.read_text(), flags=re.M)
    if found != 1:
        sys.exit(f"{PAGE}: expected 1 table of operators, found {found}")
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
