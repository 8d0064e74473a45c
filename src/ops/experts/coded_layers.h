// The two halves of a layer of int8 experts, each as one call.
#pragma once

#include "ops/compose.h"
#include "ops/elementwise/gated.h"
#include "ops/experts/combination.h"
#include "ops/experts/grouped.h"
#include "ops/quantization/fitted_scales.h"

namespace opsnn::ops::experts {

inline constexpr Param kCodedRows = Input("x", "the rows, [M, K]").Of({kInt8});
inline constexpr Param kCodedWeights = Input("weight", "[G, K, N]").Of({kInt8});
inline constexpr Param kColumnScales = Input("scale", "of the weights' columns, [G, N]");
inline constexpr Param kTokenScales = Input("perTokenScale", "of the rows, [M]");
inline constexpr Param kListForm =
    Flag("groupListType", "0: the ends of the groups; 1: their sizes");

// Returns [M, N].
Shape InferCodedProduct(auto& a) {
  const int64_t rows = CheckedRows(a, "x");
  const TensorView& weight = a.tensor("weight");
  a.ExpectRank("weight", 3, 3);
  a.ExpectShape("weight", {weight.dims[0], WidthOf(a.tensor("x")), weight.dims[2]});
  a.ExpectShape("scale", {weight.dims[0], weight.dims[2]});
  a.ExpectShape("perTokenScale", {rows});
  a.ExpectShape("groupList", {weight.dims[0]});
  return {rows, weight.dims[2]};
}

struct CodedProduct {
  Value x, weight, scale, row_scale, list;
  int64_t list_form;

  Value InFloat32() const {
    const Value none{}, sums = Temporary(x, kFloat32, Shape{x.dims[0], weight.dims[2]});
    return Eval<GroupedMatmulV4>(x, weight, none, scale, none, none, none, row_scale, list, none,
                                 none, none, 2, 0, list_form, 0, sums, none, none);
  }
};

struct GatedHalf {
  static constexpr Param kCodesOut = Output("out", "the codes, [M, N / 2]").Of({kInt8});
  static constexpr Param kStepsOut = Output("outScale", "of each row, [M]").Of({kFloat32});

  static constexpr Definition Named(std::string_view name, std::string_view summary) {
    return {.name = name,
            .summary = summary,
            .formula =
                "a, b = the halves of (x[g] @ weight[g]) * scale[g] * perTokenScale[g]\n"
                "out, outScale = DynamicQuant(silu(a) * b)",
            .notes = "Rows that no group has give zeros.",
            .dtypes = kTokenTypes};
  }

  static void InferGated(auto& a) {
    const Shape shape = InferCodedProduct(a);
    if (shape[1] % 2 != 0) {
      Refuse("weight: expected an even number of columns, given shape ",
             a.tensor("weight").shape());
    }
    a.Output("out", {shape[0], shape[1] / 2}, kInt8);
    a.Output("outScale", {shape[0]}, kFloat32);
  }

  static void ComposeGated(const CodedProduct& product, const Value& out, const Value& steps) {
    const Value hidden = Eval<elementwise::SwiGlu>(product.InFloat32());
    Eval<quantization::DynamicQuant>(hidden, Value(), out, steps);
  }
};

struct GroupedMatmulSwigluQuantWeightNZ : GatedHalf {
  static constexpr auto kParams = Params(
      kCodedRows, kCodedWeights, Unsupported("bias"), Unsupported("offset"), kColumnScales,
      kTokenScales, kGroupList.With(&Param::meaning, "the rows at which the groups end"), kCodesOut,
      kStepsOut, Output("outOffset", "0, the code of 0").Optional().Of({kFloat32}));
  static constexpr Definition kDefinition =
      Named("GroupedMatmulSwigluQuantWeightNZ",
            "The first product of int8 experts, their gate, and the codes for the second.");

  static void Infer(auto& a) {
    ExpectAbsent(a.call(), {"bias", "offset"});
    InferGated(a);
    a.Output("outOffset", {}, kFloat32);
  }

