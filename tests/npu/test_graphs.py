"""`torch.npu.graph`: work is recorded once, and replayed on whatever its tensors then hold."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close


def captured(work, **options):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, **options):
        assert torch.npu.is_current_stream_capturing()
        result = work()
    assert not torch.npu.is_current_stream_capturing()
    return graph, result


def test_a_replay_reads_the_present_values():
    x, weight = torch.zeros(4, 8, device="npu"), torch.randn(8, 8)
    on_device, replays = weight.npu(), torch.zeros((), device="npu")
    graph, (y, _) = captured(lambda: ((x @ on_device + 1).tanh().softmax(1), replays.add_(1)))
    for count in range(3):
        assert replays.item() == count
        values = torch.randn(4, 8)
        x.copy_(values)
        graph.replay()
        assert_close(y.cpu(), (values.double() @ weight.double() + 1).tanh().softmax(1).float())


def test_a_side_stream_joins_the_capture():
    x, side = torch.zeros(3, device="npu"), torch.npu.Stream()

    def work():
        doubled = x * 2
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            assert torch.npu.is_current_stream_capturing()
            squared = doubled * doubled
        shifted = doubled + 1
        torch.npu.current_stream().wait_stream(side)
        return squared + shifted

    graph, y = captured(work)
    with torch.npu.stream(side):
        x.copy_(torch.arange(3.0))
    side.synchronize()
    graph.replay()
    assert y.tolist() == [1, 7, 21]


RANDOM = {
    "rand": torch.rand_like,
    "randn": torch.randn_like,
    "dropout": nn.functional.dropout,
    "randint": lambda x: torch.randint_like(x, 1000),
    "multinomial": lambda x: x.multinomial(64, replacement=True),
}


@pytest.mark.parametrize("draw", RANDOM.values(), ids=RANDOM)
def test_each_replay_draws_what_an_eager_call_would(draw):
    x = torch.ones(256, device="npu")
    torch.manual_seed(1)
    expected = [draw(x) for _ in range(2)]
    graph, y = captured(lambda: draw(x))
    torch.manual_seed(1)
    for values in expected:
        graph.replay()
        assert torch.equal(y, values)
    assert not torch.equal(*expected)


def test_a_whole_training_step_is_replayed():
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))
    ours, x = copy.deepcopy(model).npu(), torch.zeros(5, 8, device="npu")

    def step(model, x):
        model.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        return loss

    graph, loss = captured(lambda: step(ours, x))
    for batch in torch.randn(3, 5, 8):
        x.copy_(batch)
        graph.replay()
        assert_close(loss.cpu(), step(model, batch))


def test_a_graphed_callable_has_the_gradients_of_its_module():
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 2))
    sample = torch.zeros(5, 8, device="npu")
    ours = torch.npu.make_graphed_callables(copy.deepcopy(model).npu(), (sample,))
    for batch in torch.randn(2, 5, 8):
        for each, x in ((ours, batch.npu()), (model, batch)):
            each.zero_grad()
            each(x).square().sum().backward()
        assert_close(
            [p.grad.cpu() for p in ours.parameters()], [p.grad for p in model.parameters()]
        )


def test_a_task_group_is_updated_before_a_replay_and_never_run_stale():
    x, y = torch.ones(2, device="npu"), torch.zeros(2, device="npu")
    updated, other = torch.npu.ExternalEvent(), torch.npu.Stream()

    def work():
        stream = torch.npu.current_stream()
        updated.wait(stream)
        updated.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch.mul(x, 0, out=y)
        return torch.npu.graph_task_group_end(stream), y + 1

    graph, (group, result) = captured(work)
    for factor in (3, 5):
        with torch.npu.stream(other):
            torch.npu.graph_task_update_begin(other, group)
            torch.mul(x, factor, out=y)
            torch.npu.graph_task_update_end(other)
            updated.record(other)
        graph.replay()
        assert result.tolist() == [factor + 1] * 2
    with pytest.raises(RuntimeError, match="before the wait or the replay"):
        graph.replay()


def test_reading_a_value_in_a_capture_is_refused():
    x = torch.ones(2, device="npu")
    with pytest.raises(RuntimeError, match="being captured"):
        captured(lambda: x.sum().item())
    assert x.sum().item() == 2
