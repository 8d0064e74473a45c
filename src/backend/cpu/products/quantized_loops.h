// Loops over quantized weights that are contiguous along the depth, or across it.
#pragma once

#include "backend/cpu/products/gemm_loops.h"

namespace opsnn::cpu {

// Depths and groups are multiples of this.
inline constexpr int64_t kQuantizedStep = 32;

struct QuantizedColumns {
  const std::byte* data;
  DType dtype;
  int64_t column_bytes;
  int64_t columns, depth;
  int64_t group;
  int64_t first_group;       // The depths that remain of it.
  GemmLeft scales;           // In fp32, with a row for each column.
  const std::byte* offsets;  // Laid out like the scales, or null.
};

// Some depths of one group. The scales and offsets have room up to a multiple of kQuantizedStep.
struct QuantizedRows {
  const std::byte* data;
  DType dtype;
  int64_t row_bytes;
  int64_t columns, depth;
  const float *scales, *offsets;  // For each column. The offsets may be null.
};

// One core reads memory fastest as a few long streams.
inline constexpr int kQuantizedRuns = 4;

// Runs of columns that are read side by side, none longer than the one before, and their sums.
struct QuantizedRuns {
  QuantizedColumns each[kQuantizedRuns];
  float* sums[kQuantizedRuns];
};

struct QuantizedLoops {
  // Writes a row of fp32 for each column.
  void (*expand)(const QuantizedColumns& from, float* to, int64_t pitch);
  // Puts a packed fp32 row into the order in which add_dots meets int4 weights.
  void (*reorder_for_int4)(std::byte* row, int64_t depth);
  // sums(i, j) += the dot product of row i and column j.
  void (*add_dots)(const GemmLeft& left, int64_t rows, const QuantizedRuns& right, int64_t pitch);

  // These two take the scales and offsets of int4 reordered as above. The first writes rows of
  // whole panels, each `panel_stride` floats after the last.
  void (*expand_rows)(const QuantizedRows& from, float* to, int64_t width, int64_t panel_stride);
  // sums += left * right. For int4 the sums are reordered too.
  void (*add_rows)(const GemmLeft& left, int64_t rows, const QuantizedRows& right, float* sums,
                   int64_t pitch);
  void (*restore_order)(std::byte* row, int64_t columns);
};
OPSNN_PER_ISA(QuantizedLoops, kQuantizedLoops, QuantizedLoopsFor)

}  // namespace opsnn::cpu
