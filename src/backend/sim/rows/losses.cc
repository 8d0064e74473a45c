// The classification losses as jobs over rows. Where a loss is reduced, each row leaves its own in
// the workspace, and a further job sums them.
#include <cstring>

#include "backend/cpu/rows/labels.h"
#include "backend/cpu/rows/margin_row.h"
#include "backend/sim/rows/kernels.h"
#include "backend/sim/rows/program_method.h"
#include "engine/indexing.h"
#include "engine/lowering.h"
#include "engine/reduction.h"

namespace opsnn::sim {
namespace {

bool IsReducedLoss(Labels::Reduction reduction) { return reduction != Labels::Reduction::kNone; }
bool IsMeanLoss(Labels::Reduction reduction) { return reduction == Labels::Reduction::kMean; }

void CheckLabelsFirst(RowWork& work, const Labels& labels) {
  work.check = [labels] { rows::LabelReader(labels).Check(); };
}

// The classes are axis 1 of the scores, or their only one.
uint32_t ClassAxisOf(const TensorView& scores) { return scores.rank > 1 ? 1U << 1 : 1U; }

// The operands that give each row's label and its weight.
class PickedLabels {
 public:
  PickedLabels(RowWork& work, const Labels& labels)
      : target(work.AddTarget(labels)),
        weight(work.Add(RowOperand::kClassPicks, labels.weight)),
        ignore_index_(labels.ignore_index) {}

  bool Ignores(const RowTile& tile, int64_t r) const {
    return tile.LabelAt(target, r) == ignore_index_;
  }
  double WeightOf(const RowTile& tile, int64_t r) const {
    return weight >= 0 ? tile.Get(weight, r) : 1;
  }

  // For a program's problem.
  void Replace(const RowWork& work, ProgramMethod& method, Labels& labels) const {
    labels.target = method.ViewOf(work, target);
    labels.weight = method.ViewOf(work, weight);
  }

  int target, weight;

 private:
  int64_t ignore_index_;
};

// Writes each row's loss and weight, where those tensors are not -1. It reads only what is picked.
class NllMethod final : public RowMethod {
 public:
  NllMethod(RowWork& work, const Labels& labels, const TensorView* scores, int losses, int weights)
      : labels_(work, labels),
        score_(work.Add(RowOperand::kElementPicks, scores)),
        loss_(work.Add(RowOperand::kRows, losses, RowWork::kWritten)),
        weight_(work.Add(RowOperand::kRows, weights, RowWork::kWritten)) {}

  void WriteRows(const RowTile& tile) override {
    for (int64_t r = 0; r < tile.rows; ++r) {
      const bool counts = !labels_.Ignores(tile, r);
      const double weight = counts ? labels_.WeightOf(tile, r) : 0;
      if (loss_ >= 0)
        tile.Set(loss_, r, counts ? rows::WeightedLoss(weight, -tile.Get(score_, r)) : 0);
      if (weight_ >= 0) tile.Set(weight_, r, weight);
    }
  }

 private:
  PickedLabels labels_;
  int score_, loss_, weight_;
};

// Returns a workspace with the weight of each row.
int AddLabelWeights(RowWork& work, const Labels& labels) {
  const int weights = work.Workspace("the rows' weights", labels.target->size);
  RowJob& job = work.Begin("the labels' weights", labels.target->size, 0, false);
  job.method = std::make_shared<NllMethod>(work, labels, nullptr, -1, weights);
  return weights;
}

// Returns a workspace with the sum of a tensor's elements.
int AddTotalOf(RowWork& work, const std::string& name, int terms) {
  const int total = work.Workspace(name, 1);
  work.AddSums(name, 1, work.tensors[terms].size(), {{terms, total}});
  return total;
}

class NllGradientMethod final : public RowMethod {
 public:
  NllGradientMethod(RowWork& work, const NllLossBackwardProblem& p, int recounted)
      : labels_(work, p.labels),
        is_reduced_(IsReducedLoss(p.labels.reduction)),
        dy_(work.Add(is_reduced_ ? RowOperand::kScalar : RowOperand::kRows, p.dy)),
        total_(work.Add(RowOperand::kScalar,
                        IsMeanLoss(p.labels.reduction) ? p.total_weight : nullptr)),
        recounted_(work.Add(RowOperand::kScalar, recounted)),
        dx_(work.Add(RowOperand::kElements, p.dx, RowWork::kWritten)) {}

  void WritePiece(const RowTile& tile) override {
    double divisor = total_ >= 0 ? tile.Get(total_) : 1;
    if (std::isinf(divisor) && recounted_ >= 0) divisor = tile.Get(recounted_);
    std::memset(tile.At(dx_, 0), 0, tile.size() * SizeOf(tile.operands[dx_].dtype));
    for (int64_t r = 0; r < tile.rows; ++r) {
      if (labels_.Ignores(tile, r)) continue;
      const int64_t column = tile.LabelAt(labels_.target, r) - tile.first;
      if (column < 0 || column >= tile.length) continue;
      const double dy = tile.Get(dy_, is_reduced_ ? 0 : r);
      tile.Set(dx_, tile.PlaceOf(r, column), -labels_.WeightOf(tile, r) * (dy / divisor));
    }
  }

