"""Explains and runs calls on the simulator, under its own plan or another."""

import inspect

from opsnn import _definitions, _native, _planning, ops

SMALL = "sim:cores=7,ub_bytes=4096,block_bytes=8,operand_bytes=8192,accumulator_bytes=2048"


def _bind(name, args, kwargs):
    op = next(op for op in _definitions.all_operators() if op.name == name)
    bound = inspect.signature(getattr(ops, name)).bind(*args, **kwargs)
    bound.apply_defaults()
    params = (*op.inputs, *op.outputs)
    return op, {p.name: value for p, value in zip(params, bound.arguments.values(), strict=True)}


def explain(name, *args, device="sim", plan=None, **kwargs):
    """The report of opsnnExplain on `ops.<name>(*args, **kwargs)`."""
    with _planning.on_device(device):
        return _planning.report(*_bind(name, args, kwargs), plan)


def simulate(name, *args, device="sim", plan=None, **kwargs):
    """The call's results. Under a `plan`, outputs must be given, and nothing is returned."""
    with _planning.on_device(device):
        if plan is None:
            return getattr(ops, name)(*args, **kwargs)
        return _native.run_with_plan(*_bind(name, args, kwargs), plan)


def kinds(report):
    return sorted(finding["kind"] for finding in report["findings"])


def share_of_roofline(report):
    return report["model"]["least_cycles"] / report["model"]["cycles"]
