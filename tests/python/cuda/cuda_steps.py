"""opsnn.optim's CUDA path against torch.optim in float64.

`make gpu-check` runs this file on a GPU, and test_cuda_on_host.py runs it on the fake runtime.
"""

import copy
import ctypes
import os

import pytest
import torch

import opsnn.optim
from opsnn.optim import _cuda

FAKE_RUNTIME = os.environ.get("OPSNN_TEST_FAKE_CUDA")
DEVICE = "cpu" if FAKE_RUNTIME else "cuda"
SHAPES = [(2100,), (3, 5), (), (4, 2, 3, 3)]
CASES = [
    ("Adam", {"weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {"lr": 0.01, "maximize": True}),
    ("RMSprop", {"momentum": 0.9, "centered": True}),
    ("Adadelta", {}),
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
    ("Adamax", {}),
]
needs_gpu = pytest.mark.skipif(bool(FAKE_RUNTIME), reason="it needs torch.cuda")
needs_fake = pytest.mark.skipif(
    not FAKE_RUNTIME, reason="it needs a runtime that can be made to fail"
)


class HostMemory(_cuda.Gpus):
    device_type = "cpu"
    dlpack_device_type = 1

    def current_stream(self, device):
        return 0


@pytest.fixture(autouse=True)
def opted_in(monkeypatch):
    monkeypatch.setenv("OPSNN_TORCH_CUDA", "1")
    if FAKE_RUNTIME:
        monkeypatch.setattr(_cuda, "gpus", HostMemory())


def launches():
    return ctypes.CDLL(FAKE_RUNTIME).fakeLaunchCount() if FAKE_RUNTIME else None


class Pair:
    """Our optimizer on the device, and torch's on float64 copies."""

    def __init__(self, name, dtype=torch.float32, **options):
        torch.manual_seed(0)
        self.params = [torch.randn(shape).to(DEVICE, dtype).requires_grad_() for shape in SHAPES]
        self.params[-1].data = self.params[-1].data.contiguous(memory_format=torch.channels_last)
        self.exact = [p.detach().to("cpu", torch.float64).requires_grad_() for p in self.params]
        self.ours = getattr(opsnn.optim, name)(self.params, **options)
        self.theirs = getattr(torch.optim, name)(self.exact, **options)

    def new_gradients(self, scale=1):
        for param, exact in zip(self.params, self.exact, strict=True):
            exact.grad = torch.randn(exact.shape).to(param.dtype).double()
            param.grad = (exact.grad * scale).to(param)

    def step(self):
        before = launches()
        self.ours.step()
        self.theirs.step()
        assert self.ours.last_step == opsnn.optim.StepReport(len(SHAPES))
        assert before is None or launches() > before

    def assert_close(self, tolerance=2e-6):
        for param, exact in zip(self.params, self.exact, strict=True):
            torch.testing.assert_close(param.cpu().double(), exact, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("name", "options"), CASES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 4e-6), (torch.float64, 1e-13)])
def test_steps_match_torch(name, options, dtype, tolerance):
    pair = Pair(name, dtype, **options)
    for _ in range(3):
        pair.new_gradients()
        pair.step()
    pair.assert_close(tolerance)
    assert pair.ours.state[pair.params[0]].keys() == pair.theirs.state[pair.exact[0]].keys()


def test_bf16_weights_are_rounded_once():
    dtype = torch.bfloat16
    pair = Pair("AdamW", dtype, lr=0.25)
    pair.ours = opsnn.optim.AdamW(pair.params, lr=0.25, rounding="nearest")
    pair.new_gradients()
    pair.step()
    for param, exact in zip(pair.params, pair.exact, strict=True):
        half_ulp = torch.finfo(dtype).eps / 2
        torch.testing.assert_close(param.cpu().double(), exact, rtol=half_ulp, atol=1e-6)


