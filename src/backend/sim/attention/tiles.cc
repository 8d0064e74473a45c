#include "backend/sim/attention/tiles.h"

#include <cmath>
#include <numeric>

namespace opsnn::sim::flash {
namespace {

IndexRange WidenedTo(int64_t granule, IndexRange range, int64_t limit) {
  range = range.Within({0, limit});
  if (range.empty()) return {};
  return {range.first / granule * granule, std::min(RoundUp(range.end, granule), limit)};
}

IndexRange TileOfRange(IndexRange range, int64_t size, int64_t tile) {
  return IndexRange{tile * size, (tile + 1) * size}.Moved(range.first).Within(range);
}

// The queries, real or not, that see any of these keys.
IndexRange QueriesSeeing(IndexRange keys, const KeyWindow& window, const Sequence& sequence) {
  const int64_t shift = window.from_end ? sequence.keys.size() - sequence.queries.size() : 0;
  return {keys.first < window.prefix ? 0 : keys.first - shift - window.after,
          keys.end - shift + window.before};
}

int64_t OwnedTiles(AttentionOwner owner, const Sequence& sequence, const AttentionPlan& plan) {
  return owner == AttentionOwner::kKeys ? CeilDiv(sequence.keys.size(), plan.keys)
                                        : CeilDiv(sequence.queries.size(), plan.queries);
}

// Estimates a plan's time from a few of its units.
class AttentionEstimator {
 public:
  AttentionEstimator(const AttentionInputs& in, std::span<const AttentionSegment> segments,
                     const AttentionDemands& demands, const HardwareProfile& profile)
      : in_(in), segments_(segments), demands_(demands), profile_(profile) {}

  // Sets the plan's cores, and its parts if it `splits_keys`.
  double Cycles(AttentionPlan& plan, bool splits_keys) const {
    const auto cores = static_cast<double>(profile_.cores);
    plan.key_parts = 1;
    Totals all = TotalsOf(plan);
    double merge = 0;
    if (splits_keys) {
      plan.key_parts = std::min(static_cast<int64_t>(cores / std::max(all.units, 1.0)),
                                CeilDiv(in_.keys, std::max(plan.keys, 4 * kMatrixBlock)));
      if (plan.key_parts < 2) return HUGE_VAL;
      all = TotalsOf(plan);
      merge = CopyCycles(4, demands_.result_bytes * plan.rows() * (plan.key_parts + 2) * 2);
    }
    // Units of next to no work are not worth a core each.
    const double results = demands_.result_bytes * (by_keys() ? plan.keys : plan.rows());
    const double mean = all.cycles / std::max(all.units, 1.0);
    const double together =
        std::max(std::floor(std::min(2048 / (results + 1), 1024 / (mean + 1))), 1.0);
    plan.cores = static_cast<int64_t>(std::clamp(std::ceil(all.units / together), 1.0, cores));
    const double rounds = std::ceil(all.units / static_cast<double>(plan.cores));
    return std::max(rounds * mean, all.longest) + all.filling + merge;
  }

 private:
  static constexpr int64_t kSamples = 6;

  struct Totals {
    double units = 0, cycles = 0, longest = 0;
    double filling = 0;  // While the pipeline fills and drains, its units take turns.
  };

  bool by_keys() const { return demands_.owner == AttentionOwner::kKeys; }
  double CopyCycles(double copies, double bytes) const {
    return copies * profile_.copy_setup_cycles + bytes / profile_.copy_bytes_per_cycle;
  }

  // The first, the last, and evenly between.
  static int64_t Sample(int64_t k, int64_t count) {
    return count <= kSamples ? k : k * (count - 1) / (kSamples - 1);
  }

