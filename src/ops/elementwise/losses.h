// The terms of the losses in ops/losses/elementwise.h, and their gradients.
#pragma once

#include "ops/elementwise/loss_gradients.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kPrediction = Input("x", "the predictions");
inline constexpr Param kWanted = Input("target", "what they should be");
inline constexpr Param kLossWeight = Input("weight", "multiplies each loss").Optional();
inline constexpr Param kSmoothWidth =
    Float("beta", "the error at which the square turns into a line").In(kNonNegative).Default(1);

struct BinaryCrossEntropyTerm {
  static constexpr auto kParams = Params(kPrediction, kWanted, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "BinaryCrossEntropyTerm"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V target, V& out) {
    const V least(-100);
    out = NegMulAdd(target, AtLeast(Log(x), least), (target - V(1)) * AtLeast(Log1p(-x), least));
  }
};

struct BinaryCrossEntropyBackward : LossGradient {
  static constexpr auto kParams =
      Params(kDy, kPrediction, kWanted, kLossWeight, kLossReduction, kDx);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "BinaryCrossEntropyBackward",
       .aten = "binary_cross_entropy_backward",
       .summary = "The gradient of BinaryCrossEntropy.",
       .formula =
           "dx = (x - target) / max(x * (1 - x), 1e-12) * weight * dy / (mean ? elements : 1)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V target, V weight, V& dx) {
    dx = (x - target) / AtLeast(x * (V(1) - x), V(1e-12F)) * (c.share * dy);
    if (c.On("weight")) dx = dx * weight;
  }
};

// The logarithm of a probability, or 0 where that is 0 and multiplies it.
struct LogOrZero {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = Pointwise({.name = "LogOrZero"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Log(Select(x == V(0), V(1), x));
  }
};

struct L1LossBackward : LossGradient {
  static constexpr auto kParams = Params(kDy, kPrediction, kWanted, kLossReduction, kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "L1LossBackward",
                 .summary = "The gradient of L1Loss.",
                 .formula = "dx = sign(x - target) * dy / (mean ? elements : 1)",
                 .notes = "As in PyTorch, the sign of 0 and of NaN is 0."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V target, V& dx) {
    dx = Select(target < x, V(1), Select(x < target, V(-1), V(0))) * (c.share * dy);
  }
};

struct SmoothL1Term {
  static constexpr auto kParams = Params(kPrediction, kWanted, kSmoothWidth, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "SmoothL1Term"});

  // 1 / (2 * beta) comes as two factors, so that each is a normal fp32.
  template <class T>
  struct Coefficients {
    T beta, power_of_two, rest;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    const double beta = n["beta"], power = beta < 0x1p-64 ? 0x1p64 : beta > 0x1p64 ? 0x1p-64 : 1;
    return {beta, power, beta > 0 ? 0.5 / (beta * power) : 0};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V target, V& out) {
    const V error = Abs(x - target), square = error * c.power_of_two * c.rest * error;
    out = Select(error < c.beta, square, NegMulAdd(V(0.5), c.beta, error));
  }
};

struct SmoothL1LossBackward {
  static constexpr auto kParams =
      Params(kDy, kPrediction, kWanted, kLossReduction, kSmoothWidth, kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "SmoothL1LossBackward",
                 .aten = "smooth_l1_loss_backward",
                 .summary = "The gradient of SmoothL1Loss.",
                 .formula = "dx = clamp((x - target) / beta, -1, 1) * dy / (mean ? elements : 1)",
                 .notes = "With a beta of 0, an error of 0 counts as negative, as in ATen."});

  template <class T>
  struct Coefficients {
    T share, beta;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {LossGradient::Prepare(n).share, n["beta"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V target, V& dx) {
    const V error = x - target, slope = AtMost(AtLeast(error / c.beta, V(-1)), V(1));
    dx = Select(error == -c.beta, V(-1), slope) * (c.share * dy);
  }
};

struct SoftMarginTerm {
  static constexpr auto kParams = Params(kPrediction, kWanted, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "SoftMarginTerm"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V target, V& out) {
    const V margin = x * target;
    out = AtLeast(-margin, V(0)) + Log1pOfNonNegative(ExpOfBounded(-Abs(margin)));
  }
};

struct SoftMarginLossBackward : LossGradient {
  static constexpr auto kParams = Params(kDy, kPrediction, kWanted, kLossReduction, kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "SoftMarginLossBackward",
                 .aten = "soft_margin_loss_backward",
                 .summary = "The gradient of SoftMarginLoss.",
                 .formula = "dx = -target * sigmoid(-target * x) * dy / (mean ? elements : 1)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V target, V& dx) {
    dx = -target * Sigmoid(-target * x) * (c.share * dy);
  }
};

using LossFormulas =
    OperatorList<BinaryCrossEntropyTerm, BinaryCrossEntropyBackward, LogOrZero, L1LossBackward,
                 SmoothL1Term, SmoothL1LossBackward, SoftMarginTerm, SoftMarginLossBackward>;

}  // namespace opsnn::ops::elementwise
