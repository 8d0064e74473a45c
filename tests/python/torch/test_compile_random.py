"""Seeded random programs, with views, writes in place and operators that we lack, against eager."""

import random

import torch
import torch.nn.functional as F
from compiling import compiled
from opinfo import assert_as_good_as_eager, results_and_gradients, strides_of, widened

import opsnn

# All are smooth, since near a kink the last bit would decide a gradient.
EXPRESSIONS = [
    *("{a} + {b}", "{a} - 0.5 * {b}", "{a} * {b}.tanh()", "{a} / ({b} * {b} + 1)", "1 - {a}"),
    *(
        "{a}.sigmoid()",
        "F.gelu({a})",
        "F.silu({a}) * {b}",
        "{a}.atan()",
        "{a}.flip({d})",
        "{a}.asinh()",
    ),
    *("{a}.transpose(1, 2)", "{a}.clone()", "{a}.contiguous()", "{a}.detach()", "{a}[...]"),
    *("{a}[:, :1].expand_as({b})", "{a}.select({d}, -1).unsqueeze({d}).expand_as({b})"),
    *("{a}.reshape(-1).view({b}.shape)", "{a}.roll(1, {d})", "{a}.cumsum({d}) / 4", "{a}.tril()"),
    *("{a} @ {b} / 4", "{a} @ {b}[0] / 4", "F.linear({a}, {b}[1], {b}[0, 0]) / 4"),
    *("{a}.softmax({d})", "{a}.log_softmax({d})", "F.layer_norm({a}, {a}.shape[1:])"),
    *("{a} - {b}.mean({d}, keepdim=True)", "{a} * {b}.mean().cos()", "{a}[:, index]"),
    *("torch.cat([{a}[:, :2], {b}[:, 2:]], 1)", "torch.where(mask, {a}, {b})"),
    *("{a}.masked_fill(mask, 0.5)", "{a}.index_select(2, index)", "F.pad({a}[..., 1:], (1, 0))"),
]
WRITES = [
    *("{a}.mul_(0.5)", "{a}[0].add_({b}[1].clone())", "{a}[:, 1:3] = {b}[:, :2] * 2"),
    *("{a}.transpose(1, 2)[1].zero_()", "{a}.index_copy_(1, index[:1], {b}[:, :1].clone())"),
    "{a}.copy_({b}.clone())",
]


def random_program(seed, writes):
    chance, names, lines = random.Random(seed), ["x", "y", "z"], []
    writable = set(names)
    for k in range(14):
        a, b = chance.choice(names[-4:]), chance.choice(names)
        if writes and chance.random() < 0.3:
            lines.append(chance.choice(WRITES).format(a=chance.choice(sorted(writable)), b=b))
            continue
        expression = chance.choice(EXPRESSIONS)
        lines.append(f"v{k} = " + expression.format(a=a, b=b, d=chance.randrange(3)))
        names.append(f"v{k}")
        if "expand" not in expression and a in writable:
            writable.add(f"v{k}")
    lines.append(f"return {names[-1]}, {', '.join(chance.sample(names, 2))}")
    source = "\n    ".join(["def program(x, y, z, index, mask):", *lines])
    print(source)
    exec(source, scope := {"torch": torch, "F": F})
    return scope["program"]


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(400 if metafunc.config.getoption("--all-samples") else 24))


def test_a_random_program(seed):
    writes, dynamic = seed % 2 == 1, seed % 8 in (2, 5)
    program = random_program(seed, writes)
    fast = compiled(program, dynamic=dynamic)
    for side in (5, 9)[: 1 + dynamic]:
        tensors = [torch.randn(3, side, side) for _ in range(3)]
        tensors[1] = tensors[1].transpose(1, 2)
        others = [torch.randperm(side), torch.rand(side, side) < 0.5]

        def run(call, given, others=others):
            given = [each.clone().requires_grad_(not writes) for each in given]
            results, gradients = results_and_gradients(lambda g: call(*g, *others), given)
            return results, [*results, *gradients, *given]

        ours, theirs, exact = (
            run(fast, tensors),
            run(program, tensors),
            run(program, widened(tensors)),
        )
        assert_as_good_as_eager(ours[1], theirs[1], lambda exact=exact: exact[1])
        assert strides_of(ours[0]) == strides_of(theirs[0])
    assert opsnn.report().rows
