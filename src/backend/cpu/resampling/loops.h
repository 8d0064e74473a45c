// The vector loops of separable resampling. They make rows of results in two steps: the first
// blends whole rows of the source, and the second combines the pixels within each blend.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/resampling.h"

namespace opsnn::cpu {

// The second step takes this many blends at a time, and reads up to a multiple of it.
inline constexpr int kBlendsTogether = 4;

// A TapTable, with weights in the dtype of the arithmetic.
struct TapView {
  const TapRun* runs;
  const std::byte* weights;
};

// One vector of a row of results, where a pixel has too few channels to fill one.
struct LaneGroup {
  int64_t to, from;  // The first element that it writes, and that it reads.
  int64_t taps;      // Of the lane that has most.
  int64_t spread;    // The last element that a first tap reads, counted from the first.
  // In bytes, where its vectors start: each lane's first element counted from `from`, and its
  // number of taps, both as integers of the weights' size; then the weights of each tap.
  int64_t table;
};

struct ResampledRow {
  const std::byte* source;  // In its plane's first row, the first element that is needed.
  std::byte* results;
  int64_t layer, row;
};

struct ResamplingBlock {
  const ResampledRow* rows;
  int64_t row_count;
  TapView depth, down, across;  // `across` starts at the first result.
  DType source_dtype;
  int64_t layer_bytes, row_bytes;  // Of the source.
  int64_t channels;                // The elements of a pixel.
  int64_t first_pixel, pixels;     // What a blend holds.
  int64_t columns;                 // The pixels of a row of results.
  // Followed by room for one more, and two vectors: idle lanes read there.
  std::byte* blends;
  int64_t blend_bytes;
  // Null if the channels fill a vector.
  const LaneGroup* groups;
  int64_t group_count;
  const std::byte* tables;
  double zero;  // What sums start from: -0 keeps the sign of a zero that is only copied.
};

// Where a result has few taps, one step that takes them all from the source costs less than two.
inline constexpr int kMostDirectRows = 8;

struct ResamplingKernel {
  int lanes;
  void (*resample)(const ResamplingBlock& block);
  // Uses no blends, and gives the results the source's dtype. The channels must fill a vector, and
  // no result may read more than kMostDirectRows rows.
  void (*resample_directly)(const ResamplingBlock& block);
};

struct ResamplingLoops {
  ResamplingKernel fp32, fp64;
};
OPSNN_PER_ISA(ResamplingLoops, kResamplingLoops, ResamplingLoopsFor)

}  // namespace opsnn::cpu
