// The value type that formulas run on: a Highway vector with the operations of math/scalar.h.
// Include inside the target region only.
#pragma once

namespace opsnn::cpu::OPSNN_ISA {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
struct Vec {
  using Lane = T;
  using Bits = Vec<uint32_t>;
  using Tag = hn::ScalableTag<T>;
  using Raw = hn::Vec<Tag>;
  static constexpr int kLanes = sizeof(Raw) / sizeof(T);

  Vec() = default;
  HWY_INLINE Vec(Raw lanes) : raw(lanes) {}
  HWY_INLINE explicit Vec(T lane) : raw(hn::Set(Tag(), lane)) {}

  static HWY_INLINE bool Any(hn::Mask<Tag> mask) { return !hn::AllFalse(Tag(), mask); }

  Raw raw;
};

template <class T>
using Mask = hn::Mask<typename Vec<T>::Tag>;

// Free functions, because a friend defined in the class would miss the target pragma.
// clang-format off
template <class T> HWY_INLINE Vec<T> operator+(Vec<T> a, Vec<T> b) { return hn::Add(a.raw, b.raw); }
template <class T> HWY_INLINE Vec<T> operator-(Vec<T> a, Vec<T> b) { return hn::Sub(a.raw, b.raw); }
template <class T> HWY_INLINE Vec<T> operator*(Vec<T> a, Vec<T> b) { return hn::Mul(a.raw, b.raw); }
template <class T> HWY_INLINE Vec<T> operator/(Vec<T> a, Vec<T> b) { return hn::Div(a.raw, b.raw); }
template <class T> HWY_INLINE Vec<T> operator-(Vec<T> a) { return hn::Neg(a.raw); }
template <class T> HWY_INLINE Vec<T> Abs(Vec<T> a) { return hn::Abs(a.raw); }
template <class T> HWY_INLINE Vec<T> Sqrt(Vec<T> a) { return hn::Sqrt(a.raw); }

// Rounded twice on a baseline without fused multiply-add.
template <class T> HWY_INLINE Vec<T> MulAdd(Vec<T> a, Vec<T> b, Vec<T> c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
template <class T> HWY_INLINE Vec<T> NegMulAdd(Vec<T> a, Vec<T> b, Vec<T> c) { return hn::NegMulAdd(a.raw, b.raw, c.raw); }

template <class T> HWY_INLINE Mask<T> operator<(Vec<T> a, Vec<T> b) { return hn::Lt(a.raw, b.raw); }
template <class T> HWY_INLINE Mask<T> operator==(Vec<T> a, Vec<T> b) { return hn::Eq(a.raw, b.raw); }
template <class T> HWY_INLINE Mask<T> IsNan(Vec<T> a) { return hn::IsNaN(a.raw); }
template <class T> HWY_INLINE Vec<T> Select(Mask<T> mask, Vec<T> yes, Vec<T> no) { return hn::IfThenElse(mask, yes.raw, no.raw); }

template <class T> HWY_INLINE Vec<T> operator&(Vec<T> a, Vec<T> b) { return hn::And(a.raw, b.raw); }
template <class T> HWY_INLINE Vec<T> operator|(Vec<T> a, Vec<T> b) { return hn::Or(a.raw, b.raw); }
template <int kBits, class T> HWY_INLINE Vec<T> ShiftLeft(Vec<T> a) { return hn::ShiftLeft<kBits>(a.raw); }
template <int kBits, class T> HWY_INLINE Vec<T> ShiftRight(Vec<T> a) { return hn::ShiftRight<kBits>(a.raw); }
template <class To, class T> HWY_INLINE To BitCast(Vec<T> a) { return hn::BitCast(typename To::Tag(), a.raw); }
// clang-format on

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// These instructions give their second operand if either is NaN.
// clang-format off
template <class T> HWY_INLINE Vec<T> AtMost(Vec<T> x, Vec<T> bound) { return hn::Min(bound.raw, x.raw); }
template <class T> HWY_INLINE Vec<T> AtLeast(Vec<T> x, Vec<T> bound) { return hn::Max(bound.raw, x.raw); }
// clang-format on
#endif

// Of lanes that are not NaN. Highway's emulation would turn minus infinity into the lowest number.
template <class T>
HWY_INLINE T LargestLane(Vec<T> a) {
#if HWY_TARGET == HWY_EMU128
  T largest = a.raw.raw[0];
  for (const T lane : a.raw.raw) largest = largest < lane ? lane : largest;
  return largest;
#else
  return hn::GetLane(hn::MaxOfLanes(typename Vec<T>::Tag(), a.raw));
#endif
}

template <class Function, class T, class... Same>
HWY_INLINE Vec<T> MapLanes(Function function, Vec<T> a, Same... others) {
  constexpr int kLanes = Vec<T>::kLanes;
  T lanes[1 + sizeof...(others)][kLanes];
  int next = 0;
  hn::StoreU(a.raw, typename Vec<T>::Tag(), lanes[next++]);
  (hn::StoreU(others.raw, typename Vec<T>::Tag(), lanes[next++]), ...);
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    if constexpr (sizeof...(others) == 0) {
      lanes[0][i] = function(lanes[0][i]);
    } else {
      lanes[0][i] = function(lanes[0][i], lanes[1][i]);
    }
  }
  return hn::LoadU(typename Vec<T>::Tag(), lanes[0]);
}

#if HWY_TARGET == HWY_AVX3
HWY_INLINE Vec<float> TimesPowerOfTwo(Vec<float> x, Vec<float> n) {
  return Vec<float>::Raw{_mm512_maskz_scalef_ps(0xffff, x.raw.raw, n.raw.raw)};
}

// Spares the divider, which limits the 16-bit dtypes. One Newton step takes the 14-bit estimate to
// about 1 ulp. The step is NaN for a b of 0 or infinity, where the estimate is already exact.
HWY_INLINE Vec<float> OverSqrt(Vec<float> a, Vec<float> b) {
  const Vec<float> half(0.5F), estimate = hn::ApproximateReciprocalSqrt(b.raw);
  const Vec<float> error = NegMulAdd(b * estimate, half * estimate, half);
  return a * Select(IsNan(error), estimate, MulAdd(estimate, error, estimate));
}
#endif

template <class T>
HWY_INLINE Vec<T> LoadVec(const std::byte* from) {
  return hn::LoadU(typename Vec<T>::Tag(), reinterpret_cast<const T*>(from));
}

template <class T>
HWY_INLINE void StoreVec(Vec<T> lanes, std::byte* to) {
  hn::StoreU(lanes.raw, typename Vec<T>::Tag(), reinterpret_cast<T*>(to));
}

}  // namespace opsnn::cpu::OPSNN_ISA
