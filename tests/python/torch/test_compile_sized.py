"""Operators whose results' sizes depend on data, as steps of their own."""

import pytest
import torch
from compiling import compiled, fallen_back, native


@pytest.fixture(autouse=True)
def _captured():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        yield


def test_they_run_on_opsnn_at_every_size():
    def function(x, ids):
        y = x * 2
        return (
            *(y.nonzero(), *y.nonzero(as_tuple=True), y.masked_select(y > 0)),
            *torch.unique(ids, return_inverse=True, return_counts=True),
            *(torch.unique(y, dim=1), ids.unique_consecutive(), ids.bincount()),
            y.repeat_interleave(ids, 1),
        )

    fast = compiled(function)
    for least in (0, 3, 1):
        x, ids = torch.randint(least, 5, (3, 7)).sub(3.0).relu(), torch.randint(least, 4, (7,))
        for ours, theirs in zip(fast(x, ids), function(x, ids), strict=True):
            torch.testing.assert_close(ours, theirs)
    assert not fallen_back()
    assert {"masked_select": 3, "_unique2": 3, "bincount": 3}.items() <= native().items()


def test_a_fault_in_the_data_raises_what_eager_does():
    fast = compiled(torch.bincount)
    with pytest.raises(RuntimeError, match="non-negative"):
        fast(torch.tensor([1, -1]))
    assert fast(torch.tensor([1, 1])).tolist() == [0, 2]
