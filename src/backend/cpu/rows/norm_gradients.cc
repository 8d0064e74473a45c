// The gradients of the norms, as programs of the row engine.
#include <cmath>
#include <numeric>

#include "backend/cpu/rows/deviation.h"
#include "backend/cpu/rows/kernels.h"
#include "backend/cpu/rows/programs.h"
#include "backend/cpu/rows/task.h"
#include "engine/normalization.h"

namespace opsnn::rows {
namespace {

// Summarises a row as the sums of dy and of dy (x - mean).
class Gradient : public Program {
 public:
  enum { kSum, kDot, kMean, kRstd, kSlope, kOffset, kChannelWeight, kFields };
  // In a second pass, the sums of x - mean and of its square. Aim comes after their last use.
  enum { kDrift = kSlope, kSquares = kOffset };

  void Merge(const Block& block, Fields into, Fields next, double share,
             double size) const override {
    Program::Merge(block, into, next, share, size);
    for (int64_t r = 0; block.scales != nullptr && r < block.count; ++r) {
      for (const int field : {kDrift, kSquares}) into[field][r] += next[field][r];
    }
  }

  double ScaleFor(const Block& block, Fields f, int64_t r) const override {
    if (Checked(RangeCheck(block), f, r).passed()) return 0;
    const double rstd = f[kRstd][r];
    if (block.in_double && rstd > 0 && std::isfinite(rstd)) return std::ldexp(1, std::ilogb(rstd));
    return WideScale(block, rstd, f[kMean][r]);
  }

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

  // From the weighted sums over all that shares the row's statistics. The dot is of dy and the
  // normalised x.
  static void Aim(Fields f, int64_t r, double sum, double dot, double per_element) {
    f[kSlope][r] = -dot * per_element;
    f[kOffset][r] = -sum * per_element;
  }

  static void SummariseAgain(Tile& tile, Fields f) {
    const Block& block = tile.block();
    if (block.scales == nullptr) return;
    double* const centre = f[kChannelWeight];  // Not yet in use.
    for (int64_t r = 0; r < block.count; ++r) centre[r] = f[kMean][r] * block.ScaleOf(r);
    tile.Run<SumAndSquares>(centre, f[kDrift], f[kSquares]);
  }

  // Gives the wide rows' means back what they lost when they were saved. A mean that is further off
  // than that is the caller's own, such as one over several devices, and stays.
  void RestoreMeans(const TensorView* saved, const Block& block, Fields f) const {
    if (block.scales == nullptr || block.in_double || saved == nullptr) return;
    const double spacing = saved->dtype == kBfloat16  ? 0x1p-7
                           : saved->dtype == kFloat16 ? 0x1p-10
                                                      : 0x1p-23;
    for (int64_t first = 0; first < block.count; first += request.group) {
      const int64_t end = first + request.group;
      const double lost = std::accumulate(f[kDrift] + first, f[kDrift] + end, 0.0) /
                          static_cast<double>(block.length * request.group);
      if (!block.IsWide(first) || !(std::abs(lost) <= spacing * std::abs(f[kMean][first])))
        continue;
      for (int64_t r = first; r < end; ++r) {
        f[kMean][r] += lost;
        f[kDot][r] -= lost * f[kSum][r];
      }
    }
  }

  // Turns each dot into that of dy and the normalised x.
  static void NormalizeDots(const Block& block, Fields f) {
    if (block.scales == nullptr) {
      for (int64_t r = 0; r < block.count; ++r) f[kDot][r] *= f[kRstd][r];
    } else {
      for (int64_t r = 0; r < block.count; ++r) f[kDot][r] *= f[kRstd][r] / block.ScaleOf(r);
    }
  }

  // A sum that overflowed shows in the slope or the offset, in every row that shares it.
  static RangeCheck Checked(RangeCheck range, Fields f, int64_t r) {
    return range.AddRstd(f[kRstd][r])
        .AddSum(f[kSlope][r] + f[kOffset][r])
        .AddSavedMean(f[kMean][r], f[kRstd][r]);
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
  }

  void Summarise(Tile& tile, Fields f) const override {
    const Block& block = tile.block();
    Read(p_.mean, block.rows, f[kMean]);
    if (p_.dx != nullptr) {
      tile.Run<WeighedSumAndDot>(f[kMean], f[kSum], f[kDot]);
    } else {
      for (const int field : {kSum, kDot}) std::fill_n(f[field], block.count, 0);
    }
    if (p_.mean != nullptr) SummariseAgain(tile, f);
  }

