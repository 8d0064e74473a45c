// Operators that send tokens to their experts. engine/routing.h says what pairs and rows are.
#pragma once

#include <tuple>

#include "engine/routing.h"
#include "ops/experts/params.h"

namespace opsnn::ops::experts {

inline constexpr Param kTokens = Input("x", "the tokens, [T, H]");
inline constexpr Param kTokenExperts = IndexInput("experts", "each token's choices, [T, K]");
inline constexpr Param kActiveRows =
    Int("activeNum", "the most rows; 0 or less for all").Default(0);
inline constexpr Param kCapacity =
    Int("capacity", "C, the rows of each expert if padded").Default(0);
inline constexpr Param kExpertCount = Int("expertNum", "E, the number of experts");
inline constexpr Param kPadded = Flag("padded", "1 to drop or pad each expert's rows to C");
inline constexpr Param kNotPadded = Bool("padded", "not supported: must be false");
inline constexpr Param kRows = Output("rows", "the tokens in the order of their experts");
inline constexpr Param kRowOfPair = IndexOutput("rowOfPair", "the row of each pair, [T * K]");
inline constexpr Param kCodeScale =
    Input("scale", "static: one number; dynamic: [1, H], or a row for each active expert")
        .Optional()
        .Of(kTokenTypes);
inline constexpr Param kCodeOffset =
    Input("offset", "static: one number").Optional().Of(kTokenTypes);
inline constexpr Param kTallyMode =
    Int("tallyMode", "1 for running totals; 0 or 2 for counts").In({0, 2, "0, 1 or 2"}).Default(0);
inline constexpr Param kWantCounts = Bool("countsFlag", "no effect: counts are written if given");
inline constexpr Param kTally = IndexOutput("tally", "the pairs of each expert, [E]").Optional();
inline constexpr Param kCounts = IndexOutput("counts", "the same, always as counts").Optional();
inline constexpr Param kRowScales =
    Output("rowScales", "one for each row").Optional().Of(kTokenTypes);

void ExpectNotPadded(const auto& a) {
  if (a.on("padded")) Refuse("padded: expected false, since it is not supported, given true");
}

// Codes stay codes, and floats may change their dtype.
void InferRows(auto& a, const Shape& shape, DType dtype) {
  a.Output("rows", shape, dtype);
  if (!IsFloat(dtype) || !IsFloat(a.tensor("rows").dtype)) a.ExpectDType("rows", dtype);
}

// Returns their number.
int64_t InferPairs(auto& a) {
  const int64_t tokens = CheckedRows(a, "x"), each = DimOf(a.tensor("experts"), 1);
  a.ExpectShape("experts", a.tensor("experts").rank < 2 ? Shape{tokens} : Shape{tokens, each});
  const int64_t pairs = Countable("experts", "pairs", tokens, each);
  a.Output("rowOfPair", {pairs}, kInt32);
  return pairs;
}

DispatchProblem LowerPairs(const auto& a) {
  return {.choices = TableOf(a, "experts"),
          .per_token = DimOf(a.tensor("experts"), 1),
          .x = &a.tensor("x"),
          .rows = &a.tensor("rows"),
          .row_of_pair = TableOf(a, "rowOfPair")};
}

// For the forms that know the number of experts. Returns that of the rows.
int64_t InferSeats(auto& a, DType dtype) {
  const int64_t pairs = InferPairs(a), width = WidthOf(a.tensor("x"));
  const int64_t most = a.integer("activeNum");
  a.ExpectRange("expertNum", 1, INT32_MAX - 1);
  if (!a.on("padded")) {
    InferRows(a, {most > 0 ? std::min(most, pairs) : pairs, width}, dtype);
    return a.tensor("rows").dims[0];
  }
  a.ExpectRange("capacity", 0);
  const int64_t rows = Countable("capacity", "rows", a.integer("expertNum"), a.integer("capacity"));
  InferRows(a, {a.integer("expertNum"), a.integer("capacity"), width}, dtype);
  return rows;
}

DispatchProblem LowerSeats(const auto& a) {
  DispatchProblem problem = LowerPairs(a);
  problem.experts = problem.end_expert = a.integer("expertNum");
  if (a.on("padded")) problem.capacity = a.integer("capacity");
  problem.tally = TableOf(a, "tally");
  return problem;
}

void InferCoding(auto& a, int64_t active_experts) {
  const TensorView &x = a.tensor("x"), *scale = a.optional("scale");
  if (!IsFloat(x.dtype)) Refuse("x: expected floats to quantize, given dtype ", x.dtype);
  if (a.integer("quantMode") == 0) {
    ExpectGiven("scale", scale != nullptr, "quantMode is 0");
    a.ExpectShape("scale", {1});
    a.ExpectShape("offset", {1});
    return;
  }
  ExpectAbsent(a.call(), {"offset"}, "quantMode is 1");
  const bool shared = scale != nullptr && DimOf(*scale, 0) == 1;
  a.ExpectShape("scale", {shared ? 1 : active_experts, WidthOf(x)});
}

void LowerCoding(const auto& a, DispatchProblem& problem) {
  using enum DispatchProblem::Coding;
  problem.coding = a.integer("quantMode") == 0 ? kStatic : kDynamic;
  problem.scale = TableOf(a, "scale");
  problem.offset = TableOf(a, "offset");
}

struct MoeTokenPermute {
  static constexpr auto kParams =
      Params(kTokens, IndexInput("experts", "each token's choices, [T, K] or [T]"),
             Int("rowCount", "the most rows; if negative, how many to drop; 0 for all").Default(0),
             kNotPadded, kRows, kRowOfPair);
  static constexpr Definition kDefinition = {
      .name = "MoeTokenPermute",
      .summary = "Copies each token once for each of its experts, in the order of the experts.",
      .formula =
          "order     = argsort(flatten(experts), stable)\n"
          "rows      = x[order[:rowCount] / K]\n"
          "rowOfPair = argsort(order)",
      .notes = "Any integer will do as an expert.",
      .dtypes = kTokenTypesAndCodes};

