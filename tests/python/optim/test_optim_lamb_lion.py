"""The optimizers that torch lacks, against values worked out from their papers' formulas."""

import pytest
import torch
from optim_support import reasons, weights, with_gradient
from torch.testing import assert_close

from opsnn.optim import LAMB, Lion

each_route = pytest.mark.parametrize("shape", [(2,), (1,) * 8 + (2,)], ids=["native", "fallback"])


def pair(shape, values, gradient):
    return with_gradient(torch.tensor(values).view(shape), torch.tensor(gradient).view(shape))


@each_route
def test_lion(shape):
    param = pair(shape, [1.0, -2], [10.0, 0])
    optimizer = Lion([param], lr=0.1, weight_decay=0.5)
    optimizer.step()
    assert_close(param.detach().flatten(), torch.tensor([0.85, -1.9]))
    # 0.9 * 0.1 - 0.1 * 0.5 is above zero, so the momentum outweighs this gradient.
    param.grad.fill_(-0.5)
    optimizer.step()
    assert_close(param.detach().flatten(), torch.tensor([0.7075, -1.705]))
    assert_close(optimizer.state[param]["exp_avg"].flatten(), torch.tensor([0.094, -0.005]))
    assert len(reasons(optimizer)) == (len(shape) > 8)


@each_route
def test_lamb(shape):
    # The first update is sign(g) + p = (4, 3), as long as p. From zero the ratio is 1.
    params = [pair(shape, [3.0, 4], [2.0, -7]), pair(shape, [0.0, 0], [1.0, -1])]
    LAMB(params, lr=0.1, eps=0, weight_decay=1).step()
    assert_close([p.detach().flatten() for p in params], [*torch.tensor([[2.6, 3.7], [-0.1, 0.1]])])

    param = pair(shape, [30.0, 40], [1.0, 1])
    LAMB([param], lr=0.1, maximize=True).step()
    assert_close(param.detach().flatten(), torch.tensor([30, 40]) + 5 / 2**0.5)


@pytest.mark.parametrize("kind", [LAMB, Lion])
def test_bad_input(kind):
    for options in ({"lr": -1}, {"betas": (0.9, 1)}, {"betas": (0.9,)}, {"weight_decay": -1}):
        with pytest.raises(ValueError, match=f"{next(iter(options))}: expected"):
            kind(weights(3), **options)
    dense, sparse = (with_gradient([1], [1]) for _ in range(2))
    sparse.grad = sparse.grad.to_sparse()
    with pytest.raises(RuntimeError, match="sparse"):
        kind([dense, sparse]).step()
    assert dense.item() == 1


@pytest.mark.parametrize("kind", [LAMB, Lion])
def test_a_tensor_of_two_numbers_gets_torchs_message(kind):
    two = torch.tensor([0.1, 0.2])
    with pytest.raises(ValueError, match="Tensor lr must be 1-element"):
        kind(weights(3), lr=two)
    with pytest.raises(ValueError, match=r"Tensor betas\[1\] must be 1-element"):
        kind(weights(3), betas=(two[0], two))
