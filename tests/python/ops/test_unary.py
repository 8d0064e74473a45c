"""How clients call the unary, activation and quantization operators, and their edges."""

import math

import pytest
import torch
import torch.nn.functional as F

from opsnn import ops

INF, NAN = math.inf, math.nan


def test_log_sigmoid_with_the_empty_buffer_of_torch_npu():
    x, buffer = torch.linspace(-30, 30, 99, requires_grad=True), torch.empty(0)
    expected, out = F.logsigmoid(x), torch.empty(99)
    ops.LogSigmoidForward(x.detach(), out=out, buffer=buffer)
    torch.testing.assert_close(out, expected)
    dx = ops.LogSigmoidBackward(torch.ones(99), x.detach(), buffer)
    torch.testing.assert_close(dx, torch.autograd.grad(expected.sum(), x)[0])


def test_an_infinite_replacement_is_the_default_of_float64():
    x = torch.tensor([NAN, INF, -INF, 2.0], dtype=torch.float64)
    assert torch.equal(ops.NanToNum(x, 0, INF, -INF), x.nan_to_num())
    assert ops.NanToNum(x.float(), 0, INF, -INF).tolist() == [0, INF, -INF, 2]
    assert ops.ReplaceNonFinite(x, 0.1, INF, -1e300).tolist() == [0.1, INF, -1e300, 2]


def test_the_two_gradients_of_hardswish_differ_at_the_corners():
    dy, x = torch.ones(2), torch.tensor([-3.0, 3.0])
    assert ops.HardswishBackward(dy, x).tolist() == [-0.5, 1.5]
    assert ops.HardswishBackwardV2(dy, x).tolist() == [0, 1]


def test_logarithms_of_powers_of_their_base_are_whole():
    for dtype in (torch.float32, torch.float64):
        exponents = torch.arange(-30, 31, dtype=dtype)
        tens = torch.tensor([float(f"1e{k}") for k in range(-30, 31)], dtype=dtype)
        assert torch.equal(ops.Log10(tens), exponents)
        assert torch.equal(ops.Log2(ops.Exp2(exponents)), exponents)


def test_a_sum_wraps_before_it_is_rectified():
    x = torch.tensor([100, -100, 5], dtype=torch.int8)
    assert ops.AddRelu(x, x).tolist() == [0, 56, 10]


def test_fake_quantization_of_what_is_not_finite():
    x, scale, zero = torch.tensor([NAN, INF, -INF]), torch.tensor([0.5]), torch.tensor([1]).int()
    out, mask = ops.FakeQuantPerTensorAffineCachemask(x, scale, zero, 1.0, -8, 7)
    assert out.tolist() == [-4.5, 3, -4.5]
    assert not mask.any()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("dtype", "quantized"),
    [(torch.int8, torch.qint8), (torch.uint8, torch.quint8), (torch.int32, torch.qint32)],
)
def test_quantize_gives_the_codes_of_pytorch(dtype, quantized):
    x = torch.arange(-600.0, 600).view(4, 3, 100) / 4  # With ties.
    scale, zero = torch.tensor([0.5, 1, 0.25], dtype=torch.float64), torch.tensor([3, 0, 8])
    expected = torch.quantize_per_channel(x, scale, zero, 1, quantized).int_repr()
    assert torch.equal(ops.Quantize(x, scale, zero.int(), dtype, 1), expected)


def test_a_float_becomes_a_byte_by_way_of_int64():
    x = torch.tensor([-1.9, 300.7, 2.0**31, -(2.0**40), 2.0**62, 2.0**63, INF, -INF, NAN] * 9)
    assert ops.Cast(x, torch.uint8).tolist() == [255, 44, 0, 0, 0, 255, 255, 0, 0] * 9
