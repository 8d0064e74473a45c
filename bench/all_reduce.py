"""Times all_reduce on hccl beside PyTorch's gloo back end on the CPU, in the same processes.

Usage: OPSNN_DEVICE_COUNT=2 torchrun --standalone --nproc-per-node 2 bench/all_reduce.py
"""

import os
import statistics
import time

import torch
import torch.distributed as dist
import torch_npu  # noqa: F401

TURNS = 7
CASES = [(torch.float32, 4 << shift) for shift in (0, 10, 14, 18, 23)]
CASES += [(torch.bfloat16, 1 << 23), (torch.float16, 1 << 23)]


def seconds(tensor: torch.Tensor, group: dist.ProcessGroup, calls: int) -> float:
    dist.barrier(group)
    start = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(tensor, group=group)
    torch.npu.synchronize()
    return (time.perf_counter() - start) / calls


def main() -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", os.environ.get("HCCL_SOCKET_IFNAME", "lo"))
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    groups = {"npu": dist.group.WORLD, "cpu": dist.new_group(backend="gloo")}
    for dtype, size in CASES:
        times = {device: [] for device in groups}
        tensors = {d: torch.ones(size // dtype.itemsize, dtype=dtype, device=d) for d in groups}
        for device, tensor in tensors.items():
            dist.all_reduce(tensor, group=groups[device])
            assert (tensor == dist.get_world_size()).all()
            tensor.zero_()
        for _ in range(TURNS):
            for device, tensor in tensors.items():
                times[device].append(seconds(tensor, groups[device], 40 if size < 1 << 23 else 2))
        ours, theirs = (statistics.median(times[device]) * 1e6 for device in groups)
        if dist.get_rank() == 0:
            case = f"{size:>11,} bytes of {dtype!s:<14}"
            print(f"{case} hccl {ours:8,.0f} us  gloo {theirs:8,.0f} us  {theirs / ours:5.2f}x")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
