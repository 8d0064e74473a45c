// Gates: they choose the experts of each token, and weigh them.
#pragma once

#include "engine/routing.h"
#include "ops/experts/params.h"

namespace opsnn::ops::experts {

inline constexpr Param kLogits = Input("x", "the logits, [T, E] or [B, T, E]");
inline constexpr Param kFinished =
    Input("finished", "for each token, whether it needs no expert").Optional().Of({kBool});
inline constexpr Param kChoices = Int("k", "K, how many experts a token chooses").Default(1);
inline constexpr Param kGateWeights = Output("y", "the weights, [..., K]");
inline constexpr Param kChosen = Output("experts", "the chosen, best first, [..., K]").Of({kInt32});
inline constexpr Param kRenorm = Flag("renorm", "1 to divide a softmax's weights by their sum");
inline constexpr Param kNormType = Flag("normType", "0 for a softmax, 1 for a sigmoid");
inline constexpr Param kRoutedScale =
    Double("scale", "multiplies the weights").In(kFinite).Default(1);
inline constexpr Param kGateEpsilon =
    Double("eps", "added to the sum of the weights").In(kNonNegative).Default(1e-20);

// Returns the shape of the weights.
Shape InferChoices(auto& a) {
  const int64_t tokens = CheckedRows(a, "x", 3);
  const TensorView& x = a.tensor("x");
  a.ExpectRange("k", 0, Countable("x", "experts", WidthOf(x)));
  Countable("k", "choices", tokens, a.integer("k"));
  Shape shape = x.shape();
  shape[x.rank - 1] = a.integer("k");
  a.Output("y", shape, x.dtype);
  a.Output("experts", shape, kInt32);
  return shape;
}

inline std::span<const int64_t> TokenAxesOf(const TensorView& x) {
  return x.shape().first(x.rank - 1);
}

GatingProblem LowerChoices(const auto& a) {
  return {.logits = &a.tensor("x"),
          .choices = a.integer("k"),
          .weights = &a.tensor("y"),
          .experts = &a.tensor("experts")};
}

GateWeights GateWeightsOf(const auto& a) {
  return {a.on("normType"), a.on("normType") || a.on("renorm"), a.number("scale"), a.number("eps")};
}

struct MoeGatingTopKSoftmax {
  static constexpr auto kParams =
      Params(kLogits, kFinished, kChoices, kGateWeights, kChosen,
             Output("pairs", "k * T + t, as `MoeInitRouting` takes it").Of({kInt32}));
  static constexpr Definition kDefinition = {
      .name = "MoeGatingTopKSoftmax",
      .summary = "Chooses the experts with the largest softmax.",
      .formula = "y, experts = topk(softmax(x), k)\nexperts[finished] = E",
      .notes = "Of equal logits the first wins, and a NaN is above every number.",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    a.Output("pairs", InferChoices(a), kInt32);
    a.ExpectShape("finished", TokenAxesOf(a.tensor("x")));
  }

  static GatingProblem Lower(const auto& a) {
    GatingProblem problem = LowerChoices(a);
    problem.finished = TableOf(a, "finished");
    problem.numbers = &a.tensor("pairs");
    return problem;
  }
};

struct MoeGatingTopKSoftmaxV2 {
  static constexpr auto kParams =
      Params(kLogits, kFinished, kChoices, kRenorm, Bool("wantScores", "also give the softmax"),
             kGateWeights, kChosen, Output("scores", "softmax(x)").UsedIf("wantScores"));
  static constexpr Definition kDefinition = {
      .name = "MoeGatingTopKSoftmaxV2",
      .summary = "`MoeGatingTopKSoftmax`, with weights that may sum to 1.",
      .formula = "y, experts = topk(softmax(x), k)\nif renorm: y /= sum(y)\nexperts[finished] = E",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    InferChoices(a);
    a.ExpectShape("finished", TokenAxesOf(a.tensor("x")));
    a.Output("scores", a.tensor("x").shape(), kFloat32);
  }

