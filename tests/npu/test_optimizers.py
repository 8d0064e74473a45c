"""The optimizers that programs use on npu, against float64 on the CPU."""

import functools

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch import optim
from torch_npu import optim as fused

SHAPES = [(6, 10), (10,), (3, 2, 5)]
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def trained(make, device, dtype, before_step=None):
    generator = torch.Generator().manual_seed(0)

    def randn(shape):
        return torch.randn(shape, generator=generator).to(device, dtype)

    weights = [randn(shape).requires_grad_() for shape in SHAPES]
    optimizer = make(weights)
    for _ in range(3):
        sum((w * w * randn(w.shape) + w * randn(w.shape)).sum() for w in weights).backward()
        if before_step:
            before_step(optimizer, weights)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    return [w.detach().cpu().double() for w in weights]


def assert_same_training(make, reference, before_steps=(None, None)):
    given = trained(make, "npu", torch.float32, before_steps[0])
    exact = trained(reference, "cpu", torch.float64, before_steps[1])
    torch.testing.assert_close(given, exact, rtol=1e-5, atol=1e-5)


class ByRule(optim.Optimizer):
    """rule(weight, gradient, state, step) gives the change of one weight."""

    def __init__(self, rule, weights):
        super().__init__(weights, {})
        self.rule, self.steps = rule, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for w in self.param_groups[0]["params"]:
            w += self.rule(w, w.grad, self.state[w], self.steps)


def moments(g, state):
    state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
    state["v"] = 0.999 * state.get("v", 0) + 0.001 * g * g
    return state["m"], state["v"]


def lamb(w, g, state, step):
    m, v = moments(g, state)
    update = m / (v.sqrt() + 1e-6) + 0.1 * w
    return -0.05 * w.norm().clamp(max=10) / update.norm() * update


def bert_adam(w, g, state, step):
    m, v = moments(g, state)
    return -0.05 * (m / (v.sqrt() + 1e-6) + 0.1 * w)


def adam_p(w, g, state, step):
    """If the gradient is nearly orthogonal to the weight, so is the update made."""
    m, v = moments(g, state)
    update, decay = m / (1 - 0.9**step) / ((v / (1 - 0.999**step)).sqrt() + 1e-8), 0.1
    for rows in (len(w), 1) if w.dim() > 1 else ():
        flat, along = w.view(rows, -1), update.view(rows, -1)
        if F.cosine_similarity(flat, g.view(rows, -1)).abs().max() < 0.1 / flat.shape[1] ** 0.5:
            unit = F.normalize(flat)
            update, decay = (along - unit * (unit * along).sum(1, True)).view(w.shape), 0.01
            break
    return -0.05 * (update + decay * w)


def rmsprop_tf(w, g, state, step):
    g = g + 0.1 * w
    state["v"] = 0.9 * state.get("v", 1) + 0.1 * g * g
    return -0.05 * g / (state["v"] + 1e-10).sqrt()


@pytest.mark.parametrize(
    ("name", "rule", "options"),
    [
        ("SGD", None, {"momentum": 0.9, "nesterov": True}),
        ("Adam", None, {}),
        ("AdamW", None, {"amsgrad": True}),
        ("Adadelta", None, {}),
        ("RMSprop", None, {"momentum": 0.5, "centered": True}),
        ("Lamb", lamb, {}),
        ("BertAdam", bert_adam, {"max_grad_norm": -1}),
        ("AdamP", adam_p, {}),
        ("RMSpropTF", rmsprop_tf, {}),
    ],
)
def test_the_fused_classes(name, rule, options):
    options = options | {"lr": 0.05, "weight_decay": 0.1}
    assert_same_training(
        functools.partial(getattr(fused, f"NpuFused{name}"), **options),
        functools.partial(ByRule, rule)
        if rule
        else functools.partial(getattr(optim, name), **options),
    )


@pytest.mark.parametrize("order", [2, float("inf")])
def test_fused_clipping(order):
    assert_same_training(
        functools.partial(fused.NpuFusedSGD, lr=0.1),
        functools.partial(optim.SGD, lr=0.1),
        (
            lambda optimizer, _: optimizer.clip_grad_norm_fused_(0.5, order),
            lambda _, weights: torch.nn.utils.clip_grad_norm_(weights, 0.5, order),
        ),
    )


