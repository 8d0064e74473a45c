// Convolution in one to three dimensions, and its gradients.
#pragma once

#include "engine/arguments.h"
#include "engine/convolution.h"

namespace opsnn::ops {
namespace convolution {

inline constexpr Param kX = Input("x", "[N, Cin, L], [N, Cin, H, W] or [N, Cin, D, H, W]");
inline constexpr Param kW =
    Input("w", "[Cout, Cin / groups, kernel...], or [Cin, Cout / groups, kernel...] if transposed");
inline constexpr Param kStride = IntArray("stride", "from one window to the next").Default(1);
inline constexpr Param kPadding = IntArray("padding", "added at both ends of an axis").Default(0);
inline constexpr Param kDilation = IntArray("dilation", "from one tap to the next").Default(1);
inline constexpr Param kTransposed = Bool("transposed", "spread each pixel of x over a window");
inline constexpr Param kOutputPadding =
    IntArray("outputPadding", "more pixels at the end of each axis")
        .UsedIf("transposed")
        .Default(0);
inline constexpr Param kGroups = Int("groups", "sets of channels that do not mix").Default(1);
inline constexpr Param kCube = Int8("cube", "ignored: no operand is narrowed").Default(0);

ConvolutionArguments ArgumentsOf(const auto& a) {
  return {a.tensor("x"),         a.tensor("w"),          a.integers("stride"),
          a.integers("padding"), a.integers("dilation"), a.integers("outputPadding"),
          a.on("transposed"),    a.integer("groups")};
}

// Floats may be mixed. Integers are not converted.
template <class Op>
void ExpectKindOfX(const Inference<Op>& a, std::type_identity_t<ParamIndex<Op>> name) {
  const DType dtype = a.tensor("x").dtype;
  const TensorView* const other = a.optional(name);
  if (other != nullptr && !(IsFloat(dtype) && IsFloat(other->dtype))) a.ExpectDType(name, dtype);
}

template <class Op>
Shape CheckedOutputShape(const Inference<Op>& a) {
  a.ExpectRank("x", 3, 5);
  const int rank = a.tensor("x").rank;
  a.ExpectRank("w", rank, rank);
  const auto expect_array = [&](ParamIndex<Op> name, int64_t least) {
    if (a.integers(name).size() != 1) a.ExpectLength(name, rank - 2, rank - 2);
    a.ExpectRange(name, least, kMaxWindowValue);
  };
  expect_array("stride", 1);
  expect_array("padding", 0);
  expect_array("dilation", 1);
  if (a.on("transposed")) expect_array("outputPadding", 0);
  a.ExpectRange("groups", 1, kMaxWindowValue);
  return ArgumentsOf(a).OutputShape();
}

}  // namespace convolution

struct Convolution {
  static constexpr auto kParams =
      Params(convolution::kX, convolution::kW, Input("bias", "[Cout]").Optional(),
             convolution::kStride, convolution::kPadding, convolution::kDilation,
             convolution::kTransposed, convolution::kOutputPadding, convolution::kGroups,
             Output("out", "[N, Cout, positions...]"), convolution::kCube);

  static constexpr Definition kDefinition = {
      .name = "Convolution",
      .aten = "convolution",
      .summary = "Convolution, or its transpose, over one to three axes.",
      .formula =
          "out[n, o, p] = bias[o] + sum(x[n, c, p * stride - padding + t * dilation] * w[o, c, "
          "t])\n"
          "over the taps t, and the channels c of o's group",
      .notes =
          "An array has a value for each spatial axis, or one for all. Channels-last tensors are "
          "passed as strides. Dtypes may be mixed: sums are made in fp32, or in float64 if any "
          "tensor has that. A tap that falls on the padding may be left out, so an infinite weight "
          "need not give NaN there. Where bfloat16 operands meet the processor's dot product, "
          "subnormal operands and sums count as zero; `OPSNN_DISABLE=bf16_dot` keeps them. "
          "Large 3 x 3 layers take Winograd's method, whose error is within 1e-5 of a sample's "
          "largest output; `OPSNN_DISABLE=conv_winograd` turns it off. Integer tensors must all "
          "have one dtype, in which sums wrap.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    const Shape shape = convolution::CheckedOutputShape(a);
    a.ExpectShape("bias", {shape[1]});
    convolution::ExpectKindOfX(a, "w");
    convolution::ExpectKindOfX(a, "bias");
    a.Output("out", shape, Promote(a.tensor("x").dtype, a.tensor("w").dtype));
    convolution::ExpectKindOfX(a, "out");
  }

  static ConvolutionProblem Lower(const auto& a) {
    return {{convolution::ArgumentsOf(a).Forward(a.optional("bias"), a.tensor("out"))}};
  }
};

struct ConvolutionBackward {
  static constexpr auto kParams = Params(
      Input("dy", "gradient of the output"), convolution::kX, convolution::kW,
      IntArray("biasSizes", "[Cout]").Optional(), convolution::kStride, convolution::kPadding,
      convolution::kDilation, convolution::kTransposed, convolution::kOutputPadding,
      convolution::kGroups.LowerHalf(), BoolArray("mask", "whether to give dx, dw and dbias"),
      convolution::kCube, Output("dx", "gradient of x").UsedIf("mask", 0),
      Output("dw", "gradient of w").UsedIf("mask", 1),
      Output("dbias", "gradient of the bias").UsedIf("mask", 2));

  static constexpr Definition kDefinition = {
      .name = "ConvolutionBackward",
      .aten = "convolution_backward",
      .summary = "The gradients of Convolution.",
      .formula =
          "dx[n, c, p * stride - padding + t * dilation] += dy[n, o, p] * w[o, c, t]\n"
          "dw[o, c, t] = sum(dy[n, o, p] * x[n, c, p * stride - padding + t * dilation])\n"
          "dbias[o] = sum(dy[n, o, p])",
      .notes =
          "An output that the mask leaves out may be null or any tensor, and is not written. "
          "biasSizes is checked only if dbias is asked for. Arrays and dtypes are as in "
          "Convolution."};

  static void Infer(auto& a) {
    a.ExpectLength("mask", 3, 3);
    const Shape shape = convolution::CheckedOutputShape(a);
    a.ExpectShape("dy", shape);
    if (a.integers("mask")[2] != 0) {
      a.ExpectLength("biasSizes", 0, 1);
      a.ExpectRange("biasSizes", shape[1], shape[1]);
    }
    const TensorView &x = a.tensor("x"), &w = a.tensor("w");
    a.Output("dx", x.shape(), x.dtype);
    a.Output("dw", w.shape(), w.dtype);
    a.Output("dbias", {shape[1]}, w.dtype);
  }

  static ConvolutionProblem Lower(const auto& a) {
    const ConvolutionArguments arguments = convolution::ArgumentsOf(a);
    const TensorView& dy = a.tensor("dy");
    ConvolutionProblem problem;
    if (a.optional("dx")) problem.passes[0] = arguments.InputGradient(dy, a.tensor("dx"));
    if (a.optional("dw")) problem.passes[1] = arguments.WeightGradient(dy, a.tensor("dw"));
    if (a.optional("dbias")) problem.passes[2] = arguments.BiasGradient(dy, a.tensor("dbias"));
    return problem;
  }
};

}  // namespace opsnn::ops
