// Signs and whole numbers over any value type V. Templates only: compiled per instruction set.
#pragma once

#include "math/fitted.h"

namespace opsnn {

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V CopySign(V magnitude, V sign) {
  if constexpr (kIsFitted<V>) {
    return BitCast<V>(WordsOf(Abs(magnitude)) | (WordsOf(sign) & WordsOf(V(-0.0))));
  } else {
    return ByCLibrary<0>([](auto a, auto b) { return std::copysign(a, b); }, magnitude, sign);
  }
}

enum class Toward { kNearestEven, kZero, kBelow, kAbove };

// A result of zero has the sign of x. A back end may overload this with one instruction.
template <Toward kWay, class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ToWhole(V x) {
  if constexpr (std::is_integral_v<typename V::Lane>) {
    return x;
  } else if constexpr (kWay == Toward::kAbove) {
    return -ToWhole<Toward::kBelow>(-x);
  } else if constexpr (kWay == Toward::kZero) {
    return CopySign(ToWhole<Toward::kBelow>(Abs(x)), x);
  } else {
    // From here on every value is whole, so a sum that gets there loses its fraction.
    const V whole = ByPrecision<V>(0x1p23, 0x1p52), a = Abs(x);
    const V nearest = CopySign(Select(a < whole, a + whole - whole, a), x);
    return kWay == Toward::kBelow ? Select(x < nearest, nearest - V(1), nearest) : nearest;
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Round(V x) {
  return ToWhole<Toward::kNearestEven>(x);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Trunc(V x) {
  return ToWhole<Toward::kZero>(x);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Floor(V x) {
  return ToWhole<Toward::kBelow>(x);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Ceil(V x) {
  return ToWhole<Toward::kAbove>(x);
}

}  // namespace opsnn
