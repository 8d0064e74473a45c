"""Reads an operator's inputs from their sources, in the types that its definition asks for."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from opsnn import _native
from opsnn._definitions import Operator, Param
from opsnn.cli import _names
from opsnn.cli._errors import CommandError
from opsnn.cli._files import Array
from opsnn.cli._sources import Source, Stored
from opsnn.ops import _function


class Operands:
    """The arguments of one call. A lone tensor is held as a list of one."""

    def __init__(self, op: Operator, sources: Mapping[str, Source]) -> None:
        self._op = op
        self.numbers: dict[str, Any] = {}
        self.tensors: dict[str, list[Array]] = {}
        self.origins: dict[str, list[Stored]] = {}

        for param in op.inputs:
            if not param.is_tensor and param.name in sources:
                self.numbers[param.name] = _attribute(param, sources[param.name])
            elif param.default is not None:
                self.numbers[param.name] = _function.default_of(param)
        self._refuse_missing(sources)
        given = [param for param in op.inputs if param.is_tensor and param.name in sources]
        if given:
            self._find_leader(given, sources)
        for param in given:
            if param != self._leader:
                self.tensors[param.name] = self._load(param, sources[param.name])

    def keywords(self) -> dict[str, object]:
        """As `opsnn.ops` takes them."""
        lists = {param.name for param in self._op.inputs if param.kind == "tensor_list"}
        tensors = {name: each if name in lists else each[0] for name, each in self.tensors.items()}
        values = {**self.numbers, **tensors}
        return {_function.python_name(self._op.param(name)): v for name, v in values.items()}

    def is_updated(self, param: Param) -> bool:
        """Whether the call changes this input in place."""
        conditions = [name for name in (param.name, param.used_if, param.written_if) if name]
        return param.writes and all(self.numbers.get(n) or n in self.tensors for n in conditions)

    def _refuse_missing(self, sources: Mapping[str, Source]) -> None:
        def is_needed(param: Param) -> bool:
            if param.used_if:
                condition = self.numbers.get(param.used_if, param.used_if in sources)
                element = param.used_if_element
                return bool(condition) and (element is None or any(condition[element:][:1]))
            return not param.optional and param.default is None

        missing = [p for p in self._op.inputs if p.name not in sources and is_needed(p)]
        if missing:
            names = ", ".join(f"{param.name} ({param.meaning})" for param in missing)
            raise CommandError(
                f"{self._op.name}: missing {names}; give {missing[0].name}=FILE or a number"
            )

    def _find_leader(self, given: list[Param], sources: Mapping[str, Source]) -> None:
        """The first full tensor from a file sets the shapes, the dtypes and the lists' order."""
        for param in given:
            source = sources[param.name]
            if param.form == "elements" and isinstance(source, dict):
                self._leader = param
                are_numbers = all(map(str.isdecimal, source))
                self.labels = sorted(source, key=int) if are_numbers else list(source)
                self.origins[param.name] = [source[label] for label in self.labels]
                self.tensors[param.name] = [_read(each) for each in self.origins[param.name]]
                if not self.labels:
                    raise CommandError(f"{param.name}: the file holds no tensor")
                return
        raise CommandError(f"{self._op.name}: no tensor comes from a file, so none has a shape")

    def _load(self, param: Param, source: Source) -> list[Array]:
        models = self.tensors[self._leader.name]
        is_list = param.kind == "tensor_list"
        if not isinstance(source, dict):
            assert isinstance(source, int | float)
            return [_filled(self._op, param, source, m) for m in models[: None if is_list else 1]]
        origins = self._paired(param, source) if is_list else list(source.values())
        self.origins[param.name] = origins
        arrays = [_read(stored) for stored in origins]
        if param.form == "elements" and not self._op.is_update:
            return arrays  # Any dtype may meet any other, and rank 0 is a shape like the rest.
        return [
            _filled(self._op, param, array.item(), model)
            if _is_plain_number(array, param)
            else array
            for array, model in zip(arrays, models, strict=False)
        ]

    def _paired(self, param: Param, source: dict[str, Stored]) -> list[Stored]:
        """By label, never by position: the order within an archive means nothing."""
        left = dict(source)
        paired = []
        for label, leader in zip(self.labels, self.origins[self._leader.name], strict=True):
            found = _names.match(label, left, param.name)
            if found is None:
                raise CommandError(
                    f'{param.name}: has no tensor "{label}" to go with {leader}; '
                    f"it has {_names.listing(source)}"
                )
            paired.append(left.pop(found))
        if left:
            raise CommandError(
                f"{param.name}: {self._leader.name} has no tensor to go with {_names.listing(left)}"
            )
        return paired


