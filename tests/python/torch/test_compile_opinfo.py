"""PyTorch's OpInfo samples through torch.compile, forward and backward.

A few of each run by default, and all of them, in more dtypes, with --all-samples.
"""

import functools

import pytest
import torch
from compiling import compiled, native
from opinfo import (
    assert_as_good_as_eager,
    function_and_samples,
    joined,
    results_and_gradients,
    strides_of,
    tensors_in,
    widened,
)

FUNCTIONAL = """
    adaptive_avg_pool2d avg_pool2d batch_norm binary_cross_entropy_with_logits conv1d conv2d
    conv_transpose2d cosine_similarity cross_entropy elu embedding gelu glu group_norm hardsigmoid
    hardswish hardtanh instance_norm interpolate.nearest layer_norm leaky_relu linear max_pool2d
    mish mse_loss nll_loss pad.constant pad.reflect pixel_shuffle relu rms_norm
    scaled_dot_product_attention silu softplus softshrink threshold unfold
"""
OTHERS = """
    __getitem__ abs add addcdiv addcmul addmm all amax amin any arange argmax argsort as_strided
    as_strided_scatter baddbmm bfloat16 bitwise_and bitwise_not bitwise_or bmm cat clamp clamp_max
    clamp_min cos cumsum diagonal div.no_rounding_mode eq erf exp fill floor full_like gather ge gt
    index_copy index_fill index_put index_select isin isinf isnan le lerp linalg.vector_norm log
    log1p log_softmax logical_and logical_not logical_or logsumexp long lt masked_fill matmul
    max.reduction_no_dim max.reduction_with_dim maximum mean minimum mm mul mv ne neg new_full
    permute_copy pow reciprocal repeat repeat_interleave roll rsqrt rsub scatter_add select_scatter
    sigmoid sign sin slice slice_scatter softmax split sqrt stack sub sum tanh topk
    triangular_solve tril triu unbind unfold var where
"""
NAMES = [f"nn.functional.{name}" for name in FUNCTIONAL.split()] + OTHERS.split()


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        everything = metafunc.config.getoption("--all-samples")
        dtypes = [torch.float32, torch.bfloat16, torch.float64, torch.int64][
            : 4 if everything else 1
        ]
        metafunc.parametrize("name", NAMES)
        metafunc.parametrize(
            "dtype, most", [(d, None if everything else 3) for d in dtypes], ids=str
        )


def test_samples(name, dtype, most):
    if name.startswith("bitwise") and dtype == torch.float32:
        dtype = torch.bool
    if name in ("topk", "argsort") and dtype in (torch.bfloat16, torch.int64):
        pytest.skip("these samples have ties, whose order is left open")
    function, samples = function_and_samples(name, dtype, most)
    if name.endswith("attention"):
        # OpInfo's wrapper seeds torch's dropout, whose numbers are not ours.
        function = torch.nn.functional.scaled_dot_product_attention
        samples = [(args, kwargs | {"dropout_p": 0.0}) for args, kwargs in samples]

    def each_of(samples):
        return [function(*args, **kwargs) for args, kwargs in samples]

    for first in range(0, len(samples), 20):
        torch._dynamo.reset()
        some = samples[first : first + 20]
        copies = [torch.utils._pytree.tree_map_only(torch.Tensor, _copy, some) for _ in range(2)]
        ours = results_and_gradients(compiled(each_of, fullgraph=False), copies[0])
        theirs = results_and_gradients(each_of, copies[1])
        exact = functools.cache(
            lambda some=some: tensors_in(results_and_gradients(each_of, widened(some)))
        )
        found = [tensors_in(ours), tensors_in(theirs)]
        if name.endswith("attention"):  # The worst errors are compared; see test_routes_opinfo.py.
            found, exact = [joined([each]) for each in found], lambda e=exact: joined([e()])
        assert_as_good_as_eager(*found, exact)
        assert strides_of(ours[0]) == strides_of(theirs[0])


def test_attention_within_another_function_of_torchs():
    """No pattern sees it there, so it comes as ATen's own operator."""
    layer, x = torch.nn.MultiheadAttention(8, 2), torch.randn(5, 3, 8, requires_grad=True)
    mask = torch.ones(5, 5).triu(1).bool()

    def attend(x):
        return layer(x, x, x, need_weights=False, attn_mask=mask)[0]

    torch.testing.assert_close(*(results_and_gradients(f, x) for f in (compiled(attend), attend)))
    assert any("attention" in name for name in native())


def _copy(x):
    """Batch norm changes its arguments."""
    return x if x.requires_grad else x.clone()
