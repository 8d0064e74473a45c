"""ATen operators that only rearrange elements, and are traced as views and our copies."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_map

aten = torch.ops.aten

# Each has a twin whose name ends in _copy.
_VIEWS = """alias.default as_strided.default diagonal.default narrow.default select.int
    squeeze.default squeeze.dim squeeze.dims t.default transpose.int unbind.int unfold.default
    unsqueeze.default"""


def table() -> dict[Any, Callable[..., Any]]:
    spaced = [
        getattr(packet, variant)
        for packet in (aten.linspace, aten.logspace)
        for variant in ("Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor")
    ]
    torchs = [
        *(aten.rot90, aten.tril_indices, aten.triu_indices, *spaced),
        *(aten._unsafe_masked_index, aten._unsafe_masked_index_put_accumulate),
    ]
    ours = {aten.view_copy.default: functools.partial(_copy_of, aten.reshape.default)}
    for name, variant in (each.split(".") for each in _VIEWS.split()):
        view, twin = (getattr(getattr(aten, each), variant) for each in (name, f"{name}_copy"))
        ours[twin] = functools.partial(_copy_of, view)
    return {**get_decompositions(torchs), **ours}


def _copy_of(view: Any, *args: Any, **kwargs: Any) -> Any:
    return tree_map(lambda x: x.clone(memory_format=torch.contiguous_format), view(*args, **kwargs))
