// The norms, as programs of the row engine.
#include <cmath>

#include "backend/cpu/rows/deviation.h"
#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/programs.h"
#include "backend/cpu/rows/task.h"
#include "engine/batch_statistics.h"
#include "engine/normalization.h"

namespace opsnn::rows {
namespace {

// Summarises a row as its mean and the sum of squared distances from that.
class Moments : public Program {
 public:
  enum { kMean, kSquares, kCentre, kScale, kOffset, kOwnFields };

  // Sums about zero lose the variance of a row that lies far from it. The first try shows which
  // rows those are, and they are summed again about their means.
  void Summarise(Tile& tile, Fields f) const override {
    const int64_t rows = tile.block().count;
    const double per_element = 1 / static_cast<double>(tile.piece_size());
    double *const mean = f[kMean], *const squares = f[kSquares], *const shift = f[kCentre];
    std::fill_n(shift, rows, 0);
    tile.Run<SumAndSquares>(shift, mean, squares);
    bool any_far = false;
    for (int64_t r = 0; r < rows; ++r) {
      const double rough = mean[r] * per_element;
      if (rough * mean[r] <= kMostCancelled * squares[r] && squares[r] < kInfinity) continue;
      shift[r] = tile.block().Rounded(rough);
      any_far = true;
    }
    if (any_far) tile.Run<SumAndSquares>(shift, mean, squares);
    for (int64_t r = 0; r < rows; ++r) {
      const double distance = mean[r] * per_element;
      squares[r] = std::max(squares[r] - distance * mean[r], 0.0);
      mean[r] = shift[r] + distance;
    }
  }

  void Merge(const Block& block, Fields into, Fields next, double share,
             double size) const override {
    const double pairs = size * share * (1 - share);
    for (int64_t r = 0; r < block.count; ++r) {
      const double gap = next[kMean][r] - into[kMean][r];
      into[kMean][r] += gap * share;
      into[kSquares][r] += next[kSquares][r] + gap * gap * pairs;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    tile.Run<Normalize>(f[kCentre], f[kScale], f[kOffset]);
  }

 protected:
  Moments(const TensorView* x, const TensorView* out, uint32_t axes) {
    request = {.tensors = {x, nullptr, out}, .axes = axes};
    summary_fields = kCentre;
    fields = kOwnFields;
  }

  // Row r is to be (x - mean) * scale + bias. The mean goes to the loop in two parts.
  static void Aim(const Block& block, Fields f, int64_t r, double mean, double scale, double bias) {
    const double centre = f[kCentre][r] = block.Rounded(mean);
    f[kScale][r] = scale;
    f[kOffset][r] = bias - (mean - centre) * scale;
  }

 private:
  // The part of the squares that the mean may account for. The rest then has twice their error.
  static constexpr double kMostCancelled = 0.5;
};

class LayerNorm final : public Moments {
 public:
  explicit LayerNorm(const LayerNormProblem& p)
      : Moments(p.x, p.out, AxesFrom(p.first_axis)), p_(p) {
    if (p.weight == nullptr && p.bias == nullptr) return;
    request.tensors[kWeight] = OrOnes(p.weight);
    request.tensors[kBias] = OrZeros(p.bias);
  }

  void WriteForNothing() const override {
    Fill(p_.mean, 0);
    Fill(p_.rstd, NAN);
  }

  bool Settle(const Block& block, Fields f) const override {
    const double per_element = 1 / static_cast<double>(block.length);
    RangeCheck range(block);
    for (int64_t r = 0; r < block.count; ++r) {
      const double rstd = InverseDeviation(f[kSquares][r] * per_element, p_.eps);
      range.AddRstd(rstd);
      Aim(block, f, r, f[kMean][r], rstd, 0);
    }
    for (int64_t r = 0; block.scales != nullptr && r < block.count; ++r) {
      const double scale = block.ScaleOf(r), mean = f[kMean][r] /= scale;
      Aim(block, f, r, mean, InverseDeviation(f[kSquares][r] * per_element, p_.eps, scale), 0);
    }
    return range.passed();
  }

  double ScaleFor(const Block& block, Fields f, int64_t r) const override {
    return ScaleIfOutOfRange(block, f[kScale][r], f[kMean][r]);
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (request.tensors[kWeight] == nullptr) return Moments::WritePiece(tile, f);
    tile.Run<NormalizeAndWeigh>(f[kCentre], f[kScale], f[kOffset]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(p_.mean, block.rows, f[kMean]);
    Write(p_.rstd, block.rows, f[kScale]);
  }

 private:
  LayerNormProblem p_;
};

class RmsNorm final : public Program {
 public:
  explicit RmsNorm(const RmsNormProblem& p) : p_(p) {
    request = {.tensors = {p.x, p.addend, p.out, p.sum, p.weight}, .axes = AxesFrom(p.first_axis)};
    summary_fields = kRstd;
    fields = kFields;
  }

  void WriteForNothing() const override { Fill(p_.rstd, NAN); }

