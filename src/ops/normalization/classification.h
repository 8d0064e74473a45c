// The losses of classification, and their gradients.
#pragma once

#include "engine/arguments.h"
#include "engine/normalization.h"
#include "ops/loss_reduction.h"

namespace opsnn::ops {
namespace classes {

inline constexpr Param kTarget = Input("target", "the class of each row").Of(kIndexTypes);
inline constexpr Param kWeight = Input("weight", "that of each class; 1 if absent").Optional();
inline constexpr Param kIgnoreIndex =
    Int("ignoreIndex", "a target whose rows do not count").Default(-100);
inline constexpr Param kReductionName =
    Choice("reduction", "how the rows' losses are combined", "none,mean,sum").Default(1);
inline constexpr Param kSmoothing =
    Double("smoothing", "the share of the target spread over all classes").In(kUpToOne).Default(0);
inline constexpr Param kZScale =
    Double("zScale", "the weight of the z-loss").In(kFinite).Default(0);
inline constexpr Param kDy = Input("dy", "the gradient of the loss");
inline constexpr Param kDx = Output("dx", "the gradient, shaped like logProb");

inline void ExpectClasses(const TensorView& scores, std::string_view name) {
  if (scores.dims[scores.rank - 1] > 0) return;
  Refuse(name, ": expected at least 1 class, given shape ", scores.shape());
}

// The scores have their classes last. Returns the shape of the loss, where `reduced` is one number.
Shape CheckLabelsFor(const auto& a, const TensorView& scores, std::string_view name,
                     const Shape& reduced) {
  ExpectClasses(scores, name);
  const Shape rows = scores.shape().first(scores.rank - 1);
  a.ExpectShape("target", rows);
  a.ExpectShape("weight", scores.shape().last(1));
  return a.on("reduction") ? reduced : rows;
}

Labels LabelsFor(const auto& a, const TensorView& scores) {
  return {.target = &a.tensor("target"),
          .weight = a.optional("weight"),
          .classes = scores.dims[scores.rank - 1],
          .ignore_index = a.integer("ignoreIndex"),
          .reduction = static_cast<Labels::Reduction>(a.integer("reduction"))};
}

}  // namespace classes

struct NLLLoss {
  static constexpr auto kParams =
      Params(Input("logProb", "log-probabilities, [N, C] or [C]"), classes::kTarget,
             classes::kWeight, kLossReduction, classes::kIgnoreIndex, Output("out", "the loss"),
             Output("totalWeight", "the sum of the rows' weights"));

  static constexpr Definition kDefinition = {
      .name = "NLLLoss",
      .aten = "nll_loss_forward",
      .summary = "The negative log-likelihood of each row's class.",
      .formula =
          "loss[i] = -weight[target[i]] * logProb[i, target[i]]\n"
          "mean    = sum(loss) / totalWeight",
      .notes =
          "A target that is neither a class nor ignoreIndex is refused before anything is written. "
          "As in PyTorch, the mean of no rows is NaN, and totalWeight is 0 for a batch that is not "
          "reduced. totalWeight is inferred as at least float32. A class of weight 0 adds nothing, "
          "even if its logProb is -inf."};

  static void Infer(auto& a) {
    const TensorView& scores = a.tensor("logProb");
    a.ExpectRank("logProb", 1, 2);
    a.Output("out", classes::CheckLabelsFor(a, scores, "logProb", {}), scores.dtype);
    a.Output("totalWeight", {}, AtLeastFloat32(scores.dtype));
  }

  static NllLossProblem Lower(const auto& a) {
    const TensorView& scores = a.tensor("logProb");
    return {classes::LabelsFor(a, scores), &scores, &a.tensor("out"), &a.tensor("totalWeight")};
  }
};

struct NLLLossBackward {
  static constexpr auto kParams =
      Params(classes::kDy, Input("logProb", "the forward input; not read").SafeIfSame(),
             classes::kTarget, classes::kWeight, kLossReduction, classes::kIgnoreIndex,
             Input("totalWeight", "as NLLLoss wrote it"), classes::kDx);

