"""The kernel for engines whose work falls into independent slices."""

import random

import pytest
import torch
from sim_support import SMALL, explain, kinds, share_of_roofline, simulate
from torch.nn import functional

from opsnn import ops

LAYOUTS = [torch.contiguous_format, torch.channels_last]


def whole(*shape, dtype=torch.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-9, 10, shape).to(dtype)


def gradient(function, x, dy):
    leaf = x.double().requires_grad_()
    return torch.autograd.grad(function(leaf), leaf, dy.double())[0]


def cut(name, *args, device=SMALL, plan=None, **kwargs):
    """Runs a call that the simulator must take, and in more than one tile."""
    report = explain(name, *args, device=device, plan=plan, **kwargs)
    assert report["kernel"] == "slice_tiles", report["declined"]
    assert sum(core["tiles"] for core in report["cores"]) > 1
    return simulate(name, *args, device=device, plan=plan, **kwargs)


def close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual.double(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "batch"), [(torch.float32, 1), (torch.float32, 8), (torch.bfloat16, 2)]
)
def test_the_pools_of_resnet_draw_no_warning(layout, dtype, batch):
    def image(*shape, dtype=dtype):
        return torch.empty(batch, *shape, dtype=dtype, memory_format=layout)

    x, y, indices = image(64, 112, 112), image(64, 56, 56), image(64, 56, 56, dtype=torch.int32)
    last, means = image(512, 7, 7), image(512, 1, 1)
    reports = [
        explain("MaxPool2dWithIndices", x, 3, 2, 1, out=y, indices=indices),
        explain("MaxPool2dWithIndicesBackward", y, image(64, 112, 112), indices, 3, 2, 1, dx=x),
        explain("AdaptiveAvgPool2d", last, [1, 1], out=means),
        explain("AdaptiveAvgPool2dBackward", means, image(512, 7, 7), dx=last),
    ]
    assert [(report["kernel"], kinds(report)) for report in reports] == [("slice_tiles", [])] * 4
    assert min(map(share_of_roofline, reports[:2])) > 0.4


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_first_pool_of_resnet_is_right(layout):
    x = torch.randn(1, 16, 112, 112).contiguous(memory_format=layout)
    y, indices = cut("MaxPool2dWithIndices", x, 3, 2, 1, device="sim")
    expected, places = functional.max_pool2d(x.double(), 3, 2, 1, return_indices=True)
    assert torch.equal(y.double(), expected)
    assert torch.equal(indices.long(), places)
    dy = whole(*y.shape).contiguous(memory_format=layout)
    dx = cut("MaxPool2dWithIndicesBackward", dy, x, indices, 3, 2, 1, device="sim")
    assert torch.equal(dx.double(), gradient(lambda v: functional.max_pool2d(v, 3, 2, 1), x, dy))


def test_calls_of_ordinary_sizes_draw_no_warning():
    tokens, planes = torch.empty(512, 4096, dtype=torch.float16), torch.empty(1, 4, 256, 256)
    for name, *arguments in [
        ("UpsampleBilinear2d", planes, [512, 512]),
        ("UpsampleNearest2d", torch.empty(1, 256, 256, 32).permute(0, 3, 1, 2), [512, 512]),
        ("AvgPool2d", planes, 2),
        ("Im2col", torch.empty(2, 16, 56, 56), 3, 1, 1),
        ("DynamicQuant", tokens),
        ("DynamicBlockQuant", tokens),
        ("RmsNormQuant", tokens, tokens[0], None, tokens[1]),
        ("Topk", torch.empty(300, 1000), 5),
        ("Topk", torch.empty(4, 151936), 50),
        ("Cumsum", torch.empty(4096, 64), 0),
        ("Sort", torch.empty(300, 1000), False, 0),
        ("Kthvalue", torch.empty(3000, 100), 7),
        ("Cumsum", torch.empty(8, 128, dtype=torch.int64), 1),
        ("MoeGatingTopKSoftmax", torch.empty(4096, 64), None, 8),
        ("LinalgCholesky", torch.empty(200, 16, 16)),
        ("AffineGrid", torch.empty(2, 2, 3), [2, 3, 224, 224]),
    ]:
        report = explain(name, *arguments)
        assert (name, report["kernel"], kinds(report)) == (name, "slice_tiles", [])


