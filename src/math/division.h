// Whole quotients and exact remainders, of floats and of integers, over any value type V.
// Templates only: compiled per instruction set.
#pragma once

#include "math/elementary.h"
#include "math/fused_multiply_add.h"
#include "math/rounding.h"

namespace opsnn {

template <class V>
struct Division {
  V quotient;
  V remainder;
};

// Of floats that are not negative. The remainder is exact, and NaN where C's fmod gives that.
//
// A rounded quotient that is short enough is the whole one or 1 more, and then a - q * b is itself
// a float. Longer quotients are rare, and go to the C library.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline Division<V> DivideMagnitudes(V a, V b) {
  V quotient = Trunc(a / b), rest;
  if constexpr (kMulAddIsFused) {
    rest = NegMulAdd(quotient, b, a);
  } else {
    // Each half of b has an exact product with the quotient.
    const V spread = b * V(kHasFloatLanes<V> ? 0x1p12 + 1 : 0x1p27 + 1);
    const V upper = spread - (spread - b);
    rest = (a - quotient * upper) - quotient * (b - upper);
  }
  const V longest(kHasFloatLanes<V> && !kMulAddIsFused ? 0x1p10 : 0x1p23);
  const auto is_hard = IsNan(Select(longest < quotient, V(__builtin_nanf("")), rest));
  quotient = Select(rest < V(0), quotient - V(1), quotient);
  rest = Select(rest < V(0), rest + b, rest);
  if constexpr (std::is_floating_point_v<typename V::Lane>) {
    if (AnyLane<V>(is_hard)) [[unlikely]] {
      rest = MapLanes([](auto x, auto y) { return std::fmod(x, y); }, a, b);
      quotient = Select(is_hard, Round((a - rest) / b), quotient);
    }
  }
  return {quotient, rest};
}

// As C's fmod and %: it has the sign of x.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V TruncatedRemainder(V x, V y) {
  if constexpr (std::is_integral_v<typename V::Lane>) {
    return x - TruncatedQuotient(x, y) * y;
  } else {
    return CopySign(DivideMagnitudes(Abs(x), Abs(y)).remainder, x);
  }
}

// `crossed` where a remainder and its divisor have opposite signs, and otherwise `kept`.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V SelectIfOpposed(V rest, V y, V crossed, V kept) {
  if constexpr (std::is_integral_v<typename V::Lane>) {
    return Select(rest == V(0), kept, Select((rest ^ y) < V(0), crossed, kept));
  } else {
    return Select(rest * CopySign(V(1), y) < V(0), crossed, kept);
  }
}

// As Python's %: unless it is 0, it has the sign of y.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V FlooredRemainder(V x, V y) {
  const V rest = TruncatedRemainder(x, y);
  return SelectIfOpposed(rest, y, rest + y, rest);
}

// As Python's //: the floor of the exact quotient, and not of the rounded one.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V FlooredQuotient(V x, V y) {
  if constexpr (std::is_integral_v<typename V::Lane>) {
    const V quotient = TruncatedQuotient(x, y);
    return SelectIfOpposed(x - quotient * y, y, quotient - V(1), quotient);
  } else {
    const V sign = CopySign(V(1), x) * CopySign(V(1), y);
    const Division<V> whole = DivideMagnitudes(Abs(x), Abs(y));
    const V away = Select(sign * whole.remainder < V(0), whole.quotient + V(1), whole.quotient);
    return sign * Select(y == V(0), Abs(x) * V(kInfinity), away);
  }
}

}  // namespace opsnn
