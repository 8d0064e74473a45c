"""The random operators, which no oracle can match.

A value is held to its distribution, with fixed seeds, and to the same call on a dense vector. A
form that is derived from another must give that one's values.
"""

import math
from typing import Any

import torch
from torch import Tensor

from opsnn import _definitions, ops
from opsnn._check.draw import FLOATS, Draw, Sample
from opsnn._check.rows import ROWS, Arguments, ones, refuse, row
from opsnn._check.table import movement  # noqa: F401  Its rows have held forms here.
from opsnn._check.table.normalization import wide


def _stream(d: Draw) -> tuple[int, int]:
    return d.integer(-(2**63), 2**63 - 1), d.integer(0, 1000)


def _assert_uniform(below: Tensor, up_to: Tensor, slack: float = 0) -> None:
    """Kolmogorov's test, at p < 1e-7, of the chances of a smaller value and of one no larger."""
    count, generator = below.numel(), torch.Generator().manual_seed(0)
    within = torch.rand(count, dtype=torch.float64, generator=generator)
    shares = below.flatten().lerp(up_to.flatten(), within).sort().values
    distance = (shares - (torch.arange(count) + 0.5) / count).abs()
    assert not count or distance.max() < 3 / math.sqrt(count) + slack, "not the distribution"


def _filled(name: str, like: Tensor, *arguments: Any, dtype: torch.dtype | None = None) -> Tensor:
    x = torch.empty(like.numel(), dtype=dtype or like.dtype)
    getattr(ops, name)(x, *arguments)
    return x.view(like.shape)


def _assert_rounded(result: Tensor, exact: Tensor, scale: Any) -> None:
    eps = max(torch.finfo(result.dtype).eps, torch.finfo(torch.float32).eps)
    assert ((result - exact).abs() <= 2 * eps * scale + 1e-7).all(), "not the formula's value"


def _check_exponential(result: Tensor, x: Tensor, count: int, rate: float, *stream: int) -> None:
    assert (result > 0).all() and result.isfinite().all()
    shares = -torch.expm1(-rate * result.double())
    _assert_uniform(shares, shares, torch.finfo(x.dtype).eps)
    assert torch.equal(result, _filled("SimThreadExponential", x, count, rate, *stream))


@row("SimThreadExponential", oracle=None, check=_check_exponential)
def _exponential(d: Draw) -> Sample:
    x = d.tensor(d.shape())
    return x, x.numel(), d.choice(1.0, d.number(0.1, 9)), *_stream(d)


def _last_countable(dtype: torch.dtype) -> int:
    if dtype.is_floating_point:
        return round(2 / torch.finfo(dtype).eps)
    return 1 if dtype == torch.bool else torch.iinfo(dtype).max


def _check_range(result: Tensor, low: int, high: int) -> None:
    whole = result.long()
    assert torch.equal(whole.to(result.dtype), result), "a value is not whole"
    assert ((whole >= low) & (whole <= high - 1)).all(), "a value is out of range"
    places = whole.double() - low if high - low > 2**62 else (whole - low).double()
    _assert_uniform(places / float(high - low), (places + 1) / float(high - low))
    if high - low > 2**40:
        _assert_uniform((whole % 64).double() / 64, (whole % 64 + 1).double() / 64)


def _check_integers(result: Tensor, x: Tensor, low: int, high: int, *stream: int) -> None:
    _check_range(result, low, high)
    assert torch.equal(result, _filled("InplaceRandom", x, low, high, *stream))


@row("InplaceRandom", oracle=None, check=_check_integers)
def _integers(d: Draw) -> Sample:
    d.dtype = d.any_dtype()
    most = min(_last_countable(d.dtype), 2**63 - 2)
    least = 0 if d.dtype in (torch.bool, torch.uint8) else -most
    low = d.choice(0, least, d.integer(least, most))
    high = d.choice(most, min(low + d.integer(0, 9), most), d.integer(low, most)) + 1
    return d.tensor(d.shape()), low, high, *_stream(d)


def _check_any_integers(result: Tensor, x: Tensor, *stream: int) -> None:
    _check_range(result, 0, _last_countable(x.dtype) + 1)
    assert torch.equal(result, _filled("InplaceRandomWithoutFromTo", x, *stream))


