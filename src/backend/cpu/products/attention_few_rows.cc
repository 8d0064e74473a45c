// Attention for a few rows, as in decoding. Keys and values are read once, where they lie, and
// memory is kept busy throughout: each product prefetches the start of what the next one reads.
#include <numeric>

#include "backend/cpu/products/attention_kernels.h"
#include "backend/cpu/products/attention_masks.h"
#include "backend/cpu/products/attention_partials.h"
#include "backend/cpu/products/attention_prelude.h"
#include "backend/cpu/products/attention_sums.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kBlockKeys = StripDropout<float>::kKeysPerGroup;

bool AllHeadsHideAlike(const AttentionInputs& in) {
  const auto shared = [](const std::optional<Heads>& x) { return !x || x->head_stride == 0; };
  return shared(in.bias) && shared(in.mask);
}

// Key heads whose rows lie side by side are taken together, so that memory is read in long runs.
int64_t HeadsPerBundle(const AttentionInputs& in) {
  constexpr int64_t kLongRunBytes = 2048;
  const bool side_by_side =
      in.key.head_stride == in.features && in.value.head_stride == in.value_features;
  if (!side_by_side || !AllHeadsHideAlike(in)) return 1;
  int64_t heads = kLongRunBytes / std::max<int64_t>(in.features * SizeOf(in.key.first.dtype), 1);
  heads = std::max<int64_t>(std::min(heads, in.key_heads), 1);
  while (in.key_heads % heads != 0) --heads;
  return heads;
}

// A unit of work is a bundle of key heads with one part of the keys. The parts decide the results'
// bits, and do not depend on the threads.
class Division {
 public:
  // Fewer `keys` never give more parts.
  Division(const AttentionInputs& in, IndexRange its_keys)
      : bundle_heads(HeadsPerBundle(in)),
        bundles(in.batch * in.key_heads / bundle_heads),
        keys(its_keys),
        grain_(in.dropout.chance > 0 ? kBlockKeys : 16) {
    constexpr int64_t kThreads = 64, kManyKeys = 1024;
    // Enough for the units to be a multiple of kThreads, unless they are many or short without.
    parts = kThreads / std::gcd(kThreads, bundles);
    const auto too_many = [&] {
      const int64_t least_keys = units() > kThreads || keys.size() >= kManyKeys ? 128 : 64;
      return keys.size() < parts * least_keys || units() >= 16 * kThreads;
    };
    while (parts > 1 && too_many()) parts /= 2;
  }

  int64_t units() const { return bundles * parts; }

  IndexRange KeysOf(int64_t part) const {
    const EvenSplit grains{CeilDiv(keys.end, grain_) - keys.first / grain_,
                           static_cast<int>(parts)};
    const auto start = [&](int64_t k) {
      return std::min((keys.first / grain_ + grains.FirstOf(static_cast<int>(k))) * grain_,
                      keys.end);
    };
    return {start(part), start(part + 1)};
  }

  int64_t bundle_heads, bundles, parts;
  IndexRange keys;

 private:
  int64_t grain_;
};

// One thread's share of a call.
class Decoder {
 public:
  Decoder(const AttentionProblem& problem, const AttentionTiling& tiling, const Division& division,
          const PartialSoftmaxes<float>& partials, Isa isa, Room& room)
      : problem_(problem),
        in_(problem.in),
        tiling_(tiling),
        division_(division),
        partials_(partials),
        loops_(AttentionLoopsFor(isa)),
        rules_(in_, tiling, isa, room),
        dropout_(in_, tiling, isa, room),
        heads_(room.Take<Head>(division.bundle_heads)) {
    for (int64_t h = 0; h < division.bundle_heads; ++h) {
      const Head head{{loops_.fp32, tiling.block_rows(), in_.features, room},
                      {loops_.fp32, tiling.block_rows(), tiling.block_keys, room},
                      {isa, tiling.block_rows(), in_.value_features, room}};
      if (heads_ != nullptr) new (heads_ + h) Head(head);
    }
  }

  void operator()(int64_t unit) {
    const int64_t bundle = unit / division_.parts, part = unit % division_.parts;
    if (bundle != bundle_) LoadQueries(bundle);
    const QueryBlock& first = heads_->block;
    if (first.queries.empty()) return;
    for (const Head& head : heads()) Begin(head);
    const IndexRange keys = division_.KeysOf(part).Within({0, first.sequence.keys.size()});
    for (int64_t key = keys.first; key < keys.end; key += kBlockKeys) {
      Attend({key, std::min(key + kBlockKeys, keys.end)});
    }
    for (int64_t pair = bundle * division_.bundle_heads; const Head& head : heads()) {
      if (division_.parts == 1) {
        head.sums.Finish(problem_, head.block, dropout_.factor());
      } else {
        partials_.Keep(pair++ * division_.parts + part, head.sums.From(0), head.block.rows());
      }
    }
  }

