"""torch_npu's attention for inference, against float64 attention over each whole sequence."""

import itertools
import math

import pytest
import torch
import torch_npu

HEADS, KEY_HEADS, FEATURES = 8, 2, 32
SCALE = FEATURES**-0.5
DTYPES = [torch.float16, torch.bfloat16, torch.float32]


def attend(query, key, value, hidden=False, bias=0, sinks=None):
    """Of [S, N, D] tensors. Returns the result and the log-sum-exp, [S, N, 1]."""
    key, value = (
        x.double().repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value)
    )
    scores = SCALE * torch.einsum("qnd,knd->nqk", query.double(), key) + bias
    scores = scores.masked_fill(torch.as_tensor(hidden), -math.inf)
    lse = scores.logsumexp(2, keepdim=True)
    lse = lse if sinks is None else lse.logaddexp(sinks.double().view(-1, 1, 1))
    return torch.einsum("nqk,knd->qnd", (scores - lse).exp(), value), lse.transpose(0, 1)


def future(queries, keys, window=math.inf):
    """What a causal mask hides from the last queries of a sequence."""
    distance = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    return (distance < 0) | (distance > window)


def assert_close(given, wanted):
    """Float32 arithmetic, and one rounding."""
    rounding = torch.finfo(given.dtype).eps / 2
    torch.testing.assert_close(given.cpu().double(), wanted, rtol=rounding, atol=1e-5)


def sequences(lengths, heads, dtype, features=FEATURES):
    return [torch.randn(length, heads, features).to(dtype) for length in lengths]


