"""torch_npu's writers and readers of caches, against indexing and float64 on the CPU."""

import pytest
import torch
import torch_npu

PAGES, BLOCK = 4, 16
DTYPES = [torch.float16, torch.bfloat16, torch.float32]


def values(*shape, dtype):
    return (torch.randn(shape) * 20).to(dtype)


def in_chunks(cache, chunk=16):
    """From [pages, block, N, D]."""
    return cache.flatten(2).unflatten(2, (-1, chunk)).transpose(1, 2).contiguous()


def written(cache, slots, tokens):
    rows = cache.flatten(0, 1).clone()
    rows[slots[slots >= 0].long()] = tokens[slots >= 0]
    return rows.view(cache.shape)


def codes(steps):
    return steps.round().clamp(-128, 127).char()


@pytest.mark.parametrize("dtype", [*DTYPES, torch.int8])
@pytest.mark.parametrize("mode", ["Norm", "PA_NZ", None])
def test_scatter_pa_kv_cache(mode, dtype):
    slots = torch.tensor([17, -1, 63, 0, 18], dtype=torch.int32)
    tokens = values(5, 2, 48, dtype=dtype).split([32, 16], 2)
    caches = [values(PAGES, BLOCK, 2, width, dtype=dtype) for width in (32, 16)]
    laid_out = in_chunks if mode == "PA_NZ" else torch.clone
    given = [laid_out(cache).npu() for cache in caches]
    torch_npu.npu_scatter_pa_kv_cache(
        *(x.npu() for x in tokens), *given, slots.npu(), cache_mode=mode
    )
    for result, cache, new in zip(given, caches, tokens, strict=True):
        assert torch.equal(result.cpu(), laid_out(written(cache, slots, new)))


def test_scatter_pa_cache():
    slots, key, cache = torch.tensor([40, 3]), torch.randn(2, 2, 8), torch.randn(PAGES, BLOCK, 2, 8)
    given = cache.npu()
    torch_npu.npu_scatter_pa_cache(key.npu(), slots.npu(), key_cache=given)
    assert torch.equal(given.cpu(), written(cache, slots, key))
    with pytest.raises(RuntimeError, match="slots: expected values below 64, given 64"):
        torch_npu.npu_scatter_pa_cache(key.npu(), torch.tensor([0, 64]).npu(), key_cache=given)
    assert torch.equal(given.cpu(), written(cache, slots, key))


@pytest.mark.parametrize("sums", [False, True])
def test_gather_pa_kv_cache(sums):
    caches = values(2, PAGES, BLOCK, 2, 8, dtype=torch.bfloat16)
    table, lengths = torch.tensor([[3, 1], [0, 2]]).int(), [0, 20, 25] if sums else [20, 5]
    out = [torch.zeros(25, 2, 8, dtype=torch.bfloat16, device="npu") for _ in "kv"]
    torch_npu.npu_gather_pa_kv_cache(
        *caches.npu(),
        table.npu(),
        torch.tensor(lengths).int().npu(),
        *out,
        seq_offset=torch.tensor([0, BLOCK]).int().npu(),
        is_seq_lens_cumsum=sums,
    )
    for result, cache in zip(out, caches, strict=True):
        assert torch.equal(result.cpu(), torch.cat([cache[3], cache[1, :4], cache[2, :5]]))


def test_caches_that_are_labelled_nz(soc):
    tokens = values(2, 20, 2, 16, dtype=torch.float16).npu()
    empty = torch.zeros(PAGES, 2, BLOCK, 16, dtype=torch.float16, device="npu")
    torch.npu.config.allow_internal_format = "950" not in soc  # The 950 casts regardless.
    try:
        caches = [torch_npu.npu_format_cast(empty, torch_npu.Format.FRACTAL_NZ) for _ in "kv"]
    finally:
        torch.npu.config.allow_internal_format = False
    torch_npu.npu_scatter_pa_kv_cache(*tokens, *caches, torch.arange(BLOCK, BLOCK + 20).npu())
    out, table, lengths = torch.empty_like(tokens), torch.tensor([[1, 2]]), torch.tensor([20])
    torch_npu.npu_gather_pa_kv_cache(*caches, table.int().npu(), lengths.int().npu(), *out)
    assert torch.equal(out.cpu(), tokens.cpu())


