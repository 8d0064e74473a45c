"""Attention for training through torch_npu, against autograd in float64 on the CPU."""

import itertools

import pytest
import torch
import torch.nn.functional as F
import torch_npu

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
HEADS, KEY_HEADS, FEATURES, SCALE = 4, 2, 16, 0.25
ENDLESS = 10**6


def assert_close(given, wanted, dtype=torch.float32):
    assert given.shape == wanted.shape
    error = (given.detach().cpu().double() - wanted).abs().max()
    assert error <= max(2 * torch.finfo(dtype).eps, 1e-5) * wanted.abs().max()


def check(ours, exact, *tensors, dtype=torch.float32):
    """Of two functions of these tensors: the results, and each tensor's gradient."""
    given = [x.npu().requires_grad_() for x in tensors]
    wide = [x.double().requires_grad_() for x in tensors]
    result, wanted = ours(*given), exact(*wide)
    assert result.dtype == dtype
    dy = torch.randn(wanted.shape).to(dtype)
    found = torch.autograd.grad(result, given, dy.npu())
    gradients = torch.autograd.grad(wanted, wide, dy.double())
    for x, y in zip((result, *found), (wanted, *gradients), strict=True):
        assert_close(x, y.detach(), dtype)


def operands(queries, keys, batch=2, dtype=torch.float32, value_features=FEATURES):
    """[B, N, S, D]"""
    shapes = (
        (HEADS, queries, FEATURES),
        (KEY_HEADS, keys, FEATURES),
        (KEY_HEADS, keys, value_features),
    )
    return [torch.randn(batch, *shape).to(dtype) for shape in shapes]


