// The loops over one contiguous row that the kernels of mixtures of experts share.
#pragma once

#include "backend/cpu/per_isa.h"
#include "engine/grouped_product.h"

namespace opsnn::cpu {

// Rows of `float` are scratch memory, which the loops use up to a multiple of this.
inline constexpr int64_t kExpertRowStep = 16;

struct ExpertLoops {
  void (*softmax)(float* x, int64_t count);
  void (*sigmoid)(float* x, int64_t count);
  void (*activate)(GroupActivation activation, float* x, int64_t count);
  // These two take a row in fp32, fp16 or bf16.
  void (*add_scaled)(float* sums, const Matrix& row, float weight, int64_t count);
  float (*dot)(const float* x, const Matrix& row, int64_t count);
  // NaN if any element is.
  float (*largest_magnitude)(const float* x, int64_t count);
  // x / step, rounded to the nearest int8. NaN gives 0.
  void (*round_to_codes)(float* x, float step, int64_t count);
};
OPSNN_PER_ISA(ExpertLoops, kExpertLoops, ExpertLoopsFor)

}  // namespace opsnn::cpu
