// Attention with a running softmax, which holds the scores of one strip and one block of keys.
#include <array>
#include <cmath>
#include <optional>

#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_masks.h"
#include "backend/cpu/products/few_rows.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// Lower strips leave out more of what a window hides.
AttentionTiling TilingOf(const AttentionInputs& in, int threads) {
  return {in, /*strip_rows=*/in.window.limits() ? 12 : 24, /*most_keys=*/512, threads};
}

// For so few rows that packing would cost more than it saves: keys and values are read in place.
struct UnpackedProducts {
  FewRows with_keys, with_values;
};

// One thread's part of a call.
template <class T>
class Attender {
 public:
  Attender(const AttentionProblem& problem, const AttentionTiling& tiling,
           const std::optional<UnpackedProducts>& unpacked, Isa isa, Room& room)
      : problem_(problem),
        in_(problem.in),
        tiling_(tiling),
        unpacked_(unpacked),
        isa_(isa),
        loops_(AttentionLoopsOf<T>(isa)),

        queries_(loops_, tiling.block_rows(), in_.features, room),
        sums_(loops_, tiling.block_rows(), in_.value_features, room),
        scores_(loops_, tiling.strip_rows(), tiling.block_keys, room),
        highest_(room.Take<T>(tiling.block_rows())),
        total_(room.Take<T>(tiling.block_rows())),
        factors_(room.Take<T>(tiling.block_rows())),
        log_sums_(room.Take<T>(tiling.block_rows())),
        rules_(in_, tiling, isa, room),
        dropout_(in_, tiling, isa, room),
        keys_(loops_, in_.key, PackedKeys<T>::kFeaturesByKeys, tiling.block_keys,
              unpacked ? 0 : in_.features, room),
        values_(loops_, in_.value, PackedKeys<T>::kKeysByFeatures, tiling.block_keys,
                unpacked ? 0 : in_.value_features, room),
        unpacked_room_(room.Take<std::byte>(unpacked
                                                ? std::max(unpacked->with_keys.scratch_bytes(),
                                                           unpacked->with_values.scratch_bytes())
                                                : 0)) {}

  void operator()(int64_t unit) {
    const QueryBlock block =
        tiling_.Block(in_, unit / tiling_.blocks(), tiling_.InTurn(unit % tiling_.blocks()));
    if (block.queries.empty()) return;
    queries_.Load(in_.query, block, 0, static_cast<T>(in_.scale));

    std::fill_n(highest_, block.rows(), -INFINITY);
    std::fill_n(total_, RoundUp(block.rows(), loops_.lanes), 0);
    bool begun = false;
    ForEachKeyBlock(in_, tiling_, block, {0, in_.keys}, [&](IndexRange keys) {
      ForEachStrip(tiling_, block,
                   [&](const QueryBlock& strip, int64_t row) { Attend(strip, row, keys, begun); });
      begun = true;
    });
    if (!begun) sums_.Clear(0, block.rows());
    Finish(block);
  }

 private:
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
    if (unpacked_) {
      return unpacked_->with_keys.Run({0, strip.rows(), 0, seen.size()}, in_.features,
                                      queries_.AsMatrix(row),
                                      KeysOf(in_.key, strip, keys.first + seen.first).Transposed(),
                                      {scores_.AsMatrix(0, seen.first)}, unpacked_room_);
    }
    loops_.multiply({strip.rows(), seen.size(), in_.features, queries_.At(row), queries_.pitch, 1,
                     keys_.Get(strip, keys, seen), scores_.At(0, seen.first), scores_.pitch,
                     false});
  }

  void AddValues(const QueryBlock& strip, int64_t row, IndexRange keys, IndexRange seen,
                 bool begun) {
    if (unpacked_) {
      return unpacked_->with_values.Run(
          {0, strip.rows(), 0, in_.value_features}, seen.size(), scores_.AsMatrix(0, seen.first),
          KeysOf(in_.value, strip, keys.first + seen.first),
          {sums_.AsMatrix(row), begun ? sums_.AsMatrix(row) : Matrix()}, unpacked_room_);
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
  const AttentionTiling& tiling_;
  const std::optional<UnpackedProducts>& unpacked_;
  const Isa isa_;
  const AttentionLoopsIn<T>& loops_;
  ScratchRows<T> queries_, sums_, scores_;  // The queries are scaled.
  T *highest_, *total_, *factors_, *log_sums_;
  StripRules<T> rules_;
  StripDropout<T> dropout_;
  PackedKeys<T> keys_, values_;
  std::byte* unpacked_room_;
};

// A unit of work is a block of queries.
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
      : AttentionTaskBase(call, settings), tiling_(TilingOf(problem.in, team_)) {
    const AttentionInputs& in = problem.in;
    const int64_t rows = tiling_.block_rows(), keys = tiling_.block_keys;
    split_ = Split(in.batch * in.key_heads * tiling_.blocks(), rows, in.keys,
                   in.features + in.value_features);
    if (split_.units == 0) return;
    if (std::is_same_v<T, float> && rows <= kFewRows && in.features > 0 && in.value_features > 0 &&
        settings.enabled(Switch::kGemmFewRows)) {
      unpacked_ = {
          FewRows({rows, keys, in.features}, kFloat32, in.key.first.Transposed(), settings),
          FewRows({rows, in.value_features, keys}, kFloat32, in.value.first, settings)};
    }
    Room counted;
    const Attender<T> sizes(problem, tiling_, unpacked_, settings.isa, counted);
    Reserve(split_.parts, counted);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<AttentionProblem>(call);
    Share(split_, scratch, [&](Room& room) {
      return Attender<T>(problem, tiling_, unpacked_, settings_.isa, room);
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("blockRows", tiling_.block_rows())
        .Add("blocksPerKeyHead", tiling_.blocks())
        .Add("stripRows", tiling_.strip_rows())
        .Add("blockKeys", tiling_.block_keys);
    if (unpacked_) description.notes.emplace_back("keys and values are read once, unpacked");
    return description;
  }

  const AttentionTiling tiling_;
  std::optional<UnpackedProducts> unpacked_;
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
