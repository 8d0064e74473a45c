// The loops of integer products. For each group in turn, every kernel sums the products of the
// codes exactly, and then computes sum = fma(integer * weight's scale, row's scale, sum). So the
// bits depend on no tile, layout or instruction, except that a baseline has no fused multiply-add.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/integer_product.h"

namespace opsnn::cpu {

// Quantized rows lie in strips of this many, and the rest in a last strip. A strip holds the first
// group of each of its rows, then the second, and so on.
inline constexpr int kStripRows = 4;

// One core reads memory fastest as a few long streams, each asked for a little way ahead. A single
// strip takes the columns of a block in that way.
inline constexpr int kStreams = 4;
inline constexpr int64_t kStreamBytesAhead = 256;

[[gnu::always_inline]] constexpr int64_t StreamColumns(int64_t columns) {
  return (columns + kStreams * kPanelColumns - 1) / (kStreams * kPanelColumns) * kPanelColumns;
}

struct IntegerColumns {
  const std::byte* codes;
  const std::byte* scales;
  DType scale_dtype;
  // As InterleavedWeights has it, or else each column by itself, and in whole panels.
  bool interleaved;
  int64_t code_bytes, scale_bytes;  // For each column.

  IntegerColumns From(int64_t column) const {
    IntegerColumns moved = *this;
    moved.codes += column * code_bytes;
    moved.scales += column * scale_bytes;
    return moved;
  }
};

struct IntegerBlock {
  int64_t rows, columns, groups;
  const std::byte* left;  // In strips.
  IntegerColumns right;
  bool continues;  // Whether the caller goes on to the next columns, which are then prefetched.
  float* sums;     // They start as zeros, up to a whole panel.
  int64_t pitch;
};

struct IntegerKernel {
  const char* instruction;  // For `opsnn explain`.
  int64_t group_bytes;      // Of a quantized row.
  // Takes whole groups of fp32, times any factors, and writes them `pitch` bytes apart.
  void (*quantize)(const std::byte* row, const float* factors, int64_t groups, std::byte* to,
                   int64_t pitch);
  void (*multiply)(const IntegerBlock& block);
};

struct IntegerKernels {
  IntegerKernel int8, int4;
};

struct IntegerProductLoops {
  IntegerKernels plain;
  // With VNNI or NEON's dot product, which the processor may lack. A baseline repeats `plain`.
  IntegerKernels dot;
};
OPSNN_PER_ISA(IntegerProductLoops, kIntegerProductLoops, IntegerProductLoopsFor)

}  // namespace opsnn::cpu
