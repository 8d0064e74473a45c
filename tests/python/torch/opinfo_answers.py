"""What the OpInfo sweep leaves out, and how it compares results that PyTorch leaves open."""

import re

import torch

from opsnn._torch import fused

aten = torch.ops.aten

# Entries that consist of lacking operators, or of sparse tensors or complex32.
LACKING_ENTRIES = re.compile(
    r"(fft|special|signal|sparse|jiterator|torch\.ops)[._].*|i?stft|to_sparse|chalf"
    r"|nn.functional.linear_cross_entropy.chunked.*"
)
# Neither torch_npu calls these of an Ascend card, nor has Core ATen them.
LACKING = {
    getattr(aten, name)
    for name in """
    _histogramdd_bin_edges _histogramdd_from_bin_cts _histogramdd_from_bin_tensors
    _linalg_det _linalg_eigh _linalg_solve_ex lcm
    _segment_reduce_backward _trilinear cholesky_inverse cholesky_solve copysign digamma dist fmax
    fmin fractional_max_pool2d fractional_max_pool2d_backward fractional_max_pool3d
    fractional_max_pool3d_backward frexp geqrf hash_tensor heaviside histogram hypot i0 igamma
    igammac ldexp lgamma linalg_eig linalg_householder_product linalg_ldl_factor_ex linalg_ldl_solve
    linalg_lstsq linalg_lu linalg_matrix_exp linalg_pinv
    logcumsumexp lu_unpack mode mvlgamma nextafter nonzero_static ormqr polygamma segment_reduce
    special_i1
    """.split()  # noqa: SIM905
    if hasattr(aten, name)
}

# The calls that docs/models.md says ATen runs, by overload and reason.
LEFT_TO_ATEN = re.compile(
    r"no kernel takes torch.complex|a lazy view|more than #dimensions|^aten._assert_async"
    r"|^aten.as_strided_scatter.*did not lay out|^aten.(new_)?empty_strided.*do not overlap"
)

# Torch 2.13's own kernels do, on large images. Their fp32 result is rounded instead.
CRASH_IN_16_BITS = {aten.grid_sampler_2d, aten.grid_sampler_2d_backward}

_FREE = {aten._local_scalar_dense, aten.is_nonzero, aten.is_same_size, aten.lift_fresh_copy}
_FREE |= {aten.equal, aten.allclose}  # Dynamo ends its graph there.
# They read their lengths out of tensors, so Dynamo ends its graph before them.
_NEVER_TRACED = {aten._ctc_loss.Tensor, aten._ctc_loss_backward.Tensor}
_FREE.add(aten._linalg_check_errors)  # The back end joins it to the call that it checks.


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


def _cast(arguments, results):
    """C++ leaves open what becomes of a float that no integer can hold, and ATen follows it."""
    x, (result,) = arguments[0], results
    if not x.is_floating_point() or result.is_floating_point() or result.dtype == torch.bool:
        return results
    limit = 2.0**63 if result.dtype == torch.int64 else 2.0**31
    return [result.where(x.double().abs() < limit, 0)]


def _singular(arguments, results):
    """The vectors' signs are open, so they count by their products."""
    u, s, vh = results
    if not arguments[2]:
        return [s]
    k = s.shape[-1]
    return [s, u[..., :k] * s[..., None, :] @ vh[..., :k, :], u.mT @ u, vh @ vh.mT]


# From ATen's arguments and a list of results, the tensors that must agree.
COMPARED = {
    aten._ctc_loss: lambda arguments, results: results[:1],  # The rest is partly never written.
    aten.elu_backward: _but_at_nan(5),
    aten.hardtanh_backward: _but_at_nan(1),
    aten._to_copy: _cast,
    aten._linalg_svd: _singular,
    aten.topk: _top,
    aten._embedding_bag: _bagged,
    aten._embedding_bag_forward_only: lambda arguments, results: results[:1],
    aten.sort: _sorted,
    aten.kthvalue: _picked(2),
    aten.median: _picked(1),
    aten.nanmedian: _picked(1),
}
