"""opsnn.optim's CUDA path against torch.optim in float64.

`make gpu-check` runs this file on a GPU, and test_cuda_on_host.py runs it on the fake runtime.
"""

import copy
import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import opsnn.optim
from opsnn.cli._bench import cuda as bench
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


def test_tensors_that_change_between_steps_are_read_anew():
    pair = Pair("Adam")
    for change in range(4):
        pair.new_gradients()
        pair.step()
        state = pair.ours.state[pair.params[0]]
        stale = [state["exp_avg"], pair.params[1].data]  # Kept, so that no address comes again.
        state["exp_avg"], pair.params[1].data = (each.clone() for each in stale)
        pair.ours.param_groups[0]["lr"] = pair.theirs.param_groups[0]["lr"] = 0.1 / (1 + change)
    pair.assert_close()

    pair.step()
    pair.ours.state[pair.params[2]]["exp_avg_sq"].untyped_storage().resize_(0)
    with pytest.warns(UserWarning, match="not a plain"), pytest.raises(RuntimeError, match="freed"):
        pair.ours.step()
    pair.assert_close()


def test_the_benchmarks_steps_are_native(monkeypatch):
    monkeypatch.setattr(
        bench, "_list", lambda _, dtype: [torch.ones(9, dtype=dtype, device=DEVICE)]
    )
    monkeypatch.setattr(bench, "_race", lambda *_: None)
    for case in bench.benchmarks():
        if case.target:
            case.prepare()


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


def keep_busy():
    """Holds up the current stream for a fifth of a second or more."""
    torch.cuda._sleep(400_000_000)


@needs_gpu
@pytest.mark.parametrize(("name", "options"), CASES)
def test_a_step_takes_its_turn_on_the_stream_and_waits_for_nothing(name, options):
    pair = Pair(name, **options)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        pair.new_gradients()
        for _ in range(2):
            pair.step()
        gradients = [param.grad.clone() for param in pair.params]
        for param in pair.params:
            param.grad.fill_(torch.nan)
        keep_busy()
        for param, gradient in zip(pair.params, gradients, strict=True):
            param.grad.copy_(gradient)
        pair.step()
        assert not side.query()
        pair.assert_close(4e-6)


@needs_gpu
def test_a_thread_that_has_not_used_cuda_can_step():
    pair = Pair("Adam")
    for _ in range(2):
        pair.new_gradients()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(pair.step).result()
    pair.assert_close()


@needs_gpu
@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize(("name", "options"), [("AdamW", {"fused": True}), CASES[5], CASES[2]])
def test_grad_scaler_skips_and_rescales(name, options, captured):
    if captured and name == "RMSprop":
        pytest.skip("without `fused`, GradScaler itself waits for the GPU")
    pair = Pair(name, **options)
    if name == "SGD":
        pair.ours = opsnn.optim.SGD(pair.params, **options, fused=True)
    scaler = torch.amp.GradScaler(init_scale=256, growth_interval=2)
    scaler.scale(torch.ones((), device=DEVICE))

    def step():
        scaler.step(pair.ours)
        scaler.update()

    pair.new_gradients()
    for turn, overflows in enumerate([True, False, False, False, True, False]):
        for param, exact in zip(pair.params, pair.exact, strict=True):
            exact.grad = torch.randn(exact.shape).double()
            param.grad.copy_(exact.grad * scaler.get_scale())
        if overflows:
            pair.params[1].grad[2, 4] = torch.inf
        else:
            pair.theirs.step()
        if captured and turn == 2:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                step()
        graph.replay() if captured and turn >= 2 else step()
        pair.assert_close(4e-6)
    assert scaler.get_scale() == 128
    assert pair.ours.last_step.native == len(SHAPES)


@needs_gpu
@pytest.mark.parametrize("name", ["AdamW", "SGD", "RMSprop", "NAdam", "Lion", "LAMB", "Adafactor"])
@pytest.mark.parametrize(
    ("dtype", "options", "tolerance"),
    [
        (torch.float32, {}, 4e-6),
        (torch.float32, {"max_grad_norm": 0.5, "skip_nonfinite": True}, 4e-6),
        (torch.bfloat16, {"master_weights": True}, 2**-7),
        (torch.bfloat16, {"rounding": "kahan"}, 2**-7),
        # Each of three steps may round either way, with other random bits on each device.
        (torch.bfloat16, {}, 3 * 2**-7),
        (torch.float16, {}, 3 * 2**-10),
    ],
)
def test_the_default_way_agrees_with_the_cpu_kernels(monkeypatch, name, dtype, options, tolerance):
    monkeypatch.delenv("OPSNN_TORCH_CUDA")
    start, *gradients = torch.randn(4, 5000).to(dtype)
    results = []
    for device in ("cpu", DEVICE):
        param = start.to(device, copy=True).requires_grad_()
        optimizer = getattr(opsnn.optim, name)([param], lr=0.01, **options)
        for gradient in gradients:
            param.grad = gradient.to(device, copy=True)
            optimizer.step()
        assert optimizer.last_step.native == (device == "cpu")
        results.append(param.detach().cpu())
    assert not torch.equal(results[1], start)
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance / 8)


@needs_gpu
def test_fsdp2_offloads_the_step_to_the_cpu_kernels(monkeypatch):
    from torch.distributed import fsdp

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    torch.cuda.set_device(0)
    dist = torch.distributed
    dist.init_process_group("cpu:gloo,cuda:nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        model = torch.nn.Linear(40, 30, device=DEVICE, dtype=torch.bfloat16)
        twin = copy.deepcopy(model)
        masters = [param.detach().float().requires_grad_() for param in twin.parameters()]
        fsdp.fully_shard(model, offload_policy=fsdp.CPUOffloadPolicy())
        ours = opsnn.optim.AdamW(model.parameters(), lr=0.01, master_weights=True)
        theirs = torch.optim.AdamW(masters, lr=0.01)
        for x in torch.randn(3, 8, 40, device=DEVICE, dtype=torch.bfloat16):
            for each in (model, twin):
                each.zero_grad()
                each(x).sum().backward()
            for master, param in zip(masters, twin.parameters(), strict=True):
                master.grad = param.grad.float()
            ours.step()
            theirs.step()
            assert ours.last_step == opsnn.optim.StepReport(2)
        for param, master in zip(model.parameters(), masters, strict=True):
            torch.testing.assert_close(ours.state[param]["master"].to_local(), master.cpu())
    finally:
        dist.destroy_process_group()
