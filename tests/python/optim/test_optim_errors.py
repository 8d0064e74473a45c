"""Bad input raises what torch raises. It is in the last group, and the first must not change."""

import pytest
import torch
from optim_support import (
    NUMBER_KEYS,
    Pair,
    assert_same,
    each_class,
    params_of,
    reasons,
    snapshot,
    weights,
)

import opsnn.optim


def prepared(name, steps=1, dtype=None, **options):
    """A pair with gradients in place, after some good steps."""

    def make():
        return [{"params": weights(4, dtype=dtype)}, {"params": weights(3, (9, 10), dtype=dtype)}]

    pair = Pair(name, make, **options)
    for optimizer in pair:
        for param in params_of(optimizer):
            param.grad = torch.ones_like(param)
        for _ in range(steps):
            optimizer.step()
    return pair


def spoil(pair, change):
    for optimizer in pair:
        param = params_of(optimizer)[-1]
        change(param, optimizer.state[param], optimizer.param_groups[-1])


@pytest.mark.parametrize("name", ["Adam", "AdamW", "RMSprop", "Adadelta", "Adamax", "Adagrad"])
@pytest.mark.parametrize("steps", [0, 1])
def test_sparse_gradients(name, steps):
    pair = prepared(name, steps)
    spoil(pair, lambda param, *_: setattr(param, "grad", param.grad.to_sparse()))
    pair.assert_both_raise()


def test_an_option_that_turns_a_fallback_into_an_error():
    pair = prepared("Adagrad", weight_decay=0)
    spoil(pair, lambda param, *_: setattr(param, "grad", param.grad.to_sparse()))
    pair.ours.step()
    spoil(pair, lambda _param, _state, group: group.update(weight_decay=0.1))
    pair.assert_both_raise()


@each_class
def test_the_state_of_another_model(name):
    pair = prepared(name)
    key = next(key for key in reversed(snapshot(pair.ours)[1][-1]) if key not in NUMBER_KEYS)
    spoil(pair, lambda _, state, __: state.update({key: torch.zeros(9)}))
    pair.assert_both_raise()


@pytest.mark.parametrize(
    "change",
    [
        lambda param, state, group: state.pop("exp_avg_sq"),
        lambda param, state, group: state.update(exp_avg=state["exp_avg"].double()),
        lambda param, state, group: state.update(exp_avg=state["exp_avg"].bfloat16()),
        lambda param, state, group: state.update(exp_avg=0.0),
        lambda param, state, group: state.update(step=3),
        lambda param, state, group: state.update(step=torch.tensor(-1.0)),
        lambda param, state, group: state.update(step=torch.zeros(2)),
        lambda param, state, group: setattr(param, "data", torch.ones(10).expand(9, 10)),
        lambda param, state, group: group.update(lr="1e-3"),
        lambda param, state, group: group.update(eps=None),
        lambda param, state, group: group.update(betas=(1.0, 0.9)),
        lambda param, state, group: group.update(capturable=True),
        lambda param, state, group: group.pop("eps"),
    ],
)
def test_bad_state_and_options(change):
    pair = prepared("AdamW")
    spoil(pair, change)
    pair.assert_both_raise()


@pytest.mark.skipif(not hasattr(torch.Tensor, "grad_dtype"), reason="needs Tensor.grad_dtype")
def test_a_gradient_of_another_dtype_needs_a_16_bit_weight_or_a_state_dtype():
    def change_gradient(param, *_):
        param.grad_dtype = None
        param.grad = param.grad.to(
            torch.bfloat16 if param.dtype is torch.float32 else torch.float32
        )

    narrow, wide = prepared("AdamW", dtype=torch.bfloat16), prepared("AdamW")
    for pair in (narrow, wide):
        spoil(pair, change_gradient)
    wide.assert_both_raise()
    for optimizer in (
        narrow.ours,
        opsnn.optim.AdamW(params_of(wide.ours), state_dtype=torch.float32),
    ):
        optimizer.step()
        assert optimizer.last_step.native == 3


def test_fused_refuses_complex_parameters():
    pair = prepared("AdamW", steps=0, dtype=torch.cfloat, fused=True)
    pair.theirs.param_groups[0]["fused"] = True
    pair.assert_both_raise()


def test_a_failed_first_step_of_sgd_leaves_the_next_one_first():
    pair = prepared("SGD", steps=0)
    pair.ours.param_groups[-1]["lr"] = None
    with pytest.raises(TypeError):
        pair.ours.step()
    pair.ours.param_groups[-1]["lr"] = pair.ours.defaults["lr"]
    pair.step(2)


def test_a_value_that_only_torch_accepts_goes_through_torch():
    pair = prepared("AdamW")
    spoil(pair, lambda _param, _state, group: group.update(lr=-0.5))
    pair.step(fallbacks=2)
    assert all("lr: expected a finite number, at least 0" in text for text in reasons(pair.ours))


@pytest.mark.parametrize("offset", [0, 5])
@pytest.mark.parametrize("victim", ["the parameter", "the gradient", "exp_avg"])
def test_freed_storage(victim, offset, each_reader):
    optimizer = prepared("AdamW").ours
    first, _, param = params_of(optimizer)
    tensors = {"the parameter": param, "the gradient": param.grad} | optimizer.state[param]
    tensors[victim].data = torch.ones(95)[offset:][:90].view(9, 10)
    before = snapshot(optimizer)[0][0]
    tensors[victim].untyped_storage().resize_(0)
    try:
        with pytest.raises(RuntimeError, match=f"the storage of {victim} has been freed"):
            optimizer.step()
    finally:
        tensors[victim].untyped_storage().resize_(95 * 4)  # Printing a freed tensor may crash.
    assert_same(first.detach(), before)
