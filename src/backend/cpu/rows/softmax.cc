// Softmax and cross entropy, as programs of the row engine.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "backend/cpu/rows/deviation.h"
#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/labels.h"
#include "backend/cpu/rows/programs.h"
#include "backend/cpu/rows/task.h"

namespace opsnn::rows {
namespace {

// In subtotals, since the roundings of one running sum of equal losses all lean the same way.
double SumOf(const double* terms, int64_t count) {
  LongSum sum;
  for (int64_t i = 0; i < count; i += 16) {
    sum += std::accumulate(terms + i, terms + std::min(i + 16, count), 0.0);
  }
  return sum.value();
}

// Summarises a row as its largest element and the sum of exp(x - top).
class Softmax final : public Program {
 public:
  explicit Softmax(const SoftmaxProblem& p) {
    request = {.tensors = {p.x, nullptr, p.out}, .axes = 1U << p.axis, .keeps = true};
    summary_fields = fields = kFields;
  }

  void Summarise(Tile& tile, Fields f) const override {
    tile.Run<Largest>(f[kTop]);
    if (tile.keeps()) return tile.Run<SumAndKeepExp>(f[kTop], f[kSum]);
    tile.Run<SumExp>(f[kTop], f[kSum]);
  }

  void Merge(const Block& block, Fields into, Fields next, double /*share*/,
             double /*size*/) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      double &top = into[kTop][r], &sum = into[kSum][r];
      const double rise = next[kTop][r] - top, damping = std::exp(-std::abs(rise));
      sum = rise > 0 ? sum * damping + next[kSum][r] : sum + next[kSum][r] * damping;
      top = std::max(top, next[kTop][r]);
    }
  }

  bool Settle(const Block& block, Fields f) const override {
    for (int64_t r = 0; r < block.count; ++r) f[kSum][r] = 1 / f[kSum][r];
    return true;
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (tile.keeps()) return tile.Run<Scale<kKept>>(f[kSum]);
    tile.Run<ScaleExp>(f[kTop], f[kSum]);
  }

 private:
  enum { kTop, kSum, kFields };
};

// Likewise, but keeps the sum's excess over 1, which is all that the logarithm has where one
// element leads by far. Its last field is scratch.
class LogSumExp : public Program {
 public:
  enum { kTop, kExcess, kOwnFields };

  void Summarise(Tile& tile, Fields f) const override {
    double *const excess = f[kExcess], *const below_top = f[fields - 1];
    tile.Run<Largest>(f[kTop]);
    tile.Run<SumExp>(f[kTop], excess);
    int64_t first = 0, end = tile.block().count, signs = 0;
#pragma GCC unroll 4
    for (int64_t r = 0; r < end; ++r) {
      excess[r] -= 1;
      signs |= std::bit_cast<int64_t>(excess[r] - kConfident);
    }
    if (signs >= 0) return;
    // A piece that is wholly masked has no 1 to leave out.
    const auto is_confident = [&](int64_t r) { return excess[r] >= 0 && excess[r] < kConfident; };
    while (first < end && !is_confident(first)) ++first;
    while (first < end && !is_confident(end - 1)) --end;
    if (first == end) return;
    tile.RunRows<SumExpBelowTop>(first, end, f[kTop], below_top);
    for (int64_t r = first; r < end; ++r) {
      if (is_confident(r)) excess[r] = below_top[r];
    }
  }

  void Merge(const Block& block, Fields into, Fields next, double /*share*/,
             double /*size*/) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      double &top = into[kTop][r], &excess = into[kExcess][r];
      const double rise = next[kTop][r] - top, damping = std::exp(-std::abs(rise));
      excess = rise > 0 ? next[kExcess][r] + (1 + excess) * damping
                        : excess + (1 + next[kExcess][r]) * damping;
      top = std::max(top, next[kTop][r]);
    }
  }

 protected:
  // Below this excess, the row is summed again without its largest element.
  static constexpr double kConfident = 0.25;

  LogSumExp(const TensorView* x, const TensorView* out, int axis) {
    request = {.tensors = {x, nullptr, out}, .axes = 1U << axis};
    summary_fields = kOwnFields;
    fields = kOwnFields + 1;
  }

  // log is the faster.
  static double LogOfSum(double excess) {
    return excess < kConfident ? std::log1p(excess) : std::log(1 + excess);
  }
};

class LogSoftmax final : public LogSumExp {
 public:
  explicit LogSoftmax(const SoftmaxProblem& p) : LogSumExp(p.x, p.out, p.axis) {}

  bool Settle(const Block& /*block*/, Fields /*f*/) const override { return true; }

  void WritePiece(Tile& tile, Fields f) const override {
    tile.Run<LogProbability>(f[kTop], f[kExcess]);
  }
};

