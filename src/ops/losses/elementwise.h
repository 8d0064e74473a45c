// Losses that compare elements one by one. A term is computed in the load of its sum or mean.
#pragma once

#include "ops/elementwise/losses.h"
#include "ops/range_check.h"
#include "ops/reductions/losses.h"

namespace opsnn::ops::losses {

using elementwise::kDy;
using elementwise::kPrediction;
using elementwise::kWanted;

inline constexpr Param kLoss = Output("out", "the loss");

struct OfTwo : ElementwiseLoss {
  static constexpr auto kParams = Params(kPrediction, kWanted, kLossReduction, kLoss);

  static Shape JointShape(const auto& a) {
    return BroadcastShape(a.tensor("x"), "target", a.tensor("target"));
  }
  static void Infer(auto& a) { InferOver(a, JointShape(a)); }

  static Value Reduced(const Value& terms, int64_t mode) {
    if (mode == kNone) return terms;
    return mode == kMean ? Eval<Mean>(terms) : Eval<ReduceSum>(terms);
  }

  // Of a term that is one formula, which without a reduction writes out itself.
  template <class Term>
  static Value Loss(int64_t mode, const Value& out, const auto&... operands) {
    return mode == kNone ? Eval<Term>(operands..., out) : Reduced(Eval<Term>(operands...), mode);
  }
};

struct L1Loss : OfTwo {
  static constexpr Definition kDefinition = {
      .name = "L1Loss",
      .aten = "l1_loss",
      .summary = "The absolute error, as F.l1_loss.",
      .formula = "out = reduce(|x - target|)",
      .notes =
          "x and target broadcast. A mean of nothing is NaN. Integers have no mean, and their "
          "sum is inferred as int64.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    const int64_t mode = a.integer("reduction");
    if (mode == kNone || IsFloat(Promote(a.tensor("x").dtype, a.tensor("target").dtype))) {
      return OfTwo::Infer(a);
    }
    JointShape(a);
    if (mode == kMean) Refuse("x: expected a floating-point dtype for a mean, given integers");
    a.Output("out", {}, kInt64);
  }

  static void Compose(const auto& a, Value x, Value target, Value& out) {
    out = Reduced(Eval<elementwise::AbsOf>(x - target), a.integer("reduction"));
  }
};

struct SmoothL1Loss : OfTwo {
  static constexpr auto kParams =
      Params(kPrediction, kWanted, kLossReduction, elementwise::kSmoothWidth, kLoss);
  static constexpr Definition kDefinition = {
      .name = "SmoothL1Loss",
      .aten = "smooth_l1_loss",
      .summary = "An error that is squared near 0, as F.smooth_l1_loss.",
      .formula = "e = |x - target|\nout = reduce(e < beta ? e^2 / (2 * beta) : e - beta / 2)",
      .notes = "x and target broadcast. A mean of nothing is NaN."};

  static void Compose(const auto& a, Value x, Value target, Value& out) {
    out = Loss<elementwise::SmoothL1Term>(a.integer("reduction"), out, x, target, a.number("beta"));
  }
};

struct SoftMarginLoss : OfTwo {
  static constexpr Definition kDefinition = {
      .name = "SoftMarginLoss",
      .aten = "soft_margin_loss",
      .summary = "The logistic loss for targets of 1 and -1, as F.soft_margin_loss.",
      .formula = "out = reduce(log(1 + e^(-target * x)))",
      .notes = "x and target broadcast. The exponential cannot overflow, as PyTorch's does."};

  static void Compose(const auto& a, Value x, Value target, Value& out) {
    out = Loss<elementwise::SoftMarginTerm>(a.integer("reduction"), out, x, target);
  }
};

struct BinaryCrossEntropy : OfTwo {
  static constexpr auto kParams =
      Params(kPrediction, kWanted, elementwise::kLossWeight, kLossReduction, kLoss);
  static constexpr Definition kDefinition = {
      .name = "BinaryCrossEntropy",
      .aten = "binary_cross_entropy",
      .summary = "Cross entropy between probabilities, as F.binary_cross_entropy.",
      .formula = "out = reduce(-weight * (target * log(x) + (1 - target) * log(1 - x)))",
      .notes =
          "target has the shape of x, and the weight broadcasts to it. A logarithm is at least "
          "-100. An x or a target outside [0, 1] is refused before anything is written."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectShape("target", x.shape());
    if (a.on("weight")) ExpectBroadcastsTo("weight", a.tensor("weight"), x.shape());
    InferOver(a, x.shape());
  }

