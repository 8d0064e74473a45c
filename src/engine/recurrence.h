// The problems of recurrent networks: one step of a cell, and a cell that runs along a sequence.
#pragma once

#include <array>
#include <string_view>

#include "core/tensor.h"
#include "engine/cell_operands.h"
#include "engine/matrix.h"

namespace opsnn {

// A matrix for each slot of a formula. An input without data is 0, and such an output is dropped.
using CellOperands = std::array<Matrix, cells::kMostSlots>;

struct CellProblem {
  static constexpr std::string_view kEngine = "cell";
  cells::Formula formula;
  int64_t rows, units;
  CellOperands operands;
};

// One direction of one layer: an LSTM if it has c0, and otherwise a GRU. Sequences are [T, B, H],
// states [B, H], and the weight [G * H, H], for G gates. A null view is absent.
struct RecurrentLayer {
  const TensorView *weight, *h0, *c0;
  // How many rows take part at each time. The others keep their state, and their outputs are 0.
  const TensorView* batch_sizes;
  bool reverse;
  // What the gradient reads of each time: i, f, g and o, or r, z, n and n's hidden term; the
  // states.
  const TensorView *gates[cells::kGates], *h, *c;

  int gate_count() const { return c0 != nullptr ? 4 : 3; }
};

// `inputs` is x times the input weights, [T, B, G * H], in the dtype to compute in.
struct RecurrenceProblem {
  static constexpr std::string_view kEngine = "recurrence";
  RecurrentLayer layer;
  const TensorView *inputs, *input_bias, *hidden_bias;
  const TensorView *y, *last_h, *last_c, *tanh_c;
};

// `dinputs` and `dhidden` are the gradients of the two products, [T, B, G * H], in the dtype to
// compute in. They are equal in an LSTM, which has only the first.
struct RecurrenceGradientProblem {
  static constexpr std::string_view kEngine = "recurrence_gradient";
  RecurrentLayer layer;
  const TensorView *dy, *dlast_h, *dlast_c;
  const TensorView *dinputs, *dhidden, *dh0, *dc0;
};

}  // namespace opsnn
