"""A call without data, in which each tensor has a shape and a dtype of its own."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opsnn import _planning
from opsnn._definitions import Operator, Param
from opsnn._planning import Plan, Report, Shape
from opsnn.cli import _attributes
from opsnn.cli._errors import UsageError
from opsnn.ops import _call, _function

_Tensor = tuple[Shape, str]

# Between the tensors of a list, in one NAME=VALUE.
LIST_SEPARATOR = "+"


@dataclasses.dataclass(frozen=True)
class Sketch:
    op: Operator
    attributes: Mapping[str, Any]
    tensors: Mapping[str, Sequence[_Tensor]]  # A lone tensor is a list of one.

    def explain(self, plan: Plan | None = None) -> Report:
        return _call.explain(self.op, self._values(), plan or {})

    def operands(self) -> list[Report]:
        return [
            {"name": param.name, "dtype": dtype, "shape": shape}
            for param in self.op.params
            for shape, dtype in self.tensors.get(param.name, ())
        ]

    def with_outputs(self) -> "Sketch":
        inferred = {
            name: [(tuple(shape), dtype) for dtype, shape in each]
            for name, each in _call.infer(self.op, self._values()).items()
        }
        return dataclasses.replace(self, tensors={**self.tensors, **inferred})

    def _values(self) -> _call.Values:
        values = {param.name: self.attributes.get(param.name) for param in self.op.params}
        for name, each in self.tensors.items():
            views = [_planning.without_data(*tensor) for tensor in each]
            values[name] = views if self.op.param(name).kind == "tensor_list" else views[0]
        return values


def make(op: Operator, shapes: Sequence[Shape], dtype: str, texts: Mapping[str, str]) -> Sketch:
    """`texts` holds the value of each NAME=VALUE. Required tensors without one take `shapes`."""
    attributes: dict[str, Any] = {}
    tensors: dict[str, Sequence[_Tensor]] = {}
    left = list(shapes)
    for param in op.params:
        if param.is_tensor and param.name in texts:
            tensors[param.name] = list(_named(param, texts[param.name], dtype))
        elif param.is_tensor and not param.optional and not param.is_output:
            taken = _unnamed(param, shapes, left, tensors)
            tensors[param.name] = [(shape, _dtype_of(param, dtype)) for shape in taken]
        elif param.name in texts:
            attributes[param.name] = _attributes.parse(param, texts[param.name])
        elif not param.is_tensor:
            attributes[param.name] = _unset(param, tensors)
    if left:
        raise UsageError(f"--shape: is given {len(shapes)} times, and {op.name} has no more inputs")
    return Sketch(op, attributes, tensors).with_outputs()


def _named(param: Param, text: str, dtype: str) -> Iterator[_Tensor]:
    members = text.split(LIST_SEPARATOR)
    if len(members) > 1 and param.kind != "tensor_list":
        raise UsageError(f"{param.name}: is given {len(members)} shapes, and is not a list")
    for member in members:
        shape, _, own = member.partition(":")
        own = _attributes.dtype(own, param.name) if own else _dtype_of(param, dtype)
        yield _attributes.shape(shape, param.name), own


def _list_length(tensors: Mapping[str, Sequence[_Tensor]]) -> int:
    return max(map(len, tensors.values()), default=1)


def _unnamed(
    param: Param,
    shapes: Sequence[Shape],
    left: list[Shape],
    tensors: Mapping[str, Sequence[_Tensor]],
) -> Sequence[Shape]:
    """A list takes all the shapes. Lone tensors take one each, and the last serves the rest."""
    if param.form != "elements":
        return [(_list_length(tensors),) if param.form == "one_per_position" else ()]
    if not shapes:
        raise UsageError(f"missing the shape of {param.name}; give {param.name}=SHAPE or --shape")
    if param.kind == "tensor_list":
        left.clear()
        return shapes
    return [left.pop(0) if left else shapes[-1]]


def _dtype_of(param: Param, dtype: str) -> str:
    allowed = param.dtypes or (dtype,)
    return next(name for name in (dtype, "float32", "bool", "int64", *allowed) if name in allowed)


def _unset(param: Param, tensors: Mapping[str, Sequence[_Tensor]]) -> Any:
    default = _function.default_of(param)
    if default is not _function.REQUIRED:
        return default
    # Plans do not depend on such numbers, save where there is no tensor to give a size.
    if tensors and param.kind in ("scalar", "double"):
        return 1 if param.kind == "scalar" else _planning.ANY_NUMBER
    if param.kind == "scalar_list":
        return [1] * _list_length(tensors)
    raise UsageError(f"missing {param.name} ({param.meaning}); give {param.name}=VALUE")
