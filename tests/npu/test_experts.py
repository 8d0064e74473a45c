"""Grouped products and mixtures of experts, against float64 PyTorch on the CPU."""

import itertools

import pytest
import torch
import torch_npu
from torch.nn import functional as F

slow = pytest.mark.slow
DTYPES = [torch.float32, torch.bfloat16, pytest.param(torch.float16, marks=slow)]
COUNTS = [3, 0, 21, 1, 9]
ENDS = list(itertools.accumulate(COUNTS))
T, H, E, K = 13, 40, 6, 3


def npu(value):
    if isinstance(value, list | tuple):
        return [npu(member) for member in value]
    return value.npu() if torch.is_tensor(value) else value


def call(name, *arguments, **keywords):
    return getattr(torch_npu, name)(*npu(arguments), **{k: npu(v) for k, v in keywords.items()})


def assert_rounded(given, exact, dtype, roundings=1):
    """Within so many roundings to the dtype of the largest result, and float32's own sums."""
    assert (given.dtype, given.shape) == (dtype, exact.shape)
    bound = (roundings * torch.finfo(dtype).eps / 2 + 2e-6) * exact.abs().max().item()
    torch.testing.assert_close(given.cpu().double(), exact.detach(), rtol=0, atol=bound)


def assert_same(given, expected):
    torch.testing.assert_close(given.cpu(), expected, rtol=0, atol=0)


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def codes(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def by_row(per_group):
    return per_group.double().repeat_interleave(torch.tensor(COUNTS), 0)


def grouped(x, weight):
    return torch.einsum("mk,mkn->mn", x.double(), by_row(weight))


def leaves(*tensors):
    """On the device, and in float64 on the CPU."""
    ours = [tensor.npu().requires_grad_() for tensor in tensors]
    return ours, [tensor.double().requires_grad_() for tensor in tensors]


def choices(tokens=T):
    return torch.rand(tokens, E).topk(K).indices.int()


def one_product(x, weight, **keywords):
    keywords = {"group_list": torch.tensor(ENDS), "split_item": 2, "group_type": 0} | keywords
    (out,) = call("npu_grouped_matmul", [x], [weight], **keywords)
    return out


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("form", [0, 1, 2])
def test_rows_are_cut_by_a_tensor(dtype, form):
    x, weight = randn(ENDS[-1], H, dtype=dtype), randn(len(COUNTS), 24, H, dtype=dtype).mT
    bias = randn(len(COUNTS), 24)
    pairs = [[group, count] for group, count in enumerate(COUNTS) if count] + [[0, 0]]
    groups = torch.tensor([ENDS, COUNTS, pairs][form])
    out = one_product(x, weight, bias=[bias], group_list=groups, group_list_type=form)
    assert_rounded(out, grouped(x, weight) + by_row(bias), dtype)


@pytest.mark.parametrize("split_item", [0, 1, 2, 3])
@pytest.mark.parametrize("as_tensor", [False, True])
def test_lists_of_tensors(split_item, as_tensor):
    x, weight, bias = randn(ENDS[-1], H), randn(len(COUNTS), H, 24), randn(len(COUNTS), 24)
    cut = split_item % 2
    keywords = {"bias": list(bias), "split_item": split_item}
    if cut:
        keywords["group_list"] = torch.tensor(ENDS) if as_tensor else ENDS
    if as_tensor:
        keywords["group_type"] = 0 if split_item else -1
    elif not cut:
        keywords["group_list"] = []
    outs = call("npu_grouped_matmul", [x] if cut else x.split(COUNTS), list(weight), **keywords)
    assert [len(out) for out in outs] == (COUNTS if split_item < 2 else ENDS[-1:])
    exact = grouped(x, weight) + by_row(bias)
    assert_rounded(torch.cat([out.cpu() for out in outs]), exact, torch.float32)


def test_independent_products_of_any_shapes():
    xs, weights = [randn(2, 3, 8), randn(4, 1, 50)], [randn(8, 5), randn(50, 70)]
    outs = call("npu_grouped_matmul", xs, weights, group_type=-1)
    for out, x, weight in zip(outs, xs, weights, strict=True):
        assert_rounded(out, x.double() @ weight.double(), torch.float32)


@pytest.mark.parametrize("dtype", DTYPES)
def test_depths_are_cut(dtype, soc):
    x, dy = randn(ENDS[-1], H, dtype=dtype), randn(ENDS[-1], 24, dtype=dtype)
    parts = zip(x.double().split(COUNTS), dy.double().split(COUNTS), strict=True)
    exact = torch.stack([left.T @ right for left, right in parts])
    assert_rounded(one_product(x.T, dy, group_type=2), exact, dtype)
    sums = randn(*exact.shape)
    added = call("npu_grouped_matmul_add_", sums, x, dy, torch.tensor(ENDS))
    assert_rounded(added, sums + exact, torch.float32)
    if "950" in soc:  # For other chips the client does not pass the form of the list on.
        added = call("npu_grouped_matmul_add", sums, x, dy, torch.tensor(COUNTS), group_list_type=1)
        assert_rounded(added, sums + exact, torch.float32)


@slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("transposed", [False, True])
def test_groups_of_many_blocks(dtype, transposed):
    counts = [600, 0, 5, 48, 200]
    x, dy = randn(sum(counts), 1400, dtype=dtype), randn(sum(counts), 700, dtype=dtype)
    weight = randn(5, 700, 1400, dtype=dtype).mT / 32
    weight = weight if transposed else weight.contiguous()
    keywords = {"group_list": torch.tensor(counts), "group_list_type": 1}
    parts = list(zip(x.double().split(counts), weight.double(), dy.split(counts), strict=True))
    exact = torch.cat([rows @ matrix for rows, matrix, _ in parts])
    assert_rounded(one_product(x, weight, **keywords), exact, dtype)
    assert_rounded(one_product(x, weight, act_type=5, **keywords), F.silu(exact), dtype)
    exact = torch.stack([rows.T @ gradient.double() for rows, _, gradient in parts])
    assert_rounded(one_product(x.T, dy, group_type=2, **keywords), exact, dtype)


def test_a_captured_graph_reads_the_list_again():
    x, weight = randn(ENDS[-1], H), randn(len(COUNTS), H, 24)
    given, ends = npu([x, weight]), torch.zeros(len(COUNTS), dtype=torch.int64).npu()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        out = one_product(*given, group_list=ends)
    ends.copy_(torch.tensor(ENDS))
    graph.replay()
    assert_rounded(out, grouped(x, weight), torch.float32)


def test_the_grouped_product_of_aten():
    x, weight = randn(ENDS[-1], H, dtype=torch.bfloat16), randn(5, H, 24, dtype=torch.bfloat16)
    out = torch._grouped_mm(*npu([x, weight, torch.tensor(ENDS).int()]))
    assert_rounded(out, grouped(x, weight), torch.bfloat16)


def test_depths_are_cut_for_a_list_of_weights():
    x, dy = randn(H, ENDS[-1]), randn(ENDS[-1], 24)
    groups = torch.tensor(ENDS)
    outs = call("npu_grouped_matmul", [x], dy.split(COUNTS), group_list=groups, group_type=2)
    for out, left, right in zip(outs, x.split(COUNTS, 1), dy.split(COUNTS), strict=True):
        assert_rounded(out, left.double() @ right.double(), torch.float32)


@pytest.mark.parametrize(
    ("act_type", "activation"),
    [
        (0, lambda x: x),
        (1, F.relu),
        (2, lambda x: F.gelu(x, approximate="tanh")),
        (4, lambda x: x * torch.sigmoid(1.702 * x)),
        (5, F.silu),
    ],
)
def test_int8_with_a_scale_for_each_token(act_type, activation):
    x, weight = codes(ENDS[-1], H), codes(len(COUNTS), H, 24)
    bias, scale = codes(len(COUNTS), 24).int() * 9, randn(len(COUNTS), 24).bfloat16() / 256
    steps = torch.rand(ENDS[-1]) / 64
    keywords = {"bias": [bias], "scale": [scale], "per_token_scale": [steps], "act_type": act_type}
    out = one_product(x, weight, output_dtype=torch.bfloat16, **keywords)
    exact = (grouped(x, weight) + by_row(bias)) * by_row(scale) * steps[:, None]
    assert_rounded(out, activation(exact), torch.bfloat16)


def test_int8_into_integers():
    x, weight = codes(ENDS[-1], H), codes(len(COUNTS), H, 24)
    exact = grouped(x, weight)
    assert_same(one_product(x, weight, output_dtype=torch.int32), exact.int())
    packed = torch.full((len(COUNTS), 24), 2.0**-9).view(torch.int32).long()
    assert_same(
        one_product(x, weight, scale=[packed]), (exact / 512).round().clamp(-128, 127).char()
    )


@pytest.fixture
def internal_formats():
    torch.npu.config.allow_internal_format = True
    yield
    torch.npu.config.allow_internal_format = False


@pytest.mark.parametrize("nz", [False, True])
def test_a_layer_of_int8_experts(nz, request):
    x, up, down = codes(ENDS[-1], 64), codes(len(COUNTS), 64, 64), codes(len(COUNTS), 32, 64)
    weights = npu([up, down])
    if nz:
        request.getfixturevalue("internal_formats")
        weights = [torch_npu.npu_format_cast(weight, 29) for weight in weights]
        assert torch_npu.get_npu_format(weights[0]) == 29
    scale, steps, ends = randn(len(COUNTS), 64) / 512, torch.rand(ENDS[-1]) / 32, torch.tensor(ENDS)
    assert_same(one_product(x, weights[0], output_dtype=torch.int32), grouped(x, up).int())

    first, second = (grouped(x, up) * by_row(scale) * steps[:, None]).chunk(2, 1)
    exact = F.silu(first) * second
    for hidden, hidden_steps, *_ in (
        call("npu_grouped_matmul_swiglu_quant", x, weights[0], ends, scale, steps),
        call("npu_grouped_matmul_swiglu_quant_v2", x, weights[:1], [scale], steps, ends),
    ):
        assert_rounded(hidden_steps, exact.abs().amax(1) / 127, torch.float32)
        assert (hidden.cpu() - exact / hidden_steps.cpu()[:, None]).abs().max() < 0.501

    tokens, logit = torch.randperm(ENDS[-1]) // 2, torch.rand(ENDS[-1])
    shared = randn(5, 64, dtype=torch.bfloat16)
    keywords = {"scale": scale, "pertoken_scale": hidden_steps, "logit": logit, "row_index": tokens}
    keywords |= {"shared_input": shared, "shared_input_weight": 0.5, "shared_input_offset": 3}
    name = "npu_grouped_matmul_finalize_routing"
    out = call(name, hidden, weights[1], torch.tensor(COUNTS), output_bs=17, **keywords)
    rows = grouped(hidden.cpu(), down) * by_row(scale) * (hidden_steps.cpu() * logit)[:, None]
    expected = torch.zeros(17, 64).double().index_add(0, tokens, rows)
    expected[3:8] += shared / 2
    assert_rounded(out, expected, torch.float32)


@pytest.mark.parametrize("bits", [8, 4])
def test_only_the_weights_are_quantized(bits):
    x, weight = randn(ENDS[-1], 64, dtype=torch.float16), codes(len(COUNTS), 64, 24) >> 8 - bits
    scale, offset = (randn(len(COUNTS), 2, 24, dtype=torch.float16) for _ in range(2))
    nibbles = (weight.int() & 15).unflatten(2, (-1, 8)) << torch.arange(0, 32, 4)
    given = weight if bits == 8 else nibbles.sum(3).int()
    out = one_product(x, given, antiquant_scale=[scale], antiquant_offset=[offset])
    expanded = (weight.double().unflatten(1, (2, 32)) + offset[:, :, None]) * scale[:, :, None]
    assert_rounded(out, grouped(x, expanded.flatten(1, 2)), torch.float16)


@pytest.mark.parametrize("ends", [[3, 2, 24, 25, 34], [3, 3, 24, 25, 35], [-1, 3, 24, 25, 34]])
def test_a_bad_list_is_refused(ends):
    with pytest.raises(RuntimeError, match="groupList: expected an end"):
        one_product(randn(34, H), randn(5, H, 8), group_list=torch.tensor(ends)).cpu()


@pytest.mark.parametrize("dtype", DTYPES)
def test_softmax_gates(dtype):
    x, finished = randn(T, E, dtype=dtype), torch.rand(T) < 0.3
    scores = x.double().softmax(1)
    best = scores.argsort(dim=1, descending=True, stable=True)[:, :K]
    weights, experts = scores.gather(1, best), best.masked_fill(finished[:, None], E).int()
    y, chosen, pairs = call("npu_moe_gating_top_k_softmax", x, finished, K)
    assert_rounded(y, weights, dtype)
    assert_same(chosen, experts)
    assert_same(pairs, torch.arange(T * K).view(K, T).T.int())
    y, chosen, softmax = call("npu_moe_gating_top_k_softmax_v2", x, k=K, output_softmax=True)
    assert_rounded(y, weights, dtype)
    assert_rounded(softmax, scores, torch.float32)
    y, chosen, _ = call("npu_moe_gating_top_k_softmax_v2", x, k=K, finished=finished, renorm=1)
    assert_rounded(y, x.double().gather(1, best).softmax(1), dtype)
    assert_same(chosen, experts)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("sigmoid", [0, 1])
def test_a_gate_with_groups_and_its_gradient(dtype, sigmoid):
    (x,), (exact,) = leaves(randn(T, 32, dtype=dtype))
    bias, dy = randn(32, dtype=dtype) / 8, randn(T, K, dtype=dtype)
    groups = {"k_group": 2, "group_count": 4, "group_select_mode": sigmoid, "norm_type": sigmoid}
    y, chosen, _ = call(
        "npu_moe_gating_top_k", x, K, bias=bias, routed_scaling_factor=2.5, **groups
    )
    scores = exact.sigmoid() if sigmoid else exact.softmax(1)
    merits = (scores + bias).view(T, 4, 8)
    ranks = merits.topk(1 + sigmoid).values.sum(2)
    merits = merits.masked_fill((ranks < ranks.topk(2).values[:, 1:])[..., None], -torch.inf)
    best = merits.flatten(1).argsort(dim=1, descending=True, stable=True)[:, :K]
    weights = scores.gather(1, best)
    weights = 2.5 * (weights / weights.sum(1, True) if sigmoid else weights)
    assert_same(chosen, best.int())
    assert_rounded(y, weights, dtype)
    y.backward(dy.npu())
    weights.backward(dy.double())
    assert_rounded(x.grad, exact.grad, dtype)


def test_a_gate_with_a_table():
    x, ids, table = randn(T, E), torch.randint(9, (T,)), choices(9)
    y, chosen, _ = call("npu_moe_gating_top_k", x, K, input_ids=ids, tid2eid=table, norm_type=1)
    assert_same(chosen, table[ids])
    scores = x.double().sigmoid().gather(1, table[ids].long())
    assert_rounded(y, scores / scores.sum(1, True), torch.float32)


@pytest.mark.parametrize("tally", [0, 1, 2])
def test_routing_to_a_range_of_experts(tally):
    x, experts, steps = randn(T, H, dtype=torch.bfloat16), choices(), torch.rand(T)
    keywords = {"expert_num": E, "active_expert_range": [2, 5], "expert_tokens_num_flag": True}
    keywords |= {"expert_tokens_num_type": tally, "row_idx_type": tally % 2}
    rows, index, counted, scales = call(
        "npu_moe_init_routing_v2", x, experts, scale=steps, **keywords
    )
    pairs = torch.cat([(experts.flatten() == e).nonzero()[:, 0] for e in range(2, 5)])
    assert_same(rows[: len(pairs)], x[pairs // K])
    assert_same(scales[: len(pairs)], steps[pairs // K])
    if tally % 2:
        assert_same(index[: len(pairs)], pairs.int())
    else:
        assert_same(
            index, torch.full([T * K], -1).index_put([pairs], torch.arange(len(pairs))).int()
        )
    counts = experts.flatten().bincount(minlength=E)[2:5]
    listed = [[e, n] for e, n in enumerate(counts.tolist(), 2) if n]
    listed += [[0, 0]] * (E - len(listed))
    assert_same(counted, [counts.cumsum(0), counts, torch.tensor(listed)][tally])


def test_routing_drops_and_pads():
    x, experts, probs, capacity = randn(T, H), choices(), torch.rand(T, K), 6
    keywords = {"expert_num": E, "expert_capacity": capacity, "drop_pad_mode": 1}
    keywords |= {"expert_tokens_num_type": 1, "active_expert_range": [0, E]}
    rows, index, *_ = call("npu_moe_init_routing_v2", x, experts, **keywords)
    expected, kept = torch.zeros(E, capacity, H), torch.zeros(T * K)
    for e in range(E):
        pairs = (experts.flatten() == e).nonzero()[:capacity, 0]
        expected[e, : len(pairs)], kept[pairs] = x[pairs // K], 1
    assert not kept.all()
    assert_same(rows, expected)
    out = call("npu_moe_finalize_routing", rows, None, None, None, probs, index, None, 3)
    assert_rounded(out, x.double() * (probs * kept.view(T, K)).sum(1, True), torch.float32)


@pytest.mark.parametrize("name", ["npu_moe_init_routing_v2", "npu_moe_init_routing_quant"])
def test_routing_quantizes(name):
    x, experts, smooth = randn(T, H, dtype=torch.float16), choices(), torch.rand(E, H)
    keywords = {"expert_num": E} | ({"active_expert_range": [0, E]} if "v2" in name else {})
    sorted_experts, order = experts.flatten().sort(stable=True)
    rows, *_, steps = call(name, x, experts, scale=smooth, quant_mode=1, **keywords)
    exact = x.double()[order // K] * smooth[sorted_experts]
    assert_rounded(steps, exact.abs().amax(1) / 127, torch.float32)
    assert (rows.cpu() - exact / steps.cpu()[:, None]).abs().max() < 0.5001
    numbers = {"scale": torch.tensor([64.0]), "offset": torch.tensor([3.0])}
    rows, *_ = call(name, x, experts, quant_mode=0, **numbers, **keywords)
    assert_same(rows, (x.double()[order // K] * 64 + 3).round().clamp(-128, 127).char())


def test_an_expert_out_of_range_is_refused():
    keywords = {"expert_num": E, "active_expert_range": [0, E]}
    with pytest.raises(RuntimeError, match="experts: expected values from -1 to 6"):
        call("npu_moe_init_routing_v2", randn(T, H), choices() + E, **keywords)[0].cpu()


def test_re_routing():
    runs = torch.tensor([[2, 0, 3], [1, 4, 2]])
    x, steps = codes(12, H), torch.rand(12)
    rows, scales, order, counts = call("npu_moe_re_routing", x, runs, per_token_scales=steps)
    expected = torch.tensor([0, 1, 5, 6, 7, 8, 9, 2, 3, 4, 10, 11])
    assert_same(order, expected.int())
    assert_same(rows, x[expected])
    assert_same(scales, steps[expected])
    assert_same(counts, runs.sum(0))


@pytest.mark.parametrize("dropped", [0, 5])
def test_permutation_with_dropped_rows(dropped):
    experts, dy = choices(), randn(T, H)
    (x, probs), exact = leaves(randn(T, H), torch.rand(T, K))
    rows, index = call("npu_moe_token_permute", x, experts, -dropped)
    out = call("npu_moe_token_unpermute", rows, index, probs)
    kept = experts.flatten().argsort(stable=True).argsort().view(T, K) < T * K - dropped
    expected = exact[0] * (exact[1] * kept).sum(1, True)
    assert_rounded(out, expected, torch.float32)
    out.backward(dy.npu())
    expected.backward(dy.double())
    assert_rounded(x.grad, exact[0].grad, torch.float32)
    assert_rounded(probs.grad, exact[1].grad, torch.float32)


@pytest.mark.parametrize("padded", [False, True])
def test_permutation_by_a_map(padded):
    chosen = torch.zeros(T, E, dtype=torch.bool).scatter_(1, choices().long(), True)
    (x, probs), exact = leaves(randn(T, H), torch.rand(T, E))
    if padded:
        tokens = chosen.T.int().argsort(dim=1, descending=True, stable=True)[:, :6].flatten()
        experts = torch.arange(E).repeat_interleave(6)
    else:
        experts, tokens = chosen.T.nonzero().T
    keywords = {"probs": probs, "drop_and_pad": padded}
    name = "npu_moe_token_permute_with_routing_map"
    rows, row_probs, index = call(name, x, chosen, num_out_tokens=len(tokens), **keywords)
    assert_same(rows.detach(), x.detach().cpu()[tokens])
    name = "npu_moe_token_unpermute_with_routing_map"
    out = call(name, rows + row_probs[:, None], index, (T, H), routing_map=chosen, **keywords)
    weights = exact[1][tokens, experts][:, None]
    expected = (
        torch.zeros(T, H).double().index_add(0, tokens, (exact[0][tokens] + weights) * weights)
    )
    assert_rounded(out, expected, torch.float32)
    dy = randn(T, H)
    out.backward(dy.npu())
    expected.backward(dy.double())
    assert_rounded(x.grad, exact[0].grad, torch.float32)
    assert_rounded(probs.grad, exact[1].grad, torch.float32)


class GroupedLinear(torch.autograd.Function):
    """The client has no gradient of a grouped product, so training code writes this."""

    @staticmethod
    def forward(ctx, x, weight, ends):
        ctx.save_for_backward(x, weight, ends)
        return one_product(x, weight, group_list=ends)

    @staticmethod
    def backward(ctx, dy):
        x, weight, ends = ctx.saved_tensors
        dx = one_product(dy, weight.mT, group_list=ends)
        return dx, one_product(x.T, dy, group_list=ends, group_type=2), None


def loop_over_experts(x, weights, experts, up, down):
    out = torch.zeros_like(x)
    for e in range(len(up)):
        token, choice = (experts == e).nonzero().T
        hidden = F.silu(x[token] @ up[e])
        out = out.index_add(0, token, hidden @ down[e] * weights[token, choice, None])
    return out


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("tokens", [T, pytest.param(700, marks=slow)])
def test_a_layer_trains(dtype, tokens):
    shapes = (tokens, H), (tokens, E), (E, H, 72), (E, 72, H)
    ours, exact = leaves(*(randn(*shape, dtype=dtype) / 2 for shape in shapes))
    x, logits, up, down = ours
    weights, experts, _ = torch_npu.npu_moe_gating_top_k(logits, K, norm_type=1)
    rows, index = torch_npu.npu_moe_token_permute(x, experts)
    ends = torch_npu.npu_moe_compute_expert_tokens(experts.flatten().sort().values, E).long()
    hidden = F.silu(GroupedLinear.apply(rows, up, ends))
    out = torch_npu.npu_moe_token_unpermute(GroupedLinear.apply(hidden, down, ends), index, weights)

    best = exact[1].argsort(dim=1, descending=True, stable=True)[:, :K]
    scores = exact[1].sigmoid().gather(1, best)
    expected = loop_over_experts(exact[0], scores / scores.sum(1, True), best, *exact[2:])
    dy = randn(tokens, H, dtype=dtype)
    out.backward(dy.npu())
    expected.backward(dy.double())
    assert_rounded(out, expected, dtype, roundings=5)
    for leaf, reference in zip(ours, exact, strict=True):
        assert_rounded(leaf.grad, reference.grad, dtype, roundings=8)


@pytest.mark.filterwarnings("ignore:The oprator of MoeInitRouting")
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_layer_serves(dtype):
    shapes = (T, H), (T, E), (E, H, 72), (E, 72, H), (E, H)
    x, logits, up, down, bias = (randn(*shape, dtype=dtype) / 2 for shape in shapes)
    weights, experts, pairs = call("npu_moe_gating_top_k_softmax", logits, None, K)
    rows, index, sorted_experts = call("npu_moe_init_routing", x, pairs, experts, T)
    ends = torch_npu.npu_moe_compute_expert_tokens(sorted_experts, E).long()
    rows = one_product(F.silu(one_product(rows, up, group_list=ends)), down, group_list=ends)
    out = call("npu_moe_finalize_routing", rows, x, None, bias, weights, index, experts)

    best = logits.argsort(dim=1, descending=True, stable=True)[:, :K]
    scores = logits.double().softmax(1).gather(1, best)
    expected = x + loop_over_experts(x.double(), scores, best, up.double(), down.double())
    assert_rounded(out, expected + (bias[best] * scores[..., None]).sum(1), dtype, roundings=5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_feed_forward(dtype):
    shapes = (ENDS[-1], H), (len(COUNTS), H, 72), (len(COUNTS), 72, H), (len(COUNTS), 72)
    x, up, down, bias = (randn(*shape, dtype=dtype) / 2 for shape in shapes)
    exact = grouped(F.gelu(grouped(x, up) + by_row(bias)), down)
    for groups in ({"expert_tokens": COUNTS}, {"expert_tokens_index": ENDS}):
        assert_rounded(call("npu_ffn", x, up, down, "gelu", bias1=bias, **groups), exact, dtype)
    first, second = (x.double() @ up[0].double()).chunk(2, 1)
    exact = F.silu(first) * second @ down[0, :36].double()
    assert_rounded(call("npu_ffn", x, up[0], down[0, :36], "swiglu"), exact, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_fused_and_transposed_products(dtype):
    x, weight, c = (randn(*shape, dtype=dtype) for shape in [(4, T, H), (4, H, 24), (T, 24)])
    exact = x.double() @ weight.double()
    steps = {"": exact[0], "add": exact[0] + c, "mul": exact[0] * c, "gelu_erf": F.gelu(exact[0])}
    for step, expected in steps.items():
        third = c if step in ("add", "mul") else None
        out = call("npu_fused_matmul", x[0], weight[0], x3=third, fused_op_type=step)
        assert_rounded(out, expected, dtype)
    by_token = x.transpose(0, 1).contiguous()
    out = call("npu_transpose_batchmatmul", by_token, weight, perm_x1=(1, 0, 2))
    assert_rounded(out, exact.transpose(0, 1), dtype)
    out = call("npu_transpose_batchmatmul", x, weight, batch_split_factor=2)
    assert_rounded(out, exact.transpose(0, 1).reshape(T, 2, 48).transpose(0, 1), dtype)
