"""What `opsnn explain`, `tune` and `check` are asked about: a call, a device and perhaps a plan."""

import argparse
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from opsnn import _planning
from opsnn._definitions import Operator, Param
from opsnn._planning import Plan, Report, Settings, Shape
from opsnn.cli import _attributes, _devices, _json_files, _names, _sketch, _wording
from opsnn.cli._errors import CommandError, UsageError

_LENGTH_FIELDS = ("totalElements", "totalLength")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("operator", metavar="OPERATOR", help="as listed by opsnn ops")
    parser.add_argument(
        "settings",
        metavar="NAME=VALUE",
        nargs="*",
        default=[],
        help="an attribute, or a tensor's SHAPE[:DTYPE]; for an optimizer, the number in a tensor",
    )
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        help="such as 1000,1000; repeat it for each input, or each tensor of a list",
    )
    parser.add_argument("--dtype", help="such as float32, float16 or bfloat16")
    _devices.add_arguments(parser)
    parser.add_argument("--plan", metavar="FILE.json", type=Path, help="a plan of your own for sim")


@dataclasses.dataclass(frozen=True)
class Request:
    """Shapes, dtype and settings are empty where the user left them open."""

    op: Operator
    device: str
    shapes: tuple[Shape, ...]
    dtype: str | None
    settings: Settings  # Of an update.
    texts: Mapping[str, str]  # Of any other operator: each NAME=VALUE, for `_sketch`.
    plan_path: Path | None
    plan_members: Mapping[str, Any]
    kernel: object  # The name that the plan's file gives, if any.

    def plan_for(self, explain: Callable[[Plan], Report]) -> dict[str, int]:
        """The user's plan, once it has all the fields of this call's kernel and no others."""
        path = self.plan_path
        if path is None:
            return {}
        report = explain({})
        if "launch" not in report:
            why = "".join(f"; {_wording.fall_back(part)}" for part in report.get("on_cpu", ())[:1])
            raise UsageError(
                f"--plan needs a simulated kernel, and {report['kernel']} is not one{why}"
            )
        plan: dict[str, int] = {}
        if self.kernel not in (None, report["kernel"]):
            kernels = _planning.kernels_on_sim(self.op)
            if self.kernel not in kernels:
                given = _json_files.brief(self.kernel)
                raise CommandError(
                    f"{path}: kernel: expected {_names.listing(kernels, 'or')}, given {given}"
                )
            plan[_planning.KERNEL] = kernels.index(str(self.kernel))
            report = explain(plan)
        plan |= _json_files.counts(self.plan_members, list(_planning.fields_of(report)), path)
        if missing := [field for field in report["plan"] if field not in plan]:
            raise CommandError(f"{path}: missing {', '.join(missing)}")
        try:
            explain(plan)
        except ValueError as error:
            reason = str(error).removeprefix(f"{self.op.name}: ")
            raise CommandError(f"{path}: {reason}") from error
        return plan


def parse(arguments: argparse.Namespace, *, only_sim: bool = False) -> Request:
    op = _names.find_operator(arguments.operator)
    path = arguments.plan
    members = _json_files.read_object(path) if path else {}
    # The whole report of `opsnn explain` also says what the plan was made for.
    saved = members if "plan" in members else {}
    if saved.get("operator", op.name) != op.name:
        given = _json_files.brief(saved["operator"])
        raise CommandError(f"{path}: operator: expected {op.name}, given {given}")

    def part(source: Mapping[str, Any], key: str) -> dict[str, Any]:
        return _json_files.as_object(source.get(key, {}), f"{path}: {key}")

    plan = part(saved, "plan") if saved else {k: v for k, v in members.items() if k != "launch"}
    plan |= part(members, "launch")
    kernel = saved.get("kernel") if saved or op.plugin else plan.pop("kernel", None)
    device = _devices.name_for(part(saved, "profile"), path) if "profile" in saved else None
    device = _devices.choose(arguments, device, "sim" if "sim" in op.devices or path else "cpu")
    if only_sim and device.partition(":")[0] != "sim":
        if arguments.device:
            raise UsageError(f"--device: expected sim, where plans can be changed, given {device}")
        device = "sim"
    shapes = tuple(map(_attributes.shape, arguments.shape)) or _saved_shapes(saved, plan, path)
    if len(shapes) > 1 and op.is_update and not _planning.takes_lists(op):
        raise UsageError(f"--shape: is given {len(shapes)} times, and {op.name} takes no lists")
    if path and not shapes and op.is_update:
        raise UsageError(f"--plan: {path} does not say what shape it is for; give --shape")
    dtype = arguments.dtype if arguments.dtype is not None else saved.get("dtype")
    words = [f"{name}={value}" for name, value in part(saved, "settings").items()]
    return Request(
        op=op,
        device=device,
        shapes=shapes,
        dtype=None if dtype is None else _parse_dtype(op, str(dtype)),
        settings=_parse_settings(op, [*words, *arguments.settings]) if op.is_update else {},
        texts={}
        if op.is_update
        else _parse_texts(op, words) | _parse_texts(op, arguments.settings),
        plan_path=path,
        plan_members=plan,
        kernel=kernel,
    )


def _saved_shapes(
    saved: Mapping[str, Any], plan: Mapping[str, Any], path: Path | None
) -> tuple[Shape, ...]:
    if "shapes" not in saved:
        fields = [field for field in _LENGTH_FIELDS if field in plan]
        return tuple((_json_files.as_count(plan[f], f"{path}: {f}"),) for f in fields[:1])
    shapes = saved["shapes"]
    if not isinstance(shapes, list) or not all(isinstance(shape, list) for shape in shapes):
        raise CommandError(f"{path}: shapes: expected a list of lists of sizes")
    return tuple(tuple(_json_files.as_count(n, f"{path}: shapes") for n in s) for s in shapes)


def _parse_dtype(op: Operator, text: str) -> str:
    dtype = _attributes.dtype_name(text)
    if dtype not in op.dtypes:
        choices = _names.listing(op.dtypes, "or")
        raise UsageError(f'dtype: {op.name} takes {choices}, given "{text[:80]}"')
    return dtype


def _assignments(
    op: Operator, words: Iterable[str], params: Sequence[Param]
) -> Iterator[tuple[Param, str]]:
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise UsageError(f'expected NAME=VALUE, given "{word}"')
        if not params:
            raise UsageError(f'{op.name} has no attributes, and "{word}" sets one')
        yield _names.find_param(name, params, "attribute" if op.is_update else "parameter"), text


def _parse_settings(op: Operator, words: Iterable[str]) -> Settings:
    numbers = [param for param in op.inputs if param.form != "elements"]
    values = {p: _attributes.parse(p, text) for p, text in _assignments(op, words, numbers)}
    return {
        p.name: float(value) if isinstance(value, bool) and p.kind != "bool" else value
        for p, value in values.items()
    }


def _parse_texts(op: Operator, words: Iterable[str]) -> dict[str, str]:
    """Repeating the name of a list adds a tensor to it."""
    texts: dict[str, str] = {}
    for param, text in _assignments(op, words, op.params):
        earlier = [texts[param.name]] if param.kind == "tensor_list" and param.name in texts else []
        texts[param.name] = _sketch.LIST_SEPARATOR.join([*earlier, text])
    return texts
