// The variant of the norm kernels is a NormOrder, or the one here.
#pragma once

#include "backend/cuda/batch.h"

namespace opsnn::cuda {

// A 2-norm with float64 elements, whose squares may leave the range of double. Its totals are
// norms themselves, and are joined by hypot.
inline constexpr NormOrder kTwoByHypot{static_cast<uint32_t>(NormOrder::kInfinity) + 1};

}  // namespace opsnn::cuda
