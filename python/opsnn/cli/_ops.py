"""`opsnn ops`: the registered operators."""

import argparse
import dataclasses
from collections.abc import Iterable, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from opsnn import _definitions
from opsnn._definitions import Operator, Param
from opsnn.cli import _names, _report, _wording
from opsnn.ops import _function

_FORMS = {
    "rank_0_or_1": "shape [] or [1]",
    "one_element": "1 element",
    "first_element": "first element only",
    "one_per_position": "an element for each position of the lists",
}
_DUTIES = {"skip_if_one": "if 1, nothing is written", "count_steps": "advanced by 1"}
_DTYPE_GROUPS = {
    "floats": ("float32", "float16", "bfloat16", "float64"),
    "integers": ("int8", "int16", "int32", "int64", "uint8"),
}
DTYPE_LEGEND = "; ".join(f"{k} are {', '.join(names)}" for k, names in _DTYPE_GROUPS.items())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "operator", metavar="OPERATOR", nargs="?", help="the one to describe, or a family to list"
    )


def dtype_list(dtypes: Sequence[str]) -> list[str]:
    """With whole groups under their names."""
    groups = {group: names for group, names in _DTYPE_GROUPS.items() if set(names) <= set(dtypes)}
    return [*groups, *(name for name in dtypes if not any(name in g for g in groups.values()))]


def dtype_rule(op: Operator) -> str:
    remark = " (may be mixed)" if op.mixed_dtypes else " (promoted)" if op.promotion else ""
    return ", ".join([*dtype_list(op.dtypes), *op.extra_dtypes]) + remark


def families(operators: Iterable[Operator]) -> dict[str, dict[Operator, Operator | None]]:
    """Each family's operators, with their in-place twins folded into them."""
    by_name = {op.name: op for op in operators}
    twins = {name.removeprefix("Inplace"): op for name, op in by_name.items() if op.in_place_twin}
    grouped: dict[str, dict[Operator, Operator | None]] = {}
    for name, op in by_name.items():
        if not op.in_place_twin or name.removeprefix("Inplace") not in by_name:
            grouped.setdefault(op.family, {})[op] = twins.get(name)
    return grouped


def shape_rule(op: Operator) -> str:
    """Of a formula. Other operators give theirs with their parameters."""
    if op.promotion:
        is_listed = any(param.kind == "tensor_list" for param in op.params)
        return f"rank 0 to {op.max_rank}, " + ("alike by position" if is_listed else "broadcast")
    return f"rank {op.min_rank} to {op.max_rank}" + ("" if op.allows_empty else ", not empty")


def _as_json(op: Operator) -> dict[str, object]:
    return {**dataclasses.asdict(op), "devices": op.devices}


def param_row(param: Param) -> list[str]:
    use = "out" if not param.reads else "in place" if param.writes else "in"
    default = ""
    if param.default is not None:
        value = _function.default_of(param)
        default = _wording.setting(value) if isinstance(value, float) else str(value).lower()
    element = "" if param.used_if_element is None else f"[{param.used_if_element}]"
    takes_any_number = param.kind.startswith("scalar") and "bool" in param.dtypes
    details = [
        param.meaning,
        _FORMS.get(param.form or ""),
        " or ".join(param.choices or ([] if takes_any_number else dtype_list(param.dtypes))),
        param.range,
        _DUTIES.get(param.duty or ""),
        f"used if {param.used_if}{element}" if param.used_if else "optional" * param.optional,
        "sized by data" * param.sized_by_data,
        param.written_if and f"written if {param.written_if}",
        param.replaces and f"replaces {param.replaces}",
    ]
    kind = param.kind.replace("_", " ")
    return [param.name, kind, use, default, "; ".join(filter(None, details))]


def _entry_point(op: Operator) -> str:
    if op.plugin:  # It has no function of its own, unless its author wrote one.
        return f'opsnnGetWorkspaceSize("{op.name}", ...) and opsnnRun, in opsnn/opsnn.h'
    return f"{op.function}, in {op.header}"


def device_rule(op: Operator) -> str:
    composed = any(kernel.name == "graph" for kernel in op.kernels)
    return ", ".join(op.devices) + (", and wherever its parts run" if composed else "")


def _describe(op: Operator) -> None:
    facts = {
        op.name: op.summary,
        "In C": _entry_point(op),
        "Dtypes": dtype_rule(op),
        **({"Shapes": shape_rule(op)} if op.engine == "stream" else {}),
        **({"Shapes": op.shapes} if op.shapes else {}),
        "Devices": device_rule(op),
    }
    _report.show(
        _report.fields(facts.items()),
        *([Padding.indent(op.formula, 2)] if op.formula else []),
        _report.table(
            ["Parameter", "Kind", "Use", "Default", "Meaning"], map(param_row, op.params)
        ),
        *filter(None, [op.notes]),
    )


def _list(operators: Sequence[Operator]) -> None:
    parts: list[RenderableType] = []
    for family, members in families(operators).items():
        rows = (
            [
                op.name + (f", {twin.name}" if twin else ""),
                ", ".join(dtype_list(op.dtypes)),
                device_rule(op),
                op.summary,
            ]
            for op, twin in sorted(members.items(), key=lambda pair: pair[0].name.lower())
        )
        parts += [
            Text(family.capitalize(), "bold"),
            _report.table(["Operator", "Dtypes", "Devices", "Summary"], rows),
        ]
    _report.show(*parts, f"{len(operators)} in all; {DTYPE_LEGEND}.")


def run(arguments: argparse.Namespace) -> None:
    wanted = arguments.operator
    operators = [op for op in _definitions.all_operators() if wanted in (None, op.family)]
    if operators and arguments.json:
        _report.show_json(
            [_as_json(op) for op in sorted(operators, key=lambda op: op.name.lower())]
        )
    elif operators:
        _list(operators)
    elif arguments.json:
        _report.show_json(_as_json(_names.find_operator(wanted)))
    else:
        _describe(_names.find_operator(wanted))
