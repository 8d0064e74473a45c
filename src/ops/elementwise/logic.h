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

struct LogicalXor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Comparison({.name = "LogicalXor",
                  .aten = "logical_xor",
                  .formula = "out = (x != 0) != (y != 0) ? 1 : 0"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Select(x == V(0), Truth(y), Equal(y, V(0)));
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

// The rest take no floats. Their formulas are compiled for them all the same, and do nothing there.

template <class Op>
struct WholeScalarForm : ScalarForm<Op> {
  static constexpr auto kParams = [] {
    auto params = ScalarForm<Op>::kParams;
    params[1] = params[1].Of(kIntegersAndBool | DTypeSet{kUint16, kUint32, kUint64});
    return params;
  }();
};

struct BitwiseAndTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Pointwise({.name = "BitwiseAndTensor",
                                                       .aten = "bitwise_and.Tensor",
                                                       .formula = "out = x & y",
                                                       .dtypes = kIntegersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) x = x & y;
    out = x;
  }
};

struct BitwiseAndScalar : WholeScalarForm<BitwiseAndTensor> {
  static constexpr Definition kDefinition =
      Named({.name = "BitwiseAndScalar", .aten = "bitwise_and.Scalar"});
};

struct BitwiseOrTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Pointwise({.name = "BitwiseOrTensor",
                                                       .aten = "bitwise_or.Tensor",
                                                       .formula = "out = x | y",
                                                       .dtypes = kIntegersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) x = x | y;
    out = x;
  }
};

struct BitwiseOrScalar : WholeScalarForm<BitwiseOrTensor> {
  static constexpr Definition kDefinition =
      Named({.name = "BitwiseOrScalar", .aten = "bitwise_or.Scalar"});
};

struct BitwiseXorTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Pointwise({.name = "BitwiseXorTensor",
                                                       .aten = "bitwise_xor.Tensor",
                                                       .formula = "out = x ^ y",
                                                       .dtypes = kIntegersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) x = x ^ y;
    out = x;
  }
};

struct BitwiseXorScalar : WholeScalarForm<BitwiseXorTensor> {
  static constexpr Definition kDefinition =
      Named({.name = "BitwiseXorScalar", .aten = "bitwise_xor.Scalar"});
};

inline constexpr auto kShift = Params(kX, Input("y", "by how many bits"), kOut);

struct LeftShift {
  static constexpr auto kParams = kShift;
  static constexpr Definition kDefinition = Pointwise(
      {.name = "LeftShift",
       .aten = "bitwise_left_shift.Tensor",
       .formula = "out = x << y",
       .notes = "A count that is negative, or at least the width, gives 0, as in PyTorch.",
       .dtypes = kIntegers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) x = x << y;
    out = x;
  }
};

struct LeftShifts : WholeScalarForm<LeftShift> {
  static constexpr Definition kDefinition =
      Named({.name = "LeftShifts", .aten = "bitwise_left_shift.Tensor_Scalar"});
};

struct RightShift {
  static constexpr auto kParams = kShift;
  static constexpr Definition kDefinition =
      Pointwise({.name = "RightShift",
                 .aten = "bitwise_right_shift.Tensor",
                 .formula = "out = x >> y",
                 .notes = "The sign fills the freed bits. A count that is negative, or at least "
                          "the width, frees them all, as in PyTorch.",
                 .dtypes = kIntegers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) x = x >> y;
    out = x;
  }
};

using LogicFormulas =
    OperatorList<LogicalAnd, LogicalOr, LogicalXor, LogicalNot, BitwiseAndTensor, BitwiseAndScalar,
                 BitwiseOrTensor, BitwiseOrScalar, BitwiseXorTensor, BitwiseXorScalar, LeftShift,
                 LeftShifts, RightShift>;

}  // namespace opsnn::ops::elementwise
