// Scaled dot-product attention and its gradients. Neighbouring query heads may share a key head.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "engine/generate.h"
#include "engine/matrix.h"

namespace opsnn {

// The indexes from `first` up to, and without, `end`.
struct IndexRange {
  int64_t first = 0, end = 0;

  int64_t size() const { return end - first; }
  bool empty() const { return end <= first; }
  IndexRange Moved(int64_t by) const { return {first + by, end + by}; }
  IndexRange Within(IndexRange limits) const {
    return {std::min(std::max(first, limits.first), limits.end),
            std::min(std::max(end, limits.first), limits.end)};
  }
};

// A matrix for each head of each batch entry, with a row for each position.
struct Heads {
  Matrix first;
  int64_t batch_stride = 0, head_stride = 0;

  Matrix At(int64_t entry, int64_t head) const {
    return first.Moved(entry * batch_stride + head * head_stride);
  }
};

// The rows of its matrices that a batch entry has.
struct Sequence {
  IndexRange queries, keys;
};

// A query sees its own key, `before` keys below that and `after` above. Either may be negative.
struct KeyWindow {
  static constexpr int64_t kNoLimit = int64_t{1} << 60;

  int64_t before = kNoLimit, after = kNoLimit;
  bool from_end = false;  // The last query's own key is the last, and not the first's the first.

  bool limits() const { return before < kNoLimit || after < kNoLimit; }

  // The keys, real or not, that any of these queries sees. Both count from the sequence's start.
  IndexRange KeysOf(IndexRange queries, const Sequence& sequence) const {
    const int64_t shift = from_end ? sequence.keys.size() - sequence.queries.size() : 0;
    return {queries.first + shift - before, queries.end + shift + after};
  }
};

// Weights become 0 by `chance`, and the others are divided by 1 - chance.
struct WeightDropout {
  double chance = 0;
  RandomStream stream = {};
  const TensorView* seed = nullptr;  // An int64 that replaces the stream's when the call runs.
  // In place of the stream: bytes with a bit for each weight, by entry, head, query and key.
  const TensorView* kept = nullptr;
};

// What attention and its gradients both start from. A query's score for a key is
// scale * (query . key) + bias_scale * bias, or -inf if the mask or the window hides the key.
struct AttentionInputs {
  int64_t batch = 0, key_heads = 0;
  int64_t group = 1;              // Query heads for each key head.
  int64_t queries = 0, keys = 0;  // The most that an entry has.
  int64_t features = 0, value_features = 0;
  // Unless these are empty, the entries lie one after another in one matrix, and end at these rows.
  std::span<const int64_t> query_ends, key_ends;

  Heads query, key, value;
  double scale = 1;
  // Both are queries x keys, and start at their first row for every entry.
  std::optional<Heads> bias, mask;
  double bias_scale = 1;
  bool mask_hides = false;  // What a byte other than 0 in the mask means. Otherwise 0 hides.
  KeyWindow window;
  WeightDropout dropout;

  int64_t heads() const { return key_heads * group; }

  Sequence SequenceOf(int64_t entry) const {
    if (query_ends.empty()) return {{0, queries}, {0, keys}};
    return {{entry > 0 ? query_ends[entry - 1] : 0, query_ends[entry]},
            {entry > 0 ? key_ends[entry - 1] : 0, key_ends[entry]}};
  }
};

// What a query's softmax comes to. Each has a row for each query, which repeats one number.
struct SoftmaxStatistics {
  std::optional<Heads> log_sum;  // log(sum(exp(scores))), or 0 if no key is seen.
  std::optional<Heads> highest;  // max(scores)
  std::optional<Heads> total;    // sum(exp(scores - highest)), or 0 if no key is seen.
  int64_t columns = 1;
};

struct AttentionProblem {
  static constexpr std::string_view kEngine = "attention";

  AttentionInputs in;
  Heads out;
  SoftmaxStatistics statistics;

  bool needs_float64() const;
};

struct AttentionGradientProblem {
  static constexpr std::string_view kEngine = "attention_gradient";

  AttentionProblem forward;  // With log_sum, or else with the other two statistics.
  Heads dy;
  Heads dquery, dkey, dvalue;
  std::optional<Heads> dbias;  // It is summed along each axis whose stride is 0.

  bool needs_float64() const;
};

// Of a view [batch, heads, rows, columns], or of one that broadcasts to that.
Heads HeadsOf(const TensorView& view);
std::optional<Heads> HeadsOf(const TensorView* view);

}  // namespace opsnn
