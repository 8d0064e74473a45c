#include "backend/cpu/rows/labels.h"

#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/task.h"
#include "engine/lowering.h"

namespace opsnn::rows {
namespace {

// Reads one element of each row, and so has no use for tiles. Bands of rows are summed apart.
class NllLossTask final : public cpu::CpuTask {
 public:
  NllLossTask(const Call& call, const Settings& settings) : CpuTask(call, settings) {
    const int64_t rows = Lower<NllLossProblem>(call).labels.target->size;
    bands_ = SplitEvenly(rows, kLeastRows, kMostBands);
    split_ = SplitEvenly(bands_.parts, 1, team_);
  }

 private:
  static constexpr int kLeastRows = 2048, kMostBands = 64;

  struct Totals {
    double loss, weight;
  };

  static Totals SumRows(const NllLossProblem& p, int64_t first, int64_t end) {
    // Copies, which the compiler knows that no store can change.
    const TensorView target = *p.labels.target, log_prob = *p.log_prob;
    Labels labels = p.labels;
    labels.target = &target;
    LongSum losses, weights;
    for (int64_t row = first; row < end; ++row) {
      const int64_t label = LabelOf(labels, row);
      double loss = 0;
      if (label != labels.ignore_index) {
        const double weight = WeightOf(labels, label);
        loss = -weight * LoadNumber(log_prob.dtype, AddressOf(log_prob, row, label));
        losses += loss;
        weights += weight;
      }
      if (!IsReduced(labels)) Write(p.out, row, loss);
    }
    return {losses.value(), weights.value()};
  }

  void Compute(const Call& call, std::byte* /*scratch*/) override {
    const auto p = Lower<NllLossProblem>(call);
    CheckLabels(p.labels);
    Totals bands[kMostBands], all{};
    InParallel(split_, [&](int /*part*/, int64_t first, int64_t end) {
      for (auto band = static_cast<int>(first); band < end; ++band) {
        bands[band] = SumRows(p, bands_.FirstOf(band), bands_.FirstOf(band + 1));
      }
    });
    for (int band = 0; band < bands_.parts; ++band) {
      all = {all.loss + bands[band].loss, all.weight + bands[band].weight};
    }
    if (IsReduced(p.labels)) Write(p.out, 0, all.loss / DivisorOf(p.labels, all.weight));
    // As in ATen.
    Write(p.total_weight, 0, IsReduced(p.labels) || p.log_prob->rank == 1 ? all.weight : 0);
  }

  Description Describe(const Call& /*call*/) const override {
    Description description{.split = split_};
    description.plan.Add("rows", bands_.units).Add("bands", bands_.parts);
    return description;
  }

  EvenSplit bands_, split_;
};

}  // namespace

void CheckLabels(const Labels& labels) {
  for (int64_t row = 0; row < labels.target->size; ++row) {
    const int64_t label = LabelOf(labels, row);
    if ((label >= 0 && label < labels.classes) || label == labels.ignore_index) continue;
    Refuse("target: expected a class from 0 to ", labels.classes - 1, " or ignoreIndex (",
           labels.ignore_index, "), given ", label, " at position ", row);
  }
}

double CheckAndWeigh(const Labels& labels) {
  CheckLabels(labels);
  LongSum total;
  for (int64_t row = 0; row < labels.target->size; ++row) {
    const int64_t label = LabelOf(labels, row);
    if (label != labels.ignore_index) total += WeightOf(labels, label);
  }
  return total.value();
}

std::shared_ptr<Task> PlanNllLoss(const Call& call, const Settings& settings, Device& device) {
  return cpu::Plan<NllLossTask>(call, settings, device);
}

}  // namespace opsnn::rows
