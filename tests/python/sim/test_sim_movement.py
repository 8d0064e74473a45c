"""Copies, programs, gathers, scatters, generated values and steps on sim: many tiles, and plans."""

import pytest
import torch
import torch.nn.functional as F
from sim_support import SMALL, explain, kinds, share_of_roofline, simulate

from opsnn import ops

DEVICES = ["sim", SMALL]
WHOLE_AXIS = torch.empty(0)


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def indices(end, *shape):
    return torch.randint(end, shape, generator=torch.Generator().manual_seed(end))


def on_sim(name, *args, device="sim", **kwargs):
    assert explain(name, *args, device=device, **kwargs)["on_cpu"] == []
    return simulate(name, *args, device=device, **kwargs)


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype)


def ids(*shape):
    return torch.empty(shape, dtype=torch.int64)


def adam(*sizes, dtype=torch.float32):
    weights, grads, firsts = ([randn(n + k, dtype=dtype)[k:] for n in sizes] for k in range(3))
    seconds = [each.square() for each in firsts]
    return {
        "paramsRef": weights,
        "grads": grads,
        "expAvgsRef": firsts,
        "expAvgSqsRef": seconds,
        "stepsRef": [torch.ones(()) for _ in sizes],
    }


MODEL_CALLS = {
    "heads": ("Permute", empty(4, 128, 9, 64), [0, 2, 1, 3]),
    "transpose": ("Permute", empty(1001, 1027, dtype=torch.bfloat16), [1, 0]),
    "channels last": ("Permute", empty(8, 3, 224, 224), [0, 2, 3, 1]),
    "channels first": ("Permute", empty(32, 7, 7, 512), [0, 3, 1, 2]),
    "halves": ("Cat", [empty(4, 9, 128, 32)] * 2, -1),
    "pairs": ("Stack", [empty(512, 9, 32)] * 2, -1),
    "border": ("ConstantPadNd", empty(2, 64, 56, 56), [1, 1, 1, 1]),
    "per channel": ("InplaceCopy", empty(32, 512, 7, 7), empty(512, 1, 1)),
    "per row": ("InplaceCopy", empty(1001, 577), empty(1001, 1)),
    "cast": ("Cast", empty(1000, 1001), torch.float16),
    "causal mask": ("Tril", empty(1024, 1024, dtype=torch.bool)),
    "embedding": ("Embedding", empty(4096, 576), ids(8, 256)),
    "lookup": ("Index", empty(4096, 576), [ids(2048)]),
    "embedding gradient": ("EmbeddingDenseBackward", empty(8, 128, 576), ids(8, 128), 4096),
    "dropout": ("DropoutDoMask", empty(2048, 1536), empty(2048 * 192, dtype=torch.uint8), 0.1),
    "norm": ("GradNorm", [empty(1536, 576), empty(576), empty(1000, 1001)]),
}


@pytest.mark.parametrize("call", MODEL_CALLS)
def test_default_plans_of_model_sized_calls_draw_no_warning_and_keep_the_copies_busy(call):
    report = explain(*MODEL_CALLS[call])
    assert kinds(report) == []
    assert share_of_roofline(report) > 0.4


def test_a_program_reads_broadcast_and_transposed_operands():
    x, per_channel = randn(3, 37, 5, 67).permute(0, 3, 1, 2), [randn(67 + k)[k:] for k in range(4)]
    arguments = dict(zip(("weight", "bias", "mean", "invstd"), per_channel, strict=True))
    weight, bias, mean, invstd = (each.double()[:, None, None] for each in per_channel)
    for device in DEVICES:
        out = on_sim("BatchNormElemt", x, **arguments, out=empty(*x.shape), device=device)
        torch.testing.assert_close(out, ((x - mean) * invstd * weight + bias).float())
    report = explain("BatchNormElemt", x, **arguments, out=empty(*x.shape))
    assert report["graph"]["after"][-1]["kernel"] == "program_tiles"


