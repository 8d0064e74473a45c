// Attention for training, as torch_npu calls it. The V4 forms add sequences of different lengths,
// and dropout from a seed.
#pragma once

#include "ops/products/attention_modes.h"

namespace opsnn::ops {
namespace attention::flash {

inline constexpr int64_t kStatisticColumns = 8;

inline constexpr Param kQuery = Input("query", "the queries");
inline constexpr Param kKey = Input("key", "the keys, whose heads divide the query's");
inline constexpr Param kValue = Input("value", "the values");
inline constexpr Param kDy = Input("dy", "the gradient of out");
inline constexpr Param kPse =
    Input("pse", "added to the dot products; broadcasts to [B, heads, Sq, Skv]").Optional();
inline constexpr Param kDropMask =
    Input("dropMask", "a bit for each weight of [B, heads, Sq, Skv], as from DropoutGenMask")
        .Optional()
        .Of({kUint8});
inline constexpr Param kQueryEnds =
    IntArray("queryEnds", "with TND: where each sequence's queries end").Optional();
inline constexpr Param kKeyEnds =
    IntArray("keyEnds", "with TND: where each sequence's keys end").Optional();
inline constexpr Param kScale =
    Double("scale", "the factor of the dot products and of pse").In(kFinite).Default(1);
inline constexpr Param kKeepProb =
    Double("keepProb", "the probability of keeping a weight").In(kUpToOne).Default(1);
inline constexpr Param kHeads = Int("heads", "the number of query heads").Default(1);
inline constexpr Param kLayout = LayoutChoice("BSH,BSND,BNSD,SBH");
inline constexpr Param kLayoutV4 = LayoutChoice("BSH,BSND,BNSD,SBH,TND");
inline constexpr Param kSoftmaxLayout =
    Choice("softmaxLayout", "ignored; an empty string is the default", "default,same_as_input")
        .Optional()
        .Default(0);
inline constexpr Param kPseType = Int("pseType", "1: pse is added before the scale")
                                      .In({1, 1, "1, since other types are not supported"})
                                      .Default(1);
inline constexpr Param kSeed = Int("seed", "the key of dropout's stream").Default(0);
inline constexpr Param kOffset =
    Int("offset", "any other value gives an independent stream").Default(0);

inline constexpr std::string_view kUnwritten = "not written: must be null or empty";
constexpr Param NoOutput(std::string_view name) { return Output(name, kUnwritten).Optional(); }

inline constexpr Param kMaxOutput =
    Output("softmaxMax", "max(scores) of each query, 8 times: [B, heads, Sq, 8], or [T, heads, 8]");
inline constexpr Param kSumOutput = Output("softmaxSum", "sum(exp(scores - softmaxMax)), likewise");
inline constexpr Param kOutput =
    Output("out", "the result: like query, with the features of value");
inline constexpr Param kMaxInput = Input("softmaxMax", "from the forward call");
inline constexpr Param kSumInput = Input("softmaxSum", "from the forward call");
inline constexpr Param kWeightsInput = Input("softmaxOut", "ignored").Optional();
inline constexpr Param kOutInput = Input("out", "from the forward call");
inline constexpr Param kDquery = Output("dquery", "the gradient of query");
inline constexpr Param kDkey = Output("dkey", "the gradient of key");
inline constexpr Param kDvalue = Output("dvalue", "the gradient of value");
inline constexpr Param kDpse =
    Output("dpse", "the gradient of pse; empty if there is none").Optional();

inline void ExpectEnds(std::string_view argument, std::span<const int64_t> ends, int64_t total) {
  if (!ends.empty() && ends[0] >= 0 && std::ranges::is_sorted(ends) && ends.back() == total) return;
  Refuse(argument, ": expected ends that rise from 0 or more to ", total, ", given ", ends);
}

inline int64_t Longest(std::span<const int64_t> ends) {
  int64_t longest = ends[0];
  for (size_t i = 1; i < ends.size(); ++i) longest = std::max(longest, ends[i] - ends[i - 1]);
  return longest;
}

// As a double, which cannot overflow.
inline double CountWeights(const AttentionInputs& in) {
  if (in.query_ends.empty()) return 1.0 * in.batch * in.heads() * in.queries * in.keys;
  double count = 0;
  for (int64_t entry = 0; entry < in.batch; ++entry) {
    const Sequence sequence = in.SequenceOf(entry);
    count += 1.0 * in.heads() * sequence.queries.size() * sequence.keys.size();
  }
  return count;
}

// What the four operators have in common.
template <bool kIsV4>
struct Score {
  struct Sizes {
    HeadSizes query, value;

    Shape Out(Layout layout) const {
      return ShapeOf({query.batch, query.heads, query.positions, value.features}, layout);
    }
    Shape Statistics(Layout layout) const {
      return ShapeOf({query.batch, query.heads, query.positions, kStatisticColumns},
                     StatisticsLayout(layout));
    }
  };

