// Sums, products and fills.
#pragma once

#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct Add {
  static constexpr auto kParams = Params(kX, kY, kAlpha, kOut);
  static constexpr Definition kDefinition = {
      .name = "Add",
      .aten = "add.Tensor",
      .header = "aclnn_add.h",
      .summary = "torch.add.",
      .formula = "out = x + alpha * y",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    out = MulAdd(c["alpha"], y, x);
  }
};

struct Adds {
  static constexpr auto kParams = Params(kX, kNumberY, kAlpha, kOut);
  static constexpr Definition kDefinition = {
      .name = "Adds",
      .aten = "add.Scalar",
      .header = "aclnn_add.h",
      .summary = "torch.add of a number.",
      .formula = "out = x + alpha * y",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = MulAdd(c["alpha"], c["y"], x);
  }
};

struct Sub {
  static constexpr auto kParams = Params(kX, kY, kAlpha, kOut);
  static constexpr Definition kDefinition = {
      .name = "Sub",
      .aten = "sub.Tensor",
      .header = "aclnn_sub.h",
      .summary = "torch.sub.",
      .formula = "out = x - alpha * y",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V y, V& out) {
    out = NegMulAdd(c["alpha"], y, x);
  }
};

struct InplaceSubs {
  static constexpr auto kParams = Params(kUpdated, kNumberY, kAlpha);
  static constexpr Definition kDefinition = {
      .name = "InplaceSubs",
      .aten = "sub_.Scalar",
      .header = "aclnn_sub.h",
      .summary = "Tensor.sub_ of a number.",
      .formula = "x' = x - alpha * y",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& x) {
    x = NegMulAdd(c["alpha"], c["y"], x);
  }
};

struct Mul {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = {
      .name = "Mul",
      .aten = "mul.Tensor",
      .header = "aclnn_mul.h",
      .summary = "torch.mul.",
      .formula = "out = x * y",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = x * y;
  }
};

struct Muls {
  static constexpr auto kParams = Params(kX, kNumberY, kOut);
  static constexpr Definition kDefinition = {
      .name = "Muls",
      .aten = "mul.Scalar",
      .header = "aclnn_mul.h",
      .summary = "torch.mul by a number.",
      .formula = "out = x * y",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x * c["y"];
  }
};

struct Div {
  static constexpr auto kParams = Params(kX, kY.Is(Param::Role::kDivisor), kOut);
  static constexpr Definition kDefinition = {
      .name = "Div",
      .aten = "div.Tensor",
      .header = "aclnn_div.h",
      .summary = "torch.div: true division.",
      .formula = "out = x / y",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
      .divides_integers = true,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = x / y;
  }
};

struct Divs {
  static constexpr auto kParams = Params(kX, kNumberY.Is(Param::Role::kDivisor), kOut);
  static constexpr Definition kDefinition = {
      .name = "Divs",
      .aten = "div.Scalar",
      .header = "aclnn_div.h",
      .summary = "torch.div by a number: true division.",
      .formula = "out = x / y",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToFloat,
      .divides_integers = true,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = x / c["y"];
  }
};

struct Addcmul {
  static constexpr auto kParams = Params(kX, kA, kB, kValue, kOut);
  static constexpr Definition kDefinition = {
      .name = "Addcmul",
      .aten = "addcmul",
      .header = "aclnn_addcmul.h",
      .summary = "torch.addcmul.",
      .formula = "out = x + value * a * b",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V a, V b, V& out) {
    out = MulAdd(c["value"] * a, b, x);
  }
};

struct Addcdiv {
  static constexpr auto kParams = Params(kX, kA, kB.Is(Param::Role::kDivisor), kValue, kOut);
  static constexpr Definition kDefinition = {
      .name = "Addcdiv",
      .aten = "addcdiv",
      .header = "aclnn_addcdiv.h",
      .summary = "torch.addcdiv.",
      .formula = "out = x + value * a / b",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kToFloat,
      .divides_integers = true,
  };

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
  static constexpr Definition kDefinition = {
      .name = "Neg",
      .aten = "neg",
      .header = "aclnn_neg.h",
      .summary = "torch.neg.",
      .formula = "out = -x",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = -x;
  }
};

struct AbsOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Abs",
      .aten = "abs",
      .header = "aclnn_abs.h",
      .summary = "torch.abs.",
      .formula = "out = |x|",
      .params = kParams,
      .dtypes = kNumbers,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Abs(x);
  }
};

struct Sign {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = {
      .name = "Sign",
      .aten = "sign",
      .header = "aclnn_sign.h",
      .summary = "torch.sign.",
      .formula = "out = x > 0 ? 1 : x < 0 ? -1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Select(V(0) < x, V(1), Select(x < V(0), V(-1), V(0)));
  }
};

struct InplaceZero {
  static constexpr auto kParams = Params(kFilled);
  static constexpr Definition kDefinition = {
      .name = "InplaceZero",
      .aten = "zero_",
      .header = "aclnn_zero.h",
      .summary = "Tensor.zero_.",
      .formula = "x' = 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V& x) {
    x = V(0);
  }
};

struct InplaceFillScalar {
  static constexpr auto kParams = Params(kFilled, kStored);
  static constexpr Definition kDefinition = {
      .name = "InplaceFillScalar",
      .aten = "fill_.Scalar",
      .header = "aclnn_fill_scalar.h",
      .summary = "Tensor.fill_.",
      .formula = "x' = value",
      .notes =
          "A value that does not fit the dtype is refused. For integers, a fraction is cut off.",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kCommon,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& x) {
    x = c["value"];
  }
};

}  // namespace opsnn::ops::elementwise
