// The stages of a batch norm over several devices, between which those exchange their statistics.
#pragma once

#include "engine/batch_statistics.h"
#include "ops/compose.h"
#include "ops/normalization/channel_norm.h"

namespace opsnn::ops::synchronized {

inline constexpr Param kX = Input("x", "the input, with its channels on axis 1");
inline constexpr Param kDy = Input("dy", "the gradient of the forward result");
inline constexpr Param kMean = Input("mean", "that of each channel, over all devices");
inline constexpr Param kInvstd = Input("invstd", "1 / sqrt(variance + eps) of each channel");
inline constexpr Param kCounts =
    Input("counts", "the elements of a channel on each device").Of(kFloats | kIndexTypes);
inline constexpr Param kRunningMean = InPlace("runningMean", "the moving average of the mean");
inline constexpr Param kRunningVar = InPlace("runningVar", "that of the unbiased variance");
inline constexpr Param kJointMean = Output("batchMean", "the mean over all devices");
inline constexpr Param kJointInvstd = Output("batchInvstd", "1 / sqrt(their variance + eps)");
inline constexpr std::string_view kMomentumMeaning = "the batch's share of the moving averages";

// A number for each channel, as a view that broadcasts against x.
inline Value AlongChannels(Value channels, const Value& x) {
  channels = Reshaping(channels, {x.dims[1]});
  while (channels.rank < x.rank - 1) channels = Unsqueezed(channels, channels.rank);
  return channels;
}

inline Value InFloat64(const Value& x, const Shape& shape) {
  return Reshaping(Converted(x, kFloat64), shape);
}

// Returns the shape of the channels.
Shape CheckStatistics(const auto& a) {
  const Shape channels = norms::ChannelsOf(a);
  a.ExpectShape("mean", channels);
  a.ExpectShape("invstd", channels);
  a.ExpectShape("weight", channels);
  return channels;
}

inline Value Gain(const Value& invstd, const Value& weight) {
  return weight.graph != nullptr ? invstd * weight : invstd;
}

struct BatchNormStats {
  static constexpr auto kParams = Params(kX, norms::kEps, Output("mean", "that of each channel"),
                                         Output("invstd", kInvstd.meaning));
  static constexpr Definition kDefinition = {
      .name = "BatchNormStats",
      .summary = "One device's statistics, as torch.batch_norm_stats.",
      .formula = "invstd = 1 / sqrt(var(x) + eps), with the biased variance",
      .notes =
          "As in PyTorch, invstd is 0 where the variance and eps both are. The statistics are "
          "inferred as at least float32."};

  static void Infer(auto& a) {
    const DType dtype = AtLeastFloat32(a.tensor("x").dtype);
    a.Output("mean", norms::ChannelsOf(a), dtype);
    a.Output("invstd", norms::ChannelsOf(a), dtype);
  }

  static BatchStatisticsProblem Lower(const auto& a) {
    return {&a.tensor("x"), &a.tensor("mean"), &a.tensor("invstd"), a.number("eps")};
  }
};

struct BatchNormReduce {
  static constexpr auto kParams =
      Params(kX, Output("sum", "that of each channel"), Output("squareSum", "that of its squares"));
  static constexpr Definition kDefinition = {
      .name = "BatchNormReduce",
      .summary = "One device's sums, for SyncBatchNormGatherStats.",
      .formula = "sum = sum(x),  squareSum = sum(x^2), over all axes but 1",
      .notes = "The sums are inferred as at least float32."};

  static void Infer(auto& a) {
    const DType dtype = AtLeastFloat32(a.tensor("x").dtype);
    a.Output("sum", norms::ChannelsOf(a), dtype);
    a.Output("squareSum", norms::ChannelsOf(a), dtype);
  }

  static void Compose(const auto& /*a*/, Value x, Value& sum, Value& squares) {
    const Dims others{~(1U << 1)};
    sum = Eval<ReduceSum>(Converted(x, AtLeastFloat32(x.dtype)), others);
    squares = Eval<ReduceSum>(x * x, others);
  }
};

struct Gathering {
  // `parts` has a row for each device.
  static void InferFor(auto& a, const TensorView& parts, DType dtype) {
    const Shape channels = {parts.dims[1]};
    a.ExpectShape("counts", {parts.dims[0]});
    a.ExpectShape("runningMean", channels);
    a.ExpectShape("runningVar", channels);
    a.Output("batchMean", channels, AtLeastFloat32(dtype));
    a.Output("batchInvstd", channels, AtLeastFloat32(dtype));
  }

  static Value OverDevices(const Value& x) { return Eval<ReduceSum>(x, Dims{1}); }

