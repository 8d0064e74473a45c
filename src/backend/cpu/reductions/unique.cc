// Distinct items: puts them in order if asked, marks each that differs from the one before, and
// writes the results from those marks.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/marks.h"
#include "backend/cpu/reductions/range.h"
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
    if (problem.sorts && width_ == 1 && items_ > 0 && !IsFloat(x.dtype())) {
      const auto [least, largest] = ExtremesOf(problem.x, settings_.isa, team_);
      const uint64_t span = static_cast<uint64_t>(largest.whole) - least.whole;
      if (span < static_cast<uint64_t>(items_)) {
        return CountInTable(call, x, least.whole, {reinterpret_cast<int64_t*>(room), span + 1});
      }
    }
    const int64_t* order = nullptr;  // Of the items, if it is not their own.
    if (width_ > 1) {
      order = MarkSlices(x, problem.sorts, marks, room);
    } else if (problem.sorts) {
      order = wide_ ? SortAndMark<uint64_t>(x, marks, room) : SortAndMark<uint32_t>(x, marks, room);
    } else {
      MarkInPlace(x, marks);
    }

    const int64_t runs = marks.Count();
    const int axis = std::max(problem.axis, 0);
    const Flat values(ByItems(Fit(call, problem.values, axis, runs), axis), loops_);
    std::optional<Flat> inverse, counts;
    if (problem.inverse != nullptr) inverse.emplace(*problem.inverse, loops_);
    if (problem.counts != nullptr) counts.emplace(Fit(call, *problem.counts, 0, runs), loops_);
    ForEachTile(marks, [&](int64_t tile, int64_t first, int64_t /*length*/) {
      const int64_t before = marks.Before(tile);
      if (inverse) WriteRuns(marks, tile, order, *inverse);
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

  // Whole numbers of a narrow range, as ids are, need no sort. The table has a place for each, from
  // `least` on, which holds first its count and then its run.
  void CountInTable(const Call& call, const Flat& x, int64_t least, std::span<int64_t> table) {
    const auto problem = Lower<Deduplication>(call);
    const auto look_up = [&](int64_t first, int64_t count, const auto& use) {
      alignas(kCacheLine) std::byte room[kFlatTile * 8];
      const std::byte* numbers = x.Dense(first, count, {room, kInt64});
      InBatches(
          count,
          [=](int64_t i) {
            return table.data() + (LoadUnaligned<int64_t>(numbers + 8 * i) - least);
          },
          use);
    };
    std::ranges::fill(table, 0);
    for (int64_t first = 0; first < items_; first += kFlatTile) {
      look_up(first, std::min(kFlatTile, items_ - first),
              [](int64_t, int64_t* place) { ++*place; });
    }
    const int64_t runs = std::ssize(table) - std::ranges::count(table, 0);
    const Flat values(Fit(call, problem.values, std::max(problem.axis, 0), runs), loops_);
    std::optional<Flat> counts;
    if (problem.counts != nullptr) counts.emplace(Fit(call, *problem.counts, 0, runs), loops_);
    for (int64_t at = 0, run = 0; run < runs;) {
      int64_t numbers[kFlatTile], lengths[kFlatTile], held = 0;
      for (; held < kFlatTile && run + held < runs; ++at) {
        numbers[held] = least + at;
        lengths[held] = std::exchange(table[at], run + held);
        held += lengths[held] > 0 ? 1 : 0;
      }
      values.Write(run, held, SourceOf(numbers, kInt64));
      if (counts) counts->Write(run, held, SourceOf(lengths, kInt64));
      run += held;
    }
    if (problem.inverse == nullptr) return;
    const Flat inverse(*problem.inverse, loops_);
    InParallel({items_, split_.parts}, [&](int /*part*/, int64_t first, int64_t end) {
      for (; first < end; first += kFlatTile) {
        int64_t found[kFlatTile];
        const int64_t count = std::min(kFlatTile, end - first);
        look_up(first, count, [&](int64_t i, const int64_t* place) { found[i] = *place; });
        inverse.Write(first, count, SourceOf(found, kInt64));
      }
    });
  }

  static void WriteRuns(const Marks& marks, int64_t tile, const int64_t* order,
                        const Flat& inverse) {
    int64_t runs[kFlatTile];
    const int64_t first = tile * kFlatTile, count = marks.LengthOf(tile);
    marks.Number(tile, runs);
    if (order == nullptr) return inverse.Write(first, count, SourceOf(runs, kInt64));
    InBatches(
        count, [&](int64_t i) { return inverse.At(order[first + i]); },
        [&](int64_t i, std::byte* place) { StoreUnaligned(place, runs[i]); });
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

  void MarkInPlace(const Flat& x, const Marks& marks) const {
    const DType lane = LaneOf(x.dtype());
    ForEachTile(marks, [&](int64_t tile, int64_t first, int64_t length) {
      alignas(kCacheLine) std::byte room[(kFlatTile + 1) * 8];
      bool flags[kFlatTile] = {true};
      const int64_t skipped = tile == 0 ? 1 : 0, count = length - skipped;
      const std::byte* elements = x.Dense(first + skipped - 1, count + 1, {room, lane});
      ReductionLoopsFor(settings_.isa).find_changes(lane, elements, count, flags + skipped);
      marks.Set(tile, reinterpret_cast<const std::byte*>(flags));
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
      bool flags[kFlatTile];
      const bool floats = IsFloat(x.dtype());
      Key before = KeyIn<Key>(sorted[std::max<int64_t>(first - 1, 0)]);
      for (int64_t i = 0; i < length; ++i) {
        const Key key = KeyIn<Key>(sorted[first + i]);
        flags[i] = (key != std::exchange(before, key)) | (floats & (key == kKeyOfNan<Key>));
        order[first + i] = static_cast<Key>(sorted[first + i]);
      }
      if (tile == 0) flags[0] = true;
      marks.Set(tile, reinterpret_cast<const std::byte*>(flags));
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
