"""A route does as ATen does. Eager PyTorch is the judge."""

import copy
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from routing import assert_as_eager, native, routed
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import opsnn
from opsnn._torch.routes import gains, planning, results

aten = torch.ops.aten
ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
LOOSE = {"atol": 1e-4, "rtol": 1e-4}  # For sums in another order, through several layers.


def mlp():
    return nn.Sequential(nn.Linear(160, 192), nn.GELU(), nn.Linear(192, 160))


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    return out, torch.autograd.grad(out, inputs, out.detach().cos())


def is_enabled():
    opsnn.report(reset=True)
    torch.ones(2, 2) @ torch.ones(2, 2)
    return bool(opsnn.report().rows)


def test_it_nests_and_may_be_repeated_and_leaves_no_trace():
    def kernels():
        return [torch._C._dispatch_dump(each.name()) for each in results.ROUTED]

    before = kernels()
    with opsnn.enable():
        with opsnn.enable():
            assert is_enabled()
        assert is_enabled()
    assert not is_enabled()
    with pytest.raises(KeyError), opsnn.enable():
        raise KeyError
    assert not is_enabled()
    opsnn.enable(), opsnn.enable()
    with opsnn.enable():
        pass
    assert is_enabled()
    opsnn.disable()
    assert not is_enabled()
    opsnn.disable()
    assert kernels() == before


def test_the_report_says_what_ran_where_and_why():
    weight = torch.randn(256, 256)
    with opsnn.enable():
        for _ in range(3):
            F.linear(weight[:1], weight)
        weight.double() @ weight.double()
    rows = {(r.door, r.operator, r.reason, r.calls) for r in opsnn.report().rows if r.seconds > 0}
    reason = "no route takes torch.float64"
    assert rows == {("eager", "aten.mm", None, 3), ("eager", "aten.mm", reason, 1)}
    opsnn.report(reset=True)
    assert not opsnn.report().rows


@pytest.mark.parametrize(
    ("processor", "isa", "dtype", "rows", "is_taken"),
    [
        ("AuthenticAMD", "avx2", torch.float32, 1, True),
        ("AuthenticAMD", "avx2", torch.float32, 100, True),
        ("AuthenticAMD", "avx2", torch.float32, 600, False),
        ("AuthenticAMD", "avx512", torch.float32, 600, True),
        ("GenuineIntel", "avx512", torch.float32, 100, False),
        ("GenuineIntel", "avx2", torch.bfloat16, 600, True),
        ("GenuineIntel amx_bf16", "avx512", torch.bfloat16, 600, False),
        ("GenuineIntel amx_bf16", "avx512", torch.bfloat16, 1, True),
        ("GenuineIntel amx_bf16", "avx512", torch.float16, 600, True),
        ("asimd", "neon", torch.float32, 1, False),
    ],
    ids=str,
)
def test_the_kind_of_processor_decides(processor, isa, dtype, rows, is_taken, monkeypatch):
    monkeypatch.setattr(gains, "_processor", processor.split)
    monkeypatch.setattr(gains, "_isa", lambda: isa)
    operands = torch.empty(rows, 512, dtype=dtype), torch.empty(512, 512, dtype=dtype).t()
    answer = planning.plan(aten.mm.default, operands, {})
    assert not isinstance(answer, str) if is_taken else answer.startswith("ATen is as fast")


def test_a_norms_weight_gradient_is_summed_in_float32():
    """ATen sums it in bfloat16, so float64 is the judge."""
    x, weight = torch.randn(4096, 96).bfloat16(), torch.randn(96).bfloat16()

    def gradient(x, weight):
        weight.requires_grad_()
        return torch.autograd.grad(F.layer_norm(x, [96], weight), weight, x)[0]

    exact = gradient(x.double(), weight.double())
    with routed():
        assert_close(gradient(x, weight), exact.bfloat16())
    assert "native_layer_norm_backward" in native()


