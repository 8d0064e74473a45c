// The gradients of attention. Each tile's weights are made again from the softmax's statistics:
//
//   dvalue += weights.T @ dy      dscores = weights * (dy @ value.T - sum(dy * out))
//   dquery += dscores @ key       dkey   += dscores.T @ query
#include <cmath>

#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_masks.h"
#include "backend/cpu/products/attention_parameter_sums.h"
#include "backend/cpu/products/attention_prelude.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// A strip's rows are the terms of its sums for dkey and dvalue, so it has more than a forward one,
// unless a window would then hide much of it.
AttentionTiling TilingOf(const AttentionInputs& in, int threads) {
  const int64_t rows =
      in.window.limits() ? std::clamp<int64_t>(in.queries * in.group / 8, 24, 72) : 72;
  return {in, rows, /*most_keys=*/128, threads};
}

// Some features of the queries and the keys, with the sums for their gradients.
template <class T>
struct ScoreFactors {
  ScoreFactors(const AttentionLoopsIn<T>& loops, const AttentionTiling& tiling, int64_t held_keys,
               int64_t its_features, const Heads& its_query, const Heads& key,
               const Heads* its_dquery, const Heads* its_dkey, Room& room)
      : features(its_features),
        query(its_query),
        dquery(its_dquery),
        dkey(its_dkey),
        queries(loops, tiling.block_rows(), features, room),
        dqueries(loops, tiling.block_rows(), features, room),
        dkeys(loops, held_keys, features, room),
        keys(loops, key, PackedKeys<T>::kKeysByFeatures, tiling.block_keys, features, room),
        turned_keys(loops, key, PackedKeys<T>::kFeaturesByKeys, tiling.block_keys, features, room) {
  }

  const int64_t features;
  const Heads& query;
  const Heads *dquery, *dkey;               // Null if not wanted.
  ScratchRows<T> queries, dqueries, dkeys;  // The queries are scaled.
  PackedKeys<T> keys, turned_keys;
};

// One thread's part of a call. `pair` counts the key heads of all entries.
template <class T>
class Differentiator {
 public:
  // `held_keys` is the most whose gradients it sums at once.
  Differentiator(const AttentionGradientProblem& problem, const AttentionTiling& tiling,
                 int64_t held_keys, const BiasSums<T>& dbias, Isa isa, Room& room)
      : problem_(problem),
        in_(problem.forward.in),
        tiling_(tiling),
        dbias_(dbias),
        isa_(isa),
        loops_(AttentionLoopsOf<T>(isa)),

        factors_{
            {loops_, tiling, held_keys, in_.features, in_.query, in_.key, &problem.dquery,
             &problem.dkey, room},
            {loops_, tiling, in_.rope_features > 0 ? held_keys : 0, in_.rope_features,
             in_.query_rope, in_.key_rope, problem.dquery_rope ? &*problem.dquery_rope : nullptr,
             problem.dkey_rope ? &*problem.dkey_rope : nullptr, room}},
        dy_(loops_, tiling.block_rows(), in_.value_features, room),
        out_(loops_, tiling.strip_rows(), in_.value_features, room),
        weights_(loops_, tiling.strip_rows(), tiling.block_keys, room),
        dscores_(loops_, tiling.strip_rows(), tiling.block_keys, room),
        dvalues_(loops_, held_keys, in_.value_features, room),
        shifts_(room.Take<T>(tiling.block_rows())),
        totals_(room.Take<T>(tiling.block_rows())),
        mean_slopes_(room.Take<T>(tiling.block_rows())),
        rules_(in_, tiling, isa, room),
        dropout_(in_, tiling, isa, room),
        turned_values_(loops_, in_.value, Packed::kFeaturesByKeys, tiling.block_keys,
                       in_.value_features, room) {}

  // All the gradients of a key head, in five products a tile.
  void Whole(int64_t pair) { Run(pair, {0, tiling_.blocks()}, {0, in_.keys}, {true, true}); }

  // Either those of one block of queries, or those of one block of keys. All the pieces together
  // take seven products a tile, and add the same terms in the same order as Whole.
  void Piece(int64_t pair, int64_t piece) {
    if (piece < tiling_.blocks()) {
      const int64_t block = tiling_.InTurn(piece);
      return Run(pair, {block, block + 1}, {0, in_.keys}, {true, false});
    }
    const int64_t key = (piece - tiling_.blocks()) * tiling_.block_keys;
    Run(pair, {0, tiling_.blocks()}, {key, key + tiling_.block_keys}, {false, true});
  }

