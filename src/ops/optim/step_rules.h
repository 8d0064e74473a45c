// Optimizers that exist only with the options of options.h. Their signatures are shaped like those
// of step.h, and their formulas get a gradient that is already unscaled, clipped and negated.
//
// Advance(n) changes the state that is one number per position, after the step.
#pragma once

#include <algorithm>
#include <cmath>

#include "ops/optim/step.h"

namespace opsnn::ops {
namespace step {

inline constexpr Param kDecoupledDecay =
    Double("decoupledWeightDecay", "weight decay as in AdamW").In(kNonNegative).Default(0);

constexpr Param NumberEach(std::string_view name, std::string_view meaning) {
  return InPlace(name, meaning).List().As(Param::Form::kOneElement).Of(kFloats);
}

// As torch.sign, which is 0 for NaN.
template <class V>
V Sign(V x) {
  return Select(V(0) < x, V(1), Select(x < V(0), V(-1), V(0)));
}

}  // namespace step

struct NAdamRule {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, step::kFirstMoments, step::kSecondMoments,
             step::NumberEach("muProductsRef", "products of the momenta so far, P"), step::kCounts,
             step::kScale, step::kOverflow, step::kRate.Default(2e-3), step::kBeta1, step::kBeta2,
             step::kEps.Default(1e-8), step::kDecay, step::kDecoupledDecay,
             Double("momentumDecay", "how fast the momentum rises").In(kNonNegative).Default(4e-3),
             step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "expAvgSqsRef");

  static constexpr Definition kDefinition = step::Define(
      {.name = "NAdamStep",
       .summary = "One step of torch.optim.NAdam.",
       .formula = "h     = g + weightDecay * p\n"
                  "mu(t) = beta1 * (1 - 0.96^(t * momentumDecay) / 2)\n"
                  "P'    = P * mu(t)\n"
                  "m'    = beta1 * m + (1 - beta1) * h\n"
                  "v'    = beta2 * v + (1 - beta2) * h^2\n"
                  "u     = (1 - mu(t)) / (1 - P') * h + mu(t + 1) / (1 - P' * mu(t + 1)) * m'\n"
                  "p'    = p * (1 - lr * decoupledWeightDecay) - lr * u / (sqrt(v' / (1 - "
                  "beta2^t)) + eps)",
       .notes = "The moments start at 0, and P at 1."});

  template <class T>
  struct Coefficients {
    T decay, shrink, beta1, rest1, beta2, rest2, root_correction, eps, of_gradient, of_moment;
  };

  static double Momentum(const auto& n, double t) {
    return n["beta1"] * (1 - 0.5 * std::pow(0.96, t * n["momentumDecay"]));
  }

  static Coefficients<double> Prepare(const auto& n) {
    const double t = n["stepsRef"] + 1, mu = Momentum(n, t), next = Momentum(n, t + 1);
    const double product = n["muProductsRef"] * mu;
    return {.decay = n["weightDecay"],
            .shrink = 1 - n["lr"] * n["decoupledWeightDecay"],
            .beta1 = n["beta1"],
            .rest1 = 1 - n["beta1"],
            .beta2 = n["beta2"],
            .rest2 = 1 - n["beta2"],
            .root_correction = 1 / std::sqrt(1 - std::pow(n["beta2"], t)),
            .eps = n["eps"],
            .of_gradient = n["lr"] * (1 - mu) / (1 - product),
            .of_moment = n["lr"] * next / (1 - product * next)};
  }

  static void Advance(const auto& n) { n["muProductsRef"] *= Momentum(n, n["stepsRef"] + 1); }

  template <class V>
  static void Apply(const auto& c, V& p, V g, V& m, V& v) {
    const V h = WithL2Penalty(c, g, p);
    m = Blend(c.beta1, m, c.rest1, h);
    v = BlendSquare(c.beta2, v, c.rest2, h);
    const V divisor = MulAdd(Sqrt(v), c.root_correction, c.eps);
    p = p * c.shrink - Blend(c.of_moment, m, c.of_gradient, h) / divisor;
  }
};

struct RAdamRule {
  static constexpr auto kParams = Params(
      step::kWeights, step::kGradients, step::kFirstMoments, step::kSecondMoments, step::kCounts,
      step::kScale, step::kOverflow, step::kRate.Default(1e-3), step::kBeta1, step::kBeta2,
      step::kEps.Default(1e-8), step::kDecay, step::kDecoupledDecay, step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "expAvgSqsRef");

  static constexpr Definition kDefinition = step::Define(
      {.name = "RAdamStep",
       .summary = "One step of torch.optim.RAdam.",
       .formula = "h  = g + weightDecay * p\n"
                  "m' = beta1 * m + (1 - beta1) * h\n"
                  "v' = beta2 * v + (1 - beta2) * h^2\n"
                  "R  = 2 / (1 - beta2) - 1\n"
                  "r  = R - 2 * t * beta2^t / (1 - beta2^t)\n"
                  "k  = sqrt((r - 4) * (r - 2) * R / ((R - 4) * (R - 2) * r) * (1 - beta2^t))\n"
                  "u  = m' / (1 - beta1^t) * (r > 5 ? k / (sqrt(v') + eps) : 1)\n"
                  "p' = p * (1 - lr * decoupledWeightDecay) - lr * u",
       .notes = "State starts at 0."});