@torch.no_grad()
def test_no_weight_is_cached():
    model, other, x = mlp(), mlp(), torch.randn(16, 160)

    def run():
        net = copy.deepcopy(model)
        weight = net[0].weight
        outputs = [net(x), net(x), other(x)]
        weight.data.mul_(2)
        outputs.append(net(x))
        weight.detach().numpy().fill(0.01)
        outputs.append(net(x))
        for assign, source in ((False, other), (True, model)):
            net.load_state_dict(source.state_dict(), assign=assign)
            outputs.append(net(x))
        return outputs

    assert_as_eager(run, "addmm")


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_batch_norm_writes_its_averages_back_and_keeps_their_versions(layout):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)).to(memory_format=layout)
    x = (torch.randn(4, 3, 9, 9) * 3 + 1).to(memory_format=layout)

    def run():
        net = copy.deepcopy(model)
        outputs = [net.train(training)(x) for training in (False, True, True, False)]
        sum(each.sin().sum() for each in outputs[1:]).backward()
        versions = [each._version for each in (*outputs, *net.buffers(), x)]
        return outputs, versions, net.state_dict(), net[0].weight.grad, net[1].weight.grad

    assert_as_eager(run, "convolution", "native_batch_norm", "native_batch_norm_backward", **LOOSE)


def test_outputs_and_saved_activations_outlive_later_calls():
    model, inputs = mlp(), torch.randn(3, 16, 160)

    def run():
        outputs = [model(x) for x in inputs]
        outputs.append(checkpoint(model, inputs[0], use_reentrant=False))
        return outputs, [torch.autograd.grad(y.sin().sum(), model.parameters()) for y in outputs]

    assert_as_eager(run, "addmm", "mm", **LOOSE)


def images(*shape):
    """Contiguous, channels-last, and neither."""
    x = torch.randn(*shape)
    wide = torch.randn(*shape[:-1], 2 * shape[-1]).to(memory_format=torch.channels_last)
    return x, x.to(memory_format=torch.channels_last), wide[..., ::2], x.mT.contiguous().mT


@pytest.mark.parametrize(
    ("image", "filters", "groups"),
    [
        ((2, 4, 6, 6), (8, 4, 3, 3), 1),
        ((1, 4, 6, 6), (8, 4, 1, 1), 1),
        ((2, 4, 1, 1), (8, 4, 1, 1), 1),
        ((2, 1, 6, 6), (8, 1, 3, 3), 1),
        ((2, 4, 6, 6), (4, 1, 3, 3), 4),
        ((2, 4, 3, 3), (8, 4, 3, 3), 1),
    ],
    ids=str,
)
def test_a_convolution_has_eagers_strides(image, filters, groups):
    def run():
        torch.manual_seed(0)
        pairs = itertools.product(images(*image), images(*filters)[:2])
        return [with_gradients(lambda x, w: F.conv2d(x, w, groups=groups), *p) for p in pairs]

    assert_as_eager(run, "convolution", "convolution_backward", **LOOSE)


@pytest.mark.parametrize(
    ("operator", "function"),
    [
        ("native_batch_norm", lambda x: F.batch_norm(x, None, None, training=True)),
        ("native_group_norm", lambda x: F.group_norm(x, 2)),
        ("native_layer_norm", lambda x: F.layer_norm(x, x.shape[-1:])),
        ("max_pool2d_with_indices", lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True)),
        ("_softmax", lambda x: x.softmax(1)),
        ("mean.dim", lambda x: x.mean(1, keepdim=True)),
        ("mean.dim", lambda x: F.adaptive_avg_pool2d(x, 1)),
        ("gelu", F.gelu),
        ("silu", F.silu),
    ],
)
def test_other_results_have_eagers_strides(operator, function):
    shapes = (2, 4, 6, 6), (1, 4, 6, 6), (5, 4, 1, 1)
    inputs = [x for shape in shapes for x in images(*shape)]
    assert_as_eager(lambda: [with_gradients(function, x) for x in inputs], operator, **LOOSE)


