// Layers that are a convolution or a copy of other views.
#pragma once

#include "ops/compose.h"
#include "ops/convolution/pooling.h"

namespace opsnn::ops {
namespace tbc {

inline constexpr Param kX = Input("x", "[T, N, Cin]");
inline constexpr Param kW = Input("w", "[kernel, Cin, Cout]");
inline constexpr Param kBias = Input("bias", "[Cout]");
inline constexpr Param kPad = Int("pad", "zeros added at both ends of T").Default(0);

Shape CheckedShape(const auto& a) {
  a.ExpectRank("x", 3, 3);
  a.ExpectRange("pad", 0, kMaxWindowValue);
  const TensorView &x = a.tensor("x"), &w = a.tensor("w");
  const int64_t taps = std::max<int64_t>(DimOf(w, 0), 1), channels = DimOf(w, 2);
  a.ExpectShape("w", {taps, x.dims[2], channels});
  a.ExpectShape("bias", {channels});
  return {CountPositions("w", {taps, 1, a.integer("pad")}, x.dims[0], 0), x.dims[1], channels};
}

// As Convolution takes them.
inline Value AsSignals(const Value& x) { return Transposed(Transposed(x, 0, 1), 1, 2); }
inline Value AsFilters(const Value& w) { return Transposed(w, 0, 2); }

}  // namespace tbc

struct ConvTbc {
  static constexpr auto kParams =
      Params(tbc::kX, tbc::kW, tbc::kBias, tbc::kPad,
             Output("out", "[T + 2 * pad - kernel + 1, N, Cout]"), convolution::kCube);

  static constexpr Definition kDefinition = {
      .name = "ConvTbc",
      .aten = "conv_tbc",
      .summary = "Convolution over time, of tensors whose axes are time, batch and channel.",
      .formula = "out[p, n, o] = bias[o] + sum(x[p - pad + t, n, c] * w[t, c, o])",
      .notes = "Dtypes are as in Convolution.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    convolution::ExpectKindOfX(a, "w");
    convolution::ExpectKindOfX(a, "bias");
    a.Output("out", tbc::CheckedShape(a), Promote(a.tensor("x").dtype, a.tensor("w").dtype));
    convolution::ExpectKindOfX(a, "out");
  }

  static void Compose(const auto& a, Value x, Value w, Value bias, Value& out) {
    const Shape one = {1};
    Eval<Convolution>(tbc::AsSignals(x), tbc::AsFilters(w), bias, one, Shape{a.integer("pad")}, one,
                      false, Shape{0}, 1, tbc::AsSignals(out));
  }
};

struct ConvTbcBackward {
  static constexpr auto kParams =
      Params(pooling::kDy, tbc::kX, tbc::kW, tbc::kBias, tbc::kPad, convolution::kCube,
             pooling::kDx, Output("dw", "gradient of w"), Output("dbias", "gradient of the bias"));

  static constexpr Definition kDefinition = {
      .name = "ConvTbcBackward",
      .aten = "conv_tbc_backward",
      .summary = "The gradients of ConvTbc.",
      .formula =
          "dx[p - pad + t, n, c] += dy[p, n, o] * w[t, c, o]\n"
          "dw[t, c, o] = sum(dy[p, n, o] * x[p - pad + t, n, c])\n"
          "dbias[o] = sum(dy[p, n, o])",
      .notes = "Only the shape of the bias is used."};

  static void Infer(auto& a) {
    const Shape shape = tbc::CheckedShape(a);
    pooling::InferGradient(a, shape);
    a.Output("dw", a.tensor("w").shape(), a.tensor("w").dtype);
    a.Output("dbias", {shape[2]}, a.tensor("bias").dtype);
  }

