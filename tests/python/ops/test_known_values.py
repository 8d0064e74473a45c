"""Values that random samples are unlikely to meet."""

import pytest
import torch

from opsnn import ops


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
def test_minus_zero_is_zero_in_an_integer_tensor(dtype):
    x = torch.ones(3, dtype=dtype)
    ops.InplaceFillScalar(x, -0.0)
    assert not x.any()


def test_a_threshold_is_not_rounded_to_16_bits():
    x = torch.tensor([0.1], dtype=torch.bfloat16)  # Slightly above 0.1.
    assert ops.ThresholdBackward(torch.ones_like(x), x, 0.1).item() == 1


def test_shapes_of_one_element_pass_for_each_other():
    scale, tracker = torch.tensor([4.0]), torch.tensor(1, dtype=torch.int32)
    ops.AmpUpdateScale(
        scale, tracker, torch.tensor(0.0), 2, 0.5, 2, newScale=scale, newTracker=tracker
    )
    assert (scale.item(), tracker.item()) == (8, 0)


def test_a_frequent_token_keeps_all_its_gradient():
    count = 200_000
    dy, indices = torch.full((count, 3), 0.1), torch.zeros(count, dtype=torch.int64)
    total = ops.EmbeddingDenseBackward(dy, indices, 1, -1, False)
    torch.testing.assert_close(total[0].double(), dy.double().sum(0), rtol=1e-6, atol=0)


def test_long_dense_sums_keep_their_digits():
    assert ops.ReduceSum(torch.full((20_000_000,), 0.1), [0]).item() == 2_000_000
    assert ops.ReduceSum(torch.ones(20_000_000, 2), [0]).tolist() == [20_000_000] * 2


def test_the_operator_obeys_an_overflow_flag_without_a_scale():
    weights, m, v, count = torch.ones(3), torch.zeros(3), torch.zeros(3), torch.zeros(())
    for middle, weight, steps in [(1, 0.899, 1), (torch.inf, 0.899, 1), (1, 0.798101, 2)]:
        lists = [weights], [torch.tensor([1.0, middle, 1])], [m], [v], [], [count]
        flag = torch.tensor(float(middle != 1))
        ops.AdamStep(*lists, foundInfOptional=flag, lr=0.1, decoupledWeightDecay=0.01)
        assert weights.tolist() == pytest.approx([weight] * 3, rel=0, abs=1e-6)
        assert count == steps
