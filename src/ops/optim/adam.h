// The Adam operators that update one tensor in place.
#pragma once

#include <cmath>

#include "engine/formula.h"
#include "math/functions.h"
#include "ops/optim/rules.h"

namespace opsnn::ops {
namespace adam {

inline constexpr Param kWeight = InPlace("varRef", "weight, p");
inline constexpr Param kFirstMoment = InPlace("mRef", "first moment, m");
inline constexpr Param kSecondMoment = InPlace("vRef", "second moment, v");
inline constexpr Param kLargest =
    InPlace("vMaxRef", "largest second moment, vMax").UsedIf("amsgrad");
inline constexpr Param kGradient = Input("grad", "gradient, g");
inline constexpr Param kAmsgrad = Bool("amsgrad", "divide by the largest v so far");
inline constexpr Param kMaximize = Bool("maximize", "climb the gradient");

constexpr Param OneElement(std::string_view name, std::string_view meaning) {
  return Input(name, meaning).As(Param::Form::kOneElement).Of({kFloat32, kFloat16, kBfloat16});
}

constexpr Param OneFloat(std::string_view name, std::string_view meaning) {
  return OneElement(name, meaning).Of({kFloat32});
}

// From the powers of the betas that count this update too.
OPSNN_HOST_DEVICE AdamCoefficients<double> PrepareAdamW(const auto& n, double power1,
                                                        double power2) {
  return {.beta1 = n["beta1"],
          .rest1 = 1 - n["beta1"],
          .beta2 = n["beta2"],
          .rest2 = 1 - n["beta2"],
          .root_correction = 1 / std::sqrt(1 - power2),
          .eps = n["eps"],
          .step_size = n["lr"] / (1 - power1),
          .shrink = 1 - n["lr"] * n["weightDecay"]};
}

template <class V>
OPSNN_HOST_DEVICE void AdamWUpdate(const auto& c, V g, V& p, V& m, V& v, V& v_max) {
  p = p * c.shrink;
  AdamUpdate(c, c.On("maximize") ? -g : g, p, m, v, v_max);
}

}  // namespace adam

struct ApplyAdam {
  static constexpr auto kParams = Params(
      adam::kWeight, adam::kFirstMoment, adam::kSecondMoment,
      adam::OneFloat("beta1Power", "beta1^t, counting this update").In(kBelowOne),
      adam::OneFloat("beta2Power", "beta2^t, counting this update").In(kUpToOne),
      adam::OneFloat("lr", "learning rate"), adam::OneFloat("beta1", "decay of m"),
      adam::OneFloat("beta2", "decay of v"), adam::OneFloat("eps", "added to the root").Epsilon(),
      adam::kGradient, Bool("useLocking", "ignored"), Bool("useNesterov", "look one step ahead"));

  static constexpr Definition kDefinition = {
      .name = "ApplyAdam",
      .summary = "TensorFlow's Adam, which adds eps before it corrects the bias.",
      .formula =
          "m' = beta1 * m + (1 - beta1) * g\n"
          "v' = beta2 * v + (1 - beta2) * g^2\n"
          "u  = useNesterov ? beta1 * m' + (1 - beta1) * g : m'\n"
          "p' = p - lr * sqrt(1 - beta2Power) / (1 - beta1Power) * u / (sqrt(v') + eps)",
      .notes = "The caller advances the powers. The names of the parameters are ours.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  template <class T>
  struct Coefficients {
    T beta1, rest1, beta2, rest2, eps, step_size;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["beta1"], 1 - n["beta1"],
            n["beta2"], 1 - n["beta2"],
            n["eps"],   n["lr"] * std::sqrt(1 - n["beta2Power"]) / (1 - n["beta1Power"])};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& m, V& v, V g) {
    m = Blend(c.beta1, m, c.rest1, g);
    v = BlendSquare(c.beta2, v, c.rest2, g);
    const V u = c.On("useNesterov") ? Blend(c.beta1, m, c.rest1, g) : m;
    p = NegMulAdd(c.step_size, u / (Sqrt(v) + c.eps), p);
  }
};

struct ApplyAdamW {
  static constexpr auto kParams = Params(
      adam::kWeight, adam::kFirstMoment, adam::kSecondMoment,
      adam::OneElement("beta1Power", "beta1^(t - 1), before this update").In(kUpToOne),
      adam::OneElement("beta2Power", "beta2^(t - 1), before this update").In(kUpToOne),
      adam::OneElement("lr", "learning rate"), adam::OneElement("weightDecay", "decoupled decay"),
      adam::OneElement("beta1", "decay of m").In(kBelowOne),
      adam::OneElement("beta2", "decay of v").In(kBelowOne),
      adam::OneElement("eps", "added to the root").Epsilon().In(kPositive), adam::kGradient,
      adam::kLargest, adam::kAmsgrad, adam::kMaximize);

