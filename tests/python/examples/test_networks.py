"""Whole networks on opsnn.ops in float32, against transformers and autograd in float64."""

import importlib

import pytest
import torch
import transformers
from support import REPOSITORY


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples/networks")
    return importlib.import_module


def assert_near(ours, exact, name):
    # A gradient that is 0 in exact arithmetic, like a key bias's, is rounding noise here.
    scale = max(float(exact.abs().max()), 1.0)
    torch.testing.assert_close(
        ours.double(), exact, rtol=0, atol=2e-5 * scale, msg=lambda m: f"{name}: {m}"
    )


def check_training_step(example, model, x, theirs, ours):
    """Outputs, every gradient, and the running statistics that the step updates."""
    tape, models = example("tape"), example("models")
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    values = {name: tape.Value(tensor.clone()) for name, tensor in model.state_dict().items()}
    model.double()
    exact_x = x.double().requires_grad_() if x.is_floating_point() else x
    exact = theirs(exact_x)
    dy = torch.randn(exact.shape)
    exact.backward(dy.double())

    given = tape.Value(x)
    result = ours(given, models.Weights(values))
    result.backward(dy)
    assert_near(result.data, exact.detach(), "the output")
    if x.is_floating_point():
        assert_near(given.grad, exact_x.grad, "the input's gradient")
    for name, parameter in model.named_parameters():
        assert_near(values[name].grad, parameter.grad, name)
    for name, buffer in model.named_buffers():
        if "running" in name:
            assert_near(values[name].data, buffer, name)


def test_gpt2(example):
    config = transformers.GPT2Config(vocab_size=97, n_positions=40, n_embd=48, n_layer=2, n_head=4)
    model = transformers.GPT2LMHeadModel(config).eval()
    check_training_step(
        example,
        model,
        torch.randint(97, (3, 33)),
        lambda tokens: model(tokens).logits,
        lambda tokens, w: example("models").gpt2(tokens.data, w / "transformer", 4),
    )


def test_llama_block(example):
    llama = transformers.models.llama.modeling_llama
    config = transformers.LlamaConfig(
        hidden_size=48,
        intermediate_size=100,
        num_attention_heads=6,
        num_key_value_heads=2,
        attn_implementation="sdpa",
    )
    block, x = llama.LlamaDecoderLayer(config, 0), torch.randn(2, 19, 48)
    cos, sin = llama.LlamaRotaryEmbedding(config)(x, torch.arange(19)[None])
    check_training_step(
        example,
        block,
        x,
        lambda x: block(x, position_embeddings=(cos.double(), sin.double())),
        lambda x, w: example("models").llama_block(x, w, 6, 2, cos[0], sin[0]),
    )


@pytest.mark.parametrize("outputs", [12, 24])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_resnet_block(example, outputs, layout):
    block = example("torch_resnet").Block(12, outputs)
    x = torch.randn(3, 12, 9, 11).contiguous(memory_format=layout)
    check_training_step(
        example, block, x, block, lambda x, w: example("models").resnet_block(x, w, True)
    )


def test_resnet18(example):
    model = example("torch_resnet").ResNet18(width=4, classes=10).eval()
    check_training_step(
        example, model, torch.randn(2, 3, 64, 64), model, example("models").resnet18
    )
