"""torch.distributed on the hccl back end. The ranks are processes that run ranks.py."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("ranks.py")
COLLECTIVES = ("reductions", "movements", "messages", "groups", "captured")
TRAINING = ("ddp", "fsdp2", "synchronised_batch_norm")


@pytest.fixture
def run(tmp_path):
    """Runs (command, variables) side by side, and returns each one's status and output."""

    def run(launches):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HCCL_")}
        processes = []
        logs = [tmp_path / f"{number}.log" for number in range(len(launches))]
        try:
            for (command, variables), log in zip(launches, logs, strict=True):
                variables = inherited | {"OMP_NUM_THREADS": 1} | variables
                with log.open("w") as output:
                    processes.append(
                        subprocess.Popen(
                            list(map(str, command)),
                            env={name: str(value) for name, value in variables.items()},
                            stdout=output,
                            stderr=subprocess.STDOUT,
                        )
                    )
            for process in processes:
                process.wait(timeout=100)
        finally:
            for process in processes:
                process.terminate()
                process.wait()
        return [(p.returncode, log.read_text()) for p, log in zip(processes, logs, strict=True)]

    return run


@pytest.fixture
def ranks(run, tmp_path):
    """Runs them without a launcher. Their store is a file, so that only opsnn listens."""

    def ranks(size, *steps, **variables):
        variables |= {"WORLD_SIZE": size, "OPSNN_DEVICE_COUNT": size}
        variables["INIT_METHOD"] = f"file://{tmp_path}/store"
        command = [sys.executable, PROGRAM, *steps]
        return run([(command, variables | {"RANK": r, "LOCAL_RANK": r}) for r in range(size)])

    return ranks


def expect_success(results, last_step, size=None):
    outputs = "\n".join(output for _, output in results)
    assert [status for status, _ in results] == [0] * len(results), outputs
    for rank in range(size or len(results)):
        assert f"rank {rank} passed {last_step}" in outputs


def torchrun(*options):
    return [sys.executable, "-m", "torch.distributed.run", *options, PROGRAM]


def test_two_ranks(ranks):
    expect_success(ranks(2, *COLLECTIVES, *TRAINING, "only_loopback", "mismatch"), "mismatch")


@pytest.mark.slow
def test_three_ranks_with_the_clients_queue_thread(ranks):
    expect_success(ranks(3, *COLLECTIVES, *TRAINING, TASK_QUEUE_ENABLE=1), TRAINING[-1])


@pytest.mark.slow
def test_torchrun(run):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = torchrun("--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}")
    # The second makes the symbols of torch's own Gloo global, and ours must still not use them.
    variables = {"OPSNN_DEVICE_COUNT": 2, "TORCH_USE_RTLD_GLOBAL": 1}
    expect_success(run([([*command, "ddp", "fsdp2"], variables)]), "fsdp2", size=2)


@pytest.mark.slow
def test_a_silent_rank_times_out(ranks):
    expect_success(ranks(2, "silence"), "silence")


@pytest.mark.slow
def test_a_rank_dies(ranks):
    *survivors, (status, output) = ranks(3, "death")
    assert status == -signal.SIGALRM, output
    expect_success(survivors, "death")


@pytest.fixture
def machines():
    """Two network namespaces, joined by a link named wire and by nothing else."""
    names = [f"opsnn-{os.getpid()}-{k}" for k in range(2)]

    def ip(*arguments):
        subprocess.run(["ip", *arguments], check=True, capture_output=True)

    with contextlib.ExitStack() as cleanup:
        try:
            for name in names:
                ip("netns", "add", name)
                cleanup.callback(ip, "netns", "delete", name)
            ends = [("name", "wire", "netns", name) for name in names]
            ip("link", "add", *ends[0], "type", "veth", "peer", *ends[1])
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"needs iproute2, and the privilege to make network namespaces: {error}")
        for k, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{2 - k}/24", "dev", "wire")
            for link in ("lo", "wire"):
                ip("-n", name, "link", "set", link, "up")

        def launches(*steps, **variables):
            options = ("--nnodes=2", "--master-addr=192.0.2.2", "--master-port=29500")
            inside = [["ip", "netns", "exec", name] for name in names]
            return [
                ([*inside[k], *torchrun(*options, f"--node-rank={k}"), *steps], variables)
                for k in range(2)
            ]

        yield launches


@pytest.mark.slow
def test_two_machines(run, machines):
    launches = machines("messages", "ddp", "fsdp2", HCCL_SOCKET_IFNAME="wire")
    expect_success(run(launches), "fsdp2")


@pytest.mark.slow
def test_two_machines_are_told_to_name_an_interface(run, machines):
    expect_success(run(machines("unreachable", HCCL_CONNECT_TIMEOUT=2)), "unreachable")


def test_without_gloo_the_library_loads_and_says_what_to_install(run_program, tmp_path):
    for name in ("hccl", "opsnn"):
        shutil.copy(Path(os.environ["ASCEND_HOME_PATH"], "lib64", f"lib{name}.so"), tmp_path)
    source = """
        import ctypes
        hccl = ctypes.CDLL("./libhccl.so")
        hccl.aclGetRecentErrMsg.restype = ctypes.c_char_p
        assert hccl.HcclGetRootInfo(ctypes.create_string_buffer(4108)) != 0
        print(hccl.aclGetRecentErrMsg(), "libgloo" in open("/proc/self/maps").read())
    """
    assert run_program(source).stdout.endswith("apt-get install libgloo0' False\n")
