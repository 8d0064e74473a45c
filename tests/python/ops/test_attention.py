"""Attention against PyTorch's autograd in float64, and what the table's samples cannot show."""

import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from opsnn import _definitions, _native, _planning, ops
from opsnn._check.rows import gradient
from opsnn.ops import _function

aten = torch.ops.aten


def operands(queries, keys, *, heads=4, key_heads=2, features=48, batch=2, dtype=torch.float32):
    """The query, key, value and dy, laid out as a model's projections leave them."""
    random = torch.Generator().manual_seed(queries * keys)
    sizes = (queries, heads), (keys, key_heads), (keys, key_heads), (queries, heads)
    drawn = (torch.randn(batch, *size, features, generator=random) for size in sizes)
    return [x.to(dtype).transpose(1, 2) for x in drawn]


def both_ways(q, k, v, dy, mask=None, **options):
    out, lse = ops.Attention(q, k, v, mask, **options)
    return out, *ops.AttentionBackward(dy, q, k, v, mask, out, lse, **options)


def by_autograd(forward, q, k, v, dy):
    wide = [x.double() for x in (q, k, v)]
    return forward(*wide), *gradient(forward, dy.double(), *wide)


def sdpa(mask=None, **options):
    mask = mask.double() if mask is not None and mask.is_floating_point() else mask

    def forward(q, k, v):
        with sdpa_kernel(SDPBackend.MATH):
            return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **options)

    return forward


def assert_close(results, expected, tolerance=4e-6):
    for result, wanted in zip(results, expected, strict=True):
        assert (result - wanted).abs().max() <= tolerance * wanted.abs().max()


