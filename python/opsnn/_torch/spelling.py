"""Reads Dynamo's nodes alike however they were spelt: `a * b`, `a.mul(b)`, `torch.mul(a, b)`."""

import contextlib
import operator
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import Node

_PYTHON_FUNCTIONS = (F.softmax, F.dropout, F.cross_entropy, F.rms_norm)
_TENSOR_FUNCTIONS = (torch._C._VariableFunctions, torch._C._nn)
_PURE_OPERATORS = (
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.neg),
    *(operator.pow, operator.matmul, operator.getitem, operator.gt, operator.eq, getattr),
)


class Mismatch(Exception):
    pass


def require(condition: Any) -> None:
    if not condition:
        raise Mismatch


class Match:
    """The nodes of one pattern, taken one by one from the last."""

    def __init__(self, last: Node) -> None:
        self._last = last
        self._taken: list[Node] = []

    @staticmethod
    def name_of(node: Any) -> str | None:
        """None unless the node is a call that changes neither a tensor nor one of torch's modes."""
        if not isinstance(node, Node) or "out" in node.kwargs:
            return None
        target: Any = node.target
        if node.op == "call_method":
            name = str(target)
        elif node.op != "call_function":
            return None
        elif target in _PURE_OPERATORS or target in _PYTHON_FUNCTIONS:
            name = target.__name__
            if target is F.dropout and (node.kwargs.get("inplace") or any(node.args[3:])):
                return None
        elif isinstance(target, types.BuiltinFunctionType):
            name = target.__name__
            if not any(getattr(home, name, None) is target for home in _TENSOR_FUNCTIONS):
                return None
        else:
            return None
        return None if name.startswith("_") or name.endswith("_") else name

    def take(
        self, node: Any, *names: str, named: Mapping[str, Any] | None = None, others: bool = False
    ) -> list[Any]:
        """The arguments of a call by one of these names. Raises Mismatch for anything else.

        `named` has the parameters that follow the first, with their defaults. Without it, keywords
        are a mismatch, unless the caller accounts for the `others`.
        """
        require(self.name_of(node) in names and node.args)
        keywords = {k: v for k, v in node.kwargs.items() if k != "_stacklevel"}
        positional = node.args[:2] + node.args[3:] if node.target is F.softmax else node.args
        if named is None:
            require(others or (not keywords and len(positional) <= 2 + ("transpose" in names)))
            arguments = list(positional)
        else:
            require(keywords.keys() <= named.keys() and len(positional) <= 1 + len(named))
            given = {**named, **dict(zip(named, positional[1:], strict=False)), **keywords}
            arguments = [positional[0], *given.values()]
        self._taken.append(node)
        return arguments

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """A mismatch inside only undoes what was taken there."""
        count = len(self._taken)
        try:
            yield
        except Mismatch:
            del self._taken[count:]

    def replace(self, function: Callable[..., Any], *arguments: Any) -> None:
        last, taken = self._last, set(self._taken)
        # An inner value that is used twice would have to be computed anyway. A cast of the input
        # is cheap, and is often shared with a residual.
        for node in taken - {last}:
            is_cast = self.name_of(node) in ("to", "float") and node.args[0] not in taken
            require(is_cast or node.users.keys() <= taken)
        # The inputs are read later than they were, so nothing between may write.
        node, unseen = last, set(taken)
        while unseen:
            require(node.op in ("placeholder", "get_attr") or self.name_of(node) is not None)
            unseen.discard(node)
            node = node.prev
        graph, example = last.graph, last.meta["example_value"]
        with graph.inserting_before(last):
            result = graph.call_function(function, arguments)
        result.meta = last.meta.copy()  # Checkpointing and stack traces are marked there.
        # The user's code may go on to view the result, or return it.
        last.op, last.target = "call_function", _laid_out
        last.args, last.kwargs = (result, memory_order(example)), {}
        for node in sorted(taken - {last}, reverse=True):
            if not node.users:
                node.graph.erase_node(node)


def hint(size: Any) -> int:
    """A size as it was in tracing, without a guard on it."""
    return getattr(getattr(size, "node", None), "hint", size) or 0


def memory_order(example: torch.Tensor) -> list[int]:
    """The axes of a traced tensor, from the slowest to the fastest."""
    strides = [*map(hint, example.stride())]
    return sorted(range(example.ndim), key=lambda axis: -strides[axis])


def _laid_out(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    """Dense, with the axes in this order in memory."""
    if (permuted := tensor.permute(order)).is_contiguous():
        return tensor
    return permuted.contiguous().permute([order.index(axis) for axis in range(len(order))])
