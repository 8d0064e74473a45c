// Attention for inference, as llama.cpp and torch_npu call it.
#pragma once

#include "ops/products/attention_modes.h"

namespace opsnn::ops {

struct FusedInferAttentionScoreV2 {
  static constexpr auto kParams = [] {
    using namespace attention;
    return Params(
        Input("q", "the queries"), Input("k", "the keys, in a list of one").List(),
        Input("v", "the values, in a list of one").List(),
        Input("bias", "added to the scores; broadcasts to [B, heads, Sq, Skv]").Optional(),
        kHidingMask, NoArray("qLens"), NoArray("kvLens"), NoTensor("deqScale1"),
        NoTensor("quantScale1"), NoTensor("deqScale2"), NoTensor("quantScale2"),
        NoTensor("quantOffset2"), NoTensor("antiScale"), NoTensor("antiOffset"),
        NoTensor("blockTable"), NoTensor("qPad"), NoTensor("kvPad"), NoTensor("kAntiScale"),
        NoTensor("kAntiOffset"), NoTensor("vAntiScale"), NoTensor("vAntiOffset"),
        NoTensor("kPrefix"), NoTensor("vPrefix"), NoArray("prefixLen"),
        Int("heads", "the number of query heads").Default(1),
        Double("scale", "the factor of the dot products").In(kFinite).Default(1), kPreTokens,
        kNextTokens, LayoutChoice("BSH,BSND,BNSD"),
        Int("kvHeads", "the number of key and value heads, which divides heads; 0 for as many")
            .Default(0),
        kSparseMode, kInnerPrecise, NoMode("blockSize"), NoMode("antiMode"),
        Bool("wantLse", "whether to write lse"), NoMode("kAntiMode"), NoMode("vAntiMode"),
        Output("out", "the result: like q, with the features of v"),
        Output("lse", "log(sum(exp(scores))) of each query, [B, heads, Sq, 1]").UsedIf("wantLse"));
  }();
  static constexpr Definition kDefinition = {
      .name = "FusedInferAttentionScoreV2",
      .summary = "Dot-product attention with grouped query heads.",
      .formula = "scores = scale * (q @ k.T) + bias\nout    = softmax(scores) @ v",
      .notes =
          "scale is 1 by default. Pass 1 / sqrt(D) for what F.scaled_dot_product_attention does by "
          "default. The scores are never held whole. A query that sees no key gives zeros and an "
          "lse of 0, as in PyTorch. Hidden keys may be skipped, so a NaN in them need not show. "
          "Sparse modes 2 to 4 do not read mask. preTokens and nextTokens of 65535 or more mean no "
          "limit, even with more keys than that. The tensors may differ in dtype."};

  static int64_t KeyHeads(const auto& a) {
    return a.on("kvHeads") ? a.integer("kvHeads") : a.integer("heads");
  }

  static void Infer(auto& a) {
    using namespace attention;
    RefuseUnsupported(a.call());
    a.ExpectLength("k", 1, 1);
    a.ExpectLength("v", 1, 1);
    a.ExpectRange("heads", 1);
    a.ExpectRange("kvHeads", 0);
    const int64_t heads = a.integer("heads"), key_heads = KeyHeads(a);
    if (heads % key_heads != 0) {
      Refuse("kvHeads: expected a divisor of heads, ", heads, ", given ", key_heads);
    }

    const Layout layout = LayoutOf(a);
    a.ExpectRank("q", RankOf(layout), RankOf(layout));
    a.ExpectRank("k", RankOf(layout), RankOf(layout));
    a.ExpectRank("v", RankOf(layout), RankOf(layout));
    const HeadSizes q = SizesOf(a.tensor("q"), layout, heads);
    const HeadSizes v = SizesOf(a.tensor("v"), layout, key_heads);
    const int64_t keys = SizesOf(a.tensor("k"), layout, key_heads).positions;
    a.ExpectShape("q", ShapeOf(q, layout));
    a.ExpectShape("k", ShapeOf({q.batch, key_heads, keys, q.features}, layout));
    a.ExpectShape("v", ShapeOf({q.batch, key_heads, keys, v.features}, layout));
    ExpectWithinLimits("q", q);
    ExpectWithinLimits("v[0]", v);
    const Shape scores{q.batch, heads, q.positions, keys};
    if (const TensorView* bias = a.optional("bias")) ExpectBroadcastsTo("bias", *bias, scores);
    CheckMask(a, scores);
    const DType dtype =
        Promote(a.tensor("q").dtype, Promote(a.tensor("k").dtype, a.tensor("v").dtype));
    a.Output("out", ShapeOf({q.batch, heads, q.positions, v.features}, layout), dtype);
    a.Output("lse", {q.batch, heads, q.positions, 1}, AtLeastFloat32(dtype));
  }

  static AttentionProblem Lower(const auto& a) {
    using namespace attention;
    if (WritesNothing(a)) return {};
    const Layout layout = LayoutOf(a);
    AttentionInputs in = InputsOf(SizesOf(a.tensor("q"), layout, a.integer("heads")),
                                  SizesOf(a.tensor("v"), layout, KeyHeads(a)));
    in.query = HeadsOf(a.tensor("q"), layout, in.features);
    in.key = HeadsOf(a.tensor("k"), layout, in.features);
    in.value = HeadsOf(a.tensor("v"), layout, in.value_features);
    in.scale = a.number("scale");
    in.bias = HeadsOf(a.optional("bias"));
    HideKeys(a, in, /*endless=*/65535);
    return {in, HeadsOf(a.tensor("out"), layout, in.value_features), {HeadsOf(a.optional("lse"))}};
  }
};

}  // namespace opsnn::ops
