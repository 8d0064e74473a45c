"""Small programs on which a compiler is easily wrong. Eager PyTorch is the judge."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled
from torch.autograd import forward_ad
from torch.testing import assert_close


def rms(x):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def both_ways(function, *tensors, steps=1):
    """The result and the accumulated gradients, compiled and eager."""
    found = []
    for call in (compiled(function), function):
        leaves = [each.clone().requires_grad_() for each in tensors]
        for _ in range(steps):
            result = call(*leaves)
            (result * torch.arange(result.numel()).view(result.shape).cos()).sum().backward()
        found.append([result, *(each.grad for each in leaves)])
    return found


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: F.linear(x, a + b),
        lambda x, a, b: x @ (a.view(2, 8) + b.view(2, 8)).view(4, 4) + (x + b),
        lambda x, a, b: x * (a.flatten() + b.flatten()).view(4, 4),
    ],
)
def test_parameters_with_equal_gradients_do_not_share_them(function):
    assert_close(*both_ways(function, *torch.randn(3, 4, 4), steps=3))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_gradient_of_a_maximum_finds_it(dtype):
    x, w = torch.randn(2, 16, 16, dtype=dtype)
    ours, theirs = both_ways(lambda x, w: (F.gelu(x @ w) * 0.3).amax(1), x, w)
    assert_close(ours, theirs, atol=0.05, rtol=0.05)


def loss_added_to(x):
    logits = x * 2
    loss = F.cross_entropy(logits, torch.arange(4))
    logits += 1
    loss += logits.mean()
    return loss


def residual_added_in_place(x):
    h = x.bfloat16()
    h += rms(h).relu_().clone()
    return h.float()


def attention_added_to(x):
    q = x.view(1, 1, 4, 4)
    out = (q @ q.transpose(2, 3)).softmax(-1) @ q
    out += q
    return out


@pytest.mark.parametrize(
    "function",
    [loss_added_to, residual_added_in_place, attention_added_to, lambda x: rms(x).unsqueeze_(0)],
)
def test_what_a_pattern_reads_or_gives_may_be_written_afterwards(function):
    slack = 0.02 if function is residual_added_in_place else 1e-5
    assert_close(*both_ways(function, torch.randn(4, 4)), atol=slack, rtol=slack)


def test_attention_whose_mask_gives_a_whole_row_a_huge_value():
    mask = torch.zeros(1, 4, 4).index_fill(1, torch.tensor(2), torch.finfo().min)
    tensors = torch.randn(3, 1, 2, 4, 8)
    assert_close(*both_ways(lambda *qkv: F.scaled_dot_product_attention(*qkv, mask), *tensors))


def test_an_output_keeps_its_gradient_whatever_mode_the_graph_ends_in():
    def function(x):
        with torch.enable_grad():
            return x.t() * 2

    with torch.no_grad():
        assert compiled(function)(torch.randn(3, 4, requires_grad=True)).requires_grad


def test_forward_derivatives():
    def tangent(x, direction):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(rms(forward_ad.make_dual(x, direction)) + x).tangent

    x, direction = torch.randn(2, 3, 4)
    assert_close(compiled(tangent)(x, direction), tangent(x, direction))


BYTES = torch.tensor([0, 1, 200, 255], dtype=torch.uint8)


@pytest.mark.parametrize(
    "function, arguments",
    [
        (lambda x, y: (x == y, x <= y), (torch.tensor([0.1, 0.2]).bfloat16(), torch.tensor(0.1))),
        (lambda x: x.sigmoid() < 1, (torch.arange(12.0).bfloat16(),)),
        (lambda x, y: x == y, (torch.tensor([2**24 + 1]), torch.tensor([2.0**24]))),
        (lambda x: (x == -1, x.clamp(min=-1)), (BYTES,)),
        (lambda x, y: torch.where(x > 1, x, y), (BYTES, torch.tensor(257))),
        (lambda: torch.arange(5, -5, -2.5, dtype=torch.int64), ()),
        (lambda x: F.channel_shuffle(x, 2), (torch.ones(2, 3, 3, 4).permute(0, 3, 1, 2),)),
        (lambda x: F.dropout(x, 0.5) * 0, (torch.ones([2] * 9),)),
    ],
)
def test_a_corner_of_an_operator(function, arguments):
    assert_close(compiled(function)(*arguments), function(*arguments), check_stride=True)


def test_a_part_of_a_clone_does_not_share_the_input():
    x = torch.ones(4)
    compiled(lambda x: x.clone().unsafe_split(2)[0])(x).zero_()
    assert x.all()


def test_a_result_that_jumps_sees_its_16_bit_operand_rounded():
    def function(x):
        return (
            *((x * 101).floor(), (x * 102).round(), (x * 103).frac(), (x * 104).long()),
            *((x * 5e4).isinf(), (x * 6e4).isneginf(), (x * 4e4).nan_to_num()),
            *((x * 2**-26).sign(), (x * 2**-27).logical_not(), 3 % (x * 5)),
        )

    x = torch.linspace(-3, 3, 500).half()
    assert_close(compiled(function)(x), function(x), rtol=0, atol=0)
