// Softmax and the classification losses, as programs of the row engine.
#include <cmath>
#include <numeric>

#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/labels.h"
#include "backend/cpu/rows/task.h"

namespace opsnn::rows {
namespace {

// Summarises a row as its largest element and the sum of exp(x - top).
class Exponentials : public Program {
 public:
  enum { kTop, kSum, kOwnFields };

  void Summarise(Tile& tile, Fields f) const override {
    tile.Run<Largest>(f[kTop]);
    if (request.keeps && tile.has_whole_rows()) return tile.Run<SumAndKeepExp>(f[kTop], f[kSum]);
    tile.Run<SumExp>(f[kTop], f[kSum]);
  }

  void Merge(int64_t rows, Fields into, Fields next, double /*share*/,
             double /*size*/) const override {
    for (int64_t r = 0; r < rows; ++r) {
      double &top = into[kTop][r], &sum = into[kSum][r];
      const double rise = next[kTop][r] - top, damping = std::exp(-std::abs(rise));
      sum = rise > 0 ? sum * damping + next[kSum][r] : sum + next[kSum][r] * damping;
      top = std::max(top, next[kTop][r]);
    }
  }

 protected:
  Exponentials(const TensorView* x, const TensorView* out, int axis) {
    request.tensors[kX] = x;
    request.tensors[kOut] = out;
    request.axes = 1U << axis;
    summary_fields = fields = kOwnFields;
  }
};

class Softmax final : public Exponentials {
 public:
  explicit Softmax(const SoftmaxProblem& p) : Exponentials(p.x, p.out, p.axis), log_(p.log) {
    request.keeps = !log_;
  }

  void Settle(const Block& block, Fields f) const override {
    for (int64_t r = 0; !log_ && r < block.count; ++r) f[kSum][r] = 1 / f[kSum][r];
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (log_) return tile.Run<LogProbability>(f[kTop], f[kSum]);
    if (tile.has_whole_rows()) return tile.Run<Scale<kKept>>(f[kSum]);
    tile.Run<ScaleExp>(f[kTop], f[kSum]);
  }

 private:
  bool log_;
};

class SoftmaxBackward final : public Program {
 public:
  explicit SoftmaxBackward(const SoftmaxBackwardProblem& p) : log_(p.log) {
    request = {.tensors = {p.y, p.dy, p.dx}, .axes = 1U << p.axis};
    summary_fields = 1;
    fields = kFields;
  }

  void Summarise(Tile& tile, Fields f) const override {
    log_ ? tile.Run<Sum>(f[kTotal]) : tile.Run<Dot>(f[kTotal]);
  }

  void Settle(const Block& block, Fields f) const override {
    for (int64_t r = 0; log_ && r < block.count; ++r) {
      f[kTotal][r] = -f[kTotal][r];
      f[kZero][r] = 0;
      f[kOne][r] = 1;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (log_) return tile.Run<ScaleExpAndAdd<kY>>(f[kZero], f[kTotal], f[kOne]);
    tile.Run<SoftmaxGradient>(f[kTotal]);
  }

 private:
  enum { kTotal, kZero, kOne, kFields };
  bool log_;
};

// Where `kShares` is given, also sums those and their products with x - top. From these follows the
// cross entropy against the shares, before any log-probability is known.
template <Role kShares>
class SharedExponentials : public Exponentials {
 public:
  enum { kMass = Exponentials::kOwnFields, kDot, kOwnFields };

  void Summarise(Tile& tile, Fields f) const override {
    Exponentials::Summarise(tile, f);
    if (has_shares()) tile.Run<SumAndDot<kShares>>(f[kTop], f[kMass], f[kDot]);
  }

  void Merge(int64_t rows, Fields into, Fields next, double share, double size) const override {
    for (int64_t r = 0; has_shares() && r < rows; ++r) {
      const double rise = next[kTop][r] - into[kTop][r];
      into[kDot][r] += next[kDot][r] + (rise > 0 ? -rise * into[kMass][r] : rise * next[kMass][r]);
      into[kMass][r] += next[kMass][r];
    }
    Exponentials::Merge(rows, into, next, share, size);
  }

 protected:
  SharedExponentials(const TensorView* x, const TensorView* shares, const TensorView* out)
      : Exponentials(x, out, 1) {
    request.tensors[kShares] = shares;
    summary_fields = kOwnFields;
  }

