// Optimizers that update whole lists of tensors in place.
#pragma once

#include <cmath>

#include "engine/formula.h"
#include "math/functions.h"

namespace opsnn::ops {

struct FusedAdam {
  static constexpr auto kParams = Params(
      InPlace("paramsRef", "weights, p").List(),
      InPlace("gradsRef", "gradients, g").List().WrittenIf("gradScaleOptional"),
      InPlace("expAvgsRef", "first moments, m").List(),
      InPlace("expAvgSqsRef", "second moments, v").List(),
      InPlace("maxExpAvgSqsRef", "largest second moments, vMax").List().UsedIf("amsgrad"),
      Input("stateSteps", "steps already taken, step")
          .List()
          .As(Param::Form::kFirstElement)
          .Of({kInt64, kFloat32})
          .In(kNonNegative),
      Input("gradScaleOptional", "loss scale")
          .Optional()
          .As(Param::Form::kOneElement)
          .Of({kFloat32}),
      Input("foundInfOptional", "overflow flag")
          .Optional()
          .As(Param::Form::kOneElement)
          .Of({kFloat32})
          .Does(Param::Duty::kSkipIfOne),
      Double("lr", "learning rate").In(kNonNegative).Default(1e-3),
      Double("beta1", "decay of m").In(kBelowOne).Default(0.9),
      Double("beta2", "decay of v").In(kBelowOne).Default(0.999),
      Double("weightDecay", "L2 penalty").In(kNonNegative).Default(0),
      Double("eps", "added to the root").In(kNonNegative).Default(1e-8),
      Bool("amsgrad", "divide by the largest v so far"), Bool("maximize", "climb the gradient"));

  static constexpr Definition kDefinition = {
      .name = "FusedAdam",
      .header = "aclnn_fused_adam.h",
      .summary = "torch.optim.Adam over lists of tensors, with loss scaling.",
      .formula =
          "t  = step + 1\n"
          "g' = g / gradScale, if a scale is given\n"
          "h  = (maximize ? -g' : g') + weightDecay * p\n"
          "m' = beta1 * m + (1 - beta1) * h\n"
          "v' = beta2 * v + (1 - beta2) * h^2\n"
          "u  = amsgrad ? (vMax' = max(vMax, v')) : v'\n"
          "p' = p - lr * (m' / (1 - beta1^t)) / (sqrt(u / (1 - beta2^t)) + eps)",
      .notes =
          "The caller advances the steps; 0 is the first update. A weightDecay of 0 adds nothing, "
          "even to an infinite weight, as in PyTorch. The order of the parameters is inferred.",
      .params = kParams,
      .dtypes = {kFloat32, kFloat16, kBfloat16},
      .allows_empty = false,
  };

  template <class T>
  struct Coefficients {
    T scale, decay, beta1, rest1, beta2, rest2, root_correction, eps, step_size;
  };

  static Coefficients<double> Prepare(const auto& n) {
    const double t = n["stateSteps"] + 1;
    return {.scale = n["gradScaleOptional"],
            .decay = n["weightDecay"],
            .beta1 = n["beta1"],
            .rest1 = 1 - n["beta1"],
            .beta2 = n["beta2"],
            .rest2 = 1 - n["beta2"],
            .root_correction = 1 / std::sqrt(1 - std::pow(n["beta2"], t)),
            .eps = KeepNormal(n["eps"]),
            .step_size = n["lr"] / (1 - std::pow(n["beta1"], t))};
  }

  template <class V>
  static void Apply(const auto& c, V& p, V& g, V& m, V& v, V& v_max) {
    if (c.On("gradScaleOptional")) g = g / c.scale;
    V h = c.On("maximize") ? -g : g;
    if (c.On("weightDecay")) h = MulAdd(c.decay, p, h);
    m = Blend(c.beta1, m, c.rest1, h);
    v = BlendSquare(c.beta2, v, c.rest2, h);
    v_max = c.On("amsgrad") ? Max(v_max, v) : v;
    p = NegMulAdd(c.step_size, m / MulAdd(Sqrt(v_max), c.root_correction, c.eps), p);
  }
};

}  // namespace opsnn::ops
