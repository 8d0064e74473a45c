"""PyTorch's OpInfo samples, and how a door's results on them are judged."""

import functools
import warnings

import torch
from torch.utils import _pytree as pytree


@functools.cache
def infos():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from torch.testing._internal.common_methods_invocations import op_db
    return {".".join(filter(None, [op.name, op.variant_test_name])): op for op in op_db}


def function_and_samples(name, dtype, most=None):
    """Each sample is (args, kwargs). With `most`, those are spread over all that there are."""
    info = infos()[name]
    if dtype not in info.supported_dtypes("cpu"):
        return info.op, []
    tracked = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    made = info.sample_inputs("cpu", dtype, requires_grad=tracked)
    samples = [((each.input, *each.args), each.kwargs) for each in made]
    if most is not None and len(samples) > most:
        samples = [samples[(2 * k + 1) * len(samples) // (2 * most)] for k in range(most)]
    return info.op, samples


def tensors_in(nest):
    return [each for each in pytree.tree_leaves(nest) if isinstance(each, torch.Tensor)]


def widened(nest):
    """The same samples in float64."""

    def widen(x):
        return x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x

    return pytree.tree_map_only(torch.Tensor, widen, nest)


def results_and_gradients(function, samples):
    """What `function(samples)` gives, and the gradients of a fixed weighted sum of it."""
    results = tensors_in(function(samples))
    tracked = [each for each in results if each.requires_grad]
    leaves = [each for each in tensors_in(samples) if each.requires_grad]
    if not tracked or not leaves:
        return results, []
    # Eighths, which every dtype holds.
    weights = [(torch.arange(r.numel()) % 7 + 2).reshape(r.shape).to(r.dtype) / 8 for r in tracked]
    found = torch.autograd.grad(tracked, leaves, weights, allow_unused=True, materialize_grads=True)
    return results, list(found)


def assert_as_good_as_eager(actual, eager, exact):
    """Each tensor is eager's within rounding, or else about as near `exact()`, in float64."""
    assert len(actual) == len(eager)
    for k, (ours, theirs) in enumerate(zip(actual, eager, strict=True)):
        ours, theirs = ours.detach(), theirs.detach()
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        try:
            torch.testing.assert_close(ours, theirs, equal_nan=True)
        except AssertionError:
            if not ours.is_floating_point():
                raise
            truth = exact()[k].detach().double()
            finite = truth.isfinite() & theirs.isfinite()
            # Just below the point at which a half overflows, float32's last bits decide.
            overflows = ours.isinf() & (ours == (truth * (1 + 2**-21)).to(ours.dtype))
            finite &= ~overflows
            assert ours[finite].isfinite().all()
            if finite.any():
                error, allowed = ((x.double() - truth)[finite].abs().max() for x in (ours, theirs))
                rounding = torch.finfo(ours.dtype).eps * truth[finite].abs().max()
                assert error <= 2 * allowed + 4 * rounding
            agrees = [
                (ours == x) | (ours.isnan() & x.isnan()) for x in (theirs, truth.to(ours.dtype))
            ]
            assert (finite | overflows | agrees[0] | agrees[1]).all()


def joined(results_of_samples):
    return [torch.cat([x.flatten() for each in results_of_samples for x in each])]


def strides_of(tensors):
    """Those that mean something."""
    return [
        [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1]
        for x in tensors
        if x.numel()
    ]
