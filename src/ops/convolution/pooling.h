// Pooling, folding and unfolding over the last two axes.
#pragma once

#include "engine/arguments.h"
#include "engine/pooling.h"
#include "ops/convolution/convolution.h"

namespace opsnn::ops {
namespace pooling {

using convolution::kCube;
using convolution::kDilation;
using convolution::kPadding;
using Kind = PoolingProblem::Kind;

inline constexpr Param kX = Input("x", "[N, C, H, W] or [C, H, W]");
inline constexpr Param kShapeOfX = kX.SafeIfSame();  // Its data is not read.
inline constexpr Param kDy = Input("dy", "gradient of the output");
inline constexpr Param kKernel = IntArray("kernel", "height and width of a window");
inline constexpr Param kStride =
    IntArray("stride", "from one window to the next; the kernel if empty").Optional();
inline constexpr Param kCeil = Bool("ceil", "keep a last window that runs over the end");
inline constexpr Param kCountPad = Bool("countPad", "count the padding in a window").Default(1);
inline constexpr Param kDivisor = Int("divisor", "replaces the count, unless it is 0").Default(0);
inline constexpr Param kOutSize = IntArray("outSize", "height and width of the output");
inline constexpr Param kOut = Output("out", "x's shape, with the number of windows on each axis");
inline constexpr Param kDx = Output("dx", "gradient of x");

// One value serves both axes.
template <class Op>
void ExpectPair(const Inference<Op>& a, std::type_identity_t<ParamIndex<Op>> name, int64_t least,
                bool may_be_empty = true) {
  a.ExpectLength(name, may_be_empty ? 0 : 1, 2);
  a.ExpectRange(name, least, kMaxWindowValue);
}

void ExpectWindow(const auto& a) {
  a.ExpectRank("x", 3, 4);
  ExpectPair(a, "kernel", 1, false);
  ExpectPair(a, "stride", 1);
}

Shape CheckedShape(const auto& a, std::span<const PoolAxis> axes) {
  CheckPoolable(a.tensor("x"), axes);
  return PooledShape(a.tensor("x"), axes);
}

PoolAxes MaxAxes(const auto& a) {
  return SlidingAxes(a.tensor("x"), a.integers("kernel"), a.integers("stride"),
                     a.integers("padding"), a.integers("dilation"), a.on("ceil"));
}

Shape CheckedMaxShape(const auto& a) {
  ExpectWindow(a);
  ExpectPair(a, "padding", 0);
  ExpectPair(a, "dilation", 1);
  const PoolAxes axes = MaxAxes(a);
  CheckIndexable("x", a.tensor("x").shape().last(2));
  return CheckedShape(a, axes);
}

// The size that clients allocate.
inline Shape MaskShape(const Shape& pooled, const PoolAxes& axes) {
  Shape shape = pooled;
  const int64_t positions = DenseView(kInt8, Shape{axes[0].positions, axes[1].positions}).size;
  shape[shape.rank() - 2] = axes[0].window.size * axes[1].window.size;
  shape[shape.rank() - 1] = 32 * (CeilDiv(positions, 16) + 1);
  return shape;
}

PoolAxes AverageAxes(const auto& a) {
  return SlidingAxes(a.tensor("x"), a.integers("kernel"), a.integers("stride"),
                     a.integers("padding"), {}, a.on("ceil"));
}

Shape CheckedAverageShape(const auto& a) {
  ExpectWindow(a);
  ExpectPair(a, "padding", 0);
  return CheckedShape(a, AverageAxes(a));
}

PoolingProblem Average(const auto& a, Kind kind, const TensorView& from, const TensorView& to) {
  return {kind, AverageAxes(a), from, to, nullptr, nullptr, a.on("countPad"), a.integer("divisor")};
}

void InferResult(auto& a, const Shape& shape) {
  a.Output("out", shape, a.tensor("x").dtype);
  convolution::ExpectKindOfX(a, "out");
}

void InferGradient(auto& a, const Shape& pooled) {
  a.ExpectShape("dy", pooled);
  a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
}

inline constexpr std::string_view kMaxFormula =
    "out[p] = max(x[p * stride - padding + t * dilation]) over the taps t inside x";

}  // namespace pooling

struct MaxPool2dWithIndices {
  static constexpr auto kParams =
      Params(pooling::kX, pooling::kKernel, pooling::kStride, pooling::kPadding, pooling::kDilation,
             pooling::kCeil, pooling::kOut,
             Output("indices", "h * W + w of each maximum; int32 if inferred").Of(kIndexTypes));

