"""One call of an operator: converts the arguments, allocates the outputs and runs it.

The extension does all this itself in the common case (python/native/quick_call.cc). What it
declines comes here, to be run or refused.
"""

import json
import math
import numbers
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opsnn import _native
from opsnn._definitions import Kind, Operator, Param
from opsnn.ops import _arrays, _numbers
from opsnn.ops._arrays import CODES, View

# The numbers of opsnnArgumentKind.
KINDS = {kind: number for number, kind in enumerate(typing.get_args(Kind))}
_SEQUENCES = {
    "tensor_list": "arrays",
    "scalar_list": "numbers",
    "int_array": "integers",
    "bool_array": "flags",
}
_TO_BE_INFERRED = View(0, CODES["float32"], (), ())

# An entry for each parameter. None leaves an optional input out, and has an output allocated.
# False leaves an optional output out.
Values = dict[str, Any]


def call(operator: Operator, values: Values) -> Any:
    return _Call(operator, values).run()


def infer(operator: Operator, values: Values) -> dict[str, list[tuple[str, list[int]]]]:
    """The dtype and shape of each tensor of the outputs that a call would allocate."""
    return {
        name: [(_arrays.NAMES[dtype], shape) for dtype, shape in members]
        for name, members in _Call(operator, values).infer().items()
    }


def explain(operator: Operator, values: Values, plan: Mapping[str, int]) -> dict[str, Any]:
    """The report of opsnnExplain. The outputs must be given."""
    prepared = _Call(operator, values)
    text = _native.explain(operator.name, prepared.arguments(), list(plan.items()))
    report: dict[str, Any] = json.loads(text)
    return report


def _is_torch(value: object) -> bool:
    # Whoever holds a tensor has imported torch.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_number(value: object) -> bool:
    if isinstance(value, np.generic):  # The scalars of ml_dtypes are no numbers.Real.
        if value.dtype.name == "bfloat16":
            _arrays.numpy_dtype(CODES["bfloat16"])  # From now on the extension knows them too.
            return True
        return value.dtype.kind in "biuf"
    return isinstance(value, numbers.Real)


def _number(value: Any) -> float:
    """Reads a real number, which may be the one element of an array."""
    if type(value) is float or type(value) is int:
        return value
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    elif _is_torch(value) and math.prod(value.shape) == 1:
        from opsnn.ops import _torch

        value = _torch.item(value)
    if not _is_number(value):
        raise TypeError(f"expected a real number, given {type(value).__name__}")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _shown(value: object) -> str:
    """Printing a tensor would read its memory, which may be gone."""
    return repr(value) if isinstance(value, str) or _is_number(value) else type(value).__name__


def _flag(value: object) -> bool:
    if not _is_number(value) or value not in (0, 1):
        raise TypeError(f"expected True or False, given {_shown(value)}")
    return bool(value)


def _integer(value: object) -> int:
    try:
        number = _number(value)
    except TypeError:
        number = math.nan
    if not isinstance(number, int):
        raise TypeError(f"expected an integer, given {type(value).__name__}")
    if not -(2**63) <= number < 2**63:
        raise ValueError(f"expected a number that fits int64, given {number}")
    return int(number)


def _choice(param: Param, value: object) -> str:
    if isinstance(value, str) and value in param.choices:
        return value
    kind = ValueError if isinstance(value, str) else TypeError
    raise kind(f"expected {' or '.join(param.choices)}, given {_shown(value)}")


