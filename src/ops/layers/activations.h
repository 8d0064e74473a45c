// Activations and gated units that are programs of other formulas.
#pragma once

#include "ops/elementwise/gated.h"
#include "ops/layers/common.h"

namespace opsnn::ops::layers {

inline constexpr double kFastGeluSlope = 1.702;

// x * sigmoid(slope * x), into `out`.
inline void Swish(const Value& x, double slope, const Value& out) {
  if (slope == 1) {
    Eval<elementwise::Silu>(x, out);
  } else {
    Eval<elementwise::Mul>(x, Eval<elementwise::SigmoidOf>(x * slope), out);
  }
}

struct FastGelu {
  static constexpr auto kParams = Params(kX.SafeIfSame(), kOut);
  static constexpr Definition kDefinition = {.name = "FastGelu",
                                             .summary = "The sigmoid approximation of Gelu.",
                                             .formula = "out = x * sigmoid(1.702 * x)",
                                             .dtypes = kLayerFloats};

  static void Infer(auto& a) { a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype); }
  static void Compose(const auto& /*a*/, Value x, Value& out) { Swish(x, kFastGeluSlope, out); }
};

struct FastGeluBackward {
  static constexpr auto kParams = Params(kDy.SafeIfSame(), kX.SafeIfSame(), kDx);
  static constexpr Definition kDefinition = {.name = "FastGeluBackward",
                                             .summary = "The gradient of FastGelu.",
                                             .formula = "dx = dy * silu'(1.702 * x)",
                                             .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectShape("dy", a.tensor("x").shape());
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& /*a*/, Value dy, Value x, Value& dx) {
    Eval<elementwise::SiluBackward>(dy, Finite(x * kFastGeluSlope), dx);
  }
};

struct GeGluV3Backward {
  using Forward = elementwise::GeGluV3;

  static constexpr auto kParams =
      Params(kDy, Input("x", "both halves"), Input("gelu", "GeGluV3's geluOut"),
             Forward::kParams[1], Forward::kParams[2], Forward::kParams[3], kDx);
  static constexpr Definition kDefinition = {
      .name = "GeGluV3Backward",
      .summary = "The gradient of GeGluV3.",
      .formula =
          "a, b = the activated and the other half of x along dim\n"
          "da   = dy * b * gelu'(a)\n"
          "db   = dy * gelu",
      .notes = "The forms are numbered as for GeGluV3.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    const Shape half = elementwise::ShapeOfHalf(a);
    a.ExpectShape("dy", half);
    a.ExpectShape("gelu", half);
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value dy, Value x, Value gelu, Value& dx) {
    using elementwise::Half;
    const int activated = a.on("activateLeft") ? 0 : 1;
    Eval<elementwise::GeluBackwardV2>(dy * Half(a, x, 1 - activated), Half(a, x, activated),
                                      !a.on("approximate"), Half(a, dx, activated));
    Eval<elementwise::Mul>(dy, gelu, Half(a, dx, 1 - activated));
  }
};

struct GeluMul {
  static constexpr auto kParams =
      Params(Input("x", "both halves"),
             Choice("approximate", "Gelu's form", "none,tanh").Default(0), kOut);
  static constexpr Definition kDefinition = {
      .name = "GeluMul",
      .summary = "A gated linear unit with Gelu, along the last axis.",
      .formula =
          "a, b = the first and the second half of x\n"
          "out  = gelu(a) * b",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectRank("x", 1);
    const TensorView& x = a.tensor("x");
    if (x.shape().back() % 2 != 0) {
      Refuse("x: expected a last axis of even size, given shape ", x.shape());
    }
    a.Output("out", Sliced(x, x.rank - 1, 0, x.shape().back() / 2).shape(), x.dtype);
  }

  static void Compose(const auto& a, Value x, Value& out) {
    const int last = x.rank - 1;
    const int64_t half = x.dims[last] / 2;
    const Value gelu = Eval<elementwise::GeluV2>(Sliced(x, last, 0, half), a.on("approximate"));
    Eval<elementwise::Mul>(gelu, Sliced(x, last, half, half), out);
  }
};

struct ClippedSwiglu {
  static constexpr auto kParams = Params(
      Input("x", "gates and values"),
      Input("groupIndex", "the number of rows in each group").Optional().Of(kIndexTypes),
      elementwise::kHalvedAxis, Double("alpha", "the gate's slope").In(kFinite).Default(1.702),
      Double("limit", "where both are clipped").In(kNonNegative).Default(7),
      Double("bias", "added to the value").In(kFinite).Default(1),
      Bool("interleaved", "gates and values alternate, and are not two halves").Default(1), kOut);
  static constexpr Definition kDefinition = {
      .name = "ClippedSwiglu",
      .summary = "The gated linear unit of gpt-oss.",
      .formula =
          "a   = min(the gates, limit)\n"
          "b   = clamp(the values, -limit, limit)\n"
          "out = a * sigmoid(alpha * a) * (b + bias)",
      .notes =
          "A row is an index of the axes before dim. With groupIndex, the rows from its sum on are "
          "0. Interleaved gates and values alternate in the row, as if its axes were one.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    a.ExpectRank("groupIndex", 1, 1);
    a.Output("out", elementwise::ShapeOfHalf(a), a.tensor("x").dtype);
  }

  static void Compose(const auto& a, Value x, Value groups, Value& out) {
    if (x.size == 0) return;
    const int64_t width = DenseView(x.dtype, x.shape().subspan(a.axis("dim", x.rank))).size / 2;
    const int64_t rows = x.size / 2 / width;
    x = Reshaping(x, {rows, 2 * width});
    const auto member = [&](int which) {
      return a.on("interleaved") ? Sliced(x, 1, which, width, 2)
                                 : Sliced(x, 1, which * width, width);
    };
    Value unused;
    if (a.on("groupIndex")) {
      const Value used = SumOver(Within(groups, INT32_MAX), Dims{1});
      unused = Unsqueezed(Eval<elementwise::GeTensor>(Counting(x, rows), used), 1);
    }
    const double limit = std::min<double>(a.number("limit"), FLT_MAX);
    const Value gate = Eval<elementwise::ClampMax>(Converted(member(0), kFloat32), limit);
    const Value value = Eval<elementwise::Clamp>(Converted(member(1), kFloat32), -limit, limit);
    Value result =
        gate * Eval<elementwise::SigmoidOf>(gate * a.number("alpha")) * (value + a.number("bias"));
    if (a.on("groupIndex")) result = FilledWhere(unused, 0, result);
    DeliverReshaped(result, out);
  }
};

}  // namespace opsnn::ops::layers
