// The mathematics of softmax, the norms and cross entropy, one pass over a row at a time; see
// engine/row_roles.h. Templates only: compiled per instruction set.
#pragma once

#include "engine/row_roles.h"
#include "math/elementary.h"

namespace opsnn::rows {

// Passes over NaN, which the exponentials then bring in.
struct Largest {
  static constexpr Role kRoles[] = {kX, kRowMax};
  template <class V>
  static void Apply(V x, V& top) {
    top = AtLeast(top, x);
  }
};

struct SumExp {
  static constexpr Role kRoles[] = {kRowValue, kX, kRowSum};
  static constexpr bool kSlow = true;
  template <class V>
  static void Apply(V top, V x, V& sum) {
    sum = sum + ExpOfBounded(x - top);
  }
};

// Leaves out the 1 of the largest element, beside which tiny terms would round away.
struct SumExpBelowTop {
  static constexpr Role kRoles[] = {kRowValue, kX, kRowSum};
  template <class V>
  static void Apply(V top, V x, V& sum) {
    sum = sum + Select(x < top, ExpOfBounded(x - top), V(0));
  }
};

struct SumAndKeepExp {
  static constexpr Role kRoles[] = {kRowValue, kX, kKeep, kRowSum};
  static constexpr bool kSlow = true;
  template <class V>
  static void Apply(V top, V x, V& exp, V& sum) {
    exp = ExpOfBounded(x - top);
    sum = sum + exp;
  }
};

template <Role kSource>
struct Scale {
  static constexpr Role kRoles[] = {kRowValue, kSource, kOut};
  template <class V>
  static void Apply(V scale, V x, V& out) {
    out = scale * x;
  }
};

struct ScaleExp {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kX, kOut};
  template <class V>
  static void Apply(V shift, V scale, V x, V& out) {
    out = scale * Exp(x - shift);
  }
};

struct SmoothedCrossEntropyGradient {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kX, kWeight, kOut};
  template <class V>
  static void Apply(V scale, V share, V log_prob, V weight, V& dx) {
    dx = MulAdd(scale, Exp(log_prob), share * weight);
  }
};

// 1 / sum is scale - shortfall. Where it is nearly 1, a label of 1 then cancels the scale exactly.
struct SoftCrossEntropyGradient {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kRowValue, kX, kY, kOut};
  template <class V>
  static void Apply(V top, V scale, V shortfall, V x, V label, V& dx) {
    const V exp = ExpOfBounded(x - top);
    dx = NegMulAdd(shortfall, exp, MulAdd(scale, exp, -label));
  }
};

struct LogSoftmaxGradient {
  static constexpr Role kRoles[] = {kRowValue, kX, kY, kOut};
  template <class V>
  static void Apply(V negated_sum, V y, V dy, V& dx) {
    dx = AddScaledExp(dy, negated_sum, y);
  }
};

// Takes the sum of exponentials less 1. Subtracting in two steps keeps a large `top` from
// swallowing the logarithm.
struct LogProbability {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kX, kOut};
  template <class V>
  static void Prepare(V& /*top*/, V& excess) {
    excess = Log1pOfNonNegative(excess);  // The -1 of a row that is all -inf ends as NaN.
  }
  template <class V>
  static void Apply(V top, V log_sum, V x, V& out) {
    out = (x - top) - log_sum;
  }
};

// The sums of y and of y (x - shift).
template <Role kFactor>
struct SumAndDot {
  static constexpr Role kRoles[] = {kRowValue, kX, kFactor, kRowSum, kRowSum};
  static constexpr RoleMask kScaled = MaskOf(kRowValue, kX);
  template <class V>
  static void Apply(V shift, V x, V y, V& sum, V& dot) {
    sum = sum + y;
    dot = MulAdd(y, x - shift, dot);
  }
};

// The sum of y (x - top), in which a y of 0 adds nothing even if x is -inf. It has no vector loop.
template <Role kShares>
struct MaskedDot {
  static constexpr Role kRoles[] = {kRowValue, kX, kShares, kRowSum};
  template <class V>
  static void Apply(V top, V x, V y, V& dot) {
    dot = dot + Weighted(y, x - top);
  }
};

struct Sum {
  static constexpr Role kRoles[] = {kY, kRowSum};
  template <class V>
  static void Apply(V y, V& sum) {
    sum = sum + y;
  }
};

struct Dot {
  static constexpr Role kRoles[] = {kX, kY, kRowSum};
  template <class V>
  static void Apply(V x, V y, V& dot) {
    dot = MulAdd(x, y, dot);
  }
};

struct SoftmaxGradient {
  static constexpr Role kRoles[] = {kRowValue, kX, kY, kOut};
  template <class V>
  static void Apply(V dot, V y, V dy, V& dx) {
    dx = y * (dy - dot);
  }
};

struct SumAndSquares {
  static constexpr Role kRoles[] = {kRowValue, kX, kRowSum, kRowSum};
  static constexpr RoleMask kScaled = MaskOf(kX);
  template <class V>
  static void Apply(V shift, V x, V& sum, V& squares) {
    const V distance = x - shift;
    sum = sum + distance;
    squares = MulAdd(distance, distance, squares);
  }
};

