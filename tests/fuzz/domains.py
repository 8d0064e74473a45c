"""The calls that the library takes, but for which the float64 references are no guide."""

import re

import torch

from opsnn._check.oracle import tensors
from opsnn._check.table.flash_attention import GRADIENTS


def _is_plain_step(a):
    """The table has no oracle for masters, random rounding or 8-bit state."""
    coded = any(tensor.dtype == torch.uint8 for tensor in tensors(*a.values()))
    exact = a["rounding"] == "nearest" and not a["stochasticState"]
    # A negative sum of squares cancels, which the table's tolerance does not allow for.
    squares = [
        value
        for name, value in a.items()
        if re.search("Sq|square|accDeltas|sums|variances|Vars", name)
    ]
    sound = all((tensor >= 0).all() for tensor in tensors(*squares))
    return exact and sound and not a["mastersRefOptional"] and not coded


def _fits_integers(a):
    """C++ and PyTorch leave open what becomes of a number that an integer cannot hold."""
    numbers = [value for value in a.values() if isinstance(value, float)]
    floats = all(tensor.is_floating_point() for tensor in tensors(*a.values()))
    return floats or all(abs(number) < 128 for number in numbers)


def _converts_small_floats(a):
    return all(
        t.double().abs().lt(128).all() for t in tensors(*a.values()) if t.is_floating_point()
    ) or all(t.is_floating_point() for t in tensors(*a.values()))


def _keeps_axes(a, *names):
    """The library takes statistics in any shape, and the oracles broadcast them."""
    x = a["x"].shape
    rank = len(a["shape"]) if "shape" in a else a["gamma"].dim()
    return all(a[name].shape == x[: len(x) - rank] + (1,) * rank for name in names)


def _is_a_whole_gradient(a):
    """Autograd broadcasts no dy, and sums over the axes along which x was broadcast."""
    losses = 1 if a["reduction"] else a["x"].numel()
    return a["dx"].shape == a["x"].shape and a["dy"].numel() == losses


def _has_a_tap_in_each_window(a, axes=2):
    """For a window without one PyTorch gives an index beyond the image, and its backward writes
    there."""
    sizes, dilation = a["x"].shape[-axes:], a["dilation"]
    return all(dilation[k % len(dilation)] <= size for k, size in enumerate(sizes))


def _has_bounded_weights(a):
    """Statistics that no forward call gave may be negative, or let a weight overflow float32."""
    scale = 1 if a["scale"] is None else abs(a["scale"])
    positive = "softmaxSum" not in a or (a["softmaxSum"] > 0).all()
    features = sum(x.shape[-1] for x in tensors(a["query"], a.get("queryRope")))
    # A negative slope raises a score by its distance.
    falls = a.get("pseType", 1) < 2 or all((x >= 0).all() for x in tensors(a["pse"]))
    return positive and falls and scale * features < 64


def _has_whole_bags(a):
    """PyTorch dies of indices without a bag, and its kernels differ on those after the last."""
    if abs(a["paddingIdx"]) >= 2**31:  # It would be cut to the dtype of the indices.
        return False
    offsets = a["offsets"]
    has_end = a["includeLastOffset"] if "weight" in a else len(offsets) > len(a["dy"])
    return len(offsets) > has_end and not (has_end and offsets[-1] != len(a["indices"]))


def _is_well_conditioned(a):
    """Otherwise a result hangs on the order of the roundings."""
    x = a["a"].double()
    return not x.numel() or (x.isfinite().all() and (torch.linalg.cond(x) < 8).all())


def _has_a_heavy_diagonal(x):
    x = x.double().abs()
    return (3 * x.diagonal(0, -2, -1) >= x.sum(-1) + x.sum(-2)).all()


def _cuts_clear_of_a_tie(a):
    """Where a cumulative probability is 1 - p, rounding decides whether the token is kept."""
    logits = a["logits"].double().sort(1).values
    if a["p"] is None or not logits.numel():
        return True
    if a["k"] is not None:
        least = logits.gather(1, (-a["k"].long() % logits.shape[1]).view(-1, 1))
        logits = logits.masked_fill(logits < least, -torch.inf)
    gaps = logits.softmax(1).cumsum(1) - (1 - a["p"].double().view(-1, 1))
    return (gaps[:, :-1].abs() > 1e-6).all()


