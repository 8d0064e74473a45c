// Running maxima and minima: along a line where its elements are near each other, else many lines
// side by side.
#include "backend/cpu/reductions/flat.h"
#include "backend/cpu/reductions/kernels.h"
#include "backend/cpu/task.h"
#include "engine/lines.h"
#include "engine/lowering.h"
#include "engine/statistics.h"

namespace opsnn::cpu {
namespace {

// Only a NaN replaces a NaN.
template <bool kLeast, class T>
bool Replaces(T x, T best) {
  return (kLeast ? x <= best : x >= best) || x != x;  // NOLINT(misc-redundant-expression)
}

class RunningExtremeTask final : public CpuTask {
 public:
  RunningExtremeTask(const Call& call, const Settings& settings)
      : RunningExtremeTask(call, settings, Lower<RunningExtreme>(call)) {}

 private:
  static constexpr int64_t kFewestSideBySide = 8;
  static constexpr int64_t kLeastElementsPerThread = 8192;
  using Offsets = Axes<3>::Offsets;

  RunningExtremeTask(const Call& call, const Settings& settings, const RunningExtreme& problem)
      : CpuTask(call, settings),
        loops_(LoopsFor(settings.isa)),
        starts_(LineStarts<3>({&problem.x, &problem.values, &problem.indices}, problem.axis)),
        length_(DimOf(problem.x, problem.axis)),
        steps_{StrideAlong(problem.x, problem.axis), StrideAlong(problem.values, problem.axis),
               StrideAlong(problem.indices, problem.axis)},
        side_by_side_(
            starts_[0].size >= kFewestSideBySide &&
            (std::abs(starts_[0].strides[0]) < std::abs(steps_[0]) || length_ < kFewestSideBySide)),
        split_(SplitEvenly(starts_.size(),
                           CeilDiv(kLeastElementsPerThread, std::max<int64_t>(length_, 1)),
                           team_)) {}

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto problem = Lower<RunningExtreme>(call);
    const DType dtype = problem.x.dtype;
    const auto scan = !IsFloat(dtype)     ? &RunningExtremeTask::Scan<int64_t, kInt64>
                      : dtype == kFloat64 ? &RunningExtremeTask::Scan<double, kFloat64>
                                          : &RunningExtremeTask::Scan<float, kFloat32>;
    const int64_t batch = side_by_side_ ? kFlatTile : 1;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      starts_.ForEachRun(first, end - first, [&](const Offsets& start, int64_t, int64_t lines) {
        for (int64_t line = 0; line < lines; line += batch) {
          (this->*scan)(problem, Advanced(start, starts_[0].strides, line),
                        std::min(batch, lines - line));
        }
      });
    });
  }

  // A tile is a stretch of one line, or one element of each of several.
  template <class T, DType kLane>
  void Scan(const RunningExtreme& problem, const Offsets& start, int64_t lines) const {
    alignas(kCacheLine) T x[kFlatTile], best[kFlatTile];
    alignas(kCacheLine) int64_t places[kFlatTile];
    const Offsets& strides = side_by_side_ ? starts_[0].strides : steps_;
    const auto run = [&](const TensorView& view, const Offsets& at, int k) {
      return cpu::Run<std::byte>{ElementAt(view, at[k]), view.dtype, strides[k]};
    };
    for (int64_t done = 0; done < length_; done += side_by_side_ ? 1 : kFlatTile) {
      const int64_t count = side_by_side_ ? lines : std::min(kFlatTile, length_ - done);
      const Offsets at = Advanced(start, steps_, done);
      Convert(loops_, {ElementAt(problem.x, at[0]), problem.x.dtype, strides[0]}, RunOf(x, kLane),
              count);
      const auto advance = side_by_side_ ? (problem.least ? Across<true, T> : Across<false, T>)
                                         : (problem.least ? Along<true, T> : Along<false, T>);
      advance(x, count, done, best, places);
      Convert(loops_, SourceOf(best, kLane), run(problem.values, at, 1), count);
      Convert(loops_, SourceOf(places, kInt64), run(problem.indices, at, 2), count);
    }
  }

  template <bool kLeast, class T>
  static void Along(const T* x, int64_t count, int64_t done, T* best, int64_t* places) {
    T extreme = done == 0 ? x[0] : best[kFlatTile - 1];
    int64_t place = done == 0 ? 0 : places[kFlatTile - 1];
    for (int64_t i = 0; i < count; ++i) {
      if (Replaces<kLeast>(x[i], extreme)) extreme = x[i], place = done + i;
      best[i] = extreme;
      places[i] = place;
    }
  }

  template <bool kLeast, class T>
  static void Across(const T* x, int64_t count, int64_t done, T* best, int64_t* places) {
    for (int64_t i = 0; i < count; ++i) {
      if (done == 0 || Replaces<kLeast>(x[i], best[i])) best[i] = x[i], places[i] = done;
    }
  }

  Description Describe(const Call& /*call*/) const override {
    return {Json::Object().Add("lines", starts_.size()).Add("lineLength", length_),
            {side_by_side_ ? "Neighbouring lines are scanned side by side."
                           : "Lines are scanned one at a time."},
            split_};
  }

  const Loops& loops_;
  Axes<3> starts_;
  int64_t length_;
  Offsets steps_;
  bool side_by_side_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanRunningExtreme(const Call& call, const Settings& settings,
                                         Device& device) {
  return Plan<RunningExtremeTask>(call, settings, device);
}

}  // namespace opsnn::cpu
