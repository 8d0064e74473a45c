"""Each mode through each way of saving. two_ranks.py has the sharded ones."""

import copy
import itertools
import runpy
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from optim_support import (
    ALL_OPTIONS,
    EVERY_MODE,
    assert_same,
    exact,
    make,
    params_of,
    snapshot,
    through_a_file,
    train,
    transfer,
    weights,
    with_gradient,
)
from support import python
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.testing import assert_close

from opsnn.optim import SGD, AdamW

DATA = Path(__file__).with_name("data")
SAMPLES = runpy.run_path(str(DATA / "make_sample.py"))
pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")
each_mode = pytest.mark.parametrize("mode", EVERY_MODE)


def make_model():
    torch.manual_seed(0)
    dtypes = (torch.bfloat16, torch.float16, torch.float32)
    return nn.ParameterList(p for dtype in dtypes for p in weights(4100, 7, dtype=dtype))


@each_mode
@pytest.mark.parametrize("name", ["AdamW", "SGD"])
@pytest.mark.parametrize("route", ["distributed", "flattened", "full"])
def test_resumes_bit_for_bit(route, name, mode, tmp_path):
    options = StateDictOptions(route == "full", flatten_optimizer_state_dict=route == "flattened")
    model = make_model()
    original = train(make(name, model.parameters(), **EVERY_MODE[mode]))
    twin = copy.deepcopy(model)
    resumed = make(name, twin.parameters(), **EVERY_MODE[mode])
    if route == "full":
        saved = get_optimizer_state_dict(model, original, options=options)
        set_optimizer_state_dict(twin, resumed, copy.deepcopy(saved), options=options)
    else:
        transfer(tmp_path, model, original, twin, resumed, options)
    assert_same(snapshot(train(resumed)), snapshot(train(original)))


@each_mode
@pytest.mark.parametrize("module", ["torch", "opsnn"])
def test_a_default_optimizer_reads_the_values_of_a_distributed_checkpoint(module, mode, tmp_path):
    model = make_model()
    writer = train(AdamW(model.parameters(), **EVERY_MODE[mode]))
    twin = copy.deepcopy(model).double()
    reader = (torch.optim.AdamW if module == "torch" else AdamW)(twin.parameters())
    transfer(tmp_path, model, writer, twin, reader)
    for param, copied in zip(model, twin, strict=True):
        for key in ("exp_avg", "exp_avg_sq"):
            assert_same(reader.state[copied][key], exact(writer, param)[key])


@each_mode
@pytest.mark.parametrize("name", [name for name in ALL_OPTIONS if name != "ASGD"])
def test_through_torch_and_back(name, mode):
    params = weights(4100, dtype=torch.bfloat16) + weights(4100)
    ours = train(make(name, params, **EVERY_MODE[mode]))
    theirs = ours._torch_class(params, **ALL_OPTIONS[name])
    theirs.load_state_dict(through_a_file(ours))
    for param, key in itertools.product(params, ours._slots.keys):
        if key in ours.state[param]:
            assert_same(theirs.state[param][key], exact(ours, param)[key].to(param.dtype))

    ours.load_state_dict(through_a_file(train(theirs, 1)))
    for param, key in itertools.product(params, ours._slots.keys):
        if key in ours.state[param]:
            expected = theirs.state[param][key].double()
            assert_close(exact(ours, param)[key], expected, rtol=2**-4, atol=1e-4)
    assert train(ours, 1).last_step.native == 2


@pytest.mark.parametrize("route", ["file", "distributed"])
@pytest.mark.parametrize("name", ["plain", "format_1", "format_2"])
def test_a_saved_sample_takes_the_steps_that_it_took(name, route, tmp_path):
    sample = torch.load(DATA / f"{name}.pt")
    if route == "file":
        optimizer = AdamW([{"params": [weight]} for weight in sample["weights"]])
        optimizer.load_state_dict(sample["optimizer"])
    else:
        dcp.save(sample["optimizer"], checkpoint_id=tmp_path)
        optimizer = SAMPLES["make_optimizer"](name)
        SAMPLES["steps"](optimizer, [9])
        torch._foreach_copy_(params_of(optimizer), sample["weights"])
        state = optimizer.state_dict()
        dcp.load(state, checkpoint_id=tmp_path)
        optimizer.load_state_dict(state)

    for number, param in enumerate(params_of(optimizer)):
        for key, value in sample["optimizer"]["state"][number].items():
            if name != "format_2" or optimizer.state[param][key].dtype is not torch.uint8:
                assert_same(optimizer.state[param][key].double(), value.double())
    later = SAMPLES["steps"](optimizer, range(3, 6))
    for got, want in zip(later, sample["weights_later"], strict=True):
        if name == "plain":  # Its three steps were rounded to nearest, and now are at random.
            assert_close(got, want, rtol=3 * torch.finfo(got.dtype).eps, atol=2e-4)
        else:
            # An instruction set without fused multiply-add may round the odd element otherwise.
            assert (got != want).float().mean() <= 0.01
            assert_close(got, want, rtol=2**-7, atol=1e-3)


def test_a_default_optimizer_refuses_the_codes_of_format_1(tmp_path):
    sample = torch.load(DATA / "format_1.pt")
    dcp.save(sample["optimizer"], checkpoint_id=tmp_path)
    optimizer = train(AdamW([{"params": [weight]} for weight in sample["weights"]]))
    before, state = snapshot(optimizer), copy.deepcopy(optimizer.state_dict())
    dcp.load(state, checkpoint_id=tmp_path)
    with pytest.raises(ValueError, match=r"parameter 1: .*made with state_dtype=torch.uint8"):
        optimizer.load_state_dict(state)
    assert_same(snapshot(optimizer), before)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("block_offsets"), "'block_offsets' beside 8-bit state"),
        (lambda s: s.update(block_offsets=s["block_offsets"].repeat(2, 1)), r"shape \[3, 17\]"),
        (lambda s: s.update(block_offsets=s["block_offsets"].float()), "expected torch.int16"),
    ],
)
def test_codes_without_their_offsets_are_refused(spoil, message):
    optimizer, saved = SAMPLES["make_optimizer"]("format_1"), torch.load(DATA / "format_1.pt")
    spoil(saved["optimizer"]["state"][1])
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved["optimizer"])
    assert not optimizer.state


@pytest.mark.parametrize(
    "gradient", [[126] * 4096, [254] * 4096, [126] * 64 + [1] * 128 + [0] * 3904]
)
def test_whole_numbers_are_not_taken_for_codes(gradient):
    optimizer = SGD([with_gradient(torch.zeros(4096), gradient)], momentum=0.9)
    optimizer.step()
    optimizer.load_state_dict(through_a_file(optimizer))
    assert snapshot(optimizer)[1][0]["momentum_buffer"].tolist() == gradient


def test_codes_of_format_1_that_torch_has_stepped_on_are_refused():
    optimizer = SAMPLES["make_optimizer"]("format_1")
    theirs = torch.optim.AdamW([{"params": [param]} for param in params_of(optimizer)])
    theirs.load_state_dict(torch.load(DATA / "format_1.pt")["optimizer"])
    with pytest.raises(ValueError, match=r"'block_offsets' of parameter 1: expected torch\.int16"):
        optimizer.load_state_dict(through_a_file(train(theirs)))
    assert not optimizer.state


def test_fsdp2_checkpoints_and_zero_on_two_ranks(tmp_path):
    python(Path(__file__).with_name("two_ranks.py"), tmp_path, timeout=300)
