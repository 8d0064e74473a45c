// Operators over lists of tensors, and loss scaling.
#pragma once

#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/functions.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kXs = Input("xs", "the operands").List();
inline constexpr Param kYs = Input("ys", "the second operands").List();
inline constexpr Param kAs = Input("as", "the first factors, or the dividends").List();
inline constexpr Param kBs = Input("bs", "the second factors, or the divisors").List();
inline constexpr Param kOuts = Output("out", "the results; may be xs").List();
inline constexpr Param kNumberS = Number("s", "the second operand").Operand();

// Read on the device, so that a clipping factor need not visit the host.
constexpr Param InTensor(const Param& number) {
  return Input(number.name, number.meaning).As(Param::Form::kOneElement);
}

struct ForeachMulScalarV2 {
  static constexpr auto kParams = Params(kXs, kNumberS, kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachMulScalarV2",
      .aten = "_foreach_mul.Scalar",
      .header = "aclnn_foreach_mul_scalar_v2.h",
      .summary = "torch._foreach_mul by a number.",
      .formula = "out = xs * s",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x * c["s"];
  }
};

struct ForeachMulScalar : ForeachMulScalarV2 {
  static constexpr auto kParams = Params(kXs, InTensor(kNumberS), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachMulScalar",
      .aten = "_foreach_mul.Tensor",
      .header = "aclnn_foreach_mul_scalar.h",
      .summary = "torch._foreach_mul by a one-element tensor.",
      .formula = "out = xs * s",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };
};

struct ForeachAddScalarV2 {
  static constexpr auto kParams = Params(kXs, kNumberS, kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddScalarV2",
      .aten = "_foreach_add.Scalar",
      .header = "aclnn_foreach_add_scalar_v2.h",
      .summary = "torch._foreach_add of a number.",
      .formula = "out = xs + s",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x + c["s"];
  }
};

struct ForeachAddScalar : ForeachAddScalarV2 {
  static constexpr auto kParams = Params(kXs, InTensor(kNumberS), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddScalar",
      .aten = "_foreach_add.Tensor",
      .header = "aclnn_foreach_add_scalar.h",
      .summary = "torch._foreach_add of a one-element tensor.",
      .formula = "out = xs + s",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };
};

struct ForeachDivScalarV2 {
  static constexpr auto kParams = Params(kXs, kNumberS.Is(Param::Role::kDivisor), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachDivScalarV2",
      .aten = "_foreach_div.Scalar",
      .header = "aclnn_foreach_div_scalar_v2.h",
      .summary = "torch._foreach_div by a number.",
      .formula = "out = xs / s",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kToFloat,
      .divides_integers = true,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x / c["s"];
  }
};

struct ForeachDivScalarList : ForeachDivScalarV2 {
  static constexpr auto kParams = Params(
      kXs, NumberList("s", "a divisor for each tensor").Operand().Is(Param::Role::kDivisor), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachDivScalarList",
      .aten = "_foreach_div.ScalarList",
      .header = "aclnn_foreach_div_scalar_list.h",
      .summary = "torch._foreach_div by a number for each tensor.",
      .formula = "out[i] = xs[i] / s[i]",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kToFloat,
      .divides_integers = true,
  };
};

struct ForeachAddListV2 : Add {
  static constexpr auto kParams = Params(kXs, kYs, kAlpha, kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddListV2",
      .aten = "_foreach_add.List",
      .header = "aclnn_foreach_add_list_v2.h",
      .summary = "torch._foreach_add of two lists.",
      .formula = "out = xs + alpha * ys",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };
};

struct ForeachAddList : Add {
  static constexpr auto kParams = Params(kXs, kYs, InTensor(kAlpha), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddList",
      .aten = "_foreach_add.List",
      .header = "aclnn_foreach_add_list.h",
      .summary = "torch._foreach_add of two lists, with alpha in a tensor.",
      .formula = "out = xs + alpha * ys",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };
};

struct ForeachAddcmulScalarV2 : Addcmul {
  static constexpr auto kParams = Params(kXs, kAs, kBs, kValue, kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddcmulScalarV2",
      .aten = "_foreach_addcmul.Scalar",
      .header = "aclnn_foreach_addcmul_scalar_v2.h",
      .summary = "torch._foreach_addcmul.",
      .formula = "out = xs + value * as * bs",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };
};

struct ForeachAddcmulScalar : Addcmul {
  static constexpr auto kParams = Params(kXs, kAs, kBs, InTensor(kValue), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddcmulScalar",
      .aten = "_foreach_addcmul.Scalar",
      .header = "aclnn_foreach_addcmul_scalar.h",
      .summary = "torch._foreach_addcmul, with the value in a tensor.",
      .formula = "out = xs + value * as * bs",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };
};

