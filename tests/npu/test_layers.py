"""torch_npu's fused layers and their gradients, against their formulas in float64."""

import math

import pytest
import torch
import torch.nn.functional as F
import torch_npu

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
each_dtype = pytest.mark.parametrize(
    "dtype", [F32, BF16, pytest.param(F16, marks=pytest.mark.slow)], ids=str
)


def randn(dtype, *shapes):
    return [torch.randn(shape).to(dtype) for shape in shapes]


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def assert_near(given, exact, roundings=1):
    """Within so many roundings to the result's dtype of its largest element, or 16 to float32."""
    assert given.shape == exact.shape
    bound = max(roundings * torch.finfo(given.dtype).eps / 2, 8 * torch.finfo(F32).eps)
    largest = exact.detach().nan_to_num(0, 0, 0).abs().max().item()
    torch.testing.assert_close(given.cpu().double(), exact, rtol=0, atol=bound * largest)


def check(fused, formula, *inputs, differentiable=(), roundings=1):
    """Compares every result, and then the inputs' gradients through the results at those places."""
    sides = []
    for function, move in ((fused, torch.Tensor.npu), (formula, torch.Tensor.double)):
        leaves = [move(x).requires_grad_(bool(differentiable)) for x in inputs]
        sides.append((leaves, as_list(function(*leaves))))
    for given, exact in zip(sides[0][1], sides[1][1], strict=True):
        assert_near(given, exact)
    if differentiable:
        seeds = [torch.randn(y.shape).to(y.dtype) for y in (sides[0][1][k] for k in differentiable)]
        gradients = [
            torch.autograd.grad(
                [results[k] for k in differentiable],
                leaves,
                [seed.to(results[k]) for seed, k in zip(seeds, differentiable, strict=True)],
            )
            for leaves, results in sides
        ]
        for given, exact in zip(*gradients, strict=True):
            assert_near(given, exact, roundings)


def rms_norm(x, gamma):
    rstd = (x.square().mean(list(range(-gamma.dim(), 0)), keepdim=True) + 1e-6).rsqrt()
    return x * rstd * gamma, rstd


@each_dtype
@pytest.mark.parametrize("row", [(72,), (5, 72)], ids=str)
def test_rms_norm(dtype, row):
    check(torch_npu.npu_rms_norm, rms_norm, *randn(dtype, (3, 5, 72), row), differentiable=[0])


@each_dtype
def test_rms_norm_with_a_residual_or_another_scale(dtype):
    x, _, gamma = inputs = randn(dtype, (3, 5, 72), (3, 5, 72), 72)
    check(torch_npu.npu_gemma_rms_norm, lambda x, g: rms_norm(x, 1 + g), x, gamma)
    check(torch_npu.npu_add_rms_norm, lambda a, b, g: (*rms_norm(a + b, g), a + b), *inputs)
    check(
        torch_npu.npu_add_rms_norm_cast,
        lambda a, b, g: (rms_norm(a + b, g)[0], *rms_norm(a + b, g), a + b),
        *inputs,
    )
    check(
        lambda a, b, g: (a, torch.ops.npu.npu_add_rms_norm_v2(a, b, g), b),
        lambda a, b, g: (*rms_norm(a + b, g), a + b),
        *inputs,
    )


def layer_norm(x, gamma, beta, eps):
    return torch.native_layer_norm(x, gamma.shape, gamma, beta, eps)


@each_dtype
def test_layer_norm_with_a_residual(dtype):
    inputs = randn(dtype, (3, 5, 72), (3, 5, 72), 72, 72)
    check(
        lambda *all: torch_npu.npu_add_layer_norm(*all, 1e-5, True),
        lambda a, b, gamma, beta: (*layer_norm(a + b, gamma, beta, 1e-5), a + b),
        *inputs,
        differentiable=[0],
    )
    check(
        lambda *all: torch_npu.npu_add_layer_norm(*all, 1e-5, True)[::3],
        lambda a, b, gamma, beta: (layer_norm(a + b, gamma, beta, 1e-5)[0], a + b),
        *inputs,
        differentiable=[0, 1],
    )

    def deep_norm(x, gx, beta, gamma):
        out, mean, rstd = layer_norm(0.3 * x + gx, gamma, beta, 1e-6)
        return mean, rstd, out

    check(torch_npu.npu_deep_norm, deep_norm, *inputs, differentiable=[2])


