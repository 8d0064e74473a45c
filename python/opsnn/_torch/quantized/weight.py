"""What a quantised layer's `.weight` gives to eager code."""

from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from opsnn._torch.quantized import operators
from opsnn._torch.quantized.matrix import Matrix

aten = torch.ops.aten

_WRITERS = (Tensor.__setitem__, Tensor.data.__set__)  # type: ignore[attr-defined]
_MEMORY_READERS = (Tensor.numpy, Tensor.tolist, Tensor.__array__)


def refuse_write() -> NoReturn:
    raise RuntimeError("opsnn: a quantised weight cannot be changed; change it before quantising")


class Weight(Tensor):
    """A read-only float matrix that takes no memory, so asking its dtype or shape is free.

    F.linear runs on its codes, and any other operator on a float copy. Torch's own layers keep a
    subclass out of their fused paths, and so call the quantised layers.
    """

    matrix: Matrix
    is_transposed: bool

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

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.floats().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.floats()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _WRITERS and isinstance(args[0], Weight):
            refuse_write()
        if func in _MEMORY_READERS:
            return func(args[0].floats(), *args[1:], **kwargs)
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
        if func in (aten.detach.default, aten.alias.default, aten.t.default):
            weight = args[0]
            turned = weight.is_transposed != (func is aten.t.default)
            return Weight(weight.matrix, weight.dtype, turned)
        for k, argument in enumerate(func._schema.arguments):
            value = args[k] if k < len(args) else kwargs.get(argument.name)
            if argument.is_write and any(isinstance(each, Weight) for each in tree_leaves(value)):
                refuse_write()
        args, kwargs = tree_map_only(Weight, Weight.floats, (args, kwargs))
        return func(*args, **kwargs)
