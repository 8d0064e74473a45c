"""Reductions, softmax, norms and losses on the simulator."""

import inspect
import random

import pytest
import torch
from sim_support import SMALL, explain, kinds, simulate
from torch.nn import functional

from opsnn import ops

ALL = [True, True, True]
LAST = torch.channels_last


def stage_names(report):
    return [stage["name"] for stage in report["stages"]]


def gradients(function, dy, *inputs):
    leaves = [x.double().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*leaves), leaves, dy.double())


def moments(x, dims):
    variance, mean = torch.var_mean(x.double(), dims, correction=0)
    return mean, (variance + 1e-5).rsqrt()


def cases():
    """Each is an operator, its arguments and its first results in float64."""
    x, dy, w, b = torch.randn(11, 700) + 3, torch.randn(11, 700), torch.rand(700), torch.randn(700)
    wide = x.double()
    yield "ReduceSum", (x, [1]), [wide.sum(1)]
    yield "Mean", (x.T.contiguous(), [0]), [wide.mean(1)]
    yield "MaxDim", (x.round(), 1), wide.round().max(1)
    yield "MinDim", (x.round().T.contiguous(), 0), wide.round().min(1)
    yield "MseLoss", (x, b, 1), [((wide - b) ** 2).mean()]
    yield "VarMean", (x, [1]), torch.var_mean(wide, 1)
    yield "VarMean", (x.T.contiguous(), [0]), torch.var_mean(wide, 1)
    yield "AminmaxAll", (x,), wide.aminmax()
    yield "Softmax", (x, 1), [wide.softmax(1)]
    yield "LogSoftmax", (x.T.contiguous(), 0), [wide.T.log_softmax(0)]

    def layer_norm(x, w, b):
        return functional.layer_norm(x, [700], w, b)

    mean, rstd = (each[:, None] for each in moments(x, 1))
    yield "LayerNorm", (x, [700], w, b), [layer_norm(wide, w.double(), b.double()), mean, rstd]
    saved = (dy, x, [700], mean.float(), rstd.float(), w, b, ALL)
    yield "LayerNormBackward", saved, gradients(layer_norm, dy, x, w, b)

    labels = torch.tensor([0, 699, -100, *range(100, 660, 70)])

    def cross_entropy(x):
        return functional.cross_entropy(x, labels, w.double(), label_smoothing=0.1)

    one, log_prob = torch.ones(1), wide.log_softmax(1)
    yield (
        "CrossEntropyLoss",
        (x, labels, w, "mean", -100, 0.1),
        [cross_entropy(wide)[None], log_prob],
    )
    saved = (one, log_prob.float(), labels, w, None, None, "mean", -100, 0.1)
    yield "CrossEntropyLossGrad", saved, gradients(cross_entropy, one[0], x)

    def nll(x):
        return functional.nll_loss(x, labels, w.double())

    total = w.double()[labels[labels >= 0]].sum()
    yield "NLLLoss", (x, labels, w), [nll(wide), total]
    yield (
        "NLLLossBackward",
        (one[0], x, labels, w, 1, -100, total.float()),
        gradients(nll, one[0], x),
    )

    for layout in (torch.contiguous_format, LAST):
        yield from image_cases(*(torch.randn(3, 12, 9, 11).to(memory_format=layout) for _ in "xy"))


def image_cases(x, dy):
    w, b = torch.rand(12), torch.randn(12)
    wide = [each.double() for each in (x, w, b)]

    def batch_norm(x, w, b):
        return functional.batch_norm(x, None, None, w, b, training=True)

    variance, mean = torch.var_mean(wide[0], [0, 2, 3], correction=0)
    yield "BatchNorm", (x, w, b, None, None, True), [batch_norm(*wide), mean, variance]
    saved = (dy, x, w, None, None, mean.float(), variance.float(), True, 1e-5, ALL)
    yield "BatchNormBackward", saved, gradients(batch_norm, dy, x, w, b)

    def group_norm(x, w, b):
        return functional.group_norm(x.contiguous(), 4, w, b)

    mean, rstd = moments(x.reshape(3, 4, -1), 2)
    yield "GroupNorm", (x, w, b, 3, 12, 99, 4), [group_norm(*wide), mean, rstd]
    saved = (dy, x, mean.float(), rstd.float(), w, 3, 12, 99, 4, ALL)
    yield "GroupNormBackward", saved, gradients(group_norm, dy, x, w, b)


def run_planned(name, args, plan, device="sim"):
    """The results under a plan, in outputs that held something else."""
    function = getattr(ops, name)
    results = function(*args)
    results = results if isinstance(results, tuple) else (results,)
    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    outputs = {
        key: out.fill_(-77) for key, out in zip(names, results, strict=True) if out is not None
    }
    simulate(name, *args, plan=plan, device=device, **outputs)
    return list(outputs.values())