  Totals TotalsOf(const AttentionPlan& plan) const {
    const AttentionTiler tiler(in_, segments_, plan);
    const bool are_alike = segments_.size() == static_cast<size_t>(in_.batch) &&
                           in_.query_ends.empty() &&
                           segments_.front().sequence.keys.size() == in_.keys &&
                           segments_.back().sequence.keys.size() == in_.keys;
    const int64_t count = std::ssize(segments_),
                  sampled = are_alike ? 1 : std::min(count, kSamples);
    const double alike = 1.0 * count / sampled * in_.key_heads * plan.key_parts *
                         (by_keys() ? 1 : CeilDiv(in_.group, plan.heads));
    Totals all;
    for (int64_t s = 0; s < sampled; ++s) {
      const AttentionSegment& segment = segments_[Sample(s, count)];
      const int64_t tiles = OwnedTiles(demands_.owner, segment.sequence, plan);
      for (int64_t t = 0; t < std::min(tiles, kSamples); ++t) {
        Add(tiler.UnitOf(demands_.owner, segment, Sample(t, tiles)), plan,
            alike * tiles / std::min(tiles, kSamples), all);
      }
    }
    return all;
  }

  void Add(const AttentionTile& unit, const AttentionPlan& plan, double times, Totals& all) const {
    const int64_t keys = CeilDiv(unit.keys.size(), plan.key_parts);
    const int64_t row_tiles = std::max<int64_t>(
        CeilDiv(unit.heads.size(), plan.heads) * CeilDiv(unit.queries.size(), plan.queries), 1);
    const double rows = 1.0 * unit.heads.size() * unit.queries.size();
    const double tiles = 1.0 * row_tiles * std::max<int64_t>(CeilDiv(keys, plan.keys), 1);
    const auto bytes_of = [](const std::optional<Heads>& x) {
      return x && x->first.row_stride != 0 ? SizeOf(x->first.dtype) : 0;
    };
    const double owned = by_keys() ? keys * demands_.key_bytes : rows * demands_.query_bytes;
    const double copies = CopyCycles(tiles * demands_.copies + 1,
                                     rows * demands_.query_bytes + keys * demands_.key_bytes +
                                         rows * keys * (bytes_of(in_.bias) + bytes_of(in_.mask)));
    const double matrix = std::ceil(rows / row_tiles / kMatrixBlock) * row_tiles *
                              CeilDiv(keys, kMatrixBlock) * demands_.block_cycles +
                          tiles * demands_.products * profile_.matrix_setup_cycles;
    const double vector = rows * keys * demands_.flops / profile_.Lanes();
    const double busy = std::max({copies, matrix, vector});
    const double results = CopyCycles(1, demands_.result_bytes * (by_keys() ? keys : rows));
    all.units += times;
    all.cycles += times * busy;
    all.longest = std::max(all.longest, busy);
    all.filling = std::max(all.filling, (copies + matrix + vector - busy) / tiles + results +
                                            (busy > copies ? CopyCycles(1, owned) : 0));
  }

  const AttentionInputs& in_;
  std::span<const AttentionSegment> segments_;
  const AttentionDemands& demands_;
  const HardwareProfile& profile_;
};

// Multiples of the granule up to the size, after some smaller tiles if those are wanted.
std::vector<int64_t> AttentionTileSizes(int64_t size, int64_t granule, bool with_small) {
  std::vector<int64_t> sizes;
  for (const int64_t tile : {1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 512}) {
    if (tile >= granule ? tile % granule != 0 : !with_small) continue;
    sizes.push_back(std::clamp<int64_t>(size, 1, tile));
    if (tile >= size) break;
  }
  return sizes;
}

}  // namespace

void ExpectFewUnits(double units) {
  constexpr int64_t kMostUnits = 1 << 20;
  if (units <= kMostUnits) return;
  Fail(Fault::kUnsupported, "the plan would list ", units, " units of work, and takes at most ",
       kMostUnits);
}

std::vector<AttentionSegment> SegmentsOf(const AttentionInputs& in) {
  std::vector<AttentionSegment> segments;
  if (in.key_heads == 0) return segments;
  ExpectFewUnits(static_cast<double>(in.batch));
  int64_t weights = 0;
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    const Sequence sequence = in.SequenceOf(entry);
    segments.push_back({entry, sequence, false, weights});
    if (in.dropout.draws_bytes && in.dropout.chance > 0) {
      weights += in.heads() * sequence.queries.size() * sequence.keys.size();
    }
  }
  if (!in.idle_queries.empty()) segments.push_back({0, {in.idle_queries, {}}, true});
  if (!in.idle_keys.empty()) segments.push_back({0, {{}, in.idle_keys}, true});
  return segments;
}