  static void Infer(auto& a) {
    ExpectNotPadded(a);
    const int64_t pairs = InferPairs(a), count = a.integer("rowCount");
    a.ExpectRange("rowCount", -pairs);
    InferRows(a, {count > 0 ? std::min(count, pairs) : pairs + count, WidthOf(a.tensor("x"))},
              a.tensor("x").dtype);
  }

  static DispatchProblem Lower(const auto& a) { return LowerPairs(a); }
};

struct MoeInitRouting {
  static constexpr auto kParams =
      Params(kTokens, IndexInput("pairs", "a number for each choice, usually k * T + t"),
             kTokenExperts, Int("activeNum", "K times this is the most rows"), kRows, kRowOfPair,
             IndexOutput("sortedExperts", "[T * K]"));
  static constexpr Definition kDefinition = {
      .name = "MoeInitRouting",
      .summary = "Sends tokens to their experts, for pairs that the caller has numbered.",
      .formula =
          "sortedExperts, order = sort(flatten(experts), stable)\n"
          "n = flatten(pairs)[order]\n"
          "rows = x[n[:activeNum * K] % T]\n"
          "rowOfPair[n[i]] = i",
      .notes =
          "A number that no pair has gets the row -1, and one that several have gets the last.",
      .dtypes = kTokenTypesAndCodes};

  static void Infer(auto& a) {
    const int64_t pairs = InferPairs(a);
    const TensorView &x = a.tensor("x"), &experts = a.tensor("experts");
    a.ExpectShape("pairs", experts.shape());
    a.ExpectRange("activeNum", 0);
    InferRows(a, {std::min(a.integer("activeNum"), x.dims[0]) * DimOf(experts, 1), WidthOf(x)},
              x.dtype);
    a.Output("sortedExperts", {pairs}, experts.dtype);
  }

  static DispatchProblem Lower(const auto& a) {
    DispatchProblem problem = LowerPairs(a);
    problem.numbers = TableOf(a, "pairs");
    problem.sorted_experts = TableOf(a, "sortedExperts");
    return problem;
  }
};

struct MoeInitRoutingV2 {
  static constexpr auto kParams =
      Params(kTokens, kTokenExperts, kActiveRows, kCapacity, kExpertCount, kPadded, kTallyMode,
             kWantCounts, kRows, kRowOfPair, kTally, kCounts);
  static constexpr Definition kDefinition = {
      .name = "MoeInitRoutingV2",
      .summary = "`MoeInitRoutingV3` for all the experts, without quantization.",
      .formula = "rows[rowOfPair[t * K + k]] = x[t], in the order of experts[t, k]",
      .dtypes = kTokenTypesAndCodes};

