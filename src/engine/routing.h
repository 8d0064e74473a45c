// The steps around the experts of a layer: choosing them, sending tokens, and summing what returns.
//
// Each of T tokens chooses K experts. Pair t * K + k is choice k of token t, and a row is the copy
// of a token that one expert gets.
#pragma once

#include "engine/token_rows.h"

namespace opsnn {

// weights = factor * the chosen scores, over their sum and epsilon if it renormalizes.
struct GateWeights {
  bool sigmoid = false;  // Or else the scores are a softmax.
  bool renormalizes = false;
  double factor = 1, epsilon = 0;
};

struct GatingProblem {
  static constexpr std::string_view kEngine = "gating";

  const TensorView* logits;
  int64_t choices;
  GateWeights rule;
  SmallTable bias;  // Added to the scores for choosing only.
  int64_t groups = 1, chosen_groups = 1;
  bool groups_by_best_two = false;  // Or else by their best score.
  SmallTable keys, fixed_choices;   // If present, token t takes row keys[t] of the choices.
  SmallTable finished;              // These tokens get an expert one past the last.

  const TensorView *weights, *experts;
  const TensorView* scores = nullptr;
  const TensorView* numbers = nullptr;  // k * T + t
};

struct GatingGradientProblem {
  static constexpr std::string_view kEngine = "gating_gradient";

  const TensorView* scores;
  SmallTable weight_gradient, experts;
  GateWeights rule;
  const TensorView* logit_gradient;
};

// Sorts the pairs by expert, keeping their order, and copies a row for each. Other rows are zeros.
struct DispatchProblem {
  static constexpr std::string_view kEngine = "dispatch";

  enum class Form {
    kExperts,  // [T, K]
    kMap,      // [T, E], not zero where a token has chosen an expert.
    kRuns,     // [ranks, E]: the lengths of the runs of tokens that chose each expert in turn.
  };
  enum class Tally { kEnds, kCounts, kPairs };
  enum class Coding { kNone, kStatic, kDynamic };
  static constexpr int64_t kUnbounded = -1;

  Form form = Form::kExperts;
  SmallTable choices;
  int64_t per_token = 1;
  // Beside these, -1 and `experts` itself stand for none.
  int64_t experts = kUnbounded;
  int64_t first_expert = 0, end_expert = 0;  // Only those between get rows, if there are bounds.
  int64_t capacity = kUnbounded;             // If bounded, each expert has exactly so many rows.
  SmallTable numbers;  // If present, they rename the pairs, and pair n is of token n % T.

  const TensorView *x = nullptr, *rows = nullptr;
  SmallTable factors;  // By token and expert. They go with the rows.

  // kStatic: round(x * scale + offset). kDynamic: x * scale[expert - first_expert], in 127ths of
  // its largest magnitude; such a step is then the row's factor.
  Coding coding = Coding::kNone;
  SmallTable scale, offset;

  SmallTable row_of_pair, sorted_pairs, sorted_experts, token_of_row, row_factors;
  Tally tally_form = Tally::kCounts;
  SmallTable tally, counts;
};

// Each link joins a token, a row, and a column of the weights.
struct TokenLinks {
  int64_t token_count, row_count, count;
  // Without `tokens` the links are the pairs. A row of -1, or past the last, then marks a pair that
  // was dropped. Without `rows`, link i has row i.
  SmallTable rows, tokens;
  bool by_choice = false;  // Pair (t, k) is at k * T + t.
  // The column of a pair is k, or the place of the token's choice k in this map. That of any other
  // link is the expert that has its row, when all have as many.
  SmallTable map;
  int64_t columns = 0;
};

// to[token] = the addends + the sum over its links of weight * (from[row] + bias[expert]).
// Towards the rows it is to[row] = the sum over its links of weight * from[token].
struct CombinationProblem {
  static constexpr std::string_view kEngine = "combination";

  TokenLinks links;
  bool towards_rows = false;
  const TensorView *from, *to;
  SmallTable weights;  // 1 if absent.
  const TensorView* addends[2] = {};
  const TensorView* bias = nullptr;
  SmallTable experts;  // By pair.

  // Each link adds from[token] . rows[row] to its place in `by_column`, or else row_values[row].
  const TensorView* rows = nullptr;
  SmallTable row_values, by_column;

  SmallTable link_weights;
  SmallTable sorted_rows, sorted_tokens;  // Of the links, in the order of their tokens.
};

// The experts that one token has chosen in a map, of which it must have `count`.
void ReadChoices(const SmallTable& map, int64_t token, int64_t count, int32_t* experts);

}  // namespace opsnn
