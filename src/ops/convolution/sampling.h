// Reading images at the points of a grid, the gradients of that, and affine grids.
#pragma once

#include "engine/arguments.h"
#include "engine/pooling.h"
#include "engine/sampling.h"

namespace opsnn::ops {
namespace sampling {

template <int kAxes>
inline constexpr Param kX = Input("x", kAxes == 2 ? "[N, C, H, W]" : "[N, C, D, H, W]");
template <int kAxes>
inline constexpr Param kGrid =
    Input("grid", kAxes == 2 ? "[N, oH, oW, 2]: places along W and H, from -1 to 1"
                             : "[N, oD, oH, oW, 3]: places along W, H and D, from -1 to 1");
template <int kAxes>
inline constexpr Param kInterpolation = Int("interpolationMode",
                                            kAxes == 2 ? "0 linear, 1 nearest, 2 cubic"
                                                       : "0 linear, 1 nearest")
                                            .Default(0);
inline constexpr Param kOutside =
    Int("paddingMode", "beyond the image lie 0 zeros, 1 its border, 2 its reflection").Default(0);
inline constexpr Param kAlign =
    Bool("alignCorners", "-1 and 1 are the corner pixels' centres, and not their outer edges");

// That of the values at the grid's points.
Shape CheckedValueShape(const auto& a, int axes) {
  a.ExpectRank("x", axes + 2, axes + 2);
  a.ExpectRange("interpolationMode", 0, axes == 2 ? 2 : 1);
  a.ExpectRange("paddingMode", 0, 2);
  const TensorView &x = a.tensor("x"), &grid = a.tensor("grid");
  for (int axis = 1; axis < x.rank; ++axis) {
    if ((axis == 1 || x.dims[axis] > 0) && x.dims[axis] <= kMaxWindowValue) continue;
    Refuse("x: expected images of at least one pixel, and sizes below 2^31, given shape ",
           x.shape());
  }
  CheckIndexable("x", x.shape().last(axes));
  Shape points = {x.dims[0]};
  for (int axis = 1; axis <= axes; ++axis) points.push_back(DimOf(grid, axis));
  Shape values = points;
  points.push_back(axes);
  a.ExpectShape("grid", points);
  values.insert(1, x.dims[1]);
  return values;
}

SamplingRule RuleOf(const auto& a) {
  return {static_cast<Interpolation>(a.integer("interpolationMode")),
          static_cast<Outside>(a.integer("paddingMode")), a.on("alignCorners")};
}

template <int kAxes>
struct Forward {
  static constexpr auto kParams = Params(kX<kAxes>, kGrid<kAxes>, kInterpolation<kAxes>, kOutside,
                                         kAlign, Output("out", "[N, C, the grid's points...]"));

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {.name = name,
            .aten = aten,
            .summary = "Interpolates each channel at the points of a grid.",
            .formula =
                "out[n, c, p] = x[n, c] at ((grid[n, p] + 1) * size - 1) / 2,\n"
                "or at (grid[n, p] + 1) * (size - 1) / 2 with alignCorners",
            .notes =
                "Places are worked out in fp32, or in float64 if any tensor has that. The nearest "
                "of two pixels equally far is the even one."};
  }

  static void Infer(auto& a) {
    a.Output("out", CheckedValueShape(a, kAxes),
             Promote(a.tensor("x").dtype, a.tensor("grid").dtype));
  }

  static SamplingProblem Lower(const auto& a) {
    return {RuleOf(a), a.tensor("x"), a.tensor("grid"), a.tensor("out")};
  }
};

template <int kAxes>
struct Backward {
  static constexpr auto kParams =
      Params(Input("dy", "gradient of the output"), kX<kAxes>, kGrid<kAxes>, kInterpolation<kAxes>,
             kOutside, kAlign, BoolArray("mask", "whether to give dx and dgrid"),
             Output("dx", "gradient of x").UsedIf("mask", 0),
             Output("dgrid", "gradient of the grid").UsedIf("mask", 1));

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {.name = name,
            .aten = aten,
            .summary = "The gradients of grid sampling.",
            .formula =
                "dx[n, c, i] = sum(dy[n, c, p] * the weight of pixel i at point p)\n"
                "dgrid[n, p] = sum(dy[n, c, p] * the slope of x[n, c] at point p)",
            .notes =
                "An output that the mask leaves out may be null or any tensor, and is not written. "
                "dx has the same bits on any number of threads."};
  }

  static void Infer(auto& a) {
    a.ExpectLength("mask", 2, 2);
    a.ExpectShape("dy", CheckedValueShape(a, kAxes));
    a.Output("dx", a.tensor("x").shape(), a.tensor("x").dtype);
    a.Output("dgrid", a.tensor("grid").shape(), a.tensor("grid").dtype);
  }

  static SamplingProblem Lower(const auto& a) {
    return {RuleOf(a), a.tensor("x"),    a.tensor("grid"),   a.tensor("dy"),
            true,      a.optional("dx"), a.optional("dgrid")};
  }
};

}  // namespace sampling

struct GridSampler2D : sampling::Forward<2> {
  static constexpr Definition kDefinition = Named("GridSampler2D", "grid_sampler_2d");
};

struct GridSampler3D : sampling::Forward<3> {
  static constexpr Definition kDefinition = Named("GridSampler3D", "grid_sampler_3d");
};

struct GridSampler2DBackward : sampling::Backward<2> {
  static constexpr Definition kDefinition =
      Named("GridSampler2DBackward", "grid_sampler_2d_backward");
};

struct GridSampler3DBackward : sampling::Backward<3> {
  static constexpr Definition kDefinition =
      Named("GridSampler3DBackward", "grid_sampler_3d_backward");
};

struct AffineGrid {
  static constexpr auto kParams =
      Params(Input("theta", "[N, 2, 3] or [N, 3, 4]"),
             IntArray("size", "[N, C, H, W] or [N, C, D, H, W], of which C is ignored"),
             sampling::kAlign, Output("out", "[N, H, W, 2] or [N, D, H, W, 3]"));

  static constexpr Definition kDefinition = {
      .name = "AffineGrid",
      .aten = "affine_grid_generator",
      .summary = "The grid that makes grid sampling apply an affine map.",
      .formula = "out[n, h, w] = theta[n] @ (place(w), place(h), 1), with places from -1 to 1",
      .notes = "An axis of one pixel has it at 0."};

  static void Infer(auto& a) {
    a.ExpectLength("size", 4, 5);
    a.ExpectRange("size", 0, kMaxWindowValue);
    Shape shape = a.integers("size");
    const int64_t axes = shape.rank() - 2;
    a.ExpectShape("theta", {shape[0], axes, axes + 1});
    shape.erase(1);
    shape.push_back(axes);
    a.Output("out", shape, a.tensor("theta").dtype);
  }

  static AffineGridProblem Lower(const auto& a) {
    return {a.tensor("theta"), a.tensor("out"), a.on("alignCorners")};
  }
};

}  // namespace opsnn::ops