  static void InferTallies(auto& a) {
    a.Output("tally", {a.integer("expertNum")}, kInt32);
    a.Output("counts", {a.integer("expertNum")}, kInt32);
  }

  static void Infer(auto& a) {
    InferSeats(a, a.tensor("x").dtype);
    InferTallies(a);
  }

  static DispatchProblem Lower(const auto& a) {
    DispatchProblem problem = LowerSeats(a);
    if (a.integer("tallyMode") == 1) problem.tally_form = DispatchProblem::Tally::kEnds;
    problem.counts = TableOf(a, "counts");
    return problem;
  }
};

struct MoeInitRoutingQuantV2 {
  static constexpr auto kParams = Params(
      kTokens, kTokenExperts, kCodeScale, kCodeOffset, kActiveRows, kCapacity, kExpertCount,
      kPadded, kTallyMode, kWantCounts, Flag("quantMode", "0: static; 1: dynamic").Default(1),
      kRows.Of({kInt8}), kRowOfPair, kTally, kCounts, kRowScales);
  static constexpr Definition kDefinition = {
      .name = "MoeInitRoutingQuantV2",
      .summary = "`MoeInitRoutingV2`, with the quantization of `MoeInitRoutingV3`.",
      .formula = "rows[rowOfPair[t * K + k]] = quantized(x[t]), in the order of experts[t, k]",
      .dtypes = kTokenTypes};

  static void Infer(auto& a) {
    a.Output("rowScales", {InferSeats(a, kInt8)}, kFloat32);
    InferCoding(a, a.integer("expertNum"));
    MoeInitRoutingV2::InferTallies(a);
  }

  static DispatchProblem Lower(const auto& a) {
    DispatchProblem problem = MoeInitRoutingV2::Lower(a);
    LowerCoding(a, problem);
    problem.row_factors = TableOf(a, "rowScales");
    return problem;
  }
};

struct MoeInitRoutingV3 {
  static constexpr auto kParams = Params(
      kTokens, kTokenExperts,
      kCodeScale.With(&Param::meaning,
                      "unquantized: [T], which goes with the rows; static: one number; dynamic: "
                      "[1, H], or a row for each active expert"),
      kCodeOffset, kActiveRows, kCapacity, kExpertCount, kPadded,
      Int("tallyForm", "0: running totals; 1: counts; 2: [expert, count] for those with any")
          .In({0, 2, "0, 1 or 2"})
          .Default(0),
      Bool("tallyFlag", "no effect: the tally is written if given"),
      Int("quantMode", "how the rows are quantized")
          .In({-1, 1, "-1 (not at all), 0 (static int8) or 1 (dynamic int8)"})
          .Default(-1),
      IntArray("activeRange", "the first expert that gets rows, and the end; empty for all")
          .Optional(),
      Flag("listsPairs", "1 to give the pairs in sorted order in place of rowOfPair"), kRows,
      kRowOfPair,
      IndexOutput("tally", "the pairs of each active expert; in form 2, [E, 2]").Optional(),
      kRowScales);
  static constexpr Definition kDefinition = {
      .name = "MoeInitRoutingV3",
      .summary = "Sends tokens to a range of experts, counts them, and may quantize them.",
      .formula =
          "rows[rowOfPair[t * K + k]] = x[t], in the order of experts[t, k]\n"
          "static:  rows = round(rows * scale + offset)\n"
          "dynamic: rows *= scale[expert]\n"
          "         rowScales = max(|rows|) / 127\n"
          "         rows = round(rows / rowScales)",
      .notes =
          "Rows are `[T * K, H]`, cut to `activeNum`, or `[E, C, H]` if padded. A pair gets the "
          "row "
          "-1 if its expert is full, is not active, or is -1 or E, which stand for none. Rows, "
          "scales and tallies that nothing fills are zeros. The tally ignores `activeNum` and the "
          "capacity, and if padded, form 0 gives counts. Quantization computes in float32, rounds "
          "ties to even and saturates.",
      .dtypes = kTokenTypesAndCodes};

