// Hyperbolic functions and their inverses, fitted as in elementary.h, which has the tangent.
// Templates only: compiled per instruction set.
#pragma once

#include "math/exponential.h"
#include "math/trigonometry.h"

namespace opsnn {

// e^a / 2, for fp32 lanes of at least 0. It is finite a little further than e^a.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V HalfOfExp(V a) {
  const SplitExp<V> e = SplitExpOf(AtMost(a, V(90)));
  return MulAdd(e.fraction, V(4), V(4)) * PowerOfTwo<3>(e.n);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Sinh(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V a = Abs(x), half = HalfOfExp(a);
    const V near = OddSeries(a, 0.16666716F, 0.008330274F, 0.00020372833F);
    return CopySign(Select(a < V(1), near, half - V(0.25F) / half), x);
  } else {
    return ByCLibrary<30>([](auto lane) { return std::sinh(lane); }, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Cosh(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V half = HalfOfExp(Abs(x));
    return half + V(0.25F) / half;
  } else {
    return ByCLibrary<25>([](auto lane) { return std::cosh(lane); }, x);
  }
}

// From here on, 1 counts for nothing beside an fp32, whose square is still finite.
inline constexpr float kFarFromOne = 0x1p32F;

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Asinh(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V a = Abs(x);
    const V near = OddSeries(a, -0.1666658F, 0.07496879F, -0.044258967F, 0.02814171F, -0.015326399F,
                             0.0046738223F);
    // ln(a + sqrt(a^2 + 1)), from half of the sum, which cannot overflow.
    const V root = Select(a < V(kFarFromOne), Sqrt(MulAdd(a, a, V(1))), a);
    const V far = LogOfNormal(MulAdd(a, V(0.5F), root * V(0.5F)), V(kShiftBias - 1));
    return CopySign(Select(a < V(0.75F), near, Select(a < V(kInfinity), far, a)), x);
  } else {
    return ByCLibrary<45>([](auto lane) { return std::asinh(lane); }, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Acosh(V x) {
  if constexpr (kHasFloatLanes<V>) {
    // ln(1 + u). Below 1 the root is NaN, and reaches the result through what the sum has lost.
    const V bounded = AtMost(x, V(kFarFromOne)), t = bounded - V(1);
    const V u = t + Sqrt(t * (Abs(bounded) + V(1))), sum = V(1) + u;
    const auto far = V(kFarFromOne) < x;
    const V log = LogOfNormal(Select(far, x, sum), Select(far, V(kShiftBias - 1), V(kShiftBias)));
    return Select(x == V(kInfinity), x, log + (u - (sum - V(1))) / sum);
  } else {
    return ByCLibrary<35>([](auto lane) { return std::acosh(lane); }, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Atanh(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V a = Abs(x), outside = Select(a == V(1), V(kInfinity), V(__builtin_nanf("")));
    const V twice = Log1pOfNonNegative((a + a) / (V(1) - a));
    return CopySign(Select(a < V(1), twice * V(0.5F), outside), x);
  } else {
    return ByCLibrary<35>([](auto lane) { return std::atanh(lane); }, x);
  }
}

}  // namespace opsnn
