"""Grouped products, and products with further steps."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from opsnn import _definitions
from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import widened
from opsnn._check.rows import Arguments, Scaled, ones, refuse, row

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": torch.relu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "gelu": functional.gelu,
    "fastgelu": lambda x: x * torch.sigmoid(1.702 * x),
    "silu": functional.silu,
}
_SYNONYMS = {"reglu": "relu", "geglu": "gelu", "swiglu": "silu", "gelu_erf": "gelu"}


def _activated(name: str, x: Tensor) -> Tensor:
    return _ACTIVATIONS.get(_SYNONYMS.get(name, name), _ACTIVATIONS["none"])(x)


def _sizes(d: Draw) -> tuple[list[int], int, int]:
    """The rows of each group, the columns and the depth."""
    if d.large:
        return [70, 0, 3, 16, 1], d.choice(136, 200), d.choice(96, 720)
    counts = [d.choice(0, 1, 2, 5, 9, 17) for _ in range(d.integer(1, 4))]
    return counts, d.size(most=65), 0 if d.chance(0.04) else d.size(most=65)


def _groups(a: Arguments) -> Iterator[tuple[int, slice]]:
    listed = torch.as_tensor(a.groupList)
    form = a.values.get("groupListType", 0)
    ends = (listed[:, 1] if form == 2 else listed.flatten()).cumsum(0) if form else listed.flatten()
    parts = itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()]))
    return zip(listed[:, 0].tolist(), parts, strict=True) if form == 2 else enumerate(parts)


def _expanded(weight: Tensor, depth: int, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    if weight.dtype == torch.int32:
        codes = weight[..., None] << torch.arange(28, -1, -4, dtype=torch.int32) >> 28
        weight = codes.flatten(1) if len(weight) == depth else codes.mT.flatten(0, 1)
    if scale is None:
        return weight.double()

    def spread(numbers: Tensor) -> Tensor:
        rows: Tensor = torch.atleast_2d(numbers)
        return rows.repeat_interleave(depth // len(rows), 0)

    return (weight.double() if offset is None else weight + spread(offset)) * spread(scale)


def _in_integers(sums: Tensor, bias: Any, scale: Any, row_scale: Any) -> tuple[Tensor, Tensor]:
    exact = bias is not None and not bias.is_floating_point()
    sums = sums + bias if exact else sums
    if scale is None:
        return sums.long().int(), sums
    shift = 0 if exact or bias is None else bias.double()
    if not scale.is_floating_point():
        scale = scale.to(torch.int64).int().view(torch.float32)
    scaled = sums * scale.double() * (1 if row_scale is None else row_scale.reshape(-1, 1))
    return scaled + shift, scaled.abs() + abs(shift)


def _grouped(a: Arguments) -> Scaled:
    v = a.values
    cut = a.groupList is not None and torch.as_tensor(a.groupList).numel() and len(a.x) == 1
    by_depth, joined = cut and v.get("groupType") == 2, a.splitItem >= 2
    stacked = a.weight[0].dim() == 3 or (by_depth and joined)

    def of(name: str, group: int) -> Any:
        return (v[name][0] if stacked else v[name])[group] if v.get(name) else None

    pairs = []
    for g, part in _groups(a) if cut else zip(range(len(a.x)), itertools.repeat(slice(None))):
        x = a.x[0 if cut else g].double()
        x = x[:, part] if by_depth else x[part]
        weight = a.weight[0][part] if by_depth and joined else of("weight", g)
        weight = _expanded(weight, x.shape[-1], of("antiquantScale", g), of("antiquantOffset", g))
        if a.x[0].is_floating_point():
            bias = of("bias", g).double() if a.bias else 0
            out, terms = x @ weight + bias, x.abs() @ weight.abs() + abs(bias)
        else:
            rows = a.perTokenScale[0 if cut else g] if v.get("perTokenScale") else None
            rows = None if rows is None else rows.flatten()[part]
            out, terms = _in_integers(x @ weight, of("bias", g), of("scale", g), rows)
        pairs.append((_activated(list(_ACTIVATIONS)[v.get("actType", 0)], out), terms))

    def finished(parts: Any) -> Any:
        if joined:
            whole = torch.stack(parts) if by_depth else torch.cat(parts)
            left_over = len(a.x[0]) - len(whole) if cut and not by_depth else 0
            parts = [functional.pad(whole, (0, 0, 0, left_over))]
        return list(parts)

    outs, scales = map(finished, zip(*pairs, strict=True))
    if _grouped_dtype(a) == torch.int8:
        outs = [out.float().nan_to_num().round().clamp(-128, 127).char() for out in outs]
    if "actOut" in v:
        return Scaled((outs, None, None), (scales, None, None))
    return Scaled(outs, scales)


def _grouped_dtype(a: Arguments) -> Any:
    if a.x[0].is_floating_point():
        return a.x[0].dtype
    if not a.scale:
        return torch.int32
    return a.scale[0].dtype if a.scale[0].is_floating_point() else torch.int8


def _listed(d: Draw, counts: list[int], form: int) -> Tensor:
    sizes = torch.tensor(counts, dtype=d.choice(torch.int64, torch.int64, torch.int32))
    if form == 2:
        return torch.stack([d.indices([len(counts)], len(counts), sizes.dtype), sizes], 1)
    return sizes if form else sizes.cumsum(0)


def _weights(d: Draw, kind: str, groups: int, depth: int, columns: int) -> dict[str, Any]:
    """Stacked tensors, by parameter."""

    def numbers(*shape: int, reach: float = 2) -> Tensor:
        return d.tensor([groups, *shape], -reach, reach, d.float_dtype())

    if kind == "floats":
        return {"weight": d.tensor([groups, depth, columns]), "bias": d.maybe(numbers(columns))}
    weight = d.tensor([groups, depth, columns], -128, 127, torch.int8)
    if kind == "integers":
        # Powers of two keep an int8 result clear of the roundings of float32.
        packed = (2.0 ** -d.tensor([groups, columns], 7, 10, torch.int32)).view(torch.int32).long()
        scale = d.choice(None, packed, numbers(reach=1e-3), *[numbers(columns, reach=1e-3)] * 3)
        biases = [None, d.tensor([groups, columns], -999, 999, torch.int32)]
        biases += [numbers(columns)] * (scale is not None and scale is not packed)
        return {"weight": weight, "scale": scale, "bias": d.choice(*biases)}
    if kind == "int4":
        shape = d.choice([depth, columns // 8], [depth // 8, columns])
        weight = d.tensor([groups, *shape], -(2**31), 2**31 - 1, torch.int32)
    shape = [2, columns] if depth % 2 == 0 and d.flag() else [columns]
    return {
        "weight": weight,
        "antiquantScale": numbers(*shape, reach=0.05),
        "antiquantOffset": d.maybe(numbers(*shape, reach=8)),
        "bias": d.maybe(numbers(columns)),
    }


_GROUPED = "GroupedMatmul GroupedMatmulV4 GroupedMatmulV5 GroupedMatmulWeightNz"


@row(_GROUPED, oracle=_grouped, ulps=32, dtypes=_grouped_dtype)
def _grouped_call(d: Draw) -> Sample:
    (counts, columns, depth), plain = _sizes(d), d.name == "GroupedMatmul"
    kind = d.choice("floats", "floats", "floats", "integers", "integers", "int8", "int4")
    if kind == "int4":
        columns, depth = columns // 8 * 8 + 8, depth // 8 * 8 + 8
    given = _weights(d, kind, len(counts), depth, columns)
    total, scale = sum(counts) + d.choice(0, 0, 0, 3), given.get("scale")
    if kind == "floats" and not plain and d.chance(0.3):
        form, bias = d.integer(0, 1), given["bias"]
        return d.named(
            x=[d.tensor([depth, total])],
            weight=[d.tensor([total, columns])],
            bias=None if bias is None else [bias],
            groupList=_listed(d, counts, form),
            splitItem=3,
            groupType=2,
            groupListType=form,
        )

    stacked, cut = d.chance(0.6), d.chance(0.7)
    joined = d.chance(0.6) or (cut and not plain)
    lists = {name: [t] if stacked else list(t) for name, t in given.items() if t is not None}
    gives_floats = kind != "integers" or (scale is not None and scale.is_floating_point())
    by_row = kind == "integers" and gives_floats and d.flag()
    batch = [2] * (not cut and not joined and not by_row and d.flag())
    heights = [total] if cut else counts
    dtype, reach = (torch.int8, 128) if kind == "integers" else (d.dtype, 2)
    form = d.integer(0, 2 if cut else 0)
    ends = list(itertools.accumulate(counts))
    return d.named(
        x=[d.tensor([*batch, rows, depth], -reach, reach, dtype) for rows in heights],
        perTokenScale=[d.tensor([rows]) for rows in heights] if by_row else None,
        groupList=(ends if plain else _listed(d, counts, form)) if cut else None,
        splitItem=d.integer(0, 1) + 2 * joined,
        groupType=0 if cut else -1,
        groupListType=form,
        actType=d.choice(0, 0, 0, 1, 2, 4, 5) if gives_floats else 0,
        **lists,
    )


def _accumulated(a: Arguments) -> Tensor:
    x, weight = a.x.T if a.transposeX else a.x, a.weight.T if a.transposeWeight else a.weight
    products = [x[:, part] @ weight[part] for _, part in _groups(a)]
    return torch.as_tensor(a.sums + torch.stack(products).view(a.sums.shape))


@row("GroupedMatmulAdd GroupedMatmulAddV2", oracle=_accumulated, scale="absolute", ulps=32)
def _accumulating(d: Draw) -> Sample:
    (counts, columns, rows), form = _sizes(d), d.integer(0, d.name.endswith("V2"))
    x, weight = (d.tensor([sum(counts) + 1, size]) for size in (min(rows, 130), columns))
    sums = d.tensor([len(counts), x.shape[1], columns], dtype=d.choice(torch.float32, d.dtype))
    turn_x, turn_weight = d.chance(0.7), d.chance(0.3)
    return d.named(
        x=x if turn_x else x.T,
        weight=weight.T if turn_weight else weight,
        groupList=_listed(d, counts, form),
        sums=sums if d.flag() else sums.flatten(0, 1),
        transposeX=turn_x,
        transposeWeight=turn_weight,
        groupListType=form,
    )


def _scaled_sums(a: Arguments) -> Tensor:
    weight, scale = (x[0] if isinstance(x, list) else x for x in (a.weight, a.scale))
    out = torch.zeros(len(a.x), weight.shape[2], dtype=torch.float64)
    for g, part in _groups(a):
        out[part] = a.x[part].double() @ weight[g].double() * scale[g]
    return out if a.perTokenScale is None else out * a.perTokenScale.reshape(-1, 1)


def _gated(a: Arguments) -> Tensor:
    sums = _scaled_sums(a)
    return functional.silu(sums[:, : sums.shape[1] // 2]) * sums[:, sums.shape[1] // 2 :]


def _steps(a: Arguments) -> Any:
    """The codes are left to `_check_codes`, since float32 may round one either way."""
    steps = functional.pad(_gated(a).abs(), (0, 1)).amax(1) / 127
    return None, steps, torch.zeros(())


def _check_codes(name: str, codes: Tensor, steps: Tensor, *rest: Any) -> None:
    op = _definitions.find(name)
    exact = _gated(Arguments(op, widened(op, rest[-len(op.inputs) :])))
    steps = steps.double().reshape(-1, 1)
    assert ((codes * steps - exact).abs() <= 0.501 * steps).all(), "out: a code is not the nearest"


def _summed_by_token(a: Arguments) -> Scaled:
    rows = _scaled_sums(a) * (1 if a.logit is None else a.logit.reshape(-1, 1))
    tokens = a.indices.flatten().long()
    out, terms = (torch.zeros(a.out.shape).index_add(0, tokens, y) for y in (rows, rows.abs()))
    if a.shared is not None:
        part = slice(a.sharedOffset, a.sharedOffset + len(a.shared))
        out[part] += a.sharedWeight * a.shared
        terms[part] += (a.sharedWeight * a.shared).abs()
    return Scaled(out, terms)


_GATED = [f"GroupedMatmulSwigluQuant{form}" for form in ("WeightNZ", "V2", "WeightNzV2")]
_SUMMED = [f"GroupedMatmulFinalizeRouting{form}" for form in ["V2", "V3", "WeightNz", "WeightNzV2"]]
row(" ".join(_SUMMED), oracle=_summed_by_token, ulps=8)
for _name in _GATED:
    row(_name, oracle=_steps, ulps=32, check=functools.partial(_check_codes, _name))


@row(" ".join(_GATED + _SUMMED), dtypes=lambda _: torch.float32)
def _coded_layer(d: Draw) -> Sample:
    (counts, half, depth), tokens = _sizes(d), d.integer(2, 9)
    rows, form = sum(counts) + d.choice(0, 2), d.integer(0, not d.name.endswith("NZ"))
    weight = d.tensor([len(counts), depth, 2 * half], -128, 127, torch.int8)
    scale = d.tensor([len(counts), 2 * half], -1e-3, 1e-3)
    listed = d.op.param("weight").kind == "tensor_list"
    row_scale = d.tensor([rows], 0.01, 0.02, torch.float32)
    return d.named(
        x=d.tensor([rows, depth], -128, 127, torch.int8),
        weight=[weight] if listed else weight,
        scale=[scale] if listed else scale,
        perTokenScale=row_scale if d.name in _GATED else d.maybe(row_scale),
        groupList=_listed(d, counts, form),
        groupListType=form,
        shared=d.maybe(d.tensor([tokens - 1, 2 * half])),
        logit=d.maybe(d.tensor([rows])),
        indices=d.indices([rows], tokens),
        sharedWeight=d.choice(1.0, 0.5),
        sharedOffset=d.integer(0, 1),
        out=torch.ones(tokens, 2 * half),
    )


def _feed_forward(a: Arguments) -> Scaled:
    x = a.x.reshape(a.x.shape[:-1].numel(), a.x.shape[-1])
    ends = a.expertTokens if a.tokensAreEnds else list(itertools.accumulate(a.expertTokens or []))
    out, scale = (torch.zeros(len(x), a.weight2.shape[-1]) for _ in range(2))

    def layer(number: int, expert: Any, x: Tensor, terms: Tensor) -> tuple[Tensor, Tensor]:
        names = ("weight", "bias", "antiquantScale", "antiquantOffset")
        given = (a.values[f"{name}{number}"] for name in names)
        weight, bias, *codes = (None if each is None else each[expert] for each in given)
        assert weight is not None
        weight = _expanded(weight, len(weight), *codes)
        shift = 0 if bias is None else bias
        return x @ weight + shift, terms @ weight.abs() + abs(shift)

    parts = itertools.starmap(slice, itertools.pairwise([0, *(ends or [])]))
    for expert, part in enumerate(parts) if ends else [(..., slice(None))]:
        hidden, terms = layer(1, expert, x[part], x[part].abs())
        if a.activation.endswith("glu"):
            half = hidden.shape[1] // 2
            hidden = _activated(a.activation, hidden[:, :half]) * hidden[:, half:]
            terms = terms[:, :half] * terms[:, half:]
        else:
            hidden = _activated(a.activation, hidden)
        out[part], scale[part] = layer(2, expert, hidden, terms)
    shape = *a.x.shape[:-1], out.shape[1]
    return Scaled(out.view(shape), scale.view(shape))


@row("FFNV2", oracle=_feed_forward, ulps=32, dtypes=lambda a: a.x.dtype)
def _block(d: Draw) -> Sample:
    counts, hidden, depth = _sizes(d)
    activation, experts, ends = d.choice(*d.op.param("activation").choices), d.flag(), d.flag()
    depth, given = min(depth, 96), {}
    widths = (depth, hidden * (1 + activation.endswith("glu"))), (hidden, depth)
    for number, shape in enumerate(widths, 1):
        layer = _weights(d, d.choice("floats", "floats", "int8"), len(counts), *shape)
        for name, t in layer.items():
            rows = t[:, 0] if t is not None and name != "weight" and t.dim() == 3 else t
            given[f"{name}{number}"] = rows if experts or rows is None else rows[0]
    tokens = list(itertools.accumulate(counts)) if ends else counts
    leading = d.choice([sum(counts)], [2, (sum(counts) + 1) // 2])
    return d.named(
        x=d.tensor([*leading, depth]),
        expertTokens=tokens if experts else None,
        activation=activation,
        tokensAreEnds=ends,
        **given,
    )


def _fused(a: Arguments) -> Scaled:
    bias = 0 if a.bias is None else a.bias
    sums, terms = a.a @ a.b + bias, a.a.abs() @ a.b.abs() + abs(bias)
    if a.step == "add":
        return Scaled(sums + a.c, terms + a.c.abs())
    if a.step == "mul":
        return Scaled(sums * a.c, terms * a.c)
    return Scaled(_activated(a.step, sums), terms)


row("FusedMatmul", dtypes=lambda a: torch.float32 if a.step == "16cast32" else a.a.dtype)


@row("FusedMatmul", oracle=_fused, ulps=32)
def _product_and_step(d: Draw) -> Sample:
    (counts, columns, depth), step = _sizes(d), d.choice(*d.op.param("step").choices)
    shape = [*[2] * d.flag(), sum(counts), columns]
    c = d.tensor(d.broadcast(shape)) if step in ("add", "mul") else None
    bias = d.maybe(d.tensor([columns]))
    return d.tensor([*shape[:-1], depth]), d.tensor([depth, columns]), bias, c, step


def _by_heads(a: Arguments) -> Tensor:
    x, weight = a.x.permute(a.permX or [0, 1, 2]), a.weight.permute(a.permWeight or [0, 1, 2])
    out: Tensor = (x @ weight).transpose(0, 1)
    if a.parts == 1:
        return out
    return out.reshape(len(out), a.parts, len(x) * out.shape[2] // a.parts).transpose(0, 1)


_BY_HEADS = "TransposeBatchMatMul TransposeBatchMatMulWeightNz"


@row(_BY_HEADS, oracle=_by_heads, scale="absolute", ulps=32)
def _heads(d: Draw) -> Sample:
    (counts, columns, depth), heads = _sizes(d), d.choice(1, 2, 4)
    orders = [d.rng.sample(range(3), 3) for _ in range(2)]
    shapes = [heads, counts[0], depth], [heads, depth, columns]
    x, weight = (
        d.tensor([shape[order.index(axis)] for axis in range(3)])
        for shape, order in zip(shapes, orders, strict=True)
    )
    return x, weight, None, None, *orders, [1, 0, 2], 0, d.choice(1, 1, heads, columns)


_V4, _CALL = "GroupedMatmulV4", ([ones(4, 3)], [ones(2, 3, 5)])
_MISFITS: dict[str, dict[str, Any]] = {
    "groupList: expected an end of 3 to 4 in entry 1, given 2": {},
    "groupList: expected a size of 0 to 1 in entry 1, given 2": {"groupListType": 1},
    "groupList: .* 0 to 1, given 2": {"groupList": torch.tensor([[2, 1]]), "groupListType": 2},
    r"groupList: expected shape \[2\]": {"groupList": torch.tensor([1, 2, 4])},
    r"weight\[0\]: expected shape \[2, 3, 5\]": {"weight": [ones(2, 4, 5)]},
    r"bias\[0\]: expected shape \[2, 5\]": {"bias": [ones(5)]},
    "scale: expected null, since x is not int8": {"scale": [ones(2, 5)]},
    "weight: expected floats, since antiquantScale is null": {"weight": [ones(2, 3, 5).char()]},
    "offset: expected null": {"offset": [ones(2, 5)]},
    "groupType: expected -1, 0 or 2": {"groupType": 1},
    "actType: expected 0, 1, 2, 4 or 5": {"actType": 3},
}
for _pattern, _change in _MISFITS.items():
    refuse(_V4, _pattern, *_CALL, **{"groupList": torch.tensor([3, 2]), "splitItem": 2, **_change})
refuse("GroupedMatmul", "groupList: expected ends that rise", *_CALL, groupList=[3, 5])
_ADDED = ones(4, 3), ones(4, 5), torch.tensor([1, 5]), ones(2, 3, 5)
refuse("GroupedMatmulAdd", "groupList: expected an end of 1 to 4", *_ADDED)
_BLOCK = ones(4, 3), ones(2, 3, 5), ones(2, 5, 3)
refuse("FFNV2", "expertTokens: expected groups that lie within 4", *_BLOCK, [3, 2])
refuse("FFNV2", "activation: expected one without a gate", *_BLOCK, [2, 2], activation="swiglu")
refuse("FFNV2", "deqScale1: expected null", *_BLOCK, [2, 2], deqScale1=ones(5))
refuse("FusedMatmul", "c: expected a tensor", ones(2, 3), ones(3, 4), step="add")
refuse(_BY_HEADS, "permX: .* an order of 0, 1 and 2", *_BLOCK[1:], permX=[1, 1, 2])
