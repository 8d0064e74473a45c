// The loops of experts/loops.h.
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "backend/cpu/experts/loops.h"
#include "core/error.h"
#include "engine/formula.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/lanes.h"
#include "ops/elementwise/activations.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

HWY_INLINE F32 LoadFloats(const float* from) { return hn::LoadU(F32::Tag(), from); }
HWY_INLINE void StoreFloats(F32 x, float* to) { hn::StoreU(x.raw, F32::Tag(), to); }

// The lanes from `count` on get `padding`.
HWY_INLINE F32 LoadUpTo(const float* x, int64_t at, int64_t count, float padding) {
  const F32 lanes = LoadFloats(x + at);
  if (at + F32::kLanes <= count) return lanes;
  return Select(hn::FirstN(F32::Tag(), count - at), lanes, F32(padding));
}

void SoftmaxOfRow(float* x, int64_t count) {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  F32 tops(kLowest);
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    const F32 lanes = LoadUpTo(x, i, count, kLowest);
    tops = Select(tops < lanes, lanes, tops);
  }
  const F32 top(LargestLane(tops));
  F64 sums(0);
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    const F32 power = Exp(LoadUpTo(x, i, count, kLowest) - top);
    StoreFloats(power, x + i);
    for (const F64 part : Widened(power).parts) sums = sums + part;
  }
  const F32 total(static_cast<float>(hn::GetLane(hn::SumOfLanes(F64::Tag(), sums.raw))));
  for (int64_t i = 0; i < count; i += F32::kLanes) StoreFloats(LoadFloats(x + i) / total, x + i);
}

void SigmoidOfRow(float* x, int64_t count) {
  for (int64_t i = 0; i < count; i += F32::kLanes)
    StoreFloats(Sigmoid(LoadUpTo(x, i, count, 0)), x + i);
}

HWY_INLINE F32 Activated(GroupActivation activation, F32 x) {
  if (activation == GroupActivation::kRelu) return AtLeast(x, F32(0));
  if (activation == GroupActivation::kGeluTanh) return ops::elementwise::GeluOf(x, true);
  const F32 slope(activation == GroupActivation::kFastGelu ? kFastGeluSlope : 1);
  return x / (F32(1) + Exp(-(slope * x)));
}

void ActivateRow(GroupActivation activation, float* x, int64_t count) {
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    StoreFloats(Activated(activation, LoadUpTo(x, i, count, 0)), x + i);
  }
}

template <DType kDType>
HWY_INLINE void AddScaledRowOf(float* sums, const std::byte* row, F32 weight, int64_t count) {
  int64_t i = 0;
  for (; i + F32::kLanes <= count; i += F32::kLanes) {
    const F32 term = AllLanes().Load<kDType>(row + i * SizeOf(kDType));
    StoreFloats(MulAdd(weight, term, LoadFloats(sums + i)), sums + i);
  }
  if (i == count) return;
  const F32 term = FirstLanes(static_cast<int>(count - i)).Load<kDType>(row + i * SizeOf(kDType));
  StoreFloats(MulAdd(weight, term, LoadFloats(sums + i)), sums + i);
}

void AddScaledRow(float* sums, const Matrix& row, float weight, int64_t count) {
  if (row.dtype == kFloat32) return AddScaledRowOf<kFloat32>(sums, row.data, F32(weight), count);
  if (row.dtype == kFloat16) return AddScaledRowOf<kFloat16>(sums, row.data, F32(weight), count);
  AddScaledRowOf<kBfloat16>(sums, row.data, F32(weight), count);
}

template <DType kDType>
HWY_INLINE F32 DotWithRowOf(const float* x, const std::byte* row, int64_t count) {
  constexpr int kChains = 4;
  F32 sums[kChains] = {F32(0), F32(0), F32(0), F32(0)};
  int64_t i = 0;
  while (i + int64_t{kChains} * F32::kLanes <= count) {
    for (F32& sum : sums) {
      sum = MulAdd(LoadFloats(x + i), AllLanes().Load<kDType>(row + i * SizeOf(kDType)), sum);
      i += F32::kLanes;
    }
  }
  for (; i < count; i += F32::kLanes) {
    const FirstLanes lanes(count - i < F32::kLanes ? static_cast<int>(count - i) : F32::kLanes);
    sums[0] =
        MulAdd(LoadUpTo(x, i, count, 0), lanes.Load<kDType>(row + i * SizeOf(kDType)), sums[0]);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

float DotWithRow(const float* x, const Matrix& row, int64_t count) {
  const F32 sums = row.dtype == kFloat32   ? DotWithRowOf<kFloat32>(x, row.data, count)
                   : row.dtype == kFloat16 ? DotWithRowOf<kFloat16>(x, row.data, count)
                                           : DotWithRowOf<kBfloat16>(x, row.data, count);
  return hn::GetLane(hn::SumOfLanes(F32::Tag(), sums.raw));
}

// As integers, magnitudes keep their order, and NaN is above them all.
float LargestMagnitudeInRow(const float* x, int64_t count) {
  using I32 = Vec<int32_t>;
  I32 tops(0);
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    tops = hn::Max(tops.raw, BitCast<I32>(Abs(LoadUpTo(x, i, count, 0))).raw);
  }
  return hn::GetLane(BitCast<F32>(I32(hn::MaxOfLanes(I32::Tag(), tops.raw))).raw);
}

void RoundRowToCodes(float* x, float step, int64_t count) {
  for (int64_t i = 0; i < count; i += F32::kLanes) {
    const F32 ratio = LoadUpTo(x, i, count, 0) / F32(step);
    const F32 bounded = AtMost(AtLeast(Select(IsNan(ratio), F32(0), ratio), F32(-128)), F32(127));
    StoreFloats(hn::Round(bounded.raw), x + i);
  }
}

}  // namespace

constinit const ExpertLoops kExpertLoops = {&SoftmaxOfRow,   &SigmoidOfRow, &ActivateRow,
                                            &AddScaledRow,   &DotWithRow,   &LargestMagnitudeInRow,
                                            &RoundRowToCodes};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
