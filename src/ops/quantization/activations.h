// Activations, with the quantization that follows them.
#pragma once

#include "ops/quantization/given_scales.h"

namespace opsnn::ops::quantization {

inline constexpr Param kActivateLeft = Bool("activateLeft", "whether the first half is the gate");
inline constexpr Param kRowScalesOut =
    Output("scale", "a number for each row; zeros if static").Of({kFloat32});

// The two modes of a coder whose `factor` and `zero` are those of the static one.
inline void ApplyQuantMode(CodingProblem& problem, std::string_view mode,
                           const TensorView* scales) {
  RowCoder& coder = problem.coders[0];
  if (mode == "static") {
    problem.unused[0] = scales;
    return;
  }
  coder.fit = RowCoder::Fit::kSymmetric;
  coder.divisors = scales;
  coder.zero = {};
}

inline RowActivation SwiGluGatedBy(bool left) {
  return {RowActivation::Kind::kSwiGlu,
          left ? RowActivation::Gate::kFirstHalf : RowActivation::Gate::kSecondHalf};
}

struct GeluQuant {
  static constexpr auto kParams =
      Params(kValues, Input("inputScale", "[N], or one number").Optional(),
             Input("inputOffset", "likewise; not read if dynamic").Optional(),
             Choice("approximate", "the form of GELU", "none,tanh").Default(0), kQuantMode,
             kRoundMode, kDstType, kCodesOut, kRowScalesOut.Optional());
  static constexpr Definition kDefinition = {
      .name = "GeluQuant",
      .summary = "GELU, rounded to codes.",
      .formula =
          "v = gelu(x) * inputScale\n"
          "static:  y = round(v + inputOffset)\n"
          "dynamic: scale = max(abs(v)) / largest code,  y = round(v / scale)",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    ExpectRows("x", x);
    ExpectAlong("inputScale", a.optional("inputScale"), RowsOf(x).width);
    ExpectAlong("inputOffset", a.optional("inputOffset"), RowsOf(x).width);
    RoundingNamed(a.choice("roundMode"), a.dtype("dstType"));
    InferCodes(a, "y", "x", a.dtype("dstType"));
    if (a.on("scale")) a.Output("scale", LeadingShape(x), kFloat32);
  }

  static CodingProblem Lower(const auto& a) {
    using enum RowActivation::Kind;
    CodingProblem problem = RowsOf(a.tensor("x"));
    problem.activation = {a.choice("approximate") == "tanh" ? kTanhGelu : kGelu};
    problem.coders[0] =
        CoderInto(a.tensor("y"), {a.optional("inputScale")}, {a.optional("inputOffset")});
    problem.coders[0].rounding = RoundingNamed(a.choice("roundMode"), a.dtype("dstType"));
    ApplyQuantMode(problem, a.choice("quantMode"), a.optional("scale"));
    return problem;
  }
};

struct SwiGluQuantV2 {
  static constexpr auto kParams = Params(
      Input("x", "the two operands, [..., 2 H]"),
      Input("smoothScales", "[H] or one number; with groups, [G, H] or [G]").Optional(),
      Input("offsets", "likewise; not read if dynamic").Optional(),
      Input("groupIndex", "[G], the groups of rows").Optional().Of(kIndexTypes), kActivateLeft,
      kQuantMode,
      Int("groupListType", "what groupIndex holds").In({0, 1, "0 (ends) or 1 (counts)"}).Default(0),
      Int("dstType", "2 for int8, or 29 for codes of 4 bits").LowerHalf().Default(kInt8),
      Output("y", "the codes; of 4 bits, two to an element").Of({kInt8}), kRowScalesOut);
  static constexpr Definition kDefinition = {
      .name = "SwiGluQuantV2",
      .summary = "SwiGlu, rounded to codes.",
      .formula =
          "v = silu(gate) * other * smoothScales\n"
          "static:  y = round(v + offsets)\n"
          "dynamic: scale = largest code / max(abs(v)),  y = round(v * scale)",
      .notes =
          "As torch_npu's test has it, this scale is the reciprocal of DynamicQuant's. It is "
          "infinite for a row of zeros. Rows after the last group get zeros.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    const TensorView *const groups = a.optional("groupIndex"), &x = a.tensor("x");
    const int64_t type = a.integer("dstType");
    if (type != kInt8 && type != kInt4)
      Refuse("dstType: expected 2 (int8) or 29 (int4), given ", type);
    ExpectRows("x", x, groups);
    const Shape shape = NarrowedShape("x", x, type == kInt4 ? 4 : 2);
    ExpectPerGroup("smoothScales", a.optional("smoothScales"), groups, RowsOf(x).width / 2);
    ExpectPerGroup("offsets", a.optional("offsets"), groups, RowsOf(x).width / 2);
    a.Output("y", shape, kInt8);
    a.Output("scale", LeadingShape(x), kFloat32);
  }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = RowsOf(a.tensor("x"));
    const TensorView* const groups = a.optional("groupIndex");
    problem.groups = {groups, a.on("groupListType"), true};
    problem.activation = SwiGluGatedBy(a.on("activateLeft"));
    RowCoder& coder = problem.coders[0] =
        CoderInto(a.tensor("y"), PerGroup(a.optional("smoothScales"), groups, problem.width / 2),
                  PerGroup(a.optional("offsets"), groups, problem.width / 2));
    coder.code = static_cast<DType>(a.integer("dstType"));
    coder.reports_reciprocal = true;
    ApplyQuantMode(problem, a.choice("quantMode"), &a.tensor("scale"));
    return problem;
  }
};

