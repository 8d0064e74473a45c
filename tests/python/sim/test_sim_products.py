"""Matrix products and convolutions on the matrix unit."""

import random
import runpy

import pytest
import torch
from sim_support import SMALL, explain, kinds, share_of_roofline, simulate
from support import REPOSITORY
from torch.nn import functional

from opsnn import _planning

ROOFLINES = runpy.run_path(str(REPOSITORY / "scripts/rooflines.py"))
METHODS = ["conv_direct", "conv_implicit_gemm", "conv_im2col"]


def whole(*shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-3, 4, shape).to(dtype)


def stage_names(report):
    return [stage["name"] for stage in report["stages"]]


def test_a_product_takes_the_cycles_that_the_profile_states():
    a, b = whole(32, 48), whole(48, 16)
    plan = {"coresM": 1, "coresK": 1, "tileM": 32, "tileK": 48}
    for dtype, block_cycles in [(torch.float32, 16), (torch.float16, 8), (torch.float64, 32)]:
        report = explain("Matmul", a.to(dtype), b.to(dtype), plan=plan)
        timeline = report["timelines"]["planned"]
        assert timeline["matrix"] == 32 + 2 * 3 * block_cycles
        assert timeline["move_in"] == 2 * 64 + (a.numel() + b.numel()) * dtype.itemsize // 16
        assert report["model"]["matrix_flops"] == 2 * 32 * 48 * 16
    padded = explain("Matmul", whole(17, 33), whole(33, 1), plan=plan)
    assert padded["timelines"]["planned"]["matrix"] == 32 + 2 * 3 * 16


def test_the_report_tells_compute_bound_from_copy_bound():
    wide = torch.empty(1024, 1024)
    assert explain("Matmul", wide, wide)["model"]["bound"] == "compute"
    thin = explain("Matmul", wide[:4], wide)["model"]
    assert thin["bound"] == "copies"
    assert thin["least_bytes_read"] == 4 * (4 + 1024) * 1024
    assert thin["least_cycles"] == thin["least_bytes_read"] / (48 * 16)


@pytest.mark.parametrize(
    ("atomic", "stages"),
    [(0, ["products", "cross-core merge"]), (1, ["start the results", "products"])],
)
def test_cores_that_share_the_depth_merge_either_way(atomic, stages):
    c, a, b, out = whole(70), whole(45, 300), whole(300, 70), torch.empty(45, 70)
    plan = {"coresM": 2, "coresN": 2, "coresK": 5, "tileK": 32, "atomicMerge": atomic}
    arguments = ("Addmm", c, a, b, 3, -2)
    assert stage_names(explain(*arguments, plan=plan)) == stages
    simulate(*arguments, out=out, plan=plan)
    assert torch.equal(out.double(), 3 * c.double() - 2 * a.double() @ b.double())


def test_held_tiles_are_not_copied_again():
    a, b = whole(64, 128), whole(128, 64)
    plan = dict.fromkeys(["coresM", "coresN", "coresK", "columnsFirst"], 1)
    plan |= {"tileM": 32, "tileN": 32, "tileK": 32}

    def read(left, right):
        buffers = {"leftBuffers": left, "rightBuffers": right}
        return explain("Matmul", a, b, plan=plan | buffers)["model"]["bytes_read"] / a.nbytes

    assert [read(2, 2), read(4, 2), read(4, 8)] == [4, 3, 2]


@pytest.mark.parametrize(
    ("plan", "kind", "buffer"),
    [
        ({"tileM": 256, "tileK": 512, "leftBuffers": 2}, "operand_overflow", "left"),
        ({"tileM": 512, "tileN": 256, "tileK": 16}, "accumulator_overflow", "sums"),
        ({"tileM": 256, "tileN": 256, "stripElements": 65536}, "ub_overflow", "out"),
        ({"coresM": 2, "blockDim": 1}, "never_covered", "out"),
        ({"magic": 1}, "plan_layout", "plan"),
    ],
)
def test_a_plan_that_is_wrong_is_found_and_writes_nothing(plan, kind, buffer):
    a, out = whole(512, 512), torch.zeros(512, 512)
    sound = {"coresM": 1, "coresN": 1, "coresK": 1, "tileM": 64, "tileN": 64, "tileK": 32}
    plan = sound | {"leftBuffers": 2, "rightBuffers": 2, "sumBuffers": 1} | plan
    finding = explain("Matmul", a, a, plan=plan)["findings"][0]
    assert (finding["kind"], finding["buffer"], finding["core"]) == (kind, buffer, 0)
    assert finding["end"] > finding["begin"]
    with pytest.raises(ValueError, match=kind):
        simulate("Matmul", a, a, out=out, plan=plan)
    assert not out.any()


def test_a_slow_plan_draws_warnings():
    a = torch.empty(512, 512)
    plan = {"coresM": 1, "coresN": 1, "coresK": 1, "tileM": 128, "tileN": 128, "tileK": 64}
    plan |= {"leftBuffers": 1, "rightBuffers": 1}
    assert kinds(explain("Matmul", a, a, plan=plan)) == ["idle_cores", "no_overlap"]


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        ("operand_bytes=2047", "operand_bytes: expected at least 2048 bytes.*given 2047"),
        ("accumulator_bytes=1000", "accumulator_bytes: expected at least 1024 bytes.*given 1000"),
        ("ub_bytes=31", "ub_bytes: expected at least 32 bytes.*given 31"),
        ("operand_bytes=2048", "Matmul.*operand_bytes: expected at least 4096 bytes.*given 2048"),
        ("ub_bytes=32", "Matmul.*ub_bytes: expected at least 64 bytes.*given 32"),
    ],
)
def test_a_profile_that_holds_no_block_is_refused_with_the_numbers(profile, words):
    a = whole(8, 8, dtype=torch.float64)
    with pytest.raises((ValueError, RuntimeError), match=words):
        simulate("Matmul", a, a, device=f"sim:{profile}")


