// Copies a block of one matrix into another of any dtype.
#pragma once

#include "backend/cpu/mover.h"
#include "engine/matrix.h"

namespace opsnn::cpu {

inline void CopyMatrix(const Settings& settings, Matrix from, Matrix to, int64_t rows,
                       int64_t columns) {
  // Along whichever axis is long, and contiguous in `to`.
  if (rows > 1 && (columns == 1 || (to.row_stride == 1 && to.column_stride != 1))) {
    from = from.Transposed();
    to = to.Transposed();
    std::swap(rows, columns);
  }
  Mover(settings).Copy({from.data, from.dtype, from.column_stride, from.row_stride},
                       {to.data, to.dtype, to.column_stride, to.row_stride}, rows, columns);
}

}  // namespace opsnn::cpu
