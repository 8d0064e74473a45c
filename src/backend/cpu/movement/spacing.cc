// Evenly spaced values, and powers with evenly spaced exponents. They are worked out in float64.
#include "engine/spacing.h"

#include <cmath>

#include "backend/cpu/movement/generate_loops.h"
#include "backend/cpu/movement/kernels.h"
#include "backend/cpu/movement/row_major.h"
#include "backend/cpu/task.h"
#include "core/shape.h"
#include "engine/lowering.h"

namespace opsnn::cpu {
namespace {

constexpr int64_t kStretch = 512;

class SpacingTask final : public CpuTask {
 public:
  SpacingTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const SpacingProblem problem = Lower<SpacingProblem>(call);
    const int64_t count = problem.out.size;
    const auto gaps = static_cast<double>(std::max<int64_t>(count - 1, 1));
    step_ = (problem.end - problem.start) / gaps;
    if (std::isinf(step_)) step_ = count > 2 ? problem.end / gaps - problem.start / gaps : 0;
    halves_[0] = count == 1 ? 1 : count / 2;
    halves_[1] = count - halves_[0];
    split_ = SplitEvenly(CeilDiv(halves_[0], kStretch) + CeilDiv(halves_[1], kStretch),
                         problem.base ? 8 : 32, team_);

    // A product of two powers is off by parts in 2^45 at most, which fp32 and less cannot show.
    const double reach = std::max(std::abs(problem.start), std::abs(problem.end));
    const DType dtype = problem.out.dtype;
    if (!problem.base || count < 4 * kStretch || !IsFloat(dtype) || dtype == kFloat64 ||
        !(*problem.base > 0 && reach * std::abs(std::log(*problem.base)) < 128)) {
      return;
    }
    for (int k = 0; k < kStretch; ++k) ratios_.push_back(std::pow(*problem.base, k * step_));
  }

 private:
  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const SpacingProblem problem = Lower<SpacingProblem>(call);
    const TensorView& out = problem.out;
    const RowMajor elements(out);
    const int64_t front = CeilDiv(halves_[0], kStretch);
    InParallel(split_, [&](int /*part*/, int64_t first_unit, int64_t end_unit) {
      const Mover mover(settings_);
      alignas(kCacheLine) double values[kStretch];
      for (int64_t unit = first_unit; unit < end_unit; ++unit) {
        const bool is_front = unit < front;
        const int64_t first = is_front ? unit * kStretch : halves_[0] + (unit - front) * kStretch;
        const int64_t count = std::min(kStretch, (is_front ? halves_[0] : out.size) - first);
        const Source made = Make(problem, is_front ? problem.start : problem.end,
                                 is_front ? first : first - (out.size - 1), count, values);
        elements.Write(mover, first, count, made);
      }
    });
  }

  // From so many steps past an anchor.
  Source Make(const SpacingProblem& problem, double anchor, int64_t steps, int64_t count,
              double* values) const {
    std::byte* const bytes = reinterpret_cast<std::byte*>(values);
    if (!ratios_.empty()) {
      const double first =
          std::pow(problem.base.value(), anchor + static_cast<double>(steps) * step_);
      for (int64_t k = 0; k < count; ++k) values[k] = first * ratios_[k];
      return {bytes, kFloat64};
    }
    const DType dtype = !problem.base && problem.out.dtype == kFloat32 ? kFloat32 : kFloat64;
    GenerateLoopsFor(settings_.isa).ramp(anchor, step_, steps, count, dtype, bytes);
    for (int64_t k = 0; k < count && problem.base; ++k) {
      values[k] = std::pow(*problem.base, values[k]);
    }
    return {bytes, dtype};
  }

  Description Describe(const Call& /*call*/) const override {
    return {.notes = {"Threads take even runs of stretches of 512 values."}, .split = split_};
  }

  double step_;
  int64_t halves_[2];
  EvenSplit split_;
  std::vector<double> ratios_;  // The base to each multiple of the step, if that is exact enough.
};

}  // namespace

std::shared_ptr<Task> PlanSpacing(const Call& call, const Settings& settings, Device& device) {
  return Plan<SpacingTask>(call, settings, device);
}

}  // namespace opsnn::cpu