  // Once all the parts are done. `pair` counts the key heads of all entries.
  void Merge(int64_t pair) {
    Head& head = *heads_;
    head.block = tiling_.Block(in_, pair, 0);
    if (head.block.queries.empty()) return;
    Begin(head);
    partials_.Merge({pair * division_.parts, (pair + 1) * division_.parts}, head.sums.From(0),
                    head.block.rows());
    head.sums.Finish(problem_, head.block, dropout_.factor());
  }

  // The keys of the first pair, without those that the window hides, or a mask at their end.
  IndexRange KeysInSight() {
    const QueryBlock block = tiling_.Block(in_, 0, 0);
    if (block.queries.empty()) return {};
    IndexRange keys = in_.WindowOf(0)
                          .KeysOf(block.queries, block.sequence)
                          .Within({0, block.sequence.keys.size()});
    while (!keys.empty()) {
      const int64_t first = (keys.end - 1) / kBlockKeys * kBlockKeys;
      const IndexRange seen = rules_.Tile(block, {first, keys.end}, heads_->scores).columns;
      if (!seen.empty()) return {keys.first, first + seen.end};
      keys.end = first;
    }
    return {};
  }

 private:
  // The rows of one key head. The queries are scaled.
  struct Head {
    ScratchRows<float> queries, scores;
    BlockSums<float> sums;
    QueryBlock block = {};
  };

  std::span<Head> heads() const { return {heads_, static_cast<size_t>(division_.bundle_heads)}; }

  static void Begin(const Head& head) {
    head.sums.Begin();
    head.sums.values.Clear(0, head.block.rows());
  }

  void LoadQueries(int64_t bundle) {
    bundle_ = bundle;
    for (int64_t pair = bundle * division_.bundle_heads; Head & head : heads()) {
      head.block = tiling_.Block(in_, pair++, 0);
      if (head.block.queries.empty()) return;
      head.queries.Load(in_.query, head.block, 0, static_cast<float>(in_.scale));
    }
  }

  void Attend(IndexRange keys) {
    const Head& first = *heads_;
    ScoreTile<float> tile = rules_.Tile(first.block, keys, first.scores);
    const IndexRange seen = tile.columns;
    if (seen.empty()) return;
    const int64_t count = division_.bundle_heads,
                  step = count > 1 ? heads_[1].scores.data - tile.data : 0;
    const int64_t key = keys.first + seen.first;
    const Matrix values = KeysOf(in_.value, first.block, key);
    float* const scores = first.scores.At(0, seen.first);
    loops_.dot_keys({count, tile.rows, seen.size(), in_.features, step, first.queries.data,
                     first.queries.pitch, KeysOf(in_.key, first.block, key), scores, tile.pitch,
                     values});
    for (const Head& head : heads()) {
      tile.data = head.scores.data;
      loops_.fp32.weigh(tile, head.sums.From(0));
      if (!dropout_) continue;
      dropout_.Draw(head.block, keys.first, seen);
      dropout_.Apply(head.scores, tile.rows, seen);
    }
    loops_.add_values({count, tile.rows, seen.size(), in_.value_features, step, scores, tile.pitch,
                       values, first.sums.values.data, first.sums.values.pitch, KeysAfter(keys)});
  }

  // Those that this thread most likely takes next.
  Matrix KeysAfter(IndexRange keys) const {
    const QueryBlock& first = heads_->block;
    if (keys.end < std::min(division_.keys.end, first.sequence.keys.size())) {
      return KeysOf(in_.key, first, keys.end);
    }
    if (bundle_ + 1 == division_.bundles) return KeysOf(in_.key, first, keys.first);
    const QueryBlock next = tiling_.Block(in_, (bundle_ + 1) * division_.bundle_heads, 0);
    return KeysOf(in_.key, next, division_.KeysOf(0).first);
  }

  const AttentionProblem& problem_;
  const AttentionInputs& in_;
  const AttentionTiling& tiling_;
  const Division& division_;
  const PartialSoftmaxes<float>& partials_;
  const AttentionLoops& loops_;
  StripRules<float> rules_;
  StripDropout<float> dropout_;
  Head* const heads_;    // The memory of each lies equally far from that of the one before.
  int64_t bundle_ = -1;  // Whose queries the heads hold.
};