  bool has_shares() const { return request.tensors[kShares] != nullptr; }
  static double EntropyOf(Fields f, int64_t r, double log_sum) {
    return f[kMass][r] * log_sum - f[kDot][r];
  }
};

class SoftCrossEntropy final : public SharedExponentials<kY> {
 public:
  explicit SoftCrossEntropy(const SoftCrossEntropyProblem& p)
      : SharedExponentials(p.logits, p.labels, p.grad), loss_(p.loss) {
    fields = kFields;
  }

  void Settle(const Block& block, Fields f) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      f[kLoss][r] = EntropyOf(f, r, std::log(f[kSum][r]));
      f[kSum][r] = 1 / f[kSum][r];
      f[kMinusOne][r] = -1;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    tile.Run<ScaleExpAndAdd<kY>>(f[kTop], f[kSum], f[kMinusOne]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(loss_, block.rows, f[kLoss]);
  }

 private:
  enum { kLoss = kOwnFields, kMinusOne, kFields };
  const TensorView* loss_;
};

// What smoothing spreads over the classes, or null without it.
const TensorView* SharesOf(const Labels& labels, double smoothing) {
  return smoothing == 0 ? nullptr : OrOnes(labels.weight);
}

class CrossEntropy final : public SharedExponentials<kWeight> {
 public:
  explicit CrossEntropy(const CrossEntropyProblem& p)
      : SharedExponentials(p.logits, SharesOf(p.labels, p.smoothing), p.log_prob), p_(p) {
    fields = kFields;
  }

  void WriteForNothing() const override { Conclude(0); }
  int64_t SharedCount(int64_t blocks) const override {
    return IsReduced(p_.labels) ? 2 * blocks : 0;
  }
  void Begin() override { total_weight_ = CheckAndWeigh(p_.labels); }

  void Settle(const Block& block, Fields f) const override {
    const double spread = p_.smoothing / static_cast<double>(block.length);
    for (int64_t r = 0; r < block.count; ++r) {
      const double log_sum = std::log(f[kSum][r]), lse = f[kLse][r] = f[kTop][r] + log_sum;
      const int64_t label = LabelOf(p_.labels, block.rows[r]);
      double &loss = f[kLoss][r] = 0, &z_loss = f[kZLoss][r] = 0;
      if (label == p_.labels.ignore_index) continue;
      const double logit =
          LoadNumber(p_.logits->dtype, AddressOf(*p_.logits, block.rows[r], label));
      loss = (1 - p_.smoothing) * WeightOf(p_.labels, label) * ((f[kTop][r] - logit) + log_sum);
      if (has_shares()) loss += spread * EntropyOf(f, r, log_sum);
      if (p_.z_scale != 0) loss += z_loss = p_.z_scale * lse * lse;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    tile.Run<LogProbability>(f[kTop], f[kSum]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(p_.lse, block.rows, f[kLse]);
    if (IsReduced(p_.labels)) {
      shared[2 * block.number] = std::accumulate(f[kLoss], f[kLoss] + block.count, 0.0);
      shared[2 * block.number + 1] = std::accumulate(f[kZLoss], f[kZLoss] + block.count, 0.0);
    } else {
      Write(p_.loss, block.rows, f[kLoss]);
      Write(p_.z_loss, block.rows, f[kZLoss]);
    }
  }

  void Conclude(int64_t blocks) const override {
    if (!IsReduced(p_.labels)) return;
    LongSum loss, z_loss;
    for (int64_t block = 0; block < blocks; ++block) {
      loss += shared[2 * block];
      z_loss += shared[2 * block + 1];
    }
    Write(p_.loss, 0, loss.value() / DivisorOf(p_.labels, total_weight_));
    Write(p_.z_loss, 0, z_loss.value() / DivisorOf(p_.labels, total_weight_));
  }

 private:
  enum { kLoss = kOwnFields, kZLoss, kLse, kFields };
  CrossEntropyProblem p_;
  double total_weight_ = 0;
};

// The pass treats every class alike, and the label's own element is then written again.
class CrossEntropyBackward final : public Program {
 public:
  explicit CrossEntropyBackward(const CrossEntropyBackwardProblem& p) : p_(p) {
    request = {.tensors = {p.log_prob, nullptr, p.dx}, .axes = 1U << 1};
    request.tensors[kWeight] = SharesOf(p.labels, p.smoothing);
    fields = kFields;
  }

  void Begin() override {
    divisor_ = DivisorOf(p_.labels, CheckAndWeigh(p_.labels));
    if (p_.smoothing == 0) return;
    LongSum mass;
    for (int64_t c = 0; c < p_.labels.classes; ++c) mass += WeightOf(p_.labels, c);
    mass_ = mass.value();
  }

  void Settle(const Block& block, Fields f) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      const int64_t row = block.rows[r], label = LabelOf(p_.labels, row);
      f[kZero][r] = f[kScale][r] = f[kShare][r] = 0;
      if (label == p_.labels.ignore_index) continue;
      const int64_t at = IsReduced(p_.labels) ? 0 : row;
      const double dy = Read(p_.dy, at) / divisor_, weight = WeightOf(p_.labels, label);
      const double own = dy * (1 - p_.smoothing) * weight;
      const double spread = dy * p_.smoothing / static_cast<double>(block.length);
      double rest = spread * mass_;
      if (p_.z_scale != 0) {
        rest += (dy + Read(p_.dz_loss, at) / divisor_) * 2 * p_.z_scale * Read(p_.lse, row);
      }
      f[kScale][r] = own + rest;
      f[kShare][r] = -spread;
      const double log_prob = LoadNumber(p_.log_prob->dtype, AddressOf(*p_.log_prob, row, label));
      f[kAtLabel][r] = (own + rest) * std::exp(log_prob) - own - spread * weight;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (p_.smoothing == 0) return tile.Run<ScaleExp>(f[kZero], f[kScale]);
    tile.Run<ScaleExpAndAdd<kWeight>>(f[kZero], f[kScale], f[kShare]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      const int64_t row = block.rows[r], label = LabelOf(p_.labels, row);
      if (label == p_.labels.ignore_index) continue;
      StoreNumber(p_.dx->dtype, AddressOf(*p_.dx, row, label), f[kAtLabel][r]);
    }
  }

 private:
  enum { kZero, kScale, kShare, kAtLabel, kFields };
  CrossEntropyBackwardProblem p_;
  double divisor_ = 1;
  double mass_ = 0;  // Of all classes' weights.
};

class NllLossBackward final : public Program {
 public:
  // No pass reads kX, which only lends its shape.
  explicit NllLossBackward(const NllLossBackwardProblem& p) : p_(p) {
    request = {.tensors = {p.dx, nullptr, p.dx}, .axes = 1U << (p.dx->rank - 1)};
  }

