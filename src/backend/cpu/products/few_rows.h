// One thread's product of a few rows with a matrix of any size.
#pragma once

#include "backend/cpu/products/few_rows_loops.h"
#include "backend/cpu/products/gemm.h"

namespace opsnn::cpu {

// A result's bits do not depend on how the columns are shared out.
class FewRows {
 public:
  // Only the dtype and the strides of `right` count. Every run must have the same, and no larger
  // sizes.
  FewRows(const GemmSize& size, DType left, const Matrix& right, const Settings& settings);

  const GemmKernel& kernel() const { return *kernel_; }
  bool by_columns() const { return by_columns_; }
  int64_t block_depth() const { return block_depth_; }
  int64_t block_columns() const { return block_columns_; }
  // For each thread. A multiple of a cache line.
  int64_t scratch_bytes() const { return left_bytes_ + sums_bytes_; }

  // The operands and the store are those of the whole product.
  void Run(const GemmPart& part, int64_t depth, const Matrix& left, const Matrix& right,
           const GemmStore& store, std::byte* scratch, const Epilogue& epilogue = {}) const;

 private:
  const GemmLoops* loops_;
  const GemmKernel* kernel_;
  bool by_columns_;
  FewRowsLoop add_;
  int64_t block_depth_, block_columns_, left_bytes_, sums_bytes_;
};

}  // namespace opsnn::cpu