  void Summarise(Tile& tile, Fields f) const override {
    p_.addend != nullptr ? tile.Run<SquaresOfSum>(f[kSquares]) : tile.Run<Squares>(f[kSquares]);
  }

  bool Settle(const Block& block, Fields f) const override {
    const double per_element = 1 / static_cast<double>(block.length);
    RangeCheck range(block);
    for (int64_t r = 0; r < block.count; ++r) {
      range.AddRstd(f[kRstd][r] = InverseDeviation(f[kSquares][r] * per_element, p_.eps));
    }
    for (int64_t r = 0; block.scales != nullptr && r < block.count; ++r) {
      f[kRstd][r] = InverseDeviation(f[kSquares][r] * per_element, p_.eps, block.ScaleOf(r));
    }
    return range.passed();
  }

  double ScaleFor(const Block& block, Fields f, int64_t r) const override {
    return ScaleIfOutOfRange(block, f[kRstd][r], 0);
  }

  void WritePiece(Tile& tile, Fields f) const override {
    p_.addend != nullptr ? tile.Run<AddScaleAndWeigh>(f[kRstd]) : tile.Run<ScaleAndWeigh>(f[kRstd]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(p_.rstd, block.rows, f[kRstd]);
  }

 private:
  enum { kSquares, kRstd, kFields };
  RmsNormProblem p_;
};

// A row is a channel.
class BatchNorm final : public Moments {
 public:
  explicit BatchNorm(const BatchNormProblem& p) : Moments(p.x, p.out, ~(1U << 1)), p_(p) {
    if (!p.training) summary_fields = 0;
  }

  void WriteForNothing() const override {
    Fill(p_.mean, 0);
    Fill(p_.variance, NAN);
  }

  void Summarise(Tile& tile, Fields f) const override {
    if (p_.training) Moments::Summarise(tile, f);
  }

  bool Settle(const Block& block, Fields f) const override {
    double* const variance = f[kSquares];
    if (p_.training) {
      for (int64_t r = 0; r < block.count; ++r) variance[r] /= static_cast<double>(block.length);
    } else {
      Read(p_.running_mean, block.rows, f[kMean]);
      Read(p_.running_variance, block.rows, variance);
    }
    Read(p_.weight, block.rows, f[kScale], 1);
    Read(p_.bias, block.rows, f[kOffset], 0);
    if (!p_.training) {
      double farthest = 0;
      for (int64_t r = 0; r < block.count; ++r) {
        farthest = std::max(farthest, std::abs(f[kMean][r]));
        Aim(block, f, r, f[kMean][r], f[kScale][r] * InverseDeviation(variance[r], p_.eps),
            f[kOffset][r]);
      }
      return farthest < LeastFarMean(block);
    }
    RangeCheck range(block);
    for (int64_t r = 0; r < block.count; ++r) {
      const double scale = block.ScaleOf(r), rstd = InverseDeviation(variance[r], p_.eps, scale);
      range.AddRstd(rstd);
      if (scale != 1) {
        f[kMean][r] /= scale;
        variance[r] = variance[r] / scale / scale;
      }
      Aim(block, f, r, f[kMean][r], f[kScale][r] * rstd, f[kOffset][r]);
    }
    return range.passed();
  }

  double ScaleFor(const Block& block, Fields f, int64_t r) const override {
    if (!p_.training) return std::abs(f[kMean][r]) >= LeastFarMean(block) ? 1 : 0;
    return ScaleIfOutOfRange(block, InverseDeviation(f[kSquares][r], p_.eps), f[kMean][r]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    if (!p_.training) return;
    Write(p_.mean, block.rows, f[kMean]);
    for (int64_t r = 0; p_.saves_rstd && r < block.count; ++r) {
      f[kScale][r] = InverseDeviation(f[kSquares][r], p_.eps);
    }
    Write(p_.variance, block.rows, f[p_.saves_rstd ? kScale : kSquares]);
    const auto count = static_cast<double>(block.length);
    Track(p_.running_mean, block, f[kMean], p_.momentum, f[kScale]);
    Track(p_.running_variance, block, f[kSquares], p_.momentum * count / (count - 1), f[kScale]);
  }

 private:
  // From here on x - mean may overflow. A smaller mean is lost in the rounding of the largest x.
  static double LeastFarMean(const Block& block) { return block.in_double ? 0x1p969 : 0x1p102; }

  void Track(const TensorView* running, const Block& block, const double* samples, double take,
             double* room) const {
    Read(running, block.rows, room);
    for (int64_t r = 0; r < block.count; ++r) {
      room[r] = (1 - p_.momentum) * room[r] + take * samples[r];
    }
    Write(running, block.rows, room);
  }

  BatchNormProblem p_;
};

class BatchStatistics final : public Moments {
 public:
  explicit BatchStatistics(const BatchStatisticsProblem& p)
      : Moments(p.x, nullptr, ~(1U << 1)), p_(p) {}

  void WriteForNothing() const override {
    Fill(p_.mean, 0);
    Fill(p_.rstd, NAN);
  }

