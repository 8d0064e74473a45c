// The forms of attention for training that torch_npu calls on chips before the 950. Each takes some
// of the options of FlashAttentionScoreV4, whose page explains them.
#pragma once

#include "ops/products/flash_call.h"

namespace opsnn::ops::attention::flash {

struct FlashAttentionScoreV2 : Forward {
  static constexpr auto kParams = Params(
      kQuery, kKey, kValue, kPse, kDropMask, kPaddingMask, kHidingMask, kPrefix, kQueryStarts,
      kKeyStarts, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads, kDenseLayout, kInnerPrecise,
      kSparsity, kPseType, kMaxOutput, kSumOutput, kWeightsOutput, kOutput);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreV2",
      .summary = "FlashAttentionScore, with the pseType of FlashAttentionScoreV4.",
      .formula = kFormula};
};

struct FlashAttentionScoreGradV2 : Backward {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kDy, kPse, kDropMask, kPaddingMask, kHidingMask, kMaxInput,
             kSumInput, kWeightsInput, kOutInput, kPrefix, kQueryStarts, kKeyStarts, kScale,
             kKeepProb, kPreTokens, kNextTokens, kHeads, kDenseLayout, kInnerPrecise, kSparsity,
             kPseType, kDquery, kDkey, kDvalue, kDpse);
  static constexpr Definition kDefinition = {.name = "FlashAttentionScoreGradV2",
                                             .summary = "The gradients of FlashAttentionScoreV2.",
                                             .formula = kGradientFormula};
};

struct FlashAttentionScoreV3 : Forward {
  static constexpr auto kParams = Params(
      kQuery, kKey, kValue, kPse, kDropMask, kPaddingMask, kHidingMask, kSink, kPrefix,
      kQueryStarts, kKeyStarts, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads, kDenseLayout,
      kInnerPrecise, kSparsity, kPseType, kMaxOutput, kSumOutput, kWeightsOutput, kOutput);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreV3",
      .summary = "FlashAttentionScoreV2, with the sink of FlashAttentionScoreV4.",
      .formula = kFormula};
};

struct FlashAttentionScoreGradV3 : Backward {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kDy, kPse, kDropMask, kPaddingMask, kHidingMask, kMaxInput,
             kSumInput, kWeightsInput, kOutInput, kSink, kPrefix, kQueryStarts, kKeyStarts, kScale,
             kKeepProb, kPreTokens, kNextTokens, kHeads, kDenseLayout, kInnerPrecise, kSparsity,
             kPseType, kDquery, kDkey, kDvalue, kDpse, kDsink);
  static constexpr Definition kDefinition = {.name = "FlashAttentionScoreGradV3",
                                             .summary = "The gradients of FlashAttentionScoreV3.",
                                             .formula = kGradientFormula};
};

struct FlashAttentionVarLenScore : Forward {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kPse, kDropMask, kPaddingMask, kHidingMask, kPrefix, kQueryEnds,
             kKeyEnds, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads, kPackedLayout,
             kInnerPrecise, kSparsity, kMaxOutput, kSumOutput, kWeightsOutput, kOutput);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionVarLenScore",
      .summary =
          "FlashAttentionScore, with packed sequences. Their statistics lie as by default in "
          "FlashAttentionScoreV4.",
      .formula = kFormula};
};

struct FlashAttentionUnpaddingScoreGrad : Backward {
  static constexpr auto kParams = Params(
      kQuery, kKey, kValue, kDy, kPse, kDropMask, kPaddingMask, kHidingMask, kMaxInput, kSumInput,
      kWeightsInput, kOutInput, kPrefix, kQueryEnds, kKeyEnds, kScale, kKeepProb, kPreTokens,
      kNextTokens, kHeads, kPackedLayout, kInnerPrecise, kSparsity, kDquery, kDkey, kDvalue, kDpse);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionUnpaddingScoreGrad",
      .summary = "The gradients of FlashAttentionVarLenScore.",
      .formula = kGradientFormula};
};

struct FlashAttentionVarLenScoreV2 : Forward {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kPse, kDropMask, kPaddingMask, kHidingMask, kPrefix, kQueryEnds,
             kKeyEnds, kQueryStarts, kKeyStarts, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads,
             kPackedLayout, kInnerPrecise, kSparsity, kPseType, kMaxOutput, kSumOutput,
             kWeightsOutput, kOutput);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionVarLenScoreV2",
      .summary = "FlashAttentionVarLenScore, with the pseType of FlashAttentionScoreV4.",
      .formula = kFormula};
};

