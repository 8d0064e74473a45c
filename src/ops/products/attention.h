// Attention as PyTorch has it, and its gradients.
#pragma once

#include <cmath>

#include "ops/products/attention_checks.h"

namespace opsnn::ops {
namespace attention {

inline constexpr Param kQuery = Input("query", "[B, H, Sq, D]");
inline constexpr Param kKey = Input("key", "[B, Hkv, Skv, D], where Hkv divides H");
inline constexpr Param kValue = Input("value", "[B, Hkv, Skv, Dv]");
inline constexpr Param kMask =
    Input("mask",
          "true where a query sees a key, or added to the scores; broadcasts to [B, H, Sq, Skv]")
        .Optional()
        .Of(kFloats | DTypeSet{kBool});
inline constexpr Param kDropoutP =
    Double("dropoutP", "the probability of dropping a weight").In(kUpToOne).Default(0);
inline constexpr Param kIsCausal = Bool("isCausal", "whether query i sees no key beyond key i");
inline constexpr Param kScale =
    Number("scale", "the factor of the dot products; 1 / sqrt(D) if absent").In(kFinite).Optional();
inline constexpr Param kSeed = Input("seed", "the key of dropout's stream, read when the call runs")
                                   .As(Param::Form::kOneElement)
                                   .Of({kInt64})
                                   .UsedIf("dropoutP");

inline HeadSizes SizesOf(const TensorView& x) {
  return {x.dims[0], x.dims[1], x.dims[2], x.dims[3]};
}

// Returns the sizes of the result.
HeadSizes CheckOperands(auto& a) {
  a.ExpectRank("query", 4, 4);
  a.ExpectRank("key", 4, 4);
  a.ExpectRank("value", 4, 4);
  const HeadSizes q = SizesOf(a.tensor("query")), k = SizesOf(a.tensor("key"));
  const HeadSizes v = SizesOf(a.tensor("value"));
  ExpectGroups("key", q.heads, k.heads);
  a.ExpectShape("key", {q.batch, k.heads, k.positions, q.features});
  a.ExpectShape("value", {q.batch, k.heads, k.positions, v.features});
  ExpectWithinLimits("query", q);
  ExpectWithinLimits("value", v);
  if (const TensorView* mask = a.optional("mask")) {
    ExpectBroadcastsTo("mask", *mask, {q.batch, q.heads, q.positions, k.positions});
  }
  a.ExpectCount("seed", 1);
  return {q.batch, q.heads, q.positions, v.features};
}

AttentionProblem ProblemOf(const auto& a) {
  if (WritesNothing(a)) return {};
  AttentionInputs in = InputsOf(SizesOf(a.tensor("query")), SizesOf(a.tensor("value")));
  in.query = HeadsOf(a.tensor("query"));
  in.key = HeadsOf(a.tensor("key"));
  in.value = HeadsOf(a.tensor("value"));
  in.scale = a.on("scale") ? a.number("scale") : 1 / std::sqrt(std::max<double>(in.features, 1));
  if (const TensorView* mask = a.optional("mask")) {
    (mask->dtype == kBool ? in.mask : in.bias) = HeadsOf(*mask);
  }
  if (a.on("isCausal")) in.window.after = 0;
  in.dropout = {.chance = a.number("dropoutP"), .seed = a.optional("seed")};

  AttentionProblem problem{in, HeadsOf(a.tensor("out"))};
  if (const TensorView* lse = a.optional("lse")) {
    problem.statistics.log_sum = HeadsOf(Unsqueezed(*lse, lse->rank));
  }
  return problem;
}

}  // namespace attention

struct Attention {
  static constexpr auto kParams = [] {
    using namespace attention;
    return Params(kQuery, kKey, kValue, kMask, kDropoutP, kIsCausal, kScale, attention::kSeed,
                  Output("out", "[B, H, Sq, Dv]"),
                  Output("lse", "log(sum(exp(scores))) of each query, [B, H, Sq]").Optional());
  }();
  static constexpr Definition kDefinition = {
      .name = "Attention",
      .prefix = "opsnn",
      .aten = "_scaled_dot_product_flash_attention_for_cpu(attn_mask=mask)",
      .summary = "F.scaled_dot_product_attention, with grouped query heads.",
      .formula =
          "scores = scale * (query @ key.T) + mask\nout    = dropout(softmax(scores)) @ value",
      .notes =
          "The scores are never held whole. mask and isCausal may be combined. A query that sees "
          "no "
          "key gives zeros and an lse of 0, as in PyTorch. Hidden keys may be skipped, so a NaN in "
          "them need not show. Which weights are dropped follows from seed and the shapes, with "
          "dropoutP rounded to a multiple of 2^-16; they are not those that PyTorch would drop. "
          "The "
          "tensors may differ in dtype. lse is inferred as at least float32."};

  static void Infer(auto& a) {
    const attention::HeadSizes out = attention::CheckOperands(a);
    const DType dtype = attention::ResultDType(a);
    a.Output("out", {out.batch, out.heads, out.positions, out.features}, dtype);
    a.Output("lse", {out.batch, out.heads, out.positions}, AtLeastFloat32(dtype));
  }

  static AttentionProblem Lower(const auto& a) { return attention::ProblemOf(a); }
};

struct AttentionBackward {
  static constexpr auto kParams = [] {
    using namespace attention;
    return Params(Input("dy", "the gradient of out"), kQuery, kKey, kValue, kMask,
                  Input("out", "from Attention"), Input("lse", "from Attention"), kDropoutP,
                  kIsCausal, kScale, attention::kSeed, Output("dquery", "the gradient of query"),
                  Output("dkey", "the gradient of key"), Output("dvalue", "the gradient of value"));
  }();
  static constexpr Definition kDefinition = {
      .name = "AttentionBackward",
      .prefix = "opsnn",
      .aten = "_scaled_dot_product_flash_attention_for_cpu_backward(logsumexp=lse, attn_mask=mask)",
      .summary = "The gradients of Attention.",
      .formula =
          "weights = exp(scores - lse)\n"
          "dscores = weights * (dropout(dy @ value.T) - sum(dy * out, -1))\n"
          "dquery  = scale * dscores @ key\n"
          "dkey    = scale * dscores.T @ query\n"
          "dvalue  = dropout(weights).T @ dy",
      .notes =
          "The other arguments must be those of the forward call. The heads that share a key head "
          "are summed in a fixed order. An additive mask gets no gradient."};

  static void Infer(auto& a) {
    const attention::HeadSizes out = attention::CheckOperands(a);
    a.ExpectShape("dy", {out.batch, out.heads, out.positions, out.features});
    a.ExpectShape("out", {out.batch, out.heads, out.positions, out.features});
    a.ExpectShape("lse", {out.batch, out.heads, out.positions});
    a.Output("dquery", a.tensor("query").shape(), a.tensor("query").dtype);
    a.Output("dkey", a.tensor("key").shape(), a.tensor("key").dtype);
    a.Output("dvalue", a.tensor("value").shape(), a.tensor("value").dtype);
  }

  static AttentionGradientProblem Lower(const auto& a) {
    return {attention::ProblemOf(a), HeadsOf(a.tensor("dy")), HeadsOf(a.tensor("dquery")),
            HeadsOf(a.tensor("dkey")), HeadsOf(a.tensor("dvalue"))};
  }
};

}  // namespace opsnn::ops