def scores_of(q, k):
    return SCALE * q @ k.repeat_interleave(HEADS // KEY_HEADS, -3).mT


def attend(q, k, v, seen=True, bias=0, sink=None, kept=1):
    scores = (scores_of(q, k) + bias).masked_fill(~torch.as_tensor(seen), -torch.inf)
    total = scores.exp().sum(-1, keepdim=True) + (0 if sink is None else sink.exp()[:, None, None])
    weights = scores.exp() / total.where(total > 0, 1)
    return (weights * kept) @ v.repeat_interleave(HEADS // KEY_HEADS, -3)


def band(queries, keys, before=ENDLESS, after=0, from_end=True):
    shift = (keys - queries) * from_end
    return torch.ones(queries, keys, dtype=torch.bool).tril(shift + after).triu(shift - before)


def fused(q, k, v, layout="BNSD", function="npu_fusion_attention", **options):
    return getattr(torch_npu, function)(q, k, v, HEADS, layout, scale=SCALE, **options)


@pytest.fixture(scope="module")
def triangle():
    return torch.ones(2048, 2048, dtype=torch.bool).triu(1).npu()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["plain", "causal", "padded", "rows hidden", "additive"])
def test_scaled_dot_product_attention(kind, dtype):
    mask = {
        "padded": (torch.arange(40) < torch.tensor([[40], [13]]))[:, None, None],
        "rows hidden": band(33, 40, after=-12),
        "additive": torch.randn(2, 1, 33, 40).to(dtype),
    }.get(kind)
    given = None if mask is None else mask.npu()
    options = {"is_causal": kind == "causal", "scale": SCALE, "enable_gqa": True}
    exact = {"bias": mask} if kind == "additive" else {"seen": True if mask is None else mask}
    if kind == "causal":
        exact["seen"] = band(33, 40, from_end=False)
    check(
        lambda *x: F.scaled_dot_product_attention(*x, given, **options),
        lambda *x: attend(*x, **exact),
        *operands(33, 40, dtype=dtype),
        dtype=dtype,
    )


LAYOUTS = {
    "BNSD": lambda x: x,
    "BSND": lambda x: x.transpose(1, 2),
    "BSH": lambda x: x.transpose(1, 2).flatten(2),
    "SBH": lambda x: x.permute(2, 0, 1, 3).flatten(2),
}


@pytest.mark.parametrize("layout, dtype", [*zip(LAYOUTS, itertools.cycle(DTYPES))])
def test_layouts_with_narrower_values(layout, dtype):
    tensors, laid_out = operands(9, 21, dtype=dtype, value_features=8), LAYOUTS[layout]
    check(
        lambda *x: fused(*map(laid_out, x), layout)[0],
        lambda *x: laid_out(attend(*x)),
        *tensors,
        dtype=dtype,
    )
    _, highest, total, *_ = fused(*(laid_out(x).npu() for x in tensors), layout)
    scores = scores_of(tensors[0].double(), tensors[1].double())
    top = scores.amax(-1, keepdim=True)
    assert_close(highest, top.expand(-1, -1, -1, 8))
    assert_close(total, (scores - top).exp().sum(-1, keepdim=True).expand(-1, -1, -1, 8))


@pytest.mark.parametrize("queries, keys", [(30, 150), (40, 25)])
@pytest.mark.parametrize("mode", range(7))
def test_sparse_modes(mode, queries, keys, triangle):
    prefix = [keys - 3, keys - 22]
    with_prefix = band(queries, keys) | (torch.arange(keys) < torch.tensor(prefix).view(2, 1, 1, 1))
    seen = [
        band(queries, keys, 9, 2, from_end=False),
        torch.rand(2, HEADS, queries, keys) < 0.7,
        band(queries, keys, from_end=False),
        band(queries, keys),
        band(queries, keys, 9, 2),
        with_prefix,
        with_prefix,
    ][mode]
    options = {"sparse_mode": mode, "pre_tockens": 9, "next_tockens": 2}
    options |= {"atten_mask": (~seen).npu() if mode in (0, 1, 5) else triangle}
    options |= {"prefix": prefix} if mode > 4 else {}
    check(lambda *x: fused(*x, **options)[0], lambda *x: attend(*x, seen), *operands(queries, keys))


def test_without_a_mask_the_sparse_mode_has_no_effect():
    check(lambda *x: fused(*x, sparse_mode=3, next_tockens=0)[0], attend, *operands(7, 9))


def packed(queries, keys, dtype=torch.float32):
    return [x[0].transpose(0, 1).contiguous() for x in operands(queries, keys, 1, dtype)]


def by_sequence(function, query_ends, key_ends, q, k, *others):
    """Yields function(entry, q, k, ...) of each sequence's [N, S, D]."""
    bounds = (itertools.pairwise([0, *ends]) for ends in (query_ends, key_ends))
    for entry, ((i, end_i), (j, end_j)) in enumerate(zip(*bounds, strict=True)):
        rows = q[i:end_i], *(x[j:end_j] for x in (k, *others))
        yield function(entry, *(x.transpose(0, 1) for x in rows))


def attend_packed(function, query_ends, key_ends, *tensors):
    return torch.cat(list(by_sequence(function, query_ends, key_ends, *tensors)), 1).transpose(0, 1)


@pytest.mark.parametrize("mode, dtype", [*zip([0, 2, 3, 4, 6, 7, 8], itertools.cycle(DTYPES))])
def test_packed_sequences(mode, dtype, triangle):
    ends, prefix = ([5, 5, 36, 48], [9, 11, 42, 60]), [6, 0, 20, 7]

    def one(entry, q, k, v):
        shape = q.shape[1], k.shape[1]
        if mode == 4 or (mode, entry) in ((7, 3), (8, 0)):
            return attend(q, k, v, band(*shape, 20, -2))
        seen = band(*shape, from_end=mode not in (0, 2, 8))
        return attend(q, k, v, seen | (torch.arange(shape[1]) < prefix[entry] * (mode == 6)))

    options = {"actual_seq_qlen": ends[0], "actual_seq_kvlen": ends[1], "sparse_mode": mode}
    options |= {"atten_mask": triangle[:60, :60] if mode == 0 else triangle}
    options |= {"pre_tockens": 20, "next_tockens": -2} if mode else {}
    options |= {"prefix": prefix} if mode == 6 else {}
    check(
        lambda *x: fused(*x, "TND", **options)[0],
        lambda *x: attend_packed(one, *ends, *x),
        *packed(48, 60, dtype),
        dtype=dtype,
    )


@pytest.mark.parametrize("order", ["", "TND"])
def test_the_statistics_of_packed_sequences(order):
    ends, tensors = ([3, 10], [6, 11]), packed(10, 11)
    options = {"actual_seq_qlen": ends[0], "actual_seq_kvlen": ends[1], "softmax_layout": order}
    _, highest, total, *_ = fused(*(x.npu() for x in tensors), "TND", **options)
    wide = (x.double() for x in tensors[:2])
    lses = by_sequence(lambda _, q, k: scores_of(q, k).logsumexp(-1), *ends, *wide)
    wanted = torch.cat([(lse.T if order else lse).flatten() for lse in lses])
    assert_close(highest + total.log(), wanted.view(10, HEADS, 1).expand(-1, -1, 8))
    check(
        lambda *x: fused(*x, "TND", **options)[0],
        lambda *x: attend_packed(lambda _, *y: attend(*y), *ends, *x),
        *tensors,
    )


def test_sequences_that_are_left_out_give_zeros():
    def exact(*x):
        return F.pad(
            attend_packed(lambda _, *y: attend(*y), [2, 5], [2, 5], *x), (0, 0, 0, 0, 0, 9)
        )

    options = {"actual_seq_qlen": [2, 5, 0, 0], "actual_seq_kvlen": [2, 5, 0, 0]}
    check(lambda *x: fused(*x, "TND", **options)[0], exact, *packed(14, 14))


@pytest.mark.parametrize("shape", [(2, HEADS, 12, 20), (1, HEADS, 12, 20), (2, HEADS, 1, 20)])
@pytest.mark.parametrize("pse_type", [0, 1])
def test_pse(shape, pse_type):
    options = {} if pse_type else {"function": "npu_fusion_attention_v2", "pse_type": 0}
    check(
        lambda q, k, v, pse: fused(q, k, v, pse=pse, **options)[0],
        lambda q, k, v, pse: attend(q, k, v, bias=pse * (SCALE if pse_type else 1)),
        *operands(12, 20),
        torch.randn(shape),
    )


@pytest.mark.parametrize("pse_type, shape", [(2, (HEADS,)), (3, (2, HEADS))])
def test_alibi_slopes(pse_type, shape):
    distances = (torch.arange(30.0)[:, None] + 7 - torch.arange(30.0) - 2).abs().double()
    distances = distances if pse_type == 2 else distances.sqrt()
    options = {"pse_type": pse_type, "q_start_idx": [7], "kv_start_idx": [2]}
    options["function"] = "npu_fusion_attention_v2"
    check(
        lambda q, k, v, slopes: fused(q, k, v, pse=slopes, **options)[0],
        lambda q, k, v, slopes: attend(q, k, v, bias=-slopes[..., None, None] * distances),
        *operands(30, 30),
        torch.rand(shape) / 4,
    )


@pytest.mark.slow
def test_alibi_by_its_last_rows(triangle):
    positions = torch.arange(1100.0)
    pse = torch.rand(1, HEADS, 1, 1) / 16 * (positions - positions[:, None])
    options = {"pse": pse[:, :, -1024:].npu(), "atten_mask": triangle, "sparse_mode": 2}
    check(
        lambda *x: fused(*x, **options)[0],
        lambda *x: attend(*x, band(1100, 1100), SCALE * pse.tril().double()),
        *operands(1100, 1100, 1),
    )


@pytest.mark.parametrize("function", ["npu_fusion_attention", "npu_fusion_attention_v2"])
@pytest.mark.parametrize("layout", ["BNSD", "TND"])
def test_sinks(layout, function, soc):
    if soc.startswith("Ascend950") and function == "npu_fusion_attention":
        pytest.skip("under this name, torch_npu 2.13 passes no sink to the forward operator")
    ends = [4, 19], [6, 19]
    options = {"actual_seq_qlen": ends[0], "actual_seq_kvlen": ends[1]} if layout == "TND" else {}

    def exact(q, k, v, sink):
        if layout == "BNSD":
            return attend(q, k, v, sink=sink)
        return attend_packed(lambda _, *x: attend(*x, sink=sink), *ends, q, k, v)

    check(
        lambda q, k, v, sink: fused(q, k, v, layout, function, sink=sink, **options)[0],
        exact,
        *(packed if layout == "TND" else operands)(19, 19),
        torch.tensor([-1.0, 0.5, 2.0, 4.0]),
    )


def test_rope_features(triangle):
    ends, dtype = [7, 40], torch.bfloat16
    options = {"actual_seq_qlen": ends, "actual_seq_kvlen": ends, "atten_mask": triangle}
    options |= {"sparse_mode": 3, "function": "npu_fusion_attention_v2"}

    def exact(q, k, v, q_rope, k_rope):
        joined = torch.cat([q, q_rope], -1), torch.cat([k, k_rope], -1), v
        return attend_packed(
            lambda _, *x: attend(*x, band(x[0].shape[1], x[0].shape[1])), ends, ends, *joined
        )

    check(
        lambda q, k, v, a, b: fused(q, k, v, "TND", query_rope=a, key_rope=b, **options)[0],
        exact,
        *packed(40, 40, dtype),
        *(x[..., :8].contiguous() for x in packed(40, 40, dtype)[:2]),
        dtype=dtype,
    )


def drawn_mask(count, seed):
    """The bytes, and the factor of each weight."""
    mask = torch_npu._npu_dropout_gen_mask(
        torch.empty(1).npu(), [count], p=0.25, seed=seed, offset=0, parallel=False, sync=False
    )
    return mask, (mask.cpu()[:, None] >> torch.arange(8) & 1).flatten()[:count] / 0.75


@pytest.mark.parametrize("way", ["generator", "given mask", "sdpa"])
def test_dropout_drops_the_weights_of_the_mask_of_its_seed(way, soc):
    mask, kept = drawn_mask(2 * HEADS * 30 * 141, seed=11)
    assert kept.mean() == pytest.approx(1, abs=0.02)

    def ours(*x):
        torch.npu.manual_seed(12 if way == "given mask" else 11)
        if way == "sdpa":
            return F.scaled_dot_product_attention(*x, dropout_p=0.25, scale=SCALE, enable_gqa=True)
        options = {"dropout_mask": mask, "seed": 11} if way == "given mask" else {}
        return fused(*x, keep_prob=0.75, **options)[0]

    def exact(*x):
        return attend(*x, kept=kept.view(2, HEADS, 30, 141))

    tensors = operands(30, 141)
    if way == "given mask" and not soc.startswith("Ascend950"):
        # The client leaves the mask's length unset, and so cannot draw it again for the gradient.
        assert_close(ours(*(x.npu() for x in tensors)), exact(*(x.double() for x in tensors)))
    else:
        check(ours, exact, *tensors)


def test_dropout_of_packed_sequences():
    ends = [3, 20], [5, 30]
    kept = drawn_mask(HEADS * (3 * 5 + 17 * 25), seed=5)[1].tensor_split([HEADS * 3 * 5])

    def one(entry, q, k, v):
        return attend(q, k, v, kept=kept[entry].view(HEADS, q.shape[1], -1))

    torch.npu.manual_seed(5)
    options = {"actual_seq_qlen": ends[0], "actual_seq_kvlen": ends[1], "keep_prob": 0.75}
    check(
        lambda *x: fused(*x, "TND", **options)[0],
        lambda *x: attend_packed(one, *ends, *x),
        *packed(20, 30),
    )


def test_v3_takes_the_ends_in_tensors(soc):
    if soc.startswith("Ascend950"):
        pytest.skip("torch_npu does not offer it under this name")
    ends = [4, 19], [6, 19]
    options = {"actual_seq_qlen": torch.tensor(ends[0]), "actual_seq_kvlen": torch.tensor(ends[1])}
    check(
        lambda *x: fused(*x, "TND", "npu_fusion_attention_v3", **options)[0],
        lambda *x: attend_packed(lambda _, *y: attend(*y), *ends, *x),
        *packed(19, 19),
    )


def test_bad_ends_are_refused_by_name():
    tensors = (x.npu() for x in packed(6, 6))
    with pytest.raises(RuntimeError, match=r"keyEnds: expected ends that rise .* to 6"):
        fused(*tensors, "TND", actual_seq_qlen=[2, 6], actual_seq_kvlen=[2, 7])[0].cpu()


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_ring_of_two_parts_gives_the_whole(dtype):
    q, k, v = operands(18, 30, dtype=dtype)
    sbh = LAYOUTS["SBH"]
    parts = zip(k.chunk(2, 2), v.chunk(2, 2), strict=True)
    first, second = (fused(*(sbh(x).npu() for x in (q, *part)), "SBH")[:3] for part in parts)
    out, highest, total = torch_npu.npu_ring_attention_update(*first, *second)
    q, k, v = q.double(), k.double(), v.double()
    assert_close(out, sbh(attend(q, k, v)), dtype)
    assert_close(highest[..., 7], scores_of(q, k).amax(-1))
    assert_close((highest + total.log())[..., 0], scores_of(q, k).logsumexp(-1))


@pytest.mark.parametrize("order", ["", "TND"])
def test_a_ring_of_packed_sequences_gives_the_whole(order):
    ends, (q, k, v) = [5, 23], packed(23, 24)
    options = {"actual_seq_qlen": ends, "actual_seq_kvlen": [4, 12], "softmax_layout": order}
    halves = ([x.npu() for x in (q, k[i::2], v[i::2])] for i in range(2))
    first, second = (fused(*half, "TND", **options)[:3] for half in halves)
    out, _, _ = torch_npu.npu_ring_attention_update(
        *first,
        *second,
        actual_seq_qlen=torch.tensor([0, *ends]).npu(),
        input_layout="TND",
        input_softmax_layout=order,
    )
    wide = (x.double() for x in (q, k, v))
    assert_close(out, attend_packed(lambda _, *x: attend(*x), ends, [8, 24], *wide))


@pytest.mark.parametrize("dtype", DTYPES)
def test_attention_update(dtype):
    lses, outs = torch.randn(3, 21), torch.randn(3, 21, 24).to(dtype)
    given = [[part.npu() for part in x] for x in (lses, outs)]
    wanted = (lses.double().softmax(0)[..., None] * outs).sum(0)
    out, lse = torch_npu.npu_attention_update(*given, 1)
    assert_close(out, wanted, dtype)
    assert_close(lse, lses.double().logsumexp(0))
    assert_close(torch_npu.npu_attention_update(*given, 0)[0], wanted, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_masked_softmax_with_rel_pos_bias(dtype):
    shapes = (2, 3, 4, 7, 9), (1, 3, 1, 7, 9), (1, 1, 4, 7, 9)
    x, mask, bias = (torch.randn(shape).to(dtype) for shape in shapes)
    out = torch_npu.npu_masked_softmax_with_rel_pos_bias(x.npu(), mask.npu(), bias.npu(), 0.5)
    assert_close(out, (x.double() / 2 + mask + bias).softmax(-1), dtype)
    out = torch_npu.npu_masked_softmax_with_rel_pos_bias(x.npu(), None, bias.npu())
    assert_close(out, (x.double() + bias).softmax(-1), dtype)


def small_model(name, dropout=0.0):
    import transformers

    sizes = {"vocab_size": 99, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 4, "attn_implementation": "sdpa"}
    if name == "llama":
        config = transformers.LlamaConfig(**sizes, num_key_value_heads=2, attention_dropout=dropout)
        return transformers.LlamaForCausalLM(config)
    chances = {"attention_probs_dropout_prob": dropout, "hidden_dropout_prob": 0.0}
    return transformers.BertForMaskedLM(transformers.BertConfig(**sizes, **chances))


def loss_and_gradient(model, padded):
    ids = torch.arange(3 * 24).view(3, 24) * 7 % 99
    mask = torch.arange(24) < torch.tensor([[24], [17], [9]] if padded else [[24]] * 3)
    inputs = {"input_ids": ids, "attention_mask": mask.long(), "labels": ids.where(mask, -100)}
    model.zero_grad()
    loss = model(**{name: x.to(model.device) for name, x in inputs.items()}).loss
    loss.backward()
    return loss.item(), torch.cat([p.grad.flatten().cpu() for p in model.parameters()]).double()


@pytest.mark.slow
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("name", ["llama", "bert"])
def test_stock_models_give_the_loss_and_gradients_of_the_cpu(name, padded):
    model = small_model(name)
    wanted, gradient = loss_and_gradient(model, padded)
    loss, found = loss_and_gradient(model.npu(), padded)
    assert loss == pytest.approx(wanted, rel=1e-6)
    assert_close(found, gradient)


@pytest.mark.slow
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("name", ["llama", "bert"])
def test_stock_models_with_attention_dropout(name, padded, monkeypatch):
    """On the CPU, attention is given the masks that the npu draws."""

    def drawn(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, scale=None, **_):
        k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
        seen = band(24, 24) if is_causal else attn_mask
        scores = scale * q @ k.mT
        weights = (scores if seen is None else scores.masked_fill(~seen, -torch.inf)).softmax(-1)
        zeros, identity = torch.zeros(3, 4, 24, 24).npu(), torch.eye(24).repeat(3, 4, 1, 1).npu()
        kept = sdpa(zeros, zeros, identity, dropout_p=dropout_p).cpu() != 0
        return (weights * kept / (1 - dropout_p)) @ v

    model, sdpa = small_model(name, dropout=0.2), F.scaled_dot_product_attention
    with monkeypatch.context() as patches:
        patches.setattr(F, "scaled_dot_product_attention", drawn)
        torch.npu.manual_seed(3)
        wanted, gradient = loss_and_gradient(model, padded)
    torch.npu.manual_seed(3)
    loss, found = loss_and_gradient(model.npu(), padded)
    assert loss == pytest.approx(wanted, rel=1e-6)
    assert_close(found, gradient)
    assert loss_and_gradient(model, padded)[0] != loss


@pytest.mark.slow
@pytest.mark.parametrize("padded", [False, True])
def test_the_flash_attention_of_transformers(padded):
    model = small_model("llama").half()
    exact = small_model("llama")
    exact.load_state_dict(model.state_dict())
    model.set_attn_implementation("flash_attention_2")
    assert model.config._attn_implementation == "flash_attention_2"
    wanted, gradient = loss_and_gradient(exact, padded)
    loss, found = loss_and_gradient(model.npu(), padded)
    assert loss == pytest.approx(wanted, rel=1e-3)
    assert (found - gradient).norm() <= 5e-3 * gradient.norm()