class FewRowsAttentionTask final : public AttentionTaskBase {
 public:
  FewRowsAttentionTask(const Call& call, const Settings& settings)
      : FewRowsAttentionTask(call, settings, Lower<AttentionProblem>(call)) {}

  double Flops(const Call& call) const override {
    return ForwardFlops(Lower<AttentionProblem>(call).in);
  }

 private:
  FewRowsAttentionTask(const Call& call, const Settings& settings, const AttentionProblem& problem)
      : AttentionTaskBase(call, settings),
        // With these, a key head's rows are one block and one strip.
        tiling_(problem.in, /*strip_rows=*/24, kBlockKeys, /*threads=*/1),
        planned_(problem.in, {0, problem.in.keys}),
        split_(SplitOf(problem.in, planned_)) {
    Room shared, own;
    const PartialSoftmaxes<float> partials = PartialsIn(shared, problem.in);
    const Decoder sizes(problem, tiling_, planned_, partials, settings.isa, own);
    Reserve(shared, split_.parts, own);
  }

  EvenSplit SplitOf(const AttentionInputs& in, const Division& division) const {
    return Split(division.units(), tiling_.block_rows(), division.keys.size() / division.parts,
                 division.bundle_heads * (in.features + in.value_features));
  }

  PartialSoftmaxes<float> PartialsIn(Room& room, const AttentionInputs& in) const {
    return {planned_.parts > 1 ? in.batch * in.key_heads * planned_.parts : 0, tiling_.block_rows(),
            in.value_features, room};
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<AttentionProblem>(call);
    const AttentionInputs& in = problem.in;
    Room shared(scratch);
    const PartialSoftmaxes<float> partials = PartialsIn(shared, in);
    Division division = planned_;
    const auto decoder = [&](Room& room) {
      return Decoder(problem, tiling_, division, partials, settings_.isa, room);
    };
    // A cache is padded with hidden keys, and only the others are work to share out.
    if (planned_.parts > 1 && in.batch == 1 && AllHeadsHideAlike(in)) {
      Room room = RoomOf(0, scratch);
      division = Division(in, decoder(room).KeysInSight());
    }
    const auto at_most_planned = [&](EvenSplit split) {
      return EvenSplit{split.units, std::min(split.parts, split_.parts)};
    };
    Share(at_most_planned(SplitOf(in, division)), scratch, decoder);
    if (division.parts == 1) return;

    constexpr int64_t kLeastMergedSums = 8192;
    const int64_t sums = division.parts * tiling_.block_rows() * (in.value_features + 1);
    const EvenSplit pairs =
        SplitEvenly(in.batch * in.key_heads, CeilDiv(kLeastMergedSums, sums), team_);
    Share(at_most_planned(pairs), scratch, [&](Room& room) {
      return [each = decoder(room)](int64_t pair) mutable { each.Merge(pair); };
    });
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object()
                .Add("rows", tiling_.block_rows())
                .Add("keyHeadsPerUnit", planned_.bundle_heads)
                .Add("keyParts", planned_.parts),
            {"keys and values are read once, unpacked"},
            split_};
  }

  const AttentionTiling tiling_;
  const Division planned_;  // For all the keys.
  const EvenSplit split_;
};

}  // namespace

std::string WhyNotFewRowsAttention(const Call& call, const Settings& settings) {
  if (!settings.enabled(Switch::kGemmFewRows)) return "OPSNN_DISABLE names gemm_few_rows";
  const auto problem = Lower<AttentionProblem>(call);
  const AttentionInputs& in = problem.in;
  if (problem.needs_float64()) return "needs float64";
  if (in.batch * in.heads() * in.queries == 0 || in.keys == 0) return "there is nothing to read";
  if (in.rope_features > 0) return "some features lie apart";
  if (NeedsPrelude(in)) return "there are idle rows, or a mask to draw for dropout";
  // Packing the keys pays for more rows, unless it leaves threads without a key head.
  const bool needs_parts = in.queries == 1 && in.batch * in.key_heads < 8 && in.keys >= 256;
  if (in.queries * in.group > (needs_parts ? 48 : 8)) return "a key head has too many rows";
  const auto fits = [&](const Heads& heads, int64_t features) {
    return heads.first.column_stride == 1 &&
           features % AttentionLoopsFor(settings.isa).fp32.lanes == 0;
  };
  return fits(in.key, in.features) && fits(in.value, in.value_features)
             ? ""
             : "the features are not contiguous, or do not fill whole vectors";
}

std::shared_ptr<Task> PlanFewRowsAttention(const Call& call, const Settings& settings,
                                           Device& device) {
  return Plan<FewRowsAttentionTask>(call, settings, device);
}

}  // namespace opsnn::cpu