@each_dtype
def test_group_norm_with_an_activation(dtype):
    def formula(x, weight, bias, slope=1):
        y, mean, rstd = torch.native_group_norm(x, weight, bias, 2, 12, 35, 4, 1e-5)
        return y * (slope * y).sigmoid(), mean, rstd

    inputs = randn(dtype, (2, 12, 5, 7), 12, 12)
    check(lambda *all: torch_npu.npu_group_norm_silu(*all, 4), formula, *inputs)
    check(
        lambda x, weight, bias: torch_npu.npu_group_norm_swish(x, 4, weight, bias, 1e-5, 1.5),
        lambda *all: formula(*all, 1.5),
        *inputs,
        differentiable=[0],
        roundings=4,  # The client keeps the statistics in the weight's dtype.
    )


def turned(x, cos, sin, mode="half"):
    if mode == "half":
        return x * cos + torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], -1) * sin
    return x * cos + torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2) * sin


each_pairing = pytest.mark.parametrize("mode", ["half", "interleave"])


@each_dtype
@each_pairing
def test_rotary_mul_with_every_broadcast(dtype, mode):
    for mask in range(8):
        angles = [size if mask >> axis & 1 else 1 for axis, size in enumerate((2, 3, 5))] + [32]
        check(
            lambda *all: torch_npu.npu_rotary_mul(*all, mode),
            lambda *all: turned(*all, mode),
            *randn(dtype, (2, 3, 5, 32), angles, angles),
            differentiable=[0],
        )


def test_rotary_mul_of_a_transposed_input_with_constant_angles():
    cos, sin = randn(F32, (1, 1, 5, 12), (1, 1, 5, 12))
    check(
        lambda x: torch_npu.npu_rotary_mul(x.transpose(1, 2), cos.npu(), sin.npu()),
        lambda x: turned(x.transpose(1, 2), cos, sin),
        torch.randn(2, 5, 3, 12),
        differentiable=[0],
    )


@each_dtype
def test_rotary_mul_by_a_matrix(dtype, soc):
    if "950" in soc:
        pytest.skip("torch_npu takes the matrix only for the 910B")
    check(
        lambda x, cos, sin, matrix: torch_npu.npu_rotary_mul(x, cos, sin, rotate=matrix),
        lambda x, cos, sin, matrix: x * cos + x @ matrix * sin,
        *randn(dtype, (2, 3, 5, 32), (1, 1, 5, 32), (1, 1, 5, 32), (32, 32)),
    )


@each_dtype
@each_pairing
@pytest.mark.parametrize("layout", ["BSND", "BNSD", "TND"])
def test_apply_rotary_pos_emb(dtype, mode, layout):
    def fused(query, key, cos, sin):
        torch_npu.npu_apply_rotary_pos_emb(query, key, cos, sin, layout=layout, rotary_mode=mode)
        return query, key

    sizes = {"B": 2, "S": 5, "T": 7, "D": 64}
    shapes = [[sizes.get(axis, heads) for axis in layout] for heads in (4, 2, 1, 1)]
    check(fused, lambda q, k, *of: [turned(x, *of, mode) for x in (q, k)], *randn(dtype, *shapes))


@each_dtype
def test_interleave_rope(dtype):
    check(
        torch_npu.npu_interleave_rope,
        lambda x, *angles: turned(x.unflatten(3, (32, 2)).mT.flatten(3), *angles),
        *randn(dtype, (2, 3, 5, 64), (2, 1, 5, 64), (2, 1, 5, 64)),
    )


@each_dtype
@each_pairing
@pytest.mark.parametrize("sections", [None, "default", "interleave"])
def test_mrope(dtype, mode, sections):
    positions = torch.randint(20, (3, 6) if sections else (6,))
    rows = [0] * 6 + [1] * 5 + [2] * 5 if sections == "default" else [0, 1, 2] * 5 + [0]
    options = {"mrope_section": [6, 5, 5], "cache_mode": sections} if sections else {}

    def formula(query, key, table):
        chosen = positions[rows].T if sections else positions[:, None].expand(6, 16)
        angles = [half.gather(0, chosen)[:, None] for half in table.chunk(2, 1)]
        angles = [
            x.repeat(1, 1, 2) if mode == "half" else x.repeat_interleave(2, 2) for x in angles
        ]
        heads = [x.view(6, -1, 48) for x in (query, key)]
        return [
            torch.cat([turned(x[..., :32], *angles, mode), x[..., 32:]], 2).flatten(1)
            for x in heads
        ]

    check(
        lambda *all: torch_npu.npu_mrope(positions.npu(), *all, 48, rotary_mode=mode, **options),
        formula,
        *randn(dtype, (6, 4 * 48), (6, 2 * 48), (20, 32)),
    )


