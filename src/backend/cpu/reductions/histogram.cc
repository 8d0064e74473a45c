// Histograms. The elements are cut into segments, by shape alone, and each segment has totals of
// its own. Those are added in order, so that sums of weights have the same bits on any threads.
#include <cmath>

#include "backend/cpu/reductions/flat.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/reductions/range.h"
#include "backend/cpu/task.h"
#include "backend/sized_results.h"
#include "core/shape.h"
#include "engine/indexing.h"
#include "engine/lowering.h"
#include "engine/statistics.h"
#include "math/element.h"

namespace opsnn::cpu {
namespace {

// In the elements' own precision and by PyTorch's formula, so that one on an edge falls the same
// way. What is outside the range, or NaN, gets the bin after the last.
template <class T>
void FindBins(const std::byte* x, int64_t count, double from, double to, int64_t bins,
              int64_t* found) {
  const auto low = static_cast<T>(from), high = static_cast<T>(to), parts = static_cast<T>(bins);
  const T scale = std::isfinite((high - low) * parts) ? 1 : 0x1p-64;
  const T start = low * scale, width = high * scale - start;
  T places[kFlatTile];
  for (int64_t i = 0; i < count; ++i) {
    const auto value = LoadUnaligned<T>(x + i * sizeof(T));
    const T place = (value * scale - start) * parts / width;
    places[i] = (value >= low) & (value <= high) ? place : -1;
  }
  for (int64_t i = 0; i < count; ++i) {
    // A range that was rounded to nothing gives NaN.
    const int64_t bin =
        std::min(static_cast<int64_t>(places[i] >= 0 ? places[i] : parts / 2), bins - 1);
    found[i] = places[i] < 0 ? bins : bin;
  }
}

class HistogramTask final : public CpuTask, public SizedResults {
 public:
  HistogramTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), loops_(LoopsFor(settings.isa)) {
    const auto problem = Lower<Histogram>(call);
    pitch_ = WorkspaceFor(problem.out.size + 1, 8, "out", problem.out) / 8;
    // Adding up the segments' totals must stay a small part of the work.
    const int64_t most = problem.x.size / std::max(4 * pitch_, kLeastElementsPerSegment);
    const auto count = std::bit_floor<uint64_t>(std::clamp<int64_t>(most, 1, kMostSegments));
    segments_ = {problem.x.size, static_cast<int>(count)};
    split_ = SplitEvenly(segments_.parts, 1, team_);
    scratch_bytes_ = 8 * pitch_ * segments_.parts;
  }

 private:
  static constexpr int kMostSegments = 32;
  static constexpr int64_t kLeastElementsPerSegment = 16384;

  void Compute(const Call& call, std::byte* scratch) override {
    auto problem = Lower<Histogram>(call);
    const Flat x(problem.x, loops_);
    const TensorView* out = &problem.out;
    if (problem.divides_range) {
      SettleRange(problem, x);
    } else {
      problem.bins = std::max(problem.bins, BinsOfWholeNumbers(problem));
      out = &Fit(call, problem.out, 0, problem.bins);
    }
    if (problem.weights != nullptr) {
      Total(problem, x, reinterpret_cast<double*>(scratch));
    } else {
      Total(problem, x, reinterpret_cast<int64_t*>(scratch));
    }
    const DType lane = problem.weights != nullptr ? kFloat64 : kInt64;
    Flat(*out, loops_).Write(0, problem.bins, {scratch, lane});
  }

