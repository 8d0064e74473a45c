"""One call of an operator: converts the arguments, allocates the outputs and runs it."""

import math
import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from opsnn import _native
from opsnn._definitions import Operator, Param
from opsnn.ops import _arrays
from opsnn.ops._arrays import CODES, View

# The numbers of opsnnArgumentKind.
KINDS = {"tensor": 0, "tensor_list": 1, "scalar": 2, "double": 3, "bool": 4}
_TO_BE_INFERRED = View(0, CODES["float32"], (), ())


def call(operator: Operator, values: dict[str, Any]) -> Any:
    """`values` has an entry for each parameter; None leaves an optional one or an output out."""
    return _Call(operator, values).run()


def _is_torch(value: object) -> bool:
    # Whoever holds a tensor has imported torch.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_number(value: object) -> bool:
    if isinstance(value, np.generic):  # The scalars of ml_dtypes are no numbers.Real.
        return value.dtype.kind in "biuf" or value.dtype.name == "bfloat16"
    return isinstance(value, numbers.Real)


def _number(value: Any) -> float:
    """Reads a real number, which may be the one element of an array."""
    if type(value) is float or type(value) is int:
        return value
    if (isinstance(value, np.ndarray) or _is_torch(value)) and math.prod(value.shape) == 1:
        value = value.item()
    if not _is_number(value):
        raise TypeError(f"expected a real number, given {type(value).__name__}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _flag(value: object) -> bool:
    if not _is_number(value) or value not in (0, 1):
        raise TypeError(f"expected True or False, given {value!r}")
    return bool(value)


class _Call:
    def __init__(self, operator: Operator, values: dict[str, Any]) -> None:
        self._operator = operator
        self._values = values
        self._converted: dict[str, Any] = {}
        self._alive: list[object] = []  # Whatever holds memory that a view points to.
        self._written_torch: list[Any] = []
        self._has_torch = False
        # The parameter whose dtype and array library the others follow.
        self._lead = next(p for p in operator.params if p.form == "elements" and p.reads)

    def run(self) -> Any:
        params = self._operator.params
        # Flags say which tensors are written, and the lead gives numbers their dtype.
        for param in sorted(params, key=lambda p: (p.kind != "bool", p is not self._lead)):
            self._converted[param.name] = self._convert(param, self._values[param.name])
        outputs = self._operator.outputs
        missing = [p for p in outputs if self._values[p.name] is None and self._is_on(p.used_if)]
        model = self._members(self._lead, self._values[self._lead.name])[:1]
        if missing:
            self._allocate(missing, in_torch=any(map(_is_torch, model)))

        self._compute()

        if missing and not _is_torch(model[0]):
            for param in missing:
                self._values[param.name] = self._each(
                    param,
                    self._values[param.name],
                    lambda array, _: _arrays.in_library_of(model[0], array),
                )
        results = tuple(self._values[param.name] for param in outputs)
        return results[0] if len(results) == 1 else results or None

    def _compute(self) -> None:
        if not self._has_torch:
            _native.run(self._operator.name, self._arguments())
            return
        from opsnn.ops import _torch

        _torch.adopt_thread_count()
        _native.run(self._operator.name, self._arguments())
        _torch.mark_written(self._written_torch)

    def _arguments(self) -> list[tuple[int, object]]:
        return [(KINDS[p.kind], self._converted[p.name]) for p in self._operator.params]

    def _allocate(self, missing: list[Param], in_torch: bool) -> None:
        count = len(self._members(self._lead, self._values[self._lead.name]))
        for param in missing:
            listed = param.kind == "tensor_list"
            self._converted[param.name] = [_TO_BE_INFERRED] * count if listed else _TO_BE_INFERRED
        names = [param.name for param in self._operator.params]
        wanted = [names.index(param.name) for param in missing]
        inferred = _native.infer_outputs(self._operator.name, self._arguments(), wanted)
        empty: Callable[[int, list[int]], Any] = _arrays.empty
        if in_torch:
            from opsnn.ops import _torch

            empty = _torch.empty
        for param, members in zip(missing, inferred, strict=True):
            arrays = [empty(dtype, shape) for dtype, shape in members]
            self._values[param.name] = arrays if param.kind == "tensor_list" else arrays[0]
            self._converted[param.name] = self._convert(param, self._values[param.name])

    def _is_on(self, name: str | None) -> bool:
        """Whether a condition of the definition holds: a parameter is set, or has tensors."""
        if name is None:
            return True
        value = self._values[name]
        param = next(param for param in self._operator.params if param.name == name)
        if value is None or param.is_tensor:
            return value is not None and bool(self._members(param, value))
        return bool(self._each(param, value, lambda number, _: _number(number) != 0))

    def _convert(self, param: Param, value: Any) -> Any:
        if value is None and (param.optional or param.is_output) and param.kind != "double":
            return None
        if param.kind == "bool":
            return self._each(param, value, lambda flag, _: _flag(flag))
        if param.kind == "double":
            return self._each(param, value, lambda number, _: float(_number(number)))
        if param.kind == "scalar":
            return self._each(param, value, lambda number, i: self._store(param, number, i))
        written = param.writes and self._is_on(param.used_if) and self._is_on(param.written_if)
        return self._each(param, value, lambda array, i: self._view(param, array, i, written))

    def _members(self, param: Param, value: Any) -> list[Any]:
        if param.kind != "tensor_list":
            return [value]
        if not isinstance(value, list | tuple):
            raise TypeError(
                f"{self._operator.name}: {param.name}: expected a list of arrays, "
                f"given {type(value).__name__}"
            )
        return list(value)

    def _each(self, param: Param, value: Any, convert: Callable[[Any, int], Any]) -> Any:
        """Converts a value, or each member of a list, naming the argument in any complaint."""
        listed = param.kind == "tensor_list"
        converted = []
        for position, member in enumerate(self._members(param, value)):
            try:
                converted.append(convert(member, position))
            except (TypeError, ValueError, OverflowError) as error:
                name = f"{param.name}[{position}]" if listed else param.name
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"{self._operator.name}: {name}: {error}") from None
        return converted if listed else converted[0]

    def _view(self, param: Param, array: Any, position: int, written: bool) -> View:
        # Another thread may empty the caller's list while this one computes.
        self._alive.append(array)
        if isinstance(array, np.ndarray):
            return _arrays.view_numpy(array, written)
        if _is_torch(array):
            return self._view_torch(array, written)
        if _is_number(array) and param.form != "elements" and not written:
            return self._store(param, array, position)
        if not hasattr(array, "__dlpack__"):
            raise TypeError(
                f"expected a NumPy, torch or DLPack array, given {type(array).__name__}"
            )
        self._alive.append(_arrays.export_dlpack(array))
        return _arrays.view_dlpack(self._alive[-1], written)

    def _view_torch(self, tensor: Any, written: bool) -> View:
        import opsnn.ops._torch as _torch

        self._has_torch = True
        if written:
            self._written_torch.append(tensor)
        return _torch.view(tensor, written)

    def _store(self, param: Param, value: Any, position: int) -> View:
        """Puts a number in memory, in the dtype that the parameter wants."""
        number = _number(value)
        if param.dtypes:
            whole = ("int64",) if isinstance(number, int) else ()
            best = (*whole, "float64", "float32", *param.dtypes)
            dtype = CODES[next(name for name in best if name in param.dtypes)]
        else:
            leaders = self._members(self._lead, self._converted[self._lead.name])
            dtype = leaders[position].dtype if position < len(leaders) else CODES["float64"]
            if _arrays.NAMES[dtype] not in self._operator.dtypes:
                dtype = CODES["float64"]  # The library will refuse the lead, which is the cause.
        array = _arrays.from_number(number, dtype)
        _arrays.check_rounding(number, array)
        self._alive.append(array)
        return _arrays.view_numpy(array, written=False)
