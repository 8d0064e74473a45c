// Separable resampling: along each axis, a position is a weighted sum of neighbouring pixels.
#pragma once

#include <vector>

#include "engine/pooling.h"

namespace opsnn {

// The pixels that one position reads, and where their weights start.
struct TapRun {
  int64_t first, count, start;
};

// A banded matrix, with a run for each position.
struct TapTable {
  std::vector<TapRun> runs;
  std::vector<double> weights;

  // With a run for each pixel, so that a gradient is gathered and never scattered.
  TapTable Transposed(int64_t pixels) const;
};

enum class Filter {
  kNearest,
  kNearestExact,
  kLinear,
  kCubic,
  kAntialiasedLinear,
  kAntialiasedCubic,
  kAverage,
};

constexpr bool IsNearest(Filter filter) { return filter <= Filter::kNearestExact; }

// Tensors are [N, C, pixels...], or lack the N.
struct ResamplingProblem {
  static constexpr std::string_view kEngine = "resampling";

  Filter filter;
  int pixel_axes;
  const TensorView &from, &to;
  bool transposed = false;  // From the gradient of the positions, to that of the pixels.

  // Arrays are for depth, height and width, of which the last `pixel_axes` count.
  bool align_corners = false;
  std::array<double, 3> scales = {};  // Positions per pixel. Unless positive, the sizes decide.

  // Of an average, as in PoolingProblem.
  VolumeAxes windows = {};
  bool counts_padding = false;
  int64_t divisor = 0;

  // Of a part of a larger problem: its tables for the three axes, which replace all of the rules.
  std::span<const TapTable> given_taps = {};

  // Of one over volumes.
  static ResamplingProblem OfAverage(const PoolingProblem& problem);

  // A run for each element of `to` along an axis. Pixels and weights are those of PyTorch's CPU
  // kernels for contiguous tensors, whose choices depend on how they round.
  TapTable TapsAlong(int axis) const;
};

// The number of fewest digits that rounds to this float. It is most likely the scale that the user
// wrote, whose reciprocal may round to another float than the float's own does.
double AsWritten(float scale);

}  // namespace opsnn