  static Layout StatisticsLayout(Layout layout) {
    return layout == Layout::kTnd ? layout : Layout::kBnsd;
  }

  // Where heads are joined, those of the key are as wide as those of the query.
  static int64_t KeyHeads(const auto& a, const HeadSizes& query) {
    const Layout layout = LayoutOf(a);
    const TensorView& key = a.tensor("key");
    if (!JoinsHeads(layout)) return key.dims[layout == Layout::kBsnd ? 2 : 1];
    return query.features > 0 ? std::max<int64_t>(key.dims[2] / query.features, 1) : query.heads;
  }

  static Sizes SizesIn(const auto& a) {
    const HeadSizes query = SizesOf(a.tensor("query"), LayoutOf(a), a.integer("heads"));
    return {query, SizesOf(a.tensor("value"), LayoutOf(a), KeyHeads(a, query))};
  }

  static AttentionInputs Sequences(const auto& a, const Sizes& sizes) {
    AttentionInputs in = InputsOf(sizes.query, sizes.value);
    if constexpr (kIsV4) {
      if (LayoutOf(a) != Layout::kTnd) return in;
      in.query_ends = a.integers("queryEnds");
      in.key_ends = a.integers("keyEnds");
      in.batch = std::ssize(in.query_ends);
      in.queries = Longest(in.query_ends);
      in.keys = Longest(in.key_ends);
    }
    return in;
  }

  static Sizes Check(auto& a) {
    RefuseUnsupported(a.call());
    a.ExpectRange("heads", 1);
    const Layout layout = LayoutOf(a);
    a.ExpectRank("query", RankOf(layout), RankOf(layout));
    a.ExpectRank("key", RankOf(layout), RankOf(layout));
    a.ExpectRank("value", RankOf(layout), RankOf(layout));
    const Sizes sizes = SizesIn(a);
    const HeadSizes &q = sizes.query, &v = sizes.value;
    const int64_t keys = SizesOf(a.tensor("key"), layout, v.heads).positions;
    a.ExpectShape("query", ShapeOf(q, layout));
    ExpectGroups("key", q.heads, v.heads);
    a.ExpectShape("key", ShapeOf({q.batch, v.heads, keys, q.features}, layout));
    a.ExpectShape("value", ShapeOf({q.batch, v.heads, keys, v.features}, layout));
    ExpectWithinLimits("query", q);
    ExpectWithinLimits("value", v);
    if constexpr (kIsV4) {
      if (layout == Layout::kTnd) {
        ExpectEnds("queryEnds", a.integers("queryEnds"), q.positions);
        a.ExpectLength("keyEnds", a.integers("queryEnds").size(), a.integers("queryEnds").size());
        ExpectEnds("keyEnds", a.integers("keyEnds"), keys);
      } else if (a.on("queryEnds") || a.on("keyEnds")) {
        Refuse(a.on("queryEnds") ? "queryEnds" : "keyEnds",
               ": expected null, since the layout is not TND, given one");
      }
    }

    const AttentionInputs in = Sequences(a, sizes);
    const Shape scores{in.batch, q.heads, in.queries, in.keys};
    if (const TensorView* pse = a.optional("pse")) ExpectBroadcastsTo("pse", *pse, scores);
    CheckMask(a, scores);
    if (a.number("keepProb") < 1) CheckDropMask(a, CountWeights(in));
    return sizes;
  }

  static void CheckDropMask(auto& a, double weights) {
    const TensorView* bits = a.optional("dropMask");
    if (bits == nullptr) {
      if (kIsV4) return;
      Refuse("dropMask: expected a tensor, since keepProb is below 1, given null");
    }
    a.ExpectRank("dropMask", 1, 1);
    if (8.0 * bits->size >= weights) return;
    Refuse("dropMask: expected a bit for each of ", weights, " weights, given ", bits->size,
           " bytes");
  }

  static void InferForward(auto& a) {
    const Sizes sizes = Check(a);
    const DType dtype = ResultDType(a);
    a.Output("out", sizes.Out(LayoutOf(a)), dtype);
    a.Output("softmaxMax", sizes.Statistics(LayoutOf(a)), AtLeastFloat32(dtype));
    a.Output("softmaxSum", sizes.Statistics(LayoutOf(a)), AtLeastFloat32(dtype));
    a.OutputOfAnyShape("softmaxOut", {0}, dtype);
  }

