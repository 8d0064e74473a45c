// Weights of 8 or 4 bits in the layout that checkpoints hold, and the problems that read them.
#pragma once

#include "engine/lowering.h"
#include "engine/product.h"

namespace opsnn {

// The depths that share a scale, in a weight and in a quantized row.
inline constexpr int64_t kGroupDepth = 32;
// The columns of a product whose codes are interleaved, a word from each in turn.
inline constexpr int64_t kPanelColumns = 16;
inline constexpr int64_t kCodeWordBytes = 4;

// A word holds the signed codes of 4 or 8 neighbouring depths, the first in its lowest bits. So a
// group of a column has as many words as a code has bits.
struct InterleavedWeights {
  const TensorView* codes;   // [panels, groups, words, kPanelColumns, kCodeWordBytes]
  const TensorView* scales;  // [panels, groups, kPanelColumns]

  int bits() const { return static_cast<int>(codes->dims[2]); }
};

// out = left @ right + bias, with each group of each row of `left` rounded to 8-bit integers.
struct IntegerProductProblem {
  static constexpr std::string_view kEngine = "integer_product";

  GemmSize size;
  Matrix left, bias, out;
  Matrix factors;  // If it has data, a row by which each of `left` is multiplied first.
  Axes<2> rows;    // Of `left` and `out`. The first axis is that of the matrices.
  InterleavedWeights right;

  int64_t count() const { return size.rows > 0 ? rows.size() / size.rows : 0; }
};

inline bool IsIntegerProduct(const Call& call) {
  return call.op->lowering != nullptr &&
         call.op->lowering->engine == IntegerProductProblem::kEngine;
}

// out[k..., :] = column indices[k...] of the weights, in floating point.
struct QuantizedLookupProblem {
  static constexpr std::string_view kEngine = "quantized_lookup";

  InterleavedWeights table;
  int64_t columns;
  const TensorView* indices;
  const TensorView* out;
};

}  // namespace opsnn
