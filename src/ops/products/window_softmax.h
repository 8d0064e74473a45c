// The softmax of attention within windows, as in the Swin Transformer.
#pragma once

#include "ops/compose.h"
#include "ops/normalization/softmax.h"

namespace opsnn::ops::attention {

struct MaskedSoftmaxWithRelPosBias {
  static constexpr auto kParams =
      Params(Input("x", "the dot products: [B, windows, heads, Sq, Skv]"),
             Input("mask", "added to the scores; broadcasts to x").Optional(),
             Input("bias", "of the relative positions; broadcasts to x"),
             Double("scale", "the factor of x").In(kFinite).Default(1),
             Int("precisionMode", "must be 0")
                 .In({0, 0, "0, since other modes are not supported"})
                 .Default(0),
             Output("out", "the weights, shaped like x"));
  static constexpr Definition kDefinition = {
      .name = "MaskedSoftmaxWithRelPosBias",
      .summary = "The softmax of attention within windows, as in the Swin Transformer.",
      .formula = "out = softmax(scale * x + mask + bias, -1)",
      .notes =
          "x may have any rank. No source says what scale multiplies; here it is x alone, as in "
          "Swin. A mask of more than two axes must have the rank of x, since broadcasting would "
          "take its windows for heads."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    if (const TensorView* mask = a.optional("mask")) {
      if (mask->rank > 2) a.ExpectRank("mask", x.rank, x.rank);
      ExpectBroadcastsTo("mask", *mask, x.shape());
    }
    ExpectBroadcastsTo("bias", a.tensor("bias"), x.shape());
    a.Output("out", x.shape(), x.dtype);
  }

  static void Compose(const auto& a, Value x, Value mask, Value bias, Value& out) {
    Value scores = Eval<elementwise::Add>(bias, x, a.number("scale"));
    if (mask.graph != nullptr) scores = scores + mask;
    Eval<Softmax>(scores, -1, out);
  }
};

}  // namespace opsnn::ops::attention
