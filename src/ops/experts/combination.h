// Operators that sum the rows of each token, and the gradients of both directions.
#pragma once

#include <utility>

#include "ops/experts/dispatch.h"

namespace opsnn::ops::experts {

inline constexpr Param kExpertRows = Input("rows", "what the experts computed, [R, H]");
inline constexpr Param kGivenRowOfPair = IndexInput("rowOfPair", "the row of each pair, [T * K]");
inline constexpr Param kPairWeights = Input("probs", "the weight of each pair, [T, K]").Optional();
inline constexpr Param kPaddedShape = IntArray("restoreShape", "only for padded calls").Optional();
inline constexpr Param kCombined = Output("out", "the tokens, [T, H]");
inline constexpr Param kRowGradient = Input("dRows", "the gradient of the rows, [R, H]");
inline constexpr Param kTokenGradient = Input("dOut", "the gradient of the tokens, [T, H]");
inline constexpr std::string_view kDropped =
    "A pair was dropped, and counts as a row of zeros, if its row is -1, or from R to T * K - 1.";

// The number of tokens, which `probs` gives, or else the pairs when each token has so many.
int64_t InferTokens(auto& a, int64_t per_token) {
  int64_t tokens = a.tensor("rowOfPair").size / per_token;
  if (a.on("probs")) {
    tokens = CheckedRows(a, "probs");
    per_token = WidthOf(a.tensor("probs"));
  }
  a.ExpectShape("rowOfPair", {Countable("rowOfPair", "pairs", tokens, per_token)});
  return tokens;
}

inline TokenLinks PairLinks(const SmallTable& rows_of_pairs, const TensorView& tokens,
                            const TensorView& rows) {
  return {RowCountOf(tokens), RowCountOf(rows), rows_of_pairs.size(), rows_of_pairs};
}

CombinationProblem LowerWeightedSum(const auto& a) {
  return {.links = PairLinks(TableOf(a, "rowOfPair"), a.tensor("out"), a.tensor("rows")),
          .from = &a.tensor("rows"),
          .to = &a.tensor("out"),
          .weights = TableOf(a, "probs")};
}

struct MoeTokenUnpermute {
  static constexpr auto kParams =
      Params(kExpertRows, kGivenRowOfPair, kPairWeights, kNotPadded, kPaddedShape, kCombined);
  static constexpr Definition kDefinition = {
      .name = "MoeTokenUnpermute",
      .summary = "Sums the rows of each token, undoing `MoeTokenPermute`. Without weights, K is 1.",
      .formula = "out[t] = sum over k of probs[t, k] * rows[rowOfPair[t * K + k]]",
      .notes = kDropped,
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    ExpectNotPadded(a);
    CheckedRows(a, "rows");
    a.Output("out", {InferTokens(a, 1), WidthOf(a.tensor("rows"))}, a.tensor("rows").dtype);
  }

  static CombinationProblem Lower(const auto& a) { return LowerWeightedSum(a); }
};

struct MoeTokenUnpermuteGrad {
  static constexpr auto kParams =
      Params(kExpertRows.Optional(), kTokenGradient, kGivenRowOfPair, kPairWeights, kNotPadded,
             kPaddedShape, Output("dRows", "like rows, or else [T * K, H]"),
             Output("dProbs", "[T, K]").UsedIf("probs"));
  static constexpr Definition kDefinition = {.name = "MoeTokenUnpermuteGrad",
                                             .summary = "The gradients of `MoeTokenUnpermute`.",
                                             .formula =
                                                 "r = rowOfPair[t * K + k]\n"
                                                 "dRows[r]    += probs[t, k] * dOut[t]\n"
                                                 "dProbs[t, k] = dot(rows[r], dOut[t])",
                                             .notes = kDropped,
                                             .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    ExpectNotPadded(a);
    const int64_t tokens = CheckedRows(a, "dOut"), width = WidthOf(a.tensor("dOut"));
    const int64_t each = a.on("probs") ? DimOf(a.tensor("probs"), 1) : 1;
    a.ExpectShape("probs", {tokens, each});
    a.ExpectShape("rowOfPair", {Countable("rowOfPair", "pairs", tokens, each)});
    if (a.on("probs")) ExpectGiven("rows", a.on("rows"), "there are probs");
    const int64_t rows = a.on("rows") ? DimOf(a.tensor("rows"), 0) : tokens * each;
    a.ExpectShape("rows", {Countable("rows", "rows", rows), width});
    a.Output("dRows", {rows, width}, a.tensor("dOut").dtype);
    if (a.on("probs")) a.Output("dProbs", {tokens, each}, a.tensor("probs").dtype);
  }

