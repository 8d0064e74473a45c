"""What else may happen to the tensors or the process around a step."""

import faulthandler
import signal

import pytest
import torch
from optim_support import ALL_OPTIONS, MODES, assert_same, make, params_of, snapshot, train, weights

from opsnn.optim import AdamW, _plan


@pytest.mark.parametrize("options", [{}, MODES["everything"]], ids=["default", "everything"])
@pytest.mark.parametrize("missing_bytes", [1, 2000])
def test_a_shrunk_storage_is_refused(options, missing_bytes, each_reader):
    optimizer = train(AdamW(weights(3, 4100, dtype=torch.bfloat16), **options))
    _, param = params_of(optimizer)
    param.data = torch.ones(4200, dtype=torch.bfloat16)[100:]
    before = snapshot(optimizer)
    for tensor in (param, param.grad, *optimizer.state[param].values()):
        storage = tensor.untyped_storage()
        whole = storage.clone()
        storage.resize_(max(storage.nbytes() - missing_bytes, 1))
        try:
            with pytest.raises(RuntimeError, match="has been freed or shrunk"):
                optimizer.step()
        finally:
            storage.resize_(whole.nbytes()).copy_(whole)  # Printing it may crash otherwise.
        assert_same(snapshot(optimizer), before)


def test_tensors_may_be_given_other_data_during_a_step(fresh_python):
    """Storages this large go back to the system when they are freed, so a stray write crashes."""
    code = """
import threading, torch
from opsnn.optim import AdamW

param = torch.zeros(10_000_000)
param.grad = torch.ones_like(param)
optimizer = AdamW([param], max_grad_norm=1.0)
optimizer.step()
done = threading.Event()

def replace():
    while not done.is_set():
        for tensor in (param, param.grad, optimizer.state[param]["exp_avg"]):
            tensor.data = torch.empty_like(param)

thread = threading.Thread(target=replace)
thread.start()
try:
    for _ in range(10):
        optimizer.step()
finally:
    done.set()
    thread.join()
print(int(optimizer.state[param]["step"]))
"""
    assert fresh_python(code) == "11"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("earlier_steps", [0, 1])
def test_a_signal_waits_for_the_whole_step(number, earlier_steps, monkeypatch, request):
    def make_optimizer():
        torch.manual_seed(0)
        groups = [{"params": weights(3, (1,) * 9)}, {"params": weights(4)}]
        return train(AdamW(groups), earlier_steps)

    expected, optimizer = snapshot(train(make_optimizer(), 1)), make_optimizer()
    before = signal.signal(number, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(number, before))
    run = _plan.GroupPlan.run
    monkeypatch.setattr(_plan.GroupPlan, "run", lambda p: (run(p), signal.raise_signal(number)))
    with pytest.raises(KeyboardInterrupt):
        train(optimizer, 1)
    assert_same(snapshot(optimizer), expected)
    assert signal.getsignal(number) is signal.default_int_handler


@pytest.mark.parametrize("options", [{}, MODES["master"], MODES["kahan"]])
@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_backward_through_overwritten_state_raises(name, options):
    optimizer = train(make(name, weights(5, dtype=torch.bfloat16), **options))
    (state,) = optimizer.state.values()
    losses = [(torch.ones_like(value).requires_grad_() * value).sum() for value in state.values()]
    train(optimizer, 1)
    for loss in losses:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_a_step_leaves_a_native_signal_handler_in_place(tmp_path, request):
    received = []
    before = signal.signal(signal.SIGUSR1, lambda number, _: received.append(number))
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, before))
    with (tmp_path / "traceback").open("w") as file:
        faulthandler.register(signal.SIGUSR1, file, chain=True)
        train(AdamW(weights(3)))
        signal.raise_signal(signal.SIGUSR1)
        faulthandler.unregister(signal.SIGUSR1)
    assert received == [signal.SIGUSR1] and __file__ in (tmp_path / "traceback").read_text()