  static constexpr Definition kDefinition = {
      .name = "MaxPool2dWithIndices",
      .aten = "max_pool2d_with_indices",
      .summary = "The maximum of each window, and where it lies.",
      .formula = pooling::kMaxFormula,
      .notes =
          "An array has one value or two. Of equal maxima the first counts, and NaN beats every "
          "number. A dilated window that misses the image gives -inf, or the least integer, and "
          "index -1.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    const Shape shape = pooling::CheckedMaxShape(a);
    pooling::InferResult(a, shape);
    a.Output("indices", shape, kInt32);
  }

  static PoolingProblem Lower(const auto& a) {
    return {pooling::Kind::kMax, pooling::MaxAxes(a), a.tensor("x"), a.tensor("out"),
            &a.tensor("indices")};
  }
};

struct MaxPool2dWithIndicesBackward {
  static constexpr auto kParams =
      Params(pooling::kDy, pooling::kShapeOfX,
             Input("indices", "from the forward call").Of(kIndexTypes), pooling::kKernel,
             pooling::kStride, pooling::kPadding, pooling::kDilation, pooling::kCeil, pooling::kDx);

  static constexpr Definition kDefinition = {
      .name = "MaxPool2dWithIndicesBackward",
      .aten = "max_pool2d_with_indices_backward",
      .summary = "The gradient of MaxPool2dWithIndices.",
      .formula = "dx[indices[p]] += dy[p]",
      .notes =
          "Only the shape of x is used. An index outside the image is refused, but for the -1 of "
          "a window whose dilation exceeds the image."};

  static void Infer(auto& a) {
    const Shape pooled = pooling::CheckedMaxShape(a);
    a.ExpectShape("indices", pooled);
    pooling::InferGradient(a, pooled);
  }

  static UnpoolingProblem Lower(const auto& a) {
    return {pooling::MaxAxes(a), a.tensor("dy"), a.tensor("x"), a.tensor("dx"),
            &a.tensor("indices")};
  }
};

struct MaxPool2dWithMask {
  static constexpr auto kParams =
      Params(pooling::kX, pooling::kKernel, pooling::kStride, pooling::kPadding, pooling::kDilation,
             pooling::kCeil, pooling::kOut,
             Output("indices", "[N, C, kH * kW, 32 * (ceil(oH * oW / 16) + 1)]").Of({kInt8}));

  static constexpr Definition kDefinition = {
      .name = "MaxPool2dWithMask",
      .header = "aclnn_max_pool2d_with_indices.h",
      .summary = "The maximum of each window, for clients that keep an opaque mask.",
      .formula = pooling::kMaxFormula,
      .notes = "The mask is filled with zeros: the backward finds the maxima again in x."};

  static void Infer(auto& a) {
    const Shape shape = pooling::CheckedMaxShape(a);
    a.Output("out", shape, a.tensor("x").dtype);
    a.Output("indices", pooling::MaskShape(shape, pooling::MaxAxes(a)), kInt8);
  }

  static PoolingProblem Lower(const auto& a) {
    return {pooling::Kind::kMax, pooling::MaxAxes(a), a.tensor("x"), a.tensor("out"), nullptr,
            &a.tensor("indices")};
  }
};

struct MaxPool2dWithMaskBackward {
  static constexpr auto kParams =
      Params(pooling::kDy, pooling::kX, Input("indices", "the forward call's mask").Of({kInt8}),
             pooling::kKernel, pooling::kStride, pooling::kPadding, pooling::kDilation,
             pooling::kCeil, pooling::kDx);

  static constexpr Definition kDefinition = {
      .name = "MaxPool2dWithMaskBackward",
      .header = "aclnn_max_pool2d_with_indices_backward.h",
      .summary = "The gradient of MaxPool2dWithMask.",
      .formula = "dx[where the maximum of window p lies in x] += dy[p]",
      .notes = "x must hold what the forward call read. Only the shape of the mask is used."};

  static void Infer(auto& a) {
    const Shape pooled = pooling::CheckedMaxShape(a);
    a.ExpectShape("indices", pooling::MaskShape(pooled, pooling::MaxAxes(a)));
    pooling::InferGradient(a, pooled);
  }

  static UnpoolingProblem Lower(const auto& a) {
    return {pooling::MaxAxes(a), a.tensor("dy"), a.tensor("x"), a.tensor("dx"), nullptr};
  }
};

struct MaxPool {
  static constexpr auto kParams = Params(
      pooling::kX, pooling::kKernel, pooling::kStride, Int("autoPad", "0").LowerHalf().Default(0),
      IntArray("pads", "added at both ends of an axis").Default(0), pooling::kDilation,
      pooling::kCeil, pooling::kOut);

  static constexpr Definition kDefinition = {
      .name = "MaxPool",
      .aten = "max_pool2d(padding=pads[:2])",
      .summary = "The maximum of each window.",
      .formula = pooling::kMaxFormula,
      .notes = "An array has one value or two. pads may also have four, which must all be equal.",
      .dtypes = kNumbers};

