// Products of two operands of small integers.
#pragma once

#include "ops/catalog.h"
#include "ops/quantization/exact_operands.h"
#include "ops/quantization/fitted_scales.h"
#include "ops/quantization/given_scales.h"

namespace opsnn::ops::quantization {

inline constexpr DTypeSet kExactTypes = {kInt8, kInt32, kInt4};
inline constexpr Param kLeftCodes =
    Input("x1", "[..., M, K]; in int32, eight codes to an element, [..., M, K / 8]")
        .Of(kExactTypes);
inline constexpr Param kRightCodes =
    Input("x2", "[..., K, N]; in int32, [..., K, N / 8] or [..., K / 8, N]").Of(kExactTypes);
inline constexpr Param kLeftScale = Input("x1Scale", "[M], [..., M, 1] or one number").Optional();
inline constexpr Param kRightScale =
    Input("x2Scale", "[N] or one number; with groups, [groups, N]. In 64 bits, TransQuantParamV2's")
        .Optional()
        .Of(kValueTypes | DTypeSet{kInt64, kUint64});
inline constexpr Param kGroupSizes =
    Int("groupSize", "the depths of a group, in the lowest 16 bits; 0 infers them").Default(0);

// Clients pass null for what they do not use, or an empty tensor of any dtype.
constexpr Param Unsupported(std::string_view name) {
  return Input(name, "not supported: must be null or empty").Optional().Of(kReals | kFloat8s);
}

template <class Op>
void ExpectUnused(const Inference<Op>& a, std::initializer_list<NameIn<Op>> names) {
  for (const NameIn<Op> name : names) {
    if (a.on(name) && a.tensor(name).size > 0)
      ExpectAbsent(Op::kParams[name.value].name, a.optional(name), "it is not supported");
  }
}

void InferExactProduct(auto& a, const ExactOperands& operands) {
  a.ExpectRank("x1", 2);
  a.ExpectRank("x2", 2);
  a.Output("out", operands.Check(), kFloat32);
  operands.CheckResult(a.tensor("out").dtype);
}

struct QuantMatmulV5 {
  static constexpr auto kParams =
      Params(kLeftCodes, kRightCodes, kLeftScale, kRightScale, Unsupported("yScale"),
             Unsupported("x1Offset"), Input("x2Offset", "laid out as x2Scale may be").Optional(),
             Unsupported("yOffset"), kSumsBias, Bool("transposeX1", "whether x1 is [..., K, M]"),
             Bool("transposeX2", "whether x2 is [..., N, K]"), kGroupSizes,
             Output("out", "the result, [..., M, N]").Of(kValueTypes | DTypeSet{kInt8, kInt32}));
  static constexpr Definition kDefinition = {
      .name = "QuantMatmulV5",
      .summary = "A product of int8 or int4 matrices, summed exactly and then scaled.",
      .formula =
          "out = (x1 @ x2 + int32 bias) * x2Scale * x1Scale + x2Offset + other bias\n"
          "with groups: out = sum over g of x1[g] @ (x2[g] - x2Offset[g]) * x2Scale[g] * x1Scale + "
          "bias",
      .notes =
          "An int8 out is rounded to nearest even and clamped. An int32 one is `x1 @ x2 + bias`, "
          "and "
          "x2Scale is then not read. A packed scale brings its offset, unless x2Offset is given or "
          "there are groups. A floating-point x2Scale and an x2Offset that both have two axes "
          "always follow the formula with groups. The bias is [N] or [..., 1, N]. K is at most "
          "131,071. An out that is inferred is float32.",
      .dtypes = kValueTypes};

  static ExactOperands OperandsOf(const auto& a) {
    return {a.tensor("x1"),         a.tensor("x2"),      a.optional("x1Scale"),
            a.optional("x2Scale"),  a.optional("bias"),  a.integer("groupSize"),
            a.optional("x2Offset"), a.on("transposeX1"), a.on("transposeX2")};
  }

