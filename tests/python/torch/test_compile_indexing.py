"""Indexing that tracing spells in its own way, and that the sweep over single calls so misses."""

import pytest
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


def test_a_mask_that_only_broadcasts_is_an_error():
    def write(x, mask):
        return x.index_put((mask,), torch.tensor(2.0))

    with pytest.raises(IndexError, match="shape of the mask"):
        compiled(write)(torch.ones(3), torch.tensor([True]))


def test_an_integer_range_with_a_fraction_follows_its_sizes():
    def count(x):
        spans = (len(x), 12.5, 1), (0.5, 40, len(x))
        return [torch.arange(*span, dtype=torch.int64) for span in spans]

    traced = compiled(count, dynamic=True)
    for x in torch.ones(3), torch.ones(5):
        torch.testing.assert_close(traced(x), count(x))
    assert not fallen_back()
