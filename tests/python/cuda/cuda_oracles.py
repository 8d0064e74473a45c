"""Every operator of the cuda device against its float64 oracle, for `make gpu-check`.

The checks use NumPy's memory, which the library that OPSNN_TEST_STAGED names takes to the GPU.
"""

import ctypes
import dataclasses
import math
import os

import pytest
import torch

# Loaded first and globally, it answers the extension's calls in place of libopsnn.
ctypes.CDLL(os.environ["OPSNN_TEST_STAGED"], ctypes.RTLD_GLOBAL)

from cuda_refusals import drop_those_of_data  # noqa: E402

from opsnn import _definitions, _planning, cli, ops  # noqa: E402
from opsnn._check import oracle, sampled, table  # noqa: E402
from opsnn._check.draw import FLOATS  # noqa: E402

SAMPLES = int(os.environ.get("OPSNN_TEST_SAMPLES", "48"))
COMPOSITES = ["Cast", "SwiGlu", "SwiGluGrad", "GeGluV3", "RotaryPositionEmbedding"]
OPERATORS = [op for op in _definitions.all_operators() if "cuda" in op.devices]
OPERATORS += map(_definitions.find, COMPOSITES)


def each(operators):
    return pytest.mark.parametrize("op", list(operators), ids=lambda op: op.name)


@pytest.fixture(autouse=True)
def on_cuda(monkeypatch):
    monkeypatch.setattr(sampled, "_THREAD_COUNTS", (1,))  # One more run, for the same bits.
    with _planning.on_device("cuda"):
        yield


def whole_norms(op, sample):
    """Draws as `sample` does, but only the norms that have a kernel."""

    def draw(d):
        while True:
            values = dict(zip((param.name for param in op.inputs), sample(d), strict=False))
            narrows = values.get("dtype") not in (None, torch.float64)
            if values["p"] in (1, 2, math.inf) and not narrows:
                return tuple([] if name == "dims" else value for name, value in values.items())

    return draw


@each(op for op in OPERATORS if not op.is_update)
def test_samples(op, monkeypatch):
    row = table.find(op)
    drop_those_of_data(op)
    if any(kernel.name == "cuda_norm" for kernel in op.kernels):
        row = dataclasses.replace(row, sample=whole_norms(op, row.sample))
    if op.name in COMPOSITES:  # No input of theirs may be an output.
        monkeypatch.setattr(sampled._Trial, "_alias", lambda *_: None)
    kernels = tuple(kernel for kernel in op.kernels if kernel.device == "cuda")
    failure = sampled.check(dataclasses.replace(op, kernels=kernels), row, SAMPLES).failure
    assert not failure, failure.message


@each(op for op in OPERATORS if op.is_update)
def test_sweep(op):
    assert cli.main(["check", op.name, "--device", "cuda"]) == 0


def whole_range(dtype):
    """Every 16-bit value, or as many wider ones with those upper bits."""
    bits = torch.arange(-(2**15), 2**15)
    spare = 8 * dtype.itemsize - 16
    bits = bits << spare | torch.randint(2**spare, bits.shape)
    return bits.to(getattr(torch, f"int{16 + spare}")).view(dtype)


FUNCTIONS = [
    *((name,) for name in ("Exp", "Log", "Sqrt", "Rsqrt", "Reciprocal", "Sin", "Cos")),
    *((name,) for name in ("Tanh", "Sigmoid", "Silu", "Gelu", "Hardsigmoid", "Hardswish")),
    *((name,) for name in ("Neg", "Abs", "Sign", "Relu", "Log1p", "Erf")),
    *((name,) for name in ("Floor", "Ceil", "Trunc", "Round", "Frac", "Mish", "LogSigmoid")),
    *((name,) for name in ("Exp2", "Expm1", "Log2", "Log10", "Erfc", "Erfinv")),
    *((name,) for name in ("Tan", "Asin", "Acos", "Atan")),
    *((name,) for name in ("Sinh", "Cosh", "Asinh", "Acosh", "Atanh")),
    ("GeluV2", 1),
    ("Elu", 1.5, 1.0, 1.0),
    ("Softplus", 1.0, 20.0),
    *(("PowTensorScalar", exponent) for exponent in (2.0, 0.5, -1.75, 3.0, 7.25)),
]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("function", FUNCTIONS, ids=str)
def test_whole_range(function, dtype):
    op, x = _definitions.find(function[0]), whole_range(dtype)
    if op.name == "Silu":  # On every device e^-x overflows here, just before the result underflows.
        x = x[~((x > -93) & (x < -88.5))]
    if op.name == "Hardswish":  # The oracle's 6x overflows.
        x = x[~(x.double() > 1e307)]
    sample = (x, *function[1:])
    expected = oracle.expect(op, table.find(op), sample)
    dense = getattr(ops, op.name)(*sample)
    strided = getattr(ops, op.name)(x.repeat_interleave(2)[::2], *sample[1:])
    for result in (dense, strided):
        for comparison in oracle.compare(expected, {"out": result}):
            complaint = comparison.complaint()
            assert not complaint, (x[complaint[0]], complaint[1])
