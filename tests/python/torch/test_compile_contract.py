"""The ways in which a back end can fail its users. Eager PyTorch is the judge."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from compiling import compiled, fallen_back, graph_count, native
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import opsnn
from opsnn._torch import calls, program

FREEZE = pytest.mark.parametrize("freeze", [False, True])


def mlp():
    # Wide enough for a frozen weight to be packed.
    return nn.Sequential(nn.Linear(160, 192), nn.GELU(), nn.Linear(192, 160))


@FREEZE
@torch.no_grad()
def test_loaded_weights_are_used(freeze):
    model, x = mlp(), torch.randn(16, 160)
    fast = compiled(model, options={"freeze": freeze})
    for assign in (False, True, False):
        fast(x), fast(x)
        model.load_state_dict(mlp().state_dict(), assign=assign)
        assert_close(fast(x), model(x))


@FREEZE
def test_batch_norm_statistics_are_written_back_and_never_stale(freeze):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
    twin, x = copy.deepcopy(model), torch.randn(4, 3, 9, 9) * 3 + 1
    fast = compiled(model, options={"freeze": freeze})
    for training, run in [(False, fast), (True, fast), (False, fast), (True, model), (False, fast)]:
        model.train(training), twin.train(training)
        with torch.set_grad_enabled(training):
            assert_close(run(x), twin(x))
        assert_close(model.state_dict(), twin.state_dict())
    assert not fallen_back()


@torch.no_grad()
def test_frozen_statistics_that_move_no_version_are_seen():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)).eval()
    fast, x = compiled(model, options={"freeze": True}), torch.randn(2, 3, 9, 9)
    for statistic in (model[1].running_mean, model[1].running_var):
        fast(x)
        statistic.numpy()[-1] += 1
        assert_close(fast(x), model(x))


@FREEZE
@torch.no_grad()
def test_a_growing_cache_plans_again_only_what_grows_and_once_for_all_layers(freeze, monkeypatch):
    def step(layers, x, caches):
        grown = []
        for layer, cache in zip(layers, caches, strict=True):
            grown.append(torch.cat((cache, layer(x))))
            x = grown[-1].mean(0, keepdim=True)
        return grown

    built, build = [], calls.Tape.build
    monkeypatch.setattr(calls.Tape, "build", lambda *given: built.append(1) or build(*given))
    fast, x = compiled(step, dynamic=True, options={"freeze": freeze}), torch.randn(1, 16)
    layers = nn.ModuleList(nn.Linear(16, 16) for _ in range(3))
    caches = [torch.randn(2, 16) for _ in layers]
    for token in range(4):
        if token == 2:
            layers[1].weight.neg_()
        built.clear()
        expected, caches = step(layers, x, caches), fast(layers, x, caches)
        assert_close(caches, expected)
        assert len(built) <= 2 or token == 0 or (token == 2 and freeze)


def test_writes_that_move_no_version_are_seen():
    model, x = mlp(), torch.randn(16, 160)
    fast, weight = compiled(model), model[0].weight
    optimizer = torch.optim.AdamW([weight], lr=0.1, fused=True)
    weight.grad = torch.randn_like(weight)
    for write in (
        lambda: weight.data.mul_(2),
        lambda: weight.detach().numpy().fill(0.01),
        optimizer.step,
    ):
        with torch.no_grad():
            before = fast(x)
            write()
            assert_close(fast(x), model(x), atol=1e-4, rtol=1e-4)
            assert not torch.allclose(before, model(x))


@FREEZE
@torch.no_grad()
def test_two_instances_share_a_graph_and_not_their_weights(freeze):
    models, x = [mlp(), mlp()], torch.randn(16, 160)
    fast = [compiled(model, options={"freeze": freeze}) for model in models]
    for k in (0, 1, 0, 1):
        assert_close(fast[k](x), models[k](x))
    assert graph_count() == 1


@torch.no_grad()
def test_a_frozen_graph_lets_its_weights_go():
    call, x = compiled(lambda model, x: model(x), options={"freeze": True}), torch.randn(16, 160)
    first = mlp()
    call(first, x)  # Dynamo may keep the model that it traced.
    for _ in range(6):  # The allocator gives these the addresses of the dead.
        model = mlp()
        assert_close(call(model, x), model(x))
        storage = weakref.ref(model[0].weight.untyped_storage())
        del model
        gc.collect(1)
        assert storage() is None


def test_a_cache_is_read_written_and_returned_in_order():
    def step(cache, position, new):
        before = cache.sum(0)
        cache.index_copy_(0, position, new)
        return before, cache.sum(0), cache[:3]

    ours, theirs, fast = torch.ones(6, 4), torch.ones(6, 4), compiled(step)
    for position in torch.tensor([[1], [2], [1]]):
        new = torch.randn(1, 4)
        results = fast(ours, position, new)
        assert_close(results, step(theirs, position, new))
        assert_close(ours, theirs)
        assert results[2].data_ptr() == ours.data_ptr()


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_view_of_a_transposed_cache_is_returned_rightly(dynamic):
    def step(cache, position):
        return cache.index_copy_(0, position, cache[:1] * 2)[1:]

    ours, position = torch.randn(4, 6).t(), torch.tensor([2])
    theirs, fast = ours.clone(), compiled(step, dynamic=dynamic)
    assert_close(fast(ours, position), step(theirs, position), check_stride=True)


def test_a_cache_is_updated_where_it_lies():
    def step(cache, position, new):
        return cache.index_copy_(0, position, new).sum(0)

    ours, theirs, arguments = (
        torch.ones(6, 4),
        torch.ones(6, 4),
        (torch.tensor([2]), torch.randn(1, 4)),
    )
    assert_close(compiled(step)(ours, *arguments), step(theirs, *arguments))
    assert_close(ours, theirs)
    assert [row.seconds for row in opsnn.report().rows if row.operator == "aten.copy_"] == [0]


def test_mutated_inputs_may_be_exchanged_and_may_overlap():
    def exchange(a, b):
        kept = a.clone()
        a.copy_(b * 2)
        b.copy_(kept)
        return a + b

    fast = compiled(exchange)
    for parts in (lambda t: (t[0], t[1]), lambda t: (t[:, 0], t[:, 1]), lambda t: (t[0], t[:, 1])):
        ours = torch.randn(4, 4)
        theirs = ours.clone()
        assert_close(fast(*parts(ours)), exchange(*parts(theirs)))
        assert_close(ours, theirs)


def test_outputs_and_saved_activations_outlive_later_calls():
    model, inputs = mlp(), torch.randn(3, 16, 160)
    found = []
    for run in (compiled(model), model):
        outputs = [run(x) for x in inputs]
        weights = list(model.parameters())
        gradients = [torch.autograd.grad(y.square().sum(), weights) for y in outputs]
        with torch.no_grad():
            found.append((outputs, gradients, [run(x) for x in inputs]))
    assert_close(*found, atol=1e-4, rtol=1e-4)


def test_backward_can_be_repeated_and_notices_a_changed_weight():
    model, x = mlp(), torch.randn(16, 160, requires_grad=True)
    fast = compiled(model)
    fast(x).sum().backward()  # Torch compiles backward now, and not for a graph that is kept.
    loss = fast(x).sum()
    assert_close(*(torch.autograd.grad(loss, x, retain_graph=True) for _ in range(2)))
    with torch.no_grad():
        model[0].weight.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_long_backward_frees_activations_on_its_way(monkeypatch):
    monkeypatch.setattr("opsnn._torch.schedule._LEAST_FREED_BYTES", 1)
    model, x = nn.Sequential(mlp(), nn.Tanh(), mlp()), torch.randn(16, 160)
    weights = list(model.parameters())
    found = [
        torch.autograd.grad(run(x).square().sum(), weights) for run in (compiled(model), model)
    ]
    assert_close(*found, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_outputs_have_eagers_strides(layout):
    layers = nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    model = nn.Sequential(*layers).to(memory_format=layout)

    def outputs(x):
        y = model(x)
        return y, y.transpose(0, 2) * 2, y[:, 1:], F.adaptive_avg_pool2d(y, 1), y.flatten(1)

    x = torch.randn(2, 4, 9, 9).contiguous(memory_format=layout)
    assert_close(compiled(outputs)(x), outputs(x), check_stride=True)
    assert not fallen_back()


def test_an_input_may_lie_anywhere_in_its_storage():
    def function(x):
        return (x[1:] @ x.t()).relu(), x.t()[2:].erfinv()

    fast, storage = compiled(function), torch.rand(200)
    for offset in (0, 1, 16, 35):
        x = storage[offset : offset + 64].view(8, 8)
        assert_close(fast(x), function(x))
    assert graph_count() == 1


def test_a_new_size_or_number_only_plans_again(monkeypatch):
    lowered = []
    schedule = program.Schedule
    monkeypatch.setattr(program, "Schedule", lambda *a, **k: lowered.append(a) or schedule(*a, **k))

    def function(x, w, count, factor):
        y = torch.cat([x @ w, x[1:] @ w]) * factor + count
        return y.softmax(0) / x.shape[0] + torch.arange(y.shape[0])[:, None]

    fast, w = compiled(function, dynamic=True), torch.randn(5, 7, requires_grad=True)
    for rows, count, factor in [(11, 3, 0.5), (4, 9, 1.5), (30, 2, -0.25), (11, 4, 0.75)]:
        x = torch.randn(rows, 5)
        results = [run(x, w, count, factor) for run in (fast, function)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(y.sin().sum(), w) for y in results))
    assert graph_count() == 1 and len(lowered) == 2 and not fallen_back()


@pytest.mark.parametrize("checkpointed", [False, True])
@pytest.mark.parametrize("kind", ["dropout", "attention"])
def test_dropout_is_fresh_seeded_and_the_same_in_backward(kind, checkpointed):
    def drop(x):
        if kind == "dropout":
            return F.dropout(x * 1, 0.25)
        # One key, so that a query either sees its value or does not.
        return F.scaled_dot_product_attention(x.detach(), x.detach(), x, dropout_p=0.25)

    fast = compiled((lambda x: checkpoint(drop, x, use_reentrant=False)) if checkpointed else drop)
    x = torch.ones(50, 40, 1, 2, requires_grad=True)
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    torch.manual_seed(1)
    assert torch.equal(fast(x), first) and not torch.equal(first, second)
    assert_close(first.unique(), torch.tensor([0, 4 / 3]))
    assert abs((first == 0).float().mean() - 0.25) < 0.04
    for y in (first, second):
        assert_close(torch.autograd.grad(y.sum(), x)[0], y)
    assert {"keep_mask", "attention"} & native().keys()


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_a_cast_that_the_user_wrote_rounds(half):
    def function(x, w):
        return (
            x - x.to(half).float(),
            (x @ w).to(half).float() - x @ w,
            (x * 3).to(half).float().sum(),
        )

    x, w = torch.randn(32, 32), torch.eye(32)
    results = compiled(function)(x, w)
    assert_close(results[:2], function(x, w)[:2], atol=0, rtol=0)
    assert_close(results[2], function(x, w)[2])
    assert results[0].abs().max() > 0


@torch.no_grad()
def test_several_threads_call_one_model():
    model, inputs = mlp(), torch.randn(4, 64, 160)
    fast, expected = compiled(model), model(inputs)

    @torch.no_grad()
    def work(k):
        for _ in range(30):
            assert_close(fast(inputs[k]), expected[k])

    fast(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.parametrize(
    "name, function",
    [
        ("aten.index.Tensor", lambda t, i: t[i]),
        ("aten.embedding", lambda t, i: F.embedding(i, t)),
        ("aten.index_select", lambda t, i: t.index_select(0, i)),
        ("aten.index_select", lambda t, i: t.index_select(1, i)),
        ("aten.gather", lambda t, i: t.gather(0, i[:, None])),
        ("aten.index_copy", lambda t, i: t.index_copy(0, i, t[:2])),
        ("aten.nll_loss_forward", lambda t, i: F.nll_loss(t[:2], i)),
        ("cross_entropy", lambda t, i: F.cross_entropy(t[:2], i)),
    ],
)
def test_a_bad_index_raises_as_in_eager_and_the_model_works_afterwards(name, function):
    table, good, fast = torch.randn(5, 5), torch.tensor([1, 4]), compiled(function)
    for index in torch.tensor([[0, -1], [5, 0], [-6, 0]]):
        try:
            expected = function(table, index)
        except (IndexError, RuntimeError) as error:
            with pytest.raises(type(error), match=name):
                fast(table, index)
        else:
            assert_close(fast(table, index), expected)
        assert_close(fast(table, good), function(table, good))
    assert not fallen_back()


def test_what_we_lack_runs_in_aten_and_is_reported():
    def function(x):
        y = torch.fft.rfft(x * 2).abs()
        return y @ y.t() + x[x > 0].sum() * x.max().item()

    x = torch.randn(6, 8, requires_grad=True)
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        results = compiled(function)(x), function(x)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in results), atol=1e-3, rtol=1e-4)
    assert "mm" in native() and fallen_back()["_fft_r2c"] == "opsnn lacks this operator"
    report = opsnn.report(reset=True)
    assert (
        0 < report.aten_share < 1
        and "aten._fft_r2c" in str(report)
        and "depends on data" in str(report)
    )
    assert not opsnn.report().rows


def test_a_result_that_aten_lays_out_unlike_its_tracing_is_read_rightly():
    @torch.library.custom_op("opsnn_tests::misdescribed", mutates_args=())
    def misdescribed(x: torch.Tensor) -> torch.Tensor:
        return x.t().contiguous().t()

    misdescribed.register_fake(torch.empty_like)
    x = torch.randn(3, 5)
    results = compiled(lambda x: (misdescribed(x) + 1, misdescribed(x * 2)[1:].erfinv()))(x)
    assert_close(results, (x + 1, (x * 2)[1:].erfinv()), equal_nan=True)


@pytest.mark.parametrize("options", [{"frozen": True}, {"freeze": "yes"}])
def test_a_bad_option_is_named(options):
    with pytest.raises(Exception, match=f"opsnn: .*{next(iter(options))}"):
        compiled(torch.relu, options=options)(torch.ones(2))


def test_it_needs_no_import_and_no_compiler(fresh_python):
    code = """if True:
        import torch
        y = torch.compile(lambda x: (x @ x).softmax(0), backend="opsnn")(torch.ones(4, 4))
        import opsnn
        print(y[0, 0].item(), opsnn.report().aten_share)
    """
    assert fresh_python(code, PATH="", CXX="absent") == "0.25 0.0"


def test_both_doors_refuse_an_older_torch(fresh_python):
    code = """if True:
        import opsnn, torch
        torch.__version__ = torch.torch_version.TorchVersion("2.9.1")
        for door in (opsnn.enable, lambda: __import__("opsnn._torch.backend")):
            try:
                door()
            except RuntimeError as error:
                print(error)
    """
    assert fresh_python(code).count("expected torch 2.10 or later") == 2
