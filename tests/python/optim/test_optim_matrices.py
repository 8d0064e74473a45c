"""Muon and Adafactor, against torch's own code in float64."""

import copy

import pytest
import torch
from optim_support import (
    EVERY_MODE,
    MODES,
    assert_same,
    exact,
    params_of,
    reasons,
    snapshot,
    through_a_file,
    train,
    transfer,
    weights,
    with_gradient,
)
from torch import nn
from torch.testing import assert_close
from torchs_cases import configurations_of

import opsnn.optim
from opsnn.cli._bench.matrix_steps import step_without_bfloat16
from opsnn.optim import Adafactor, Muon

pytestmark = pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="this torch has no Muon")

# Each has shapes that one thread takes, and that all share, with ragged strips, panels and bands.
SHAPES = {
    "Muon": [(5, 7), (41, 103), (1, 9), (9, 1), (101, 101), (395, 110), (110, 401)],
    "Adafactor": [(), (67,), (4100,), (5, 7), (1, 9), (9, 1), (3, 2, 5, 19), (2, 130, 1101)],
}
SHAPES["Adafactor"][-1:-1] = [(300, 301, 1, 1), (37, 11, 3, 3), (5, 200, 2)]  # Filters.
OPTIONS = {
    "Muon": {"lr": 0.1, "momentum": 0.5},
    "Adafactor": {"lr": 0.1, "weight_decay": 0.1, "eps": (1e-6, 1e-3)},
}
each_class = pytest.mark.parametrize("name", SHAPES)
each_mode = pytest.mark.parametrize("mode", EVERY_MODE)


def make(name, params, **options):
    return getattr(opsnn.optim, name)(params, **OPTIONS[name] | options)


def step_beside_float64(optimizer, gradient=torch.randn_like, floor=3e-6, **changes):
    """One step, which must be torch's from the same values, to within one stored spacing."""
    params, group = params_of(optimizer), optimizer.param_groups[0]
    starts = [exact(optimizer, param) for param in params]
    twins = [start.pop("weight") for start in starts]
    oracle = optimizer._torch_class(twins)
    oracle.param_groups[0].update({key: group[key] for key in oracle.defaults} | changes)
    for param, twin, start in zip(params, twins, starts, strict=True):
        param.grad = gradient(param)
        twin.grad, oracle.state[twin] = param.grad.to(torch.float64, copy=True), start
    if optimizer.max_grad_norm:
        nn.utils.clip_grad_norm_(twins, optimizer.max_grad_norm)
    optimizer.step()
    step_without_bfloat16(oracle)
    for param, twin in zip(params, twins, strict=True):
        state, stored = optimizer.state[param], exact(optimizer, param)
        for key, want in (oracle.state[twin] | {"weight": twin}).items():
            dtype = state.get(key, param).dtype
            spacing = 2**-3 if dtype is torch.uint8 else torch.finfo(dtype).eps
            if key == "weight" and ("master" in state or "compensation" in state):
                spacing = 2**-22 if "master" in state else 2**-14
            share = 2**-15 if dtype is torch.uint8 else floor if key == "weight" else 2**-22
            if key != "step" or isinstance(optimizer, Adafactor):
                atol = share * float(want.abs().max())
                assert_close(stored[key], want.double(), rtol=spacing, atol=atol)


@each_class
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_configurations_of_torchs_own_tests(name, dtype):
    for options in configurations_of(name, dtype):
        optimizer = getattr(opsnn.optim, name)(weights(*SHAPES[name][:4], dtype=dtype), **options)
        as_for_ours = {}
        if name == "Adafactor" and optimizer.defaults["eps"][0] is None:
            as_for_ours["eps"] = (torch.finfo(dtype).eps, optimizer.defaults["eps"][1])
        for _ in range(3):
            step_beside_float64(optimizer, **as_for_ours)
            assert optimizer.last_step == opsnn.optim.StepReport(native=4)


@each_class
@each_mode
def test_a_step_is_torchs_in_float64(name, mode):
    params = weights(*SHAPES[name][:-1], dtype=torch.bfloat16) + weights(SHAPES[name][-1])
    params += weights(*SHAPES[name][1:4], dtype=torch.float16)
    optimizer = make(name, params, **EVERY_MODE[mode])
    for _ in range(2):
        step_beside_float64(optimizer)
        assert optimizer.last_step.native == len(params)