class SoftmaxBackward final : public Program {
 public:
  explicit SoftmaxBackward(const SoftmaxBackwardProblem& p) : log_(p.log) {
    request = {.tensors = {p.y, p.dy, p.dx}, .axes = 1U << p.axis};
    summary_fields = fields = 1;
  }

  void Summarise(Tile& tile, Fields f) const override {
    log_ ? tile.Run<Sum>(f[0]) : tile.Run<Dot>(f[0]);
  }

  bool Settle(const Block& block, Fields f) const override {
    for (int64_t r = 0; log_ && r < block.count; ++r) f[0][r] = -f[0][r];
    return true;
  }

  void WritePiece(Tile& tile, Fields f) const override {
    log_ ? tile.Run<LogSoftmaxGradient>(f[0]) : tile.Run<SoftmaxGradient>(f[0]);
  }

 private:
  bool log_;
};

// Where `kShares` is given, also sums those and their products with x - top. From these follows the
// cross entropy against the shares, before any log-probability is known.
template <Role kShares>
class SharedExponentials : public LogSumExp {
 public:
  enum { kMass = LogSumExp::kOwnFields, kDot, kOwnFields };

  void Summarise(Tile& tile, Fields f) const override {
    LogSumExp::Summarise(tile, f);
    if (!has_shares()) return;
    tile.Run<SumAndDot<kShares>>(f[kTop], f[kMass], f[kDot]);
    // Logits that are masked with -inf, or with the lowest number, leave NaN or an overflow.
    RangeCheck range(tile.block());
    for (int64_t r = 0; r < tile.block().count; ++r) range.AddSum(f[kDot][r]);
    for (int64_t r = 0; !range.passed() && r < tile.block().count; ++r) {
      if (!std::isfinite(f[kDot][r])) tile.RunWide<MaskedDot<kShares>>(r, f[kTop], f[kDot]);
    }
  }

  void Merge(const Block& block, Fields into, Fields next, double share,
             double size) const override {
    for (int64_t r = 0; has_shares() && r < block.count; ++r) {
      const double rise = next[kTop][r] - into[kTop][r];
      into[kDot][r] +=
          next[kDot][r] - WeightedLoss((rise > 0 ? into : next)[kMass][r], std::abs(rise));
      into[kMass][r] += next[kMass][r];
    }
    LogSumExp::Merge(block, into, next, share, size);
  }

