// Attention with a running softmax, which holds the scores of one strip and one block of keys.
#include <cmath>

#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_masks.h"
#include "backend/cpu/products/attention_partials.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// A unit of work is a block of queries with one part of the keys. Only a call of few rows and few
// key heads has several parts, which depend on its shape alone.
struct Division {
  Division(const AttentionInputs& in, bool may_read_in_place, int threads)
      : in_place(may_read_in_place && in.queries * in.group <= InPlaceProduct::kMostRows),
        // Lower strips leave out more of what a window hides.
        tiling(in, /*strip_rows=*/in.window.limits() ? 12 : 24, /*most_keys=*/in_place ? 128 : 512,
               threads),
        blocks(in.batch * in.key_heads * tiling.blocks()) {
    constexpr int64_t kEnoughUnits = 64;
    const int64_t wanted = in_place && blocks > 0 ? CeilDiv(kEnoughUnits, blocks) : 1;
    part_keys = RoundUp(std::max<int64_t>(CeilDiv(in.keys, wanted), 1), tiling.block_keys);
    parts = std::max<int64_t>(CeilDiv(in.keys, part_keys), 1);
  }

  bool in_place;  // With so few rows, packing the keys would cost more than it saves.
  AttentionTiling tiling;
  int64_t blocks, parts, part_keys;
};

// One thread's share of a call.
template <class T>
class Attender {
 public:
  Attender(const AttentionProblem& problem, const Division& division,
           const PartialSoftmaxes<T>& partials, Isa isa, Room& room)
      : problem_(problem),
        in_(problem.in),
        division_(division),
        tiling_(division.tiling),
        partials_(partials),
        isa_(isa),
        loops_(AttentionLoopsOf<T>(isa)),
        queries_(loops_, tiling_.block_rows(), in_.features, room),
        sums_(loops_, tiling_.block_rows(), in_.value_features, room),
        scores_(loops_, tiling_.strip_rows(), tiling_.block_keys, room),
        highest_(room.Take<T>(tiling_.block_rows())),
        total_(room.Take<T>(tiling_.block_rows())),
        factors_(room.Take<T>(tiling_.block_rows())),
        log_sums_(room.Take<T>(tiling_.block_rows())),
        rules_(in_, tiling_, isa, room),
        dropout_(in_, tiling_, isa, room),
        keys_(loops_, in_.key, PackedKeys<T>::kFeaturesByKeys, tiling_.block_keys,
              division.in_place ? 0 : in_.features, room),
        values_(loops_, in_.value, PackedKeys<T>::kKeysByFeatures, tiling_.block_keys,
                division.in_place ? 0 : in_.value_features, room) {}

  void operator()(int64_t unit) {
    const QueryBlock block = Begin(unit / division_.parts);
    if (block.queries.empty()) return;
    queries_.Load(in_.query, block, 0, static_cast<T>(in_.scale));
    const int64_t first = unit % division_.parts * division_.part_keys;
    bool begun = false;
    ForEachKeyBlock(in_, tiling_, block, {first, first + division_.part_keys},
                    [&](IndexRange keys) {
                      ForEachStrip(tiling_, block, [&](const QueryBlock& strip, int64_t row) {
                        Attend(strip, row, keys, begun);
                      });
                      begun = true;
                    });
    if (!begun) sums_.Clear(0, block.rows());
    if (division_.parts == 1) return Finish(block);
    partials_.Keep(unit, SoftmaxFrom(0), block.rows());
  }

  // Once all the parts of a block are done.
  void Merge(int64_t number) const {
    const QueryBlock block = Begin(number);
    if (block.queries.empty()) return;
    sums_.Clear(0, block.rows());
    partials_.Merge({number * division_.parts, (number + 1) * division_.parts}, SoftmaxFrom(0),
                    block.rows());
    Finish(block);
  }

 private:
  QueryBlock Begin(int64_t number) const {
    std::fill_n(highest_, tiling_.block_rows(), -INFINITY);
    std::fill_n(total_, RoundUp(tiling_.block_rows(), loops_.lanes), 0);
    return tiling_.Block(in_, number / tiling_.blocks(), tiling_.InTurn(number % tiling_.blocks()));
  }

  RunningSoftmax<T> SoftmaxFrom(int64_t row) const {
    return {highest_ + row, total_ + row, sums_.At(row), sums_.pitch, sums_.columns};
  }

  // Until it has `begun`, the sums hold nothing.
  void Attend(const QueryBlock& strip, int64_t row, IndexRange keys, bool begun) {
    const ScoreTile<T> tile = rules_.Tile(strip, keys, scores_);
    const IndexRange seen = tile.columns;
    if (seen.empty()) return sums_.Clear(row, begun ? 0 : strip.rows());
    MultiplyByKeys(strip, row, keys, seen);
    loops_.weigh(tile, SoftmaxFrom(row));
    if (dropout_) {
      dropout_.Draw(strip, keys.first, seen);
      dropout_.Apply(scores_, tile.rows, seen);
    }
    AddValues(strip, row, keys, seen, begun);
  }

  void MultiplyByKeys(const QueryBlock& strip, int64_t row, IndexRange keys, IndexRange seen) {
    if constexpr (std::is_same_v<T, float>) {
      if (division_.in_place) {
        return AttentionLoopsFor(isa_).dot_keys({strip.rows(), seen.size(), in_.features,
                                                 queries_.At(row), queries_.pitch,
                                                 KeysOf(in_.key, strip, keys.first + seen.first),
                                                 scores_.At(0, seen.first), scores_.pitch});
      }
    }
    loops_.multiply({strip.rows(), seen.size(), in_.features, queries_.At(row), queries_.pitch, 1,
                     keys_.Get(strip, keys, seen), scores_.At(0, seen.first), scores_.pitch,
                     false});
  }

