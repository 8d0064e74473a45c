"""Matrix products. A shape is rows x columns x depth; T marks an operand stored transposed."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from opsnn import ops
from opsnn.cli._bench.blas import product_peers
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP16, FP32, benchmark, race, randn, traffic

_SQUARES = [f"{n}x{n}x{n} NN" for n in (512, 1024, 2048, 4096)]
_ODD = ["1000x1000x1000 NN", "769x1031x517 NT", "257x255x1023 TN", "127x129x131 NN"]
# The forward product of a linear layer and its two gradients, then a vocabulary and a short prompt.
_TRANSFORMER = [
    *("1024x3072x768 NT", "1024x768x3072 NN", "3072x768x1024 TN"),
    *("2048x512x128 NT", "2048x128x512 NN", "512x128x2048 TN"),
    *("128x50257x768 NT", "32x4096x4096 NT"),
]
_HEADS = ["96x128x128x64 NT", "96x128x64x128 NN", "512x32x32x32 NT", "12x1024x1024x64 NT"]
# PyTorch takes seconds over the NN half in float16, which is therefore left out.
_FEW_ROWS = [f"{rows}x14336x4096 {form}" for form in ("NT", "NN") for rows in (1, 2, 4, 8)]


def _matrix(shape: Sequence[int], form: str, dtype: torch.dtype) -> torch.Tensor:
    *batch, rows, columns = shape
    return randn(shape, dtype) if form == "N" else randn((*batch, columns, rows), dtype).mT


def _operands(shape: str, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    sizes, forms = shape.split()
    *batch, rows, columns, depth = map(int, sizes.split("x"))
    return (
        _matrix((*batch, rows, depth), forms[0], dtype),
        _matrix((*batch, depth, columns), forms[1], dtype),
        torch.empty(*batch, rows, columns, dtype=dtype),
    )


def _flops(a: torch.Tensor, out: torch.Tensor) -> int:
    """None for bfloat16, whose dot product the fp32 compute limit does not bound."""
    return 0 if a.dtype == torch.bfloat16 else 2 * out.numel() * a.shape[-1]


def _matmul(shape: str, dtype: torch.dtype) -> Race:
    a, b, ours = _operands(shape, dtype)
    theirs = torch.empty_like(ours)
    return Race(
        lambda: ops.Matmul(a, b, out=ours),
        {"torch": lambda: torch.matmul(a, b, out=theirs), **product_peers(a, b, ours)},
        traffic([b]) if shape in _FEW_ROWS else [],
        flops=_flops(a, ours),
    )


def _addmm(shape: str, dtype: torch.dtype) -> Race:
    a, b, ours = _operands(shape, dtype)
    bias, theirs = randn(ours.shape[1:], dtype), torch.empty_like(ours)
    return Race(
        lambda: ops.Addmm(bias, a, b, out=ours),
        {"torch": lambda: torch.addmm(bias, a, b, out=theirs), **product_peers(a, b, ours, bias)},
        flops=_flops(a, ours),
    )


def _weight_quant(shape: str, dtype: torch.dtype) -> Race:
    """With a scale for each column, the one form of int8 that PyTorch has a kernel for."""
    x, weights, ours = _operands(shape, dtype)
    w = weights.mul_(20).to(torch.int8)
    scale = randn(ours.shape[1:], dtype)
    fields: Any = {"into": {"out": ours}, "reads": [w], "flops": 2 * w.numel() * len(x)}
    peer = functools.partial(torch._weight_int8pack_mm, x, w.T, scale)
    return race("WeightQuantBatchMatmulV2", x, w, scale, peer=lambda _: peer(), **fields)


def _quantized_linear(case: tuple[int, str], dtype: torch.dtype) -> Race:
    """Against the float product with the same weights, which differs by the rounding of x."""
    bits, shape = case
    rows, columns, depth = map(int, shape.split("x"))
    x, out = randn((rows, depth), dtype), torch.empty(rows, columns, dtype=dtype)
    codes = randn((columns, depth)).mul_(20).to(torch.int8) >> (8 - bits)
    scale = randn((columns, depth // 32), torch.bfloat16)
    weights = (codes.view(columns, -1, 32) * scale[..., None].to(dtype)).flatten(1)
    if bits == 4:
        codes = codes[:, ::2] & 15 | codes[:, 1::2] << 4
    codes = codes.view(columns // 16, 16, -1, bits, 4).permute(0, 2, 3, 1, 4).contiguous()
    scale = scale.view(columns // 16, 16, -1).mT.contiguous()
    theirs = torch.empty_like(out)
    return Race(
        lambda: ops.QuantizedLinear(x, codes, scale, None, columns, out=out),
        {"torch, unquantized": lambda: torch.mm(x, weights.T, out=theirs)},
        traffic([codes, scale]) if rows == 1 else [],
        tolerance=2e-2,
    )


benchmark("Matmul", 0.9, _FEW_ROWS[:4], _matmul, FP16, group="few rows", limit_target=0.85)
benchmark("Matmul", 0.9, _FEW_ROWS, _matmul, group="few rows", limit_target=0.85)
benchmark("Matmul", 0.9, _TRANSFORMER + _HEADS, _matmul, group="transformer shapes")
benchmark("Matmul", 0.9, _ODD, _matmul, group="odd sizes")
benchmark("Matmul", 0.9, _SQUARES, _matmul, BF16, group="bf16 GEMM")
benchmark("Matmul", 0.95, _SQUARES, _matmul, FP32, group="fp32 GEMM", limit_target=0.85)
benchmark("Addmm", 0.9, ["1024x2304x768 NT"], _addmm, group="transformer shapes")
benchmark("WeightQuantBatchMatmulV2", 1, _FEW_ROWS[0:4:3], _weight_quant, BF16)
for _bits, _target in (8, 1.3), (4, 2):
    _shapes = ["1x49152x576", "4x14336x4096", "16x4096x4096", "256x1536x576", "256x576x1536"]
    _cases = {shape: (_bits, shape) for shape in _shapes}
    benchmark(f"QuantizedLinear int{_bits}", _target, _cases, _quantized_linear, FP32)

# These run on Matmul's kernels, so one shape each is enough.
_LAYER, _HEAD = ((1024, 768), (768, 768)), ((96, 128, 64), (96, 64, 128))
benchmark("Mm", 0.9, {"1024x768x768": _LAYER}, dtypes=FP32)
benchmark("InplaceAddmm", 0.9, {"1024x768x768": ((1024, 768), *_LAYER)}, dtypes=FP32)
benchmark("Mv", 0.9, {"4096x4096": ((4096, 4096), (4096,))}, dtypes=FP32)
benchmark("BatchMatMul", 0.9, {"96x128x128x64": _HEAD}, dtypes=FP32)
benchmark("Baddbmm", 0.9, {"96x128x128x64": ((128, 128), *_HEAD)}, dtypes=FP32)
benchmark("InplaceBaddbmm", 0.9, {"96x128x128x64": ((96, 128, 128), *_HEAD)}, dtypes=FP32)
benchmark("Addbmm", 0.9, {"96x128x128x64": ((128, 128), *_HEAD)}, dtypes=FP32)
benchmark("Addmv", 0.9, {"1024x1024": ((1024,), (1024, 1024), (1024,))}, dtypes=FP32)
benchmark("MatmulWeightNz", 0.9, {"1024x768x768": _LAYER}, dtypes=FP32)
benchmark("BatchMatMulWeightNz", 0.9, {"96x128x128x64": _HEAD}, dtypes=FP32)
benchmark("AddmmWeightNz", 0.9, {"1024x768x768": ((768,), *_LAYER)}, dtypes=FP32)


def _wide(side: int, dtype: torch.dtype) -> Race:
    a, b = ((randn((side, side)) * 30).to(dtype) for _ in range(2))
    return race("Mm", a, b, reads=[])


benchmark("Mm wide", 0.9, {"512x512x512": 512}, _wide, [torch.float64, torch.int64, torch.int32])
