// Softmax and a causal convolution under a mask.
#pragma once

#include "ops/layers/common.h"
#include "ops/normalization/softmax.h"
#include "ops/reductions/sum_of_products.h"

namespace opsnn::ops::layers {

struct MaskedScores {
  static constexpr Param kMask =
      Input("mask", "true where a score is hidden; it broadcasts").Of({kBool, kUint8});
  static constexpr Param kScale = Double("scale", "multiplies the scores").In(kFinite).Default(1);
  static constexpr Param kTriangle =
      Bool("fixedTriuMask", "hide what lies above the diagonal, and do not read the mask");

  static void ExpectMask(const auto& a, const TensorView& scores) {
    if (!a.on("fixedTriuMask")) ExpectBroadcastsTo("mask", a.tensor("mask"), scores.shape());
  }

  static Value Hidden(const auto& a, const Value& mask, const Value& scores) {
    if (!a.on("fixedTriuMask")) return mask;
    const Value rows = Unsqueezed(Counting(scores, scores.dims[scores.rank - 2]), 1);
    return IsGreater(Counting(scores, scores.shape().back()), rows);
  }
};

struct ScaledMaskedSoftmax : MaskedScores {
  static constexpr auto kParams = Params(Input("x", "the scores"), kMask, kScale, kTriangle, kOut);
  static constexpr Definition kDefinition = {
      .name = "ScaledMaskedSoftmax",
      .summary = "The softmax of scaled and masked attention scores.",
      .formula = "out = softmax(mask ? -10000 : scale * x) along the last axis",
      .notes = "A row that is hidden whole is uniform.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectRank("x", 2);
    ExpectMask(a, a.tensor("x"));
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value x, Value mask, Value& out) {
    if (x.size == 0) return;
    const Value hidden = Hidden(a, mask, x);
    Eval<Softmax>(FilledWhere(hidden, -10000, x * a.number("scale")), -1, out);
  }
};

struct ScaledMaskedSoftmaxBackward : MaskedScores {
  static constexpr auto kParams =
      Params(kDy, Input("y", "the forward result"), kMask, kScale, kTriangle, kDx);
  static constexpr Definition kDefinition = {
      .name = "ScaledMaskedSoftmaxBackward",
      .summary = "The gradient of ScaledMaskedSoftmax.",
      .formula = "dx = mask ? 0 : scale * y * (dy - sum(dy * y))",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectRank("y", 2);
    const TensorView& y = a.tensor("y");
    a.ExpectShape("dy", y.shape());
    ExpectMask(a, y);
    a.Output("dx", y.shape(), y.dtype);
  }

  static void Compose(const auto& a, Value dy, Value y, Value mask, Value& dx) {
    if (y.size == 0) return;
    const Value hidden = Hidden(a, mask, y);
    dx = FilledWhere(hidden, 0, Eval<SoftmaxBackward>(dy, y, -1) * a.number("scale"));
  }
};

struct CausalTaps {
  static constexpr Param kSteps = Input("x", "the input, [S, B, H]");
  static constexpr Param kTaps = Input("weight", "[W, H], the last row being for the present step");
  static constexpr Param kValid =
      Input("mask", "[B, S]: false where the result is 0").Optional().Of({kBool, kUint8});
  static constexpr int64_t kMostTaps = 8;  // Each is a step of one fused program.

  static void ExpectOperands(const auto& a) {
    a.ExpectRank("x", 3, 3);
    const TensorView &x = a.tensor("x"), &weight = a.tensor("weight");
    const Shape taps = {std::clamp<int64_t>(DimOf(weight, 0), 1, kMostTaps), x.dims[2]};
    if (!std::ranges::equal(weight.shape(), taps)) {
      Refuse("weight: expected shape ", taps, ", or another number of taps from 1 to ", kMostTaps,
             ", given ", weight.shape());
    }
    a.ExpectShape("mask", {x.dims[1], x.dims[0]});
  }

  static Value Masked(const Value& x, const Value& mask) {
    if (mask.graph == nullptr) return x;
    return FilledWhere(IsEqual(Unsqueezed(Transposed(mask, 0, 1), 2), 0), 0, x);
  }

  // x with `before` steps of zeros ahead of it, and `after` behind.
  static Value Padded(const Value& x, DType dtype, int64_t before, int64_t after) {
    const int64_t steps = x.dims[0];
    const Value padded = Temporary(x, dtype, Shape{before + steps + after, x.dims[1], x.dims[2]});
    if (before > 0) Fill(Sliced(padded, 0, 0, before), 0);
    if (after > 0) Fill(Sliced(padded, 0, before + steps, after), 0);
    CopyInto(Sliced(padded, 0, before, steps), x);
    return padded;
  }

  // The sum over w of weight[w] * padded[w:], or with `reversed` of weight[W - 1 - w] * padded[w:].
  static Value Filtered(const Value& padded, const Value& weight, bool reversed) {
    const int64_t taps = weight.dims[0], steps = padded.dims[0] - (taps - 1);
    Value sum;
    for (int64_t w = 0; w < taps; ++w) {
      const Value window = Sliced(padded, 0, w, steps);
      const Value tap = Selected(weight, 0, reversed ? taps - 1 - w : w);
      sum = w == 0 ? window * tap : Eval<elementwise::Addcmul>(sum, window, tap);
    }
    return sum;
  }
};

struct MaskedCausalConv1d : CausalTaps {
  static constexpr auto kParams = Params(kSteps, kTaps, kValid, kOut);
  static constexpr Definition kDefinition = {
      .name = "MaskedCausalConv1d",
      .summary = "A short depthwise convolution over the present and the past.",
      .formula = "out[s] = mask[s] ? sum of weight[w] * x[s - (W - 1) + w] : 0",
      .notes = "Steps before the first are 0. W is at most 8.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    ExpectOperands(a);
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& /*a*/, Value x, Value weight, Value mask, Value& out) {
    if (x.size == 0) return;
    out = Masked(Filtered(Padded(x, x.dtype, weight.dims[0] - 1, 0), weight, false), mask);
  }
};

struct MaskedCausalConv1dBackward : CausalTaps {
  static constexpr auto kParams =
      Params(kDy, kSteps, kTaps, kValid, kDx, Output("dweight", "the gradient of the weight"));
  static constexpr Definition kDefinition = {
      .name = "MaskedCausalConv1dBackward",
      .summary = "The gradients of MaskedCausalConv1d.",
      .formula =
          "g          = mask ? dy : 0\n"
          "dx[s]      = sum of weight[w] * g[s + (W - 1) - w]\n"
          "dweight[w] = sum of x[s] * g[s + (W - 1) - w] over steps and samples",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    ExpectOperands(a);
    a.ExpectShape("dy", a.tensor("x").shape());
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
    a.Output("dweight", a.tensor("weight").shape(), a.tensor("weight").dtype);
  }

  static void Compose(const auto& /*a*/, Value dy, Value x, Value weight, Value mask, Value& dx,
                      Value& dweight) {
    if (x.size == 0) {
      Fill(dweight, 0);
      return;
    }
    const int64_t taps = weight.dims[0];
    const Value padded = Padded(Masked(dy, mask), dy.dtype, 0, taps - 1);
    for (int64_t w = 0; w < taps; ++w) {
      Eval<SumOfProducts>(Sliced(padded, 0, taps - 1 - w, x.dims[0]), x, 1,
                          Unsqueezed(Sliced(dweight, 0, w, 1), 0));
    }
    dx = Filtered(padded, weight, true);
  }
};

}  // namespace opsnn::ops::layers