  static constexpr Definition kDefinition = {
      .name = "ApplyAdamW",
      .summary = "torch.optim.AdamW on one tensor, with its numbers in tensors.",
      .formula =
          "h  = maximize ? -g : g\n"
          "m' = beta1 * m + (1 - beta1) * h\n"
          "v' = beta2 * v + (1 - beta2) * h^2\n"
          "u  = amsgrad ? (vMax' = max(vMax, v')) : v'\n"
          "p' = p * (1 - lr * weightDecay) - lr * (m' / (1 - beta1Power * beta1))\n"
          "     / (sqrt(u / (1 - beta2Power * beta2)) + eps)",
      .notes =
          "Give the numbers in float32, beside 16-bit weights too. The ranges apply to them as "
          "stored, so a beta2 of 0.999 in bfloat16, which is 1, and an eps of 1e-8 in float16, "
          "which is 0, are refused. The caller advances the powers.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  template <class T>
  using Coefficients = AdamCoefficients<T>;

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return adam::PrepareAdamW(n, n["beta1Power"] * n["beta1"], n["beta2Power"] * n["beta2"]);
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& m, V& v, V g, V& v_max) {
    adam::AdamWUpdate(c, g, p, m, v, v_max);
  }
};

struct ApplyAdamWV2 {
  static constexpr auto kParams = Params(
      adam::kWeight, adam::kFirstMoment, adam::kSecondMoment, adam::kLargest, adam::kGradient,
      Input("step", "steps already taken, t - 1")
          .As(Param::Form::kFirstElement)
          .Of({kInt64, kFloat32})
          .In(kNonNegative),
      Float("lr", "learning rate").In(kNonNegative).Default(1e-3),
      Float("beta1", "decay of m").In(kBelowOne).Default(0.9),
      Float("beta2", "decay of v").In(kBelowOne).Default(0.999),
      Float("weightDecay", "decoupled decay").In(kNonNegative).Default(1e-2),
      Float("eps", "added to the root").Epsilon().In(kNonNegative).Default(1e-8), adam::kAmsgrad,
      adam::kMaximize);

  static constexpr Definition kDefinition = {
      .name = "ApplyAdamWV2",
      .header = "aclnn_apply_adam_w_v2.h",
      .summary = "torch.optim.AdamW on one tensor.",
      .formula =
          "h  = maximize ? -g : g\n"
          "m' = beta1 * m + (1 - beta1) * h\n"
          "v' = beta2 * v + (1 - beta2) * h^2\n"
          "u  = amsgrad ? (vMax' = max(vMax, v')) : v'\n"
          "p' = p * (1 - lr * weightDecay) - lr * (m' / (1 - beta1^t)) / (sqrt(u / (1 - beta2^t)) "
          "+ eps)",
      .notes = "The caller advances the step; 0 is the first update. In C the numbers are floats.",
      .dtypes = {kFloat32, kFloat16, kBfloat16}};

  template <class T>
  using Coefficients = AdamCoefficients<T>;

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    const double t = n["step"] + 1;
    return adam::PrepareAdamW(n, std::pow(n["beta1"], t), std::pow(n["beta2"], t));
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& p, V& m, V& v, V& v_max, V g) {
    adam::AdamWUpdate(c, g, p, m, v, v_max);
  }
};

}  // namespace opsnn::ops
