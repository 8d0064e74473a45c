// Exponentials, roots, powers, sines and the error function.
#pragma once

#include "math/normal.h"
#include "math/power.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct ExpOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Exp", .aten = "exp", .formula = "out = e^x"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Exp(x);
  }
};

struct LogOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Log", .aten = "log", .formula = "out = ln(x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Log(x);
  }
};

struct Log1pOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Log1p", .aten = "log1p", .formula = "out = ln(1 + x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Select(x == V(0), x, Log1p(x));  // Zero keeps its sign.
  }
};

struct SqrtOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Sqrt", .aten = "sqrt", .formula = "out = sqrt(x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Sqrt(x);
  }
};

struct Rsqrt {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Rsqrt", .aten = "rsqrt", .formula = "out = 1 / sqrt(x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = V(1) / Sqrt(x);
  }
};

struct Reciprocal {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Reciprocal", .aten = "reciprocal", .formula = "out = 1 / x"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = V(1) / x;
  }
};

struct SinOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Sin", .aten = "sin", .formula = "out = sin(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Sin(x);
  }
};

struct CosOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Cos", .aten = "cos", .formula = "out = cos(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Cos(x);
  }
};

struct ErfOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      FloatFunction({.name = "Erf", .aten = "erf", .formula = "out = erf(x)"});
  static constexpr bool kIsLong = true;

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Erf(x);
  }
};

// The exponent is the same in every lane. The usual ones have much faster forms.
template <class V>
OPSNN_HOST_DEVICE V PowOfNumber(V x, V exponent) {
  const auto is = [&](double number) { return V::Any(exponent == V(number)); };
  if (is(2)) [[likely]]
    return x * x;
  if (is(1)) return x;  // In the gradient of a square.
  if (is(3)) return x * x * x;
  if constexpr (!std::is_integral_v<typename V::Lane>) {
    if (is(0.5)) return Sqrt(x);
    if (is(-0.5)) return V(1) / Sqrt(x);
    if (is(-1)) return V(1) / x;
  }
  V power = x;
  RaiseToPower(power, V(exponent));
  return power;
}

inline constexpr Param kExponentNumber =
    Number("exponent", "the power").Operand().Is(Param::Role::kExponent);
inline constexpr Param kBaseNumber = Number("base", "the base").Operand().Is(Param::Role::kBase);

struct PowTensorScalar {
  static constexpr auto kParams = Params(kX, kExponentNumber, kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "PowTensorScalar",
                 .aten = "pow.Tensor_Scalar",
                 .header = "aclnn_pow.h",
                 .summary = "torch.pow with a number as the exponent.",
                 .formula = "out = x^exponent",
                 .notes = "A negative power of an integer is cut toward zero. Powers of 0.5 and "
                          "-0.5 are roots, as in PyTorch.",
                 .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = PowOfNumber(x, c["exponent"]);
  }
};

inline constexpr Param kExponents = Input("exponent", "the powers").Is(Param::Role::kExponent);

struct PowTensorTensor {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams = Params(kX, kExponents, kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "PowTensorTensor",
                 .aten = "pow.Tensor_Tensor",
                 .formula = "out = x^exponent",
                 .notes = "A negative power of an integer is cut toward zero.",
                 .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V exponent, V& out) {
    out = Power(x, exponent);
  }
};

struct PowScalarTensor : ScalarForm<PowTensorTensor, 0> {
  static constexpr auto kParams = Params(kBaseNumber, kExponents, kOut);
  static constexpr Definition kDefinition = Named({.name = "PowScalarTensor",
                                                   .aten = "pow.Scalar",
                                                   .header = "aclnn_pow.h",
                                                   .formula = "out = base^exponent"});
};

using FunctionFormulas =
    OperatorList<ExpOf, LogOf, Log1pOf, SqrtOf, Rsqrt, Reciprocal, SinOf, CosOf, ErfOf,
                 PowTensorScalar, PowScalarTensor, PowTensorTensor>;

}  // namespace opsnn::ops::elementwise
