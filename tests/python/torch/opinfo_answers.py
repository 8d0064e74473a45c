"""What the OpInfo sweep leaves out, and how it compares results that PyTorch leaves open."""

import re

import torch

from opsnn._torch import fused

aten = torch.ops.aten

# Entries that reach an operator which neither torch_npu calls nor Core ATen has.
LACKING_ENTRIES = re.compile(
    r"""(fft|special|signal|sparse|jiterator|torch\.ops)[._].*|i?stft|to_sparse|chalf|cdouble|cfloat
    """,
    re.VERBOSE,
)

# Torch 2.13's own kernels do, on large images. Their fp32 result is rounded instead.
CRASH_IN_16_BITS = {aten.grid_sampler_2d, aten.grid_sampler_2d_backward}

_FREE = {aten._local_scalar_dense, aten.is_nonzero, aten.is_same_size, aten.lift_fresh_copy}
_FREE |= {aten.equal, aten.allclose}  # Dynamo ends its graph there.
# They read their lengths out of tensors, so Dynamo ends its graph before them.
_NEVER_TRACED = {aten._ctc_loss.Tensor, aten._ctc_loss_backward.Tensor}


def is_free(overload):
    """Whether it only reads a number out of a tensor, which a traced graph does not hold."""
    return overload.overloadpacket in _FREE or overload in _NEVER_TRACED


def draws_seed(overload, arguments):
    """Whether it is our one draw from torch's generator, which only ATen can make."""
    return overload is aten.randint.default and arguments[0] == fused.SEEDS


def _picked(dim_at):
    """Any of equal elements may be picked, so an index counts by the element that it names."""

    def compared(arguments, results):
        if len(results) < 2:
            return results
        x, dim, (values, indices) = arguments[0], arguments[dim_at], results
        indices = indices.unsqueeze(dim) if indices.ndim < x.ndim else indices
        return [values, x.gather(dim, indices)]

    return compared


def _top(arguments, results):
    found = _picked(2)(arguments, results)
    return found if arguments[4] else [each.sort(arguments[2]).values for each in found]


def _sorted(arguments, results):
    is_stable = len(arguments) == 4 and arguments[1]
    return results if is_stable else _picked(-2)(arguments, results)


def _bagged(arguments, results):
    """For sums, ATen fills the sizes of the bags only if it expects a gradient to need them."""
    return results if arguments[4] else results[:1]


def _but_at_nan(x_at):
    """There ATen's vector and scalar loops disagree, so its result depends on the position."""
    return lambda arguments, results: [results[0].masked_fill(arguments[x_at].isnan(), 0)]


# From ATen's arguments and a list of results, the tensors that must agree.
COMPARED = {
    aten._ctc_loss: lambda arguments, results: results[:1],  # The rest is partly never written.
    aten.elu_backward: _but_at_nan(5),
    aten.hardtanh_backward: _but_at_nan(1),
    aten.topk: _top,
    aten._embedding_bag: _bagged,
    aten._embedding_bag_forward_only: lambda arguments, results: results[:1],
    aten.sort: _sorted,
    aten.kthvalue: _picked(2),
    aten.median: _picked(1),
    aten.nanmedian: _picked(1),
}
