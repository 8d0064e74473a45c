// The functions beside those of functions.h that networks seldom spend time in.
#pragma once

#include "math/error_function.h"
#include "math/hyperbolic.h"
#include "math/trigonometry.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct Exp2Of {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Exp2", .aten = "exp2", .formula = "out = 2^x"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Exp2(x);
  }
};

struct Expm1Of {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Expm1", .aten = "expm1", .formula = "out = e^x - 1"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Expm1(x);
  }
};

struct Log2Of {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Log2", .aten = "log2", .formula = "out = ln(x) / ln(2)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Log2(x);
  }
};

struct Log10Of {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Log10", .aten = "log10", .formula = "out = ln(x) / ln(10)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Log10(x);
  }
};

struct TanOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Tan", .aten = "tan", .formula = "out = tan(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Tan(x);
  }
};

struct SincOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = FloatFunction(
      {.name = "Sinc", .aten = "sinc", .formula = "out = x == 0 ? 1 : sin(pi * x) / (pi * x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Sinc(x);
  }
};

struct AsinOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Asin", .aten = "asin", .formula = "out = asin(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Asin(x);
  }
};

struct AcosOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Acos", .aten = "acos", .formula = "out = acos(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Acos(x);
  }
};

struct AtanOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Atan", .aten = "atan", .formula = "out = atan(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Atan(x);
  }
};

struct SinhOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Sinh", .aten = "sinh", .formula = "out = sinh(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Sinh(x);
  }
};

struct CoshOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Cosh", .aten = "cosh", .formula = "out = cosh(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Cosh(x);
  }
};

struct AsinhOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Asinh", .aten = "asinh", .formula = "out = asinh(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Asinh(x);
  }
};

struct AcoshOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Acosh", .aten = "acosh", .formula = "out = acosh(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Acosh(x);
  }
};

struct AtanhOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Atanh", .aten = "atanh", .formula = "out = atanh(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Atanh(x);
  }
};

struct ErfcOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Erfc", .aten = "erfc", .formula = "out = 1 - erf(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Erfc(x);
  }
};

struct ErfinvOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = FloatFunction(
      {.name = "Erfinv", .aten = "erfinv", .formula = "out = the y for which erf(y) = x"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Erfinv(x);
  }
};

inline constexpr Param kLogitEps =
    Double("eps", "how far x is kept from 0 and 1; if negative, x is taken as it is").Default(-1);

struct Logit {
  static constexpr auto kParams = Params(kX, kLogitEps, kOut);
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Logit",
                     .aten = "logit",
                     .formula = "p   = x < eps ? eps : x > 1 - eps ? 1 - eps : x\n"
                                "out = ln(p / (1 - p))",
                     .notes = "As in PyTorch, 1 - eps is rounded to float32 unless x is float64."});
  static constexpr bool kIsLong = true;

  template <class T>
  struct Coefficients {
    T least, most;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    const double least = n["eps"] < 0 ? -kInfinity : n["eps"];
    return {least, 1 - least};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    const V p = Select(x < c.least, c.least, Select(c.most < x, c.most, x));
    out = Log(p / (V(1) - p));
  }
};

struct LogitGrad {
  static constexpr auto kParams = Params(kX, Input("gradOutput", kDy.meaning), kLogitEps, kDx);
  static constexpr Definition kDefinition =
      Pointwise({.name = "LogitGrad",
                 .aten = "logit_backward",
                 .summary = "The gradient of Logit.",
                 .formula = "dx = x < eps or x > 1 - eps ? 0 : gradOutput / (x * (1 - x))",
                 .notes = "With a negative eps, it is NaN for an x below 0 or above 1."});

  template <class T>
  struct Coefficients {
    T least, most, outside;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    if (n["eps"] < 0) return {0, 1, __builtin_nan("")};
    return {n["eps"], 1 - n["eps"], 0};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V dy, V& dx) {
    dx = Select(x < c.least, c.outside, Select(c.most < x, c.outside, dy / (Abs(x) * (V(1) - x))));
  }
};

using TranscendentalFormulas =
    OperatorList<Exp2Of, Expm1Of, Log2Of, Log10Of, TanOf, SincOf, AsinOf, AcosOf, AtanOf, SinhOf,
                 CoshOf, AsinhOf, AcoshOf, AtanhOf, ErfcOf, ErfinvOf, Logit, LogitGrad>;

}  // namespace opsnn::ops::elementwise