def assert_near(results, expected, what):
    for result, wanted in zip(results, expected, strict=False):
        error = (result.double() - wanted).abs().max()
        assert error <= 2e-6 * wanted.abs().max(), what


def any_plan(rng, report):
    """Cuts the rows anywhere, and yet covers them."""
    plan = {field: rng.randint(1, 9) for field in ("resultRows", "pieceRows")}
    plan |= {"tileLength": rng.randint(150, 2500), "bufferNum": rng.randint(1, 3)}
    plan |= {"rowsPerCore": rng.randint(3, 12), "tilingKey": rng.randint(0, 1)}
    length = report["plan"]["coresPerRow"] * report["plan"]["segmentLength"]
    cores = rng.randint(2, 4)
    plan |= {"coresPerRow": cores, "segmentLength": length // cores + rng.randint(1, 60)}
    choices = [name for name in ("keepPieces", "atomicMerge") if report["knobs"][name]["most"]]
    return plan | {name: rng.randint(0, 1) for name in choices}


def test_each_engine_is_right_on_a_small_profile_and_under_any_plan():
    rng = random.Random(0)
    torch.manual_seed(0)
    for name, args, expected in cases():
        assert explain(name, *args, device=SMALL)["kernel"] == "row_statistics"
        assert_near(run_planned(name, args, {}, SMALL), expected, name)
        report = explain(name, *args)
        for plan in (any_plan(rng, report) for _ in range(4)):
            assert_near(run_planned(name, args, plan), expected, (name, plan))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_whole_rows_have_the_bits_of_the_cpu(dtype):
    x, w = torch.randn(40, 300).to(dtype), torch.randn(300).to(dtype)
    for name, *args in [
        ("Softmax", x, 1),
        ("LogSoftmax", x, 1),
        ("RmsNorm", x, w),
        ("LayerNorm", x, [300], w, w),
    ]:
        on_sim, on_cpu = simulate(name, *args), getattr(ops, name)(*args)
        torch.testing.assert_close(on_sim, on_cpu, rtol=0, atol=0)


SPLIT = {"tilingKey": 1, "coresPerRow": 3, "segmentLength": 200, "tileLength": 128, "pieceRows": 1}
PLANS = [
    {},
    {"tileLength": 128, "pieceRows": 1},
    {"tileLength": 128, "pieceRows": 1, "keepPieces": 1},
    SPLIT,
]


@pytest.mark.parametrize("plan", PLANS)
def test_rows_out_of_range_are_taken_again_even_in_place(plan):
    x = torch.randn(4, 600) * torch.tensor([[1e30], [1], [1e-30], [0]])
    norms = run_planned("LinalgVectorNorm", (x, 2, [1]), plan | {"keepPieces": 0})[0]
    torch.testing.assert_close(norms.double(), x.double().norm(dim=1), rtol=2e-7, atol=0)
    expected = functional.layer_norm(x.double(), [600], eps=1e-70)
    simulate("LayerNorm", x, [600], eps=1e-70, out=x, plan=plan)
    assert_near([x], [expected], plan)


def test_split_rows_move_the_running_statistics_once():
    x = torch.randn(2, 3, 300)
    running, expected = (
        [torch.ones(3, dtype=dtype) for _ in "mv"] for dtype in (x.dtype, torch.double)
    )
    functional.batch_norm(x.double(), *expected, training=True)
    simulate("BatchNorm", x, None, None, *running, True, out=torch.empty_like(x), plan=SPLIT)
    assert_near(running, expected, "BatchNorm")


@pytest.mark.parametrize(
    ("atomic", "stages"),
    [(0, ["partial results", "cross-core merge"]), (1, ["clearing", "atomic addition"])],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_cores_that_share_a_sum_merge_either_way(atomic, stages, dtype):
    x, plan = torch.randint(-9, 9, (3, 20_000)).to(dtype), {"atomicMerge": atomic}
    report = explain("ReduceSum", x, [1], plan=plan)
    assert (stage_names(report), kinds(report)) == (stages, [])
    assert torch.equal(run_planned("ReduceSum", (x, [1]), plan)[0], x.sum(1))


@pytest.mark.parametrize(
    ("atomic", "stages"),
    [
        (0, ["partial results", "cross-core merge of the columns"]),
        (1, ["clearing", "atomic addition"]),
    ],
)
def test_the_gradient_of_a_weight_is_merged_either_way(atomic, stages):
    x, dy = (torch.randint(-3, 4, (200, 96)).float() for _ in "xy")
    args, plan = (dy, x, torch.ones(200, 1), torch.ones(96)), {"atomicMerge": atomic}
    report = explain("RmsNormGrad", *args, plan=plan)
    assert (stage_names(report), kinds(report)) == (stages, [])
    assert torch.equal(run_planned("RmsNormGrad", args, plan)[1], (x * dy).sum(0))


def test_only_sums_in_32_bits_or_more_may_be_atomic():
    x = torch.empty(20_000)
    for call in [
        ("Amax", x, [0]),
        ("ReduceSum", x.half()),
        ("LinalgVectorNorm", x),
        ("Softmax", x, 0),
    ]:
        with pytest.raises(ValueError, match="atomicMerge: expected a whole number from 0 to 0"):
            explain(*call, plan={"atomicMerge": 1})


def test_a_row_is_read_twice_only_where_it_must_be():
    def reads(rows, length, plan=None):
        report = explain("Softmax", torch.empty(rows, length), 1, plan=plan)
        return round(report["model"]["bytes_read"] / (4 * rows * length)), kinds(report)

    assert reads(96, 32_000) == (1, [])
    assert reads(96, 32_000, {"keepPieces": 0}) == (2, ["repeated_copy"])
    assert reads(96, 64_000) == (2, [])
    assert reads(2, 32_000) == (2, [])
    short = explain("Softmax", torch.empty(2, 32_000), 1, plan={"segmentLength": 1000})
    assert kinds(short) == ["never_covered"]


def test_a_list_shares_the_cores_and_the_buffer():
    xs = [torch.randn(size) for size in (5, 30_000, 0, 2500, *[300] * 60)]
    xs[3] = xs[3].view(50, 50).T
    for device in ("sim", SMALL):
        expected = torch.stack([x.double().norm() for x in xs])
        results = torch.stack(simulate("ForeachNorm", xs, device=device))
        torch.testing.assert_close(results.double(), expected, rtol=2e-7, atol=0)
    report = explain("ForeachNorm", xs)
    assert (kinds(report), report["stages"][0]["cores"]) == ([], 48)


def test_a_fused_prologue_computes_the_terms():
    x, target = torch.randn(30, 700), torch.randn(700)
    for device in ("sim", SMALL):
        nodes = explain("L1Loss", x, target, device=device)["graph"]["after"]
        assert nodes[0]["kernel"] == "row_statistics"
        result = simulate("L1Loss", x, target, device=device)
        assert_near([result], [(x.double() - target).abs().mean()], device)


def test_a_bad_label_is_refused_and_writes_nothing():
    x, out = torch.randn(3, 5), torch.zeros(3, 5)
    with pytest.raises(ValueError, match=r"target: expected a class from 0 to 4 .* given 5 at"):
        simulate("CrossEntropyLoss", x, torch.tensor([0, 1, 5]), logProb=out)
    assert not out.any()


def test_a_profile_that_holds_no_tile_is_declined_with_the_numbers():
    report = explain("Softmax", torch.empty(4, 100), 1, device="sim:ub_bytes=128")
    assert "expected room for the 192 bytes of the smallest tile" in report["on_cpu"][0]["reason"]


def calls_of_models(dtype):
    def empty(*shape, of=dtype):
        return torch.empty(shape, dtype=of)

    for tokens, width in [(1, 576), (128, 576), (1000, 384), (512, 4096)]:
        x, w, each = empty(tokens, width), empty(width), empty(tokens, 1, of=torch.float32)
        yield "AddRmsNorm", x, x, w
        yield "RmsNormGrad", x, x, each, w
        yield "LayerNorm", x, [width], w, w
        yield "LayerNormBackward", x, x, [width], each, each, w, w, ALL
        yield "ReduceSum", x, [0]
        yield "Mean", x, [1]
    for tokens, classes in [(8, 1000), (128, 49_152), (100, 30_522), (20_000, 10)]:
        x, labels, one = empty(tokens, classes), empty(tokens, of=torch.int64), empty(1)
        yield "CrossEntropyLoss", x, labels
        yield "CrossEntropyLossGrad", one, x, labels
        yield "NLLLoss", x, labels
        yield "NLLLossBackward", one[0], x, labels, None, 1, -100, one[0].float()
        yield "ArgMax", x, 1
    yield "Softmax", empty(8, 12, 128, 128), 3
    for layout in (torch.contiguous_format, LAST):
        for n, c, side in [(2, 64, 112), (8, 128, 28), (1, 256, 14), (8, 512, 7)]:
            x, w = torch.empty(n, c, side, side, dtype=dtype, memory_format=layout), empty(c)
            stats = empty(n, 32, of=torch.float32)
            yield "BatchNorm", x, w, w, empty(c), empty(c), True
            yield "BatchNorm", x, w, w, empty(c), empty(c), False
            yield "BatchNormBackward", x, x, w, None, None, w, w, True, 1e-5, ALL
            yield "GroupNormBackward", x, x, stats, stats, w, n, c, side * side, 32, ALL
            yield "Mean", x, [2, 3]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_default_plans_for_models_draw_no_warning(dtype):
    for name, *args in calls_of_models(dtype):
        report = explain(name, *args)
        assert (report["kernel"], report["findings"]) == ("row_statistics", []), name
