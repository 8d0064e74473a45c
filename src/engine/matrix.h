// A strided matrix, whose sizes are kept by whoever holds it.
#pragma once

#include <cstddef>

#include "core/dtype.h"

namespace opsnn {

struct Matrix {
  std::byte* data = nullptr;  // It need not be aligned.
  DType dtype = kFloat32;
  int64_t row_stride = 0;  // Both count elements.
  int64_t column_stride = 0;

  // A matrix without data stays without.
  Matrix Moved(int64_t elements) const {
    return {data != nullptr ? data + elements * SizeOf(dtype) : nullptr, dtype, row_stride,
            column_stride};
  }
  Matrix From(int64_t row, int64_t column) const {
    return Moved(row * row_stride + column * column_stride);
  }
  Matrix Transposed() const { return {data, dtype, column_stride, row_stride}; }
};

}  // namespace opsnn
