"""Flash attention and its gradients on the matrix unit."""

import math
import runpy

import pytest
import torch
from sim_support import SMALL, explain, kinds, share_of_roofline, simulate
from support import REPOSITORY
from torch.nn import functional

from opsnn import _planning, ops

ROOFLINES = runpy.run_path(str(REPOSITORY / "scripts/attention_rooflines.py"))
PLANS = [
    {},
    {"cores": 1, "tileHeads": 1, "tileQueries": 16, "tileKeys": 16, "buffers": 1},
    {"cores": 5, "tileHeads": 2, "tileQueries": 7, "tileKeys": 29, "buffers": 3},
    {"cores": 2, "tileHeads": 3, "tileQueries": 48, "tileKeys": 64, "buffers": 2},
]


def operands(queries=70, keys=150, dtype=torch.float32):
    torch.manual_seed(0)
    shapes = [(2, 6, queries, 20), (2, 2, keys, 20), (2, 2, keys, 12)]
    return [torch.randn(shape).to(dtype) for shape in shapes]


def reference(q, k, v, bias=0.0, kept=1.0):
    """The result and the log-sums, in float64."""
    k, v = (x.double().repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.double() @ k.mT / math.sqrt(q.shape[3]) + bias
    return (scores.softmax(-1) * kept) @ v, scores.logsumexp(-1)


def hiding(seen):
    return torch.zeros(seen.shape).masked_fill(~seen, -math.inf)


def assert_near(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual.double(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("plan", [*PLANS, PLANS[2] | {"keyParts": 3}])
def test_any_plan_gives_the_same_attention(plan):
    q, k, v = operands()
    bias = torch.randn(6, 70, 150)
    expected = reference(q, k, v, bias + hiding(torch.ones(70, 150).tril().bool()))
    out, lse = torch.empty(2, 6, 70, 12), torch.empty(2, 6, 70)
    simulate("Attention", q, k, v, bias, isCausal=True, out=out, lse=lse, plan=plan)
    assert_near(out, expected[0])
    assert_near(lse, expected[1])


@pytest.fixture(params=[[], ["atomic_add"]])
def disabled(request, disabling):
    with disabling(*request.param):
        yield request.param


@pytest.mark.parametrize("plan", PLANS)
def test_any_plan_gives_the_same_gradients(plan, disabled):
    given = operands()
    wide = [x.double().requires_grad_() for x in given]
    mask = torch.rand(2, 1, 70, 150) < 0.7
    mask[..., 0] = True
    out, lse = reference(*wide, hiding(mask & torch.ones(70, 150).tril().bool()))
    dy = torch.randn(out.shape)
    arguments = ("AttentionBackward", dy, *given, mask, out.detach().float(), lse.detach().float())
    stages = [stage["name"] for stage in explain(*arguments, plan=plan)["stages"]]
    assert ("gradients by queries" in stages) == bool(disabled)
    names = ["dquery", "dkey", "dvalue"]
    results = {name: torch.full_like(x, math.nan) for name, x in zip(names, given, strict=True)}
    simulate(*arguments, isCausal=True, **results, plan=plan)
    for name, expected in zip(names, torch.autograd.grad(out, wide, dy.double()), strict=True):
        assert_near(results[name], expected)


def test_dropout_drops_the_weights_that_cpu_drops():
    q, k, v = operands()
    dropout = {"dropoutP": 0.25, "seed": torch.tensor([7])}
    kept = ops.Attention(q, k, torch.eye(150).expand(2, 2, -1, -1), **dropout)[0] != 0
    assert 0.7 < kept.float().mean() < 0.8
    out = torch.empty(2, 6, 70, 12)
    simulate("Attention", q, k, v, **dropout, out=out, plan=PLANS[2])
    assert_near(out, reference(q, k, v, kept=kept / 0.75)[0])


def test_long_sequences_pass_through_small_buffers():
    q, k, v = operands(40, 700, torch.bfloat16)
    assert explain("Attention", q, k, v, device=SMALL)["kernel"] == "flash_tiles"
    assert_near(simulate("Attention", q, k, v, device=SMALL)[0], reference(q, k, v)[0], 2**-8)


def test_tiles_outside_the_window_are_skipped_and_heads_share_keys():
    q, k = torch.empty(1, 4, 256, 64), torch.empty(1, 1, 256, 64)

    def model(heads, causal):
        plan = {"tileHeads": heads, "tileQueries": 32, "tileKeys": 32, "keyParts": 1}
        return explain("Attention", q, k, k, isCausal=causal, plan=plan)["model"]

    assert model(4, False)["matrix_flops"] == 4 * 4 * 256 * 256 * 64
    assert model(4, True)["matrix_flops"] == model(4, False)["matrix_flops"] * 36 / 64
    assert model(4, False)["bytes_read"] == q.nbytes + 8 * 2 * k.nbytes
    assert model(1, False)["bytes_read"] == q.nbytes + 32 * 2 * k.nbytes


@pytest.mark.parametrize(
    ("name", "title", "least"),
    [
        ("Attention", "SmolLM2-135M, 128 tokens", 0.15),
        ("Attention", "BERT-base, 8 x 512", 0.85),
        ("Attention", "SmolLM2-135M, 2,048 tokens", 0.85),
        ("Attention", "Llama 3 8B, 1 token after 8,192", 0.8),
        ("AttentionBackward", "BERT-base, 8 x 512", 0.8),
    ],
)
def test_default_plans_are_near_the_roofline_and_draw_no_needless_warning(name, title, least):
    with _planning.on_device("sim"):
        report = ROOFLINES["explain"](name, ROOFLINES["SIZES"][title], torch.float32)
    # With one query, a core's few log-sums lie side by side with those of other heads.
    assert kinds(report) == (["misaligned_copy"] if "1 token" in title else [])
    assert share_of_roofline(report) > least


def test_a_decoding_step_shares_the_pages_of_its_cache_among_cores():
    q, cache = torch.randn(1, 1, 4 * 32), torch.randn(2, 40, 16, 32)
    table = torch.randperm(40).int()[None]
    options = {"kvLens": [630], "blockTable": table, "heads": 4, "kvHeads": 1, "blockSize": 16}
    arguments = ("IncreFlashAttentionV4", q, [cache[0]], [cache[1]])
    stages = explain(*arguments, **options)["stages"]
    assert [stage["name"] for stage in stages] == ["attention", "cross-core merge"]
    k, v = cache[:, table[0].long()].reshape(2, 1, 1, 640, 32)[..., :630, :].double()
    expected = functional.scaled_dot_product_attention(q.double().view(1, 1, 4, 32), k, v, scale=1)
    assert_near(simulate(*arguments, **options), expected.view(q.shape))

    table[0, 39], out = 40, torch.zeros_like(q)
    with pytest.raises(ValueError, match=r"blockTable: expected .* below 40, given 40"):
        simulate(*arguments, **options, out=out)
    assert not out.any()


def test_heads_that_no_buffer_holds_are_declined_with_the_numbers():
    x = torch.empty(1, 1, 2, 4096)
    (fallback,) = explain("Attention", x, x, x, device=SMALL)["on_cpu"]
    assert "the smallest tile needs" in fallback["reason"]
    assert "which have 4096, 8192 and 2048" in fallback["reason"]
