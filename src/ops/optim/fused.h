// Optimizers that update whole lists of tensors in place.
#pragma once

#include "engine/formula.h"
#include "ops/optim/rules.h"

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
      Double("eps", "added to the root").Epsilon().In(kNonNegative).Default(1e-8),
      Bool("amsgrad", "divide by the largest v so far"), Bool("maximize", "climb the gradient"));

  static constexpr Definition kDefinition = {
      .name = "FusedAdam",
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
      .dtypes = {kFloat32, kFloat16, kBfloat16},
      .allows_empty = false};

  template <class T>
  using Coefficients = AdamCoefficients<T>;

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return PrepareAdam(n, n["stateSteps"] + 1);
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& m, V& v, V& v_max) {
    AdamUpdate(c, WithL2Penalty(c, Descent(c, g), p), p, m, v, v_max);
  }
};

struct FusedSgd {
  static constexpr auto kParams =
      Params(InPlace("paramsRef", "weights, p").List(),
             InPlace("gradsRef", "gradients, g").List().WrittenIf("gradScaleOptional"),
             InPlace("momentumBuffersRef", "momentum buffers, b").List().UsedIf("momentum"),
             Input("gradScaleOptional", "loss scale")
                 .Optional()
                 .As(Param::Form::kOneElement)
                 .Of({kFloat32}),
             Float("weightDecay", "L2 penalty").In(kNonNegative).Default(0),
             Float("momentum", "decay of b").In(kNonNegative).Default(0),
             Float("lr", "learning rate").In(kNonNegative).Default(1e-3),
             Float("dampening", "share of h left out of b").In(kFinite).Default(0),
             Bool("nesterov", "look one step ahead"), Bool("maximize", "climb the gradient"),
             Bool("isFirstStep", "b holds nothing yet"));

  static constexpr Definition kDefinition = {
      .name = "FusedSgd",
      .summary = "torch.optim.SGD over lists of tensors, with loss scaling.",
      .formula =
          "g' = g / gradScale, if a scale is given\n"
          "h  = (maximize ? -g' : g') + weightDecay * p\n"
          "b' = isFirstStep ? h : momentum * b + (1 - dampening) * h\n"
          "p' = p - lr * (momentum == 0 ? h : nesterov ? h + momentum * b' : b')",
      .notes = "With a momentum of 0 the buffers are left alone. In C the numbers are floats.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  template <class T>
  struct Coefficients {
    T scale, decay, lr, momentum, rest;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["gradScaleOptional"], n["weightDecay"], n["lr"], n["momentum"], 1 - n["dampening"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& b) {
    V h = WithL2Penalty(c, Descent(c, g), p);
    if (c.On("momentum")) {
      b = c.On("isFirstStep") ? h : Blend(c.momentum, b, c.rest, h);
      h = c.On("nesterov") ? MulAdd(c.momentum, b, h) : b;
    }
    p = NegMulAdd(c.lr, h, p);
  }
};

}  // namespace opsnn::ops
