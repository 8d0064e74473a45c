// Contiguous 8-bit floats, to and from fp32.
#pragma once

#include "backend/cpu/convert.h"

namespace opsnn::cpu {

constexpr float LargestFloat8(DType dtype) { return dtype == kFloat8E5M2 ? 57344 : 448; }

void WidenFloat8s(DType dtype, const uint8_t* from, float* to, int64_t count);
void RoundToFloat8s(DType dtype, const float* from, uint8_t* to, int64_t count);

// Convert for contiguous runs, either or both of which are of an 8-bit float.
void RecodeFloat8s(const Loops& loops, Run<const std::byte> from, Run<std::byte> to, int64_t count);

}  // namespace opsnn::cpu
