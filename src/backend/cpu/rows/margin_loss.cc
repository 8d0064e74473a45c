// Shares the rows of MultilabelMarginLoss and of its gradient among threads.
#include <atomic>

#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/margin_row.h"
#include "backend/cpu/rows/series.h"
#include "backend/cpu/task.h"
#include "engine/indexing.h"
#include "engine/lowering.h"
#include "math/long_sum.h"

namespace opsnn::rows {
namespace {

class MarginLossTask final : public cpu::CpuTask {
 public:
  MarginLossTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const TensorView& x = *Lower<MarginLossProblem>(call).x;
    if (x.size == 0) return;
    classes_ = DimOf(x, x.rank == 2 ? 1 : 0);
    pitch_ = RoundUp(classes_, 8);
    split_ = SplitEvenly(x.size / classes_, 4096 / classes_, team_);
    losses_at_ = DenseView(kFloat64, Shape{split_.parts, MarginRow::kLines, pitch_}).size;
    scratch_bytes_ = (losses_at_ + split_.units) * 8;
  }

 private:
  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<MarginLossProblem>(call);
    const auto for_each_row = [&](const auto& work) {
      if (split_.units == 0) return;
      InParallel(split_, [&](int part, int64_t first, int64_t end) {
        double* const lines =
            reinterpret_cast<double*>(scratch) + part * MarginRow::kLines * pitch_;
        const MarginRow row(p, settings_, classes_, lines, pitch_);
        for (int64_t number = first; number < end; ++number) work(row, number);
      });
    };
    std::atomic<bool> met_bad_label = false;
    for_each_row([&](const MarginRow& row, int64_t number) {
      if (!row.HasValidLabels(number)) met_bad_label = true;
    });
    if (met_bad_label) RefuseIndex("target", *p.target, -1, classes_);

    const bool is_reduced = p.reduction != Labels::Reduction::kNone;
    const double divisor = p.reduction == Labels::Reduction::kMean ? split_.units : 1;
    if (p.dy != nullptr) {
      return for_each_row([&](const MarginRow& row, int64_t number) {
        row.Gradient(number, Read(p.dy, is_reduced ? 0 : number) / (divisor * classes_));
      });
    }
    double* const losses = reinterpret_cast<double*>(scratch) + losses_at_;
    for_each_row([&](const MarginRow& row, int64_t number) { losses[number] = row.Loss(number); });
    if (!is_reduced) return Write(p.out, {0, 1, split_.units}, losses);
    LongSum total;
    for (int64_t number = 0; number < split_.units; ++number) total += losses[number];
    // As in ATen, the mean of no rows is NaN.
    Write(p.out, 0, total.value() / divisor);
  }

  Description Describe(const Call& /*call*/) const override { return {.split = split_}; }

  int64_t classes_ = 0, pitch_ = 0, losses_at_ = 0;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanMarginLoss(const Call& call, const Settings& settings, Device& device) {
  return cpu::Plan<MarginLossTask>(call, settings, device);
}

}  // namespace opsnn::rows