  static constexpr Definition kDefinition = {
      .name = "NLLLossBackward",
      .aten = "nll_loss_backward",
      .summary = "The gradient of NLLLoss.",
      .formula = "dx[i, target[i]] = -weight[target[i]] * dy, over totalWeight for the mean",
      .notes =
          "Every other element of dx becomes 0. Targets are checked before anything is written. "
          "A totalWeight that overflowed its dtype is summed again."};

  static void Infer(auto& a) {
    const TensorView& scores = a.tensor("logProb");
    a.ExpectRank("logProb", 1, 2);
    a.ExpectShape("dy", classes::CheckLabelsFor(a, scores, "logProb", {}));
    a.ExpectCount("totalWeight", 1);
    a.Output("dx", scores.shape(), scores.dtype);
  }

  static NllLossBackwardProblem Lower(const auto& a) {
    return {classes::LabelsFor(a, a.tensor("logProb")), &a.tensor("dy"), &a.tensor("totalWeight"),
            &a.tensor("dx")};
  }
};

struct CrossEntropyLoss {
  static constexpr auto kParams = Params(
      Input("logits", "the scores, [N, C]").SafeIfSame(), classes::kTarget, classes::kWeight,
      classes::kReductionName, classes::kIgnoreIndex, classes::kSmoothing, classes::kZScale,
      Bool("wantZ", "whether zLoss and lse are needed even with a zScale of 0"),
      Output("loss", "[N], or [1] if reduced"), Output("logProb", "the log-softmax of the logits"),
      Output("zLoss", "the part of the loss that is z-loss").Optional(),
      Output("lse", "log(sum(exp(logits))) of each row").Optional());

  static constexpr Definition kDefinition = {
      .name = "CrossEntropyLoss",
      .summary = "LogSoftmax and NLLLoss in one, with label smoothing and z-loss.",
      .formula =
          "logProb = logits - lse\n"
          "zLoss   = zScale * lse^2\n"
          "loss    = -(1 - smoothing) * weight[target] * logProb[target]\n"
          "          - smoothing / C * sum(weight * logProb) + zLoss",
      .notes =
          "A row whose target is ignoreIndex has no loss and no z-loss. The mean of either divides "
          "by the sum of weight[target] over the other rows. That the loss includes the z-loss is "
          "our choice, as no client shows it. With a zScale of 0 and no wantZ, the last two "
          "outputs may be empty, and are then not written. Targets are "
          "checked before anything is written. logProb and lse, which the gradient reads, are "
          "inferred as at least float32. A class of weight 0 adds nothing, even if its logit is "
          "-inf."};

  static bool IsWanted(const auto& a, const TensorView* z) {
    return z != nullptr && (z->size > 0 || a.on("zScale") || a.on("wantZ"));
  }

  static void Infer(auto& a) {
    const TensorView& logits = a.tensor("logits");
    a.ExpectRank("logits", 2, 2);
    const Shape loss = classes::CheckLabelsFor(a, logits, "logits", {1});
    a.Output("loss", loss, logits.dtype);
    a.Output("logProb", logits.shape(), AtLeastFloat32(logits.dtype));
    a.OutputOfAnyShape("zLoss", IsWanted(a, a.optional("zLoss")) ? loss : Shape{0}, logits.dtype);
    a.OutputOfAnyShape("lse", {IsWanted(a, a.optional("lse")) ? logits.dims[0] : 0},
                       AtLeastFloat32(logits.dtype));
  }

