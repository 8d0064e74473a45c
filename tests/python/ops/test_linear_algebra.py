"""What the table's well-conditioned samples do not show."""

import math

import pytest
import torch

from opsnn import ops


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def test_int8_is_summed_in_int32():
    a, b = ((randn(*shape) * 99).clamp(-128, 127).char() for shape in ((37, 300), (300, 21)))
    out = ops.Mm(a, b, out=torch.empty(37, 21, dtype=torch.int32))
    assert torch.equal(out.double(), a.double() @ b.double())
    assert ops.Dot(a[0], b[:, 0], out=torch.empty((), dtype=torch.int32)) == out[0, 0]


def test_whole_factors_keep_all_their_bits():
    one = torch.ones(1, 1, dtype=torch.int64)
    assert ops.Addmm(one, one, one, 2**60 + 1, 2**61 + 1).item() == 3 * 2**60 + 2


def test_faults_are_reported_as_torch_reports_them():
    a = torch.eye(40, dtype=torch.float64).repeat(3, 1, 1)
    a[1, 35, 35], a[2, 7, 7] = 0, -1
    assert ops.LinalgInvEx(a)[1].tolist() == [0, 36, 0]
    assert ops.LinalgCholeskyEx(a)[1].tolist() == [0, 36, 8]
    assert [each.tolist() for each in ops.Slogdet(a)] == [[1, 0, -1], [0, -math.inf, 0]]


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_factors_of_extreme_matrices_scale_exactly(scale):
    a = randn(20, 18)
    assert torch.equal(ops.Svd(a * scale)[0], ops.Svd(a)[0] * scale)
    assert torch.equal(ops.LinalgQr(a * scale)[1], ops.LinalgQr(a)[1] * scale)


def clustered(side):
    basis = torch.linalg.qr(randn(side, side)).Q
    yield torch.ones(side, side, dtype=torch.float64)
    yield torch.ones(side, side, dtype=torch.float64).triu()
    yield (randn(side, side) > 1.5).double()
    yield randn(side, 3) @ randn(3, side)
    yield basis * (torch.arange(side) % 3) @ basis.T
    yield basis * 0.1 ** torch.arange(side, dtype=torch.float64) @ basis.T


@pytest.mark.parametrize("side", [17, 40, 70])
def test_singular_values_may_be_repeated_or_zero(side):
    a = torch.stack(list(clustered(side)))
    s, u, v = ops.Svd(a)
    for values in (s, ops.Svd(a, computeUv=False)[0]):
        torch.testing.assert_close(values, torch.linalg.svdvals(a), rtol=0, atol=1e-11)
    torch.testing.assert_close(u * s[:, None] @ v.mT, a, rtol=0, atol=1e-11)
    for basis in (u, v):
        assert (basis.mT @ basis - torch.eye(side)).abs().max() < 1e-11


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("p", [2, 20])
def test_distances_do_not_overflow_or_underflow(scale, p):
    x = randn(5, 200).float() * scale
    expected = torch.pdist(x.double() / scale, p) * scale
    torch.testing.assert_close(ops.Pdist(x, p).double(), expected, rtol=1e-6, atol=0)
