// Reads and writes a tensor's elements by their row-major numbers.
#pragma once

#include "backend/cpu/convert.h"
#include "core/tensor.h"

namespace opsnn::cpu {

// The array is contiguous, and has the dtype `as`.
void ReadElements(const Loops& loops, const TensorView& view, int64_t first, int64_t count,
                  DType as, void* array);
void WriteElements(const Loops& loops, const TensorView& view, int64_t first, int64_t count,
                   DType as, const void* array);

void ZeroElements(const Loops& loops, const TensorView& view, int64_t first, int64_t count);

}  // namespace opsnn::cpu
