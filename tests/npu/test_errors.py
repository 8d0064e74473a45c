"""How a refusal reads, once torch_npu has added its own account of the status."""

import pytest
import torch


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda x: x @ x, "Matmul: b: expected an inner size of 3"),
        (lambda x: x[torch.tensor([2]).npu()], r"Index: indices\[0\]: expected values"),
    ],
    ids=["in planning", "in running"],
)
def test_bad_input_is_called_a_bad_parameter(call, reason):
    x = torch.ones(2, 3).npu()
    with pytest.raises(RuntimeError, match=f"(?s)Parameter verification failed.*{reason}"):
        call(x)
    assert x.sum().item() == 6
