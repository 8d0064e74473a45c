"""The runtime as torch_npu uses it: memory, streams, events, seeds and mixed precision."""

import copy
import io
import threading
import time

import pytest
import torch
from torch import nn
from torch.testing import assert_close

MIB = 1 << 20


def perceptron():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))


def losses_of(model, device, steps=4):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    x, labels = torch.linspace(-2, 2, 256).reshape(32, 8).sin(), torch.arange(32) % 4
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_a_perceptron_trains_to_the_cpus_losses():
    model = perceptron()
    ours = losses_of(copy.deepcopy(model).npu(), "npu")
    assert ours == pytest.approx(losses_of(model, "cpu"), rel=1e-5)


def test_the_device_describes_the_host(soc):
    properties = torch.npu.get_device_properties(0)
    free, total = torch.npu.mem_get_info()
    assert properties.name == soc and soc.startswith(("Ascend950", "Ascend910B"))
    assert 0 < free <= total == properties.total_memory
    assert properties.cube_core_num == properties.vector_core_num >= 1
    assert torch.npu.is_available() and torch.npu.is_bf16_supported()
    assert torch.accelerator.current_accelerator().type == "npu"


def test_the_allocator_counts_caches_and_releases():
    torch.npu.empty_cache()
    torch.npu.reset_peak_memory_stats()
    allocated, reserved = torch.npu.memory_allocated(), torch.npu.memory_reserved()
    x = torch.ones(64 * MIB, dtype=torch.uint8, device="npu")
    assert 64 * MIB <= torch.npu.memory_allocated() - allocated <= 66 * MIB
    address = x.data_ptr()
    del x
    assert torch.npu.memory_allocated() == allocated
    assert torch.npu.max_memory_allocated() >= allocated + 64 * MIB
    assert torch.npu.memory_reserved() > reserved
    assert torch.empty(64 * MIB, dtype=torch.uint8, device="npu").data_ptr() == address
    assert "Allocated memory" in torch.npu.memory_summary()
    assert torch.npu.memory_snapshot()
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == reserved


def test_too_much_memory_is_torchs_own_error():
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 41, dtype=torch.uint8, device="npu")
    assert torch.ones(3, device="npu").sum().item() == 3


def test_streams_and_events_order_work():
    side, done = torch.npu.Stream(), torch.npu.Event()
    x = torch.arange(6.0, device="npu")
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        assert torch.npu.current_stream() == side
        y = x * 2
        x.record_stream(side)
        done.record()
    done.wait()
    assert (y + 1).tolist() == [1, 3, 5, 7, 9, 11]
    done.synchronize()
    side.synchronize()
    assert done.query() and side.query()


def test_events_measure_the_time_between_them():
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    before = time.monotonic()
    start.record()
    time.sleep(0.01)
    end.record()
    end.synchronize()
    assert 10 <= start.elapsed_time(end) <= (time.monotonic() - before) * 1000


def test_pinned_memory_and_copies_that_do_not_block():
    plain = torch.randn(5, 7)
    pinned = plain.pin_memory()
    assert pinned.is_pinned() and not plain.is_pinned()
    there = pinned.to("npu", non_blocking=True)
    back = torch.empty(7, 5, pin_memory=True).copy_(there.T, non_blocking=True)
    again = there.to("cpu", non_blocking=True)
    torch.npu.synchronize()
    assert torch.equal(back, plain.T) and torch.equal(again, plain)


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_data_loader_has_workers(start):
    data = torch.arange(24.0).reshape(12, 2)
    (data.npu() @ data.npu().T).cpu()
    loader = torch.utils.data.DataLoader(
        data, 4, num_workers=2, pin_memory=True, multiprocessing_context=start, timeout=90
    )
    batches = list(loader)
    assert all(batch.is_pinned() for batch in batches)
    assert torch.equal(torch.cat([b.npu(non_blocking=True) for b in batches]).cpu(), data)