  static GatingProblem Lower(const auto& a) {
    GatingProblem problem = LowerChoices(a);
    problem.finished = TableOf(a, "finished");
    problem.rule.renormalizes = a.on("renorm");
    problem.scores = a.optional("scores");
    return problem;
  }
};

// Its parameters, with any further tensors after the bias.
constexpr auto GroupedGateParams(const auto&... lookup) {
  return Params(kLogits, Input("bias", "[E], which sways only the choice").Optional(), lookup...,
                kChoices, Int("kGroup", "how many groups a token chooses from").Default(1),
                Int("groupCount", "how many equal groups the experts form").Default(1),
                Flag("groupMode", "rank groups by 0: their best merit; 1: the sum of the best two"),
                kRenorm, kNormType, Bool("outFlag", "no effect: the scores are written if given"),
                kRoutedScale, kGateEpsilon, kGateWeights, kChosen,
                Output("scores", "shaped like x").Optional());
}

struct MoeGatingTopK {
  static constexpr auto kParams = GroupedGateParams();
  static constexpr Definition kDefinition = {
      .name = "MoeGatingTopK",
      .summary = "Chooses the best groups of experts, and then the best experts in those.",
      .formula =
          "scores  = normType ? sigmoid(x) : softmax(x)\n"
          "merits  = scores + bias\n"
          "experts = the k best merits in the kGroup best groups\n"
          "y       = scores[experts]\n"
          "if normType or renorm: y /= sum(y) + eps\n"
          "y      *= scale",
      .notes =
          "Merits are float32. Of equal ones the first wins, and a NaN is above every number. "
          "torch_npu's backward pass reads the scores whatever `outFlag` says.",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    InferChoices(a);
    const int64_t experts = WidthOf(a.tensor("x")), groups = a.integer("groupCount");
    a.ExpectShape("bias", {experts});
    a.ExpectRange("groupCount", 1, std::max<int64_t>(experts, 1));
    if (experts % groups != 0) {
      Refuse("groupCount: expected a divisor of ", experts, ", given ", groups);
    }
    a.ExpectRange("kGroup", 1, groups);
    a.ExpectRange("k", 0, experts / groups * a.integer("kGroup"));
    if (a.on("groupMode") && groups > 1 && groups == experts) {
      Refuse("groupMode: expected 0, since a group has one expert, given 1");
    }
    a.Output("scores", a.tensor("x").shape(), kFloat32);
  }

  static GatingProblem Lower(const auto& a) {
    GatingProblem problem = LowerChoices(a);
    problem.rule = GateWeightsOf(a);
    problem.bias = TableOf(a, "bias");
    problem.groups = a.integer("groupCount");
    problem.chosen_groups = a.integer("kGroup");
    problem.groups_by_best_two = a.on("groupMode");
    problem.scores = a.optional("scores");
    return problem;
  }
};

struct MoeGatingTopKV2 {
  static constexpr auto kParams =
      GroupedGateParams(IndexInput("tokenIds", "for each token, its row of the table").Optional(),
                        IndexInput("table", "the experts of each id, [V, K]").UsedIf("tokenIds"));
  static constexpr Definition kDefinition = {
      .name = "MoeGatingTopKV2",
      .summary = "`MoeGatingTopK`, whose experts may come from a table.",
      .formula = "with tokenIds: experts = table[tokenIds], weighed as by MoeGatingTopK",
      .notes = "With a table, the bias and the groups choose nothing.",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    MoeGatingTopK::Infer(a);
    if (!a.on("tokenIds")) return ExpectAbsent(a.call(), {"table"}, "tokenIds is null");
    a.ExpectShape("tokenIds", TokenAxesOf(a.tensor("x")));
    a.ExpectShape("table", {DimOf(a.tensor("table"), 0), a.integer("k")});
  }

  static GatingProblem Lower(const auto& a) {
    GatingProblem problem = MoeGatingTopK::Lower(a);
    problem.keys = TableOf(a, "tokenIds");
    problem.fixed_choices = TableOf(a, "table");
    return problem;
  }
};

struct MoeGatingTopKBackward {
  static constexpr auto kParams =
      Params(Input("scores", "of the forward call, [T, E]"), Input("dy", "[T, K]"),
             IndexInput("experts", "of the forward call, [T, K]"), kRenorm, kNormType, kRoutedScale,
             kGateEpsilon, Output("dx", "the gradient of the logits, [T, E]"));
  static constexpr Definition kDefinition = {
      .name = "MoeGatingTopKBackward",
      .summary = "The gradient of `MoeGatingTopK`.",
      .formula = "dx = d sum(dy * y) / dx, for these experts",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    const int64_t tokens = CheckedRows(a, "scores");
    Countable("scores", "experts", WidthOf(a.tensor("scores")));
    a.ExpectShape("dy", {tokens, DimOf(a.tensor("dy"), 1)});
    a.ExpectShape("experts", a.tensor("dy").shape());
    a.Output("dx", a.tensor("scores").shape(), a.tensor("dy").dtype);
  }

  static GatingGradientProblem Lower(const auto& a) {
    return {&a.tensor("scores"), TableOf(a, "dy"), TableOf(a, "experts"), GateWeightsOf(a),
            &a.tensor("dx")};
  }
};

}  // namespace opsnn::ops::experts