  void Begin() override {
    CheckLabels(p_.labels);
    divisor_ = DivisorOf(p_.labels, Read(p_.total_weight, 0));
  }

  void WritePiece(Tile& tile, Fields /*f*/) const override { tile.Run<Zero>(); }

  void WriteRows(const Block& block, Fields /*f*/) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      const int64_t row = block.rows[r], label = LabelOf(p_.labels, row);
      if (label == p_.labels.ignore_index) continue;
      const double dy = Read(p_.dy, IsReduced(p_.labels) ? 0 : row) / divisor_;
      StoreNumber(p_.dx->dtype, AddressOf(*p_.dx, row, label), -WeightOf(p_.labels, label) * dy);
    }
  }

 private:
  NllLossBackwardProblem p_;
  double divisor_ = 1;
};

}  // namespace

std::shared_ptr<Task> PlanSoftmax(const Call& call, const Settings& settings, Device& /*device*/) {
  return PlanProgram<SoftmaxProblem, Softmax>(call, settings);
}

std::shared_ptr<Task> PlanSoftmaxBackward(const Call& call, const Settings& settings,
                                          Device& /*device*/) {
  return PlanProgram<SoftmaxBackwardProblem, SoftmaxBackward>(call, settings);
}

std::shared_ptr<Task> PlanSoftCrossEntropy(const Call& call, const Settings& settings,
                                           Device& /*device*/) {
  return PlanProgram<SoftCrossEntropyProblem, SoftCrossEntropy>(call, settings);
}

std::shared_ptr<Task> PlanCrossEntropy(const Call& call, const Settings& settings,
                                       Device& /*device*/) {
  return PlanProgram<CrossEntropyProblem, CrossEntropy>(call, settings);
}

std::shared_ptr<Task> PlanCrossEntropyBackward(const Call& call, const Settings& settings,
                                               Device& /*device*/) {
  return PlanProgram<CrossEntropyBackwardProblem, CrossEntropyBackward>(call, settings);
}

std::shared_ptr<Task> PlanNllLossBackward(const Call& call, const Settings& settings,
                                          Device& /*device*/) {
  return PlanProgram<NllLossBackwardProblem, NllLossBackward>(call, settings);
}

}  // namespace opsnn::rows