def test_a_position_beyond_the_table_is_refused():
    x = torch.ones(1, 32).npu()
    with pytest.raises(RuntimeError, match="positions: expected values from 0 to 0, given 1"):
        torch_npu.npu_mrope(torch.tensor([1]).npu(), x, x, x, 32)


@each_dtype
@pytest.mark.parametrize("dim", [-1, 1])
def test_swiglu(dtype, dim):
    check(
        lambda x: torch_npu.npu_swiglu(x, dim),
        lambda x: F.silu(x.chunk(2, dim)[0]) * x.chunk(2, dim)[1],
        *randn(dtype, (3, 6, 40)),
        differentiable=[0],
    )


@each_dtype
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("approximate", [0, 1])
def test_geglu(dtype, approximate, left):
    def formula(x):
        gate, other = x.chunk(2, -1)[:: 1 if left else -1]
        gelu = F.gelu(gate, approximate=("none", "tanh")[approximate])
        return gelu * other, gelu

    check(
        lambda x: torch_npu.npu_geglu(x, -1, approximate, left),
        formula,
        *randn(dtype, (3, 6, 40)),
        differentiable=[0],
        roundings=2,  # The gradient is given the activated half after its rounding.
    )


@each_dtype
def test_the_forms_of_gelu(dtype):
    (x,) = randn(dtype, (7, 40))
    check(torch_npu.npu_fast_gelu, lambda x: x * (1.702 * x).sigmoid(), x, differentiable=[0])
    for form in ("none", "tanh"):
        check(
            lambda x, form=form: torch_npu.npu_gelu(x, approximate=form),
            lambda x, form=form: F.gelu(x, approximate=form),
            x,
            differentiable=[0],
        )
        check(
            lambda x, form=form: torch_npu.npu_gelu_mul(x, approximate=form),
            lambda x, form=form: F.gelu(x[:, :20], approximate=form) * x[:, 20:],
            x,
        )


@each_dtype
def test_silu(dtype, soc):
    if "950" in soc:
        pytest.skip("torch_npu has npu_silu only for the older chips")
    check(torch_npu.npu_silu, F.silu, *randn(dtype, (7, 40)), differentiable=[0])


@each_dtype
@pytest.mark.parametrize("interleaved", [False, True])
def test_clipped_swiglu(dtype, interleaved):
    def formula(x):
        gate, value = (x[:, ::2], x[:, 1::2]) if interleaved else x.chunk(2, 1)
        gate = gate.clamp(max=1)
        out = gate * (1.702 * gate).sigmoid() * (value.clamp(-1, 1) + 1)
        return F.pad(out[:5], (0, 0, 0, 2))

    options = {"group_index": torch.tensor([2, 3]).npu(), "limit": 1.0, "interleaved": interleaved}
    check(lambda x: torch_npu.npu_clipped_swiglu(x, **options), formula, *randn(dtype, (7, 40)))


@each_dtype
@pytest.mark.parametrize("limits", ["k", "p", "kp"])
def test_top_k_top_p(dtype, limits):
    logits = torch.stack([torch.randperm(200) for _ in range(3)]).to(dtype) / 16
    p, k = torch.tensor([0.9, 0.25, 0.0]).to(dtype), torch.tensor([50, 7, 200], dtype=torch.int32)
    expected = torch.full_like(logits, -math.inf)
    for row in range(3):
        values, places = logits[row].topk(k[row] if "k" in limits else 200)
        before = F.pad(values.double().softmax(0).cumsum(0)[:-1], (1, 0))
        count = max(1, (before < p[row].item()).sum()) if "p" in limits else len(values)
        expected[row, places[:count]] = values[:count]
    given = [x.npu() if name in limits else None for name, x in (("p", p), ("k", k))]
    assert torch.equal(torch_npu.npu_top_k_top_p(logits.npu(), *given).cpu(), expected)


@each_dtype
def test_scaled_masked_softmax(dtype):
    mask = torch.rand(2, 1, 32, 32) < 0.4
    check(
        lambda x: torch_npu.npu_scaled_masked_softmax(x, mask.npu(), 0.5, False),
        lambda x: (0.5 * x).masked_fill(mask, -10000).softmax(-1),
        *randn(dtype, (2, 3, 32, 32)),
        differentiable=[0],
        roundings=4,  # The gradient is given the probabilities after their rounding.
    )


@each_dtype
def test_confusion_transpose(dtype):
    (x,) = randn(dtype, (2, 3, 4, 6))
    check(
        lambda x: torch_npu.npu_confusion_transpose(x, (2, 0, 1, 3), (4, 2, 18), True),
        lambda x: x.permute(2, 0, 1, 3).reshape(4, 2, 18),
        x,
        differentiable=[0],
    )
    check(
        lambda x: torch_npu.npu_confusion_transpose(x, (1, 2, 0), (2, 12, 6), False),
        lambda x: x.reshape(2, 12, 6).permute(1, 2, 0),
        x,
        differentiable=[0],
    )