@pytest.mark.parametrize(
    ("make", "make_scaler"),
    [
        (fused.NpuFusedSGD, torch_npu.npu.amp.GradScaler),
        (functools.partial(optim.SGD, foreach=True), torch_npu.npu.amp.GradScaler),
        (
            functools.partial(optim.SGD, fused=True, momentum=1e-9),
            functools.partial(torch.amp.GradScaler, "npu"),
        ),
    ],
)
def test_a_grad_scaler_unscales_and_skips_a_step_that_overflowed(make, make_scaler):
    weight = torch.ones(8).npu().requires_grad_()
    optimizer, scaler = make([weight], lr=0.25), make_scaler(init_scale=1024.0)
    for slope in (1.0, float("inf"), 2.0):
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad(set_to_none=False)
    assert weight.tolist() == [0.25] * 8
    assert scaler.get_scale() == 512


@pytest.mark.parametrize(
    ("name", "way", "options"),
    [
        ("Adam", "fused", {"betas": (0.7, 0.9), "eps": 0.01, "amsgrad": True}),
        ("Adam", "fused", {"maximize": True}),
        ("AdamW", "fused", {"betas": (0.7, 0.9), "eps": 0.01, "amsgrad": True}),
        ("AdamW", "fused", {"maximize": True}),
        ("SGD", "fused", {"momentum": 0.9, "nesterov": True}),
        ("AdamW", "foreach", {"amsgrad": True}),
        ("SGD", "foreach", {"momentum": 0.9}),
        *[slow(name, "foreach", {}) for name in ("Adam", "Adadelta", "Adagrad", "Adamax", "ASGD")],
        *[slow(name, "foreach", {}) for name in ("NAdam", "RAdam", "RMSprop", "Adafactor")],
    ],
)
def test_the_fast_forms_of_torch_optim(name, way, options):
    make = functools.partial(getattr(optim, name), lr=0.05, weight_decay=0.1, **options)
    assert_same_training(functools.partial(make, **{way: True}), make)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW])
def test_a_fused_step_in_16_bits_rounds_once(kind, dtype):
    start, gradient = torch.randn(2, 50).to(dtype)
    given, exact = start.npu(), start.double()
    for weight, options in ((given, {"fused": True}), (exact, {})):
        weight.grad = gradient.to(weight)
        kind([weight], lr=0.05, weight_decay=0.1, **options).step()
    torch.testing.assert_close(
        given.cpu().double(), exact, rtol=torch.finfo(dtype).eps / 2, atol=1e-6
    )


def states():
    weight, m, gradient = torch.randn(3, 7, 9)
    return weight, m, torch.rand(7, 9) + 0.1, gradient


@pytest.mark.parametrize("amsgrad", [False, True])
def test_apply_adam_w(amsgrad):
    w, m, v, g = (x.double() for x in states())
    largest = torch.rand(7, 9)
    given = tuple(x.float().npu() for x in (w, m, v))
    numbers = 0.9**2, 0.99**2, 0.1, 0.2, 0.9, 0.99, 1e-8
    options = largest.npu() if amsgrad else None, amsgrad, False
    torch_npu.npu_apply_adam_w(*numbers, g.float().npu(), *options, out=given)
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    root = ((v.maximum(largest) if amsgrad else v) / (1 - 0.99**3)).sqrt()
    w = w * (1 - 0.1 * 0.2) - 0.1 * m / (1 - 0.9**3) / (root + 1e-8)
    torch.testing.assert_close([x.cpu().double() for x in given], [w, m, v], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("nesterov", [False, True])
def test_apply_adam(nesterov):
    w, m, v, g = (x.double() for x in states())
    given = tuple(x.float().npu() for x in (w, m, v))
    numbers = 0.9**3, 0.99**3, 0.1, 0.9, 0.99, 1e-8
    torch_npu.npu_apply_adam(*numbers, g.float().npu(), False, nesterov, out=given)
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    ahead = 0.9 * m + 0.1 * g if nesterov else m
    w = w - 0.1 * (1 - 0.99**3) ** 0.5 / (1 - 0.9**3) * ahead / (v.sqrt() + 1e-8)
    torch.testing.assert_close([x.cpu().double() for x in given], [w, m, v], rtol=1e-5, atol=1e-6)
