// Optimizers that treat a weight as a matrix. Their signatures are shaped like those of step.h, but
// an engine of their own takes the place of a formula.
#pragma once

#include "engine/matrix_step.h"
#include "ops/optim/step_rules.h"

namespace opsnn::ops {

struct MuonRule {
  static constexpr auto kParams = Params(
      step::kWeights, step::kGradients, InPlace("momentumBuffersRef", "momentum buffers, m").List(),
      step::kCounts.Optional(), step::kScale, step::kOverflow, step::kRate.Default(1e-3),
      step::kDecoupledDecay.Default(0.1),
      Double("momentum", "decay of m").In(kNonNegative).Default(0.95),
      Double("a", "the iteration's linear coefficient").In(kFinite).Default(3.4445),
      Double("b", "its cubic coefficient").In(kFinite).Default(-4.775),
      Double("c", "its quintic coefficient").In(kFinite).Default(2.0315), step::kEps.Default(1e-7),
      Int("nsSteps", "how often to iterate, from 0 to 99").Default(5),
      Bool("nesterov", "look ahead along m").Default(1),
      Bool("matchRmsAdamw", "scale the update to the size of AdamW's"), step::kMaximize);

  static constexpr Definition kDefinition = step::Define(
      {.name = "MuonStep",
       .summary = "One step of torch.optim.Muon, which moves a matrix by its momentum made "
                  "nearly orthogonal.",
       .formula = "m' = momentum * m + (1 - momentum) * g\n"
                  "u  = nesterov ? momentum * m' + (1 - momentum) * g : m'\n"
                  "X  = u / max(|u|, eps)\n"
                  "X  = a * X + b * X X^T X + c * (X X^T)^2 X, nsSteps times\n"
                  "k  = matchRmsAdamw ? 0.2 * sqrt(max(rows, columns)) : sqrt(max(1, rows / "
                  "columns))\n"
                  "p' = p * (1 - lr * decoupledWeightDecay) - lr * k * X",
       .notes = "Every weight has rank 2, and m starts at 0. |u| is the Frobenius norm. X is "
                "float32 beside weights of any dtype, where PyTorch takes bfloat16. The step "
                "counts only vary the random rounding."});

  static void Check(auto& a) {
    a.ExpectRange("nsSteps", 0, 99);
    CheckMatrices(a.call());
  }

  static MuonProblem Lower(const auto& a, const StepRule& rule) {
    return {.rule = rule,
            .lr = a.number("lr"),
            .decay = a.number("decoupledWeightDecay"),
            .momentum = a.number("momentum"),
            .eps = a.number("eps"),
            .iteration = {a.number("a"), a.number("b"), a.number("c"), a.integer("nsSteps")},
            .nesterov = a.on("nesterov"),
            .match_rms = a.on("matchRmsAdamw")};
  }
};

struct AdafactorRule {
  static constexpr auto kParams = Params(
      step::kWeights, step::kGradients,
      InPlace("variancesRefOptional", "average squares, v. Ignored beside a rank of 2 or more")
          .List()
          .Optional(),
      InPlace("rowVarsRefOptional",
              "average squares of rows, r, shaped like p but for a last axis of 1. Ignored beside "
              "a rank below 2")
          .List()
          .Optional()
          .Of({kFloat32, kFloat64}),
      InPlace("colVarsRefOptional", "those of columns, c, with 1 for the axis before the last")
          .List()
          .Optional()
          .Of({kFloat32, kFloat64}),
      step::kCounts, step::kScale, step::kOverflow, step::kRate.Default(1e-2),
      Double("beta2Decay", "power of t that gives a new square its share")
          .In({-DBL_MAX, 0, "a finite number, at most 0"})
          .Default(-0.8),
      Double("eps1", "least root of a variance").In(kNonNegative).Default(0),
      Double("eps2", "least size that a weight counts as").In(kNonNegative).Default(1e-3),
      Double("d", "largest root mean square of u")
          .In({1, __builtin_huge_val(), "a number, at least 1"})
          .Default(1),
      step::kDecoupledDecay,
      Bool("eps1OfDtype", "in place of eps1, take the machine epsilon of a weight or its master")
          .Default(1),
      step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "variancesRefOptional");
  static constexpr ParamMask kFactors =
      step::Named(kParams, "rowVarsRefOptional", "colVarsRefOptional");

  static constexpr Definition kDefinition = step::Define(
      {.name = "AdafactorStep",
       .summary = "One step of torch.optim.Adafactor, which keeps a matrix's second moments as a "
                  "row and a column.",
       .formula = "s  = t^beta2Decay\n"
                  "r' = (1 - s) * r + s * mean(g^2 along the last axis)\n"
                  "c' = (1 - s) * c + s * mean(g^2 along the axis before it)\n"
                  "V  = rank >= 2 ? r' * c' / max(mean(r'), eps1) : (v' = (1 - s) * v + s * g^2)\n"
                  "u  = g / max(sqrt(V), eps1)\n"
                  "k  = max(eps2, rms(p)) * min(lr, 1 / sqrt(t)) / max(1, rms(u) / d)\n"
                  "p' = p * (1 - lr * decoupledWeightDecay) - k * u",
       .notes = "State starts at 0. mean(r') is over the rows of one matrix, and rms is the root "
                "mean square of a whole tensor. r and c are float64 beside a float64 weight, and "
                "otherwise float32. An empty weight only has its count advanced.",
       .may_flush_subnormals = false});

  static void Check(auto& a) {
    CheckFactors(a.call(), IndexOf(kParams, "rowVarsRefOptional"),
                 IndexOf(kParams, "colVarsRefOptional"));
  }

  static AdafactorProblem Lower(const auto& a, const StepRule& rule) {
    return {.rule = rule,
            .row_variances = a.tensors("rowVarsRefOptional"),
            .column_variances = a.tensors("colVarsRefOptional"),
            .lr = a.number("lr"),
            .beta2_decay = a.number("beta2Decay"),
            .eps1 = a.number("eps1"),
            .eps2 = a.number("eps2"),
            .threshold = a.number("d"),
            .decay = a.number("decoupledWeightDecay"),
            .eps1_of_dtype = a.on("eps1OfDtype")};
  }
};

}  // namespace opsnn::ops
