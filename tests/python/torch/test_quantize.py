"""opsnn.quantize: which layers it converts, and what they compute."""

import copy
import gc
import pickle
import weakref

import pytest
import torch
import torch.nn.functional as F
import transformers
from compiling import compiled, fallen_back, graph_count, native
from torch import nn
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import opsnn
from opsnn._torch.quantized import matrix

KINDS = pytest.mark.parametrize("kind", ["int8", "int4"])
# Of the result's norm: a step of 1/127 or 1/8 of the peak, for the weights and for the inputs.
ERROR = {"int8": 0.012, "int4": 0.1}
IDS = torch.arange(3, 15).reshape(2, 6)


def distance(a, b):
    return ((a.double() - b.double()).norm() / b.double().norm()).item()


def quantized(model, kind="int8"):
    opsnn.quantize(model, kind)
    return model


def llama():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "vocab_size": 70}
    config = transformers.LlamaConfig(num_attention_heads=4, tie_word_embeddings=True, **sizes)
    return transformers.LlamaForCausalLM(config).eval()


@KINDS
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 32), (75, 19), (1, 40), (2048, 150)])
def test_a_layer_stays_close_to_its_float_self(kind, dtype, inputs, outputs):
    layer, x = nn.Linear(inputs, outputs, dtype=dtype), torch.randn(2, 9, inputs).to(dtype)
    exact = copy.deepcopy(layer).double()
    assert opsnn.quantize(layer, kind).quantized == {"": kind}
    assert layer(x).dtype == layer.weight.dtype == dtype
    assert distance(layer.weight, exact.weight) < ERROR[kind]
    assert distance(layer(x), exact(x.double())) < ERROR[kind]
    assert distance(layer(x), F.linear(x.double(), layer.weight.double(), exact.bias)) < 0.01
    assert layer(x[:0]).shape == (0, 9, outputs)


@KINDS
@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_weights_of_any_size_keep_their_precision(kind, size):
    layer = nn.Linear(64, 16, bias=False)
    layer.weight.data.mul_(size)[:, 5] = 0
    exact = layer.weight.double()
    assert (quantized(layer, kind).weight.double() - exact).norm() <= ERROR[kind] * exact.norm()


def test_a_column_of_small_weights_for_a_large_input_is_not_rounded_away():
    layer, x = nn.Linear(64, 64, bias=False), torch.randn(32, 64)
    layer.weight.data[:, 7] /= 16
    x[:, 7] *= 100
    assert distance(layer(x), quantized(layer, "int4")(x)) < ERROR["int4"]


@KINDS
@torch.no_grad()
def test_a_tied_head_keeps_8_bits_and_no_float_weight_stays(kind):
    model = llama()
    expected = model(IDS).logits
    storages = [weakref.ref(p.untyped_storage()) for p in model.parameters() if p.ndim == 2]
    result = opsnn.quantize(model, kind)
    gc.collect(0)
    assert [each() for each in storages] == [None] * 8
    assert result.quantized.pop("lm_head") == result.quantized.pop("model.embed_tokens") == "int8"
    assert list(result.quantized.values()) == [kind] * 7
    assert not opsnn.quantize(model, kind).skipped
    model.tie_weights()
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.float()):
        assert each.lm_head.weight_data is each.model.embed_tokens.weight_data
        assert distance(each(IDS).logits, expected) < 2 * ERROR[kind]
    with opsnn.enable():
        assert distance(model(IDS).logits, expected) < 2 * ERROR[kind]
    with pytest.raises(IndexError):
        model(torch.tensor([[70]]))


@pytest.mark.parametrize(("dtype", "freeze"), [(torch.float32, False), (torch.bfloat16, True)])
@torch.no_grad()
def test_a_compiled_model_is_one_native_graph(dtype, freeze):
    model, other = (quantized(llama().to(dtype), "int4") for _ in range(2))
    fast = compiled(model, options={"freeze": freeze})
    for _ in range(2):
        assert distance(fast(IDS, use_cache=False).logits, model(IDS).logits) < 0.02
        model.load_state_dict(other.state_dict())
    assert not fallen_back() and graph_count() == 1
    assert native()["quantized_linear"] == 2 * 8


