// Operators over lists of tensors, and loss scaling.
#pragma once

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/binary_functions.h"
#include "ops/elementwise/functions.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kNumberS = Number("s", "the second operand").Operand();

// Read on the device, so that a clipping factor need not visit the host.
constexpr Param InTensor(const Param& number) {
  return Input(number.name, number.meaning).As(Param::Form::kOneElement);
}

struct ForeachMulScalarV2 : ForeachForm<Muls> {
  static constexpr auto kParams = Params(kXs, kNumberS, kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachMulScalarV2",
                                                   .aten = "_foreach_mul.Scalar",
                                                   .formula = "out = xs * s",
                                                   .dtypes = kNumbers});
};

struct ForeachMulScalar : ForeachForm<ForeachMulScalarV2> {
  static constexpr auto kParams = Params(kXs, InTensor(kNumberS), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachMulScalar", .aten = "_foreach_mul.Tensor"});
};

struct ForeachAddScalarV2 {
  static constexpr auto kParams = Params(kXs, kNumberS, kOuts);
  static constexpr Definition kDefinition = Pointwise({.name = "ForeachAddScalarV2",
                                                       .aten = "_foreach_add.Scalar",
                                                       .summary = "torch._foreach_add of a number.",
                                                       .formula = "out = xs + s",
                                                       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x + c["s"];
  }
};

struct ForeachAddScalar : ForeachForm<ForeachAddScalarV2> {
  static constexpr auto kParams = Params(kXs, InTensor(kNumberS), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAddScalar", .aten = "_foreach_add.Tensor"});
};

struct ForeachDivScalarV2 : ForeachForm<Divs> {
  static constexpr auto kParams = Params(kXs, kNumberS.Is(Param::Role::kDivisor), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachDivScalarV2",
                                                   .aten = "_foreach_div.Scalar",
                                                   .formula = "out = xs / s",
                                                   .dtypes = kNumbers});
};

struct ForeachDivScalarList : ForeachForm<ForeachDivScalarV2> {
  static constexpr auto kParams = Params(
      kXs, NumberList("s", "a divisor for each tensor").Operand().Is(Param::Role::kDivisor), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachDivScalarList",
                                                   .aten = "_foreach_div.ScalarList",
                                                   .formula = "out[i] = xs[i] / s[i]"});
};

struct ForeachAddListV2 : ForeachForm<Add> {
  static constexpr Definition kDefinition = Named({.name = "ForeachAddListV2",
                                                   .aten = "_foreach_add.List",
                                                   .formula = "out = xs + alpha * ys",
                                                   .dtypes = kNumbers});
};

struct ForeachAddList : ForeachForm<ForeachAddListV2> {
  static constexpr auto kParams = Params(kXs, kYs, InTensor(kAlpha), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAddList",
             .aten = "_foreach_add.List",
             .summary = "torch._foreach_add of two lists, with alpha in a tensor."});
};

struct ForeachAddcmulScalarV2 : ForeachForm<Addcmul> {
  static constexpr Definition kDefinition = Named({.name = "ForeachAddcmulScalarV2",
                                                   .aten = "_foreach_addcmul.Scalar",
                                                   .formula = "out = xs + value * as * bs"});
};

struct ForeachAddcmulScalar : ForeachForm<ForeachAddcmulScalarV2> {
  static constexpr auto kParams = Params(kXs, kAs, kBs, InTensor(kValue), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAddcmulScalar",
             .aten = "_foreach_addcmul.Scalar",
             .summary = "torch._foreach_addcmul, with the value in a tensor."});
};

struct ForeachAddcdivScalarV2 : ForeachForm<Addcdiv> {
  static constexpr Definition kDefinition = Named({.name = "ForeachAddcdivScalarV2",
                                                   .aten = "_foreach_addcdiv.Scalar",
                                                   .formula = "out = xs + value * as / bs"});
};

struct ForeachAddcdivScalarList : ForeachForm<Addcdiv> {
  static constexpr auto kParams =
      Params(kXs, kAs, kBs.Is(Param::Role::kDivisor),
             Input("value", "a factor for each tensor").As(Param::Form::kOnePerPosition), kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAddcdivScalarList",
             .aten = "_foreach_addcdiv.Tensor",
             .summary = "torch._foreach_addcdiv, with a value for each tensor.",
             .formula = "out[i] = xs[i] + value[i] * as[i] / bs[i]"});
};

