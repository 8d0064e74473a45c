// A copy of any strided view of a stretch of memory.
#pragma once

#include "ops/compose.h"

namespace opsnn::ops::movement {

struct AsStrided {
  static constexpr auto kParams =
      Params(Input("x", "a vector: all the elements that the view may reach"),
             IntArray("shape", "that of the view"), IntArray("strides", "its steps, none negative"),
             Int("offset", "the number of its first element").Default(0), kOut);
  static constexpr Definition kDefinition = {
      .name = "AsStrided",
      .summary = "A copy of torch.as_strided of a vector.",
      .formula = "out[i, j] = x[offset + i * strides[0] + j * strides[1]]",
      .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const std::span<const int64_t> shape = a.integers("shape"), strides = a.integers("strides");
    a.ExpectRank("x", 1, 1);
    a.ExpectLength("shape", 0, kMaxRank);
    a.ExpectLength("strides", shape.size(), shape.size());
    a.ExpectRange("shape", 0);
    a.ExpectRange("strides", 0);
    a.ExpectRange("offset", 0);
    if (DenseView(x.dtype, shape).size > 0) {
      __int128 last = a.integer("offset");
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        last += __int128{shape[axis] - 1} * strides[axis];
      }
      if (last >= x.size) {
        Refuse("strides: expected a view within the ", x.size, " elements of x, given ", strides,
               " for shape ", shape, " from offset ", a.integer("offset"));
      }
    }
    a.Output("out", shape, x.dtype);
  }

  static void Compose(const auto& a, const Value& x, Value& out) {
    if (out.size == 0) return;
    const Shape shape = a.integers("shape");
    Shape strides = a.integers("strides");
    for (int axis = 0; axis < shape.rank(); ++axis) {
      strides[axis] = shape[axis] > 1 ? strides[axis] * StepOf(x, 0) : 0;
    }
    const Value view = x.With(Restrided(x, shape, strides, a.integer("offset") * StepOf(x, 0)));
    CopyInto(out, Reshaping(view, out.shape()));
  }
};

}  // namespace opsnn::ops::movement
