// What a server does between two decoding steps.
#pragma once

#include "engine/arguments.h"
#include "engine/cache_updates.h"

namespace opsnn::ops::caches {

// `drafts` are the parameters of speculative decoding.
constexpr auto StepParams(const auto&... drafts) {
  return Params(InPlace("tokens", "the input of the next step"),
                Input("sampled", "what the last step gave").Of(kIndexTypes),
                InPlace("positions", "of the tokens"), InPlace("lengths", "of the sequences"),
                InPlace("slots", "where the tokens go in the cache"),
                Input("blockTable", "[sequences, n]: the pages of each, in order").Of(kIndexTypes),
                drafts..., Int("sequences", "their number, with padding"),
                Int("queries", "the number of those that are not padding"),
                Int("blockSize", "the positions in a page"));
}

void InferStep(auto& a, int64_t tokens_each) {
  a.ExpectRange("sequences", 0, INT32_MAX);
  const int64_t sequences = a.integer("sequences");
  a.ExpectRange("queries", 0, sequences);
  a.ExpectRange("blockSize", 1);
  a.ExpectShape("sampled", {a.integer("queries"), tokens_each});
  a.ExpectShape("blockTable", {sequences, DimOf(a.tensor("blockTable"), 1)});
  a.ExpectShape("tokens", {sequences * tokens_each});
  a.ExpectShape("positions", {sequences * tokens_each});
  a.ExpectShape("lengths", {sequences * tokens_each});
  a.ExpectShape("slots", {sequences * tokens_each});
}

struct AdvanceStep {
  static constexpr auto kParams = StepParams();
  static constexpr Definition kDefinition = {
      .name = "AdvanceStep",
      .summary = "Moves the inputs of a batch of sequences on to their next tokens.",
      .formula =
          "tokens'[b]    = sampled[b, 0]\n"
          "positions'[b] = p = lengths[b]\n"
          "lengths'[b]   = p + 1\n"
          "slots'[b]     = blockTable[b, p // blockSize] * blockSize + p % blockSize",
      .notes =
          "Padding gets token 0, position 0 and slot -1, and keeps its length. torch_npu's page "
          "for the first version takes row 0 of blockTable plus b * n in place of row b, which "
          "is the same only if pages are numbered in order.",
      .dtypes = {kInt64}};

  static void Infer(auto& a) { InferStep(a, 1); }

  static DecodingStepProblem Lower(const auto& a) {
    return {a.tensor("tokens"),  a.tensor("sampled"),  a.tensor("positions"),
            a.tensor("lengths"), a.tensor("slots"),    a.tensor("blockTable"),
            /*drafts=*/nullptr,  /*accepted=*/nullptr, a.integer("blockSize")};
  }
};

struct AdvanceStepV2 {
  static constexpr auto kParams = StepParams(
      Input("drafts", "[sequences, k]: the tokens proposed next").Optional().Of(kIndexTypes),
      Input("accepted", "[sequences]: how many of the last drafts were kept")
          .UsedIf("drafts")
          .Of(kIndexTypes));
  static constexpr Definition kDefinition = {
      .name = "AdvanceStepV2",
      .summary = "AdvanceStep for speculative decoding, with 1 + k tokens for each sequence.",
      .formula =
          "tokens'[b]    = the last of sampled[b] before a negative one, and then drafts[b]\n"
          "positions'[b] = p = positions[b] + accepted[b] + 1\n"
          "lengths'[b]   = p + 1\n"
          "slots'[b]     = blockTable[b, p // blockSize] * blockSize + p % blockSize",
      .notes = "Without drafts it is AdvanceStep.",
      .dtypes = {kInt64}};

  static void Infer(auto& a) {
    const TensorView* drafts = a.optional("drafts");
    if (drafts == nullptr && a.on("accepted")) {
      Refuse("accepted: expected null, since drafts is, given one");
    }
    const int64_t count = drafts != nullptr ? std::min<int64_t>(DimOf(*drafts, 1), INT32_MAX) : 0;
    InferStep(a, 1 + count);
    a.ExpectShape("drafts", {a.integer("sequences"), count});
    a.ExpectShape("accepted", {a.integer("sequences")});
  }

  static DecodingStepProblem Lower(const auto& a) {
    DecodingStepProblem problem = AdvanceStep::Lower(a);
    problem.drafts = a.optional("drafts");
    problem.accepted = a.optional("accepted");
    return problem;
  }
};

}  // namespace opsnn::ops::caches
