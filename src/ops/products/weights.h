// Weights that are prepared ahead of their products: rearranged, or quantized.
#pragma once

#include "engine/arguments.h"
#include "engine/quantized_product.h"
#include "graph/value.h"
#include "ops/derived.h"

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
      Input("x", "the left operand, [..., M, K]"),
      Input(
          "w",
          "the quantized right operand, [..., K, N]; in int32, [..., K, N / 8] or [..., K / 8, N]")
          .Of({kInt8, kInt4, kInt32}),
      Input("scale", "[ceil(K / groupSize), N]; or, without groups, [1, N], [N] or one number"),
      Input("offset", "added to w before scaling; shaped like scale").Optional(),
      Input("outScale",
            "makes out int8: [1, N], [N] or one number. In 64 bits, TransQuantParamV2's")
          .Optional()
          .Of({kFloat32, kInt64, kUint64}),
      Input("outOffset", "likewise; it takes the place of a packed one").Optional(),
      Input("bias", "added to the result, and broadcast to [M, N]").Optional().SafeIfSame(),
      Int("groupSize", "the rows of w that share a row of scale; 0 for all").LowerHalf().Default(0),
      Output("out", "the result, [..., M, N]").Of({kFloat32, kFloat16, kBfloat16, kInt8}));
  static constexpr Definition kDefinition = {
      .name = "WeightQuantBatchMatmulV2",
      .summary = "The product of a matrix with a quantized weight.",
      .formula =
          "out = x @ ((w + offset) * scale) + bias\n"
          "with outScale: out = round(out * outScale + outOffset)",
      .notes =
          "Weights are expanded to float32 and never rounded to x's dtype. `ACL_INT4` is signed, "
          "with the even element of a byte in its lower half; its strides and offset count "
          "elements. An int32 holds eight such elements. It is fast if w is contiguous along N, or "
          "along K with K and the groups multiples of 32. With `OPSNN_QUANTIZE_ACTIVATIONS=1`, a "
          "product of the second kind, in groups of 32 and without an offset, rounds x as "
          "`QuantizedLinear` does, and is computed in integers.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  static void Infer(auto& a) {
    if (a.on("outOffset") && !a.on("outScale"))
      Refuse("outOffset: expected null, since outScale is, given a tensor");
    a.ExpectRank("x", 2);
    a.ExpectRank("w", 2);
    a.ExpectRange("groupSize", 0);
    const TensorView &x = a.tensor("x"), &scale = a.tensor("scale");
    const Shape shape = CodeProductShape(x.shape(), "w", a.tensor("w"));
    const int64_t columns = shape[shape.rank() - 1], group = a.integer("groupSize");
    if (group > 0) {
      a.ExpectShape("scale", {CeilDiv(x.dims[x.rank - 1], group), columns});
    } else {
      ExpectBroadcastsTo("scale", scale, {1, columns});
    }
    a.ExpectShape("offset", scale.shape());
    if (a.on("outScale")) ExpectBroadcastsTo("outScale", a.tensor("outScale"), {1, columns});
    if (a.on("outOffset")) ExpectBroadcastsTo("outOffset", a.tensor("outOffset"), {1, columns});
    if (a.on("bias")) ExpectBroadcastsTo("bias", a.tensor("bias"), {x.dims[x.rank - 2], columns});
    a.Output("out", shape, a.on("outScale") ? kInt8 : x.dtype);
    if (a.on("outScale") != (a.tensor("out").dtype == kInt8))
      a.ExpectDType("out", a.on("outScale") ? kInt8 : x.dtype);
  }

  static QuantizedProductProblem Lower(const auto& a) {
    const TensorView &x = a.tensor("x"), &w = a.tensor("w"), &out = a.tensor("out");
    const int64_t depth = x.dims[x.rank - 1], group = a.integer("groupSize");
    QuantizedProductProblem p{{},
                              MatrixOf(x),
                              CodesOf(w, PackedPlaceOf(w, depth)),
                              MatrixOf(a.optional("bias")),
                              MatrixOf(out),
                              MatrixOf(a.optional("outScale")),
                              MatrixOf(a.optional("outOffset"))};
    if (group > 0 && group < depth) p.right.group = group;
    p.right.scale = MatrixOf(a.tensor("scale"));
    p.right.offset = MatrixOf(a.optional("offset"));
    p.right.has_offset = a.on("offset");
    if (out.size == 0) return p;
    p.size = {out.dims[out.rank - 2], out.dims[out.rank - 1], depth};
    for (int place = 3; place <= out.rank; ++place) {
      const Axes<3>::Offsets at{StrideFromEnd(x, place), CodeStrideFromEnd(w, place),
                                StrideFromEnd(out, place)};
      const int64_t size = out.dims[out.rank - place];
      const bool joined =
          at[1] == 0 &&
          JoinRows(
              p.size.rows, size,
              {{&p.left.row_stride, at[0]}, {&p.bias.row_stride, 0}, {&p.out.row_stride, at[2]}});
      if (!joined) p.batch.Add(size, at);
    }
    return p;
  }
};

struct WeightQuantBatchMatmulV3 : Form<WeightQuantBatchMatmulV2> {
  static constexpr auto& kOld = WeightQuantBatchMatmulV2::kParams;
  static constexpr auto kParams =
      Params(kOld[0], kOld[1], kOld[2], kOld[3], kOld[4], kOld[5], kOld[6], kOld[7],
             Int("innerPrecise", "both compute at full precision")
                 .In({0, 1, "0 or 1"})
                 .LowerHalf()
                 .Default(0),
             kOld[8]);
  static constexpr Definition kDefinition =
      Named({.name = "WeightQuantBatchMatmulV3",
             .summary = "WeightQuantBatchMatmulV2 with one more argument.",
             .notes = ""});
};

struct WeightQuantBatchMatmulNz : Form<WeightQuantBatchMatmulV2> {
  static constexpr Definition kDefinition =
      Named({.name = "WeightQuantBatchMatmulNz",
             .summary = "WeightQuantBatchMatmulV2, for a w that is labelled `FRACTAL_NZ`.",
             .notes = ""});
};

}  // namespace opsnn::ops
