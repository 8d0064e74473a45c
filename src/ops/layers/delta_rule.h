// The gated delta rule: the linear attention of Qwen3-Next and its relatives.
#pragma once

#include "engine/delta_rule.h"
#include "ops/layers/common.h"

namespace opsnn::ops::layers {

struct GatedDeltaRule {
  static constexpr Param kQuery = Input("query", "[T, Nk, Dk], the sequences end to end");
  static constexpr Param kKey = Input("key", "shaped like query");
  static constexpr Param kValue = Input("value", "[T, Nv, Dv], with Nv a multiple of Nk");
  static constexpr Param kRate = Input("beta", "[T, Nv]; 1 if absent").Optional();
  static constexpr Param kDecay =
      Input("g", "the logarithm of the decay, [T, Nv]; 0 if absent").Optional();
  static constexpr Param kLengths =
      Input("lengths", "of each sequence; if absent there is one").Optional().Of(kIndexTypes);
  static constexpr Param kScale = Float("scale", "multiplies the queries").In(kFinite).Default(1);
  static constexpr Param kResult = Output("out", "shaped like value");
  static constexpr std::string_view kFormula =
      "for each token of a sequence, and each head with its state S, [Dv, Dk]:\n"
      "S   = S * exp(g)\n"
      "S   = S + outer(beta * (value - S @ key), key)\n"
      "out = scale * S @ query";
  static constexpr int64_t kMostKeyFeatures = 1 << 16;

  // Returns the shape of a state for each sequence.
  static Shape InferTokens(auto& a) {
    a.ExpectRank("query", 3, 3);
    const TensorView &query = a.tensor("query"), &value = a.tensor("value");
    if (query.dims[1] == 0 || query.dims[2] > kMostKeyFeatures) {
      Refuse("query: expected at least one head, of at most ", kMostKeyFeatures,
             " features, given shape ", query.shape());
    }
    a.ExpectShape("key", query.shape());
    const int64_t tokens = query.dims[0];
    const int64_t heads = std::max<int64_t>(DimOf(value, 1) / query.dims[1], 1) * query.dims[1];
    const Shape values = {tokens, heads, DimOf(value, 2)};
    if (!std::ranges::equal(value.shape(), values)) {
      Refuse("value: expected shape ", values, ", or another multiple of the query's heads, given ",
             value.shape());
    }
    a.ExpectShape("beta", {tokens, heads});
    a.ExpectShape("g", {tokens, heads});
    a.ExpectRank("lengths", 0, 1);
    a.Output("out", values, value.dtype);
    return {a.on("lengths") ? a.tensor("lengths").size : 1, heads, values[2], query.dims[2]};
  }

  static DeltaRuleProblem LowerTokens(const auto& a) {
    return {.query = &a.tensor("query"),
            .key = &a.tensor("key"),
            .value = &a.tensor("value"),
            .rate = a.optional("beta"),
            .decay = a.optional("g"),
            .lengths = a.optional("lengths"),
            .out = &a.tensor("out"),
            .scale = a.number("scale")};
  }
};

struct RecurrentGatedDeltaRule : GatedDeltaRule {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kRate, InPlace("state", "a pool of states, [slots, Nv, Dv, Dk]"),
             kLengths,
             Input("stateIndices", "[T]: the slot that takes the state after each token")
                 .Optional()
                 .Of(kIndexTypes),
             kDecay, Input("gk", "not supported: must be null").Optional(),
             Input("accepted",
                   "for each sequence, how many tokens of its last call were kept; 1 if absent")
                 .Optional()
                 .Of(kIndexTypes),
             kScale, kResult);
  static constexpr Definition kDefinition = {
      .name = "RecurrentGatedDeltaRule",
      .summary = "Decoding steps of the gated delta rule, on a pool of states.",
      .formula = kFormula,
      .notes =
          "A sequence starts from the slot of its token number accepted - 1, and its state stays "
          "in float32 between tokens. Without stateIndices, sequence b updates slot b. Sequences "
          "that share a slot take effect in order. Tokens after the last sequence give 0.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    if (a.on("gk")) Refuse("gk: expected null, given a tensor, which no client defines");
    if (a.on("accepted") && !a.on("stateIndices")) {
      Refuse("accepted: expected null, since there are no stateIndices, given a tensor");
    }
    Shape states = InferTokens(a);
    a.ExpectShape("stateIndices", {a.tensor("query").dims[0]});
    a.ExpectShape("accepted", {states[0]});
    states[0] = std::max(DimOf(a.tensor("state"), 0), a.on("stateIndices") ? 0 : states[0]);
    a.ExpectShape("state", states);
  }

  static DeltaRuleProblem Lower(const auto& a) {
    DeltaRuleProblem problem = LowerTokens(a);
    problem.initial = problem.states = &a.tensor("state");
    problem.slots = a.optional("stateIndices");
    problem.accepted = a.optional("accepted");
    return problem;
  }
};

struct ChunkGatedDeltaRule : GatedDeltaRule {
  static constexpr auto kParams = Params(
      kQuery, kKey, kValue, kRate,
      Input("initialState", "[sequences, Nv, Dv, Dk]; 0 if absent").Optional().SafeIfSame(),
      kLengths, kScale, kDecay, kResult, Output("finalState", "the state after each sequence"));
  static constexpr Definition kDefinition = {
      .name = "ChunkGatedDeltaRule",
      .summary = "The gated delta rule over whole prompts.",
      .formula = kFormula,
      .notes =
          "It runs token by token, with the state in float32. Tokens after the last sequence give "
          "0.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    const Shape states = InferTokens(a);
    a.ExpectShape("initialState", states);
    a.Output("finalState", states,
             a.on("initialState") ? a.tensor("initialState").dtype : a.tensor("value").dtype);
  }

  static DeltaRuleProblem Lower(const auto& a) {
    DeltaRuleProblem problem = LowerTokens(a);
    problem.initial = a.optional("initialState");
    problem.states = &a.tensor("finalState");
    return problem;
  }
};

}  // namespace opsnn::ops::layers
