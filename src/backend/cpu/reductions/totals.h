// What a reduction does apart from walking its tensors: which loops gather its totals, and how
// those are joined and finished.
#pragma once

#include <cmath>

#include "backend/cpu/reductions/loops.h"

namespace opsnn::cpu {

// For inputs that are stored as `dtype`. Null where there are none.
BlockLoops FindLoops(const Reduction& problem, DType dtype, Isa isa);

// What the loops compute in, for inputs that are taken as `dtype`: float32, float64 or int64.
DType LaneFor(const Reduction& problem, DType dtype, Isa isa);

// Joins the results of later terms, which lie `later` further on, to those before them. `places`
// may be null.
void JoinTotals(Combine combine, DType lane, Total* totals, int64_t* places, int64_t later,
                int64_t count);

// For totals that are no integers.
struct Finishing {
  Finishing() = default;
  Finishing(const Reduction& problem, DType lane, int64_t terms);

  // Whether it takes ReduceRescaled. Terms that all vanished add up to less than a normal number,
  // which only a root would show.
  bool IsLost(double total) const {
    if (!std::isfinite(total)) return may_overflow;
    return std::abs(total) < least_total && (total != 0 || finish.root != 1);
  }

  double Finished(double total) const {
    if (finish.root == 2) return std::sqrt(total);
    const double scaled = finish.mean ? total * finish.factor / divisor : total * finish.factor;
    return finish.root == 1 ? scaled : std::pow(scaled, 1 / finish.root);
  }

  opsnn::Finish finish;
  double divisor = 1;
  bool may_overflow = false;  // On the way to a result that is finite.
  double least_total = 0;     // Below it, terms that underflowed may count.
};

}  // namespace opsnn::cpu
