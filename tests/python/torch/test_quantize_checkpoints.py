"""Quantised models are saved and loaded, and a state_dict that does not fit changes nothing."""

import copy
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file
from test_quantize import ERROR, IDS, distance, llama, quantized
from torch import nn
from torch.testing import assert_close


def network(kind="int4", width=40, depth=2, norm=32):
    linears = [nn.Linear(32, 32) for _ in range(depth - 1)]
    model = nn.Sequential(nn.LayerNorm(norm), *linears, nn.Linear(32, width))
    nn.init.normal_(model[0].weight)
    return quantized(model, kind) if kind else model


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_dict_gives_the_same_bits(assign, tmp_path):
    saved, loaded, x = network(), network(), torch.randn(3, 32)
    torch.save(saved.state_dict(), tmp_path / "model.pt")
    loaded.load_state_dict(torch.load(tmp_path / "model.pt", weights_only=True), assign=assign)
    assert torch.equal(loaded(x), saved(x))


def bert():
    """Its head's bias is tied too."""
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "vocab_size": 70}
    model = transformers.BertForMaskedLM(transformers.BertConfig(num_attention_heads=4, **sizes))
    nn.init.normal_(model.cls.predictions.bias)
    return model.eval()


@pytest.mark.parametrize("make", [llama, bert])
def test_save_pretrained_holds_a_tied_matrix_once(make, tmp_path):
    saved, loaded = quantized(make(), "int4"), quantized(make(), "int4")
    saved.save_pretrained(tmp_path)
    state = load_file(tmp_path / "model.safetensors")
    assert not {"lm_head.weight", "cls.predictions.decoder.weight"} & state.keys()
    loaded.load_state_dict(state)
    assert torch.equal(loaded(IDS).logits, saved(IDS).logits)
    with pytest.raises(RuntimeError):  # It must not give a model with random weights.
        type(saved).from_pretrained(tmp_path)


def changed(key, change):
    state = network().state_dict()
    return state | {key: change(state[key])}


REFUSED = {
    r"2.weight: expected int4 .*\[40, 32\], given int4 .*\[41, 32\]": lambda: network(width=41),
    "1.weight: expected int4 .*given int8": lambda: network("int8"),
    "load float weights before quantising": lambda: network(None),
    r"0\.\w+: expected shape \[32\]": lambda: network(norm=31),
    "3.weight: expected a float weight or none": lambda: network(width=40, depth=3)[:4:3],
    "2.weight: .*given none": lambda: network()[:2],
    "expected format 1, given format 2": lambda: changed(
        "2.weight_format", lambda header: header + torch.tensor([1, 0, 0, 0])
    ),
    "2.weight_format: expected a vector": lambda: changed("2.weight_format", torch.Tensor.float),
    "2.weight: expected uint8": lambda: changed("2.weight", lambda data: data[:-1]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_state_dict_that_does_not_fit_changes_nothing(message):
    model, given = copy.deepcopy(network()), REFUSED[message]()
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(given if isinstance(given, dict) else given.state_dict())
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_part_loads_unless_strict():
    model, other = network(), network()
    keys = model.load_state_dict(other[:2].state_dict(), strict=False)
    assert sorted(keys.missing_keys) == ["2.bias", "2.weight", "2.weight_format"]
    assert torch.equal(model[1].weight, other[1].weight) and not keys.unexpected_keys


def test_a_float_model_refuses_quantised_weights():
    with pytest.raises(RuntimeError, match=r"size mismatch for 1\.weight"):
        network(None).load_state_dict(network().state_dict(), strict=False)


def test_format_1_opens():
    state = load_file(Path(__file__).parent / "data/format_1.safetensors")
    model = nn.Sequential(quantized(nn.Linear(40, 18), "int4"), quantized(nn.Linear(18, 5)))
    model.load_state_dict({k: v for k, v in state.items() if not k.startswith("float")})
    for k, kind in enumerate(("int4", "int8")):
        weight, bias = state[f"float.{k}.weight"], state[f"float.{k}.bias"]
        assert distance(model[k](torch.eye(weight.shape[1])) - bias, weight.t()) < ERROR[kind]
