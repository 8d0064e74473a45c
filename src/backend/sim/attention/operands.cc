#include "backend/sim/attention/operands.h"

#include "backend/cpu/movement/generate_loops.h"

namespace opsnn::sim::flash {

AttentionOperands::AttentionOperands(const AttentionProblem& problem, bool is_wide,
                                     bool packs_queries, int64_t positions,
                                     GlobalTensor::Role of_results)
    : in(problem.in),
      sums(is_wide ? kFloat64 : kFloat32),
      query_entries(packs_queries ? 1 : in.batch),
      query_rows(packs_queries ? positions : in.queries),
      statistics_by_sequence(problem.statistics.heads_by_sequence != 0) {
  constexpr auto kInput = GlobalTensor::Role::kInput;
  tensors.reserve(16);
  queries[0] = Add("query", kInput, in.query, QueryShape(in.features));
  if (in.rope_features > 0) {
    queries[1] = Add("query's rope", kInput, in.query_rope, QueryShape(in.rope_features));
  }
  out = Add("out", of_results, problem.out, QueryShape(in.value_features));

  const SoftmaxStatistics& statistics = problem.statistics;
  const auto add_statistic = [&](const char* name, const std::optional<Heads>& x) {
    if (!x) return kNoTensor;
    const int number = Add(name, of_results, *x, QueryShape(statistics.columns));
    if (!statistics_by_sequence) return number;
    GlobalAxis places;
    places.Add(in.heads(), {x->head_stride});
    places.Add(query_rows, {x->first.row_stride});
    places.Merge();
    tensors[number].axes[1] = PlainAxis(1, 0);
    tensors[number].axes[2] = places;
    return number;
  };
  log_sum = add_statistic("log_sum", statistics.log_sum);
  highest = add_statistic("highest", statistics.highest);
  total = add_statistic("total", statistics.total);

  // A number for each head is copied as one row.
  const auto add_numbers = [&](const char* name, Heads x, int64_t entries) {
    x.first.column_stride = x.head_stride;
    return Add(name, kInput, x, {entries, 1, 1, in.heads()});
  };
  const Shape4 scores{in.batch, in.heads(), in.queries, in.keys};
  if (in.bias && in.bias_rule.kind == BiasRule::kByWeight) {
    bias = Add("bias", kInput, *in.bias, scores);
  } else if (in.bias && in.bias_rule.kind == BiasRule::kFromLastRow) {
    Heads last = *in.bias;
    last.first = last.first.From(in.bias_rule.rows - 1, 0);
    bias = Add("bias", kInput, last, {in.batch, in.heads(), 1, in.keys});
  } else if (in.bias) {
    bias = add_numbers("slopes", *in.bias, in.batch);
  }
  if (in.mask) mask = Add("mask", kInput, *in.mask, scores);
  if (in.sinks) sinks = add_numbers("sinks", *in.sinks, 1);

  const auto add_vector = [&](const char* name, const TensorView& x) {
    return AddTensor(tensors, {name, kInput, x.dtype, DataOf(x), {JoinedAxis(x, ~0U)}});
  };
  if (in.dropout.chance <= 0) return;
  if (in.dropout.kept != nullptr) {
    kept = add_vector("dropMask", *in.dropout.kept);
  } else if (in.dropout.draws_bytes) {
    const int64_t bytes = RoundUp(static_cast<int64_t>(in.weights()), cpu::kWordsPerMaskLine) / 8;
    kept = AddTensor(tensors, WorkspaceOf("dropout's mask", kUint8, {&bytes, 1}));
  } else if (in.dropout.seed != nullptr) {
    seed = add_vector("seed", *in.dropout.seed);
  }
}

AttentionOperands AttentionOperands::Of(const AttentionProblem& problem, bool is_wide,
                                        GlobalTensor::Role of_results) {
  const AttentionInputs& in = problem.in;
  AttentionOperands x(problem, is_wide, !in.query_ends.empty(), in.idle_queries.end, of_results);
  const auto add = [&](const char* name, const Heads& heads, int64_t features) {
    return KeyTensors{features,
                      x.Add(name, GlobalTensor::Role::kInput, heads, x.KeyShape(features))};
  };
  x.keys[0] = add("key", in.key, in.features);
  if (in.rope_features > 0) x.keys[1] = add("key's rope", in.key_rope, in.rope_features);
  x.values = add("value", in.value, in.value_features);
  x.segments = SegmentsOf(in);
  return x;
}

int AttentionOperands::Add(std::string name, GlobalTensor::Role role, const Heads& heads,
                           const Shape4& shape) {
  const Matrix& first = heads.first;
  return AddTensor(
      tensors, {std::move(name),
                role,
                first.dtype,
                first.data,
                {PlainAxis(shape[0], heads.batch_stride), PlainAxis(shape[1], heads.head_stride),
                 PlainAxis(shape[2], first.row_stride), PlainAxis(shape[3], first.column_stride)}});
}

AttentionOperands::Shape4 AttentionOperands::KeyShape(int64_t columns) const {
  return {query_entries, in.key_heads, in.key_ends.empty() ? in.keys : in.idle_keys.end, columns};
}

GlobalBox AttentionOperands::Box(int tensor, int64_t entry, IndexRange heads, IndexRange rows,
                                 IndexRange columns) const {
  return {tensor,
          {{tensors[tensor].axes[0].size() > 1 ? entry : 0, 1},
           {heads.first, heads.size()},
           {rows.first, rows.size()},
           {columns.first, columns.size()}}};
}

GlobalBox AttentionOperands::QueryBox(int tensor, const AttentionTile& tile) const {
  return Box(tensor, tile.entry, tile.heads, tile.queries.Moved(tile.sequence.queries.first),
             {0, ColumnsOf(tensor)});
}

GlobalBox AttentionOperands::KeyBox(int tensor, const AttentionTile& tile) const {
  return Box(tensor, tile.entry, {tile.key_head, tile.key_head + 1},
             tile.keys.Moved(tile.sequence.keys.first), {0, ColumnsOf(tensor)});
}

void AttentionOperands::ForEachStatisticBox(
    int tensor, const AttentionTile& tile,
    const std::function<void(const GlobalBox&, int64_t)>& copy) const {
  if (!statistics_by_sequence) return copy(QueryBox(tensor, tile), 0);
  const IndexRange all = tile.sequence.queries;
  const int64_t columns = ColumnsOf(tensor);
  // Whole heads follow each other.
  const int64_t together = tile.queries.size() == all.size() ? tile.rows() : tile.queries.size();
  for (int64_t row = 0; row < tile.rows(); row += together) {
    const int64_t place =
        all.first * in.heads() + tile.HeadOf(row) * all.size() + tile.queries.first;
    copy(Box(tensor, 0, {0, 1}, {place, place + together}, {0, columns}), row * columns);
  }
}

}  // namespace opsnn::sim::flash
