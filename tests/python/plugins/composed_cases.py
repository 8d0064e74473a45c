"""Vector formulas, composites and backwards of composed_plugin.cc, against float64 PyTorch."""

import json
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opsnn
from opsnn import _definitions, _planning, cli, ops

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
C = 0.7

FORMULAS = [
    lambda x, z: (x + C) * (C - z) - 2 / (z.abs() + 1) + 1 / (x * x + C) - (x - C) / C - x / 1.1,
    lambda x, z: (
        x.exp() + z.expm1() + x.abs().log() + (z * z).log1p() + x.abs().sqrt() + z.abs().rsqrt()
    ),
    lambda x, z: (
        x.tanh() + z.erf() + 2 * x.erfc() + z.sin() + 2 * x.cos() + z.floor() + 2 * x.ceil()
    ),
    lambda x, z: x.maximum(z) + 2 * x.minimum(z) + 3 * x.clamp(min=C) + 4 * z.clamp(max=C),
    lambda x, z: sum(
        mask.double() * 2**k
        for k, mask in enumerate([x < C, x <= z, z < C, x >= C, x == z, x != C])
    ),
    lambda x, z: torch.where((x > 0) & (z <= 0) | (z < -1), x, C) + 1,
    lambda x, z: x.abs() ** z + x**3 + C**z + np.exp(C) * x,
    lambda x, z: sum((x * k / 32).sin() for k in range(1, 41)),
    lambda x, z: torch.full_like(x, C),
    lambda x, z: (
        ((x > 0).int() + (z > 0)) * 8 + ((x > 1) * 2 - (x < -1) * 2) + (z <= 1) - (z < -1) / 2
    ).double(),
    lambda x, z: x,
]

COMPOSITES = [
    lambda x, z: (x @ z.T).softmax(-1),
    lambda x, z: torch.cat([x[:, 1:4:2], z.amax(1, True) - x.amin(1, True)], 1),
    lambda x, z: (x * z).T.reshape(-1),
    lambda x, z: x.sum(0)[:, None].expand(-1, 2) + z.mean(),
    lambda x, z: F.silu(2 * (x * z).float().bfloat16().double()) / 2,
    lambda x, z: (x @ z.T).tanh(),
    lambda x, z: (x > 0).double() @ z.T + (x > z).double().mean(1, True) / x.shape[1],
]

MISTAKES = [
    r"z: its step Matmul: b: expected",
    r"Sofmax.*Softmax",
    r"its step Softmax: dim: expected an operand",
    r"its step Softmax: dim: expected a whole number",
    r"its step Exp: expected at most 1 operands, given 2",
    r"its step InplaceAdd: expected an operator that writes new tensors",
    r"z: expected a slice within the 3 indexes of axis 0, given 3 from 1",
    r"x: expected a shape of 12 elements",
    r"x: expected an axis of shape \[3, 4\], given 2",
    r"x: expected a shape that \[3, 4\] broadcasts to, given \[2, 4\]",
    r"its step Add: y: expected a tensor of this call",
    r"its step Mistake: expected a composite that is no step of itself",
    r"y: expected steps that give shape \[3, 4\] .* give \[4, 3\]",
    r"x: expected better",
    r"y: expected the plug-in to assign",
]


def assert_rounded_once(actual, expected):
    half_ulp = torch.finfo(actual.dtype).eps / 2
    torch.testing.assert_close(actual.double(), expected, rtol=half_ulp + 2e-6, atol=2e-5)


def steps(name, *inputs):
    op = _definitions.find(name)
    values = dict.fromkeys(p.name for p in op.outputs)
    values.update(zip((p.name for p in op.inputs), inputs, strict=True))
    return _planning.report(op, values)


@pytest.mark.usefixtures("each_device")
@pytest.mark.parametrize("dtype", DTYPES)
def test_formulas_compute_in_float32(dtype):
    x, z = torch.randn(2, 3, 67).to(dtype)
    x[0, :2] = z[0, :2] = torch.tensor([C + 1e-7, C - 1e-7])  # Only rounding would make these C.
    for which, expected in enumerate(FORMULAS):
        assert_rounded_once(ops.Formula(x, z, which), expected(x.double(), z.double()))
        assert ops.Formula(x[:0], z[:0], which).shape == (0, 67)
        one = x[1, 0], z[1, 0]
        assert_rounded_once(ops.Formula(*one, which), expected(*(t.double() for t in one)))


