// One thread's product of a floating-point matrix with quantized weights.
#pragma once

#include "backend/cpu/products/gemm.h"
#include "engine/quantized_product.h"

namespace opsnn::cpu {

// A result's bits depend on the problem, and not on the part that it lies in.
class QuantizedGemm {
 public:
  // What is contiguous in the weights. With neither, they are expanded one at a time.
  enum class Layout { kColumns, kRows, kOther };

  static constexpr int64_t kFewRowsColumnStep = 16;

  static Layout LayoutOf(const QuantizedProductProblem& problem);
  static int64_t MostFewRows(const Settings& settings);

  // Each run has the depth, the groups and the layout of `out` that `most` has, and no more rows or
  // columns. Its `out` is of floating point, and its batch does not count.
  QuantizedGemm(const Settings& settings, const QuantizedProductProblem& most);

  // Whether the weights are decoded in registers, and not packed.
  bool HasFewRows(const QuantizedProductProblem& problem) const {
    return problem.size.rows <= few_rows_ && LayoutOf(problem) != Layout::kOther;
  }
  GemmBlocking BlockingOf(const QuantizedProductProblem& problem) const;
  const GemmKernel& kernel() const { return gemm_.kernel(); }
  // For each thread. A multiple of a cache line.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  // The part starts at an even column.
  void Run(const QuantizedProductProblem& problem, const GemmPart& part, std::byte* scratch) const;

 private:
  Isa isa_;
  int64_t few_rows_;
  Gemm gemm_;
  int64_t scratch_bytes_;
};

}  // namespace opsnn::cpu
