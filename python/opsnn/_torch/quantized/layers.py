"""The quantised layers. A float layer becomes one in place, so its hooks and holders stay."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from opsnn._torch.quantized import checkpoints, operators
from opsnn._torch.quantized.matrix import Matrix
from opsnn._torch.quantized.weight import Weight, refuse_write


class Quantized(nn.Module):
    """Comes just before the float class among the bases, so a subclass keeps its own methods."""

    is_transposed = False  # Whether the float weight was [inputs, outputs].
    float_class: type[nn.Module]
    weight_data: Tensor
    weight_sizes: tuple[int, int, int]
    weight_dtype: torch.dtype

    @property
    def matrix(self) -> Matrix:
        # Found by `__getattr__`, the buffer would cost each compiled call more guards.
        data: Any = self._buffers["weight_data"]
        return Matrix(data, *self.weight_sizes)

    @property
    def weight(self) -> Any:
        if not torch.compiler.is_compiling():
            return Weight(self.matrix, self.weight_dtype, self.is_transposed)
        # The graph drops this if only its dtype is asked, and products.py if it is multiplied by.
        values = operators.dequantized(self.matrix, self.weight_dtype)
        return values.t() if self.is_transposed else values

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in checkpoints.NAMES:
            super().__setattr__(name, value)
            return
        is_tie = isinstance(value, Weight) and value.is_transposed == self.is_transposed
        if not is_tie or value.shape != self.weight.shape:
            refuse_write()
        self.weight_data, self.weight_sizes = value.matrix.data, value.matrix[1:]

    def extra_repr(self) -> str:
        return ", ".join(filter(None, [super().extra_repr(), f"weight=int{self.matrix.bits}"]))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _blank, (self.float_class,), self.__getstate__()  # type: ignore[no-untyped-call]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """The bytes follow a move, but not `module.type(dtype)`, which casts integers too."""
        data = self.weight_data
        self.weight_dtype = fn(data.new_empty(0, dtype=self.weight_dtype)).dtype
        probe = fn(data.new_empty(0))

        def applied(tensor: Tensor) -> Tensor:
            is_cast = tensor is data and probe.dtype != data.dtype
            return data.to(probe.device) if is_cast else fn(tensor)

        return super()._apply(applied, recurse)  # type: ignore[no-untyped-call]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination.update(checkpoints.entries(self.matrix, prefix))
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, given: Any, prefix: str, metadata: Any, *rest: Any) -> None:
        _, missing, unexpected, _ = rest
        super()._load_from_state_dict(given, prefix, metadata, *rest)  # Its hooks check `given`.
        keys = [prefix + name for name in checkpoints.NAMES]
        unexpected[:] = [key for key in unexpected if key not in keys]
        missing += [key for key in keys if key not in given]
        if (data := given.get(keys[0])) is None:
            return
        if metadata.get("assign_to_params_buffers"):
            is_plain = data.is_contiguous() and data.storage_offset() == 0
            self.weight_data = data if is_plain else data.clone()
        else:
            self.weight_data.copy_(data)


class _Linear(Quantized, nn.Linear):  # type: ignore[override]
    def forward(self, input: Tensor) -> Any:
        return operators.linear(input, self.matrix, self.bias)


class _Embedding(Quantized, nn.Embedding):  # type: ignore[override]
    def forward(self, input: Tensor) -> Any:
        return operators.embedding(input, self.matrix, self.weight_dtype)


class _Conv1D(Quantized):
    """The linear layer of transformers' GPT-2."""

    is_transposed = True
    bias: Tensor

    def forward(self, x: Tensor) -> Any:
        return operators.linear(x, self.matrix, self.bias)

    def __repr__(self) -> str:
        return nn.Module.__repr__(self)


def plain_class(kind: type[nn.Module]) -> type[nn.Module] | None:
    """nn.Linear, nn.Embedding or Conv1D, if this is one of them or a subclass."""
    for base in kind.__mro__:
        is_conv1d = base.__name__ == "Conv1D" and base.__module__.startswith("transformers.")
        if is_conv1d or base in (nn.Linear, nn.Embedding):
            return base
    return None


def convert(layer: Any, matrix: Matrix) -> None:
    """The layer works after each of these steps."""
    layer.register_buffer("weight_data", matrix.data, persistent=False)
    vars(layer).update(weight_sizes=matrix[1:], weight_dtype=layer.weight.dtype)
    layer.__class__ = _quantized_class(layer.__class__)
    del layer._parameters["weight"]


@functools.cache
def _quantized_class(kind: Any) -> type[Quantized]:
    plain = plain_class(kind)
    ours = _Linear if plain is nn.Linear else _Embedding if plain is nn.Embedding else _Conv1D
    bases: tuple[type, ...] = (ours, kind) if kind is plain or ours is _Conv1D else (kind, ours)
    return type(f"Quantized{kind.__name__}", bases, {"float_class": kind, "__module__": __name__})


def _blank(kind: Any) -> Quantized:
    """Pickles name this function."""
    return object.__new__(_quantized_class(kind))