  static PoolAxes AxesOf(const auto& a) {
    return SlidingAxes(a.tensor("x"), a.integers("kernel"), a.integers("stride"),
                       a.integers("pads"), a.integers("dilation"), a.on("ceil"));
  }

  static void Infer(auto& a) {
    pooling::ExpectWindow(a);
    pooling::ExpectPair(a, "dilation", 1);
    a.ExpectRange("autoPad", 0, 0);
    a.ExpectRange("pads", 0, kMaxWindowValue);
    const std::span<const int64_t> pads = a.integers("pads");
    if (pads.size() > 2 && (pads.size() != 4 || std::ranges::count(pads, pads[0]) != 4)) {
      Refuse("pads: expected up to 2 values, or 4 that are equal, given ", pads);
    }
    pooling::InferResult(a, pooling::CheckedShape(a, AxesOf(a)));
  }

  static PoolingProblem Lower(const auto& a) {
    return {pooling::Kind::kMax, AxesOf(a), a.tensor("x"), a.tensor("out")};
  }
};

struct AvgPool2d {
  static constexpr auto kParams =
      Params(pooling::kX, pooling::kKernel, pooling::kStride, pooling::kPadding, pooling::kCeil,
             pooling::kCountPad, pooling::kDivisor, pooling::kCube, pooling::kOut);

  static constexpr Definition kDefinition = {
      .name = "AvgPool2d",
      .aten = "avg_pool2d(divisor_override=divisor or None)",
      .header = "aclnn_avgpool2d.h",
      .summary = "The average of each window.",
      .formula = "out[p] = sum(x[p * stride - padding + t]) / count, over the taps t inside x",
      .notes =
          "An array has one value or two. What a window has beyond the padding never counts. An "
          "average of integers is cut toward zero.",
      .dtypes = kFloats | DTypeSet{kInt64}};

  static void Infer(auto& a) { pooling::InferResult(a, pooling::CheckedAverageShape(a)); }

  static PoolingProblem Lower(const auto& a) {
    return pooling::Average(a, pooling::Kind::kAverage, a.tensor("x"), a.tensor("out"));
  }
};

struct AvgPool2dBackward {
  static constexpr auto kParams = Params(
      pooling::kDy, pooling::kShapeOfX, pooling::kKernel, pooling::kStride, pooling::kPadding,
      pooling::kCeil, pooling::kCountPad, pooling::kDivisor, pooling::kCube, pooling::kDx);

  static constexpr Definition kDefinition = {
      .name = "AvgPool2dBackward",
      .aten = "avg_pool2d_backward(divisor_override=divisor or None)",
      .header = "aclnn_avgpool2d_backward.h",
      .summary = "The gradient of AvgPool2d.",
      .formula = "dx[p * stride - padding + t] += dy[p] / count",
      .notes = "Only the shape of x is used."};

  static void Infer(auto& a) { pooling::InferGradient(a, pooling::CheckedAverageShape(a)); }

  static PoolingProblem Lower(const auto& a) {
    return pooling::Average(a, pooling::Kind::kAverageBackward, a.tensor("dy"), a.tensor("dx"));
  }
};

struct AdaptiveAvgPool2d {
  static constexpr auto kParams = Params(pooling::kX, pooling::kOutSize, pooling::kOut);

  static constexpr Definition kDefinition = {
      .name = "AdaptiveAvgPool2d",
      .aten = "_adaptive_avg_pool2d",
      .summary = "Averages over windows that are sized to give a chosen output.",
      .formula = "out[p] = mean(x[floor(p * size / outSize) : ceil((p + 1) * size / outSize)])"};

  static PoolAxes AxesOf(const auto& a) {
    return AdaptiveAxes(a.tensor("x"), a.integers("outSize"));
  }

  static void Infer(auto& a) {
    a.ExpectRank("x", 3, 4);
    pooling::ExpectPair(a, "outSize", 0, false);
    a.Output("out", pooling::CheckedShape(a, AxesOf(a)), a.tensor("x").dtype);
  }

  static PoolingProblem Lower(const auto& a) {
    return {pooling::Kind::kAverage, AxesOf(a), a.tensor("x"), a.tensor("out")};
  }
};

struct AdaptiveAvgPool2dBackward {
  static constexpr auto kParams = Params(pooling::kDy, pooling::kShapeOfX, pooling::kDx);

  static constexpr Definition kDefinition = {
      .name = "AdaptiveAvgPool2dBackward",
      .aten = "_adaptive_avg_pool2d_backward",
      .summary = "The gradient of AdaptiveAvgPool2d.",
      .formula = "dx[each pixel of window p] += dy[p] / the size of the window",
      .notes = "Only the shape of x is used."};

