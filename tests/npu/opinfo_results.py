"""What sweep.py finds in float32, on all samples. test_opinfo.py holds it exactly.

An entry that is not named here passes. The totals count the entries, those that pass forward, those
with a gradient, those that pass backward, and the passing ones of which the client runs a part on
the CPU.
"""

RELEASE = "2.13"
_950, _910B = ("Ascend950",), ("Ascend910B3",)
_BOTH = _950 + _910B

TOTALS = {
    "Ascend950": {
        "entries": 573,
        "forward": 549,
        "differentiable": 471,
        "backward": 454,
        "on_cpu": 55,
    },
    "Ascend910B3": {
        "entries": 573,
        "forward": 546,
        "differentiable": 471,
        "backward": 452,
        "on_cpu": 55,
    },
}

CAUSES = [
    {
        "whose": "torch_npu",
        "why": "It refuses `memory_format=torch.channels_last`.",
        "chips": _BOTH,
        "forward": "bfloat16 bool byte cdouble cfloat chalf char double float half int long short "
        "to",
        "backward": "bfloat16 cdouble cfloat chalf double float half to",
    },
    {
        "whose": "torch_npu",
        "why": "It turns float64 into float32.",
        "chips": _BOTH,
        "forward": "float_power",
        "backward": "",
    },
    {
        "whose": "torch_npu",
        "why": "The indices are int32, or as a 910B in one and two dimensions a mask.",
        "chips": _BOTH,
        "forward": "nn.functional.max_pool1d nn.functional.max_pool2d nn.functional.max_pool3d",
        "backward": "",
    },
    {
        "whose": "torch_npu",
        "why": "The indices are int32.",
        "chips": _910B,
        "forward": "nn.functional.adaptive_max_pool3d",
        "backward": "",
    },
    {
        "whose": "torch_npu",
        "why": "Its gradient refuses a channels-last input.",
        "chips": _BOTH,
        "forward": "",
        "backward": "nn.functional.max_unpool2d nn.functional.max_unpool2d.grad",
    },
    {
        "whose": "torch_npu",
        "why": "Without training, the unused statistics are not empty.",
        "chips": _BOTH,
        "forward": "native_batch_norm _native_batch_norm_legit",
        "backward": "",
    },
    {
        "whose": "torch_npu",
        "why": "The statistics of an empty input lose an axis.",
        "chips": _910B,
        "forward": "native_layer_norm",
        "backward": "",
    },
    {
        "whose": "torch_npu",
        "why": "It asks for the exact GELU in place of the tanh form.",
        "chips": _910B,
        "forward": "nn.functional.gelu",
        "backward": "nn.functional.gelu",
    },
    {
        "whose": "torch_npu",
        "why": "It gives the target no gradient.",
        "chips": _BOTH,
        "forward": "",
        "backward": "nn.functional.binary_cross_entropy_with_logits",
    },
    {
        "whose": "torch_npu",
        "why": "Its gradient cannot reshape an empty operand.",
        "chips": _BOTH,
        "forward": "",
        "backward": "matmul __rmatmul__",
    },
    {
        "whose": "torch_npu",
        "why": "Its masks hold bits, not bools, and it ignores one if the scale is 1.",
        "chips": _BOTH,
        "forward": "native_dropout_backward",
        "backward": "native_dropout_backward",
    },
    {
        "whose": "torch_npu",
        "why": "It has no such products of CSR tensors.",
        "chips": _BOTH,
        "forward": "sparse.mm.reduce sparse.sampled_addmm",
        "backward": "sparse.mm.reduce sparse.sampled_addmm",
    },
    {
        "whose": "opsnn",
        "why": "The older `CdistGrad` takes no empty operand, and no batch that is broadcast.",
        "chips": _910B,
        "forward": "",
        "backward": "cdist",
    },
    {
        "whose": "opsnn",
        "why": "It has no Fourier transforms, and so lacks `aclStft`.",
        "chips": _BOTH,
        "forward": "stft",
        "backward": "stft",
    },
]
