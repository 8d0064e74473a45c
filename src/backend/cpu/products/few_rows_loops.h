// Products of a few rows with a matrix that is read once, where it lies: memory sets their pace.
#pragma once

#include "backend/cpu/products/gemm_loops.h"

namespace opsnn::cpu {

inline constexpr int64_t kFewRows = 8;

// sums(i, j) += the sum over p of left(i, p) * right(p, j). A result's bits do not depend on
// which columns share its block.
struct FewRowsBlock {
  int64_t rows;  // At most kFewRows. No size is 0.
  int64_t columns;
  int64_t depth;  // In elements.
  GemmLeft left;  // From pack_left of the kernel with the same depth_per_word.
  Matrix right;
  float* sums;
  int64_t pitch;  // Of the sums. At least the columns, rounded up to a multiple of kSumsStep.
};
inline constexpr int64_t kSumsStep = 64;

using FewRowsLoop = void (*)(const FewRowsBlock& block);

struct FewRowsLoops {
  // Dot products, for a right operand whose columns are contiguous.
  FewRowsLoop (*by_columns)(DType right, int depth_per_word);
  // Sums of scaled rows, for one whose rows are. This one is right, and slow, for any strides.
  FewRowsLoop (*by_rows)(DType right, int depth_per_word);
};
OPSNN_PER_ISA(FewRowsLoops, kFewRowsLoops, FewRowsLoopsFor)

}  // namespace opsnn::cpu
