"""An operator that names an ATen overload serves it under torch.compile."""

import random

import pytest
import torch
from compiling import compiled, native
from opinfo_sweep import Comparing, Findings

from opsnn import _aten
from opsnn._check import oracle, sampled, table
from opsnn._torch import lowering

aten = torch.ops.aten
# GradScaler's two write several arguments in place, and so run in ATen.
TWINS = {
    overload: op for overload, (op, *_) in lowering._twins().items() if "_amp_" not in str(overload)
}


@pytest.mark.filterwarnings("ignore")
def test_each_twin_runs_on_opsnn_with_the_verifiers_arguments():
    unserved = {}
    for overload, op in TWINS.items():
        findings = Findings()
        for index in range(24):
            sample, _ = sampled.draw(op, table.find(op), 8 * index, random.Random(index))
            arguments = oracle.mapped(torch.clone, oracle.widened(op, sample))
            if not all(x.numel() for x in oracle.tensors(*arguments)):
                continue
            try:
                call, findings = _aten.bind(op, arguments), Findings()
                with Comparing(findings):
                    call()
            except (RuntimeError, IndexError, TypeError, ValueError):  # We take more than ATen.
                continue
            if findings.calls and not findings.faults:
                break
        else:
            unserved[str(overload)] = str(findings)
    assert not unserved


def test_the_foreach_twins_in_one_traced_graph():
    def calls():
        torch.manual_seed(0)
        chosen = (op for overload, op in TWINS.items() if overload in traceable)
        return [_aten.bind(op, _aten.example(op, (4, 6), torch.float32)) for op in chosen]

    def each_of(calls):
        return [call() for call in calls]

    traceable = {each for each in TWINS if "_foreach_" in str(each)} - {
        aten._foreach_addcdiv.Tensor,
        aten._foreach_addcmul.Tensor,  # Torch cannot trace these.
    }
    torch.testing.assert_close(compiled(each_of)(calls()), each_of(calls()), equal_nan=True)
    assert {each.__name__.removesuffix(".default") for each in traceable} <= native().keys()