# Each says whether the reference holds for the arguments.
_RULES = {
    "Inverse LinalgInvEx Slogdet LinalgQr": _is_well_conditioned,
    # Pivots may tie, and a factor of an indefinite matrix is left unfinished.
    "LinalgCholesky LinalgCholeskyEx": lambda a: (
        _has_a_heavy_diagonal(a["a"]) and (a["a"] > 0).all()
    ),
    "LinalgLuFactorEx": lambda a: min(a["a"].shape[-2:]) <= 2 and _is_well_conditioned(a),
    "LinalgSolveTriangular": lambda a: a["a"].shape[-1] <= 6,
    "LinalgLuSolve": lambda a: a["lu"].shape[-1] <= 2,
    "RmsNormGrad": lambda a: (a["rstd"] > 0).all() and _keeps_axes(a, "rstd"),
    "LayerNormBackward": lambda a: _keeps_axes(a, "mean", "rstd"),
    "Cast InplaceCopy ForeachCopy": _converts_small_floats,
    f"AttentionBackward {GRADIENTS}": _has_bounded_weights,
    # A code near a tie hangs on the last bit of the norm.
    "KvRmsNormRopeCache KvRmsNormRopeCacheV2": lambda a: a["kScale"] is a["cScale"] is None,
    "RingAttentionUpdateV2": lambda a: (a["prevSum"] > 0).all() and (a["curSum"] > 0).all(),
    "MaxPool2dWithIndicesBackward MaxPool3dWithArgmaxBackward": lambda a: False,
    "MaxPool3dWithArgmax": lambda a: _has_a_tap_in_each_window(a, 3),
    # For a single column, PyTorch repeats the first row's weights.
    "UpsampleBilinear2dAA UpsampleBicubic2dAA": lambda a: a["outSize"][-1] > 1,
    "MaxPool2dWithIndices MaxPool2dWithMaskBackward": _has_a_tap_in_each_window,
    "EmbeddingBag EmbeddingBagBackward": _has_whole_bags,
    # The second pass reads the moments as they were stored.
    "LambStep": lambda a: (
        a["passes"] == "both"
        and all(m.element_size() > 2 for m in a["expAvgsRef"] + a["expAvgSqsRef"])
    ),
    # With other coefficients the iteration may be chaotic.
    "MuonStep": lambda a: a["nsSteps"] <= 1,
    "AdafactorStep": lambda a: not a["eps1OfDtype"],
    "MseLossBackward BinaryCrossEntropyWithLogitsBackward": _is_a_whole_gradient,
    "L1LossBackward SmoothL1LossBackward SoftMarginLossBackward": _is_a_whole_gradient,
    "BinaryCrossEntropyBackward": _is_a_whole_gradient,
    # Autograd computes its own gates, and does not read those that are given.
    "LstmBackward GRUBackward": lambda a: False,
    # With no memory, the centred variance is the root of a rounding error.
    "RMSpropStep RMSpropStepV2": lambda a: not a["centered"] or a["alpha"] > 0,
    "ApplyCenteredRMSProp": lambda a: a["rho"].flatten()[0] > 0,
    # PyTorch converts a code to int64 before it clamps it, which is undefined for a huge one.
    "FakeQuantPerChannelAffineCachemask": lambda a: (
        all(t.double().abs().lt(2**40).all() for t in tensors(*a.values()))
        and (a["scale"].abs() > 2**-20).all()
    ),
    # PyTorch's zero points have 32 bits.
    "FakeQuantPerTensorAffineCachemask": lambda a: a["zeroPoint"].double().abs().lt(2**31).all(),
    # PyTorch's order of slices is no order once they hold NaN.
    "UniqueDim": lambda a: not a["x"].isnan().any(),
    # With no input channels, PyTorch gives no output channels.
    "Convolution": lambda a: a["x"].shape[1] > 0,
    # PyTorch has no statistics of nothing, and may die of dividing by zero.
    "BatchNormBackward GroupNorm GroupNormBackward": lambda a: a["x"].numel() > 0,
    # Beside a negative rstd, which no forward call gives, the kernel may refine the saved mean.
    "AddLayerNormGrad DeepNormGrad GroupNormSwishGrad": lambda a: (a["rstd"] > 0).all(),
    # The oracle takes a packed scale to imply an int8 result, and to hold no offset.
    "GroupedMatmul GroupedMatmulV4 GroupedMatmulV5 GroupedMatmulWeightNz": lambda a: all(
        scale.is_floating_point() for scale in tensors(a["scale"])
    ),
    # The oracle loops over the groups, which takes seconds if there are very many.
    "GroupedMatmulAdd GroupedMatmulAddV2": lambda a: a["groupList"].numel() < 1000,
    "ApplyTopKTopP": _cuts_clear_of_a_tie,
    # A sequence may start from a state that an earlier one has stored, and so rounded.
    "RecurrentGatedDeltaRule": lambda a: a["stateIndices"] is None or a["state"].element_size() > 2,
    "TransformBiasRescaleQkv": lambda a: a["qkv"].numel() > 0,
}
_RULE_OF = {name: rule for names, rule in _RULES.items() for name in names.split()}


def _has_vanishing_scale(a):
    """PyTorch's places then overflow its integers."""
    return any(0 < a.get(f"scales{axis}", 0) < 1e-9 for axis in ("", "D", "H", "W"))


def has_oracle(op, arguments):
    if op.name.startswith("Upsample") and _has_vanishing_scale(arguments):
        return False
    if "rounding" in arguments and not _is_plain_step(arguments):
        return False
    return _fits_integers(arguments) and (op.name not in _RULE_OF or _RULE_OF[op.name](arguments))
