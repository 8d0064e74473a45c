// Sums, products and fills.
#pragma once

#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct Add {
  static constexpr auto kParams = Params(kX, kY, kAlpha, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "Add",
                                                       .aten = "add.Tensor",
                                                       .formula = "out = x + alpha * y",
                                                       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    out = MulAdd(c["alpha"], y, x);
  }
};

struct Adds : ScalarForm<Add> {
  static constexpr Definition kDefinition =
      Named({.name = "Adds", .aten = "add.Scalar", .header = "aclnn_add.h"});
};

struct AddV3 : ScalarForm<Add, 0> {
  static constexpr Definition kDefinition =
      Named({.name = "AddV3",
             .aten = "add.Tensor(self=x)",
             .summary = "torch.add of a number and a tensor."});
};

struct Sub {
  static constexpr auto kParams = Params(kX, kY, kAlpha, kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "Sub", .aten = "sub.Tensor", .formula = "out = x - alpha * y", .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    out = NegMulAdd(c["alpha"], y, x);
  }
};

struct Subs : ScalarForm<Sub> {
  static constexpr Definition kDefinition =
      Named({.name = "Subs", .aten = "sub.Scalar", .header = "aclnn_sub.h"});
};

struct Rsub {
  static constexpr auto kParams = Params(kX, Input("y", "what to subtract from"),
                                         Number("alpha", "multiplies x").Default(1), kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "Rsub",
                                                       .aten = "rsub.Tensor",
                                                       .formula = "out = y - alpha * x",
                                                       .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    Sub::Apply(c, y, x, out);
  }
};

struct Rsubs : ScalarForm<Rsub> {
  static constexpr Definition kDefinition =
      Named({.name = "Rsubs", .aten = "rsub.Scalar", .header = "aclnn_rsub.h"});
};

struct Mul {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = Pointwise(
      {.name = "Mul", .aten = "mul.Tensor", .formula = "out = x * y", .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = x * y;
  }
};

struct Muls : ScalarForm<Mul> {
  static constexpr Definition kDefinition =
      Named({.name = "Muls", .aten = "mul.Scalar", .header = "aclnn_mul.h"});
};

struct Div {
  static constexpr auto kParams = Params(kX, kY.Is(Param::Role::kDivisor), kOut);
  static constexpr Definition kDefinition = FloatFunction({.name = "Div",
                                                           .aten = "div.Tensor",
                                                           .summary = "torch.div: true division.",
                                                           .formula = "out = x / y",
                                                           .divides_integers = true});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = x / y;
  }
};

struct Divs : ScalarForm<Div> {
  static constexpr Definition kDefinition =
      Named({.name = "Divs",
             .aten = "div.Scalar",
             .header = "aclnn_div.h",
             .summary = "torch.div by a number: true division."});
};

struct Addcmul {
  static constexpr auto kParams = Params(kX, kA, kB, kValue, kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "Addcmul",
                                                       .aten = "addcmul",
                                                       .formula = "out = x + value * a * b",
                                                       .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V a, V b, V& out) {
    out = MulAdd(c["value"] * a, b, x);
  }
};

struct Addcdiv {
  static constexpr auto kParams = Params(kX, kA, kB.Is(Param::Role::kDivisor), kValue, kOut);
  static constexpr Definition kDefinition = {.name = "Addcdiv",
                                             .aten = "addcdiv",
                                             .formula = "out = x + value * a / b",
                                             .dtypes = kNumbers,
                                             .promotion = Promotion::kToFloat,
                                             .divides_integers = true};

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V a, V b, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) {
      out = AddQuotient(x, c["value"], a, b);
    } else {
      out = x + c["value"] * a / b;
    }
  }
};

struct Neg {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Neg", .aten = "neg", .formula = "out = -x", .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = -x;
  }
};

struct AbsOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Abs", .aten = "abs", .formula = "out = |x|", .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Abs(x);
  }
};

struct Sign {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Sign",
                 .aten = "sign",
                 .formula = "out = x > 0 ? 1 : x < 0 ? -1 : 0",
                 .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Select(V(0) < x, V(1), Select(x < V(0), V(-1), V(0)));
  }
};

struct InplaceZero {
  static constexpr auto kParams = Params(kFilled);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "InplaceZero", .aten = "zero_", .formula = "x' = 0", .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V& x) {
    x = V(0);
  }
};

struct InplaceFillScalar {
  static constexpr auto kParams = Params(kFilled, kStored);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "InplaceFillScalar",
       .aten = "fill_.Scalar",
       .formula = "x' = value",
       .notes =
           "A value that does not fit the dtype is refused. For integers, a fraction is cut off.",
       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& x) {
    x = c["value"];
  }
};

using ArithmeticFormulas =
    OperatorList<Add, Adds, AddV3, Sub, Subs, Rsub, Rsubs, Mul, Muls, Div, Divs, Addcmul, Addcdiv,
                 Neg, AbsOf, Sign, InplaceZero, InplaceFillScalar>;

}  // namespace opsnn::ops::elementwise
