// Attention for inference.
#pragma once

#include "engine/arguments.h"
#include "engine/attention.h"
#include "engine/product.h"

namespace opsnn::ops {
namespace attention {

inline constexpr std::string_view kMustBeNull = "not supported: must be null";
inline constexpr std::string_view kMustBeZero = "not supported: must be 0";

constexpr Param NoTensor(std::string_view name) {
  return Input(name, kMustBeNull).Optional().Of(kReals);
}
constexpr Param NoArray(std::string_view name) { return IntArray(name, kMustBeNull).Optional(); }
constexpr Param NoMode(std::string_view name) {
  return Int(name, kMustBeZero).In({0, 0, "0, since other modes are not supported"}).Default(0);
}
// Clients say 65535 for no limit, even with more keys than that.
constexpr Param NoWindow(std::string_view name) {
  return Int(name, "at least 65535, which means no limit")
      .In({65535, DBL_MAX, "at least 65535, since windows are not supported"})
      .Default(INT32_MAX);
}

// In the order of the choices of `layout`.
enum class Layout { kBsh, kBsnd, kBnsd };

struct HeadSizes {
  int64_t batch, heads, positions, features;
};

inline HeadSizes SizesOf(const TensorView& x, Layout layout, int64_t heads) {
  if (layout == Layout::kBsh) return {x.dims[0], heads, x.dims[1], x.dims[2] / heads};
  const int head_axis = layout == Layout::kBsnd ? 2 : 1;
  return {x.dims[0], heads, x.dims[3 - head_axis], x.dims[3]};
}

inline Shape ShapeOf(const HeadSizes& x, Layout layout) {
  if (layout == Layout::kBsnd) return {x.batch, x.positions, x.heads, x.features};
  if (layout == Layout::kBnsd) return {x.batch, x.heads, x.positions, x.features};
  int64_t hidden = 0;
  if (__builtin_mul_overflow(x.heads, x.features, &hidden)) {
    Refuse("heads: expected a count whose features can be counted, given ", x.heads);
  }
  return {x.batch, x.positions, hidden};
}

inline Heads HeadsOf(const TensorView& x, Layout layout, int64_t features) {
  if (x.size == 0) return {{nullptr, x.dtype}};
  Matrix first = MatrixOf(x);
  if (layout == Layout::kBsh) return {first, StrideFromEnd(x, 3), features * first.column_stride};
  int64_t head_stride = StrideFromEnd(x, 3);
  if (layout == Layout::kBsnd) std::swap(head_stride, first.row_stride);
  return {first, StrideFromEnd(x, 4), head_stride};
}

}  // namespace attention

struct FusedInferAttentionScoreV2 {
  static constexpr auto kParams = [] {
    using namespace attention;
    return Params(
        Input("q", "the queries"), Input("k", "the keys, in a list of one").List(),
        Input("v", "the values, in a list of one").List(),
        Input("bias", "added to the scores; broadcasts to [B, heads, Sq, Skv]").Optional(),
        NoTensor("mask"), NoArray("qLens"), NoArray("kvLens"), NoTensor("deqScale1"),
        NoTensor("quantScale1"), NoTensor("deqScale2"), NoTensor("quantScale2"),
        NoTensor("quantOffset2"), NoTensor("antiScale"), NoTensor("antiOffset"),
        NoTensor("blockTable"), NoTensor("qPad"), NoTensor("kvPad"), NoTensor("kAntiScale"),
        NoTensor("kAntiOffset"), NoTensor("vAntiScale"), NoTensor("vAntiOffset"),
        NoTensor("kPrefix"), NoTensor("vPrefix"), NoArray("prefixLen"),
        Int("heads", "the number of query heads").Default(1),
        Double("scale", "the factor of the dot products").In(kFinite).Default(1),
        NoWindow("preTokens"), NoWindow("nextTokens"),
        Choice("layout", "the axes: Batch, poSition, N heads, D features; H is N times D",
               "BSH,BSND,BNSD")
            .Default(0),
        Int("kvHeads", "the number of key and value heads, which divides heads; 0 for as many")
            .Default(0),
        NoMode("sparseMode"),
        Int("innerPrecise", "ignored: everything is computed in float32 or better")
            .In({0, 3, "a number from 0 to 3"})
            .Default(0),
        NoMode("blockSize"), NoMode("antiMode"), Bool("wantLse", "not supported: must be false"),
        NoMode("kAntiMode"), NoMode("vAntiMode"),
        Output("out", "the result: like q, with the features of v"),
        Output("lse", "ignored").UsedIf("wantLse"));
  }();
  static constexpr Definition kDefinition = {
      .name = "FusedInferAttentionScoreV2",
      .summary = "Dot-product attention with grouped query heads.",
      .formula = "out = softmax(scale * (q @ k.T) + bias) @ v",
      .notes =
          "scale is 1 by default. Pass 1 / sqrt(D) for what F.scaled_dot_product_attention does by "
          "default. The scores are never held whole. A query whose scores are all -inf gives "
          "zeros, as in "
          "PyTorch. Keys that the bias hides with -inf may be skipped, so a NaN in them need not "
          "show. The tensors may differ in dtype."};

