// NLLLoss and its gradient. They touch one element of each row, and so have no use for tiles.
#include "backend/cpu/mover.h"
#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/labels.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::rows {
namespace {

// Bands of rows are summed apart, and then in order.
class NllLossTask final : public cpu::CpuTask {
 public:
  NllLossTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    bands_ = SplitEvenly(Lower<NllLossProblem>(call).labels.target->size, kLeastRows, kMostBands);
    split_ = SplitEvenly(bands_.parts, 1, team_);
  }

 private:
  static constexpr int kLeastRows = 2048, kMostBands = 64, kRowsPerSubtotal = 16;

  struct Totals {
    LongSum loss, weight;
    bool met_bad_label = false;
  };

  static Totals SumRows(const NllLossProblem& p, int64_t first, int64_t end) {
    const LabelReader labels(p.labels);
    const Matrix log_prob(p.log_prob), out(labels.is_reduced() ? nullptr : p.out);
    Totals totals;
    for (; first < end; first += kRowsPerSubtotal) {
      double losses = 0, weights = 0;
      for (int64_t row = first; row < std::min(end, first + kRowsPerSubtotal); ++row) {
        const int64_t label = labels[row];
        double loss = 0;
        if (!labels.Ignores(label)) {
          if (!labels.IsClass(label)) return {.met_bad_label = true};
          const double weight = labels.WeightOf(label);
          loss = -log_prob.Read(row, label);
          if (labels.has_weights()) loss = WeightedLoss(weight, loss);
          losses += loss;
          weights += weight;
        }
        if (!out.is_absent()) out.Write(0, row, loss);
      }
      totals.loss += losses;
      totals.weight += weights;
    }
    return totals;
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<NllLossProblem>(call);
    const LabelReader labels(p.labels);
    // A reduced loss is written last, so its labels are checked on the way.
    if (!labels.is_reduced()) labels.Check();
    Totals bands[kMostBands], all;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (auto band = static_cast<int>(first); band < end; ++band) {
        bands[band] = SumRows(p, bands_.FirstOf(band), bands_.FirstOf(band + 1));
      }
    });
    for (int band = 0; band < bands_.parts; ++band) {
      if (bands[band].met_bad_label) labels.Check();
      all.loss += bands[band].loss.value();
      all.weight += bands[band].weight.value();
    }
    const double weight = all.weight.value();
    if (labels.is_reduced()) Write(p.out, 0, all.loss.value() / labels.DivisorOf(weight));
    // As in ATen.
    Write(p.total_weight, 0, labels.is_reduced() || p.log_prob->rank == 1 ? weight : 0);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("rows", bands_.units).Add("bands", bands_.parts);
    return description;
  }

  EvenSplit bands_, split_;
};

// Clears a few rows at a time, and sets their labels' elements while they are in cache.
class NllLossBackwardTask final : public cpu::CpuTask {
 public:
  NllLossBackwardTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const auto p = Lower<NllLossBackwardProblem>(call);
    const int64_t rows = p.labels.target->size;
    rows_at_a_time_ = std::max<int64_t>(kBytesAtATime / SizeOf(p.dx->dtype) / p.labels.classes, 1);
    split_ = SplitEvenly(rows, 4 * rows_at_a_time_, team_);
  }

 private:
  static constexpr int64_t kBytesAtATime = 16 << 10;

  static void Clear(const cpu::Mover& mover, const NllLossBackwardProblem& p, int64_t first,
                    int64_t rows) {
    const std::byte zero[sizeof(double)] = {};
    const TensorView& dx = *p.dx;
    const int64_t classes = p.labels.classes;  // With one class, dx may have rank 0.
    const cpu::Source zeros{zero, dx.dtype, 0, 0};
    std::byte* const start = Matrix(&dx).At(first, 0);
    if (dx.row_major) return mover.Copy(zeros, {start, dx.dtype}, 1, rows * classes);
    const int64_t stride = classes > 1 ? dx.strides[dx.rank - 1] : 1;
    mover.Copy(zeros, {start, dx.dtype, stride, rows > 1 ? dx.strides[0] : 0}, rows, classes);
  }

  // Mostly every row has the same value, which is then converted once.
  template <class Bits>
  static void SetLabels(const NllLossBackwardProblem& p, double divisor, int64_t first,
                        int64_t end) {
    const LabelReader labels(p.labels);
    const Matrix dy(p.dy), dx(p.dx);
    const bool varies = labels.has_weights() || !labels.is_reduced();
    const auto bits_of = [&](int64_t row, int64_t label) {
      std::byte element[sizeof(double)];
      StoreNumber(dx.dtype(), element, -labels.WeightOf(label) * (dy.Read(0, row) / divisor));
      return LoadUnaligned<Bits>(element);
    };
    const Bits usual = bits_of(0, 0);
    for (int64_t row = first; row < end; ++row) {
      const int64_t label = labels[row];
      if (labels.Ignores(label)) continue;
      StoreUnaligned(dx.At(row, label), varies ? bits_of(row, label) : usual);
    }
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<NllLossBackwardProblem>(call);
    const LabelReader labels(p.labels);
    labels.Check();
    double divisor = labels.DivisorOf(Read(p.total_weight, 0));
    if (std::isinf(divisor)) divisor = labels.CheckAndWeigh();  // A caller's float16 ends at 65504.
    const int size = SizeOf(p.dx->dtype);
    const auto set_labels = size == 2   ? SetLabels<uint16_t>
                            : size == 4 ? SetLabels<uint32_t>
                                        : SetLabels<uint64_t>;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      // Writing around the cache pays only if few lines are then fetched for their label.
      const cpu::Mover mover(settings_, rows_at_a_time_ <= 8 ? p.dx->size * size : 0);
      for (; first < end; first += rows_at_a_time_) {
        const int64_t rows = std::min(rows_at_a_time_, end - first);
        Clear(mover, p, first, rows);
        set_labels(p, divisor, first, first + rows);
      }
    });
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("rows", split_.units).Add("rowsAtATime", rows_at_a_time_);
    return description;
  }

  int64_t rows_at_a_time_;
  EvenSplit split_;
};

}  // namespace

std::shared_ptr<Task> PlanNllLoss(const Call& call, const Settings& settings, Device& device) {
  return cpu::Plan<NllLossTask>(call, settings, device);
}

std::shared_ptr<Task> PlanNllLossBackward(const Call& call, const Settings& settings,
                                          Device& device) {
  return cpu::Plan<NllLossBackwardTask>(call, settings, device);
}

}  // namespace opsnn::rows