def page_table(lengths, block):
    listed = -(-max(lengths) // block)
    table = torch.randperm(len(lengths) * listed).view(-1, listed).int()
    return table.masked_fill(torch.arange(listed) * block >= torch.tensor(lengths)[:, None], -1)


def paged(rows, table, block, layout="BnBsH"):
    """Slots that no sequence has hold NaN, as memory that was never written may."""
    unused = math.nan if rows[0].is_floating_point() else 99
    cache = rows[0].new_full((table.numel(), block, *rows[0].shape[1:]), unused)
    for pages, each in zip(table, rows, strict=True):
        positions = torch.arange(len(each))
        cache[pages[positions // block].long(), positions % block] = each
    if layout == "NZ":
        return cache.unflatten(3, (-1, 16)).permute(0, 2, 3, 1, 4).contiguous().npu()
    return (cache.flatten(2) if layout == "BnBsH" else cache.transpose(1, 2).contiguous()).npu()


def fused(version, query, key, value, *, queries=None, keys=None, **options):
    """Either function, with the results' log-sum-exp."""
    if version == 1:
        function = torch_npu.npu_fused_infer_attention_score
        options |= {"actual_seq_lengths": queries, "actual_seq_lengths_kv": keys}
        options |= {"num_heads": HEADS, "scale": SCALE, "softmax_lse_flag": True}
    else:
        function = torch_npu.npu_fused_infer_attention_score_v2
        options |= {"actual_seq_qlen": queries, "actual_seq_kvlen": keys}
        options |= {"num_query_heads": HEADS, "softmax_scale": SCALE, "return_softmax_lse": True}
    return function(
        query.npu(), key.npu(), value.npu(), **{"num_key_value_heads": KEY_HEADS} | options
    )


def ends(lengths):
    return list(itertools.accumulate(lengths))


@pytest.fixture(scope="module")
def triangle():
    return torch.ones(2048, 2048, dtype=torch.int8).triu_(1).npu()


@pytest.fixture
def older_chip(soc):
    if "950" in soc:
        pytest.skip("torch_npu itself refuses this function on the 950")


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("layout", "block", "dtype"),
    [*zip(["BnBsH", "BnNBsD", "NZ"], [128, 16, 48], DTYPES, strict=True)],
)
def test_chunked_prefill_beside_decoding(version, layout, block, dtype, triangle):
    queries, keys = [1, 37, 1, 3, 20], [700, 150, 1, 300, 20]
    q = sequences(queries, HEADS, dtype)
    k, v = (sequences(keys, KEY_HEADS, dtype) for _ in "kv")
    table = page_table(keys, block)
    out, lse = fused(
        version,
        torch.cat(q),
        *(paged(x, table, block, layout) for x in (k, v)),
        queries=ends(queries),
        keys=keys,
        input_layout="TND",
        block_table=table.npu(),
        block_size=block,
        atten_mask=triangle,
        sparse_mode=3,
    )
    wanted = [attend(a, b, c, future(len(a), len(b))) for a, b, c in zip(q, k, v, strict=True)]
    assert_close(out, torch.cat([each[0] for each in wanted]))
    assert_close(lse, torch.cat([each[1] for each in wanted]))


def laid_out(x, axes):
    """From [B, S, N, D]."""
    return x.flatten(2) if axes == "BSH" else torch.einsum(f"BSND->{axes}", x).contiguous()


@pytest.mark.parametrize(
    "layout", ["BSH", "BSND", "BNSD", "BNSD_BSND", "BSH_BNSD", "BSND_NBSD", "BNSD_NBSD"]
)
def test_padded_batches(layout):
    queries, keys = [5, 3], [9, 12]
    q = torch.randn(2, 5, HEADS, FEATURES).half()
    k, v = torch.randn(2, 2, 12, KEY_HEADS, FEATURES).half()
    bias, mask = torch.randn(1, HEADS, 5, 16).half(), torch.rand(2, 1, 5, 16) < 0.3
    mask[..., 0] = False
    out, _ = fused(
        1,
        *(laid_out(x, layout.split("_")[0]) for x in (q, k, v)),
        queries=queries,
        keys=keys,
        input_layout=layout,
        pse_shift=bias.npu(),
        atten_mask=mask.npu(),
    )
    wanted = torch.zeros(q.shape, dtype=torch.float64)
    for b, (m, n) in enumerate(zip(queries, keys, strict=True)):
        wanted[b, :m] = attend(
            q[b, :m], k[b, :n], v[b, :n], mask[b, :, :m, :n], bias[0, :, :m, :n]
        )[0]
    assert_close(out, laid_out(wanted, layout.split("_")[-1]))


@pytest.mark.parametrize("layout", ["TND", "NTD_TND", "TND_NTD"])
def test_packed_sequences_with_a_window_and_sinks(layout, triangle):
    queries, keys = [30, 1, 7], [30, 40, 25]
    q, sinks = sequences(queries, HEADS, torch.bfloat16), torch.randn(HEADS).bfloat16()
    k, v = (sequences(keys, KEY_HEADS, torch.bfloat16) for _ in "kv")
    out, lse = fused(
        2,
        *(torch.einsum(f"TND->{layout[:3]}", torch.cat(x)).contiguous() for x in (q, k, v)),
        queries=ends(queries),
        keys=ends(keys),
        input_layout=layout,
        atten_mask=triangle,
        sparse_mode=4,
        pre_tokens=9,
        next_tokens=0,
        learnable_sink=sinks.npu(),
    )
    wanted = [
        attend(a, b, c, future(len(a), len(b), 9), sinks=sinks)
        for a, b, c in zip(q, k, v, strict=True)
    ]
    assert_close(out, torch.einsum(f"TND->{layout[-3:]}", torch.cat([each[0] for each in wanted])))
    assert_close(lse, torch.cat([each[1] for each in wanted]))


@pytest.mark.parametrize("layout", ["BnNBsD", "NZ"])
def test_latent_attention_reads_one_cache_as_keys_and_values(layout):
    keys = [300, 17]
    latent, rope = (sequences(keys, 1, torch.bfloat16, width) for width in (512, 64))
    q, table = (torch.randn(2, HEADS, 1, 576) / 4).bfloat16(), page_table(keys, 128)
    cache = paged(latent, table, 128, layout)
    out, _ = fused(
        1,
        q[..., :512].contiguous(),
        cache,
        cache,
        query_rope=q[..., 512:].contiguous().npu(),
        key_rope=paged(rope, table, 128, layout),
        keys=keys,
        num_key_value_heads=1,
        input_layout="BNSD_NBSD",
        block_table=table.npu(),
        block_size=128,
    )
    for b in range(2):
        wanted = attend(q[b].transpose(0, 1), torch.cat([latent[b], rope[b]], 2), latent[b])[0]
        assert_close(out[:, b].transpose(0, 1), wanted)


@pytest.mark.parametrize("mode", [0, 1])
def test_int8_pages(mode):
    keys = [200, 33]
    codes = [
        [torch.randint(-128, 128, (n, KEY_HEADS, FEATURES)).char() for n in keys] for _ in "kv"
    ]
    shape = (2, 1, KEY_HEADS * FEATURES) if mode == 0 else (2, 2, 256)
    scales, offsets = (torch.rand(shape) / 64).half(), torch.randn(shape).half()
    q, table = torch.randn(2, 1, HEADS, FEATURES).half(), page_table(keys, 128)
    out, _ = fused(
        2,
        q.flatten(2),
        *(paged(x, table, 128) for x in codes),
        keys=keys,
        block_table=table.npu(),
        block_size=128,
        dequant_scale_key=scales[0].npu(),
        dequant_offset_key=offsets[0].npu(),
        dequant_scale_value=scales[1].npu(),
        dequant_offset_value=offsets[1].npu(),
        key_quant_mode=mode,
        value_quant_mode=mode,
    )
    for b, n in enumerate(keys):
        scale, offset = (
            x.view(2, 1, KEY_HEADS, FEATURES) if mode == 0 else x[:, b, :n, None, None]
            for x in (scales, offsets)
        )
        k, v = (torch.stack([each[b] for each in codes]).double() + offset) * scale
        assert_close(out[b], attend(q[b], k, v)[0].flatten(1))


def test_a_shared_prefix():
    q = torch.randn(2, 3, HEADS, FEATURES).half()
    own, shared = (torch.randn(2, b, 6, KEY_HEADS, FEATURES).half() for b in (2, 1))
    prefix = {"key_shared_prefix": shared[0].npu(), "value_shared_prefix": shared[1].npu()}
    out, _ = fused(1, q, *own, input_layout="BSND", actual_shared_prefix_len=[4], **prefix)
    for b in range(2):
        assert_close(out[b], attend(q[b], *torch.cat([shared[:, 0, :4], own[:, b]], 1))[0])


def test_one_query_ignores_the_window_of_the_prompt():
    q, (k, v) = torch.randn(2, 1, HEADS, FEATURES), torch.randn(2, 2, 9, KEY_HEADS, FEATURES)
    padding = torch.arange(9) < torch.tensor([[0], [4]])
    out, _ = fused(1, q, k, v, input_layout="BSND", atten_mask=padding.npu(), next_tokens=0)
    for b in range(2):
        assert_close(out[b], attend(q[b], k[b], v[b], padding[b])[0])


def test_a_part_without_keys_weighs_nothing_in_a_merge():
    q, (k, v) = torch.randn(2, HEADS, FEATURES), torch.randn(2, 5, KEY_HEADS, FEATURES)
    out, lse = fused(1, q, k, v, queries=[1, 2], keys=[5, 5], input_layout="TND")
    assert (out[1].cpu() == 0).all()
    assert (lse[1].cpu() == -math.inf).all()


@pytest.mark.parametrize("suffix", ["", "_v2"])
def test_one_workspace_serves_longer_sequences(suffix):
    keys = [900, 500]
    k, v = (sequences(keys, KEY_HEADS, torch.float16) for _ in "kv")
    q, table = torch.randn(2, 1, HEADS, FEATURES).half(), page_table(keys, 128)
    tensors = q.flatten(2).npu(), paged(k, table, 128), paged(v, table, 128)
    heads, scale, lengths = (
        ("num_query_heads", "softmax_scale", "actual_seq_kvlen")
        if suffix
        else ("num_heads", "scale", "actual_seq_lengths_kv")
    )
    options = {heads: HEADS, "num_key_value_heads": KEY_HEADS, scale: SCALE}
    options |= {"block_table": table.npu(), "block_size": 128}
    name = f"npu_fused_infer_attention_score{suffix}"
    ask = getattr(torch_npu, f"_{name}_get_max_workspace")
    workspace = ask(*tensors, **options, **{lengths: [1, 1]})
    assert workspace.shape == ask(*tensors, **options, **{lengths: keys}).shape
    out = [torch.empty_like(tensors[0]), torch.empty(1, device="npu")]
    getattr(torch_npu, name).out(
        *tensors, **options, **{lengths: keys}, workspace=workspace, out=out
    )
    for b in range(2):
        assert_close(out[0][b], attend(q[b], k[b], v[b])[0].flatten(1))


def test_a_captured_step_follows_its_lengths():
    k, v = (sequences([300], KEY_HEADS, torch.float16) for _ in "kv")
    q, table = torch.randn(1, HEADS, FEATURES).half(), page_table([300], 128)
    tensors = q.view(1, 1, -1).npu(), paged(k, table, 128), paged(v, table, 128)
    options = {"block_table": table.npu(), "block_size": 128}
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        out, _ = fused(1, *tensors, keys=[1], **options)
    for keys in (20, 300):
        graph.update(cpu_update_input=[{"actual_seq_lengths_kv": [keys]}])
        graph.replay()
        assert_close(out[0], attend(q, k[0][:keys], v[0][:keys])[0].flatten(1))


@pytest.mark.usefixtures("older_chip")
@pytest.mark.parametrize("dtype", DTYPES)
def test_prompt_flash_attention(dtype):
    q = torch.randn(2, 7, HEADS, FEATURES).to(dtype)
    k, v = torch.randn(2, 2, 7, KEY_HEADS, FEATURES).to(dtype)
    tensors = [laid_out(x, "BNSD").npu() for x in (q, k, v)]
    options = {"num_heads": HEADS, "num_key_value_heads": KEY_HEADS, "scale_value": SCALE}
    for mask in (None, future(7, 7)):
        out = torch_npu.npu_prompt_flash_attention(
            *tensors,
            atten_mask=mask if mask is None else mask.npu(),
            input_layout="BNSD",
            **options,
        )
        for b in range(2):
            assert_close(
                out[b].transpose(0, 1), attend(q[b], k[b], v[b], mask is not None and mask)[0]
            )


@pytest.mark.usefixtures("older_chip")
@pytest.mark.parametrize("dtype", DTYPES)
def test_incre_flash_attention(dtype):
    keys = [130, 20]
    k, v = (sequences(keys, KEY_HEADS, dtype) for _ in "kv")
    q, table = torch.randn(2, 1, HEADS, FEATURES).to(dtype), page_table(keys, 16)
    out = torch_npu.npu_incre_flash_attention(
        q.flatten(2).npu(),
        *(paged(x, table, 16) for x in (k, v)),
        actual_seq_lengths=keys,
        block_table=table.npu(),
        block_size=16,
        num_heads=HEADS,
        num_key_value_heads=KEY_HEADS,
        scale_value=SCALE,
    )
    for b in range(2):
        assert_close(out[b], attend(q[b], k[b], v[b])[0].flatten(1))


def test_refusals_name_their_argument():
    q, cache = torch.ones(1, 1, HEADS * FEATURES), torch.ones(2, 16, KEY_HEADS * FEATURES)
    table = torch.tensor([[1, 2]], dtype=torch.int32).npu()
    with pytest.raises(RuntimeError, match=r"blockTable: .* below 2, given 2"):
        fused(1, q, cache, cache, keys=[17], block_table=table, block_size=16)
    with pytest.raises(RuntimeError, match="quantScale2: expected null"):
        fused(1, q, cache[:1], cache[:1], quant_scale2=torch.ones(1).npu())


@pytest.mark.parametrize("name", ["_npu_paged_attention", "_npu_reshape_and_cache"])
def test_functions_of_the_atb_library_raise(name):
    with pytest.raises(OSError):
        getattr(torch_npu, name)()
