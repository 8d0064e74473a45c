"""What takes a process of its own: loading, the chip, several devices, settings, and the exit."""

import importlib.util
import re

import pytest
import torch
import torch_npu

needs_opsnn = pytest.mark.skipif(
    not importlib.util.find_spec("opsnn"), reason="this environment has only opsnn's libraries"
)

SEVERAL_DEVICES = """
    import torch

    assert torch.npu.device_count() == 3 and torch.npu.can_device_access_peer(0, 2)
    x = torch.arange(6.0).reshape(2, 3)
    torch.npu.set_device(2)
    last = x.npu()
    middle = last.T.contiguous().to("npu:1", non_blocking=True)
    assert (last.device.index, middle.device.index, torch.npu.current_device()) == (2, 1, 2)
    assert [torch.npu.memory_allocated(i) > 0 for i in range(3)] == [False, True, True]
    assert torch.npu.current_stream(1).npu_stream != torch.npu.current_stream(2).npu_stream

    weight = torch.ones(2, device="npu:0", requires_grad=True)
    with torch.npu.device(1):
        (middle @ weight.abs().to("npu:1")).to("npu:2").backward(torch.ones(3, device="npu:2"))
    torch.npu.synchronize(1)
    assert weight.grad.device.index == 0 and weight.grad.tolist() == [3, 12]
    try:
        torch.npu.set_device(3)
    except RuntimeError as error:
        assert "OPSNN_DEVICE_COUNT" in str(error), error
    else:
        raise AssertionError("there is no fourth device")
"""

EXPANDABLE_SEGMENTS = """
    torch.npu.set_device(0)
    reserved = torch.npu.memory_reserved()
    blocks = [torch.full((15 << 20,), k, dtype=torch.uint8, device="npu") for k in range(5)]
    assert all(segment["is_expandable"] for segment in torch.npu.memory_snapshot())
    peak = torch.npu.memory_reserved()
    del blocks[1:4]
    torch.npu.empty_cache()
    assert reserved < torch.npu.memory_reserved() < peak
    blocks.append(torch.full((70 << 20,), 9, dtype=torch.uint8, device="npu"))
    assert [(b.min().item(), b.max().item()) for b in blocks] == [(0, 0), (4, 4), (9, 9)]
    try:
        torch.empty(1 << 41, dtype=torch.uint8, device="npu")
    except torch.OutOfMemoryError:
        pass
    else:
        raise AssertionError("no machine has that much")
"""


def test_several_devices_and_expandable_segments_draw_no_warning(run_program):
    # One process for all of it, since starting one takes seconds.
    done = run_program(
        SEVERAL_DEVICES + EXPANDABLE_SEGMENTS + "    print(torch.npu.get_device_name(), end='')",
        OPSNN_SOC=None,
        OPSNN_DEVICE_COUNT=3,
        PYTORCH_NPU_ALLOC_CONF="expandable_segments:True",
    )
    assert done.stdout == "Ascend950"
    assert [line for line in done.stderr.splitlines() if line and "out of memory" not in line] == []


def boxes():
    return torch.ones(2, 4, device="npu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: torch_npu.npu_dynamic_mx_quant(torch.ones(2, 64).half().npu()), "DynamicMxQuant"),
        # As a 910B, the client turns to the older interface for these two.
        (lambda: torch_npu.npu_ciou(boxes().T, boxes().T), "CIoU"),
        (lambda: torch_npu.npu_sign_bits_pack(boxes().flatten(), 1), "sign_?bits_?pack"),
    ],
)
def test_an_operator_that_we_lack_is_named_and_work_goes_on(call, name):
    with pytest.raises(RuntimeError, match=f"(?i){name}"):
        call()
    assert boxes().sum().item() == 8


def test_a_refusal_is_shown_and_work_goes_on():
    index = torch.tensor([1], device="npu")
    picked = boxes().requires_grad_().index_select(0, index)
    index.data.fill_(9)
    refusal = re.escape("index: expected values of at least 0 and below 2, given 9")
    with pytest.raises(RuntimeError, match=refusal):
        boxes().index_select(0, index)
    with pytest.raises(RuntimeError, match=refusal):  # On autograd's thread.
        picked.sum().backward()
    assert boxes().sum().item() == 8


def test_a_runtime_function_that_we_lack_is_named():
    with pytest.raises(RuntimeError, match="aclrtGetDeviceUtilizationRate"):
        torch.npu.utilization()


@pytest.mark.slow
def test_a_bad_device_count_is_reported(run_program):
    program = "import torch; torch.ones(1, device='npu')"
    done = run_program(program, check=False, OPSNN_DEVICE_COUNT="many")
    assert done.returncode == 1
    assert re.search('OPSNN_DEVICE_COUNT: expected .* given "many"', done.stderr)


@pytest.mark.slow
def test_a_program_for_cuda_is_transferred(run_program):
    program = """
        import torch
        from torch_npu.contrib import transfer_to_npu

        layer = torch.nn.Linear(4, 2).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            y = layer(torch.ones(3, 4, device="cuda"))
        y.sum().backward()
        torch.cuda.synchronize()
        print(y.device, y.dtype, layer.bias.grad.tolist())
    """
    assert run_program(program).stdout == "npu:0 torch.bfloat16 [3.0, 3.0]\n"


@pytest.mark.slow
def test_the_exit_is_clean_with_everything_alive(run_program):
    program = """
        import sys, torch

        x, event, graph = torch.ones(3, device="npu"), torch.npu.Event(), torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            y = x + 1
        graph.replay()
        event.record(torch.npu.Stream())
        pinned = y.to("cpu", non_blocking=True)
        sys.exit(7)
    """
    done = run_program(program, check=False, OPSNN_SOC=None)
    assert (done.returncode, done.stderr) == (7, "")


@pytest.mark.slow
@needs_opsnn
@pytest.mark.parametrize("imports", ["opsnn.ops, torch", "torch, opsnn.ops"])
def test_the_package_and_torch_npu_share_one_library(run_program, imports):
    program = f"""
        import {imports}

        assert torch.ones(2, device="npu").neg().tolist() == opsnn.ops.Neg(torch.ones(2)).tolist()
        code = [line for line in open("/proc/self/maps") if " r-xp " in line]
        print(sum(line.endswith("/libopsnn.so\\n") for line in code))
    """
    assert run_program(program).stdout == "1\n"


@pytest.mark.slow
@needs_opsnn
@pytest.mark.parametrize("words", [["env"], ["check", "Neg"]])
def test_the_command_works_before_the_libraries_are_on_the_path(run_program, words):
    program = "import sys, opsnn.cli; sys.exit(opsnn.cli.main())"
    assert not run_program(program, *words, LD_LIBRARY_PATH=None, ASCEND_HOME_PATH=None).stderr