@torch.no_grad()
def test_parents_that_read_the_weight():
    layer, x = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval(), torch.randn(2, 5, 32)
    expected = layer(x)
    with pytest.warns(UserWarning, match="self_attn"):
        assert list(opsnn.quantize(layer, "int8").quantized) == ["linear1", "linear2"]
    for run in (layer, compiled(layer)):
        assert 0 < distance(run(x), expected) < ERROR["int8"]
    assert native()["quantized_linear"] == 2 and "dequantize" not in native()
    assert not fallen_back()
    assert torch.equal(F.linear(x, layer.linear1.weight, layer.linear1.bias), layer.linear1(x))


@pytest.mark.parametrize("name", ["gpt2", "t5"])
@torch.no_grad()
def test_stock_models(name):
    if name == "gpt2":
        config = transformers.GPT2Config(
            vocab_size=70, n_positions=16, n_embd=32, n_layer=1, n_head=4
        )
        model, inputs = transformers.GPT2LMHeadModel(config).eval(), {}
    else:
        config = transformers.T5Config(vocab_size=70, d_model=32, d_kv=8, d_ff=48, num_layers=1)
        model = transformers.T5ForConditionalGeneration(config).eval()
        inputs = {"decoder_input_ids": IDS}
    expected = model(IDS, **inputs).logits
    assert not opsnn.quantize(model, "int8").skipped
    assert all(p.ndim == 1 or p.shape[0] in (16, 32) for p in model.parameters())  # Positions.
    assert distance(model(IDS, **inputs).logits, expected) < 4 * ERROR["int8"]


@KINDS
def test_gradients_are_those_of_the_rounded_weights(kind):
    layer, x = quantized(nn.Linear(40, 24), kind), torch.randn(3, 5, 40, requires_grad=True)
    dy = torch.randn(3, 5, 24)
    expected = (dy.double() @ layer.weight.double()).float(), dy.sum((0, 1))
    for run in (layer, compiled(layer)) if kind == "int4" else (layer,):
        assert_close(torch.autograd.grad(run(x), (x, layer.bias), dy), expected)
    assert not fallen_back()
    with forward_ad.dual_level():
        y = layer(forward_ad.make_dual(x, x))
        assert_close(forward_ad.unpack_dual(y).tangent, x @ layer.weight.t())


@KINDS
def test_casts_change_the_results_dtype_and_not_the_codes(kind):
    layer, x = quantized(nn.Linear(40, 24, bias=False), kind), torch.randn(3, 40)
    expected = layer(x)
    for dtype in (torch.bfloat16, torch.float64):
        for cast in (layer.to, layer.type):
            y = cast(dtype)(x.to(dtype))
            assert y.dtype == layer.weight.dtype == dtype and distance(y, expected) < 0.02
    assert torch.equal(layer.float()(x), expected)
    with torch.autocast("cpu"):
        assert layer(x).dtype == torch.bfloat16
    assert layer.to("meta")(x.to("meta")).shape == (3, 24)


def test_tracers_and_transforms_see_the_product():
    layer, (x, other) = quantized(nn.Linear(32, 8, bias=False)), torch.randn(2, 3, 32)
    with pytest.warns():
        traced = torch.jit.trace(layer, x)
    for run in (traced, make_fx(layer)(x)):
        assert torch.equal(run(other), layer(other))
    assert_close(torch.vmap(torch.func.jacrev(layer))(x)[0], layer.weight.clone())


def test_a_layer_that_has_run_is_freed():
    layer = quantized(nn.Linear(32, 8))
    layer(torch.ones(32))
    storage = weakref.ref(layer.weight_data.untyped_storage())
    del layer
    assert storage() is None


class Named(nn.Linear):
    def name(self):
        return "mine"


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def test_hooks_subclasses_and_shared_layers_stay():
    layer, x = Named(32, 32), torch.randn(4, 32)
    layer.register_forward_hook(lambda module, inputs, output: -output)
    model = nn.Sequential(layer, nn.Tanh(), layer)
    expected = model(x)
    assert list(opsnn.quantize(model, "int8").quantized) == ["0"]
    assert distance(model(x), expected) < 2 * ERROR["int8"]
    assert model[0] is model[2] is layer and isinstance(layer, Named) and layer.name() == "mine"


