// Pooling to a chosen size, and its inverse, over the last two or three axes.
#pragma once

#include "ops/convolution/volume_pooling.h"

namespace opsnn::ops {
namespace adaptive {

using pooling::Kind;

template <int kAxes>
inline constexpr Param kX = kAxes == 2 ? pooling::kX : volumes::kX;
template <int kAxes>
inline constexpr Param kOutSize = kAxes == 2 ? pooling::kOutSize : volumes::kOutSize;

template <int kAxes>
void ExpectOutSize(const auto& a, int64_t least) {
  a.ExpectRank("x", kAxes + 1, kAxes + 2);
  if (a.integers("outSize").size() != 1) a.ExpectLength("outSize", kAxes, kAxes);
  a.ExpectRange("outSize", least, kMaxWindowValue);
}

template <int kAxes>
struct Forward {
  static auto AxesOf(const auto& a) {
    return AdaptiveAxes<kAxes>(a.tensor("x"), a.integers("outSize"));
  }

  static Shape CheckedShape(const auto& a) {
    ExpectOutSize<kAxes>(a, 0);
    CheckIndexable("x", a.tensor("x").shape().last(kAxes));
    return pooling::CheckedShape(a, AxesOf(a));
  }
};

template <int kAxes>
struct Backward {
  static auto AxesOf(const auto& a) {
    return AdaptiveAxes<kAxes>(a.tensor("x"), a.tensor("dy").shape().last(kAxes));
  }

  static Shape CheckedShape(const auto& a) {
    a.ExpectRank("x", kAxes + 1, kAxes + 2);
    a.ExpectRank("dy", a.tensor("x").rank, a.tensor("x").rank);
    CheckIndexable("x", a.tensor("x").shape().last(kAxes));
    CheckIndexable("dy", a.tensor("dy").shape().last(kAxes));
    return pooling::CheckedShape(a, AxesOf(a));
  }
};

template <int kAxes>
struct Maxima : Forward<kAxes> {
  static constexpr auto kParams =
      Params(kX<kAxes>, kOutSize<kAxes>, pooling::kOut,
             Output("indices", "each maximum's place among its channel's pixels").Of(kIndexTypes));

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {
        .name = name,
        .aten = aten,
        .summary = "Maxima over windows that are sized to give a chosen output.",
        .formula = "out[p] = max(x[floor(p * size / outSize) : ceil((p + 1) * size / outSize)])",
        .notes = "Of equal maxima the first counts, and NaN beats every number."};
  }

  static void Infer(auto& a) {
    const Shape shape = Maxima::CheckedShape(a);
    pooling::InferResult(a, shape);
    a.Output("indices", shape, kInt64);
  }

  static PoolingProblem Lower(const auto& a) {
    return volumes::Pooling(Kind::kMax, Maxima::AxesOf(a), a.tensor("x"), a.tensor("out"),
                            &a.tensor("indices"));
  }
};

template <int kAxes>
struct MaximaBackward : Backward<kAxes> {
  static constexpr auto kParams =
      Params(pooling::kDy, kX<kAxes>.SafeIfSame(), volumes::kSavedIndices, pooling::kDx);

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {.name = name,
            .aten = aten,
            .summary = "The gradient of adaptive max pooling.",
            .formula = "dx[indices[p]] += dy[p]",
            .notes = "Only the shape of x is used. An index outside the image is refused."};
  }

  static void Infer(auto& a) {
    const Shape pooled = MaximaBackward::CheckedShape(a);
    pooling::InferGradient(a, pooled);
    a.ExpectShape("indices", pooled);
  }

  static UnpoolingProblem Lower(const auto& a) {
    return volumes::Unpooling(MaximaBackward::AxesOf(a), a.tensor("dy"), a.tensor("indices"),
                              a.tensor("dx"));
  }
};

