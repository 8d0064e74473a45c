// Connectionist temporal classification.
#pragma once

#include "engine/arguments.h"
#include "engine/ctc.h"

namespace opsnn::ops::losses {

struct OfAlignments {
  static constexpr Param kLogProbs = Input("logProbs", "log-probabilities, [T, N, C] or [T, C]");
  static constexpr Param kTargets =
      Input("targets", "the labels: [N, S], or one sample's after another's").Of(kIndexTypes);
  static constexpr Param kInputLengths = IntArray("inputLengths", "the time steps of each sample");
  static constexpr Param kTargetLengths = IntArray("targetLengths", "the labels of each sample");
  static constexpr Param kBlank = Int("blank", "the class that stands for no label").Default(0);

  static TensorView Batched(const TensorView& x) { return x.rank == 2 ? Unsqueezed(x, 1) : x; }

  // Returns the least shape of logAlpha, or that of a given one which is wider.
  static Shape CheckAlignments(const auto& a) {
    a.ExpectRank("logProbs", 2, 3);
    const TensorView scores = Batched(a.tensor("logProbs"));
    const int64_t times = scores.dims[0], samples = scores.dims[1], classes = scores.dims[2];
    if (classes == 0) Refuse("logProbs: expected at least 1 class, given shape ", scores.shape());
    a.ExpectRange("blank", 0, classes - 1);
    a.ExpectLength("inputLengths", samples, samples);
    a.ExpectLength("targetLengths", samples, samples);
    a.ExpectRange("inputLengths", 0, times);
    a.ExpectRange("targetLengths", 0, INT32_MAX);
    int64_t longest = 0, total = 0;
    for (const int64_t length : a.integers("targetLengths")) {
      longest = std::max(longest, length);
      total += length;
    }
    const TensorView &targets = a.tensor("targets"), &alpha = a.tensor("logAlpha");
    a.ExpectShape("targets", targets.rank == 2 ? Shape{samples, std::max(longest, targets.dims[1])}
                                               : Shape{total});
    return {samples, times, std::max(2 * longest + 1, alpha.rank == 3 ? alpha.dims[2] : 0)};
  }

  static Shape LossShape(const TensorView& scores) {
    return scores.rank == 3 ? Shape{scores.dims[1]} : Shape();
  }

  static Alignments AlignmentsOf(const auto& a) {
    return {Batched(a.tensor("logProbs")), &a.tensor("targets"), a.integers("inputLengths"),
            a.integers("targetLengths"), a.integer("blank")};
  }
};

struct CtcLoss : OfAlignments {
  static constexpr auto kParams = Params(
      kLogProbs, kTargets, kInputLengths, kTargetLengths, kBlank,
      Bool("zeroInfinity", "ignored: it concerns the gradient alone"),
      Output("loss", "the negative log-likelihood of each sample"),
      Output("logAlpha", "the log-probability of each state at each time, [N, T, 2 * S + 1]"));
  static constexpr Definition kDefinition = {
      .name = "CtcLoss",
      .summary = "The loss of connectionist temporal classification, as torch._ctc_loss.",
      .formula = "loss = -log(the sum of the probabilities of the paths that spell the labels)",
      .notes =
          "As in ATen, a sample that no path spells has an infinite loss, even with zeroInfinity. "
          "S is the longest target. logAlpha may be wider than that needs, is -inf beyond a "
          "sample's lengths, and is inferred as at least float32. A label that is no class is "
          "refused before anything is written."};

  static void Infer(auto& a) {
    const TensorView& scores = a.tensor("logProbs");
    const Shape alpha = CheckAlignments(a);
    a.Output("loss", LossShape(scores), scores.dtype);
    a.Output("logAlpha", alpha, AtLeastFloat32(scores.dtype));
  }

  static CtcProblem Lower(const auto& a) {
    return {AlignmentsOf(a), &a.tensor("loss"), &a.tensor("logAlpha")};
  }
};

struct CtcLossBackward : OfAlignments {
  static constexpr auto kParams =
      Params(Input("dy", "the gradient of each sample's loss"), kLogProbs, kTargets, kInputLengths,
             kTargetLengths, Input("loss", "as CtcLoss wrote it; not read"),
             Input("logAlpha", "as CtcLoss wrote it; not read"), kBlank,
             Bool("zeroInfinity", "whether an infinite loss has a gradient of 0, rather than NaN"),
             Output("dx", "the gradient, shaped like logProbs"));
  static constexpr Definition kDefinition = {
      .name = "CtcLossBackward",
      .summary = "The gradient of CtcLoss, as ATen's _ctc_loss_backward.",
      .formula = "dx = dy * (e^logProbs - the share of the paths that have the class at that time)",
      .notes =
          "As in PyTorch, this is the gradient of the logits under a log-softmax, which that "
          "softmax's own gradient leaves as it is. It is 0 beyond a sample's length. The forward "
          "pass is repeated, so neither a long sequence nor a 16-bit logAlpha costs accuracy."};

  static void Infer(auto& a) {
    const TensorView& scores = a.tensor("logProbs");
    a.ExpectShape("logAlpha", CheckAlignments(a));
    a.ExpectShape("dy", LossShape(scores));
    a.ExpectShape("loss", LossShape(scores));
    a.Output("dx", scores.shape(), scores.dtype);
  }

  static CtcGradientProblem Lower(const auto& a) {
    return {AlignmentsOf(a), &a.tensor("dy"), Batched(a.tensor("dx")), a.on("zeroInfinity")};
  }
};

}  // namespace opsnn::ops::losses
