// Instructions that stand in for functions of src/math/ in formulas. Include inside the target
// region only.
#pragma once

#include "backend/cpu/isa/interleaved.h"
#include "backend/cpu/isa/storage.h"
#include "math/rounding.h"

namespace opsnn::cpu::OPSNN_ISA {

#if HWY_TARGET == HWY_AVX3
// The entries that the lowest five bits of each lane name.
HWY_INLINE F32 LookUp32(const float* table, F32 index) {
  return F32::Raw{_mm512_permutex2var_ps(_mm512_load_ps(table), BitCast<U32>(index).raw.raw,
                                         _mm512_load_ps(table + 16))};
}
#endif

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// clang-format off
template <class T> HWY_INLINE Vec<T> Max(Vec<T> a, Vec<T> b) { return Select(IsNan(a), a, AtLeast(b, a)); }
template <class T> HWY_INLINE Vec<T> Min(Vec<T> a, Vec<T> b) { return Select(IsNan(a), a, AtMost(b, a)); }
template <class V> HWY_INLINE Two<V> Max(Two<V> a, Two<V> b) { return {Max(a.first, b.first), Max(a.second, b.second)}; }
template <class V> HWY_INLINE Two<V> Min(Two<V> a, Two<V> b) { return {Min(a.first, b.first), Min(a.second, b.second)}; }
// clang-format on
#endif

// Highway's emulations go by way of integers, and lose the sign of zero.
#if HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
template <Toward kWay, class T>
HWY_INLINE Vec<T> ToWhole(Vec<T> x) {
  // clang-format off
  if constexpr (std::is_integral_v<T>) return x;
  else if constexpr (kWay == Toward::kNearestEven) return hn::Round(x.raw);
  else if constexpr (kWay == Toward::kZero) return hn::Trunc(x.raw);
  else if constexpr (kWay == Toward::kBelow) return hn::Floor(x.raw);
  else return hn::Ceil(x.raw);
  // clang-format on
}

template <Toward kWay, class V>
HWY_INLINE Two<V> ToWhole(Two<V> x) {
  return {ToWhole<kWay>(x.first), ToWhole<kWay>(x.second)};
}
#endif

}  // namespace opsnn::cpu::OPSNN_ISA