  static void Compose(const auto& a, Value dy, Value x, Value w, Value /*bias*/, Value& dx,
                      Value& dw, Value& dbias) {
    const Shape one = {1};
    Eval<ConvolutionBackward>(tbc::AsSignals(dy), tbc::AsSignals(x), tbc::AsFilters(w),
                              Shape{w.dims[2]}, one, Shape{a.integer("pad")}, one, false, Shape{0},
                              1, Shape{1, 1, 1}, 0, tbc::AsSignals(dx), tbc::AsFilters(dw), dbias);
  }
};

// ATen's _conv_depthwise2d has no kernel for the CPU, and so is no twin.
struct ConvDepthwise2d {
  static constexpr auto kParams =
      Params(Input("x", "[N, C, H, W]"), Input("w", "[a multiple of C, 1, kH, kW]"),
             IntArray("kernel", "kH and kW"), Input("bias", "[Cout]").Optional(),
             convolution::kStride, convolution::kPadding, convolution::kDilation,
             Output("out", "[N, Cout, positions...]"), convolution::kCube);

  static constexpr Definition kDefinition = {
      .name = "ConvDepthwise2d",
      .summary = "Convolution with a group for each input channel.",
      .formula =
          "out[n, o, p] = bias[o] + sum(x[n, o / (Cout / C), p * stride - padding + t * dilation] "
          "* w[o, 0, t])",
      .notes = "Arrays and dtypes are as in Convolution."};

  static void Infer(auto& a) {
    a.ExpectRank("x", 4, 4);
    pooling::ExpectPair(a, "kernel", 1, false);
    pooling::ExpectPair(a, "stride", 1, false);
    pooling::ExpectPair(a, "padding", 0, false);
    pooling::ExpectPair(a, "dilation", 1, false);
    const TensorView &x = a.tensor("x"), &w = a.tensor("w");
    if (x.dims[1] < 1 || x.dims[1] > kMaxWindowValue) {
      Refuse("x: expected 1 to ", kMaxWindowValue, " channels, given shape ", x.shape());
    }
    const std::span<const int64_t> kernel = a.integers("kernel");
    const int64_t channels = DimOf(w, 0) % x.dims[1] == 0 ? DimOf(w, 0) : x.dims[1];
    a.ExpectShape("w", {channels, 1, ValueFor(kernel, 0), ValueFor(kernel, 1)});
    a.ExpectShape("bias", {channels});
    const ConvolutionArguments layer = {
        x,     w,        a.integers("stride"), a.integers("padding"), a.integers("dilation"), {},
        false, x.dims[1]};
    a.Output("out", layer.OutputShape(), Promote(x.dtype, w.dtype));
  }

  static void Compose(const auto& a, Value x, Value w, Value bias, Value& out) {
    Eval<Convolution>(x, w, bias, a.integers("stride"), a.integers("padding"),
                      a.integers("dilation"), false, Shape{0}, x.dims[1], out);
  }
};

struct ChannelShuffle {
  static constexpr auto kParams = Params(
      Input("x", "[N, C, pixels...]"), Int("groups", "a divisor of C"), Output("out", "x's shape"));

  static constexpr Definition kDefinition = {
      .name = "ChannelShuffle",
      .aten = "channel_shuffle",
      .summary = "Deals out the channels of each group in turn.",
      .formula = "out[n, c * groups + g] = x[n, g * (C / groups) + c]",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRank("x", 3, kMaxRank - 1);
    a.ExpectRange("groups", 1, kMaxWindowValue);
    const TensorView& x = a.tensor("x");
    if (x.dims[1] % a.integer("groups") != 0) {
      Refuse("groups: expected a divisor of the ", x.dims[1], " channels, given ",
             a.integer("groups"));
    }
    a.Output("out", x.shape(), x.dtype);
  }

  static void Compose(const auto& a, Value x, Value& out) {
    const int64_t groups = a.integer("groups"), members = x.dims[1] / groups;
    const auto split = [&](const Value& whole, int64_t per_group, int64_t per_member) {
      Shape shape = whole.shape(), strides = std::span<const int64_t>(whole.strides, whole.rank);
      shape[1] = members;
      shape.insert(2, groups);
      strides[1] = per_member * StepOf(whole, 1);
      strides.insert(2, per_group * StepOf(whole, 1));
      return whole.With(Restrided(whole, shape, strides));
    };
    CopyInto(split(out, 1, groups), split(x, members, 1));
  }
};

}  // namespace opsnn::ops
