// Weights that are prepared ahead of their products: rearranged, or quantized.
#pragma once

#include "engine/arguments.h"
#include "engine/quantized_product.h"
#include "graph/value.h"

namespace opsnn::ops {

struct TransMatmulWeight {
  static constexpr auto kParams = Params(InPlace("weight", "a right operand of later products"));
  static constexpr Definition kDefinition = {
      .name = "TransMatmulWeight",
      .summary = "Prepares a weight for matrix products, which here leaves it as it is.",
      .formula = "weight = weight",
      .notes =
          "The products take any strides, and read `ACL_FORMAT_FRACTAL_NZ` as ordinary ones. So "
          "`aclnnCalculateMatmulWeightSizeV2`, a single call in the same header, gives the plain "
          "size in bytes.",
      .dtypes = kFloats | DTypeSet{kInt8}};

  static void Infer(auto& a) { a.ExpectRank("weight", 2); }
  static void Compose(const auto& /*a*/, Value& /*weight*/) {}
};

struct WeightQuantBatchMatmulV2 {
  static constexpr auto kParams = Params(
      Input("x", "the left operand, [M, K]"),
      Input("w", "the quantized right operand, [K, N]").Of({kInt8, kInt4}),
      Input("scale", "[ceil(K / groupSize), N]; or, without groups, [1, N], [N] or one number"),
      Input("offset", "added to w before scaling; shaped like scale").Optional(),
      Input("outScale", "not supported: must be null").Optional().Of(kReals),
      Input("outOffset", "not supported: must be null").Optional().Of(kReals),
      Input("bias", "added to the result, and broadcast to it").Optional().SafeIfSame(),
      Int("groupSize", "the rows of w that share a row of scale; 0 for all").LowerHalf().Default(0),
      Output("out", "the result, [M, N]"));
  static constexpr Definition kDefinition = {
      .name = "WeightQuantBatchMatmulV2",
      .summary = "The product of a matrix with a quantized weight.",
      .formula = "out = x @ ((w + offset) * scale) + bias",
      .notes =
          "Weights are expanded to float32 and never rounded to x's dtype. `ACL_INT4` is signed, "
          "with the even element of a byte in its lower half; its strides and offset count "
          "elements. It is fastest with w contiguous along K, groups of a multiple of 32, and no "
          "offset. With `OPSNN_QUANTIZE_ACTIVATIONS=1`, such a product in groups of 32 rounds x "
          "as `QuantizedLinear` does, and is computed in integers.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  static void Infer(auto& a) {
    if (a.on("outScale") || a.on("outOffset")) {
      Refuse(a.on("outScale") ? "outScale" : "outOffset",
             ": expected null, since quantized outputs are not supported, given a tensor");
    }
    a.ExpectRank("x", 2, 2);
    a.ExpectRank("w", 2, 2);
    a.ExpectRange("groupSize", 0);
    const TensorView &x = a.tensor("x"), &w = a.tensor("w"), &scale = a.tensor("scale");
    const int64_t depth = x.dims[1], columns = w.dims[1], group = a.integer("groupSize");
    a.ExpectShape("w", {depth, columns});
    if (group > 0) {
      a.ExpectShape("scale", {depth / group + (depth % group != 0 ? 1 : 0), columns});
    } else {
      ExpectBroadcastsTo("scale", scale, {1, columns});
    }
    a.ExpectShape("offset", scale.shape());
    if (const TensorView* bias = a.optional("bias"))
      ExpectBroadcastsTo("bias", *bias, {x.dims[0], columns});
    a.Output("out", {x.dims[0], columns}, x.dtype);
  }

  static QuantizedProductProblem Lower(const auto& a) {
    const TensorView &x = a.tensor("x"), &w = a.tensor("w");
    const int64_t depth = x.dims[1], group = a.integer("groupSize");
    const QuantizedMatrix right{
        .base = w.base,
        .dtype = w.dtype,
        .first = w.offset,
        .row_stride = MatrixOf(w).row_stride,
        .column_stride = MatrixOf(w).column_stride,
        .group = group > 0 && group < depth ? group : std::max<int64_t>(depth, 1),
        .scale = MatrixOf(a.tensor("scale")),
        .offset = MatrixOf(a.optional("offset")),
        .has_offset = a.on("offset")};
    const TensorView& out = a.tensor("out");
    return {out.size > 0 ? GemmSize{x.dims[0], w.dims[1], depth} : GemmSize{}, MatrixOf(x), right,
            MatrixOf(a.optional("bias")), MatrixOf(out)};
  }
};

}  // namespace opsnn::ops
