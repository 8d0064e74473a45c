"""Joins pairs of traced calls of which the first alone could only run in ATen."""

import operator

import torch
from torch.fx import Graph

aten = torch.ops.aten

_REPORTING = {
    aten.linalg_inv_ex.default,
    aten.linalg_cholesky_ex.default,
    aten.linalg_lu_factor_ex.default,
}


def resolve_conjugates(graph: Graph) -> None:
    """A lazy conjugate is cloned before anything computes with it."""
    for lazy in graph.find_nodes(op="call_function", target=aten._conj.default):
        for clone in [user for user in lazy.users if user.target is aten.clone.default]:
            with graph.inserting_before(clone):
                resolved = graph.call_function(aten._conj_physical.default, lazy.args)
            resolved.meta = clone.meta
            clone.replace_all_uses_with(resolved)
            graph.erase_node(clone)
        if not lazy.users:
            graph.erase_node(lazy)


def join_error_checks(graph: Graph) -> None:
    """torch.linalg.inv is inv_ex and then a check of its `info`, which inv_ex can make itself."""
    for check in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        if check.args[1] is not aten._linalg_check_errors.default:
            continue
        token, _, info = check.args[:3]
        if info.target is not operator.getitem:
            continue
        source = info.args[0]
        if source.target in _REPORTING and all(user.args[1] == 0 for user in check.users):
            source.update_kwarg("check_errors", True)
            for user in list(check.users):
                user.replace_all_uses_with(token)
                graph.erase_node(user)
            graph.erase_node(check)
