#include "backend/cpu/reductions/totals.h"

#include <cfloat>

namespace opsnn::cpu {
namespace {

template <class T>
void JoinSegment(Combine combine, T Total::*value, Total* totals, int64_t* places, int64_t later,
                 int64_t count) {
  if (combine != Combine::kMax) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    for (int64_t i = 0; i < count; ++i) {
      const Wrapping a = totals[i].*value, b = totals[later + i].*value;
      totals[i].*value = static_cast<T>(combine == Combine::kSum ? a + b : a * b);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    if (!Beats(totals[later + i].*value, totals[i].*value)) continue;
    totals[i] = totals[later + i];
    if (places != nullptr) places[i] = places[later + i];
  }
}

}  // namespace

BlockLoops FindLoops(const Reduction& problem, DType dtype, Isa isa) {
  const bool locates = problem.indices != nullptr;
  return SizeOf(dtype) == 8 ? WideLoops(problem.reducer, dtype, locates)
                            : ReductionLoopsFor(isa).find(problem.reducer, dtype, locates);
}

DType LaneFor(const Reduction& problem, DType dtype, Isa isa) {
  if (!IsFloat(dtype)) return kInt64;
  return dtype != kFloat64 && FindLoops(problem, kFloat32, isa).rows ? kFloat32 : kFloat64;
}

void JoinTotals(Combine combine, DType lane, Total* totals, int64_t* places, int64_t later,
                int64_t count) {
  lane == kInt64 ? JoinSegment(combine, &Total::whole, totals, places, later, count)
                 : JoinSegment(combine, &Total::real, totals, places, later, count);
}

Finishing::Finishing(const Reduction& problem, DType lane, int64_t terms)
    : finish(problem.finish), divisor(finish.mean ? static_cast<double>(terms) : 1) {
  const ReducerTraits& traits = TraitsOf(problem.reducer);
  may_overflow =
      traits.combine == Combine::kSum && lane != kInt64 && terms > (finish.root != 1 ? 0 : 1);
  if (may_overflow && traits.may_underflow) {
    least_total = static_cast<double>(terms) * (lane == kFloat32 ? FLT_MIN : DBL_MIN);
  }
}

}  // namespace opsnn::cpu
