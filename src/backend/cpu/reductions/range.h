// The least and the largest element of a whole tensor, in one pass.
#pragma once

#include "backend/cpu/reductions/loops.h"
#include "core/settings.h"

namespace opsnn::cpu {

// Of an x that has elements, on up to `team` threads. Both are NaN if any element is.
Extremes ExtremesOf(const TensorView& x, Isa isa, int team);

}  // namespace opsnn::cpu
