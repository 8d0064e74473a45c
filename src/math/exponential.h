// Exponentials and logarithms beside those of elementary.h. Templates only: compiled per
// instruction set.
#pragma once

#include "math/fitted.h"

namespace opsnn {

// 2^n (1 + fraction), where n is whole and the second factor lies from sqrt(1/2) to sqrt(2).
template <class V>
struct Binade {
  V n;
  V fraction;
};

// x - n ln(2), for a whole n.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LessLogsOfTwo(V x, V n) {
  const V rough = NegMulAdd(n, ByPrecision<V>(kRoughLn2, 0x1.62e42ffp-1), x);
  return MulAdd(n, ByPrecision<V>(kLn2Excess, 0x1.718432a1b0e26p-35), rough);
}

// (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V BendOfExp(V r) {
  return Fitted(
      r, {0.49999994F, 0.16666521F, 0.04166828F, 0.0083686905F, 0.0013819513F},
      {0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333326136, 0.001388888888888375,
       0.00019841269874815834, 2.480158732554432e-05, 2.7557255406285044e-06,
       2.7557273647451087e-07, 2.5105214474751413e-08, 2.0914685161418067e-09});
}

// e^(x + tiny), where the second term is what rounding took from the first.
template <class V, class... Tiny>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline Binade<V> BinadeOfExp(V x, Tiny... tiny) {
  const V rounder(Encoding<V>::kRounder), n = MulAdd(x, V(1.4426950408889634), rounder) - rounder;
  const V r = (LessLogsOfTwo(x, n) + ... + tiny);
  return {n, MulAdd(BendOfExp(r), r * r, r)};
}

// 2^(n - kLess), for an exponent that the lanes can hold.
template <int kLess = 0, class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V PowerOfTwo(V n) {
  using Lanes = Encoding<V>;
  const V biased = n + V(Lanes::kRounder + Lanes::kBias - kLess);
  return BitCast<V>(ShiftLeft<Lanes::kFractionBits>(WordsOf(biased)));
}

// x * 2^n for an n of up to twice that, so that a subnormal result is rounded once.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V TimesFarPowerOfTwo(V x, V n) {
  if constexpr (kHasFloatLanes<V>) {
    return TimesPowerOfTwo(x, n);
  } else {
    const V rounder(Encoding<V>::kRounder), half = MulAdd(n, V(0.5), rounder) - rounder;
    return x * PowerOfTwo(half) * PowerOfTwo(n - half);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Expm1(V x) {
  if constexpr (kIsFitted<V>) {
    const auto [n, fraction] = BinadeOfExp(AtMost(AtLeast(x, V(-40)), ByPrecision<V>(89, 710)));
    const V half = PowerOfTwo<1>(n);  // The whole may overflow where the result does not.
    return Select(Abs(x) < V(0x1p-54), x, V(2) * MulAdd(half, fraction, half - V(0.5)));
  } else {
    return ByCLibrary<25>([](auto lane) { return std::expm1(lane); }, x);
  }
}

// 1 + e^x, to divide by. It turns infinite a little early, where its reciprocal is subnormal.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V OnePlusExp(V x) {
  if constexpr (kIsFitted<V>) {
    using Lanes = Encoding<V>;
    const V bounded = AtMost(AtLeast(x, V(-40)), ByPrecision<V>(89, 710));
    const V rounder(Lanes::kRounder + Lanes::kBias);
    const V biased = MulAdd(bounded, V(1.4426950408889634), rounder);
    const V r = LessLogsOfTwo(bounded, biased - rounder);
    const V near_one = MulAdd(MulAdd(BendOfExp(r), r, V(1)), r, V(1));
    return MulAdd(near_one, BitCast<V>(ShiftLeft<Lanes::kFractionBits>(WordsOf(biased))), V(1));
  } else {
    return V(1) + Exp(x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Exp2(V x) {
  if constexpr (kIsFitted<V>) {
    const V bounded = AtMost(AtLeast(x, ByPrecision<V>(-151, -1076)), ByPrecision<V>(129, 1025));
    const V rounder(Encoding<V>::kRounder), n = bounded + rounder - rounder, r = bounded - n;
    const V slope = Fitted(
        r, {0.6931472F, 0.24022648F, 0.055503596F, 0.009618499F, 0.001339097F, 0.0001532931F},
        {0.6931471805599453, 0.24022650695910097, 0.0555041086648216, 0.009618129107606888,
         0.0013333558146416936, 0.0001540353044173605, 1.525273382983612e-05, 1.321544258792169e-06,
         1.0178062445845774e-07, 7.072585949269223e-09, 4.4549605981865186e-10});
    return TimesFarPowerOfTwo(MulAdd(slope, r, V(1)), n);
  } else {
    return ByCLibrary<20>([](auto lane) { return std::exp2(lane); }, x);
  }
}

// Of x * 2^shift, for an x that is positive, finite and not subnormal.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline Binade<V> BinadeOfNormal(V x, V shift) {
  using Lanes = Encoding<V>;
  const auto root_half = WordsOf(V(0.7071067811865476));
  const auto bits = WordsOf(x) + (WordsOf(V(1)) - root_half);
  const auto exponent = ShiftRight<Lanes::kFractionBits>(bits);
  return {BitCast<V>(exponent | WordsOf(V(Lanes::kRounder))) -
              (V(Lanes::kRounder + Lanes::kBias) - shift),
          BitCast<V>(bits - ShiftLeft<Lanes::kFractionBits>(exponent) + root_half) - V(1)};
}

// ln(1 + f) - f, for the fraction of a Binade.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V BendOfLog(V f) {
  if constexpr (kHasFloatLanes<V>) {
    return f * f *
           Polynomial(f, -0.5F, 0.3333333F, -0.2500082F, 0.20001239F, -0.166234F, 0.14201671F,
                      -0.13159855F, 0.1276157F, -0.07634764F);
  } else {
    // The logarithm is 2 atanh(s), and 2 s is f - s f.
    constexpr double kTerms[] = {0.666666666666667,   0.3999999999989931, 0.2857142862606338,
                                 0.22222211120449298, 0.1818289017031397, 0.15331686868638428,
                                 0.14616878919029822};
    const V s = f / (f + V(2)), square = s * s;
    return s * MulAdd(square, Horner(square, kTerms, std::make_index_sequence<6>()), -f);
  }
}

// ln(x * 2^shift), for an x that is positive, finite and not subnormal.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LogOfShifted(V x, V shift = V(0)) {
  if constexpr (kIsFitted<V>) {
    const auto [n, f] = BinadeOfNormal(x, shift);
    const V small = NegMulAdd(n, ByPrecision<V>(kLn2Excess, 0x1.718432a1b0e26p-35), BendOfLog(f));
    return MulAdd(n, ByPrecision<V>(kRoughLn2, 0x1.62e42ffp-1), f + small);
  } else {
    return MulAdd(shift, V(0.6931471805599453), Log(x));
  }
}

