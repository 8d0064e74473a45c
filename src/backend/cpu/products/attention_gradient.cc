// The gradients of attention. Each tile's weights are made again from the softmax's statistics:
//
//   dvalue += weights.T @ dy      dscores = weights * (dy @ value.T - sum(dy * out))
//   dquery += dscores @ key       dkey   += dscores.T @ query
#include <cmath>

#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_masks.h"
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

// The sums for the bias's gradient, which are dense along the axes that it has.
template <class T>
class BiasSums {
 public:
  BiasSums(const AttentionGradientProblem& problem, Room& room) : dbias_(problem.dbias) {
    if (!dbias_) return;
    const AttentionInputs& in = problem.forward.in;
    entries_ = dbias_->batch_stride != 0 ? in.batch : 1;
    heads_ = dbias_->head_stride != 0 ? in.heads() : 1;
    queries_ = dbias_->first.row_stride != 0 ? in.queries : 1;
    keys_ = dbias_->first.column_stride != 0 ? in.keys : 1;
    data_ = room.Take<T>(size());
  }

  explicit operator bool() const { return dbias_.has_value(); }
  // Whether two key heads add to the same sums.
  bool is_shared(const AttentionInputs& in) const {
    return dbias_ && (entries_ < in.batch || (heads_ < in.heads() && in.key_heads > 1));
  }
  void Clear() const { std::fill_n(data_, size(), 0); }

  void Add(const QueryBlock& strip, int64_t first_key, IndexRange seen,
           const ScratchRows<T>& dscores) const {
    int64_t row = 0;
    for (int64_t query = strip.queries.first; query < strip.queries.end; ++query) {
      for (int64_t head = strip.heads.first; head < strip.heads.end; ++head) {
        T* const sums = At(strip.entry % entries_, head % heads_) + query % queries_ * keys_;
        const T* const terms = dscores.At(row++);
        for (int64_t j = seen.first; j < seen.end; ++j) {
          sums[keys_ > 1 ? first_key + j : 0] += terms[j];
        }
      }
    }
  }

  void Store(Isa isa, T factor) const {
    for (int64_t entry = 0; dbias_ && entry < entries_; ++entry) {
      for (int64_t head = 0; head < heads_; ++head) {
        AttentionLoopsOf<T>(isa).store(At(entry, head), keys_, &factor, 0, queries_, keys_,
                                       dbias_->At(entry, head));
      }
    }
  }

 private:
  // With room to read a last vector.
  int64_t size() const { return dbias_ ? entries_ * heads_ * queries_ * keys_ + kCacheLine : 0; }
  T* At(int64_t entry, int64_t head) const {
    return data_ + (entry * heads_ + head) * queries_ * keys_;
  }

  const std::optional<Heads>& dbias_;
  int64_t entries_ = 0, heads_ = 0, queries_ = 0, keys_ = 0;
  T* data_ = nullptr;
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

        queries_(loops_, tiling.block_rows(), in_.features, room),
        dqueries_(loops_, tiling.block_rows(), in_.features, room),
        dy_(loops_, tiling.block_rows(), in_.value_features, room),
        out_(loops_, tiling.strip_rows(), in_.value_features, room),
        weights_(loops_, tiling.strip_rows(), tiling.block_keys, room),
        dscores_(loops_, tiling.strip_rows(), tiling.block_keys, room),
        dkeys_(loops_, held_keys, in_.features, room),
        dvalues_(loops_, held_keys, in_.value_features, room),
        shifts_(room.Take<T>(tiling.block_rows())),
        totals_(room.Take<T>(tiling.block_rows())),
        mean_slopes_(room.Take<T>(tiling.block_rows())),
        rules_(in_, tiling, isa, room),
        dropout_(in_, tiling, isa, room),
        keys_(loops_, in_.key, Packed::kKeysByFeatures, tiling.block_keys, in_.features, room),
        turned_keys_(loops_, in_.key, Packed::kFeaturesByKeys, tiling.block_keys, in_.features,
                     room),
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