struct ForeachSqrt : ForeachForm<SqrtOf> {
  static constexpr Definition kDefinition = Named({.name = "ForeachSqrt",
                                                   .aten = "_foreach_sqrt",
                                                   .formula = "out = sqrt(xs)",
                                                   .dtypes = kNumbers});
};

struct ForeachZeroInplace : ForeachForm<InplaceZero> {
  static constexpr auto kParams = Params(Overwritten("xs", "the tensors to clear").List());
  static constexpr Definition kDefinition =
      Named({.name = "ForeachZeroInplace", .aten = "_foreach_zero_", .formula = "xs' = 0"});
};

struct ForeachLerpScalar : ForeachForm<Lerps> {
  static constexpr auto kParams =
      Params(kXs, kYs, Number("weight", "how far to go toward ys"), kOuts);
  static constexpr Definition kDefinition = Named({.name = "ForeachLerpScalar",
                                                   .aten = "_foreach_lerp.Scalar",
                                                   .formula = "out = xs + weight * (ys - xs)"});
};

struct ForeachNonFiniteCheckAndUnscale {
  static constexpr auto kParams =
      Params(InPlace("grads", "the scaled gradients").List(),
             InPlace("foundInf", "the overflow flag")
                 .As(Param::Form::kOneElement)
                 .Of({kFloat32})
                 .Does(Param::Duty::kRaiseIfNotFinite),
             Input("invScale", "1 / the loss scale").As(Param::Form::kOneElement).Of({kFloat32}));
  static constexpr Definition kDefinition =
      Pointwise({.name = "ForeachNonFiniteCheckAndUnscale",
                 .aten = "_amp_foreach_non_finite_check_and_unscale_",
                 .formula = "foundInf' = any of grads is infinite or NaN ? 1 : foundInf\n"
                            "grads'    = grads * invScale",
                 .notes = "The flag is never cleared, since clients share it across calls."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& g) {
    g = g * c["invScale"];
  }
};

struct AmpUpdateScale {
  static constexpr auto kParams =
      Params(Input("scale", "the loss scale").Of({kFloat32}),
             Input("tracker", "steps since it changed").Of(kIndexTypes),
             Input("foundInf", "the overflow flag").Of({kFloat32}),
             Double("growth", "multiplies it after good steps").Default(2),
             Double("backoff", "multiplies it after an overflow").Default(0.5),
             Int("interval", "how many good steps it takes").Default(2000),
             Output("newScale", "the next scale; may be scale").Of({kFloat32}),
             Output("newTracker", "the next count; may be tracker").Of(kIndexTypes));
  static constexpr Definition kDefinition = {
      .name = "AmpUpdateScale",
      .aten = "_amp_update_scale",
      .formula =
          "if foundInf:                     newScale = scale * backoff, newTracker = 0\n"
          "else if tracker + 1 == interval: newScale = scale * growth, newTracker = 0\n"
          "else:                            newScale = scale, newTracker = tracker + 1",
      .notes = "It is computed in float64. A scale does not grow past the range of float32.",
      .dtypes = {kFloat32, kFloat64},
      .promotion = Promotion::kToFloat};

  static void Check(const auto& a) { a.ExpectCount("scale", 1); }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V scale, V tracker, V found_inf, V& new_scale,
                                      V& new_tracker) {
    const V steps = tracker + V(1), grown = scale * c["growth"];
    const auto due = steps == c["interval"], good = found_inf == V(0);
    const V raised = Select(V(FLT_MAX) < Abs(grown), scale, grown);
    new_scale = Select(good, Select(due, raised, scale), scale * c["backoff"]);
    new_tracker = Select(good, Select(due, V(0), steps), V(0));
  }
};

using ForeachFormulas =
    OperatorList<ForeachMulScalarV2, ForeachMulScalar, ForeachAddScalarV2, ForeachAddScalar,
                 ForeachDivScalarV2, ForeachDivScalarList, ForeachAddListV2, ForeachAddList,
                 ForeachAddcmulScalarV2, ForeachAddcmulScalar, ForeachAddcdivScalarV2,
                 ForeachAddcdivScalarList, ForeachSqrt, ForeachZeroInplace, ForeachLerpScalar,
                 ForeachNonFiniteCheckAndUnscale, AmpUpdateScale>;

}  // namespace opsnn::ops::elementwise