@pytest.mark.usefixtures("each_device")
@pytest.mark.parametrize("dtype", DTYPES)
def test_composites_take_their_shapes_from_their_steps(dtype):
    x, z = torch.randn(5, 6).to(dtype), torch.randn(6, 5).to(dtype).T
    for which, expected in enumerate(COMPOSITES):
        assert_rounded_once(ops.Composite(x, z, which), expected(x.double(), z.double()))


@pytest.mark.usefixtures("each_device")
def test_outputs_may_be_inputs_or_share_a_value():
    dy, g, u = torch.randn(3, 300)
    expected = ops.TutorialSiluGateBackward(dy, g, u)
    ops.TutorialSiluGateBackward(dy, g, u, dg=dy, du=g)
    assert torch.equal(dy, expected[0]) and torch.equal(g, expected[1])
    for result in ops.TwiceOver(u):
        assert_rounded_once(result, u.double().exp())


@pytest.mark.parametrize("dtype", DTYPES)
def test_steps_fuse(dtype):
    x = torch.ones(64, 256, dtype=dtype)
    for which in (*range(5), 9):
        assert steps("Formula", x, x, which, C)["steps"] == ["Program"]
    assert steps("Composite", x, x, 5)["steps"] == ["Matmul"]
    assert steps("TutorialSiluGate", x, x)["steps"] == ["Program"]
    assert set(steps("TutorialGatedLinear", x, x.T, x.T)["steps"]) == {"Matmul"}


@pytest.mark.parametrize("dtype", DTYPES)
def test_formulas_are_one_kernel_on_sim_without_warnings(dtype):
    x = torch.empty(512, 1536, dtype=dtype)
    with _planning.on_device("sim"):
        reports = steps("TutorialSiluGate", x, x), steps("TutorialSiluGateBackward", x, x, x)
    for report in reports:
        assert (len(report["steps"]), report["findings"], report["on_cpu"]) == (1, [], [])


@pytest.mark.parametrize(("which", "message"), list(enumerate(MISTAKES)))
def test_errors_name_the_outer_operator(which, message):
    x, y = torch.ones(3, 4), torch.zeros(3, 4)
    with pytest.raises(ValueError, match=f"^Mistake: .*{message}"):
        ops.Mistake(x, x, which, y=y)
    assert not y.any()


def test_a_formulas_tensors_have_one_shape_and_dtype():
    x = torch.ones(3, 4)
    with pytest.raises(ValueError, match=r"TutorialSiluGate: u: expected shape \[3, 4\] like g"):
        ops.TutorialSiluGate(x, x[0])
    with pytest.raises(ValueError, match="TutorialSiluGate: u: expected dtype float32"):
        ops.TutorialSiluGate(x, x.half())


def check(capsys, *words):
    status = cli.main(["check", *words, "--json"])
    report = json.loads(capsys.readouterr().out)
    assert status == (not report["passed"])
    return report


@pytest.mark.parametrize(
    "words",
    [
        "TutorialSiluGate",
        "TutorialGatedLinear x=3,5 wg=5,4 wu=5,4",
        "TutorialGemm a=5,7 b=7,3 bias=3",
        "Squared factor=2 --shape 9",
        "Squashed --shape 9",
    ],
)
def test_check_passes_right_backwards(capsys, words):
    report = check(capsys, *words.split(), "--dtype", "float32", "--device", "cpu")
    assert report["passed"] and report["backward"]["values_compared"] > 100


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("Squared factor=2.01", r"dx\[.*\] is .*, and the reference's derivative is"),
        ("Squared", "factor=3"),  # Its backward is right only for the default.
        ("Unpaired", "no operator is named 'SquaredBackwards'"),
    ],
)
def test_check_fails_wrong_backwards(capsys, words, message):
    report = check(capsys, *words.split(), "--dtype", "float32", "--device", "cpu", "--shape", "9")
    assert not report["passed"] and re.search(message, report["backward"]["failure"])


@pytest.mark.parametrize(
    ("which", "shape"), [(0, "257,1"), (0, "257,2"), (1, "33,257"), (2, "33,3"), (2, "33,257")]
)
def test_check_allows_what_float32_loses_inside_a_formula_and_no_slip(capsys, which, shape):
    words = ("Delicate", f"which={which}", "--shape", shape)
    assert check(capsys, *words, "slip=0")["passed"]
    assert check(capsys, *words, "slip=1e-4")["failure"]["kind"] == "wrong_value"


