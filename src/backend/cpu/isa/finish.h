// Applies a Finish to sums that are still in registers. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/storage.h"
#include "math/functions.h"

namespace opsnn::cpu::OPSNN_ISA {

// Sum (i, v) is vector v of the channels from byte `lane` on. The residual is the caller's part.
template <int kRows, int kVectors>
HWY_INLINE void ScaleAndShift(const Finish& finish, int64_t lane, F32 (&sums)[kRows][kVectors]) {
  if (finish.scale == nullptr) return;
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const F32 scale = LoadVec<float>(finish.scale + lane + v * sizeof(F32));
    const F32 shift = LoadVec<float>(finish.shift + lane + v * sizeof(F32));
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) sums[i][v] = MulAdd(sums[i][v], scale, shift);
  }
}

template <int kRows, int kVectors>
HWY_INLINE void Bound(const Finish& finish, F32 (&sums)[kRows][kVectors]) {
  if (!finish.bounds) return;
  const F32 lowest(finish.lowest), highest(finish.highest);
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kVectors; ++t) {
    F32& sum = sums[t / kVectors][t % kVectors];
    sum = AtMost(AtLeast(sum, lowest), highest);
  }
}

}  // namespace opsnn::cpu::OPSNN_ISA
