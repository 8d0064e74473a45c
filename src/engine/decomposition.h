// The decomposition engine's problem: one method of dense linear algebra, for each matrix of a
// batch.
#pragma once

#include <string_view>

#include "core/shape.h"
#include "engine/matrix.h"

namespace opsnn {

// A matrix for each index of a batch, over which it may broadcast. By default it is left out.
struct MatrixStack {
  MatrixStack() = default;
  // The last `axes` are those of one matrix. With 1 that is a column, and with 0 a number.
  MatrixStack(const TensorView& view, int axes = 2);

  MatrixStack TransposedIf(bool condition) const;
  // Of the matrix at this row-major index of the batch.
  Matrix At(const Shape& batch, int64_t index) const;
  bool empty() const { return rows == 0 || columns == 0; }

  Matrix first;
  int64_t rows = 0, columns = 0;
  int64_t batch_strides[kMaxRank] = {};  // From the last axis of the batch.
};

// All but the last `axes`.
inline Shape BatchShape(const TensorView& view, int axes = 2) {
  return view.shape().first(view.rank - axes);
}

struct DecompositionProblem {
  static constexpr std::string_view kEngine = "decomposition";

  // With its inputs and outputs.
  enum class Method {
    kInvert,          // a -> inverse
    kLu,              // a -> lu, pivots
    kLogDeterminant,  // a -> sign, logarithm
    kSolveLu,         // lu, pivots, b -> x
    kSolveTriangle,   // a, b -> x
    kCholesky,        // a -> lower
    kQr,              // a -> q, r
    kSvd,             // a -> s, u, v
  };
  static constexpr int kMostOperands = 3;

  Method method;
  Shape batch;
  MatrixStack in[kMostOperands], out[kMostOperands];
  MatrixStack info = {};                      // For each matrix: 0, or the place of its fault.
  bool refuses_faults = true;                 // Otherwise only `info` tells of them.
  bool upper = false, unit_diagonal = false;  // Of kSolveTriangle.
  bool transposed = false;                    // Of kSolveLu.
};

}  // namespace opsnn