def test_check_on_sim_refuses_a_composite_with_a_part_that_sim_lacks(capsys):
    assert cli.main(["check", "Composite", "which=7", "--shape", "3,4", "--device", "sim"]) == 1
    assert "Composite: device sim lacks its part Histc" in capsys.readouterr().err


def test_check_blames_a_reference_that_leaves_an_element_unset(capsys):
    assert cli.main(["check", "Composite", "which=0", "--shape", "3,4"]) == 1
    assert "reference: expected it to set every element of y" in capsys.readouterr().err


def block(g, u, w):
    y = ops.TutorialGatedLinear(ops.TutorialSiluGate(u, u=g + 1), w / 4, wu=w.cos() / 4)
    return ops.Squared(ops.Squashed(y), factor=2)


def block_in_torch(g, u, w):
    x = F.silu(u) * (g + 1)
    return (F.silu(x @ w / 4) * (x @ w.cos() / 4)).tanh().square()


def assert_same_training(ours, theirs, *shapes):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    wide = [x.detach().double().requires_grad_() for x in inputs]
    y, expected = ours(*inputs), theirs(*wide)
    dy = torch.randn_like(y)
    actual = y, *torch.autograd.grad(y, inputs, dy)
    wanted = expected, *torch.autograd.grad(expected, wide, dy.double())
    torch.testing.assert_close([x.double() for x in actual], wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("backend", ["opsnn", "aot_eager", None])
def test_training(backend):
    """The first of these meets the operators inside compiled code."""
    torch._dynamo.reset()
    opsnn.report(reset=True)
    model = torch.compile(block, backend=backend, fullgraph=True) if backend else block
    assert_same_training(model, block_in_torch, (10, 24), (10, 24), (24, 7))
    rows = opsnn.report().rows
    assert not any(row.reason for row in rows)
    if backend == "opsnn":
        names = {"TutorialSiluGate", "TutorialGatedLinearBackward", "SquaredBackward"}
        assert names <= {row.operator.split(".")[1] for row in rows}


@pytest.mark.parametrize(("backend", "slope"), [(None, -0.5), (None, 0.0), ("opsnn", 0.01)])
def test_training_a_kernel_of_ones_own(backend, slope):
    def layer(a, weight, bias):
        return ops.TutorialGemm(a, weight.T, bias, slope).tanh()

    def layer_in_torch(a, weight, bias):
        return F.leaky_relu(F.linear(a, weight, bias), slope).tanh()

    opsnn.report(reset=True)
    model = torch.compile(layer, backend=backend, fullgraph=True) if backend else layer
    assert_same_training(model, layer_in_torch, (33, 20), (17, 20), (17,))
    assert not any(row.reason for row in opsnn.report().rows)


def test_stated_shapes_stay_dynamic():
    def gradients(g, w):
        return ops.TutorialGatedLinearBackward(ops.TutorialSiluGate(g, g)[:, :9], g, w, w)

    compiled = torch.compile(gradients, backend="opsnn", fullgraph=True, dynamic=True)
    for rows, stance in ((3, "default"), (7, "fail_on_recompile")):
        g, w = torch.randn(rows, 16), torch.randn(16, 9)
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(compiled(g, w), gradients(g, w))


def test_a_parameter_may_be_named_self():
    x = torch.randn(5)
    for result in torch.compile(lambda x: ops.TwiceOver(x), backend="opsnn", fullgraph=True)(x):
        assert_rounded_once(result, x.double().exp())


def test_a_gradient_that_nothing_gives_is_refused():
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(ValueError, match=r"HalfServed: z: .*SquaredBackward gives no dz"):
        ops.HalfServed(x, x).sum().backward()
    with pytest.raises((ValueError, RuntimeError), match="TutorialSwish: x: "):
        ops.TutorialSwish(x)
    with pytest.raises(ValueError, match="Squared: factor: expected a number that needs no grad"):
        ops.Squared(x, torch.tensor(2.0, requires_grad=True))
    (slope,) = torch.autograd.grad(ops.Squared(x).sum(), x, create_graph=True)
    with pytest.raises(ValueError, match="SquaredBackward: backward: expected an operator's name"):
        slope.sum().backward()
