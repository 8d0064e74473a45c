// RmsNorm, with the addition before it and the quantization after it.
#pragma once

#include "ops/quantization/rules.h"

namespace opsnn::ops::quantization {

inline constexpr Param kFirstTerm = Input("x1", "the first term").SafeIfSame();
inline constexpr Param kSecondTerm = Input("x2", "the second, of the same shape").SafeIfSame();
inline constexpr Param kNormGamma =
    Input("gamma", "the weight, shaped like the axes that are normalized");
inline constexpr Param kNormBeta = Input("beta", "the bias, shaped like gamma").Optional();
inline constexpr Param kNormEpsilon =
    Double("epsilon", "added to the mean square").In(kNonNegative).Default(1e-6);
inline constexpr Param kDivMode = Bool("divMode", "whether scales divide, or multiply").Default(1);
inline constexpr Param kTermsOut = Output("xOut", "x1 + x2");

// The last axes of x that gamma covers. Axes of size 1 before its others do not count.
inline int NormalizedAxes(const TensorView& x, const TensorView& gamma) {
  int axes = gamma.rank;
  while (axes > 1 && gamma.dims[gamma.rank - axes] == 1) --axes;
  return std::min(std::max(axes, 1), x.rank);
}

// One number, or one for each element of gamma.
inline void ExpectLikeGamma(std::string_view name, const TensorView* numbers,
                            const TensorView& gamma) {
  if (numbers == nullptr || numbers->size == 1 || numbers->size == gamma.size) return;
  Refuse(name, ": expected shape ", gamma.shape(), " like gamma, or one element, given ",
         numbers->shape());
}

// Returns the number of normalized axes.
inline int ExpectNorm(std::string_view name, const TensorView& x, const TensorView& gamma,
                      const TensorView* beta) {
  const int axes = NormalizedAxes(x, gamma);
  const std::span<const int64_t> row = x.shape().last(axes);
  const bool fits =
      gamma.size == RowsOf(x, axes).width &&
      (gamma.size == 1 || std::ranges::equal(row, gamma.shape().last(std::min(axes, gamma.rank))));
  if (!fits) Refuse("gamma: expected shape ", row, ", as ", name, " ends, given ", gamma.shape());
  ExpectRows(name, x, nullptr, axes);
  ExpectLikeGamma("beta", beta, gamma);
  return axes;
}

CodingProblem NormOf(const auto& a, const TensorView& x, const TensorView* beta) {
  CodingProblem problem = RowsOf(x, NormalizedAxes(x, a.tensor("gamma")));
  problem.norm = {{&a.tensor("gamma")}, {beta}, a.number("epsilon")};
  return problem;
}

int InferAddNorm(auto& a, const TensorView* beta) {
  const TensorView& x = a.tensor("x1");
  a.ExpectShape("x2", x.shape());
  const int axes = ExpectNorm("x1", x, a.tensor("gamma"), beta);
  a.Output("xOut", x.shape(), x.dtype);
  return axes;
}

CodingProblem AddNormOf(const auto& a, const TensorView* beta) {
  CodingProblem problem = NormOf(a, a.tensor("x1"), beta);
  problem.addend = &a.tensor("x2");
  problem.sums = &a.tensor("xOut");
  return problem;
}

inline RowCoder StaticCoderInto(const TensorView& codes, const TensorView& scale,
                                const TensorView* zero, bool divides) {
  RowCoder coder = CoderInto(codes, {}, {zero});
  (divides ? coder.divisor : coder.factor) = {&scale};
  return coder;
}

inline constexpr Param kNormScale = Input("scale", "one number, or shaped like gamma");
inline constexpr Param kNormOffset = Input("offset", "likewise").Optional().Of(kZeroPointTypes);

int InferRmsNormQuant(auto& a) {
  const int axes = ExpectNorm("x", a.tensor("x"), a.tensor("gamma"), a.optional("beta"));
  ExpectLikeGamma("scale", &a.tensor("scale"), a.tensor("gamma"));
  ExpectLikeGamma("offset", a.optional("offset"), a.tensor("gamma"));
  InferCodes(a, "y", "x", CodeTypeLike(a.tensor("y").dtype));
  return axes;
}

CodingProblem LowerRmsNormQuant(const auto& a, bool divides) {
  CodingProblem problem = NormOf(a, a.tensor("x"), a.optional("beta"));
  problem.coders[0] =
      StaticCoderInto(a.tensor("y"), a.tensor("scale"), a.optional("offset"), divides);
  return problem;
}

struct RmsNormQuant {
  static constexpr auto kParams =
      Params(kValues, kNormGamma, kNormBeta, kNormScale, kNormOffset, kNormEpsilon, kCodesOut);
  static constexpr Definition kDefinition = {
      .name = "RmsNormQuant",
      .summary = "RmsNorm, rounded to codes.",
      .formula =
          "v = x / sqrt(mean(x^2) + epsilon) * gamma + beta\n"
          "y = round(v / scale + offset)",
      .notes =
          "The scale divides, as in all of torch_npu's tests, although its manual multiplies. A y "
          "that is inferred is int8.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) { InferRmsNormQuant(a); }
  static CodingProblem Lower(const auto& a) { return LowerRmsNormQuant(a, true); }
};

struct RmsNormQuantV3 {
  static constexpr auto kParams =
      Params(kValues, kNormGamma, kNormScale, kNormOffset, kNormBeta, kNormEpsilon, kDivMode,
             Bool("outputRstd", "whether rstd is written"), kCodesOut,
             Output("rstd", "a number for each row").UsedIf("outputRstd").Of({kFloat32}));
  static constexpr Definition kDefinition = {
      .name = "RmsNormQuantV3",
      .summary = "RmsNormQuant with a scale that may multiply, and the statistic for a gradient.",
      .formula =
          "rstd = 1 / sqrt(mean(x^2) + epsilon)\n"
          "v = x * rstd * gamma + beta\n"
          "y = round(v / scale + offset), or without divMode round(v * scale + offset)",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    Shape shape = LeadingShape(a.tensor("x"), InferRmsNormQuant(a));
    while (shape.rank() < a.tensor("x").rank) shape.push_back(1);
    if (a.on("outputRstd")) a.OutputOfAnyShape("rstd", shape, kFloat32);
  }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = LowerRmsNormQuant(a, a.on("divMode"));
    problem.norm.rstd = a.optional("rstd");
    return problem;
  }
};

inline constexpr Param kScales1 = Input("scales1", "one number, or shaped like gamma");
inline constexpr Param kScales2 = Input("scales2", "likewise").Optional();
inline constexpr Param kZeroPoints1 =
    Input("zeroPoints1", "likewise").Optional().Of(kZeroPointTypes);
inline constexpr Param kZeroPoints2 =
    Input("zeroPoints2", "likewise").Optional().Of(kZeroPointTypes);
inline constexpr Param kLastAxis = Int("axis", "that of the scales").In({-1, -1, "-1"}).Default(-1);
inline constexpr Param kFirstCodes = Output("y1", "the first codes").Of(kCodeTypes);
inline constexpr Param kSecondCodes =
    Output("y2", "the second codes, or else zeros").Of(kCodeTypes);

void InferAddRmsNormQuant(auto& a, const TensorView* beta) {
  const TensorView& gamma = a.tensor("gamma");
  InferAddNorm(a, beta);
  if (!a.on("scales2")) ExpectAbsent("zeroPoints2", a.optional("zeroPoints2"), "scales2 is");
  ExpectLikeGamma("scales1", &a.tensor("scales1"), gamma);
  ExpectLikeGamma("scales2", a.optional("scales2"), gamma);
  ExpectLikeGamma("zeroPoints1", a.optional("zeroPoints1"), gamma);
  ExpectLikeGamma("zeroPoints2", a.optional("zeroPoints2"), gamma);
  InferCodes(a, "y1", "x1", CodeTypeLike(a.tensor("y1").dtype));
  InferCodes(a, "y2", "x1", CodeTypeLike(a.tensor("y2").dtype));
}

CodingProblem LowerAddRmsNormQuant(const auto& a, const TensorView* beta) {
  CodingProblem problem = AddNormOf(a, beta);
  problem.coders[0] = StaticCoderInto(a.tensor("y1"), a.tensor("scales1"),
                                      a.optional("zeroPoints1"), a.on("divMode"));
  if (a.on("scales2")) {
    problem.coders[1] = StaticCoderInto(a.tensor("y2"), a.tensor("scales2"),
                                        a.optional("zeroPoints2"), a.on("divMode"));
  } else {
    problem.unused[0] = &a.tensor("y2");
  }
  return problem;
}

struct AddRmsNormQuant {
  static constexpr auto kParams =
      Params(kFirstTerm, kSecondTerm, kNormGamma, kScales1, kScales2, kZeroPoints1, kZeroPoints2,
             kLastAxis, kNormEpsilon, kDivMode, kFirstCodes, kSecondCodes, kTermsOut);
  static constexpr Definition kDefinition = {
      .name = "AddRmsNormQuant",
      .summary = "A residual addition and RmsNorm, rounded to one or two sets of codes.",
      .formula =
          "xOut = x1 + x2\n"
          "v = xOut / sqrt(mean(xOut^2) + epsilon) * gamma\n"
          "y = round(v / scales + zeroPoints), or without divMode round(v * scales + zeroPoints)",
      .notes = "The norm takes the sum in float32, before it is rounded to the dtype of xOut.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) { InferAddRmsNormQuant(a, nullptr); }
  static CodingProblem Lower(const auto& a) { return LowerAddRmsNormQuant(a, nullptr); }
};

struct AddRmsNormQuantV2 {
  static constexpr auto kParams =
      Params(kFirstTerm, kSecondTerm, kNormGamma, kScales1, kScales2, kZeroPoints1, kZeroPoints2,
             kNormBeta, kLastAxis, kNormEpsilon, kDivMode, kFirstCodes, kSecondCodes, kTermsOut,
             Output("normOut", "v").Optional());
  static constexpr Definition kDefinition = {
      .name = "AddRmsNormQuantV2",
      .summary = "AddRmsNormQuant with a bias, and with the values before they are rounded.",
      .formula =
          "xOut = x1 + x2\n"
          "v = xOut / sqrt(mean(xOut^2) + epsilon) * gamma + beta\n"
          "y = round(v / scales + zeroPoints), or without divMode round(v * scales + zeroPoints)",
      .notes = "torch_npu never asks for normOut, so its meaning is inferred.",
      .dtypes = kValueTypes};

