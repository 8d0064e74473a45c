// Further forms of binary operators over lists of tensors.
#pragma once

#include "ops/elementwise/foreach.h"
#include "ops/elementwise/selection.h"

namespace opsnn::ops::elementwise {

// A list with such a number for each tensor.
constexpr Param ForEach(const Param& number) {
  return number.With(&Param::kind, Param::Kind::kScalarList);
}

struct ForeachAddScalarList : ForeachForm<ForeachAddScalarV2> {
  static constexpr auto kParams = Params(kXs, ForEach(kNumberS), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachAddScalarList",
                                                   .aten = "_foreach_add.ScalarList",
                                                   .formula = "out[i] = xs[i] + s[i]"});
};

struct ForeachSubListV2 : ForeachForm<Sub> {
  static constexpr Definition kDefinition = Named({.name = "ForeachSubListV2",
                                                   .aten = "_foreach_sub.List",
                                                   .formula = "out = xs - alpha * ys"});
};

struct ForeachSubList : ForeachForm<ForeachSubListV2> {
  static constexpr auto kParams = Params(kXs, kYs, InTensor(kAlpha), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachSubList",
             .aten = "_foreach_sub.List",
             .summary = "torch._foreach_sub of two lists, with alpha in a tensor."});
};

struct ForeachSubScalarV2 {
  static constexpr auto kParams = Params(kXs, kNumberS, kOuts);
  static constexpr Definition kDefinition = Pointwise({.name = "ForeachSubScalarV2",
                                                       .aten = "_foreach_sub.Scalar",
                                                       .formula = "out = xs - s",
                                                       .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x - c["s"];
  }
};

struct ForeachSubScalar : ForeachForm<ForeachSubScalarV2> {
  static constexpr auto kParams = Params(kXs, InTensor(kNumberS), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachSubScalar",
             .aten = "_foreach_sub.Scalar",
             .summary = "torch._foreach_sub, with the number in a tensor."});
};

struct ForeachSubScalarList : ForeachForm<ForeachSubScalarV2> {
  static constexpr auto kParams = Params(kXs, ForEach(kNumberS), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachSubScalarList",
                                                   .aten = "_foreach_sub.ScalarList",
                                                   .formula = "out[i] = xs[i] - s[i]"});
};

struct ForeachMulList : ForeachForm<Mul> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachMulList", .aten = "_foreach_mul.List", .formula = "out = xs * ys"});
};

struct ForeachMulScalarList : ForeachForm<Muls> {
  static constexpr auto kParams = Params(kXs, ForEach(kNumberS), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachMulScalarList",
                                                   .aten = "_foreach_mul.ScalarList",
                                                   .formula = "out[i] = xs[i] * s[i]"});
};

struct ForeachDivList : ForeachForm<Div> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachDivList", .aten = "_foreach_div.List", .formula = "out = xs / ys"});
};

struct ForeachDivScalar : ForeachForm<ForeachDivScalarV2> {
  static constexpr auto kParams = Params(kXs, InTensor(kNumberS).Is(Param::Role::kDivisor), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachDivScalar", .aten = "_foreach_div.Tensor"});
};

struct ForeachAddcmulScalarList : ForeachForm<Addcmul> {
  static constexpr auto kParams =
      Params(kXs, kAs, kBs,
             Input("value", "a factor for each tensor").As(Param::Form::kOnePerPosition), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAddcmulScalarList",
             .aten = "_foreach_addcmul.Tensor",
             .summary = "torch._foreach_addcmul, with a value for each tensor.",
             .formula = "out[i] = xs[i] + value[i] * as[i] * bs[i]"});
};

struct ForeachAddcdivScalar : ForeachForm<Addcdiv> {
  static constexpr auto kParams =
      Params(kXs, kAs, kBs.Is(Param::Role::kDivisor), InTensor(kValue), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAddcdivScalar",
             .aten = "_foreach_addcdiv.Scalar",
             .summary = "torch._foreach_addcdiv, with the value in a tensor.",
             .formula = "out = xs + value * as / bs"});
};

struct ForeachMaximumList : ForeachForm<Maximum> {
  static constexpr Definition kDefinition = Named({.name = "ForeachMaximumList",
                                                   .aten = "_foreach_maximum.List",
                                                   .formula = "out = max(xs, ys)"});
};

struct ForeachMaximumScalarV2 : ForeachForm<ClampMin> {
  static constexpr Definition kDefinition = Named({.name = "ForeachMaximumScalarV2",
                                                   .aten = "_foreach_maximum.Scalar",
                                                   .formula = "out = max(xs, min)"});
};

