"""Random operators under torch.compile: our own values, with torch's distributions and seeding."""

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled
from torch.utils.checkpoint import checkpoint

import opsnn


def draws(x):
    return {
        "rand": torch.rand(x.shape),
        "randn": torch.randn(x.shape, dtype=torch.float64),
        "randn_like": torch.randn_like(x),
        "randint": torch.randint(-3, 9, x.shape),
        "randperm": torch.randperm(x.numel())[:2000],
        "uniform": x.clone().uniform_(-2, 5),
        "exponential": x.clone().exponential_(3),
        "geometric": x.clone().geometric_(0.2),
        "cauchy": x.clone().cauchy_(1, 2),
        "log_normal": x.clone().log_normal_(0.5, 0.25),
        "normal": torch.normal(4 * x.T, x.T),
        "bernoulli": torch.bernoulli(x * x),
        "bernoulli_p": x.clone().bernoulli_(0.3),
        "multinomial": torch.multinomial(x * torch.arange(64), 64, True),
        "rrelu": F.rrelu(x.T - 0.8, 0.1, 0.9, training=True),
    }


def distance(a, b):
    """Kolmogorov and Smirnov's."""
    a, b = (each.flatten().double().sort().values for each in (a, b))
    both = torch.cat([a, b])
    shares = [torch.searchsorted(each, both, right=True) / len(each) for each in (a, b)]
    return (shares[0] - shares[1]).abs().max()


def test_draws_are_fresh_seeded_and_distributed_as_in_eager():
    torch.manual_seed(0)
    x, fast = torch.rand(64, 64).T, compiled(draws)
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    torch.manual_seed(1)
    again = fast(x)
    for name, theirs in draws(x).items():
        ours = first[name]
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name
        assert ours.stride() == theirs.stride(), name
        assert torch.equal(ours, again[name]) and not torch.equal(ours, second[name]), name
        assert distance(ours, theirs) < 3 / ours.numel() ** 0.5, name
    assert {row.operator for row in opsnn.report().rows if row.reason} == {"aten.randint"}


def test_two_like_draws_differ_and_checkpointing_repeats_each():
    def noisy(x):
        return x * (torch.rand_like(x) - torch.rand_like(x))

    x = torch.ones(100, requires_grad=True)
    y = compiled(lambda x: checkpoint(noisy, x, use_reentrant=False))(x)
    assert y.abs().max() > 0 and torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    in_aten = {row.operator for row in opsnn.report().rows if row.reason}
    assert in_aten == {"run_and_save_rng_state", "run_with_rng_state"}


def test_a_bad_probability_raises_as_in_eager():
    with pytest.raises(RuntimeError, match=r"given -1 at position \[1\]"):
        compiled(lambda x: torch.multinomial(x, 1))(torch.tensor([1.0, -1]))