@row("InplaceRandomWithoutFromTo", oracle=None, check=_check_any_integers)
def _any_integers(d: Draw) -> Sample:
    return d.tensor(d.shape(), dtype=d.any_dtype()), *_stream(d)


def _check_flags(result: Tensor, x: Tensor, p: Any, *stream: int) -> None:
    chance, flags = torch.as_tensor(p, dtype=torch.float64).expand(x.shape), result.double()
    assert ((flags == 0) & (chance < 1) | (flags == 1) & (chance > 0)).all()
    _assert_uniform(flags * (1 - chance), 1 - (1 - flags) * chance)
    if torch.is_tensor(p):
        uniform = _filled("InplaceUniform", x, 0.0, 1.0, *stream, dtype=wide(p.dtype))
        assert torch.equal(flags.bool(), uniform < chance)
    else:
        assert torch.equal(result, _filled("InplaceBernoulli", x, p, *stream))


@row("InplaceBernoulli InplaceBernoulliTensor", oracle=None, check=_check_flags)
def _flags(d: Draw) -> Sample:
    x = d.tensor(d.shape())
    if d.name == "InplaceBernoulli":
        return x, d.choice(0, 1, 0.5, 0.002, d.number(0, 1)), *_stream(d)
    return x, d.tensor(d.broadcast(x.shape), -0.2, 1.2, d.choice(*FLOATS)).clamp(0, 1), *_stream(d)


def _check_normals(result: Tensor, mean: Any, std: Any, seed: int, offset: int, *_: Any) -> None:
    mean, std = (torch.as_tensor(each, dtype=torch.float64) for each in (mean, std))
    z = _filled("InplaceNormal", result, 0.0, 1.0, seed, offset, dtype=wide(result.dtype)).double()
    _assert_rounded(result, mean + std * z, mean.abs() + (std * z).abs())


@row("NormalTensorTensor NormalTensorFloat NormalFloatTensor", oracle=None, check=_check_normals)
@row("NormalFloatFloat", oracle=None, check=_check_normals)
def _normals(d: Draw) -> Sample:
    shape, mean, std = d.shape(), d.choice(0.0, -1.5), d.choice(0.0, 1.0, 2.25)
    means, stds = d.tensor(shape), d.tensor(shape, 0, 3)
    if d.name == "NormalFloatFloat":
        return mean, std, *_stream(d), means
    if d.name == "NormalFloatTensor":
        return mean, stds, *_stream(d)
    if d.name == "NormalTensorFloat":
        return means, std, *_stream(d)
    return d.tensor(d.broadcast(shape)), d.tensor(d.broadcast(shape), 0, 3), *_stream(d)


def _check_classes(result: Tensor, x: Tensor, count: int, again: bool, *stream: int) -> None:
    assert result.shape == (*x.shape[:-1], count)
    assert torch.equal(result.long(), ops.Multinomial(x, count, again, *stream))
    weights, chosen = x.double().reshape(-1, x.shape[-1]), result.long().reshape(-1, count)
    if not again:
        assert (chosen.sort().values.diff() > 0).all(), "a class is drawn twice"
        is_possible = torch.arange(count) < (weights > 0).sum(1, keepdim=True)
        assert torch.equal(weights.gather(1, chosen) > 0, is_possible)
    for drawn in [chosen] if again else chosen.split(1, 1)[:3]:
        is_live = weights.sum(1) > 0
        shares = (weights / weights.sum(1, keepdim=True))[is_live]
        own, up_to = (each.gather(1, drawn[is_live]) for each in (shares, shares.cumsum(1)))
        assert (own > 0).all()
        _assert_uniform(up_to - own, up_to)
        weights = weights.scatter(1, drawn, 0)


@row("Multinomial", oracle=None, check=_check_classes)
def _classes(d: Draw) -> Sample:
    shape = [3000, d.size(2, 17)] if d.large else d.shape(1, 2, empty=False)
    x, again = d.tensor(shape, -1, 3).clamp(min=0), d.flag()
    x[..., d.integer(0, shape[-1] - 1)] += 0.5
    return x, d.size(1, 33 if again else shape[-1]), again, *_stream(d)


