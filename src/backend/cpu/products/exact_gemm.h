// One thread's exact product of two matrices of small integers.
#pragma once

#include "backend/cpu/products/exact_loops.h"
#include "core/settings.h"
#include "engine/exact_product.h"

namespace opsnn::cpu {

// Gives the sums themselves, a block at a time.
class ExactGemm {
 public:
  // The most that Sum takes of a product with so many rows.
  struct Block {
    int64_t rows, columns, depth;
    bool packs;  // With few rows, the right operand is read in place.
  };

  ExactGemm(const Settings& settings, const GemmSize& size);

  const Block& block() const { return block_; }
  int64_t scratch_bytes() const { return left_bytes_ + lines_bytes_ + panel_bytes_ + sums_bytes_; }

  // Over the depths from `first` to `end`. The sums lie in the scratch memory, and their rows have
  // room up to a multiple of kExactColumnStep.
  ExactSums Sum(const QuantizedMatrix& left, const QuantizedMatrix& right, const GemmPart& part,
                int64_t first, int64_t end, std::byte* scratch) const;

 private:
  // The rows of a part as int8, filled up with zeros to that size: in place, or else in `room`.
  CodeLines LinesOf(const QuantizedMatrix& codes, const GemmPart& part, int64_t rows,
                    int64_t columns, std::byte* room) const;

  Isa isa_;
  Block block_;
  int64_t left_pitch_, left_bytes_, lines_bytes_, panel_bytes_, sums_bytes_;
};

// Scales the sums and stores the results.
class ExactProduct {
 public:
  // Each run has the depth of `most`, and no more rows or columns. Its batch does not count.
  ExactProduct(const Settings& settings, const ExactProductProblem& most);

  // For each thread. A multiple of a cache line.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  // It is fastest if the part starts at an even column.
  void Run(const ExactProductProblem& problem, const GemmPart& part, std::byte* scratch) const;

 private:
  const Settings& settings_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace opsnn::cpu