  template <class T>
  struct Coefficients {
    T decay, shrink, beta1, rest1, beta2, rest2, eps, rectified, step_size;
  };

  static Coefficients<double> Prepare(const auto& n) {
    const double t = n["stepsRef"] + 1, power = std::pow(n["beta2"], t);
    const double limit = 2 / (1 - n["beta2"]) - 1, r = limit - 2 * t * power / (1 - power);
    double step_size = n["lr"] / (1 - std::pow(n["beta1"], t));
    if (r > 5) {
      step_size *=
          std::sqrt((r - 4) * (r - 2) * limit / ((limit - 4) * (limit - 2) * r) * (1 - power));
    }
    return {.decay = n["weightDecay"],
            .shrink = 1 - n["lr"] * n["decoupledWeightDecay"],
            .beta1 = n["beta1"],
            .rest1 = 1 - n["beta1"],
            .beta2 = n["beta2"],
            .rest2 = 1 - n["beta2"],
            .eps = n["eps"],
            .rectified = r > 5 ? 1.0 : 0.0,
            .step_size = step_size};
  }

  template <class V>
  static void Apply(const auto& c, V& p, V g, V& m, V& v) {
    const V h = WithL2Penalty(c, g, p);
    m = Blend(c.beta1, m, c.rest1, h);
    v = BlendSquare(c.beta2, v, c.rest2, h);
    const V u = Select(c.rectified == V(0), m, m / (Sqrt(v) + c.eps));
    p = NegMulAdd(c.step_size, u, p * c.shrink);
  }
};

struct AsgdRule {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, InPlace("averagesRef", "averaged weights, a").List(),
             step::NumberEach("etasRef", "rates of this step, eta"),
             step::NumberEach("musRef", "shares of this step in the average, mu"), step::kCounts,
             step::kScale, step::kOverflow, step::kRate.Default(1e-2),
             Double("lambd", "decay of the weights and of eta").In(kNonNegative).Default(1e-4),
             Double("alpha", "power of eta's decay").In(kFinite).Default(0.75),
             Double("t0", "step at which averaging starts").In(kFinite).Default(1e6), step::kDecay,
             step::kMaximize);
  static constexpr ParamMask kNeverEightBit = step::Named(kParams, "averagesRef");

  static constexpr Definition kDefinition =
      step::Define({.name = "AsgdStep",
                    .summary = "One step of torch.optim.ASGD.",
                    .formula = "p'   = p * (1 - lambd * eta) - eta * (g + weightDecay * p)\n"
                               "a'   = mu == 1 ? p' : a + (p' - a) * mu\n"
                               "eta' = lr / (1 + lambd * lr * t)^alpha\n"
                               "mu'  = 1 / max(1, t - t0)",
                    .notes = "eta starts at lr, and mu at 1."});

  template <class T>
  struct Coefficients {
    T decay, shrink, eta, mu;
  };

  static Coefficients<double> Prepare(const auto& n) {
    return {n["weightDecay"], 1 - n["lambd"] * n["etasRef"], n["etasRef"], n["musRef"]};
  }

  static void Advance(const auto& n) {
    const double t = n["stepsRef"] + 1;
    n["etasRef"] = n["lr"] / std::pow(1 + n["lambd"] * n["lr"] * t, n["alpha"]);
    n["musRef"] = 1 / std::max(1.0, t - n["t0"]);
  }

  template <class V>
  static void Apply(const auto& c, V& p, V g, V& a) {
    p = NegMulAdd(c.eta, WithL2Penalty(c, g, p), p * c.shrink);
    a = Select(c.mu == V(1), p, MulAdd(p - a, c.mu, a));
  }
};

struct RpropRule {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, InPlace("prevsRef", "previous gradients, q").List(),
             InPlace("stepSizesRef", "step sizes, s").List(), step::kCounts.Optional(),
             step::kScale, step::kOverflow,
             Double("etaMinus", "factor of s when the sign changes").In(kBelowOne).Default(0.5),
             Double("etaPlus", "factor of s when it does not").In(kNonNegative).Default(1.2),
             Double("minStep", "least s").In(kNonNegative).Default(1e-6),
             Double("maxStep", "largest s").In(kPositive).Default(50), step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "stepSizesRef");

  static constexpr Definition kDefinition = step::Define(
      {.name = "RpropStep",
       .summary = "One step of torch.optim.Rprop.",
       .formula =
           "s' = clamp(s * (g * q > 0 ? etaPlus : g * q < 0 ? etaMinus : 1), minStep, maxStep)\n"
           "q' = g * q < 0 ? 0 : g\n"
           "p' = p - sign(q') * s'",
       .notes = "q starts at 0, and s at the learning rate. The sign of NaN is 0, as in PyTorch.",
       // Only signs count, so a tiny gradient is as good as any.
       .may_flush_subnormals = false});

  template <class T>
  struct Coefficients {
    T minus, plus, least, most;
  };

  static Coefficients<double> Prepare(const auto& n) {
    return {n["etaMinus"], n["etaPlus"], n["minStep"], n["maxStep"]};
  }

  template <class V>
  static void Apply(const auto& c, V& p, V g, V& q, V& s) {
    const V sign = step::Sign(g), agreement = sign * q;  // g * q could underflow.
    const V change = Select(V(0) < agreement, c.plus, Select(agreement < V(0), c.minus, V(1)));
    s = AtMost(AtLeast(s * change, c.least), c.most);
    q = Select(agreement < V(0), V(0), g);
    p = NegMulAdd(Select(agreement < V(0), V(0), sign), s, p);
  }
};