class _Call:
    def __init__(self, operator: Operator, values: Values) -> None:
        self._operator = operator
        self._values = dict(values)
        self._converted: dict[str, Any] = {}
        self._alive: list[object] = []  # Whatever holds memory that a view points to.
        self._written_torch: list[Any] = []
        self._has_torch = False
        # A number is kept in a wide tensor, but promotes the outputs like one of this dtype.
        self._unpromoting: dict[Param, int] = {}
        # The parameter whose dtype and array library the others follow.
        self._lead = next((p for p in operator.inputs if p.form == "elements"), None)
        # Flags say which tensors are written, and the lead gives numbers their dtype.
        for param in sorted(
            operator.params, key=lambda p: (not p.kind.startswith("bool"), p is not self._lead)
        ):
            self._converted[param.name] = self._convert(param, values[param.name])

    def run(self) -> Any:
        models = [
            member
            for param in self._operator.params
            if param.is_tensor and self._converted[param.name]
            for member in self._members(param, self._values[param.name])[:1]
            if hasattr(member, "__dlpack__")
        ]
        model = models[0] if models else None
        allocated = self._allocate(in_torch=_is_torch(model))
        self._compute()
        for param in [] if _is_torch(model) else allocated:
            self._values[param.name] = self._each(
                param, self._values[param.name], lambda a, _: _arrays.in_library_of(model, a)
            )
        given = (self._values[param.name] for param in self._operator.outputs)
        results = tuple(None if value is False else value for value in given)
        return results[0] if len(results) == 1 else results or None

    def arguments(self) -> list[tuple[int, object]]:
        return [(KINDS[p.kind], self._converted[p.name]) for p in self._operator.params]

    def infer(self) -> dict[str, list[tuple[int, list[int]]]]:
        params = self._operator.params
        missing = [
            p for p in params if p.is_output and self._values[p.name] is None and self._is_used(p)
        ]
        if not missing:
            return {}
        lists = (self._converted[p.name] for p in self._operator.inputs if p.kind == "tensor_list")
        count = len(next(lists, None) or ())
        for param in missing:
            listed = param.kind == "tensor_list"
            self._converted[param.name] = [_TO_BE_INFERRED] * count if listed else _TO_BE_INFERRED
        wanted = [params.index(param) for param in missing]
        arguments = self.arguments()
        for param, dtype in self._unpromoting.items():
            arguments[params.index(param)] = KINDS[param.kind], View(0, dtype, (), ())
        inferred = _native.infer_outputs(self._operator.name, arguments, wanted)
        return {param.name: members for param, members in zip(missing, inferred, strict=True)}

    def _compute(self) -> None:
        if not self._has_torch:
            _native.run(self._operator.name, self.arguments())
            return
        from opsnn.ops import _torch

        _torch.adopt_thread_count()
        _native.run(self._operator.name, self.arguments())
        _torch.mark_written(self._written_torch)

    def _allocate(self, in_torch: bool) -> list[Param]:
        empty: Callable[[int, list[int]], Any] = _arrays.empty
        if in_torch:
            from opsnn.ops import _torch

            empty = _torch.empty
        allocated = []
        for name, members in self.infer().items():
            param = self._operator.param(name)
            arrays = [empty(dtype, shape) for dtype, shape in members]
            self._values[name] = arrays if param.kind == "tensor_list" else arrays[0]
            self._converted[name] = self._convert(param, self._values[name])
            allocated.append(param)
        return allocated

    def _is_used(self, param: Param) -> bool:
        return self._is_on(param.used_if, param.used_if_element)

    def _is_on(self, name: str | None, element: int | None = None) -> bool:
        """Whether a condition of the definition holds: a parameter is set, or has members."""
        if name is None:
            return True
        value = self._values[name]
        param = self._operator.param(name)
        if value is None or value is False:
            return False
        if element is not None:
            return any(self._members(param, value)[element : element + 1])
        if param.is_tensor or param.kind in _SEQUENCES:
            return bool(self._members(param, value))
        if param.kind == "string":
            return value not in param.choices[:1]
        if param.kind == "dtype" or (param.kind == "scalar" and param.optional):
            return True
        return bool(self._each(param, value, lambda number, _: _number(number) != 0))

    def _convert(self, param: Param, value: Any) -> Any:
        is_pointer = param.kind not in ("double", "int", "bool")
        if value is None and (param.optional or param.is_output) and is_pointer:
            return None
        if value is False and param.optional and param.is_output:
            return None
        if param.kind in ("bool", "bool_array"):
            return self._each(param, value, lambda flag, _: _flag(flag))
        if param.kind in ("int", "int_array"):
            return self._each(param, value, lambda number, _: _integer(number))
        if param.kind == "double":
            return self._each(param, value, lambda number, _: float(_number(number)))
        if param.kind in ("scalar", "scalar_list"):
            return self._each(param, value, lambda number, i: self._store(param, number, i))
        if param.kind == "dtype":
            return self._each(param, value, lambda dtype, _: _arrays.code_of(dtype))
        if param.kind == "string":
            return self._each(param, value, lambda choice, _: _choice(param, choice))
        written = param.writes and self._is_used(param) and self._is_on(param.written_if)
        return self._each(param, value, lambda array, i: self._view(param, array, i, written))

    def _members(self, param: Param, value: Any) -> list[Any]:
        if param.kind not in _SEQUENCES or (param.kind == "int_array" and _is_number(value)):
            return [value]
        if param.kind != "tensor_list" and isinstance(value, range | np.ndarray):
            return list(np.ravel(value)) if len(np.shape(value)) < 2 else [value]
        if not isinstance(value, list | tuple):
            raise TypeError(
                f"{self._operator.name}: {param.name}: expected a list of "
                f"{_SEQUENCES[param.kind]}, given {type(value).__name__}"
            )
        return list(value)

    def _each(self, param: Param, value: Any, convert: Callable[[Any, int], Any]) -> Any:
        """Converts a value, or each member of a list, naming the argument in any complaint."""
        listed = param.kind in _SEQUENCES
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
        if isinstance(array, View) and not array.address:  # To be planned for, and not run.
            return array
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
        view, storage = _torch.view(tensor, written)
        self._alive.append(storage)
        return view

    def _store(self, param: Param, value: Any, position: int) -> View:
        """Puts a number in memory, in the dtype that the parameter wants."""
        number = _number(value)
        lead = None if param.dtypes else self._lead
        leaders = self._members(lead, self._converted[lead.name]) if lead else []
        model = _arrays.NAMES[leaders[position].dtype] if position < len(leaders) else None
        if model is None or model not in self._operator.dtypes:
            model = "float64"  # If the lead is at fault, the library will say so.
        dtype = _numbers.best_dtype(self._operator, param, number, model)
        if self._operator.promotion and param.kind == "tensor" and not param.dtypes:
            self._unpromoting[param] = CODES[model]
        array = _numbers.coefficient(number, dtype)
        self._alive.append(array)
        return _arrays.view_numpy(array, written=False)
