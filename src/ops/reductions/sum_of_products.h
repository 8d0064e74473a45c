// The gradient of a broadcast factor. Other operators call it; it has no entry point of its own.
#pragma once

#include "ops/reductions/reducers.h"
#include "ops/reductions/shapes.h"

namespace opsnn::ops {

struct SumOfProducts {
  static constexpr auto kParams =
      Params(Input("x", "one factor").SafeIfSame(), Input("y", "the other").SafeIfSame(),
             Double("factor", "multiplies each sum").Default(1),
             Overwritten("out", "the sums, with size 1 along each reduced axis"));

  static constexpr Definition kDefinition = {
      .name = "SumOfProducts",
      .prefix = "opsnn",
      .summary = "Products summed over the axes along which out has size 1.",
      .formula = "out = factor * sum(x * y)",
      .notes = "x and y broadcast, and out has the rank of their product."};

  static void Infer(auto& a) {
    Shape shape = BroadcastShape(a.tensor("x"), "y", a.tensor("y"));
    a.ExpectRank("out", shape.rank(), shape.rank());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (a.tensor("out").dims[axis] == 1) shape[axis] = 1;
    }
    a.ExpectShape("out", shape);
  }

  static Reduction Lower(const auto& a) {
    const TensorView& out = a.tensor("out");
    uint32_t axes = 0;
    for (int axis = 0; axis < out.rank; ++axis) axes |= out.dims[axis] == 1 ? 1U << axis : 0;
    return {.reducer = kReducer<DotProduct>,
            .x = a.tensors("x"),
            .out = a.tensors("out"),
            .axes = axes,
            .finish = {.factor = a.number("factor")},
            .others = {&a.tensor("y")}};
  }
};

}  // namespace opsnn::ops
