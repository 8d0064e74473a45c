// Dynamic quantization: codes with scales that are fitted to the values.
#pragma once

#include "ops/quantization/rules.h"

namespace opsnn::ops::quantization {

inline constexpr Param kSmoothScales =
    Input("smoothScales", "multiply x first: [N], with groups [G, N], per channel [rows, 1]")
        .Optional();
inline constexpr Param kOffsetsOut =
    Output("offset", "the code of 0, shaped like scale").Optional().Of({kFloat32});
inline constexpr Param kIsSymmetrical = Bool("isSymmetrical", "whether the offset is 0").Default(1);
inline constexpr Param kSpan =
    Choice("quantMode", "what shares a scale: a row, a column of a matrix, or all",
           "pertoken,perchannel,pertensor")
        .Default(0);

inline constexpr std::string_view kDynamicFormula =
    "v = x * smoothScales\n"
    "symmetric:  scale = max(abs(v)) / largest code,  offset = 0\n"
    "asymmetric: scale = (max(v) - min(v)) / (largest code - least code)\n"
    "            offset = largest code - max(v) / scale\n"
    "y = round(v / scale + offset)";
inline constexpr std::string_view kDynamicNotes =
    "Zeros get a scale, an offset and codes of 0. Other values that are all equal are fitted as if "
    "0 were among them, so that `(y - offset) * scale` gives them back. NaN gives a scale of NaN. "
    "The last group must end with the last row.";

// What the versions of DynamicQuant differ in.
struct DynamicOptions {
  DType element;
  const TensorView *groups = nullptr, *offset = nullptr;
  bool is_symmetric = true;
  std::string_view span = "pertoken";
};

// Returns the shape of the scales.
Shape InferDynamicQuant(auto& a, const DynamicOptions& options) {
  const TensorView& x = a.tensor("x");
  const bool per_channel = options.span == "perchannel";
  a.ExpectRank("x", per_channel ? 2 : 0);
  ExpectRows("x", x, options.groups);
  Shape scales = options.span == "pertensor" ? Shape{1} : LeadingShape(x);
  if (per_channel) {
    ExpectAbsent("groupIndex", options.groups, "scales are per channel");
    ExpectAlong("smoothScales", a.optional("smoothScales"), x.dims[x.rank - 2], 2);
    scales[x.rank - 2] = x.dims[x.rank - 1];
  } else {
    ExpectPerGroup("smoothScales", a.optional("smoothScales"), options.groups, RowsOf(x).width);
  }
  InferCodes(a, "y", "x", options.element);
  a.Output("scale", scales, kFloat32);
  return scales;
}

CodingProblem LowerDynamicQuant(const auto& a, const DynamicOptions& options) {
  const TensorView &x = a.tensor("x"), *const smooth = a.optional("smoothScales");
  CodingProblem problem = RowsOf(x);
  problem.groups.index = options.groups;
  RowCoder& coder = problem.coders[0] = FittingCoderInto(
      a.tensor("y"), PerGroup(smooth, options.groups, problem.width), &a.tensor("scale"));
  coder.zeros = options.offset;
  if (!options.is_symmetric) coder.fit = RowCoder::Fit::kAsymmetric;
  if (options.span == "pertensor") problem.blocks = {problem.rows, problem.rows};
  if (options.span == "perchannel") {
    problem.blocks = {x.dims[x.rank - 2], x.dims[x.rank - 2], 1};
    coder.factor.per = RowNumbers::Per::kRow;
  }
  return problem;
}

struct DynamicQuant {
  static constexpr auto kParams = Params(kValues, kSmoothScales, kCodesOut, kScalesOut);
  static constexpr Definition kDefinition = {
      .name = "DynamicQuant",
      .summary = "Rounds each row to codes, with a scale of its own.",
      .formula =
          "v = x * smoothScales\n"
          "scale = max(abs(v)) / largest code\n"
          "y = round(v / scale)",
      .notes = "A row of zeros gets a scale and codes of 0. A y that is inferred is int8.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) { InferDynamicQuant(a, {CodeTypeLike(a.tensor("y").dtype)}); }
  static CodingProblem Lower(const auto& a) { return LowerDynamicQuant(a, {a.tensor("y").dtype}); }
};

// A version that has an offset, and says the rest in Options.
template <class Version>
struct DynamicQuantWithOffset {
  static void Infer(auto& a) {
    const Shape scales = InferDynamicQuant(a, Version::Options(a));
    if (a.on("offset")) a.Output("offset", scales, kFloat32);
  }
  static CodingProblem Lower(const auto& a) { return LowerDynamicQuant(a, Version::Options(a)); }
};

struct DynamicQuantV2 : DynamicQuantWithOffset<DynamicQuantV2> {
  static constexpr auto kParams = Params(kValues, kSmoothScales, kGroupEnds, kDstTypeNumber,
                                         kCodesOut, kScalesOut, kOffsetsOut);
  static constexpr Definition kDefinition = {
      .name = "DynamicQuantV2",
      .summary = "DynamicQuant with groups of rows. It is asymmetric unless `offset` is left out.",
      .formula = kDynamicFormula,
      .notes = kDynamicNotes,
      .dtypes = kValueTypes};