  static void Compose(const auto& a, Value x, Value weight, Value /*bias*/, Value /*offset*/,
                      Value scale, Value row_scale, Value list, Value& out, Value& steps,
                      Value& zero) {
    ComposeGated({x, weight, scale, row_scale, list, 0}, out, steps);
    if (a.on("outOffset")) Fill(zero, 0);
  }
};

struct GroupedMatmulSwigluQuantV2 : GatedHalf {
  static constexpr Range kByToken{0, 0, "0, for a scale for each row and each column"};
  static constexpr auto kParams = Params(
      kCodedRows, kCodedWeights.List(), kColumnScales.List(), Unsupported("weightAssist").List(),
      Unsupported("bias"), kTokenScales, Unsupported("smoothScale"), kGroupList,
      Int("dequantMode", "how x and the weights are scaled").In(kByToken).Default(0),
      Int("dequantDtype", "no effect: the gate computes in float32").Default(0),
      Int("quantMode", "how the result is scaled")
          .In({0, 0, "0, for a scale for each row"})
          .Default(0),
      kListForm, kTuning, kCodesOut, kStepsOut);
  static constexpr Definition kDefinition = Named(
      "GroupedMatmulSwigluQuantV2",
      "`GroupedMatmulSwigluQuantWeightNZ` for lists of one weight, and either form of groups.");

  static void Infer(auto& a) {
    ExpectAbsent(a.call(), {"weightAssist", "bias", "smoothScale"});
    a.ExpectLength("weight", 1, 1);
    a.ExpectLength("scale", 1, 1);
    InferGated(a);
  }

  static void Compose(const auto& a, Value x, Value weight, Value scale, Value /*assist*/,
                      Value /*bias*/, Value row_scale, Value /*smooth*/, Value list, Value& out,
                      Value& steps) {
    ComposeGated({x, weight, scale, row_scale, list, a.integer("groupListType")}, out, steps);
  }
};

struct GroupedMatmulSwigluQuantWeightNzV2 : GroupedMatmulSwigluQuantV2 {
  static constexpr Definition kDefinition =
      Named("GroupedMatmulSwigluQuantWeightNzV2",
            "`GroupedMatmulSwigluQuantV2` for weights in `ACL_FORMAT_FRACTAL_NZ`.");
};

// `middle` lies between the bias and the scales of the rows.
constexpr auto SummingParams(const auto&... middle) {
  return [=](const auto&... tuning) {
    return Params(kCodedRows, kCodedWeights, kColumnScales.Optional(), Unsupported("bias"),
                  middle..., kTokenScales.Optional(), kGroupList,
                  Input("shared", "what the shared experts computed, [S, N]").Optional(),
                  Input("logit", "the weight of each row, [M]").Optional(),
                  IndexInput("indices", "the token of each row, [M]").Optional(),
                  Int("dtype", "of the result").In({0, 0, "0, for float32"}).Default(0),
                  Float("sharedWeight", "multiplies shared").In(kFinite).Default(1),
                  Int("sharedOffset", "the token at which shared starts").Default(0),
                  Bool("transposeX", "not supported: must be false"),
                  Bool("transposeWeight", "not supported: must be false"), kListForm.Default(1),
                  tuning..., Overwritten("out", "the tokens, [T, N]").Of({kFloat32}));
  };
}

struct SummingHalf {
  static constexpr auto kWithOffsets = SummingParams(
      Unsupported("offset"), Unsupported("antiquantScale"), Unsupported("antiquantOffset"));

  static constexpr Definition Named(std::string_view name, std::string_view summary) {
    return {.name = name,
            .summary = summary,
            .formula =
                "y = (x[g] @ weight[g]) * scale[g] * perTokenScale[g] * logit[g]\n"
                "out[t] = the sum of the rows of y whose index is t\n"
                "out[sharedOffset : sharedOffset + S] += sharedWeight * shared",
            .notes = "The scale and the indices must be given. Rows that no group has add zeros.",
            .dtypes = kTokenTypes};
  }