  void Run(int64_t pair, IndexRange blocks, IndexRange range, Wanted wanted) {
    const QueryBlock head{pair / in_.key_heads, pair % in_.key_heads,
                          in_.SequenceOf(pair / in_.key_heads)};
    range.end = std::min(range.end, head.sequence.keys.size());
    const int64_t held = wanted.keys ? std::max<int64_t>(range.size(), 0) : 0;
    dkeys_.Clear(0, held);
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
      if (!begun) dqueries_.Clear(0, block.rows());
      const auto scale = static_cast<T>(in_.scale);
      if (wanted.queries) dqueries_.Store(problem_.dquery, block, &scale, 0);
    }
    if (held == 0) return;
    const T one = 1;
    loops_.store(dkeys_.data, dkeys_.pitch, &one, 0, held, in_.features,
                 KeysOf(problem_.dkey, head, range.first));
    loops_.store(dvalues_.data, dvalues_.pitch, &one, 0, held, in_.value_features,
                 KeysOf(problem_.dvalue, head, range.first));
  }

  // What the weights lack, which is dropout's factor and perhaps 1 / total, goes into dy.
  void LoadStrip(const QueryBlock& strip, int64_t row) {
    const SoftmaxStatistics& statistics = problem_.forward.statistics;
    const int64_t rows = strip.rows();
    queries_.Load(in_.query, strip, row, static_cast<T>(in_.scale));
    dy_.Load(problem_.dy, strip, row);
    out_.Load(problem_.forward.out, strip, 0);
    loops_.dots(dy_.At(row), out_.data, dy_.pitch, rows, dy_.columns, mean_slopes_ + row);
    if (statistics.log_sum) {
      LoadColumn(isa_, *statistics.log_sum, strip, shifts_ + row);
      if (dropout_) Scale(row, rows, dropout_.factor());
      return;
    }
    LoadColumn(isa_, *statistics.highest, strip, shifts_ + row);
    LoadColumn(isa_, *statistics.total, strip, totals_);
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
    if (seen.empty()) return dqueries_.Clear(row, begun ? 0 : strip.rows());
    const int64_t rows = tile.rows, count = seen.size(), pitch = tile.pitch;
    T *const weights = weights_.At(0, seen.first), *const dscores = dscores_.At(0, seen.first);

    loops_.multiply({rows, count, in_.features, queries_.At(row), queries_.pitch, 1,
                     turned_keys_.Get(strip, keys, seen), weights, pitch, false});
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
      loops_.multiply({count, in_.features, rows, dscores, 1, pitch, queries_.From(row),
                       dkeys_.At(held + seen.first), dkeys_.pitch, true});
    }
    if (wanted.queries) {
      loops_.multiply({rows, in_.features, count, dscores, pitch, 1, keys_.Get(strip, keys, seen),
                       dqueries_.At(row), dqueries_.pitch, begun});
      if (dbias_) dbias_.Add(strip, keys.first, seen, dscores_);
    }
  }

  const AttentionGradientProblem& problem_;
  const AttentionInputs& in_;
  const AttentionTiling& tiling_;
  const BiasSums<T>& dbias_;
  const Isa isa_;
  const AttentionLoopsIn<T>& loops_;
  ScratchRows<T> queries_, dqueries_, dy_, out_;  // The queries are scaled.
  ScratchRows<T> weights_, dscores_, dkeys_, dvalues_;
  T *shifts_, *totals_, *mean_slopes_;
  StripRules<T> rules_;
  StripDropout<T> dropout_;
  Packed keys_, turned_keys_, turned_values_;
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
           (3 * in.features + 2 * in.value_features);
  }

 private:
  AttentionGradientTask(const Call& call, const Settings& settings,
                        const AttentionGradientProblem& problem)
      : AttentionTaskBase(call, settings), tiling_(TilingOf(problem.forward.in, team_)) {
    const AttentionInputs& in = problem.forward.in;
    const int64_t pairs = in.batch * in.key_heads, depth = 3 * in.features + 2 * in.value_features;
    if (pairs == 0) return;
    Room shared;
    const BiasSums<T> dbias(problem, shared);
    pieces_per_pair_ = tiling_.blocks() + CeilDiv(in.keys, tiling_.block_keys);
    const int64_t spare = pairs % team_;
    pieces_ = Split(spare * pieces_per_pair_, tiling_.block_rows(), in.keys, depth);
    // With their second loads, the pieces of a head cost half as much again as the whole.
    if (dbias || pieces_per_pair_ <= 2 || 3 * spare >= 2 * int64_t{pieces_.parts}) pieces_ = {};
    wholes_ =
        Split(pieces_.units > 0 ? pairs - spare : pairs, in.queries * in.group, in.keys, depth);
    if (dbias.is_shared(in)) wholes_.parts = 1;

    held_keys_ = wholes_.units > 0 ? in.keys : tiling_.block_keys;
    Room own;
    const Differentiator<T> sizes(problem, tiling_, held_keys_, dbias, settings.isa, own);
    Reserve(shared, std::max(wholes_.parts, pieces_.parts), own);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (scratch_bytes_ == 0) return;
    const auto problem = Lower<AttentionGradientProblem>(call);
    Room shared(scratch);
    const BiasSums<T> dbias(problem, shared);
    dbias.Clear();
    const auto worker = [&](Room& room) {
      return Differentiator<T>(problem, tiling_, held_keys_, dbias, settings_.isa, room);
    };
    Share(wholes_, scratch, [&](Room& room) {
      return [each = worker(room)](int64_t pair) mutable { each.Whole(pair); };
    });
    Share(pieces_, scratch, [&](Room& room) {
      return [this, each = worker(room)](int64_t unit) mutable {
        each.Piece(wholes_.units + unit / pieces_per_pair_, unit % pieces_per_pair_);
      };
    });
    dbias.Store(settings_.isa, static_cast<T>(problem.forward.in.bias_scale));
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = wholes_.units > 0 ? wholes_ : pieces_};
    description.plan.Add("blockRows", tiling_.block_rows())
        .Add("stripRows", tiling_.strip_rows())
        .Add("blockKeys", tiling_.block_keys)
        .Add("wholeKeyHeads", wholes_.units)
        .Add("pieces", pieces_.units);
    return description;
  }

  const AttentionTiling tiling_;
  EvenSplit wholes_, pieces_;
  int64_t pieces_per_pair_ = 0, held_keys_ = 0;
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
