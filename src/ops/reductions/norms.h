// Vector norms.
#pragma once

#include "ops/reductions/reducers.h"
#include "ops/reductions/shapes.h"

namespace opsnn::ops {

inline constexpr Param kNormOrder =
    Number("p", "the order").In({-kInfinity, kInfinity, "a number or an infinity"}).Default(2);

inline constexpr std::string_view kNormNotes =
    "p = inf gives the largest magnitude, -inf the smallest, and 0 the number of elements that are "
    "not zero. With p = inf or p < 0 no reduced axis may be empty. Where the powers overflow or "
    "underflow, they are summed again, rescaled, so the norm is right wherever its dtype holds it. "
    "Orders other than 1, 2 and inf are computed in float64, without vectors.";

constexpr bool NormNeedsTerms(double p) { return p < 0 || p == kInfinity; }

inline Reduction NormOf(std::span<const TensorView> x, std::span<const TensorView> out, double p,
                        uint32_t axes) {
  const auto with = [&](int reducer, Finish finish = {}) {
    return Reduction{reducer, x, out, axes, std::nullopt, finish, p};
  };
  if (p == 0) return with(kReducer<CountOfNonzeros>);
  if (p == 1) return with(kReducer<SumOfMagnitudes>);
  if (p == kInfinity) return with(kReducer<LargestMagnitude>);
  if (p == -kInfinity) return with(kReducer<NegatedLeastMagnitude>, {.factor = -1});
  return with(p == 2 ? kReducer<SumOfSquares> : kReducer<SumOfPowers>, {.root = p});
}

struct Norm {
  static constexpr auto kParams = Params(Input("x", "the vectors").SafeIfSame(), kNormOrder,
                                         kReducedDims, kKeepDim, Output("out", "the norms"));

  static constexpr Definition kDefinition = {
      .name = "Norm",
      .aten = "norm.ScalarOpt_dim",
      .summary = "The p-norm over some axes, as torch.norm with a number for p.",
      .formula = "out = sum(|x|^p, dims)^(1 / p)",
      .notes = kNormNotes,
      .trait = Trait::kNorm};

  static void Infer(auto& a) { InferAs(a, a.tensor("x").dtype); }

  static void InferAs(auto& a, DType dtype) {
    const uint32_t axes = ReducedAxes(a);
    if (NormNeedsTerms(a.number("p"))) ExpectTerms({kParams[0]}, a.tensor("x"), axes);
    a.Output("out", ReducedShape(a, axes), dtype);
  }

  static Reduction Lower(const auto& a) {
    return NormOf(a.tensors("x"), a.tensors("out"), a.number("p"), ReducedAxes(a));
  }
};

struct LinalgVectorNorm {
  static constexpr auto kParams =
      Params(Input("x", "the vectors").SafeIfSame(), kNormOrder, kReducedDims, kKeepDim,
             DataType("dtype", "what x is converted to first; by default its own").Optional(),
             Output("out", "the norms"));

  static constexpr Definition kDefinition = {
      .name = "LinalgVectorNorm",
      .aten = "linalg_vector_norm",
      .summary = "The p-norm over some axes, as torch.linalg.vector_norm.",
      .formula = Norm::kDefinition.formula,
      .notes = kNormNotes,
      .trait = Trait::kNorm};

  static void Infer(auto& a) {
    Norm::InferAs(a, a.on("dtype") ? a.dtype("dtype") : a.tensor("x").dtype);
  }

  static Reduction Lower(const auto& a) {
    Reduction problem = Norm::Lower(a);
    if (a.on("dtype")) problem.dtype = a.dtype("dtype");
    return problem;
  }
};

struct ForeachNorm {
  static constexpr auto kParams =
      Params(Input("xs", "tensors of any shapes").List().SafeIfSame(), kNormOrder,
             Output("out", "a norm for each, of rank 0").List());

  static constexpr Definition kDefinition = {
      .name = "ForeachNorm",
      .aten = "_foreach_norm.Scalar",
      .summary = "The p-norm of each tensor of a list, as torch._foreach_norm.",
      .formula = "out[i] = sum(|xs[i]|^p)^(1 / p)",
      .notes = kNormNotes,
      .trait = Trait::kNorm};

  static void Infer(auto& a) {
    const std::span<const TensorView> xs = a.tensors("xs");
    a.ExpectLength("xs", 1, SIZE_MAX);
    a.ExpectLength("out", xs.size(), xs.size());
    for (size_t i = 0; i < xs.size(); ++i) {
      if (NormNeedsTerms(a.number("p"))) ExpectTerms({kParams[0], i}, xs[i], kAllAxes);
      a.Output("out", {}, xs[i].dtype, i);
    }
  }

  static Reduction Lower(const auto& a) {
    return NormOf(a.tensors("xs"), a.tensors("out"), a.number("p"), kAllAxes);
  }
};

}  // namespace opsnn::ops