inline constexpr Param kGatedSums =
    Input("x", "the two operands, [..., 2 H]; in int32, the sums of a product")
        .Of(kValueTypes | DTypeSet{kInt32});
inline constexpr Param kGroupWeightScale =
    Input("weightScale", "[2 H]; with groups, [G, 2 H]").Optional();
inline constexpr Param kQuantScale =
    Input("quantScale", "[H] or one number; with groups, [G, H] or [G]").Optional();
inline constexpr Param kQuantOffset =
    Input("quantOffset", "likewise; not read if dynamic").Optional();
inline constexpr Param kGroupCounts =
    Input("groupIndex", "[G], the number of rows in each group").Optional().Of(kIndexTypes);

void InferDequantSwigluQuant(auto& a, DType element) {
  const TensorView *const groups = a.optional("groupIndex"), &x = a.tensor("x");
  ExpectRows("x", x, groups);
  InferCodes(a, "y", "x", element, 2);
  if (x.dtype != kInt32) {
    ExpectAbsent("weightScale", a.optional("weightScale"), "x is not int32");
    ExpectAbsent("activationScale", a.optional("activationScale"), "x is not int32");
    ExpectAbsent("bias", a.optional("bias"), "x is not int32");
  }
  const CodingProblem rows = RowsOf(x);
  ExpectPerGroup("weightScale", a.optional("weightScale"), groups, rows.width);
  ExpectActivationScale(a, rows.rows);
  ExpectPerGroup("bias", a.optional("bias"), groups, rows.width);
  ExpectPerGroup("quantScale", a.optional("quantScale"), groups, rows.width / 2);
  ExpectPerGroup("quantOffset", a.optional("quantOffset"), groups, rows.width / 2);
  a.Output("scale", LeadingShape(x), kFloat32);
}

