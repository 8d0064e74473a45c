// From a joint projection to the operands of attention.
#pragma once

#include <cmath>

#include "engine/split_heads.h"
#include "ops/compose.h"

namespace opsnn::ops {

struct TransformBiasRescaleQkv {
  static constexpr auto kParams =
      Params(Input("qkv", "queries, keys and values side by side, [B, T, 3 * D]"),
             Input("qkvBias", "their bias, [3 * D]"), Int("numHeads", "a divisor of D").Default(1),
             Output("q", "the queries, [B, numHeads, T, D / numHeads]"),
             Output("k", "the keys, likewise"), Output("v", "the values, likewise"));
  static constexpr Definition kDefinition = {
      .name = "TransformBiasRescaleQkv",
      .aten = "_transform_bias_rescale_qkv",
      .summary = "Adds a projection's bias, splits it into heads, and scales the queries.",
      .formula = "q, k, v = the thirds of qkv + qkvBias,  q = q / sqrt(D / numHeads)"};

  static void Infer(auto& a) {
    a.ExpectRank("qkv", 3, 3);
    a.ExpectRange("numHeads", 1, INT32_MAX);
    const TensorView& qkv = a.tensor("qkv");
    const int64_t heads = a.integer("numHeads"), width = qkv.dims[2] / (3 * heads);
    if (qkv.dims[2] % (3 * heads) != 0) {
      Refuse("qkv: expected a last size that is a multiple of 3 * numHeads, which is ", 3 * heads,
             ", given shape ", qkv.shape());
    }
    a.ExpectShape("qkvBias", {qkv.dims[2]});
    const Shape shape = {qkv.dims[0], heads, qkv.dims[1], width};
    a.Output("q", shape, qkv.dtype);
    a.Output("k", shape, qkv.dtype);
    a.Output("v", shape, qkv.dtype);
  }

  static double ScaleFor(const TensorView& q) {
    return 1 / std::sqrt(static_cast<double>(q.dims[3]));
  }

  static SplitHeadsProblem Lower(const auto& a) {
    const TensorView& q = a.tensor("q");
    return {
        &a.tensor("qkv"), &a.tensor("qkvBias"), {&q, &a.tensor("k"), &a.tensor("v")}, ScaleFor(q)};
  }

  static void Compose(const auto& /*a*/, Value qkv, Value bias, Value& q, Value& k, Value& v) {
    if (qkv.size == 0) return;
    const int64_t heads = q.dims[1], width = q.dims[3];
    qkv = Reshaping(qkv, {qkv.dims[0], qkv.dims[1], 3, heads, width});
    bias = Reshaping(bias, {3, heads, 1, width});
    const auto part = [&](int third) { return Transposed(Selected(qkv, 2, third), 1, 2); };
    Eval<elementwise::Muls>(part(0) + Selected(bias, 0, 0), ScaleFor(q), q);
    Eval<elementwise::Add>(part(1), Selected(bias, 0, 1), kDefault, k);
    Eval<elementwise::Add>(part(2), Selected(bias, 0, 2), kDefault, v);
  }
};

}  // namespace opsnn::ops
