// Distinct items: puts them in order if asked, marks each that differs from the one before, and
// writes the results from those marks.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/marks.h"
#include "backend/cpu/reductions/sorting.h"
#include "backend/cpu/task.h"
#include "backend/sized_results.h"
#include "core/unaligned.h"
#include "engine/compaction.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

// So that each item's elements follow each other in row-major order.
TensorView ByItems(TensorView view, int axis) {
  for (; axis > 0; --axis) view = Transposed(view, axis, axis - 1);
  return view;
}

class DeduplicationTask final : public CpuTask, public SizedResults {
 public:
  DeduplicationTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), loops_(LoopsFor(settings.isa)) {
    const auto problem = Lower<Deduplication>(call);
    const TensorView& x = problem.x;
    items_ = problem.axis == Deduplication::kElements ? x.size : x.dims[problem.axis];
    width_ = items_ > 0 ? x.size / items_ : 1;
    wide_ = NeedsWideKeys(x.dtype, items_);
    split_ = SplitEvenly(Marks::TilesOf(items_), CeilDiv(kLeastTilesPerThread, width_), team_);
    const int64_t bytes_per_item = width_ > 1       ? 8 * (width_ + 1)
                                   : !problem.sorts ? 0
                                   : wide_          ? 32
                                                    : 16;
    scratch_bytes_ = Marks::BytesFor(items_) + WorkspaceFor(items_, bytes_per_item, "x", x);
  }

 private:
  static constexpr int64_t kLeastTilesPerThread = 16;

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<Deduplication>(call);
    const Flat x(ByItems(problem.x, problem.axis), loops_);
    const Marks marks(scratch, items_);
    std::byte* const room = scratch + Marks::BytesFor(items_);
    const int64_t* order = nullptr;  // Of the items, if it is not their own.
    if (width_ > 1) {
      order = MarkSlices(x, problem.sorts, marks, room);
    } else if (problem.sorts) {
      order = wide_ ? SortAndMark<uint64_t>(x, marks, room) : SortAndMark<uint32_t>(x, marks, room);
    } else {
      wide_ ? MarkInPlace<uint64_t>(x, marks) : MarkInPlace<uint32_t>(x, marks);
    }

    const int64_t runs = marks.Count();
    const int axis = std::max(problem.axis, 0);
    const Flat values(ByItems(Fit(call, problem.values, axis, runs), axis), loops_);
    std::optional<Flat> inverse, counts;
    if (problem.inverse != nullptr) inverse.emplace(*problem.inverse, loops_);
    if (problem.counts != nullptr) counts.emplace(Fit(call, *problem.counts, 0, runs), loops_);
    ForEachTile(marks, [&](int64_t tile, int64_t first, int64_t length) {
      const int64_t before = marks.Before(tile);
      for (int64_t i = first, run = before - 1; inverse && i < first + length; ++i) {
        run += marks.Has(i) ? 1 : 0;
        StoreUnaligned(inverse->At(order != nullptr ? order[i] : i), run);
      }
      int64_t heads[kFlatTile + 1], lengths[kFlatTile];
      const int64_t count = marks.List(tile, first, heads);
      if (counts && count > 0) {
        heads[count] = marks.FirstAfter(tile);
        for (int64_t i = 0; i < count; ++i) lengths[i] = heads[i + 1] - heads[i];
        counts->Write(before, count, SourceOf(lengths, kInt64));
      }
      for (int64_t i = 0; order != nullptr && i < count; ++i) heads[i] = order[heads[i]];
      CopyItems(x, heads, count, values, before);
    });
  }

  template <class Visit>
  void ForEachTile(const Marks& marks, const Visit& visit) const {
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (int64_t tile = first; tile < end; ++tile) {
        visit(tile, tile * kFlatTile, marks.LengthOf(tile));
      }
    });
  }

  template <class Key>
  void ReadKeys(const Flat& x, int64_t first, int64_t count, Key* keys) const {
    x.Read(first, count, x.dtype(), RunOf(keys, KeyDType<Key>(x.dtype())));
    TurnIntoKeys(keys, count, x.dtype(), false, settings_.isa);
  }

  // The keys start with the one before the tile's, which for the first tile may be any.
  template <class Key>
  static void MarkChanges(const Marks& marks, int64_t tile, const Key* keys, bool floats) {
    uint8_t flags[kFlatTile];
    for (int64_t i = 0, length = marks.LengthOf(tile); i < length; ++i) {
      flags[i] = (keys[i + 1] != keys[i]) | (floats & (keys[i + 1] == kKeyOfNan<Key>));
    }
    if (tile == 0) flags[0] = 1;
    marks.Set(tile, reinterpret_cast<const std::byte*>(flags));
  }

  template <class Key>
  void MarkInPlace(const Flat& x, const Marks& marks) const {
    ForEachTile(marks, [&](int64_t tile, int64_t first, int64_t length) {
      Key keys[kFlatTile + 1];
      ReadKeys(x, std::max<int64_t>(first - 1, 0), 1, keys);
      ReadKeys(x, first, length, keys + 1);
      MarkChanges(marks, tile, keys, IsFloat(x.dtype()));
    });
  }

  template <class Key>
  const int64_t* SortAndMark(const Flat& x, const Marks& marks, std::byte* room) const {
    auto* const entries = reinterpret_cast<EntryOf<Key>*>(room);
    ForEachTile(marks, [&](int64_t /*tile*/, int64_t first, int64_t length) {
      Key keys[kFlatTile];
      ReadKeys(x, first, length, keys);
      for (int64_t i = 0; i < length; ++i) entries[first + i] = EntryFor(keys[i], first + i);
    });
    const auto* const sorted = RadixSort<Key>(entries, entries + items_, items_, team_);
    auto* const order = reinterpret_cast<int64_t*>(sorted == entries ? entries + items_ : entries);
    ForEachTile(marks, [&](int64_t tile, int64_t first, int64_t length) {
      Key keys[kFlatTile + 1];
      keys[0] = KeyIn<Key>(sorted[std::max<int64_t>(first - 1, 0)]);
      for (int64_t i = 0; i < length; ++i) {
        keys[i + 1] = KeyIn<Key>(sorted[first + i]);
        order[first + i] = static_cast<Key>(sorted[first + i]);
      }
      MarkChanges(marks, tile, keys, IsFloat(x.dtype()));
    });
    return order;
  }

  // Slices are ordered as words are.
  const int64_t* MarkSlices(const Flat& x, bool sorts, const Marks& marks, std::byte* room) const {
    auto* const order = reinterpret_cast<int64_t*>(room);
    auto* const keys = reinterpret_cast<uint64_t*>(order + items_);
    ForEachTile(marks, [&](int64_t /*tile*/, int64_t first, int64_t length) {
      ReadKeys(x, first * width_, length * width_, keys + first * width_);
    });
    std::iota(order, order + items_, 0);
    const auto comes_before = [keys, width = width_](int64_t a, int64_t b) {
      const uint64_t *ours = keys + a * width, *theirs = keys + b * width;
      const int64_t k = std::mismatch(ours, ours + width, theirs).first - ours;
      return k < width ? ours[k] < theirs[k] : a < b;
    };
    if (sorts) std::sort(order, order + items_, comes_before);
    const auto equal = [floats = IsFloat(x.dtype())](uint64_t a, uint64_t b) {
      return a == b && !(floats && a == kKeyOfNan<uint64_t>);
    };
    ForEachTile(marks, [&](int64_t tile, int64_t first, int64_t length) {
      bool flags[kFlatTile];
      for (int64_t i = first; i < first + length; ++i) {
        const uint64_t* ours = keys + order[i] * width_;
        flags[i - first] =
            i == 0 || !std::equal(ours, ours + width_, keys + order[i - 1] * width_, equal);
      }
      marks.Set(tile, reinterpret_cast<const std::byte*>(flags));
    });
    return order;
  }

  void CopyItems(const Flat& x, const int64_t* items, int64_t count, const Flat& to,
                 int64_t first) const {
    alignas(kCacheLine) std::byte room[kFlatTile * 8];
    if (width_ == 1) {
      x.Pick(items, count, room);
      return to.Write(first, count, {room, x.dtype()});
    }
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t done = 0; done < width_; done += kFlatTile) {
        const int64_t length = std::min(kFlatTile, width_ - done);
        to.Write((first + i) * width_ + done, length,
                 {x.Dense(items[i] * width_ + done, length, {room, x.dtype()}), x.dtype()});
      }
    }
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("items", items_).Add("elementsPerItem", width_),
            {"Items that differ from the one before are marked, and then counted and written."},
            split_};
  }

  const Loops& loops_;
  int64_t items_;
  int64_t width_;  // The elements of an item.
  bool wide_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanDeduplication(const Call& call, const Settings& settings,
                                        Device& device) {
  return Plan<DeduplicationTask>(call, settings, device);
}

}  // namespace opsnn::cpu
