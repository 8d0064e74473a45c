// Exponentials and logarithms beside those of elementary.h, fitted in the same way. Templates only:
// compiled per instruction set.
#pragma once

#include "math/c_library.h"
#include "math/elementary.h"

namespace opsnn {

// e^x as 2^n (1 + fraction), in fp32 lanes.
template <class V>
struct SplitExp {
  V n;
  V fraction;
};

// Of x + tiny, where the second term is what rounding took from the first.
template <class V, class... Tiny>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline SplitExp<V> SplitExpOf(V x, Tiny... tiny) {
  const V n = MulAdd(x, V(kLog2E), V(kRounder)) - V(kRounder);
  const V r = (MulAdd(n, V(kLn2Excess), NegMulAdd(n, V(kRoughLn2), x)) + ... + tiny);
  return {n, MulAdd(ExpRemainder(r), r * r, r)};
}

// 2^(n - kLess), which must be a normal number.
template <int kLess, class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V PowerOfTwo(V n) {
  return BitCast<V>(ShiftLeft<23>(BitCast<typename V::Bits>(n + V(kShiftBias - kLess))));
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ExpMinusOne(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const SplitExp<V> e = SplitExpOf(AtMost(AtLeast(x, V(-20)), V(89)));
    const V half = PowerOfTwo<1>(e.n);  // The whole may overflow where the result does not.
    return Select(Abs(x) < V(0x1p-25F), x, V(2) * MulAdd(half, e.fraction, half - V(0.5F)));
  } else {
    return ByCLibrary<25>([](auto lane) { return std::expm1(lane); }, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Exp2(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V bounded = AtMost(AtLeast(x, V(-151)), V(129));
    const V n = bounded + V(kRounder) - V(kRounder);
    return TimesPowerOfTwo(Polynomial(bounded - n, 1.0F, 0.6931472F, 0.24022648F, 0.055503596F,
                                      0.009618499F, 0.001339097F, 0.0001532931F),
                           n);
  } else {
    return ByCLibrary<20>([](auto lane) { return std::exp2(lane); }, x);
  }
}

// A positive fp32 as 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
template <class V>
struct SplitNumber {
  V n;
  V f;
};

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline SplitNumber<V> SplitNumberOf(V x) {
  using U = typename V::Bits;
  const auto subnormal = x < V(0x1p-126F);
  const U root_half(0x3f3504f3);
  const U bits = BitCast<U>(Select(subnormal, x * V(0x1p23F), x)) + (U(0x3f800000) - root_half);
  const V bias = Select(subnormal, V(kShiftBias + 23), V(kShiftBias));
  return {BitCast<V>(ShiftRight<23>(bits) | BitCast<U>(V(kRounder))) - bias,
          BitCast<V>((bits & U(0x007fffff)) + root_half) - V(1)};
}

// `log` where x is positive and finite, and elsewhere what a logarithm is in every base.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V WithEndsOfLog(V x, V log) {
  const V below = Select(x == V(0), V(-kInfinity), V(__builtin_nanf("")));
  return Select(V(0) < x, Select(x < V(kInfinity), log, x), below);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log2(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const auto [n, f] = SplitNumberOf(x);
    const V rest = Polynomial(f, -1.7978119e-08F, -0.72134733F, 0.4809106F, -0.36070448F,
                              0.2879182F, -0.23893203F, 0.21568635F, -0.20733331F, 0.12598166F);
    return WithEndsOfLog(x, n + MulAdd(f, V(kLog2E), f * rest));
  } else {
    return ByCLibrary<25>([](auto lane) { return std::log2(lane); }, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log10(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const auto [n, f] = SplitNumberOf(x);
    const V rest =
        Polynomial(f, -1.0121159e-08F, -0.21714719F, 0.1447648F, -0.10858089F, 0.08686768F,
                   -0.072122365F, 0.061579876F, -0.057590067F, 0.056151304F, -0.033041637F);
    // The logarithm of 2 comes in two parts, of which the first has exact multiples.
    const V small = MulAdd(f, V(0.4342945F), MulAdd(f, rest, n * V(4.605039e-06F)));
    return WithEndsOfLog(x, MulAdd(n, V(0x1.344p-2F), small));
  } else {
    return ByCLibrary<28>([](auto lane) { return std::log10(lane); }, x);
  }
}

// ln(1 + x) for an x from 0 to 1, or NaN. So short a range needs no reduction.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log1pOfFraction(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V rest = Polynomial(x, -0.4999993F, 0.33330476F, -0.24958248F, 0.1969376F, -0.1535091F,
                              0.10673291F, -0.057595447F, 0.020169048F, -0.0033108105F);
    return MulAdd(x * x, rest, x);
  } else {
    return ByCLibrary<19>([](auto lane) { return std::log1p(lane); }, x);
  }
}

}  // namespace opsnn
