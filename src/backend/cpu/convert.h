// Runs of elements between any two real dtypes, as Tensor.to converts them. A float becomes an
// integer by cutting toward zero, saturating at 64 bits and then wrapping; NaN gives 0.
#pragma once

#include "backend/cpu/loops.h"

namespace opsnn::cpu {

// Elements `stride` apart. They need not be aligned.
template <class Byte>
struct Run {
  Byte* data;
  DType dtype;
  int64_t stride = 1;
};

// Any count. The two runs must not meet, unless they are the same.
void Convert(const Loops& loops, Run<const std::byte> from, Run<std::byte> to, int64_t count);

}  // namespace opsnn::cpu
