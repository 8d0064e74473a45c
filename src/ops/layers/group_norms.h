// GroupNorm followed by a Swish, as in diffusion models.
#pragma once

#include "ops/layers/activations.h"
#include "ops/normalization/channel_norm.h"

namespace opsnn::ops::layers {

inline constexpr Param kImages = Input("x", "the input, [N, C, ...]");
inline constexpr Param kChannelWeight = Input("weight", "the scale of each channel");
inline constexpr Param kChannelBias = Input("bias", "the shift of each channel");
inline constexpr Param kDataFormat =
    Choice("dataFormat", "the order of the axes", "NCHW").Default(0);
inline constexpr Param kSwishScale =
    Double("swishScale", "the gate's slope").In(kFinite).Default(1);
inline constexpr Param kGroupMean = Output("mean", "the mean of each group, [N, groups]");
inline constexpr Param kGroupRstd = Output("rstd", "1 / sqrt(variance + eps) of each group");

inline int64_t PositionsOf(const TensorView& x) {
  return DenseView(x.dtype, x.shape().subspan(2)).size;
}

// Checks the channels, and returns the shape of the statistics.
Shape GroupStatistics(const auto& a) {
  const Shape channels = norms::ChannelsOf(a);
  a.ExpectShape("weight", channels);
  a.ExpectShape("bias", channels);
  a.ExpectRange("groups", 1);
  const int64_t groups = a.integer("groups");
  if (channels[0] % groups != 0) {
    Refuse("groups: expected a divisor of the ", channels[0], " channels, given ", groups);
  }
  return {a.tensor("x").dims[0], groups};
}

struct ActivatedGroupNorm {
  static void Infer(auto& a) {
    const Shape statistics = GroupStatistics(a);
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
    a.Output("mean", statistics, kFloat32);
    a.Output("rstd", statistics, kFloat32);
  }

  static Value Normalize(const auto& a, const Value& x, const Value& weight, const Value& bias,
                         const Value& out, const Value& mean, const Value& rstd) {
    return Eval<GroupNorm>(x, weight, bias, x.dims[0], x.dims[1], PositionsOf(x),
                           a.scalar("groups"), a.number("eps"), out, mean, rstd);
  }
};

struct GroupNormSilu : ActivatedGroupNorm {
  static constexpr auto kParams = Params(kImages, norms::kWeight, norms::kBias, norms::kGroups,
                                         norms::kEps, norms::kOutput, kGroupMean, kGroupRstd);
  static constexpr Definition kDefinition = {.name = "GroupNormSilu",
                                             .summary = "GroupNorm, then Silu.",
                                             .formula = "out = silu(GroupNorm(x, weight, bias))",
                                             .dtypes = kLayerFloats};

  static void Compose(const auto& a, Value x, Value weight, Value bias, Value& out, Value& mean,
                      Value& rstd) {
    Swish(Normalize(a, x, weight, bias, RoomIn(out), mean, rstd), 1, out);
  }
};

struct GroupNormSwish : ActivatedGroupNorm {
  static constexpr auto kParams =
      Params(kImages, kChannelWeight, kChannelBias, norms::kGroups, kDataFormat, norms::kEps,
             Bool("activateSwish", "whether to apply the gate").Default(1), kSwishScale,
             norms::kOutput, kGroupMean, kGroupRstd);
  static constexpr Definition kDefinition = {
      .name = "GroupNormSwish",
      .summary = "GroupNorm, then Swish.",
      .formula =
          "y   = GroupNorm(x, weight, bias)\n"
          "out = activateSwish ? y * sigmoid(swishScale * y) : y",
      .dtypes = kLayerFloats};

  static void Compose(const auto& a, Value x, Value weight, Value bias, Value& out, Value& mean,
                      Value& rstd) {
    const bool gated = a.on("activateSwish");
    const Value wide = gated ? RoomIn(out) : out;
    Normalize(a, x, weight, bias, wide, mean, rstd);
    if (gated) Swish(wide, a.number("swishScale"), out);
  }
};

struct GroupNormSwishGrad {
  static constexpr auto kParams = Params(
      kDy, Input("mean", "as GroupNormSwish wrote it"), Input("rstd", "as GroupNormSwish wrote it"),
      kImages, kChannelWeight, kChannelBias, norms::kGroups, kDataFormat, kSwishScale,
      Bool("needsDweight", "whether to compute dweight").Default(1),
      Bool("needsDbias", "whether to compute dbias").Default(1), kDx,
      Output("dweight", "the gradient of the weight").UsedIf("needsDweight"),
      Output("dbias", "the gradient of the bias").UsedIf("needsDbias"));
  static constexpr Definition kDefinition = {
      .name = "GroupNormSwishGrad",
      .summary = "The gradients of GroupNormSwish.",
      .formula =
          "y = (x - mean) * rstd * weight + bias\n"
          "dx, dweight, dbias = GroupNormBackward(dy * silu'(swishScale * y), x, ...)",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    const Shape statistics = GroupStatistics(a);
    const TensorView& x = a.tensor("x");
    a.ExpectShape("dy", x.shape());
    a.ExpectShape("mean", statistics);
    a.ExpectShape("rstd", statistics);
    a.Output("dx", x.shape(), x.dtype);
    a.Output("dweight", {x.dims[1]}, kFloat32);
    a.Output("dbias", {x.dims[1]}, kFloat32);
  }

  static void Compose(const auto& a, Value dy, Value mean, Value rstd, Value x, Value weight,
                      Value bias, Value& dx, Value& dweight, Value& dbias) {
    const int64_t groups = a.integer("groups"), members = x.dims[1] / groups;
    if (x.size > 0) {
      const Shape grouped = {x.dims[0], groups, members, PositionsOf(x)};
      const Shape of_group = {x.dims[0], groups, 1, 1}, of_channel = {groups, members, 1};
      const Value factor = Reshaping(rstd, of_group) * Reshaping(weight, of_channel);
      const Value y = (Reshaping(x, grouped) - Reshaping(mean, of_group)) * factor +
                      Reshaping(bias, of_channel);
      dy = Eval<elementwise::SiluBackward>(Reshaping(dy, grouped), y * a.number("swishScale"));
      dy = Reshaping(dy, x.shape());
    }
    Eval<GroupNormBackward>(dy, x, mean, rstd, weight, x.dims[0], x.dims[1], PositionsOf(x), groups,
                            Shape{1, a.on("needsDweight"), a.on("needsDbias")}, dx, dweight, dbias);
  }
};

}  // namespace opsnn::ops::layers
