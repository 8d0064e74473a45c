// Resizing the last one to three axes, and the gradients of that.
#pragma once

#include "engine/resampling.h"
#include "ops/convolution/convolution.h"

namespace opsnn::ops::upsampling {

using enum Filter;

// How an entry point takes its scales. Any scale that is not positive is absent.
enum class Scales { kNone, kZeroIfAbsent, kMinusOneIfAbsent, kFloats };

inline constexpr std::string_view kShapes[] = {"[N, C, L]", "[N, C, H, W]", "[N, C, D, H, W]"};
inline constexpr Param kOutSize = IntArray("outSize", "the resized axes of the output");
inline constexpr Param kInSize = IntArray("inSize", "the whole shape of the input");
inline constexpr Param kAlign =
    Bool("alignCorners", "keep the centres of the corner pixels in place, and ignore the scales");
inline constexpr Param kOut = Output("out", "x's shape, with outSize at the end");

constexpr Param ScaleAlong(int axis, int axes, Scales scales) {
  constexpr std::string_view kNames[] = {"scalesD", "scalesH", "scalesW"};
  return (scales == Scales::kFloats ? Float : Double)(
             axes == 1 ? "scales" : kNames[axis],
             "output pixels for each input pixel; unless it is positive, the sizes decide")
      .In(kFinite)
      .Default(scales == Scales::kZeroIfAbsent ? 0 : -1);
}

// Those given, alignCorners if the filter has it, the scales, and the result.
template <int kAxes, Filter kFilter, Scales kScales>
constexpr auto ParamsWith(const Param& result, const auto&... first) {
  constexpr int kScaleCount = kScales == Scales::kNone ? 0 : kAxes;
  std::array<Param, sizeof...(first) + !IsNearest(kFilter) + kScaleCount + 1> params{first...};
  size_t next = sizeof...(first);
  if (!IsNearest(kFilter)) params[next++] = kAlign;
  for (int axis = 3 - kScaleCount; axis < 3; ++axis)
    params[next++] = ScaleAlong(axis, kAxes, kScales);
  params[next] = result;
  return params;
}

// Of a call whose parameters are those above. The first is what it reads.
inline ResamplingProblem ProblemOf(const Call& call, int axes, Filter filter, bool transposed) {
  const int last = call.param_count() - 1;
  ResamplingProblem problem = {filter, axes, call.tensor(0, 0), call.tensor(last, 0), transposed};
  for (int p = last - 1, axis = 2; p > 0; --p) {
    const Param& param = call.param(p);
    const double number = call.arguments[p].number;
    if (param.kind == Param::Kind::kBool) problem.align_corners = call.is_on(p);
    if (param.kind != Param::Kind::kDouble) continue;
    const bool was_rounded =
        param.width == Param::Width::kFloat && static_cast<float>(number) == number;
    problem.scales[axis--] = was_rounded ? AsWritten(static_cast<float>(number)) : number;
  }
  return problem;
}

// `shape`, with outSize at the end. One value serves all axes.
Shape CheckedResize(const auto& a, std::string_view argument, Shape shape, int axes) {
  if (a.integers("outSize").size() != 1) a.ExpectLength("outSize", axes, axes);
  a.ExpectRange("outSize", 1, kMaxWindowValue);
  for (int k = 0; k < axes; ++k) {
    int64_t& size = shape[shape.rank() - axes + k];
    if (size < 1 || size > kMaxWindowValue) {
      Refuse(argument, ": expected 1 to ", kMaxWindowValue, " pixels along an axis, given ", size);
    }
    size = ValueFor(a.integers("outSize"), k);
  }
  return shape;
}

constexpr std::string_view FormulaOf(Filter filter) {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): some have two lines.
  constexpr std::string_view kFormulas[] = {
      "out[p] = x[floor(p / scale)]",
      "out[p] = x[floor((p + 0.5) / scale)]",
      "out[p] = sum(x[i] * max(1 - |i - place|, 0)), along each axis\n"
      "place = (p + 0.5) / scale - 0.5, or p * (size - 1) / (outSize - 1) with alignCorners",
      "out[p] = sum(x[i] * cubic(i - place)), along each axis, with Keys' cubic for a = -0.75\n"
      "place = (p + 0.5) / scale - 0.5, or p * (size - 1) / (outSize - 1) with alignCorners",
      "out[p] = sum(x[i] * w[i]) / sum(w[i]), along each axis\n"
      "w[i] = max(1 - |i + 0.5 - (p + 0.5) / scale| * min(scale, 1), 0)",
      "out[p] = sum(x[i] * w[i]) / sum(w[i]), along each axis, with Keys' cubic for a = -0.5\n"
      "w[i] = cubic((i + 0.5 - (p + 0.5) / scale) * min(scale, 1))"};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  return kFormulas[static_cast<int>(filter)];
}