  static DynamicOptions Options(const auto& a) {
    return {CodeTypeNumbered(a.integer("dstType")), a.optional("groupIndex"), a.optional("offset"),
            !a.on("offset")};
  }
};

struct DynamicQuantV3 : DynamicQuantWithOffset<DynamicQuantV3> {
  static constexpr auto kParams = Params(kValues, kSmoothScales, kGroupEnds, kDstTypeNumber,
                                         kIsSymmetrical, kSpan, kCodesOut, kScalesOut, kOffsetsOut);
  static constexpr Definition kDefinition = {
      .name = "DynamicQuantV3",
      .summary = "DynamicQuantV2 with a scale for each row, for each column, or for all.",
      .formula = kDynamicFormula,
      .notes = kDynamicNotes,
      .dtypes = kValueTypes};

  static DynamicOptions Options(const auto& a) {
    return {CodeTypeNumbered(a.integer("dstType")), a.optional("groupIndex"), a.optional("offset"),
            a.on("isSymmetrical"), a.choice("quantMode")};
  }
};

struct DynamicQuantV4 : DynamicQuantWithOffset<DynamicQuantV4> {
  static constexpr auto kParams =
      Params(kValues, kSmoothScales, kGroupEnds, kDstTypeNumber, kIsSymmetrical, kSpan, kDstTypeMax,
             kCodesOut, kScalesOut, kOffsetsOut);
  static constexpr Definition kDefinition = {.name = "DynamicQuantV4",
                                             .summary = "DynamicQuantV3 with one more argument.",
                                             .formula = kDynamicFormula,
                                             .notes = kDynamicNotes,
                                             .dtypes = kValueTypes};

  static DynamicOptions Options(const auto& a) {
    ExpectZero("dstTypeMax", a.number("dstTypeMax"));
    return DynamicQuantV3::Options(a);
  }
};

inline constexpr Param kMinScale =
    Double("minScale", "the least scale").In({0, FLT_MAX, "a float32 of at least 0"}).Default(0);
inline constexpr Param kRowBlock = Int("rowBlockSize", "the rows of a block").Default(1);
inline constexpr Param kColumnBlock = Int("colBlockSize", "its columns").Default(128);

struct DynamicBlockQuant {
  static constexpr auto kParams =
      Params(Input("x", "the values, [..., M, N]"), kMinScale, kRoundMode, kDstType, kRowBlock,
             kColumnBlock, kCodesOut, kScalesOut);
  static constexpr Definition kDefinition = {
      .name = "DynamicBlockQuant",
      .summary = "Rounds each block of a matrix to codes, with a scale of its own.",
      .formula =
          "scale = max(max(abs(block)) / largest code, minScale)\n"
          "y = round(x / scale)",
      .notes =
          "The last blocks may be smaller. torch_npu's manual writes the reciprocal of this scale, "
          "and its test expects this one.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("x", 2);
    a.ExpectRange("rowBlockSize", 1);
    a.ExpectRange("colBlockSize", 1);
    ExpectRows("x", x);
    RoundingNamed(a.choice("roundMode"), a.dtype("dstType"));
    InferCodes(a, "y", "x", a.dtype("dstType"));
    Shape scales = LeadingShape(x, 2);
    scales.push_back(CeilDiv(x.dims[x.rank - 2], a.integer("rowBlockSize")));
    scales.push_back(CeilDiv(x.dims[x.rank - 1], a.integer("colBlockSize")));
    a.Output("scale", scales, kFloat32);
  }

  static CodingProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    CodingProblem problem = RowsOf(x);
    RowCoder& coder = problem.coders[0] = FittingCoderInto(a.tensor("y"), {}, &a.tensor("scale"));
    coder.rounding = RoundingNamed(a.choice("roundMode"), a.dtype("dstType"));
    coder.least_divisor = static_cast<float>(a.number("minScale"));
    problem.blocks = {x.dims[x.rank - 2], a.integer("rowBlockSize"), a.integer("colBlockSize")};
    return problem;
  }
};

struct DynamicBlockQuantV2 : DynamicBlockQuant {
  static constexpr auto kParams =
      Params(DynamicBlockQuant::kParams[0], kMinScale, kRoundMode, kDstType, kRowBlock,
             kColumnBlock, kDstTypeMax, kCodesOut, kScalesOut);
  static constexpr Definition kDefinition = {.name = "DynamicBlockQuantV2",
                                             .summary = "DynamicBlockQuant with one more argument.",
                                             .formula = DynamicBlockQuant::kDefinition.formula,
                                             .dtypes = kValueTypes};

  static void Infer(auto& a) {
    ExpectZero("dstTypeMax", a.number("dstTypeMax"));
    DynamicBlockQuant::Infer(a);
  }
};

}  // namespace opsnn::ops::quantization