  static CombinationProblem Lower(const auto& a) {
    return {.links = PairLinks(TableOf(a, "rowOfPair"), a.tensor("dOut"), a.tensor("dRows")),
            .towards_rows = true,
            .from = &a.tensor("dOut"),
            .to = &a.tensor("dRows"),
            .weights = TableOf(a, "probs"),
            .rows = a.on("probs") ? &a.tensor("rows") : nullptr,
            .by_column = TableOf(a, "dProbs")};
  }
};

struct MoeTokenPermuteGrad {
  static constexpr auto kParams =
      Params(kRowGradient, kGivenRowOfPair, Int("k", "K, the experts of each token").Default(1),
             kNotPadded, Output("dx", "[T, H]"));
  static constexpr Definition kDefinition = {
      .name = "MoeTokenPermuteGrad",
      .summary = "The gradient of `MoeTokenPermute`.",
      .formula = "dx[t] = sum over k of dRows[rowOfPair[t * K + k]]",
      .notes = kDropped,
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    ExpectNotPadded(a);
    CheckedRows(a, "dRows");
    a.ExpectRange("k", 1);
    const int64_t tokens = a.tensor("rowOfPair").size / a.integer("k");
    a.ExpectShape("rowOfPair", {Countable("rowOfPair", "pairs", tokens * a.integer("k"))});
    a.Output("dx", {tokens, WidthOf(a.tensor("dRows"))}, a.tensor("dRows").dtype);
  }

  static CombinationProblem Lower(const auto& a) {
    return {.links = PairLinks(TableOf(a, "rowOfPair"), a.tensor("dx"), a.tensor("dRows")),
            .from = &a.tensor("dRows"),
            .to = &a.tensor("dx")};
  }
};

inline constexpr Param kFinalRows = Input("rows", "what the experts computed, [R, H] or [E, C, H]");
inline constexpr Param kFirstSkip = Input("skip1", "added to the result, [T, H]").Optional();
inline constexpr Param kSecondSkip = Input("skip2", "likewise").Optional();
inline constexpr Param kExpertBias =
    Input("bias", "added to each expert's rows, [E, H]").Optional();
inline constexpr Param kBiasExperts = kTokenExperts.UsedIf("bias");
inline constexpr Param kPairOrder =
    Int("mode", "pair (t, k) is at k * T + t in modes 0 and 1, and at t * K + k in 2 and 3")
        .In({0, 3, "a number from 0 to 3"})
        .Default(0);

constexpr Definition Finalizing(std::string_view name, std::string_view summary) {
  return {.name = name,
          .summary = summary,
          .formula =
              "out[t] = skip1[t] + skip2[t]\n"
              "       + sum over k of probs[t, k] * (rows[rowOfPair[t, k]] + bias[experts[t, k]])",
          .notes = kDropped,
          .dtypes = kTokenTypes};
}

void InferFinal(auto& a, int64_t per_token) {
  CheckedRows(a, "rows", 3);
  const Shape shape{InferTokens(a, per_token), WidthOf(a.tensor("rows"))};
  a.ExpectShape("skip1", shape);
  a.ExpectShape("skip2", shape);
  if (const TensorView* bias = a.optional("bias")) {
    a.ExpectShape("bias", {Countable("bias", "experts", DimOf(*bias, 0)), shape[1]});
    a.ExpectShape("experts", {shape[0], a.on("probs") ? WidthOf(a.tensor("probs")) : per_token});
  }
  a.Output("out", shape, a.tensor("rows").dtype);
}

CombinationProblem LowerFinal(const auto& a, int64_t mode) {
  CombinationProblem problem = LowerWeightedSum(a);
  problem.links.by_choice = mode < 2;
  problem.addends[0] = a.optional("skip1");
  problem.addends[1] = a.optional("skip2");
  problem.bias = a.optional("bias");
  problem.experts = TableOf(a, "experts");
  return problem;
}

struct MoeFinalizeRouting {
  static constexpr auto kParams = Params(kFinalRows, kFirstSkip, kSecondSkip, kExpertBias,
                                         kPairWeights, kGivenRowOfPair, kBiasExperts, kCombined);
  static constexpr Definition kDefinition =
      Finalizing("MoeFinalizeRouting", "`MoeFinalizeRoutingV2` in mode 0.");

  static void Infer(auto& a) { InferFinal(a, 1); }
  static CombinationProblem Lower(const auto& a) { return LowerFinal(a, 0); }
};

struct MoeFinalizeRoutingV2 {
  static constexpr auto kParams =
      Params(kFinalRows, kGivenRowOfPair, kFirstSkip, kSecondSkip, kExpertBias, kPairWeights,
             kBiasExperts, kPairOrder, kCombined);
  static constexpr Definition kDefinition = Finalizing(
      "MoeFinalizeRoutingV2",
      "Sums the rows of each token, with biases and skip connections. Without weights, K is 1.");

