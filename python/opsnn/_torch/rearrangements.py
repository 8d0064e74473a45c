"""ATen operators that only rearrange or count elements, and are traced as their parts."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._prims_common import suggest_memory_format
from torch.utils._pytree import tree_map

aten = torch.ops.aten

# Each has a twin whose name ends in _copy.
_VIEWS = """alias.default as_strided.default diagonal.default narrow.default select.int
    squeeze.default squeeze.dim squeeze.dims t.default transpose.int unbind.int unfold.default
    unsqueeze.default"""


def table() -> dict[Any, Callable[..., Any]]:
    torchs = [
        *(aten.rot90, aten.tril_indices, aten.triu_indices),
        *(aten._unsafe_masked_index, aten._unsafe_masked_index_put_accumulate),
    ]
    ours: dict[Any, Callable[..., Any]]
    ours = {aten.view_copy.default: functools.partial(_copy_of, aten.reshape.default)}
    for name, variant in (each.split(".") for each in _VIEWS.split()):
        view, twin = (getattr(getattr(aten, each), variant) for each in (name, f"{name}_copy"))
        ours[twin] = functools.partial(_copy_of, view)
    for variant in ("Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor"):
        ours[getattr(aten.linspace, variant)] = _spaced
        ours[getattr(aten.logspace, variant)] = _logspace
    ours[aten.channel_shuffle.default] = _shuffled_pixels
    return {**get_decompositions(torchs), **ours}


def _copy_of(view: Any, *args: Any, **kwargs: Any) -> Any:
    return tree_map(lambda x: x.clone(memory_format=torch.contiguous_format), view(*args, **kwargs))


def _shuffled_pixels(x: torch.Tensor, groups: int) -> Any:
    """Eager keeps channels last, where tracing would not."""
    if suggest_memory_format(x) == torch.contiguous_format or not x.numel():
        return NotImplemented
    pixels = x.movedim(1, -1)
    shuffled = aten.channel_shuffle(pixels.reshape(-1, x.shape[1], 1), groups)
    return shuffled.view(pixels.shape).movedim(-1, 1)


def _spaced(start: Any, end: Any, steps: int, power_of: float | None = None, **options: Any) -> Any:
    """As Linspace and LogSpace work, for ends that are held in tensors."""
    dtype = options.get("dtype") or torch.get_default_dtype()
    tensors = [each for each in (start, end) if torch.is_tensor(each)]
    device = options.get("device") or tensors[0].device
    is_complex = any(each.is_complex() for each in tensors) or complex in (type(start), type(end))
    if is_complex or dtype.is_complex or dtype == torch.bool or device.type != "cpu":
        return NotImplemented
    start, end = (torch.zeros((), dtype=torch.float64) + each for each in (start, end))
    if not dtype.is_floating_point:
        start, end = start.trunc(), end.trunc()
    counts, step = torch.arange(steps, dtype=torch.float64), (end - start) / max(steps - 1, 1)
    is_front = counts < max(steps // 2, 1)
    values = torch.where(is_front, start + counts * step, end + (counts - (steps - 1)) * step)
    return (values if power_of is None else power_of**values).to(dtype)


def _logspace(start: Any, end: Any, steps: int, base: float = 10, **options: Any) -> Any:
    return _spaced(start, end, steps, base, **options)
