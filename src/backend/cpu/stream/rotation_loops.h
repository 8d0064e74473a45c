// Rotary embedding of rows that are contiguous, and whose pairs fill whole vectors.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/matrix.h"

namespace opsnn::cpu {

// `out` has the dtype of `x`, and `sin` that of `cos`. It may be exactly one of the inputs.
struct RotatedRows {
  int64_t rows, columns;
  Matrix x, cos, sin, out;
};

using RotationLoop = void (*)(const RotatedRows& rows);

// Null if there is no loop for such rows.
using RotationFinder = RotationLoop (*)(DType x, DType angles, bool neighbours, int64_t columns);
OPSNN_PER_ISA(RotationFinder, kRotationLoops, RotationLoopsFor)

}  // namespace opsnn::cpu