  static std::pair<int64_t, int64_t> ActiveRange(const auto& a) {
    const std::span<const int64_t> range = a.integers("activeRange");
    if (range.empty()) return {0, a.integer("expertNum")};
    return {range[0], range[1]};
  }

  static void Infer(auto& a) {
    const bool quantized = a.integer("quantMode") >= 0;
    a.Output("rowScales", {InferSeats(a, quantized ? kInt8 : a.tensor("x").dtype)}, kFloat32);
    const int64_t experts = a.integer("expertNum");
    if (a.on("activeRange")) a.ExpectLength("activeRange", 2, 2);
    a.ExpectRange("activeRange", 0, experts);
    const auto [first, end] = ActiveRange(a);
    if (first > end || (a.on("padded") && end - first < experts)) {
      Refuse("activeRange: expected ",
             a.on("padded") ? "all the experts, if padded" : "rising ends", ", given ",
             a.integers("activeRange"));
    }
    if (a.on("padded")) a.ExpectRange("listsPairs", 0, 0);
    a.Output("tally", a.integer("tallyForm") == 2 ? Shape{experts, 2} : Shape{end - first}, kInt64);
    if (quantized) return InferCoding(a, end - first);
    ExpectAbsent(a.call(), {"offset"}, "quantMode is -1");
    a.ExpectShape("scale", {a.tensor("x").dims[0]});
  }

  static DispatchProblem Lower(const auto& a) {
    DispatchProblem problem = LowerSeats(a);
    std::tie(problem.first_expert, problem.end_expert) = ActiveRange(a);
    if (a.on("tallyForm") || !a.on("padded")) {
      problem.tally_form = static_cast<DispatchProblem::Tally>(a.integer("tallyForm"));
    }
    if (a.on("listsPairs")) std::swap(problem.row_of_pair, problem.sorted_pairs);
    if (a.integer("quantMode") >= 0) {
      LowerCoding(a, problem);
    } else {
      problem.factors = TableOf(a, "scale");
    }
    problem.row_factors = TableOf(a, "rowScales");
    return problem;
  }
};

struct MoeComputeExpertTokens {
  static constexpr auto kParams =
      Params(Input("experts", "the expert of each row, usually sorted"), kExpertCount,
             Output("ends", "where the rows of each expert end, [E]"));
  static constexpr Definition kDefinition = {
      .name = "MoeComputeExpertTokens",
      .summary = "The list of groups that a grouped product takes, from the rows' experts.",
      .formula = "ends[e] = count(0 <= experts <= e)",
      .notes = "-1 and E stand for no expert.",
      .dtypes = kIndexTypes};

  static void Infer(auto& a) {
    a.ExpectRank("experts", 0, 1);
    Countable("experts", "rows", a.tensor("experts").size);
    a.ExpectRange("expertNum", 1, INT32_MAX - 1);
    a.Output("ends", {a.integer("expertNum")}, a.tensor("experts").dtype);
  }

  static DispatchProblem Lower(const auto& a) {
    return {.choices = TableOf(a, "experts"),
            .experts = a.integer("expertNum"),
            .end_expert = a.integer("expertNum"),
            .tally_form = DispatchProblem::Tally::kEnds,
            .tally = TableOf(a, "ends")};
  }
};

struct MoeReRouting {
  static constexpr auto kParams =
      Params(kTokens, IndexInput("runs", "how many tokens each rank sent each expert, [ranks, E]"),
             Input("scales", "[T], which go with the tokens").Optional().Of(kTokenTypes),
             Flag("tallyForm", "0: running totals; 1: counts").Default(1),
             Flag("indexForm", "0: the token of each row; 1: the row of each token"), kRows,
             kRowScales.UsedIf("scales"), IndexOutput("indices", "[T]"),
             IndexOutput("tally", "the tokens of each expert, [E]"));
  static constexpr Definition kDefinition = {
      .name = "MoeReRouting",
      .summary = "Reorders tokens that arrived rank by rank, so that each expert's lie together.",
      .formula = "x = the runs by rank, then by expert\nrows = the runs by expert, then by rank",
      .notes =
          "Tokens after the last run go nowhere: their row is -1, and the last rows are zeros.",
      .dtypes = kTokenTypesAndCodes};

