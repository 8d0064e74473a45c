// Comparisons. Their output may be of any dtype, and then holds 0 or 1.
#pragma once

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

inline constexpr auto kWithNumber = Params(kX, kNumberY.Rounded(), kOut);

struct EqTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = {
      .name = "EqTensor",
      .aten = "eq.Tensor",
      .header = "aclnn_eq_tensor.h",
      .summary = "torch.eq.",
      .formula = "out = x == y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Equal(x, y);
  }
};

struct EqScalar {
  static constexpr auto kParams = kWithNumber;
  static constexpr Definition kDefinition = {
      .name = "EqScalar",
      .aten = "eq.Scalar",
      .header = "aclnn_eq_scalar.h",
      .summary = "torch.eq with a number.",
      .formula = "out = x == y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Equal(x, c["y"]);
  }
};

struct NeTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = {
      .name = "NeTensor",
      .aten = "ne.Tensor",
      .header = "aclnn_ne_tensor.h",
      .summary = "torch.ne.",
      .formula = "out = x != y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = V(1) - Equal(x, y);
  }
};

struct NeScalar {
  static constexpr auto kParams = kWithNumber;
  static constexpr Definition kDefinition = {
      .name = "NeScalar",
      .aten = "ne.Scalar",
      .header = "aclnn_ne_scalar.h",
      .summary = "torch.ne with a number.",
      .formula = "out = x != y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = V(1) - Equal(x, c["y"]);
  }
};

struct LtTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = {
      .name = "LtTensor",
      .aten = "lt.Tensor",
      .header = "aclnn_lt_tensor.h",
      .summary = "torch.lt.",
      .formula = "out = x < y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Less(x, y);
  }
};

struct LtScalar {
  static constexpr auto kParams = kWithNumber;
  static constexpr Definition kDefinition = {
      .name = "LtScalar",
      .aten = "lt.Scalar",
      .header = "aclnn_lt_scalar.h",
      .summary = "torch.lt with a number.",
      .formula = "out = x < y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Less(x, c["y"]);
  }
};

struct LeTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = {
      .name = "LeTensor",
      .aten = "le.Tensor",
      .header = "aclnn_le_tensor.h",
      .summary = "torch.le.",
      .formula = "out = x <= y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = LessOrEqual(x, y);
  }
};

struct LeScalar {
  static constexpr auto kParams = kWithNumber;
  static constexpr Definition kDefinition = {
      .name = "LeScalar",
      .aten = "le.Scalar",
      .header = "aclnn_le_scalar.h",
      .summary = "torch.le with a number.",
      .formula = "out = x <= y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = LessOrEqual(x, c["y"]);
  }
};

struct GtTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = {
      .name = "GtTensor",
      .aten = "gt.Tensor",
      .header = "aclnn_gt_tensor.h",
      .summary = "torch.gt.",
      .formula = "out = x > y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Less(y, x);
  }
};

struct GtScalar {
  static constexpr auto kParams = kWithNumber;
  static constexpr Definition kDefinition = {
      .name = "GtScalar",
      .aten = "gt.Scalar",
      .header = "aclnn_gt_scalar.h",
      .summary = "torch.gt with a number.",
      .formula = "out = x > y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = Less(c["y"], x);
  }
};

struct GeTensor {
  static constexpr auto kParams = kBinary;
  static constexpr Definition kDefinition = {
      .name = "GeTensor",
      .aten = "ge.Tensor",
      .header = "aclnn_ge_tensor.h",
      .summary = "torch.ge.",
      .formula = "out = x >= y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = LessOrEqual(y, x);
  }
};

struct GeScalar {
  static constexpr auto kParams = kWithNumber;
  static constexpr Definition kDefinition = {
      .name = "GeScalar",
      .aten = "ge.Scalar",
      .header = "aclnn_ge_scalar.h",
      .summary = "torch.ge with a number.",
      .formula = "out = x >= y ? 1 : 0",
      .params = kParams,
      .dtypes = kNumbersAndBool,
      .promotion = Promotion::kToBool,
  };

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = LessOrEqual(c["y"], x);
  }
};

}  // namespace opsnn::ops::elementwise
