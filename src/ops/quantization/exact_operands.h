// The arguments of the products of two integer operands, whatever an operator calls them.
#pragma once

#include "engine/exact_product.h"

namespace opsnn::ops::quantization {

struct ExactOperands {
  const TensorView &x1, &x2;
  const TensorView *x1_scale, *x2_scale, *bias;
  int64_t group_sizes;  // 16 bits each for the depth, the columns and the rows.
  const TensorView* x2_offset = nullptr;
  bool transposes_x1 = false, transposes_x2 = false;

  // Refuses what does not fit together, and returns the shape of the result.
  Shape Check() const;
  // Refuses what a result of that dtype has no place for.
  void CheckResult(DType out) const;

  ExactProductProblem Lower(const TensorView& out) const;

 private:
  TensorView Left() const { return transposes_x1 ? Transposed(x1, x1.rank - 2, x1.rank - 1) : x1; }
  TensorView Right() const { return transposes_x2 ? Transposed(x2, x2.rank - 2, x2.rank - 1) : x2; }
  int64_t Depth() const { return CodeShapeOf(Left())[x1.rank - 1]; }
  // The depths that share a row of x2_scale.
  int64_t Group() const;
  bool HasZeroPoints() const;
};

}  // namespace opsnn::ops::quantization
