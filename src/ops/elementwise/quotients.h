// Whole quotients, remainders and common divisors.
#pragma once

#include "math/division.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kDividend = Input("x", "the dividend");
inline constexpr Param kDivisor = Input("y", "the divisor").Is(Param::Role::kDivisor);

// PyTorch gives the number of a remainder the tensor's dtype, and the result hangs on its last bit.
template <class Op, int kPlace = 1>
struct RoundedScalarForm : ScalarForm<Op, kPlace> {
  static constexpr auto kParams = [] {
    auto params = ScalarForm<Op, kPlace>::kParams;
    params[kPlace] = params[kPlace].Rounded();
    return params;
  }();
};

struct FloorDivide {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams = Params(kDividend, kDivisor, kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "FloorDivide",
       .aten = "floor_divide",
       .formula = "out = floor(x / y)",
       .notes = "The floor is that of the exact quotient, as in Python. Among integers a divisor "
                "of 0 is refused, and the lowest number divided by -1 wraps.",
       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = FlooredQuotient(x, y);
  }
};

struct FloorDivides : ScalarForm<FloorDivide> {
  static constexpr Definition kDefinition =
      Named({.name = "FloorDivides", .aten = "floor_divide.Scalar"});
};

struct DivMod {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams =
      Params(kDividend, kDivisor,
             Int("mode", "0 for the true quotient, 1 to cut it toward zero, 2 for its floor")
                 .LowerHalf()
                 .In({0, 2, "0, 1 or 2"})
                 .Default(0),
             kOut);
  static constexpr Definition kDefinition = FloatFunction(
      {.name = "DivMod",
       .aten = "div.Tensor_mode(rounding_mode=(None, 'trunc', 'floor')[mode])",
       .summary = "torch.div with a rounding mode.",
       .formula = "out = mode == 0 ? x / y : mode == 1 ? trunc(x / y) : floor(x / y)",
       .notes = "Mode 0 is Div, and mode 2 is FloorDivide. Mode 1 cuts the rounded quotient, as "
                "PyTorch does. In modes 1 and 2 integers stay integers, and a divisor of 0 among "
                "them is refused.",
       .divides_integers = true});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    if (V::Any(c["mode"] == V(2))) {
      out = FlooredQuotient(x, y);
    } else if constexpr (std::is_integral_v<typename V::Lane>) {
      out = TruncatedQuotient(x, y);
    } else {
      const V quotient = x / y;
      out = c.On("mode") ? Trunc(quotient) : quotient;
    }
  }
};

struct DivMods : ScalarForm<DivMod> {
  static constexpr Definition kDefinition =
      Named({.name = "DivMods",
             .aten = "div.Scalar_mode(rounding_mode=(None, 'trunc', 'floor')[mode])",
             .summary = "torch.div by a number, with a rounding mode."});
};

struct FmodTensor {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams = Params(kDividend, kDivisor, kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "FmodTensor",
       .aten = "fmod.Tensor",
       .formula = "out = x - trunc(x / y) * y",
       .notes = "It is exact, and has the sign of x. A number first takes the promoted dtype, as "
                "in PyTorch. Among integers a divisor of 0 is refused.",
       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = TruncatedRemainder(x, y);
  }
};

struct FmodScalar : RoundedScalarForm<FmodTensor> {
  static constexpr Definition kDefinition = Named({.name = "FmodScalar", .aten = "fmod.Scalar"});
};

struct RemainderTensorTensor {
  static constexpr bool kIsLong = true;
  static constexpr auto kParams = Params(kDividend, kDivisor, kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "RemainderTensorTensor",
       .aten = "remainder.Tensor",
       .formula = "out = x - floor(x / y) * y",
       .notes = "It is the exact remainder, rounded once, and has the sign of y unless it is 0. A "
                "number first takes the promoted dtype, as in PyTorch. Among integers a divisor "
                "of 0 is refused.",
       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = FlooredRemainder(x, y);
  }
};

struct RemainderTensorScalar : RoundedScalarForm<RemainderTensorTensor> {
  static constexpr Definition kDefinition =
      Named({.name = "RemainderTensorScalar", .aten = "remainder.Scalar"});
};

struct RemainderScalarTensor : RoundedScalarForm<RemainderTensorTensor, 0> {
  static constexpr Definition kDefinition =
      Named({.name = "RemainderScalarTensor", .aten = "remainder.Scalar_Tensor"});
};

struct Gcd {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Gcd",
                 .aten = "gcd",
                 .formula = "out = the greatest common divisor of |x| and |y|",
                 .notes = "That of 0 and 0 is 0.",
                 .dtypes = kIntegers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) {
      // Euclid's algorithm, until every lane has ended.
      while (V::Any(Select(y == V(0), V(0), V(1)) == V(1))) {
        const V rest = Select(y == V(0), V(0), TruncatedRemainder(x, y));
        x = Select(y == V(0), x, y);
        y = rest;
      }
    }
    out = Abs(x);
  }
};

using QuotientFormulas =
    OperatorList<FloorDivide, FloorDivides, DivMod, DivMods, FmodTensor, FmodScalar,
                 RemainderTensorTensor, RemainderTensorScalar, RemainderScalarTensor, Gcd>;

}  // namespace opsnn::ops::elementwise