def test_threads_share_the_device():
    results = {}

    def work(k):
        with torch.npu.stream(torch.npu.Stream()):
            x = torch.full((64, 64), float(k), device="npu")
            results[k] = [(x @ x).mean().item() for _ in range(20)]

    threads = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {k: [64.0 * k * k] * 20 for k in range(4)}


DRAWS = {
    "rand": lambda: torch.rand(256, device="npu"),
    "randn": lambda: torch.randn(256, device="npu"),
    "randint": lambda: torch.randint(1000, (256,), device="npu"),
    "randperm": lambda: torch.randperm(256, device="npu"),
    "dropout": lambda: nn.functional.dropout(torch.ones(256, device="npu")),
    "bernoulli": lambda: torch.full((256,), 0.5, device="npu").bernoulli(),
    "multinomial": lambda: torch.ones(256, device="npu").multinomial(64, replacement=True),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_a_seed_or_a_saved_state_repeats_the_values(draw):
    torch.manual_seed(1)
    first = draw()
    state = torch.npu.get_rng_state()
    second = draw()
    assert not torch.equal(first, second)
    torch.npu.set_rng_state(state)
    assert torch.equal(draw(), second)
    torch.npu.manual_seed(1)
    assert torch.equal(draw(), first)
    torch.npu.manual_seed(2)
    assert not torch.equal(draw(), first)


def test_a_generator_leaves_the_default_one_alone():
    state = torch.npu.get_rng_state()
    generators = (torch.Generator("npu").manual_seed(3) for _ in range(2))
    assert torch.equal(*(torch.randn(9, device="npu", generator=g) for g in generators))
    assert torch.equal(torch.npu.get_rng_state(), state)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_narrows_products_and_keeps_wide_gradients(dtype):
    layer, x = nn.Linear(8, 4), torch.randn(5, 8)
    expected = nn.functional.linear(*(t.to(dtype).double() for t in (x, *layer.parameters())))
    with torch.autocast("npu", dtype):
        y = layer.npu()(x.npu())
    y.sum().backward()
    assert_close(y.cpu(), expected.to(dtype))
    assert_close(layer.bias.grad.cpu(), torch.full((4,), 5.0))


@pytest.mark.parametrize("spoil", [torch.inf, torch.nan])
@pytest.mark.parametrize("make", [lambda **k: torch.amp.GradScaler("npu", **k), "own"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_scaler_skips_a_step_that_overflows(make, spoil):
    scaler = (torch.npu.amp.GradScaler if make == "own" else make)(init_scale=8, growth_interval=2)
    weight = torch.zeros(3, device="npu", requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    history = []
    for last in (1, spoil, 1, 1):
        optimizer.zero_grad()
        scaler.scale((weight * torch.tensor([1.0, 1, last]).npu()).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((weight[0].item(), scaler.get_scale()))
    assert history == [(-1, 8), (-1, 4), (-2, 4), (-3, 8)]


@pytest.mark.parametrize("where", [None, "cpu", "npu:0"])
def test_tensors_are_saved_and_loaded(where):
    base = torch.randn(4, 6)
    saved = {"whole": base, "view": base[1:, ::2], "narrow": base.bfloat16(), "sign": base > 0}
    file = io.BytesIO()
    torch.save({name: t.npu() for name, t in saved.items()} | {"view": base.npu()[1:, ::2]}, file)
    file.seek(0)
    for name, tensor in torch.load(file, map_location=where).items():
        assert tensor.device == torch.device(where or "npu:0")
        assert torch.equal(tensor.cpu(), saved[name])


def test_deterministic_algorithms_may_be_asked_for():
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.ones(5, device="npu").sum().item() == 5
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_torch_compile_traces_a_model(backend):
    model = perceptron()
    ours = losses_of(torch.compile(copy.deepcopy(model).npu(), backend=backend), "npu")
    assert ours == pytest.approx(losses_of(model, "cpu"), rel=1e-5)


@pytest.mark.slow
def test_torchs_profiler_sees_the_operators():
    x = torch.ones(4, 4, device="npu")
    with torch.profiler.profile() as profile:
        x @ x
    assert "aten::matmul" in {event.key for event in profile.key_averages()}
