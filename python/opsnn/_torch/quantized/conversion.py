"""Chooses the layers of a model that can be quantised, and converts them."""

import collections
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from opsnn._torch.quantized import checkpoints, layers, matrix
from opsnn._torch.quantized.layers import Quantized
from opsnn._torch.quantized.operators import KERNEL_DTYPES


@torch.inference_mode(False)  # Or the codes could be neither loaded into nor saved for backward.
@torch.no_grad()
def convert(model: nn.Module, bits: int) -> tuple[dict[str, str], dict[str, str]]:
    """By name: the kind of each layer that is quantised now, and why each of the others is not."""
    groups, skipped = _sorted_out(model)
    vocabulary = _vocabulary_layers(model)
    try:
        for tied in groups:
            _convert_together(tied, 8 if vocabulary.intersection(tied) else bits)
    finally:
        _guard_all_around(model)
    wide = {id(each.weight_data) for each in vocabulary if isinstance(each, Quantized)}
    done, left = {}, {}
    for name, layer in model.named_modules():
        if isinstance(layer, Quantized):
            done[name] = f"int{layer.matrix.bits}"
            if layer.matrix.bits != bits and id(layer.weight_data) not in wide:
                left[name] = f"it is {done[name]} already"
        elif layer in skipped:
            left[name] = skipped[layer]
    return done, left


def _sorted_out(model: nn.Module) -> tuple[list[list[nn.Module]], dict[nn.Module, str]]:
    """The layers to convert, with those that share a weight together; and the reasons of others."""
    names = {module: name for name, module in model.named_modules()}
    attentions = [each for each in names if isinstance(each, nn.MultiheadAttention)]
    projections = {each.out_proj for each in attentions}
    # A mixture of experts in transformers holds all their matrices in a few parameters.
    experts = [m for m in names if type(m).__name__.endswith("Experts") and m._parameters]
    skipped = dict.fromkeys([*attentions, *experts], "it multiplies by its weights itself")
    holders, groups = _holders(model), {}
    for layer in filter(_is_linear, names):
        if isinstance(layer, Quantized) or layer in projections:
            continue
        if reason := _obstacle(layer):
            skipped[layer] = reason
            continue
        sharers = holders[place := _place(layer.weight)]
        for module, name in sharers:
            if name != "weight" or module in projections or not _may_share(module, layer):
                other = f"{names[module]}.{name}".lstrip(".")
                skipped[layer] = f"it shares its weight with {other}, which cannot be quantised"
        if layer not in skipped:
            groups[place] = [module for module, _ in sharers]
    return list(groups.values()), skipped


def _convert_together(tied: list[Any], bits: int) -> None:
    weight = tied[0].weight.detach()
    found = matrix.quantized(weight.t() if _is_conv1d(tied[0]) else weight, bits)
    for layer in tied:
        layers.convert(layer, found)


def _guard_all_around(model: nn.Module) -> bool:
    """Any module around a quantised layer may be the one that is loaded. Says if this is one."""
    holds = any([isinstance(model, Quantized), *map(_guard_all_around, model.children())])
    if holds:
        checkpoints.guard(model)
    return holds


def _is_linear(module: nn.Module) -> bool:
    return layers.plain_class(type(module)) not in (None, nn.Embedding)


def _is_conv1d(module: nn.Module) -> bool:
    return _is_linear(module) and not isinstance(module, nn.Linear)


def _may_share(module: nn.Module, layer: nn.Module) -> bool:
    is_layer = layers.plain_class(type(module)) is not None
    return is_layer and _is_conv1d(module) == _is_conv1d(layer) and not _obstacle(module)


def _obstacle(layer: Any) -> str | None:
    weight, plain = layer._parameters.get("weight"), layers.plain_class(type(layer))
    if parametrize.is_parametrized(layer) or weight is None:
        return "its weight or bias is computed from other parameters"
    # The subclasses of an embedding scale what `super().forward` gives.
    has_own_forward = (
        plain and plain is not nn.Embedding and type(layer).forward is not plain.forward
    )
    if has_own_forward or "forward" in vars(layer):
        return "it has a forward method of its own"
    if getattr(layer, "max_norm", None) is not None:
        return "it rescales its weight as it runs"
    if type(weight) is not nn.Parameter or weight.layout != torch.strided:
        return "its weight is not a plain dense parameter"
    if not weight.is_cpu:
        return f"its weight is on {weight.device}, and not on the CPU"
    if weight.dtype not in KERNEL_DTYPES:
        return f"its weight is {weight.dtype}"
    if weight.ndim != 2 or weight.numel() == 0:
        return f"its weight has shape {list(weight.shape)}"
    if not all(each.isfinite() for each in weight.aminmax()):
        return "its weight is not finite"
    return None


def _holders(model: nn.Module) -> dict[Any, list[tuple[nn.Module, str]]]:
    """The modules and names under which each tensor is found. It keeps no tensor alive."""
    holders = collections.defaultdict(list)
    for module in model.modules():
        for name, tensor in (module._parameters | module._buffers).items():
            if tensor is None or type(tensor) not in (nn.Parameter, torch.Tensor):
                continue
            if tensor.layout == torch.strided and not tensor.is_nested:
                holders[_place(tensor)].append((module, name))
    return holders


def _place(tensor: Any) -> Any:
    return tensor.data_ptr(), tensor.device, tensor.dtype, tensor.shape, tensor.stride()


def _vocabulary_layers(model: nn.Module) -> set[Any]:
    """Embeddings, and the layers that give a transformers model's logits. They keep 8 bits.

    With 4, SmolLM2's perplexity would rise by a further sixth.
    """
    finders = (getattr(each, "get_output_embeddings", None) for each in model.modules())
    embeddings = (each for each in model.modules() if isinstance(each, nn.Embedding))
    return {*embeddings, *(find() for find in finders if find is not None)}
