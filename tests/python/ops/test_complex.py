"""Operators on complex tensors, against PyTorch in complex128."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opsnn import _definitions, ops

MASK = torch.arange(24).view(3, 8) % 3 == 0
INDEX = torch.tensor([2, 0, 2])
GRID = torch.arange(24).view(3, 8) * 5 % 3


def in_place(name, *rest):
    return lambda x, y: (getattr(ops, name)(x, *(y if r is ... else r for r in rest)), x)[1]


# Ours and PyTorch's, of two complex [3, 8] tensors.
CALLS = {
    "Add": (lambda x, y: ops.Add(x, y[0], 2), lambda x, y: x + 2 * y[0]),
    "Add real": (lambda x, y: ops.Add(x.real, y), lambda x, y: x.real + y),
    "Adds": (lambda x, y: ops.Adds(x.imag, 2 - 1j), lambda x, y: x.imag + (2 - 1j)),
    "Sub": (lambda x, y: ops.Sub(x, y, 1 + 2j), lambda x, y: x - (1 + 2j) * y),
    "Subs": (lambda x, y: ops.Subs(x, 3), lambda x, y: x - 3),
    "Rsubs": (lambda x, y: ops.Rsubs(x, 1j, 2j), lambda x, y: 1j - 2j * x),
    "Mul": (ops.Mul, torch.mul),
    "Mul row": (lambda x, y: ops.Mul(y[1], x), lambda x, y: y[1] * x),
    "Mul real": (lambda x, y: ops.Mul(x.real, y), lambda x, y: x.real * y),
    "Muls": (lambda x, y: ops.Muls(x, np.complex64(2j)), lambda x, y: x * 2j),
    "Muls real": (lambda x, y: ops.Muls(x, 0.5), lambda x, y: x * 0.5),
    "InplaceMul": (in_place("InplaceMul", ...), torch.mul),
    "Div": (ops.Div, torch.div),
    "Div real": (lambda x, y: ops.Div(x, y.real), lambda x, y: x / y.real),
    "Divs": (lambda x, y: ops.Divs(x.real, 1 + 1j), lambda x, y: x.real / (1 + 1j)),
    "Addcmul": (lambda x, y: ops.Addcmul(x, y, y[0], 2j), lambda x, y: x + 2j * y * y[0]),
    "Addcdiv": (lambda x, y: ops.Addcdiv(x, x.real, y), lambda x, y: x + x.real / y),
    "Neg": (lambda x, y: ops.Neg(x), lambda x, y: -x),
    "Reciprocal": (lambda x, y: ops.Reciprocal(x), lambda x, y: 1 / x),
    "Abs": (lambda x, y: ops.Abs(x), lambda x, y: x.abs()),
    "AngleV2": (lambda x, y: ops.AngleV2(x), lambda x, y: x.angle()),
    "Sign": (lambda x, y: ops.Sign(x * MASK), lambda x, y: (x * MASK).sgn()),
    "Exp": (lambda x, y: ops.Exp(x), lambda x, y: x.exp()),
    "EqTensor": (lambda x, y: ops.EqTensor(x, x.where(MASK, x.real)), lambda x, y: MASK),
    "NeScalar": (lambda x, y: ops.NeScalar(x.where(MASK, 1j), 1j), lambda x, y: MASK),
    "SWhere": (lambda x, y: ops.SWhere(MASK, x, y.real), lambda x, y: x.where(MASK, y.real)),
    "InplaceFillScalar": (in_place("InplaceFillScalar", 2j), lambda x, y: x.fill_(2j)),
    "InplaceOne": (in_place("InplaceOne"), lambda x, y: x.fill_(1)),
    "IndexAdd": (
        lambda x, y: ops.IndexAdd(x, 0, INDEX, y, 2),
        lambda x, y: x.index_add(0, INDEX, y, alpha=2),
    ),
    "InplaceZero": (in_place("InplaceZero"), lambda x, y: x.zero_()),
    "InplaceMaskedFillScalar": (
        in_place("InplaceMaskedFillScalar", MASK, 3),
        lambda x, y: x.masked_fill(MASK, 3),
    ),
    "InplaceCopy": (in_place("InplaceCopy", ...), lambda x, y: y),
    "ReduceSum": (lambda x, y: ops.ReduceSum(x, 1), lambda x, y: x.sum(1)),
    "Mean": (lambda x, y: ops.Mean(x), lambda x, y: x.mean()),
    "Cumsum": (lambda x, y: ops.Cumsum(x, 0), lambda x, y: x.cumsum(0)),
    "Trace": (lambda x, y: ops.Trace(x), lambda x, y: x.trace()),
    "Cat": (lambda x, y: ops.Cat([x, y], 1), lambda x, y: torch.cat([x, y], 1)),
    "Stack": (lambda x, y: ops.Stack([x, y.real]), lambda x, y: torch.stack([x, y.real])),
    "Permute": (lambda x, y: ops.Permute(x, [1, 0]), lambda x, y: x.T),
    "Roll": (lambda x, y: ops.Roll(x, [3], [1]), lambda x, y: x.roll(3, 1)),
    "Tril": (lambda x, y: ops.Tril(x), lambda x, y: x.tril()),
    "ConstantPadNd": (
        lambda x, y: ops.ConstantPadNd(x, [1, 2], 3),
        lambda x, y: F.pad(x, [1, 2], value=3),
    ),
    "IndexSelect": (lambda x, y: ops.IndexSelect(x, 0, INDEX), lambda x, y: x[INDEX]),
    "ScatterAdd": (
        lambda x, y: ops.ScatterAdd(x, 0, GRID, y),
        lambda x, y: x.scatter_add(0, GRID, y),
    ),
    "Mm": (lambda x, y: ops.Mm(x, y.T), lambda x, y: x @ y.T),
    "Dot": (lambda x, y: ops.Dot(x[0], y[1]), lambda x, y: x[0] @ y[1]),
}


def pair(dtype, strided):
    values = torch.randn(2, 8, 3, dtype=dtype, generator=torch.Generator().manual_seed(0)).mT
    return values if strided else values.contiguous()


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
@pytest.mark.parametrize("name", CALLS)
def test_an_operator_agrees_with_torch(name, dtype):
    ours, theirs = CALLS[name]
    assert "complex64" in _definitions.find(name.split()[0]).extra_dtypes
    for strided in (False, True):
        found, exact = ours(*pair(dtype, strided)), theirs(*pair(dtype, strided).cdouble())
        assert found.dtype == theirs(*pair(dtype, strided)).dtype
        slack = 8 * torch.finfo(dtype).eps
        torch.testing.assert_close(found.to(exact.dtype), exact, rtol=slack, atol=slack)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_no_square_leaves_the_range(dtype):
    limits = torch.finfo(dtype)
    z = torch.tensor([(3 + 4j) / 8 * limits.max, (3 - 4j) * limits.tiny], dtype=dtype)
    assert ops.Abs(z).tolist() == pytest.approx([limits.max / 8 * 5, limits.tiny * 5], 1e-6, 0)
    assert ops.Div(z, z * 1j).tolist() == pytest.approx([-1j, -1j], abs=1e-6)
    odd = torch.tensor([0, complex(math.inf, math.nan), complex(1, -math.inf)], dtype=dtype)
    assert ops.Abs(odd).tolist() == [0, math.inf, math.inf]
    quotients = ops.Div(torch.tensor(1 - 2j, dtype=dtype), odd[::2])
    assert quotients.tolist() == [complex(math.inf, -math.inf), 0]


@pytest.mark.filterwarnings("ignore:Casting complex")
def test_casts_agree_with_torch():
    dtypes = [
        torch.complex64,
        torch.complex128,
        torch.float32,
        torch.bfloat16,
        torch.int16,
        torch.bool,
    ]
    z = torch.tensor([0, 2.5j, -3.75, 1.1 + 2j], dtype=torch.complex128)
    for x in (z.to(dtype) for dtype in dtypes):
        for dtype in dtypes:
            torch.testing.assert_close(ops.Cast(x, dtype), x.to(dtype), rtol=0, atol=0)


def test_an_output_may_be_an_operand():
    x, y = pair(torch.complex128, strided=False)
    expected = (x * y) / y * y
    ops.Mul(ops.Div(ops.Mul(x, y, out=x), y, out=x), y, out=y)
    torch.testing.assert_close(y, expected)


def test_a_result_is_not_cut_to_its_real_part():
    x, real = torch.ones(3, dtype=torch.complex64), torch.zeros(3)
    with pytest.raises(ValueError, match="out: expected a complex dtype, given float32"):
        ops.Mul(x, x, out=real)
    with pytest.raises(ValueError, match="x: expected a complex dtype, given float32"):
        ops.InplaceAdds(real, 1j)
    with pytest.raises(ValueError, match="out: expected dtype complex128, given complex64"):
        ops.Cast(x, torch.complex128, out=x)
    with pytest.raises(ValueError, match=r"y: expected a shape that broadcasts with \[3\]"):
        ops.Add(x, x[:2])
    with pytest.raises(ValueError, match="reduction: expected 0 or 1 for complex numbers"):
        ops.Scatter(x, 0, INDEX, x, 2)
    with pytest.raises(ValueError, match="alpha: expected a real number"):
        ops.IndexAdd(x, 0, INDEX, x, 1j)
    assert not real.any()
