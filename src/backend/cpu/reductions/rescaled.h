// The second pass, for the rare sum that overflowed, or whose terms underflowed. It takes one
// output's terms again, in float64 and rescaled.
#pragma once

#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/reductions/prologue.h"
#include "core/settings.h"

namespace opsnn::cpu {

// The finished value of output number `output`, whose total was `total` the first time.
double ReduceRescaled(const Reduction& problem, size_t position, const ReductionWalk& walk,
                      int64_t output, double total, Isa isa, const Prologue* prologue);

}  // namespace opsnn::cpu
