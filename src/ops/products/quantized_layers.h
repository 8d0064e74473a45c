// The layers of a model that opsnn.quantize has converted.
#pragma once

#include "engine/arguments.h"
#include "engine/integer_product.h"

namespace opsnn::ops {

inline constexpr Param kCodes =
    Input("weight", "the codes, [ceil(N / 16), ceil(K / 32), bits, 16, 4], with 8 or 4 bits")
        .Of({kInt8, kUint8});
inline constexpr Param kCodeScales = Input("scale", "[ceil(N / 16), ceil(K / 32), 16]");
inline constexpr Param kOutFeatures = Int("outFeatures", "N, the number of rows of W");

void ExpectInterleavedWeights(auto& a, int64_t depth) {
  a.ExpectRange("outFeatures", 0);
  const int64_t panels = CeilDiv(a.integer("outFeatures"), kPanelColumns);
  const int64_t groups = CeilDiv(depth, kGroupDepth);
  const TensorView& weight = a.tensor("weight");
  const int64_t bits = weight.rank == 5 ? weight.dims[2] : 0;
  if (bits != 8 && bits != 4) {
    Refuse("weight: expected shape ", Shape{panels, groups, 8, kPanelColumns, kCodeWordBytes},
           ", or the same with 4 bits along axis 2, given ", weight.shape());
  }
  a.ExpectShape("weight", {panels, groups, bits, kPanelColumns, kCodeWordBytes});
  a.ExpectShape("scale", {panels, groups, kPanelColumns});
}

struct QuantizedLinear {
  static constexpr auto kParams =
      Params(Input("x", "the activations, [..., K]"), kCodes, kCodeScales,
             Input("bias", "[N]").Optional(), kOutFeatures,
             Input("inputScale", "[K], which multiplies each row of x in float32").Optional(),
             Output("out", "the result, [..., N]"));
  static constexpr Definition kDefinition = {
      .name = "QuantizedLinear",
      .prefix = "opsnn",
      .summary = "A linear layer with int8 or int4 weights, computed in integers.",
      .formula = "out = quantized(x * inputScale) @ W^T + bias",
      .notes =
          "The bytes `weight[n / 16, g, :, n % 16, :]` hold the signed codes of "
          "`W[n, 32 g : 32 g + 32]` in order, the first of two 4-bit codes in the lower half of a "
          "byte, and `scale[n / 16, g, n % 16]` multiplies them. This layout is the same on every "
          "processor, and is fastest when contiguous. Each 32 elements of a row of x are rounded "
          "to the nearest multiples of 1/127 of their largest magnitude. An infinity or a NaN in "
          "x makes its whole row of out NaN.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  static void Infer(auto& a) {
    a.ExpectRank("x", 1);
    const TensorView& x = a.tensor("x");
    ExpectInterleavedWeights(a, x.dims[x.rank - 1]);
    a.ExpectShape("bias", {a.integer("outFeatures")});
    a.ExpectShape("inputScale", {x.dims[x.rank - 1]});
    Shape shape = x.shape();
    shape[x.rank - 1] = a.integer("outFeatures");
    a.Output("out", shape, x.dtype);
  }

  static IntegerProductProblem Lower(const auto& a) {
    const TensorView &x = a.tensor("x"), &out = a.tensor("out");
    IntegerProductProblem problem;
    for (int axis = x.rank - 2; axis >= 0 && out.size > 0; --axis) {
      problem.rows.Add(x.dims[axis], {StepOf(x, axis), StepOf(out, axis)});
    }
    problem.rows.Merge();
    const auto [rows, strides] = problem.rows[0];
    problem.size = {rows, a.integer("outFeatures"), x.dims[x.rank - 1]};
    if (out.size == 0) problem.size = {};
    problem.left = {DataOf(x), x.dtype, strides[0], StrideFromEnd(x, 1)};
    problem.factors = MatrixOf(a.optional("inputScale"));
    problem.bias = MatrixOf(a.optional("bias"));
    problem.out = {DataOf(out), out.dtype, strides[1], StrideFromEnd(out, 1)};
    problem.right = {&a.tensor("weight"), &a.tensor("scale")};
    return problem;
  }
};

struct QuantizedEmbedding {
  static constexpr auto kParams = Params(
      kCodes, kCodeScales, Input("indices", "rows of W").Of({kInt64, kInt32}), kOutFeatures,
      Int("inFeatures", "K, the number of columns of W"), Output("out", "the rows, [..., K]"));
  static constexpr Definition kDefinition = {
      .name = "QuantizedEmbedding",
      .prefix = "opsnn",
      .summary = "Looks rows up in the weight of a `QuantizedLinear`, as a tied embedding does.",
      .formula = "out[k..., :] = W[indices[k...], :]",
      .notes = "An output that is inferred is float32.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  static void Infer(auto& a) {
    a.ExpectRange("inFeatures", 0);
    ExpectInterleavedWeights(a, a.integer("inFeatures"));
    a.ExpectRank("indices", 0, kMaxRank - 1);
    Shape shape = a.tensor("indices").shape();
    shape.push_back(a.integer("inFeatures"));
    a.Output("out", shape, kFloat32);
  }

  static QuantizedLookupProblem Lower(const auto& a) {
    return {{&a.tensor("weight"), &a.tensor("scale")},
            a.integer("outFeatures"),
            &a.tensor("indices"),
            &a.tensor("out")};
  }
};

}  // namespace opsnn::ops