 private:
  PickedLabels labels_;
  bool is_reduced_;
  int dy_, total_, recounted_, dx_;
};

// Every label of a row may meet every other class, so a tile has whole rows.
class MarginMethod final : public RowMethod {
 public:
  MarginMethod(RowWork& work, const MarginLossProblem& p, int losses, double divisor)
      : settings_(work.settings), is_reduced_(IsReducedLoss(p.reduction)), divisor_(divisor) {
    const bool is_gradient = p.dy != nullptr;
    const RowWork::Use use = is_gradient ? RowWork::kRead : RowWork::kWritten;
    x_ = work.Add(RowOperand::kElements, p.x);
    target_ = work.Add(RowOperand::kElements, p.target);
    marks_ = SameShape(*p.is_target, *p.x)
                 ? work.Add(RowOperand::kElements, p.is_target, use)
                 : work.Add(RowOperand::kElements, work.Flat(p.is_target, use), use);
    dy_ = work.Add(is_reduced_ ? RowOperand::kScalar : RowOperand::kRows, p.dy);
    out_ = is_gradient ? work.Add(RowOperand::kElements, p.out, RowWork::kWritten)
                       : work.Add(RowOperand::kRows, losses, RowWork::kWritten);
  }

  void WritePiece(const RowTile& tile) override {
    const auto view = [&](int k) {
      return tile.Matrix(tile.operands[k].dtype, tile.operands[k].data);
    };
    const TensorView x = view(x_), target = view(target_), marks = view(marks_), dx = view(out_);
    const MarginLossProblem local{&x, &target, &marks, nullptr, &dx};
    const rows::MarginRow row(local, settings_, tile.length, tile.spare, tile.length);
    for (int64_t r = 0; r < tile.rows; ++r) {
      if (dy_ < 0) {
        tile.fields[r] = row.Loss(r);
      } else {
        row.Gradient(r, tile.Get(dy_, is_reduced_ ? 0 : r) / (divisor_ * tile.length));
      }
    }
  }

  void WriteRows(const RowTile& tile) override {
    for (int64_t r = 0; r < tile.rows; ++r) tile.Set(out_, r, tile.fields[r]);
  }

