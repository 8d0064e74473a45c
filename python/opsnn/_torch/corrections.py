"""Mends the ways in which AOTAutograd's graphs differ from eager PyTorch."""

import collections
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch._prims.rng_prims import run_with_rng_state
from torch._subclasses import FakeTensor
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import CheckpointPolicy

from opsnn._torch import fused
from opsnn._torch.aliasing import Aliasing
from opsnn._torch.spelling import Match, memory_order

aten = torch.ops.aten

# With the place of the weight among the arguments.
_NORMS = {
    aten.native_layer_norm.default: 2,
    aten.native_group_norm.default: 1,
    aten._native_batch_norm_legit_functional.default: 1,
    aten.native_layer_norm_backward.default: 5,
    aten.native_group_norm_backward.default: 4,
    aten.native_batch_norm_backward.default: 2,
}


def _sharers(graph: Graph) -> list[list[Node]]:
    """The inputs and outputs that lie in each storage, inputs first; none if nothing is written."""
    if all(Match.name_of(node) for node in graph.nodes if node.op.startswith("call")):
        return []
    sharers = collections.defaultdict(list)
    for node in (*graph.find_nodes(op="placeholder"), *graph.output_node().all_input_nodes):
        example = node.meta.get("example_value")
        if isinstance(example, FakeTensor) and example.layout == torch.strided:
            sharers[StorageWeakRef(example.untyped_storage())].append(node)
    return list(sharers.values())


def misplaces_views(captured: GraphModule) -> bool:
    """Whether it returns a view of an input that it writes, of dynamic size and not row-major.

    AOTAutograd would give that view the strides that it has in a row-major copy.
    """
    for first, *others in _sharers(captured.graph):
        example = first.meta["example_value"]
        may_be_written = first.op == "placeholder" and (example.is_inference() or example._version)
        views = [each.meta["example_value"] for each in others if each.op != "placeholder"]
        if may_be_written and free_symbols(views) and not example.is_contiguous():
            return True
    return False


def keep_output_strides(captured: GraphModule) -> None:
    """A write in place is traced as a functional operator, whose result may have other strides."""
    graph, output = captured.graph, captured.graph.output_node()
    if not (sharers := _sharers(graph)):
        return
    writes_permuted = any(map(_is_permuted_and_written, graph.nodes))
    # A copy would end any aliasing.
    for node in (nodes[0] for nodes in sharers if len(nodes) == 1):
        example = node.meta["example_value"]
        if not node.op.startswith("call") or not example.is_cpu or free_unbacked_symbols(example):
            continue
        if example.is_inference() != torch.is_inference_mode_enabled():
            continue
        if _is_permuted(example) or (writes_permuted and example.is_contiguous()):
            with graph.inserting_before(output):
                copy = graph.call_function(_copy, (node, memory_order(example)))
            output.replace_input_with(node, copy)
    captured.recompile()


def _is_permuted_and_written(node: Node) -> bool:
    example = node.meta.get("example_value")
    if not isinstance(example, FakeTensor) or example.is_inference() or not example._version:
        return False
    return (node.op == "placeholder" or example._base is None) and _is_permuted(example)


def _is_permuted(example: torch.Tensor) -> bool:
    """Dense, but not row-major."""
    if example.layout != torch.strided or example.is_nested or free_unbacked_symbols(example):
        return False
    return not example.is_contiguous() and example.permute(memory_order(example)).is_contiguous()


@torch.enable_grad()  # The graph may end in another mode than the tensor was made in.
def _copy(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device="cpu").copy_(tensor)


def drop_snapshots(joint: GraphModule) -> None:
    aliasing = Aliasing(joint.graph)
    for node in joint.graph.find_nodes(op="call_function", target=fused.snapshot):
        source = node.args[0]
        if not aliasing.is_mutated(source):
            _retrace(node, source.meta["val"])
            node.replace_all_uses_with(source)
            joint.graph.erase_node(node)


def save_what_is_compared(joint: GraphModule) -> None:
    """The gradient of a maximum looks for the elements that equal it.

    Computed again, they might round at other places, and then none would.
    """
    for node in joint.graph.find_nodes(op="call_function", target=aten.eq.Tensor):
        for operand in node.all_input_nodes:
            if operand.op == "call_function" and operand.meta["val"].is_floating_point():
                operand.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def widen_statistics(joint: GraphModule) -> None:
    """ATen gives float32 weights float32 statistics and gradients, but its tracing does not."""
    for node in joint.graph.nodes:
        weight = node.args[_NORMS[node.target]] if node.target in _NORMS else None
        if not isinstance(weight, Node) or weight.meta["val"].dtype != torch.float32:
            continue
        results = list(node.meta["val"])
        with weight.meta["val"].fake_mode:
            results[1:3] = (None if each is None else each.float() for each in results[1:3])
        node.meta["val"] = tuple(results)
        for member in node.users:
            _retrace(member, results[member.args[1]])


def trace_replayed_draws(backward: GraphModule) -> None:
    """Checkpointing draws each seed again, in a node that does not say what it gives."""
    for node in backward.graph.find_nodes(op="call_function", target=run_with_rng_state):
        if node.args[1] is aten.randint.default and (mode := detect_fake_mode()) is not None:
            args: Any = map_arg(node.args[2:], lambda size: size.meta["val"])
            with mode:
                node.meta["val"] = aten.randint.default(*args, **node.kwargs)


def _retrace(node: Node, traced: torch.Tensor | None) -> None:
    node.meta["val"] = traced
    for user in node.users:
        if user.target in (aten.detach.default, aten.alias.default):
            _retrace(user, traced)