  template <class Visit>
  void ForEachTile(const Visit& visit) const {
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (auto segment = static_cast<int>(first); segment < end; ++segment) {
        const int64_t stop = segments_.FirstOf(segment + 1);
        for (int64_t at = segments_.FirstOf(segment); at < stop; at += kFlatTile) {
          visit(segment, at, std::min(kFlatTile, stop - at));
        }
      }
    });
  }

  int64_t BinsOfWholeNumbers(const Histogram& problem) const {
    constexpr int64_t kMostBins = kMaxExtentBytes / 8;
    if (problem.x.size == 0) return 0;
    const auto [least, largest] = ExtremesOf(problem.x, settings_.isa, team_);
    if (least.whole < 0 || largest.whole >= kMostBins) RefuseIndex("x", problem.x, 0, kMostBins);
    return largest.whole + 1;
  }

  void SettleRange(Histogram& problem, const Flat& x) const {
    if (problem.low == problem.high && problem.x.size > 0) {
      const auto [least, largest] = ExtremesOf(problem.x, settings_.isa, team_);
      problem.low = IsFloat(x.dtype()) ? least.real : least.whole;
      problem.high = IsFloat(x.dtype()) ? largest.real : largest.whole;
      if (!std::isfinite(problem.low) || !std::isfinite(problem.high)) RefuseNotFinite(problem, x);
    }
    if (problem.low == problem.high) --problem.low, ++problem.high;
  }

  [[noreturn]] static void RefuseNotFinite(const Histogram& problem, const Flat& x) {
    int64_t at = 0;
    while (at + 1 < problem.x.size && std::isfinite(LoadElement(x.dtype(), x.At(at)))) ++at;
    Refuse("x: expected finite values, since min equals max, given ",
           LoadElement(x.dtype(), x.At(at)), " at element ", at);
  }

  template <class T>
  void Total(const Histogram& problem, const Flat& x, T* totals) const {
    const int64_t bins = problem.bins;
    for (int segment = 0; segment < segments_.parts; ++segment) {
      std::fill_n(totals + segment * pitch_, bins + 1, 0);
    }
    const Flat weights(problem.weights != nullptr ? *problem.weights : problem.x, loops_);
    const bool in_fp32 = IsFloat(x.dtype()) && x.dtype() != kFloat64 &&
                         std::max(-problem.low, problem.high) <= FLT_MAX;
    ForEachTile([&](int segment, int64_t at, int64_t count) {
      alignas(kCacheLine) std::byte room[kFlatTile * 8];
      alignas(kCacheLine) int64_t found[kFlatTile];
      const std::byte* places = reinterpret_cast<std::byte*>(found);
      if (problem.divides_range) {
        const std::byte* values = x.Dense(at, count, {room, in_fp32 ? kFloat32 : kFloat64});
        (in_fp32 ? FindBins<float> : FindBins<double>)(values, count, problem.low, problem.high,
                                                       bins, found);
      } else {
        places = x.Dense(at, count, RunOf(found, kInt64));
      }
      T* const own = totals + segment * pitch_;
      const auto bin_of = [places](int64_t i) { return LoadUnaligned<int64_t>(places + 8 * i); };
      if constexpr (std::is_integral_v<T>) {
        InBatches(count, bin_of, [own](int64_t /*i*/, int64_t bin) { ++own[bin]; });
      } else {
        const std::byte* terms = weights.Dense(at, count, {room, kFloat64});
        InBatches(count, bin_of, [own, terms](int64_t i, int64_t bin) {
          own[bin] += LoadUnaligned<double>(terms + 8 * i);
        });
      }
    });
    for (int segment = 1; segment < segments_.parts; ++segment) {
      const T* const later = totals + segment * pitch_;
      for (int64_t bin = 0; bin < bins; ++bin) totals[bin] += later[bin];
    }
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("segments", segments_.parts),
            {"Each segment of the elements has its own totals, which are then added in order."},
            split_};
  }

  const Loops& loops_;
  int64_t pitch_;  // From one segment's totals to the next.
  EvenSplit segments_;
  EvenSplit split_;  // Of the segments.
};

}  // namespace

std::shared_ptr<Task> PlanHistogram(const Call& call, const Settings& settings, Device& device) {
  return Plan<HistogramTask>(call, settings, device);
}

}  // namespace opsnn::cpu