  static void InferBackward(auto& a) {
    const Sizes sizes = Check(a);
    a.ExpectShape("dy", sizes.Out(LayoutOf(a)));
    a.ExpectShape("out", sizes.Out(LayoutOf(a)));
    a.ExpectShape("softmaxMax", sizes.Statistics(LayoutOf(a)));
    a.ExpectShape("softmaxSum", sizes.Statistics(LayoutOf(a)));
    const DType dtype = a.tensor("query").dtype;
    a.Output("dquery", a.tensor("query").shape(), dtype);
    a.Output("dkey", a.tensor("key").shape(), a.tensor("key").dtype);
    a.Output("dvalue", a.tensor("value").shape(), a.tensor("value").dtype);
    if (const TensorView* pse = a.optional("pse")) {
      a.Output("dpse", pse->shape(), pse->dtype);
    } else {
      a.OutputOfAnyShape("dpse", {0}, dtype);
    }
    if constexpr (kIsV4) {
      a.OutputOfAnyShape("dqueryRope", {0}, dtype);
      a.OutputOfAnyShape("dkeyRope", {0}, dtype);
      a.OutputOfAnyShape("dsink", {0}, dtype);
    }
  }

  static AttentionProblem Forward(const auto& a) {
    if (WritesNothing(a)) return {};
    const Layout layout = LayoutOf(a);
    AttentionInputs in = Sequences(a, SizesIn(a));
    in.query = HeadsOf(a.tensor("query"), layout, in.features);
    in.key = HeadsOf(a.tensor("key"), layout, in.features);
    in.value = HeadsOf(a.tensor("value"), layout, in.value_features);
    in.scale = in.bias_scale = a.number("scale");
    in.bias = HeadsOf(a.optional("pse"));
    HideKeys(a, in);
    in.dropout = {.chance = 1 - a.number("keepProb"), .kept = a.optional("dropMask")};
    if constexpr (kIsV4) {
      in.dropout.stream = {static_cast<uint64_t>(a.integer("seed")),
                           static_cast<uint64_t>(a.integer("offset"))};
    }
    const Layout rows = StatisticsLayout(layout);
    return {in,
            HeadsOf(a.tensor("out"), layout, in.value_features),
            {.highest = HeadsOf(a.tensor("softmaxMax"), rows, kStatisticColumns),
             .total = HeadsOf(a.tensor("softmaxSum"), rows, kStatisticColumns),
             .columns = kStatisticColumns}};
  }

  static AttentionGradientProblem Backward(const auto& a) {
    const Layout layout = LayoutOf(a);
    const AttentionProblem forward = Forward(a);
    const int64_t features = forward.in.features, value_features = forward.in.value_features;
    const TensorView* dpse = a.optional("dpse");
    return {forward,
            HeadsOf(a.tensor("dy"), layout, value_features),
            HeadsOf(a.tensor("dquery"), layout, features),
            HeadsOf(a.tensor("dkey"), layout, features),
            HeadsOf(a.tensor("dvalue"), layout, value_features),
            HeadsOf(dpse != nullptr && dpse->size > 0 ? dpse : nullptr)};
  }
};

inline constexpr std::string_view kFormula =
    "scores = scale * (query @ key.T + pse)\nout    = dropout(softmax(scores)) @ value";

}  // namespace attention::flash

struct FlashAttentionScore {
  static constexpr auto kParams = [] {
    namespace f = attention::flash;
    using namespace attention;
    return Params(f::kQuery, f::kKey, f::kValue, f::kPse, f::kDropMask, NoTensor("paddingMask"),
                  kHidingMask, NoArray("prefix"), f::kScale, f::kKeepProb, kPreTokens, kNextTokens,
                  f::kHeads, f::kLayout, kInnerPrecise, kSparseMode, f::kMaxOutput, f::kSumOutput,
                  f::NoOutput("softmaxOut"), f::kOutput);
  }();
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScore",
      .summary = "Dot-product attention for training, with grouped query heads.",
      .formula = attention::flash::kFormula,
      .notes =
          "scale is 1 by default, and multiplies pse too, as the formula in torch_npu's docstring "
          "has it. A keepProb below 1 needs dropMask, and one of 1 ignores it. Sparse modes 2 to 4 "
          "do not read mask. A query that sees no key gives zeros, a softmaxMax of -inf and a "
          "softmaxSum of 0. Hidden keys may be skipped, so a NaN in them need not show. The "
          "tensors "
          "may differ in dtype, and the statistics are inferred as at least float32."};

  static void Infer(auto& a) { attention::flash::Score<false>::InferForward(a); }
  static AttentionProblem Lower(const auto& a) {
    return attention::flash::Score<false>::Forward(a);
  }
};

