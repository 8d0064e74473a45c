// One step of a torch.optim class, in place over lists of tensors.
//
// All have one shape of signature: weights, gradients, state lists, step counts, loss scale,
// overflow flag, numbers, flags.
#pragma once

#include <cmath>

#include "engine/formula.h"
#include "math/functions.h"
#include "ops/optim/rules.h"

namespace opsnn::ops {
namespace step {

inline constexpr Param kWeights = InPlace("paramsRef", "weights, p").List();
inline constexpr Param kGradients =
    InPlace("gradsRef", "gradients; g is each over gradScale, negated if maximize")
        .List()
        .WrittenIf("gradScaleOptional");
inline constexpr Param kCounts = InPlace("stepsRef", "steps already taken, t - 1; advanced by 1")
                                     .List()
                                     .As(Param::Form::kOneElement)
                                     .Of({kInt64, kFloat32, kFloat64})
                                     .In(kNonNegative)
                                     .Does(Param::Duty::kCountSteps);
inline constexpr Param kScale =
    Input("gradScaleOptional", "loss scale; if given, the gradients are left unscaled")
        .Optional()
        .As(Param::Form::kOneElement)
        .Of({kFloat32});
inline constexpr Param kOverflow =
    Input("foundInfOptional", "overflow flag; if 1, nothing changes, counts included")
        .Optional()
        .As(Param::Form::kOneElement)
        .Of({kFloat32})
        .Does(Param::Duty::kSkipIfOne);
inline constexpr Param kRate = Double("lr", "learning rate").In(kNonNegative);
inline constexpr Param kEps = Double("eps", "keeps the divisor above 0").Epsilon().In(kNonNegative);
inline constexpr Param kDecay = Double("weightDecay", "L2 penalty").In(kNonNegative).Default(0);
inline constexpr Param kMomentum = Double("momentum", "decay of b").In(kNonNegative).Default(0);
inline constexpr Param kMomentumBuffers =
    InPlace("momentumBuffersRef", "momentum buffers, b").List().UsedIf("momentum");
inline constexpr Param kFirstMoments = InPlace("expAvgsRef", "first moments, m").List();
inline constexpr Param kSecondMoments = InPlace("expAvgSqsRef", "second moments, v").List();
inline constexpr Param kBeta1 = Double("beta1", "decay of m").In(kBelowOne).Default(0.9);
inline constexpr Param kBeta2 = Double("beta2", "decay of v").In(kBelowOne).Default(0.999);
inline constexpr Param kMaximize = Bool("maximize", "climb the gradient");

template <class... Names>
constexpr ParamMask Named(std::span<const Param> params, Names... names) {
  return (BitOf(IndexOf(params, names)) | ...);
}

constexpr Definition Define(Definition definition) {
  definition.prefix = "opsnn";
  definition.mixed_dtypes = true;
  return definition;
}

}  // namespace step

struct AdamStep {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, step::kFirstMoments, step::kSecondMoments,
             InPlace("maxExpAvgSqsRef", "largest second moments, vMax").List().UsedIf("amsgrad"),
             step::kCounts, step::kScale, step::kOverflow, step::kRate.Default(1e-3), step::kBeta1,
             step::kBeta2, step::kEps.Default(1e-8), step::kDecay,
             Double("decoupledWeightDecay", "AdamW's weight decay").In(kNonNegative).Default(0),
             Bool("amsgrad", "divide by the largest v so far"), step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "expAvgSqsRef", "maxExpAvgSqsRef");

  static constexpr Definition kDefinition = step::Define(
      {.name = "AdamStep",
       .summary = "One step of torch.optim.Adam or AdamW.",
       .formula = "h  = g + weightDecay * p\n"
                  "q  = p * (1 - lr * decoupledWeightDecay)\n"
                  "m' = beta1 * m + (1 - beta1) * h\n"
                  "v' = beta2 * v + (1 - beta2) * h^2\n"
                  "u  = amsgrad ? (vMax' = max(vMax, v')) : v'\n"
                  "p' = q - lr * (m' / (1 - beta1^t)) / (sqrt(u / (1 - beta2^t)) + eps)",
       .notes = "State starts at 0. Give float16 weights float32 state: a float16 v cannot hold "
                "the square of a gradient below 2e-4."});

