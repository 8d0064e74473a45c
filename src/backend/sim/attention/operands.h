// Attention's tensors as the cores see them. Nearly all have the axes [entry, head, row, column].
#pragma once

#include "backend/cpu/products/attention_loops.h"
#include "backend/sim/attention/tiles.h"
#include "engine/cached_attention.h"

namespace opsnn::sim::flash {

inline constexpr int kNoTensor = -1;

// The keys or the values.
struct KeyTensors {
  int64_t features = 0;
  int rows = kNoTensor;
  bool is_list = false;  // Each entry has a tensor, and their numbers follow on.
  int prefix = kNoTensor, scale = kNoTensor, offset = kNoTensor;
  CachedRows::Scaling scaling = {};
};

// What attention and its gradients both start from.
struct AttentionOperands {
  using Shape4 = std::array<int64_t, 4>;

  // Adds all but the keys and the values. If the queries are packed, they have `positions` rows.
  AttentionOperands(const AttentionProblem& problem, bool is_wide, bool packs_queries,
                    int64_t positions, GlobalTensor::Role of_results);
  // For a problem that has no cache.
  static AttentionOperands Of(const AttentionProblem& problem, bool is_wide,
                              GlobalTensor::Role of_results);

  int Add(std::string name, GlobalTensor::Role role, const Heads& heads, const Shape4& shape);
  Shape4 QueryShape(int64_t columns) const {
    return {query_entries, in.heads(), query_rows, columns};
  }
  Shape4 KeyShape(int64_t columns) const;
  DType DTypeOf(int tensor) const { return tensors[tensor].dtype; }
  int64_t ColumnsOf(int tensor) const { return tensors[tensor].axes.back().size(); }
  double RowBytes(int tensor) const {
    return tensor == kNoTensor ? 0 : 1.0 * ColumnsOf(tensor) * SizeOf(DTypeOf(tensor));
  }

  // Packed entries all lie in the first.
  GlobalBox Box(int tensor, int64_t entry, IndexRange heads, IndexRange rows,
                IndexRange columns) const;
  GlobalBox QueryBox(int tensor, const AttentionTile& tile) const;
  GlobalBox KeyBox(int tensor, const AttentionTile& tile) const;
  // Calls copy(box, its offset in a dense tile) for the parts of a tile's statistics.
  void ForEachStatisticBox(int tensor, const AttentionTile& tile,
                           const std::function<void(const GlobalBox&, int64_t)>& copy) const;

  GlobalTensors tensors;
  AttentionInputs in;
  std::vector<AttentionSegment> segments;
  DType sums;  // Of the products, and of all the vector unit's arithmetic.
  int64_t query_entries, query_rows;
  bool statistics_by_sequence;

  // The second of each is for the features that lie apart.
  int queries[2] = {kNoTensor, kNoTensor};
  KeyTensors keys[2], values;
  int out, log_sum = kNoTensor, highest = kNoTensor, total = kNoTensor;
  int bias = kNoTensor, mask = kNoTensor, sinks = kNoTensor, seed = kNoTensor, kept = kNoTensor;
  int page_table = kNoTensor;
  int64_t page_rows = 0, prefix_rows = 0;
  double log_sum_of_nothing = 0;

  int factors() const { return queries[1] != kNoTensor ? 2 : 1; }
  bool draws_mask() const {
    return kept != kNoTensor && tensors[kept].role == GlobalTensor::Role::kWorkspace;
  }
};

// The loops of `cpu` use a row up to a whole vector of the host, which has at most so many lanes.
inline constexpr int64_t kHostLanes = 16;
constexpr int64_t PaddedRow(int64_t columns) { return RoundUp(columns, kHostLanes); }

// Its clamp, its reduction, five terms, and the power of two.
inline constexpr double kExponentialFlops = 11;

// Calls a generic function with the loops that compute in `sums`.
void WithAttentionLoops(Core& core, DType sums, const auto& compute) {
  const cpu::AttentionLoops& loops = cpu::AttentionLoopsFor(core.machine().settings.isa);
  sums == kFloat64 ? compute(loops.fp64) : compute(loops.fp32);
}

// to = factor * the `count` elements of `from` that start at `first`.
template <class T>
void LoadScaledRow(const cpu::AttentionLoopsIn<T>& loops, const Core::Operand& from, int64_t first,
                   int64_t count, double factor, T* to) {
  loops.load({ElementIn(from, first), from.dtype, count, 1}, 1, count, static_cast<T>(factor),
             {to, 0, loops.panel_columns});
}

}  // namespace opsnn::sim::flash