  bool Settle(const Block& block, Fields f) const override {
    Read(p_.rstd, block.rows, f[kRstd]);
    RestoreMeans(p_.mean, block, f);
    NormalizeDots(block, f);
    const double per_element = 1 / static_cast<double>(block.length);
    RangeCheck range(block);
    for (int64_t r = 0; r < block.count; ++r) {
      Aim(f, r, f[kSum][r], f[kDot][r], per_element);
      range = Checked(range, f, r);
    }
    return range.passed();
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
    fields = kAllFields;
  }

  // A saved variance may have left the range of its dtype where rstd would not have, so a second
  // pass sums the squares again.
  void Summarise(Tile& tile, Fields f) const override {
    if (summary_fields == 0) return;
    Read(p_.mean, tile.block().rows, f[kMean]);
    tile.Run<SumAndDot<kY>>(f[kMean], f[kSum], f[kDot]);
    SummariseAgain(tile, f);
  }

  bool Settle(const Block& block, Fields f) const override {
    const double per_element = 1 / static_cast<double>(block.length);
    Read(p_.variance, block.rows, f[kRstd]);
    Read(p_.weight, block.rows, f[kChannelWeight], 1);
    for (int64_t r = 0; !p_.saved_rstd && r < block.count; ++r) {
      f[kRstd][r] = InverseDeviation(f[kRstd][r], p_.eps);
    }
    for (int64_t r = 0; p_.training && block.scales != nullptr && r < block.count; ++r) {
      if (IsInRange(block, f[kRstd][r])) continue;
      const double drift = f[kDrift][r] * per_element;
      const double variance = std::max(f[kSquares][r] * per_element - drift * drift, 0.0);
      f[kRstd][r] = InverseDeviation(variance, p_.eps, block.ScaleOf(r));
    }
    if (!p_.training) {
      for (int64_t r = 0; r < block.count; ++r) f[kGain][r] = f[kChannelWeight][r] * f[kRstd][r];
    }
    if (summary_fields == 0) return true;
    if (p_.training) RestoreMeans(p_.mean, block, f);
    NormalizeDots(block, f);
    RangeCheck range(block);
    for (int64_t r = 0; r < block.count; ++r) {
      const double weight = f[kChannelWeight][r];
      Aim(f, r, weight * f[kSum][r], weight * f[kDot][r], per_element);
      if (!p_.training) f[kMean][r] = 0;  // A running mean is exact, and has served.
      range = Checked(range, f, r);
    }
    return range.passed();
  }

  // A narrower variance leaves its range long before double does.
  double ScaleFor(const Block& block, Fields f, int64_t r) const override {
    const double scale = Gradient::ScaleFor(block, f, r);
    return scale != 0 && p_.variance->dtype != kFloat64 ? 1 : scale;
  }

  void WritePiece(Tile& tile, Fields f) const override {
    if (p_.training) return Gradient::WritePiece(tile, f);
    if (p_.dx != nullptr) tile.Run<Scale<kY>>(f[kGain]);
  }

  void WriteRows(const Block& block, Fields f) const override {
    Write(dweight_, block.rows, f[kDot]);
    Write(dbias_, block.rows, f[kSum]);
  }

 private:
  enum { kGain = kFields, kAllFields };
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
    SummariseAgain(tile, f);
  }

  bool Settle(const Block& block, Fields f) const override {
    RangeCheck range(block);
    ReadByGroup(p_.rstd, block, f[kRstd]);
    RestoreMeans(p_.mean, block, f);
    NormalizeDots(block, f);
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
      range = Checked(range, f, first);
    }
    return range.passed();
  }

  void WriteRows(const Block& block, Fields f) const override {
    for (int64_t r = 0; wants_parameters() && r < block.count; ++r) {
      shared[2 * block.rows[r]] = f[kDot][r];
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

std::shared_ptr<Program> ProgramFor(const LayerNormBackwardProblem& p) {
  return std::make_shared<LayerNormBackward>(p);
}

std::shared_ptr<Program> ProgramFor(const BatchNormBackwardProblem& p) {
  return std::make_shared<BatchNormBackward>(p);
}

std::shared_ptr<Program> ProgramFor(const GroupNormBackwardProblem& p) {
  return std::make_shared<GroupNormBackward>(p);
}

std::shared_ptr<Task> PlanLayerNormBackward(const Call& call, const Settings& settings,
                                            Device& /*device*/) {
  return PlanProgram<LayerNormBackwardProblem, LayerNormBackward>(call, settings);
}

std::shared_ptr<Task> PlanBatchNormBackward(const Call& call, const Settings& settings,
                                            Device& /*device*/) {
  return PlanProgram<BatchNormBackwardProblem, BatchNormBackward>(call, settings);
}

std::shared_ptr<Task> PlanGroupNormBackward(const Call& call, const Settings& settings,
                                            Device& /*device*/) {
  return PlanProgram<GroupNormBackwardProblem, GroupNormBackward>(call, settings);
}

}  // namespace opsnn::rows
