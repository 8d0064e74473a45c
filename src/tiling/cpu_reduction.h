// How a reduction is cut into units of work for CPU threads.
//
// A unit is a strip of neighbouring outputs and one segment of their terms. The segments decide the
// order of the additions, so they depend on the shape alone. The strips do not, and are cut to suit
// the number of threads.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/shape.h"

namespace opsnn {

// The totals of a strip stay in L1.
inline constexpr int64_t kWidestStrip = 2048;

// Whole vectors on every instruction set. Only the last strip of a run has a ragged end.
inline constexpr int64_t kStripStep = 16;

// Less work than this takes no longer than waking a thread for it.
inline constexpr int64_t kLeastTermsPerThread = 32768;

struct ReductionSizes {
  int64_t runs;   // The outputs lie in this many evenly spaced runs,
  int64_t run;    // of this many each,
  int64_t terms;  // and each has this many terms.
  bool by_columns;
  bool keeps_totals;  // If not, a strip may be of any width.
};

struct CpuReductionPlan {
  int64_t strip = 1;    // Outputs.
  int64_t strips = 0;   // In a run.
  int64_t segment = 0;  // Terms.
  int64_t segments = 1;
  int64_t units = 0;
};

constexpr CpuReductionPlan PlanCpuReduction(const ReductionSizes& sizes, int threads) {
  constexpr int64_t kEnoughUnits = 128, kLeastTermsPerUnit = 8192;
  // Keeps a strip's partial results below 1% of the fp32 elements that they sum.
  constexpr int64_t kLeastRowsPerSegment = 256;
  if (sizes.runs == 0 || sizes.run == 0) return {};

  CpuReductionPlan plan;
  plan.strips = sizes.keeps_totals ? CeilDiv(sizes.run, kWidestStrip) : 1;
  const int64_t unsplit = sizes.runs * (sizes.by_columns ? plan.strips : sizes.run);
  const int64_t shortest = sizes.by_columns
                               ? std::max(kLeastRowsPerSegment, kLeastTermsPerUnit / sizes.run)
                               : kLeastTermsPerUnit;
  // A power of two divides evenly among the usual numbers of threads.
  const auto wanted = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
      std::max<int64_t>(1, std::min(kEnoughUnits / unsplit, sizes.terms / shortest)))));
  plan.segment = RoundUp(CeilDiv(sizes.terms, wanted), sizes.by_columns ? 8 : 128);
  plan.segments = wanted == 1 ? 1 : CeilDiv(sizes.terms, plan.segment);

  const int64_t layers = sizes.runs * plan.segments;
  if (layers * plan.strips < int64_t{16} * threads) {
    plan.strips = RoundUp(plan.strips, threads / std::gcd<int64_t>(threads, layers));
  }
  plan.strip = RoundUp(CeilDiv(sizes.run, plan.strips), sizes.by_columns ? kStripStep : 1);
  plan.strips = CeilDiv(sizes.run, plan.strip);
  plan.units = layers * plan.strips;
  return plan;
}

}  // namespace opsnn
