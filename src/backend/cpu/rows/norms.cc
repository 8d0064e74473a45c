// The norms and their gradients, as programs of the row engine.
#include <cmath>

#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/task.h"
#include "engine/normalization.h"

namespace opsnn::rows {
namespace {

double InverseDeviation(double variance, double eps) { return 1 / std::sqrt(variance + eps); }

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

  void Merge(int64_t rows, Fields into, Fields next, double share, double size) const override {
    const double pairs = size * share * (1 - share);
    for (int64_t r = 0; r < rows; ++r) {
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

  void Settle(const Block& block, Fields f) const override {
    const double per_element = 1 / static_cast<double>(block.length);
    for (int64_t r = 0; r < block.count; ++r) {
      Aim(block, f, r, f[kMean][r], InverseDeviation(f[kSquares][r] * per_element, p_.eps), 0);
    }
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
    summary_fields = fields = 1;
  }

  void WriteForNothing() const override { Fill(p_.rstd, NAN); }

  void Summarise(Tile& tile, Fields f) const override {
    p_.addend != nullptr ? tile.Run<SquaresOfSum>(f[0]) : tile.Run<Squares>(f[0]);
  }

  void Settle(const Block& block, Fields f) const override {
    const double per_element = 1 / static_cast<double>(block.length);
    for (int64_t r = 0; r < block.count; ++r) {
      f[0][r] = InverseDeviation(f[0][r] * per_element, p_.eps);
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    p_.addend != nullptr ? tile.Run<AddScaleAndWeigh>(f[0]) : tile.Run<ScaleAndWeigh>(f[0]);
  }

  void WriteRows(const Block& block, Fields f) const override { Write(p_.rstd, block.rows, f[0]); }

 private:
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

  void Settle(const Block& block, Fields f) const override {
    double* const variance = f[kSquares];
    if (p_.training) {
      for (int64_t r = 0; r < block.count; ++r) variance[r] /= static_cast<double>(block.length);
    } else {
      Read(p_.running_mean, block.rows, f[kMean]);
      Read(p_.running_variance, block.rows, variance);
    }
    Read(p_.weight, block.rows, f[kScale], 1);
    Read(p_.bias, block.rows, f[kOffset], 0);
    for (int64_t r = 0; r < block.count; ++r) {
      const double scale = f[kScale][r] * InverseDeviation(variance[r], p_.eps);
      Aim(block, f, r, f[kMean][r], scale, f[kOffset][r]);
    }
  }

  void WriteRows(const Block& block, Fields f) const override {
    if (!p_.training) return;
    Write(p_.mean, block.rows, f[kMean]);
    Write(p_.variance, block.rows, f[kSquares]);
    const auto count = static_cast<double>(block.length);
    Track(p_.running_mean, block, f[kMean], p_.momentum, f[kScale]);
    Track(p_.running_variance, block, f[kSquares], p_.momentum * count / (count - 1), f[kScale]);
  }

 private:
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

// For GroupNorm a row is one channel of one sample, since each has a weight of its own. The rows of
// a group are settled together.
void AskForGroups(Request& request, int64_t groups) {
  request.axes = AxesFrom(2);
  request.group = request.tensors[kX]->dims[1] / groups;
  request.by_channel = true;
}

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
  void Settle(const Block& block, Fields f) const override {
    Read(p_.weight, block.channels, f[kScale], 1);
    Read(p_.bias, block.channels, f[kOffset], 0);
    const auto length = static_cast<double>(block.length);
    const double per_row = 1 / static_cast<double>(request.group);
    for (int64_t first = 0; first < block.count; first += request.group) {
      const int64_t end = first + request.group;
      double drift = 0, squares = 0;
      for (int64_t r = first; r < end; ++r) drift += f[kMean][r] - f[kMean][first];
      const double mean = f[kMean][first] + drift * per_row;
      for (int64_t r = first; r < end; ++r) {
        squares += f[kSquares][r] + length * (f[kMean][r] - mean) * (f[kMean][r] - mean);
      }
      const double rstd = InverseDeviation(squares * per_row / length, p_.eps);
      for (int64_t r = first; r < end; ++r) {
        Aim(block, f, r, mean, f[kScale][r] * rstd, f[kOffset][r]);
      }
      f[kMean][first] = mean;
      f[kSquares][first] = rstd;
    }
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

// Summarises a row as the sums of dy and of dy (x - mean).
class Gradient : public Program {
 public:
  enum { kSum, kDot, kMean, kRstd, kSlope, kOffset, kChannelWeight, kFields };

  void WritePiece(Tile& tile, Fields f) const override {
    if (request.tensors[kOut] == nullptr) return;
    tile.Run<NormGradient>(f[kMean], f[kRstd], f[kSlope], f[kOffset], f[kChannelWeight]);
  }

 protected:
  template <class Problem>
  Gradient(const Problem& p, uint32_t axes) : dweight_(p.dweight), dbias_(p.dbias) {
    request = {.tensors = {p.x, p.dy, p.dx}, .axes = axes};
    summary_fields = kMean;
    fields = kFields;
  }

  // From the weighted sums over all that shares the row's statistics.
  static void Aim(Fields f, int64_t r, double sum, double dot, double per_element) {
    f[kSlope][r] = -dot * f[kRstd][r] * per_element;
    f[kOffset][r] = -sum * per_element;
  }

  const TensorView *dweight_, *dbias_;

 private:
  void WriteForNothing() const override {
    Fill(dweight_, 0);
    Fill(dbias_, 0);
  }
};

class LayerNormBackward final : public Gradient {
 public:
  explicit LayerNormBackward(const LayerNormBackwardProblem& p)
      : Gradient(p, AxesFrom(p.first_axis)), p_(p) {
    request.tensors[kWeight] = OrOnes(p.weight);
    request.tensors[kWeightGradient] = p.dweight;
    request.tensors[kBiasGradient] = p.dbias;
    if (p.dx == nullptr) summary_fields = 0;
  }

  void Summarise(Tile& tile, Fields f) const override {
    if (p_.dx == nullptr) return;
    Read(p_.mean, tile.block().rows, f[kMean]);
    tile.Run<WeighedSumAndDot>(f[kMean], f[kSum], f[kDot]);
  }

  void Settle(const Block& block, Fields f) const override {
    Read(p_.rstd, block.rows, f[kRstd]);
    if (p_.dx == nullptr) return Read(p_.mean, block.rows, f[kMean]);
    const double per_element = 1 / static_cast<double>(block.length);
    for (int64_t r = 0; r < block.count; ++r) Aim(f, r, f[kSum][r], f[kDot][r], per_element);
  }

  void WritePiece(Tile& tile, Fields f) const override {
    const bool parameters = dweight_ != nullptr || dbias_ != nullptr;
    if (p_.mean == nullptr) {
      tile.Run<RmsNormGradients>(f[kRstd], f[kSlope]);
    } else if (p_.dx != nullptr && parameters) {
      tile.Run<LayerNormGradients>(f[kMean], f[kRstd], f[kSlope], f[kOffset]);
    } else if (p_.dx != nullptr) {
      tile.Run<LayerNormInputGradient>(f[kMean], f[kRstd], f[kSlope], f[kOffset]);
    } else if (parameters) {
      tile.Run<LayerNormParameterGradients>(f[kMean], f[kRstd]);
    }
  }

 private:
  LayerNormBackwardProblem p_;
};

class BatchNormBackward final : public Gradient {
 public:
  explicit BatchNormBackward(const BatchNormBackwardProblem& p) : Gradient(p, ~(1U << 1)), p_(p) {
    if (!p.training && dweight_ == nullptr && dbias_ == nullptr) summary_fields = 0;
  }

  void Summarise(Tile& tile, Fields f) const override {
    if (summary_fields == 0) return;
    Read(p_.mean, tile.block().rows, f[kMean]);
    tile.Run<SumAndDot<kY>>(f[kMean], f[kSum], f[kDot]);
  }

  void Settle(const Block& block, Fields f) const override {
    Read(p_.variance, block.rows, f[kRstd]);
    Read(p_.weight, block.rows, f[kChannelWeight], 1);
    const double per_element = 1 / static_cast<double>(block.length);
    for (int64_t r = 0; r < block.count; ++r) {
      const double rstd = f[kRstd][r] = InverseDeviation(f[kRstd][r], p_.eps);
      const double weight = f[kChannelWeight][r];
      if (p_.training) {
        Aim(f, r, weight * f[kSum][r], weight * f[kDot][r], per_element);
      } else {
        f[kSlope][r] = weight * rstd;
      }
      if (dweight_ != nullptr) f[kDot][r] *= rstd;
    }
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (p_.training) return Gradient::WritePiece(tile, f);
    if (p_.dx != nullptr) tile.Run<Scale<kY>>(f[kSlope]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(dweight_, block.rows, f[kDot]);
    Write(dbias_, block.rows, f[kSum]);
  }

 private:
  BatchNormBackwardProblem p_;
};

// Each sample leaves its part of the parameters' gradients in the shared numbers.
class GroupNormBackward final : public Gradient {
 public:
  explicit GroupNormBackward(const GroupNormBackwardProblem& p) : Gradient(p, 0), p_(p) {
    AskForGroups(request, p.groups);
  }

  int64_t SharedCount(int64_t /*blocks*/) const override {
    return wants_parameters() ? 2 * p_.x->dims[0] * p_.x->dims[1] : 0;
  }

  void Summarise(Tile& tile, Fields f) const override {
    ReadByGroup(p_.mean, tile.block(), f[kMean]);
    tile.Run<SumAndDot<kY>>(f[kMean], f[kSum], f[kDot]);
  }

  void Settle(const Block& block, Fields f) const override {
    ReadByGroup(p_.rstd, block, f[kRstd]);
    Read(p_.weight, block.channels, f[kChannelWeight], 1);
    const double per_element = 1 / static_cast<double>(block.length * request.group);
    for (int64_t first = 0; first < block.count; first += request.group) {
      const int64_t end = first + request.group;
      double sum = 0, dot = 0;
      for (int64_t r = first; r < end; ++r) {
        sum += f[kChannelWeight][r] * f[kSum][r];
        dot += f[kChannelWeight][r] * f[kDot][r];
      }
      for (int64_t r = first; r < end; ++r) Aim(f, r, sum, dot, per_element);
    }
  }

  void WriteRows(const Block& block, Fields f) const override {
    for (int64_t r = 0; wants_parameters() && r < block.count; ++r) {
      shared[2 * block.rows[r]] = f[kDot][r] * f[kRstd][r];
      shared[2 * block.rows[r] + 1] = f[kSum][r];
    }
  }

  void Conclude(int64_t /*blocks*/) const override {
    if (!wants_parameters()) return;
    const int64_t channels = p_.x->dims[1];
    for (int64_t sample = 1; sample < p_.x->dims[0]; ++sample) {
      for (int64_t i = 0; i < 2 * channels; ++i) shared[i] += shared[2 * channels * sample + i];
    }
    for (int64_t c = 0; c < channels; ++c) {
      Write(dweight_, c, shared[2 * c]);
      Write(dbias_, c, shared[2 * c + 1]);
    }
  }

 private:
  bool wants_parameters() const { return dweight_ != nullptr || dbias_ != nullptr; }

  void ReadByGroup(const TensorView* statistic, const Block& block, double* values) const {
    for (int64_t first = 0; first < block.count; first += request.group) {
      std::fill_n(values + first, request.group,
                  Read(statistic, block.rows[first] / request.group));
    }
  }

  GroupNormBackwardProblem p_;
};

}  // namespace

std::shared_ptr<Task> PlanLayerNorm(const Call& call, const Settings& settings,
                                    Device& /*device*/) {
  return PlanProgram<LayerNormProblem, LayerNorm>(call, settings);
}

std::shared_ptr<Task> PlanRmsNorm(const Call& call, const Settings& settings, Device& /*device*/) {
  return PlanProgram<RmsNormProblem, RmsNorm>(call, settings);
}

std::shared_ptr<Task> PlanLayerNormBackward(const Call& call, const Settings& settings,
                                            Device& /*device*/) {
  return PlanProgram<LayerNormBackwardProblem, LayerNormBackward>(call, settings);
}

std::shared_ptr<Task> PlanBatchNorm(const Call& call, const Settings& settings,
                                    Device& /*device*/) {
  return PlanProgram<BatchNormProblem, BatchNorm>(call, settings);
}

std::shared_ptr<Task> PlanBatchNormBackward(const Call& call, const Settings& settings,
                                            Device& /*device*/) {
  return PlanProgram<BatchNormBackwardProblem, BatchNormBackward>(call, settings);
}

std::shared_ptr<Task> PlanGroupNorm(const Call& call, const Settings& settings,
                                    Device& /*device*/) {
  return PlanProgram<GroupNormProblem, GroupNorm>(call, settings);
}

std::shared_ptr<Task> PlanGroupNormBackward(const Call& call, const Settings& settings,
                                            Device& /*device*/) {
  return PlanProgram<GroupNormBackwardProblem, GroupNormBackward>(call, settings);
}

}  // namespace opsnn::rows
