"""LSTM and GRU, as plain loops over their formulas.

Those also give the saved gates, and take padded sequences, which ATen's operators do not.
tests/python/ops/test_recurrent.py holds ours against torch's modules too.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from opsnn._check.draw import Draw, Sample
from opsnn._check.oracle import members
from opsnn._check.rows import Arguments, Scaled, gradient, ones, refuse, row
from opsnn._check.table.normalization import wide

_SAVED = {4: ("i", "g", "f", "o", "h", "c", "tanhC"), 3: ("r", "z", "n", "hn", "h")}


def _lstm_step(sums: Tensor, c: Tensor) -> dict[str, Tensor]:
    i, f, g, o = sums.unflatten(1, (4, c.shape[1])).unbind(1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    c = f * c + i * g
    return {"i": i, "f": f, "g": g, "o": o, "c": c, "tanhC": c.tanh(), "h": o * c.tanh()}


def _gru_step(inputs: Tensor, hidden: Tensor, h: Tensor) -> dict[str, Tensor]:
    (xr, xz, xn), (hr, hz, hn) = (
        x.unflatten(1, (3, h.shape[1])).unbind(1) for x in (inputs, hidden)
    )
    r, z = (xr + hr).sigmoid(), (xz + hz).sigmoid()
    n = (xn + r * hn).tanh()
    return {"r": r, "z": z, "n": n, "hn": hn, "h": (1 - z) * n + z * h}


def _direction(x: Tensor, params: Any, states: dict[str, Tensor], times: Any, sizes: Any) -> Any:
    """The values of each step, in the order of time, and the last states."""
    biases, steps = params[2:] or (None, None), {}
    for t in times:
        inputs, hidden = (
            F.linear(x[t], params[0], biases[0]),
            F.linear(states["h"], params[1], biases[1]),
        )
        is_lstm = "c" in states
        new = (
            _lstm_step(inputs + hidden, states["c"])
            if is_lstm
            else _gru_step(inputs, hidden, states["h"])
        )
        new["out"] = new["h"]
        if sizes is not None:
            active = torch.arange(x.shape[1])[:, None] < sizes[t]
            new = {name: value.where(active, states.get(name, 0)) for name, value in new.items()}
        steps[t], states = new, {name: new[name] for name in states}
    return {name: torch.stack([steps[t][name] for t in range(len(x))]) for name in new}, states


def _run(a: Any, x: Tensor, params: Any, hx: Any) -> list[Any]:
    """The output and the last states, and then the saved lists."""
    sizes = a.batchSizes if a.batchSizes is not None and a.batchSizes.numel() else None
    if sizes is not None:
        x = x.unflatten(0, (len(sizes), -1))
    elif a.batchFirst:
        x = x.transpose(0, 1)
    count, directions, cells, lasts = 4 if a.hasBiases else 2, 1 + a.bidirectional, [], []
    for k in range(a.numLayers * directions):
        states = {name: each[k] for name, each in zip("hc", hx, strict=False)}
        times = range(len(x))[:: -1 if k % directions else 1]
        cell, last = _direction(x, params[k * count : (k + 1) * count], states, times, sizes)
        cells.append(cell)
        lasts.append(last)
        if (k + 1) % directions == 0:
            x = torch.cat([each["out"] for each in cells[-directions:]], 2)
    ends = [torch.stack([last[name] for last in lasts]) for name in lasts[0]]
    saved = [[cell[name] for cell in cells] for name in _SAVED[2 + len(hx)]]
    return [x.transpose(0, 1) if a.batchFirst else x, *ends, *saved]


def _forward(a: Arguments) -> Scaled:
    results = _run(a, a.x, a.params, members(a.hx))
    if a.op.name == "GRU" and a.numLayers > 1:
        results[-1][-1 - a.bidirectional][-1:, :1, :1] = a.dropout
    return Scaled(results, 1)


def _forward_dtypes(a: Arguments) -> Any:
    states = len(members(a.hx))
    return [a.x.dtype] * (1 + states) + [wide(a.x.dtype)] * len(_SAVED[2 + states])


def _backward(a: Arguments) -> Scaled:
    hx = members(a.hx)
    weights = a.dy, a.dlastH, a.values.get("dlastC")

    def loss(x: Tensor, *rest: Tensor) -> Any:
        results = _run(a, x, rest[len(hx) :], rest[: len(hx)])[: 1 + len(hx)]
        pairs = zip(results, weights, strict=False)
        return sum((result * (0 if weight is None else weight)).sum() for result, weight in pairs)

    found = gradient(loss, torch.ones(()), a.x, *hx, *a.params)
    largest = max([1.0, *(float(each.abs().max()) for each in found if each.numel())])
    return Scaled((*found[: 1 + len(hx)], list(found[1 + len(hx) :])), largest)


@row("LSTM GRU", oracle=_forward, ulps=8)
@row("LSTM GRU", dtypes=_forward_dtypes)
@row("LstmBackward GRUBackward", oracle=_backward, ulps=8, dtypes=lambda a: a.x.dtype)
def _sequences(d: Draw) -> Sample:
    """A large one has many rows, which threads share, or many units."""
    gates, times, features = 3 if "GRU" in d.name else 4, d.integer(1, 3), d.size(1, 17)
    rows, units = d.choice((75, 35), (5, 150)) if d.large else (d.size(1, 8), d.size(1, 33))
    layers, directions = (1, 1) if d.large else d.choice((1, 1), (1, 1), (1, 2), (2, 1), (2, 2))
    options: dict[str, Any] = {"hasBiases": d.flag(), "numLayers": layers, "train": d.flag()}
    options |= {"bidirectional": directions == 2, "batchFirst": d.flag(), "batchSizes": None}
    x = d.tensor([rows, times, features] if options["batchFirst"] else [times, rows, features])
    if d.chance(0.3):
        sizes = d.indices([times], rows + 1).sort(descending=True).values
        x, options = x.flatten(0, 1), options | {"batchFirst": False, "batchSizes": sizes}
    params = []
    for k in range(layers * directions):
        widths = features if k < directions else directions * units, units
        params += [d.tensor([gates * units, n], -(n**-0.5), n**-0.5) for n in widths]
        params += [d.tensor([gates * units], -1, 1) for _ in range(2 * options["hasBiases"])]
    hx = [d.tensor([layers * directions, rows, units], -1, 1) for _ in range(gates - 2)]
    given = options | {"x": x, "params": params, "hx": hx if gates == 4 else hx[0]}
    if "Backward" in d.name:
        exact = x.double(), [each.double() for each in params], [each.double() for each in hx]
        out, *rest = _run(Arguments(d.op, d.named(**given)), *exact)
        lists = zip(_SAVED[gates], rest[len(hx) :], strict=True)
        given |= {name: [x.to(wide(d.dtype)) for x in each] for name, each in lists}
        if gates == 3 and layers > 1:
            given["h"][-directions][-1, 0, 0] = 0  # The dropout.
        given |= {name: d.maybe(d.tensor(hx[0].shape)) for name in ("dlastH", "dlastC")}
        given["dy"] = d.maybe(d.tensor(out.shape))
    return d.named(**given)


def _cell(a: Arguments) -> Scaled:
    terms = [x for x in (a.inputGates, a.hiddenGates, a.inputBias, a.hiddenBias) if x is not None]
    new = _lstm_step(sum(terms[1:], terms[0]), a.c)
    return Scaled((new["h"], new["c"], torch.cat([new[name] for name in "ifgo"], 1)), 2)


def _cell_backward(a: Arguments) -> Scaled:
    """tests/python/ops/test_recurrent.py holds it against autograd too."""
    i, f, g, o = a.gates.unflatten(1, (4, a.c.shape[1])).unbind(1)
    dh, dnew = (0 * a.c if each is None else each for each in (a.dnewH, a.dnewC))
    tanh = a.newC.tanh()
    dc, size = dnew + dh * o * (1 - tanh**2), (dh.abs() + dnew.abs()) * (1 + a.c.abs())
    parts = (
        dc * g * i * (1 - i),
        dc * a.c * f * (1 - f),
        dc * i * (1 - g**2),
        dh * tanh * o * (1 - o),
    )
    dgates, sizes = torch.cat(parts, 1), size.repeat(1, 4)
    return Scaled((dgates, dc * f, dgates.sum(0)), (sizes, size, sizes.sum(0)))


@row("ThnnFusedLstmCell", oracle=_cell, ulps=4)
@row("ThnnFusedLstmCellBackward", oracle=_cell_backward, ulps=4)
def _step(d: Draw) -> Sample:
    shape = [d.size(15, 65), 600] if d.large else d.shape(2, 2)
    gates = [shape[0], 4 * shape[1]]
    given: dict[str, Any] = {name: d.tensor(shape) for name in ("c", "newC")}
    given |= {name: d.tensor(gates) for name in ("inputGates", "hiddenGates")}
    given |= {name: d.maybe(d.tensor(gates[1:], -1, 1)) for name in ("inputBias", "hiddenBias")}
    given |= {name: d.maybe(d.tensor(shape)) for name in ("dnewH", "dnewC")}
    return d.named(**given, gates=d.tensor(gates, 0, 1), hasBias=d.flag())


def _gru_cell(a: Arguments) -> Scaled:
    pairs = (a.inputGates, a.inputBias), (a.hiddenGates, a.hiddenBias)
    inputs, hidden = (gates if bias is None else gates + bias for gates, bias in pairs)
    new = _gru_step(inputs, hidden, a.h)
    return Scaled((new["h"], torch.cat([new["r"], new["z"], new["n"], a.h, new["hn"]], 1)), 4)


def _gru_cell_backward(a: Arguments) -> Scaled:
    """tests/python/ops/test_recurrent.py holds it against autograd too."""
    r, z, n, h, hn = a.saved.unflatten(1, (5, a.dnewH.shape[1])).unbind(1)
    dn = a.dnewH * (1 - z) * (1 - n**2)
    dr, dz = dn * hn * r * (1 - r), a.dnewH * (h - n) * z * (1 - z)
    both, sizes = [torch.cat([dr, dz, x], 1) for x in (dn, dn * r)], a.dnewH.abs().repeat(1, 3)
    results = *both, a.dnewH * z, *(each.sum(0) for each in both)
    return Scaled(results, (sizes, sizes, a.dnewH.abs(), sizes.sum(0), sizes.sum(0)))


@row("ThnnFusedGruCell", oracle=_gru_cell, ulps=4)
@row("ThnnFusedGruCellBackward", oracle=_gru_cell_backward, ulps=4)
def _gru_cells(d: Draw) -> Sample:
    rows, units = (d.size(15, 33), 300) if d.large else d.shape(2, 2)
    given: dict[str, Any] = {name: d.tensor([rows, units]) for name in ("h", "dnewH")}
    given |= {name: d.tensor([rows, 3 * units]) for name in ("inputGates", "hiddenGates")}
    given |= {name: d.maybe(d.tensor([3 * units], -1, 1)) for name in ("inputBias", "hiddenBias")}
    return d.named(**given, saved=d.tensor([rows, 5 * units], 0, 1), hasBias=d.flag())


@row("TransformBiasRescaleQkv", ulps=2)
def _projection(d: Draw) -> Sample:
    heads, width = d.size(1, 4), d.size(1, 33)
    shape = [3, 90 if d.large else d.size(1, 8), 3 * heads * width]
    return d.tensor(shape), d.tensor(shape[2:]), heads


_H, _X = ones(1, 2, 3), ones(5, 2, 4)
_GRU, _PACKED = (_X, [ones(9, 4), ones(9, 3)], _H), ones(4, 4)
refuse("GRU", r"params\[1\]: expected shape \[9, 3\]", *_GRU, params=[ones(9, 4)] * 2)
refuse("GRU", "params: expected a length of 4, given 2", *_GRU, hasBiases=True)
refuse("GRU", r"hx: expected shape \[2, 2, 3\]", *_GRU, bidirectional=True)
refuse("GRU", "x: expected rank 3", *_GRU, x=_PACKED)
_GROWING = r"batchSizes: expected sizes that never grow, .* given 2 at position \[1\]"
refuse("GRU", _GROWING, *_GRU, torch.tensor([1, 2]), x=_PACKED)
refuse("ThnnFusedGruCell", r"hiddenGates: expected shape \[2, 9\]", ones(2, 9), _H[0], _H[0])
refuse("ThnnFusedGruCellBackward", r"saved: expected shape \[2, 15\]", _H[0], _H[0])
refuse("LSTM", "hx: expected a length of 2", _X, [ones(12, 4), ones(12, 3)], [_H])
refuse("ThnnFusedLstmCell", r"hiddenGates: expected shape \[2, 12\]", ones(2, 12), _H[0], _H[0])
refuse("TransformBiasRescaleQkv", "qkv: expected a last size that is a multiple", _H, ones(3), 2)
