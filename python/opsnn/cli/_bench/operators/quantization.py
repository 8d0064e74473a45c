"""Quantization, and the products of codes, against the same formulas in eager PyTorch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import BF16, FP32, benchmark, race, randn

_ROWS = {"decode": (4, 4096), "prefill": (1024, 4096)}
_PRODUCTS = [f"{rows}x4096x4096 {form}" for rows in (1, 16, 256) for form in ("NT", "NN")]
_ONE_CODE = 1e-2  # Of the largest. Near a tie, the two sides may round apart.

Case = tuple[list[Any], Callable[[], Any]]  # Our arguments, and the peer.


def _codes(x: Tensor) -> Tensor:
    return x.round().clamp_(-128, 127).to(torch.int8)


def _fitted(x: Tensor) -> tuple[Tensor, Tensor]:
    scale = x.abs().amax(-1, keepdim=True) / 127
    return _codes(x / scale), scale.squeeze(-1)


def _normalized(x: Tensor, gamma: Tensor) -> Tensor:
    return F.rms_norm(x.float(), gamma.shape, gamma.float(), 1e-6)


def _gated(x: Tensor) -> Tensor:
    other, gate = x.float().chunk(2, -1)
    return F.silu(gate) * other


def _row_cases(x: Tensor) -> dict[str, Case]:
    rows, width = x.shape
    gamma, step, other = randn([width], x.dtype), randn([width]).abs() + 0.02, x.flip(0)
    factor, tokens, codes = 1 / step, randn([rows]) / 99, _codes(x * 30)
    sums, ends = (x * 99).int(), torch.tensor([rows // 2, rows])
    factors = torch.stack([factor, step])

    def dequantized() -> Tensor:
        return sums * step * tokens[:, None]

    def added(finish: Callable[[Tensor], Tensor]) -> Tensor:
        return finish(_normalized(x.float() + other, gamma))

    return {
        "AscendQuant AscendQuantV3": ([x, factor], lambda: _codes(x * factor)),
        "GroupQuant": (
            [x, factors, ends],
            lambda: _codes(x.view(2, -1, width) * factors[:, None]).view(x.shape),
        ),
        "AscendAntiQuant": ([codes, step, None, x.dtype], lambda: (codes * step).to(x.dtype)),
        "DequantBias": ([sums, step, tokens, None, 27], lambda: dequantized().bfloat16()),
        "DynamicQuant": ([x], lambda: _fitted(x.float())[0]),
        "DynamicQuantV3 DynamicQuantV4": ([x, gamma], lambda: _fitted(x.float() * gamma)[0]),
        "DynamicQuantV2": ([x], lambda: _fitted_with_offset(x.float())),
        "DynamicBlockQuant DynamicBlockQuantV2": (
            [x],
            lambda: _fitted(x.float().view(rows, -1, 128))[0].view(x.shape),
        ),
        "RmsNormQuant": ([x, gamma, None, step], lambda: _codes(_normalized(x, gamma) / step)),
        "RmsNormQuantV3": ([x, gamma, step], lambda: _codes(_normalized(x, gamma) / step)),
        "AddRmsNormQuant AddRmsNormQuantV2": (
            [x, other, gamma, step],
            lambda: added(lambda v: _codes(v / step)),
        ),
        "AddRmsNormDynamicQuantV2": ([x, other, gamma], lambda: added(lambda v: _fitted(v)[0])),
        "GeluQuant": ([x], lambda: _fitted(F.gelu(x.float()))[0]),
        "SwiGluQuantV2": ([x], lambda: _fitted(_gated(x))[0]),
        "DequantSwigluQuant DequantSwigluQuantV2": (
            [sums, step, tokens],
            lambda: _fitted(_gated(dequantized()))[0],
        ),
        "TransQuantParamV2 TransQuantParamV3": (
            [step],
            lambda: step.view(torch.int32).long() & 0xFFFFE000 | 1 << 46,
        ),
    }


def _fitted_with_offset(x: Tensor) -> Tensor:
    low, high = x.aminmax(dim=-1, keepdim=True)
    scale = (high - low) / 255
    return _codes(x / scale + (127 - high / scale))


def _on_rows(names: str, name: str, shape: tuple[int, int], dtype: torch.dtype) -> Race:
    arguments, peer = _row_cases(randn(shape, dtype))[names]
    # The peers give only the first result.
    return race(name, *arguments, peer=lambda _: peer(), tolerance=_ONE_CODE, compared=1)


def _operands(shape: str, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    sizes, forms = shape.split()
    rows, columns, depth = map(int, sizes.split("x"))
    w = _codes(randn((columns, depth)) * 30)
    return (
        randn((rows, depth), dtype),
        w.T if forms == "NT" else w.view(depth, -1),
        randn([columns]),
    )


def _exact(name: str, shape: str, dtype: torch.dtype) -> Race:
    """PyTorch's integer product has a fast kernel only on some processors, and float32 is exact
    enough here. So the peer multiplies weights that were widened beforehand."""
    x, w, scale = _operands(shape, dtype)
    (codes, tokens), wide = _fitted(x.float()), w.float()
    finish = F.gelu if name.startswith("Fused") else torch.clone
    fields: Any = {"reads": [w] if len(x) == 1 else [], "tolerance": _ONE_CODE}

    def peer(_: Tensor) -> Tensor:
        left = _fitted(x.float())[0] if name == "QuantMatmulDequant" else codes
        return finish(left.float() @ wide * scale * tokens[:, None])

    if name == "QuantMatmulDequant":
        return race(name, x, w.T, scale, peer=peer, **fields)
    return race(name, codes, w, tokens, scale, peer=peer, **fields)


def _weight_only(name: str, shape: str, dtype: torch.dtype) -> Race:
    """In groups of 128 with offsets, against the product with weights that were expanded once."""
    x, w, _ = _operands(shape, dtype)
    scale, offset = (randn((len(w) // 128, w.shape[1]), dtype) for _ in range(2))
    if not w.is_contiguous():
        scale, offset = (numbers.T.contiguous().T for numbers in (scale, offset))
    wide = torch.empty_like(w, dtype=torch.float32)
    torch.mul(
        w + offset.float().repeat_interleave(128, 0), scale.repeat_interleave(128, 0), out=wide
    )
    fields: Any = {"reads": [w] if len(x) == 1 else [], "tolerance": _ONE_CODE}
    arguments = x, w, scale, offset, None, None, None, 128
    return race(name, *arguments, peer=lambda _: x.float() @ wide, **fields)


for _names in _row_cases(torch.zeros(2, 2)):
    for _name in _names.split():
        benchmark(_name, 1, _ROWS, functools.partial(_on_rows, _names, _name), BF16)
for _name in "QuantMatmulV5", "WeightQuantBatchMatmulV3":
    _prepare = _exact if _name == "QuantMatmulV5" else _weight_only
    benchmark(_name, 0.9, _PRODUCTS, functools.partial(_prepare, _name), BF16)
for _name in "QuantMatmulWeightNz", "FusedQuantMatmul", "FusedQuantMatmulWeightNz":
    benchmark(_name, 1, _PRODUCTS[3:4], functools.partial(_exact, _name), BF16)
_name = "QuantMatmulDequant"
benchmark(_name, 1, _PRODUCTS[2:3], functools.partial(_exact, _name), FP32)
_name = "WeightQuantBatchMatmulNz"
benchmark(_name, 1, _PRODUCTS[1:2], functools.partial(_weight_only, _name), BF16)
