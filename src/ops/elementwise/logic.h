// Operators on truth values, where anything but 0 is true, and on bits.
#pragma once

#include "ops/elementwise/comparison.h"

namespace opsnn::ops::elementwise {

inline constexpr DTypeSet kIntegersAndBool = kIntegers | DTypeSet{kBool};

template <class V>
OPSNN_HOST_DEVICE V Truth(V x) {
  return Select(x == V(0), V(0), V(1));
}

struct LogicalAnd {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Comparison(
      {.name = "LogicalAnd", .aten = "logical_and", .formula = "out = x != 0 and y != 0 ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Select(x == V(0), V(0), Truth(y));
  }
};

struct LogicalOr {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Comparison(
      {.name = "LogicalOr", .aten = "logical_or", .formula = "out = x != 0 or y != 0 ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Select(x == V(0), Truth(y), V(1));
  }
};

struct LogicalNot {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Comparison({.name = "LogicalNot", .aten = "logical_not", .formula = "out = x == 0 ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Equal(x, V(0));
  }
};

// Every formula is also compiled for fp32 lanes. There, these two are right for booleans alone.

struct BitwiseAndTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Pointwise({.name = "BitwiseAndTensor",
                                                       .aten = "bitwise_and.Tensor",
                                                       .formula = "out = x & y",
                                                       .dtypes = kIntegersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) {
      out = x & y;
    } else {
      LogicalAnd::Apply(c, x, y, out);
    }
  }
};

struct BitwiseOrTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Pointwise({.name = "BitwiseOrTensor",
                                                       .aten = "bitwise_or.Tensor",
                                                       .formula = "out = x | y",
                                                       .dtypes = kIntegersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) {
      out = x | y;
    } else {
      LogicalOr::Apply(c, x, y, out);
    }
  }
};

using LogicFormulas =
    OperatorList<LogicalAnd, LogicalOr, LogicalNot, BitwiseAndTensor, BitwiseOrTensor>;

}  // namespace opsnn::ops::elementwise