 private:
  using Packed = PackedKeys<T>;
  struct Wanted {
    bool queries, keys;
  };

  std::span<ScoreFactors<T>> factors() { return {factors_, in_.rope_features > 0 ? 2U : 1U}; }

  void Run(int64_t pair, IndexRange blocks, IndexRange range, Wanted wanted) {
    const QueryBlock head{pair / in_.key_heads, pair % in_.key_heads,
                          in_.SequenceOf(pair / in_.key_heads)};
    range.end = std::min(range.end, head.sequence.keys.size());
    const int64_t held = wanted.keys ? std::max<int64_t>(range.size(), 0) : 0;
    for (const ScoreFactors<T>& each : factors()) each.dkeys.Clear(0, held);
    dvalues_.Clear(0, held);
    for (int64_t index = blocks.first; index < blocks.end; ++index) {
      const QueryBlock block = tiling_.Block(in_, pair, index);
      if (block.queries.empty()) continue;
      bool begun = false;
      ForEachKeyBlock(in_, tiling_, block, range, [&](IndexRange keys) {
        ForEachStrip(tiling_, block, [&](const QueryBlock& strip, int64_t row) {
          if (!begun) LoadStrip(strip, row);
          AddTile(strip, row, keys, keys.first - range.first, wanted, begun);
        });
        begun = true;
      });
      const auto scale = static_cast<T>(in_.scale);
      for (const ScoreFactors<T>& each : factors()) {
        if (!wanted.queries || each.dquery == nullptr) continue;
        if (!begun) each.dqueries.Clear(0, block.rows());
        each.dqueries.Store(*each.dquery, block, &scale, 0);
      }
    }
    if (held == 0) return;
    const T one = 1;
    const auto store = [&](const ScratchRows<T>& sums, const Heads& to) {
      loops_.store(sums.data, sums.pitch, &one, 0, held, sums.columns,
                   KeysOf(to, head, range.first));
    };
    for (const ScoreFactors<T>& each : factors()) {
      if (each.dkey != nullptr) store(each.dkeys, *each.dkey);
    }
    store(dvalues_, problem_.dvalue);
  }

  // What the weights lack, which is dropout's factor and perhaps 1 / total, goes into dy.
  void LoadStrip(const QueryBlock& strip, int64_t row) {
    const SoftmaxStatistics& statistics = problem_.forward.statistics;
    const int64_t rows = strip.rows();
    for (const ScoreFactors<T>& each : factors()) {
      each.queries.Load(each.query, strip, row, static_cast<T>(in_.scale));
    }
    dy_.Load(problem_.dy, strip, row);
    out_.Load(problem_.forward.out, strip, 0);
    loops_.dots(dy_.At(row), out_.data, dy_.pitch, rows, dy_.columns, mean_slopes_ + row);
    if (statistics.log_sum) {
      LoadColumn(isa_, *statistics.log_sum, strip, shifts_ + row);
      if (dropout_) Scale(row, rows, dropout_.factor());
      return;
    }
    const auto load = [&](const Heads& from, T* to) {
      ForEachStatistic(statistics, from, strip,
                       [&](int64_t i, const Matrix& numbers) { to[i] = LoadNumber<T>(numbers); });
    };
    load(*statistics.highest, shifts_ + row);
    load(*statistics.total, totals_);
    for (int64_t i = 0; i < rows; ++i) {
      const T share = totals_[i] != 0 ? 1 / totals_[i] : 0;
      if (totals_[i] == 0) shifts_[row + i] = 0;
      mean_slopes_[row + i] *= share;
      Scale(row + i, 1, share * dropout_.factor());
    }
  }

  void Scale(int64_t row, int64_t rows, T factor) const {
    loops_.load(dy_.AsMatrix(row), rows, dy_.columns, factor, dy_.From(row));
  }

