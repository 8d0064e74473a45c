// MultilabelMarginLoss and its gradient, a row at a time in double.
#include "engine/margin_loss.h"

#include <atomic>

#include "backend/cpu/movement/row_major.h"
#include "backend/cpu/rows/kernels.h"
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
    losses_at_ = DenseView(kFloat64, Shape{split_.parts, kLines, pitch_}).size;
    scratch_bytes_ = (losses_at_ + split_.units) * 8;
  }

 private:
  static constexpr int kLines = 4;

  // One thread's row.
  class Row {
   public:
    Row(const MarginLossTask& task, const MarginLossProblem& p, std::byte* scratch, int part)
        : p_(p),
          mover_(task.settings_),
          classes_(task.classes_),
          x_(reinterpret_cast<double*>(scratch) + part * kLines * task.pitch_),
          marks_(x_ + task.pitch_),
          sums_(marks_ + task.pitch_),
          labels_(reinterpret_cast<int64_t*>(sums_ + task.pitch_)) {}

    bool HasValidLabels(int64_t row) const {
      Load(*p_.target, row, labels_, kInt64);
      int64_t flaws = 0;  // Negative if one is below -1 or above the last class.
      for (int64_t c = 0; c < classes_; ++c) {
        const uint64_t label = labels_[c];
        flaws |= static_cast<int64_t>((label + 1) | (classes_ - 1 - label));
      }
      return flaws >= 0;
    }

    double Loss(int64_t row) const {
      const std::span<const int64_t> labels = Begin(row);
      std::fill_n(marks_, classes_, 0);
      for (const int64_t label : labels) {
        marks_[label] = 1;
        const double margin = 1 - x_[label];
        for (int64_t c = 0; c < classes_; ++c) sums_[c] += std::max(0.0, margin + x_[c]);
      }
      for (const int64_t label : labels) sums_[label] = 0;
      Store(marks_, *p_.is_target, row);
      for (int64_t left = classes_; left > 1; left -= left / 2) {
        for (int64_t c = 0; c < left / 2; ++c) sums_[c] += sums_[c + left - left / 2];
      }
      return sums_[0] / static_cast<double>(classes_);
    }

    void Gradient(int64_t row, double factor) const {
      const std::span<const int64_t> labels = Begin(row);
      Load(*p_.is_target, row, marks_, kFloat64);
      double* const others = marks_;
      for (int64_t c = 0; c < classes_; ++c) others[c] = marks_[c] == 0 ? x_[c] : -HUGE_VAL;
      for (const int64_t label : labels) {
        const double margin = 1 - x_[label];
        double within = 0;
#pragma omp simd reduction(+ : within)
        for (int64_t c = 0; c < classes_; ++c) {
          const double hit = margin + others[c] > 0 ? 1 : 0;
          sums_[c] += hit;
          within += hit;
        }
        sums_[label] -= within;
      }
      for (int64_t c = 0; c < classes_; ++c) sums_[c] *= factor;
      Store(sums_, *p_.out, row);
    }

   private:
    void Load(const TensorView& from, int64_t row, void* to, DType dtype) const {
      cpu::RowMajor(from).Read(mover_, row * classes_, classes_,
                               {static_cast<std::byte*>(to), dtype});
    }
    void Store(const double* from, const TensorView& to, int64_t row) const {
      cpu::RowMajor(to).Write(mover_, row * classes_, classes_,
                              {reinterpret_cast<const std::byte*>(from), kFloat64});
    }

    // Returns the labels, which end at the first -1.
    std::span<const int64_t> Begin(int64_t row) const {
      Load(*p_.x, row, x_, kFloat64);
      Load(*p_.target, row, labels_, kInt64);
      std::fill_n(sums_, classes_, 0);
      return {labels_, std::find(labels_, labels_ + classes_, -1)};
    }

    const MarginLossProblem& p_;
    const cpu::Mover mover_;
    const int64_t classes_;
    double *const x_, *const marks_, *const sums_;
    int64_t* const labels_;
  };

  void Compute(const Call& call, std::byte* scratch) override {
    const auto p = Lower<MarginLossProblem>(call);
    const auto for_each_row = [&](const auto& work) {
      if (split_.units == 0) return;
      InParallel(split_, [&](int part, int64_t first, int64_t end) {
        const Row row(*this, p, scratch, part);
        for (int64_t number = first; number < end; ++number) work(row, number);
      });
    };
    std::atomic<bool> met_bad_label = false;
    for_each_row([&](const Row& row, int64_t number) {
      if (!row.HasValidLabels(number)) met_bad_label = true;
    });
    if (met_bad_label) RefuseIndex("target", *p.target, -1, classes_);

    const bool is_reduced = p.reduction != Labels::Reduction::kNone;
    const double divisor = p.reduction == Labels::Reduction::kMean ? split_.units : 1;
    if (p.dy != nullptr) {
      return for_each_row([&](const Row& row, int64_t number) {
        row.Gradient(number, Read(p.dy, is_reduced ? 0 : number) / (divisor * classes_));
      });
    }
    double* const losses = reinterpret_cast<double*>(scratch) + losses_at_;
    for_each_row([&](const Row& row, int64_t number) { losses[number] = row.Loss(number); });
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
