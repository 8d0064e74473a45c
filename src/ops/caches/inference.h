// Attention for inference as torch_npu calls it: prompts, decoding steps and paged caches.
#pragma once

#include "ops/caches/inference_rules.h"
#include "ops/products/attention_modes.h"

namespace opsnn::ops::caches {

using attention::NoArray;
using attention::NoMode;
using attention::NoTensor;

inline constexpr DTypeSet kNarrowFloats = {kFloat32, kFloat16, kBfloat16};
inline constexpr DTypeSet kFloatsOrCodes = kNarrowFloats | DTypeSet{kInt8};

inline constexpr Param kQueries = Input("q", "the queries");
inline constexpr Param kKeyList =
    Input("k", "the keys: one tensor, or one for each batch entry").List().Of(kFloatsOrCodes);
inline constexpr Param kValueList = Input("v", "the values, likewise").List().Of(kFloatsOrCodes);
inline constexpr Param kScoreBias =
    Input("bias", "added to the scores; [B, heads, Sq, Skv], with 1 for any axis").Optional();
inline constexpr Param kScoreMask =
    Input("mask",
          "not 0 where a query does not see a key; like bias, [B, Sq, Skv] or [Sq, Skv], but [B, "
          "Skv] if Sq is 1")
        .Optional()
        .Of({kBool, kUint8, kInt8});
inline constexpr Param kQueryLengths =
    IntArray("qLens", "the queries of each entry, or of all; in a T layout, where each ends")
        .Optional();
inline constexpr Param kKeyLengths =
    IntArray("kvLens", "the keys of each entry, or of all; in a T layout without pages, the ends")
        .Optional();
inline constexpr Param kPageTable =
    Input("blockTable", "[B, n]: the pages of k and v that each entry's keys lie in, in order")
        .Optional()
        .Of(kIndexTypes);
inline constexpr Param kJointScale =
    Input("antiScale", "the scales of int8 k and v, stacked along a first axis").Optional();
inline constexpr Param kJointOffset = Input("antiOffset", "their offsets, likewise").Optional();
inline constexpr Param kQueryHeads = Int("heads", "the number of query heads").Default(1);
inline constexpr Param kKeyHeads =
    Int("kvHeads", "the number of key and value heads, which divides heads; 0 for as many")
        .Default(0);
inline constexpr Param kScoreScale = Double("scale", "the factor of the dot products")
                                         .In({-FLT_MAX, FLT_MAX, "a number that float32 holds"})
                                         .Default(1);
inline constexpr Param kPageRows =
    Int("blockSize", "the positions in a page, or 0 for as many as k has").Default(0);
inline constexpr Param kAttended = Output("out", "the result: like q, with the features of v");

// The first `count` layouts.
constexpr Param LayoutAmong(int count) {
  size_t end = 0;
  while (count-- > 0)
    end = std::min(kInferenceLayouts.find(',', end + 1), kInferenceLayouts.size());
  return Choice("layout",
                "the axes: Batch, poSition, Token of any entry, N heads, D features; H is N times "
                "D. Those of out may follow an underscore",
                kInferenceLayouts.substr(0, end))
      .Default(0);
}

template <class Op>
struct InferenceAttention {
  static void Infer(auto& a) {
    static constexpr InferencePlaces kPlaces(Op::kParams);
    Shape out, lse;
    InferInference(a.call(), kPlaces, out, lse);
    a.Output("out", out, a.tensor("q").dtype);
    if constexpr (kPlaces.lse >= 0) a.Output("lse", lse, kFloat32);
  }

