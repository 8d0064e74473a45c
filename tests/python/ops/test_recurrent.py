"""LSTM, GRU and the LSTM's cell against torch's modules and their gradients."""

import pytest
import torch
from torch.nn.utils import rnn
from torch.testing import assert_close

from opsnn import ops


def run(module, x, hx, **options):
    params = [each.detach() for each in module.parameters()]
    options |= {"hasBiases": module.bias, "numLayers": module.num_layers}
    options |= {"bidirectional": module.bidirectional, "batchFirst": module.batch_first}
    is_lstm = isinstance(module, torch.nn.LSTM)
    results = (ops.LSTM if is_lstm else ops.GRU)(x, params, hx, train=True, **options)

    def backward(dy):
        if is_lstm:
            return ops.LstmBackward(x, hx, params, dy, None, None, *results[3:], **options)
        return ops.GRUBackward(x, params, hx, dy, None, *results[2:], **options)

    return results[: 2 + is_lstm], backward


def states_of(kind, *shape):
    states = [torch.randn(shape, dtype=torch.float64) for _ in range(1 + (kind is torch.nn.LSTM))]
    return states if len(states) == 2 else states[0]


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_a_stack_and_its_gradients(kind):
    torch.manual_seed(0)
    module = kind(5, 19, 3, batch_first=True, bidirectional=True, dtype=torch.float64)
    x, hx = torch.randn(4, 9, 5, dtype=torch.float64), states_of(kind, 6, 4, 19)
    (y, *last), backward = run(module, x, hx)
    leaf = x.clone().requires_grad_()
    wanted, ends = module(leaf, hx)
    assert_close([y, *last], [wanted, *(ends if kind is torch.nn.LSTM else [ends])])
    dy = torch.randn_like(y)
    dx, *_, dparams = backward(dy)
    assert_close([dx, *dparams], [*torch.autograd.grad(wanted, [leaf, *module.parameters()], dy)])


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_a_sequence_that_keeps_its_padding_matches_a_packed_one(kind):
    torch.manual_seed(0)
    module = kind(3, 6, 2, bidirectional=True, dtype=torch.float64)
    x, hx = torch.randn(5, 4, 3, dtype=torch.float64), states_of(kind, 4, 4, 6)
    packed = rnn.pack_padded_sequence(x, [5, 3, 3, 1])
    x = rnn.pad_packed_sequence(packed, padding_value=torch.nan)[0]
    (y, *last), backward = run(module, x.flatten(0, 1), hx, batchSizes=packed.batch_sizes)
    wanted, ends = module(packed, hx)
    wanted = rnn.pad_packed_sequence(wanted)[0]
    assert_close([y, *last], [wanted, *(ends if kind is torch.nn.LSTM else [ends])])
    dy = torch.randn_like(y)
    assert_close(backward(dy)[-1], [*torch.autograd.grad(wanted, [*module.parameters()], dy)])


def test_the_cell_and_its_gradients():
    torch.manual_seed(0)
    cell = torch.nn.LSTMCell(3, 21, dtype=torch.float64)
    x, (h, c, dh, dc) = torch.randn(4, 3).double(), torch.randn(4, 4, 21).double()
    w_ih, w_hh, *biases = (each.detach() for each in cell.parameters())
    new_h, new_c, gates = ops.ThnnFusedLstmCell(x @ w_ih.T, h @ w_hh.T, c, *biases)
    dgates, *rest = ops.ThnnFusedLstmCellBackward(dh, dc, c, new_c, gates, True)
    wanted = cell(x, (h, c.requires_grad_()))
    assert_close((new_h, new_c), wanted)
    found = torch.autograd.grad(wanted, [cell.weight_ih, c, cell.bias_hh], (dh, dc))
    assert_close((dgates.T @ x, *rest), found)
