"""Chooses codes and scales from the weights alone."""

import torch
from torch import Tensor

GROUP = 32  # Neighbours in a row that share a scale.

# The codes at which a group's largest magnitude is tried. Beyond -8 and 7 it is clipped.
_INT4_PEAKS = (-7.0, -7.4, -7.8, -8.2, -8.6, -9.0, 7.0, 7.4)
_SMALLEST_COLUMN_SCALE = 2**-4


def column_scales(sums_of_squares: Tensor) -> Tensor:
    """What each column is divided by before it is rounded to 4 bits, and its input multiplied by.

    Training gives the largest inputs the smallest weights, which a shared scale would round away.
    """
    used = sums_of_squares[sums_of_squares > 0]
    if len(used) == 0:
        return torch.ones_like(sums_of_squares, dtype=torch.bfloat16)
    sizes = (sums_of_squares / used.median()).sqrt()
    return sizes.clamp(_SMALLEST_COLUMN_SCALE, 1 / _SMALLEST_COLUMN_SCALE).bfloat16()


def rounded(groups: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """The int8 codes and the bfloat16 scale of each row of a float32 matrix."""
    values = groups.t().contiguous()  # Sums down columns are several times faster.
    lowest, highest = values.amin(0), values.amax(0)
    peak = torch.where(-lowest > highest, lowest, highest)
    # The sign of the scale puts the peak at the negative end, which has one more code. For 8 bits
    # that leaves room for the rounding of the scale.
    scale = (peak / -127 if bits == 8 else peak * _best_int4_scale(values / peak)).bfloat16()
    limit = 2 ** (bits - 1)
    codes = (values / scale).nan_to_num_(0, 0, 0).round_().clamp_(-limit, limit - 1)
    return codes.to(torch.int8).t(), scale


def _best_int4_scale(values: Tensor) -> Tensor:
    """For columns whose peak is 1: the scale that leaves the least squared error."""
    best_scale, best_fit = torch.zeros_like(values[0]), torch.zeros_like(values[0])
    for peak in _INT4_PEAKS:
        codes = (values * peak).round_().clamp_(-8, 7)
        agreement = (codes * values).sum(0)
        scale = agreement / codes.square_().sum(0)
        is_better = scale * agreement > best_fit  # Never for a column of zeros, which gives NaN.
        best_scale = torch.where(is_better, scale, best_scale)
        best_fit = torch.where(is_better, scale * agreement, best_fit)
    return best_scale