struct ForeachAddcdivScalarV2 : Addcdiv {
  static constexpr auto kParams = Params(kXs, kAs, kBs.Is(Param::Role::kDivisor), kValue, kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddcdivScalarV2",
      .aten = "_foreach_addcdiv.Scalar",
      .header = "aclnn_foreach_addcdiv_scalar_v2.h",
      .summary = "torch._foreach_addcdiv.",
      .formula = "out = xs + value * as / bs",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kToFloat,
      .divides_integers = true,
  };
};

struct ForeachAddcdivScalarList : Addcdiv {
  static constexpr auto kParams =
      Params(kXs, kAs, kBs.Is(Param::Role::kDivisor),
             Input("value", "a factor for each tensor").As(Param::Form::kOnePerPosition), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachAddcdivScalarList",
      .aten = "_foreach_addcdiv.Tensor",
      .header = "aclnn_foreach_addcdiv_scalar_list.h",
      .summary = "torch._foreach_addcdiv, with a value for each tensor.",
      .formula = "out[i] = xs[i] + value[i] * as[i] / bs[i]",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kToFloat,
      .divides_integers = true,
  };
};

struct ForeachSqrt : SqrtOf {
  static constexpr auto kParams = Params(kXs, kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachSqrt",
      .aten = "_foreach_sqrt",
      .header = "aclnn_foreach_sqrt.h",
      .summary = "torch._foreach_sqrt.",
      .formula = "out = sqrt(xs)",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kToFloat,
  };
};

struct ForeachZeroInplace : InplaceZero {
  static constexpr auto kParams = Params(Overwritten("xs", "the tensors to clear").List());
  static constexpr Definition kDefinition = {
      .name = "ForeachZeroInplace",
      .aten = "_foreach_zero_",
      .header = "aclnn_foreach_zero_inplace.h",
      .summary = "torch._foreach_zero_.",
      .formula = "xs' = 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };
};

struct ForeachLerpScalar {
  static constexpr auto kParams =
      Params(kXs, kYs, Number("weight", "how far to go toward ys"), kOuts);
  static constexpr Definition kDefinition = {
      .name = "ForeachLerpScalar",
      .aten = "_foreach_lerp.Scalar",
      .header = "aclnn_foreach_lerp_scalar.h",
      .summary = "torch._foreach_lerp.",
      .formula = "out = xs + weight * (ys - xs)",
      .params = kParams,
      .dtypes = kFloats,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    // From the nearer end, so that both ends are exact.
    const auto near_x = Abs(c["weight"]) < V(0.5);
    out = MulAdd(Select(near_x, c["weight"], c["weight"] - V(1)), y - x, Select(near_x, x, y));
  }
};

struct ForeachNonFiniteCheckAndUnscale {
  static constexpr auto kParams =
      Params(InPlace("grads", "the scaled gradients").List(),
             InPlace("foundInf", "the overflow flag")
                 .As(Param::Form::kOneElement)
                 .Of({kFloat32})
                 .Does(Param::Duty::kRaiseIfNotFinite),
             Input("invScale", "1 / the loss scale").As(Param::Form::kOneElement).Of({kFloat32}));
  static constexpr Definition kDefinition = {
      .name = "ForeachNonFiniteCheckAndUnscale",
      .aten = "_amp_foreach_non_finite_check_and_unscale_",
      .header = "aclnn_foreach_non_finite_check_and_unscale.h",
      .summary = "torch._amp_foreach_non_finite_check_and_unscale_.",
      .formula =
          "foundInf' = any of grads is infinite or NaN ? 1 : foundInf\n"
          "grads'    = grads * invScale",
      .notes = "The flag is never cleared, since clients share it across calls.",
      .params = kParams,
      .dtypes = kFloats,
      .promotion = Promotion::kCommon,
  };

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
      .header = "aclnn_amp_update_scale.h",
      .summary = "torch._amp_update_scale_.",
      .formula =
          "if foundInf:                     newScale = scale * backoff, newTracker = 0\n"
          "else if tracker + 1 == interval: newScale = scale * growth, newTracker = 0\n"
          "else:                            newScale = scale, newTracker = tracker + 1",
      .notes = "It is computed in float64. A scale does not grow past the range of float32.",
      .params = kParams,
      .dtypes = {kFloat32, kFloat64},
      .promotion = Promotion::kToFloat,
  };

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

}  // namespace opsnn::ops::elementwise