struct FlashAttentionScoreGrad {
  static constexpr auto kParams = [] {
    namespace f = attention::flash;
    using namespace attention;
    return Params(f::kQuery, f::kKey, f::kValue, f::kDy, f::kPse, f::kDropMask,
                  NoTensor("paddingMask"), kHidingMask, f::kMaxInput, f::kSumInput,
                  f::kWeightsInput, f::kOutInput, NoArray("prefix"), f::kScale, f::kKeepProb,
                  kPreTokens, kNextTokens, f::kHeads, f::kLayout, kInnerPrecise, kSparseMode,
                  f::kDquery, f::kDkey, f::kDvalue, f::kDpse);
  }();
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreGrad",
      .summary = "The gradients of FlashAttentionScore.",
      .formula =
          "weights = exp(scores - softmaxMax) / softmaxSum\n"
          "dpse    = scale * weights * (dropout(dy @ value.T) - sum(dy * out, -1))\n"
          "dquery  = dpse @ key\n"
          "dkey    = dpse.T @ query\n"
          "dvalue  = dropout(weights).T @ dy",
      .notes =
          "The other arguments must be those of the forward call. Only the first of the "
          "statistics' 8 columns is read. dpse is summed over the axes along which pse is "
          "broadcast; if those include the batch or the key heads, the call takes one thread. Pass "
          "null for a dpse that is not needed."};

  static void Infer(auto& a) { attention::flash::Score<false>::InferBackward(a); }
  static AttentionGradientProblem Lower(const auto& a) {
    return attention::flash::Score<false>::Backward(a);
  }
};

struct FlashAttentionScoreV4 {
  static constexpr auto kParams = [] {
    namespace f = attention::flash;
    using namespace attention;
    return Params(f::kQuery, f::kKey, f::kValue, f::kPse, f::kDropMask, NoTensor("paddingMask"),
                  kHidingMask, NoTensor("queryRope"), NoTensor("keyRope"),
                  NoTensor("queryDeqScale"), NoTensor("keyDeqScale"), NoTensor("valueDeqScale"),
                  NoTensor("sink"), NoArray("prefix"), f::kQueryEnds, f::kKeyEnds,
                  NoArray("queryStarts"), NoArray("keyStarts"), f::kScale, f::kKeepProb, kPreTokens,
                  kNextTokens, f::kHeads, f::kLayoutV4, kInnerPrecise, kSparseMode,
                  NoMode("outDtype"), f::kPseType, f::kSoftmaxLayout, f::kSeed, f::kOffset,
                  f::kMaxOutput, f::kSumOutput, f::NoOutput("softmaxOut"), f::kOutput);
  }();
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreV4",
      .summary = "FlashAttentionScore, with packed sequences and dropout from a seed.",
      .formula = attention::flash::kFormula,
      .notes =
          "With TND, the T positions hold B sequences one after another, and each attends to "
          "itself. Sq and Skv are then the longest lengths, each sequence uses the top left of pse "
          "and mask, and dropMask has the bits of one sequence after another. Without dropMask, "
          "seed, offset and the shapes decide which weights are dropped, with keepProb rounded to "
          "a multiple of 2^-16; they are not those of DropoutGenMask."};

  static void Infer(auto& a) { attention::flash::Score<true>::InferForward(a); }
  static AttentionProblem Lower(const auto& a) { return attention::flash::Score<true>::Forward(a); }
};

struct FlashAttentionScoreGradV4 {
  static constexpr auto kParams = [] {
    namespace f = attention::flash;
    using namespace attention;
    return Params(
        f::kQuery, f::kKey, f::kValue, f::kDy, f::kPse, f::kDropMask, NoTensor("paddingMask"),
        kHidingMask, f::kMaxInput, f::kSumInput, f::kWeightsInput, f::kOutInput, NoTensor("sink"),
        NoTensor("queryRope"), NoTensor("keyRope"), NoTensor("queryDeqScale"),
        NoTensor("keyDeqScale"), NoTensor("valueDeqScale"), NoTensor("dyDeqScale"),
        NoTensor("outDeqScale"), NoArray("prefix"), f::kQueryEnds, f::kKeyEnds,
        NoArray("queryStarts"), NoArray("keyStarts"), f::kScale, f::kKeepProb, kPreTokens,
        kNextTokens, f::kHeads, f::kLayoutV4, f::kSoftmaxLayout, kInnerPrecise, kSparseMode,
        f::kPseType, f::kSeed, f::kOffset, NoMode("outDtype"), f::kDquery, f::kDkey, f::kDvalue,
        f::NoOutput("dqueryRope"), f::NoOutput("dkeyRope"), f::kDpse, f::NoOutput("dsink"));
  }();
  static constexpr Definition kDefinition = {
      .name = "FlashAttentionScoreGradV4",
      .summary = "The gradients of FlashAttentionScoreV4, as FlashAttentionScoreGrad has them.",
      .formula = FlashAttentionScoreGrad::kDefinition.formula};

  static void Infer(auto& a) { attention::flash::Score<true>::InferBackward(a); }
  static AttentionGradientProblem Lower(const auto& a) {
    return attention::flash::Score<true>::Backward(a);
  }
};

}  // namespace opsnn::ops
