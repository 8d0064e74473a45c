"""Each pattern is found as models spell it, and nothing that only resembles it is."""

import functools
import math

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, fallen_back, native
from opinfo import assert_as_good_as_eager, results_and_gradients, strides_of, tensors_in, widened

from opsnn._torch import fused


def check(function, *arguments):
    """Returns the operators that ran."""

    def run(call, given):
        return results_and_gradients(lambda each: call(*each), given)

    ours, theirs = run(compiled(function), arguments), run(function, arguments)
    exact = run(function, widened(arguments))
    assert_as_good_as_eager(tensors_in(ours), tensors_in(theirs), lambda: tensors_in(exact))
    assert strides_of(ours[0]) == strides_of(theirs[0]) and not fallen_back()
    return native()


def tracked(*shape, dtype=torch.float32):
    return torch.randn(*shape, dtype=dtype, requires_grad=True)


def wide(x):
    return x if x.dtype == torch.float64 else x.to(torch.float32)


def llama_norm(x, w, dim=-1):
    h = x.to(torch.promote_types(x.dtype, torch.float32))
    return w * (h * torch.rsqrt(h.pow(2).mean(dim, keepdim=True) + 1e-5)).to(x.dtype)


def gemma_norm(x, w):
    h = wide(x)
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-5) * (1 + wide(w))).type_as(x)


def t5_norm(x, w):
    return w * (x * torch.rsqrt(wide(x).pow(2).mean(-1, keepdim=True) + 1e-5)).to(w.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "norm", [llama_norm, gemma_norm, t5_norm, lambda x, w: F.rms_norm(x, (8,), w, 1e-5)]
)
def test_rms_norm(norm, dtype):
    ran = check(norm, tracked(3, 8, 8, dtype=dtype).transpose(0, 1), tracked(8, dtype=dtype))
    assert {"rms_norm", "rms_norm_backward"} <= ran.keys()


def test_what_only_resembles_rms_norm():
    def written_between(x, w):
        h = x.detach().clone()
        normal = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-5)
        h.add_(1)
        return w * normal + h

    def of_another(x, w):
        return w * (x * torch.rsqrt((x + 1).pow(2).mean(-1, keepdim=True) + 1e-5))

    def cubed(x, w):
        return w * (x * torch.rsqrt(x.abs().pow(3).mean(-1, keepdim=True) + 1e-5))

    for function in (lambda x, w: llama_norm(x, w, 0), of_another, cubed):
        assert "rms_norm" not in check(function, tracked(8, 8), tracked(8))
    check(written_between, tracked(8, 8), tracked(8))
    check(llama_norm, tracked(8, 8), tracked(8, 1))


@pytest.mark.parametrize(
    "cut, learnt, found", [(4, False, True), (3, False, False), (4, True, False)]
)
def test_rotary_embedding(cut, learnt, found):
    def rotary(x, cos, sin):
        return x * cos + torch.cat((-x[..., cut:], x[..., :cut]), dim=-1) * sin

    angles = (torch.randn(1, 1, 5, 8, requires_grad=learnt) for _ in range(2))
    assert (
        "rotary_backward" in check(rotary, tracked(2, 5, 3, 8).transpose(1, 2), *angles)
    ) == found


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_cross_entropy(reduction):
    def loss(logits, target):
        return F.cross_entropy(logits, target, reduction=reduction, label_smoothing=0.1)

    assert "cross_entropy_backward" in check(loss, tracked(4, 9), torch.tensor([1, -100, 8, 0]))


def shifted_loss(x, weight, bias, target, **options):
    logits = wide(F.linear(x, weight, bias))[..., :-1, :].contiguous()
    return 3 * F.cross_entropy(logits.view(-1, 11), target[:, 1:].reshape(-1), **options)