  static void Infer(auto& a) {
    ExpectUnused(a, {"yScale", "x1Offset", "yOffset"});
    InferExactProduct(a, OperandsOf(a));
  }
  static ExactProductProblem Lower(const auto& a) { return OperandsOf(a).Lower(a.tensor("out")); }
};

struct QuantMatmulWeightNz : Form<QuantMatmulV5> {
  static constexpr Definition kDefinition =
      Named({.name = "QuantMatmulWeightNz",
             .summary = "QuantMatmulV5, for an x2 that is labelled `FRACTAL_NZ`.",
             .notes = ""});
};

struct FusedQuantMatmul {
  static constexpr auto kParams =
      Params(kLeftCodes, kRightCodes, kLeftScale, kRightScale, Unsupported("reserved1"),
             Unsupported("reserved2"), Unsupported("reserved3"), Unsupported("reserved4"),
             kSumsBias, Unsupported("reserved5"),
             Choice("approximate", "the form of GELU", "gelu_erf,gelu_tanh").Default(0),
             kGroupSizes, Output("out", "the result, [..., M, N]"));
  static constexpr Definition kDefinition = {
      .name = "FusedQuantMatmul",
      .summary = "QuantMatmulV5 followed by GELU.",
      .formula = "out = gelu((x1 @ x2 + int32 bias) * x2Scale * x1Scale + other bias)",
      .dtypes = kValueTypes};

  static ExactOperands OperandsOf(const auto& a) {
    return {a.tensor("x1"),        a.tensor("x2"),     a.optional("x1Scale"),
            a.optional("x2Scale"), a.optional("bias"), a.integer("groupSize")};
  }

  static void Infer(auto& a) {
    ExpectUnused(a, {"reserved1", "reserved2", "reserved3", "reserved4", "reserved5"});
    InferExactProduct(a, OperandsOf(a));
  }

  static ExactProductProblem Lower(const auto& a) {
    using enum RowActivation::Kind;
    ExactProductProblem problem = OperandsOf(a).Lower(a.tensor("out"));
    problem.activation = a.choice("approximate") == "gelu_tanh" ? kTanhGelu : kGelu;
    return problem;
  }
};

struct FusedQuantMatmulWeightNz : Form<FusedQuantMatmul> {
  static constexpr Definition kDefinition =
      Named({.name = "FusedQuantMatmulWeightNz",
             .summary = "FusedQuantMatmul, for an x2 that is labelled `FRACTAL_NZ`."});
};

struct QuantMatmulDequant {
  static constexpr auto kParams = Params(
      Input("x", "the activations, [M, K]"),
      Input("weight", "[N, K] if transposed, or else [K, N]").Of({kInt8}),
      Input("weightScale", "[N]"), Unsupported("bias"),
      Input("xScale", "[M] or one number; found from x if it is null").Optional(),
      Unsupported("xOffset"), Input("smoothScale", "[K], which multiplies x first").Optional(),
      Choice("quantMode", "what shares a scale that is found", "pertoken,pertensor")
          .Optional()
          .Default(0),
      Bool("transposeWeight", "whether weight is [N, K]").Default(1),
      Output("out", "the result, [M, N]"));
  static constexpr Definition kDefinition = {
      .name = "QuantMatmulDequant",
      .summary = "A linear layer that rounds its activations to int8, and multiplies exactly.",
      .formula = "out = round(x * smoothScale / xScale) @ weight * weightScale * xScale",
      .notes = "A scale that is found is DynamicQuantV3's.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    ExpectUnused(a, {"bias", "xOffset"});
    a.ExpectRank("x", 2, 2);
    a.ExpectRank("weight", 2, 2);
    const TensorView& x = a.tensor("x");
    const Shape out =
        CodeProductShape(x.shape(), "weight", a.tensor("weight"), a.on("transposeWeight"));
    ExpectAlong("weightScale", &a.tensor("weightScale"), out[1]);
    ExpectAlong("xScale", a.optional("xScale"), out[0], 2);
    ExpectAlong("smoothScale", a.optional("smoothScale"), x.dims[1]);
    a.Output("out", out, x.dtype);
  }

  static void Compose(const auto& a, Value x, Value weight, Value weight_scale, Value /*bias*/,
                      Value scale, Value /*offset*/, Value smooth, Value& out) {
    const Value codes = Temporary(x, kInt8, x.shape()), none{};
    if (a.on("xScale")) {
      Eval<RoundToCodes>(x, smooth, scale, codes);
    } else {
      const std::string_view span = a.choice("quantMode");
      scale = Temporary(x, kFloat32, Shape{span == "pertoken" ? x.dims[0] : 1});
      Eval<DynamicQuantV3>(x, smooth, none, kDefault, true, span, codes, scale, none);
    }
    Eval<QuantMatmulV5>(codes, weight, scale, weight_scale, none, none, none, none, none, false,
                        a.on("transposeWeight"), 0, out);
  }
};

}  // namespace opsnn::ops::quantization
