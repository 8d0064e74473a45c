// Comparisons. Their output may be of any dtype, and then holds 0 or 1.
#pragma once

#include "math/rounding.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

template <class V>
OPSNN_HOST_DEVICE V Equal(V a, V b) {
  return Select(a == b, V(1), V(0));
}
template <class V>
OPSNN_HOST_DEVICE V Less(V a, V b) {
  return Select(a < b, V(1), V(0));
}
template <class V>
OPSNN_HOST_DEVICE V LessOrEqual(V a, V b) {
  return Less(a, b) + Equal(a, b);
}

constexpr Definition Comparison(Definition definition) {
  definition.dtypes = kNumbersAndBool;
  definition.promotion = Promotion::kToBool;
  return definition;
}

struct EqTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Comparison({.name = "EqTensor", .aten = "eq.Tensor", .formula = "out = x == y ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Equal(x, y);
  }
};

struct EqScalar : ScalarForm<EqTensor> {
  static constexpr Definition kDefinition = Named({.name = "EqScalar", .aten = "eq.Scalar"});
};

struct NeTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Comparison({.name = "NeTensor", .aten = "ne.Tensor", .formula = "out = x != y ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = V(1) - Equal(x, y);
  }
};

struct NeScalar : ScalarForm<NeTensor> {
  static constexpr Definition kDefinition = Named({.name = "NeScalar", .aten = "ne.Scalar"});
};

struct LtTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Comparison({.name = "LtTensor", .aten = "lt.Tensor", .formula = "out = x < y ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Less(x, y);
  }
};

struct LtScalar : ScalarForm<LtTensor> {
  static constexpr Definition kDefinition = Named({.name = "LtScalar", .aten = "lt.Scalar"});
};

struct LeTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Comparison({.name = "LeTensor", .aten = "le.Tensor", .formula = "out = x <= y ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = LessOrEqual(x, y);
  }
};

struct LeScalar : ScalarForm<LeTensor> {
  static constexpr Definition kDefinition = Named({.name = "LeScalar", .aten = "le.Scalar"});
};

struct GtTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Comparison({.name = "GtTensor", .aten = "gt.Tensor", .formula = "out = x > y ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Less(y, x);
  }
};

struct GtScalar : ScalarForm<GtTensor> {
  static constexpr Definition kDefinition = Named({.name = "GtScalar", .aten = "gt.Scalar"});
};

struct GeTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Comparison({.name = "GeTensor", .aten = "ge.Tensor", .formula = "out = x >= y ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = LessOrEqual(y, x);
  }
};

struct GeScalar : ScalarForm<GeTensor> {
  static constexpr Definition kDefinition = Named({.name = "GeScalar", .aten = "ge.Scalar"});
};

// 1 where x is the infinity of that sign, which no integer is.
template <class V>
OPSNN_HOST_DEVICE V EqualsInfinity(V x, float sign) {
  if constexpr (std::is_integral_v<typename V::Lane>) {
    return V(0);
  } else {
    return Equal(x, V(sign * kInfinity));
  }
}

struct IsPosInf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = Comparison(
      {.name = "IsPosInf", .aten = "isposinf", .formula = "out = x == infinity ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = EqualsInfinity(x, 1);
  }
};

struct IsNegInf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = Comparison(
      {.name = "IsNegInf", .aten = "isneginf", .formula = "out = x == -infinity ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = EqualsInfinity(x, -1);
  }
};

struct IsFinite {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = Comparison(
      {.name = "IsFinite", .aten = "isfinite", .formula = "out = x is infinite or NaN ? 0 : 1"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Equal(x * V(0), V(0));
  }
};

struct Signbit {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Comparison({.name = "Signbit",
                  .aten = "signbit",
                  .formula = "out = x has a minus sign ? 1 : 0",
                  .notes = "-0.0 has one, and so may a NaN."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    if constexpr (!std::is_integral_v<typename V::Lane>) x = CopySign(V(1), x);
    out = Less(x, V(0));
  }
};

using ComparisonFormulas =
    OperatorList<EqTensor, EqScalar, NeTensor, NeScalar, LtTensor, LtScalar, LeTensor, LeScalar,
                 GtTensor, GtScalar, GeTensor, GeScalar, IsPosInf, IsNegInf, IsFinite, Signbit>;

}  // namespace opsnn::ops::elementwise
