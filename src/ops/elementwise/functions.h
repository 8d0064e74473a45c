// Exponentials, roots, powers and sines.
#pragma once

#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct ExpOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Exp",
      .aten = "exp",
      .header = "aclnn_exp.h",
      .summary = "torch.exp.",
      .formula = "out = e^x",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Exp(x);
  }
};

struct LogOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Log",
      .aten = "log",
      .header = "aclnn_log.h",
      .summary = "torch.log.",
      .formula = "out = ln(x)",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Log(x);
  }
};

struct SqrtOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Sqrt",
      .aten = "sqrt",
      .header = "aclnn_sqrt.h",
      .summary = "torch.sqrt.",
      .formula = "out = sqrt(x)",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Sqrt(x);
  }
};

struct Rsqrt {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Rsqrt",
      .aten = "rsqrt",
      .header = "aclnn_rsqrt.h",
      .summary = "torch.rsqrt.",
      .formula = "out = 1 / sqrt(x)",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = V(1) / Sqrt(x);
  }
};

struct Reciprocal {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Reciprocal",
      .aten = "reciprocal",
      .header = "aclnn_reciprocal.h",
      .summary = "torch.reciprocal.",
      .formula = "out = 1 / x",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = V(1) / x;
  }
};

struct SinOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Sin",
      .aten = "sin",
      .header = "aclnn_sin.h",
      .summary = "torch.sin.",
      .formula = "out = sin(x)",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Sin(x);
  }
};

struct CosOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Cos",
      .aten = "cos",
      .header = "aclnn_cos.h",
      .summary = "torch.cos.",
      .formula = "out = cos(x)",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Cos(x);
  }
};

// The exponent is the same in every lane. The usual ones have much faster forms.
template <class V>
OPSNN_HOST_DEVICE V PowOfNumber(V x, V exponent) {
  const auto is = [&](double number) { return V::Any(exponent == V(number)); };
  if (is(2)) return x * x;
  if (is(3)) return x * x * x;
  if constexpr (!std::is_integral_v<typename V::Lane>) {
    if (is(0.5)) return Sqrt(x);
    if (is(-0.5)) return V(1) / Sqrt(x);
    if (is(-1)) return V(1) / x;
  }
  return Pow(x, exponent);
}

struct PowTensorScalar {
  static constexpr auto kParams =
      Params(kX, Number("exponent", "the power").Operand().Is(Param::Role::kExponent), kOut);
  static constexpr Definition kDefinition = {
      .name = "PowTensorScalar",
      .aten = "pow.Tensor_Scalar",
      .header = "aclnn_pow.h",
      .summary = "torch.pow with a number as the exponent.",
      .formula = "out = x^exponent",
      .notes =
          "A negative power of an integer is cut toward zero. Powers of 0.5 and -0.5 are roots, as "
          "in PyTorch.",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = PowOfNumber(x, c["exponent"]);
  }
};

inline constexpr Param kExponents = Input("exponent", "the powers").Is(Param::Role::kExponent);

struct PowScalarTensor {
  static constexpr auto kParams =
      Params(Number("base", "the base").Operand().Is(Param::Role::kBase), kExponents, kOut);
  static constexpr Definition kDefinition = {
      .name = "PowScalarTensor",
      .aten = "pow.Scalar",
      .header = "aclnn_pow.h",
      .summary = "torch.pow with a number as the base.",
      .formula = "out = base^exponent",
      .notes = "A negative power of an integer is cut toward zero.",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V exponent, V& out) {
    out = Pow(c["base"], exponent);
  }
};

struct InplacePowTensorTensor {
  static constexpr auto kParams = Params(kUpdated, kExponents);
  static constexpr Definition kDefinition = {
      .name = "InplacePowTensorTensor",
      .aten = "pow_.Tensor",
      .header = "aclnn_pow_tensor_tensor.h",
      .summary = "Tensor.pow_.",
      .formula = "x' = x^exponent",
      .notes = "A negative power of an integer is cut toward zero.",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V& x, V exponent) {
    x = Pow(x, exponent);
  }
};

}  // namespace opsnn::ops::elementwise