def test_what_cannot_be_quantised_is_left_and_named():
    left = {
        "forward": Doubled(8, 8),
        "computed": nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)),
        "meta": nn.Linear(8, 8, device="meta"),
        "float64": nn.Linear(8, 8, dtype=torch.float64),
        "finite": nn.Linear(8, 8),
        "plain": nn.LazyLinear(8),
        "shares": nn.Linear(8, 8),
        "int4": quantized(nn.Linear(8, 8), "int4"),
    }
    left["finite"].weight.data[3, 3] = torch.nan
    model = nn.ModuleDict({f"_{word}": layer for word, layer in left.items()})
    model.update({"table": nn.Embedding(8, 8, max_norm=1), "fine": nn.Linear(8, 8)})
    model.table.weight = left["shares"].weight
    classes = [type(layer) for layer in left.values()]
    with pytest.warns(UserWarning, match=".*".join(left).join(("(?s)", ""))):
        result = opsnn.quantize(model, "int8")
    assert all(word in result.skipped[f"_{word}"] for word in left)
    assert result.quantized == {"_int4": "int4", "fine": "int8"}
    assert [type(layer) for layer in left.values()] == classes


def test_a_failure_midway_leaves_a_model_that_works_and_can_be_finished(monkeypatch):
    model, x = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 8)), torch.randn(4, 32)
    expected, real = model(x), matrix.quantized

    def failing(weight, bits):
        if len(weight) == 8:
            raise MemoryError
        return real(weight, bits)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(matrix, "quantized", failing)
        opsnn.quantize(model, "int8")
    assert 0 < distance(model(x), expected) < ERROR["int8"]
    assert list(opsnn.quantize(model, "int8").quantized) == ["0", "1"]


def test_bad_input_is_refused():
    layer = nn.Linear(40, 8)
    with pytest.raises(ValueError, match="kind: expected 'int8' or 'int4', given 'int2'"):
        opsnn.quantize(layer, "int2")
    with pytest.raises(TypeError, match=r"model: expected a torch\.nn\.Module"):
        opsnn.quantize(layer.weight, "int8")
    with pytest.warns(UserWarning, match="none"):
        opsnn.quantize(nn.ReLU(), "int8")
    quantized(layer)
    with pytest.raises(RuntimeError, match="x: expected 40 features"):
        layer(torch.ones(2, 41))
    for write in (
        layer.reset_parameters,
        lambda: layer.weight.data.zero_(),
        lambda: layer.weight.__setitem__(0, 1),
        lambda: setattr(layer.weight, "data", torch.ones(8, 40)),
        lambda: setattr(layer, "weight", nn.Parameter(torch.ones(8, 40))),
        lambda: layer.weight[0].zero_(),
        lambda: layer.weight.data[:, :4].T.__setitem__(0, 1),
        lambda: layer.weight.chunk(2)[1].view(-1).normal_(),
        torch.inference_mode()(lambda: layer.weight.float().reshape(-1).zero_()),
        compiled(lambda: layer.weight[0].zero_()),
        torch.inference_mode()(compiled(lambda: layer.weight.data.clamp_(0, 1))),
        lambda: torch.func.functional_call(layer, {"weight": torch.ones(8, 40)}, torch.ones(40)),
    ):
        with pytest.raises(RuntimeError, match="cannot be changed"):
            write()
    with pytest.raises(ValueError, match="read-only"):
        layer.weight.numpy()[0] = 1
    assert layer.state_dict()["weight"] is layer.weight_data


@pytest.mark.parametrize("inference", [False, True])
def test_views_of_a_weight_can_be_read_and_copies_written(inference):
    weight, x = quantized(nn.Linear(40, 8)).weight, torch.randn(3, 40)
    floats = weight.clone()
    for read in (
        lambda w: x @ w.t(),
        lambda w: F.linear(x, w[2:6]),
        lambda w: torch.stack(w.T.unbind()[1:]),
        lambda w: w[1].expand_as(w).double().neg_(),
        lambda w: w.T.reshape(-1).neg_(),
        lambda w: copy.deepcopy(w[1]).neg_(),
        lambda w: w[1].tolist(),
        lambda w: float(f"{w[1, 2]:.3f}"),
        lambda w: torch.from_dlpack(w),
    ):
        with torch.inference_mode(inference):
            assert_close(read(weight), read(floats))