  static CachedAttentionProblem Lower(const auto& a) {
    static constexpr InferencePlaces kPlaces(Op::kParams);
    return LowerInference(a.call(), kPlaces);
  }
};

inline constexpr std::string_view kInferenceFormula =
    "scores = scale * (q @ k.T) + bias\nout    = softmax(scores) @ v";

struct PromptFlashAttentionV3 : InferenceAttention<PromptFlashAttentionV3> {
  static constexpr auto kParams =
      Params(kQueries, Input("k", "the keys"), Input("v", "the values"), kScoreBias, kScoreMask,
             kQueryLengths, kKeyLengths, NoTensor("deqScale1"), NoTensor("quantScale1"),
             NoTensor("deqScale2"), NoTensor("quantScale2"), NoTensor("quantOffset2"), kQueryHeads,
             kScoreScale, attention::kPreTokens, attention::kNextTokens, LayoutAmong(6), kKeyHeads,
             attention::kSparseMode, attention::kInnerPrecise, kAttended);
  static constexpr Definition kDefinition = {
      .name = "PromptFlashAttentionV3",
      .summary = "Attention over prompts of different lengths.",
      .formula = kInferenceFormula,
      .notes = "As FusedInferAttentionScoreV3, but that one query is no special case.",
      .dtypes = kNarrowFloats};
};

struct IncreFlashAttentionV4 : InferenceAttention<IncreFlashAttentionV4> {
  static constexpr auto kParams =
      Params(kQueries, kKeyList, kValueList, kScoreBias, kScoreMask, kKeyLengths,
             NoTensor("deqScale1"), NoTensor("quantScale1"), NoTensor("deqScale2"),
             NoTensor("quantScale2"), NoTensor("quantOffset2"), kJointScale, kJointOffset,
             kPageTable, NoTensor("kvPad"), kQueryHeads, kScoreScale, LayoutAmong(3), kKeyHeads,
             kPageRows, attention::kInnerPrecise, kAttended);
  static constexpr Definition kDefinition = {
      .name = "IncreFlashAttentionV4",
      .summary = "Attention of one decoding step over a cache.",
      .formula = kInferenceFormula,
      .notes = "As FusedInferAttentionScoreV3, with scales of mode 0.",
      .dtypes = kNarrowFloats};
};

constexpr Param ScaleMode(std::string_view name) {
  return Int(name,
             "what has a scale. 0: the tensor, or each of [kvHeads, D]; 1: [B, Skv]; 2: [kvHeads]; "
             "3: [B, kvHeads, Skv]; 4: [pages, blockSize]; 5: [pages, kvHeads, blockSize]")
      .In({0, 5, "a number from 0 to 5"})
      .Default(0);
}

// Later versions add inputs, and then modes.
constexpr auto FusedParams(const auto&... inputs) {
  return [=](const auto&... modes) {
    return Params(
        kQueries, kKeyList, kValueList, kScoreBias, kScoreMask, kQueryLengths, kKeyLengths,
        NoTensor("deqScale1"), NoTensor("quantScale1"), NoTensor("deqScale2"),
        NoTensor("quantScale2"), NoTensor("quantOffset2"), kJointScale, kJointOffset, kPageTable,
        NoTensor("qPad"), NoTensor("kvPad"),
        Input("kAntiScale", "the scales of int8 k, in place of antiScale").Optional(),
        Input("kAntiOffset", "their offsets").Optional(),
        Input("vAntiScale", "the scales of int8 v, in place of antiScale").Optional(),
        Input("vAntiOffset", "their offsets").Optional(),
        Input("kPrefix", "keys that come before each entry's own").Optional().Of(kFloatsOrCodes),
        Input("vPrefix", "their values").Optional().Of(kFloatsOrCodes),
        IntArray("prefixLen", "how many of those count, if not all").Optional(),
        Input("qRope", "further features of q").Optional(),
        Input("kRope", "further features of k").Optional(), NoTensor("kRopeScale"), inputs...,
        kQueryHeads, kScoreScale, attention::kPreTokens, attention::kNextTokens, LayoutAmong(14),
        kKeyHeads, attention::kSparseMode, attention::kInnerPrecise, kPageRows,
        Int("antiMode", "of antiScale, as kAntiMode").In({0, 1, "0 or 1"}).Default(0),
        Bool("wantLse", "whether to write lse"), ScaleMode("kAntiMode"), ScaleMode("vAntiMode"),
        modes..., kAttended,
        Output("lse", "log(sum(exp(scores))): [B, heads, Sq, 1], or [T, heads, 1]")
            .UsedIf("wantLse"));
  };
}

inline constexpr std::string_view kFusedSummary =
    "Attention over prompts, decoding steps or both, with a cache that may lie in pages.";
inline constexpr Param kSinks =
    Input("sinks", "for each head, one more score, which has no value").Optional();

struct FusedInferAttentionScoreV3 : InferenceAttention<FusedInferAttentionScoreV3> {
  static constexpr auto kParams = FusedParams()();
  static constexpr Definition kDefinition = {
      .name = "FusedInferAttentionScoreV3",
      .summary = kFusedSummary,
      .formula =
          "scores = scale * (q @ k.T + qRope @ kRope.T) + bias\nout    = softmax(scores) @ v",
      .notes =
          "With blockTable, k, v and kRope are [pages, blockSize, kvHeads * D], [pages, kvHeads, "
          "blockSize, D] or [pages, kvHeads, D / c, blockSize, c], and are read where they lie. "
          "[pages, blockSize, kvHeads, D] serves too, where the two sizes differ. An int8 code "
          "stands for (code + offset) * scale. bias and mask may be longer than the sequences. "
          "Sparse modes 2 to 4 do not read mask. If Sq is 1 outside the T layouts, qLens is "
          "ignored, and without a rope so are sparseMode, preTokens and nextTokens, as torch_npu "
          "documents; a mask then counts unless it is such a mode's square. A query that sees no "
          "key, or lies past its entry's length, gives zeros and an lse of -inf. Hidden keys may "
          "be skipped, so a NaN in them need not show. The workspace does not depend on the "
          "lengths, so GetMaxWorkspaceSize is another name of phase 1.",
      .dtypes = kNarrowFloats};
};

struct FusedInferAttentionScoreV4 : InferenceAttention<FusedInferAttentionScoreV4> {
  static constexpr auto kParams = FusedParams(NoTensor("qScale"), kSinks)(NoMode("qScaleMode"));
  static constexpr Definition kDefinition = {
      .name = "FusedInferAttentionScoreV4",
      .summary = kFusedSummary,
      .formula = FusedInferAttentionScoreV3::kDefinition.formula,
      .notes = "As FusedInferAttentionScoreV3, with sinks. lse includes them.",
      .dtypes = kNarrowFloats};
};

struct FusedInferAttentionScoreV5 : InferenceAttention<FusedInferAttentionScoreV5> {
  static constexpr auto kParams =
      FusedParams(NoTensor("qScale"), kSinks, NoArray("qStarts"), NoArray("kvStarts"))(
          NoMode("qScaleMode"), NoMode("biasMode"));
  static constexpr Definition kDefinition = {
      .name = "FusedInferAttentionScoreV5",
      .summary = kFusedSummary,
      .formula = FusedInferAttentionScoreV3::kDefinition.formula,
      .notes = "As FusedInferAttentionScoreV4.",
      .dtypes = kNarrowFloats};
};

}  // namespace opsnn::ops::caches
