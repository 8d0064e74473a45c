"""Layers made of opsnn.ops calls, with just enough bookkeeping to run their backwards in order.

Torch only holds the memory and makes views of it: every number is computed by opsnn.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opsnn import ops

ALL = [True, True, True]  # The mask that asks a backward for each of its gradients.


class Value:
    """A tensor, and how to pass its gradient on to the values that it was made from."""

    def __init__(
        self,
        data: Tensor,
        inputs: Sequence["Value"] = (),
        backward: Callable[[Tensor], Any] | None = None,
    ) -> None:
        self.data = data
        self.grad: Tensor | None = None
        self._inputs = inputs
        self._backward = backward

    def backward(self, grad: Tensor) -> None:
        self.grad = grad
        for value in reversed(self._history({})):
            if value._backward is None or value.grad is None:
                continue
            found = value._backward(value.grad)
            parts = found if isinstance(found, tuple) else (found,)
            for source, part in zip(value._inputs, parts, strict=False):
                source.grad = part if source.grad is None else ops.Add(source.grad, part)

    def _history(self, seen: dict["Value", None]) -> dict["Value", None]:
        """Every value that this one depends on, each after its own inputs."""
        if self not in seen:
            for source in self._inputs:
                source._history(seen)
            seen[self] = None
        return seen


def _reshaped(x: Tensor, *shape: int) -> Tensor:
    return (x if x.is_contiguous() else ops.Permute(x, list(range(x.dim())))).view(shape)


def _summed_to(grad: Tensor, like: Tensor) -> Tensor:
    """Undoes broadcasting."""
    shape = [1] * (grad.dim() - like.dim()) + list(like.shape)
    axes = [axis for axis, size in enumerate(shape) if size != grad.shape[axis]]
    return _reshaped(ops.ReduceSum(grad, axes, True), *like.shape) if axes else grad


def reshape(x: Value, *shape: int) -> Value:
    return Value(_reshaped(x.data, *shape), [x], lambda dy: _reshaped(dy, *x.data.shape))


def transpose(x: Value, a: int, b: int) -> Value:
    return Value(x.data.transpose(a, b), [x], lambda dy: dy.transpose(a, b))


def narrow(x: Value, start: int, length: int) -> Value:
    """Along the last axis."""
    rest = x.data.shape[-1] - start - length
    return Value(
        x.data.narrow(-1, start, length), [x], lambda dy: ops.ConstantPadNd(dy, [start, rest], 0)
    )


def add(x: Value, y: Value, alpha: float = 1) -> Value:
    def backward(dz: Tensor) -> Any:
        return _summed_to(dz, x.data), _summed_to(dz if alpha == 1 else ops.Muls(dz, alpha), y.data)

    return Value(ops.Add(x.data, y.data, alpha), [x, y], backward)


def mul(x: Value, y: Value) -> Value:
    return Value(
        ops.Mul(x.data, y.data), [x, y], lambda dz: (ops.Mul(dz, y.data), ops.Mul(dz, x.data))
    )


def matmul(a: Value, b: Value) -> Value:
    def backward(dy: Tensor) -> Any:
        da, db = ops.Matmul(dy, b.data.mT), ops.Matmul(a.data.mT, dy)
        return _summed_to(da, a.data), _summed_to(db, b.data)

    return Value(ops.Matmul(a.data, b.data), [a, b], backward)


def embedding(table: Value, indices: Tensor) -> Value:
    rows = len(table.data)
    return Value(
        ops.Embedding(table.data, indices),
        [table],
        lambda dy: ops.EmbeddingDenseBackward(dy, indices, rows, -1, False),
    )


def relu(x: Value) -> Value:
    return Value(ops.Relu(x.data), [x], lambda dy: ops.ThresholdBackward(dy, x.data, 0))


def gelu(x: Value) -> Value:
    return Value(ops.GeluV2(x.data, 1), [x], lambda dy: ops.GeluBackwardV2(dy, x.data, "tanh"))


def silu(x: Value) -> Value:
    return Value(ops.Silu(x.data), [x], lambda dy: ops.SiluBackward(dy, x.data))


def softmax(x: Value) -> Value:
    y = ops.Softmax(x.data, -1)
    return Value(y, [x], lambda dy: ops.SoftmaxBackward(dy, y, -1))


def rotate(x: Value, cos: Tensor, sin: Tensor) -> Value:
    return Value(
        ops.RotaryPositionEmbedding(x.data, cos, sin),
        [x],
        lambda dy: ops.RotaryPositionEmbeddingGrad(dy, cos, sin),
    )


def layer_norm(x: Value, weight: Value, bias: Value) -> Value:
    shape = list(weight.data.shape)
    y, mean, rstd = ops.LayerNorm(x.data, shape, weight.data, bias.data, 1e-5)
    return Value(
        y,
        [x, weight, bias],
        lambda dy: ops.LayerNormBackward(
            dy, x.data, shape, mean, rstd, weight.data, bias.data, ALL
        ),
    )


def rms_norm(x: Value, gamma: Value) -> Value:
    y, rstd = ops.RmsNorm(x.data, gamma.data, 1e-6)
    return Value(y, [x, gamma], lambda dy: ops.RmsNormGrad(dy, x.data, rstd, gamma.data))


def batch_norm(
    x: Value, weight: Value, bias: Value, running: Sequence[Tensor], training: bool
) -> Value:
    y, mean, var = ops.BatchNorm(x.data, weight.data, bias.data, *running, training, 0.1, 1e-5)
    return Value(
        y,
        [x, weight, bias],
        lambda dy: ops.BatchNormBackward(
            dy, x.data, weight.data, *running, mean, var, training, 1e-5, ALL
        ),
    )


def convolution(x: Value, w: Value, stride: int) -> Value:
    geometry = [stride] * 2, [w.data.shape[-1] // 2] * 2, [1, 1], False, [0, 0], 1
    return Value(
        ops.Convolution(x.data, w.data, None, *geometry),
        [x, w],
        lambda dy: ops.ConvolutionBackward(
            dy, x.data, w.data, None, *geometry, [True, True, False]
        ),
    )


def max_pool(x: Value) -> Value:
    window = [3, 3], [2, 2], [1, 1], [1, 1], False
    y, indices = ops.MaxPool2dWithIndices(x.data, *window)
    return Value(y, [x], lambda dy: ops.MaxPool2dWithIndicesBackward(dy, x.data, indices, *window))


def average_pool(x: Value) -> Value:
    y = ops.AdaptiveAvgPool2d(x.data, [1, 1])
    return Value(y, [x], lambda dy: ops.AdaptiveAvgPool2dBackward(dy, x.data))


def causal_attention(q: Value, k: Value, v: Value) -> Value:
    """Each is [..., position, feature]."""
    length, features = q.data.shape[-2:]
    mask = torch.empty(length, length, dtype=q.data.dtype)
    ops.InplaceFillScalar(mask, -torch.inf)
    ops.InplaceTriu(mask, 1)
    return matmul(softmax(add(Value(mask), matmul(q, transpose(k, -1, -2)), features**-0.5)), v)