  template <class Op>
  static void Infer(Inference<Op>& a) {
    ExpectAbsent(a.call(), {"bias"});
    if (Has<Op>("offset")) ExpectAbsent(a.call(), {"offset", "antiquantScale", "antiquantOffset"});
    if (a.on("transposeX") || a.on("transposeWeight")) {
      Refuse(a.on("transposeX") ? "transposeX" : "transposeWeight",
             ": expected false, since it is not supported, given true");
    }
    ExpectGiven("scale", a.on("scale"), "the result is in floating point");
    ExpectGiven("indices", a.on("indices"), "the rows are summed by token");
    const Shape shape = InferCodedProduct(a);
    a.ExpectShape("logit", {shape[0]});
    a.ExpectShape("indices", {shape[0]});
    const int64_t tokens = Countable("out", "tokens", DimOf(a.tensor("out"), 0));
    a.ExpectShape("out", {tokens, shape[1]});
    if (const TensorView* shared = a.optional("shared")) {
      a.ExpectShape("shared", {std::min(DimOf(*shared, 0), tokens), shape[1]});
      a.ExpectRange("sharedOffset", 0, tokens - shared->dims[0]);
    }
  }

  static void ComposeSums(const auto& a, CodedProduct product, const Value& shared,
                          const Value& logit, const Value& indices, const Value& out) {
    if (a.on("logit"))
      product.row_scale = a.on("perTokenScale") ? product.row_scale * logit : logit;
    const Value none{};
    Eval<MoeTokenUnpermuteWithRoutingMap>(product.InFloat32(), indices, none, none, true,
                                          out.shape(), out, none, none, none);
    if (!a.on("shared")) return;
    const Value part = Sliced(out, 0, a.integer("sharedOffset"), shared.dims[0]);
    Eval<elementwise::Add>(part, shared, a.number("sharedWeight"), part);
  }
};

struct GroupedMatmulFinalizeRoutingWeightNz : SummingHalf {
  static constexpr auto kParams = SummingParams()();
  static constexpr Definition kDefinition =
      Named("GroupedMatmulFinalizeRoutingWeightNz",
            "The second product of int8 experts, and the sum of each token's rows.");

  static void Compose(const auto& a, Value x, Value weight, Value scale, Value /*bias*/,
                      Value row_scale, Value list, Value shared, Value logit, Value indices,
                      Value& out) {
    ComposeSums(a, {x, weight, scale, row_scale, list, a.integer("groupListType")}, shared, logit,
                indices, out);
  }
};

struct GroupedMatmulFinalizeRoutingV2 : SummingHalf {
  static constexpr auto kParams = kWithOffsets();
  static constexpr Definition kDefinition =
      Named("GroupedMatmulFinalizeRoutingV2",
            "`GroupedMatmulFinalizeRoutingWeightNz`, with room for modes that are not supported.");

  static void Compose(const auto& a, Value x, Value weight, Value scale, Value bias,
                      Value /*offset*/, Value /*weight_scale*/, Value /*weight_offset*/,
                      Value row_scale, Value list, Value shared, Value logit, Value indices,
                      Value& out) {
    GroupedMatmulFinalizeRoutingWeightNz::Compose(a, x, weight, scale, bias, row_scale, list,
                                                  shared, logit, indices, out);
  }
};

struct GroupedMatmulFinalizeRoutingV3 : GroupedMatmulFinalizeRoutingV2 {
  static constexpr auto kParams = kWithOffsets(kTuning);
  static constexpr Definition kDefinition = Named(
      "GroupedMatmulFinalizeRoutingV3", "`GroupedMatmulFinalizeRoutingV2` with a hint for tuning.");
};

struct GroupedMatmulFinalizeRoutingWeightNzV2 : GroupedMatmulFinalizeRoutingV3 {
  static constexpr Definition kDefinition =
      Named("GroupedMatmulFinalizeRoutingWeightNzV2",
            "`GroupedMatmulFinalizeRoutingV3` for weights in `ACL_FORMAT_FRACTAL_NZ`.");
};

}  // namespace opsnn::ops::experts
