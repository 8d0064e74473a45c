"""A call without data, in which each tensor has a shape and a dtype of its own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from opsnn import _native, _planning
from opsnn._definitions import Operator, Param
from opsnn._planning import Report, Shape, Values
from opsnn.cli import _attributes
from opsnn.cli._errors import UsageError
from opsnn.ops import _function

_Tensor = tuple[Shape, str]

# Between the tensors of a list, in one NAME=VALUE.
LIST_SEPARATOR = "+"


def make(
    op: Operator, shapes: Sequence[Shape], dtype: str, texts: Mapping[str, str]
) -> tuple[Values, list[Report]]:
    """Returns the arguments, and a description of each tensor, the inferred ones too.

    `texts` holds the value of each NAME=VALUE. Required tensors without one take `shapes`.
    """
    values: Values = dict.fromkeys(param.name for param in op.params)
    tensors: dict[str, Sequence[_Tensor]] = {}  # A lone tensor is a list of one.
    left = list(shapes)
    for param in op.params:
        if param.is_tensor and param.name in texts:
            tensors[param.name] = list(_named(param, texts[param.name], dtype))
        elif param.is_tensor and not param.optional and not param.output:
            taken = _unnamed(param, shapes, left, tensors)
            tensors[param.name] = [(shape, _dtype_of(param, dtype)) for shape in taken]
        elif param.name in texts:
            values[param.name] = _attributes.parse(param, texts[param.name])
        elif not param.is_tensor:
            values[param.name] = _unset(param, tensors)
    if left:
        raise UsageError(f"--shape: is given {len(shapes)} times, and {op.name} has no more inputs")
    for name, each in tensors.items():
        views = [_native.WithoutData(*tensor) for tensor in each]
        values[name] = views if op.param(name).kind == "tensor_list" else views[0]
    for name, inferred in _native.infer(op, values).items():
        tensors[name] = [(tuple(shape), own) for own, shape in inferred]
    return values, [
        {"name": param.name, "dtype": own, "shape": shape}
        for param in op.params
        for shape, own in tensors.get(param.name, ())
    ]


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