def updated(cache, starts, updates):
    cache = cache.clone()
    for entry, start, new in zip(cache, starts, updates, strict=True):
        entry[:, start : start + new.shape[1]] = new
    return cache


@pytest.mark.parametrize("dtype", DTYPES)
def test_updates_of_whole_caches(dtype):
    cache, updates = values(3, 2, 9, 8, dtype=dtype), values(3, 2, 2, 8, dtype=dtype)
    starts = torch.tensor([7, 0, 4])
    wanted = updated(cache, starts, updates)
    given = cache.npu()
    torch_npu.scatter_update_(given, starts.npu(), updates.npu(), -2)
    assert torch.equal(given.cpu(), wanted)

    given, mask = [entry.npu() for entry in cache], torch.tensor([1, 0, 1], dtype=torch.uint8)
    results = torch_npu.npu_scatter_list(given, starts.int().npu(), updates.npu(), None)
    assert torch.equal(torch.stack(results).cpu(), wanted)
    torch_npu.npu_scatter_list_(given, starts.npu(), updates.npu(), mask.npu())
    assert torch.equal(torch.stack(given).cpu(), torch.stack([wanted[0], cache[1], wanted[2]]))


def test_scatter_nd_update():
    cache, rows, slots = (
        torch.randn(PAGES, BLOCK, 1, 8),
        torch.randn(2, 1, 8),
        torch.tensor([50, 2]),
    )
    given = cache.npu()
    torch_npu.npu_scatter_nd_update_(given.view(-1, 8), slots.view(-1, 1).npu(), rows[:, 0].npu())
    assert torch.equal(given.cpu(), written(cache, slots, rows))


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_quant_scatter(dtype):
    cache, updates = values(3, 2, 9, 32, dtype=torch.int8), values(3, 2, 2, 32, dtype=dtype)
    starts, scale = torch.tensor([7, 0, 4]).int(), (torch.rand(1, 1, 32) + 0.1).bfloat16()
    zero = torch.randint(-9, 9, (32,)).int()
    given = [x.npu() for x in (cache, starts, updates, scale, zero)]
    wanted = updated(cache, starts, codes(updates.double() / scale.double() + zero))
    assert torch.equal(torch_npu.npu_quant_scatter(*given, -2, -1).cpu(), wanted)
    torch_npu.npu_quant_scatter_(*given, -2, -1)
    assert torch.equal(given[0].cpu(), wanted)


def normed(x, gamma):
    return torch.nn.functional.rms_norm(x.double(), gamma.shape, gamma.double(), 1e-5)


def turned(x, cos, sin):
    x = x.double().unflatten(-1, (-1, 2)).mT.flatten(-2)
    return x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin


def assert_close(given, wanted):
    """One rounding: to the nearest code, or in 16 bits."""
    coded = not given.is_floating_point()
    rtol, atol = (0, 0.5001) if coded else (torch.finfo(given.dtype).eps / 2, 1e-5)
    wanted = wanted.clamp(-128, 127) if coded else wanted
    torch.testing.assert_close(given.cpu().double(), wanted, rtol=rtol, atol=atol)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.int8])