  // Moves the averages, and returns invstd.
  static Value Conclude(const Value& mean, const Value& variance, const Value& count,
                        double momentum, double eps, Value& running_mean, Value& running_variance) {
    const auto track = [&](Value& running, const Value& sample) {
      if (running.graph == nullptr) return;
      running = InFloat64(running, sample.shape()) * (1 - momentum) + sample * momentum;
    };
    track(running_mean, mean);
    track(running_variance, variance * count / (count - 1.0));
    return Eval<elementwise::Rsqrt>(variance + eps);
  }
};

struct BatchNormGatherStatsWithCounts : Gathering {
  static constexpr auto kParams =
      Params(Input("x", "the input; only its number of channels counts"),
             Input("mean", "each device's, [devices, C]"),
             Input("invstd", "each device's, [devices, C]"), kRunningMean.Optional(),
             kRunningVar.Optional(), Double("momentum", kMomentumMeaning).In(kFinite).Default(0.1),
             norms::kEps, kCounts, kJointMean, kJointInvstd);
  static constexpr Definition kDefinition = {
      .name = "BatchNormGatherStatsWithCounts",
      .summary = "Joins the devices' statistics, as torch.batch_norm_gather_stats_with_counts.",
      .formula =
          "n = sum(counts),  batchMean = sum(counts * mean) / n\n"
          "var = sum(counts * (1 / invstd^2 - eps + (mean - batchMean)^2)) / n\n"
          "runningVar = (1 - momentum) * runningVar + momentum * var * n / (n - 1)",
      .notes = "It works in float64. A device with a count of 0 adds nothing, whatever it gave."};

  static void Infer(auto& a) {
    const TensorView& mean = a.tensor("mean");
    const Shape parts = {mean.rank == 2 ? mean.dims[0] : 1, norms::ChannelsOf(a)[0]};
    a.ExpectShape("mean", parts);
    a.ExpectShape("invstd", parts);
    InferFor(a, mean, mean.dtype);
  }

  static void Compose(const auto& a, Value /*x*/, Value means, Value invstds, Value& running_mean,
                      Value& running_variance, Value counts, Value& mean, Value& invstd) {
    counts = InFloat64(counts, {means.dims[0], 1});
    const Value count = OverDevices(counts), is_empty = IsEqual(counts, 0.0);
    const auto average = [&](const Value& x) {
      return OverDevices(Where(is_empty, counts, x * counts)) / count;
    };
    mean = average(means);
    const Value gaps = means - mean,
                deviations = Eval<elementwise::Reciprocal>(Converted(invstds, kFloat64));
    const Value variance = average(deviations * deviations - a.number("eps") + gaps * gaps);
    invstd = Conclude(mean, variance, count, a.number("momentum"), a.number("eps"), running_mean,
                      running_variance);
  }
};

struct SyncBatchNormGatherStats : Gathering {
  static constexpr auto kParams = Params(
      Input("sum", "each device's, from BatchNormReduce, [devices, C]"),
      Input("squareSum", "likewise"), kCounts, kRunningMean, kRunningVar,
      Float("momentum", kMomentumMeaning).In(kFinite).Default(0.1),
      Float("eps", norms::kEps.meaning).In(kNonNegative).Default(1e-5), kJointMean, kJointInvstd);
  static constexpr Definition kDefinition = {
      .name = "SyncBatchNormGatherStats",
      .summary = "Joins the devices' sums into the batch's statistics.",
      .formula =
          "n = sum(counts),  batchMean = sum(sum) / n\n"
          "var = max(sum(squareSum) / n - batchMean^2, 0)\n"
          "runningVar = (1 - momentum) * runningVar + momentum * var * n / (n - 1)",
      .notes =
          "It works in float64. That runningVar follows the unbiased variance, as in PyTorch, is "
          "our choice."};

  static void Infer(auto& a) {
    const TensorView& sum = a.tensor("sum");
    a.ExpectRank("sum", 2, 2);
    a.ExpectShape("squareSum", sum.shape());
    InferFor(a, sum, sum.dtype);
  }

  static void Compose(const auto& a, Value sums, Value squares, Value counts, Value& running_mean,
                      Value& running_variance, Value& mean, Value& invstd) {
    const Value count = OverDevices(InFloat64(counts, {sums.dims[0], 1}));
    const auto average = [&](const Value& x) {
      return OverDevices(Converted(x, kFloat64)) / count;
    };
    mean = average(sums);
    const Value variance = AtLeast(average(squares) - mean * mean, 0);
    invstd = Conclude(mean, variance, count, a.number("momentum"), a.number("eps"), running_mean,
                      running_variance);
  }
};

struct BatchNormElemt {
  static constexpr auto kParams =
      Params(norms::kInput, norms::kWeight, norms::kBias, kMean, kInvstd,
             Double("eps", "ignored: invstd holds it").Default(1e-5), norms::kOutput);
  static constexpr Definition kDefinition = {
      .name = "BatchNormElemt",
      .summary = "Normalises with given statistics, as torch.batch_norm_elemt.",
      .formula = "out = (x - mean) * invstd * weight + bias"};

