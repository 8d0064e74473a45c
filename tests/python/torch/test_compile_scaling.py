"""The benchmark's models give 64 threads even shares. This reads plans, and times nothing."""

import json

import pytest
import torch
from compiling import compiled

from opsnn._torch import calls
from opsnn.cli._bench.models import workloads

THREADS = 64
# A core's rough speeds, which weigh the nodes against each other.
FLOPS, BYTES = 100e9, 20e9
# A share of under this many seconds need not be cut further.
GRAIN = 25e-6


@pytest.fixture
def graphs(monkeypatch):
    built, build, threads = [], calls.Tape.build, torch.get_num_threads()
    monkeypatch.setattr(calls.Tape, "build", lambda *a: built.append(build(*a)) or built[-1])
    yield built
    torch.set_num_threads(threads)


def seconds(node):
    plan, moved = node["plan"], node["bytes"]
    if {"picks", "lanes"} <= plan.keys():  # A lookup reads only some rows of its table.
        moved = 8 * plan["picks"] * plan["lanes"]
    return max(node["flops"] / FLOPS, moved / BYTES)


def busiest(node):
    units = [share["tiles"] for share in node["cores"]] or [1]
    return seconds(node) * max(units) / sum(units)


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_the_busiest_thread_has_little_more_than_its_share(name, graphs):
    task = workloads.build(name)
    for stack in task.model.modules():  # A transformer's layers are all alike.
        if isinstance(stack, torch.nn.ModuleList):
            del stack[1:]
    torch.set_num_threads(THREADS)
    task.run(compiled(task.model, options={"freeze": True}))
    nodes = [node for graph in graphs for node in json.loads(graph.explain())["after"]]
    planned = sum(map(busiest, nodes))
    excess = [busiest(node) - max(seconds(node) / THREADS, GRAIN) for node in nodes]
    uneven = [
        f"{node['kernel']} takes {each * 1e6:.0f} us too long: {node['plan']}"
        for node, each in zip(nodes, excess, strict=True)
        if each > planned / 100
    ]
    assert sum(each for each in excess if each > 0) <= planned / 4, "\n".join(uneven)