def _check_order(result: Tensor, n: int, *stream: int) -> None:
    assert torch.equal(result.long().sort().values, torch.arange(n))
    for part in result.double().chunk(4) if n else ():
        _assert_uniform(part / n, (part + 1) / n)
    assert (result == torch.arange(n)).sum() < 12
    assert torch.equal(result, torch.as_tensor(ops.Randperm(n, *stream)))


@row("Randperm", oracle=None, check=_check_order)
def _order(d: Draw) -> Sample:
    return 30_000 if d.large else d.choice(0, d.size(), d.size()), *_stream(d)


def _check_rrelu(first: Tensor, second: Tensor, x: Tensor, old: Tensor, *rest: Any) -> None:
    lower, upper, training, *stream = rest
    slopes = torch.full(x.shape, (lower + upper) / 2, dtype=torch.float64)
    if training:
        slopes = _filled("InplaceUniform", x, lower, upper, *stream, dtype=wide(x.dtype)).double()
    slopes = slopes.where(x <= 0, 1)
    _assert_rounded(second, x * slopes, x.abs())
    assert torch.equal(first, slopes.to(old.dtype) if training else old)


@row("RReluWithNoise", oracle=None, check=_check_rrelu)
@row(
    "InplaceRReluWithNoise", oracle=None, check=lambda x, *rest: _check_rrelu(rest[0], x, *rest[1:])
)
def _rrelu(d: Draw) -> Sample:
    shape, lower = d.shape(), d.number(0, 0.4)
    return d.tensor(shape), d.tensor(shape), lower, d.number(0.5, 1), d.chance(0.7), *_stream(d)


def _check_mask(result: Tensor, shape: list[int], p: float, seed: int, offset: int, _: Any) -> None:
    assert torch.equal(result, torch.as_tensor(ops.DropoutGenMask(shape, p, seed, offset)))


@row("DropoutGenMaskV2", oracle=None, check=_check_mask)
def _mask(d: Draw) -> Sample:
    return d.shape(), d.choice(0.0, 1.0, d.number(0, 1)), *_stream(d), d.choice(None, *FLOATS)


def _check_dropout(out: Tensor, mask: Tensor, x: Tensor, _: None, p: float, *stream: int) -> None:
    _check_mask(mask, list(x.shape), p, stream[0], stream[1], None)
    kept = (mask[:, None] >> torch.arange(8) & 1).flatten()[: x.numel()].view(x.shape)
    exact = x.double() * kept * (1 / (1 - p) if p < 1 else 0)
    _assert_rounded(out, exact, exact.abs())


@row("DropoutV3", oracle=None, check=_check_dropout)
def _dropout(d: Draw) -> Sample:
    return d.tensor(d.shape()), None, d.choice(0.0, 1.0, d.number(0, 0.9)), *_stream(d)


def _dropout_gradient(a: Arguments) -> Any:
    kept = (a.mask[:, None] >> torch.arange(8) & 1).flatten()[: a.dy.numel()].view(a.dy.shape)
    return a.dy * (kept * a.scale)


