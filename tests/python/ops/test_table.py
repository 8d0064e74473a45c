"""Every operator against its oracle. OPSNN_TEST_SAMPLES and OPSNN_TEST_SEED widen a run."""

import functools
import os
import random

import pytest
import torch

from opsnn import _aten, _definitions, _planning, _runtime, ops
from opsnn._check import oracle, sampled, swept, table
from opsnn._check.cases import Case
from opsnn._check.rows import ROWS, Arguments, Row
from opsnn._check.samples import usual_settings

SAMPLES = int(os.environ.get("OPSNN_TEST_SAMPLES", "24"))
SEED = int(os.environ.get("OPSNN_TEST_SEED", "0"))
OPERATORS = [op for op in _definitions.all_operators() if not op.is_update]
ANY_OF_EQUALS = ("Topk", "TopkV2", "Sort", "Kthvalue", "NanMedianDim")  # ATen may give any index.


@functools.cache
def checked(op):
    row = table.find(op)
    assert row is not None, f"{op.name} has neither .aten nor a row in opsnn._check.table"
    assert row.oracle or row.check
    samples = SAMPLES // 3 if op.in_place_twin else SAMPLES  # It runs the code of its base.
    tally = sampled.check(op, row, samples, SEED)
    return tally.failure, tally.on_sim, tally.fallbacks


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_operator(op):
    failure, on_sim, fallbacks = checked(op)
    assert not failure, failure.message
    assert on_sim or "sim" not in op.devices, f"it is listed for sim, but {fallbacks[0]['reason']}"


def is_right_on_sim(op):
    """Whether all its calls there were wholly simulated, and agreed with the oracle."""
    if not op.is_update:
        failure, on_sim, fallbacks = checked(op)
        return not failure and on_sim and not fallbacks
    settings = usual_settings(op, {})
    calls = [Case(op, ((3, 67),), dtype, settings) for dtype in op.dtypes]
    with _planning.on_device("sim"):
        return not any(
            _planning.explain(call)["on_cpu"] or swept.attempt(call, {}, None).failure
            for call in calls
        )


def test_most_operators_run_on_sim():
    """With -s, this prints the figure."""
    everything = [op for op in _definitions.all_operators() if not op.plugin]
    others = [op.name for op in everything if not is_right_on_sim(op)]
    count = len(everything) - len(others)
    print(f"\n{count} of {len(everything)} operators run on sim. The others: {' '.join(others)}")
    assert count >= 0.85 * len(everything)


@pytest.mark.parametrize("isa", _runtime.describe()["isas"][1:])
def test_narrower_instruction_set(isa, fresh_python):
    code = f"""
from opsnn import _definitions, _runtime
from opsnn._check import sampled, table
for op in (op for op in _definitions.all_operators() if not (op.is_update or op.in_place_twin)):
    if failure := sampled.check(op, table.find(op), {max(SAMPLES // 6, 4)}, {SEED + 1}).failure:
        print(failure.message)
print(_runtime.describe()["isa"])
"""
    assert fresh_python(code, OPSNN_ISA=isa) == isa