  bool Settle(const Block& block, Fields f) const override {
    RangeCheck range(block);
    for (int64_t r = 0; r < block.count; ++r) {
      const double variance = f[kSquares][r] / static_cast<double>(block.length);
      range.AddRstd(f[kScale][r] = InverseDeviation(variance, p_.eps, block.ScaleOf(r)));
      f[kMean][r] /= block.ScaleOf(r);
    }
    return range.passed();
  }

  double ScaleFor(const Block& block, Fields f, int64_t r) const override {
    return ScaleIfOutOfRange(block, f[kScale][r], f[kMean][r]);
  }

  void WritePiece(Tile& /*tile*/, Fields /*f*/) const override {}

  void WriteRows(const Block& block, Fields f) const override {
    for (int64_t r = 0; r < block.count; ++r) {
      if (f[kSquares][r] == 0 && p_.eps == 0) f[kScale][r] = 0;
    }
    Write(p_.mean, block.rows, f[kMean]);
    Write(p_.rstd, block.rows, f[kScale]);
  }

 private:
  BatchStatisticsProblem p_;
};

class GroupNorm final : public Moments {
 public:
  explicit GroupNorm(const GroupNormProblem& p) : Moments(p.x, p.out, 0), p_(p) {
    AskForGroups(request, p.groups);
  }

  void WriteForNothing() const override {
    Fill(p_.mean, 0);
    Fill(p_.rstd, NAN);
  }

  // Leaves a group's statistics with its first row.
  bool Settle(const Block& block, Fields f) const override {
    RangeCheck range(block);
    Read(p_.weight, block.channels, f[kScale], 1);
    Read(p_.bias, block.channels, f[kOffset], 0);
    const auto length = static_cast<double>(block.length);
    const double per_row = 1 / static_cast<double>(request.group);
    for (int64_t first = 0; first < block.count; first += request.group) {
      const int64_t end = first + request.group;
      double drift = 0, squares = 0;
      for (int64_t r = first; r < end; ++r) drift += f[kMean][r] - f[kMean][first];
      double mean = f[kMean][first] + drift * per_row;
      for (int64_t r = first; r < end; ++r) {
        squares += f[kSquares][r] + length * (f[kMean][r] - mean) * (f[kMean][r] - mean);
      }
      const double scale = block.ScaleOf(first);
      const double rstd = InverseDeviation(squares * per_row / length, p_.eps, scale);
      range.AddRstd(rstd);
      if (scale != 1) mean /= scale;
      for (int64_t r = first; r < end; ++r) {
        Aim(block, f, r, mean, f[kScale][r] * rstd, f[kOffset][r]);
      }
      f[kMean][first] = mean;
      f[kSquares][first] = rstd;
    }
    return range.passed();
  }

  double ScaleFor(const Block& block, Fields f, int64_t r) const override {
    const int64_t first = r - r % request.group;
    return ScaleIfOutOfRange(block, f[kSquares][first], f[kMean][first]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    for (int64_t first = 0; first < block.count; first += request.group) {
      Write(p_.mean, block.rows[first] / request.group, f[kMean][first]);
      Write(p_.rstd, block.rows[first] / request.group, f[kSquares][first]);
    }
  }

 private:
  GroupNormProblem p_;
};

}  // namespace

std::shared_ptr<Program> ProgramFor(const LayerNormProblem& p) {
  return std::make_shared<LayerNorm>(p);
}

std::shared_ptr<Program> ProgramFor(const RmsNormProblem& p) {
  return std::make_shared<RmsNorm>(p);
}

std::shared_ptr<Program> ProgramFor(const BatchNormProblem& p) {
  return std::make_shared<BatchNorm>(p);
}

std::shared_ptr<Program> ProgramFor(const BatchStatisticsProblem& p) {
  return std::make_shared<BatchStatistics>(p);
}

std::shared_ptr<Program> ProgramFor(const GroupNormProblem& p) {
  return std::make_shared<GroupNorm>(p);
}

std::shared_ptr<Task> PlanLayerNorm(const Call& call, const Settings& settings,
                                    Device& /*device*/) {
  return PlanProgram<LayerNormProblem, LayerNorm>(call, settings);
}

std::shared_ptr<Task> PlanRmsNorm(const Call& call, const Settings& settings, Device& /*device*/) {
  return PlanProgram<RmsNormProblem, RmsNorm>(call, settings);
}

std::shared_ptr<Task> PlanBatchNorm(const Call& call, const Settings& settings,
                                    Device& /*device*/) {
  return PlanProgram<BatchNormProblem, BatchNorm>(call, settings);
}

std::shared_ptr<Task> PlanBatchStatistics(const Call& call, const Settings& settings,
                                          Device& /*device*/) {
  return PlanProgram<BatchStatisticsProblem, BatchStatistics>(call, settings);
}

std::shared_ptr<Task> PlanGroupNorm(const Call& call, const Settings& settings,
                                    Device& /*device*/) {
  return PlanProgram<GroupNormProblem, GroupNorm>(call, settings);
}

}  // namespace opsnn::rows
