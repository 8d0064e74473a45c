// Attention with a running softmax, which holds the scores of one strip and one block of keys.
#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_masks.h"
#include "backend/cpu/products/attention_prelude.h"
#include "backend/cpu/products/attention_sums.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// One thread's share of a call. A unit of work is a block of queries.
template <class T>
class Attender {
 public:
  Attender(const AttentionProblem& problem, const AttentionTiling& tiling, Isa isa, Room& room)
      : problem_(problem),
        in_(problem.in),
        tiling_(tiling),
        loops_(AttentionLoopsOf<T>(isa)),
        queries_(loops_, tiling.block_rows(), in_.features, room),
        scores_(loops_, tiling.strip_rows(), tiling.block_keys, room),
        sums_(isa, tiling.block_rows(), in_.value_features, room),
        rules_(in_, tiling, isa, room),
        dropout_(in_, tiling, isa, room),
        keys_(loops_, in_.key, PackedKeys<T>::kFeaturesByKeys, tiling.block_keys, in_.features,
              room),
        values_(loops_, in_.value, PackedKeys<T>::kKeysByFeatures, tiling.block_keys,
                in_.value_features, room),
        rope_queries_(loops_, tiling.block_rows(), in_.rope_features, room),
        rope_keys_(loops_, in_.key_rope, PackedKeys<T>::kFeaturesByKeys, tiling.block_keys,
                   in_.rope_features, room) {}

  void operator()(int64_t unit) {
    const QueryBlock block =
        tiling_.Block(in_, unit / tiling_.blocks(), tiling_.InTurn(unit % tiling_.blocks()));
    if (block.queries.empty()) return;
    sums_.Begin();
    queries_.Load(in_.query, block, 0, static_cast<T>(in_.scale));
    if (in_.rope_features > 0) {
      rope_queries_.Load(in_.query_rope, block, 0, static_cast<T>(in_.scale));
    }
    bool begun = false;
    ForEachKeyBlock(in_, tiling_, block, {0, in_.keys}, [&](IndexRange keys) {
      ForEachStrip(tiling_, block,
                   [&](const QueryBlock& strip, int64_t row) { Attend(strip, row, keys, begun); });
      begun = true;
    });
    if (!begun) sums_.values.Clear(0, block.rows());
    sums_.Finish(problem_, block, dropout_.factor());
  }

 private:
  // Until it has `begun`, the sums hold nothing.
  void Attend(const QueryBlock& strip, int64_t row, IndexRange keys, bool begun) {
    const ScoreTile<T> tile = rules_.Tile(strip, keys, scores_);
    const IndexRange seen = tile.columns;
    if (seen.empty()) return sums_.values.Clear(row, begun ? 0 : strip.rows());
    T* const scores = scores_.At(0, seen.first);
    loops_.multiply({strip.rows(), seen.size(), in_.features, queries_.At(row), queries_.pitch, 1,
                     keys_.Get(strip, keys, seen), scores, scores_.pitch, false});
    if (in_.rope_features > 0) {
      loops_.multiply({strip.rows(), seen.size(), in_.rope_features, rope_queries_.At(row),
                       rope_queries_.pitch, 1, rope_keys_.Get(strip, keys, seen), scores,
                       scores_.pitch, true});
    }
    loops_.weigh(tile, sums_.From(row));
    if (dropout_) {
      dropout_.Draw(strip, keys.first, seen);
      dropout_.Apply(scores_, tile.rows, seen);
    }
    loops_.multiply({strip.rows(), in_.value_features, seen.size(), scores, scores_.pitch, 1,
                     values_.Get(strip, keys, seen), sums_.values.At(row), sums_.values.pitch,
                     begun});
  }

  const AttentionProblem& problem_;
  const AttentionInputs& in_;
  const AttentionTiling& tiling_;
  const AttentionLoopsIn<T>& loops_;
  ScratchRows<T> queries_, scores_;  // The queries are scaled.
  BlockSums<T> sums_;
  StripRules<T> rules_;
  StripDropout<T> dropout_;
  PackedKeys<T> keys_, values_;
  ScratchRows<T> rope_queries_;
  PackedKeys<T> rope_keys_;
};

template <class T>
class AttentionTask final : public AttentionTaskBase {
 public:
  AttentionTask(const Call& call, const Settings& settings)
      : AttentionTask(call, settings, Lower<AttentionProblem>(call)) {}

  double Flops(const Call& call) const override {
    return ForwardFlops(Lower<AttentionProblem>(call).in);
  }

 private:
  AttentionTask(const Call& call, const Settings& settings, const AttentionProblem& problem)
      : AttentionTaskBase(call, settings),
        // Lower strips leave out more of what a window hides.
        tiling_(problem.in, /*strip_rows=*/problem.in.window.limits() ? 12 : 24, /*most_keys=*/512,
                team_) {
    const AttentionInputs& in = problem.in;
    split_ = Split(in.batch * in.key_heads * tiling_.blocks(), tiling_.block_rows(),
                   RoundUp(in.keys, tiling_.block_keys), in.features + in.value_features);
    if (split_.units == 0) return;
    Room shared, own;
    const DrawnDropMask bits(in, shared);
    const Attender<T> sizes(problem, tiling_, settings.isa, own);
    Reserve(shared, split_.parts, own);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    auto problem = Lower<AttentionProblem>(call);
    FillIdleRows(problem, settings_.isa);
    if (split_.units == 0) return;
    Room shared(scratch);
    const DrawnDropMask bits(problem.in, shared);
    bits.Supply(problem.in.dropout, settings_.isa, team_);
    Share(split_, scratch,
          [&](Room& room) { return Attender<T>(problem, tiling_, settings_.isa, room); });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("blockRows", tiling_.block_rows())
        .Add("blocksPerKeyHead", tiling_.blocks())
        .Add("stripRows", tiling_.strip_rows())
        .Add("blockKeys", tiling_.block_keys);
    return description;
  }

  const AttentionTiling tiling_;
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
