"""`opsnn ops`: the registered operators."""

import argparse
import dataclasses

from rich.padding import Padding

from opsnn import _definitions
from opsnn._definitions import Operator, Param
from opsnn.cli import _names, _report

_FORMS = {
    "rank_0_or_1": "shape [] or [1]",
    "one_element": "1 element",
    "first_element": "first element only",
}
_DUTIES = {"skip_if_one": "if 1, nothing is written", "count_steps": "advanced by 1"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("operator", metavar="OPERATOR", nargs="?", help="the one to describe")


def devices(op: Operator) -> list[str]:
    return list(dict.fromkeys(kernel.device for kernel in op.kernels))


def dtype_rule(op: Operator) -> str:
    return ", ".join(op.dtypes) + (" (may be mixed)" if op.mixed_dtypes else "")


def shape_rule(op: Operator) -> str:
    return f"rank {op.min_rank} to {op.max_rank}" + ("" if op.allows_empty else ", not empty")


def _as_json(op: Operator) -> dict[str, object]:
    return {**dataclasses.asdict(op), "devices": devices(op)}


def param_row(param: Param) -> list[str]:
    use = "out" if param.is_output else "in place" if param.writes else "in"
    default = ""
    if param.default is not None:
        default = str(bool(param.default)).lower() if param.kind == "bool" else f"{param.default:g}"
    details = [
        param.meaning,
        _FORMS.get(param.form or ""),
        " or ".join(param.dtypes),
        param.range,
        _DUTIES.get(param.duty or ""),
        f"used if {param.used_if}" if param.used_if else "optional" if param.optional else None,
        param.written_if and f"written if {param.written_if}",
        param.replaces and f"replaces {param.replaces}",
    ]
    kind = param.kind.replace("_", " ")
    return [param.name, kind, use, default, "; ".join(filter(None, details))]


def _describe(op: Operator) -> None:
    facts = {
        op.name: op.summary,
        "In C": f"{op.function}, in {op.header}",
        "Dtypes": dtype_rule(op),
        "Shapes": shape_rule(op),
        "Devices": ", ".join(devices(op)),
    }
    _report.show(
        _report.fields(facts.items()),
        Padding.indent(op.formula, 2),
        _report.table(
            ["Parameter", "Kind", "Use", "Default", "Meaning"], map(param_row, op.params)
        ),
        *filter(None, [op.notes]),
    )


def run(arguments: argparse.Namespace) -> None:
    if arguments.operator is not None:
        op = _names.find_operator(arguments.operator)
        if arguments.json:
            _report.show_json(_as_json(op))
        else:
            _describe(op)
        return
    operators = sorted(_definitions.all_operators(), key=lambda op: op.name.lower())
    if arguments.json:
        _report.show_json([_as_json(op) for op in operators])
        return
    rows = ([op.name, ", ".join(op.dtypes), ", ".join(devices(op)), op.summary] for op in operators)
    _report.show(_report.table(["Operator", "Dtypes", "Devices", "Summary"], rows))
