// Runs a cell's formula over matrices of any dtypes and strides.
#pragma once

#include "backend/cpu/mover.h"
#include "engine/recurrence.h"

namespace opsnn::cpu {

struct Rectangle {
  int64_t first_row, rows, first_unit, units;
};

// `computed` is fp32 or float64.
void RunCells(const Settings& settings, cells::Formula formula, DType computed,
              const CellOperands& operands, const Rectangle& part);

// As with a cell's operands, a source without data is 0, and such a target takes nothing.
void CopyRectangle(const Mover& mover, const Matrix& from, const Matrix& to, const Rectangle& part);

}  // namespace opsnn::cpu