def random_convolution(rng):
    rank, groups, transposed = rng.randint(1, 3), rng.choice([1, 1, 3]), rng.random() < 0.4
    inputs, outputs = (rng.choice([1, 3, 18]) for _ in range(2))
    stride, dilation, kernel = ([rng.randint(1, 3) for _ in range(rank)] for _ in range(3))
    padding = [rng.randint(0, 2) for _ in range(rank)]
    sides = [
        d * (k - 1) + rng.randint(5, 24 // rank) for d, k in zip(dilation, kernel, strict=True)
    ]
    x = whole(rng.randint(1, 2), inputs * groups, *sides)
    channels = (inputs * groups, outputs) if transposed else (outputs * groups, inputs)
    w, bias = whole(*channels, *kernel), whole(outputs * groups)
    if rng.random() < 0.5:
        x = x.movedim(1, -1).contiguous().movedim(-1, 1)
    return x, w, bias, (stride, padding, dilation, transposed, [0] * rank, groups)


def random_plan(rng, report):
    def value(name):
        what = name.rpartition(".")[2]
        if what.startswith("cores"):
            return rng.choice([1, 1, 1, 2])
        if what.endswith("Elements"):
            return rng.choice([50, 700])
        if what.endswith(("First", "Merge")):
            return rng.randint(0, 1)
        return rng.choice([2, 5, 16] if what.startswith("tile") else [1, 2, 3])

    return {name: value(name) for name in report["plan"]}


def check_convolutions(seed, count):
    """Forward and backward, on a small profile and under any plan. Returns the kernels used."""
    rng, kernels = random.Random(seed), set()
    roomy = "sim:cores=1024,ub_bytes=9000000,operand_bytes=9000000,accumulator_bytes=9000000"
    for _ in range(count):
        x, w, bias, options = random_convolution(rng)
        wide = [each.double().requires_grad_() for each in (x, w, bias)]
        y = torch.convolution(*wide, *options)
        dy = whole(*y.shape)
        gradients = torch.autograd.grad(y, wide, dy.double())
        calls = [
            (("Convolution", x, w, bias, *options), {"out": y}),
            (
                ("ConvolutionBackward", dy, x, w, list(bias.shape), *options, [True] * 3),
                dict(zip(["dx", "dw", "dbias"], gradients, strict=True)),
            ),
        ]
        for call, expected in calls:
            outputs = {name: torch.empty(each.shape) for name, each in expected.items()}
            report = explain(*call, device=roomy, **outputs)
            kernels.add(report["kernel"])
            for device, plan in [(SMALL, {}), (roomy, random_plan(rng, report))]:
                for output in outputs.values():
                    output.fill_(torch.nan)
                simulate(*call, device=device, plan=plan, **outputs)
                for name, output in outputs.items():
                    assert torch.equal(output.double(), expected[name]), (
                        name,
                        x.shape,
                        w.shape,
                        options,
                        plan,
                    )
    return kernels


@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_right_under_any_plan(method, disabling):
    with disabling(*(other for other in METHODS if other != method)):
        assert check_convolutions(method, 6) == {method}


def test_windows_that_lie_wholly_in_the_padding_give_the_bias():
    x, w, bias = (whole(*shape, dtype=torch.half) for shape in [(3, 2, 8, 1), (7, 2, 1, 1), (7,)])
    expected = functional.conv2d(x.double(), w.double(), bias.double(), 2, 4)
    assert torch.equal(simulate("Convolution", x, w, bias, [2], [4]).double(), expected)


@pytest.mark.parametrize("batch", [2, 8])
def test_a_strided_gradient_in_planes_draws_no_warning(batch):
    dy, x = torch.empty(batch, 128, 28, 28), torch.empty(batch, 64, 56, 56)
    w = torch.empty(128, 64, 3, 3)
    options = ([128], [2], [1], [1], False, [0], 1, [True] * 3)
    assert kinds(explain("ConvolutionBackward", dy, x, w, *options)) == []


def test_depthwise_convolutions_take_the_vector_unit():
    x, w = whole(1, 96, 28, 28), whole(96, 1, 3, 3)
    call = ("Convolution", x, w, None, [1], [1], [1], False, [0], 96)
    report = explain(*call)
    assert (report["kernel"], kinds(report)) == ("conv_direct", [])
    assert report["model"]["matrix_flops"] == 0
    expected = functional.conv2d(x.double(), w.double(), padding=1, groups=96)
    assert torch.equal(simulate(*call).double(), expected)


@pytest.mark.parametrize(("dtype", "batch"), [(torch.float32, 8), (torch.float16, 32)])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
def test_default_plans_come_near_the_roofline_without_warnings(dtype, batch, layout):
    with _planning.on_device("sim"):
        gemm = ROOFLINES["product"](2048, dtype)
        layers = list(ROOFLINES["convolutions"](batch, dtype, layout))
    assert 0.85 <= share_of_roofline(gemm) <= 1
    assert 0.85 <= ROOFLINES["share"]([(times, report) for times, _, report in layers]) <= 1
    assert [kinds(report) for *_, report in [(gemm,), *layers] if kinds(report)] == []
