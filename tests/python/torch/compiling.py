"""What the tests of the torch.compile back end share."""

import torch

import opsnn


def compiled(function, **options):
    return torch.compile(function, **{"backend": "opsnn", "fullgraph": True, **options})


def native():
    """How often each operator has run on opsnn, under its name without the namespace."""
    rows = opsnn.report().rows
    return {row.operator.partition(".")[2]: row.calls for row in rows if row.reason is None}


def fallen_back():
    return {row.operator.partition(".")[2]: row.reason for row in opsnn.report().rows if row.reason}


def graph_count():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]