AttentionTile AttentionTiler::UnitOf(AttentionOwner owner, const AttentionSegment& segment,
                                     int64_t tile) const {
  const Sequence& sequence = segment.sequence;
  const KeyWindow window = in_.WindowOf(segment.entry);
  const int64_t queries = sequence.queries.size(), keys = sequence.keys.size();
  AttentionTile unit{segment, 0, {0, in_.group}};
  if (owner == AttentionOwner::kKeys) {
    unit.keys = TileOfRange({0, keys}, plan_.keys, tile);
    unit.queries = WidenedTo(std::gcd(plan_.queries, kMatrixBlock),
                             QueriesSeeing(unit.keys, window, sequence), queries);
  } else {
    unit.heads = TileOfRange(unit.heads, plan_.heads, 0);
    unit.queries = TileOfRange({0, queries}, plan_.queries, tile);
    unit.keys = WidenedTo(std::gcd(plan_.keys, KeyGranule(in_)),
                          window.KeysOf(unit.queries, sequence), keys);
  }
  return unit;
}

std::vector<AttentionTile> AttentionTiler::Units(AttentionOwner owner, int64_t key_parts) const {
  const int64_t head_tiles = owner == AttentionOwner::kKeys ? 1 : CeilDiv(in_.group, plan_.heads);
  double count = 0;
  for (const AttentionSegment& segment : segments_) {
    count += 1.0 * OwnedTiles(owner, segment.sequence, plan_) * in_.key_heads * head_tiles;
  }
  ExpectFewUnits(count * key_parts);

  std::vector<AttentionTile> units;
  for (const AttentionSegment& segment : segments_) {
    const int64_t tiles = OwnedTiles(owner, segment.sequence, plan_);
    for (int64_t k = 0; k < tiles * in_.key_heads * head_tiles; ++k) {
      AttentionTile unit = UnitOf(owner, segment, k % tiles);
      unit.key_head = k / tiles / head_tiles;
      unit.heads = unit.heads.Moved(k / tiles % head_tiles * plan_.heads)
                       .Within({0, in_.group})
                       .Moved(unit.key_head * in_.group);
      unit.number = std::ssize(units) / key_parts;
      const IndexRange keys = unit.keys;
      const int64_t each = RoundUp(CeilDiv(keys.size(), key_parts), KeyGranule(in_));
      for (; unit.part < key_parts; ++unit.part) {
        unit.keys = TileOfRange(keys, each, unit.part);
        units.push_back(unit);
      }
    }
  }
  const auto work = [](const AttentionTile& unit) { return 1.0 * unit.rows() * unit.keys.size(); };
  std::sort(units.begin(), units.end(), [&](const AttentionTile& a, const AttentionTile& b) {
    return std::tuple(work(a), a.number, a.part) > std::tuple(work(b), b.number, b.part);
  });
  return units;
}

void ForEachUnitOf(int64_t core, int64_t cores, std::span<const AttentionTile> units,
                   const std::function<void(const AttentionTile&)>& visit) {
  std::vector<const AttentionTile*> own;
  for (int64_t round = 0; core < cores && round * cores < std::ssize(units); ++round) {
    const int64_t index = round * cores + (round % 2 == 0 ? core : cores - 1 - core);
    if (index < std::ssize(units)) own.push_back(&units[index]);
  }
  // The order makes no difference to the core's time, and this one keeps an entry's units together.
  std::stable_sort(own.begin(), own.end(),
                   [](const auto* a, const auto* b) { return a->number > b->number; });
  for (const AttentionTile* unit : own) visit(*unit);
}

