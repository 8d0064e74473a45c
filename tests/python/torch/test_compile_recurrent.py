"""nn.LSTM and nn.GRU under torch.compile, which hands them over only with `allow_rnn`."""

import pytest
import torch
from compiling import compiled
from opinfo import results_and_gradients, strides_of, tensors_in
from torch.testing import assert_close

import opsnn


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.nn.LSTM, {"num_layers": 2, "batch_first": True}),
        (torch.nn.GRU, {"bidirectional": True, "bias": False}),
    ],
)
def test_a_layer_is_one_operator(kind, options):
    torch.manual_seed(0)
    module, x = kind(3, 5, **options), torch.randn(2, 2, 3, requires_grad=True)
    given = [x, *module.parameters()]
    with torch._dynamo.config.patch(allow_rnn=True):
        ours = results_and_gradients(lambda _: compiled(module)(x), given)
    theirs = results_and_gradients(lambda _: module(x), given)
    assert_close(tensors_in(ours), tensors_in(theirs))
    assert strides_of(ours[0]) == strides_of(theirs[0])
    rows = opsnn.report().rows
    assert not any(row.reason for row in rows)
    assert sum("recurrent_layer" in row.operator for row in rows) == 2