  template <class T>
  using Coefficients = AdamCoefficients<T>;

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return PrepareAdam(n, n["stepsRef"] + 1, n["decoupledWeightDecay"]);
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& m, V& v, V& v_max) {
    const V h = WithL2Penalty(c, Descent(c, g), p);
    p = p * c.shrink;
    AdamUpdate(c, h, p, m, v, v_max);
  }
};

struct RMSpropStep {
  static constexpr auto kParams = Params(
      step::kWeights, step::kGradients,
      InPlace("squareAvgsRef", "average squared gradients, v").List(),
      InPlace("gradAvgsRef", "average gradients, m").List().UsedIf("centered"),
      step::kMomentumBuffers, step::kCounts.Optional(), step::kScale, step::kOverflow,
      step::kRate.Default(1e-2), Double("alpha", "decay of v and m").In(kUpToOne).Default(0.99),
      step::kEps.Default(1e-8), step::kDecay, step::kMomentum,
      Bool("centered", "divide by the deviation of the gradient"), step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "squareAvgsRef");
  // The variance is a difference of near equals.
  static constexpr ParamMask kNeverEightBit = step::Named(kParams, "gradAvgsRef");

  static constexpr Definition kDefinition = step::Define(
      {.name = "RMSpropStep",
       .summary = "One step of torch.optim.RMSprop, with the variance clamped at zero.",
       .formula = "h  = g + weightDecay * p\n"
                  "v' = alpha * v + (1 - alpha) * h^2\n"
                  "m' = alpha * m + (1 - alpha) * h, if centered\n"
                  "u  = h / (sqrt(centered ? max(v' - m'^2, 0) : v') + eps)\n"
                  "p' = p - lr * (momentum > 0 ? (b' = momentum * b + u) : u)",
       .notes = "State starts at 0. Unlike in ApplyCenteredRMSProp, eps is outside the root. The "
                "step counts are only advanced."});

  template <class T>
  struct Coefficients {
    T scale, decay, lr, alpha, rest, eps, momentum;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["gradScaleOptional"], n["weightDecay"], n["lr"],      n["alpha"],
            1 - n["alpha"],         n["eps"],         n["momentum"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& v, V& m, V& b) {
    const V h = WithL2Penalty(c, Descent(c, g), p);
    v = BlendSquare(c.alpha, v, c.rest, h);
    m = Blend(c.alpha, m, c.rest, h);
    const V u = h / (Sqrt(c.On("centered") ? ClampedVariance(v, m) : v) + c.eps);
    b = c.On("momentum") ? MulAdd(c.momentum, b, u) : u;
    p = NegMulAdd(c.lr, b, p);
  }
};

struct AdadeltaStep {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients,
             InPlace("squareAvgsRef", "average squared gradients, v").List(),
             InPlace("accDeltasRef", "average squared updates, a").List(), step::kCounts.Optional(),
             step::kScale, step::kOverflow, step::kRate.Default(1),
             Double("rho", "decay of v and a").In(kUpToOne).Default(0.9), step::kEps.Default(1e-6),
             step::kDecay, step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "squareAvgsRef", "accDeltasRef");

  static constexpr Definition kDefinition =
      step::Define({.name = "AdadeltaStep",
                    .summary = "One step of torch.optim.Adadelta.",
                    .formula = "h  = g + weightDecay * p\n"
                               "v' = rho * v + (1 - rho) * h^2\n"
                               "u  = sqrt(a + eps) / sqrt(v' + eps) * h\n"
                               "p' = p - lr * u\n"
                               "a' = rho * a + (1 - rho) * u^2",
                    .notes = "State starts at 0. The step counts are only advanced."});

  template <class T>
  struct Coefficients {
    T scale, decay, lr, rho, rest, eps;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["gradScaleOptional"], n["weightDecay"], n["lr"], n["rho"], 1 - n["rho"], n["eps"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& v, V& a) {
    AdadeltaUpdate(c, WithL2Penalty(c, Descent(c, g), p), p, v, a);
  }
};

struct SgdStep {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, step::kMomentumBuffers, step::kCounts.Optional(),
             step::kScale, step::kOverflow, step::kRate.Default(1e-3), step::kMomentum,
             Double("dampening", "share of h left out of b").In(kFinite).Default(0), step::kDecay,
             Bool("nesterov", "look one step ahead"), step::kMaximize);

