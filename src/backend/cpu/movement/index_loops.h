// The vector loops of the kernels that follow indices. They take any count and any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/per_isa.h"
#include "engine/indexing.h"

namespace opsnn::cpu {

// Indices of int32 or int64, `stride` apart.
struct Indices {
  const std::byte* data;
  DType dtype;
  int64_t stride;
};

// One row of the dense tensor, on its way to a row of the table.
struct RowTerm {
  int64_t row;
  int64_t offset;  // In the dense tensor.
  double factor;   // Only sums have one.
};

// All rows are contiguous.
struct RowTerms {
  const std::byte* dense;
  int64_t width;
  const RowTerm* terms;
  int64_t count;
  int64_t known;  // The terms after `count`, up to here, are only fetched ahead.

  const std::byte* start;  // Null for the value that no term would notice.
  std::byte* result;       // May be the start.
  double divisor = 1;
  // The start and the result are of fp32 or float64, with room for a vector at least. If not, they
  // have the terms' dtype, and are at least 16 wide.
  bool is_unfinished = false;

  // For a bag, in place of `terms`: contiguous numbers of rows that lie `pitch` elements apart, and
  // null or their contiguous factors, of the rows' dtype, which is then not float16.
  const std::byte* indices = nullptr;
  int64_t pitch = 0;
  const std::byte* factors = nullptr;
};

using RowMerge = void (*)(const RowTerms& terms);

struct IndexLoops {
  // Whether all lie in [0, extent).
  bool (*in_range)(Indices indices, int64_t count, int64_t extent);
  // places += weight * indices, after `wrap` is added to the negative ones. Returns whether they
  // are then in range. Places are contiguous, and of int32 or int64.
  bool (*add_places)(Indices indices, int64_t count, int64_t extent, int64_t wrap, int64_t weight,
                     DType dtype, std::byte* places);
  // The number of contiguous bytes that are not 0.
  int64_t (*count_true)(const std::byte* mask, int64_t count);
  // What merges terms of a floating-point dtype, in order. A mean only adds them.
  RowMerge (*row_merge)(Merging merging, DType dtype);
  RowMerge (*bag_sum)(DType dtype, DType index_dtype);
  // Where a value of fp32 or float64 is above the best so far, it replaces that and notes its turn
  // in an unsigned integer of its own size.
  void (*take_larger)(DType dtype, const std::byte* values, int64_t count, uint32_t turn,
                      std::byte* best, std::byte* turns);
};
OPSNN_PER_ISA(IndexLoops, kIndexLoops, IndexLoopsFor)

}  // namespace opsnn::cpu
