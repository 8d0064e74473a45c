// The product of two contiguous runs of complex64. It rounds as the formula RotatePairs does.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/per_isa.h"

namespace opsnn::cpu {

// `out` may be exactly one of the operands. It is null where vectors have a single lane.
using PairProduct = void (*)(const std::byte* x, const std::byte* y, std::byte* out, int64_t count);
OPSNN_PER_ISA(PairProduct, kPairProduct, PairProductFor)

}  // namespace opsnn::cpu
