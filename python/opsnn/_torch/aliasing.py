"""Which values of a traced graph share memory, and the copies that this allows us to omit."""

import collections
import operator
from typing import Any

import torch
from torch.fx import Graph, Node

aten = torch.ops.aten

# Each gives its first argument with some elements changed.
_UPDATES = {
    aten.index_copy.default,
    aten.index_put.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
}
_UNDECLARED_VIEWS = {
    aten._unsafe_view.default,
    aten.unsafe_split.Tensor,
    aten.unsafe_split_with_sizes.default,
}
# These address the storage itself, so it must be the one that eager would have.
_BY_STORAGE = {aten.as_strided.default, aten.as_strided_scatter.default}


def is_view(target: Any) -> bool:
    return getattr(target, "is_view", False) or target in _UNDECLARED_VIEWS


def mutates(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


class Aliasing:
    def __init__(self, graph: Graph) -> None:
        self.position = {node: k for k, node in enumerate(graph.nodes)}
        self.root: dict[Node, Node] = {}
        self.readers: dict[Node, list[Node]] = collections.defaultdict(list)  # By root, in order.
        self._mutated: set[Node] = set()
        for node in graph.nodes:
            inputs = node.all_input_nodes
            is_member = node.target is operator.getitem and is_view(inputs[0].target)
            is_alias = is_view(node.target) or is_member or mutates(node)
            self.root[node] = self.root[inputs[0]] if is_alias and inputs else node
            for each in inputs:
                self.readers[self.root[each]].append(node)
            if mutates(node):
                written = inputs[:1] if node.target is aten.copy_.default else inputs
                self._mutated.update(self.root[each] for each in written)

    def is_mutated(self, node: Node) -> bool:
        return self.root[node] in self._mutated

    def may_share(self, clone: Node) -> bool:
        """Whether nobody could tell a clone from its source."""
        source = self.root[clone.all_input_nodes[0]]
        is_written = source in self._mutated or source.target in _UPDATES or clone in self._mutated
        return not is_written and not self._shows(clone)

    def may_overwrite(self, node: Node) -> bool:
        """Whether an update, as of a cache, can be made in the input that it is copied back to."""
        if node.target not in _UPDATES or self._shows(node):
            return False
        first, *others = node.all_input_nodes
        if first.op != "placeholder" or any(self.root[each] is first for each in others):
            return False
        reads = [each for each in self.readers[first] if self.position[each] >= self.position[node]]
        is_copied_back = reads[-1].target is aten.copy_.default and reads[-1].args == (first, node)
        return len(reads) == 2 and is_copied_back and not any(e is first for e in node.args[1:])

    def _shows(self, root: Node) -> bool:
        return any(each.op == "output" or each.target in _BY_STORAGE for each in self.readers[root])
