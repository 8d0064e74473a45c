"""Inputs on which optimizers are known to go wrong. Expected values were worked out in float64."""

import pytest
import torch
from optim_support import assert_same, with_gradient
from torch import nn
from torch.testing import assert_close

import opsnn.optim
from opsnn.optim import SGD, Adadelta, Adam, AdamW, RMSprop


def step(optimizer, count=1):
    for _ in range(count):
        optimizer.step()
        assert optimizer.last_step.native > 0 and not optimizer.last_step.fallbacks


def assert_values(tensor, expected, atol=1e-6):
    assert_close(tensor.detach(), torch.tensor(expected, dtype=tensor.dtype), rtol=0, atol=atol)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("length", [7, 16, 33, 67])
def test_vector_body_and_tail(dtype, length):
    param = with_gradient([2] * length, [1] * length, dtype)
    step(SGD([param], lr=0.25))
    assert param.tolist() == [1.75] * length


@pytest.mark.parametrize("columns", [3, 6])
def test_transposed_gradient_and_sliced_weights(columns, each_reader):
    buffer = torch.zeros(2, columns)
    param = nn.Parameter(buffer[:, :3])
    param.grad = torch.tensor([[1.0, -1], [-1, -1], [1, 1]]).t()
    step(Adam([param], lr=0.1))
    assert_values(buffer[:, :3], [[-0.1, 0.1, -0.1], [0.1, 0.1, -0.1]])
    assert not buffer[:, 3:].any()


def test_epsilon_below_the_range_of_fp16():
    param = with_gradient([1] * 4, [0, 1e-4, 1e-3, 1], torch.float16)
    step(Adam([param], lr=0.01))
    assert param[0] == 1 and set(param[1:].tolist()) <= {2027 / 2048, 2028 / 2048}  # Around 0.99.


@pytest.mark.parametrize("name", ["RMSprop", "Adagrad", "Adamax", "Adadelta"])
def test_zero_gradient_leaves_an_fp16_weight_alone(name):
    param = with_gradient([1], [0], torch.float16)
    step(getattr(opsnn.optim, name)([param]))
    assert param.item() == 1


def test_fp32_state_keeps_a_second_moment_below_the_range_of_fp16():
    param = with_gradient([1], [1e-3], torch.float16)
    optimizer = Adam([param], lr=0.01, state_dtype=torch.float32)
    step(optimizer)
    param.grad.zero_()
    step(optimizer)
    assert_values(param, [0.9833], atol=2**-11)


def test_fp32_state_keeps_a_bf16_second_moment_exact():
    param = with_gradient([1], [1], torch.bfloat16)
    optimizer = Adam([param], state_dtype=torch.float32)
    step(optimizer, 3000)
    assert_values(optimizer.state[param]["exp_avg_sq"], [0.9503], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "weight", "gradient"),
    [
        ("Lion", 1, 1e-39),
        ("Rprop", 1, 1e-30),
        ("LAMB", 1, 1e-30),
        ("LAMB", 1e-25, 1),
        ("LAMB", 1e20, 1),
    ],
)
def test_signs_and_ratios_of_extreme_values(name, weight, gradient):
    ours, exact = (
        with_gradient([weight] * 3, [gradient] * 3, d) for d in (torch.float32, torch.float64)
    )
    optimizer = getattr(opsnn.optim, name)([ours], lr=0.1)
    step(optimizer, 3)
    oracle = optimizer._torch_class([exact], lr=0.1)
    for _ in range(3):
        oracle.step()
    assert_close(ours.detach().double(), exact.detach(), rtol=1e-5, atol=0)


def test_lamb_stays_finite_while_a_moment_decays_to_nothing():
    param = with_gradient([1e4] * 3, [1] * 3)
    optimizer = opsnn.optim.LAMB([param], lr=1e-4)
    step(optimizer)
    param.grad.zero_()
    step(optimizer, 1000)
    assert ((param > 9000) & (param < 1e4)).all()


def test_centered_rmsprop_on_a_steady_gradient():
    param = with_gradient(torch.zeros(100), torch.arange(1, 101) / 10)
    optimizer = RMSprop([param], alpha=0.9, centered=True)
    step(optimizer, 50)
    assert_values(param, [-2.6623] * 100, atol=2e-4)
    step(optimizer, 350)
    assert param.isfinite().all()


def test_order_within_adadelta():
    param = with_gradient([0], [2])
    optimizer = Adadelta([param], lr=0.5, rho=0.5, eps=0.25)
    for expected in ([-1 / 3, 2, 2 / 9], [-0.714515, 3, 0.401709]):
        step(optimizer)
        state = optimizer.state[param]
        assert_values(torch.cat([param, state["square_avg"], state["acc_delta"]]), expected)


def test_a_parameter_that_joins_late():
    early, late = with_gradient([0], [1]), nn.Parameter(torch.zeros(1))
    optimizer = Adam([early, late], lr=0.1)
    step(optimizer, 4)
    late.grad = torch.ones(1)
    step(optimizer)
    assert_values(torch.cat([early, late]), [-0.5, -0.1])
    assert [optimizer.state[param]["step"] for param in (early, late)] == [5, 1]


def test_overflow_flag_without_a_scale():
    param = nn.Parameter(torch.ones(3))
    optimizer = AdamW([param], lr=0.1, fused=True)
    for middle, weight, count in [(1, 0.899, 1), (torch.inf, 0.899, 1), (1, 0.798101, 2)]:
        param.grad = torch.tensor([1.0, middle, 1])
        optimizer.grad_scale, optimizer.found_inf = None, torch.tensor(float(middle != 1))
        optimizer.step()
        assert_values(param, [weight] * 3)
        assert optimizer.state[param]["step"] == count


def test_a_decaying_moment_reaches_zero_and_the_callers_mode_is_kept():
    size = 1 << 16  # Enough for every thread to take a share.
    param = with_gradient(torch.zeros(size), torch.ones(size))
    optimizer = Adam([param])
    step(optimizer)
    param.grad.zero_()
    step(optimizer, 850)
    assert not optimizer.state[param]["exp_avg"].view(torch.int32).any()
    assert (torch.full((size,), 1e-38) / 100).view(torch.int32).all()


def test_four_million_subnormal_moments_are_gone_after_one_step():
    """So they cannot slow the next. `make bench` times that step itself."""
    param = with_gradient(torch.zeros(4_000_000), torch.zeros(4_000_000))
    optimizer = Adam([param])
    step(optimizer)
    bits = optimizer.state[param]["exp_avg"].fill_(1e-40).view(torch.int32)
    assert bits.all()
    step(optimizer)
    assert not bits.any()


def test_same_bits_on_any_number_of_threads():
    threads, results = torch.get_num_threads(), []
    start, gradient = torch.randn(2, 300_001)
    try:
        for count in (1, 2, 3):
            torch.set_num_threads(count)
            results.append(with_gradient(start.clone(), gradient))
            step(AdamW(results[-1:]), 2)
    finally:
        torch.set_num_threads(threads)
    assert_same(results[1:], results[:1] * 2)