  // The gradients of `keys` start at row `held` of their sums. Until the block has `begun`, those
  // of its queries hold nothing.
  void AddTile(const QueryBlock& strip, int64_t row, IndexRange keys, int64_t held, Wanted wanted,
               bool begun) {
    const ScoreTile<T> tile = rules_.Tile(strip, keys, weights_);
    const IndexRange seen = tile.columns;
    if (seen.empty()) {
      for (const ScoreFactors<T>& each : factors())
        each.dqueries.Clear(row, begun ? 0 : strip.rows());
      return;
    }
    const int64_t rows = tile.rows, count = seen.size(), pitch = tile.pitch;
    T *const weights = weights_.At(0, seen.first), *const dscores = dscores_.At(0, seen.first);

    for (ScoreFactors<T>& each : factors()) {
      loops_.multiply({rows, count, each.features, each.queries.At(row), each.queries.pitch, 1,
                       each.turned_keys.Get(strip, keys, seen), weights, pitch, &each != factors_});
    }
    loops_.multiply({rows, count, in_.value_features, dy_.At(row), dy_.pitch, 1,
                     turned_values_.Get(strip, keys, seen), dscores, pitch, false});
    if (dropout_) {
      dropout_.Draw(strip, keys.first, seen);
      dropout_.Apply(dscores_, rows, seen);
    }
    loops_.differentiate(tile, shifts_ + row, mean_slopes_ + row, dscores_.data);

    if (wanted.keys) {
      if (dropout_) dropout_.Apply(weights_, rows, seen);
      loops_.multiply({count, in_.value_features, rows, weights, 1, pitch, dy_.From(row),
                       dvalues_.At(held + seen.first), dvalues_.pitch, true});
      for (const ScoreFactors<T>& each : factors()) {
        loops_.multiply({count, each.features, rows, dscores, 1, pitch, each.queries.From(row),
                         each.dkeys.At(held + seen.first), each.dkeys.pitch, true});
      }
    }
    if (wanted.queries) {
      for (ScoreFactors<T>& each : factors()) {
        loops_.multiply({rows, each.features, count, dscores, pitch, 1,
                         each.keys.Get(strip, keys, seen), each.dqueries.At(row),
                         each.dqueries.pitch, begun});
      }
      if (dbias_) dbias_.Add(strip, keys.first, seen, dscores_);
    }
  }

  const AttentionGradientProblem& problem_;
  const AttentionInputs& in_;
  const AttentionTiling& tiling_;
  const BiasSums<T>& dbias_;
  const Isa isa_;
  const AttentionLoopsIn<T>& loops_;
  ScoreFactors<T> factors_[2];  // The second is for the features that lie apart.
  ScratchRows<T> dy_, out_, weights_, dscores_, dvalues_;
  T *shifts_, *totals_, *mean_slopes_;
  StripRules<T> rules_;
  StripDropout<T> dropout_;
  Packed turned_values_;
};

// Threads take whole key heads. The last few, which would leave threads idle, are cut into pieces.
template <class T>
class AttentionGradientTask final : public AttentionTaskBase {
 public:
  AttentionGradientTask(const Call& call, const Settings& settings)
      : AttentionGradientTask(call, settings, Lower<AttentionGradientProblem>(call)) {}

  double Flops(const Call& call) const override {
    const AttentionInputs in = Lower<AttentionGradientProblem>(call).forward.in;
    return 2.0 * in.batch * in.heads() * in.queries * in.keys *
           (3 * (in.features + in.rope_features) + 2 * in.value_features);
  }

 private:
  AttentionGradientTask(const Call& call, const Settings& settings,
                        const AttentionGradientProblem& problem)
      : AttentionTaskBase(call, settings), tiling_(TilingOf(problem.forward.in, team_)) {
    const AttentionInputs& in = problem.forward.in;
    Room shared, own, own_of_sinks;
    const DrawnDropMask bits(in, shared);
    const BiasSums<T> dbias(problem, shared);
    if (in.batch * in.key_heads > 0 && in.queries + in.keys > 0) {
      Divide(in, dbias);
      const Differentiator<T> sizes(problem, tiling_, held_keys_, dbias, settings.isa, own);
    }
    if (problem.dsinks) {
      sinks_ = Split(in.heads(), in.batch * in.queries, 0, in.value_features);
      const SinkSums<T> sizes(problem, settings.isa, own_of_sinks);
    }
    if (wholes_.units + pieces_.units + sinks_.units == 0 && !dbias) return;
    Reserve(shared, std::max({wholes_.parts, pieces_.parts, sinks_.parts}),
            own.bytes() > own_of_sinks.bytes() ? own : own_of_sinks);
  }

