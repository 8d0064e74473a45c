"""Upsampling reaches the back end whole, however it is spelt, though torch would split it."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, fallen_back
from opinfo import results_and_gradients, strides_of

import opsnn

aten = torch.ops.aten


def assert_whole_and_as_eager(function, samples, **options):
    traced = compiled(function, **options)
    for x in samples:
        ours, theirs = (results_and_gradients(f, x.requires_grad_()) for f in (traced, function))
        torch.testing.assert_close(ours, theirs)
        assert strides_of(ours[0]) == strides_of(theirs[0])
    rows = opsnn.report().rows
    assert not [row for row in rows if row.reason or "index" in row.operator]
    assert any("upsample_backward" in row.operator for row in rows)


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_every_spelling():
    layer = torch.nn.Upsample(scale_factor=1.7, mode="bicubic")

    def resize(x):
        return [
            layer(x),
            F.interpolate(x, scale_factor=(0.6, 1.7), recompute_scale_factor=True),
            F.interpolate(input=x, size=3, mode="bilinear", antialias=True),
            F.interpolate(x[0], scale_factor=2.1, mode="linear", align_corners=True),
            F.interpolate(x[None], (3, 2, 9), mode="nearest-exact"),
            F.upsample(x, (4, 9), mode="bicubic", align_corners=True),
            F.upsample_nearest(x, scale_factor=1.7),
            F.upsample_bilinear(x, 8),
            aten.upsample_nearest2d.vec(x, None, [1.7, 2.0]),
            aten.upsample_bilinear2d.vec(x, [4, 9], True, None),
            aten.upsample_trilinear3d(x[None], [2, 8, 4], False, 1.2, scales_h=1.7),
        ]

    x = torch.randn(2, 4, 5, 6).contiguous(memory_format=torch.channels_last)
    assert_whole_and_as_eager(resize, [x])


def test_sizes_stay_symbolic():
    def resize(x):
        return F.interpolate(F.interpolate(x, scale_factor=1.7), x.shape[2:], mode="bilinear")

    with torch._dynamo.config.patch(error_on_recompile=True):
        samples = [torch.randn(2, 3, 5, 6), torch.randn(4, 3, 9, 7)]
        assert_whole_and_as_eager(resize, samples, dynamic=True)


def test_it_stays_native_where_torch_splits_it(monkeypatch):
    monkeypatch.setattr("opsnn._torch.upsampling.keep_whole", lambda graph: False)
    resize = torch.nn.UpsamplingBilinear2d(scale_factor=2)
    x = torch.randn(3, 4, 5, 6)
    torch.testing.assert_close(compiled(resize, dynamic=True)(x), resize(x))
    assert not fallen_back()


def test_the_gradient_of_a_grid_is_given_though_the_mask_leaves_it_out():
    def gradients(x, grid):
        return aten.grid_sampler_2d_backward(x, x, grid, 0, 0, False, [True, False])

    given = torch.randn(2, 3, 4, 5), torch.rand(2, 4, 5, 2)
    torch.testing.assert_close(compiled(gradients)(*given), gradients(*given))
    assert not fallen_back()
