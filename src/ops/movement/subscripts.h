// Reading and writing x[i, :, j], as PyTorch does for tensors of integers.
#pragma once

#include "engine/joint_indexing.h"
#include "ops/movement/params.h"

namespace opsnn::ops::movement {

inline constexpr Param kSubscripts =
    Input("indices",
          "int32 or int64 places for the leading axes, or any tensor of shape [0] for a whole axis")
        .List()
        .Of(kReals);

JointIndices SubscriptsOf(const auto& a) { return {a.tensor("x"), a.tensors("indices")}; }

// The shape of x[indices].
Shape CheckSubscripts(const auto& a) {
  const TensorView& x = a.tensor("x");
  a.ExpectRank("x", 1);
  a.ExpectLength("indices", 1, x.rank);
  const Shape shape = SubscriptsOf(a).ResultShape();
  DenseView(kInt64, shape);  // Refuses a size that overflows.
  return shape;
}

struct Index {
  static constexpr auto kParams = Params(kX, kSubscripts, kOut);
  static constexpr Definition kDefinition = {
      .name = "Index",
      .aten = "index.Tensor",
      .summary = "x[indices], for tensors of integers.",
      .formula = "out[k..., :] = x[indices[0][k...], indices[1][k...], :]",
      .notes =
          "The indices broadcast, and their axes take the place of the indexed ones if those are "
          "neighbours, and otherwise come first. A negative index counts from the back, and one "
          "out of range is refused. If every tensor has shape [0], the last is an empty index. "
          "Boolean masks are refused, since the shape of the result would depend on their values.",
      .dtypes = kReals};

  static void Infer(auto& a) { a.Output("out", CheckSubscripts(a), a.tensor("x").dtype); }

  static JointGatherProblem Lower(const auto& a) { return {SubscriptsOf(a), a.tensor("out")}; }
};

struct IndexPutImpl {
  static constexpr auto kParams =
      Params(InPlace("x", "the tensor to change"), kSubscripts,
             Input("values", "of the dtype of x, broadcast to the shape of x[indices]"),
             Bool("accumulate", "adds the values, in place of storing them"),
             Bool("unsafe", "ignored: the indices are always checked"));
  static constexpr Definition kDefinition = {
      .name = "IndexPutImpl",
      .aten = "index_put_",
      .summary = "x[indices] = values. With accumulate and an x of zeros, the gradient of Index.",
      .formula = "x'[indices] = values, or x'[indices] += values",
      .notes =
          "The indices are as for Index. The last of equal indices wins, or their terms are added "
          "in row-major order. 16-bit sums are kept in fp32 and rounded once.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    ExpectBroadcastsTo("values", a.tensor("values"), CheckSubscripts(a));
    a.ExpectDType("values", a.tensor("x").dtype);
  }

  static JointScatterProblem Lower(const auto& a) {
    return {SubscriptsOf(a), a.tensor("values"), a.on("accumulate")};
  }
};

}  // namespace opsnn::ops::movement
