"""Plug-ins' operators as torch custom operators: their shapes, gradients and lowering."""

import functools
import re
import threading
from collections.abc import Sequence
from typing import Any

import torch

from opsnn import _backward, _native
from opsnn._definitions import Operator, Param
from opsnn._torch import lowering
from opsnn.ops import _function

_LIBRARY = torch.library.Library("opsnn", "FRAGMENT")
_defined: dict[str, Any] = {}
_defining = threading.RLock()


def define(op: Operator) -> Any:
    """Returns `torch.ops.opsnn.<name>.default`. `op` is a plug-in's, or the backward of one."""
    with _defining:
        if op.name not in _defined:
            _defined[op.name] = _define(op)
        return _defined[op.name]


def _inputs(op: Operator) -> list[Param]:
    """A built-in backward's other parameters keep their defaults."""
    kinds = ("tensor", *_backward.NUMBER_KINDS)
    return [param for param in op.inputs if param.kind in kinds and not param.optional]


def _define(op: Operator) -> Any:
    inputs, direct = _inputs(op), _function.make(op)
    names, keywords = [p.name for p in inputs], [*map(_function.python_name, inputs)]
    taken = (f"{'Tensor' if p.is_tensor else 'float'} {_function.python_name(p)}" for p in inputs)
    _LIBRARY.define(
        f"{op.name}({', '.join(taken)}) -> ({', '.join(['Tensor'] * len(op.outputs))})",
        tags=[torch.Tag.pt2_compliant_tag],
    )
    overload = getattr(torch.ops.opsnn, op.name).default

    def kernel(*values: Any) -> Any:
        with torch.no_grad():
            return direct(**dict(zip(keywords, values, strict=True)))

    def fake(*values: Any) -> Any:
        given = dict(zip(names, values, strict=True))
        model = next(value for value in values if isinstance(value, torch.Tensor))
        results = tuple(map(model.new_empty, _output_shapes(op, given)))
        return results if len(results) > 1 else results[0]

    @lowering.rule(overload)
    def lower(g: Any, out: Any, *values: Any) -> None:
        results = zip(op.outputs, out if isinstance(out, list) else [out], strict=True)
        g(op.name, **dict(zip(names, values, strict=True)), **{p.name: x for p, x in results})

    _LIBRARY.impl(op.name, kernel, "CPU")
    torch.library.register_fake(overload, fake, lib=_LIBRARY)
    gradient = _Gradient(op)
    torch.library.register_autograd(
        overload, gradient.backward, setup_context=gradient.save, lib=_LIBRARY
    )
    return overload


def _output_shapes(op: Operator, given: dict[str, Any]) -> Sequence[Sequence[Any]]:
    shapes = {name: x.shape for name, x in given.items() if isinstance(x, torch.Tensor)}
    is_static = all(isinstance(size, int) for shape in shapes.values() for size in shape)
    if not is_static and (symbolic := _stated_shapes(op, shapes)) is not None:
        return symbolic
    # The library needs numbers, and asking for them ties the compiled code to these sizes.
    values = {param.name: _function.default_of(param) for param in op.params} | given
    for name, shape in shapes.items():
        dtype = str(given[name].dtype).removeprefix("torch.")
        values[name] = _native.WithoutData([int(size) for size in shape], dtype)
    inferred = _native.infer(op, values)
    return [inferred[param.name][0][1] for param in op.outputs]


def _stated_shapes(op: Operator, shapes: dict[str, Any]) -> list[Sequence[Any]] | None:
    """The outputs' shapes in terms of the inputs' sizes, if the definition has them all."""
    if op.shapes is None:
        is_elementwise = op.plugin or op.engine == "stream"
        return [next(iter(shapes.values()))] * len(op.outputs) if is_elementwise else None
    patterns = {
        name: re.findall(r"[\w.]+", sizes)
        for name, sizes in re.findall(r"(\w+)\s*\[(.*?)\]", op.shapes, re.DOTALL)
    }
    if any(param.name not in patterns for param in op.outputs):
        return None
    bound: dict[str, Sequence[Any]] = {}
    for name, shape in shapes.items():
        pattern, axis = patterns.get(name, ["..."]), 0
        spare = len(shape) - len(pattern) + 1
        if spare < 0 or (spare != 1 and "..." not in pattern):
            return None
        for size in patterns.get(name, ()):
            count = spare if size == "..." else 1
            bound.setdefault(size, shape[axis : axis + count])
            axis += count
    return [
        [n for size in patterns[p.name] for n in ([int(size)] if size.isdigit() else bound[size])]
        for p in op.outputs
    ]


class _Gradient:
    def __init__(self, op: Operator) -> None:
        self._op = op
        self._names = [param.name for param in (*_inputs(op), *op.outputs)]

    @functools.cached_property
    def _pairing(self) -> _backward.Backward:
        """Found late, since the backward may come with another plug-in."""
        return _backward.of(self._op)

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        outputs = output if isinstance(output, tuple) else (output,)
        values = dict(zip(self._names, (*inputs, *outputs), strict=True))
        saved = {name: values[name] for name in self._pairing.saved} if self._op.backward else {}
        ctx.names = [name for name, x in saved.items() if isinstance(x, torch.Tensor)]
        ctx.numbers = {name: x for name, x in saved.items() if name not in ctx.names}
        ctx.save_for_backward(*map(saved.get, ctx.names))

    def backward(self, ctx: Any, *incoming: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        pairing = self._pairing
        wanted = dict(zip(self._names, ctx.needs_input_grad, strict=False))
        for name in wanted:
            if wanted[name] and name not in pairing.gradients:
                raise ValueError(
                    f"{self._op.name}: {name}: expected a tensor that needs no gradient, "
                    f"since {pairing.op.name} gives no d{name}"
                )
        given = dict(zip(ctx.names, ctx.saved_tensors, strict=True)) | ctx.numbers
        given.update(zip(pairing.incoming.values(), incoming, strict=True))
        results = define(pairing.op)(*(given.get(p.name, p.default) for p in _inputs(pairing.op)))
        each = results if isinstance(results, tuple) else (results,)
        gradients = dict(zip(pairing.gradients, each, strict=True))
        return tuple(gradients[name] if wanted[name] else None for name in wanted)
