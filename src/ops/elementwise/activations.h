// Activations and their gradients.
#pragma once

#include "core/error.h"
#include "math/exponential.h"
#include "math/normal.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

// 2 sqrt(2 / pi) (x + 0.044715 x^3), term by term.
inline constexpr double kGeluLinear = 1.5957691216057308;
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V GeluOf(V x, bool tanh_form) {
  if (!tanh_form) return x * NormalGate<0>(x);
  // (1 + tanh(u)) / 2 is the sigmoid of 2 u, which loses nothing in the lower tail.
  return x / (V(1) + Exp(x * MulAdd(x * x, V(-kGeluCubic), V(-kGeluLinear))));
}

template <class V>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V GeluSlope(V unbounded, bool tanh_form) {
  if (!tanh_form) return NormalGate<1>(unbounded);
  // The slope is flat long before this, and the powers below stay finite.
  const V x = AtMost(AtLeast(unbounded, V(-40)), V(40));
  const V square = x * x;
  const Logistic<V> gate = LogisticAt(x * MulAdd(square, V(kGeluCubic), V(kGeluLinear)));
  return MulAdd(x * MulAdd(square, V(3 * kGeluCubic), V(kGeluLinear)), gate.slope, gate.value);
}

template <class V>
OPSNN_HOST_DEVICE V SiluOf(V x) {
  return x / (V(1) + Exp(-x));
}

template <class V>
OPSNN_HOST_DEVICE V HardGate(V x) {
  return AtMost(AtLeast(x + V(3), V(0)), V(6)) / V(6);
}

inline constexpr auto kBackward = Params(kDy, kX, kDx);
inline constexpr auto kBackwardFromResult = Params(kDy, Input("y", "the forward result"), kDx);
inline constexpr Param kThreshold = Number("threshold", "what x must exceed");
inline constexpr Param kSlope = Number("slope", "the slope below 0").Default(0.01);

struct Relu {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Relu", .aten = "relu", .formula = "out = max(x, 0)", .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = AtLeast(x, V(0));
  }
};

struct ThresholdBackward {
  static constexpr auto kParams = Params(kDy, kX, kThreshold.Default(0), kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "ThresholdBackward",
                 .aten = "threshold_backward",
                 .summary = "The gradient of a threshold; with threshold 0, of ReLU.",
                 .formula = "dx = x <= threshold ? 0 : dy",
                 .notes = "For ReLU, x may be the forward result."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V& dx) {
    dx = Select(c["threshold"] < x, dy, Select(IsNan(x), dy, V(0)));
  }
};

struct Gelu {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Gelu",
                 .aten = "gelu",
                 .formula = "Phi(x) = (1 + erf(x / sqrt(2))) / 2\n"
                            "out = x * Phi(x)",
                 .notes = "Clients call it for both forms. It is the erf one (inferred); GeluV2 "
                          "offers the choice."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = GeluOf(x, false);
  }
};

