// Copies into another order or format.
#pragma once

#include "ops/layers/common.h"

namespace opsnn::ops::layers {

struct NpuFormatCast {
  static constexpr auto kParams = Params(kX.SafeIfSame(), kOut);
  static constexpr Definition kDefinition = {
      .name = "NpuFormatCast",
      .summary = "Gives a tensor another format, which here is a copy.",
      .formula = "out = x",
      .notes =
          "Both tensors may have any format. A format is only a label, and the strides say where "
          "the elements lie. So `aclnnNpuFormatCastCalculateSizeAndFormat`, a single call in the "
          "same header, gives the tensor's own shape as that of the storage.",
      .dtypes = kReals};

  static void Infer(auto& a) { a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype); }

  static CopyProblem Lower(const auto& a) { return {a.call(), a.tensor("out"), a.tensor("x")}; }
};

struct ConfusionTranspose {
  static constexpr auto kParams =
      Params(kX, IntArray("perm", "for each axis after the permutation, the axis before it"),
             IntArray("shape", "the shape to take, with as many elements as x"),
             Bool("transposeFirst", "permute and then reshape, not the reverse"), kOut);
  static constexpr Definition kDefinition = {
      .name = "ConfusionTranspose",
      .summary = "A permutation and a reshape in one copy.",
      .formula = "out = transposeFirst ? reshape(permute(x)) : permute(reshape(x))",
      .dtypes = kNumbersAndBool};

  static TensorView Permuted(const TensorView& x, std::span<const int64_t> axes) {
    Shape shape, strides;
    for (const int64_t axis : axes) {
      shape.push_back(x.dims[(axis + x.rank) % x.rank]);
      strides.push_back(x.strides[(axis + x.rank) % x.rank]);
    }
    return Restrided(x, shape, strides);
  }

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const std::span<const int64_t> shape = a.integers("shape");
    a.ExpectLength("shape", 0, kMaxRank);
    a.ExpectRange("shape", 0);
    TensorView reshaped;
    if (!Describe(reshaped, x.dtype, shape, nullptr, 0, nullptr) || reshaped.size != x.size) {
      Refuse("shape: expected one of ", x.size, " elements, given ", shape);
    }
    const int rank = a.on("transposeFirst") ? x.rank : reshaped.rank;
    a.ExpectLength("perm", rank, rank);
    a.axes("perm", rank);
    if (!a.on("transposeFirst")) reshaped = Permuted(reshaped, a.integers("perm"));
    a.Output("out", reshaped.shape(), x.dtype);
  }

  static void Compose(const auto& a, Value x, Value& out) {
    if (x.size == 0) return;
    if (!a.on("transposeFirst")) x = Reshaping(x, a.integers("shape"));
    DeliverReshaped(x.With(Permuted(x, a.integers("perm"))), out);
  }
};

}  // namespace opsnn::ops::layers