@pytest.mark.parametrize("heads_first", [False, True])
@pytest.mark.parametrize("mask", [None, "causal", "bool", "additive"])
def test_attention_has_eagers_strides(heads_first, mask):
    inputs = [torch.randn(2, 9, heads, 16).transpose(1, 2) for heads in (4, 2, 2)]
    inputs = [x.contiguous() if heads_first else x for x in inputs]
    masks = {"bool": torch.rand(2, 1, 9, 9) > 0.5, "additive": torch.randn(9, 9)}
    masks["bool"][0, 0, 3] = False  # A query that sees no key.

    def attend(q, k, v):
        options = {"is_causal": mask == "causal", "scale": 0.3, "enable_gqa": True}
        return F.scaled_dot_product_attention(q, k, v, masks.get(mask), **options)

    assert_as_eager(lambda: with_gradients(attend, *inputs), ATTENTION, ATTENTION + "_backward")


def test_an_input_may_lie_anywhere_and_may_be_lazy():
    memory, w = torch.randn(600), torch.randn(16, 8)
    inputs = [memory[offset : offset + 256].view(16, 16) for offset in (0, 1, 3, 64)]
    inputs += [inputs[0].t(), memory[:512:2].view(16, 16), memory[:16].expand(16, 16)]
    z = torch.randn(16, 16, dtype=torch.complex64)
    inputs += [z.conj().imag, inputs[0]._neg_view(), torch._efficientzerotensor(16, 16)]
    assert_as_eager(lambda: [(x @ w, x @ x, x @ x.t()) for x in inputs], "mm")
    assert_as_eager(lambda: z.conj() @ z.mH)


def test_sizes_and_numbers_are_read_at_each_call_and_planned_once(monkeypatch):
    x, w = torch.randn(40, 8), torch.randn(8, 8)
    cases = list(itertools.product((1, 7, 40), (0, 1, 2.5), (1, -1, 0.5)))

    def run():
        return [torch.addmm(w[0], x[:n], w, beta=b, alpha=a) for n, b, a in cases * 2]

    planned, plan = [], planning._plan
    monkeypatch.setattr(planning, "_plan", lambda *call: planned.append(call) or plan(*call))
    assert_as_eager(run, "addmm")
    assert len(planned) == len(cases)


def test_more_layouts_than_a_route_keeps():
    x = torch.randn(1100)
    assert_as_eager(lambda: torch.cat([x[:n].tanh() for n in (*range(1, 1100), 1, 1099)]), "tanh")


def test_a_beta_of_zero_hides_nan():
    x, nan = torch.randn(2, 4, 4), torch.full((4, 4), torch.nan)
    assert_as_eager(lambda: torch.addmm(nan, x[0], x[1], beta=0), "addmm")
    assert_as_eager(lambda: torch.baddbmm(nan, x, x, beta=0), "baddbmm")


def test_autocast_gives_eagers_dtypes():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Linear(7, 16), nn.LayerNorm(16)
    model, x = nn.Sequential(*layers), torch.randn(4, 3, 9, 9)

    def run():
        with torch.autocast("cpu", torch.bfloat16):
            return with_gradients(copy.deepcopy(model), x)

    routes = "convolution", "native_batch_norm", "native_layer_norm", "native_layer_norm_backward"
    assert_as_eager(run, *routes, atol=0.1, rtol=0.05)


def test_inference_mode_gives_inference_tensors():
    model, x = mlp(), torch.randn(16, 160)

    def run():
        with torch.inference_mode():
            inside = model(x)
        outside = inside @ inside.t()
        return inside, inside.is_inference(), outside.is_inference(), outside._version

    assert_as_eager(run, "addmm", "mm")


