// Operators that merge the results of attention over several sets of keys.
#pragma once

#include "engine/attention_merge.h"
#include "ops/products/flash_call.h"

namespace opsnn::ops::attention {

inline constexpr DTypeSet kMergedDTypes = {kFloat32, kFloat16, kBfloat16};

struct RingAttentionUpdateV2 {
  static constexpr auto kParams = Params(
      Input("prevOut", "FlashAttentionScore's result for some keys: [S, B, H], or [T, heads, D]"),
      Input("prevMax", "its softmaxMax: [B, heads, S, 8], or [T, heads, 8]"),
      Input("prevSum", "its softmaxSum"), Input("curOut", "the result for other keys"),
      Input("curMax", "its softmaxMax"), Input("curSum", "its softmaxSum"),
      Input("queryEnds", "with TND: where each sequence's queries end; may start with a 0")
          .Optional()
          .Of({kInt64}),
      Choice("layout", "the axes of the results", "SBH,TND").Default(0),
      Choice("softmaxLayout",
             "with TND: for SBH or an empty string, the statistics lie in the order of sequence, "
             "head and query, and for TND as their shape says",
             "SBH,TND")
          .Optional()
          .Default(0),
      Output("out", "the result for all the keys"), Output("softmaxMax", "its statistics"),
      Output("softmaxSum", "its statistics"));
  static constexpr Definition kDefinition = {
      .name = "RingAttentionUpdateV2",
      .summary = "Merges two results of FlashAttentionScore, as ring attention does at each step.",
      .formula =
          "softmaxMax = max(prevMax, curMax)\n"
          "prev, cur  = prevSum * exp(prevMax - softmaxMax), curSum * exp(curMax - softmaxMax)\n"
          "softmaxSum = prev + cur\n"
          "out        = (prev * prevOut + cur * curOut) / softmaxSum",
      .notes =
          "Only the first of the statistics' 8 columns is read. A query that has seen no key in "
          "either part gives zeros, a softmaxMax of -inf and a softmaxSum of 0. queryEnds is read "
          "only where the statistics go by sequence.",
      .dtypes = kMergedDTypes};

  static Layout LayoutIn(const auto& a) { return a.on("layout") ? Layout::kTnd : Layout::kSbh; }
  static Layout StatisticsLayout(const auto& a) {
    return a.on("layout") ? Layout::kTnd : Layout::kBnsd;
  }
  static bool GoesBySequence(const auto& a) { return a.on("layout") && !a.on("softmaxLayout"); }
  static HeadSizes SizesIn(const auto& a) {
    const TensorView& heads = a.on("layout") ? a.tensor("prevOut") : a.tensor("prevMax");
    return SizesOf(a.tensor("prevOut"), LayoutIn(a), std::max<int64_t>(DimOf(heads, 1), 1));
  }

  static void Infer(auto& a) {
    a.ExpectRank("prevOut", 3, 3);
    const HeadSizes x = SizesIn(a);
    const Shape shape = ShapeOf(x, LayoutIn(a));
    const Shape statistics =
        ShapeOf({x.batch, x.heads, x.positions, flash::kStatisticColumns}, StatisticsLayout(a));
    a.ExpectShape("prevMax", statistics);
    a.ExpectShape("prevOut", shape);
    ExpectWithinLimits("prevOut", x);
    a.ExpectShape("prevSum", statistics);
    a.ExpectShape("curOut", shape);
    a.ExpectShape("curMax", statistics);
    a.ExpectShape("curSum", statistics);
    if (GoesBySequence(a)) {
      if (!a.on("queryEnds")) {
        Refuse("queryEnds: expected a tensor, since the statistics go by sequence, given null");
      }
      a.ExpectRank("queryEnds", 1, 1);
      if (a.tensor("queryEnds").size > INT32_MAX) {
        Refuse("queryEnds: expected fewer than 2^31 ends, given ", a.tensor("queryEnds").size);
      }
    }
    a.Output("out", shape, Promote(a.tensor("prevOut").dtype, a.tensor("curOut").dtype));
    a.Output("softmaxMax", statistics, kFloat32);
    a.Output("softmaxSum", statistics, kFloat32);
  }

