// A batch of matrix products: out = alpha * left * right + beta * addend.
#pragma once

#include <string_view>

#include "core/shape.h"
#include "engine/axes.h"
#include "engine/matrix.h"
#include "math/element.h"
#include "tiling/gemm.h"

namespace opsnn {

struct ProductOperands {
  Matrix left, right, addend, out;  // The addend has no data if it is not to be read.
};

struct ProductProblem {
  static constexpr std::string_view kEngine = "product";

  GemmSize size;
  ProductOperands first;
  Axes<4> batch;  // In the order of ProductOperands.
  double alpha, beta;
  int64_t whole_alpha = 1, whole_beta = 0;  // The same exactly, in a product of integers.
  bool has_addend;                          // Even before it has data.
  bool transposed;  // The operands were swapped and transposed, which suits the kernels better.
  // A bit for each axis of the output that makes up the rows, or the columns. The other axes make
  // up the batch, and each of the three is numbered in row-major order.
  uint32_t row_axes, column_axes;

  int64_t count() const { return batch.size(); }
  ProductOperands At(int64_t product) const {
    const Axes<4>::Offsets at = batch.OffsetsOf(product);
    return {first.left.Moved(at[0]), first.right.Moved(at[1]), first.addend.Moved(at[2]),
            first.out.Moved(at[3])};
  }
  // Whether its sums are float64 or integers, and not fp32.
  bool is_wide() const {
    return !IsFloat(first.out.dtype) || first.left.dtype == kFloat64 ||
           first.right.dtype == kFloat64 || first.addend.dtype == kFloat64 ||
           first.out.dtype == kFloat64 || IsBeyondFloat32(alpha) || IsBeyondFloat32(beta);
  }
};

// Counted from the last axis, which is 1. An axis that is absent or of size 1 broadcasts.
int64_t StrideFromEnd(const TensorView& view, int place);

// The last two axes, likewise. A view that is empty, or absent, gives a matrix without data.
Matrix MatrixOf(const TensorView& view);
inline Matrix MatrixOf(const TensorView* view) {
  return view != nullptr ? MatrixOf(*view) : Matrix();
}

// As torch.matmul has it. Refuses operands that do not fit together, as `a` and `b`.
Shape ProductShape(const TensorView& a, const TensorView& b);

// Takes checked operands. Batch axes along which `b` repeats become more rows where strides allow.
ProductProblem LowerProduct(const TensorView& a, const TensorView& b, const TensorView& out,
                            const TensorView* addend = nullptr, double alpha = 1, double beta = 0);

}  // namespace opsnn
