// Optimizers that update one tensor per call and return the new values through outputs.
#pragma once

#include "engine/formula.h"
#include "math/functions.h"
#include "ops/optim/rules.h"

namespace opsnn::ops {

struct AdamApplyOneWithDecay {
  static constexpr auto kParams = Params(  //
      Input("input0", "gradient"), Input("input1", "second moment"),
      Input("input2", "first moment"), Input("input3", "weight"), Input("input4", "learning rate"),
      Input("mul0_x", "beta1"), Input("mul1_x", "1 - beta1"), Input("mul2_x", "beta2"),
      Input("mul3_x", "1 - beta2"), Input("mul4_x", "weight decay"),
      Input("add2_y", "epsilon").Epsilon(),
      Output("output0", "new second moment").Replaces("input1"),
      Output("output1", "new first moment").Replaces("input2"),
      Output("output2", "new weight").Replaces("input3"));

  static constexpr auto kSlots = BufferBudget::Rule::kSlots;
  static constexpr BufferBudget kBudgets[] = {
      {kSlots, kFloat32, 14}, {kSlots, kFloat16, 18}, {kSlots, kBfloat16, 22}};

  static constexpr Definition kDefinition = {
      .name = "AdamApplyOneWithDecay",
      .summary = "AdamW without bias correction, with every coefficient given per element.",
      .formula =
          "output0 = input0^2 * mul3_x + input1 * mul2_x\n"
          "output1 = input2 * mul0_x + input0 * mul1_x\n"
          "output2 = input3 - (output1 / (sqrt(output0) + add2_y) + input3 * mul4_x) * input4",
      .notes =
          "Nothing broadcasts, but a view with stride 0 gives one value to every element. output2 "
          "uses the other outputs before they are rounded.",
      .dtypes = {kFloat32, kFloat16, kBfloat16},
      .budgets = kBudgets};

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V grad, V v, V m, V weight, V lr, V beta1,
                                      V rest1, V beta2, V rest2, V decay, V epsilon, V& new_v,
                                      V& new_m, V& new_weight) {
    new_v = BlendSquare(beta2, v, rest2, grad);
    new_m = Blend(beta1, m, rest1, grad);
    const V update = MulAdd(weight, decay, new_m / (Sqrt(new_v) + epsilon));
    new_weight = NegMulAdd(update, lr, weight);
  }
};

struct ApplyCenteredRMSProp {
  static constexpr auto kParams = Params(  //
      Input("var", "weight"), Input("mg", "average gradient"),
      Input("ms", "average squared gradient").PaddedWith(1), Input("mom", "momentum buffer"),
      Input("lr", "learning rate").As(Param::Form::kRankZeroOrOne),
      Input("rho", "decay of the averages").As(Param::Form::kRankZeroOrOne),
      Input("momentum", "decay of mom").As(Param::Form::kRankZeroOrOne),
      Input("epsilon", "added under the root").Epsilon().As(Param::Form::kRankZeroOrOne),
      Input("grad", "gradient"), Output("var_out", "var'").Replaces("var"),
      Output("mg_out", "mg'").Replaces("mg"), Output("ms_out", "ms'").Replaces("ms"),
      Output("mom_out", "mom'").Replaces("mom"));

  static constexpr auto kUnits = BufferBudget::Rule::kUnits;
  static constexpr BufferBudget kBudgets[] = {{kUnits, kFloat32, 21, 1}, {kUnits, kFloat16, 17, 2}};

  static constexpr Definition kDefinition = {
      .name = "ApplyCenteredRMSProp",
      .summary = "TensorFlow's centered RMSProp, with the variance clamped at zero.",
      .formula =
          "mg'  = rho * mg + (1 - rho) * grad\n"
          "ms'  = rho * ms + (1 - rho) * grad^2\n"
          "mom' = momentum * mom + lr * grad / sqrt(max(ms' - mg'^2, 0) + epsilon)\n"
          "var' = var - mom'",
      .notes =
          "Keeping epsilon above 0 is up to the caller: a zero denominator gives infinity or NaN. "
          "The clamp lets a NaN through.",
      .dtypes = {kFloat32, kFloat16},
      .budgets = kBudgets};

  template <class T>
  struct Coefficients {
    T lr, rho, rest, momentum, epsilon;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["lr"], n["rho"], 1 - n["rho"], n["momentum"], n["epsilon"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V var, V mg, V ms, V mom, V grad, V& new_var,
                                      V& new_mg, V& new_ms, V& new_mom) {
    new_mg = Blend(c.rho, mg, c.rest, grad);
    new_ms = BlendSquare(c.rho, ms, c.rest, grad);
    const V variance = ClampedVariance(new_ms, new_mg);
    new_mom = Blend(c.momentum, mom, c.lr, OverSqrt(grad, variance + c.epsilon));
    new_var = var - new_mom;
  }
};

struct ApplyAdadelta {
  static constexpr auto kParams = Params(  //
      Input("var", "weight"), Input("accum", "average squared gradient"),
      Input("accumUpdate", "average squared update"), TypedScalar("lr", "learning rate"),
      TypedScalar("rho", "decay of the averages").In(kBelowOne),
      TypedScalar("epsilon", "added under both roots").Epsilon().In(kPositive),
      Input("grad", "gradient"), Output("varOut", "var'").Replaces("var"),
      Output("accumOut", "accum'").Replaces("accum"),
      Output("accumUpdateOut", "accumUpdate'").Replaces("accumUpdate"));

  static constexpr Definition kDefinition = {
      .name = "ApplyAdadelta",
      .summary = "Adadelta, as in TensorFlow, and in PyTorch without weight decay.",
      .formula =
          "accum'       = rho * accum + (1 - rho) * grad^2\n"
          "update       = sqrt(accumUpdate + epsilon) / sqrt(accum' + epsilon) * grad\n"
          "var'         = var - lr * update\n"
          "accumUpdate' = rho * accumUpdate + (1 - rho) * update^2",
      .notes =
          "The ranges apply to the scalars as stored: in float16 an epsilon of 1e-8 is 0, and is "
          "refused. The order of the parameters is inferred.",
      .dtypes = {kFloat32, kFloat16},
      .min_rank = 1};

  template <class T>
  struct Coefficients {
    T lr, rho, rest, eps;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["lr"], n["rho"], 1 - n["rho"], n["epsilon"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V var, V accum, V accum_update, V grad,
                                      V& new_var, V& new_accum, V& new_accum_update) {
    new_var = var;
    new_accum = accum;
    new_accum_update = accum_update;
    AdadeltaUpdate(c, grad, new_var, new_accum, new_accum_update);
  }
};

}  // namespace opsnn::ops