  static CrossEntropyProblem Lower(const auto& a) {
    return {.labels = classes::LabelsFor(a, a.tensor("logits")),
            .logits = &a.tensor("logits"),
            .loss = &a.tensor("loss"),
            .log_prob = &a.tensor("logProb"),
            .z_loss = IsWanted(a, a.optional("zLoss")) ? a.optional("zLoss") : nullptr,
            .lse = IsWanted(a, a.optional("lse")) ? a.optional("lse") : nullptr,
            .smoothing = a.number("smoothing"),
            .z_scale = a.number("zScale")};
  }
};

struct CrossEntropyLossGrad {
  static constexpr auto kParams = Params(
      classes::kDy, Input("logProb", "as CrossEntropyLoss wrote it").SafeIfSame(), classes::kTarget,
      classes::kWeight, Input("dzLoss", "the gradient of zLoss; 0 if absent").Optional(),
      Input("lse", "as CrossEntropyLoss wrote it").UsedIf("zScale"), classes::kReductionName,
      classes::kIgnoreIndex, classes::kSmoothing, classes::kZScale, classes::kDx);

  static constexpr Definition kDefinition = {
      .name = "CrossEntropyLossGrad",
      .summary = "The gradient of CrossEntropyLoss for its logits.",
      .formula =
          "q  = weight * ((1 - smoothing) * onehot(target) + smoothing / C)\n"
          "dx = dy * (exp(logProb) * sum(q) - q) + (dy + dzLoss) * 2 * zScale * lse * exp(logProb)",
      .notes =
          "For the mean, dy and dzLoss are first divided as the loss was. With a zScale of 0, "
          "dzLoss and lse are ignored. Targets are checked before anything is written. An ignored "
          "row gets zeros, even if its logProb is NaN. dx is inferred in the dtype of logProb, or "
          "in "
          "that of a 16-bit dy beside a float32 logProb, so that it matches the logits."};

  static void Infer(auto& a) {
    const TensorView& scores = a.tensor("logProb");
    a.ExpectRank("logProb", 2, 2);
    const Shape loss = classes::CheckLabelsFor(a, scores, "logProb", {1});
    a.ExpectShape("dy", loss);
    if (a.on("zScale")) a.ExpectShape("dzLoss", loss);
    a.ExpectShape("lse", {scores.dims[0]});
    const DType dy = a.tensor("dy").dtype;
    a.Output("dx", scores.shape(), IsHalf(dy) && scores.dtype == kFloat32 ? dy : scores.dtype);
  }

  static CrossEntropyBackwardProblem Lower(const auto& a) {
    return {.labels = classes::LabelsFor(a, a.tensor("logProb")),
            .dy = &a.tensor("dy"),
            .log_prob = &a.tensor("logProb"),
            .dz_loss = a.optional("dzLoss"),
            .lse = a.optional("lse"),
            .dx = &a.tensor("dx"),
            .smoothing = a.number("smoothing"),
            .z_scale = a.number("zScale")};
  }
};

struct SoftmaxCrossEntropyWithLogits {
  static constexpr auto kParams =
      Params(Input("logits", "the scores, [N, C]").SafeIfSame(),
             Input("labels", "the probability of each class, [N, C]").SafeIfSame(),
             Output("loss", "that of each row, [N]"), Output("grad", "softmax(logits) - labels"));

  static constexpr Definition kDefinition = {
      .name = "SoftmaxCrossEntropyWithLogits",
      .summary = "Cross entropy against probabilities, with its gradient.",
      .formula = "loss = -sum(labels * log_softmax(logits))\ngrad = softmax(logits) - labels",
      .notes =
          "grad is the gradient of the loss where a row's labels sum to 1. loss may have any shape "
          "with N elements. A class whose label is 0 adds nothing, even if its logit is -inf."};

  static void Infer(auto& a) {
    const TensorView& logits = a.tensor("logits");
    const DType dtype = Promote(logits.dtype, a.tensor("labels").dtype);
    a.ExpectRank("logits", 2, 2);
    classes::ExpectClasses(logits, "logits");
    a.ExpectShape("labels", logits.shape());
    a.OutputOfAnyShape("loss", {logits.dims[0]}, dtype);
    a.Output("grad", logits.shape(), dtype);
  }

  static SoftCrossEntropyProblem Lower(const auto& a) {
    return {&a.tensor("logits"), &a.tensor("labels"), &a.tensor("loss"), &a.tensor("grad")};
  }
};

}  // namespace opsnn::ops
