// Sorts lines, or picks their first few elements.
#include <algorithm>

#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/reductions/sorting.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lines.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

class RankingTask final : public CpuTask {
 public:
  RankingTask(const Call& call, const Settings& settings)
      : RankingTask(call, settings, Lower<Ranking>(call)) {}

 private:
  static constexpr int64_t kLeastElementsPerThread = 4096;
  static constexpr int64_t kLongestCounted = 128;
  static constexpr int64_t kShortestShared = 32768;

  RankingTask(const Call& call, const Settings& settings, const Ranking& ranking)
      : CpuTask(call, settings),
        loops_(LoopsFor(settings.isa)),
        vector_loops_(ReductionLoopsFor(settings.isa)),
        starts_(LineStarts<3>(
            {&ranking.x, &ranking.indices, ranking.values ? ranking.values : &ranking.indices},
            ranking.axis)),
        length_(DimOf(ranking.x, ranking.axis)),
        wanted_(DimOf(ranking.indices, ranking.axis)),
        wide_(NeedsWideKeys(ranking.x.dtype, length_)),
        selects_(wanted_ <= length_ / 32),
        together_(!selects_ && length_ >= kShortestShared && starts_.size() < team_),
        split_(SplitEvenly(starts_.size(),
                           CeilDiv(kLeastElementsPerThread, std::max<int64_t>(length_, 1)),
                           together_ ? 1 : team_)) {
    if (split_.units == 0) return;
    const int64_t entries = std::min(2 * (selects_ ? wanted_ : length_), kMaxExtentBytes / 16);
    part_bytes_ = RoundUp(entries * (wide_ ? 16 : 8), kCacheLine);
    if (part_bytes_ >= kMaxExtentBytes / split_.parts) {
      Refuse("x: expected lines that a workspace can hold, given shape ", ranking.x.shape());
    }
    scratch_bytes_ = part_bytes_ * split_.parts;
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto ranking = Lower<Ranking>(call);
    if (together_) {
      for (int64_t line = 0; line < split_.units; ++line) {
        const Axes<3>::Offsets start = starts_.OffsetsOf(line);
        wide_ ? SortTogether<uint64_t>(ranking, start, scratch)
              : SortTogether<uint32_t>(ranking, start, scratch);
      }
      return;
    }
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      std::byte* const room = scratch + part * part_bytes_;
      for (int64_t line = first; line < end; ++line) {
        const Axes<3>::Offsets start = starts_.OffsetsOf(line);
        wide_ ? RankLine<uint64_t>(ranking, start, room) : RankLine<uint32_t>(ranking, start, room);
      }
    });
  }

  template <class Key>
  void RankLine(const Ranking& ranking, const Axes<3>::Offsets& start, std::byte* room) const {
    using Entry = EntryOf<Key>;
    auto* entries = reinterpret_cast<Entry*>(room);
    if (selects_) {
      Select<Key>(ranking, start[0], entries);
    } else if (length_ <= kLongestCounted) {
      ForEachTile<Key>(ranking, start[0], 0, length_,
                       [&](Key* keys, int64_t /*first*/, int64_t count) {
                         Key places[kLongestCounted];
                         std::fill_n(keys + count, kKeyGroup, 0);
                         if constexpr (sizeof(Key) == 4) {
                           vector_loops_.count_places(keys, static_cast<int>(count), places);
                         } else {
                           CountPlaces(keys, static_cast<int>(count), places);
                         }
                         for (int64_t i = 0; i < count; ++i) entries[places[i]] = i;
                       });
    } else {
      Enter<Key>(ranking, start[0], 0, length_, entries);
      entries = RadixSort<Key>(entries, entries + length_, length_, 1);
    }
    Write<Key>(ranking, start, entries, 0, wanted_);
  }

  // Threads share every step of a line that is long, where there are too few to go round.
  template <class Key>
  void SortTogether(const Ranking& ranking, const Axes<3>::Offsets& start, std::byte* room) const {
    auto* entries = reinterpret_cast<EntryOf<Key>*>(room);
    const EvenSplit shares = SplitEvenly(length_, kLeastElementsPerThread, team_);
    InParallel(shares, [&](int /*part*/, int64_t first, int64_t end) {
      Enter<Key>(ranking, start[0], first, end, entries);
    });
    entries = RadixSort<Key>(entries, entries + length_, length_, team_);
    InParallel({wanted_, shares.parts}, [&](int /*part*/, int64_t first, int64_t end) {
      Write<Key>(ranking, start, entries, first, end);
    });
  }

  template <class Key>
  void Enter(const Ranking& ranking, int64_t start, int64_t first, int64_t end,
             EntryOf<Key>* entries) const {
    ForEachTile<Key>(ranking, start, first, end, [&](const Key* keys, int64_t at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) entries[at + i] = EntryFor(keys[i], at + i);
    });
  }

  template <class Key, class Visit>
  void ForEachTile(const Ranking& ranking, int64_t start, int64_t first, int64_t end,
                   const Visit& visit) const {
    const TensorView& x = ranking.x;
    const int64_t stride = StrideAlong(x, ranking.axis);
    alignas(kCacheLine) Key keys[kFlatTile];
    for (; first < end; first += kFlatTile) {
      const int64_t count = std::min(kFlatTile, end - first);
      Convert(loops_, {ElementAt(x, start + first * stride), x.dtype, stride},
              RunOf(keys, KeyDType<Key>(x.dtype)), count);
      TurnIntoKeys(keys, count, x.dtype, ranking.descending, settings_.isa);
      visit(keys, first, count);
    }
  }

  // Gathers what comes before the last of the best so far, and drops the worse half of them
  // whenever there are twice as many as wanted. Most groups of keys hold nothing to gather.
  template <class Key>
  void Select(const Ranking& ranking, int64_t start, EntryOf<Key>* entries) const {
    const int64_t wanted = wanted_;
    int64_t held = 0;
    Key bar = ~Key{0};
    ForEachTile<Key>(
        ranking, start, 0, length_, [&](const Key* keys, int64_t first, int64_t count) {
          for (int64_t group = 0; group < count; group += kKeyGroup) {
            if (group + kKeyGroup <= count && held >= wanted && !AnyBelow(keys + group, bar)) {
              continue;
            }
            for (int64_t i = group; i < std::min(group + kKeyGroup, count); ++i) {
              entries[held] = EntryFor(keys[i], first + i);
              held += keys[i] < bar || held < wanted ? 1 : 0;
              if (held < 2 * wanted) continue;
              std::nth_element(entries, entries + wanted - 1, entries + held);
              held = wanted;
              bar = KeyIn<Key>(entries[wanted - 1]);
            }
          }
        });
    std::sort(entries, entries + held);
  }

  template <class Key>
  static bool AnyBelow(const Key* keys, Key bar) {
    Key below = 0;
#pragma omp simd reduction(| : below)
    for (int i = 0; i < kKeyGroup; ++i) below |= keys[i] < bar ? ~Key{0} : 0;
    return below != 0;
  }

  template <class Key>
  void Write(const Ranking& ranking, const Axes<3>::Offsets& start, const EntryOf<Key>* entries,
             int64_t first, int64_t end) const {
    for (; first < end; first += kFlatTile) {
      int64_t indices[kFlatTile];
      const int64_t count = std::min(kFlatTile, end - first);
      for (int64_t i = 0; i < count; ++i) indices[i] = static_cast<Key>(entries[first + i]);
      WriteTile(ranking, start, indices, first, count);
    }
  }

  void WriteTile(const Ranking& ranking, const Axes<3>::Offsets& start, const int64_t* indices,
                 int64_t first, int64_t count) const {
    const auto destination = [&](const TensorView& view, int64_t offset) {
      const int64_t stride = StrideAlong(view, ranking.axis);
      return cpu::Run<std::byte>{ElementAt(view, offset + first * stride), view.dtype, stride};
    };
    Convert(loops_, {reinterpret_cast<const std::byte*>(indices), kInt64},
            destination(ranking.indices, start[1]), count);
    if (ranking.values == nullptr) return;
    const TensorView& x = ranking.x;
    std::byte values[kFlatTile * 8];
    PickElements({ElementAt(x, start[0]), x.dtype, StrideAlong(x, ranking.axis)}, indices, count,
                 values);
    Convert(loops_, {values, x.dtype}, destination(*ranking.values, start[2]), count);
  }

  Description Describe(const Call& /*call*/) const override {
    return {
        Json::Object().Add("lines", starts_.size()).Add("lineLength", length_).Add("k", wanted_),
        {selects_    ? "Each line is filtered against the best so far, and only those are sorted."
         : together_ ? "The threads sort each line together."
                     : "Each line is sorted whole."},
        split_};
  }

  const Loops& loops_;
  const ReductionLoops& vector_loops_;
  Axes<3> starts_;
  int64_t length_;
  int64_t wanted_;
  bool wide_;  // Keys and indices take 64 bits each, not 32.
  bool selects_;
  bool together_;
  EvenSplit split_;
  int64_t part_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanRanking(const Call& call, const Settings& settings, Device& device) {
  return Plan<RankingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
