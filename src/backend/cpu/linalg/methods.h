// What the decomposition engine does to one matrix. See engine/decomposition.h for the operands.
#pragma once

#include "engine/decomposition.h"

namespace opsnn::cpu {

// With contiguous columns. A vector is one column.
struct Dense {
  double* data;
  int64_t rows, columns, pitch;

  double& operator()(int64_t row, int64_t column = 0) const { return data[column * pitch + row]; }
  Dense From(int64_t row, int64_t column) const {
    return {&(*this)(row, column), rows - row, columns - column, pitch};
  }
  Dense FirstColumns(int64_t count) const { return {data, rows, count, pitch}; }
  Matrix matrix() const { return {reinterpret_cast<std::byte*>(data), kFloat64, 1, pitch}; }
};

// Each may overwrite its inputs, needs a BlasScope, and may throw std::bad_alloc. It returns 0, or
// the place of a fault counted from 1, as LAPACK's `info`. An output that is left out is empty.
// Those that work in place find their last input in their first output.
using DenseMethod = int64_t(const DecompositionProblem& problem, const Dense* in, const Dense* out);

DenseMethod Invert, LogDeterminant, FactorQr, FactorSvd;
DenseMethod FactorLu, FactorCholesky, SolveLu, SolveTriangle;  // In place.

}  // namespace opsnn::cpu
