"""Joint distributions, which the table's checks of single values cannot see."""

import collections
import itertools
import math

import numpy as np
import torch

from opsnn import ops


def assert_frequencies(outcomes, chances):
    counts, total = collections.Counter(map(tuple, outcomes)), len(outcomes)
    assert counts.keys() <= chances.keys()
    for outcome, p in chances.items():
        assert abs(counts[outcome] - total * p) < 5 * math.sqrt(total * p), outcome


def test_every_order_is_as_likely_as_any_other():
    orders = [np.asarray(ops.Randperm(4, 7, offset)).tolist() for offset in range(4800)]
    assert_frequencies(orders, dict.fromkeys(itertools.permutations(range(4)), 1 / 24))


def test_pairs_of_classes_with_and_without_replacement():
    p = [0.5, 0.3, 0, 0.15, 0.05]
    weights, pairs = torch.tensor(p).expand(40_000, 5), [*itertools.product([0, 1, 3, 4], repeat=2)]
    again = {(a, b): p[a] * p[b] for a, b in pairs}
    distinct = {(a, b): p[a] * p[b] / (1 - p[a]) for a, b in pairs if a != b}
    assert_frequencies(ops.Multinomial(weights, 2, True, 3).tolist(), again)
    assert_frequencies(ops.Multinomial(weights, 2, False, 3).tolist(), distinct)


def test_weights_of_any_magnitude():
    weights = torch.tensor([1.5e308, 1e-200, 1.5e308, 3e-200], dtype=torch.float64)
    chosen = ops.Multinomial(weights.expand(4000, 4), 3, False, 1)[:, [0, 2]]
    assert_frequencies(
        chosen.tolist(), {(0, 1): 1 / 8, (2, 1): 1 / 8, (0, 3): 3 / 8, (2, 3): 3 / 8}
    )


def test_a_range_of_two_thirds_of_the_integers_has_no_bias():
    """Scaling 64 random bits would make half of its values twice as likely as the others."""
    x = torch.empty(20_000, dtype=torch.int64)
    ops.InplaceRandom(x, -(2**63), 2**65 // 3 - 2**63, 5)
    assert_frequencies((x % 2)[:, None].tolist(), {(0,): 0.5, (1,): 0.5})


def test_rounding_takes_no_integer_out_of_its_range():
    x = torch.empty(5000, dtype=torch.bfloat16)
    ops.InplaceRandom(x, 257, 300)
    assert (x.min(), x.max()) == (258, 298)
