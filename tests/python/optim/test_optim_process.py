"""Threads, forks, memory and settings."""

import json
import re
import threading
from pathlib import Path

import pytest
import torch
from optim_support import with_gradient
from support import searching

from opsnn import _native, _runtime
from opsnn.optim import SGD, AdamW

LARGE_STEP = """
import os, signal, torch
from opsnn.optim import SGD

torch.set_num_threads(1)
param = torch.zeros(1_000_000)
param.grad = torch.ones(1_000_000)
optimizer = SGD([param], lr=1)

def step(expected):
    optimizer.step()
    assert optimizer.last_step.native == 1
    assert (param.numpy() == expected).all()

def thread_count():
    return len(os.listdir("/proc/self/task"))
"""


def test_threads_follow_torch_share_its_pool_and_survive_a_fork(fresh_python):
    code = """
before = thread_count()
step(-1)
assert thread_count() == before

torch.set_num_threads(3)
param.grad.mul_(1)
with_torchs_pool = thread_count()
step(-2)
assert thread_count() == with_torchs_pool > before

if (child := os.fork()) == 0:
    signal.alarm(60)
    step(-3)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
step(-3)

for _ in torch.utils.data.DataLoader(range(1), num_workers=1, multiprocessing_context="fork"):
    step(-4)
"""
    fresh_python(LARGE_STEP + code, OPSNN_NUM_THREADS="", OPSNN_DEVICE="cpu")


def test_new_state_is_cleared_as_one_list_on_the_threads_of_the_step(fresh_python, tmp_path):
    """ops/test_scaling.py shows that the two operators share a list out alike, and the test
    `threads` that each part keeps its thread."""
    trace = tmp_path / "trace.json"
    code = "optimizer = SGD([param], lr=1, momentum=0.9); step(-1)"
    fresh_python(LARGE_STEP + code, OPSNN_NUM_THREADS="3", OPSNN_TRACE=str(trace))
    kernels = [event for event in json.loads(trace.read_text()) if event.get("cat") == "kernel"]
    assert sorted(event["name"] for event in kernels) == 3 * ["ForeachZeroInplace"] + 3 * [
        "SgdStep"
    ]


def test_torchs_default_count_is_cut_to_the_affinity_mask(fresh_python, monkeypatch):
    code = """
torch.set_num_threads(os.cpu_count())
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
before = thread_count()
step(-1)
assert thread_count() == before
torch.set_num_threads(os.cpu_count() + 1)
step(-2)
assert thread_count() > before
"""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    fresh_python(LARGE_STEP + code, OPSNN_NUM_THREADS="", OPSNN_DEVICE="cpu")


def test_a_step_is_planned_again_only_after_a_change(fresh_python, tmp_path):
    trace = tmp_path / "trace.json"
    code = """
step(-1); step(-2)
optimizer.param_groups[0]["lr"] = 2
step(-4); step(-6)
param.grad = -param.grad
step(-4); step(-2)
optimizer.param_groups[0]["maximize"] = True
step(-4); step(-6)
torch.set_num_threads(3)
step(-8); step(-10)
"""
    fresh_python(LARGE_STEP + code, OPSNN_NUM_THREADS="", OPSNN_TRACE=str(trace))
    phases = [event.get("cat") for event in json.loads(trace.read_text())]
    assert (phases.count("phase 1"), phases.count("phase 2")) == (5, 10)


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="has none")
def test_large_state_asks_for_huge_pages():
    param = with_gradient(torch.zeros(2 << 20), torch.ones(2 << 20))
    optimizer = AdamW([param])
    optimizer.step()
    middle = optimizer.state[param]["exp_avg"][1 << 20].data_ptr()
    maps = Path("/proc/self/smaps").read_text()
    for begin, end, flags in re.findall(r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", maps, re.M | re.S):
        if int(begin, 16) <= middle < int(end, 16):
            assert "hg" in flags.split()
            return
    pytest.fail("the state is in no mapping")


def test_opsnn_num_threads_wins(fresh_python):
    code = """
before = thread_count()
step(-1)
print(thread_count() - before)
"""
    assert fresh_python(LARGE_STEP + code, OPSNN_NUM_THREADS="5", OPSNN_DEVICE="cpu") == "4"


@pytest.mark.parametrize("device", ["simm", "sim:absent"])
def test_a_bad_setting_raises(device, fresh_python):
    code = """
try:
    optimizer.step()
except ValueError as error:
    print(error)
assert not param.any()
"""
    assert "OPSNN_DEVICE" in fresh_python(LARGE_STEP + code, OPSNN_DEVICE=device)


def test_a_step_keeps_the_callers_thread_setting():
    _native.set_num_threads(7)
    try:
        AdamW([with_gradient([1], [1])]).step()
        assert _runtime.describe()["threads"] == 7
    finally:
        _native.set_num_threads(0)


def test_the_gil_is_released():
    # Another thread can see a step half done only if it runs during one.
    param = with_gradient(torch.zeros(4_000_000), torch.ones(4_000_000))
    optimizer, values = SGD([param], lr=1), param.detach().numpy()
    seen, finished = threading.Event(), threading.Event()

    def watch():
        while not finished.is_set():
            first, last = values[:: len(values) - 1].tolist()
            if first != last:
                seen.set()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for _ in range(1000):
            optimizer.step()
            if seen.is_set():
                break
    finally:
        finished.set()
        watcher.join()
    assert seen.is_set()


def test_a_step_allocates_no_tensor():
    optimizer = AdamW([with_gradient(torch.zeros(100), torch.ones(100))], maximize=True)
    allocated = []
    for _ in range(2):
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            optimizer.step()
        allocated.append(sum(max(e.self_cpu_memory_usage, 0) for e in profile.function_events))
    assert allocated[0] >= 800 and allocated[1] == 0


def test_a_deferred_device_has_finished_when_the_step_returns(fresh_python):
    code = """
from optim_support import FULL_OPTIONS, Pair
for name in FULL_OPTIONS:
    Pair(name).step(3)
"""
    fresh_python(code, OPSNN_DEVICE="sim", **searching(Path(__file__).parent))
