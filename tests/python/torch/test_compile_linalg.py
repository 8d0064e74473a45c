"""Complex numbers and decompositions through torch.compile, with their gradients."""

import pytest
import torch
from compiling import compiled, fallen_back


def assert_runs_whole(function, *arguments):
    found = []
    for each in (compiled(function), function):
        leaves = [x.clone().requires_grad_() for x in arguments]
        result = each(*leaves)
        weights = torch.arange(result.numel()).view(result.shape).cos()
        found.append([result, *torch.autograd.grad(result, leaves, weights)])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-5)
    assert not fallen_back()


def test_a_rotary_embedding_of_complex_numbers_runs_whole():
    def rotary(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles)[:, None]
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * turns).flatten(-2).type_as(x)

    assert_runs_whole(rotary, torch.randn(2, 5, 3, 32), torch.randn(5, 16))


def test_views_of_another_dtype_see_the_right_elements():
    def function(x, z):
        pairs = torch.view_as_complex((x * 2)[2:].view(-1, 2))
        return torch.cat([pairs, z]), (z * z).imag[1:], torch.view_as_complex(x.sin()[-1])

    arguments = torch.randn(6, 2), torch.randn(3, dtype=torch.complex64)
    torch.testing.assert_close(compiled(function)(*arguments), function(*arguments))
    assert not fallen_back()


def test_a_gradient_may_arrive_as_a_lazy_conjugate():
    z, gradient = torch.randn(2, 3, dtype=torch.complex64)
    found = [
        torch.autograd.grad(each(z.requires_grad_()), z, gradient.conj())
        for each in (compiled(lambda x: x * x), lambda x: x * x)
    ]
    torch.testing.assert_close(*found)


def test_either_part_may_be_infinite():
    z = torch.complex(torch.tensor([3e38, torch.inf, 0]), torch.tensor([3e38, 0, -torch.inf]))
    assert compiled(lambda x: x.isinf())(z).tolist() == [False, True, True]
    assert not fallen_back()


def test_decompositions_run_whole():
    def function(a):
        factor = torch.linalg.cholesky(a @ a.mT)
        return torch.linalg.inv(a) @ factor * torch.linalg.slogdet(a).logabsdet[:, None, None]

    assert_runs_whole(function, torch.randn(2, 4, 4) / 4 + torch.eye(4) * 2)


def test_a_singular_matrix_raises_as_in_eager():
    with pytest.raises(torch.linalg.LinAlgError, match=r"one at \[0\] whose pivot 2 is zero"):
        compiled(lambda a: torch.linalg.inv(a) + 1)(torch.ones(1, 2, 2))
    assert not fallen_back()
