// Activations and gradients that are made of an exponential, beside those of activations.h.
#pragma once

#include "math/exponential.h"
#include "ops/elementwise/activations.h"

namespace opsnn::ops::elementwise {

struct Celu {
  static constexpr auto kParams = Params(kX, Number("alpha", "the depth below 0").Default(1), kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "Celu", .aten = "celu", .formula = "out = x > 0 ? x : alpha * (e^(x / alpha) - 1)"});
  static constexpr bool kIsLong = true;

  static void Check(const auto& a) {
    if (a.number("alpha") == 0) Refuse("alpha: expected a number other than 0, given 0");
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Select(V(0) < x, x, c["alpha"] * Expm1(x / c["alpha"]));
  }
};

struct EluBackward {
  static constexpr auto kParams = Params(kDy, Elu::kParams[1], Elu::kParams[2], Elu::kParams[3],
                                         Bool("isResult", "x is the forward result"), kX, kDx);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "EluBackward",
       .aten = "elu_backward",
       .summary = "The gradient of Elu.",
       .formula = "height = isResult ? x + alpha * scale : alpha * scale * e^(inputScale * x)\n"
                  "dx     = dy * (x > 0 ? scale : inputScale * height)"});
  static constexpr bool kIsLong = true;

  // With a negative alpha, the result does not tell which side the input was on.
  static void Check(const auto& a) {
    if (!a.on("isResult") || a.number("alpha") >= 0) return;
    Refuse("alpha: expected at least 0 with isResult, given ", a.number("alpha"));
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V& dx) {
    const V depth = c["alpha"] * c["scale"];
    const V height = c.On("isResult") ? x + depth : depth * Exp(c["inputScale"] * x);
    dx = dy * Select(V(0) < x, c["scale"], c["inputScale"] * height);
  }
};

struct SoftplusBackward {
  static constexpr auto kParams = Params(kDy, kX, Softplus::kParams[1], Softplus::kParams[2], kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "SoftplusBackward",
                 .aten = "softplus_backward",
                 .summary = "The gradient of Softplus.",
                 .formula = "dx = beta * x > threshold ? dy : dy / (1 + e^(-beta * x))"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V& dx) {
    const V z = c["beta"] * x;
    dx = Select(c["threshold"] < z, dy, dy / OnePlusExp(-z));
  }
};

// With e = e^x and n = e (e + 2), tanh(ln(1 + e)) is n / (n + 2). From here on that rounds to 1.
inline constexpr float kMishIsLinear = 22;

struct Mish {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Mish", .aten = "mish", .formula = "out = x * tanh(ln(1 + e^x))"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    const V e = ExpOfBounded(AtMost(x, V(kMishIsLinear))), n = e * (e + V(2));
    out = x * (n / (n + V(2)));
  }
};

struct MishBackward {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition =
      Pointwise({.name = "MishBackward",
                 .aten = "mish_backward",
                 .summary = "The gradient of Mish.",
                 .formula = "t  = tanh(ln(1 + e^x))\n"
                            "dx = dy * (t + x * (1 - t^2) / (1 + e^-x))"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& dx) {
    const V e = ExpOfBounded(AtMost(x, V(kMishIsLinear))), n = e * (e + V(2)), sum = n + V(2);
    const V bend = Select(x < V(kMishIsLinear), V(4) * MulAdd(e, e, e) / sum, V(0));
    dx = dy * (MulAdd(x, bend, n) / sum);
  }
};

// `tail` gets e^-|x|.
template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V LogSigmoidAt(V x, V& tail) {
  tail = ExpOfBounded(-Abs(x));
  return AtMost(x, V(0)) - Log1pOfFraction(tail);
}

struct LogSigmoid {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "LogSigmoid", .aten = "log_sigmoid", .formula = "out = -ln(1 + e^-x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    V tail;
    out = LogSigmoidAt(x, tail);
  }
};

using SmoothActivations =
    OperatorList<Celu, EluBackward, SoftplusBackward, Mish, MishBackward, LogSigmoid>;

}  // namespace opsnn::ops::elementwise
