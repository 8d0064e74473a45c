// The weights that meet a state at every time step, packed once for all of them.
#pragma once

#include "backend/cpu/products/gemm_loops.h"
#include "backend/cpu/sequences/cells.h"

namespace opsnn::cpu {

// Several matrices of one size, each cut into strips of columns. They lie in the caller's memory.
class HiddenWeights {
 public:
  HiddenWeights(const Settings& settings, DType computed, int matrices, int64_t depth,
                int64_t columns);

  int64_t strip_width() const { return width_; }
  int64_t strips() const { return strips_; }
  int64_t bytes() const { return matrices_ * strips_ * strip_bytes_; }

  void Pack(const Mover& mover, const Matrix& from, int matrix, int64_t strip,
            std::byte* memory) const;

  // out = left * the matrix, or adds that, in a part of whole strips. Both have the computed dtype,
  // and the rows of `out` are contiguous.
  void Multiply(const Matrix& left, int matrix, const Matrix& out, bool adds, const Rectangle& part,
                const std::byte* memory) const;

 private:
  int64_t OffsetOf(int matrix, int64_t strip) const {
    return (strip * matrices_ + matrix) * strip_bytes_;
  }

  const GemmKernel* kernel_;  // Null for float64.
  int matrices_;
  int64_t depth_, columns_, width_, strips_, strip_bytes_;
};

}  // namespace opsnn::cpu
