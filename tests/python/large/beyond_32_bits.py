"""More than 2^31 elements through the engines, in 9 GB. `make large-check` runs these."""

import ml_dtypes
import numpy as np
import pytest
import torch

from opsnn import ops
from opsnn.optim import SGD

COUNT = 2**31 + 37
MARKS = [0, 2**31 - 1, 2**31, COUNT - 1]
ROWS, WIDTH = 2**21 + 1, 1024
BF16 = ml_dtypes.bfloat16


def marked(values=1):
    x = np.zeros(COUNT, BF16)
    x[MARKS] = values
    return x


def nonzero(x):
    flat = x.reshape(-1).view(f"u{x.itemsize}")
    return {int(at): float(x.reshape(-1)[at]) for at in np.flatnonzero(flat)}


def test_sgd_moves_exactly_the_marked_weights():
    param = torch.ones(COUNT, dtype=torch.bfloat16)
    # Pages that are only read cost no memory.
    zeros = np.zeros(COUNT, dtype="int16")
    param.grad = torch.from_numpy(zeros).view(torch.bfloat16)
    param.grad[MARKS] = 1
    optimizer = SGD([param], lr=0.25)
    optimizer.step()
    assert optimizer.last_step.native == 1
    assert param[MARKS].tolist() == [0.75] * 4
    param[MARKS] = 1
    assert torch.aminmax(param.view(torch.int16)) == (0x3F80, 0x3F80)


def test_streaming_and_copies():
    x = marked([1, 2, 3, 4])
    assert nonzero(ops.Mul(x, x)) == dict(zip(MARKS, [1, 4, 9, 16], strict=True))
    assert nonzero(ops.Cast(x[::-1], "uint8")) == {0: 4, 36: 3, 37: 2, COUNT - 1: 1}


def test_reductions():
    x = marked([1, 2, 3, 4])
    assert float(ops.ReduceSum(x)) == 10
    assert int(ops.ArgMax(x, 0)) == COUNT - 1


def test_gather():
    x = marked([1, 2, 3, 4])
    assert ops.IndexSelect(x, 0, np.array([*MARKS, 5])).tolist() == [1, 2, 3, 4, 0]


@pytest.fixture
def matrix():
    """Zeros, but for an element that lies past the first 2^31."""
    x = np.zeros((ROWS, WIDTH), BF16)
    x[-1, 5] = 100
    return x


def test_rows(matrix):
    y = ops.Softmax(matrix, 1, out=matrix)
    assert y[-1, 5] == 1
    assert y[-2].tolist() == y[0].tolist() == [1 / WIDTH] * WIDTH


def test_products(matrix):
    y = ops.Mm(matrix, np.ones((WIDTH, 16), BF16))
    assert nonzero(y) == {(ROWS - 1) * 16 + column: 100 for column in range(16)}


def test_convolution(matrix):
    y = ops.Convolution(matrix.T[None], np.ones((1, WIDTH, 1), BF16))
    assert nonzero(y) == {ROWS - 1: 100}