template <int kAxes, Filter kFilter, Scales kScales = Scales::kZeroIfAbsent>
struct Forward {
  static constexpr bool kMayLackBatch = kAxes == 2 && kScales == Scales::kNone;
  static constexpr auto kParams = ParamsWith<kAxes, kFilter, kScales>(
      kOut, Input("x", kMayLackBatch ? "[N, C, H, W] or [C, H, W]" : kShapes[kAxes - 1]), kOutSize);

  static constexpr Definition Named(std::string_view name, std::string_view aten,
                                    std::string_view header = {}) {
    return {.name = name,
            .aten = aten,
            .header = header,
            .summary = IsNearest(kFilter) ? "Resizes, up or down, by repeating or dropping pixels."
                       : kFilter <= kCubic
                           ? "Resizes by interpolation, with the pixels at the ends repeated."
                           : "Resizes with a filter that widens as the image shrinks.",
            .formula = FormulaOf(kFilter),
            .notes = IsNearest(kFilter)
                         ? "The pixels are those that PyTorch picks in a contiguous tensor, its "
                           "rounding included. By default the scale is outSize / size."
                     : kAxes == 2
                         ? "Places are rounded as in PyTorch: to fp32, unless x is float64. uint8 "
                           "is computed in PyTorch's fixed point, and mixes with no other dtype."
                         : "Places are rounded as in PyTorch: to fp32, unless x is float64.",
            .dtypes = IsNearest(kFilter) || kAxes == 2 ? kFloats | DTypeSet{kUint8} : kFloats};
  }

  static void Infer(auto& a) {
    a.ExpectRank("x", kAxes + 2 - kMayLackBatch, kAxes + 2);
    const TensorView& x = a.tensor("x");
    a.Output("out", CheckedResize(a, "x", x.shape(), kAxes), x.dtype);
    if (!IsNearest(kFilter)) convolution::ExpectKindOfX(a, "out");
  }

  static ResamplingProblem Lower(const auto& a) {
    return ProblemOf(a.call(), kAxes, kFilter, false);
  }
};

template <int kAxes, Filter kFilter, Scales kScales = Scales::kZeroIfAbsent>
struct Backward {
  static constexpr auto kParams =
      ParamsWith<kAxes, kFilter, kScales>(Output("dx", "gradient of the input"),
                                          Input("dy", "gradient of the output"), kOutSize, kInSize);

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {.name = name,
            .aten = aten,
            .summary = "The gradient of the upsampling operator of this name.",
            .formula = "dx[i] = sum(dy[p] * the weight of x[i] in out[p])",
            .notes = "The weights are those of PyTorch's gradient, its rounding included."};
  }

  static void Infer(auto& a) {
    a.ExpectLength("inSize", kAxes + 2, kAxes + 2);
    a.ExpectRange("inSize", 0);
    a.ExpectShape("dy", CheckedResize(a, "inSize", a.integers("inSize"), kAxes));
    a.Output("dx", a.integers("inSize"), a.tensor("dy").dtype);
  }

  static ResamplingProblem Lower(const auto& a) {
    return ProblemOf(a.call(), kAxes, kFilter, true);
  }
};

struct Nearest1d : Forward<1, kNearest, Scales::kNone> {
  static constexpr Definition kDefinition = Named("UpsampleNearest1d", "upsample_nearest1d");
};

struct Nearest1dV2 : Forward<1, kNearest, Scales::kFloats> {
  static constexpr Definition kDefinition = Named("UpsampleNearest1dV2", "upsample_nearest1d");
};

struct Nearest1dBackward : Backward<1, kNearest, Scales::kMinusOneIfAbsent> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearest1dBackward", "upsample_nearest1d_backward");
};

struct Nearest2d : Forward<2, kNearest, Scales::kNone> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearest2d", "upsample_nearest2d", "aclnn_upsample_nearest_2d.h");
};

struct Nearest2dV2 : Forward<2, kNearest, Scales::kFloats> {
  static constexpr Definition kDefinition = Named("UpsampleNearest2dV2", "upsample_nearest2d");
};

struct Nearest2dBackward : Backward<2, kNearest, Scales::kMinusOneIfAbsent> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearest2dBackward", "upsample_nearest2d_backward");
};

