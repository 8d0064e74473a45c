// The arithmetic of the row kernels. The host stands in for the vector unit, and works in float64.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "backend/cpu/reductions/loops.h"
#include "tiling/row_plan.h"

namespace opsnn::sim {

using Statistics = std::array<cpu::Total, kRowStatistics>;
using Elements = std::span<cpu::Total>;

// Arithmetic per element, for the time model.
struct RowFlops {
  int gather;
  int apply;
};

class RowFormula {
 public:
  virtual ~RowFormula() = default;
  virtual RowFlops flops() const = 0;

  // Of any stretch of a row, an empty one too.
  virtual Statistics Gather(Elements x) const = 0;
  virtual Statistics Merge(const Statistics& earlier, const Statistics& later) const = 0;

  // Turns elements into their outputs, before any weight and bias.
  virtual void Apply(const Statistics& /*row*/, Elements /*x*/) const {}

  // A row's entry in result tensor number `k`.
  virtual cpu::Total Result(const Statistics& /*row*/, int /*k*/) const { return {}; }
};

// The result is the sum over `divisor`. Integers wrap, and are not divided.
std::unique_ptr<RowFormula> SumFormula(bool integers, double divisor);

std::unique_ptr<RowFormula> SoftmaxFormula(bool log);

// The results are the mean and the inverse deviation.
std::unique_ptr<RowFormula> LayerNormFormula(double epsilon);

}  // namespace opsnn::sim