template <int kAxes>
struct Unpooling {
  static constexpr Param kIndices =
      Input("indices", "each element's place among its channel's pixels").Of(kIndexTypes);
  static constexpr Param kOut = Output("out", "x's shape, with outSize at the end");

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {.name = name,
            .aten = aten,
            .summary = "Puts pooled maxima back where they were found, among zeros.",
            .formula = "out[indices[p]] = x[p]",
            .notes = "Of equal indices the last counts. One outside the output is refused."};
  }

  static void Infer(auto& a) {
    ExpectOutSize<kAxes>(a, 1);
    const TensorView& x = a.tensor("x");
    a.ExpectShape("indices", x.shape());
    const Shape shape = PooledShape(x, AdaptiveAxes<kAxes>(x, a.integers("outSize")));
    CheckIndexable("outSize", std::span(shape.end() - kAxes, kAxes));
    a.Output("out", shape, x.dtype);
  }

  static UnpoolingProblem Lower(const auto& a) {
    const TensorView &x = a.tensor("x"), &out = a.tensor("out");
    UnpoolingProblem problem = volumes::Unpooling(AdaptiveAxes<kAxes>(out, x.shape().last(kAxes)),
                                                  x, a.tensor("indices"), out);
    problem.replaces = true;
    return problem;
  }
};

}  // namespace adaptive

struct AdaptiveAvgPool3d : adaptive::Forward<3> {
  static constexpr auto kParams = Params(volumes::kX, volumes::kOutSize, volumes::kOut);

  static constexpr Definition kDefinition = {.name = "AdaptiveAvgPool3d",
                                             .aten = "_adaptive_avg_pool3d",
                                             .summary = AdaptiveAvgPool2d::kDefinition.summary,
                                             .formula = AdaptiveAvgPool2d::kDefinition.formula};

  static void Infer(auto& a) { pooling::InferResult(a, CheckedShape(a)); }

  static PoolingProblem Lower(const auto& a) {
    return volumes::Pooling(volumes::Kind::kAverage, AxesOf(a), a.tensor("x"), a.tensor("out"));
  }
};

struct AdaptiveAvgPool3dBackward : adaptive::Backward<3> {
  static constexpr auto kParams = Params(volumes::kDy, volumes::kShapeOfX, volumes::kDx);

  static constexpr Definition kDefinition = {
      .name = "AdaptiveAvgPool3dBackward",
      .aten = "_adaptive_avg_pool3d_backward",
      .summary = "The gradient of AdaptiveAvgPool3d.",
      .formula = AdaptiveAvgPool2dBackward::kDefinition.formula,
      .notes = "Only the shape of x is used."};

  static void Infer(auto& a) { pooling::InferGradient(a, CheckedShape(a)); }

  static PoolingProblem Lower(const auto& a) {
    return volumes::Pooling(volumes::Kind::kAverageBackward, AxesOf(a), a.tensor("dy"),
                            a.tensor("dx"));
  }
};

struct AdaptiveMaxPool2d : adaptive::Maxima<2> {
  static constexpr Definition kDefinition = Named("AdaptiveMaxPool2d", "adaptive_max_pool2d");
};

struct AdaptiveMaxPool3d : adaptive::Maxima<3> {
  static constexpr Definition kDefinition = Named("AdaptiveMaxPool3d", "adaptive_max_pool3d");
};

struct AdaptiveMaxPool2dBackward : adaptive::MaximaBackward<2> {
  static constexpr Definition kDefinition =
      Named("AdaptiveMaxPool2dBackward", "adaptive_max_pool2d_backward");
};

struct AdaptiveMaxPool3dBackward : adaptive::MaximaBackward<3> {
  static constexpr Definition kDefinition =
      Named("AdaptiveMaxPool3dBackward", "adaptive_max_pool3d_backward");
};

struct MaxUnpool2d : adaptive::Unpooling<2> {
  static constexpr auto kParams = Params(pooling::kX, kIndices, pooling::kOutSize, kOut);
  static constexpr Definition kDefinition = Named("MaxUnpool2d", "max_unpool2d");
};

struct MaxUnpool3d : adaptive::Unpooling<3> {
  static constexpr auto kParams = Params(volumes::kX, kIndices, volumes::kOutSize,
                                         IntArray("stride", "ignored: outSize says all").Default(1),
                                         IntArray("padding", "ignored").Default(0), kOut);
  static constexpr Definition kDefinition = Named("MaxUnpool3d", "max_unpool3d");
};

}  // namespace opsnn::ops
