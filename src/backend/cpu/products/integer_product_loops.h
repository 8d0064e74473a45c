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

// How far ahead of its use a stream of interleaved codes is asked for.
inline constexpr int64_t kCodeBytesAhead = 3072;

struct IntegerColumns {
  const std::byte* codes;
  const std::byte* scales;
  DType scale_dtype;
  // Either as InterleavedWeights has it, or each column by itself. Then the kernel reads a last
  // panel that is not whole from further back, and so there must be a panel's worth in all.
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
  int64_t later_columns;  // That the caller goes on to, and which are prefetched.
  // A panel's width before and after each row may be overwritten.
  float* sums;
  int64_t pitch;
};

struct IntegerKernel {
  const char* instruction;  // For `opsnn explain`.
  int64_t group_bytes;      // Of a quantized row.
  // Takes whole groups of fp32, and writes them `pitch` bytes apart.
  void (*quantize)(const std::byte* row, int64_t groups, std::byte* to, int64_t pitch);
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
