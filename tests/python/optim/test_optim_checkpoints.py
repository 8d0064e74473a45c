"""Checkpoints: both ways between opsnn and torch.optim, and of the state that is ours."""

import copy

import pytest
import torch
from optim_support import (
    ALL_OPTIONS,
    FULL_OPTIONS,
    MODES,
    Pair,
    assert_same,
    each_class,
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

import opsnn.optim
from opsnn.optim import AdamW


@each_class
def test_each_resumes_from_the_others_checkpoint(name):
    pair = Pair(name)
    pair.step(2)
    ours, theirs = map(through_a_file, pair)
    assert ours["param_groups"] == theirs["param_groups"]
    for index, state in ours["state"].items():
        assert state.keys() == theirs["state"][index].keys()
        assert all(value.untyped_storage().nbytes() == value.nbytes for value in state.values())

    pair.ours = getattr(opsnn.optim, name)(params_of(pair.ours))
    pair.theirs = getattr(torch.optim, name)(params_of(pair.theirs))
    pair.ours.load_state_dict(theirs)
    pair.theirs.load_state_dict(ours)
    pair.step(2)


def test_adamw_state_keeps_its_decay_in_adam():
    pair = Pair("AdamW", weight_decay=0.5, lr=0.1)
    if "decoupled_weight_decay" not in pair.theirs.defaults:
        pytest.skip("this torch's Adam cannot decouple its decay")
    pair.step()
    saved = through_a_file(pair.ours)
    pair.ours = opsnn.optim.Adam(params_of(pair.ours))
    pair.ours.load_state_dict(saved)
    pair.step()


@pytest.mark.parametrize(
    "count", [7, 7.0, torch.tensor(7), torch.tensor(7.0).double(), torch.tensor([7.0])]
)
def test_reads_other_kinds_of_step_count(count):
    pair = Pair("AdamW", lambda: weights(5))
    pair.step()
    for optimizer in pair:
        saved = through_a_file(optimizer)
        saved["state"][0]["step"] = copy.deepcopy(count)
        optimizer.load_state_dict(saved)
    pair.step(2)


def test_the_step_count_follows_a_float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        Pair("AdamW").step(2)
    finally:
        torch.set_default_dtype(torch.float32)


def test_old_sgd_checkpoints_hold_none_for_a_buffer():
    pair = Pair("SGD")
    for optimizer in pair:
        saved = optimizer.state_dict() | {"state": {0: {"momentum_buffer": None}}}
        optimizer.load_state_dict(saved)
    pair.step(2)


def test_resuming_into_another_memory_format():
    pair = Pair("AdamW", lambda: weights((4, 3, 5, 5)))
    pair.step()
    for optimizer in pair:
        (param,) = params_of(optimizer)
        param.data = param.data.contiguous(memory_format=torch.channels_last)
        optimizer.load_state_dict(through_a_file(optimizer))
    pair.step(2)


def test_a_live_state_dict_stays_shared():
    source = train(opsnn.optim.AdamW(weights(5)))
    borrower = opsnn.optim.AdamW(weights(5))
    borrower.load_state_dict(source.state_dict())
    train(borrower, 1)
    assert_same(snapshot(source)[1], snapshot(borrower)[1])
    assert snapshot(source)[1][0]["step"] == 3


def bf16_optimizer(module, name="AdamW", **options):
    return getattr(module, name)(weights(67, dtype=torch.bfloat16), **FULL_OPTIONS[name], **options)


@each_class
@pytest.mark.parametrize("state_dtype", [None, torch.float32])
def test_fp32_state_resumes_bit_for_bit(name, state_dtype):
    original = train(bf16_optimizer(opsnn.optim, name, state_dtype=torch.float32))
    copied = copy.deepcopy(original)
    resumed = bf16_optimizer(opsnn.optim, name, state_dtype=state_dtype)
    params_of(resumed)[0].data.copy_(params_of(original)[0])
    resumed.load_state_dict(through_a_file(original))
    expected = snapshot(train(original))
    assert {value.dtype for value in expected[1][0].values()} == {torch.float32}
    assert_same(snapshot(train(resumed)), expected)
    assert_same(snapshot(train(copied)), expected)


@pytest.mark.filterwarnings("error:.*casts.*state")
@pytest.mark.parametrize("options", [{}, {"master_weights": True}])
@pytest.mark.parametrize("name", ["NAdam", "ASGD"])
def test_loading_warns_of_no_cast_where_state_keeps_its_dtype(name, options):
    saved, resumed = (
        getattr(opsnn.optim, name)(weights(5, dtype=torch.bfloat16), **options) for _ in range(2)
    )
    resumed.load_state_dict(through_a_file(train(saved)))
    assert_same(snapshot(resumed)[1], snapshot(saved)[1])


def test_fp32_state_is_exchanged_with_torch():
    theirs = train(bf16_optimizer(torch.optim))
    ours = bf16_optimizer(opsnn.optim, state_dtype=torch.float32)
    seen = []
    ours.register_load_state_dict_pre_hook(lambda _, wrapped: wrapped["optimizer"])
    ours.register_load_state_dict_post_hook(lambda _: seen.append(snapshot(ours)[1][0]))
    ours.load_state_dict({"optimizer": through_a_file(theirs)})
    assert_same(seen, [{key: value.float() for key, value in snapshot(theirs)[1][0].items()}])
    assert ours.param_groups[0]["state_dtype"] == torch.float32

    theirs.load_state_dict(through_a_file(train(ours)))
    assert snapshot(train(theirs))[1][0]["step"] == 6


def test_a_checkpoint_with_an_unknown_state_dtype_changes_nothing():
    optimizer = train(bf16_optimizer(opsnn.optim))
    saved = through_a_file(optimizer)
    saved["param_groups"][0]["state_dtype"] = torch.int8
    before = snapshot(train(optimizer))
    with pytest.raises(ValueError, match="state_dtype"):
        optimizer.load_state_dict(saved)
    assert_same(snapshot(optimizer), before)


# These keep the same state and options, so each can go on from another's checkpoint.
ADAMS = {"Adam", "AdamW", "RAdam", "LAMB"}


@pytest.mark.parametrize("reader", ALL_OPTIONS)
def test_the_checkpoint_of_another_class_or_shape_is_refused(reader):
    others = [name for name in ALL_OPTIONS if name != reader and not {name, reader} <= ADAMS]
    writers = [*(make(name, weights(5)) for name in others), make(reader, weights((5, 1)))]
    saved = [through_a_file(train(writer)) for writer in writers]
    optimizer = train(make(reader, weights(5)))
    twin = copy.deepcopy(optimizer)
    for checkpoint in saved:
        with pytest.raises(ValueError, match=f"{reader}.load_state_dict: "):
            optimizer.load_state_dict(checkpoint)
    assert_same(snapshot(train(optimizer)), snapshot(train(twin)))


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
