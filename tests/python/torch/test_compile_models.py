"""Stock models at small sizes, against eager."""

import copy

import pytest
import torch
import transformers
from compiling import compiled, fallen_back, graph_count, native
from support import python
from torch import nn
from torch.testing import assert_close

from opsnn.cli._bench.models import workloads

IDS = torch.arange(3, 27).reshape(2, 12)


def llama(**options):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "vocab_size": 64}
    config = transformers.LlamaConfig(
        num_attention_heads=4, num_key_value_heads=2, **sizes, **options
    )
    return transformers.LlamaForCausalLM(config)


def gradients(model, run):
    model.zero_grad()
    (loss := run()).backward()
    return torch.cat([loss.detach().reshape(1), *(p.grad.flatten() for p in model.parameters())])


def distance(a, b):
    return (a.double() - b.double()).norm() / b.double().norm()


@pytest.mark.parametrize("precision", ["fp32", "autocast", "bf16"])
def test_llama_trains_as_in_eager_with_every_pattern_found(precision):
    model, mask = llama(), (IDS < 24).long()
    exact = copy.deepcopy(model).double()
    model.to(torch.bfloat16 if precision == "bf16" else torch.float32)

    def loss_of(call):
        with torch.autocast("cpu", enabled=precision == "autocast"):
            return call(IDS, attention_mask=mask, labels=IDS).loss

    ours, theirs = (gradients(model, lambda c=c: loss_of(c)) for c in (compiled(model), model))
    truth = gradients(exact, lambda: loss_of(exact))
    assert distance(ours, truth) <= 2 * distance(theirs, truth) + 1e-6
    patterns = {"rms_norm", "rotary", "attention", "cross_entropy"}
    assert {*patterns, *(name + "_backward" for name in patterns)} <= native().keys()
    assert not fallen_back()


@pytest.mark.parametrize("cache", ["static", "dynamic"])
def test_generation(cache):
    model = llama(initializer_range=0.3).eval()
    options = {
        "max_new_tokens": 6,
        "do_sample": False,
        "cache_implementation": cache,
        "pad_token_id": 0,
    }
    options |= {"output_logits": True, "return_dict_in_generate": True, "eos_token_id": None}
    expected = model.generate(IDS, **options)
    model.forward = compiled(model.forward)
    assert_close(model.generate(IDS, **options).logits, expected.logits, atol=1e-4, rtol=1e-4)
    assert graph_count() <= 3 and not fallen_back()


@pytest.mark.parametrize("name", ["bert-1x32", "resnet18-train", "mobilenet_v2-infer"])
def test_a_workload_runs_wholly_on_opsnn(name):
    ours, theirs = (workloads.build(name, tiny=True) for _ in range(2))
    assert_close(ours.run(compiled(ours.model)), theirs.run(), atol=1e-3, rtol=1e-3)
    assert not fallen_back()


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm1d(4), nn.GroupNorm(2, 4), nn.LayerNorm(16)], ids=repr
)
def test_float32_norms_of_bfloat16_keep_their_statistics_in_float32(norm):
    x, weights = (torch.randn(4, 4, 16) + 50).bfloat16(), torch.randn(4, 4, 16).bfloat16()
    exact = copy.deepcopy(norm).double()
    ours = gradients(norm, lambda: (compiled(norm)(x).float() * weights).sum())
    truth = gradients(exact, lambda: (exact(x.double()) * weights).sum())
    assert distance(ours[1:], truth[1:]) < 1e-4 and not fallen_back()


@pytest.mark.parametrize("norm_first, activation", [(False, "relu"), (True, "gelu")])
@torch.no_grad()
def test_torchs_own_encoder_layer(norm_first, activation):
    options = {"activation": activation, "norm_first": norm_first, "batch_first": True}
    layer, x = nn.TransformerEncoderLayer(16, 4, 24, **options).eval(), torch.randn(3, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[5], [2], [0]])
    causal = torch.ones(5, 5).triu(1).bool()
    for masks in ({}, {"src_key_padding_mask": padding}, {"src_mask": causal}):
        assert_close(compiled(layer)(x, **masks), layer(x, **masks), equal_nan=True)
    assert "attention" in native() and not fallen_back()


def test_ddp_and_fsdp2_on_two_ranks(tmp_path):
    program = __file__.replace("test_compile_models", "two_ranks_compiled")
    python(program, str(tmp_path / "store"), timeout=200)
