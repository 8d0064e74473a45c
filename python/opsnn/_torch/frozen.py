"""The arguments that `freeze` makes constants of, and how a change in them is noticed."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from opsnn import _native
from opsnn._torch.aliasing import mutates
from opsnn._torch.steps import reader
from opsnn._torch.tensors import DTYPE_CODES

aten = torch.ops.aten


class Frozen:
    def __init__(self, module: GraphModule, arguments: list[Any]) -> None:
        self._weights: list[int] = []
        # Eager training changes these with no new version, so their bytes are compared.
        self._statistics: list[int] = []
        nodes = module.graph.find_nodes(op="placeholder", sort=False)
        for k, (node, given) in enumerate(zip(nodes, arguments, strict=True)):
            if type(given) not in (torch.Tensor, torch.nn.Parameter) or not given.is_cpu:
                continue
            is_readable = given.dtype in DTYPE_CODES and given.ndim <= 8
            if given.layout != torch.strided or not is_readable or any(map(mutates, node.users)):
                continue
            if _is_statistic(node) and given.is_contiguous():
                self._statistics.append(k)
            elif type(given) is torch.nn.Parameter and not given.is_inference():
                self._weights.append(k)
        self.positions = self._weights + self._statistics

    def fingerprint(self, arguments: list[Any]) -> tuple[bytes, bytes]:
        """Where they lie, and what shows their contents."""
        return _native.fingerprint(reader, arguments, self._weights, self._statistics)


def _is_statistic(node: Node) -> bool:
    norm = aten._native_batch_norm_legit_no_training.default
    return any(user.target is norm and node in user.args[3:5] for user in node.users)