def test_second_derivatives_and_function_transforms():
    model, x = mlp(), torch.randn(4, 160, requires_grad=True)

    def run():
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        per_sample = torch.func.vmap(torch.func.grad(lambda row: model(row).sum()))(x)
        tangent = torch.func.jvp(model, (x,), (x,))
        return torch.autograd.grad(slope.square().sum(), x), per_sample, tangent

    assert_as_eager(run, "addmm", "mm")


def test_out_and_in_place_forms_are_left_alone():
    x = torch.randn(8, 8)
    assert_as_eager(lambda: (torch.mm(x, x, out=torch.empty(0)), x.clone().addmm_(x, x)))
    assert not opsnn.report().rows


def test_other_kinds_of_tensor_work():
    class Tagged(torch.Tensor):
        pass

    x = torch.randn(8, 8)

    def run():
        others = x.to_sparse(), x.as_subclass(Tagged), x[:0]
        nine_axes = x.view(*[1] * 7, 8, 8).softmax(-1)
        products = [each @ x for each in others]
        return products, isinstance(products[1], Tagged), x.long() @ x.long(), nine_axes

    assert_as_eager(run)
    with routed():
        assert (x.to("meta") @ x.to("meta")).is_meta
        with FakeTensorMode():
            assert mlp()(torch.randn(3, 160)).shape == (3, 160)
    assert not native()


def test_modes_see_the_users_operators_alone():
    x = torch.randn(8, 8)
    expected = x @ x
    with routed(), FlopCounterMode(display=False) as counter, torch.device("meta"):
        actual = x @ x
    assert_close(actual, expected)
    assert (counter.get_total_flops(), native()) == (2 * 8**3, {"mm": 1})


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "opsnn"])
def test_compiling_while_enabled(backend):
    model, x = mlp(), torch.randn(16, 160)
    expected = with_gradients(model, x)
    with routed():
        actual = with_gradients(torch.compile(lambda x: model(x), backend=backend), x)
    assert_close(actual, expected, **LOOSE)
    assert bool(native()) == (backend != "opsnn")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_trace_holds_its_convolutions():
    model, (x, y) = nn.Sequential(nn.Conv1d(3, 8, 1), mlp()), torch.randn(2, 4, 3, 160)
    with routed():
        traced = torch.jit.trace(model, x)
    assert_close(traced(y), model(y))


def test_dynamo_does_not_trace_the_planner():
    def untraced(x):
        return x @ x

    graphs, x = [], torch.randn(8, 8)
    torch._dynamo.eval_frame.skip_code(untraced.__code__)
    with routed():
        torch.compile(untraced, backend=lambda graph, _: graphs.append(graph) or graph)(x)
    assert native() == {"mm": 1}
    assert not graphs
    assert not torch._dynamo.utils.counters["frames"]


def test_several_threads_give_the_same_bits():
    model, inputs = mlp(), [torch.randn(n, 160) for n in (1, 16, 64)] * 20
    with routed(), ThreadPoolExecutor(4) as pool:
        expected = [model(x) for x in inputs]
        assert_close(list(pool.map(model, inputs)), expected, atol=0, rtol=0)


def test_it_follows_set_num_threads(monkeypatch):
    x, before = torch.randn(200, 200), torch.get_num_threads()
    seen, plan = [], planning._plan

    def watched(*call):
        seen.append(opsnn._runtime.describe()["threads"])
        return plan(*call)

    monkeypatch.setattr(planning, "_plan", watched)
    products = []
    try:
        with routed():
            for count in (1, 3):
                torch.set_num_threads(count)
                with ThreadPoolExecutor(1) as new_thread:
                    products += [new_thread.submit(torch.mm, x, x).result(), x @ x]
    finally:
        torch.set_num_threads(before)
    assert seen == [1, 3]
    assert all(torch.equal(each, products[0]) for each in products)


def r(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype)


def freed(first_row):
    x = r(8, 4)[first_row:]
    x.untyped_storage().resize_(0)
    return x


