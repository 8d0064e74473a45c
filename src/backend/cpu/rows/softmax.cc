// Softmax and cross entropy, as programs of the row engine.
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
    return labels_.is_reduced() ? 2 * blocks : 0;
  }
  void Begin() override { total_weight_ = labels_.CheckAndWeigh(); }

  void Settle(const Block& block, Fields f) const override {
    const double spread = p_.smoothing / static_cast<double>(block.length);
    for (int64_t r = 0; r < block.count; ++r) {
      const double log_sum = std::log(f[kSum][r]), lse = f[kLse][r] = f[kTop][r] + log_sum;
      const int64_t label = labels_[block.rows[r]];
      double &loss = f[kLoss][r] = 0, &z_loss = f[kZLoss][r] = 0;
      if (labels_.Ignores(label)) continue;
      const double logit = logits_.Read(block.rows[r], label);
      loss = (1 - p_.smoothing) * labels_.WeightOf(label) * ((f[kTop][r] - logit) + log_sum);
      if (has_shares()) loss += spread * EntropyOf(f, r, log_sum);
      if (p_.z_scale != 0) loss += z_loss = p_.z_scale * lse * lse;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    tile.Run<LogProbability>(f[kTop], f[kSum]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(p_.lse, block.rows, f[kLse]);
    if (labels_.is_reduced()) {
      shared[2 * block.number] = std::accumulate(f[kLoss], f[kLoss] + block.count, 0.0);
      shared[2 * block.number + 1] = std::accumulate(f[kZLoss], f[kZLoss] + block.count, 0.0);
    } else {
      Write(p_.loss, block.rows, f[kLoss]);
      Write(p_.z_loss, block.rows, f[kZLoss]);
    }
  }

  void Conclude(int64_t blocks) const override {
    if (!labels_.is_reduced()) return;
    LongSum loss, z_loss;
    for (int64_t block = 0; block < blocks; ++block) {
      loss += shared[2 * block];
      z_loss += shared[2 * block + 1];
    }
    Write(p_.loss, 0, loss.value() / labels_.DivisorOf(total_weight_));
    Write(p_.z_loss, 0, z_loss.value() / labels_.DivisorOf(total_weight_));
  }

 private:
  enum { kLoss = kOwnFields, kZLoss, kLse, kFields };
  CrossEntropyProblem p_;
  LabelReader labels_{p_.labels};
  Matrix logits_{p_.logits};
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
    divisor_ = labels_.DivisorOf(labels_.CheckAndWeigh());
    if (p_.smoothing == 0) return;
    LongSum mass;
    for (int64_t c = 0; c < p_.labels.classes; ++c) mass += labels_.WeightOf(c);
    mass_ = mass.value();
  }

  void Settle(const Block& block, Fields f) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      const int64_t row = block.rows[r], label = labels_[row];
      f[kZero][r] = f[kScale][r] = f[kShare][r] = 0;
      if (labels_.Ignores(label)) continue;
      const int64_t at = labels_.is_reduced() ? 0 : row;
      const double dy = Read(p_.dy, at) / divisor_, weight = labels_.WeightOf(label);
      const double own = dy * (1 - p_.smoothing) * weight;
      const double spread = dy * p_.smoothing / static_cast<double>(block.length);
      double rest = spread * mass_;
      if (p_.z_scale != 0) {
        rest += (dy + Read(p_.dz_loss, at) / divisor_) * 2 * p_.z_scale * Read(p_.lse, row);
      }
      f[kScale][r] = own + rest;
      f[kShare][r] = -spread;
      const double log_prob = log_prob_.Read(row, label);
      f[kAtLabel][r] = (own + rest) * std::exp(log_prob) - own - spread * weight;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (p_.smoothing == 0) return tile.Run<ScaleExp>(f[kZero], f[kScale]);
    tile.Run<ScaleExpAndAdd<kWeight>>(f[kZero], f[kScale], f[kShare]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      const int64_t row = block.rows[r], label = labels_[row];
      if (labels_.Ignores(label)) continue;
      dx_.Write(row, label, f[kAtLabel][r]);
    }
  }

 private:
  enum { kZero, kScale, kShare, kAtLabel, kFields };
  CrossEntropyBackwardProblem p_;
  LabelReader labels_{p_.labels};
  Matrix log_prob_{p_.log_prob}, dx_{p_.dx};
  double divisor_ = 1;
  double mass_ = 0;  // Of all classes' weights.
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

}  // namespace opsnn::rows