// `centre` is the mean, rounded. What the rounding lost is part of `offset`.
struct Normalize {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kRowValue, kX, kOut};
  template <class V>
  static void Apply(V centre, V scale, V offset, V x, V& out) {
    out = MulAdd(x - centre, scale, offset);
  }
};

struct NormalizeAndWeigh {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kRowValue, kX, kWeight, kBias, kOut};
  template <class V>
  static void Apply(V centre, V scale, V offset, V x, V weight, V bias, V& out) {
    Normalize::Apply(centre, scale, offset, x, out);
    out = MulAdd(out, weight, bias);
  }
};

struct Squares {
  static constexpr Role kRoles[] = {kX, kRowSum};
  static constexpr RoleMask kScaled = MaskOf(kX);
  template <class V>
  static void Apply(V x, V& squares) {
    squares = MulAdd(x, x, squares);
  }
};

struct ScaleAndWeigh {
  static constexpr Role kRoles[] = {kRowValue, kX, kWeight, kOut};
  template <class V>
  static void Apply(V rstd, V x, V weight, V& out) {
    out = x * rstd * weight;
  }
};

struct SquaresOfSum {
  static constexpr Role kRoles[] = {kX, kY, kRowSum};
  static constexpr RoleMask kScaled = MaskOf(kX, kY);
  template <class V>
  static void Apply(V a, V b, V& squares) {
    Squares::Apply(a + b, squares);
  }
};

struct AddScaleAndWeigh {
  static constexpr Role kRoles[] = {kRowValue, kX, kY, kWeight, kOut, kSecondOut};
  template <class V>
  static void Apply(V rstd, V a, V b, V weight, V& out, V& sum) {
    sum = a + b;
    ScaleAndWeigh::Apply(rstd, sum, weight, out);
  }
};

// Every norm's dx is linear in dy and in the normalised x. The slope is per unit of that, since per
// unit of x it would hold the cube of rstd, which soon leaves the range of fp32.
struct NormGradient {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kRowValue, kRowValue,
                                    kRowValue, kX,        kY,        kOut};
  template <class V>
  static void Apply(V mean, V rstd, V slope, V offset, V weight, V x, V dy, V& dx) {
    dx = rstd * MulAdd(slope, (x - mean) * rstd, MulAdd(dy, weight, offset));
  }
};

struct WeighedSumAndDot {
  static constexpr Role kRoles[] = {kRowValue, kX, kY, kWeight, kRowSum, kRowSum};
  static constexpr RoleMask kScaled = MaskOf(kRowValue, kX);
  template <class V>
  static void Apply(V mean, V x, V dy, V weight, V& sum, V& dot) {
    SumAndDot<kY>::Apply(mean, x, dy * weight, sum, dot);
  }
};

struct LayerNormInputGradient {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kRowValue, kRowValue,
                                    kX,        kY,        kWeight,   kOut};
  template <class V>
  static void Apply(V mean, V rstd, V slope, V offset, V x, V dy, V weight, V& dx) {
    NormGradient::Apply(mean, rstd, slope, offset, weight, x, dy, dx);
  }
};

struct LayerNormParameterGradients {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kX, kY, kWeightGradient, kBiasGradient};
  template <class V>
  static void Apply(V mean, V rstd, V x, V dy, V& dweight, V& dbias) {
    dweight = MulAdd(dy, (x - mean) * rstd, dweight);
    dbias = dbias + dy;
  }
};

struct LayerNormGradients {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kRowValue,       kRowValue,    kX, kY,
                                    kWeight,   kOut,      kWeightGradient, kBiasGradient};
  template <class V>
  static void Apply(V mean, V rstd, V slope, V offset, V x, V dy, V weight, V& dx, V& dweight,
                    V& dbias) {
    LayerNormInputGradient::Apply(mean, rstd, slope, offset, x, dy, weight, dx);
    LayerNormParameterGradients::Apply(mean, rstd, x, dy, dweight, dbias);
  }
};

struct RmsNormGradients {
  static constexpr Role kRoles[] = {kRowValue, kRowValue, kX, kY, kWeight, kOut, kWeightGradient};
  template <class V>
  static void Apply(V rstd, V slope, V x, V dy, V weight, V& dx, V& dweight) {
    const V normalised = x * rstd;
    dx = rstd * MulAdd(slope, normalised, dy * weight);
    dweight = MulAdd(dy, normalised, dweight);
  }
};

using Passes =
    PassList<Largest, SumExp, SumExpBelowTop, SumAndKeepExp, Scale<kKept>, Scale<kY>, ScaleExp,
             SmoothedCrossEntropyGradient, SoftCrossEntropyGradient, LogSoftmaxGradient,
             LogProbability, SumAndDot<kY>, SumAndDot<kWeight>, Sum, Dot, SoftmaxGradient,
             SumAndSquares, Normalize, NormalizeAndWeigh, Squares, ScaleAndWeigh, SquaresOfSum,
             AddScaleAndWeigh, NormGradient, WeighedSumAndDot, LayerNormInputGradient,
             LayerNormParameterGradients, LayerNormGradients, RmsNormGradients>;

}  // namespace opsnn::rows