def padding(queries, keys):
    """The first entry is padded on the right, and the second on the left."""
    keep = torch.stack([torch.arange(keys) < keys // 3, torch.arange(keys) >= keys * 2 // 3])
    return keep[:, None, None].expand(2, 1, queries, keys).contiguous()


def additive(keep, hidden=-torch.inf):
    return torch.zeros(keep.shape).masked_fill(~keep, hidden)


@pytest.mark.parametrize("queries, keys", [(2, 700), (33, 33), (70, 1100), (450, 70), (400, 400)])
@pytest.mark.parametrize("kind", ["plain", "causal", "bool", "additive", "causal and padded"])
def test_matches_autograd(queries, keys, kind):
    tensors, keep = operands(queries, keys), padding(queries, keys)
    mask = {"plain": None, "causal": None, "additive": additive(keep)}.get(kind, keep)
    results = both_ways(*tensors, mask, isCausal="causal" in kind)
    if kind == "causal and padded":  # Which leaves queries that see no key.
        mask = keep.tril()
    assert_close(results, by_autograd(sdpa(mask, is_causal=kind == "causal"), *tensors))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_decoding_with_each_size_of_group(dtype):
    for group in (*range(1, 10), 13, 48, 49):
        keys, features = 43 * min(group, 9), 16 * min(group, 9)
        q, k, v, _ = operands(1, keys, heads=2 * group, features=features, dtype=dtype)
        k, mask = k.contiguous(), padding(1, keys) if group % 2 else None
        expected = sdpa(mask)(q.double(), k.double(), v.double())
        tolerance = max(torch.finfo(dtype).eps, 4e-6)
        assert_close(ops.Attention(q, k, v, mask)[:1], [expected], tolerance)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_dtypes_are_within_a_rounding(dtype):
    tensors = operands(150, 300, dtype=dtype)
    tolerance = max(torch.finfo(dtype).eps, 1e-14)
    expected = by_autograd(sdpa(is_causal=True), *tensors)
    assert_close(both_ways(*tensors, isCausal=True), expected, tolerance)


def test_either_library_can_finish_what_the_other_began():
    q, k, v, dy = operands(40, 50, key_heads=4)
    mask = additive(padding(40, 50).tril())
    theirs = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=mask)
    ours = ops.Attention(q, k, v, mask)
    assert_close(ours, theirs)
    expected = by_autograd(sdpa(mask), q, k, v, dy)[1:]
    assert_close(ops.AttentionBackward(dy, q, k, v, mask, *theirs), expected)
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
    assert_close(backward(dy, q, k, v, *ours, 0.0, False, attn_mask=mask), expected)


def test_the_least_float_hides_a_key_unless_it_hides_them_all():
    q, k, v, _ = operands(20, 300)
    mask = additive(padding(20, 300).tril(), torch.finfo(torch.float32).min)
    out, _ = ops.Attention(q, k, v, mask)
    assert_close([out[0]], [sdpa(mask)(q.double(), k.double(), v.double())[0]])
    assert_close([out[1, ::2]], [v[1].double().mean(1, keepdim=True)])


def test_scores_that_rise_far_beyond_the_range_of_exp():
    q, k = torch.ones(1, 1, 16, 1), torch.arange(1000.0).view(1, 1, -1, 1)
    v = torch.randn(1, 1, 1000, 8)
    out, lse = ops.Attention(q, k, v)
    assert_close([out], [sdpa()(q.double(), k.double(), v.double())])
    assert_close([lse], [k.double().logsumexp(2)], 1e-7)


@pytest.mark.parametrize("queries", [1, 30])
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_a_bad_score_spoils_its_query_alone(queries, poison):
    q, k, v, _ = operands(queries, 1200)
    mask = torch.zeros(4, queries, 1200)
    mask[1, 0, 600] = poison
    out, lse = ops.Attention(q, k, v, mask)
    spoilt = ~mask.isfinite().all(-1).expand(2, -1, -1)
    assert torch.equal(lse.isnan(), spoilt)
    assert torch.equal(out.isnan(), spoilt[..., None].expand_as(out))


@pytest.mark.parametrize("hide", ["causal", "bool", "additive"])
def test_hidden_tiles_are_skipped(hide):
    q, k, v, dy = operands(64, 1024)
    keep = (torch.arange(1024) < 64).expand(64, -1)
    options = {"mask": {"causal": None, "bool": keep, "additive": additive(keep)}[hide]}
    options["isCausal"] = hide == "causal"
    clean = both_ways(q, k, v, dy, **options)
    k[:, :, 64:] = v[:, :, 64:] = torch.nan
    assert all(map(torch.equal, both_ways(q, k, v, dy, **options), clean))


def kept_weights(shape, chance, seed):
    """With equal scores, and the identity for values, the result shows dropout's factors."""
    *batch, queries, keys = shape
    q, k = torch.zeros(*batch, queries, 1), torch.zeros(*batch, keys, 1)
    v = torch.eye(keys).expand(*batch, keys, keys)
    return ops.Attention(q, k, v, None, chance, seed=seed)[0] != 0


def test_dropout_is_fair_and_reads_its_seed_at_each_call():
    shape, seed = (2, 3, 100, 300), torch.tensor(5)
    kept = kept_weights(shape, 0.25, seed)
    assert kept.double().mean() == pytest.approx(0.75, abs=0.005)
    for axis in range(4):  # Independent neighbours agree 5 times in 8.
        assert (kept == kept.roll(1, axis)).double().mean() == pytest.approx(0.625, abs=0.007)
    assert torch.equal(kept_weights(shape, 0.25, seed), kept)
    other = kept_weights(shape, 0.25, seed.add_(1))
    assert (other == kept).double().mean() == pytest.approx(0.625, abs=0.007)


def test_the_gradients_drop_what_the_forward_call_did():
    tensors, seed = operands(130, 300), torch.tensor([-77])
    factors = kept_weights((2, 4, 130, 300), 0.3, seed).double() / 0.7

    def forward(q, k, v):
        k, v = (x.repeat_interleave(2, 1) for x in (k, v))
        return ((q @ k.mT * 48**-0.5).softmax(-1) * factors) @ v

    assert_close(both_ways(*tensors, dropoutP=0.3, seed=seed), by_autograd(forward, *tensors))


def plan(name, **given):
    op = _definitions.find(name)
    values = {param.name: _function.default_of(param) for param in op.params}
    return _planning.report(op, values | given)["plan"]


@pytest.mark.parametrize("heads_side_by_side", [True, False])
@pytest.mark.parametrize("keys", [1, 127, 128, 300, 2500])
def test_decoding_cuts_the_keys_alike_on_any_number_of_threads(keys, heads_side_by_side):
    q, k, v, _ = operands(1, keys, heads=9, key_heads=3, batch=1)
    if not heads_side_by_side:
        k, v = k.contiguous(), v.contiguous()
    position = torch.arange(keys)
    by_head = position < torch.arange(1, 10).view(9, 1, 1) * keys / 9
    for keep in (position >= 0, position <= keys * 0.55, position >= keys - 20, by_head):
        results = []
        try:
            for threads in (1, 2, 7):
                _native.set_num_threads(threads)
                results.append(ops.Attention(q, k, v, keep.expand(1, 9, 1, keys))[0])
        finally:
            _native.set_num_threads(0)
        expected = sdpa(keep.expand(1, 9, 1, keys))(q.double(), k.double(), v.double())
        assert_close(results[:1], [expected])
        assert all(torch.equal(each, results[0]) for each in results)
    assert not ops.Attention(q, k, v, (position < 0)[None])[0].any()


def test_decoding_drops_what_the_gradients_do():
    tensors, seed = operands(2, 700, batch=1), torch.tensor(3)
    factors = kept_weights((1, 4, 2, 700), 0.3, seed).double() / 0.7

    def forward(q, k, v):
        k, v = (x.repeat_interleave(2, 1) for x in (k, v))
        return ((q @ k.mT * 48**-0.5).softmax(-1) * factors) @ v

    assert_close(both_ways(*tensors, dropoutP=0.3, seed=seed), by_autograd(forward, *tensors))


@pytest.mark.parametrize("threads, keys", [(2, 128), (2, 300), (64, 8192)])
def test_decoding_with_three_key_heads_gives_even_shares(threads, keys):
    q, k, v, _ = operands(1, keys, heads=9, key_heads=3, features=64, batch=1)
    try:
        _native.set_num_threads(threads)
        for key, value in ((k, v), (k.contiguous(), v.contiguous())):
            found = plan("Attention", query=q, key=key, value=value)
            assert found["threads"] == threads
            assert 3 // found["keyHeadsPerUnit"] * found["keyParts"] % threads == 0
    finally:
        _native.set_num_threads(0)


def test_cutting_a_key_head_between_threads_changes_no_bit():
    q, k, v, dy = operands(300, 400, heads=9, key_heads=3, batch=1)
    out, lse = ops.Attention(q, k, v, None, 0.0, True)
    given = {"dy": dy, "query": q, "key": k, "value": v, "out": out, "lse": lse, "isCausal": True}
    results, pieces = [], []
    try:
        for threads in (1, 2, 7):
            _native.set_num_threads(threads)
            results.append(both_ways(q, k, v, dy, isCausal=True))
            pieces.append(plan("AttentionBackward", **given)["pieces"])
    finally:
        _native.set_num_threads(0)
    assert 0 == pieces[0] < pieces[1] < pieces[2]
    assert all(all(map(torch.equal, each, results[0])) for each in results)


def test_memory_is_linear_in_the_length():
    def workspaces(length):
        x = torch.zeros(()).expand(1, 8, length, 64)
        given = {"query": x, "key": x, "value": x}
        backward = plan("AttentionBackward", **given, dy=x, out=x, lse=x[..., 0])
        return plan("Attention", **given)["workspaceBytes"], backward["workspaceBytes"]

    short, long = workspaces(2**12), workspaces(2**18)
    assert long[0] <= 1.1 * short[0]
    assert long[1] <= 2**6 * short[1]