  static AttentionMergeProblem Lower(const auto& a) {
    if (WritesNothing(a)) return {};
    const HeadSizes x = SizesIn(a);
    const auto part = [&](const TensorView& out, const TensorView& highest,
                          const TensorView& total) {
      return AttentionMergeProblem::Part{
          HeadsOf(out, LayoutIn(a), x.features),
          {.highest = HeadsOf(highest, StatisticsLayout(a), flash::kStatisticColumns),
           .total = HeadsOf(total, StatisticsLayout(a), flash::kStatisticColumns),
           .columns = flash::kStatisticColumns,
           .heads_by_sequence = GoesBySequence(a) ? x.heads : 0}};
    };
    return {x.batch,
            x.heads,
            x.positions,
            x.features,
            {part(a.tensor("prevOut"), a.tensor("prevMax"), a.tensor("prevSum")),
             part(a.tensor("curOut"), a.tensor("curMax"), a.tensor("curSum"))},
            part(a.tensor("out"), a.tensor("softmaxMax"), a.tensor("softmaxSum")),
            GoesBySequence(a) ? a.optional("queryEnds") : nullptr};
  }
};

struct AttentionUpdate {
  static constexpr auto kParams =
      Params(Input("lses", "log(sum(exp(scores))) of each query over some keys: each [N]").List(),
             Input("outs", "the results for those keys: each [N, D]").List(),
             Int("updateType", "1 to write lse, or 0").In({0, 1, "0 or 1"}).Default(0),
             Output("out", "the result for all the keys"),
             Output("lse", "its log(sum(exp(scores)))").UsedIf("updateType"));
  static constexpr Definition kDefinition = {
      .name = "AttentionUpdate",
      .summary = "Merges the results of attention over the parts of a sequence.",
      .formula = "lse = log(sum(exp(lses)))\nout = sum(exp(lses - lse) * outs)",
      .notes = "A query whose lses are all -inf gives zeros and an lse of -inf.",
      .dtypes = kMergedDTypes};

  static void Infer(auto& a) {
    a.ExpectLength("outs", 1, SIZE_MAX);
    const std::span<const TensorView> outs = a.tensors("outs");
    a.ExpectLength("lses", outs.size(), outs.size());
    a.ExpectRank("outs", 2, 2);
    ExpectWithinLimits("outs[0]", {1, 1, outs[0].dims[0], outs[0].dims[1]});
    const Shape rows{outs[0].dims[0]};
    DType dtype = outs[0].dtype;
    for (size_t i = 0; i < outs.size(); ++i) {
      a.ExpectShape("outs", outs[0].shape(), i);
      a.ExpectShape("lses", rows, i);
      dtype = Promote(dtype, outs[i].dtype);
    }
    a.Output("out", outs[0].shape(), dtype);
    a.Output("lse", rows, kFloat32);
  }

  static AttentionMergeProblem Lower(const auto& a) {
    if (WritesNothing(a)) return {};
    const auto part = [](const TensorView& out, const TensorView* lse) {
      AttentionMergeProblem::Part made{HeadsOf(out)};
      if (lse != nullptr) made.statistics.log_sum = HeadsOf(Unsqueezed(*lse, lse->rank));
      return made;
    };
    const TensorView& out = a.tensor("out");
    AttentionMergeProblem problem{1, 1, out.dims[0], out.dims[1], {}, part(out, a.optional("lse"))};
    problem.parts.reserve(a.tensors("outs").size());
    for (size_t i = 0; i < a.tensors("outs").size(); ++i) {
      problem.parts.push_back(part(a.tensors("outs")[i], &a.tensors("lses")[i]));
    }
    return problem;
  }
};

}  // namespace opsnn::ops::attention