def aten_attends(a):
    """Its kernels crash on some calls that they do not support, and scale the causal mask too."""
    sizes_fit = a.query.numel() and a.key.numel() and a.key.shape == a.value.shape
    additive = a.mask is None or a.mask.is_floating_point()
    return sizes_fit and additive and not a.dropoutP and not (a.isCausal and (a.scale or 1) < 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "op",
    [op for op in OPERATORS if op.aten and table.find(op).oracle is not Row().oracle],
    ids=lambda op: op.name,
)
def test_the_twin_agrees_where_it_is_not_the_oracle(op):
    if op.name == "RmsNorm" and not hasattr(torch.ops.aten, "_fused_rms_norm"):
        pytest.skip("this torch is too old for the twin")
    answered = 0
    for index in range(SAMPLES):
        sample, _ = sampled.draw(op, table.find(op), 8 * index, random.Random(f"{SEED} {index}"))
        if op.name.startswith("Topk") and not sample[4]:
            continue  # ATen leaves the order open, and also which of equal elements it takes.
        if op.name.endswith("IndexCopy") and len(sample[2].unique()) < sample[2].numel():
            continue
        if op.name == "IndexPutImpl":  # Likewise for equal indices, unless their values are added.
            # The twin is bound with a whole axis for each [0], which a float surely is.
            indices = [each.float() if each.shape == (0,) else each for each in sample[1]]
            sample = (sample[0], indices, sample[2], True, sample[4])
        if op.name == "EmbeddingBag" and sample[4] == 0:
            continue  # For sums, ATen leaves out the bags and their sizes.
        if op.name == "Addmv" and not sample[1].numel():
            continue  # ATen then does not broadcast the addend.
        if op.name == "CdistBackward" and (
            sample[4] == -1 or not sample[1].numel() * sample[2].numel()
        ):
            continue  # ATen does not read -1 as infinity, nor broadcast empty batches.
        if op.name in ("Unique", "Unique2"):  # Likewise for NaNs. Every result is asked for.
            sample = (sample[0].nan_to_num(), *[True] * (len(sample) - 1))
        if op.name.startswith("Attention") and not aten_attends(Arguments(op, sample)):
            continue
        ours, theirs = (oracle.mapped(torch.clone, oracle.widened(op, sample)) for _ in range(2))
        try:
            expected = oracle.tensors(*oracle.members(_aten.bind(op, theirs)()))
        except RuntimeError:
            continue
        results = getattr(ops, op.name)(*ours)
        if not op.outputs:
            results = [value for param, value in zip(op.inputs, ours, strict=True) if param.writes]
        pairs = zip(oracle.tensors(*oracle.members(results)), expected, strict=True)
        for given, wanted in list(pairs)[: 1 if op.name in ANY_OF_EQUALS else None]:
            torch.testing.assert_close(given.double(), wanted.double(), equal_nan=True)
        answered += 1
    assert answered >= SAMPLES // 8


def test_a_twin_with_out_writes_there():
    op = _definitions.find("Softshrink")
    x, width = _aten.example(op, (3, 50), torch.float32)
    out = torch.empty_like(x)
    assert _aten.bind(op, (x, width), out)() is out
    torch.testing.assert_close(out, (x - 0.5).clamp(min=0))


def naive_variance(a):
    x, axes = a.x.float(), {"dim": a.dims or None, "keepdim": a.keepDim}
    plain = ((x * x).mean(**axes) - x.mean(**axes) ** 2).double()
    return (plain * a.twin() / a.twin(correction=0)).where(a.twin() > 0, a.twin())


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("Add", lambda a: a.twin(y=a.y * (1 + 4e-6) if a.y.is_floating_point() else a.y)),
        ("Softshrink", lambda a: a.twin(width=a.width * (1 + 4e-6))),
        ("VarCorrection", lambda a: a.twin(correction=a.correction + 1e-3)),
        ("VarCorrection", naive_variance),
        ("LogSumExp", lambda a: a.twin() + 1e-5),
        ("LogSumExp", lambda a: a.twin().where(a.twin() > -104, -torch.inf)),
        ("CosineSimilarity", lambda a: a.twin(eps=0)),
        ("CosineSimilarity", lambda a: a.twin() * (1 + 1e-5)),
        ("ThresholdBackward", lambda a: a.twin(threshold=a.threshold - 1e-30)),
    ],
)
def test_a_derived_bound_tells_a_slightly_wrong_formula(name, wrong):
    op = _definitions.find(name)
    assert name not in ROWS or name == "ThresholdBackward"

    def sample(d):  # One that ATen takes.
        return sampled.draw(op, Row(), 0, d.rng)[0]

    assert sampled.check(op, Row(sample, wrong), 100).failure.kind == "wrong_value"