struct ForeachMaximumScalar : ForeachForm<ForeachMaximumScalarV2> {
  static constexpr auto kParams = Params(kXs, InTensor(kLowest), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachMaximumScalar",
             .aten = "_foreach_maximum.Scalar",
             .summary = "torch._foreach_maximum, with the number in a tensor."});
};

struct ForeachMaximumScalarList : ForeachForm<ClampMin> {
  static constexpr auto kParams = Params(kXs, ForEach(kLowest), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachMaximumScalarList",
                                                   .aten = "_foreach_maximum.ScalarList",
                                                   .formula = "out[i] = max(xs[i], min[i])"});
};

struct ForeachMinimumList : ForeachForm<Minimum> {
  static constexpr Definition kDefinition = Named({.name = "ForeachMinimumList",
                                                   .aten = "_foreach_minimum.List",
                                                   .formula = "out = min(xs, ys)"});
};

struct ForeachMinimumScalarV2 : ForeachForm<ClampMax> {
  static constexpr Definition kDefinition = Named({.name = "ForeachMinimumScalarV2",
                                                   .aten = "_foreach_minimum.Scalar",
                                                   .formula = "out = min(xs, max)"});
};

struct ForeachMinimumScalar : ForeachForm<ForeachMinimumScalarV2> {
  static constexpr auto kParams = Params(kXs, InTensor(kHighest), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachMinimumScalar",
             .aten = "_foreach_minimum.Scalar",
             .summary = "torch._foreach_minimum, with the number in a tensor."});
};

struct ForeachMinimumScalarList : ForeachForm<ClampMax> {
  static constexpr auto kParams = Params(kXs, ForEach(kHighest), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachMinimumScalarList",
                                                   .aten = "_foreach_minimum.ScalarList",
                                                   .formula = "out[i] = min(xs[i], max[i])"});
};

struct ForeachPowList : ForeachForm<PowTensorTensor> {
  static constexpr Definition kDefinition = Named(
      {.name = "ForeachPowList", .aten = "_foreach_pow.List", .formula = "out = xs^exponent"});
};

struct ForeachPowScalarV2 : ForeachForm<PowTensorScalar> {
  static constexpr Definition kDefinition = Named({.name = "ForeachPowScalarV2",
                                                   .aten = "_foreach_pow.Scalar",
                                                   .formula = "out = xs^exponent"});
};

struct ForeachPowScalar : ForeachForm<ForeachPowScalarV2> {
  static constexpr auto kParams = Params(kXs, InTensor(kExponentNumber), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachPowScalar",
             .aten = "_foreach_pow.Scalar",
             .summary = "torch._foreach_pow, with the exponent in a tensor."});
};

struct ForeachPowScalarList : ForeachForm<PowTensorScalar> {
  static constexpr auto kParams = Params(kXs, ForEach(kExponentNumber), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachPowScalarList",
                                                   .aten = "_foreach_pow.ScalarList",
                                                   .formula = "out[i] = xs[i]^exponent[i]"});
};

struct ForeachPowScalarAndTensor : ForeachForm<PowScalarTensor> {
  static constexpr auto kParams =
      Params(kBaseNumber, kExponents.List(), Output("out", "the results; may be exponent").List());
  static constexpr Definition kDefinition =
      Named({.name = "ForeachPowScalarAndTensor", .aten = "_foreach_pow.ScalarAndTensor"});
};

struct ForeachLerpList : ForeachForm<Lerp> {
  static constexpr Definition kDefinition = Named({.name = "ForeachLerpList",
                                                   .aten = "_foreach_lerp.List",
                                                   .formula = "out = xs + weight * (ys - xs)"});
};

using ForeachBinaryFormulas = OperatorList<
    ForeachAddScalarList, ForeachSubListV2, ForeachSubList, ForeachSubScalarV2, ForeachSubScalar,
    ForeachSubScalarList, ForeachMulList, ForeachMulScalarList, ForeachDivList, ForeachDivScalar,
    ForeachAddcmulScalarList, ForeachAddcdivScalar, ForeachMaximumList, ForeachMaximumScalarV2,
    ForeachMaximumScalar, ForeachMaximumScalarList, ForeachMinimumList, ForeachMinimumScalarV2,
    ForeachMinimumScalar, ForeachMinimumScalarList, ForeachPowList, ForeachPowScalarV2,
    ForeachPowScalar, ForeachPowScalarList, ForeachPowScalarAndTensor, ForeachLerpList>;

}  // namespace opsnn::ops::elementwise