@pytest.mark.parametrize("tile", [1, 7, 100, 4096])
@pytest.mark.parametrize(("buffers", "cores"), [(1, 1), (3, 5)])
def test_any_plan_of_a_copy_gives_the_same_result(tile, buffers, cores):
    plan = {"tileElements": tile, "bufferNum": buffers, "coreNum": cores}
    x, out = randn(3, 19, 17).mT, empty(3, 17, 19)
    simulate("Tril", x, 2, out=out, plan=plan)
    assert torch.equal(out, x.tril(2))
    out = empty(3, 20, 22)
    simulate("ConstantPadNd", x, [1, 2, 3, 0], 5, out=out, plan=plan)
    assert torch.equal(out, F.pad(x, [1, 2, 3, 0], value=5))
    simulate("ReflectionPad2d", x, [1, 2, 3, 0], out=out, plan=plan)
    assert torch.equal(out, F.pad(x, [1, 2, 3, 0], mode="reflect"))


@pytest.mark.parametrize("tile", [1, 7, 100, 1024])
@pytest.mark.parametrize(("buffers", "cores"), [(1, 1), (3, 5)])
def test_any_plan_of_a_gather_or_a_scatter_gives_the_same_result(tile, buffers, cores):
    plan = {"bufferNum": buffers, "coreNum": cores}
    x, at = indices(9, 6, 11).half(), indices(6, 30)
    rows, out = empty(30, 11, dtype=x.dtype), torch.empty_like(x)
    simulate("IndexSelect", x, 0, at, out=rows, plan={"tileElements": tile, **plan})
    assert torch.equal(rows, x[at])
    simulate("IndexAdd", x, 0, at, rows, out=out, plan={"scatter.tileElements": tile, **plan})
    assert torch.equal(out, x.double().index_add(0, at, rows.double()).half())


def test_plans_that_cannot_work_are_findings():
    call = ("Cast", empty(1 << 20), torch.float16)
    assert "ub_overflow" in kinds(explain(*call, plan={"tileElements": 1 << 20}))
    assert "never_covered" in kinds(explain(*call, plan={"blockDim": 47}))
    assert "out_of_bounds" in kinds(explain(*call, plan={"coreNum": 49}))


def test_a_buffer_that_holds_no_block_of_state_is_declined_with_the_numbers():
    (fallen,) = explain("AdamStepV2", **adam(1000), device="sim:ub_bytes=2000")["on_cpu"]
    assert "of 256 elements, needs 7168 bytes, and the unified buffer has 2000" in fallen["reason"]


@pytest.mark.parametrize("device", DEVICES)
def test_gathers(device):
    x, rows, each = randn(40, 5, 33), indices(40, 90), indices(33, 40, 5, 20)
    assert torch.equal(on_sim("Gather", x, 2, each, device=device), x.gather(2, each))
    columns = indices(33, 90) - 20
    picked = on_sim("Index", x, [rows, WHOLE_AXIS, columns], device=device)
    assert torch.equal(picked, x[rows, :, columns])
    mask = randn(5, 33) > 0
    picked = on_sim("Index", x, [WHOLE_AXIS, mask], out=torch.empty_like(x[:, mask]), device=device)
    assert torch.equal(picked, x[:, mask])