struct FlashAttentionUnpaddingScoreGradV2 : Backward {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kDy, kPse, kDropMask, kPaddingMask, kHidingMask, kMaxInput,
             kSumInput, kWeightsInput, kOutInput, kPrefix, kQueryEnds, kKeyEnds, kQueryStarts,
             kKeyStarts, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads, kPackedLayout,
             kInnerPrecise, kSparsity, kPseType, kDquery, kDkey, kDvalue, kDpse);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionUnpaddingScoreGradV2",
      .summary = "The gradients of FlashAttentionVarLenScoreV2.",
      .formula = kGradientFormula};
};

struct FlashAttentionVarLenScoreV3 : Forward {
  static constexpr auto kParams =
      Params(kQuery, kQueryRope, kKey, kKeyRope, kValue, kPse, kDropMask, kPaddingMask, kHidingMask,
             kPrefix, kQueryEnds, kKeyEnds, kQueryStarts, kKeyStarts, kScale, kKeepProb, kPreTokens,
             kNextTokens, kHeads, kPackedLayout, kInnerPrecise, kSparsity, kPseType, kMaxOutput,
             kSumOutput, kWeightsOutput, kOutput);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionVarLenScoreV3",
      .summary =
          "FlashAttentionVarLenScoreV2, with the queryRope and keyRope of FlashAttentionScoreV4.",
      .formula = kFormula};
};

struct FlashAttentionUnpaddingScoreGradV3 : Backward {
  static constexpr auto kParams = Params(
      kQuery, kQueryRope, kKey, kKeyRope, kValue, kDy, kPse, kDropMask, kPaddingMask, kHidingMask,
      kMaxInput, kSumInput, kWeightsInput, kOutInput, kPrefix, kQueryEnds, kKeyEnds, kQueryStarts,
      kKeyStarts, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads, kPackedLayout, kInnerPrecise,
      kSparsity, kPseType, kDquery, kDqueryRope, kDkey, kDkeyRope, kDvalue, kDpse);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionUnpaddingScoreGradV3",
      .summary = "The gradients of FlashAttentionVarLenScoreV3.",
      .formula = kGradientFormula};
};

struct FlashAttentionVarLenScoreV4 : Forward {
  static constexpr auto kParams = Params(
      kQuery, kKey, kValue, kPse, kDropMask, kPaddingMask, kHidingMask, kPrefix, kQueryEnds,
      kKeyEnds, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads, kPackedLayout, kInnerPrecise,
      kSparsity, kSoftmaxLayout, kMaxOutput, kSumOutput, kWeightsOutput, kOutput);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionVarLenScoreV4",
      .summary = "FlashAttentionVarLenScore, with a choice of the statistics' order.",
      .formula = kFormula};
};

struct FlashAttentionUnpaddingScoreGradV4 : Backward {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kDy, kPse, kDropMask, kPaddingMask, kHidingMask, kMaxInput,
             kSumInput, kWeightsInput, kOutInput, kPrefix, kQueryEnds, kKeyEnds, kScale, kKeepProb,
             kPreTokens, kNextTokens, kHeads, kPackedLayout, kInnerPrecise, kSparsity, kDquery,
             kDkey, kDvalue, kDpse, kSoftmaxLayout);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionUnpaddingScoreGradV4",
      .summary = "The gradients of FlashAttentionVarLenScoreV4.",
      .formula = kGradientFormula};
};

struct FlashAttentionVarLenScoreV5 : Forward {
  static constexpr auto kParams =
      Params(kQuery, kQueryRope, kKey, kKeyRope, kValue, kPse, kDropMask, kPaddingMask, kHidingMask,
             kSink, kPrefix, kQueryEnds, kKeyEnds, kQueryStarts, kKeyStarts, kScale, kKeepProb,
             kPreTokens, kNextTokens, kHeads, kPackedLayout, kInnerPrecise, kSparsity, kPseType,
             kSoftmaxLayout, kMaxOutput, kSumOutput, kWeightsOutput, kOutput);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionVarLenScoreV5",
      .summary = "FlashAttentionScoreV4, without dropout from a seed.",
      .formula = kFormula};
};

struct FlashAttentionUnpaddingScoreGradV5 : Backward {
  static constexpr auto kParams =
      Params(kQuery, kQueryRope, kKey, kKeyRope, kValue, kDy, kPse, kDropMask, kPaddingMask,
             kHidingMask, kMaxInput, kSumInput, kWeightsInput, kOutInput, kSink, kPrefix,
             kQueryEnds, kKeyEnds, kQueryStarts, kKeyStarts, kScale, kKeepProb, kPreTokens,
             kNextTokens, kHeads, kPackedLayout, kInnerPrecise, kSparsity, kPseType, kSoftmaxLayout,
             kDquery, kDqueryRope, kDkey, kDkeyRope, kDvalue, kDpse, kDsink);
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionUnpaddingScoreGradV5",
      .summary = "The gradients of FlashAttentionVarLenScoreV5.",
      .formula = kGradientFormula};
};

}  // namespace opsnn::ops::attention::flash
