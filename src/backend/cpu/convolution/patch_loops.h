// The microkernels of the implicit GEMM. They take words and panels as GemmKernel does, with the
// same tile, but their rows lie anywhere: every strip of a patch is full, whatever its width.
#pragma once

#include "backend/cpu/convolution/loops.h"

namespace opsnn::cpu {

// In bytes.
struct RowPlace {
  int64_t left;
  int64_t out;
};

// Memory to prefetch. It moves on by `step` bytes in every step along a tile's depth.
struct FetchCursor {
  uintptr_t at = 0;
  int64_t step = 0;
};

// What both kinds of product share. The sums are fp32, and columns come in whole vectors.
struct PatchRows {
  std::span<const RowPlace> rows;
  int64_t columns;
  int64_t depth;
  const std::byte* left;
  std::byte* out;
  bool accumulates;       // The sums are added to `out`,
  const std::byte* bias;  // or else to this row, if there is one.
};

struct PanelProduct : PatchRows {
  int64_t left_stride;  // Along the depth, in words.
  GemmRight right;
  std::span<const GemmSegment> segments;
  const Finish* finish;  // May be null. Its residual is at the place of `out`.
  FetchCursor* upcoming;
};

// Dot products along the depth, for filters that meet too few pixels to repay packing. The depth is
// whole vectors, and is contiguous in both operands.
struct DotProduct : PatchRows {
  const std::byte* filters;
  int64_t filter_pitch;       // In bytes.
  const std::byte* upcoming;  // The filters of the next call, with the same pitch.
};

struct PatchLoops {
  void (*multiply)(const PanelProduct& product);
  void (*multiply_pairs)(const PanelProduct& product);  // Null where GemmLoops::bf16_dot is.
  void (*dot)(const DotProduct& product);
};
OPSNN_PER_ISA(PatchLoops, kPatchLoops, PatchLoopsFor)

}  // namespace opsnn::cpu
