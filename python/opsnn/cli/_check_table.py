"""`opsnn check` for the operators of the oracle table."""

import argparse
import importlib.util

from opsnn._definitions import Operator
from opsnn.cli import _report, _wording
from opsnn.cli._errors import CommandError, UsageError

SAMPLES = 200
_NOT_TAKEN = ("settings", "shape", "dtype", "profile", "plan", "max_ulps")


def run(op: Operator, arguments: argparse.Namespace) -> None:
    for name in _NOT_TAKEN:
        if getattr(arguments, name) not in (None, []):
            word = "NAME=VALUE" if name == "settings" else f"--{name.replace('_', '-')}"
            raise UsageError(f"{word}: {op.name} is checked on drawn samples; see --samples")
    if arguments.device not in (None, "cpu", "sim"):
        raise UsageError(f"--device: {op.name} is checked on cpu, and on sim if it runs there")
    if arguments.device == "sim" and "sim" not in op.devices:
        raise CommandError(f"{op.name}: device sim lacks this operator")
    samples = SAMPLES if arguments.samples is None else arguments.samples
    if samples < 1:
        raise UsageError(f"--samples: expected at least 1, given {samples}")
    if importlib.util.find_spec("torch") is None:
        raise CommandError(f"{op.name} is checked against PyTorch, which is not installed")

    from opsnn import _planning, _table
    from opsnn._table import _oracle, _trial

    case = _table.find(op)
    if case is None:
        raise CommandError(f"{op.name} has no reference to be checked against")
    seed = arguments.seed or 0
    tally, failure = _trial.Tally(), None
    try:
        with _planning.on_device("cpu"):
            _trial.check(op, case, samples, seed, tally)
    except _oracle.Mismatch as mismatch:
        failure = " ".join(str(mismatch).split())

    if arguments.json:
        counts = {"cases": tally.samples, "cases_on_sim": tally.on_sim, "refusals": tally.refusals}
        _report.show_json(
            {
                "operator": op.name,
                "passed": not failure,
                "seed": seed,
                **counts,
                "failure": failure and {"message": failure},
            }
        )
    else:
        on_sim = f", {tally.on_sim:,} of them on sim too" if tally.on_sim else ""
        allowed = "exact results" if case.native or not case.ulps else f"within {case.ulps:g} ulps"
        lines = {
            op.name: "FAILED" if failure else "PASSED",
            "Passed": f"{_wording.counted(tally.samples, 'sample')} of seed {seed}{on_sim}; "
            + _wording.counted(tally.refusals, "refusal"),
            "Against": f"PyTorch, {allowed}" if case.oracle else "the properties that it must have",
            **({"Error": failure} if failure else {}),
        }
        _report.show(_report.fields(lines.items()))
    if failure:
        raise CommandError(f"{op.name} failed after {_wording.counted(tally.samples, 'sample')}")
