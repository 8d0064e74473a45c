"""Indexing as clients call it, where the shape of an output cannot be inferred."""

import pytest
import torch

from opsnn import ops

SKIP = torch.empty(0)
X = torch.arange(4 * 5 * 6.0).view(4, 5, 6).permute(2, 0, 1)
MASK = X[..., 0] % 7 < 3


@pytest.mark.parametrize(
    "indices",
    [
        [MASK],
        [SKIP, X[0] % 4 == 1],
        [MASK[:, 0], SKIP, torch.tensor([[0], [-1]])],
        [MASK & False, torch.tensor(2)],
        [X % 11 == 0],
    ],
)
@pytest.mark.parametrize("mask_dtype", [torch.bool, torch.uint8])
def test_masks_among_the_indices(indices, mask_dtype):
    expected = X[tuple(slice(None) if index is SKIP else index for index in indices)]
    given = [index.to(mask_dtype) if index.dtype == torch.bool else index for index in indices]
    assert torch.equal(ops.Index(X, given, out=torch.empty(expected.shape)), expected)


@pytest.mark.parametrize("surplus", [-1, 1])
def test_a_mask_needs_as_many_values_as_it_has_true_elements(surplus):
    count = int(MASK.sum())
    dense, x = torch.zeros(count + surplus, 5), X.clone()
    with pytest.raises(ValueError, match=rf"out: expected shape \[{count}, 5\] for these masks"):
        ops.Index(X, [MASK], out=dense)
    with pytest.raises(ValueError, match=rf"values: .* broadcasts to \[{count}, 5\]"):
        ops.IndexPutImpl(x, [MASK], dense)
    assert not dense.any() and torch.equal(x, X)


def test_an_empty_output_tells_empty_indices_from_skipped_axes():
    """torch_npu turns a mask without a true element into such indices."""
    none = torch.empty(0, dtype=torch.int64)
    assert ops.Index(X, [none, none], out=torch.empty(0, 5)).shape == (0, 5)


@pytest.mark.parametrize(("bags", "sizes", "winners"), [(0, 2, 2), (3, 3, 0), (0, 3, 3)])
def test_a_bag_takes_the_vectors_that_each_client_allocates(bags, sizes, winners):
    table, indices, offsets = torch.eye(3), torch.tensor([2, 0, 2]), torch.tensor([0, 1, 3])
    lengths = {"offset2bag": bags, "bagSize": sizes, "maxIndices": winners}
    vectors = {name: torch.full([length], -1) for name, length in lengths.items()}
    out = ops.EmbeddingBag(table, indices, offsets, includeLastOffset=True, **vectors)[0]
    assert out.tolist() == [[0, 0, 1], [1, 0, 1]]
    expected = [[0, 1, 1][:bags], [1, 2, 0][:sizes], [1, 2, 0][:winners]]
    assert [vector.tolist() for vector in vectors.values()] == expected


@pytest.mark.parametrize(("reduce", "dtype"), [("sum", torch.float32), ("mean", torch.bfloat16)])
def test_threads_share_the_rows_of_one_long_axis(reduce, dtype):
    """Whole numbers, so that every order of summation is exact."""
    numbers, x = torch.arange(150_000), torch.full([4_200_000], 3, dtype=dtype)
    index, src = numbers * numbers % 99_991 * 42, (numbers % 7).to(dtype)
    expected = x.double().scatter_reduce(0, index, src.double(), reduce, include_self=False)
    code = {"sum": 1, "mean": 5}[reduce]
    assert torch.equal(ops.ScatterReduce(x, 0, index, src, code, False), expected.to(dtype))


@pytest.mark.parametrize("dtype", [torch.int64, torch.int16])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("Linspace", (-3.7, 40.9, 7)), ("LogSpace", (0.5, 3.9, 7)), ("Range", (0.5, 9.5, 2.5))],
)
@pytest.mark.filterwarnings("ignore")
def test_spaced_integers_lose_the_fractions_of_their_ends(name, arguments, dtype):
    expected = getattr(torch, name.lower())(*arguments, dtype=torch.int64).to(dtype)
    assert torch.equal(getattr(ops, name)(*arguments, out=torch.empty_like(expected)), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_an_empty_index_beside_another_writes_nothing(dtype):
    x, rows, none = torch.ones(3, 4, dtype=dtype), torch.tensor([[0], [2]]), torch.arange(0)
    ops.IndexPutImpl(x, [rows, none], x.new_zeros(()))
    assert x.all()
    ops.IndexPutImpl(x, [x.new_empty(0), rows], x.new_zeros(()))
    assert x.tolist() == [[0, 1, 0, 1]] * 3