@pytest.mark.parametrize("mode", ["Norm", "PA", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"])
def test_kv_rmsnorm_rope_cache(mode, dtype):
    coded = dtype == torch.int8
    floats = torch.bfloat16 if coded else dtype
    kv, gamma = torch.randn(2, 1, 3, 576).to(floats), torch.randn(512).to(floats)
    cos, sin = torch.randn(2, 2, 1, 3, 64).to(floats)
    parts = turned(kv[..., 512:], cos, sin), normed(kv[..., :512], gamma)
    scales = [torch.rand(width) * 50 if coded else None for width in (64, 512)]
    if "BLK" in mode:
        slots, index = torch.tensor([16, 17, 18, 0, 1, 2]), torch.tensor([16, 0])
    else:
        slots = torch.tensor([5, 6, 15, 16, -1, 31])
        index = torch.tensor([[5, 6, 15], [0, -1, 15]]) if mode == "Norm" else slots
    shape = (2, 1, BLOCK) if mode == "Norm" else (2, BLOCK, 1)
    caches = [torch.full((*shape, width), 9, dtype=dtype).npu() for width in (64, 512)]
    results = torch_npu.npu_kv_rmsnorm_rope_cache(
        *(x.npu() for x in (kv, gamma, cos, sin, index)),
        *caches,
        k_rope_scale=scales[0].npu() if coded else None,
        c_kv_scale=scales[1].npu() if coded else None,
        cache_mode=mode,
        is_output_kv=True,
    )
    for cache, out, part, scale in zip(caches, results[2:], parts, scales, strict=True):
        assert_close(out, part)
        before = torch.full((2, BLOCK, 1, part.shape[3]), 9, dtype=torch.float64)
        wanted = written(before, slots, (part * scale if coded else part).reshape(6, 1, -1))
        wanted = in_chunks(wanted, 32 if coded else 16) if "NZ" in mode else wanted
        assert_close(cache, wanted.view(cache.shape))


def test_kv_rmsnorm_rope_cache_with_values():
    kv, gamma, v = (torch.randn(n).half() for n in ((2, 1, 1, 192), 192, (2, 1, 1, 128)))
    (cos, sin), slots = torch.randn(2, 2, 1, 1, 64).half(), torch.tensor([20, 1])
    caches = [torch.zeros(2, BLOCK, 1, width).double() for width in (192, 128)]
    given = [cache.half().npu() for cache in caches]
    torch_npu.npu_kv_rmsnorm_rope_cache(
        *(x.npu() for x in (kv, gamma, cos, sin, slots)), *given, v=v.npu(), cache_mode="PA"
    )
    key = normed(kv, gamma)
    key = torch.cat([turned(key[..., :64], cos, sin), key[..., 64:]], 3)
    for result, cache, part in zip(given, caches, (key, v.double()), strict=True):
        assert_close(result, written(cache, slots, part[:, 0]))


def integers(*rows):
    return [torch.tensor(row).npu() for row in rows]


def test_advance_step():
    tokens, positions, lengths, slots = integers([1, 1, 1], [2, 3, 9], [3, 4, 9], [0, 0, 0])
    sampled, table = integers([[50], [60]], [[7, 2], [1, 5], [0, 0]])
    torch_npu.npu_advance_step_flashattn(tokens, sampled, positions, lengths, slots, table, 3, 2, 4)
    results = [x.tolist() for x in (tokens, positions, lengths, slots)]
    assert results == [[50, 60, 0], [3, 4, 0], [4, 5, 9], [7 * 4 + 3, 5 * 4, -1]]


def test_advance_step_with_drafts():
    tokens, positions, lengths, slots = integers([1] * 4, [1, 2, 0, 1], [0] * 4, [0] * 4)
    sampled, table, drafts, accepted = integers(
        [[50, 51], [60, -1]], [[7, 2], [1, 5]], [[52], [61]], [1, 0]
    )
    torch_npu.npu_advance_step_flashattn(
        tokens,
        sampled,
        positions,
        lengths,
        slots,
        table,
        2,
        2,
        4,
        spec_token=drafts,
        accepted_num=accepted,
    )
    results = [x.tolist() for x in (tokens, positions, lengths, slots)]
    assert results == [[51, 52, 60, 61], [3, 4, 1, 2], [4, 5, 2, 3], [31, 8, 5, 6]]