struct GeluBackward {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition =
      Pointwise({.name = "GeluBackward",
                 .aten = "gelu_backward",
                 .summary = "The gradient of Gelu.",
                 .formula = "dx = dy * (Phi(x) + x * Phi'(x))"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& dx) {
    dx = dy * GeluSlope(x, false);
  }
};

struct GeluV2 {
  static constexpr auto kParams =
      Params(kX, Int("approximate", "the form").In({0, 1, "0 (erf) or 1 (tanh)"}).Default(0), kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "GeluV2",
                 .aten = "gelu(approximate=('none', 'tanh')[approximate])",
                 .summary = "F.gelu in either form.",
                 .formula = "erf:  out = x * (1 + erf(x / sqrt(2))) / 2\n"
                            "tanh: out = x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = GeluOf(x, c.On("approximate"));
  }
};

struct GeluBackwardV2 {
  static constexpr auto kParams =
      Params(kDy, kX, Choice("approximate", "the form", "none,tanh").Default(0), kDx);
  static constexpr Definition kDefinition = Pointwise({.name = "GeluBackwardV2",
                                                       .aten = "gelu_backward",
                                                       .summary = "The gradient of GeluV2.",
                                                       .formula = "dx = dy * gelu'(x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V& dx) {
    dx = dy * GeluSlope(x, c.On("approximate"));
  }
};

struct Silu {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Silu", .aten = "silu", .formula = "out = x / (1 + e^-x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = SiluOf(x);
  }
};

struct SiluBackward {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition =
      Pointwise({.name = "SiluBackward",
                 .aten = "silu_backward",
                 .summary = "The gradient of Silu.",
                 .formula = "s  = 1 / (1 + e^-x)\n"
                            "dx = dy * (s + x * s * (1 - s))"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& dx) {
    const Logistic<V> gate = LogisticAt(x);
    dx = dy * MulAdd(x, gate.slope, gate.value);
  }
};

struct SigmoidOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Sigmoid", .aten = "sigmoid", .formula = "out = 1 / (1 + e^-x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Sigmoid(x);
  }
};

struct SigmoidBackward {
  static constexpr auto kParams = kBackwardFromResult;
  static constexpr Definition kDefinition = Pointwise({.name = "SigmoidBackward",
                                                       .aten = "sigmoid_backward",
                                                       .summary = "The gradient of Sigmoid.",
                                                       .formula = "dx = dy * (1 - y) * y"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V y, V& dx) {
    dx = dy * (V(1) - y) * y;
  }
};

struct TanhOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Tanh", .aten = "tanh", .formula = "out = tanh(x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Tanh(x);
  }
};

struct TanhBackward {
  static constexpr auto kParams = kBackwardFromResult;
  static constexpr Definition kDefinition = Pointwise({.name = "TanhBackward",
                                                       .aten = "tanh_backward",
                                                       .summary = "The gradient of Tanh.",
                                                       .formula = "dx = dy * (1 - y^2)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V y, V& dx) {
    dx = dy * ((V(1) - y) * (V(1) + y));
  }
};

struct LeakyRelu {
  static constexpr auto kParams = Params(kX, kSlope, kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "LeakyRelu", .aten = "leaky_relu", .formula = "out = x > 0 ? x : slope * x"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Select(V(0) < x, x, c["slope"] * x);
  }
};

struct LeakyReluBackward {
  static constexpr auto kParams =
      Params(kDy, kX, kSlope, Bool("xIsResult", "x is the forward result"), kDx);
  static constexpr Definition kDefinition = Pointwise({.name = "LeakyReluBackward",
                                                       .aten = "leaky_relu_backward",
                                                       .summary = "The gradient of LeakyRelu.",
                                                       .formula = "dx = x > 0 ? dy : slope * dy"});

