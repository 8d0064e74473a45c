// Pooling over the last three axes.
#pragma once

#include "ops/convolution/pooling.h"

namespace opsnn::ops {
namespace volumes {

using pooling::kCeil;
using pooling::kCountPad;
using pooling::kDilation;
using pooling::kDivisor;
using pooling::kDx;
using pooling::kDy;
using pooling::Kind;
using pooling::kOut;
using pooling::kPadding;
using pooling::kStride;

inline constexpr Param kX = Input("x", "[N, C, D, H, W] or [C, D, H, W]");
inline constexpr Param kShapeOfX = kX.SafeIfSame();  // Its data is not read.
inline constexpr Param kKernel = IntArray("kernel", "depth, height and width of a window");
inline constexpr Param kOutSize = IntArray("outSize", "depth, height and width of the output");
inline constexpr Param kSavedIndices = Input("indices", "from the forward call").Of(kIndexTypes);

// One value serves all three axes.
template <class Op>
void ExpectTriple(const Inference<Op>& a, std::type_identity_t<ParamIndex<Op>> name, int64_t least,
                  bool may_be_empty = true) {
  if (const size_t length = a.integers(name).size(); length > 1 || (length == 0 && !may_be_empty)) {
    a.ExpectLength(name, 3, 3);
  }
  a.ExpectRange(name, least, kMaxWindowValue);
}

VolumeAxes WindowsOf(const auto& a, std::span<const int64_t> dilation = {}) {
  return SlidingAxes<3>(a.tensor("x"), a.integers("kernel"), a.integers("stride"),
                        a.integers("padding"), dilation, a.on("ceil"));
}

Shape CheckedWindowShape(const auto& a, std::span<const int64_t> dilation = {}) {
  a.ExpectRank("x", 4, 5);
  ExpectTriple(a, "kernel", 1, false);
  ExpectTriple(a, "stride", 1);
  ExpectTriple(a, "padding", 0);
  CheckIndexable("x", a.tensor("x").shape().last(3));
  return pooling::CheckedShape(a, WindowsOf(a, dilation));
}

Shape CheckedDilatedShape(const auto& a) {
  ExpectTriple(a, "dilation", 1);
  return CheckedWindowShape(a, a.integers("dilation"));
}

// These two take the axes of images too.
template <size_t kAxes>
PoolingProblem Pooling(Kind kind, const std::array<PoolAxis, kAxes>& axes, const TensorView& from,
                       const TensorView& to, const TensorView* indices = nullptr) {
  PoolingProblem problem = {kind, {axes[kAxes - 2], axes[kAxes - 1]}, from, to, indices};
  if (kAxes == 3) problem.depth = axes[0];
  return problem;
}

template <size_t kAxes>
UnpoolingProblem Unpooling(const std::array<PoolAxis, kAxes>& axes, const TensorView& from,
                           const TensorView& indices, const TensorView& to) {
  UnpoolingProblem problem = {{axes[kAxes - 2], axes[kAxes - 1]}, from, to, to, &indices};
  if (kAxes == 3) problem.depth = axes[0];
  return problem;
}

PoolingProblem Averaging(const auto& a, Kind kind, const TensorView& from, const TensorView& to) {
  PoolingProblem problem = Pooling(kind, WindowsOf(a), from, to);
  problem.counts_padding = a.on("countPad");
  problem.divisor = a.integer("divisor");
  return problem;
}

}  // namespace volumes

struct MaxPool3dWithArgmax {
  static constexpr auto kParams = Params(
      volumes::kX, volumes::kKernel, volumes::kStride, volumes::kPadding, volumes::kDilation,
      volumes::kCeil, volumes::kOut,
      Output("indices", "(d * H + h) * W + w of each maximum; int32 if inferred").Of(kIndexTypes));