void AttentionTiler::Walk(std::span<const AttentionTile> units, int64_t core,
                          const std::function<void(const AttentionTile&)>& visit) const {
  ForEachUnitOf(core, plan_.cores, units, [&](const AttentionTile& unit) {
    if (unit.empty()) return visit(unit);
    const int64_t across = CeilDiv(unit.keys.size(), plan_.keys);
    const int64_t down = CeilDiv(unit.queries.size(), plan_.queries);
    const int64_t count = CeilDiv(unit.heads.size(), plan_.heads) * down * across;
    AttentionTile tile = unit;
    for (int64_t t = 0; t < count; ++t) {
      tile.heads = TileOfRange(unit.heads, plan_.heads, t / across / down);
      tile.queries = TileOfRange(unit.queries, plan_.queries, t / across % down);
      tile.keys = TileOfRange(unit.keys, plan_.keys, t % across);
      tile.is_first = t == 0;
      tile.is_last = t + 1 == count;
      visit(tile);
    }
  });
}

void AttentionTask::Search(const AttentionInputs& in, std::span<const AttentionSegment> segments,
                           const AttentionDemands& demands) {
  const int64_t granule = AttentionTiler::KeyGranule(in), group = std::max<int64_t>(in.group, 1);
  int64_t queries = 1, keys = 1;
  for (const AttentionSegment& segment : segments) {
    queries = std::max(queries, segment.sequence.queries.size());
    keys = std::max(keys, segment.sequence.keys.size());
  }
  const auto queues_of = [&](const AttentionPlan& plan) {
    QueueMaker counter(profile_);
    demands.make_queues(counter, plan);
    return counter;
  };
  if (const QueueMaker least = queues_of({}); !least.fits()) least.Decline();

  const AttentionEstimator estimator(in, segments, demands, profile_);
  AttentionPlan best{.cores = 1};
  double least = HUGE_VAL;
  const auto weigh = [&](AttentionPlan plan) {
    for (int splits = 0; splits <= (demands.may_split_keys ? 1 : 0); ++splits) {
      const double cycles = estimator.Cycles(plan, splits != 0);
      if (cycles < least && queues_of(plan).fits()) std::tie(best, least) = std::pair(plan, cycles);
    }
  };
  // Tiles that leave the matrix unit's blocks part empty, and then single buffers, are last
  // resorts.
  for (int resort = 0; resort < 3 && least == HUGE_VAL && !segments.empty(); ++resort) {
    const std::vector<int64_t> widths = AttentionTileSizes(keys, granule, resort > 0);
    for (const int64_t height : AttentionTileSizes(queries, kMatrixBlock, resort > 0)) {
      for (int64_t heads = std::min<int64_t>(group, 512);; heads = CeilDiv(heads, 2)) {
        for (const int64_t width : widths) {
          weigh({0, heads, height, width, resort < 2 ? BufferCount() : 1});
        }
        if (heads == 1) break;
      }
    }
  }

  // These bounds keep the sizes of the queues far from overflowing.
  constexpr int64_t kLargestTile = 1 << 14;
  std::vector<PlanEntry> entries = {
      {"cores", best.cores, {Knob::kCores, profile_.cores}},
      {"tileHeads", best.heads, {Knob::kTile, std::min(group, kLargestTile)}},
      {"tileQueries", best.queries, {Knob::kTile, std::min(queries, kLargestTile), kMatrixBlock}},
      {"tileKeys", best.keys, {Knob::kTile, std::min(keys, kLargestTile), granule}},
      {"buffers", best.buffers, {Knob::kBuffers, 3}}};
  if (demands.may_split_keys) {
    entries.push_back({"keyParts",
                       best.key_parts,
                       {Knob::kCores, std::min(CeilDiv(keys, granule), profile_.cores)}});
  }
  launch_ = Launch(entries, best.cores);
}

AttentionPlan AttentionTask::PresentPlan() const {
  const std::vector<PlanField>& fields = launch_.layout().fields;
  if (fields.empty()) return {};
  const auto bounded = [&](size_t k) {
    return std::min(launch_.Get(fields[k]), fields[k].knob.most);
  };
  return {launch_.Get(fields[0]),
          bounded(1),
          bounded(2),
          bounded(3),
          launch_.Get(fields[4]),
          fields.size() > 5 ? bounded(5) : 1};
}

}  // namespace opsnn::sim::flash
