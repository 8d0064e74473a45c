// Two values of V as one, so that a formula does each of its operations on both in turn. A long
// formula is a chain of dependent operations, and the processor cannot look far enough ahead to
// overlap those of several vectors by itself. Include inside the target region only.
#pragma once

#include "backend/cpu/isa/vec.h"

namespace opsnn::cpu::OPSNN_ISA {

template <class M>
struct TwoMasks {
  M first, second;
};

template <class V>
struct Two {
  using Lane = typename V::Lane;
  using Bits = Two<typename V::Bits>;

  Two() = default;
  HWY_INLINE Two(V a, V b) : first(a), second(b) {}
  // GCC would copy a const aggregate through the stack, in pieces that stall the loads after them.
  HWY_INLINE Two(const Two& other) : first(other.first), second(other.second) {}
  HWY_INLINE Two& operator=(const Two& other) = default;
  HWY_INLINE explicit Two(Lane lane) : first(lane), second(lane) {}

  template <class M>
  static HWY_INLINE bool Any(TwoMasks<M> mask) {
    return V::Any(mask.first) || V::Any(mask.second);
  }

  V first, second;
};

template <class M>
HWY_INLINE TwoMasks<M> Both(M first, M second) {
  return {first, second};
}

// clang-format off
template <class V> HWY_INLINE Two<V> operator+(Two<V> a, Two<V> b) { return {a.first + b.first, a.second + b.second}; }
template <class V> HWY_INLINE Two<V> operator-(Two<V> a, Two<V> b) { return {a.first - b.first, a.second - b.second}; }
template <class V> HWY_INLINE Two<V> operator*(Two<V> a, Two<V> b) { return {a.first * b.first, a.second * b.second}; }
template <class V> HWY_INLINE Two<V> operator/(Two<V> a, Two<V> b) { return {a.first / b.first, a.second / b.second}; }
template <class V> HWY_INLINE Two<V> operator&(Two<V> a, Two<V> b) { return {a.first & b.first, a.second & b.second}; }
template <class V> HWY_INLINE Two<V> operator|(Two<V> a, Two<V> b) { return {a.first | b.first, a.second | b.second}; }
template <class V> HWY_INLINE Two<V> operator-(Two<V> a) { return {-a.first, -a.second}; }
template <class V> HWY_INLINE Two<V> Abs(Two<V> a) { return {Abs(a.first), Abs(a.second)}; }
template <class V> HWY_INLINE Two<V> Sqrt(Two<V> a) { return {Sqrt(a.first), Sqrt(a.second)}; }
template <class V> HWY_INLINE Two<V> AtMost(Two<V> a, Two<V> b) { return {AtMost(a.first, b.first), AtMost(a.second, b.second)}; }
template <class V> HWY_INLINE Two<V> AtLeast(Two<V> a, Two<V> b) { return {AtLeast(a.first, b.first), AtLeast(a.second, b.second)}; }
template <class V> HWY_INLINE Two<V> MulAdd(Two<V> a, Two<V> b, Two<V> c) { return {MulAdd(a.first, b.first, c.first), MulAdd(a.second, b.second, c.second)}; }
template <class V> HWY_INLINE Two<V> NegMulAdd(Two<V> a, Two<V> b, Two<V> c) { return {NegMulAdd(a.first, b.first, c.first), NegMulAdd(a.second, b.second, c.second)}; }

template <class V> HWY_INLINE auto operator<(Two<V> a, Two<V> b) { return Both(a.first < b.first, a.second < b.second); }
template <class V> HWY_INLINE auto operator==(Two<V> a, Two<V> b) { return Both(a.first == b.first, a.second == b.second); }
template <class V> HWY_INLINE auto IsNan(Two<V> a) { return Both(IsNan(a.first), IsNan(a.second)); }
template <class M, class V> HWY_INLINE Two<V> Select(TwoMasks<M> mask, Two<V> yes, Two<V> no) { return {Select(mask.first, yes.first, no.first), Select(mask.second, yes.second, no.second)}; }

template <int kBits, class V> HWY_INLINE Two<V> ShiftLeft(Two<V> a) { return {ShiftLeft<kBits>(a.first), ShiftLeft<kBits>(a.second)}; }
template <int kBits, class V> HWY_INLINE Two<V> ShiftRight(Two<V> a) { return {ShiftRight<kBits>(a.first), ShiftRight<kBits>(a.second)}; }
template <class To, class V> HWY_INLINE To BitCast(Two<V> a) { return {BitCast<decltype(To::first)>(a.first), BitCast<decltype(To::first)>(a.second)}; }
template <class F, class V, class... Same> HWY_INLINE Two<V> MapLanes(F f, Two<V> a, Same... b) { return {MapLanes(f, a.first, b.first...), MapLanes(f, a.second, b.second...)}; }
// clang-format on

}  // namespace opsnn::cpu::OPSNN_ISA
