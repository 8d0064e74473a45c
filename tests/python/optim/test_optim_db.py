"""The configurations and error cases of torch's own optimizer tests."""

import copy
import warnings

import pytest
import torch
from optim_support import FULL_OPTIONS, NUMBER_KEYS, Pair, each_class, params_of, snapshot, weights
from torch.testing import assert_close
from torchs_cases import INFOS, common_optimizers, configurations_of

import opsnn.optim

SHAPES = [(3, 2, 5), (67,), (), (0, 4)]


def configurations(name, dtype):
    return [*configurations_of(name, dtype), FULL_OPTIONS[name] | {"maximize": True}]


@each_class
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, {}), (torch.float64, {"rtol": 1e-11, "atol": 1e-13})]
)
def test_matches_the_per_tensor_loop(name, dtype, tolerance, request):
    if name == "NAdam":
        # Torch rounds the product of the momenta to the default dtype before it uses it.
        request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
        torch.set_default_dtype(dtype)
    for options in configurations(name, dtype):
        if dtype == torch.float64:
            # Torch works in a tensor option's own dtype, and opsnn in float64.
            options = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.double, options)
        pair = Pair(name, lambda: weights(*SHAPES, dtype=dtype), full=False, **options)
        pair.step(4, **tolerance)


def assert_rounded_once(actual, exact):
    """Allows half a step of the 16-bit type, and the error of computing in fp32."""
    finfo = torch.finfo(actual.dtype)
    spacing = finfo.eps * torch.exp2(exact.abs().clamp(min=finfo.tiny).log2().floor())
    assert ((actual.double() - exact).abs() <= spacing / 2 + 2e-6 * exact.abs() + 1e-7).all()


@each_class
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_results_are_float64_rounded_once(name, dtype):
    for options in configurations(name, dtype):
        if options.get("foreach") or options.get("fused"):
            continue
        ours = getattr(opsnn.optim, name)(
            weights(*SHAPES, dtype=dtype), rounding="nearest", **options
        )
        if name == "Rprop":  # As in torch, the first step size is `lr` rounded to 16 bits.
            for param in params_of(ours):
                param.grad = torch.randn_like(param)
            ours.step()
        for _ in range(3):
            # The oracle starts each step from what was stored.
            wide = [param.detach().double() for param in params_of(ours)]
            oracle = getattr(torch.optim, name)(wide, **options)
            oracle.load_state_dict(copy.deepcopy(ours.state_dict()))
            for param, twin in zip(params_of(ours), wide, strict=True):
                param.grad = torch.randn_like(param)
                twin.grad = param.grad.double()
            ours.step()
            oracle.step()
            assert ours.last_step == opsnn.optim.StepReport(native=len(SHAPES))
            for param, twin in zip(params_of(ours), wide, strict=True):
                assert_rounded_once(param.detach(), twin)
                assert ours.state[param].keys() == oracle.state[twin].keys()
                for key, value in ours.state[param].items():
                    assert value.dtype == (
                        torch.float32 if key in NUMBER_KEYS or dtype is torch.float16 else dtype
                    )
                    narrow = value if key in NUMBER_KEYS else value.to(dtype)
                    assert_rounded_once(narrow, oracle.state[twin][key].double())


@pytest.mark.parametrize("name", [*FULL_OPTIONS, *sorted({"Adafactor", "Muon"} & INFOS.keys())])
def test_error_cases(name):
    cases = INFOS[name].optim_error_inputs_func(device="cpu", dtype=torch.float32)
    assert len(cases) >= 4
    for case in cases:
        given = case.optimizer_error_input
        with warnings.catch_warnings(), pytest.raises(case.error_type, match=case.error_regex):
            warnings.simplefilter("error")
            optimizer = getattr(opsnn.optim, name)(given.params, **given.kwargs)
            if case.error_on == common_optimizers.OptimizerErrorEnum.STEP_ERROR:
                optimizer.step()


@each_class
def test_differentiable_steps_have_torchs_derivatives(name):
    results = []
    decay = {} if name == "Rprop" else {"weight_decay": 0.1}
    for module in (opsnn.optim, torch.optim):
        torch.manual_seed(0)
        start, gradient = (torch.rand(5, dtype=torch.float64, requires_grad=True) for _ in "pg")
        param = start.clone()
        param.grad = gradient
        optimizer = getattr(module, name)([param], differentiable=True, **decay)
        optimizer.step()
        results.append(
            (snapshot(optimizer)[0], torch.autograd.grad(param.sum(), [start, gradient]))
        )
    assert_close(*results)
