"""Calls of our operators on lowered tensors, and the native graph that a list of them makes."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from opsnn import _definitions, _native
from opsnn._definitions import Operator
from opsnn._torch.sizes import Formula, Size, Sizes, Unsupported, formula_of, varies
from opsnn._torch.tensors import DTYPE_CODES, Buffer, Dims, Tensor, row_major
from opsnn.ops._function import REQUIRED, default_of


class Role(enum.IntEnum):
    """As opsnnGraphRole."""

    INPUT, OUTPUT, STATE, CONSTANT, TEMPORARY = range(5)


@dataclasses.dataclass(frozen=True)
class Call:
    op: Operator
    values: tuple[Any, ...]  # One for each parameter.

    def tensors(self) -> Iterator[tuple[Tensor, bool]]:
        """Each with whether its parameter is one that is written."""
        for param, value in zip(self.op.params, self.values, strict=True):
            for member in value if isinstance(value, list) else [value]:
                if isinstance(member, Tensor):
                    yield member, param.writes

    def with_tensors(self, replace: Callable[[Tensor], Any]) -> tuple[Any, ...]:
        def replaced(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(replaced, value))
            return replace(value) if isinstance(value, Tensor) else value

        return tuple(map(replaced, self.values))


class Recorder:
    """What a rule is written with. It raises Unsupported for a call that the library refuses."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self.calls: list[Call] = []

    def __call__(self, name: str, /, *inputs: Any, **named: Any) -> Any:
        """Arguments are as for `opsnn.ops.<name>`, but the outputs that are wanted must be given.

        Returns the first of them.
        """
        op, _, defaults = _operator(name)
        named.update(zip((param.name for param in op.inputs), inputs, strict=False))
        call = Call(op, tuple((defaults | named).values()))
        self._check(call)
        self.calls.append(call)
        return named.get(op.outputs[0].name) if op.outputs else None

    def temporary(self, shape: Sequence[Any], dtype: torch.dtype) -> Tensor:
        return Buffer(dtype, tuple(shape), row_major(shape)).whole

    def like(self, model: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        if not model.is_dense():
            return self.temporary(model.shape, dtype or model.dtype)
        return Buffer(dtype or model.dtype, model.shape, model.strides).whole

    def fill(self, out: Tensor, value: Any) -> Tensor:
        self("InplaceFillScalar", out, value)
        return out

    def copy(self, out: Tensor, source: Tensor) -> Tensor:
        if not out.is_same(source):
            if out.buffer is source.buffer:
                source = self.copy(self.like(source), source)
            self("InplaceCopy", out, source)
        return out

    def _check(self, call: Call) -> None:
        for param, value in zip(call.op.params, call.values, strict=True):
            if param.is_tensor and not isinstance(value, Tensor | list) and value is not None:
                if not (param.output and value is False):
                    raise Unsupported(f"{call.op.name}: {param.name} must be a tensor")
            elif value is REQUIRED:
                raise Unsupported(f"{call.op.name}: {param.name} must be given")
        trial, resolve = _native.Graph(), self.sizes.resolve
        values = {}
        try:
            for number, (tensor, written) in enumerate(call.tensors()):
                code = DTYPE_CODES[tensor.dtype]
                role = Role.STATE if written else Role.INPUT
                trial.add_value(role, code, resolve(tensor.shape), resolve(tensor.strides), 0)
                values[tensor] = _native.GraphValue(number, code)
            trial.add_node(_operator(call.op.name)[1], resolve(call.with_tensors(values.get)))
        except (ValueError, TypeError, RuntimeError) as refusal:
            raise Unsupported(str(refusal).rpartition("node 0, ")[2]) from None


class Tape:
    """Calls in a form from which a native graph is quickly built for any sizes."""

    def __init__(self, calls: Sequence[Call], role_of: Callable[[Buffer], Role]) -> None:
        self.arguments: list[tuple[Buffer, Role]] = []  # What a run is given, in order.
        # A model has thousands of values, but few layouts.
        self._layouts: list[tuple[Dims, Dims, Any]] = []
        self._values: list[tuple[int, Role | None, int, Buffer]] = []
        self._parts: dict[Buffer, int] = {}  # With the argument that each lies within.
        positions: dict[Buffer, int] = {}
        layouts: dict[tuple[Any, ...], int] = {}
        values: dict[tuple[Buffer, int, int], _native.GraphValue] = {}
        self._numbers: dict[Buffer, int] = {}  # Of the value that is each buffer's whole.
        numbers = self._numbers

        def value_of(tensor: Tensor) -> _native.GraphValue:
            buffer, code = tensor.buffer, DTYPE_CODES[tensor.dtype]
            key = tuple(map(formula_of, (*tensor.shape, *tensor.strides, tensor.offset)))
            if (layout := layouts.setdefault(key, len(layouts))) == len(self._layouts):
                self._layouts.append((tensor.shape, tensor.strides, tensor.offset))
            if buffer not in numbers and tensor is not buffer.whole:
                value_of(buffer.whole)
            if buffer not in numbers and buffer.within:
                value_of(buffer.within[0])
            if (buffer, layout, code) not in values:
                values[buffer, layout, code] = _native.GraphValue(len(self._values), code)
                if buffer in numbers:
                    self._values.append((layout, None, code, buffer))
                else:
                    numbers[buffer] = len(self._values)
                    self._values.append((layout, role := role_of(buffer), code, buffer))
                    if role < Role.CONSTANT and buffer.within:
                        self._parts[buffer] = positions[buffer.within[0].buffer]
                    elif role < Role.CONSTANT:
                        positions[buffer] = len(self.arguments)
                        self.arguments.append((buffer, role))
            return values[buffer, layout, code]

        self._nodes = [
            (_operator(call.op.name)[1], call.with_tensors(value_of), varies(call.values))
            for call in calls
        ]

    def build(self, sizes: Sizes, address_of: Callable[[Buffer], int]) -> _native.Graph:
        graph = _native.Graph()
        layouts = sizes.resolve(self._layouts)
        for layout, role, code, buffer in self._values:
            shape, strides, offset = layouts[layout]
            start = buffer.within[1] if buffer.within else 0
            if role is None:
                graph.add_view(self._numbers[buffer], code, shape, strides, offset)
            elif buffer in self._parts:
                graph.add_part(self._parts[buffer], start, code, shape, strides)
            else:
                address = address_of(buffer) + start if role is Role.CONSTANT else 0
                graph.add_value(role, code, shape, strides, address)
        for definition, values, has_sizes in self._nodes:
            graph.add_node(definition, sizes.resolve(values) if has_sizes else values)
        return graph


def outline(calls: Sequence[Call], role_of: Callable[[Buffer], Role]) -> tuple[str, list[Formula]]:
    """Calls make the same graph if they have the same text, and the same numbers for the formulas.

    The text numbers the buffers and symbols, of which each layer has its own.
    """
    sources: dict[Formula, int] = {}
    buffers: dict[Buffer, int] = {}

    def tree(formula: Formula) -> Any:
        if formula in sources:
            return sources[formula]
        return formula.func, [*map(tree, formula.args)] or str(formula)

    def spelt(value: Any) -> Any:
        if isinstance(value, Size):
            for source in value.sizes.sources(value.formula):
                sources.setdefault(source, len(sources))
            return type(value.number), tree(value.formula)
        if isinstance(value, list | tuple):
            return list(map(spelt, value))
        if not isinstance(value, Tensor):
            return value
        buffer, whole, role = value.buffer, value.buffer.whole, role_of(value.buffer)
        layouts = whole.shape, whole.strides, value.shape, value.strides, value.offset
        dtypes = whole.dtype, value.dtype
        source = buffer.slot if role is Role.CONSTANT else None, spelt(buffer.within)
        return buffers.setdefault(buffer, len(buffers)), role, source, dtypes, spelt(layouts)

    return repr([(call.op.name, spelt(call.values)) for call in calls]), list(sources)


@functools.cache
def _operator(name: str) -> tuple[Operator, _native.Definition, dict[str, Any]]:
    op = _definitions.find(name)
    defaults = {p.name: False if p.output and p.optional else default_of(p) for p in op.params}
    return op, _native.Definition(op), defaults
