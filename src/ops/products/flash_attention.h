// Attention for training, as torch_npu calls it: the first form, and V4, which has every option.
// flash_forms.h has those between.
#pragma once

#include "ops/products/flash_call.h"

namespace opsnn::ops {

struct FlashAttentionScore : attention::flash::Forward {
  static constexpr auto kParams = [] {
    namespace f = attention::flash;
    using namespace attention;
    return Params(f::kQuery, f::kKey, f::kValue, f::kPse, f::kDropMask, f::kPaddingMask,
                  kHidingMask, f::kPrefix, f::kScale, f::kKeepProb, kPreTokens, kNextTokens,
                  f::kHeads, f::kDenseLayout, kInnerPrecise, f::kSparsity, f::kMaxOutput,
                  f::kSumOutput, f::kWeightsOutput, f::kOutput);
  }();
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScore",
      .summary = "Dot-product attention for training, with grouped query heads.",
      .formula = attention::flash::kFormula,
      .notes =
          "scale is 1 by default, and multiplies pse too. With more than 1,024 queries and as many "
          "keys, a causal pse that depends on distance alone, as ALiBi's does, may be given by its "
          "last 1,024 rows, of which the last is read. A keepProb below 1 needs dropMask, and one "
          "of 1 ignores it. Without a mask, every query sees every key, whatever sparseMode is; "
          "with one, only modes 0, 1 and 5 read it. A query that sees no key gives zeros, a "
          "softmaxMax of -inf and a softmaxSum of 0. Hidden keys may be skipped, so a NaN in them "
          "need not show. The tensors may differ in dtype, and the statistics are inferred as at "
          "least float32."};
};

struct FlashAttentionScoreGrad : attention::flash::Backward {
  static constexpr auto kParams = [] {
    namespace f = attention::flash;
    using namespace attention;
    return Params(f::kQuery, f::kKey, f::kValue, f::kDy, f::kPse, f::kDropMask, f::kPaddingMask,
                  kHidingMask, f::kMaxInput, f::kSumInput, f::kWeightsInput, f::kOutInput,
                  f::kPrefix, f::kScale, f::kKeepProb, kPreTokens, kNextTokens, f::kHeads,
                  f::kDenseLayout, kInnerPrecise, f::kSparsity, f::kDquery, f::kDkey, f::kDvalue,
                  f::kDpse);
  }();
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreGrad",
      .summary = "The gradients of FlashAttentionScore.",
      .formula = attention::flash::kGradientFormula,
      .notes =
          "The other arguments must be those of the forward call. Only the first of the "
          "statistics' 8 columns is read. dpse is summed over the axes along which pse is "
          "broadcast; if those include both the batch and the heads, the call takes one thread. "
          "Pass null for a dpse that is not needed."};
};

struct FlashAttentionScoreV4 : attention::flash::Forward {
  static constexpr auto kParams = [] {
    namespace f = attention::flash;
    using namespace attention;
    return Params(f::kQuery, f::kKey, f::kValue, f::kPse, f::kDropMask, f::kPaddingMask,
                  kHidingMask, f::kQueryRope, f::kKeyRope, NoTensor("queryDeqScale"),
                  NoTensor("keyDeqScale"), NoTensor("valueDeqScale"), f::kSink, f::kPrefix,
                  f::kQueryEnds, f::kKeyEnds, f::kQueryStarts, f::kKeyStarts, f::kScale,
                  f::kKeepProb, kPreTokens, kNextTokens, f::kHeads, f::kAnyLayout, kInnerPrecise,
                  f::kSparsity, NoMode("outDtype"), f::kPseType, f::kSoftmaxLayout, f::kSeed,
                  f::kOffset, f::kMaxOutput, f::kSumOutput, f::kWeightsOutput, f::kOutput);
  }();
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreV4",
      .summary =
          "FlashAttentionScore, with packed sequences, ALiBi slopes, sinks, features that lie "
          "apart "
          "and dropout from a seed.",
      .formula =
          "scores = scale * (query @ key.T + queryRope @ keyRope.T + pse)\n"
          "out    = dropout(exp(scores) / (sum(exp(scores)) + exp(sink))) @ value",
      .notes =
          "With TND, the T positions hold B sequences one after another, and each attends to "
          "itself. Sq and Skv are then the longest lengths, each sequence uses the top left of pse "
          "and of mask, which may be larger, and dropMask has the bits of one sequence after "
          "another. Zeros at the end of both queryEnds and keyEnds are left out, and positions "
          "after the last end see nothing and are not seen. Slopes need as many queries as keys. "
          "No source gives their formula, so it is ALiBi's, with a distance of "
          "|queryStarts + i - keyStarts - j|. The statistics include the sink. Without dropMask, "
          "the weights that are dropped are those of DropoutGenMask with this seed and offset, "
          "whose bits the workspace then holds."};
};

struct FlashAttentionScoreGradV4 : attention::flash::Backward, attention::flash::WidestForm {
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreGradV4",
      .summary = "The gradients of FlashAttentionScoreV4, as FlashAttentionScoreGrad has them.",
      .formula = attention::flash::kGradientFormula,
      .notes =
          "dpse is that of pse as it was given, also if it holds slopes or only its last rows."};
};

}  // namespace opsnn::ops
