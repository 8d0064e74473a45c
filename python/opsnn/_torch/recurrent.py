"""Gives each layer of an LSTM or a GRU one operator, where torch would trace every time step."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from opsnn import ops
from opsnn._torch import fused, patterns

# What a layer saves for its gradient, by the number of its states: a GRU has one, an LSTM two.
SAVED = {1: ("r", "z", "n", "hn", "h"), 2: ("i", "g", "f", "o", "h", "c", "tanhC")}


def forward_call(x: Any, params: list[Any], hx: list[Any], results: Any) -> tuple[str, Any]:
    """Our operator and its arguments, for torch's tensors or for lowered ones."""
    y, last, saved = results
    named = _common(x, params, hx, saved) | {"train": saved is not None}
    named |= {"out": y, "lastH": last.select(0, 0)}
    return ("LSTM", named | {"lastC": last.select(0, 1)}) if len(hx) == 2 else ("GRU", named)


def backward_call(
    dy: Any, dlast: Any, x: Any, params: list[Any], hx: list[Any], saved: Any, results: list[Any]
) -> tuple[str, Any]:
    named = _common(x, params, hx, saved) | {"dy": dy, "dlastH": dlast.select(0, 0)}
    named |= {"dx": results[0], "dparams": results[1 : -len(hx)], "dh": results[-len(hx)]}
    if len(hx) == 1:
        return "GRUBackward", named
    return "LstmBackward", named | {"dlastC": dlast.select(0, 1), "dc": results[-1]}


def _common(x: Any, params: list[Any], hx: list[Any], saved: Any) -> dict[str, Any]:
    directions = int(hx[0].shape[0])
    named = {"x": x, "params": params, "hx": hx if len(hx) == 2 else hx[0]}
    named |= {"hasBiases": len(params) == 4 * directions, "bidirectional": directions == 2}
    for k, name in enumerate(SAVED[len(hx)] if saved is not None else ()):
        named[name] = [saved.select(0, k).select(0, each) for each in range(directions)]
    return named


def _layer_shapes(x: Tensor, params: list[Tensor], hx: list[Tensor]) -> Any:
    directions, rows, units = hx[0].shape
    saved = len(SAVED[len(hx)]), directions, x.shape[0], rows, units
    return (
        x.new_empty((x.shape[0], rows, directions * units)),
        x.new_empty((len(hx), *hx[0].shape)),
        x.new_empty(saved, dtype=torch.promote_types(x.dtype, torch.float32)),
    )


@fused._shaped_by(_layer_shapes)
def recurrent_layer(
    x: Tensor, params: list[Tensor], hx: list[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """Of [T, B, I]: the outputs, the last states one above the other, and what is saved."""
    results = _layer_shapes(x, params, hx)
    name, named = forward_call(x.detach(), _detached(params), _detached(hx), results)
    getattr(ops, name)(**named)
    return results[0], results[1], results[2]


def _gradient_shapes(
    dy: Tensor, dlast: Tensor, x: Tensor, params: Any, hx: Any, saved: Tensor
) -> Any:
    return [each.new_empty(each.shape) for each in (x, *params, *hx)]


@fused._shaped_by(_gradient_shapes)
def recurrent_layer_backward(
    dy: Tensor, dlast: Tensor, x: Tensor, params: list[Tensor], hx: list[Tensor], saved: Tensor
) -> list[Tensor]:
    dy, dlast, x = _detached([dy, dlast, x])
    results: list[Tensor] = _gradient_shapes(dy, dlast, x, params, hx, saved)
    name, named = backward_call(dy, dlast, x, _detached(params), _detached(hx), saved, results)
    getattr(ops, name)(**named)
    return results


def _detached(tensors: list[Tensor]) -> list[Tensor]:
    return [each.detach() for each in tensors]


def _save(ctx: Any, inputs: Any, output: Any) -> None:
    x, params, hx = inputs
    ctx.mark_non_differentiable(output[2])
    ctx.save_for_backward(*(fused.snapshot(each.detach()) for each in (output[2], x, *params, *hx)))
    ctx.states = len(hx)


def _backward(ctx: Any, dy: Tensor, dlast: Tensor, _: Any) -> Any:
    (saved, x, *rest), cut = ctx.saved_tensors, -ctx.states
    dx, *found = recurrent_layer_backward(dy, dlast, x, rest[:cut], rest[cut:], saved)
    return dx, found[:cut], found[cut:]


torch.library.register_autograd(recurrent_layer, _backward, setup_context=_save, lib=fused._LIBRARY)


def _stack(x: Tensor, hx: Any, params: Any, *options: Any) -> tuple[Tensor, ...]:
    """As torch.lstm and torch.gru."""
    _, layers, dropout, train, bidirectional, batch_first = options
    hx = [hx] if isinstance(hx, Tensor) else hx
    directions, count, lasts = 1 + bidirectional, len(params) // layers, []
    y = x.transpose(0, 1) if batch_first else x
    for k in range(layers):
        y = F.dropout(y, dropout, train) if k else y
        states = [each[k * directions : (k + 1) * directions] for each in hx]
        y, last, _ = recurrent_layer(y, list(params[k * count : (k + 1) * count]), states)
        lasts.append(last)
    ends = (torch.cat([last[k] for last in lasts]) for k in range(len(hx)))
    return y.transpose(0, 1) if batch_first else y, *ends


def _is_plain(node: Node) -> bool:
    """Not packed, without projections, and all in one dtype, which autocast does not change."""
    if node.kwargs or len(node.args) != 9 or not isinstance(node.args[3], bool):
        return False
    has_biases, layers, _, _, bidirectional, _ = options = node.args[3:]
    if any(isinstance(each, Node) for each in (*options[:2], *options[3:])):
        return False
    arguments: Any = node.args
    examples = [each.meta["example_value"] for each in node.all_input_nodes]
    tensors = [each for each in (*examples, *node.meta["example_value"]) if torch.is_tensor(each)]
    count = layers * (2 if bidirectional else 1) * (4 if has_biases else 2)  # type: ignore[operator]
    is_alike = all(x.is_cpu and x.dtype == tensors[0].dtype for x in tensors)
    return is_alike and len(arguments[2]) == count and not torch.is_autocast_enabled("cpu")


def rewrite(module: GraphModule) -> None:
    for each in patterns.rewritable(module):
        layers = [node for node in each.graph.nodes if node.target in (torch.lstm, torch.gru)]
        for node in filter(_is_plain, layers):
            node.target = _stack
            each.recompile()
