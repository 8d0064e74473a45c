"""Keeps upsampling whole in a traced graph.

Torch splits it into indexing and arithmetic before any table of decompositions is asked, and some
of its gradients cannot be traced with symbolic sizes. So each call in Dynamo's graph is made a call
of the operator below, which stands for the ATen overload that it names.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch._subclasses import FakeTensor
from torch.fx import Graph, Node

from opsnn._torch import fused

# By the mode, the number of resized axes, and whether to antialias.
_NAMES = {
    **{("nearest", k, False): f"upsample_nearest{k}d" for k in (1, 2, 3)},
    **{("nearest-exact", k, False): f"_upsample_nearest_exact{k}d" for k in (1, 2, 3)},
    ("linear", 1, False): "upsample_linear1d",
    ("bilinear", 2, False): "upsample_bilinear2d",
    ("trilinear", 3, False): "upsample_trilinear3d",
    ("bicubic", 2, False): "upsample_bicubic2d",
    ("bilinear", 2, True): "_upsample_bilinear2d_aa",
    ("bicubic", 2, True): "_upsample_bicubic2d_aa",
}


def in_aten(
    name: str, align: bool, scales: Sequence[float], *sizes: Sequence[Any]
) -> tuple[Any, list[Any]]:
    """The overload, and its arguments after the tensor. A gradient has two lists of sizes."""
    overload = getattr(torch.ops.aten, name + "_backward" * (len(sizes) - 1)).default
    return overload, [*sizes, *[align] * ("nearest" not in name), *(s or None for s in scales)]


def _empty(like: Tensor, shape: Sequence[Any]) -> Tensor:
    layout = suggest_memory_format(like)
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)


def _by_aten(x: Tensor, *rest: Any) -> Tensor:
    overload, arguments = in_aten(*rest)
    result = overload(x, *arguments)
    return _empty(x, result.shape).copy_(result)


@fused._shaped_by(lambda x, name, align, scales, size: _empty(x, [*x.shape[:2], *size]))
def upsample(x: Tensor, name: str, align: bool, scales: list[float], size: list[int]) -> Tensor:
    return _by_aten(x, name, align, scales, size)


@fused._shaped_by(lambda dy, name, align, scales, size, shape: _empty(dy, shape))
def upsample_backward(
    dy: Tensor, name: str, align: bool, scales: list[float], size: list[int], shape: list[int]
) -> Tensor:
    return _by_aten(dy, name, align, scales, size, shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.arguments = (*inputs[1:], list(inputs[0].shape))


torch.library.register_autograd(
    upsample,
    lambda ctx, dy: (upsample_backward(dy, *ctx.arguments), None, None, None, None),
    setup_context=_save,
)


def keep_whole(graph: Graph) -> bool:
    """Returns whether it changed anything."""
    changed = False
    for node in graph.nodes:
        if (function := _stand_in(node)) is not None:
            node.target, changed = function, True
            if not node.args:
                others = dict(node.kwargs)
                node.args, node.kwargs = (others.pop("input"),), others
    return changed


def _stand_in(node: Node) -> Callable[..., Any] | None:
    if node.op != "call_function" or "out" in node.kwargs:
        return None
    name = getattr(node.target, "__name__", "").partition(".")[0]
    is_torchs = isinstance(node.target, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    is_torchs = is_torchs or node.target is getattr(torch._C._nn, name, None)
    if node.target not in _FUNCTIONS and not (is_torchs and name in _NAMES.values()):
        return None
    source = node.args[0] if node.args else node.kwargs.get("input")
    x, out = (getattr(each, "meta", {}).get("example_value") for each in (source, node))
    if not isinstance(x, FakeTensor) or not isinstance(out, FakeTensor):
        return None
    if not x.is_cpu or out.dtype != x.dtype:  # Autocast may change the dtype.
        return None
    return _FUNCTIONS.get(node.target) or _overloads_of(name)


def _per_axis(value: Any, x: Tensor) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] * (x.ndim - 2)


def _resized(
    x: Tensor, name: str, align: Any, scales: Any, size: Any, uses_scales: bool = True
) -> Any:
    factors = [float(each or 0) for each in _per_axis(scales, x)]
    if size is None:
        size = [torch.sym_int(n * factor) for n, factor in zip(x.shape[2:], factors, strict=True)]
    factors = [factor * uses_scales for factor in factors]
    return upsample(x, name, bool(align), factors, _per_axis(size, x))


def _interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    """Dynamo has already had torch check these arguments."""
    name = _NAMES.get((mode, x.ndim - 2, antialias))
    given = [*_per_axis(size, x), *_per_axis(scale_factor, x)]
    if name is None or any(isinstance(each, Tensor) for each in given):
        options = mode, align_corners, recompute_scale_factor, antialias
        return F.interpolate(x, size, scale_factor, *options)
    return _resized(x, name, align_corners, scale_factor, size, not recompute_scale_factor)


def _bilinear(x: Tensor, size: Any = None, scale_factor: Any = None) -> Any:
    return _interpolate(x, size, scale_factor, "bilinear", True)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((F.interpolate, F.upsample, F.upsample_nearest), _interpolate),
    F.upsample_bilinear: _bilinear,
}


@functools.cache
def _overloads_of(name: str) -> Callable[..., Any]:
    """`.vec` has a list of scales, and the default overload a number for each axis."""

    def call(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        names = [each.name for each in getattr(torch.ops.aten, name).default._schema.arguments[1:]]
        given = dict(zip(names, args, strict=False)) | kwargs
        scales = [given.get(each) for each in names if each.startswith("scales")]
        listed = given.get("scale_factors", scales[0])
        scales = list(listed) if isinstance(listed, list | tuple) else scales
        return _resized(x, name, given.get("align_corners"), scales, given["output_size"])

    call.__name__ = call.__qualname__ = f"whole_{name}"
    return call
