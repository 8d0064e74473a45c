"""PyTorch's OpInfo samples through every route, forward and backward."""

import pytest
import torch
from opinfo import (
    assert_as_good_as_eager,
    function_and_samples,
    joined,
    results_and_gradients,
    strides_of,
    widened,
)
from routing import handed_back, native, routed

from opsnn._torch.routes import results

ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"
SDPA = "nn.functional.scaled_dot_product_attention"
CONVOLUTION = ["convolution", "convolution_backward"]

# Each OpInfo, and the routes that its samples must reach.
REACHED = {
    "mm": ["mm"],
    "addmm": ["addmm", "mm"],
    "bmm": ["bmm"],
    "baddbmm": ["baddbmm", "bmm"],
    "mv": ["mv"],
    "matmul": ["mm", "bmm", "mv"],
    "nn.functional.linear": ["addmm", "mm"],
    "nn.functional.conv1d": CONVOLUTION,
    "nn.functional.conv2d": CONVOLUTION,
    "nn.functional.conv3d": CONVOLUTION,
    "nn.functional.conv_transpose1d": CONVOLUTION,
    "nn.functional.conv_transpose2d": CONVOLUTION,
    SDPA: [ATTENTION, ATTENTION + "_backward"],
    "native_layer_norm": ["native_layer_norm"],
    "nn.functional.layer_norm": ["native_layer_norm", "native_layer_norm_backward"],
    "nn.functional.batch_norm": ["native_batch_norm", "native_batch_norm_backward"],
    "nn.functional.instance_norm": ["native_batch_norm", "native_batch_norm_backward"],
    "nn.functional.group_norm": ["native_group_norm", "native_group_norm_backward"],
    "softmax": ["_softmax", "_softmax_backward_data"],
    "log_softmax": ["_log_softmax", "_log_softmax_backward_data"],
    "nn.functional.gelu": ["gelu", "gelu_backward"],
    "nn.functional.silu": ["silu", "silu_backward"],
    "tanh": ["tanh"],
    "mean": ["mean.dim"],
    "nn.functional.max_pool2d": ["max_pool2d_with_indices"],
}


def test_every_route_has_samples():
    routes = {overload.__name__.removesuffix(".default") for overload in results.ROUTED}
    assert routes == {name for names in REACHED.values() for name in names}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", REACHED)
def test_samples(name, dtype, request):
    most = None if request.config.getoption("--all-samples") else 40
    function, samples = function_and_samples(name, dtype, most)

    def run(sample):
        return results_and_gradients(lambda each: function(*each[0], **each[1]), sample)

    def flat(sample):
        outputs, gradients = run(sample)
        return outputs + gradients

    # Batch norm updates its samples' averages, so each run has samples of its own.
    with routed():
        actual = list(map(flat, samples))
    expected = list(map(flat, function_and_samples(name, dtype, most)[1]))
    is_noisy = name == SDPA and dtype == torch.float32
    for ours, eager, sample in zip(actual, expected, samples, strict=True):
        assert strides_of(ours) == strides_of(eager)
        if not is_noisy:
            assert_as_good_as_eager(ours, eager, lambda sample=sample: flat(widened(sample)))
    if is_noisy:
        # Its scores pass 100, and how they happen to round decides a sample's error, which on
        # either side is up to four times the other's. So the worst errors of all are compared.
        exact = [flat(widened(sample)) for sample in samples]
        assert_as_good_as_eager(joined(actual), joined(expected), lambda: joined(exact))
    assert set(REACHED[name]) <= set(native()), handed_back()