struct DequantSwigluQuant {
  static constexpr auto kParams =
      Params(kGatedSums, kGroupWeightScale, kActivationScale, kSumsBias, kQuantScale, kQuantOffset,
             kGroupCounts, kActivateLeft, kQuantMode, kCodesOut, kRowScalesOut);
  static constexpr Definition kDefinition = {
      .name = "DequantSwigluQuant",
      .summary = "What lies between the two integer products of a gated layer.",
      .formula =
          "gate, other = halves of (x + int32 bias) * weightScale * activationScale + other bias\n"
          "v = silu(gate) * other\n"
          "static:  y = round(v / quantScale + quantOffset)\n"
          "dynamic: scale = max(abs(v * quantScale)) / largest code\n"
          "         y = round(v * quantScale / scale)",
      .notes =
          "The static scale divides, as in torch_npu's test. Rows after the last group get zeros.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) { InferDequantSwigluQuant(a, CodeTypeLike(a.tensor("y").dtype)); }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = RowsOf(a.tensor("x"));
    const TensorView* const groups = a.optional("groupIndex");
    const int64_t width = problem.width;
    problem.groups = {groups, true, true};
    problem.decoding = {.code = a.tensor("x").dtype,
                        .scale = PerGroup(a.optional("weightScale"), groups, width),
                        .row_scale = {a.optional("activationScale"), RowNumbers::Per::kRow},
                        .bias = PerGroup(a.optional("bias"), groups, width)};
    problem.activation = SwiGluGatedBy(a.on("activateLeft"));
    RowCoder& coder = problem.coders[0] =
        CoderInto(a.tensor("y"), PerGroup(a.optional("quantScale"), groups, width / 2),
                  PerGroup(a.optional("quantOffset"), groups, width / 2));
    if (a.choice("quantMode") == "static") std::swap(coder.factor, coder.divisor);
    ApplyQuantMode(problem, a.choice("quantMode"), &a.tensor("scale"));
    return problem;
  }
};

struct DequantSwigluQuantV2 {
  static constexpr Range kAnyFloat32{-FLT_MAX, FLT_MAX, "a finite float32"};
  static constexpr auto kParams =
      Params(kGatedSums, kGroupWeightScale, kActivationScale, kSumsBias, kQuantScale, kQuantOffset,
             kGroupCounts, kActivateLeft, kQuantMode, kDstTypeNumber, kRoundMode,
             Int("activateDim", "the axis that is halved: only the last").Default(-1),
             Int("swigluMode", "the gate")
                 .In({0, 2, "0 (plain), 1 (clamped, even columns) or 2 (clamped)"})
                 .Default(0),
             Double("clampLimit", "of modes 1 and 2")
                 .In({0, FLT_MAX, "a float32 of at least 0"})
                 .Default(7),
             Double("gluAlpha", "likewise").In(kAnyFloat32).Default(1.702),
             Double("gluBias", "likewise").In(kAnyFloat32).Default(1), kCodesOut, kRowScalesOut);
  static constexpr Definition kDefinition = {
      .name = "DequantSwigluQuantV2",
      .summary = "DequantSwigluQuant with a choice of codes, and the clamped gate of GPT-OSS.",
      .formula =
          "modes 1 and 2: g = min(gate, clampLimit)\n"
          "v = g * sigmoid(gluAlpha * g) * (clamp(other, -clampLimit, clampLimit) + gluBias)",
      .notes = "In mode 1 the even columns are the gate, whatever activateLeft says.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    const DType element = CodeTypeNumbered(a.integer("dstType"));
    RoundingNamed(a.choice("roundMode"), element);
    const int rank = std::max(a.tensor("x").rank, 1);
    if (a.axis("activateDim", rank) != rank - 1)
      Refuse("activateDim: expected the last axis, since no other is supported, given ",
             a.integer("activateDim"));
    InferDequantSwigluQuant(a, element);
  }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = DequantSwigluQuant::Lower(a);
    problem.coders[0].rounding = RoundingNamed(a.choice("roundMode"), a.tensor("y").dtype);
    if (!a.on("swigluMode")) return problem;
    problem.activation = {
        RowActivation::Kind::kClampedSwiGlu,
        a.integer("swigluMode") == 1 ? RowActivation::Gate::kEvenColumns : problem.activation.gate,
        static_cast<float>(a.number("clampLimit")), static_cast<float>(a.number("gluAlpha")),
        static_cast<float>(a.number("gluBias"))};
    return problem;
  }
};

}  // namespace opsnn::ops::quantization
