// Floating-point functions of two operands.
#pragma once

#include <numbers>

#include "math/exponential.h"
#include "math/trigonometry.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct Atan2Of {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams =
      Params(Input("y", "the ordinate"), Input("x", "the abscissa"), kOut);
  static constexpr Definition kDefinition = FloatFunction(
      {.name = "Atan2", .aten = "atan2", .formula = "out = the angle of (x, y), from -pi to pi"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V y, V x, V& out) {
    out = Atan2(y, x);
  }
};

// -|x - y|, which is 0 also for equal infinities.
template <class V>
OPSNN_HOST_DEVICE V Shortfall(V x, V y) {
  return Select(x == y, V(0), -Abs(x - y));
}

struct LogAddExp {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "LogAddExp", .aten = "logaddexp", .formula = "out = ln(e^x + e^y)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Max(x, y) + Log1pOfNonNegative(ExpOfBounded(Shortfall(x, y)));
  }
};

struct LogAddExp2 {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = FloatFunction(
      {.name = "LogAddExp2", .aten = "logaddexp2", .formula = "out = log2(2^x + 2^y)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    constexpr double kPerNat = std::numbers::log2e;
    out = MulAdd(Log1pOfNonNegative(Exp2(Shortfall(x, y))), V(kPerNat), Max(x, y));
  }
};

struct XLogYTensor {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "XLogYTensor",
                     .aten = "xlogy.Tensor",
                     .formula = "out = x * ln(y)",
                     .notes = "It is 0 where x is, unless y is NaN."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Select(x == V(0), Select(IsNan(y), y, V(0)), x * Log(y));
  }
};

struct XLogYScalarSelf : ScalarForm<XLogYTensor, 0> {
  static constexpr Definition kDefinition =
      Named({.name = "XLogYScalarSelf", .aten = "xlogy.Scalar_Self"});
};

struct XLogYScalarOther : ScalarForm<XLogYTensor> {
  static constexpr bool kIsLong = false;
  static constexpr Definition kDefinition =
      Named({.name = "XLogYScalarOther", .aten = "xlogy.Scalar_Other"});

  template <class T>
  struct Coefficients {
    T log, at_zero;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& numbers) {
    const double y = numbers["y"];
    return {std::log(y), std::isnan(y) ? y : 0};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Select(x == V(0), c.at_zero, x * c.log);
  }
};

inline constexpr Param kStart = Input("x", "the start");
inline constexpr Param kEnd = Input("y", "the end");

struct Lerp {
  static constexpr auto kParams =
      Params(kStart, kEnd, Input("weight", "how far to go toward y"), kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "Lerp", .aten = "lerp.Tensor", .formula = "out = x + weight * (y - x)"});

  // From the nearer end, so that both ends are exact.
  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V weight, V& out) {
    const auto near_x = Abs(weight) < V(0.5);
    out = MulAdd(Select(near_x, weight, weight - V(1)), y - x, Select(near_x, x, y));
  }
};

struct Lerps : Form<Lerp> {
  static constexpr auto kParams =
      Params(kStart, kEnd, Number("weight", "how far to go toward y"), kOut);
  static constexpr Definition kDefinition = Named({.name = "Lerps", .aten = "lerp.Scalar"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    Lerp::Apply(c, x, y, c["weight"], out);
  }
};

inline constexpr Range kTolerance{0, __builtin_huge_val(), "a number of at least 0"};

struct IsClose {
  // As an operand, a tolerance promotes integers to floating point.
  static constexpr auto kParams = Params(
      kX, kY, Double("rtol", "the share of |y| allowed").Operand().In(kTolerance).Default(1e-5),
      Double("atol", "the difference allowed besides").In(kTolerance).Default(1e-8),
      Bool("equalNan", "whether two NaNs are close"), kOut);
  static constexpr Definition kDefinition = {
      .name = "IsClose",
      .aten = "isclose",
      .formula = "out = x == y or |x - y| <= atol + rtol * |y| ? 1 : 0",
      .notes = "An infinity is close only to itself. Integers are compared in float64.",
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool};

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    const V gap = Abs(x - y), allowed = c["atol"] + Abs(c["rtol"] * y);
    const V if_finite = Select(gap * V(0) == V(0), V(1), V(0));
    out = Select(gap < allowed, V(1), Select(gap == allowed, if_finite, V(0)));
    out = Select(x == y, V(1), Select(IsNan(x), Select(IsNan(y), c["equalNan"], V(0)), out));
  }
};

using BinaryFunctionFormulas =
    OperatorList<Atan2Of, LogAddExp, LogAddExp2, XLogYTensor, XLogYScalarSelf, XLogYScalarOther,
                 Lerp, Lerps, IsClose>;

}  // namespace opsnn::ops::elementwise
