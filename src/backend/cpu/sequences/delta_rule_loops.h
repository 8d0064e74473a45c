// One token of the gated delta rule, on some rows of one head's state.
#pragma once

#include <cstdint>

#include "backend/cpu/per_isa.h"

namespace opsnn::cpu {

inline constexpr int64_t kDeltaRowStep = 4;
inline constexpr int64_t kDeltaColumnStep = 16;

// The sizes are multiples of those steps, and the state is dense.
struct DeltaStep {
  float* state;
  int64_t rows, columns;
  const float *query, *key;  // One for each column.
  const float* values;       // One for each row, as is `out`.
  float* out;
  float decay, rate, scale;
};

using DeltaLoop = void (*)(const DeltaStep& step);
OPSNN_PER_ISA(DeltaLoop, kDeltaLoop, DeltaLoopFor)

}  // namespace opsnn::cpu