  static constexpr Definition kDefinition = {
      .name = "MaxPool3dWithArgmax",
      .aten = "max_pool3d_with_indices",
      .summary = "The maximum of each window of a volume, and where it lies.",
      .formula = pooling::kMaxFormula,
      .notes =
          "An array has one value or three. Indices are PyTorch's; ties, NaN and empty windows are "
          "as in MaxPool2dWithIndices.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    const Shape shape = volumes::CheckedDilatedShape(a);
    pooling::InferResult(a, shape);
    a.Output("indices", shape, kInt32);
  }

  static PoolingProblem Lower(const auto& a) {
    return volumes::Pooling(volumes::Kind::kMax, volumes::WindowsOf(a, a.integers("dilation")),
                            a.tensor("x"), a.tensor("out"), &a.tensor("indices"));
  }
};

struct MaxPool3dWithArgmaxBackward {
  static constexpr auto kParams =
      Params(volumes::kDy, volumes::kShapeOfX, volumes::kSavedIndices, volumes::kKernel,
             volumes::kStride, volumes::kPadding, volumes::kDilation, volumes::kCeil, volumes::kDx);

  static constexpr Definition kDefinition = {
      .name = "MaxPool3dWithArgmaxBackward",
      .aten = "max_pool3d_with_indices_backward",
      .summary = "The gradient of MaxPool3dWithArgmax.",
      .formula = "dx[indices[p]] += dy[p]",
      .notes =
          "Only the shape of x is used. An index outside the volume is refused, but for the -1 of "
          "a window whose dilation exceeds the volume."};

  static void Infer(auto& a) {
    const Shape pooled = volumes::CheckedDilatedShape(a);
    a.ExpectShape("indices", pooled);
    pooling::InferGradient(a, pooled);
  }

  static UnpoolingProblem Lower(const auto& a) {
    return volumes::Unpooling(volumes::WindowsOf(a, a.integers("dilation")), a.tensor("dy"),
                              a.tensor("indices"), a.tensor("dx"));
  }
};

struct AvgPool3d {
  static constexpr auto kParams =
      Params(volumes::kX, volumes::kKernel, volumes::kStride, volumes::kPadding, volumes::kCeil,
             volumes::kCountPad, volumes::kDivisor, volumes::kOut);

  static constexpr Definition kDefinition = {
      .name = "AvgPool3d",
      .aten = "avg_pool3d(divisor_override=divisor or None)",
      .summary = "The average of each window of a volume.",
      .formula = "out[p] = sum(x[p * stride - padding + t]) / count, over the taps t inside x",
      .notes =
          "An array has one value or three. What a window has beyond the padding never counts. An "
          "average of integers is cut toward zero.",
      .dtypes = kFloats | DTypeSet{kInt64}};

  static void Infer(auto& a) { pooling::InferResult(a, volumes::CheckedWindowShape(a)); }

  static PoolingProblem Lower(const auto& a) {
    return volumes::Averaging(a, volumes::Kind::kAverage, a.tensor("x"), a.tensor("out"));
  }
};

struct AvgPool3dBackward {
  static constexpr auto kParams = Params(volumes::kDy, volumes::kShapeOfX, volumes::kKernel,
                                         volumes::kStride, volumes::kPadding, volumes::kCeil,
                                         volumes::kCountPad, volumes::kDivisor, volumes::kDx);

  static constexpr Definition kDefinition = {
      .name = "AvgPool3dBackward",
      .aten = "avg_pool3d_backward(divisor_override=divisor or None)",
      .summary = "The gradient of AvgPool3d.",
      .formula = "dx[p * stride - padding + t] += dy[p] / count",
      .notes = "Only the shape of x is used."};

  static void Infer(auto& a) { pooling::InferGradient(a, volumes::CheckedWindowShape(a)); }

  static PoolingProblem Lower(const auto& a) {
    return volumes::Averaging(a, volumes::Kind::kAverageBackward, a.tensor("dy"), a.tensor("dx"));
  }
};

}  // namespace opsnn::ops
