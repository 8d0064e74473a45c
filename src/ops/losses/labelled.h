// Losses against class numbers, beyond those of ops/normalization/classification.h.
#pragma once

#include "engine/margin_loss.h"
#include "ops/normalization/classification.h"

namespace opsnn::ops::losses {

struct OfPixels {
  static constexpr Param kTarget =
      Input("target", "the class of each pixel, [N, H, W]").Of(kIndexTypes);

  // Returns the shape of the loss.
  static Shape CheckPixels(const auto& a) {
    a.ExpectRank("logProb", 4, 4);
    const TensorView& scores = a.tensor("logProb");
    if (scores.dims[1] == 0)
      Refuse("logProb: expected at least 1 class, given shape ", scores.shape());
    const Shape pixels = {scores.dims[0], scores.dims[2], scores.dims[3]};
    a.ExpectShape("target", pixels);
    a.ExpectShape("weight", {scores.dims[1]});
    return a.on("reduction") ? Shape() : pixels;
  }

  static Labels LabelsOf(const auto& a) {
    Labels labels = classes::LabelsFor(a, a.tensor("logProb"));
    labels.classes = a.tensor("logProb").dims[1];
    return labels;
  }
};

struct NLLLoss2d : OfPixels {
  static constexpr auto kParams =
      Params(Input("logProb", "log-probabilities, [N, C, H, W]"), kTarget, classes::kWeight,
             kLossReduction, classes::kIgnoreIndex, Output("out", "the loss"),
             Output("totalWeight", "the sum of the pixels' weights"));
  static constexpr Definition kDefinition = {.name = "NLLLoss2d",
                                             .aten = "nll_loss2d_forward",
                                             .summary = "NLLLoss with a row for each pixel.",
                                             .formula = NLLLoss::kDefinition.formula,
                                             .notes = NLLLoss::kDefinition.notes};

  static void Infer(auto& a) {
    a.Output("out", CheckPixels(a), a.tensor("logProb").dtype);
    a.Output("totalWeight", {}, AtLeastFloat32(a.tensor("logProb").dtype));
  }

  static NllLossProblem Lower(const auto& a) {
    return {LabelsOf(a), &a.tensor("logProb"), &a.tensor("out"), &a.tensor("totalWeight")};
  }
};

struct NLLLoss2dBackward : OfPixels {
  static constexpr auto kParams =
      Params(classes::kDy, Input("logProb", "the forward input; not read").SafeIfSame(), kTarget,
             classes::kWeight, kLossReduction, classes::kIgnoreIndex,
             Input("totalWeight", "as NLLLoss2d wrote it"), classes::kDx);
  static constexpr Definition kDefinition = {.name = "NLLLoss2dBackward",
                                             .aten = "nll_loss2d_backward",
                                             .summary = "The gradient of NLLLoss2d.",
                                             .formula = NLLLossBackward::kDefinition.formula,
                                             .notes = NLLLossBackward::kDefinition.notes};

  static void Infer(auto& a) {
    a.ExpectShape("dy", CheckPixels(a));
    a.ExpectCount("totalWeight", 1);
    a.Output("dx", a.tensor("logProb").shape(), a.tensor("logProb").dtype);
  }

  static NllLossBackwardProblem Lower(const auto& a) {
    return {LabelsOf(a), &a.tensor("dy"), &a.tensor("totalWeight"), &a.tensor("dx")};
  }
};

struct OfManyLabels {
  static constexpr Param kScores = Input("x", "the scores, [N, C] or [C]");
  static constexpr Param kTarget =
      Input("target", "each row's classes, up to a -1; shaped like x").Of(kIndexTypes);

  // Returns the shape of the loss.
  static Shape CheckRows(const auto& a) {
    a.ExpectRank("x", 0, 2);
    const TensorView& x = a.tensor("x");
    if (x.rank > 0) classes::ExpectClasses(x, "x");
    a.ExpectShape("target", x.shape());
    return x.rank == 2 && !a.on("reduction") ? Shape{x.dims[0]} : Shape();
  }

  static MarginLossProblem LowerWith(const auto& a, const TensorView* dy, const TensorView& out) {
    return {&a.tensor("x"),
            &a.tensor("target"),
            &a.tensor("isTarget"),
            dy,
            &out,
            static_cast<Labels::Reduction>(a.integer("reduction"))};
  }
};

struct MultilabelMarginLoss : OfManyLabels {
  static constexpr auto kParams =
      Params(kScores, kTarget, kLossReduction, Output("out", "the loss"),
             Output("isTarget", "1 at each row's classes, and otherwise 0"));
  static constexpr Definition kDefinition = {
      .name = "MultilabelMarginLoss",
      .aten = "multilabel_margin_loss_forward",
      .summary = "The hinge loss of rows with several classes, as F.multilabel_margin_loss.",
      .formula = "loss = the sum of max(0, 1 - x[t] + x[c]) / C over classes t and others c",
      .notes =
          "A target below -1 or above the last class is refused before anything is written. "
          "isTarget may have any shape with as many elements as x."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.Output("out", CheckRows(a), x.dtype);
    a.OutputOfAnyShape("isTarget", a.tensor("target").shape(), x.dtype);
  }

  static MarginLossProblem Lower(const auto& a) { return LowerWith(a, nullptr, a.tensor("out")); }
};

struct MultilabelMarginLossBackward : OfManyLabels {
  static constexpr auto kParams = Params(classes::kDy, kScores, kTarget, kLossReduction,
                                         Input("isTarget", "as MultilabelMarginLoss wrote it"),
                                         Output("dx", "the gradient of x"));
  static constexpr Definition kDefinition = {
      .name = "MultilabelMarginLossBackward",
      .prefix = "opsnn",
      .aten = "multilabel_margin_loss_backward",
      .summary = "The gradient of MultilabelMarginLoss.",
      .formula = "each term above 0 adds dy / C to dx[c], and takes that from dx[t]"};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectShape("dy", CheckRows(a));
    a.ExpectShape("isTarget", x.shape());
    a.Output("dx", x.shape(), x.dtype);
  }

  static MarginLossProblem Lower(const auto& a) {
    return LowerWith(a, &a.tensor("dy"), a.tensor("dx"));
  }
};

}  // namespace opsnn::ops::losses