  static void Infer(auto& a) {
    InferAddRmsNormQuant(a, a.optional("beta"));
    if (a.on("normOut")) a.Output("normOut", a.tensor("x1").shape(), a.tensor("x1").dtype);
  }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = LowerAddRmsNormQuant(a, a.optional("beta"));
    problem.values = a.optional("normOut");
    return problem;
  }
};

struct AddRmsNormDynamicQuantV2 {
  static constexpr auto kParams =
      Params(kFirstTerm, kSecondTerm, kNormGamma,
             Input("smoothScale1", "one number, or shaped like gamma").Optional(),
             Input("smoothScale2", "likewise").Optional(), kNormBeta, kNormEpsilon,
             BoolArray("outputMask", "which of y1 and y2 are wanted").Optional(), kFirstCodes,
             kSecondCodes, kTermsOut, Output("scale1", "a number for each row").Of({kFloat32}),
             Output("scale2", "likewise").Of({kFloat32}));
  static constexpr Definition kDefinition = {
      .name = "AddRmsNormDynamicQuantV2",
      .summary = "A residual addition and RmsNorm, followed by DynamicQuant once or twice.",
      .formula =
          "xOut = x1 + x2\n"
          "v = (xOut / sqrt(mean(xOut^2) + epsilon) * gamma + beta) * smoothScale\n"
          "scale = max(abs(v)) / largest code\n"
          "y = round(v / scale)",
      .notes =
          "Without a mask, y2 is wanted if both smoothing scales are given. Codes and scales that "
          "are not wanted may have any shape, and get zeros.",
      .dtypes = kValueTypes};

