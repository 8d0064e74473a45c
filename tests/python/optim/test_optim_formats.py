"""Checkpoints of the state that is ours."""

import copy

import pytest
import torch
from optim_support import (
    ALL_OPTIONS,
    MODES,
    assert_same,
    each_class_and_mode,
    exact,
    make,
    params_of,
    snapshot,
    through_a_file,
    train,
    weights,
)
from torch.testing import assert_close

from opsnn.optim import AdamW


def parameters():
    torch.manual_seed(0)
    return weights((4100,), (7,), (1,) * 8 + (4100,), dtype=torch.bfloat16) + weights((4100,))


@each_class_and_mode
def test_resumes_bit_for_bit(name, mode):
    original = train(make(name, parameters(), **MODES[mode]))
    twins = [copy.deepcopy(original)]
    clipping = {"max_grad_norm": MODES[mode].get("max_grad_norm")}
    for options in (MODES[mode], clipping):  # The checkpoint brings its precision along.
        twins.append(make(name, copy.deepcopy(params_of(original)), **options))
        twins[-1].load_state_dict(through_a_file(original))
    expected = snapshot(train(original))
    assert original.param_groups[0]["opsnn_format"] == 2
    for twin in twins:
        assert_same(snapshot(train(twin)), expected)


@each_class_and_mode
def test_a_plain_checkpoint_loads_into_any_mode(name, mode):
    ours = make(name, parameters(), **MODES[mode])
    theirs = train(ours._torch_class(params_of(ours), **ALL_OPTIONS[name]))
    ours.load_state_dict(through_a_file(theirs))
    for param in params_of(ours):
        assert_close(exact(ours, param), exact(theirs, param), rtol=2**-4, atol=1e-4)
    assert train(ours, 1).last_step.native == 3
    fresh = train(make(name, parameters(), **MODES[mode]), 1)
    kinds = [[{k: v.dtype for k, v in s.items()} for s in snapshot(o)[1]] for o in (ours, fresh)]
    assert kinds[0] == kinds[1]


@pytest.mark.parametrize("writer", MODES)
@pytest.mark.parametrize("reader", MODES)
def test_one_mode_loads_anothers(writer, reader):
    source = train(AdamW(parameters(), **MODES[writer]))
    target = AdamW(params_of(source), **MODES[reader])
    target.load_state_dict(through_a_file(source))
    for param in params_of(source):
        assert_close(exact(target, param), exact(source, param), rtol=2**-4, atol=1e-4)
    assert train(target, 1).last_step.native == 3


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda group, _: group.update(opsnn_format=3), "format 1 to 2, given 3"),
        (lambda group, _: group.update(rounding="sideways"), "rounding: expected"),
        (lambda _, state: state.update(master=torch.ones(9)), r"'master' of parameter 2: .*\[9\]"),
        (lambda _, state: state.update(exp_avg=state["exp_avg"][..., 1:]), "'exp_avg' of param"),
        (lambda _, state: state.update(step=torch.ones(2)), "expected one number"),
        (lambda _, state: state.update(step=torch.tensor(-1.0)), "expected a count, given -1"),
        (lambda _, state: state.update(exp_avg=0.0), "expected a tensor, given float"),
        (lambda _, state: state.pop("exp_avg_sq"), "'exp_avg_sq' of parameter 2: expected an"),
        (lambda group, _: group.update(eps=None), "group 0: expected numbers"),
        (lambda group, _: group.pop("betas"), "group 0: expected the option 'betas'"),
    ],
)
def test_a_bad_checkpoint_changes_nothing(spoil, message):
    optimizer = train(AdamW(parameters(), **MODES["everything"]))
    saved = through_a_file(optimizer)
    saved["param_groups"][0]["lr"] = 0.5
    spoil(saved["param_groups"][0], saved["state"][2])
    before = snapshot(train(optimizer))
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert_same(snapshot(optimizer), before)
    assert optimizer.param_groups[0]["lr"] == 1e-3
