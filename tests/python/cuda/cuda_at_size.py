"""What takes a real GPU's speed and memory, for `make gpu-check`. Torch is the oracle."""

import pytest
import torch

from opsnn.cli._bench.gpu_call import GpuCall

BEYOND_32_BITS = 2**32 + 4096


@pytest.fixture
def roomy():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 32e9:
        pytest.skip("it needs 32 GB of the GPU's memory")


def assert_same_bits(given, expected):
    """But for those of NaN."""
    bits = {2: torch.int16, 4: torch.int32}[given.itemsize]
    same = (given.view(bits) == expected.view(bits)) | (given.isnan() & expected.isnan())
    assert same.all(), (given[~same][:4], expected[~same][:4])


def rounded(x, dtype):
    """To the nearest even, by arithmetic in float64 and not by the instruction under test."""
    info, wide = torch.finfo(dtype), x.double()
    binade = (wide.view(torch.int64) & 0x7FF << 52).view(torch.float64)
    spacing = binade.clamp(info.tiny, 2.0**200) * info.eps
    near = (wide / spacing).round() * spacing
    return torch.where(near.abs() > info.max, near * torch.inf, near).float()


@pytest.mark.parametrize("step", [1, 2], ids=["dense", "strided"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_float32_is_rounded_to_the_nearest(dtype, step):
    piece = 2**26
    narrow = torch.empty(step * piece, dtype=dtype, device="cuda")[::step]
    x, back = torch.empty(2, piece, device="cuda")
    there, again = GpuCall("InplaceCopy", narrow, x), GpuCall("InplaceCopy", back, narrow)
    for first in range(-(2**31), 2**31, piece):
        x.view(torch.int32).copy_(torch.arange(first, first + piece, device="cuda"))
        there()
        again()
        assert_same_bits(back, rounded(x, dtype))
        assert_same_bits(back, narrow.float())


@pytest.mark.parametrize("layout", ["dense", "rows", "off alignment", "strided"])
def test_indices_beyond_32_bits(roomy, layout):
    memory = torch.empty(BEYOND_32_BITS + 1, dtype=torch.bfloat16, device="cuda").uniform_(1, 2)
    x = memory[:-1] if layout in ("dense", "rows") else memory[1:]
    row = torch.randn(4096, dtype=x.dtype, device="cuda") if layout in ("rows", "strided") else None
    x, out = x.view(-1, 4096), torch.zeros_like(x).view(-1, 4096)
    GpuCall("Mul", x, x if row is None else row, out)()
    squares = 0
    for part, given in zip(x.chunk(64), out.chunk(64), strict=True):
        assert torch.equal(given, part * (part if row is None else row))
        squares += part.double().square().sum()
    norm = GpuCall("GradNorm", [x], torch.zeros((), dtype=torch.float64, device="cuda"))()
    torch.testing.assert_close(norm, squares.sqrt(), rtol=1e-12, atol=0)


@pytest.mark.parametrize("p", [1.0, 2.0, torch.inf])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_long_norms_are_right_and_have_the_same_bits_each_time(dtype, p):
    xs = [torch.randn(size, dtype=dtype, device="cuda") for size in (30_000_001, 5, 9_000_000)]
    norms = torch.zeros(len(xs), dtype=torch.float64, device="cuda")
    call = GpuCall("ForeachNorm", xs, p, list(norms))
    runs = [torch.stack(call()) for _ in range(20)]
    assert all(torch.equal(run, runs[0]) for run in runs)
    expected = torch.stack([x.double().norm(p) for x in xs])
    torch.testing.assert_close(runs[0], expected, rtol=1e-12, atol=0)
