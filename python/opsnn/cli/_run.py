"""`opsnn run`: any operator on tensors in files."""

import argparse
import contextlib
import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path

from opsnn import ops
from opsnn._definitions import Operator, Param
from opsnn.cli import _atomic, _files, _names, _report, _wording
from opsnn.cli._errors import CommandError, UsageError
from opsnn.cli._files import Array, TensorFile
from opsnn.cli._operands import Operands
from opsnn.cli._sources import Sources, Stored

_VALUES_SHOWN = 6

_EPILOG = """\
an INPUT is one of:
  FILE               tensors named like the operator's inputs; NAME.LABEL is one of a list
  NAME=FILE          a tensor, or for a list all the tensors in the file
  NAME=FILE:TENSOR   one tensor from an archive
  NAME=NUMBER        an attribute (also true or false), or a tensor filled with that number
  NAME=VALUE         any other attribute: dims=0,1  mask=true,false  dtype=float16  reduction=mean

examples:
  opsnn run Softmax x=logits.npy dim=-1 -o probabilities.npy
  opsnn run ApplyAdadelta state.npz grad=g.npy lr=1 rho=0.9 epsilon=1e-6 --in-place
  opsnn run FusedAdam params=model.safetensors grads=grads.safetensors \\
      expAvgs=0 expAvgSqs=0 stateSteps=0 -o step1.safetensors"""


@dataclasses.dataclass
class _Result:
    param: Param
    name: str
    array: Array
    origin: Stored | None  # Of the value that this one replaces.
    written_to: list[str] = dataclasses.field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("operator", metavar="OPERATOR", help="as listed by opsnn ops")
    parser.add_argument("inputs", metavar="INPUT", nargs="*", default=[], help="see below")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "-o",
        "--output",
        metavar="[NAME=]FILE",
        action="append",
        default=[],
        help="write all the results, or the one named, to this file; may be repeated",
    )
    where.add_argument(
        "--in-place", action="store_true", help="write each new value over the old one in its file"
    )
    parser.add_argument("--overwrite", action="store_true", help="let -o replace an input file")


def _destinations(op: Operator, words: Sequence[str]) -> dict[Path, list[Param | None]]:
    """For each file, the parameters that go there. None stands for all the results."""
    written = [param for param in op.params if param.writes]
    paths: dict[str, Path] = {}
    destinations: dict[Path, list[Param | None]] = {}
    for word in words:
        name, equals, value = word.partition("=")
        is_named = equals and name.isidentifier()
        path = Path(os.path.expanduser(value if is_named else word))
        path = paths.setdefault(os.path.realpath(path), path)
        _files.format_by_name(path)
        _atomic.check_writable(path)
        param = _names.find_param(name, written, "result") if is_named else None
        destinations.setdefault(path, []).append(param)
    return destinations


def _refuse_overwriting(outputs: Sequence[Path], sources: Sources) -> None:
    for path in outputs:
        if path.exists() and any(path.samefile(file.path) for file in sources.files.values()):
            raise CommandError(
                f"{path}: is an input; --in-place updates its tensors, and --overwrite replaces it"
            )


def _compute(op: Operator, operands: Operands) -> list[_Result]:
    returned = getattr(ops, op.name)(**operands.keywords())
    outputs = [returned] if len(op.outputs) == 1 else returned or []
    values = {p: operands.tensors[p.name] for p in op.inputs if operands.is_updated(p)}
    for param, output in zip(op.outputs, outputs, strict=True):
        if output is not None:
            values[param] = output if param.kind == "tensor_list" else [output]
    results = []
    for param, arrays in values.items():
        origins = operands.origins.get(param.replaces or param.name)
        for position, array in enumerate(arrays):
            label = f".{operands.labels[position]}" if param.kind == "tensor_list" else ""
            origin = origins[position] if origins else None
            results.append(_Result(param, param.name + label, array, origin))
    return results


def _new_files(
    results: Sequence[_Result], destinations: dict[Path, list[Param | None]]
) -> dict[Path, _atomic.Writer]:
    writers = {}
    for path, params in destinations.items():
        for param in params:
            if param and all(result.param != param for result in results):
                raise CommandError(f"{param.name}: this call does not change it")
        chosen = [result for result in results if None in params or result.param in params]
        writers[path] = _files.writer(path, {result.name: result.array for result in chosen})
        for result in chosen:
            result.written_to.append(str(path))
    return writers


def _updated_files(results: Sequence[_Result]) -> dict[Path, _atomic.Writer]:
    changes: dict[TensorFile, dict[str, Array]] = {}
    for result in results:
        if result.origin is None:
            raise CommandError(f"--in-place: {result.name} replaces nothing in a file; use -o")
        changed = changes.setdefault(result.origin.file, {})
        if result.origin.name in changed:
            raise CommandError(f"--in-place: two results would replace {result.origin}; use -o")
        changed[result.origin.name] = result.array
        result.written_to.append(str(result.origin))
    for file in changes:
        _atomic.check_writable(file.path)
    return {file.path: file.rewriter(changed) for file, changed in changes.items()}


def _first_values(array: Array) -> list[complex]:
    """As Python's own numbers, which hold them exactly."""
    return [value.item() for value in array.flat[:_VALUES_SHOWN]]


def _in_brief(value: complex) -> str:
    """Only a fraction is rounded: a float may be a count too."""
    if isinstance(value, int) or (
        isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    ):
        return _wording.setting(value)
    return f"{value:.6g}"


def _show_json(op: Operator, results: Sequence[_Result], ignored: Sequence[str]) -> None:
    described = [
        {
            "name": result.name,
            "dtype": result.array.dtype.name,
            "shape": result.array.shape,
            "first_values": [
                v if isinstance(v, int | float) and math.isfinite(v) else str(v)
                for v in _first_values(result.array)
            ],
            "written_to": result.written_to,
        }
        for result in results
    ]
    _report.show_json({"operator": op.name, "results": described, "ignored": ignored})


def _show_table(results: Sequence[_Result], ignored: Sequence[str]) -> None:
    def row(result: _Result) -> list[str]:
        array = result.array
        values = " ".join(map(_in_brief, _first_values(array)))
        values += " ..." if array.size > _VALUES_SHOWN else ""
        where = ", ".join(result.written_to) or "-"
        return [result.name, array.dtype.name, str(list(array.shape)), values, where]

    parts = [_report.table(["Result", "Dtype", "Shape", "Values", "Written to"], map(row, results))]
    if ignored:
        parts.append(_report.fields([("Ignored", _names.listing(ignored))]))
    _report.show(*parts)


def run(arguments: argparse.Namespace) -> None:
    if arguments.overwrite and not arguments.output:
        raise UsageError("--overwrite goes with -o; to update the inputs, use --in-place")
    op = _names.find_operator(arguments.operator)
    destinations = _destinations(op, arguments.output)
    with contextlib.ExitStack() as opened:
        sources = Sources(op, arguments.inputs, opened)
        if not arguments.overwrite:
            _refuse_overwriting(list(destinations), sources)
        results = _compute(op, Operands(op, sources.by_name))
        files = _updated_files(results) if arguments.in_place else _new_files(results, destinations)
        ignored = [str(stored) for stored in sources.ignored]
        with _atomic.writing(files):
            if arguments.json:
                _show_json(op, results, ignored)
            else:
                _show_table(results, ignored)
