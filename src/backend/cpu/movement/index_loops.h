// The vector loops of the kernels that follow indices. They take any count and any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/per_isa.h"
#include "core/dtype.h"

namespace opsnn::cpu {

struct IndexLoops {
  // Whether indices `stride` apart all lie in [0, extent).
  bool (*in_range)(DType dtype, const std::byte* indices, int64_t stride, int64_t count,
                   int64_t extent);
  // sums += terms, in fp32, float64 or int64. Terms of bfloat16 go into sums of fp32.
  void (*add)(DType dtype, const std::byte* terms, std::byte* sums, int64_t count);
};
OPSNN_PER_ISA(IndexLoops, kIndexLoops, IndexLoopsFor)

}  // namespace opsnn::cpu
