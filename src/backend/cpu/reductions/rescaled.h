// The second pass, for the rare sum that overflowed, or whose terms underflowed. It takes one
// output's terms again, in float64 and rescaled.
#pragma once

#include <functional>

#include "backend/cpu/convert.h"
#include "backend/cpu/reductions/loops.h"

namespace opsnn::cpu {

// Converts elements [first, first + count) of input `k`, among those of the one output.
using TermSource = std::function<void(int k, int64_t first, int64_t count, Run<std::byte> to)>;

// The finished value of an output whose total was `total` the first time.
double ReduceRescaled(const Reduction& problem, size_t position, int64_t count, double total,
                      Isa isa, const TermSource& source);

}  // namespace opsnn::cpu
