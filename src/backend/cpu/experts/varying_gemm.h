// One thread's products of floats, whose sizes are not known when the call is planned. Each gets
// the kernel that a call of its own size would.
#pragma once

#include "backend/cpu/products/gemm.h"
#include "backend/cpu/products/slab.h"

namespace opsnn::cpu {

class VaryingGemm {
 public:
  VaryingGemm(const GemmSize& most, DType left, DType right, const Settings& settings);

  // For each thread. Multiples of a cache line.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  int64_t slab_bytes() const { return slab_bytes_; }

  // The operands of a rectangle of a product, from its first element on.
  struct Piece {
    GemmSize size;
    Matrix left, right;
    GemmStore store;

    Piece Part(const GemmPart& part) const {
      return {{part.rows, part.columns, size.depth},
              left.From(part.first_row, 0),
              right.From(0, part.first_column),
              store.From(part.first_row, part.first_column)};
    }
  };

  // A result's bits depend on the size of the `whole` product, and not on that of the piece.
  void Run(const GemmSize& whole, const Piece& piece, std::byte* scratch, Slab& slab) const;

 private:
  bool HasFewRows(const GemmSize& size, const Matrix& right) const;
  bool RunTurned(const Piece& piece, std::byte* scratch, Slab& slab) const;
  bool RunBySlabs(const Piece& piece, std::byte* scratch, Slab& slab) const;
  void RunPacked(const Piece& piece, std::byte* scratch) const;

  const Settings& settings_;
  const GemmKernel& kernel_;
  int64_t scratch_bytes_, slab_bytes_;
};

}  // namespace opsnn::cpu
