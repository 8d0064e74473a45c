// The tangent, sinc and the inverse functions. Templates only: compiled per instruction set.
#pragma once

#include "math/rounding.h"

namespace opsnn {

inline constexpr double kHalfTurn = 3.141592653589793;

// x - k pi / 2, for a whole k of up to 2^15. The first pieces of pi are so short that their
// products are exact, unless multiply-add makes that needless.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LessQuarterTurns(V x, V k) {
  if constexpr (kHasFloatLanes<V>) {
#ifdef OPSNN_NO_FUSED_MULTIPLY_ADD
    V r = NegMulAdd(k, V(0x1.fbp-12F), NegMulAdd(k, V(0x1.92p0F), x));
    r = NegMulAdd(k, V(0x1.0bp-34F), NegMulAdd(k, V(0x1.51p-22F), r));
    return NegMulAdd(k, V(0x1.184698p-44F), r);
#else
    const V r = MulAdd(k, V(0x1.777a5cp-25F), NegMulAdd(k, V(0x1.921fb6p0F), x));
    return MulAdd(k, V(0x1.ee59dap-50F), r);
#endif
  } else {
    const V r = NegMulAdd(k, V(0x1.68c234c4cp-39), NegMulAdd(k, V(0x1.921fb5444p0), x));
    return NegMulAdd(k, V(0x1.98a2e03707345p-77), r);
  }
}

// Arguments beyond 2^15 are rare, and go to the C library.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Tan(V x) {
  const auto exactly = [](auto lane) { return std::tan(lane); };
  if constexpr (kIsFitted<V>) {
    const V rounder(Encoding<V>::kRounder), quarters = MulAdd(x, V(2 / kHalfTurn), rounder);
    const V near =
        FittedOdd(LessQuarterTurns(x, quarters - rounder),
                  {0.3333314F, 0.1333922F, 0.05337625F, 0.024556175F, 0.0029159565F, 0.009507214F},
                  {0.3333333333333333, 0.13333333333333, 0.05396825396865706, 0.021869488517003433,
                   0.008863236005122508, 0.003592120958031404, 0.0014559029392749935,
                   0.000589574402205428, 0.00024123138382144209, 8.99704365502508e-05,
                   5.56181902868737e-05, -1.1056338713721442e-05, 3.655544677872428e-05,
                   -1.8336553268826033e-05, 8.488454265319123e-06});
    const V parity =
        BitCast<V>(ShiftLeft<Encoding<V>::kSignBit>(WordsOf(quarters)) | WordsOf(V(1)));
    const V result = Select(parity < V(0), V(-1) / near, Select(x == V(0), x, near));
    const auto large = V(32768) < Abs(x);
    return AnyLane<V>(large) ? Select(large, MapLanes(exactly, x), result) : result;
  } else {
    return ByCLibrary<25>(exactly, x);
  }
}

// sin(pi x) / (pi x). Whole half turns are taken from x before anything is rounded.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Sinc(V x) {
  const V n = Round(x), turns = n * V(0.5);
  const V sine_over_pi =
      FittedOdd(x - n, {-1.6449333F, 0.8117159F, -0.19044387F, 0.024717597F},
                {-1.6449340668482264, 0.8117424252833519, -0.19075182412194128,
                 0.026147847813078808, -0.0023460809634923995, 0.00014842817816693618,
                 -6.972960555564221e-06, 2.459180384815939e-07});
  return Select(x == V(0), V(1), Select(Round(turns) == turns, sine_over_pi, -sine_over_pi) / x);
}

// For an a below 1/2, asin(a). From there on, acos(a) / 2, which is asin(sqrt((1 - a) / 2)).
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V FoldedAsin(V a) {
  const auto small = a < V(0.5);
  const V square = Select(small, a * a, NegMulAdd(a, V(0.5), V(0.5)));
  const V s = Select(small, a, Sqrt(square));
  const V rest =
      Fitted(square, {0.16666752F, 0.074953094F, 0.04546915F, 0.024184778F, 0.042158306F},
             {0.16666666666666669, 0.07499999999998433, 0.04464285714635543, 0.030381944138531247,
              0.02237217294214989, 0.017352392720869973, 0.013971212973552933, 0.011479177415184906,
              0.01032281435018578, 0.005457506718640358, 0.01740087944269402, -0.014851887071247204,
              0.028757851367421566});
  return MulAdd(s * square, rest, s);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Asin(V x) {
  const V angle = FoldedAsin(Abs(x));
  return CopySign(Select(Abs(x) < V(0.5), angle, NegMulAdd(V(2), angle, V(kHalfTurn / 2))), x);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Acos(V x) {
  const V angle = CopySign(FoldedAsin(Abs(x)), x);
  return Select(Abs(x) < V(0.5), V(kHalfTurn / 2) - angle,
                MulAdd(V(2), angle, Select(x < V(0), V(kHalfTurn), V(0))));
}

// For an x from 0 to 1.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V AtanOfFraction(V x) {
  return FittedOdd(x,
                   {-0.33333153F, 0.19993769F, -0.14211024F, 0.10665892F, -0.07551989F, 0.04320933F,
                    -0.01636643F, 0.0029203282F},
                   {-0.3333333333333333,     0.1999999999999753,     -0.14285714285384132,
                    0.11111111093490827,     -0.09090908590891934,   0.07692298971033217,
                    -0.06666564699289104,    0.05881506877793656,    -0.052579733342841106,
                    0.04737749579527779,     -0.04260356632601652,   0.03749486812535247,
                    -0.031277189066996385,   0.023696731580048622,   -0.015535152475414177,
                    0.008368931178450162,    -0.0034958859739163094, 0.0010496035084968515,
                    -0.00019996189377901382, 1.806195461861215e-05});
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Atan(V x) {
  const V a = Abs(x);
  const auto steep = V(1) < a;
  const V angle = AtanOfFraction(Select(steep, V(1) / a, a));
  return CopySign(Select(steep, V(kHalfTurn / 2) - angle, angle), x);
}

// The angle of the point (x, y), with the C library's results for zeros and infinities.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Atan2(V y, V x) {
  const V rise = Abs(y), run = Abs(x);
  const auto steep = run < rise;
  const V ratio = Select(steep, run, rise) / Select(steep, rise, run);
  V angle = AtanOfFraction(Select(rise == run, Select(run == V(0), V(0), V(1)), ratio));
  angle = Select(steep, V(kHalfTurn / 2) - angle, angle);
  return CopySign(Select(CopySign(V(1), x) < V(0), V(kHalfTurn) - angle, angle), y);
}

}  // namespace opsnn
