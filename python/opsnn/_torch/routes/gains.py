"""The kinds of call for which opsnn is faster than ATen.

A rule reads dtypes, sizes, layouts and the processor's features, and never a clock, so a call
always takes the same route and gives the same bits. The limits are from an AMD Zen 3, and those
for AVX-512 from the operators' benchmarks on a Zen 5.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from opsnn import _runtime
from opsnn._torch.sizes import Unsupported

aten = torch.ops.aten

# Up to here a product reads its large operand once, and is bound by memory.
_FEW_ROWS = 16
# Up to here ATen's packing of the large operand is a good part of its time.
_SOME_ROWS = 256
# In elements. Below these, the call costs more than the kernel saves.
_SMALL_MATRIX = 2**16
_SMALL_TENSOR = 2**15
# In multiplications. Up to here the way back to ATen costs more than its kernel could save.
_BRIEF_PRODUCT = 2**23


def check(overload: Any, arguments: Sequence[Any]) -> None:
    """Raises Unsupported unless this call gains. Its first argument is a tensor of floats."""
    packet, x = overload.overloadpacket, arguments[0]
    if packet in _MULTIPLYING and x.dtype != torch.float32:
        if packet in _WITHOUT_DOT_PRODUCT and x.dtype == torch.bfloat16:
            _expect("avx512_bf16" not in _processor(), "with bfloat16 instructions")
        if not _has_matrix_unit(x.dtype):
            return  # ATen has either no vector kernel for these, or one that is no faster.
        _expect(packet in _PRODUCTS and _rows(*arguments) <= _FEW_ROWS, "with a matrix unit")
    _expect(_isa() in ("avx2", "avx512"), "or untimed on this instruction set")
    if packet in _PRODUCTS:
        _product(*arguments)
    elif packet is aten.convolution_backward:
        _convolution_backward(*arguments)
    elif packet is aten.max_pool2d_with_indices:
        _expect(
            x.is_contiguous() and x.numel() >= _SMALL_TENSOR, "on small or channels-last images"
        )
    elif packet is aten.native_batch_norm and not arguments[5]:
        _expect(x.dtype == torch.float32, "in 16 bits")
    elif packet is aten._softmax_backward_data:
        _expect(x.dtype != torch.float32 and x.numel() >= _SMALL_TENSOR, "in float32, or if small")
    elif packet is aten.gelu:
        _expect(x.dtype != torch.float32 or arguments[1] == "tanh", "in float32")
    elif packet in _LIGHT:
        _expect(x.numel() >= _SMALL_TENSOR, "on small tensors")


_PRODUCTS = {aten.mm, aten.addmm, aten.bmm, aten.baddbmm, aten.mv}
# Our kernels of these widen bfloat16 even where the processor could multiply it.
_WITHOUT_DOT_PRODUCT = {
    aten.convolution_backward,
    aten._scaled_dot_product_flash_attention_for_cpu,
    aten._scaled_dot_product_flash_attention_for_cpu_backward,
}
_MULTIPLYING = _PRODUCTS | {
    aten.convolution,
    aten.convolution_backward,
    aten._scaled_dot_product_flash_attention_for_cpu,
    aten._scaled_dot_product_flash_attention_for_cpu_backward,
}
_LIGHT = {
    aten._softmax,
    aten._log_softmax,
    aten._log_softmax_backward_data,
    aten.native_group_norm,
    aten.native_group_norm_backward,
}


def _expect(gains: bool, where: str) -> None:
    if not gains:
        raise Unsupported(f"ATen is as fast {where}")


def _sizes(*arguments: Any) -> tuple[int, int, int]:
    """A product's rows, depth and columns."""
    *_, a, b = (each for each in arguments if isinstance(each, Tensor))
    return a.shape[-2], a.shape[-1], b.shape[-1] if b.ndim > 1 else 1


def _rows(*arguments: Any) -> int:
    rows, _, columns = _sizes(*arguments)
    return min(rows, columns)


def _product(*arguments: Any) -> None:
    rows, depth, columns = _sizes(*arguments)
    *_, a, _ = (each for each in arguments if isinstance(each, Tensor))
    is_even = 4 <= depth <= 8 * max(rows, columns)
    if a.ndim == 2 and is_even and rows * depth * columns <= _BRIEF_PRODUCT:
        return
    _expect(depth * max(rows, columns) >= _SMALL_MATRIX, "on small matrices")
    if min(rows, columns) > _FEW_ROWS:
        is_linear_layer = rows <= _SOME_ROWS and rows < columns and a.stride(-1) == 1
        # On Intel's processors MKL has kernels of its own, against which ours are untimed.
        gains = "AuthenticAMD" in _processor() and (is_linear_layer or _isa() == "avx512")
        _expect(gains, "with many rows in float32")


def _convolution_backward(dy: Tensor, x: Tensor, weight: Tensor, *options: Any) -> None:
    has_narrow_groups = options[-2] > 1 and 1 < weight.shape[1] < 8
    _expect(not has_narrow_groups or x.is_contiguous(), "on channels-last groups of few channels")


def _has_matrix_unit(dtype: torch.dtype) -> bool:
    """Intel's AMX or Arm's BFMMLA, which ATen uses and opsnn does not."""
    features = {"amx_bf16", "bf16"} if dtype == torch.bfloat16 else {"amx_fp16"}
    return not features.isdisjoint(_processor())


@functools.cache
def _processor() -> frozenset[str]:
    """The words that describe it: its maker and its features among them."""
    try:
        return frozenset(Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split())
    except OSError:
        return frozenset()


@functools.cache
def _isa() -> str:
    return str(_runtime.describe()["isa"])