@each_dtype
def test_linear(dtype):
    inputs = randn(dtype, (9, 24), (10, 24), 10)
    check(torch_npu.npu_linear, F.linear, *inputs, differentiable=[0])


@each_dtype
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy_loss(dtype, reduction):
    target, weight = torch.tensor([3, -100, 0, 49, 7]), torch.rand(50) + 0.5
    options = {"reduction": reduction, "label_smoothing": 0.1}
    check(
        lambda x: torch_npu.npu_cross_entropy_loss(x, target.npu(), weight.npu(), **options)[:2],
        lambda x: (
            F.cross_entropy(x, target, weight.double(), **options).view(-1),
            x.log_softmax(1),
        ),
        *randn(dtype, (5, 50)),
        differentiable=[0],
        roundings=4,  # The gradient is given the log-probabilities after their rounding.
    )


@pytest.mark.parametrize("mode", [0, 1])
def test_iou(mode, soc):
    if "950" not in soc:
        pytest.skip("the older chips have another operator, which scales the boxes")
    boxes = torch.tensor([[0.0, 0, 10, 10], [5, 5, 20, 20], [32, 32, 38, 42]])
    truths = torch.tensor([[0.0, 0, 10, 20], [5, 5, 20, 20]])
    shared = torch.tensor(
        [[10.01**2, 5.01 * 15.01, 0], [5.01**2, 15.01**2, 0]], dtype=torch.float64
    )
    own, true = ((x[:, 2:] - x[:, :2]).double().add(0.01).prod(1) for x in (boxes, truths))
    expected = shared / (true[:, None] if mode else own + true[:, None] - shared)
    assert_near(torch_npu.npu_iou(boxes.npu(), truths.npu(), mode), expected)


@each_dtype
def test_masked_causal_conv1d(dtype):
    mask = torch.rand(2, 9) < 0.7

    def formula(x, weight):
        out = F.conv1d(F.pad(x.permute(1, 2, 0), (2, 0)), weight.T[:, None], groups=64)
        return (out * mask[:, None]).permute(2, 0, 1)

    check(
        lambda *all: torch_npu.npu_masked_causal_conv1d(*all, mask=mask.npu()),
        formula,
        *randn(dtype, (9, 2, 64), (3, 64)),
        differentiable=[0],
    )


def test_a_prompt_and_then_speculative_steps_of_the_gated_delta_rule():
    query, key, value, initial = randn(BF16, (12, 2, 32), (12, 2, 32), (12, 4, 24), (1, 4, 24, 32))
    key, beta, g = F.normalize(key, dim=2), torch.rand(12, 4).to(BF16), -torch.rand(12, 4)

    def steps(state, tokens):
        outs, states = [], []
        for t in tokens:
            q, k = (x[t].double().repeat_interleave(2, 0) for x in (query, key))
            state = state.double() * g[t, :, None, None].double().exp()
            change = beta[t, :, None] * (value[t] - torch.einsum("hvk,hk->hv", state, k))
            state = state + torch.einsum("hv,hk->hvk", change, k)
            outs.append(torch.einsum("hvk,hk->hv", state, q) / 4)
            states.append(state)
        return torch.stack(outs), torch.stack(states)

    def call(function, tokens, *state, **options):
        q, k, v, rate, decay = (x[tokens].npu() for x in (query, key, value, beta, g))
        lengths = torch.tensor([len(tokens)], dtype=torch.int32).npu()
        options |= {"beta": rate, "g": decay, "scale": 0.25, "actual_seq_lengths": lengths}
        return function(q, k, v, *state, **options)

    prompt = list(range(10))
    out, final = call(torch_npu.npu_chunk_gated_delta_rule, prompt, initial_state=initial.npu())
    outs, states = steps(initial[0], prompt)
    assert_near(out, outs)
    assert_near(final, states[-1:])

    pool = torch.cat([final * 0, final * 0, final])
    out = call(
        torch_npu.npu_recurrent_gated_delta_rule,
        [10, 11],
        pool,
        ssm_state_indices=torch.tensor([0, 2], dtype=torch.int32).npu(),
        num_accepted_tokens=torch.tensor([2], dtype=torch.int32).npu(),
    )
    outs, states = steps(final[0].cpu(), [10, 11])
    assert_near(out, outs)
    assert_near(pool[::2], states)
    assert not pool[1].any()