@pytest.mark.parametrize("device", DEVICES)
def test_the_last_of_equal_indices_wins_across_tiles_and_cores(device):
    x, at, terms = randn(50, 9), indices(50, 700), randn(700, 9)
    expected = x.clone()
    for row, term in zip(at.tolist(), terms, strict=True):
        expected[row] = term
    assert torch.equal(on_sim("IndexCopy", x, 0, at, terms, device=device), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sums_across_tiles_and_cores_are_rounded_once(device, dtype):
    # These sums are exact in fp32, and not in bfloat16.
    x, at, terms = indices(99, 20, 9).to(dtype), indices(20, 700), indices(255, 700, 9).to(dtype)
    expected = x.double().index_add(0, at, terms.double(), alpha=3).to(dtype)
    assert torch.equal(on_sim("IndexAdd", x, 0, at, terms, 3, device=device), expected)
    notes = explain("IndexAdd", x, 0, at, terms, device=device)["notes"]
    assert ("atomically" in notes[0]) == (dtype == torch.float32)


def test_an_order_that_would_cost_too_many_reads_is_declined_with_the_numbers():
    call = ("IndexCopy", empty(10), 0, ids(200_000), empty(200_000))
    (fallen,) = explain(*call, device=SMALL)["on_cpu"]
    assert "would have to read 200000 indices" in fallen["reason"]


def test_a_sum_starts_from_x_and_not_from_its_rounded_copy():
    x, out = torch.tensor([257.0]), empty(1, dtype=torch.bfloat16)
    on_sim("IndexAdd", x, 0, torch.tensor([0]), torch.tensor([-256.0]), out=out)
    assert out.item() == 1


@pytest.mark.parametrize(("reduce", "name"), [(3, "amax"), (5, "mean")])
def test_merges_of_single_elements(reduce, name):
    x, at, terms = randn(3, 40), indices(40, 3, 500), randn(3, 500)
    expected = x.double().scatter_reduce(1, at, terms.double(), name, include_self=False)
    merged = on_sim("ScatterReduce", x, 1, at, terms, reduce, False, device=SMALL)
    torch.testing.assert_close(merged, expected.float())


@pytest.mark.parametrize("device", DEVICES)
def test_masks_that_span_many_tiles(device):
    x, mask, source = randn(70, 101), randn(101, 70).mT > 1, randn(2000)
    expected = x.masked_scatter(mask, source)
    filled, put = x.clone(), x.clone()
    on_sim("InplaceMaskedScatter", filled, mask, source, device=device)
    on_sim("IndexPutImpl", put, [mask], source[: int(mask.sum())], device=device)
    assert torch.equal(filled, expected)
    assert torch.equal(put, expected)


@pytest.mark.parametrize(
    ("size", "trues", "accumulate"), [(129, 81, False), (164, 144, False), (224, 135, True)]
)
def test_tiles_still_fit_when_a_mask_leaves_fewer_terms_than_were_planned(size, trues, accumulate):
    x, mask = torch.zeros(size), torch.arange(size) < trues
    on_sim("IndexPutImpl", x, [mask], torch.tensor(1.0), accumulate, device=SMALL)
    assert torch.equal(x, mask.float())


def test_repeats_that_span_many_tiles():
    counts = indices(4, 3000)
    out = on_sim("RepeatInterleaveTensor", counts, int(counts.sum()), device=SMALL)
    assert torch.equal(out, torch.repeat_interleave(counts))


@pytest.mark.parametrize("tile", [8, 104, 4096])
def test_dropout_reads_its_mask_for_several_tiles_at_a_time(tile):
    x, mask, out = randn(9001), indices(256, 1136).byte(), empty(9001)
    kept = (mask[:, None] >> torch.arange(8) & 1).flatten()[:9001]
    simulate("DropoutDoMask", x, mask, 0.5, out=out, plan={"tileElements": tile, "coreNum": 2})
    assert torch.equal(out, x * kept * 2)


@pytest.mark.parametrize("dtype", [torch.float8_e5m2, torch.float8_e4m3fn])
def test_8_bit_floats(dtype):
    x = randn(70, 101).mT
    codes = on_sim("Cast", x, dtype, device=SMALL)
    assert torch.equal(codes.view(torch.uint8), x.to(dtype).view(torch.uint8))
    assert torch.equal(on_sim("Cast", codes, torch.float32), codes.float())


def test_bad_data_is_refused_and_changes_nothing():
    x, out, at = randn(10, 4), torch.zeros(10, 4), torch.tensor([1, 10])
    with pytest.raises(ValueError, match=r"IndexAdd: index: .* below 10, given 10 at .*\[1\]"):
        simulate("IndexAdd", x, 0, at, randn(2, 4), out=out)
    deviations = torch.ones(10, 4)
    deviations[7, 2] = -1
    with pytest.raises(ValueError, match=r"std: .*given -1 at position \[7, 2\]"):
        simulate("NormalTensorTensor", x, deviations, out=out)
    assert not out.any()


@pytest.mark.parametrize("tile", [77, 1000])
def test_generated_values_are_those_of_the_cpu_wherever_tiles_are_cut(tile):
    plan = {"tileElements": tile}
    here, there = empty(9001), empty(9001)
    simulate("InplaceNormal", here, seed=5, plan=plan)
    ops.InplaceNormal(there, seed=5)
    assert torch.equal(here, there)
    simulate("LogSpace", -2, 3, 9001, out=here, plan=plan)
    assert torch.equal(here, ops.LogSpace(-2, 3, 9001, out=there))
    seed, flags = torch.tensor(7), empty(9001, dtype=torch.bool)
    simulate("KeepMask", seed, [9001], 0.3, mask=flags, plan=plan)
    assert torch.equal(flags, ops.KeepMask(seed, [9001], 0.3))


@pytest.mark.parametrize(("name", "states"), [("AdamStepV2", 3), ("LambStep", 2)])
@pytest.mark.parametrize("coded", [False, True])
def test_steps_with_random_rounding_and_8_bit_state_are_those_of_the_cpu(name, states, coded):
    sizes = (70_000, 0, 3, 700)
    here, there = (adam(*sizes, dtype=torch.bfloat16) for _ in range(2))
    for lists in (here, there) if coded else ():
        for state in ("expAvgsRef", "expAvgSqsRef"):
            lists[state] = [torch.zeros(n, dtype=torch.uint8) for n in sizes]
        lists["blockOffsetsRefOptional"] = [
            torch.zeros(states, 280, dtype=torch.int16) for _ in sizes
        ]
    for device in ("sim", "sim:cores=1"):
        on_sim(name, **here, lr=0.1, rounding="stochastic", device=device)
        getattr(ops, name)(**there, lr=0.1, rounding="stochastic")
    torch.testing.assert_close(here, there, rtol=0, atol=0)


def test_the_sums_of_a_layerwise_step_pass_through_the_caller():
    parted, whole, squares = adam(5000, 30), adam(5000, 30), empty(2, 2, dtype=torch.float64)
    norms = torch.stack([each.double().square().sum() for each in whole["paramsRef"]])
    for passes in ("moments", "weights"):
        on_sim("LambStep", **parted, squaresRefOptional=squares, passes=passes)
    on_sim("LambStep", **whole)
    torch.testing.assert_close(squares[:, 0], norms, rtol=1e-6, atol=0)
    torch.testing.assert_close(parted, whole, rtol=0, atol=0)


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_a_norm_neither_overflows_nor_vanishes(scale):
    grads = [randn(n, dtype=torch.float64) for n in (5000, 0, 77)]
    norm = empty(1, dtype=torch.float64)
    on_sim("GradNorm", [each * scale for each in grads], normOut=norm, device=SMALL)
    assert norm.item() / scale == pytest.approx(torch.cat(grads).norm().item(), rel=1e-13)


@pytest.mark.parametrize("bad", [[], [4999], [0, 2500, 4999]])
def test_any_cores_may_raise_the_flag(bad):
    grad, flag = torch.ones(5000), torch.zeros(1)
    grad[bad] = torch.inf
    expected = grad / 2
    on_sim("ForeachNonFiniteCheckAndUnscale", [grad], flag, torch.tensor([0.5]))
    assert flag.item() == bool(bad)
    assert torch.equal(grad, expected)