  static bool Wants(const auto& a, int k) {
    if (a.on("outputMask")) return a.integers("outputMask")[k] != 0;
    return k == 0 || (a.on("smoothScale1") && a.on("smoothScale2"));
  }

  static void Infer(auto& a) {
    using Name = NameIn<AddRmsNormDynamicQuantV2>;
    const Shape rows = LeadingShape(a.tensor("x1"), InferAddNorm(a, a.optional("beta")));
    if (a.on("outputMask")) a.ExpectLength("outputMask", 2, 2);
    if (!Wants(a, 0) && !Wants(a, 1))
      Refuse("outputMask: expected a flag that is true, given none");
    const auto infer = [&](int k, Name smooth, Name codes, Name scale) {
      const std::string_view name = kParams[smooth.value].name;
      const DType element = CodeTypeLike(a.tensor(codes).dtype);
      if (Wants(a, k)) {
        ExpectLikeGamma(name, a.optional(smooth), a.tensor("gamma"));
        InferCodes(a, codes, "x1", element);
      } else {
        ExpectAbsent(name, a.optional(smooth), "its codes are not wanted");
        a.Output(codes, a.tensor(codes).shape(), element);
      }
      a.Output(scale, Wants(a, k) ? rows : Shape(a.tensor(scale).shape()), kFloat32);
    };
    infer(0, "smoothScale1", "y1", "scale1");
    infer(1, "smoothScale2", "y2", "scale2");
  }

  static CodingProblem Lower(const auto& a) {
    CodingProblem problem = AddNormOf(a, a.optional("beta"));
    problem.coders[0] =
        FittingCoderInto(a.tensor("y1"), {a.optional("smoothScale1")}, &a.tensor("scale1"));
    problem.coders[1] =
        FittingCoderInto(a.tensor("y2"), {a.optional("smoothScale2")}, &a.tensor("scale2"));
    for (int k = 0; k < 2; ++k) {
      if (Wants(a, k)) continue;
      problem.unused[0] = problem.coders[k].codes;
      problem.unused[1] = problem.coders[k].divisors;
      problem.coders[k] = {};
    }
    return problem;
  }
};

}  // namespace opsnn::ops::quantization