def windows(rng):
    kernel = [rng.randint(1, 5), rng.randint(1, 5)]
    return kernel, [rng.randint(1, 4), rng.randint(1, 4)], [rng.randint(0, k // 2) for k in kernel]


@pytest.mark.parametrize("seed", range(3))
def test_bands_of_any_size_pool_as_the_whole_plane_does(seed):
    rng = random.Random(seed)
    for _ in range(6):
        x = torch.randn(1, 2, rng.randint(14, 19), rng.randint(14, 19))
        plan = {"tileHeight": rng.randint(1, 3), "tileWidth": rng.randint(1, 3)}
        on = {"device": "sim:cores=3", "plan": plan}
        ceil, dilation = rng.random() < 0.5, rng.randint(1, 2)

        rule = (*windows(rng), dilation, ceil)
        expected, places = functional.max_pool2d(x.double(), *rule, return_indices=True)
        y, indices, dx = expected.float() * 0, places.int() * 0, torch.empty_like(x)
        cut("MaxPool2dWithIndices", x, *rule, out=y, indices=indices, **on)
        assert torch.equal(y.double(), expected)
        assert torch.equal(indices.long(), places)
        cut("MaxPool2dWithIndicesBackward", y, x, indices, *rule, dx=dx, **on)
        close(dx, gradient(lambda v, rule=rule: functional.max_pool2d(v, *rule), x, y))

        rule = (*windows(rng), ceil, rng.random() < 0.5)
        expected = functional.avg_pool2d(x.double(), *rule)
        y = expected.float() * 0
        cut("AvgPool2d", x, *rule, out=y, **on)
        close(y, expected)
        cut("AvgPool2dBackward", y, x, *rule, dx=dx, **on)
        close(dx, gradient(lambda v, rule=rule: functional.avg_pool2d(v, *rule), x, y))

        kernel, stride, _ = windows(rng)
        rule = (kernel, dilation, [rng.randint(0, 7), rng.randint(0, 7)], stride)
        expected = functional.unfold(x.double(), *rule)
        y = expected.float() * 0
        cut("Im2col", x, *rule, out=y, **on)
        assert torch.equal(y.double(), expected)
        cut("Im2colBackward", y, x.shape[2:], *rule, out=dx, **on)
        close(dx, functional.fold(expected, x.shape[2:], *rule))


def test_volumes_and_adaptive_windows_are_cut_along_every_axis():
    x = torch.randn(1, 2, 12, 20, 18)
    y, indices = cut("MaxPool3dWithArgmax", x, 3, 2, 1)
    assert torch.equal(indices.long(), functional.max_pool3d(x, 3, 2, 1, return_indices=True)[1])
    dx = cut("MaxPool3dWithArgmaxBackward", y, x, indices, 3, 2, 1)
    close(dx, gradient(lambda v: functional.max_pool3d(v, 3, 2, 1), x, y))

    x = torch.randn(1, 2, 70, 45)
    _, indices = cut("AdaptiveMaxPool2d", x, [21, 10])
    assert torch.equal(indices, functional.adaptive_max_pool2d(x, [21, 10], True)[1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_planes_that_exceed_the_buffer_are_resampled_in_bands(layout):
    x, size = torch.randn(1, 3, 40, 32).contiguous(memory_format=layout), [80, 128]
    y = cut("UpsampleBilinear2d", x, size)
    close(y, functional.interpolate(x.double(), size, mode="bilinear"))
    dx = cut("UpsampleBicubic2dBackward", y, size, x.shape)
    close(dx, gradient(lambda v: functional.interpolate(v, size, mode="bicubic"), x, y), 1e-4)
    pixels = torch.randint(256, (1, 3, 90, 70), dtype=torch.uint8).contiguous(memory_format=layout)
    smaller = functional.interpolate(pixels, [37, 50], mode="bilinear", antialias=True)
    assert torch.equal(cut("UpsampleBilinear2dAA", pixels, [37, 50]), smaller)


@pytest.mark.parametrize("align", [False, True])
def test_a_large_grid_is_made_in_bands(align):
    for axes, size in [(2, [2, 1, 50, 40]), (3, [1, 1, 5, 30, 20])]:
        theta = torch.randn(size[0], axes, axes + 1)
        expected = functional.affine_grid(theta.double(), size, align)
        close(cut("AffineGrid", theta, size, align), expected)


def test_thin_results_leave_once_for_many_tiles():
    x = torch.randn(90, 300)
    plan = explain("Topk", x, 2, device=SMALL)["plan"]
    assert plan["tileLines"] < plan["blockLines"]
    values, indices = cut("Topk", x, 2)
    assert torch.equal(values, x.topk(2).values)
    assert torch.equal(indices, x.topk(2).indices)


@pytest.mark.parametrize("shape", [(3, 1500, 1), (2, 1100, 5)])
def test_lines_that_exceed_the_buffer_pass_through_it_in_parts(shape):
    x = whole(*shape)
    assert torch.equal(cut("Cumsum", x, 1).double(), x.double().cumsum(1))
    signs = x.sign().add(0.5).sign().to(torch.int8)
    assert torch.equal(cut("Cumprod", signs.long(), 1), signs.cumprod(1))
    expected = x.sort(dim=1, descending=True, stable=True)
    for k, plan in [(3, None), (20, {"tileLength": 16, "tileLines": 1})]:
        values, indices = torch.empty_like(x[:, :k]), torch.empty_like(expected.indices[:, :k])
        cut("Topk", x, k, 1, values=values, indices=indices, plan=plan)
        assert torch.equal(values, expected.values[:, :k])
        assert torch.equal(indices, expected.indices[:, :k])


def test_groups_of_rows_may_end_inside_any_tile():
    x, ends = whole(50, 600), torch.tensor([0, 13, 13, 31, 50], dtype=torch.int32)
    scale = whole(5, 600)
    groups = torch.bucketize(torch.arange(50), ends, right=True)
    assert torch.equal(cut("GroupQuant", x, scale, ends).float(), x * scale[groups])


def test_columns_of_all_tokens_are_routed_together():
    rows, order, weights = whole(24, 200), torch.randperm(24).int(), whole(8, 3)
    expected = (rows[order].view(8, 3, 200) * weights[..., None]).sum(1)
    assert torch.equal(cut("MoeTokenUnpermute", rows, order, weights), expected)


def test_cores_add_their_shares_of_a_sum_over_columns():
    rows, order, weights, dy = whole(24, 200), torch.randperm(24).int(), whole(8, 3), whole(8, 200)
    _, dweights = cut("MoeTokenUnpermuteGrad", rows, dy, order, weights)
    assert torch.equal(dweights, (rows[order].view(8, 3, 200) * dy[:, None]).sum(2))
    experts = torch.randint(9, (5000,)).sort().values.int()
    assert torch.equal(cut("MoeComputeExpertTokens", experts, 9), experts.bincount().cumsum(0))


def test_the_distances_within_one_set_are_cut_into_rows_of_their_triangle():
    x = torch.randn(70, 3)
    close(cut("Pdist", x, 2.0), torch.pdist(x.double()))


def test_a_slice_that_no_buffer_holds_is_declined_with_its_size():
    (declined,) = explain("Cummax", torch.empty(2, 500), 1, device=SMALL)["declined"]
    assert declined["reason"] == "one slice needs 8000 bytes of the unified buffer, which has 4096"


def test_a_plan_that_does_not_fit_is_a_finding():
    report = explain("Cumsum", torch.empty(500, 500), 1, plan={"tileLines": 100})
    assert kinds(report) == ["ub_overflow"]


def test_bad_data_in_a_late_tile_is_refused_as_on_the_cpu():
    a, out = torch.eye(6).repeat(70, 1, 1), torch.full((70, 6, 6), 7.0)
    a[65, 2, 2] = -1
    with pytest.raises(ValueError, match=r"one at \[65\] whose leading minor of order 3"):
        cut("LinalgCholesky", a, out=out)
    assert (out == 7).all()


def test_an_index_outside_its_window_needs_a_whole_plane():
    x, dy = torch.empty(1, 1, 40, 40), whole(1, 1, 20, 20)
    indices = torch.zeros(dy.shape, dtype=torch.int64)
    assert simulate("MaxPool2dWithIndicesBackward", dy, x, indices, 2)[0, 0, 0, 0] == dy.sum()
    with pytest.raises(Exception, match="indices: expected each in its own window"):
        cut("MaxPool2dWithIndicesBackward", dy, x, indices, 2)
    assert ops.MaxPool2dWithIndicesBackward(dy, x, indices, 2)[0, 0, 0, 0] == dy.sum()
