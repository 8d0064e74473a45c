// The vector loops of direct convolution and of pooling. Their vectors run along channels that do
// not mix, and they take whole vectors only. Strides count elements.
#pragma once

#include "backend/cpu/gemm_loops.h"
#include "tiling/convolution.h"

namespace opsnn::cpu {

// No panel has more lanes.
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
};

struct WindowKernels {
  LaneCounts lanes;

  // Like GemmKernel::multiply, but each lane has a left operand of its own, next to that of the
  // lane before. It adds the sums to the store's `out`.
  void (*multiply_lanes)(const GemmBlock& block);

  void (*maximum)(const PoolBlock& block);
  void (*sum)(const PoolBlock& block);
  // Pixel (i, j) by rows[i] * columns[j].
  void (*divide)(const PixelGrid& pixels, std::span<const double> rows,
                 std::span<const double> columns, int64_t lanes);
};

struct WindowLoops {
  WindowKernels fp32, fp64;
};
OPSNN_PER_ISA(WindowLoops, kWindowLoops, WindowLoopsFor)

}  // namespace opsnn::cpu