 protected:
  SharedExponentials(const TensorView* x, const TensorView* shares, const TensorView* out)
      : LogSumExp(x, out, 1) {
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

  bool Settle(const Block& block, Fields f) const override {
    double *const scale = f[kScale], *const shortfall = f[kShortfall];
    for (int64_t r = 0; r < block.count; ++r) scale[r] = 1 / (1 + f[kExcess][r]);
    std::fill_n(shortfall, block.count, 0);
    for (int64_t r = 0; r < block.count; ++r) {
      const double excess = f[kExcess][r];
      if (excess < kConfident) shortfall[r] = excess * std::exchange(scale[r], 1);
      f[kLoss][r] = EntropyOf(f, r, LogOfSum(excess));
    }
    return true;
  }

  void WritePiece(Tile& tile, Fields f) const override {
    tile.Run<SoftCrossEntropyGradient>(f[kTop], f[kScale], f[kShortfall]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(loss_, block.rows, f[kLoss]);
  }

 private:
  enum { kLoss = kOwnFields, kScale, kShortfall, kFields };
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

  bool Settle(const Block& block, Fields f) const override {
    double *const log_sums = f[kLogSum], *const losses = f[kLoss];
    const double *const tops = f[kTop], *const excesses = f[kExcess];
    const Series rows = block.rows;
    for (int64_t r = 0; r < rows.count; ++r) log_sums[r] = LogOfSum(excesses[r]);
    for (int64_t r = 0; r < rows.count; ++r) f[kLse][r] = tops[r] + log_sums[r];
    std::fill_n(losses, rows.count, 0);
    std::fill_n(f[kZLoss], rows.count, 0);

    const LabelReader labels = labels_;  // Local copies stay in registers.
    const Matrix logits = logits_;
    const double kept = 1 - p_.smoothing, spread = p_.smoothing / static_cast<double>(block.length);
    const bool plain = !has_shares() && p_.z_scale == 0;
    for (int64_t r = 0; r < rows.count; ++r) {
      const int64_t label = labels[rows[r]];
      if (labels.Ignores(label)) continue;
      const double surprise = (tops[r] - logits.Read(rows[r], label)) + log_sums[r];
      losses[r] = WeightedLoss(kept * labels.WeightOf(label, rows[r]), surprise);
      if (plain) continue;
      if (has_shares()) losses[r] += spread * EntropyOf(f, r, log_sums[r]);
      if (p_.z_scale != 0) losses[r] += f[kZLoss][r] = p_.z_scale * f[kLse][r] * f[kLse][r];
    }
    return true;
  }

  void WritePiece(Tile& tile, Fields f) const override {
    tile.Run<LogProbability>(f[kTop], f[kExcess]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(p_.lse, block.rows, f[kLse]);
    if (labels_.is_reduced()) {
      shared[2 * block.number] = SumOf(f[kLoss], block.count);
      shared[2 * block.number + 1] = p_.z_scale != 0 ? SumOf(f[kZLoss], block.count) : 0;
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
  enum { kLoss = kOwnFields, kZLoss, kLse, kLogSum, kFields };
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
    LongSum mass;
    for (int64_t c = 0; p_.smoothing != 0 && c < p_.labels.classes; ++c)
      mass += labels_.WeightOf(c);
    BeginWith(labels_.CheckAndWeigh(), mass.value());
  }

  void BeginWith(double label_weight, double class_weight) override {
    divisor_ = labels_.DivisorOf(label_weight);
    mass_ = class_weight;
  }

  bool Settle(const Block& block, Fields f) const override {
    const double kept = 1 - p_.smoothing, share = p_.smoothing / static_cast<double>(block.length);
    const double reduced_dy = labels_.is_reduced() ? Read(p_.dy, 0) / divisor_ : 0;
    for (int64_t r = 0; r < block.count; ++r) {
      const int64_t row = block.rows[r], label = labels_[row];
      f[kZero][r] = f[kScale][r] = f[kShare][r] = 0;
      if (labels_.Ignores(label)) {
        f[kAtLabel][r] = log_prob_.Read(row, 0);
        continue;
      }
      const int64_t at = labels_.is_reduced() ? 0 : row;
      const double dy = labels_.is_reduced() ? reduced_dy : Read(p_.dy, row),
                   weight = labels_.WeightOf(label, row);
      const double own = dy * kept * weight, spread = dy * share;
      double rest = spread * mass_;
      if (p_.z_scale != 0) {
        rest += (dy + Read(p_.dz_loss, at) / divisor_) * 2 * p_.z_scale * Read(p_.lse, row);
      }
      f[kScale][r] = own + rest;
      f[kShare][r] = -spread;
      const double log_prob = log_prob_.Read(row, label), chance = std::exp(log_prob);
      const double miss = chance > 0.75 ? -std::expm1(log_prob) : 1 - chance;
      f[kAtLabel][r] = rest * chance - own * miss - spread * weight;
    }
    return true;
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (p_.smoothing == 0) return tile.Run<ScaleExp>(f[kZero], f[kScale]);
    tile.Run<SmoothedCrossEntropyGradient>(f[kScale], f[kShare]);
  }

  void MendPiece(const Block& block, Fields f, const TensorView& piece,
                 int64_t first) const override {
    const Matrix dx(&piece);
    const int64_t count = piece.dims[1];
    for (int64_t r = 0; r < block.count; ++r) {
      const int64_t row = block.rows[r], label = labels_[row];
      if (!labels_.Ignores(label)) {
        if (label >= first && label < first + count) dx.Write(row, label - first, f[kAtLabel][r]);
      } else if (std::isnan(f[kAtLabel][r])) {
        // The log-probabilities of a row that is wholly masked are all NaN, and so was its dx.
        for (int64_t c = 0; c < count; ++c) dx.Write(row, c, 0);
      }
    }
  }

  void WriteRows(const Block& block, Fields f) const override {
    if (p_.dx != nullptr) MendPiece(block, f, *p_.dx, 0);
  }

 private:
  enum { kZero, kScale, kShare, kAtLabel, kFields };
  CrossEntropyBackwardProblem p_;
  LabelReader labels_{p_.labels};
  Matrix log_prob_{p_.log_prob};
  double divisor_ = 1;
  double mass_ = 0;  // Of all classes' weights.
};

}  // namespace

std::shared_ptr<Program> ProgramFor(const SoftmaxProblem& p) {
  if (p.log) return std::make_shared<LogSoftmax>(p);
  return std::make_shared<Softmax>(p);
}

std::shared_ptr<Program> ProgramFor(const SoftmaxBackwardProblem& p) {
  return std::make_shared<SoftmaxBackward>(p);
}

std::shared_ptr<Program> ProgramFor(const SoftCrossEntropyProblem& p) {
  return std::make_shared<SoftCrossEntropy>(p);
}

std::shared_ptr<Program> ProgramFor(const CrossEntropyProblem& p) {
  return std::make_shared<CrossEntropy>(p);
}

std::shared_ptr<Program> ProgramFor(const CrossEntropyBackwardProblem& p) {
  return std::make_shared<CrossEntropyBackward>(p);
}

std::shared_ptr<Task> PlanSoftmax(const Call& call, const Settings& settings, Device& /*device*/) {
  if (Lower<SoftmaxProblem>(call).log)
    return PlanProgram<SoftmaxProblem, LogSoftmax>(call, settings);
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
