// The vector loops of direct convolution and of pooling. Their vectors run along channels that do
// not mix, and they take whole vectors only. Strides count elements.
#pragma once

#include "backend/cpu/products/gemm_loops.h"
#include "tiling/convolution.h"

namespace opsnn::cpu {

// No loop has more lanes in its registers.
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

  void (*maximum)(const PoolBlock& block);
  void (*average)(const PoolBlock& block);  // Divides the results.
  void (*spread)(const PoolBlock& block);   // Divides the source, and adds that up.
};

struct WindowLoops {
  WindowKernels fp32, fp64;
};
OPSNN_PER_ISA(WindowLoops, kWindowLoops, WindowLoopsFor)

// out = min(max(sums * scale + shift + residual, lowest), highest), all in fp32. The scale and the
// shift have an element for each channel, and the residual is laid out as `out`. Any may be null.
struct Finish {
  const std::byte *scale, *shift, *residual;
  bool bounds;
  float lowest, highest;
};

// One axis of a sliding window. Tap t of result i reads pixel first + i * step + t, unless that
// lies outside the source.
struct SlideAxis {
  int64_t results, pixels, taps;
  int64_t first, step;
};

// A convolution of small groups in fp32. Along a row it has 3, 5 or 7 taps, and a step of 1 or 2.
struct SlideBlock {
  PixelGrid source, filters, results;
  const std::byte* bias;  // May be null.
  SlideAxis down, across;
  int64_t lanes;
  // With 3 taps, each lane may read a group of 4 lanes, or of a power of two of whole vectors,
  // instead of itself alone.
  int64_t group, filter_channel_stride;
  Finish finish;  // Without a residual.
};

using SlideLoop = void (*)(const SlideBlock& block);
OPSNN_PER_ISA(SlideLoop, kSlideLoop, SlideLoopFor)

// Between fp32 and a 16-bit float, either way. Rows are contiguous, and have at least
// kLeastConvertedColumns. The matrices lie apart.
using RowConverter = void (*)(const Matrix& to, const Matrix& from, int64_t rows, int64_t columns);
inline constexpr int kLeastConvertedColumns = 16;
OPSNN_PER_ISA(RowConverter, kRowConverter, RowConverterFor)

}  // namespace opsnn::cpu
