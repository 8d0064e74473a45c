"""Compiled models on the simulator. tests/python/sim/test_report.py has their report."""

import copy
import json

import pytest
import torch
from torch import nn

from opsnn import _planning
from opsnn._torch.calls import Tape


@pytest.fixture
def nodes(monkeypatch):
    """Compiles for sim, and gives a function that lists the nodes of all graphs so far."""
    graphs, build = [], Tape.build

    def kept(*arguments):
        graphs.append(build(*arguments))
        return graphs[-1]

    monkeypatch.setattr(Tape, "build", kept)
    with _planning.on_device("sim"):
        yield lambda: [node for graph in graphs for node in json.loads(graph.explain())["after"]]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 32, 3, stride=2)
        self.norm, self.mixer = nn.RMSNorm(32), nn.Linear(32, 96, bias=False)

    def forward(self, images):
        x = self.patches(images).relu().flatten(2).mT
        q, k, v = self.mixer(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return (x * mixed.transpose(1, 2).flatten(2)).mean()


def test_a_model_trains_wholly_on_sim_with_its_nodes_fused(nodes):
    model, images = Block(), torch.randn(2, 3, 11, 11)
    exact = copy.deepcopy(model).double()
    exact(images.double()).backward()
    torch.compile(model, backend="opsnn")(images).backward()
    for ours, theirs in zip(model.parameters(), exact.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.double(), theirs.grad, rtol=1e-4, atol=1e-6)
    assert [part for node in nodes() for part in node["on_cpu"]] == []
    assert {"Convolution", "Mean", "Program"} <= {n["operator"] for n in nodes() if n["program"]}


def test_a_bad_index_raises_as_in_eager_and_the_model_works_afterwards(nodes):
    table, look_up = torch.randn(5, 8), torch.compile(nn.functional.embedding, backend="opsnn")
    with pytest.raises(IndexError):
        look_up(torch.tensor([1, 5]), table)
    assert torch.equal(look_up(torch.tensor([1, 4]), table), table[[1, 4]])
    assert nodes()[0]["on_cpu"] == []
