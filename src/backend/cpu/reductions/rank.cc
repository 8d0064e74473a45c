// Sorts lines, or picks their first few elements. Each element becomes one unsigned integer: a key
// that orders as its value does, above its index. So ties need no rule, and comparisons no branch.
#include <cstring>
#include <utility>

#include "backend/cpu/convert.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/reductions/rank_keys.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lines.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kTile = 1024;

template <class Key>
using EntryOf = std::conditional_t<sizeof(Key) == 4, uint64_t, __uint128_t>;

// Sorts entries that are in the order of their indices, a byte of the key at a time, passing over
// bytes that all keys share. Returns which of the two arrays holds the result.
template <class Key, class Entry>
Entry* RadixSort(Entry* entries, Entry* spare, int64_t count) {
  const auto digit = [](Entry entry, int byte) {
    return static_cast<uint8_t>(static_cast<Key>(entry >> kKeyBits<Key>) >> (8 * byte));
  };
  Key places[sizeof(Key)][256] = {};
  Entry differing = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Entry entry = entries[i];
    differing |= entry ^ entries[0];
    for (int byte = 0; byte < int{sizeof(Key)}; ++byte) ++places[byte][digit(entry, byte)];
  }
  for (int byte = 0; byte < int{sizeof(Key)}; ++byte) {
    if (digit(differing, byte) == 0) continue;
    Key next = 0;
    for (Key& place : places[byte]) next += std::exchange(place, next);
    for (int64_t i = 0; i < count; ++i) spare[places[byte][digit(entries[i], byte)]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

class RankingTask final : public CpuTask {
 public:
  RankingTask(const Call& call, const Settings& settings)
      : RankingTask(call, settings, Lower<Ranking>(call)) {}

 private:
  static constexpr int64_t kLeastElementsPerThread = 4096;
  static constexpr int64_t kLongestCounted = 128;

  RankingTask(const Call& call, const Settings& settings, const Ranking& ranking)
      : CpuTask(call, settings),
        loops_(LoopsFor(settings.isa)),
        vector_loops_(ReductionLoopsFor(settings.isa)),
        starts_(LineStarts<3>(
            {&ranking.x, &ranking.indices, ranking.values ? ranking.values : &ranking.indices},
            ranking.axis)),
        length_(DimOf(ranking.x, ranking.axis)),
        wanted_(DimOf(ranking.indices, ranking.axis)),
        wide_(SizeOf(ranking.x.dtype) == 8 || length_ > UINT32_MAX),
        selects_(wanted_ <= length_ / 32),
        split_(SplitEvenly(starts_.size(),
                           CeilDiv(kLeastElementsPerThread, std::max<int64_t>(length_, 1)),
                           team_)) {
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
      ForEachTile<Key>(ranking, start[0], [&](Key* keys, int64_t /*first*/, int64_t count) {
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
      ForEachTile<Key>(ranking, start[0], [&](const Key* keys, int64_t first, int64_t count) {
        for (int64_t i = 0; i < count; ++i) entries[first + i] = Pack(keys[i], first + i);
      });
      entries = RadixSort<Key>(entries, entries + length_, length_);
    }
    for (int64_t done = 0; done < wanted_; done += kTile) {
      int64_t indices[kTile];
      const int64_t count = std::min(kTile, wanted_ - done);
      for (int64_t i = 0; i < count; ++i) indices[i] = static_cast<Key>(entries[done + i]);
      Write(ranking, start, indices, done, count);
    }
  }

  template <class Key>
  static EntryOf<Key> Pack(Key key, int64_t index) {
    return EntryOf<Key>{key} << kKeyBits<Key> | static_cast<Key>(index);
  }

  template <class Key, class Visit>
  void ForEachTile(const Ranking& ranking, int64_t start, const Visit& visit) const {
    const TensorView& x = ranking.x;
    const int64_t stride = StrideAlong(x, ranking.axis);
    const bool floats = IsFloat(x.dtype), narrow = sizeof(Key) == 4;
    const DType as = floats ? (narrow ? kFloat32 : kFloat64) : (narrow ? kInt32 : kInt64);
    alignas(kCacheLine) Key keys[kTile];
    for (int64_t first = 0; first < length_; first += kTile) {
      const int64_t count = std::min(kTile, length_ - first);
      Convert(loops_, {ElementAt(x, start + first * stride), x.dtype, stride},
              {reinterpret_cast<std::byte*>(keys), as}, count);
      if constexpr (sizeof(Key) == 4) {
        vector_loops_.make_keys(keys, count, floats, ranking.descending);
      } else {
        MakeKeys(keys, count, floats, ranking.descending);
      }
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
    ForEachTile<Key>(ranking, start, [&](const Key* keys, int64_t first, int64_t count) {
      for (int64_t group = 0; group < count; group += kKeyGroup) {
        if (group + kKeyGroup <= count && held >= wanted && !AnyBelow(keys + group, bar)) {
          continue;
        }
        for (int64_t i = group; i < std::min(group + kKeyGroup, count); ++i) {
          entries[held] = Pack(keys[i], first + i);
          held += keys[i] < bar || held < wanted ? 1 : 0;
          if (held < 2 * wanted) continue;
          std::nth_element(entries, entries + wanted - 1, entries + held);
          held = wanted;
          bar = static_cast<Key>(entries[wanted - 1] >> kKeyBits<Key>);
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

  void Write(const Ranking& ranking, const Axes<3>::Offsets& start, const int64_t* indices,
             int64_t first, int64_t count) const {
    const auto destination = [&](const TensorView& view, int64_t offset) {
      const int64_t stride = StrideAlong(view, ranking.axis);
      return cpu::Run<std::byte>{ElementAt(view, offset + first * stride), view.dtype, stride};
    };
    Convert(loops_, {reinterpret_cast<const std::byte*>(indices), kInt64},
            destination(ranking.indices, start[1]), count);
    if (ranking.values == nullptr) return;
    const TensorView& x = ranking.x;
    const int64_t size = SizeOf(x.dtype), stride = StrideAlong(x, ranking.axis);
    std::byte values[kTile * 8];
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(values + i * size, ElementAt(x, start[0] + indices[i] * stride), size);
    }
    Convert(loops_, {values, x.dtype}, destination(*ranking.values, start[2]), count);
  }

  Description Describe(const Call& /*call*/) const override {
    return {
        Json::Object().Add("lines", starts_.size()).Add("lineLength", length_).Add("k", wanted_),
        {selects_ ? "Each line is filtered against the best so far, and only those are sorted."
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
  EvenSplit split_;
  int64_t part_bytes_ = 0;
};

}  // namespace

std::shared_ptr<Task> PlanRanking(const Call& call, const Settings& settings, Device& device) {
  return Plan<RankingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