struct LionRule {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, step::kFirstMoments, step::kCounts.Optional(),
             step::kScale, step::kOverflow, step::kRate.Default(1e-4),
             Double("beta1", "share of m in the update").In(kUpToOne).Default(0.9),
             Double("beta2", "decay of m").In(kUpToOne).Default(0.99), step::kDecoupledDecay,
             step::kMaximize);

  static constexpr Definition kDefinition = step::Define(
      {.name = "LionStep",
       .summary = "One step of Lion, which moves each weight by the sign of its momentum.",
       .formula =
           "p' = p * (1 - lr * decoupledWeightDecay) - lr * sign(beta1 * m + (1 - beta1) * g)\n"
           "m' = beta2 * m + (1 - beta2) * g",
       .notes = "State starts at 0. The sign of NaN is 0, as in PyTorch.",
       // Only signs count, so a tiny momentum is as good as any.
       .may_flush_subnormals = false});

  template <class T>
  struct Coefficients {
    T lr, shrink, beta1, rest1, beta2, rest2;
  };

  static Coefficients<double> Prepare(const auto& n) {
    return {n["lr"],    1 - n["lr"] * n["decoupledWeightDecay"],
            n["beta1"], 1 - n["beta1"],
            n["beta2"], 1 - n["beta2"]};
  }

  template <class V>
  static void Apply(const auto& c, V& p, V g, V& m) {
    p = NegMulAdd(c.lr, step::Sign(Blend(c.beta1, m, c.rest1, g)), p * c.shrink);
    m = Blend(c.beta2, m, c.rest2, g);
  }
};

// Apply is the first pass. The engine then takes lr * ratio * Direction from the weights.
struct LambRule {
  static constexpr auto kParams =
      Params(step::kWeights, step::kGradients, step::kFirstMoments, step::kSecondMoments,
             step::kCounts, step::kScale, step::kOverflow, step::kRate.Default(1e-3), step::kBeta1,
             step::kBeta2, step::kEps.Default(1e-6),
             Double("weightDecay", "share of p in the update").In(kNonNegative).Default(0),
             step::kMaximize);
  static constexpr ParamMask kMagnitudes = step::Named(kParams, "expAvgSqsRef");
  static constexpr bool kLayerwise = true;

  static constexpr Definition kDefinition = step::Define(
      {.name = "LambStep",
       .summary = "One step of LAMB: Adam, with each tensor's update scaled to that tensor's norm.",
       .formula = "m' = beta1 * m + (1 - beta1) * g\n"
                  "v' = beta2 * v + (1 - beta2) * g^2\n"
                  "u  = m' / (1 - beta1^t) / (sqrt(v' / (1 - beta2^t)) + eps) + weightDecay * p\n"
                  "p' = p - lr * (|p| > 0 and |u| > 0 ? |p| / |u| : 1) * u",
       .notes =
           "State starts at 0. |x| is the 2-norm of one tensor. The weights are moved in a second "
           "pass, by the moments as they were stored. For sharded tensors, call with passes = "
           "moments, add up the squares over the shards, and call with passes = weights, which "
           "alone advances the counts."});

  template <class T>
  struct Coefficients {
    T lr, decay, beta1, rest1, beta2, rest2, correction, root_correction, eps;
  };

  static Coefficients<double> Prepare(const auto& n) {
    const double t = n["stepsRef"] + 1;
    return {.lr = n["lr"],
            .decay = n["weightDecay"],
            .beta1 = n["beta1"],
            .rest1 = 1 - n["beta1"],
            .beta2 = n["beta2"],
            .rest2 = 1 - n["beta2"],
            .correction = 1 / (1 - std::pow(n["beta1"], t)),
            .root_correction = 1 / std::sqrt(1 - std::pow(n["beta2"], t)),
            .eps = n["eps"]};
  }

  template <class V>
  static void Apply(const auto& c, V /*p*/, V g, V& m, V& v) {
    m = Blend(c.beta1, m, c.rest1, g);
    v = BlendSquare(c.beta2, v, c.rest2, g);
  }

  template <class V>
  static V Direction(const auto& c, V p, V m, V v) {
    return WithL2Penalty(c, m * c.correction / MulAdd(Sqrt(v), c.root_correction, c.eps), p);
  }
};

}  // namespace opsnn::ops
