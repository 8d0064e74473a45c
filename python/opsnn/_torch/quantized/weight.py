"""What a quantised layer's `.weight` gives to eager code."""

from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map_only

from opsnn._torch.quantized import operators
from opsnn._torch.quantized.matrix import Matrix

aten = torch.ops.aten

_WRITERS = (Tensor.__setitem__, Tensor.data.__set__)  # type: ignore[attr-defined]
_MEMORY_READERS = (Tensor.tolist, Tensor.__format__, Tensor.__dlpack__)
_ARRAY_MAKERS = (Tensor.numpy, Tensor.__array__)


def refuse_write() -> NoReturn:
    raise RuntimeError("opsnn: a quantised weight cannot be changed; change it before quantising")


def refuse_traced_writes(captured: GraphModule) -> None:
    """Dynamo traces `.weight` as a plain copy, whose views and `.data` share its storage."""
    graphs = (each.graph for each in captured.modules() if isinstance(each, GraphModule))
    traced: list[tuple[Node, Any]] = [
        (node, node.meta.get("example_value")) for graph in graphs for node in graph.nodes
    ]
    copies = {
        each.untyped_storage() for node, each in traced if node.target is operators.dequantize
    }
    for _, each in traced if copies else ():
        is_dense = isinstance(each, FakeTensor) and each.layout == torch.strided
        if (
            is_dense
            and not each.is_inference()
            and each._version
            and each.untyped_storage() in copies
        ):
            refuse_write()


class _ReadOnly(Tensor):
    """Stands for floats that are only a copy, so it refuses a write, which would be lost."""

    def floats(self) -> Any:
        raise NotImplementedError

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.floats().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.floats().clone()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _WRITERS and isinstance(args[0], _ReadOnly):
            refuse_write()
        if func in _MEMORY_READERS:
            return func(args[0].floats(), *args[1:], **kwargs)
        if func in _ARRAY_MAKERS:
            array = func(args[0].floats(), *args[1:], **kwargs)
            array.flags.writeable = False
            return array
        if func is F.linear:
            given = dict(zip(("input", "weight", "bias"), args, strict=False)) | kwargs
            x, weight, bias = given["input"], given["weight"], given.get("bias")
            is_layer = isinstance(weight, Weight) and not weight.is_transposed
            if is_layer and type(x) is Tensor and (bias is None or bias.shape == weight.shape[:1]):
                return operators.linear(x, weight.matrix, bias)
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.is_view and isinstance(args[0], _ReadOnly):
            return _viewed(func, *args, **kwargs)
        for k, argument in enumerate(func._schema.arguments):
            value = args[k] if k < len(args) else kwargs.get(argument.name)
            if argument.is_write and any(isinstance(v, _ReadOnly) for v in tree_leaves(value)):
                refuse_write()
        args, kwargs = _floats_of((args, kwargs))
        return func(*args, **kwargs)


class Weight(_ReadOnly):
    """A read-only float matrix that takes no memory, so asking its dtype or shape is free.

    F.linear runs on its codes, and any other operator on a float copy. Torch's own layers keep a
    subclass out of their fused paths, and so call the quantised layers.
    """

    matrix: Matrix
    is_transposed: bool
    _is_param = True  # Transformers' tie_weights() asks for it by get_parameter().

    def __new__(cls, matrix: Matrix, dtype: torch.dtype, is_transposed: bool) -> "Weight":
        order = -1 if is_transposed else 1
        shape, strides = (matrix.rows, matrix.columns)[::order], (matrix.columns, 1)[::order]
        device = matrix.data.device
        weight = Tensor._make_wrapper_subclass(cls, shape, strides, dtype=dtype, device=device)
        weight.matrix, weight.is_transposed = matrix, is_transposed
        return weight

    def floats(self) -> Any:
        values = operators.dequantized(self.matrix, self.dtype)
        return values.t() if self.is_transposed else values

    def __repr__(self) -> str:  # type: ignore[override]
        return f"int{self.matrix.bits} weights that stand for\n{self.floats()!r}"


class _View(_ReadOnly):
    """A slice or any other view of a weight."""

    copied: Any

    def __new__(cls, copied: Tensor) -> "_View":
        layout = copied.shape, copied.stride(), copied.storage_offset()
        view = Tensor._make_wrapper_subclass(cls, *layout, dtype=copied.dtype, device=copied.device)
        view.copied = copied
        return view

    def floats(self) -> Any:
        return self.copied

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.copied)


def _floats_of(values: Any) -> Any:
    return tree_map_only(_ReadOnly, lambda each: each.floats(), values)


def _viewed(func: Any, base: _ReadOnly, *args: Any, **kwargs: Any) -> Any:
    # A view is an inference tensor just if its base is one, whatever the mode.
    as_base = torch.inference_mode(base.is_inference())
    if isinstance(base, Weight) and func in (
        aten.detach.default,
        aten.alias.default,
        aten.t.default,
    ):
        with as_base:
            return Weight(base.matrix, base.dtype, base.is_transposed != (func is aten.t.default))
    floats = base.floats()
    results = func(floats, *_floats_of(args), **_floats_of(kwargs))

    def guarded(result: Tensor) -> Tensor:  # `to` and `reshape` may have copied.
        return _View(result) if result.untyped_storage() is floats.untyped_storage() else result

    with as_base:
        return tree_map_only(Tensor, guarded, results)