  // With a negative slope, the result does not tell which side the input was on.
  static void Check(const auto& a) {
    if (!a.on("xIsResult") || a.number("slope") >= 0) return;
    Refuse("slope: expected at least 0 with xIsResult, given ", a.number("slope"));
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V& dx) {
    dx = Select(V(0) < x, dy, c["slope"] * dy);
  }
};

struct Hardsigmoid {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = Pointwise(
      {.name = "Hardsigmoid", .aten = "hardsigmoid", .formula = "out = min(max(x + 3, 0), 6) / 6"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = HardGate(x);
  }
};

struct HardsigmoidBackward {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition = Pointwise({.name = "HardsigmoidBackward",
                                                       .aten = "hardsigmoid_backward",
                                                       .summary = "The gradient of Hardsigmoid.",
                                                       .formula = "dx = |x| < 3 ? dy / 6 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& dx) {
    dx = Select(Abs(x) < V(3), dy * V(1.0 / 6), V(0));
  }
};

struct Hardswish {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = Pointwise(
      {.name = "Hardswish", .aten = "hardswish", .formula = "out = x * min(max(x + 3, 0), 6) / 6"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = x * HardGate(x);
  }
};

struct HardswishBackwardV2 {
  static constexpr auto kParams = kBackward;
  static constexpr Definition kDefinition =
      Pointwise({.name = "HardswishBackwardV2",
                 .aten = "hardswish_backward",
                 .summary = "The gradient of Hardswish.",
                 .formula = "dx = x <= -3 ? 0 : x >= 3 ? dy : dy * (x / 3 + 1 / 2)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V dy, V x, V& dx) {
    const V outside = Select(x < V(0), V(0), Select(IsNan(x), x, dy));
    dx = Select(Abs(x) < V(3), dy * ((x + V(1.5)) * V(1.0 / 3)), outside);
  }
};

inline constexpr Range kNotNan{-kInfinity, kInfinity, "a number or an infinity"};
inline constexpr Param kMinVal = Number("minVal", "the lower bound").In(kNotNan);
inline constexpr Param kMaxVal = Number("maxVal", "the upper bound").In(kNotNan);

struct Hardtanh {
  static constexpr auto kParams = Params(kX, kMinVal.Bounds(Param::Bound::kLower).Default(-1),
                                         kMaxVal.Bounds(Param::Bound::kUpper).Default(1), kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "Hardtanh",
                 .aten = "hardtanh",
                 .summary = "F.hardtanh; with bounds 0 and 6, ReLU6.",
                 .formula = "out = min(max(x, minVal), maxVal)",
                 .notes = "For integers, the bounds must be whole numbers.",
                 .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = AtMost(AtLeast(x, c["minVal"]), c["maxVal"]);
  }
};

struct HardtanhBackward {
  static constexpr auto kParams = Params(kDy, kX, kMinVal.Default(-1), kMaxVal.Default(1), kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "HardtanhBackward",
                 .aten = "hardtanh_backward",
                 .summary = "The gradient of Hardtanh.",
                 .formula = "dx = x <= minVal or x >= maxVal ? 0 : dy"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V dy, V x, V& dx) {
    const V outside = Select(IsNan(x), dy, V(0));
    dx = Select(c["minVal"] < x, Select(x < c["maxVal"], dy, outside), outside);
  }
};

struct Elu {
  static constexpr auto kParams =
      Params(kX, Number("alpha", "the depth below 0").Default(1),
             Number("scale", "multiplies the result").Default(1),
             Number("inputScale", "multiplies the exponent").Default(1), kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "Elu",
                 .aten = "elu",
                 .formula = "out = scale * (x > 0 ? x : alpha * (e^(inputScale * x) - 1))"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = c["scale"] * Select(V(0) < x, x, c["alpha"] * Expm1(c["inputScale"] * x));
  }
};

struct Softplus {
  static constexpr auto kParams =
      Params(kX, Number("beta", "the sharpness").Default(1),
             Number("threshold", "where it turns linear").Default(20), kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "Softplus",
                 .aten = "softplus",
                 .formula = "out = beta * x > threshold ? x : ln(1 + e^(beta * x)) / beta"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    const V z = c["beta"] * x;
    out = Select(c["threshold"] < z, x,
                 (AtLeast(z, V(0)) + Log1pOfFraction(ExpOfBounded(-Abs(z)))) / c["beta"]);
  }
};

struct Softshrink {
  static constexpr auto kParams = Params(
      kX, Number("width", "how far from 0 values vanish").In(kNonNegative).Default(0.5), kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "Softshrink", .aten = "softshrink", .formula = "out = x - clamp(x, -width, width)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x - AtMost(AtLeast(x, -c["width"]), c["width"]);
  }
};

using ActivationFormulas =
    OperatorList<Relu, ThresholdBackward, Gelu, GeluBackward, GeluV2, GeluBackwardV2, Silu,
                 SiluBackward, SigmoidOf, SigmoidBackward, TanhOf, TanhBackward, LeakyRelu,
                 LeakyReluBackward, Hardsigmoid, HardsigmoidBackward, Hardswish,
                 HardswishBackwardV2, Hardtanh, HardtanhBackward, Elu, Softplus, Softshrink>;

}  // namespace opsnn::ops::elementwise
