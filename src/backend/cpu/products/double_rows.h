// Rows of matrices to and from double, for the kernels that favour precision over speed.
#pragma once

#include "backend/cpu/convert.h"
#include "engine/matrix.h"

namespace opsnn::cpu {

// Both take the first `count` elements of the first row.
inline void LoadRow(Isa isa, const Matrix& from, double* to, int64_t count) {
  Convert(LoopsFor(isa), {from.data, from.dtype, from.column_stride},
          {reinterpret_cast<std::byte*>(to), kFloat64}, count);
}

inline void StoreRow(Isa isa, const double* from, const Matrix& to, int64_t count) {
  Convert(LoopsFor(isa), {reinterpret_cast<const std::byte*>(from), kFloat64},
          {to.data, to.dtype, to.column_stride}, count);
}

}  // namespace opsnn::cpu
