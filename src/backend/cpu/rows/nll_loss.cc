// NLLLoss and its gradient. They touch one element of each row, and so have no use for tiles.
#include "backend/cpu/mover.h"
#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/labels.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::rows {
namespace {

// Evenly spaced rows, with their labels, their scores, and a number for each: a loss or its
// gradient.
struct RowRun {
  LabelReader labels;
  Matrix scores, each;
  int64_t rows, row_stride, class_stride;
};

// The classes are axis 1 of the scores, or their only one. A row is a place along the other axes.
class Rows {
 public:
  // An `each` of one element serves all rows.
  Rows(const Labels& labels, const TensorView& scores, const TensorView* each)
      : labels_(labels),
        scores_(&scores),
        each_(each),
        class_stride_(StepOf(scores, scores.rank > 1 ? 1 : 0)) {
    const TensorView& target = *labels.target;
    for (int k = target.rank - 1; k >= 0; --k) {
      axes_.Add(target.dims[k], {StepOf(target, k), StepOf(scores, k > 0 ? k + 1 : 0),
                                 each != nullptr ? StepOf(*each, k) : 0});
    }
    axes_.Merge();
  }

  template <class Visit>
  void ForEachRun(int64_t first, int64_t count, const Visit& visit) const {
    const Axes<3>::Offsets& steps = axes_[0].strides;
    axes_.ForEachRun(first, count, [&](const auto& at, int64_t /*done*/, int64_t rows) {
      visit(RowRun{labels_.Along(at[0], steps[0]),
                   scores_.Restrided(at[1], steps[1], class_stride_),
                   each_.Restrided(at[2], 0, steps[2]), rows, steps[1], class_stride_});
    });
  }

 private:
  LabelReader labels_;
  Matrix scores_, each_;
  int64_t class_stride_;
  Axes<3> axes_;
};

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

  static Totals SumRows(const RowRun& run, Totals totals) {
    const LabelReader labels = run.labels;
    const Matrix log_prob = run.scores, out = run.each;
    for (int64_t first = 0, end = run.rows; first < end; first += kRowsPerSubtotal) {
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
    const Rows rows(p.labels, *p.log_prob, labels.is_reduced() ? nullptr : p.out);
    Totals bands[kMostBands], all;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (auto band = static_cast<int>(first); band < end; ++band) {
        const int64_t start = bands_.FirstOf(band);
        rows.ForEachRun(start, bands_.FirstOf(band + 1) - start,
                        [&](const RowRun& run) { bands[band] = SumRows(run, bands[band]); });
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
    if (p.dx->rank > 2) rows_at_a_time_ = std::max(rows_at_a_time_, kLeastPixels);
    split_ = SplitEvenly(rows, 4 * rows_at_a_time_, team_);
  }

 private:
  static constexpr int64_t kBytesAtATime = 16 << 10, kLeastPixels = 512;

  static void Clear(const cpu::Mover& mover, const RowRun& run, int64_t classes) {
    const std::byte zero[sizeof(double)] = {};
    const DType dtype = run.scores.dtype();
    const cpu::Source zeros{zero, dtype, 0, 0};
    std::byte* const start = run.scores.At(0, 0);
    const int64_t across = run.row_stride, along = classes > 1 ? run.class_stride : 1;
    if (along == 1 && across == classes) {
      mover.Copy(zeros, {start, dtype}, 1, run.rows * classes);
    } else if (run.rows > 1 && std::abs(across) < std::abs(along)) {
      mover.Copy(zeros, {start, dtype, across, along}, classes, run.rows);
    } else {
      mover.Copy(zeros, {start, dtype, along, across}, run.rows, classes);
    }
  }

  // Mostly every row has the same value, which is then converted once.
  template <class Bits>
  static void SetLabels(const RowRun& run, double divisor) {
    const LabelReader labels = run.labels;
    const Matrix dy = run.each, dx = run.scores;
    const bool varies = labels.has_weights() || !labels.is_reduced();
    const auto bits_of = [&](int64_t row, int64_t label) {
      std::byte element[sizeof(double)];
      StoreNumber(dx.dtype(), element, -labels.WeightOf(label) * (dy.Read(0, row) / divisor));
      return LoadUnaligned<Bits>(element);
    };
    const Bits usual = bits_of(0, 0);
    for (int64_t row = 0, end = run.rows; row < end; ++row) {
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
    const Rows rows(p.labels, *p.dx, p.dy);
    const int size = SizeOf(p.dx->dtype);
    const auto set_labels = size == 2   ? SetLabels<uint16_t>
                            : size == 4 ? SetLabels<uint32_t>
                                        : SetLabels<uint64_t>;
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      // Writing around the cache pays only if few lines are then fetched for their label.
      const cpu::Mover mover(settings_, rows_at_a_time_ <= 8 ? p.dx->size * size : 0);
      for (; first < end; first += rows_at_a_time_) {
        rows.ForEachRun(first, std::min(rows_at_a_time_, end - first), [&](const RowRun& run) {
          Clear(mover, run, p.labels.classes);
          set_labels(run, divisor);
        });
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
