// Losses that compare elements one by one, and may then sum or average them.
#pragma once

#include "ops/loss_reduction.h"
#include "ops/reductions/reducers.h"
#include "ops/reductions/shapes.h"

namespace opsnn::ops {

struct ElementwiseLoss {
  enum Mode { kNone, kMean, kSum };

  static void InferOver(auto& a, const Shape& shape) {
    a.Output("out", a.integer("reduction") == kNone ? shape : Shape(),
             Promote(a.tensor("x").dtype, a.tensor("target").dtype));
  }

  static Reduction LowerWith(const auto& a, int reducer) {
    const int64_t mode = a.integer("reduction");
    return {.reducer = reducer,
            .x = a.tensors("x"),
            .out = a.tensors("out"),
            .axes = mode == kNone ? 0 : kAllAxes,
            .finish = {.mean = mode == kMean},
            .others = {&a.tensor("target")}};
  }
};

struct MseLoss : ElementwiseLoss {
  static constexpr auto kParams = Params(Input("x", "the predictions").SafeIfSame(),
                                         Input("target", "what they should be").SafeIfSame(),
                                         kLossReduction, Output("out", "the loss"));

  static constexpr Definition kDefinition = {
      .name = "MseLoss",
      .aten = "mse_loss",
      .summary = "The squared error, as F.mse_loss.",
      .formula = "out = reduce((x - target)^2)",
      .notes = "x and target broadcast. A mean of nothing is NaN."};

  static void Infer(auto& a) {
    InferOver(a, BroadcastShape(a.tensor("x"), "target", a.tensor("target")));
  }

  static Reduction Lower(const auto& a) { return LowerWith(a, kReducer<SquaredError>); }
};

struct BinaryCrossEntropyWithLogits : ElementwiseLoss {
  static constexpr auto kParams = Params(  //
      Input("x", "the logits").SafeIfSame(), Input("target", "probabilities").SafeIfSame(),
      Input("weight", "of each loss").Optional().SafeIfSame(),
      Input("posWeight", "of the positive class").Optional().SafeIfSame(), kLossReduction,
      Output("out", "the loss"));

  static constexpr Definition kDefinition = {
      .name = "BinaryCrossEntropyWithLogits",
      .aten = "binary_cross_entropy_with_logits",
      .summary = "The logistic loss, as F.binary_cross_entropy_with_logits.",
      .formula =
          "out = reduce(weight * (posWeight * target * softplus(-x) + (1 - target) * softplus(x)))",
      .notes =
          "target has the shape of x, and the weights broadcast to it. A mean divides by the "
          "number of elements, whatever the weights. A term whose factor is 0 adds nothing, even "
          "at an infinite x."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectShape("target", x.shape());
    if (a.on("weight")) ExpectBroadcastsTo("weight", a.tensor("weight"), x.shape());
    if (a.on("posWeight")) ExpectBroadcastsTo("posWeight", a.tensor("posWeight"), x.shape());
    InferOver(a, x.shape());
  }

  static Reduction Lower(const auto& a) {
    Reduction problem = LowerWith(a, kReducer<LogisticLoss>);
    problem.others[1] = a.optional("weight");
    problem.others[2] = a.optional("posWeight");
    return problem;
  }
};

}  // namespace opsnn::ops
