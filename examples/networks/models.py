"""GPT-2, a Llama block and ResNet-18 on opsnn.ops. Weights keep the names of their checkpoints."""

from collections.abc import Mapping

import tape as t
import torch
from tape import Value
from torch import Tensor

from opsnn import ops


class Weights:
    """A checkpoint, or the part of it under a prefix."""

    def __init__(self, values: Mapping[str, Value], prefix: str = "") -> None:
        self._values = values
        self._prefix = prefix

    def __getitem__(self, name: str) -> Value:
        return self._values[self._prefix + name]

    def __contains__(self, part: str) -> bool:
        return any(name.startswith(f"{self._prefix}{part}.") for name in self._values)

    def __truediv__(self, part: str) -> "Weights":
        return Weights(self._values, f"{self._prefix}{part}.")

    def affine(self) -> tuple[Value, Value]:
        return self["weight"], self["bias"]


def _dense(x: Value, w: Weights) -> Value:
    """GPT-2 stores its matrices as [inputs, outputs]."""
    return t.add(t.matmul(x, w["weight"]), w["bias"])


def _linear(x: Value, w: Weights) -> Value:
    return t.matmul(x, t.transpose(w["weight"], 0, 1))


def _split_heads(x: Value, heads: int) -> Value:
    batch, length, _ = x.data.shape
    return t.transpose(t.reshape(x, batch, length, heads, -1), 1, 2)


def _join_heads(x: Value, like: Value) -> Value:
    return t.reshape(t.transpose(x, 1, 2), *like.data.shape)


def gpt2_block(x: Value, w: Weights, heads: int) -> Value:
    width = x.data.shape[-1]
    qkv = _dense(t.layer_norm(x, *(w / "ln_1").affine()), w / "attn.c_attn")
    q, k, v = (_split_heads(t.narrow(qkv, i * width, width), heads) for i in range(3))
    x = t.add(x, _dense(_join_heads(t.causal_attention(q, k, v), x), w / "attn.c_proj"))
    hidden = t.gelu(_dense(t.layer_norm(x, *(w / "ln_2").affine()), w / "mlp.c_fc"))
    return t.add(x, _dense(hidden, w / "mlp.c_proj"))


def gpt2(tokens: Tensor, w: Weights, heads: int) -> Value:
    positions = torch.empty(tokens.shape[1], dtype=torch.int64)
    ops.Arange(0, len(positions), 1, out=positions)
    x = t.add(t.embedding(w["wte.weight"], tokens), t.embedding(w["wpe.weight"], positions))
    layer = 0
    while f"h.{layer}" in w:
        x = gpt2_block(x, w / f"h.{layer}", heads)
        layer += 1
    return _linear(t.layer_norm(x, *(w / "ln_f").affine()), w / "wte")


def llama_block(x: Value, w: Weights, heads: int, kv_heads: int, cos: Tensor, sin: Tensor) -> Value:
    """`cos` and `sin` are [position, feature]."""
    batch, length, _ = x.data.shape
    normed = t.rms_norm(x, w["input_layernorm.weight"])
    q, k, v = (
        _split_heads(_linear(normed, w / f"self_attn.{name}_proj"), count)
        for name, count in (("q", heads), ("k", kv_heads), ("v", kv_heads))
    )
    # A group of query heads shares one key and value head, by broadcasting.
    q, k, v = (
        t.reshape(part, batch, kv_heads, -1, length, cos.shape[-1])
        for part in (t.rotate(q, cos, sin), t.rotate(k, cos, sin), v)
    )
    mixed = t.reshape(t.causal_attention(q, k, v), batch, heads, length, -1)
    x = t.add(x, _linear(_join_heads(mixed, x), w / "self_attn.o_proj"))
    normed = t.rms_norm(x, w["post_attention_layernorm.weight"])
    gate, up = _linear(normed, w / "mlp.gate_proj"), _linear(normed, w / "mlp.up_proj")
    return t.add(x, _linear(t.mul(t.silu(gate), up), w / "mlp.down_proj"))


def _convolve(x: Value, conv: Weights, norm: Weights, stride: int, training: bool) -> Value:
    running = norm["running_mean"].data, norm["running_var"].data
    return t.batch_norm(t.convolution(x, conv["weight"], stride), *norm.affine(), running, training)


def resnet_block(x: Value, w: Weights, training: bool) -> Value:
    stride = 2 if "downsample" in w else 1
    y = t.relu(_convolve(x, w / "conv1", w / "bn1", stride, training))
    y = _convolve(y, w / "conv2", w / "bn2", 1, training)
    if stride == 2:
        x = _convolve(x, w / "downsample.0", w / "downsample.1", 2, training)
    return t.relu(t.add(x, y))


def resnet18(images: Value, w: Weights, training: bool = False) -> Value:
    x = t.max_pool(t.relu(_convolve(images, w / "conv1", w / "bn1", 2, training)))
    for stage in range(1, 5):
        for block in range(2):
            x = resnet_block(x, w / f"layer{stage}.{block}", training)
    features = t.reshape(t.average_pool(x), len(x.data), -1)
    return t.add(_linear(features, w / "fc"), w["fc.bias"])