  void AddValues(const QueryBlock& strip, int64_t row, IndexRange keys, IndexRange seen,
                 bool begun) {
    if constexpr (std::is_same_v<T, float>) {
      if (division_.in_place) {
        if (!begun) sums_.Clear(row, strip.rows());
        return AttentionLoopsFor(isa_).add_values(
            {strip.rows(), seen.size(), in_.value_features, scores_.At(0, seen.first),
             scores_.pitch, KeysOf(in_.value, strip, keys.first + seen.first), sums_.At(row),
             sums_.pitch});
      }
    }
    loops_.multiply({strip.rows(), in_.value_features, seen.size(), scores_.At(0, seen.first),
                     scores_.pitch, 1, values_.Get(strip, keys, seen), sums_.At(row), sums_.pitch,
                     begun});
  }

  void Finish(const QueryBlock& block) const {
    loops_.conclude(SoftmaxFrom(0), block.rows(), dropout_.factor(), factors_, log_sums_);
    sums_.Store(problem_.out, block, factors_, 1);
    const SoftmaxStatistics& statistics = problem_.statistics;
    for (int64_t j = 0; j < statistics.columns; ++j) {
      if (statistics.log_sum) StoreColumn(isa_, log_sums_, *statistics.log_sum, block, j);
      if (statistics.highest) StoreColumn(isa_, highest_, *statistics.highest, block, j);
      if (statistics.total) StoreColumn(isa_, total_, *statistics.total, block, j);
    }
  }

  const AttentionProblem& problem_;
  const AttentionInputs& in_;
  const Division& division_;
  const AttentionTiling& tiling_;
  const PartialSoftmaxes<T>& partials_;
  const Isa isa_;
  const AttentionLoopsIn<T>& loops_;
  ScratchRows<T> queries_, sums_, scores_;  // The queries are scaled.
  T *highest_, *total_, *factors_, *log_sums_;
  StripRules<T> rules_;
  StripDropout<T> dropout_;
  PackedKeys<T> keys_, values_;
};

template <class T>
class AttentionTask final : public AttentionTaskBase {
 public:
  AttentionTask(const Call& call, const Settings& settings)
      : AttentionTask(call, settings, Lower<AttentionProblem>(call)) {}

  double Flops(const Call& call) const override {
    const AttentionInputs in = Lower<AttentionProblem>(call).in;
    return 2.0 * in.batch * in.heads() * in.queries * in.keys * (in.features + in.value_features);
  }

 private:
  AttentionTask(const Call& call, const Settings& settings, const AttentionProblem& problem)
      : AttentionTaskBase(call, settings),
        division_(problem.in, MayReadInPlace(problem.in), team_) {
    const AttentionInputs& in = problem.in;
    split_ = Split(division_.blocks * division_.parts, division_.tiling.block_rows(),
                   division_.part_keys, in.features + in.value_features);
    if (split_.units == 0) return;
    Room shared, own;
    const PartialSoftmaxes<T> partials = PartialsIn(shared, in);
    const Attender<T> sizes(problem, division_, partials, settings.isa, own);
    Reserve(shared, split_.parts, own);
  }

  bool MayReadInPlace(const AttentionInputs& in) const {
    const auto fits = [&](const Heads& heads, int64_t features) {
      return heads.first.column_stride == 1 &&
             features % AttentionLoopsOf<T>(settings_.isa).lanes == 0;
    };
    return std::is_same_v<T, float> && settings_.enabled(Switch::kGemmFewRows) &&
           fits(in.key, in.features) && fits(in.value, in.value_features);
  }

  PartialSoftmaxes<T> PartialsIn(Room& room, const AttentionInputs& in) const {
    return {division_.parts > 1 ? split_.units : 0, division_.tiling.block_rows(),
            in.value_features, room};
  }

  void Compute(const Call& call, std::byte* scratch) override {
    if (split_.units == 0) return;
    const auto problem = Lower<AttentionProblem>(call);
    Room shared(scratch);
    const PartialSoftmaxes<T> partials = PartialsIn(shared, problem.in);
    const auto worker = [&](Room& room) {
      return Attender<T>(problem, division_, partials, settings_.isa, room);
    };
    Share(split_, scratch, worker);
    if (division_.parts == 1) return;
    Share({.units = division_.blocks}, scratch,
          [&](Room& room) { return [each = worker(room)](int64_t block) { each.Merge(block); }; });
  }

  Description Describe(const Call& /*call*/) const override {
    const AttentionTiling& tiling = division_.tiling;
    Description description{.split = split_};
    description.plan.Add("blockRows", tiling.block_rows())
        .Add("blocksPerKeyHead", tiling.blocks())
        .Add("stripRows", tiling.strip_rows())
        .Add("blockKeys", tiling.block_keys)
        .Add("keyParts", division_.parts);
    if (division_.in_place)
      description.notes.emplace_back("keys and values are read once, unpacked");
    return description;
  }

  const Division division_;
  EvenSplit split_;
};

}  // namespace

std::string WhyNotTiledAttention(const Call& call, const Settings& /*settings*/) {
  return Lower<AttentionProblem>(call).needs_float64() ? "needs float64" : "";
}

std::shared_ptr<Task> PlanTiledAttention(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<AttentionTask<float>>(call, settings, device);
}

std::shared_ptr<Task> PlanFloat64Attention(const Call& call, const Settings& settings,
                                           Device& device) {
  return Plan<AttentionTask<double>>(call, settings, device);
}

}  // namespace opsnn::cpu
