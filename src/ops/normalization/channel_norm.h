// The norms with a weight for each channel: BatchNorm, GroupNorm and their gradients.
#pragma once

#include "ops/normalization/norms.h"

namespace opsnn::ops {
namespace norms {

inline constexpr Param kTraining = Bool("training", "whether the batch's own statistics are used");
inline constexpr Param kSamples = Int("N", "the size of axis 0");
inline constexpr Param kChannels = Int("C", "the size of axis 1");
inline constexpr Param kPositions = Int("HxW", "the product of the other sizes");
inline constexpr Param kGroups = Int("groups", "how many groups the channels fall into");

Shape ChannelsOf(const auto& a) {
  a.ExpectRank("x", 2);
  return {a.tensor("x").dims[1]};
}

void CheckRunningStatistics(const auto& a, const Shape& channels) {
  a.ExpectShape("runningMean", channels);
  a.ExpectShape("runningVar", channels);
  if (a.on("training") || (a.on("runningMean") && a.on("runningVar"))) return;
  Fail(Fault::kNullPointer, a.on("runningMean") ? "runningVar" : "runningMean",
       ": expected a tensor, since training is off, given null");
}

// Returns the shape of the statistics.
Shape CheckGroups(const auto& a) {
  const TensorView& x = a.tensor("x");
  const int64_t positions = DenseView(x.dtype, x.shape().subspan(2)).size;
  a.ExpectRange("N", x.dims[0], x.dims[0]);
  a.ExpectRange("C", x.dims[1], x.dims[1]);
  a.ExpectRange("HxW", positions, positions);
  a.ExpectRange("groups", 1);
  const int64_t groups = a.integer("groups");
  if (x.dims[1] % groups != 0) {
    Refuse("groups: expected a divisor of the ", x.dims[1], " channels, given ", groups);
  }
  return {x.dims[0], groups};
}

}  // namespace norms

struct BatchNorm {
  static constexpr auto kParams = Params(
      norms::kInput, norms::kWeight, norms::kBias,
      InPlace("runningMean", "the moving average of the mean").Optional().WrittenIf("training"),
      InPlace("runningVar", "that of the unbiased variance").Optional().WrittenIf("training"),
      norms::kTraining,
      Double("momentum", "the batch's share of the moving averages").In(kFinite).Default(0.1),
      norms::kEps, norms::kOutput, Output("saveMean", "the batch's mean").UsedIf("training"),
      Output("saveVar", "the batch's biased variance").UsedIf("training"));

  static constexpr Definition kDefinition = {
      .name = "BatchNorm",
      .summary = "Normalises each channel (axis 1) over the whole batch.",
      .formula =
          "out = (x - mean) / sqrt(var + eps) * weight + bias\n"
          "runningMean = (1 - momentum) * runningMean + momentum * mean\n"
          "runningVar  = (1 - momentum) * runningVar + momentum * var * n / (n - 1)",
      .notes =
          "saveVar is a variance, where PyTorch saves an inverse deviation. So do the C "
          "functions of this operator and of its gradient, if torch_npu is loaded. Without "
          "training, mean "
          "and var are the running statistics, which must then be given and are not changed, and "
          "the last two outputs are ignored. An empty batch leaves the running statistics as they "
          "are. Channels-last tensors are given by their strides."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const Shape channels = norms::ChannelsOf(a);
    a.ExpectShape("weight", channels);
    a.ExpectShape("bias", channels);
    norms::CheckRunningStatistics(a, channels);
    if (a.on("training") && a.on("runningVar") && x.size > 0 && x.size == channels[0]) {
      Refuse("x: expected more than 1 value per channel to update runningVar, given shape ",
             x.shape());
    }
    a.Output("out", x.shape(), x.dtype);
    a.Output("saveMean", channels, AtLeastFloat32(x.dtype));
    a.Output("saveVar", channels, AtLeastFloat32(x.dtype));
  }

  static BatchNormProblem Lower(const auto& a) {
    return {.x = &a.tensor("x"),
            .weight = a.optional("weight"),
            .bias = a.optional("bias"),
            .running_mean = a.optional("runningMean"),
            .running_variance = a.optional("runningVar"),
            .out = &a.tensor("out"),
            .mean = a.optional("saveMean"),
            .variance = a.optional("saveVar"),
            .training = a.on("training"),
            .momentum = a.number("momentum"),
            .eps = a.number("eps")};
  }
};

struct BatchNormBackward {
  static constexpr auto kParams = Params(
      norms::kDy, norms::kInput, norms::kWeight,
      Input("runningMean", "the mean, without training").Optional(),
      Input("runningVar", "the variance, without training").Optional(),
      Input("saveMean", "as BatchNorm wrote it").UsedIf("training"),
      Input("saveVar", "as BatchNorm wrote it: a variance").UsedIf("training"), norms::kTraining,
      norms::kEps, norms::kMask, norms::kDx, norms::kDweight, norms::kDbias);

