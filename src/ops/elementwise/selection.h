// Operators whose result is one of their operands.
#pragma once

#include "core/error.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct Maximum {
  static constexpr auto kParams =
      Params(kX.Bounds(Param::Bound::kLower), kY.Bounds(Param::Bound::kLower), kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "Maximum",
                                                       .aten = "maximum",
                                                       .formula = "out = max(x, y)",
                                                       .notes = "NaN if either operand is.",
                                                       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Max(x, y);
  }
};

struct Minimum {
  static constexpr auto kParams =
      Params(kX.Bounds(Param::Bound::kUpper), kY.Bounds(Param::Bound::kUpper), kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "Minimum",
                                                       .aten = "minimum",
                                                       .formula = "out = min(x, y)",
                                                       .notes = "NaN if either operand is.",
                                                       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V y, V& out) {
    out = Min(x, y);
  }
};

inline constexpr Param kLowest =
    Number("min", "the lower bound").Operand().Bounds(Param::Bound::kLower);
inline constexpr Param kHighest =
    Number("max", "the upper bound").Operand().Bounds(Param::Bound::kUpper);

struct Clamp {
  static constexpr auto kParams = Params(kX, kLowest.Optional(), kHighest.Optional(), kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "Clamp",
       .aten = "clamp",
       .formula = "out = min(max(x, min), max)",
       .notes =
           "At least one bound must be given. A min above the range of the dtype, or a max below "
           "it, is refused.",
       .dtypes = kNumbersAndBool});

  static void Check(const auto& a) {
    if (!a.on("min") && !a.on("max")) Refuse("min: expected this bound or max, given neither");
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    out = c.On("min") ? Max(x, c["min"]) : x;
    if (c.On("max")) out = Min(out, c["max"]);
  }
};

struct ClampMin : ScalarForm<Maximum> {
  static constexpr auto kParams = Params(kX, kLowest, kOut);
  static constexpr Definition kDefinition = Named({.name = "ClampMin",
                                                   .aten = "clamp_min",
                                                   .header = "aclnn_clamp.h",
                                                   .formula = "out = max(x, min)"});
};

struct ClampMax : ScalarForm<Minimum> {
  static constexpr auto kParams = Params(kX, kHighest, kOut);
  static constexpr Definition kDefinition = Named({.name = "ClampMax",
                                                   .aten = "clamp_max",
                                                   .header = "aclnn_clamp.h",
                                                   .formula = "out = min(x, max)"});
};

inline constexpr Param kLowerBounds = Input("min", "the lower bounds").Bounds(Param::Bound::kLower);
inline constexpr Param kUpperBounds = Input("max", "the upper bounds").Bounds(Param::Bound::kUpper);

struct ClampTensor : Form<Clamp> {
  static constexpr auto kParams =
      Params(kX, kLowerBounds.Optional(), kUpperBounds.Optional(), kOut);
  static constexpr Definition kDefinition = Named({.name = "ClampTensor",
                                                   .aten = "clamp.Tensor",
                                                   .notes = "At least one bound must be given."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V min, V max, V& out) {
    out = c.On("min") ? Max(x, min) : x;
    if (c.On("max")) out = Min(out, max);
  }
};

struct ClampMinTensor : Form<Maximum> {
  using Restated = Maximum;
  static constexpr auto kParams = Params(kX, kLowerBounds, kOut);
  static constexpr Definition kDefinition =
      Named({.name = "ClampMinTensor", .aten = "clamp_min.Tensor", .formula = "out = max(x, min)"});
};

struct ClampMaxTensor : Form<Minimum> {
  using Restated = Minimum;
  static constexpr auto kParams = Params(kX, kUpperBounds, kOut);
  static constexpr Definition kDefinition =
      Named({.name = "ClampMaxTensor", .aten = "clamp_max.Tensor", .formula = "out = min(x, max)"});
};

struct SWhere {
  static constexpr auto kParams =
      Params(Input("cond", "which to take").Of({kBool, kUint8}), kX.Is(Param::Role::kSelected),
             kY.Is(Param::Role::kSelected), kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "SWhere",
                                                       .aten = "where.self",
                                                       .formula = "out = cond ? x : y",
                                                       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V cond, V x, V y, V& out) {
    out = Select(cond == V(0), y, x);
  }
};

struct InplaceMaskedFillScalar {
  static constexpr auto kParams =
      Params(kUpdated, Input("mask", "where to fill").Of({kBool, kUint8}), kStored);
  static constexpr Definition kDefinition = Pointwise({.name = "InplaceMaskedFillScalar",
                                                       .aten = "masked_fill_.Scalar",
                                                       .formula = "x' = mask ? value : x",
                                                       .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V& x, V mask) {
    x = Select(mask == V(0), x, c["value"]);
  }
};

using SelectionFormulas =
    OperatorList<Maximum, Minimum, Clamp, ClampMin, ClampMax, ClampTensor, ClampMinTensor,
                 ClampMaxTensor, SWhere, InplaceMaskedFillScalar>;

}  // namespace opsnn::ops::elementwise
