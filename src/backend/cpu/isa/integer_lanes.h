// What math/integer.h is to one lane: the operations that a Vec of integers needs beyond those of
// vec.h, and how such lanes lie in memory. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/storage.h"

namespace opsnn::cpu::OPSNN_ISA {

using Flags = Vec<uint8_t>;  // Booleans, as 0 and 1.
using I32 = Vec<int32_t>;
using I64 = Vec<int64_t>;

HWY_INLINE Flags operator*(Flags a, Flags b) { return a & b; }

// clang-format off
template <std::integral T> HWY_INLINE Vec<T> operator^(Vec<T> a, Vec<T> b) { return hn::Xor(a.raw, b.raw); }
template <std::integral T> HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> c) { return a * b + c; }
template <std::integral T> HWY_INLINE Vec<T> NegMulAdd(Vec<T> a, Vec<T> b, Vec<T> c) { return c - a * b; }
template <std::integral T> HWY_INLINE Mask<T> IsNan(Vec<T> /*a*/) { return Vec<T>(0) == Vec<T>(1); }
// clang-format on

template <std::signed_integral T>
HWY_INLINE Vec<T> operator<<(Vec<T> a, Vec<T> count) {
  const Vec<T> within = count & Vec<T>(8 * sizeof(T) - 1);
  return Select(within == count, Vec<T>(hn::Shl(a.raw, within.raw)), Vec<T>(0));
}

template <std::signed_integral T>
HWY_INLINE Vec<T> operator>>(Vec<T> a, Vec<T> count) {
  const Vec<T> most(8 * sizeof(T) - 1);
  return hn::Shr(a.raw, Select((count & most) == count, count, most).raw);
}

// Processors divide integers one at a time. The float64 quotient of two that are below 2^53 never
// rounds to the next whole number, so cutting it gives theirs. A divisor of 0 gives anything.
HWY_INLINE I32 TruncatedQuotient(I32 a, I32 b) {
  const hn::Half<I32::Tag> half;
  const F64::Tag wide;
  const auto low = hn::Div(hn::PromoteTo(wide, hn::LowerHalf(half, a.raw)),
                           hn::PromoteTo(wide, hn::LowerHalf(half, b.raw)));
  const auto high = hn::Div(hn::PromoteTo(wide, hn::UpperHalf(half, a.raw)),
                            hn::PromoteTo(wide, hn::UpperHalf(half, b.raw)));
  const I32 quotient = hn::Combine(I32::Tag(), hn::DemoteTo(half, high), hn::DemoteTo(half, low));
  return Select(b == I32(-1), -a, quotient);
}

HWY_INLINE I64 TruncatedQuotient(I64 a, I64 b) {
  // In the lowest bits of this float64, an integer below 2^51 adds its value.
  const F64 carrier(0x1.8p52);
  const I64 bits = BitCast<I64>(carrier), reach(int64_t{1} << 51);
  const I64 beyond = ((a + reach) | (b + reach)) & I64(-(int64_t{1} << 52));
  if (hn::AllTrue(I64::Tag(), beyond == I64(0))) [[likely]] {
    const F64 quotient = (BitCast<F64>(a + bits) - carrier) / (BitCast<F64>(b + bits) - carrier);
    return BitCast<I64>(F64(hn::Trunc(quotient.raw)) + carrier) - bits;
  }
  const I64 harmless = Select(b == I64(0), I64(1), Select(b == I64(-1), I64(1), b));
  return Select(b == I64(-1), -a,
                MapLanes([](int64_t x, int64_t y) { return x / y; }, a, harmless));
}

template <>
struct Storage<kInt32> : PlainStorage<int32_t> {};

template <>
struct Storage<kInt64> : PlainStorage<int64_t> {};

// Any byte but 0 is true.
template <>
struct Storage<kBool> {
  using V = Flags;
  static constexpr int kVectors = 1;
  static HWY_INLINE V Truth(V bytes) { return hn::Min(bytes.raw, V(1).raw); }
  static HWY_INLINE void Load(const std::byte* from, V* v) { *v = Truth(LoadVec<uint8_t>(from)); }
  static HWY_INLINE void Store(const V* v, std::byte* to) { StoreVec(Truth(*v), to); }
};

}  // namespace opsnn::cpu::OPSNN_ISA