@each_class
@pytest.mark.parametrize("mode", ["default", *MODES])
def test_the_options_hold_for_a_fallback(name, mode, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    optimizer = make(name, weights(*SHAPES[name][:4], dtype=torch.bfloat16), **EVERY_MODE[mode])
    for fallbacks in (4, 0, 4):
        sign = torch._neg_view if fallbacks else torch.neg
        step_beside_float64(optimizer, lambda param, sign=sign: sign(torch.randn_like(param)))
        assert len(reasons(optimizer)) == fallbacks


@pytest.mark.parametrize(
    "options",
    [
        {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"},
        {"ns_steps": 0, "eps": 1e3},
        {"ns_steps": 1, "ns_coefficients": (1, 2, 3)},
        {"ns_steps": 4},
        {"ns_steps": 40, "ns_coefficients": (1.875, -1.25, 0.375)},
    ],
)
def test_muons_options(options):
    optimizer = make("Muon", weights((41, 103), (130, 99)), **options)
    for _ in range(2):
        step_beside_float64(optimizer)


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("decay", [0, 0.7, 0.95])
def test_muon_maps_each_singular_value_by_its_polynomial(decay, scale):
    """Gradients are nearly of low rank, which is hardest on the products of squares."""
    left, right = (torch.linalg.qr(torch.randn(n, 120, dtype=torch.float64))[0] for n in (120, 300))
    values = decay ** torch.arange(120, dtype=torch.float64)
    param = with_gradient(torch.zeros(120, 300), left * values @ right.T * scale)
    Muon([param], lr=1, eps=0).step()
    values /= values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert torch.linalg.matrix_norm(param.detach() + left * values @ right.T, 2) < 1e-3


def test_muon_is_torchs_as_nearly_as_bfloat16_allows():
    start, moved = torch.randn(48, 80), []
    for kind in (Muon, torch.optim.Muon):
        optimizer = train(kind([nn.Parameter(start.clone())], lr=0.1, weight_decay=0))
        moved.append(params_of(optimizer)[0].detach() - start)
    assert (moved[0] - moved[1]).norm() < 0.03 * moved[1].norm()


@pytest.mark.parametrize("scale", [0, 1e-9, 1e-4, 1e15])
@pytest.mark.parametrize("options", [{}, {"d": 3, "beta2_decay": 0, "lr": 2, "maximize": True}])
def test_adafactors_floors(scale, options):
    def patchy(param):
        gradient = torch.randn_like(param) * scale
        gradient[0], gradient[..., -1] = 0, 0
        return gradient

    params = [*weights((9,), (7, 21), (2, 3, 40)), nn.Parameter(torch.zeros(4, 5))]
    optimizer = make("Adafactor", params, **options)
    for _ in range(2):
        step_beside_float64(optimizer, patchy)


@pytest.mark.parametrize("rank", [2, 9], ids=["native", "fallback"])
@pytest.mark.parametrize("mode", ["default", "nearest", "master"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_adafactors_epsilon_is_that_of_the_weight_or_its_master(dtype, mode, rank):
    param = nn.Parameter(torch.zeros((1,) * (rank - 2) + (6, 9), dtype=dtype))
    optimizer = Adafactor([param], lr=0.5, eps=(None, 1), **EVERY_MODE[mode])
    eps = torch.finfo(torch.float32 if mode == "master" else dtype).eps
    for _ in range(2):
        step_beside_float64(optimizer, lambda p: torch.randn_like(p) / 1024, eps=(eps, 1))
    assert len(reasons(optimizer)) == (rank > 8)
    assert optimizer.state[param]["row_var"].dtype is torch.float32


@each_class
@pytest.mark.parametrize("mode", ["default", "kahan", "everything"])
def test_bits_depend_on_neither_threads_nor_strides(name, mode, request):
    usual = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(usual))
    starts = [*weights(*SHAPES[name][1:], dtype=torch.bfloat16), *weights(SHAPES[name][-1])]
    layouts = (
        lambda x: x,
        lambda x: torch.stack([x, x], -1)[..., 0],
        lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    )
    options = EVERY_MODE[mode] | {"max_grad_norm": None}  # Its sum goes by the memory's order.
    results = []
    for threads, layout in zip((1, 3, 2), layouts, strict=True):
        torch.set_num_threads(threads)
        params = [nn.Parameter(layout(start.detach().clone())) for start in starts]
        results.append(snapshot(train(make(name, params, **options))))
    assert_same(results[1:], [results[0]] * 2)


@each_class
def test_masters_are_float32_training_exactly(name):
    narrow = weights(*SHAPES[name][:4], dtype=torch.bfloat16)
    wide = [nn.Parameter(param.detach().float()) for param in narrow]
    kind = getattr(opsnn.optim, name)
    ours, theirs = kind(narrow, master_weights=True), kind(wide)
    for _ in range(3):
        for param, twin in zip(narrow, wide, strict=True):
            param.grad = torch.randn_like(param) / 1024
            twin.grad = param.grad.float()
        ours.step()
        theirs.step()
    assert_same([ours.state[param]["master"] for param in narrow], [p.detach() for p in wide])


@each_class
@each_mode
def test_each_mode_resumes_bit_for_bit(name, mode):
    params = weights(*SHAPES[name][:4], dtype=torch.bfloat16)
    optimizer = train(make(name, params, **EVERY_MODE[mode]))
    resumed = make(name, copy.deepcopy(params), **EVERY_MODE[mode])
    resumed.load_state_dict(through_a_file(optimizer))
    assert_same(snapshot(train(resumed)), snapshot(train(optimizer)))


@each_class
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_checkpoints_pass_both_ways(name, dtype):
    params = weights(*SHAPES[name][:4], dtype=dtype)
    theirs = train(getattr(torch.optim, name)(params, **OPTIONS[name]))
    ours = getattr(opsnn.optim, name)(params)
    ours.load_state_dict(through_a_file(theirs))
    assert ours.state_dict()["param_groups"] == theirs.state_dict()["param_groups"]
    assert_close(snapshot(ours), snapshot(theirs), rtol=0, atol=0, check_dtype=False)
    step_beside_float64(ours)
    assert not reasons(ours)
    theirs.load_state_dict(through_a_file(ours))
    rounding = torch.finfo(dtype).eps
    assert_close(snapshot(theirs), snapshot(ours), rtol=rounding, atol=0, check_dtype=False)
    train(theirs)


@each_class
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint(name, tmp_path):
    model = nn.Linear(70, 60, bias=name != "Muon").bfloat16()
    twin = copy.deepcopy(model)
    optimizer, reader = (make(name, m.parameters(), **MODES["everything"]) for m in (model, twin))
    transfer(tmp_path, model, train(optimizer), twin, reader)
    twin.load_state_dict(model.state_dict())
    assert_same(snapshot(train(reader)), snapshot(train(optimizer)))


def test_a_checkpoint_of_another_shape_or_class_is_refused():
    saved = train(Adafactor(weights((3, 4)))).state_dict()
    for reader, pattern in [
        (Adafactor(weights((4, 3))), r"'row_var' of parameter 0: expected shape \[4, 1\]"),
        (Adafactor(weights((12,))), "'variance' of parameter 0: expected an entry"),
        (Muon(weights((3, 4))), "expected the option 'ns_coefficients'"),
    ]:
        with pytest.raises(ValueError, match=pattern):
            reader.load_state_dict(saved)
        assert not reader.state


@each_class
def test_a_loss_scale_is_taken_out(name):
    params = weights(*SHAPES[name][:4], dtype=torch.float16)
    scaled, plain = (make(name, copy.deepcopy(params), master_weights=True) for _ in range(2))
    scaled.grad_scale = torch.tensor(64.0)
    for param, twin in zip(params_of(scaled), params_of(plain), strict=True):
        twin.grad = torch.randn_like(twin)
        param.grad = twin.grad * 64
    scaled.step()
    plain.step()
    assert_same(snapshot(scaled), snapshot(plain))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("Muon", lambda group: group.update(ns_steps=100)),
        ("Muon", lambda group: group.update(ns_steps=2.5)),
        ("Muon", lambda group: group.update(ns_coefficients=(1, 2))),
        ("Muon", lambda group: group["params"].append(with_gradient([1], [1]))),
        ("Muon", lambda group: setattr(p := group["params"][1], "grad", p.grad.to_sparse())),
        ("Adafactor", lambda group: setattr(p := group["params"][1], "grad", p.grad.to_sparse())),
        ("Adafactor", lambda group: group["params"].append(with_gradient([1], [1], torch.cfloat))),
    ],
)
def test_bad_input_raises_torchs_error_and_changes_nothing(name, spoil):
    errors = []
    for module in (torch.optim, opsnn.optim):
        optimizer = train(getattr(module, name)(weights((3, 4), (4, 3))), 1)
        spoil(optimizer.param_groups[0])
        before = snapshot(optimizer)
        with pytest.raises((ValueError, TypeError, RuntimeError)) as raised:
            optimizer.step()
        errors.append((raised.type, str(raised.value)))
    assert errors[0] == errors[1]
    assert_same(snapshot(optimizer), before)


@each_class
def test_an_empty_weight_and_one_without_a_gradient(name):
    params = weights((0, 4), (4, 0), (2, 3))
    optimizer = train(make(name, params[:2]))
    optimizer.add_param_group({"params": params[2:]})
    optimizer.step()
    assert optimizer.last_step == opsnn.optim.StepReport(native=2)
    assert params[2] not in optimizer.state
