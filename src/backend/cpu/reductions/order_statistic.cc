// The k-th element of each line, without sorting it: a histogram of the keys shows which part of
// their range holds that element, and only the keys of that part go on to the next round.
#include <algorithm>
#include <cmath>

#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/sorting.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"
#include "engine/statistics.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

template <class Key>
int64_t CountOf(const Key* keys, int64_t count, Key wanted) {
  Key found = 0;
  for (int64_t i = 0; i < count; ++i) found += keys[i] == wanted ? 1 : 0;
  return found;
}

// The place of a key that occurs more than `earlier` times, after so many of its equals.
template <class Key>
int64_t PlaceOf(const Key* keys, int64_t count, Key wanted, int64_t earlier) {
  constexpr int64_t kStretch = 64;
  int64_t at = 0;
  for (; at + kStretch <= count; at += kStretch) {
    const int64_t here = CountOf(keys + at, kStretch, wanted);
    if (here > earlier) break;
    earlier -= here;
  }
  while (keys[at] != wanted || earlier-- > 0) ++at;
  return at;
}

// The key that a sort would put at `rank`, which becomes its rank among its equals.
template <class Key>
Key KeyAtRank(const Key* keys, int64_t count, int64_t& rank, Key* spare) {
  constexpr int kMostBits = 11;
  while (true) {
    Key least = keys[0], largest = keys[0];
    for (int64_t i = 0; i < count; ++i) {
      least = std::min(least, keys[i]);
      largest = std::max(largest, keys[i]);
    }
    if (least == largest) return least;
    // About four keys to a bin, so that short lines do not pay for clearing and walking many.
    const int bits = std::clamp<int>(std::bit_width<uint64_t>(count / 8), 3, kMostBits);
    const int shift = std::max(static_cast<int>(std::bit_width(largest - least)) - bits, 0);
    int64_t sizes[1 << kMostBits];
    std::fill_n(sizes, 1 << bits, 0);
    const auto bin_of = [=](int64_t i) -> Key { return (keys[i] - least) >> shift; };
    InBatches(count, bin_of, [&](int64_t /*i*/, Key bin) { ++sizes[bin]; });
    Key bin = 0;
    for (; rank >= sizes[bin]; ++bin) rank -= sizes[bin];
    for (int64_t i = 0, kept = 0; kept < sizes[bin]; ++i) {
      if (bin_of(i) == bin) spare[kept++] = keys[i];
    }
    keys = spare;
    count = sizes[bin];
  }
}

class OrderStatisticTask final : public CpuTask {
 public:
  OrderStatisticTask(const Call& call, const Settings& settings)
      : OrderStatisticTask(call, settings, Lower<OrderStatistic>(call)) {}

 private:
  static constexpr int64_t kLeastElementsPerThread = 8192;
  using Place = OrderStatistic::Place;

  OrderStatisticTask(const Call& call, const Settings& settings, const OrderStatistic& problem)
      : CpuTask(call, settings),
        loops_(LoopsFor(settings.isa)),
        walk_(WalkOver(problem.x, problem.axes, problem.values, problem.indices)),
        length_(problem.x.size > 0 ? walk_.reduced.size() : 0),
        wide_(NeedsWideKeys(problem.x.dtype, length_)),
        split_(SplitEvenly(problem.values.size,
                           CeilDiv(kLeastElementsPerThread, std::max<int64_t>(length_, 1)), team_)),
        part_bytes_(WorkspaceFor(length_, wide_ ? 16 : 8, "x", problem.x)) {
    scratch_bytes_ = WorkspaceFor(split_.parts, part_bytes_, "x", problem.x);
  }

  void Compute(const Call& call, std::byte* scratch) override {
    const auto problem = Lower<OrderStatistic>(call);
    InParallel(split_, [&](int part, int64_t first, int64_t end) {
      std::byte* const room = scratch + part * part_bytes_;
      for (int64_t line = first; line < end; ++line) {
        const auto start = walk_.kept.OffsetsOf(line);
        std::byte* const value = ElementAt(problem.values, start[ReductionWalk::kOut]);
        if (length_ == 0) {
          StoreElement(problem.values.dtype, value, NAN);
          continue;
        }
        const int64_t index = wide_ ? Find(problem, start[0], reinterpret_cast<uint64_t*>(room))
                                    : Find(problem, start[0], reinterpret_cast<uint32_t*>(room));
        const int64_t offset = start[0] + walk_.reduced.OffsetsOf(index)[0];
        Convert(loops_, {ElementAt(problem.x, offset), problem.x.dtype},
                {value, problem.values.dtype}, 1);
        if (const TensorView* indices = problem.indices) {
          Convert(loops_, SourceOf(&index, kInt64),
                  {ElementAt(*indices, start[ReductionWalk::kIndices]), indices->dtype}, 1);
        }
      }
    });
  }

  template <class Key>
  int64_t Find(const OrderStatistic& problem, int64_t start, Key* keys) const {
    const TensorView& x = problem.x;
    for (int64_t first = 0; first < length_; first += kFlatTile) {
      const int64_t count = std::min(kFlatTile, length_ - first);
      walk_.reduced.ForEachRun(first, count, [&](const auto& at, int64_t done, int64_t length) {
        Convert(loops_, {ElementAt(x, start + at[0]), x.dtype, walk_.reduced[0].strides[0]},
                RunOf(keys + first + done, KeyDType<Key>(x.dtype)), length);
      });
      TurnIntoKeys(keys + first, count, x.dtype, false, settings_.isa);
    }
    int64_t rank = problem.given;
    if (problem.place != Place::kGiven) {
      const int64_t nans = IsFloat(x.dtype) ? CountOf(keys, length_, kKeyOfNan<Key>) : 0;
      const bool is_nan = problem.place == Place::kMiddle ? nans > 0 : nans == length_;
      if (is_nan) return PlaceOf(keys, length_, kKeyOfNan<Key>, 0);
      rank = (length_ - nans - 1) / 2;
    }
    const Key key = KeyAtRank(keys, length_, rank, keys + length_);
    return PlaceOf(keys, length_, key, rank);
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("lines", split_.units).Add("lineLength", length_),
            {"Histograms of each line's keys close in on the element, and nothing is sorted."},
            split_};
  }

  const Loops& loops_;
  ReductionWalk walk_;
  int64_t length_;
  bool wide_;
  EvenSplit split_;
  int64_t part_bytes_;
};

}  // namespace

std::shared_ptr<Task> PlanOrderStatistic(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<OrderStatisticTask>(call, settings, device);
}

}  // namespace opsnn::cpu