def _read(stored: Stored) -> Array:
    array = stored.file.read(stored.name)
    if array.dtype.kind not in "biufc" and array.dtype.name not in _native.DTYPES:
        raise CommandError(f"{stored}: expected a dtype of numbers, given {array.dtype}")
    return array


def _is_plain_number(array: Array, param: Param) -> bool:
    """Whether this is what NumPy stores for a Python number, as in np.savez(file, lr=0.1)."""
    return array.ndim == 0 and array.dtype.name in ("float64", "int64") and not param.writes


def _attribute(param: Param, source: Source) -> Any:
    if isinstance(source, dict):
        (stored,) = source.values()
        array = _read(stored)
        if param.kind in ("int_array", "bool_array", "scalar_list"):
            return array.ravel().tolist()
        if array.size != 1:
            raise CommandError(
                f"{param.name}: expected 1 number, given shape {list(array.shape)} in {stored}"
            )
        source = array.item()
    if param.kind != "bool":
        return source
    if source not in (0, 1):
        raise CommandError(f"{param.name}: expected true or false, given {source}")
    return bool(source)


def _dtype_for(param: Param, number: float, model: str) -> str:
    floats = [name for name in param.dtypes if "float" in name]
    is_whole = isinstance(number, int) or (abs(number) <= 2**53 and number.is_integer())
    if "int64" in param.dtypes and is_whole:
        return "int64"
    if param.dtypes and not floats:
        return "bool" if "bool" in param.dtypes else param.dtypes[0]
    if not floats and "float" not in model:
        # If the library refuses the model's dtype, it says so better than we could.
        return "int64" if isinstance(number, int) else "float64"
    if param.form != "elements" and model != "float64" and "float32" in floats:
        return "float32"
    return model if model in floats or not floats else floats[0]


def _element(op: Operator, number: float, dtype: str) -> Array:
    with np.errstate(over="ignore"):
        value = np.array(float(number)).astype(dtype)
    stored = float(value)
    if (stored == 0) != (number == 0) or math.isinf(stored) != math.isinf(number):
        raise ValueError(f"{number:g} would become {stored:g} in {dtype}")
    # Such an optimizer has a decay rate for each element, and with 1 it would never forget.
    is_elementwise = op.family == "optimizers" and all(p.form == "elements" for p in op.inputs)
    if is_elementwise and stored == 1 > number:
        raise ValueError(f"{number} would become 1 in {dtype}")
    return value


def _filled(op: Operator, param: Param, number: float, model: Array) -> Any:
    """A tensor of one value, made to suit `model`; or the number, where `opsnn.ops` takes one."""
    model = model.real
    if param.form != "elements" and not param.writes and "float" in model.dtype.name:
        return int(number) if isinstance(number, bool) else number
    dtype = _dtype_for(param, number, model.dtype.name)
    is_state = op.family == "optimizers" and param.writes and param is not op.params[0]
    if is_state and op.mixed_dtypes and dtype == "float16":
        dtype = "float32"  # The squares of gradients do not fit float16.
    try:
        if param.form == "elements" and "float" in dtype:
            value = _element(op, number, dtype)
        else:
            value = np.array(_native.coefficient(number, dtype), dtype)
    except ValueError as error:
        raise CommandError(f"{param.name}: {error}") from None
    shape = model.shape if param.form == "elements" else ()
    return np.full(shape, value) if param.writes else np.broadcast_to(value, shape)
