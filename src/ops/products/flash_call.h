// What the many forms of FlashAttentionScore and its gradient share. Each form has some of one set
// of parameters, in an order of its own, so one body reads them all by name.
#pragma once

#include "ops/products/attention_modes.h"

namespace opsnn::ops::attention::flash {

inline constexpr int64_t kStatisticColumns = 8;

inline constexpr Param kQuery = Input("query", "the queries");
inline constexpr Param kKey = Input("key", "the keys, whose heads divide the query's");
inline constexpr Param kValue = Input("value", "the values");
inline constexpr Param kDy = Input("dy", "the gradient of out");
inline constexpr Param kQueryRope =
    Input("queryRope", "further features of the queries; needs keyRope").Optional();
inline constexpr Param kKeyRope = Input("keyRope", "as many for the keys").Optional();
inline constexpr Param kPse =
    Input("pse", "the positions' bias; broadcasts to [B, heads, Sq, Skv]").Optional();
inline constexpr Param kDropMask =
    Input("dropMask", "a bit for each weight of [B, heads, Sq, Skv], as from DropoutGenMask")
        .Optional()
        .Of({kUint8});
inline constexpr Param kPaddingMask = NoTensor("paddingMask");
inline constexpr Param kSink =
    Input("sink", "for each head, the score of one more key, whose value is 0: [heads]").Optional();
inline constexpr Param kPrefix =
    IntArray("prefix", "in sparse modes 5 and 6: how many of each entry's keys all queries see")
        .Optional();
inline constexpr Param kQueryEnds =
    IntArray("queryEnds", "with TND: where each sequence's queries end").Optional();
inline constexpr Param kKeyEnds =
    IntArray("keyEnds", "with TND: where each sequence's keys end").Optional();
inline constexpr Param kQueryStarts =
    IntArray("queryStarts", "for slopes: one number, the first query's position; else 0")
        .Optional();
inline constexpr Param kKeyStarts =
    IntArray("keyStarts", "likewise, the first key's position").Optional();
inline constexpr Param kScale =
    Double("scale", "the factor of the dot products").In(kFinite).Default(1);
inline constexpr Param kKeepProb =
    Double("keepProb", "the probability of keeping a weight").In(kUpToOne).Default(1);
inline constexpr Param kHeads = Int("heads", "the number of query heads").Default(1);
inline constexpr Param kDenseLayout = LayoutChoice("BSH,BSND,BNSD,SBH");
inline constexpr Param kAnyLayout = LayoutChoice("BSH,BSND,BNSD,SBH,TND");
inline constexpr Param kPackedLayout = kAnyLayout.Default(static_cast<int>(Layout::kTnd));
inline constexpr Param kSoftmaxLayout =
    Choice("softmaxLayout",
           "with TND: by default, or if empty, the statistics lie in the order of sequence, head "
           "and query, and otherwise as their shape says",
           "default,same_as_input,TND")
        .Optional()
        .Default(0);
inline constexpr Param kSparsity =
    Int("sparseMode",
        "with a mask. 0: mask and the window of preTokens and nextTokens, from the top left; 1: "
        "mask; 2 and 3: causal, from the top left and the bottom right; 4: the window, from the "
        "bottom right; 5: mask, and 3 with prefix; 6: 3 with prefix; 7: 3, but 4 for the last "
        "sequence of TND; 8: 2, but 4 for the first")
        .In({0, 8, "a number from 0 to 8"})
        .Default(0);
inline constexpr Param kPseType =
    Int("pseType",
        "pse is added 0: after the scale, or 1: before it; or it holds slopes, [B, heads] or "
        "[heads], and the scores lose 2: slope * distance, or 3: slope * sqrt(distance)")
        .In({0, 3, "a number from 0 to 3"})
        .Default(1);
inline constexpr Param kSeed = Int("seed", "the key of dropout's stream").Default(0);
inline constexpr Param kOffset =
    Int("offset", "any other value gives an independent stream").Default(0);

inline constexpr Param kMaxOutput =
    Output("softmaxMax", "max(scores) of each query, 8 times: [B, heads, Sq, 8], or [T, heads, 8]");
inline constexpr Param kSumOutput = Output("softmaxSum", "sum(exp(scores - softmaxMax)), likewise");
inline constexpr Param kWeightsOutput =
    Output("softmaxOut", "not written: must be null or empty").Optional();
inline constexpr Param kOutput =
    Output("out", "the result: like query, with the features of value");
inline constexpr Param kMaxInput = Input("softmaxMax", "from the forward call");
inline constexpr Param kSumInput = Input("softmaxSum", "from the forward call");
inline constexpr Param kWeightsInput = Input("softmaxOut", "ignored").Optional();
inline constexpr Param kOutInput = Input("out", "from the forward call");
inline constexpr Param kDquery = Output("dquery", "the gradient of query");
inline constexpr Param kDkey = Output("dkey", "the gradient of key");
inline constexpr Param kDvalue = Output("dvalue", "the gradient of value");
inline constexpr Param kDqueryRope =
    Output("dqueryRope", "the gradient of queryRope; empty if there is none").Optional();
inline constexpr Param kDkeyRope =
    Output("dkeyRope", "the gradient of keyRope; empty if there is none").Optional();
inline constexpr Param kDpse =
    Output("dpse", "the gradient of pse; empty if there is none").Optional();
inline constexpr Param kDsink =
    Output("dsink", "the gradient of sink; empty if there is none").Optional();

// FlashAttentionScoreGradV4 has every name that any form has.
struct WidestForm {
  static constexpr auto kParams =
      Params(kQuery, kKey, kValue, kDy, kPse, kDropMask, kPaddingMask, kHidingMask, kMaxInput,
             kSumInput, kWeightsInput, kOutInput, kSink, kQueryRope, kKeyRope,
             NoTensor("queryDeqScale"), NoTensor("keyDeqScale"), NoTensor("valueDeqScale"),
             NoTensor("dyDeqScale"), NoTensor("outDeqScale"), kPrefix, kQueryEnds, kKeyEnds,
             kQueryStarts, kKeyStarts, kScale, kKeepProb, kPreTokens, kNextTokens, kHeads,
             kAnyLayout, kSoftmaxLayout, kInnerPrecise, kSparsity, kPseType, kSeed, kOffset,
             NoMode("outDtype"), kDquery, kDkey, kDvalue, kDqueryRope, kDkeyRope, kDpse, kDsink);
};

// A call of any form. What the form lacks is absent, or has its default.
class AnyForm {
 public:
  using Name = ParamIndex<WidestForm>;