  static attention::Layout LayoutOf(const auto& a) {
    return static_cast<attention::Layout>(a.integer("layout"));
  }
  static int64_t KeyHeads(const auto& a) {
    return a.on("kvHeads") ? a.integer("kvHeads") : a.integer("heads");
  }

  static void Infer(auto& a) {
    for (const int p : ParamsIn(a.call().on)) {
      if (kParams[p].meaning != attention::kMustBeNull) continue;
      Refuse(kParams[p].name, ": expected null, since it is not supported, given one");
    }
    if (a.on("wantLse")) Refuse("wantLse: expected false, since it is not supported, given true");
    a.ExpectLength("k", 1, 1);
    a.ExpectLength("v", 1, 1);
    a.ExpectRange("heads", 1);
    a.ExpectRange("kvHeads", 0);
    const int64_t heads = a.integer("heads"), key_heads = KeyHeads(a);
    if (heads % key_heads != 0) {
      Refuse("kvHeads: expected a divisor of heads, ", heads, ", given ", key_heads);
    }

    const attention::Layout layout = LayoutOf(a);
    const int rank = layout == attention::Layout::kBsh ? 3 : 4;
    a.ExpectRank("q", rank, rank);
    a.ExpectRank("k", rank, rank);
    a.ExpectRank("v", rank, rank);
    const attention::HeadSizes q = SizesOf(a.tensor("q"), layout, heads);
    const int64_t keys = SizesOf(a.tensor("k"), layout, key_heads).positions;
    const int64_t value_features = SizesOf(a.tensor("v"), layout, key_heads).features;
    a.ExpectShape("q", ShapeOf(q, layout));
    a.ExpectShape("k", ShapeOf({q.batch, key_heads, keys, q.features}, layout));
    a.ExpectShape("v", ShapeOf({q.batch, key_heads, keys, value_features}, layout));
    if (const TensorView* bias = a.optional("bias")) {
      ExpectBroadcastsTo("bias", *bias, {q.batch, heads, q.positions, keys});
    }
    if (std::max(q.features, value_features) > kMostFeatures) {
      Refuse(q.features > kMostFeatures ? "q" : "v[0]", ": expected at most ", kMostFeatures,
             " features in a head, given ", std::max(q.features, value_features));
    }
    a.Output("out", ShapeOf({q.batch, heads, q.positions, value_features}, layout),
             Promote(a.tensor("q").dtype, Promote(a.tensor("k").dtype, a.tensor("v").dtype)));
  }

  static AttentionProblem Lower(const auto& a) {
    const attention::Layout layout = LayoutOf(a);
    const attention::HeadSizes q = SizesOf(a.tensor("q"), layout, a.integer("heads"));
    const attention::HeadSizes v = SizesOf(a.tensor("v"), layout, KeyHeads(a));
    if (a.tensor("out").size == 0) return {.group = 1};
    const TensorView* bias = a.optional("bias");
    return {.batch = q.batch,
            .key_heads = v.heads,
            .group = q.heads / v.heads,
            .queries = q.positions,
            .keys = v.positions,
            .features = q.features,
            .value_features = v.features,
            .query = HeadsOf(a.tensor("q"), layout, q.features),
            .key = HeadsOf(a.tensor("k"), layout, q.features),
            .value = HeadsOf(a.tensor("v"), layout, v.features),
            .bias = bias != nullptr ? HeadsOf(*bias, attention::Layout::kBnsd, 0) : Heads(),
            .out = HeadsOf(a.tensor("out"), layout, v.features),
            .scale = a.number("scale")};
  }

 private:
  static constexpr int64_t kMostFeatures = 1 << 16;  // The workspace grows with them.
};

}  // namespace opsnn::ops
