// The gradients of the losses that go element by element.
#pragma once

#include "ops/elementwise/params.h"
#include "ops/loss_reduction.h"

namespace opsnn::ops::elementwise {

// A reduced loss has one gradient, which broadcasts like any other input.
struct LossGradient {
  template <class T>
  struct Coefficients {
    T share;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["reduction"] == 1 ? 1 / n.element_count() : 1};
  }
};

struct MseLossBackward : LossGradient {
  static constexpr auto kParams =
      Params(kDy, kX, Input("target", "the wanted values"), kLossReduction, kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "MseLossBackward",
                 .aten = "mse_loss_backward(self=x.expand_as(dy + x + target))",
                 .summary = "The gradient of MseLoss.",
                 .formula = "dx = 2 * (x - target) * dy / (mean ? elements : 1)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V target, V& dx) {
    // The factor that shrinks comes first and the one that grows last, so neither overflows early.
    const V half = c.share * (x - target) * dy;
    dx = half + half;
  }
};

struct BinaryCrossEntropyWithLogitsBackward : LossGradient {
  static constexpr auto kParams =
      Params(kDy, Input("x", "the logits"), Input("target", "the wanted probabilities"),
             Input("weight", "multiplies each loss").Optional(),
             Input("posWeight", "multiplies its positive term").Optional(), kLossReduction, kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "BinaryCrossEntropyWithLogitsBackward",
                 .summary = "The gradient of BinaryCrossEntropyWithLogits.",
                 .formula = "g  = (1 - target) * sigmoid(x) - posWeight * target * sigmoid(-x)\n"
                            "dx = g * weight * dy / (mean ? elements : 1)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V target, V weight, V pos_weight,
                                      V& dx) {
    const V positive = c.On("posWeight") ? pos_weight * target : target;
    dx = NegMulAdd(positive, Sigmoid(-x), (V(1) - target) * Sigmoid(x)) * (c.share * dy);
    if (c.On("weight")) dx = dx * weight;
  }
};

using LossGradientFormulas = OperatorList<MseLossBackward, BinaryCrossEntropyWithLogitsBackward>;

}  // namespace opsnn::ops::elementwise
