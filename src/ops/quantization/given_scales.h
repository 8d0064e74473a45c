// Static quantization: to codes and back, with scales that the caller gives.
#pragma once

#include "ops/quantization/rules.h"

namespace opsnn::ops::quantization {

inline constexpr Param kSqrtMode = Bool("sqrtMode", "not supported: must be false");
inline constexpr Param kAddedOffset =
    Input("offset", "added after scaling; laid out as scale may be").Optional().Of(kZeroPointTypes);
inline constexpr std::string_view kCodesNotes =
    "Codes are clamped to the range of their type, and NaN gives the integer 0. The first of an "
    "int32's eight codes lies in its lowest bits. As in torch_npu's tests, `round` takes a tie to "
    "the even side.";

void InferAscendQuant(auto& a, int place) {
  const TensorView& x = a.tensor("x");
  ExpectZero("sqrtMode", a.number("sqrtMode"));
  const int64_t count = x.rank >= place ? x.dims[x.rank - place] : 1;
  ExpectAlong("scale", &a.tensor("scale"), count, place);
  ExpectAlong("offset", a.optional("offset"), count, place);
  RoundingNamed(a.choice("roundMode"), a.dtype("dstType"));
  InferCodes(a, "y", "x", a.dtype("dstType"));
}

CodingProblem LowerAscendQuant(const auto& a, int place) {
  const auto per = place == 1 ? RowNumbers::Per::kColumn : RowNumbers::Per::kRow;
  CodingProblem problem = RowsOf(a.tensor("x"));
  problem.coders[0] =
      CoderInto(a.tensor("y"), {&a.tensor("scale"), per}, {a.optional("offset"), per});
  problem.coders[0].rounding = RoundingNamed(a.choice("roundMode"), a.dtype("dstType"));
  return problem;
}

struct AscendQuant {
  static constexpr auto kParams = Params(kValues, Input("scale", "[N], or one number"),
                                         kAddedOffset, kSqrtMode, kRoundMode, kDstType, kCodesOut);
  static constexpr Definition kDefinition = {
      .name = "AscendQuant",
      .summary = "Multiplies by a scale, and rounds to codes.",
      .formula = "y = round(x * scale + offset)",
      .notes = kCodesNotes,
      .dtypes = kValueTypes};

  static void Infer(auto& a) { InferAscendQuant(a, 1); }
  static CodingProblem Lower(const auto& a) { return LowerAscendQuant(a, 1); }
};

struct AscendQuantV3 {
  static constexpr auto kParams =
      Params(kValues, Input("scale", "one number, or one for each index of the axis"), kAddedOffset,
             kSqrtMode, kRoundMode, kDstType,
             Int("axis", "one of the last two").LowerHalf().Default(-1), kCodesOut);
  static constexpr Definition kDefinition = {
      .name = "AscendQuantV3",
      .summary = "AscendQuant along a chosen axis: `npu_quantize` with `div_mode=False`.",
      .formula = AscendQuant::kDefinition.formula,
      .notes = kCodesNotes,
      .dtypes = kValueTypes};

  static int PlaceOf(const auto& a) {
    const int rank = std::max(a.tensor("x").rank, 1);
    return rank - a.axis("axis", rank);
  }

  static void Infer(auto& a) {
    if (PlaceOf(a) > 2) Refuse("axis: expected one of the last two, given ", a.integer("axis"));
    InferAscendQuant(a, PlaceOf(a));
  }
  static CodingProblem Lower(const auto& a) { return LowerAscendQuant(a, PlaceOf(a)); }
};

struct GroupQuant {
  static constexpr auto kParams =
      Params(kValues, Input("scale", "[G, N], a row for each group"),
             kGroupEnds.With(&Param::optional, false), kAddedOffset, kDstType, kCodesOut);
  static constexpr Definition kDefinition = {
      .name = "GroupQuant",
      .summary = "AscendQuant with a scale for each group of rows, such as an expert's tokens.",
      .formula =
          "y[r] = round(x[r] * scale[g] + offset), for groupIndex[g - 1] <= r < groupIndex[g]",
      .notes = "The last group must end with the last row.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    const TensorView *const groups = &a.tensor("groupIndex"), &x = a.tensor("x");
    ExpectRows("x", x, groups);
    ExpectPerGroup("scale", &a.tensor("scale"), groups, RowsOf(x).width);
    ExpectPerGroup("offset", a.optional("offset"), groups, RowsOf(x).width);
    InferCodes(a, "y", "x", a.dtype("dstType"));
  }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = RowsOf(a.tensor("x"));
    const TensorView* const groups = problem.groups.index = &a.tensor("groupIndex");
    problem.coders[0] =
        CoderInto(a.tensor("y"), PerGroup(&a.tensor("scale"), groups, problem.width),
                  PerGroup(a.optional("offset"), groups, problem.width));
    return problem;
  }
};

