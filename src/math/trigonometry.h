// The tangent, sinc and the inverse functions, fitted as in elementary.h. Templates only: compiled
// per instruction set.
#pragma once

#include "math/rounding.h"

namespace opsnn {

inline constexpr double kHalfTurn = 3.141592653589793;

// x + x^3 (c0 + c1 x^2 + ...)
template <class V, class... Coefficients>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V OddSeries(V x, Coefficients... c) {
  const V square = x * x;
  return MulAdd(x * square, Polynomial(square, c...), x);
}

// -x where the lowest bit of `rounded`, which has kRounder added, is set. Adding to the sign bit
// flips it.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V NegatedIfOdd(V x, V rounded) {
  using U = typename V::Bits;
  return BitCast<V>(BitCast<U>(x) + ShiftLeft<31>(BitCast<U>(rounded)));
}

// Arguments beyond 2^15 are rare, and go to the C library.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Tan(V x) {
  const auto exactly = [](auto lane) { return std::tan(lane); };
  if constexpr (kHasFloatLanes<V>) {
    const V quarters = MulAdd(x, V(2 / kHalfTurn), V(kRounder)), k = quarters - V(kRounder);
#ifdef OPSNN_NO_FUSED_MULTIPLY_ADD
    // Pi / 2 in pieces so short that each product is exact.
    V r = NegMulAdd(k, V(0x1.fbp-12F), NegMulAdd(k, V(0x1.92p0F), x));
    r = NegMulAdd(k, V(0x1.0bp-34F), NegMulAdd(k, V(0x1.51p-22F), r));
    r = NegMulAdd(k, V(0x1.184698p-44F), r);
#else
    V r = MulAdd(k, V(0x1.777a5cp-25F), NegMulAdd(k, V(0x1.921fb6p0F), x));
    r = MulAdd(k, V(0x1.ee59dap-50F), r);
#endif
    const V near = OddSeries(r, 0.3333314F, 0.1333922F, 0.05337625F, 0.024556175F, 0.0029159565F,
                             0.009507214F);
    const auto is_odd = NegatedIfOdd(V(1), quarters) < V(0), large = V(32768) < Abs(x);
    const V result = Select(is_odd, V(-1) / near, Select(x == V(0), x, near));
    return AnyLane<V>(large) ? Select(large, MapLanes(exactly, x), result) : result;
  } else {
    return ByCLibrary<25>(exactly, x);
  }
}

// sin(pi x) / (pi x). Whole half turns are taken from x before anything is rounded.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Sinc(V x) {
  const V n = Round(x), r = x - n, turns = n * V(0.5);
  V sine;  // Of pi r, over pi.
  if constexpr (kHasFloatLanes<V>) {
    sine = Polynomial(r * r, 1.0F, -1.6449333F, 0.8117159F, -0.19044387F, 0.024717597F) * r;
  } else {
    sine = Sin(V(kHalfTurn) * r) / V(kHalfTurn);
  }
  return Select(Abs(x) < V(0x1p-30), V(1), Select(Round(turns) == turns, sine, -sine) / x);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Asin(V x) {
  if constexpr (kHasFloatLanes<V>) {
    // asin(a) = pi / 2 - 2 asin(sqrt((1 - a) / 2))
    const V a = Abs(x);
    const auto small = a < V(0.5F);
    const V square = Select(small, a * a, NegMulAdd(a, V(0.5F), V(0.5F)));
    const V s = Select(small, a, Sqrt(square));
    const V rest =
        Polynomial(square, 0.16666752F, 0.074953094F, 0.04546915F, 0.024184778F, 0.042158306F);
    const V angle = MulAdd(s * square, rest, s);
    return CopySign(Select(small, angle, NegMulAdd(V(2), angle, V(kHalfTurn / 2))), x);
  } else {
    return ByCLibrary<18>([](auto lane) { return std::asin(lane); }, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Acos(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V a = Abs(x);
    const V angle =
        Sqrt(V(1) - a) * Polynomial(a, 1.5707964F, -0.21460307F, 0.08903547F, -0.05047482F,
                                    0.031680528F, -0.018173218F, 0.0074207596F, -0.0014684972F);
    return Select(x < V(0), V(kHalfTurn) - angle, angle);
  } else {
    return ByCLibrary<18>([](auto lane) { return std::acos(lane); }, x);
  }
}

// For fp32 lanes from 0 to 1.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V AtanOfFraction(V x) {
  return OddSeries(x, -0.33333153F, 0.19993769F, -0.14211024F, 0.10665892F, -0.07551989F,
                   0.04320933F, -0.01636643F, 0.0029203282F);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Atan(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V a = Abs(x);
    const auto steep = V(1) < a;
    const V angle = AtanOfFraction(Select(steep, V(1) / a, a));
    return CopySign(Select(steep, V(kHalfTurn / 2) - angle, angle), x);
  } else {
    return ByCLibrary<20>([](auto lane) { return std::atan(lane); }, x);
  }
}

// The angle of the point (x, y), with the C library's results for zeros and infinities.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Atan2(V y, V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V rise = Abs(y), run = Abs(x);
    const auto steep = run < rise;
    const V ratio = Select(steep, run, rise) / Select(steep, rise, run);
    V angle = AtanOfFraction(Select(rise == run, Select(run == V(0), V(0), V(1)), ratio));
    angle = Select(steep, V(kHalfTurn / 2) - angle, angle);
    return CopySign(Select(CopySign(V(1), x) < V(0), V(kHalfTurn) - angle, angle), y);
  } else {
    return ByCLibrary<21>([](auto a, auto b) { return std::atan2(a, b); }, y, x);
  }
}

}  // namespace opsnn
