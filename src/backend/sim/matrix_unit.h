// The matrix unit's one instruction: sums += left * right.
#pragma once

#include "backend/sim/local_memory.h"
#include "core/settings.h"

namespace opsnn::sim {

// A batch of matrices in a local buffer, from the buffer's offset on. The unit gathers its blocks
// with any strides, which is how an implicit GEMM reads windows without expanding them.
struct MatrixOperand {
  Buffer buffer;
  Axes<1> batch, rows, columns;

  static MatrixOperand Strided(const Buffer& buffer, int64_t rows, int64_t columns,
                               int64_t row_stride, int64_t column_stride = 1);
};

// Sums are float32, float64 or integers, and operands are converted to them. They are dense, but
// for the columns between the last and `pitch`, which become 0 unless the step accumulates.
struct MatrixStep {
  Buffer sums;
  MatrixOperand left, right;
  bool accumulates = false;
  int64_t pitch = 0;  // 0 for the number of columns.

  int64_t count() const { return left.batch.size(); }
  int64_t rows() const { return left.rows.size(); }
  int64_t columns() const { return right.columns.size(); }
  int64_t depth() const { return left.columns.size(); }
  int64_t row_pitch() const { return std::max(pitch, columns()); }
};

struct LocalElements {
  std::byte* data;
  DType dtype;
};

// The arithmetic, which in float32 is the microkernel of `cpu`. `room` is scratch memory.
void MultiplyOnHost(const MatrixStep& step, LocalElements left, LocalElements right,
                    LocalElements sums, const Settings& settings, std::vector<std::byte>& room);

}  // namespace opsnn::sim