  static constexpr Definition kDefinition = step::Define(
      {.name = "SgdStep",
       .summary = "One step of torch.optim.SGD.",
       .formula = "h  = g + weightDecay * p\n"
                  "b' = t == 1 ? h : momentum * b + (1 - dampening) * h\n"
                  "p' = p - lr * (momentum == 0 ? h : nesterov ? h + momentum * b' : b')",
       .notes = "On a first step b may hold anything. Without step counts no step is the first, "
                "which gives the same result if b starts at 0 and dampening is 0."});

  template <class T>
  struct Coefficients {
    T scale, decay, lr, momentum, rest, steps_taken;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["gradScaleOptional"], n["weightDecay"],   n["lr"],
            n["momentum"],          1 - n["dampening"], n["stepsRef"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& b) {
    V h = WithL2Penalty(c, Descent(c, g), p);
    if (c.On("momentum")) {
      b = Blend(c.momentum, b, c.rest, h);
      if (c.On("stepsRef")) b = Select(c.steps_taken == V(0), h, b);
      h = c.On("nesterov") ? MulAdd(c.momentum, b, h) : b;
    }
    p = NegMulAdd(c.lr, h, p);
  }
};

struct AdagradStep {
  static constexpr auto kParams = Params(
      step::kWeights, step::kGradients, InPlace("sumsRef", "sums of squared gradients, s").List(),
      step::kCounts, step::kScale, step::kOverflow, step::kRate.Default(1e-2),
      Double("lrDecay", "decay of the learning rate").In(kNonNegative).Default(0),
      step::kEps.Default(1e-10), step::kDecay, step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "sumsRef");

  static constexpr Definition kDefinition = step::Define(
      {.name = "AdagradStep",
       .summary = "One step of torch.optim.Adagrad.",
       .formula = "h  = g + weightDecay * p\n"
                  "s' = s + h^2\n"
                  "p' = p - lr / (1 + (t - 1) * lrDecay) * h / (sqrt(s') + eps)",
       .notes = "s starts at what PyTorch calls initial_accumulator_value, usually 0."});

  template <class T>
  struct Coefficients {
    T scale, decay, step_size, eps;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["gradScaleOptional"], n["weightDecay"], n["lr"] / (1 + n["stepsRef"] * n["lrDecay"]),
            n["eps"]};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& s) {
    const V h = WithL2Penalty(c, Descent(c, g), p);
    s = MulAdd(h, h, s);
    p = NegMulAdd(c.step_size, h / (Sqrt(s) + c.eps), p);
  }
};

struct AdamaxStep {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, step::kFirstMoments,
             InPlace("expInfsRef", "decaying largest gradients, u").List(), step::kCounts,
             step::kScale, step::kOverflow, step::kRate.Default(2e-3), step::kBeta1,
             Double("beta2", "decay of u").In(kBelowOne).Default(0.999), step::kEps.Default(1e-8),
             step::kDecay, step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "expInfsRef");

  static constexpr Definition kDefinition =
      step::Define({.name = "AdamaxStep",
                    .summary = "One step of torch.optim.Adamax.",
                    .formula = "h  = g + weightDecay * p\n"
                               "m' = beta1 * m + (1 - beta1) * h\n"
                               "u' = max(beta2 * u, |h| + eps)\n"
                               "p' = p - lr / (1 - beta1^t) * m' / u'",
                    .notes = "State starts at 0."});

  template <class T>
  struct Coefficients {
    T scale, decay, beta1, rest1, beta2, eps, step_size;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {.scale = n["gradScaleOptional"],
            .decay = n["weightDecay"],
            .beta1 = n["beta1"],
            .rest1 = 1 - n["beta1"],
            .beta2 = n["beta2"],
            .eps = n["eps"],
            .step_size = n["lr"] / (1 - std::pow(n["beta1"], n["stepsRef"] + 1))};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& g, V& m, V& u) {
    const V h = WithL2Penalty(c, Descent(c, g), p);
    m = Blend(c.beta1, m, c.rest1, h);
    u = Max(c.beta2 * u, Abs(h) + c.eps);
    p = NegMulAdd(c.step_size, m / u, p);
  }
};

}  // namespace opsnn::ops
