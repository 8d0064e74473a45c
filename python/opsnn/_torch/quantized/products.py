"""Keeps a traced product quantised where a parent layer multiplies by `.weight` itself."""

import torch
from torch.fx import GraphModule, Node

from opsnn._torch.quantized.operators import dequantize, quantized_linear

aten = torch.ops.aten


def restore(module: GraphModule) -> None:
    graph = module.graph
    for weight in graph.find_nodes(op="call_function", target=dequantize):
        for turned in [each for each in weight.users if each.target is aten.t.default]:
            for product in list(turned.users):
                if operands := _linear_operands(product, turned):
                    product.target = quantized_linear
                    product.args = (*operands, *weight.args[1:])
            if not turned.users:
                graph.erase_node(turned)
        if not weight.users:
            graph.erase_node(weight)


def _linear_operands(product: Node, right: Node) -> tuple[Node, Node | None] | None:
    """The x and the bias of `x @ right + bias`."""
    if product.target not in (aten.mm.default, aten.addmm.default) or product.kwargs:
        return None
    bias, x, given = (None, *product.args)[-3:]
    if given is not right or not isinstance(x, Node):
        return None
    if not isinstance(bias, Node):
        return x, None
    return (x, bias) if bias.meta["val"].shape == right.meta["val"].shape[1:] else None