  static PoolAxes AxesOf(const auto& a) {
    return AdaptiveAxes(a.tensor("x"), a.tensor("dy").shape().last(2));
  }

  static void Infer(auto& a) {
    a.ExpectRank("x", 3, 4);
    a.ExpectRank("dy", a.tensor("x").rank, a.tensor("x").rank);
    pooling::InferGradient(a, pooling::CheckedShape(a, AxesOf(a)));
  }

  static PoolingProblem Lower(const auto& a) {
    return {pooling::Kind::kAverageBackward, AxesOf(a), a.tensor("dy"), a.tensor("dx")};
  }
};

struct Im2col {
  static constexpr auto kParams =
      Params(pooling::kX, pooling::kKernel, pooling::kDilation, pooling::kPadding,
             convolution::kStride, Output("out", "[N, C * kH * kW, windows], without N if x is"));

  static constexpr Definition kDefinition = {
      .name = "Im2col",
      .aten = "im2col",
      .summary = "Copies each window of an image to a column.",
      .formula = "out[n, (c, t), p] = x[n, c, p * stride - padding + t * dilation], or 0 outside x",
      .notes = "An array has one value or two.",
      .dtypes = kFloats | DTypeSet{kBool}};

  static PoolAxes AxesOf(const auto& a) {
    return SlidingAxes(a.tensor("x"), a.integers("kernel"), a.integers("stride"),
                       a.integers("padding"), a.integers("dilation"), false);
  }

  static void Infer(auto& a) {
    a.ExpectRank("x", 3, 4);
    pooling::ExpectPair(a, "kernel", 1, false);
    pooling::ExpectPair(a, "dilation", 1, false);
    pooling::ExpectPair(a, "padding", 0, false);
    pooling::ExpectPair(a, "stride", 1, false);
    const TensorView& x = a.tensor("x");
    const auto [rows, columns] = AxesOf(a);
    const Shape taps = {x.dims[x.rank - 3], rows.window.size, columns.window.size};
    const Shape positions = {rows.positions, columns.positions};
    Shape shape = {DenseView(x.dtype, taps).size, DenseView(x.dtype, positions).size};
    if (x.rank == 4) shape.insert(0, x.dims[0]);
    a.Output("out", shape, x.dtype);
  }

  static UnfoldingProblem Lower(const auto& a) {
    return {AxesOf(a), a.tensor("x"), a.tensor("out")};
  }
};

struct Im2colBackward {
  static constexpr auto kParams =
      Params(Input("x", "[N, C * kH * kW, windows], or the same without N"), pooling::kOutSize,
             pooling::kKernel, pooling::kDilation, pooling::kPadding, convolution::kStride,
             Output("out", "[N, C, outSize...], without N if x is"));

  static constexpr Definition kDefinition = {
      .name = "Im2colBackward",
      .aten = "col2im",
      .summary = "Adds each column to its window of an image, as torch.nn.functional.fold.",
      .formula = "out[n, c, p * stride - padding + t * dilation] += x[n, (c, t), p]",
      .notes = "An array has one value or two.",
      .dtypes = kFloats | DTypeSet{kBool}};

  static PoolAxes AxesOf(const auto& a) {
    const std::span<const int64_t> size = a.integers("outSize");
    return SlidingAxes(DenseView(kBool, Shape{ValueFor(size, 0), ValueFor(size, 1)}),
                       a.integers("kernel"), a.integers("stride"), a.integers("padding"),
                       a.integers("dilation"), false);
  }

  static void Infer(auto& a) {
    a.ExpectRank("x", 2, 3);
    pooling::ExpectPair(a, "outSize", 0, false);
    pooling::ExpectPair(a, "kernel", 1, false);
    pooling::ExpectPair(a, "dilation", 1, false);
    pooling::ExpectPair(a, "padding", 0, false);
    pooling::ExpectPair(a, "stride", 1, false);
    const TensorView& x = a.tensor("x");
    const auto [rows, columns] = AxesOf(a);
    const int64_t taps = rows.window.size * columns.window.size, last = x.rank - 1;
    const int64_t channels = x.dims[last - 1] / taps;
    Shape shape = x.shape();
    if (x.dims[last - 1] % taps != 0) shape[last - 1] = std::max<int64_t>(channels, 1) * taps;
    shape[last] = DenseView(kBool, Shape{rows.positions, columns.positions}).size;
    a.ExpectShape("x", shape);
    shape[last - 1] = channels;
    shape[last] = rows.pixels;
    shape.push_back(columns.pixels);
    a.Output("out", shape, x.dtype);
    convolution::ExpectKindOfX(a, "out");
  }

  static FoldingProblem Lower(const auto& a) { return {AxesOf(a), a.tensor("x"), a.tensor("out")}; }
};

}  // namespace opsnn::ops