  static void Infer(auto& a) {
    const int64_t tokens = CheckedRows(a, "x");
    a.ExpectRank("runs", 2, 2);
    const TensorView& runs = a.tensor("runs");
    a.ExpectShape("scales", {tokens});
    InferRows(a, a.tensor("x").shape(), a.tensor("x").dtype);
    a.Output("rowScales", {tokens}, a.on("scales") ? a.tensor("scales").dtype : kFloat32);
    a.Output("indices", {tokens}, kInt32);
    a.Output("tally", {Countable("runs", "experts", runs.dims[1])}, runs.dtype);
  }

  static DispatchProblem Lower(const auto& a) {
    DispatchProblem problem{
        .form = DispatchProblem::Form::kRuns,
        .choices = TableOf(a, "runs"),
        .experts = a.tensor("runs").dims[1],
        .end_expert = a.tensor("runs").dims[1],
        .x = &a.tensor("x"),
        .rows = &a.tensor("rows"),
        .factors = TableOf(a, "scales"),
        .row_factors = TableOf(a, "rowScales"),
        .tally_form = static_cast<DispatchProblem::Tally>(a.integer("tallyForm")),
        .tally = TableOf(a, "tally")};
    (a.on("indexForm") ? problem.row_of_pair : problem.sorted_pairs) = TableOf(a, "indices");
    return problem;
  }
};

inline constexpr Param kRoutingMap =
    Input("map", "not 0 where a token has chosen an expert, [T, E]").Of({kBool, kInt8, kUint8});
inline constexpr Param kMapPadded = Bool("padded", "whether each expert has as many rows");

struct MoeTokenPermuteWithRoutingMap {
  static constexpr auto kParams =
      Params(kTokens, kRoutingMap, Input("probs", "[T, E]").Optional().Of(kTokenTypes),
             Int("rowCount", "T * K; if padded, E * C"), kMapPadded, kRows,
             Output("rowProbs", "the probability of each row").UsedIf("probs").Of(kTokenTypes),
             IndexOutput("indices", "the row of each pair; if padded, the token of each row"));
  static constexpr Definition kDefinition = {
      .name = "MoeTokenPermuteWithRoutingMap",
      .summary = "`MoeTokenPermute` for choices that are marked in a matrix.",
      .formula =
          "for each e, for each t with map[t, e]: append x[t] to rows, probs[t, e] to rowProbs",
      .notes =
          "Each token must have K experts, unless the call is padded. An expert then takes its "
          "first C tokens, and fills up with the first that did not choose it. `rowCount` is "
          "rounded down to such a product.",
      .dtypes = kTokenTypesAndCodes};

  // K, or C.
  static int64_t Share(const auto& a) {
    const int64_t takers = a.tensor("map").dims[a.on("padded") ? 1 : 0];
    return takers > 0 ? a.integer("rowCount") / takers : 0;
  }

  static void Infer(auto& a) {
    const int64_t tokens = CheckedRows(a, "x");
    const int64_t experts = Countable("map", "experts", DimOf(a.tensor("map"), 1));
    a.ExpectShape("map", {tokens, experts});
    a.ExpectShape("probs", {tokens, experts});
    a.ExpectRange("rowCount", 0, std::min<int64_t>(tokens * experts, INT32_MAX - 1));
    const int64_t rows = Share(a) * (a.on("padded") ? experts : tokens);
    InferRows(a, {rows, WidthOf(a.tensor("x"))}, a.tensor("x").dtype);
    a.Output("rowProbs", {rows}, a.on("probs") ? a.tensor("probs").dtype : kFloat32);
    a.Output("indices", {rows}, kInt32);
  }

  static DispatchProblem Lower(const auto& a) {
    DispatchProblem problem{.form = DispatchProblem::Form::kMap,
                            .choices = TableOf(a, "map"),
                            .per_token = a.on("padded") ? 0 : Share(a),
                            .capacity = a.on("padded") ? Share(a) : DispatchProblem::kUnbounded,
                            .x = &a.tensor("x"),
                            .rows = &a.tensor("rows"),
                            .factors = TableOf(a, "probs"),
                            .row_factors = TableOf(a, "rowProbs")};
    (a.on("padded") ? problem.token_of_row : problem.row_of_pair) = TableOf(a, "indices");
    return problem;
  }
};

}  // namespace opsnn::ops::experts
