// The loops of exact integer products. They multiply words of two int16: of each four neighbouring
// depths, the first with the third and the second with the fourth.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/matrix.h"

namespace opsnn::cpu {

// Depths are multiples of the first, and columns of the second, unless a loop says otherwise.
inline constexpr int64_t kExactDepthStep = 64, kExactColumnStep = 32;
// What add_columns and add_rows take of their right operand at a time.
inline constexpr int64_t kExactDotColumns = 4, kExactRowDepths = 4;

// Contiguous lines of int8 or of words, `pitch` bytes apart.
struct CodeLines {
  const std::byte* data;
  int64_t pitch;
};

struct ExactSums {
  int32_t* data;
  int64_t pitch;  // In elements.
};

struct ExactLoops {
  // Makes rows of words, which take twice the bytes.
  void (*split_left)(CodeLines from, int64_t rows, int64_t depth, std::byte* to, int64_t pitch);
  // Both make panels of words, likewise, from lines that are columns or rows.
  void (*pack_columns)(CodeLines from, int64_t depth, int64_t columns, std::byte* to);
  void (*pack_rows)(CodeLines from, int64_t depth, int64_t columns, std::byte* to);

  // These add the product of rows of words with panels, or with lines of int8.
  void (*add_panels)(CodeLines left, int64_t rows, const std::byte* panels, int64_t depth,
                     int64_t columns, ExactSums sums);
  void (*add_columns)(CodeLines left, int64_t rows, CodeLines right, int64_t depth, ExactSums sums);
  void (*add_rows)(CodeLines left, int64_t rows, CodeLines right, int64_t first_depth,
                   int64_t columns, ExactSums sums);
};
OPSNN_PER_ISA(ExactLoops, kExactLoops, ExactLoopsFor)

}  // namespace opsnn::cpu
