"""ATen operators as torch_npu calls them, where OpInfo's samples do not reach."""

import copy

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch.testing import assert_close

FLOATS = [torch.float32, torch.float16, torch.bfloat16]


def assert_as_on_cpu(program, x):
    """The program changes x in place."""
    theirs, ours = x.clone(), x.npu()
    program(theirs)
    program(ours)
    assert torch.equal(ours.cpu(), theirs)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("drop", [F.dropout, lambda x, p: torch.native_dropout(x, p, True)[0]])
def test_dropout_has_one_mask_forward_and_backward(drop, dtype):
    x, dy = (torch.rand(2, 33, 301) + 1).to(dtype)
    leaf = x.npu().requires_grad_()
    y = drop(leaf, 0.3)
    y.backward(dy.npu())
    kept = y.detach().cpu() != 0
    assert abs(kept.double().mean() - 0.7) < 0.025
    assert_close(y.detach().cpu(), (x.double() * kept / 0.7).to(dtype))
    assert_close(leaf.grad.cpu(), (dy.double() * kept / 0.7).to(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_gradient_of_repeat_interleave(dtype):
    x, dy, repeats = (
        torch.randn(2, 4, 3),
        torch.randn(2, 9, 3).to(dtype),
        torch.tensor([2, 0, 6, 1]),
    )
    ours, theirs = x.to(dtype).npu().requires_grad_(), x.double().requires_grad_()
    ours.repeat_interleave(repeats.npu(), 1).backward(dy.npu())
    theirs.repeat_interleave(repeats, 1).backward(dy.double())
    assert_close(ours.grad.cpu(), theirs.grad.to(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_sparse_tensor_is_coalesced(dtype):
    places, values = torch.randint(4, (2, 30)), torch.randn(30, 3).to(dtype)
    ours = torch.sparse_coo_tensor(places.npu(), values.npu(), (4, 4, 3)).coalesce()
    theirs = torch.sparse_coo_tensor(places, values.double(), (4, 4, 3)).coalesce()
    assert torch.equal(ours.indices().cpu(), theirs.indices())
    assert_close(ours.values().cpu(), theirs.values().to(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.int32, torch.bool])
def test_an_empty_index_writes_nothing_and_a_whole_axis_everything(dtype):
    def program(x):
        rows, none = torch.tensor([[0], [2]], device=x.device), torch.arange(0, device=x.device)
        x[rows, none] = 0
        x[rows, :, none] = 0
        x[:, none] = 0
        x[:, rows[1]] = 0
        x[:, :, rows] = 0

    assert_as_on_cpu(program, torch.ones(3, 4, 5, dtype=dtype))


def test_an_empty_index_may_come_first():
    def program(x):
        x[torch.arange(0, device=x.device), torch.tensor([1], device=x.device)] = 0

    assert_as_on_cpu(program, torch.ones(3, 4))


def test_complex_numbers_are_indexed_past_a_whole_axis():
    x, index = torch.randn(3, 4, dtype=torch.complex64), torch.tensor([3, 0])
    assert torch.equal(x.npu()[:, index.npu()].cpu(), x[:, index])


@pytest.mark.parametrize(
    "program",
    [
        lambda x, same: x.fill_(same[1, 2]),
        lambda x, same: x.masked_fill_(x > 0, same[1, 2]),
        lambda x, same: x[:, :-1].copy_(same[:, 1:]),
        lambda x, same: x[:, 1:].copy_(same[:, :-1]),
        lambda x, same: x[:, 1:].add_(same[:, :-1]),
        lambda x, same: x.mul_(same[:, :1]),
    ],
)
def test_an_input_that_overlaps_the_output_is_read_first(program):
    x = torch.randn(5, 70)
    ours = x.npu()
    program(ours, ours)
    program(x, x.clone())
    assert torch.equal(ours.cpu(), x)


@pytest.mark.parametrize("fill", [torch.Tensor.zero_, lambda x: x.fill_(3)])
def test_an_expanded_tensor_is_filled(fill):
    assert_as_on_cpu(lambda x: fill(x[1, ::2].expand(3, 2)), torch.randn(2, 4))


@pytest.mark.parametrize("name", ["native_batch_norm", "_native_batch_norm_legit"])
def test_batch_norm_saves_what_aten_saves(name):
    """The client runs the second on the CPU, and its gradient on the device."""
    given, dy, found = [3 * torch.randn(4, 3, 5), *torch.rand(4, 3)], torch.randn(4, 3, 5), []
    for place in ("npu", torch.float64):
        x, *rest = (each.to(place) for each in given)
        results = getattr(torch, name)(x.requires_grad_(), *rest, True, 0.1, 1e-3)
        results[0].backward(dy.to(place))
        found.append([each.detach().cpu().float() for each in (*results, x.grad, *rest)])
    assert_close(*found)


@pytest.mark.parametrize("p", [0.5, 1.5, 4])
def test_norms_and_distances_of_any_order(p):
    """As a 910B, the client sends these through its older interface."""
    x, y, found = torch.randn(2, 3, 5), torch.randn(2, 4, 5), []
    for place in ("npu", torch.float64):
        leaf = x.to(place).requires_grad_()
        distances = torch.cdist(leaf, y.to(place), p)
        distances.square().sum().backward()
        found.append([torch.norm(leaf.detach(), p, 1), distances.detach(), leaf.grad])
    assert_close(
        [each.cpu() for each in found[0]], [each.float() for each in found[1]], rtol=1e-5, atol=1e-4
    )


def test_an_empty_index_may_have_any_dtype():
    x, none = torch.ones(3).npu(), torch.tensor([]).npu()
    assert x.gather(0, none).shape == (0,)
    assert torch.equal(x.scatter_add(0, none, x), x)


@pytest.mark.parametrize("kind", [torch.nn.LSTM, torch.nn.GRU])
@pytest.mark.parametrize("chance", [0.0, 1.0])
def test_recurrent_layers_that_drop_all_or_nothing(kind, chance, soc):
    if kind is torch.nn.LSTM and chance and "910B" in soc:
        pytest.skip("as a 910B, the client leaves out the dropout of a stacked LSTM")
    theirs, x = kind(5, 7, 2, dropout=chance, bidirectional=True), torch.randn(6, 3, 5)
    ours = copy.deepcopy(theirs).npu()
    y, wanted = ours(x.npu())[0], theirs.double()(x.double())[0]
    y.square().sum().backward()
    wanted.square().sum().backward()
    assert_close(y.cpu(), wanted.float())
    for given, each in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(given.grad.cpu(), each.grad.float())


@pytest.mark.parametrize(("mode", "shift", "margin"), [(0, 0, 0), (1, 0, 1), (3, 0.5, 0)])
def test_roi_align_is_a_mean_of_bilinear_samples(mode, shift, margin):
    x, dy = torch.randn(2, 3, 9, 12), torch.randn(1, 3, 2, 4)
    box, leaf = torch.tensor([[1, 2.5, 3, 17, 12.25]]), x.double().requires_grad_()
    starts, ends = box[0, 1:3].double() / 2 - shift, (box[0, 3:].double() + margin) / 2 - shift
    xs, ys = (
        torch.lerp(starts[k], ends[k], (torch.arange(n).double() + 0.5) / n) * 2 / (size - 1) - 1
        for k, (n, size) in enumerate([(8, 12), (4, 9)])
    )
    grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2)[None]
    wanted = F.avg_pool2d(F.grid_sample(leaf[1:], grid, align_corners=True), 2)
    wanted.backward(dy.double())
    y = torch_npu.npu_roi_align(x.npu(), box.npu(), 0.5, 2, 4, 2, mode)
    dx = torch_npu.npu_roi_alignbk(dy.npu(), box.npu(), x.shape, 4, 2, 0.5, 2, mode)
    assert_close((y.cpu(), dx.cpu()), (wanted.float(), leaf.grad.float()))


def test_sleeping_holds_the_stream_up():
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record()
    torch.npu._sleep(20_000_000)
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) >= 20