@pytest.mark.parametrize(("name", "options"), [CASES[0], CASES[5]])
def test_loss_scale_and_overflow_flag(name, options):
    pair = Pair(name, **options)
    pair.ours.grad_scale = torch.tensor(1024.0, device=DEVICE)
    for overflow in (1.0, 0.0, 1.0, 0.0):
        pair.new_gradients(scale=1024)
        pair.ours.found_inf = torch.tensor(overflow, device=DEVICE)
        pair.ours.step() if overflow else pair.step()
    pair.assert_close()
    assert torch.equal(pair.params[0].grad.cpu().double(), pair.exact[0].grad)


def test_a_checkpoint_continues():
    pair = Pair("Adam")
    for _ in range(2):
        pair.new_gradients()
        pair.step()
        pair.ours.load_state_dict(copy.deepcopy(pair.ours.state_dict()))
    pair.assert_close()
    assert pair.ours.state[pair.params[0]]["step"] == 2


def test_a_bad_count_changes_nothing_and_is_reported_by_the_next_step():
    pair = Pair("Adam")
    pair.new_gradients()
    pair.step()
    pair.ours.state[pair.params[1]]["step"].fill_(-3)
    pair.ours.step()
    pair.assert_close()
    with pytest.raises(ValueError, match=r"stepsRef\[1\].*given -3"):
        pair.ours.step()


@pytest.mark.parametrize(
    ("name", "options", "culprit"),
    [
        ("AdamW", {"rounding": "kahan"}, "rounding"),
        ("AdamW", {"master_weights": True}, "master_weights"),
        ("AdamW", {"state_dtype": torch.uint8}, "state_dtype"),
        ("AdamW", {"max_grad_norm": 1.0}, "max_grad_norm"),
        ("AdamW", {}, "bfloat16"),
        ("NAdam", {"rounding": "nearest"}, "NAdam"),
    ],
)
def test_what_has_no_kernel_is_declined_by_name(name, options, culprit):
    param = torch.ones(5, dtype=torch.bfloat16, device=DEVICE, requires_grad=True)
    param.grad = torch.ones_like(param)
    before = launches()
    with pytest.warns(UserWarning, match=f"{culprit} has no CUDA kernel"):
        getattr(opsnn.optim, name)([param], lr=0.5, **options).step()
    assert launches() == before
    assert (param < 1).all()


@needs_fake
def test_a_runtime_that_cannot_start_leaves_the_step_to_torch(monkeypatch):
    def refuse(*_):
        raise RuntimeError("cuda needs an NVIDIA GPU and its driver")

    monkeypatch.setattr(_cuda._native, "CudaStep", refuse)
    pair = Pair("Adam")
    pair.new_gradients()
    with pytest.warns(UserWarning, match="its driver"):
        pair.ours.step()
    pair.theirs.step()
    pair.assert_close()


@needs_fake
def test_a_failed_launch_leaves_the_next_step_first():
    pair = Pair("SGD", lr=0.1, momentum=0.9, dampening=0.5)
    pair.new_gradients()
    ctypes.CDLL(FAKE_RUNTIME).fakeFailNext(b"cudaLaunchKernel", 35)  # An insufficient driver.
    with pytest.raises(ValueError, match="cudaLaunchKernel"):
        pair.ours.step()
    assert not pair.ours.state
    pair.step()
    pair.assert_close()


def test_the_path_is_off_by_default(monkeypatch):
    monkeypatch.delenv("OPSNN_TORCH_CUDA")
    pair = Pair("Adam")
    pair.new_gradients()
    before = launches()
    pair.ours.step()
    assert launches() == before
    assert FAKE_RUNTIME or len(pair.ours.last_step.fallbacks) == len(SHAPES)


@needs_gpu
def test_a_step_follows_the_current_stream_and_can_be_captured():
    pair = Pair("AdamW")
    pair.new_gradients()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        pair.step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        pair.ours.step()
    for _ in range(3):
        graph.replay()
        pair.theirs.step()
    pair.assert_close()
    assert pair.ours.state[pair.params[0]]["step"] == 4