// ln(1 + x), for a finite x of at least 0, or NaN. The second term is what rounding took.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LogOfOnePlus(V x) {
  const V sum = V(1) + x;
  return LogOfShifted(sum) + (x - (sum - V(1))) / sum;
}

// The same for an x of at most 1. In fp32, so short a range needs no reduction.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log1pOfFraction(V x) {
  if constexpr (kHasFloatLanes<V>) {
    const V rest = Polynomial(x, -0.4999993F, 0.33330476F, -0.24958248F, 0.1969376F, -0.1535091F,
                              0.10673291F, -0.057595447F, 0.020169048F, -0.0033108105F);
    return MulAdd(x * x, rest, x);
  } else {
    return LogOfOnePlus(x);
  }
}

// The logarithm of any x, in a base for which those of 2 and of e each come as a sum of two parts.
// The first part of that of 2 has exact multiples.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LogInBase(V x, V of_two, V rest_of_two, V of_e,
                                                            V rest_of_e) {
  const auto subnormal = x < ByPrecision<V>(0x1p-126, 0x1p-1022);
  const auto [n, f] =
      BinadeOfNormal(Select(subnormal, x * V(0x1p52), x), Select(subnormal, V(-52), V(0)));
  const V small = MulAdd(BendOfLog(f), of_e, MulAdd(f, rest_of_e, n * rest_of_two));
  const V log = MulAdd(n, of_two, MulAdd(f, of_e, small));
  const V below = Select(x == V(0), V(-kInfinity), V(__builtin_nanf("")));
  return Select(V(0) < x, Select(x < V(kInfinity), log, x), below);
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log2(V x) {
  if constexpr (kIsFitted<V>) {
    return LogInBase(x, V(1), V(0), V(1.4426950408889634),
                     ByPrecision<V>(1.925963e-08, 0x1.777d0ffda0d24p-56));
  } else {
    return ByCLibrary<28>([](auto lane) { return std::log2(lane); }, x);
  }
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V Log10(V x) {
  if constexpr (kIsFitted<V>) {
    return LogInBase(x, ByPrecision<V>(0x1.344p-2, 0x1.34413509f8p-2),
                     ByPrecision<V>(4.605039e-06, -0x1.80433b83b532ap-44), V(0x1.bcb7b1526e50ep-2),
                     ByPrecision<V>(-1.010305e-08, 0x1.95355baaafad3p-57));
  } else {
    return ByCLibrary<28>([](auto lane) { return std::log10(lane); }, x);
  }
}

}  // namespace opsnn
