// Scaled dot-product attention and its gradients. Neighbouring query heads may share a key head.
#pragma once

#include <algorithm>
#include <cstdlib>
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
  int64_t prefix = -kNoLimit;  // The window reaches at least to the end of so many keys.

  bool limits() const { return before < kNoLimit || after < kNoLimit; }

  // The keys, real or not, that any of these queries sees. Both count from the sequence's start.
  IndexRange KeysOf(IndexRange queries, const Sequence& sequence) const {
    const int64_t shift = from_end ? sequence.keys.size() - sequence.queries.size() : 0;
    return {queries.first + shift - before, std::max(queries.end + shift + after, prefix)};
  }
};

// Weights become 0 by `chance`, and the others are divided by 1 - chance.
struct WeightDropout {
  double chance = 0;
  RandomStream stream = {};
  const TensorView* seed = nullptr;  // An int64 that replaces the stream's when the call runs.
  // In place of the stream: bytes with a bit for each weight, by entry, head, query and key.
  const TensorView* kept = nullptr;
  bool draws_bytes = false;  // Without `kept`, the stream gives such bytes, as in DropoutGenMask.
};

// How the bias of query i for key j is found. Their distance is |i + shift - j|.
struct BiasRule {
  enum Kind {
    kByWeight,     // In row i and column j.
    kFromLastRow,  // That of the last query for the key at the same distance before it.
    kSlope,        // A head's one number, times the distance.
    kSlopeOfRoot,  // Likewise, times the distance's square root.
  };

  Kind kind = kByWeight;
  int64_t shift = 0;
  int64_t rows = 0;  // With kFromLastRow: how many the bias has.

  int64_t Distance(int64_t query, int64_t key) const { return std::abs(query + shift - key); }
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

  // Further features of the queries and the keys, which lie in tensors of their own.
  int64_t rope_features = 0;
  Heads query_rope, key_rope;
  BiasRule bias_rule;
  // For each query head, the score of one more key, which all queries see and whose value is 0.
  std::optional<Heads> sinks;
  std::span<const int64_t> prefixes;  // Unless empty, the prefix of each entry's window.
  // An entry that holds only some of its sequence's queries, and so has a window of its own.
  int64_t cut_entry = -1;
  KeyWindow cut_window;
  // The rows after the last end. Their results and gradients are those of a query without keys.
  IndexRange idle_queries, idle_keys;

  int64_t heads() const { return key_heads * group; }
  double weights() const;  // Of all entries. A double cannot overflow.

  KeyWindow WindowOf(int64_t entry) const {
    KeyWindow own = entry == cut_entry ? cut_window : window;
    if (!prefixes.empty()) own.prefix = prefixes[entry];
    return own;
  }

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
  // Unless this is 0, `highest` and `total` have so many heads, and packed sequences fill their
  // [position, head] in the order of sequence, head and query.
  int64_t heads_by_sequence = 0;

  // The row of one of those two, for a query that counts from the start of its sequence's
  // `queries`.
  Matrix RowOf(const Heads& x, int64_t entry, int64_t head, IndexRange queries,
               int64_t query) const {
    if (heads_by_sequence == 0) return x.At(entry, head).From(queries.first + query, 0);
    const int64_t place = head * queries.size() + query;
    return x.At(0, place % heads_by_sequence).From(queries.first + place / heads_by_sequence, 0);
  }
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
  std::optional<Heads> dquery_rope, dkey_rope, dsinks;

  bool needs_float64() const;
};

// Of a view [batch, heads, rows, columns], or of one that broadcasts to that.
Heads HeadsOf(const TensorView& view);
std::optional<Heads> HeadsOf(const TensorView* view);

// The ends of packed sequences, without the zeros by which clients leave out the last ones. Refuses
// others that fall, or pass `rows`, as a bad value of `argument`.
std::span<const int64_t> EndsInUse(std::string_view argument, std::span<const int64_t> ends,
                                   int64_t rows);

}  // namespace opsnn