  static void Infer(auto& a) {
    a.ExpectShape("bias", CheckStatistics(a));
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value x, Value weight, Value bias, Value mean, Value invstd,
                      Value& out) {
    const Value gain = AlongChannels(Gain(invstd, weight), x), centred = x - AlongChannels(mean, x);
    out = a.on("bias") ? Eval<elementwise::Addcmul>(AlongChannels(bias, x), centred, gain)
                       : centred * gain;
  }
};

struct BatchNormReduceBackward {
  static constexpr auto kParams =
      Params(kDy, kX, kMean, kInvstd, Input("weight", "not read").Optional(),
             Bool("inputG", "whether to compute the two sums").Default(1),
             Bool("weightG", "whether to compute dweight").Default(1),
             Bool("biasG", "whether to compute dbias").Default(1),
             Output("sumDy", "the sum of dy").UsedIf("inputG"),
             Output("sumDyXmu", "the sum of dy * (x - mean)").UsedIf("inputG"),
             Output("dweight", "this device's part of the weight's gradient").UsedIf("weightG"),
             Output("dbias", "its part of the bias's gradient").UsedIf("biasG"));
  static constexpr Definition kDefinition = {
      .name = "BatchNormReduceBackward",
      .summary = "One device's sums for the gradients, as torch.batch_norm_backward_reduce.",
      .formula = "dweight = sumDyXmu * invstd,  dbias = sumDy",
      .notes = "An output whose flag is false is ignored. All are inferred as at least float32."};

  static void Infer(auto& a) {
    const Shape channels = CheckStatistics(a);
    const DType dtype = AtLeastFloat32(a.tensor("x").dtype);
    a.ExpectShape("dy", a.tensor("x").shape());
    a.Output("sumDy", channels, dtype);
    a.Output("sumDyXmu", channels, dtype);
    a.Output("dweight", channels, dtype);
    a.Output("dbias", channels, dtype);
  }

  // Both sums in one pass: the parameters' gradients of a norm in inference with a variance of 1.
  static void Compose(const auto& /*a*/, Value dy, Value x, Value mean, Value invstd,
                      Value /*weight*/, Value& sum, Value& dot, Value& dweight, Value& dbias) {
    const Shape channels = {x.dims[1]};
    const Value ones = Fill(Temporary(x, AtLeastFloat32(x.dtype), channels), 1.0), none{};
    dot = Temporary(x, kFloat64, channels);
    dbias = sum = Temporary(x, kFloat64, channels);
    Eval<BatchNormBackward>(dy, x, none, mean, ones, none, none, false, 0.0, Shape{0, 1, 1}, none,
                            dot, sum);
    dweight = dot * invstd;
  }
};

struct BatchNormElemtBackward {
  static constexpr auto kParams =
      Params(norms::kDy, norms::kInput, kMean, kInvstd, norms::kWeight,
             Input("sumDy", "from BatchNormReduceBackward, summed over the devices"),
             Input("sumDyXmu", "likewise"), kCounts, Output("dx", "the gradient of x"));
  static constexpr Definition kDefinition = {
      .name = "BatchNormElemtBackward",
      .summary = "The gradient of x from the joint sums, as torch.batch_norm_backward_elemt.",
      .formula =
          "n  = sum(counts)\n"
          "dx = (dy - sumDy / n - (x - mean) * invstd^2 * sumDyXmu / n) * invstd * weight"};

  static void Infer(auto& a) {
    const Shape channels = CheckStatistics(a);
    a.ExpectShape("dy", a.tensor("x").shape());
    a.ExpectShape("sumDy", channels);
    a.ExpectShape("sumDyXmu", channels);
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  // The slope is per unit of the normalised x, since the square of invstd may be out of range.
  static void Compose(const auto& /*a*/, Value dy, Value x, Value mean, Value invstd, Value weight,
                      Value sum, Value dot, Value counts, Value& dx) {
    const Value count = Eval<ReduceSum>(Converted(counts, AtLeastFloat32(x.dtype)));
    const auto along = [&](const Value& channels) { return AlongChannels(channels, x); };
    const Value slope = along(dot * invstd / count), offset = along(sum / count);
    const Value gain = along(Gain(invstd, weight));
    const Value fitted = (x - along(mean)) * along(invstd) * slope + offset;
    dx = (dy - fitted) * gain;
  }
};

}  // namespace opsnn::ops::synchronized