  static void Compose(const auto& a, Value x, Value target, Value weight, Value& out) {
    const Value passed = Eval<RangeCheck>(x, "x", 1.0);
    const Value one = passed * Eval<RangeCheck>(target, "target", 1.0);
    Value terms = Eval<elementwise::BinaryCrossEntropyTerm>(x, Reshaping(target, x.shape())) * one;
    if (a.on("weight")) terms = terms * weight;
    out = Reduced(terms, a.integer("reduction"));
  }
};

inline constexpr Param kLogProbabilities = Input("x", "the predicted log-probabilities");
inline constexpr Param kDistribution = Input("target", "the true probabilities");
inline constexpr Param kLogTarget = Bool("logTarget", "whether target holds their logarithms");

struct KlDiv : OfTwo {
  static constexpr auto kParams =
      Params(kLogProbabilities, kDistribution, kLossReduction, kLogTarget, kLoss);
  static constexpr Definition kDefinition = {
      .name = "KlDiv",
      .aten = "kl_div",
      .summary = "The Kullback-Leibler divergence, as F.kl_div.",
      .formula = "out = reduce(p * (log(p) - x)), where p = logTarget ? e^target : target",
      .notes = "x and target broadcast. A mean is over all elements, and 0 * log(0) is 0."};

  static Value Probability(const auto& a, const Value& target) {
    return a.on("logTarget") ? Exp(target) : target;
  }
  static Value LogRatio(const auto& a, const Value& x, const Value& target) {
    return (a.on("logTarget") ? target : Eval<elementwise::LogOrZero>(target)) - x;
  }

  static void Compose(const auto& a, Value x, Value target, Value& out) {
    const Value ratio = LogRatio(a, x, target);
    out = Reduced(Probability(a, target) * ratio, a.integer("reduction"));
  }
};

struct KlDivGradient : OfTwo {
  static constexpr auto kParams = Params(kDy, kLogProbabilities, kDistribution, kLossReduction,
                                         kLogTarget, Output("out", "the gradient"));

  static void InferFor(auto& a, const TensorView& operand) {
    const Shape joint = JointShape(a);
    a.on("reduction") ? a.ExpectShape("dy", {}) : ExpectBroadcastsTo("dy", a.tensor("dy"), joint);
    a.Output("out", operand.shape(), operand.dtype);
  }

  // slope * dy, summed over the axes along which the operand was broadcast.
  static Value Chained(const auto& a, const Value& slope, Value dy, double sign,
                       const Value& operand) {
    const Shape joint = JointShape(a);
    const auto count = static_cast<double>(DenseView(kUint8, joint).size);
    const int64_t mode = a.integer("reduction");
    if (mode != kNone) dy = Reshaping(dy, {});
    const Value factor = dy * (mode == kMean && count > 0 ? sign / count : sign);
    const Value terms = Expanded(slope * factor, joint);
    Dims repeated{0};
    for (int axis = 0, extra = joint.rank() - operand.rank; axis < joint.rank(); ++axis) {
      const int64_t own = axis < extra ? 1 : operand.dims[axis - extra];
      if (own != joint[axis]) repeated.bits |= 1U << axis;
    }
    return Reshaping(repeated.bits != 0 ? SumOver(terms, repeated) : terms, operand.shape());
  }
};

struct KlDivBackward : KlDivGradient {
  static constexpr Definition kDefinition = {
      .name = "KlDivBackward",
      .summary = "The gradient of KlDiv for x.",
      .formula = "out = -(logTarget ? e^target : target) * dy / (mean ? elements : 1)",
      .notes = "It is summed over the axes along which x was broadcast."};

  static void Infer(auto& a) { InferFor(a, a.tensor("x")); }
  static void Compose(const auto& a, Value dy, Value x, Value target, Value& out) {
    out = Chained(a, KlDiv::Probability(a, target), dy, -1, x);
  }
};

struct KlDivTargetBackward : KlDivGradient {
  static constexpr Definition kDefinition = {
      .name = "KlDivTargetBackward",
      .summary = "The gradient of KlDiv for target.",
      .formula =
          "g   = logTarget ? e^target * (target - x + 1) : log(target) - x + 1\n"
          "out = g * dy / (mean ? elements : 1)",
      .notes =
          "It is summed over the axes along which target was broadcast. At a probability of 0, "
          "where there is no derivative, it is 0."};

  static void Infer(auto& a) { InferFor(a, a.tensor("target")); }
  static void Compose(const auto& a, Value dy, Value x, Value target, Value& out) {
    const Value rise = KlDiv::LogRatio(a, x, target) + 1.0;
    const Value slope =
        a.on("logTarget") ? rise * Exp(target) : Where(IsEqual(target, 0.0), target, rise);
    out = Chained(a, slope, dy, 1, target);
  }
};

}  // namespace opsnn::ops::losses
