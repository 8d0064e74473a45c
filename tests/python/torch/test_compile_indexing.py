"""Indexing that tracing spells in its own way, and that the sweep over single calls so misses."""

import torch
import torch.nn.functional as F
from compiling import compiled, fallen_back


def test_masked_writes_diagonals_and_bags_stay_native():
    indices, offsets = torch.tensor([1, 4, 1, 0, 3]), torch.tensor([0, 2, 2])

    def function(x, weights):
        y = x.clone()
        y[x > 0] = 2.0
        y = y.masked_scatter(x < -0.5, x.t() * 3).fill_diagonal_(7)
        maxima = F.embedding_bag(indices, x, offsets, mode="max", padding_idx=4)
        return maxima + F.embedding_bag(indices, y, offsets, mode="sum", per_sample_weights=weights)

    inputs = torch.randn(5, 4, requires_grad=True), torch.randn(5, requires_grad=True)
    results = [each(*inputs) for each in (compiled(function), function)]
    ours, eager = ((y, *torch.autograd.grad(y.square().sum(), inputs)) for y in results)
    torch.testing.assert_close(ours, eager)
    assert not fallen_back()
