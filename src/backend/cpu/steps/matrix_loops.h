// The boundary between the portable code of Muon and Adafactor, and their loops in isa/.
#pragma once

#include <array>

#include "backend/cpu/per_isa.h"
#include "core/dtype.h"

namespace opsnn::cpu {

// An average that takes in a gradient, and the update that follows from the two.
struct Averaging {
  const std::byte* gradients;
  std::byte* averages;
  std::byte* updates;
  int64_t count;
  double factor;  // Of the gradient.
  double keep, take;
};

// Weights and their updates. With `columns`, these are values * factor * min(row * columns, most),
// and otherwise the values themselves.
struct Updates {
  std::byte* weights;
  const std::byte* values;
  int64_t count;
  const std::byte* columns = nullptr;
  double factor = 1, row = 1, most = 1;
};

// Of weights, and of their updates.
using Squares = std::array<double, 2>;

// For contiguous elements of one dtype, of any count. Squares are taken and summed in float64.
struct MatrixStepLoopsOf {
  // Returns the sum of the updates' squares.
  double (*momentum)(const Averaging& x, bool nesterov);
  void (*variance)(const Averaging& x, double least_root);

  // Adds each square to its column's sum, and returns the sum of all.
  double (*add_squares)(const std::byte* values, int64_t count, double* columns);
  Squares (*squares)(const Updates& x);
  void (*descend)(const Updates& x, double shrink, double rate);
};

struct MatrixStepLoops {
  MatrixStepLoopsOf float32, float64;
};
OPSNN_PER_ISA(MatrixStepLoops, kMatrixStepLoops, MatrixStepLoopsFor)

}  // namespace opsnn::cpu