@pytest.mark.parametrize(
    "dtype, learnt, options",
    [
        (torch.float32, "xwb", {"label_smoothing": 0.1}),
        (torch.float32, "", {"reduction": "sum"}),
        (torch.bfloat16, "xw", {"reduction": "sum"}),
        (torch.float16, "x", {}),
    ],
)
def test_cross_entropy_takes_in_the_product_before_it(monkeypatch, dtype, learnt, options):
    monkeypatch.setattr(fused, "LOGIT_ROWS", 8)
    shapes = {"x": (2, 10, 6), "w": (11, 6), "b": (11,)}
    x, w, b = (torch.randn(s, dtype=dtype, requires_grad=n in learnt) for n, s in shapes.items())
    target = torch.randint(11, (2, 10))
    target[0, :9] = -100  # The whole first block.
    ran = check(
        functools.partial(shifted_loss, **options), x, w, b if "b" in learnt else None, target
    )
    assert "linear_cross_entropy" in ran and not {"mm.default", "addmm.default"} & ran.keys()


def test_fused_cross_entropy_of_any_length_of_no_rows_and_of_a_bad_class(monkeypatch):
    monkeypatch.setattr(fused, "LOGIT_ROWS", 8)
    ours, weight = compiled(shifted_loss, dynamic=True), torch.nn.Parameter(torch.randn(11, 6))
    for length, low in ((10, 0), (9, 0), (3, 0), (21, 0), (10, -100)):
        x, target = tracked(2, length, 6), torch.randint(low, 11 if low == 0 else -99, (2, length))
        losses = [function(x, weight, None, target) for function in (ours, shifted_loss)]
        found, expected = ([loss, *torch.autograd.grad(loss, (x, weight))] for loss in losses)
        torch.testing.assert_close(found, expected, equal_nan=True)
    assert native()["linear_cross_entropy"] == 5
    with pytest.raises(IndexError, match="linear_cross_entropy"):
        ours(x, weight, None, torch.full_like(target, 11))


def test_logits_that_are_returned_stay_whole(monkeypatch):
    def with_logits(x, weight, target):
        logits = F.linear(x, weight)
        return F.cross_entropy(logits, target), logits

    monkeypatch.setattr(fused, "LOGIT_ROWS", 8)
    ran = check(with_logits, tracked(20, 6), tracked(11, 6), torch.randint(11, (20,)))
    assert "cross_entropy" in ran


def spelt(q, k, v, mask=None, scale=0.3, dim=-1):
    scores = q @ k.transpose(-2, -1) * scale
    weights = (scores if mask is None else scores + mask).softmax(dim)
    return weights @ v, weights


@pytest.mark.parametrize(
    "function, found",
    [
        (lambda *qkv: spelt(*qkv)[0], True),
        (lambda *qkv: spelt(*qkv, scale=-2.0)[0], True),
        (lambda q, k, v: F.softmax(torch.matmul(q, k.transpose(2, 3)) / 4, dim=-1) @ v, True),
        (lambda *qkv: spelt(*qkv, dim=-2)[0], False),
        (lambda *qkv: spelt(*qkv), False),
        (lambda q, k, v: spelt(q, k, v, scale=q[..., :1])[0], False),
        (lambda q, k, v: (q @ k.transpose(1, 2)).softmax(-1) @ v, False),
    ],
)
def test_only_true_attention_is_rewritten(function, found):
    ran = check(function, *(tracked(2, 6, 6, 6) for _ in range(3)))
    assert ("attention_backward" in ran) == found


@pytest.mark.parametrize("hidden", [-math.inf, torch.finfo().min])
@pytest.mark.parametrize("training", [False, True])
def test_spelt_attention_whose_mask_hides_a_whole_row(hidden, training):
    mask = torch.zeros(5, 5).masked_fill(torch.ones(5, 5).triu().bool(), hidden)
    qkv = (torch.randn(2, 3, 5, 4, requires_grad=training) for _ in range(3))
    assert ("attention" in check(lambda *each: spelt(*each)[0], *qkv, mask)) != training


def test_repeated_heads_are_not_copied():
    def repeat(x):
        return x[:, :, None, :, :].expand(2, 2, 3, 5, 4).reshape(2, 6, 5, 4)

    def attend(q, k, v, mask):
        return F.scaled_dot_product_attention(q, repeat(k), repeat(v), mask)

    q, mask = tracked(2, 5, 6, 4).transpose(1, 2), torch.ones(5, 5).tril().bool()
    assert "sum.dim_IntList" not in check(attend, q, tracked(2, 2, 5, 4), tracked(2, 2, 5, 4), mask)
