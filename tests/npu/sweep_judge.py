"""How the sweep compares a sample's results on `npu` with those on the CPU."""

import functools
import math
import sys
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "python" / "torch"))

from opinfo import assert_as_good_as_eager

_UNWRITTEN = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided"


def _argument(sample, position, keyword, default):
    given = sample.args[position : position + 1]
    return given[0] if given else sample.kwargs.get(keyword, default)


def _picked(dim_at):
    """Any of equal elements may be picked, so an index counts by the element that it names."""

    def meaning(sample, results):
        x, dim = sample.input.detach(), _argument(sample, dim_at, "dim", -1)
        indices = results[-1]
        if indices.dtype != torch.int64 or not x.dim() or not indices.numel():
            return results
        indices = indices.unsqueeze(dim) if indices.dim() < x.dim() else indices
        return [*results[:-1], x.gather(dim, indices)]

    return meaning


def _if_indexed(meaning):
    return lambda sample, results: meaning(sample, results) if len(results) > 1 else results


def _unless_stable(meaning):
    return lambda sample, results: (
        results if sample.kwargs.get("stable") else meaning(sample, results)
    )


def _top(sample, results):
    found, dim = _picked(1)(sample, results), _argument(sample, 1, "dim", -1)
    return found if _argument(sample, 3, "sorted", True) else [x.sort(dim).values for x in found]


def _singular(sample, results):
    """The vectors' signs are open, so they count by their products."""
    if len(results) < 3:
        return results
    u, s, v = results
    k = s.shape[-1]
    return [s, u[..., :k] * s[..., None, :] @ v[..., :k].mT, u.mT @ u, v.mT @ v]


def _singular_rows(sample, results):
    return _singular(sample, [*results[:2], results[2].mT]) if len(results) == 3 else results


# From a sample and its results, the tensors that must agree, where PyTorch leaves the rest open.
_MEANINGS = {
    "sort": _unless_stable(_picked(0)),
    "argsort": _unless_stable(_picked(0)),
    "svd": _singular,
    "svd_lowrank": _singular,
    "pca_lowrank": _singular,
    "linalg.svd": _singular_rows,
    "topk": _top,
    "kthvalue": _picked(1),
    "median": _if_indexed(_picked(0)),
    "nanmedian": _if_indexed(_picked(0)),
}


def _assert_same_kinds(ours, theirs):
    kinds = [[(x.dtype, [*x.shape]) for x in each] for each in (ours, theirs)]
    assert kinds[0] == kinds[1], f"expected {kinds[1]}, given {kinds[0]}"


def _is_within_rounding_of_scores(x, truth):
    """The samples' scores reach 200, and half an ulp of that is each weight's relative error."""
    return bool(((x - truth).abs() <= 2**-17 * truth.abs().max()).all())


def assert_alike(name, stage, sample, ours, theirs, exact):
    """`exact()` gives the same in float64."""
    _assert_same_kinds(ours, theirs)
    if name in _UNWRITTEN.split():
        return
    if stage == "forward" and name in _MEANINGS:
        meaning = functools.partial(_MEANINGS[name], sample)
        ours, theirs, exact = meaning(ours), meaning(theirs), lambda whole=exact: meaning(whole())
    if all(map(torch.equal, ours, theirs)):
        return
    if (name, stage) == ("nn.functional.scaled_dot_product_attention", "backward") and all(
        _is_within_rounding_of_scores(x, truth) for x, truth in zip(ours, exact(), strict=True)
    ):
        return
    try:
        assert_as_good_as_eager(ours, theirs, functools.cache(exact))
    except AssertionError as error:
        raise AssertionError(f"WRONG {error.__context__ or error}") from None


def _integers(sample):
    *low, high = (x for x in (sample.input, *sample.args) if isinstance(x, int))
    return (*low, 0)[0], high - 1


# The least and the largest value that a random entry may give. OpInfo's rand_like is randn_like.
_RANGES = {
    "bernoulli": lambda sample: (0, 1),
    "exponential": lambda sample: (0, math.inf),
    "geometric": lambda sample: (1, math.inf),
    "log_normal": lambda sample: (0, math.inf),
    "multinomial": lambda sample: (0, sample.input.shape[-1] - 1),
    "randint": _integers,
    "randint_like": _integers,
    "uniform": lambda sample: sample.args,
}


def _moments(draws, pool):
    """For each draw, the first three moments of its values' ranks, which any distribution has."""
    below, up_to = (torch.searchsorted(pool, draws, right=right) for right in (False, True))
    ranks = (below + up_to).double() / len(pool) - 1
    return torch.stack([(ranks**power).mean(1) for power in (1, 2, 3)])


def assert_one_distribution(name, stage, sample, ours, theirs):
    """Each side has the results of several independent draws."""
    _assert_same_kinds(ours[0], theirs[0])
    if stage == "forward" and name in _MEANINGS:
        ours, theirs = ([_MEANINGS[name](sample, draw) for draw in side] for side in (ours, theirs))
    for k in (k for k, x in enumerate(theirs[0]) if x.numel()):
        given, wanted = (torch.stack([r[k].double().flatten() for r in s]) for s in (ours, theirs))
        if (wanted == wanted[0]).all() and wanted[0].unique().numel() > 8:
            torch.testing.assert_close(ours[0][k], theirs[0][k])
            continue
        assert given.isfinite().all() or not wanted.isfinite().all(), "WRONG: not finite"
        if stage == "forward" and name in _RANGES:
            least, most = _RANGES[name](sample)
            assert least <= given.min() and given.max() <= most, "WRONG: out of range"
        # Values that differ by rounding alone must have one rank.
        noise = 64 * torch.finfo(torch.float32).eps if theirs[0][k].itemsize > 2 else 2**-6
        spread = noise * wanted.nan_to_num(0, 0, 0).abs().max()
        generator = torch.Generator().manual_seed(0)
        given, wanted = (
            x.nan_to_num() + spread * torch.randn(x.shape, generator=generator)
            for x in (given, wanted)
        )
        pool = torch.cat([given, wanted]).flatten().sort().values
        a, b = _moments(given, pool), _moments(wanted, pool)
        error = ((a.var(1) + b.var(1)) / len(ours)).sqrt()
        assert ((a.mean(1) - b.mean(1)).abs() <= 6 * error + 1e-9).all(), "WRONG: other moments"
