// The vector loops of direct convolution and of pooling. Their vectors run along channels that do
// not mix, and they take whole vectors only. Strides count elements.
#pragma once

#include "backend/cpu/products/gemm_loops.h"
#include "tiling/convolution.h"

namespace opsnn::cpu {

// No panel of a convolution has more lanes.
inline constexpr int kWidestPanel = 64;

// Pixels of `lanes` neighbouring elements each.
struct PixelGrid {
  std::byte* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Position (i, j) reads rows[i] x columns[j] of the source, a dilation apart.
struct PoolBlock {
  PixelGrid source, results;
  // Integers as wide as the elements, or no data. They count from `first_index` at the source's
  // first pixel, and by `width` for each row.
  PixelGrid indices;
  std::span<const Interval> rows, columns;
  int64_t row_dilation, column_dilation;
  int64_t lanes;
  int64_t first_index, width;
  bool resumes;  // The results hold what earlier pixels gave.
  // Pixel (i, j) is divided by the product of these. Without them an average is left as a sum.
  const double *row_divisors, *column_divisors;
};

struct WindowKernels {
  LaneCounts lanes;

  // Like GemmKernel::multiply, but each lane has a left operand of its own, next to that of the
  // lane before. The store's alpha and beta must be 1, and its addend, if there is one, have the
  // kernel's dtype.
  void (*multiply_lanes)(const GemmBlock& block);

  void (*copy)(const PoolBlock& block);  // For windows of one pixel.
  void (*maximum)(const PoolBlock& block);
  void (*average)(const PoolBlock& block);  // Divides the results.
  void (*spread)(const PoolBlock& block);   // Divides the source, and adds that up.
};

struct WindowLoops {
  WindowKernels fp32, fp64;
};
OPSNN_PER_ISA(WindowLoops, kWindowLoops, WindowLoopsFor)

}  // namespace opsnn::cpu
