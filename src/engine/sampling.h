// Reading images at the points of a grid, and making such grids.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// The numbers are ATen's.
enum class Interpolation { kLinear, kNearest, kCubic };
enum class Outside { kZeros, kBorder, kReflection };

struct SamplingRule {
  Interpolation interpolation;
  Outside outside;
  bool align_corners;
};

// x is [N, C, pixels...], the grid [N, points..., pixel axes], and the values [N, C, points...].
struct SamplingProblem {
  static constexpr std::string_view kEngine = "sampling";

  SamplingRule rule;
  const TensorView &x, &grid, &values;
  bool backward = false;  // The values are then a gradient, and are read.
  const TensorView *dx = nullptr, *dgrid = nullptr;
};

// theta is [N, axes, axes + 1].
struct AffineGridProblem {
  static constexpr std::string_view kEngine = "affine_grid";

  const TensorView &theta, &grid;
  bool align_corners;
};

}  // namespace opsnn