struct Nearest3d : Forward<3, kNearest> {
  static constexpr Definition kDefinition = Named("UpsampleNearest3d", "upsample_nearest3d");
};

struct Nearest3dBackward : Backward<3, kNearest> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearest3dBackward", "upsample_nearest3d_backward");
};

struct NearestExact1d : Forward<1, kNearestExact> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearestExact1d", "_upsample_nearest_exact1d");
};

struct NearestExact1dBackward : Backward<1, kNearestExact> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearestExact1dBackward", "_upsample_nearest_exact1d_backward");
};

struct NearestExact2d : Forward<2, kNearestExact> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearestExact2d", "_upsample_nearest_exact2d");
};

struct NearestExact2dBackward : Backward<2, kNearestExact> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearestExact2dBackward", "_upsample_nearest_exact2d_backward");
};

struct NearestExact3d : Forward<3, kNearestExact> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearestExact3d", "_upsample_nearest_exact3d");
};

struct NearestExact3dBackward : Backward<3, kNearestExact> {
  static constexpr Definition kDefinition =
      Named("UpsampleNearestExact3dBackward", "_upsample_nearest_exact3d_backward");
};

struct Linear1d : Forward<1, kLinear, Scales::kMinusOneIfAbsent> {
  static constexpr Definition kDefinition = Named("UpsampleLinear1d", "upsample_linear1d");
};

struct Linear1dBackward : Backward<1, kLinear> {
  static constexpr Definition kDefinition =
      Named("UpsampleLinear1dBackward", "upsample_linear1d_backward");
};

struct Bilinear2d : Forward<2, kLinear> {
  static constexpr Definition kDefinition = Named("UpsampleBilinear2d", "upsample_bilinear2d");
};

struct Bilinear2dBackward : Backward<2, kLinear> {
  static constexpr Definition kDefinition =
      Named("UpsampleBilinear2dBackward", "upsample_bilinear2d_backward");
};

struct Bilinear2dBackwardV2 : Backward<2, kLinear> {
  static constexpr Definition kDefinition =
      Named("UpsampleBilinear2dBackwardV2", "upsample_bilinear2d_backward");
};

struct Trilinear3d : Forward<3, kLinear> {
  static constexpr Definition kDefinition = Named("UpsampleTrilinear3d", "upsample_trilinear3d");
};

struct Trilinear3dBackward : Backward<3, kLinear> {
  static constexpr Definition kDefinition =
      Named("UpsampleTrilinear3dBackward", "upsample_trilinear3d_backward");
};

struct Bicubic2d : Forward<2, kCubic> {
  static constexpr Definition kDefinition = Named("UpsampleBicubic2d", "upsample_bicubic2d");
};

struct Bicubic2dBackward : Backward<2, kCubic> {
  static constexpr Definition kDefinition =
      Named("UpsampleBicubic2dBackward", "upsample_bicubic2d_backward");
};

struct Bilinear2dAA : Forward<2, kAntialiasedLinear> {
  static constexpr Definition kDefinition =
      Named("UpsampleBilinear2dAA", "_upsample_bilinear2d_aa");
};

struct Bilinear2dAABackward : Backward<2, kAntialiasedLinear> {
  static constexpr Definition kDefinition =
      Named("UpsampleBilinear2dAABackward", "_upsample_bilinear2d_aa_backward");
};

struct Bicubic2dAA : Forward<2, kAntialiasedCubic> {
  static constexpr Definition kDefinition = Named("UpsampleBicubic2dAA", "_upsample_bicubic2d_aa");
};

struct Bicubic2dAAGrad : Backward<2, kAntialiasedCubic> {
  static constexpr Definition kDefinition =
      Named("UpsampleBicubic2dAAGrad", "_upsample_bicubic2d_aa_backward");
};

// But for Nearest2d, which the first table of this family holds.
using Operators =
    OperatorList<Nearest1d, Nearest1dV2, Nearest1dBackward, Nearest2dV2, Nearest2dBackward,
                 Nearest3d, Nearest3dBackward, NearestExact1d, NearestExact1dBackward,
                 NearestExact2d, NearestExact2dBackward, NearestExact3d, NearestExact3dBackward,
                 Linear1d, Linear1dBackward, Bilinear2d, Bilinear2dBackward, Bilinear2dBackwardV2,
                 Trilinear3d, Trilinear3dBackward, Bicubic2d, Bicubic2dBackward, Bilinear2dAA,
                 Bilinear2dAABackward, Bicubic2dAA, Bicubic2dAAGrad>;

}  // namespace opsnn::ops::upsampling