  void Divide(const AttentionInputs& in, const BiasSums<T>& dbias) {
    const int64_t pairs = in.batch * in.key_heads;
    const int64_t depth = 3 * (in.features + in.rope_features) + 2 * in.value_features;
    pieces_per_pair_ = tiling_.blocks() + CeilDiv(in.keys, tiling_.block_keys);
    const int64_t spare = pairs % team_;
    pieces_ = Split(spare * pieces_per_pair_, tiling_.block_rows(), in.keys, depth);
    // With their second loads, the pieces of a head cost half as much again as the whole.
    if (dbias || pieces_per_pair_ <= 2 || 3 * spare >= 2 * int64_t{pieces_.parts}) pieces_ = {};
    // Key heads that add to the same sums of the bias make one unit.
    unit_entries_ = dbias.joins_entries() ? in.batch : 1;
    unit_heads_ = dbias.joins_heads() ? in.key_heads : 1;
    const int64_t unit_pairs = unit_entries_ * unit_heads_;
    wholes_ = Split((pieces_.units > 0 ? pairs - spare : pairs) / unit_pairs,
                    unit_pairs * in.queries * in.group, in.keys, depth);
    held_keys_ = wholes_.units > 0 ? in.keys : tiling_.block_keys;
  }

  void RunUnit(Differentiator<T>& worker, int64_t key_heads, int64_t unit) const {
    const int64_t units_per_entry = key_heads / unit_heads_;
    const int64_t first = unit / units_per_entry * key_heads + unit % units_per_entry;
    for (int64_t entry = 0; entry < unit_entries_; ++entry) {
      for (int64_t head = 0; head < unit_heads_; ++head) {
        worker.Whole(first + entry * key_heads + head);
      }
    }
  }

  void Compute(const Call& call, std::byte* scratch) override {
    auto problem = Lower<AttentionGradientProblem>(call);
    AttentionInputs& in = problem.forward.in;
    FillIdleRows(problem, settings_.isa);
    Room shared(scratch);
    const DrawnDropMask bits(in, shared);
    bits.Supply(in.dropout, settings_.isa, team_);
    const BiasSums<T> dbias(problem, shared);
    dbias.Clear();
    const auto worker = [&](Room& room) {
      return Differentiator<T>(problem, tiling_, held_keys_, dbias, settings_.isa, room);
    };
    Share(wholes_, scratch, [&](Room& room) {
      return [this, &in, each = worker(room)](int64_t unit) mutable {
        RunUnit(each, in.key_heads, unit);
      };
    });
    Share(pieces_, scratch, [&](Room& room) {
      return [this, each = worker(room)](int64_t unit) mutable {
        each.Piece(wholes_.units + unit / pieces_per_pair_, unit % pieces_per_pair_);
      };
    });
    dbias.Store(settings_.isa, static_cast<T>(in.bias_scale));
    Share(sinks_, scratch, [&](Room& room) { return SinkSums<T>(problem, settings_.isa, room); });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = wholes_.units > 0 ? wholes_ : pieces_};
    description.plan.Add("blockRows", tiling_.block_rows())
        .Add("stripRows", tiling_.strip_rows())
        .Add("blockKeys", tiling_.block_keys)
        .Add("wholeKeyHeads", wholes_.units * unit_entries_ * unit_heads_)
        .Add("pieces", pieces_.units);
    return description;
  }

  const AttentionTiling tiling_;
  EvenSplit wholes_, pieces_, sinks_;
  int64_t pieces_per_pair_ = 0, held_keys_ = 0, unit_entries_ = 1, unit_heads_ = 1;
};

}  // namespace

std::string WhyNotTiledAttentionGradient(const Call& call, const Settings& /*settings*/) {
  return Lower<AttentionGradientProblem>(call).needs_float64() ? "needs float64" : "";
}

std::shared_ptr<Task> PlanTiledAttentionGradient(const Call& call, const Settings& settings,
                                                 Device& device) {
  return Plan<AttentionGradientTask<float>>(call, settings, device);
}

std::shared_ptr<Task> PlanFloat64AttentionGradient(const Call& call, const Settings& settings,
                                                   Device& device) {
  return Plan<AttentionGradientTask<double>>(call, settings, device);
}

}  // namespace opsnn::cpu
