// Elementary functions over any value type V. Templates only: compiled per instruction set.
//
// Lanes of fp32 use the polynomials below, which are minimax fits rounded to fp32 one coefficient
// at a time; docs/precision.md has their error bounds. Any other lane uses the C library.
#pragma once

#include <cmath>
#include <type_traits>

#include "math/functions.h"

namespace opsnn {

template <class V>
inline constexpr bool kHasFloatLanes = std::is_same_v<typename V::Lane, float>;

// Adding this to a smaller fp32 rounds it to a whole number, and leaves that in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr float kInfinity = __builtin_huge_valf();
inline constexpr float kLog2E = 1.44269504F;
// ln(2) is the first less the second. The first is so short that its multiples are exact.
inline constexpr float kRoughLn2 = 0.693359375F, kLn2Excess = 2.12194440e-4F;

// c0 + c1 x + c2 x^2 + ...
template <class V, class... Higher>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Polynomial(V x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return V(c0);
  } else {
    return MulAdd(Polynomial(x, higher...), x, V(c0));
  }
}

// x * 2^n for a whole n from -252 to 252, in two steps so that a subnormal is rounded once.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V TimesPowerOfTwo(V x, V n) {
  using U = typename V::Bits;
  const U biased = BitCast<U>(n + V(kRounder + 254));
  const U half = ShiftRight<1>(biased);
  return x * BitCast<V>(ShiftLeft<23>(half)) * BitCast<V>(ShiftLeft<23>(biased - half));
}

// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ExpRemainder(V r) {
  return Polynomial(r, 0.49999994F, 0.16666521F, 0.04166828F, 0.0083686905F, 0.0013819513F);
}

// For an x of at most 89, or NaN: what a softmax needs, one instruction sooner than Exp.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ExpOfBounded(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V n = MulAdd(x, V(kLog2E), V(kRounder)) - V(kRounder);
    const V r = MulAdd(n, V(kLn2Excess), NegMulAdd(n, V(kRoughLn2), x));
    const V near_one = MulAdd(MulAdd(ExpRemainder(r), r, V(1)), r, V(1));
    return Select(x < V(-104), V(0), TimesPowerOfTwo(near_one, n));
  } else {
    return MapLanes(
        [](auto lane) {
          using std::exp;
          return exp(lane);
        },
        x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Exp(V x) {
  return ExpOfBounded(kHasFloatLanes<V> ? AtMost(x, V(89)) : x);
}

// addend + factor * e^x. Where x is tiny and the other two cancel, it keeps the digits of e^x - 1.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V AddScaledExp(V addend, V factor, V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V bounded = AtMost(AtLeast(x, V(-104)), V(89));
    const V n = MulAdd(bounded, V(kLog2E), V(kRounder)) - V(kRounder);
    const V r = MulAdd(n, V(kLn2Excess), NegMulAdd(n, V(kRoughLn2), bounded));
    const V scaled = TimesPowerOfTwo(Select(x < V(-104), V(0), factor), n);
    return MulAdd(scaled * r, MulAdd(ExpRemainder(r), r, V(1)), addend + scaled);
  } else {
    const V rest = MapLanes(
        [](auto lane) { return std::abs(lane) < 0.5 ? std::expm1(lane) : std::exp(lane); }, x);
    return MulAdd(factor, rest, Select(Abs(x) < V(0.5), addend + factor, addend));
  }
}

inline constexpr float kShiftBias = kRounder + 127;

// ln(x / 2^shift), for fp32 lanes that are positive, finite and not subnormal. The shift comes with
// kShiftBias added.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LogOfNormal(V x, V biased_shift) {
  // x = (1 + f) * 2^n, with 1 + f from sqrt(1/2) to sqrt(2).
  using U = typename V::Bits;
  const U root_half(0x3f3504f3);
  const U bits = BitCast<U>(x) + (U(0x3f800000) - root_half);
  const V n = BitCast<V>(ShiftRight<23>(bits) | BitCast<U>(V(kRounder))) - biased_shift;
  const V f = BitCast<V>((bits & U(0x007fffff)) + root_half) - V(1);
  const V rest = Polynomial(f, -0.5F, 0.3333333F, -0.2500082F, 0.20001239F, -0.166234F, 0.14201671F,
                            -0.13159855F, 0.1276157F, -0.07634764F);
  return MulAdd(n, V(kRoughLn2), f + MulAdd(f * f, rest, n * V(-kLn2Excess)));
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const auto subnormal = x < V(0x1p-126F);
    const V log = LogOfNormal(Select(subnormal, x * V(0x1p23F), x),
                              Select(subnormal, V(kShiftBias + 23), V(kShiftBias)));
    const V below = Select(x == V(0), V(-kInfinity), V(__builtin_nanf("")));
    return Select(V(0) < x, Select(x < V(kInfinity), log, x), below);
  } else {
    return MapLanes(
        [](auto lane) {
          using std::log;
          return log(lane);
        },
        x);
  }
}