  static constexpr Definition kDefinition = {
      .name = "BatchNormBackward",
      .summary = "The gradients of BatchNorm.",
      .formula =
          "rstd = 1 / sqrt(var + eps),  n = (x - mean) * rstd\n"
          "dx      = rstd * weight * (dy - mean(dy) - n * mean(dy * n))\n"
          "dweight = sum(dy * n)\n"
          "dbias   = sum(dy)",
      .notes =
          "Without training the statistics are constants, and dx = rstd * weight * dy. An output "
          "whose flag is false is ignored, and may be null or any tensor. dweight and dbias are "
          "inferred as at least float32. A saveVar that overflowed its dtype, or underflowed "
          "beside "
          "a tiny eps, is computed again from x."};

  static void Infer(auto& a) {
    const Shape channels = norms::ChannelsOf(a);
    norms::CheckRunningStatistics(a, channels);
    a.ExpectShape("saveMean", channels);
    a.ExpectShape("saveVar", channels);
    norms::InferGradients(a, channels);
  }

  static BatchNormBackwardProblem Lower(const auto& a) {
    const bool training = a.on("training");
    return {.dy = &a.tensor("dy"),
            .x = &a.tensor("x"),
            .weight = a.optional("weight"),
            .mean = training ? &a.tensor("saveMean") : &a.tensor("runningMean"),
            .variance = training ? &a.tensor("saveVar") : &a.tensor("runningVar"),
            .dx = a.optional("dx"),
            .dweight = a.optional("dweight"),
            .dbias = a.optional("dbias"),
            .training = training,
            .eps = a.number("eps")};
  }
};

struct GroupNorm {
  static constexpr auto kParams =
      Params(norms::kInput, norms::kWeight, norms::kBias, norms::kSamples, norms::kChannels,
             norms::kPositions, norms::kGroups.LowerHalf(), norms::kAnyEps, norms::kOutput,
             Output("mean", "the mean of each group of each sample").MayOverlap(),
             Output("rstd", "1 / sqrt(variance + eps) of each").MayOverlap());

  static constexpr Definition kDefinition = {
      .name = "GroupNorm",
      .aten = "native_group_norm",
      .summary = "Normalises each group of channels (axis 1) of each sample.",
      .formula = "rstd = 1 / sqrt(var(x) + eps)\nout  = (x - mean(x)) * rstd * weight + bias",
      .notes =
          "The weight and the bias have an element for each channel. The statistics are inferred "
          "as [N, groups] in at least float32, and may have any shape with as many elements. They "
          "may overlap each other, which spoils them and not out."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const Shape channels = norms::ChannelsOf(a), statistics = norms::CheckGroups(a);
    a.ExpectShape("weight", channels);
    a.ExpectShape("bias", channels);
    a.Output("out", x.shape(), x.dtype);
    a.OutputOfAnyShape("mean", statistics, AtLeastFloat32(x.dtype));
    a.OutputOfAnyShape("rstd", statistics, AtLeastFloat32(x.dtype));
  }

  static GroupNormProblem Lower(const auto& a) {
    return {.x = &a.tensor("x"),
            .weight = a.optional("weight"),
            .bias = a.optional("bias"),
            .out = &a.tensor("out"),
            .mean = &a.tensor("mean"),
            .rstd = &a.tensor("rstd"),
            .groups = a.integer("groups"),
            .eps = a.number("eps")};
  }
};

struct GroupNormBackward {
  static constexpr auto kParams = Params(
      norms::kDy, norms::kInput, Input("mean", "as GroupNorm wrote it"),
      Input("rstd", "as GroupNorm wrote it"), norms::kWeight, norms::kSamples, norms::kChannels,
      norms::kPositions, norms::kGroups, norms::kMask, norms::kDx, norms::kDweight, norms::kDbias);

  static constexpr Definition kDefinition = {
      .name = "GroupNormBackward",
      .aten = "native_group_norm_backward",
      .summary = "The gradients of GroupNorm.",
      .formula =
          "n = (x - mean) * rstd,  g = dy * weight\n"
          "dx      = rstd * (g - mean(g) - n * mean(g * n)), with means over the group\n"
          "dweight = sum of dy * n over each channel\n"
          "dbias   = sum of dy over each channel",
      .notes =
          "An output whose flag is false is ignored, and may be null or any tensor. dweight and "
          "dbias are inferred as at least float32."};

  static void Infer(auto& a) {
    const Shape channels = norms::ChannelsOf(a);
    const int64_t groups = DenseView(kFloat32, norms::CheckGroups(a)).size;
    a.ExpectCount("mean", groups);
    a.ExpectCount("rstd", groups);
    norms::InferGradients(a, channels);
  }

  static GroupNormBackwardProblem Lower(const auto& a) {
    return {.dy = &a.tensor("dy"),
            .x = &a.tensor("x"),
            .mean = &a.tensor("mean"),
            .rstd = &a.tensor("rstd"),
            .weight = a.optional("weight"),
            .dx = a.optional("dx"),
            .dweight = a.optional("dweight"),
            .dbias = a.optional("dbias"),
            .groups = a.integer("groups")};
  }
};

}  // namespace opsnn::ops
