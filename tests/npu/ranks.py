"""What each rank of test_distributed.py runs: the functions named on the command line, in order.

Every rank can make every rank's values, so each checks its own results against the CPU.
"""

import contextlib
import copy
import datetime
import os
import signal
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch_npu
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
RANKS = range(SIZE)
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
LAST = SIZE - 1
Op = dist.ReduceOp


def values(rank, *shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(rank)
    return (torch.randn(shape, generator=generator) * 3).to(dtype)


def mine(*shape, dtype=torch.float32):
    return values(RANK, *shape, dtype=dtype).npu()


def everyones(*shape, dtype=torch.float32):
    return torch.stack([values(rank, *shape, dtype=dtype) for rank in RANKS])


def blank(*shape):
    return torch.full(shape, torch.nan, device="npu")


def same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def close(actual, expected):
    assert_close(actual.cpu(), expected.to(actual.dtype))


def reductions():
    oracles = {Op.SUM: torch.sum, Op.PRODUCT: torch.prod, Op.MIN: torch.amin, Op.MAX: torch.amax}
    floats = (torch.float32, torch.float16, torch.bfloat16)
    for dtype in (*floats, torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64):
        wide = everyones(37, dtype=dtype).to(torch.float64 if dtype in floats else torch.int64)
        for op, oracle in oracles.items():
            x = mine(37, dtype=dtype)
            dist.all_reduce(x, op)
            # fp32 holds so few 16-bit terms exactly, so one rounding leaves no choice.
            check = close if dtype == torch.float32 or op == Op.PRODUCT else same
            check(x, oracle(wide, 0).to(dtype))
    flags = mine(37) > 0
    dist.all_reduce(flags)
    same(flags, (everyones(37) > 0).any(0))

    for count in (0, 700_001):
        x = mine(count)
        dist.all_reduce(x, Op.AVG, async_op=True).wait()
        close(x, everyones(count).double().mean(0))
        first = x.clone()
        dist.broadcast(first, 0)
        same(x, first)

    x = mine(5, 3)
    dist.reduce(x, LAST)
    close(x, everyones(5, 3).double().sum(0) if RANK == LAST else values(RANK, 5, 3))

    whole = mine(SIZE, 6)
    dist.reduce_scatter_tensor(whole[RANK], whole.view(-1))
    close(whole[RANK], everyones(SIZE, 6).double().sum(0)[RANK])

    x = blank(RANK + 2)
    dist.reduce_scatter(x, [mine(rank + 2) for rank in RANKS])
    close(x, everyones(RANK + 2).double().sum(0))


def movements():
    whole = blank(SIZE, 4)
    whole[RANK] = mine(4)
    dist.all_gather_into_tensor(whole.view(-1), whole[RANK])
    same(whole, everyones(4))

    for lengths in ([3] * SIZE, [rank + 1 for rank in RANKS]):
        parts = [blank(length) for length in lengths]
        dist.all_gather(parts, mine(lengths[RANK]))
        same(parts, [values(rank, lengths[rank]) for rank in RANKS])

    parts = [blank(3) for _ in RANKS] if RANK == LAST else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The client says that it gathers on all ranks.
        dist.gather(mine(3), parts, LAST)
    if parts:
        same(torch.stack(parts), everyones(3))
    x = blank(3)
    dist.scatter(x, parts, LAST)
    same(x, values(RANK, 3))

    whole = blank(SIZE, 2)
    dist.all_to_all_single(whole, mine(SIZE, 2))
    same(whole, everyones(SIZE, 2)[:, RANK])

    # Rank i sends i + j values to rank j.
    lengths = [RANK + rank for rank in RANKS]
    expected = [values(rank, RANK + rank) for rank in RANKS]
    sent = [mine(length) for length in lengths]
    whole = blank(sum(lengths))
    dist.all_to_all_single(whole, torch.cat(sent), lengths, lengths)
    same(whole, torch.cat(expected))
    parts = [blank(length) for length in lengths]
    dist.all_to_all(parts, sent)
    same(parts, expected)
    whole = blank(sum(lengths))
    matrix = [[i + j for j in RANKS] for i in RANKS]
    torch_npu.distributed.distributed_c10d._all_to_all_vc(whole, torch.cat(sent), matrix)
    same(whole, torch.cat(expected))

    objects = [None] * SIZE
    dist.all_gather_object(objects, {"rank": RANK})
    assert objects == [{"rank": rank} for rank in RANKS]
    objects = [RANK, "x" * RANK]
    dist.broadcast_object_list(objects, LAST)
    assert objects == [LAST, "x" * LAST]
    dist.barrier()


def messages():
    # The client connects each pair of ranks at its first message, so that one goes in order.
    token = mine(2)
    if RANK > 0:
        dist.recv(token, PREVIOUS)
    dist.send(token, NEXT)
    if RANK == 0:
        dist.recv(token, PREVIOUS)
    same(token, values(0, 2))

    count = 500_000
    for order in (1, -1):
        for batched in (False, True):
            x = blank(count)
            ops = [dist.P2POp(dist.isend, mine(count), NEXT), dist.P2POp(dist.irecv, x, PREVIOUS)]
            if batched:
                requests = dist.batch_isend_irecv(ops[::order])
            else:
                requests = [each.op(each.tensor, each.peer) for each in ops[::order]]
            for request in requests:
                request.wait()
            same(x, values(PREVIOUS, count))

    x = blank(3)
    request = dist.irecv(x, PREVIOUS)
    dist.all_reduce(mine(1))
    dist.send(mine(3), NEXT)
    request.wait()
    same(x, values(PREVIOUS, 3))


def groups():
    for members in ([0, LAST], [LAST]):
        group = dist.new_group(members)
        if RANK in members:
            x = mine(5)
            dist.all_reduce(x, group=group)
            close(x, everyones(5)[members].double().sum(0))
            dist.destroy_process_group(group)
    mesh = init_device_mesh("npu", (1, SIZE), mesh_dim_names=("alone", "all"))
    x = mine(5)
    dist.all_reduce(x, group=mesh.get_group("all"))
    close(x, everyones(5).double().sum(0))


def captured():
    x, received = blank(5), blank(5)
    graph = torch.npu.NPUGraph()
    dist.barrier()
    with torch.npu.graph(graph):
        total = x * 2
        dist.all_reduce(total, async_op=True).wait()
        ops = [dist.P2POp(dist.irecv, received, PREVIOUS), dist.P2POp(dist.isend, x, NEXT)]
        for request in dist.batch_isend_irecv(ops):
            request.wait()
        total += received
    for scale in (1, 3):
        x.copy_(mine(5) * scale)
        graph.replay()
        close(total, (everyones(5).double().sum(0) * 2 + values(PREVIOUS, 5)) * scale)


def network(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 33), *middle, nn.Tanh(), nn.Linear(33, 3))


