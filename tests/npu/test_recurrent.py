"""LSTMs, most of which torch_npu asks for by type as the 910B."""

import copy

import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

slow = pytest.mark.slow


def check(module, x, state, dtype=torch.float32):
    """Holds the results and every gradient to float64 on the CPU."""
    module, operands = module.to(dtype), [each.to(dtype) for each in (x, *state)]
    sides = []
    for place in [("npu", dtype), ("cpu", torch.float64)]:
        layer = copy.deepcopy(module).to(*place)
        leaves = [each.to(*place).requires_grad_() for each in operands]
        results = tree_leaves(layer(leaves[0], tuple(leaves[1:])))
        weights = [(torch.arange(y.numel()) % 5 / 2 - 1).view(y.shape).to(*place) for y in results]
        gradients = torch.autograd.grad(results, [*leaves, *layer.parameters()], weights)
        sides.append([each.detach().cpu().double() for each in (*results, *gradients)])
    bound = 32 * torch.finfo(dtype).eps if dtype == torch.float32 else 4 * torch.finfo(dtype).eps
    assert_close(*sides, rtol=bound, atol=bound)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"num_layers": 2, "bidirectional": True, "batch_first": True}, torch.float32),
        pytest.param({"num_layers": 3}, torch.float32, marks=slow),
        pytest.param({"bias": False}, torch.float32, marks=slow),
        pytest.param({"bidirectional": True}, torch.float16, marks=slow),
        pytest.param({}, torch.bfloat16, marks=slow),
    ],
)
def test_lstm(options, dtype):
    lstm = torch.nn.LSTM(4, 5, **options)
    cells, rows = lstm.num_layers * (1 + lstm.bidirectional), 6 if lstm.batch_first else 3
    check(lstm, torch.randn(6, 3, 4), torch.randn(2, cells, rows, 5), dtype)


@pytest.mark.parametrize("bias", [True, False])
def test_lstm_cell(bias, soc):
    if "910B" not in soc:
        pytest.skip("as the 950, the client refuses LSTMCell")
    check(torch.nn.LSTMCell(4, 5, bias), torch.randn(3, 4), torch.randn(2, 3, 5))


def test_a_packed_stack_is_refused_by_name():
    packed = pack_padded_sequence(torch.randn(6, 3, 4).npu(), [6, 3, 2])
    with pytest.raises(RuntimeError, match=r"npu_lstm_data|DynamicRNN: seq_length: expected none"):
        torch.nn.LSTM(4, 5, 2).npu()(packed)