@row("DropoutV3Grad", oracle=_dropout_gradient, ulps=1)
def _masked_gradient(d: Draw) -> Sample:
    dy = d.tensor(d.shape(), special="mild")
    mask = d.tensor([-(-dy.numel() // 128) * 16], 0, 255, torch.uint8)
    return dy, mask, d.choice(0.0, 1.0, 1 / 0.9, d.number(1, 9))


@row("MaskedScale", oracle=lambda a: a.x * a.mask * a.scale, ulps=2, dtypes=lambda a: a.x.dtype)
def _masked_scale(d: Draw) -> Sample:
    shape, dtype = d.shape(), d.choice(torch.bool, torch.uint8, d.dtype)
    return d.tensor(shape, special="mild"), d.tensor(d.broadcast(shape), 0, 1, dtype), d.number()


def _held_form(name: str, plain: str) -> None:
    """Its seed and offset are those of the plain form's sample, the offset in two parts."""

    def sample(d: Draw) -> Sample:
        d.name = plain
        given = Arguments(_definitions.find(plain), ROWS[plain]["sample"](d)).values
        part, shape = d.integer(0, 99), d.choice([], [1])
        held = {"seed": given["seed"], "offset": given["offset"] - part}
        tensors = {key: torch.full(shape, value) for key, value in held.items()}
        return d.named(**given | tensors, furtherOffset=part)

    def check(*passed: Any) -> None:
        op = _definitions.find(name)
        results = passed[: -len(op.inputs)]
        given = Arguments(op, passed[len(results) :]).values
        given |= {"seed": int(given["seed"]), "count": results[0].numel()}
        given["offset"] = int(given["offset"]) + given["furtherOffset"]
        ROWS[plain]["check"](*results, *(given[p.name] for p in _definitions.find(plain).inputs))

    row(name, oracle=None, sample=sample, check=check)


for _name in ("Uniform", "Normal", "Random", "RandomWithoutFromTo"):
    _held_form(f"Inplace{_name}Tensor", f"Inplace{_name}")
for _name in ("Multinomial", "Randperm", "DropoutGenMaskV2", "DropoutV3"):
    _held_form(f"{_name}Tensor", _name)
_held_form("InplaceExponentialTensor", "SimThreadExponential")
_held_form("StatelessExponentialTensor", "SimThreadExponential")
_held_form("InplaceSeededBernoulli", "InplaceBernoulliTensor")
_held_form("SeededNormal", "NormalTensorTensor")

_ONE, _BAD = torch.tensor([1]), torch.tensor([[0.5, 1], [-0.25, 1]])
_AT = r"given -0.25 at position \[1, 0\]"
refuse("InplaceUniformTensor", "seed: expected a shape of 1", ones(2), 0, 1, _ONE.repeat(2), _ONE)
refuse("InplaceUniformTensor", "offset: expected dtype int64", ones(2), 0, 1, _ONE, ones(1))
refuse("SimThreadExponential", "count: expected 2, given 3", ones(2), 3)
refuse("InplaceRandom", "to: expected 4 to 128, given 3", ones(2).char(), 3, 3)
refuse("InplaceRandom", "to: expected 1 to 256, given 257", ones(2).byte(), 0, 257)
refuse("InplaceRandom", "from: expected 0 to 1, given -1", ones(2).bool(), -1, 1)
refuse("InplaceRandom", "to: expected a range in which bfloat16", ones(2).bfloat16(), 257, 258)
refuse("InplaceBernoulliTensor", f"p: expected values from 0 to 1, {_AT}", 3 * ones(2, 2), _BAD)
refuse("InplaceBernoulliTensor", "p: expected .* given 1.5", 3 * ones(2), 1.5 * ones())
refuse("InplaceBernoulliTensor", "p: expected a shape that broadcasts", ones(2), ones(2, 2))
refuse("NormalTensorTensor", f"std: expected values from 0 to inf, {_AT}", ones(2), _BAD)
refuse("NormalFloatTensor", "std: expected .* given nan", 0.0, math.nan * ones(2))
refuse("Multinomial", f"x: expected finite weights of at least 0, {_AT}", _BAD)
refuse("Multinomial", "x: expected finite .* given inf", math.inf * ones(2))
refuse("Multinomial", "x: expected a weight above 0 .* row 1", torch.tensor([[1.0], [0]]))
refuse("Multinomial", "numSamples: expected 1 to 2, given 3", ones(2), 3)
refuse("Multinomial", "x: expected at least 1 class", ones(2, 0))
refuse("Randperm", "n: expected 0 to", -1)
refuse("Randperm", "out: expected a dtype that holds every", 300, out=ones(300).bfloat16())
refuse("RReluWithNoise", "upper: expected at least lower", ones(2), ones(2), 0.5, 0.25)
refuse("RReluWithNoise", r"noise: expected shape \[2\]", ones(2), ones(3), training=True)
refuse("DropoutV3", "noiseShape: expected null", ones(2), ones(2))
refuse("MaskedScale", "mask: expected a shape that broadcasts", ones(2), ones(3))
refuse("DropoutV3Grad", "mask: expected a shape of 32 elements", ones(129), ones(16).byte())