// The second term gives back what rounding 1 + x took.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log1p(V x) {
  const V sum = V(1) + x;
  const V lost = (x - (sum - V(1))) / sum;
  return Log(sum) + Select(IsNan(lost), V(0), lost);
}

// For a finite x of at least 0, or NaN: what a loss needs, without Log1p's special cases.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log1pOfNonNegative(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V sum = V(1) + x;
    return LogOfNormal(sum, V(kShiftBias)) + (x - (sum - V(1))) / sum;
  } else {
    return Log1p(x);
  }
}

// The sigmoid at one point. Both are accurate in both tails.
template <class V>
struct Logistic {
  V value;
  V slope;
};

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline Logistic<V> LogisticAt(V x) {
  const V small = ExpOfBounded(-Abs(x));
  const V upper = V(1) / (V(1) + small), lower = small * upper;
  return {Select(x < V(0), lower, upper), lower * upper};
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Sigmoid(V x) {
  const V small = ExpOfBounded(-Abs(x));
  return Select(x < V(0), small, V(1)) / (V(1) + small);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Tanh(V x) {
  if constexpr (kHasFloatLanes<V>) {
    using U = typename V::Bits;
    const V a = AtMost(Abs(x), V(10)), square = a * a;
    const V rest =
        Polynomial(square, -0.33333284F, 0.13331486F, -0.053743172F, 0.020649709F, -0.005716203F);
    const V magnitude = Select(a < V(0.625F), MulAdd(a * square, rest, a),
                               V(1) - V(2) / (ExpOfBounded(a + a) + V(1)));
    return BitCast<V>(BitCast<U>(magnitude) | (BitCast<U>(x) & U(0x80000000)));
  } else {
    return MapLanes(
        [](auto lane) {
          using std::tanh;
          return tanh(lane);
        },
        x);
  }
}

// sin(x), or cos(x) with kQuarters = 1. Arguments beyond 2^15 are rare, and go to `exactly`.
template <int kQuarters, class V, class Exactly>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ShiftedSine(V x, Exactly exactly) {
  if constexpr (kHasFloatLanes<V>) {
    using U = typename V::Bits;
    const V half_turns = MulAdd(x, V(0.318309886F), V(0.5F * kQuarters)) + V(kRounder);
    const V k = MulAdd(half_turns - V(kRounder), V(2), V(-kQuarters));
    // Pi / 2 in pieces so short that each product is exact, even without fused multiply-add.
    V r = NegMulAdd(k, V(0x1.fbp-12F), NegMulAdd(k, V(0x1.92p0F), x));
    r = NegMulAdd(k, V(0x1.0bp-34F), NegMulAdd(k, V(0x1.51p-22F), r));
    r = NegMulAdd(k, V(0x1.184698p-44F), r);
    const V square = r * r;
    const V rest = Polynomial(square, -0.1666666F, 0.0083330665F, -0.0001980944F, 2.6051405e-06F);
    const V sine = MulAdd(r * square, rest, r);
    // Adding to the sign bit flips it.
    V result = BitCast<V>(BitCast<U>(sine) + ShiftLeft<31>(BitCast<U>(half_turns)));
    if constexpr (kQuarters == 0) result = Select(x == V(0), x, result);
    const auto large = V(32768) < Abs(x);
    return AnyLane<V>(large) ? Select(large, MapLanes(exactly, x), result) : result;
  } else {
    return MapLanes(exactly, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Sin(V x) {
  return ShiftedSine<0>(x, [](auto lane) {
    using std::sin;
    return sin(lane);
  });
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Cos(V x) {
  return ShiftedSine<1>(x, [](auto lane) {
    using std::cos;
    return cos(lane);
  });
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Pow(V base, V exponent) {
  return MapLanes(
      [](auto a, auto b) {
        using std::pow;
        return pow(a, b);
      },
      base, exponent);
}

}  // namespace opsnn
