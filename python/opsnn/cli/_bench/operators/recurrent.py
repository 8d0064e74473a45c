"""Recurrent layers against torch's modules, and the steps between two products."""

import functools
from typing import Any

import torch

from opsnn import ops
from opsnn.cli._bench.cases import Race
from opsnn.cli._bench.operators import FP32, benchmark, randn

_SEQUENCES = {
    f"{times} steps of {rows}x{units}": (times, rows, units)
    for times, rows, units in [(128, 32, 256), (256, 1, 256), (64, 64, 64)]
}


def _layer(name: str, case: Any, dtype: torch.dtype) -> Race:
    is_lstm, (_, rows, units) = name.upper().startswith("LSTM"), case
    module = (torch.nn.LSTM if is_lstm else torch.nn.GRU)(units, units)
    x, states = randn(case), [randn((1, rows, units)) / 2 for _ in range(1 + is_lstm)]
    params, hx = [each.detach() for each in module.parameters()], states if is_lstm else states[0]
    forward = functools.partial(ops.LSTM if is_lstm else ops.GRU, x, params, hx, hasBiases=True)
    if not name.endswith("Backward"):
        return Race(lambda: forward()[0], {"torch": torch.no_grad()(lambda: module(x, hx)[0])})
    leaves = [x.detach().requires_grad_(), *module.parameters()]
    y, dy, saved = module(leaves[0], hx)[0], randn(case), forward(train=True)[2 + is_lstm :]
    given = (x, hx, params, dy, None, None) if is_lstm else (x, params, hx, dy, None)
    peers = {"autograd": lambda: torch.autograd.grad(y, leaves, dy, retain_graph=True)[0]}
    return Race(lambda: getattr(ops, name)(*given, *saved, hasBiases=True)[0], peers)


for _name in ("LSTM", "LstmBackward", "GRU", "GRUBackward"):
    benchmark(_name, 1, _SEQUENCES, functools.partial(_layer, _name), FP32)


def _cell(name: str, shape: Any, dtype: torch.dtype) -> Race:
    """ATen's has no CPU kernel. The peer is what torch.lstm_cell does after its products."""
    wide = (shape[0], 4 * shape[1])
    inputs, hidden, c, dh, dc = (randn(each, dtype) for each in (wide, wide, shape, shape, shape))

    def step(inputs: torch.Tensor, c: torch.Tensor) -> Any:
        i, f, g, o = (inputs + hidden).unsafe_chunk(4, 1)
        new = (f.sigmoid_() * c).add_(i.sigmoid_() * g.tanh_())
        return o.sigmoid_() * new.tanh(), new

    if name == "ThnnFusedLstmCell":
        return Race(
            lambda: ops.ThnnFusedLstmCell(inputs, hidden, c)[:2], {"torch": lambda: step(inputs, c)}
        )
    leaves = [each.detach().requires_grad_() for each in (inputs, c)]
    results, saved = step(*leaves), ops.ThnnFusedLstmCell(inputs, hidden, c)[1:]
    peers = {"autograd": lambda: torch.autograd.grad(results, leaves, (dh, dc), retain_graph=True)}
    return Race(lambda: ops.ThnnFusedLstmCellBackward(dh, dc, c, *saved)[:2], peers)


for _name in ("ThnnFusedLstmCell", "ThnnFusedLstmCellBackward"):
    benchmark(_name, 1, [(256, 1024)], functools.partial(_cell, _name))


def _gru_cell(name: str, shape: Any, dtype: torch.dtype) -> Race:
    """Likewise for torch.gru_cell."""
    wide = (shape[0], 3 * shape[1])
    *given, dh = (randn(each, dtype) for each in (wide, wide, shape, shape))

    def step(inputs: torch.Tensor, hidden: torch.Tensor, h: torch.Tensor) -> Any:
        (xr, xz, xn), (hr, hz, hn) = inputs.chunk(3, 1), hidden.chunk(3, 1)
        n = torch.addcmul(xn, (xr + hr).sigmoid_(), hn).tanh_()
        return torch.lerp(n, h, (xz + hz).sigmoid_())

    if name == "ThnnFusedGruCell":
        return Race(lambda: ops.ThnnFusedGruCell(*given)[0], {"torch": lambda: step(*given)})
    leaves = [each.detach().requires_grad_() for each in given]
    result, saved = step(*leaves), ops.ThnnFusedGruCell(*given)[1]
    peers = {"autograd": lambda: torch.autograd.grad(result, leaves, dh, retain_graph=True)}
    return Race(lambda: ops.ThnnFusedGruCellBackward(dh, saved)[:3], peers)


for _name in ("ThnnFusedGruCell", "ThnnFusedGruCellBackward"):
    benchmark(_name, 1, [(256, 1024)], functools.partial(_gru_cell, _name))

benchmark("TransformBiasRescaleQkv", 1, {"4x128, 12 heads": ((4, 128, 2304), (2304,), 12)})