  static void Infer(auto& a) { InferFinal(a, 1); }
  static CombinationProblem Lower(const auto& a) { return LowerFinal(a, a.integer("mode")); }
};

struct MoeFinalizeRoutingV4 {
  static constexpr Param kNoArray = IntArray("", "not supported: must be null").Optional();
  static constexpr auto kParams =
      Params(kFinalRows, kGivenRowOfPair, kFirstSkip, kSecondSkip, kExpertBias, kPairWeights,
             kBiasExperts, Unsupported("unused1"), Unsupported("unused2"), Unsupported("unused3"),
             Unsupported("unused4"), kPairOrder, kNoArray.With(&Param::name, "unused5"),
             kNoArray.With(&Param::name, "unused6"), kNoArray.With(&Param::name, "unused7"),
             Int("k", "K, if there are no weights").Default(1), kCombined);
  static constexpr Definition kDefinition = Finalizing(
      "MoeFinalizeRoutingV4", "`MoeFinalizeRoutingV2`, with any K even without weights.");

  static void Infer(auto& a) {
    ExpectAbsent(a.call(),
                 {"unused1", "unused2", "unused3", "unused4", "unused5", "unused6", "unused7"});
    if (!a.on("probs")) a.ExpectRange("k", 1);
    InferFinal(a, std::max<int64_t>(a.integer("k"), 1));
  }

  static CombinationProblem Lower(const auto& a) { return LowerFinal(a, a.integer("mode")); }
};

inline constexpr Param kMapIndices =
    IndexInput("indices", "the row of each pair; if padded, the token of each row");
inline constexpr Param kMapProbs = Input("probs", "[T, E]").Optional();
inline constexpr Param kRestoreShape = IntArray("restoreShape", "[T, H]");

// Rows come in whole multiples of the tokens, or if padded of the experts, where those are known.
inline int64_t WholeRows(int64_t rows, int64_t takers) {
  return takers > 0 ? rows / takers * takers : 0;
}

// For the forms whose weights, if any, are [T, E]. Returns the number of rows that fits.
int64_t InferMapWeights(auto& a, int64_t tokens, int64_t rows) {
  if (!a.on("probs")) return a.on("padded") ? rows : WholeRows(rows, tokens);
  const int64_t experts = Countable("probs", "experts", DimOf(a.tensor("probs"), 1));
  a.ExpectShape("probs", {tokens, experts});
  a.ExpectShape("map", {tokens, experts});
  if (!a.on("padded")) ExpectGiven("map", a.on("map"), "there are probs");
  return WholeRows(rows, a.on("padded") ? experts : tokens);
}

// `by_column` is a table [T, E] that the links' columns are needed for, if there is one.
TokenLinks MapLinks(const auto& a, const TensorView& tokens, const TensorView& rows,
                    const SmallTable& by_column) {
  TokenLinks links = PairLinks(TableOf(a, "indices"), tokens, rows);
  if (a.on("padded")) {
    std::swap(links.rows, links.tokens);
    if (by_column) links.columns = by_column.columns();
  } else if (by_column) {
    links.map = TableOf(a, "map");
  }
  return links;
}

struct MoeTokenUnpermuteWithRoutingMap {
  static constexpr auto kParams = Params(
      kExpertRows, kMapIndices, kRoutingMap.Optional(), kMapProbs, kMapPadded, kRestoreShape,
      kCombined, IndexOutput("sortedRows", "the rows in the order of their tokens, [R]").Optional(),
      IndexOutput("sortedTokens", "those tokens, [R]").Optional(),
      Output("weights", "of each pair; if padded, of each row").UsedIf("probs"));
  static constexpr Definition kDefinition = {
      .name = "MoeTokenUnpermuteWithRoutingMap",
      .summary = "Sums the rows of each token, undoing `MoeTokenPermuteWithRoutingMap`.",
      .formula = "out[t] = sum over the rows r of token t of probs[t, expert of r] * rows[r]",
      .notes = "The map is read only to find the weights of a call that is not padded.",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    const int64_t given = CheckedRows(a, "rows");
    a.ExpectLength("restoreShape", 2, 2);
    a.ExpectRange("restoreShape", 0, INT32_MAX - 1);
    const Shape shape = a.integers("restoreShape");
    const int64_t rows = InferMapWeights(a, shape[0], given);
    a.ExpectShape("rows", {rows, shape[1]});
    a.ExpectShape("indices", {rows});
    a.Output("out", shape, a.tensor("rows").dtype);
    a.Output("sortedRows", {rows}, a.tensor("indices").dtype);
    a.Output("sortedTokens", {rows}, a.tensor("indices").dtype);
    if (a.on("probs")) a.Output("weights", {rows}, a.tensor("probs").dtype);
  }