  template <class Op>
  explicit AnyForm(const Arguments<Op>& a) : call_(a.call()), places_(kPlaces<Op>) {}

  // The number of the form's own parameter, or -1.
  template <class Op>
  static constexpr int PlaceIn(Name name) {
    return kPlaces<Op>[name.value];
  }
  int place(Name name) const { return places_[name.value]; }

  const Call& call() const { return call_; }
  bool on(Name name) const { return place(name) >= 0 && call_.is_on(place(name)); }
  const TensorView& tensor(Name name) const { return call_.tensor(place(name), 0); }
  const TensorView* optional(Name name) const { return on(name) ? &tensor(name) : nullptr; }
  double number(Name name) const { return call_.arguments[place(name)].number; }
  int64_t integer(Name name) const {
    if (place(name) >= 0) return call_.arguments[place(name)].integer;
    return static_cast<int64_t>(WidestForm::kParams[name.value].default_value.value_or(0));
  }
  std::span<const int64_t> integers(Name name) const {
    return on(name) ? call_.integers_of(place(name)) : std::span<const int64_t>();
  }

 private:
  using Places = std::array<int, WidestForm::kParams.size()>;

  template <class Op>
  static constexpr Places kPlaces = [] {
    Places places{};
    places.fill(-1);
    for (int p = 0; const Param& param : Op::kParams) {
      places[IndexOf(WidestForm::kParams, param.name)] = p++;
    }
    return places;
  }();

  const Call& call_;
  const Places& places_;
};

struct ResultShapes {
  Shape out, statistics;
};

// Of what both passes take.
ResultShapes CheckInputs(const AnyForm& a);
AttentionProblem ForwardProblem(const AnyForm& a);
AttentionGradientProblem BackwardProblem(const AnyForm& a);

struct Forward {
  static void Infer(auto& a) {
    const ResultShapes shapes = CheckInputs(AnyForm(a));
    const DType dtype = ResultDType(a);
    a.Output("out", shapes.out, dtype);
    a.Output("softmaxMax", shapes.statistics, AtLeastFloat32(dtype));
    a.Output("softmaxSum", shapes.statistics, AtLeastFloat32(dtype));
    a.OutputOfAnyShape("softmaxOut", {0}, dtype);
  }

  static AttentionProblem Lower(const auto& a) { return ForwardProblem(AnyForm(a)); }
};

struct Backward {
  template <class Op>
  static void Infer(Inference<Op>& a) {
    const ResultShapes shapes = CheckInputs(AnyForm(a));
    a.ExpectShape("dy", shapes.out);
    a.ExpectShape("out", shapes.out);
    a.ExpectShape("softmaxMax", shapes.statistics);
    a.ExpectShape("softmaxSum", shapes.statistics);
    const auto gradient = [&](ParamIndex<Op> name, const TensorView* of) {
      if (of == nullptr) return a.OutputOfAnyShape(name, {0}, a.tensor("query").dtype);
      a.Output(name, of->shape(), of->dtype);
    };
    gradient("dquery", &a.tensor("query"));
    gradient("dkey", &a.tensor("key"));
    gradient("dvalue", &a.tensor("value"));
    gradient("dpse", a.optional("pse"));
    if constexpr (AnyForm::PlaceIn<Op>("queryRope") >= 0) {
      gradient("dqueryRope", a.optional("queryRope"));
      gradient("dkeyRope", a.optional("keyRope"));
    }
    if constexpr (AnyForm::PlaceIn<Op>("sink") >= 0) gradient("dsink", a.optional("sink"));
  }

  static AttentionGradientProblem Lower(const auto& a) { return BackwardProblem(AnyForm(a)); }
};

inline constexpr std::string_view kFormula =
    "scores = scale * (query @ key.T + pse)\nout    = dropout(softmax(scores)) @ value";
inline constexpr std::string_view kGradientFormula =
    "weights = exp(scores - softmaxMax) / softmaxSum\n"
    "dpse    = scale * weights * (dropout(dy @ value.T) - sum(dy * out, -1))\n"
    "dquery  = dpse @ key\n"
    "dkey    = dpse.T @ query\n"
    "dvalue  = dropout(weights).T @ dy";

}  // namespace opsnn::ops::attention::flash