def losses(model, device, rows):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    dtype = next(model.parameters()).dtype
    found = []
    for step in range(4):
        batch = values(step, 4 * SIZE, 11, dtype=dtype)[rows].to(device)
        loss = nn.functional.mse_loss(model(batch[:, :8]), batch[:, 8:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        found.append(loss.detach())
    return torch.stack(found)


def expect_one_process_losses(model, spread):
    expected = losses(copy.deepcopy(model).double(), "cpu", slice(None))
    actual = losses(spread(model.npu()), "npu", slice(4 * RANK, 4 * RANK + 4))
    dist.all_reduce(actual, Op.AVG)
    close(actual, expected)


def ddp():
    expect_one_process_losses(network(), nn.parallel.DistributedDataParallel)


def synchronised_batch_norm():
    def spread(model):
        return nn.parallel.DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(model))

    expect_one_process_losses(network(nn.BatchNorm1d(33)), spread)


def fsdp2():
    def spread(model):
        fully_shard(model[0])
        return fully_shard(model)

    expect_one_process_losses(network(), spread)


def listening_addresses():
    """This process's, as the kernel writes them."""
    own = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(os.readlink(descriptor))
    tables = (Path("/proc/self/net", name) for name in ("tcp", "tcp6"))
    rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()[1:]]
    return {row[1][:-5] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own}


def only_loopback():
    """Rank 0 looks while it waits for the others to join a new group."""

    def look():
        while not (found := listening_addresses()):
            time.sleep(0.005)
        store.set("looked", "")
        return found

    store = dist.distributed_c10d._get_default_store()
    group = dist.new_group()
    with ThreadPoolExecutor() as pool:
        seen = pool.submit(look) if RANK == 0 else store.wait(["looked"])
        dist.all_reduce(mine(1), group=group)
    assert RANK != 0 or seen.result() == {"0100007F"}


def failing(pattern, group=None, count=1):
    with pytest.raises(RuntimeError, match=pattern):
        dist.all_reduce(mine(count), group=group)
        torch.npu.synchronize()


def mismatch():
    failing("the ranks disagree|lost the connection", dist.new_group(), count=RANK + 1)


def silence():
    """The last rank is alive, and does not come: first to a new group, then to a collective."""
    limit = datetime.timedelta(seconds=2)
    unmade, made = dist.new_group(timeout=limit), dist.new_group(timeout=limit)
    dist.barrier()
    dist.barrier(made)
    if RANK == 0:
        failing(rf"rank {LAST} did not join within 2 s \(the process group's", unmade)
        failing(rf"rank {LAST} did not answer within 2 s \(the process group's", made)
    dist.barrier()


def death():
    """The last rank is killed while messages are half across."""
    x = mine(20_000_000)
    dist.barrier()
    if RANK == LAST:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
    with pytest.raises(RuntimeError, match="lost the connection to rank"):
        while True:
            dist.all_reduce(x, Op.MAX)
            torch.npu.synchronize()


def unreachable():
    failing("set HCCL_SOCKET_IFNAME")


if __name__ == "__main__":
    torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl", os.environ.get("INIT_METHOD"), rank=RANK, world_size=SIZE)
    for name in sys.argv[1:]:
        globals()[name]()
        print(f"rank {RANK} passed {name}\n", end="", flush=True)
    dist.destroy_process_group()
