"""Every operator against the oracle table. OPSNN_TEST_SAMPLES and OPSNN_TEST_SEED widen a run."""

import os

import pytest

from opsnn import _definitions, _runtime, _table
from opsnn._check import references
from opsnn._table import _trial

SAMPLES = int(os.environ.get("OPSNN_TEST_SAMPLES", "24"))
SEED = int(os.environ.get("OPSNN_TEST_SEED", "0"))
OPERATORS = [
    op
    for op in _definitions.all_operators()
    if not op.plugin and op.name not in references.BUILT_IN
]


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_operator(op):
    case = _table.find(op)
    assert case is not None, f"{op.name} has no entry in opsnn._table"
    assert case.oracle or case.check
    _trial.check(op, case, SAMPLES, SEED)


@pytest.mark.parametrize("isa", ["avx2", "baseline"])
def test_narrower_instruction_set(isa, fresh_python):
    if isa == "avx2" and _runtime.describe()["isa"] not in ("avx2", "avx512"):
        pytest.skip("this processor has no AVX2")
    code = f"""
from opsnn import _definitions, _runtime, _table
from opsnn._table import _trial
for op in _definitions.all_operators():
    if op.name in {[op.name for op in OPERATORS]}:
        try:
            _trial.check(op, _table.find(op), {max(SAMPLES // 6, 4)}, {SEED + 1})
        except AssertionError as mismatch:
            print(mismatch)
print(_runtime.describe()["isa"])
"""
    assert fresh_python(code, OPSNN_ISA=isa) == isa
