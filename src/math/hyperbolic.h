// Hyperbolic functions and their inverses; elementary.h has the tangent. Templates only: compiled
// per instruction set.
#pragma once

#include "math/exponential.h"
#include "math/rounding.h"

namespace opsnn {

// e^a / 2, for an a of at least 0. It is finite a little further than e^a.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V HalfOfExp(V a) {
  if constexpr (kIsFitted<V>) {
    const auto [n, fraction] = BinadeOfExp(AtMost(a, ByPrecision<V>(90, 711)));
    return MulAdd(fraction, V(4), V(4)) * PowerOfTwo<3>(n);
  } else {
    return Exp(a) * V(0.5);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Sinh(V x) {
  const V a = Abs(x), half = HalfOfExp(a);
  const V near = FittedOdd(
      a, {0.16666716F, 0.008330274F, 0.00020372833F},
      {0.16666666666666666, 0.008333333333333299, 0.00019841269841324198, 2.7557319191381816e-06,
       2.5052117695907823e-08, 1.6057679623801638e-10, 7.746178593018827e-13});
  return CopySign(Select(a < V(1), near, half - V(0.25) / half), x);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Cosh(V x) {
  const V half = HalfOfExp(Abs(x));
  return half + V(0.25) / half;
}

// From here on, 1 counts for nothing beside the square, which fp32 still holds.
inline constexpr float kFarFromOne = 0x1p32F;

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Asinh(V x) {
  const V a = Abs(x);
  const V near = FittedOdd(
      a, {-0.1666658F, 0.07496879F, -0.044258967F, 0.02814171F, -0.015326399F, 0.0046738223F},
      {-0.1666666666666666, 0.07499999999995627, -0.04464285713701928, 0.03038194413543362,
       -0.02237215048113172, 0.017352619086756373, -0.013963230482710658, 0.011539400943644763,
       -0.00969335178671139, 0.008115230054878238, -0.006488886663797491, 0.004596543534483706,
       -0.0025844199736995256, 0.0009828505071775263, -0.00018376977422340194});
  // ln(a + sqrt(a^2 + 1)), from half of the sum, which cannot overflow.
  const V root = Select(a < V(kFarFromOne), Sqrt(MulAdd(a, a, V(1))), a);
  const V far = LogOfShifted(MulAdd(a, V(0.5), root * V(0.5)), V(1));
  return CopySign(Select(a < V(0.75), near, Select(a < V(kInfinity), far, a)), x);
}

// ln(1 + u). Below 1 the root is NaN, and reaches the result through what the sum has lost.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Acosh(V x) {
  const V bounded = AtMost(x, V(kFarFromOne)), t = bounded - V(1);
  const V u = t + Sqrt(t * (Abs(bounded) + V(1))), sum = V(1) + u;
  const auto far = V(kFarFromOne) < x;
  const V log = LogOfShifted(Select(far, x, sum), Select(far, V(1), V(0)));
  return Select(x == V(kInfinity), x, log + (u - (sum - V(1))) / sum);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Atanh(V x) {
  const V a = Abs(x), outside = Select(a == V(1), V(kInfinity), V(__builtin_nanf("")));
  return CopySign(Select(a < V(1), LogOfOnePlus((a + a) / (V(1) - a)) * V(0.5), outside), x);
}

}  // namespace opsnn