struct AscendAntiQuant {
  static constexpr auto kParams = Params(
      Input("x", "the codes; in int32, eight of 4 bits to an element").Of(kCodeTypes),
      Input("scale", "one number, or one for each code of a row"),
      Input("offset", "likewise").Optional(), DataType("dstType", "that of out").Default(kFloat16),
      kSqrtMode, Output("out", "the values"));
  static constexpr Definition kDefinition = {.name = "AscendAntiQuant",
                                             .summary = "Turns codes back into values.",
                                             .formula = "out = (x + offset) * scale",
                                             .dtypes = kValueTypes};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    ExpectZero("sqrtMode", a.number("sqrtMode"));
    const int64_t width = RowsOf(x).width * CodesPerElement(CodeIn(x.dtype), x.dtype);
    ExpectAlong("scale", &a.tensor("scale"), width);
    ExpectAlong("offset", a.optional("offset"), width);
    Shape shape = LeadingShape(x);
    if (x.rank > 0 || width > 1) shape.push_back(width);
    a.Output("out", shape, a.dtype("dstType"));
    a.ExpectDType("out", a.dtype("dstType"));
  }

  static CodingProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    CodingProblem problem = RowsOf(x);
    problem.width *= CodesPerElement(CodeIn(x.dtype), x.dtype);
    problem.decoding = {CodeIn(x.dtype), {a.optional("offset")}, {&a.tensor("scale")}};
    problem.values = &a.tensor("out");
    return problem;
  }
};

inline constexpr Param kActivationScale =
    Input("activationScale", "a number for each row of x").Optional();
inline constexpr Param kSumsBias =
    Input("bias", "added before scaling if it is int32, and otherwise after")
        .Optional()
        .Of(kValueTypes | DTypeSet{kInt32});

void ExpectActivationScale(const auto& a, int64_t rows) {
  if (a.on("activationScale") && a.tensor("activationScale").size != rows)
    ExpectAlong("activationScale", a.optional("activationScale"), rows);
}

struct DequantBias {
  static constexpr auto kParams =
      Params(Input("x", "the sums of an integer product, [..., N]").Of({kInt32}),
             Input("weightScale", "[N], or one number"), kActivationScale, kSumsBias,
             Int("dstType", "the aclDataType of out: 0, 1 or 27").Default(kFloat16),
             Output("out", "the values"));
  static constexpr Definition kDefinition = {
      .name = "DequantBias",
      .summary = "Scales the sums of an integer product.",
      .formula = "out = (x + int32 bias) * weightScale * activationScale + other bias",
      .notes = "Where the bias enters is inferred from DequantSwigluQuant and QuantMatmulV5.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    const CodingProblem rows = RowsOf(a.tensor("x"));
    const int64_t number = a.integer("dstType");
    if (number != kFloat32 && number != kFloat16 && number != kBfloat16)
      Refuse("dstType: expected 0 (float32), 1 (float16) or 27 (bfloat16), given ", number);
    ExpectAlong("weightScale", &a.tensor("weightScale"), rows.width);
    ExpectActivationScale(a, rows.rows);
    ExpectAlong("bias", a.optional("bias"), rows.width);
    a.Output("out", a.tensor("x").shape(), static_cast<DType>(number));
  }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = RowsOf(a.tensor("x"));
    problem.decoding = {.code = kInt32,
                        .scale = {&a.tensor("weightScale")},
                        .row_scale = {a.optional("activationScale"), RowNumbers::Per::kRow},
                        .bias = {a.optional("bias")}};
    problem.values = &a.tensor("out");
    return problem;
  }
};

inline constexpr Param kScaleToPack = Input("scale", "the scales");
inline constexpr Param kOffsetToPack =
    Input("offset", "as many; either may be one number").Optional();
inline constexpr Param kPackedOut = Output("out", "both in 64 bits").Of({kInt64, kUint64});

void InferPackedScales(auto& a) {
  const TensorView *const offset = a.optional("offset"), &scale = a.tensor("scale");
  const bool repeats = offset != nullptr && scale.size == 1 && offset->size != 1;
  if (offset != nullptr && !repeats && offset->size != 1) a.ExpectShape("offset", scale.shape());
  a.Output("out", repeats ? offset->shape() : scale.shape(), kInt64);
}

struct TransQuantParamV2 {
  static constexpr auto kParams = Params(kScaleToPack, kOffsetToPack, kPackedOut);
  static constexpr Definition kDefinition = {
      .name = "TransQuantParamV2",
      .summary = "Packs scales and offsets for the quantized products.",
      .formula =
          "out = (bits(scale) & 0xffffe000) | (clamp(round(offset), -256, 255) & 511) << 37 | 1 << "
          "46",
      .notes = "A scale keeps 10 bits of its fraction, and so may shrink by a thousandth.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) { InferPackedScales(a); }
  static ScalePackingProblem Lower(const auto& a) {
    return {&a.tensor("scale"), a.optional("offset"), &a.tensor("out"), false};
  }
};

struct TransQuantParamV3 {
  static constexpr auto kParams = Params(kScaleToPack, kOffsetToPack,
                                         Int("roundMode", "how a scale loses its last bits")
                                             .In({0, 1, "0 (cut) or 1 (to nearest even)"})
                                             .Default(0),
                                         kPackedOut);
  static constexpr Definition kDefinition = {
      .name = "TransQuantParamV3",
      .summary = "TransQuantParamV2, which may round the scales.",
      .formula = TransQuantParamV2::kDefinition.formula,
      .dtypes = kValueTypes};

  static void Infer(auto& a) { InferPackedScales(a); }
  static ScalePackingProblem Lower(const auto& a) {
    return {&a.tensor("scale"), a.optional("offset"), &a.tensor("out"), a.on("roundMode")};
  }
};

}  // namespace opsnn::ops::quantization