 private:
  const Settings& settings_;
  bool is_reduced_;
  double divisor_;
  int x_, target_, marks_, dy_, out_;
};

void CheckMarginLabels(const MarginLossProblem& p, const Settings& settings, int64_t classes) {
  std::vector<double> scratch(rows::MarginRow::kLines * classes);
  const rows::MarginRow row(p, settings, classes, scratch.data(), classes);
  for (int64_t r = 0; r < p.x->size / classes; ++r) {
    if (!row.HasValidLabels(r)) RefuseIndex("target", *p.target, -1, classes);
  }
}

}  // namespace

void RestateNllLoss(RowWork& work) {
  const auto p = Lower<NllLossProblem>(work.call);
  CheckLabelsFirst(work, p.labels);
  const int64_t count = p.labels.target->size;
  const bool is_reduced = IsReducedLoss(p.labels.reduction);
  const int out = work.Flat(p.out, RowWork::kWritten),
            total = work.Flat(p.total_weight, RowWork::kWritten);
  const int losses = is_reduced ? work.Workspace("the rows' losses", count) : out;
  // As in ATen, the total weight of a batch that is not reduced is 0.
  const int weights =
      is_reduced || p.log_prob->rank == 1 ? work.Workspace("the rows' weights", count) : -1;

  RowJob& job = work.Begin("the rows' losses", *p.log_prob, ClassAxisOf(*p.log_prob));
  job.length = 0;
  job.flops.settle = 3;
  job.method = std::make_shared<NllMethod>(work, p.labels, p.log_prob, losses, weights);
  std::vector<RowWork::Sum> sums = {{weights, total}};
  if (is_reduced) sums.insert(sums.begin(), {losses, out});
  work.AddSums("the total", 1, weights >= 0 ? count : 0, sums, IsMeanLoss(p.labels.reduction));
}

void RestateNllLossBackward(RowWork& work) {
  const auto p = Lower<NllLossBackwardProblem>(work.call);
  if (p.dx->size == 0) return;
  CheckLabelsFirst(work, p.labels);
  // Only so can the total that the caller saved have overflowed.
  const bool recounts = IsMeanLoss(p.labels.reduction) &&
                        (p.total_weight->dtype == kFloat16 || p.labels.weight != nullptr);
  const int recounted =
      recounts ? AddTotalOf(work, "the total weight", AddLabelWeights(work, p.labels)) : -1;
  RowJob& job = work.Begin("the gradient", *p.dx, ClassAxisOf(*p.dx));
  job.gathers = false;
  job.flops = {0, 1, 3};
  job.method = std::make_shared<NllGradientMethod>(work, p, recounted);
}

void RestateCrossEntropy(RowWork& work) {
  auto p = Lower<CrossEntropyProblem>(work.call);
  CheckLabelsFirst(work, p.labels);
  const int64_t count = p.labels.target->size;
  const bool is_mean = IsMeanLoss(p.labels.reduction),
             is_reduced = IsReducedLoss(p.labels.reduction);
  const int weights = is_mean ? AddLabelWeights(work, p.labels) : -1;

  ProgramMethod& method = ProgramMethod::Begin(
      work, p, {kRowExpFlops + (p.smoothing != 0 ? 7.0 : 3), 2, kRowExpFlops + 8});
  work.job().gathers_columns = true;
  PickedLabels(work, p.labels).Replace(work, method, p.labels);
  p.labels.reduction = Labels::Reduction::kNone;
  p.logits = method.ViewOf(work, work.Add(RowOperand::kElementPicks, p.logits));
  method.Replace(work, p.lse, RowWork::kWritten);
  std::vector<RowWork::Sum> sums;
  for (const TensorView** view : {&p.loss, &p.z_loss}) {
    const int out = work.Flat(*view, RowWork::kWritten);
    if (out < 0) continue;
    if (is_reduced)
      sums.push_back({work.Workspace("the terms of " + work.tensors[out].name, count), out});
    *view = method.ViewOf(
        work, work.Add(RowOperand::kRows, is_reduced ? sums.back().terms : out, RowWork::kWritten));
  }
  method.Run(p);
  if (is_mean) sums.push_back({weights, -1});
  work.AddSums("the total", 1, count, sums, is_mean);
}

void RestateCrossEntropyBackward(RowWork& work) {
  auto p = Lower<CrossEntropyBackwardProblem>(work.call);
  if (p.dx->size == 0) return;
  CheckLabelsFirst(work, p.labels);
  const int label_weight =
      IsMeanLoss(p.labels.reduction)
          ? AddTotalOf(work, "the total weight", AddLabelWeights(work, p.labels))
          : -1;
  const int class_weight = p.smoothing != 0 && p.labels.weight != nullptr
                               ? AddTotalOf(work, "the weight of all classes",
                                            work.Flat(p.labels.weight, RowWork::kRead))
                               : -1;

  ProgramMethod& method = ProgramMethod::Begin(work, p, {0, kRowExpFlops + 3, kRowExpFlops + 12});
  method.label_weight = work.Add(RowOperand::kScalar, label_weight);
  method.class_weight = work.Add(RowOperand::kScalar, class_weight);
  PickedLabels(work, p.labels).Replace(work, method, p.labels);
  p.log_prob = method.ViewOf(work, work.Add(RowOperand::kElementPicks, p.log_prob));
  p.dx = nullptr;  // Each piece is mended before it is stored.
  if (p.z_scale == 0) p.dz_loss = p.lse = nullptr;
  const RowOperand::Kind kind =
      IsReducedLoss(p.labels.reduction) ? RowOperand::kScalar : RowOperand::kRows;
  for (const TensorView** view : {&p.dy, &p.dz_loss})
    *view = method.ViewOf(work, work.Add(kind, *view));
  method.Replace(work, p.lse, RowWork::kRead);
  method.Run(p);
}

void RestateSoftCrossEntropy(RowWork& work) {
  auto p = Lower<SoftCrossEntropyProblem>(work.call);
  if (p.logits->size == 0) return;
  ProgramMethod& method =
      ProgramMethod::Begin(work, p, {kRowExpFlops + 7, kRowExpFlops + 5, kRowExpFlops + 4});
  method.Replace(work, p.loss, RowWork::kWritten);
  method.Run(p);
}

void RestateMarginLoss(RowWork& work) {
  const auto p = Lower<MarginLossProblem>(work.call);
  const int last = p.x->rank == 2 ? 1 : 0;
  const int64_t classes = DimOf(*p.x, last), count = p.x->size / classes;
  if (count > 0)
    work.check = [p, &settings = work.settings, classes] {
      CheckMarginLabels(p, settings, classes);
    };
  const double divisor = IsMeanLoss(p.reduction) ? static_cast<double>(count) : 1;
  const bool sums = p.dy == nullptr && IsReducedLoss(p.reduction);
  const int out = p.dy == nullptr ? work.Flat(p.out, RowWork::kWritten) : -1;
  const int losses = sums ? work.Workspace("the rows' losses", count) : out;

  RowJob& job = work.Begin("whole rows", *p.x, 1U << last);
  job.across = job.gathers = false;
  job.needs_whole_rows = true;
  job.fields = 1;
  job.scratch = rows::MarginRow::kLines * classes;
  // The data say how many labels a row has. This is for half as many as there can be.
  job.flops.write = 3 * static_cast<double>(classes) / 2;
  job.method = std::make_shared<MarginMethod>(work, p, losses, divisor);
  if (sums) work.AddSums("the total", 1, count, {{losses, out}}, false, divisor);
}

}  // namespace opsnn::sim