BAD_CALLS = {
    "freed memory": lambda: freed(0) @ r(4, 6),
    "view of freed memory": lambda: freed(2) @ r(4, 6),
    "inner sizes": lambda: r(3, 4) @ r(5, 6),
    "dtypes": lambda: r(3, 4) @ r(4, 6, dtype=torch.bfloat16),
    "rank": lambda: torch.mm(r(2, 3, 4), r(4, 6)),
    "batches": lambda: torch.bmm(r(1, 3, 4), r(2, 4, 6)),
    "vector": lambda: torch.mv(r(3, 4), r(5)),
    "bias shape": lambda: torch.addmm(r(2, 3, 6), r(3, 4), r(4, 6)),
    "bias dtype": lambda: torch.addmm(r(6, dtype=torch.float16), r(3, 4), r(4, 6)),
    "complex factor": lambda: torch.addmm(r(6), r(3, 4), r(4, 6), alpha=1j),
    "huge factor": lambda: torch.addmm(r(6), r(3, 4), r(4, 6), alpha=1e300),
    "channels": lambda: F.conv2d(r(1, 3, 8, 8), r(4, 2, 3, 3)),
    "large filter": lambda: F.conv2d(r(1, 3, 2, 2), r(4, 3, 3, 3)),
    "stride": lambda: F.conv2d(r(1, 3, 8, 8), r(4, 3, 3, 3), stride=0),
    "dilation": lambda: F.conv2d(r(1, 3, 8, 8), r(4, 3, 3, 3), dilation=0),
    "output padding": lambda: F.conv_transpose2d(r(1, 3, 8, 8), r(3, 3, 3, 3), output_padding=2),
    "axis": lambda: r(3, 4).softmax(2),
    "repeated axis": lambda: r(3, 4).mean((1, -1)),
    "axis of a mean": lambda: r(3, 4).mean(2),
    "norm shape": lambda: F.layer_norm(r(3, 4), [5]),
    "norm weight": lambda: F.layer_norm(r(3, 4), [4], r(1, 4)),
    "norm dtype": lambda: F.layer_norm(r(3, 4), [4], r(4, dtype=torch.bfloat16)),
    "approximation": lambda: F.gelu(r(3, 4), approximate="sine"),
    "pool padding": lambda: F.max_pool2d(r(1, 2, 8, 8), 2, padding=2),
    "pool window": lambda: F.max_pool2d(r(1, 2, 2, 2), 5),
    "dropout": lambda: getattr(aten, ATTENTION)(*[r(1, 2, 4, 8)] * 3, 0.5),
    "head sizes": lambda: getattr(aten, ATTENTION)(*[r(1, 2, 4, 8)] * 2, r(1, 2, 4, 4)),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_input_raises_eagers_exception_and_the_routes_work_afterwards(call):
    with pytest.raises((RuntimeError, IndexError, ValueError)) as expected:
        call()
    with routed():
        for _ in range(2):
            with pytest.raises(expected.type) as actual:
                call()
            assert str(actual.value) == str(expected.value)
        assert torch.equal(r(3, 4) @ r(4, 6), r(3, 6) * 4)
    assert native() == {"mm": 1}


def test_a_process_of_its_own(fresh_python):
    """With another default device, no warning, a forked child, and an exit while enabled."""
    code = """if True:
        import os, sys, warnings, opsnn
        assert "torch" not in sys.modules
        import torch
        os.dup2(1, 2)
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*fork")
        x, weight = torch.randn(4, 512), torch.randn(512, 512)
        expected = x @ weight.t()
        opsnn.enable()
        ours = x @ weight.t()
        torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
        if os.fork() == 0:
            os._exit(int(not torch.equal(x @ weight.t(), ours)))
        print(os.wait()[1], [(row.operator, row.reason) for row in opsnn.report().rows])
    """
    assert fresh_python(code, OPSNN_DEVICE="sim") == "0 [('aten.mm', None)]"
