"""What the table's float64 oracles cannot show of resampling, such as PyTorch's rounding."""

import math

import pytest
import torch

from opsnn import _aten, _definitions, ops

aten = torch.ops.aten

# Sizes at which some place lies within an ulp of a pixel's edge, and scales that contradict them.
RESIZINGS = [
    *((pixels, positions, 0.0) for pixels in (2, 14, 26, 28) for positions in (41, 46, 74, 82, 94)),
    *((pixels, int(pixels * s), s) for pixels in (4, 9, 47) for s in (0.6, 1.1, 1.7, 2.1)),
    (301, 777, 0.0),
]


def ours_and_theirs(name, *arguments):
    return getattr(ops, name)(*arguments), _aten.bind(_definitions.find(name), arguments)()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("others", [[], [1], [130], [1, 1]], ids=str)
def test_nearest_picks_pytorchs_pixels(dtype, others):
    plain, exact = (f"Upsample{kind}{len(others) + 1}d" for kind in ("Nearest", "NearestExact"))
    for pixels, positions, scale in RESIZINGS:
        x = torch.arange(pixels, dtype=dtype).view(1, 1, *[1] * len(others), pixels)
        size, scales = [*others, positions], [*[0.0] * len(others), scale]
        for name in (plain + "V2" * (len(others) < 2), exact):
            ours, theirs = ours_and_theirs(name, x, size, *scales)
            assert torch.equal(ours, theirs), (name, pixels, positions, scale)
            name, dy = name.removesuffix("V2") + "Backward", torch.ones_like(ours)
            assert torch.equal(*ours_and_theirs(name, dy, size, [*x.shape], *scales)), name


def test_a_scale_that_came_as_a_float_means_what_was_written():
    x = torch.arange(600.0).view(1, 1, -1)
    for scale in (0.7, 1.1, 1.3, 1.7, 2.3, 2.7):
        size, rounded = [int(600 * scale)], torch.tensor(scale).item()
        expected = aten.upsample_nearest1d(x, size, scale)
        assert torch.equal(ops.UpsampleNearest1dV2(x, size, rounded), expected)


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize(
    "name", ["Bilinear2d", "Bicubic2d", "Bilinear2dAA", "Bicubic2dAA"], ids=str
)
def test_weights_are_those_of_pytorchs_float32(name, align):
    """A place that was rounded otherwise would move them by up to 3e-5."""
    backward = "Upsample" + name + ("Grad" if name == "Bicubic2dAA" else "Backward")
    for pixels, positions, scale in [*RESIZINGS[-13:], (777, 301, 0.0)]:
        x, dy = torch.eye(pixels)[:, None, None], torch.eye(positions)[:, None, None]
        size, rest = [1, positions], (align, 0.0, scale)
        for pair in (
            ours_and_theirs("Upsample" + name, x, size, *rest),
            ours_and_theirs(backward, dy, size, [positions, 1, 1, pixels], *rest),
        ):
            torch.testing.assert_close(*pair, rtol=0, atol=2e-6)


@pytest.mark.parametrize("last", [False, True])
def test_a_long_row_that_shrinks_much(last):
    x = torch.randn(1, 3, 2, 20_000, dtype=torch.float64)
    x = x.contiguous(memory_format=torch.channels_last) if last else x
    for name in ("UpsampleBilinear2d", "UpsampleBicubic2dAA"):
        torch.testing.assert_close(*ours_and_theirs(name, x, [3, 37], False, 0.0, 0.0))


def test_antialiasing_to_one_column_is_that_to_one_row():
    """PyTorch 2.13 gives each row of a single column the first one's result."""
    x = torch.randn(1, 2, 6, 4)
    expected = aten._upsample_bilinear2d_aa(x.mT, [1, 4], False).mT
    torch.testing.assert_close(ops.UpsampleBilinear2dAA(x, [4, 1]), expected)


@pytest.mark.parametrize("axes", [2, 3])
def test_points_that_are_not_finite_or_lie_between_two_pixels(axes):
    x = torch.randn(1, 1, *[2] * (axes - 1), 301)
    ties = (2 * torch.arange(301) / 301 - 1).tolist()
    along = torch.tensor([math.nan, math.inf, -math.inf, 1e30, *ties])
    grid = torch.stack([along, *[torch.full_like(along, 0.25)] * (axes - 1)], -1)
    grid = grid.view(1, *[1] * (axes - 1), -1, axes)
    for mode in range(5 - axes):
        for padding in range(3):
            # PyTorch's reflection of what has no fraction left is arbitrary.
            points = grid[..., 4:, :] if padding == 2 else grid
            pair = ours_and_theirs(f"GridSampler{axes}D", x, points, mode, padding, False)
            torch.testing.assert_close(*pair, equal_nan=True)


def test_integers_beyond_float64_are_pooled_and_convolved_exactly():
    x = 2**60 + torch.randint(-99, 99, (1, 2, 4, 4, 4))
    assert torch.equal(ops.MaxPool3dWithArgmax(x, 2)[0], torch.max_pool3d(x, 2))
    assert torch.equal(ops.AvgPool2d(x[0], 2), aten.avg_pool2d(x[0], [2, 2]))
    w = torch.randint(-3, 3, (2, 2, 2, 2, 2))
    assert torch.equal(ops.Convolution(x, w), torch.conv3d(x, w))


def test_equal_indices_from_windows_that_lie_apart_are_summed_in_float32():
    dy, x = torch.tensor([256, 1, 1]).bfloat16().view(1, 1, 3), torch.empty(1, 1, 6).bfloat16()
    dx = ops.AdaptiveMaxPool2dBackward(dy, x, torch.full((1, 1, 3), 4))
    assert dx.flatten().tolist() == [0, 0, 0, 0, 258, 0]


def test_the_gradient_passes_over_a_window_that_missed():
    dy, indices = torch.ones(1, 1, 1, 2), torch.tensor([-1, 1]).view(1, 1, 1, 2)
    dx = ops.MaxPool3dWithArgmaxBackward(dy, dy, indices, [2, 1, 1], 1, [1, 0, 0], [2, 1, 1])
    assert dx.flatten().tolist() == [0, 1]


def test_a_dilated_window_that_misses_the_volume():
    for dtype, lowest in (torch.float32, -math.inf), (torch.int8, -128):
        x = torch.ones(1, 1, 1, 2, 2, dtype=dtype)
        out, indices = ops.MaxPool3dWithArgmax(x, [2, 1, 1], 1, [1, 0, 0], [2, 1, 1])
        assert (out == lowest).all() and (indices == -1).all()