  static CombinationProblem Lower(const auto& a) {
    return {.links = MapLinks(a, a.tensor("out"), a.tensor("rows"), TableOf(a, "probs")),
            .from = &a.tensor("rows"),
            .to = &a.tensor("out"),
            .weights = TableOf(a, "probs"),
            .link_weights = TableOf(a, "weights"),
            .sorted_rows = TableOf(a, "sortedRows"),
            .sorted_tokens = TableOf(a, "sortedTokens")};
  }
};

struct MoeTokenUnpermuteWithRoutingMapGrad {
  static constexpr auto kParams =
      Params(kTokenGradient, IndexInput("indices", "sortedRows of the forward call, [R]"),
             IndexInput("sortedTokens", "of the forward call; read only if padded"),
             kRoutingMap.Optional(), kExpertRows.UsedIf("probs"), kMapProbs, kMapPadded,
             IntArray("restoreShape", "[T, H], the shape of dOut").Optional(),
             Output("dRows", "[R, H]"), Output("dProbs", "[T, E]").UsedIf("probs"));
  static constexpr Definition kDefinition = {
      .name = "MoeTokenUnpermuteWithRoutingMapGrad",
      .summary = "The gradients of `MoeTokenUnpermuteWithRoutingMap`.",
      .formula =
          "for row r of token t and expert e:\n"
          "dRows[r]     = probs[t, e] * dOut[t]\n"
          "dProbs[t, e] = dot(rows[r], dOut[t])",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    const int64_t tokens = CheckedRows(a, "dOut");
    const TensorView& gradient = a.tensor("dOut");
    if (a.on("restoreShape") && !std::ranges::equal(a.integers("restoreShape"), gradient.shape())) {
      Refuse("restoreShape: expected null or ", gradient.shape(), ", given ",
             a.integers("restoreShape"));
    }
    const int64_t rows =
        InferMapWeights(a, tokens, Countable("indices", "rows", DimOf(a.tensor("indices"), 0)));
    a.ExpectShape("indices", {rows});
    a.ExpectShape("sortedTokens", {rows});
    a.ExpectShape("rows", {rows, WidthOf(gradient)});
    a.Output("dRows", {rows, WidthOf(gradient)}, gradient.dtype);
    if (a.on("probs")) a.Output("dProbs", a.tensor("probs").shape(), a.tensor("probs").dtype);
  }

  static CombinationProblem Lower(const auto& a) {
    TokenLinks links = MapLinks(a, a.tensor("dOut"), a.tensor("dRows"), TableOf(a, "probs"));
    if (a.on("padded")) links.rows = std::exchange(links.tokens, TableOf(a, "sortedTokens"));
    return {.links = links,
            .towards_rows = true,
            .from = &a.tensor("dOut"),
            .to = &a.tensor("dRows"),
            .weights = TableOf(a, "probs"),
            .rows = a.optional("rows"),
            .by_column = TableOf(a, "dProbs")};
  }
};

struct MoeTokenPermuteWithRoutingMapGrad {
  static constexpr auto kParams =
      Params(kRowGradient, Input("dRowProbs", "[R]").Optional(), kMapIndices, kRoutingMap,
             kExpertCount, Int("tokenNum", "T, the number of tokens"), kMapPadded,
             Output("dx", "[T, H]"), Output("dProbs", "[T, E]").UsedIf("dRowProbs"));
  static constexpr Definition kDefinition = {
      .name = "MoeTokenPermuteWithRoutingMapGrad",
      .summary = "The gradients of `MoeTokenPermuteWithRoutingMap`.",
      .formula =
          "for row r of token t and expert e:\n"
          "dx[t]       += dRows[r]\n"
          "dProbs[t, e] = dRowProbs[r]",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    a.ExpectRange("expertNum", 0, INT32_MAX - 1);
    a.ExpectRange("tokenNum", 0, INT32_MAX - 1);
    const Shape map{a.integer("tokenNum"), a.integer("expertNum")};
    a.ExpectShape("map", map);
    const int64_t rows = WholeRows(CheckedRows(a, "dRows"), map[a.on("padded") ? 1 : 0]);
    const TensorView& gradient = a.tensor("dRows");
    a.ExpectShape("dRows", {rows, WidthOf(gradient)});
    a.ExpectShape("dRowProbs", {rows});
    a.ExpectShape("indices", {rows});
    a.Output("dx", {map[0], WidthOf(gradient)}, gradient.dtype);
    if (a.on("dRowProbs")) a.Output("dProbs", map, a.tensor("dRowProbs").dtype);
  }

  static CombinationProblem Lower(const auto& a) {
    return {.links = MapLinks(a, a.tensor("dx"), a.tensor("dRows"), TableOf(a, "dProbs")),
            .from = &a.tensor("dRows"),
            .to = &a.tensor("dx"),
            .row_values = TableOf(a, "dRowProbs"),
            .by_column = TableOf(a, "dProbs")};
  }
};

}  // namespace opsnn::ops::experts
