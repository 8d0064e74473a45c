// One thread's product of some dozen rows with an fp32 weight whose columns are contiguous, as a
// linear layer's are. Packing the weight would cost as much as multiplying ten rows by it. So the
// microkernel computes the transpose: it reads the weight in place as its left operand, and only
// the rows and the sums are turned.
#pragma once

#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/slab.h"

namespace opsnn::cpu {

// It gives the bits of Gemm.
class TurnedGemm {
 public:
  static bool Suits(const GemmKernel& kernel, const GemmSize& size, const Matrix& right);

  // Every run must have the depth of `most`, and no more rows.
  TurnedGemm(const GemmLoops& loops, const GemmSize& most);

  int64_t block_columns() const { return block_columns_; }
  int64_t block_depth() const { return block_depth_; }
  // For each thread. Multiples of a cache line.
  int64_t scratch_bytes() const { return turned_bytes_ + 2 * sums_bytes_; }
  int64_t slab_bytes() const { return kernel().RightWords(depth_, most_rows_) * kWordBytes; }

  // The operands and the store are those of the whole product.
  void Run(const GemmPart& part, const Matrix& left, const Matrix& right, const GemmStore& store,
           std::byte* scratch, Slab& slab, const Epilogue& epilogue,
           const GemmNeighbours& neighbours) const;

  GemmRuns FirstRead(const GemmPart& part, const Matrix& right) const {
    return Memory(right, 0, part.first_column, part.first_column + part.columns);
  }

 private:
  const GemmKernel& kernel() const { return loops_->fp32; }
  GemmRuns Memory(const Matrix& right, int64_t first_depth, int64_t column, int64_t end) const;

  const GemmLoops* loops_;
  int64_t most_rows_, depth_, block_depth_, block_columns_;
  int64_t turned_bytes_, sums_bytes_;
};

}  // namespace opsnn::cpu
