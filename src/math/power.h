// Powers over any value type V. Templates only: compiled per instruction set.
#pragma once

#include "math/elementary.h"
#include "math/fused_multiply_add.h"
#include "math/rounding.h"

namespace opsnn {

// A number held as a sum, for more digits than one float has.
template <class V>
struct SplitSum {
  V high;
  V low;
};

// ln(x) to about 2^-30 of itself, for fp32 lanes that are positive, finite and not subnormal.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline SplitSum<V> LongLog(V x) {
  // x = m * 2^n, with m from sqrt(1/2) to sqrt(2).
  using U = typename V::Bits;
  const U root_half(0x3f3504f3);
  const U bits = BitCast<U>(x) + (U(0x3f800000) - root_half);
  const V n = BitCast<V>(ShiftRight<23>(bits) | BitCast<U>(V(kRounder))) - V(kShiftBias);
  const V m = BitCast<V>((bits & U(0x007fffff)) + root_half);
  // ln(m) = s + s^3 / 12 + s^5 / 80 + ..., where s = 2 (m - 1) / (m + 1).
  const V f = m - V(1), mean = MulAdd(f, V(0.5F), V(1)), inverse = V(1) / mean;
  const V mean_low = MulAdd(f, V(0.5F), V(1) - mean);
  const V s = f * inverse, square = s * s;
  const V s_low = NegMulAdd(s, mean_low, NegMulAdd(s, mean, f)) * inverse;
  const V series = Polynomial(square, 1.F / 12, 1.F / 80, 1.F / 448, 1.F / 2304, 1.F / 11264);
  const V high = MulAdd(n, V(kRoughLn2), s);
  const V lost = MulAdd(n, V(kRoughLn2), -high) + s;
  const V low = NegMulAdd(n, V(kLn2Excess), MulAdd(s_low, MulAdd(square, V(0.25F), V(1)), lost));
  return {high, MulAdd(s * square, series, low)};
}

// e^x for |x| < 87, within a fraction of an ulp before its one last rounding.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LongExp(SplitSum<V> x) {
  using U = typename V::Bits;
  const V biased = MulAdd(x.high + x.low, V(kLog2E), V(kRounder)), n = biased - V(kRounder);
  const V large = NegMulAdd(n, V(kRoughLn2), x.high), small = MulAdd(n, V(kLn2Excess), x.low);
  const V r = large + small, r_low = (large - r) + small;
  const V sum = V(1) + r, lost = MulAdd(r_low, sum, (V(1) - sum) + r);
  const V series =
      Polynomial(r, 0.5F, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040, 1.F / 40320);
  const V near_one = sum + MulAdd(r * r, series, lost);
  return BitCast<V>(BitCast<U>(near_one) + ShiftLeft<23>(BitCast<U>(biased)));
}

// Subnormal or infinite operands and results are rare, and go to the C library.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V PowerInFloat32(V x, V y) {
  const V nan(__builtin_nanf(""));
  const V magnitude = Select(x == V(0), V(1), Abs(x));
  const SplitSum<V> log = LongLog(magnitude);
  const V high = y * log.high, low = MulAdd(y, log.low, MulAdd(y, log.high, -high));
  V power = LongExp(SplitSum<V>{high, low});
  V probe = Select(Abs(high + low) < V(87), magnitude * V(0), nan);
  if (AnyLane<V>(x < V(0x1p-126F))) {
    const V of_zero = Select(V(0) < y, V(0), Select(y < V(0), V(kInfinity), V(1)));
    const V half = y * V(0.5F);
    power = Select(x == V(0), of_zero, power);
    power = Select(Trunc(y) == y, Select(Trunc(half) == half, power, CopySign(power, x)),
                   Select(x < V(0), nan, power));
    probe = Select(magnitude < V(0x1p-126F), nan, probe);
  }
  if (AnyLane<V>(IsNan(probe))) [[unlikely]] {
    power = Select(IsNan(probe), Pow(x, y), power);
  }
  return power;
}

// It wraps, and a negative power is cut toward zero.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V PowerInIntegers(V base, V exponent) {
  V power = Select(exponent < V(0), Select(Abs(base) == V(1), V(1), V(0)), V(1));
  V bits = Select(exponent < V(0), exponent & V(1), exponent);
  for (; AnyLane<V>(V(0) < bits); bits = ShiftRight<1>(bits), base = base * base) {
    power = power * Select((bits & V(1)) == V(0), V(1), base);
  }
  return power;
}

// As C's pow.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Power(V base, V exponent) {
  if constexpr (std::is_integral_v<typename V::Lane>) {
    return PowerInIntegers(base, exponent);
  } else if constexpr (kHasFloatLanes<V> && kMulAddIsFused) {
    return PowerInFloat32(base, exponent);
  } else {
    return Pow(base, exponent);
  }
}

#ifdef __CUDACC__
// A reference that crosses a call would need a stack in a GPU's slow memory.
template <class V>
__noinline__ OPSNN_HOST_DEVICE V PowerByValue(V base, V exponent) {
  return Power(base, exponent);
}

template <class V>
OPSNN_HOST_DEVICE void RaiseToPower(V& base, const V& exponent) {
  base = PowerByValue(base, exponent);
}
#else
// The same in place, compiled once for a formula whose other branches are short. It is static so
// that the linker shares no instruction set's copy.
template <class V>
[[gnu::noinline, gnu::flatten]] OPSNN_HOST_DEVICE static void RaiseToPower(V& base,
                                                                           const V& exponent) {
  base = Power(base, exponent);
}
#endif

}  // namespace opsnn
