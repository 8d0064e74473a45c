"""LSTM, GRU and their cells against torch's modules and their gradients."""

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


def test_the_gru_cell_and_its_gradients():
    torch.manual_seed(0)
    cell = torch.nn.GRUCell(3, 21, dtype=torch.float64)
    x, (h, dnew) = torch.randn(4, 3).double(), torch.randn(2, 4, 21).double()
    w_ih, w_hh, *biases = (each.detach() for each in cell.parameters())
    new, saved = ops.ThnnFusedGruCell(x @ w_ih.T, h @ w_hh.T, h, *biases)
    dinputs, dhidden, dh, *dbiases = ops.ThnnFusedGruCellBackward(dnew, saved, True)
    wanted = cell(x, h.requires_grad_())
    assert_close(new, wanted)
    found = torch.autograd.grad(wanted, [cell.weight_ih, h, cell.bias_ih, cell.bias_hh], dnew)
    assert_close((dinputs.T @ x, dh + dhidden @ w_hh, *dbiases), found)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
def test_dropout_between_layers_has_one_mask_forward_and_backward(kind):
    """The second layer's first gate takes each input alone, and so shows the mask."""
    torch.manual_seed(0)
    units, chance, is_lstm = 32, 0.25, kind is torch.nn.LSTM
    both = kind(5, units, 2, bias=False, dtype=torch.float64)
    with torch.no_grad():
        both.weight_ih_l1[:units], both.weight_hh_l1[:units] = torch.eye(units), 0
    x, hx = torch.randn(9, 8, 5, dtype=torch.float64), states_of(kind, 2, 8, units)
    options = {"numLayers": 2, "train": True, "dropout": chance}
    params, dy = [each.detach() for each in both.parameters()], torch.randn(9, 8, units).double()
    y, *rest = (ops.LSTM if is_lstm else ops.GRU)(x, params, hx, **options)
    saved = rest[1 + is_lstm :]
    kept = saved[0][1] != 0.5
    assert abs(kept.double().mean() - (1 - chance)) < 0.04

    def layer(k, inputs):
        first = [each[k : k + 1] for each in hx] if is_lstm else hx[k : k + 1]
        step = torch.lstm if is_lstm else torch.gru
        return step(inputs, first, both.all_weights[k], False, 1, 0.0, True, False, False)[0]

    leaf = x.clone().requires_grad_()
    wanted = layer(1, layer(0, leaf) * kept / (1 - chance))
    assert_close(y, wanted)
    if is_lstm:
        dx, *_, dparams = ops.LstmBackward(x, hx, params, dy, None, None, *saved, **options)
    else:
        dx, _, dparams = ops.GRUBackward(x, params, hx, dy, None, *saved, numLayers=2)
    assert_close([dx, *dparams], [*torch.autograd.grad(wanted, [leaf, *both.parameters()], dy)])
    other = (ops.LSTM if is_lstm else ops.GRU)(x + 1e-3, params, hx, **options)[2 + is_lstm]
    assert (kept != (other[1] != 0.5)).double().mean() > 0.3
