// Evenly spaced values, and powers with evenly spaced exponents. They are worked out in float64.
#include "engine/spacing.h"

#include <cmath>

#include "backend/cpu/movement/generate_loops.h"
#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/movement/row_major.h"
#include "backend/cpu/movement/values.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kStretch = 512;

// Makes stretches, which start anew at each half.
class Spacer {
 public:
  Spacer(const SpacingProblem& problem, Isa isa)
      : loops_(GenerateLoopsFor(isa)), half_(problem.out.size == 1 ? 1 : problem.out.size / 2) {
    const int64_t count = problem.out.size;
    const auto gaps = static_cast<double>(std::max<int64_t>(count - 1, 1));
    step_ = (problem.end - problem.start) / gaps;
    if (std::isinf(step_)) step_ = count > 2 ? problem.end / gaps - problem.start / gaps : 0;

    // A product of two powers is off by parts in 2^45 at most, which fp32 and less cannot show.
    const double reach = std::max(std::abs(problem.start), std::abs(problem.end));
    const DType dtype = problem.out.dtype;
    if (!problem.base || count < 4 * kStretch || !IsFloat(dtype) || dtype == kFloat64 ||
        !(*problem.base > 0 && reach * std::abs(std::log(*problem.base)) < 128)) {
      return;
    }
    for (int k = 0; k < kStretch; ++k) ratios_.push_back(std::pow(*problem.base, k * step_));
  }

  int64_t half() const { return half_; }  // The length of the first.

  Source Make(const SpacingProblem& problem, int64_t first, int64_t count, double* values) const {
    const double anchor = first < half_ ? problem.start : problem.end;
    const int64_t steps = first < half_ ? first : first - (problem.out.size - 1);
    std::byte* const bytes = reinterpret_cast<std::byte*>(values);
    if (!ratios_.empty()) {
      const double power =
          std::pow(problem.base.value(), anchor + static_cast<double>(steps) * step_);
      for (int64_t k = 0; k < count; ++k) values[k] = power * ratios_[k];
      return {bytes, kFloat64};
    }
    const DType dtype = !problem.base && problem.out.dtype == kFloat32 ? kFloat32 : kFloat64;
    loops_.ramp(anchor, step_, steps, count, dtype, bytes);
    for (int64_t k = 0; k < count && problem.base; ++k) {
      values[k] = std::pow(*problem.base, values[k]);
    }
    return {bytes, dtype};
  }

 private:
  const GenerateLoops& loops_;
  int64_t half_;
  double step_;
  std::vector<double> ratios_;  // The base to each multiple of the step, if that is exact enough.
};

class SpacingTask final : public CpuTask {
 public:
  SpacingTask(const Call& call, const Settings& settings)
      : CpuTask(call, settings), spacer_(Lower<SpacingProblem>(call), settings.isa) {
    const SpacingProblem problem = Lower<SpacingProblem>(call);
    const int64_t half = spacer_.half();
    split_ = SplitEvenly(CeilDiv(half, kStretch) + CeilDiv(problem.out.size - half, kStretch),
                         problem.base ? 8 : 32, team_);
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const SpacingProblem problem = Lower<SpacingProblem>(call);
    const TensorView& out = problem.out;
    const RowMajor elements(out);
    const int64_t half = spacer_.half(), front = CeilDiv(half, kStretch);
    InParallel(split_, [&](int /*part*/, int64_t first_unit, int64_t end_unit) {
      const Mover mover(settings_);
      alignas(kCacheLine) double values[kStretch];
      for (int64_t unit = first_unit; unit < end_unit; ++unit) {
        const bool is_front = unit < front;
        const int64_t first = is_front ? unit * kStretch : half + (unit - front) * kStretch;
        const int64_t count = std::min(kStretch, (is_front ? half : out.size) - first);
        elements.Write(mover, first, count, spacer_.Make(problem, first, count, values));
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    return {.notes = {"Threads take even runs of stretches of 512 values."}, .split = split_};
  }

  Spacer spacer_;
  EvenSplit split_;
};

}  // namespace

void MakeValues(const SpacingProblem& problem, const Settings& settings, const ValueRange& range) {
  const Spacer spacer(problem, settings.isa);
  alignas(kCacheLine) double values[kStretch];
  const auto make = [&](int64_t first, int64_t count) {
    return spacer.Make(problem, first, count, values);
  };
  range.Fill(settings, 0, spacer.half(), kStretch, make);
  range.Fill(settings, spacer.half(), problem.out.size, kStretch, make);
}

std::shared_ptr<Task> PlanSpacing(const Call& call, const Settings& settings, Device& device) {
  return Plan<SpacingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
