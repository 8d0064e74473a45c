// Rounding, and what else sorts numbers into a few kinds.
#pragma once

#include "core/error.h"
#include "math/trigonometry.h"
#include "ops/elementwise/params.h"

namespace opsnn::ops::elementwise {

struct FloorOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Floor",
                 .aten = "floor",
                 .formula = "out = the largest whole number that is at most x",
                 .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Floor(x);
  }
};

struct CeilOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Ceil",
                 .aten = "ceil",
                 .formula = "out = the smallest whole number that is at least x",
                 .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Ceil(x);
  }
};

struct TruncOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = Pointwise({.name = "Trunc",
                                                       .aten = "trunc",
                                                       .formula = "out = x without its fraction",
                                                       .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Trunc(x);
  }
};

struct RoundOf {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Round",
                 .aten = "round",
                 .formula = "out = the whole number nearest to x, or of two the even one",
                 .dtypes = kNumbers});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Round(x);
  }
};

struct Frac {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition =
      Pointwise({.name = "Frac", .aten = "frac", .formula = "out = x - trunc(x)"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = x - Trunc(x);
  }
};

struct RoundDecimals {
  static constexpr auto kParams =
      Params(kX, Int("decimals", "the places to keep after the point").Default(0), kOut);
  static constexpr Definition kDefinition = Pointwise(
      {.name = "RoundDecimals",
       .aten = "round.decimals",
       .formula = "out = round(x * 10^decimals) / 10^decimals",
       .notes = "As in PyTorch, the scaled value is rounded to float32 first, unless x is "
                "float64, and may overflow. Integers take no negative decimals.",
       .dtypes = kNumbers});

  static void Check(const auto& a) {
    if (IsFloat(a.tensor("x").dtype) || a.integer("decimals") >= 0) return;
    Refuse("decimals: expected at least 0 for integers, given ", a.integer("decimals"));
  }

  template <class T>
  struct Coefficients {
    T decimals, scale;
  };

  OPSNN_HOST_DEVICE static Coefficients<double> Prepare(const auto& n) {
    return {n["decimals"], std::pow(10.0, std::abs(n["decimals"]))};
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) {
      out = x;
    } else {
      // A negative power of ten would not be exact.
      out = AnyLane<V>(c.decimals < V(0)) ? Round(x / c.scale) * c.scale
                                          : Round(x * c.scale) / c.scale;
    }
  }
};

inline constexpr std::string_view kRoundModes =
    "1 (round), 2 (floor), 3 (ceil), 5 (trunc) or 7 (frac)";

struct ForeachRoundOffNumberV2 {
  static constexpr auto kParams =
      Params(kXs, Number("roundMode", "how to round").In({1, 7, kRoundModes}).Default(1), kOuts);
  static constexpr Definition kDefinition =
      Pointwise({.name = "ForeachRoundOffNumberV2",
                 .summary = "torch._foreach_round, floor, ceil, trunc or frac.",
                 .formula = "out = round(xs), floor(xs), ceil(xs), trunc(xs) or xs - trunc(xs)",
                 .dtypes = kNumbers});

  static void Check(const auto& a) {
    const double mode = a.number("roundMode");
    if (mode == 1 || mode == 2 || mode == 3 || mode == 5 || mode == 7) return;
    Refuse("roundMode: expected ", kRoundModes, ", given ", mode);
  }

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    const V mode = c["roundMode"], cut = Trunc(x);
    out = Select(mode < V(3), Select(mode < V(2), Round(x), Floor(x)),
                 Select(mode < V(7), Select(mode < V(5), Ceil(x), cut), x - cut));
  }
};

struct ForeachRoundOffNumber : ForeachForm<ForeachRoundOffNumberV2> {
  static constexpr auto kParams = Params(kXs,
                                         Input("roundMode", "how to round")
                                             .As(Param::Form::kOneElement)
                                             .Of(kIntegers)
                                             .In({1, 7, kRoundModes}),
                                         kOuts);
  static constexpr Definition kDefinition =
      Named({.name = "ForeachRoundOffNumber",
             .summary = "ForeachRoundOffNumberV2, with the mode in a tensor.",
             .notes = "No client shows what modes 4 and 6 mean. They act as 3 and 5."});

  static void Check(const auto& /*a*/) {}  // The mode is read, and held to its range, in phase 2.
};

struct ReplaceNonFinite {
  static constexpr auto kParams = Params(kX, Double("nan", "what replaces NaN").Default(0),
                                         Double("posinf", "what replaces infinity"),
                                         Double("neginf", "what replaces minus infinity"), kOut);
  static constexpr Definition kDefinition =
      Pointwise({.name = "ReplaceNonFinite",
                 .prefix = "opsnn",
                 .aten = "nan_to_num",
                 .summary = "torch.nan_to_num, with replacements that may need float64.",
                 .formula = "out = x is NaN ? nan : x == inf ? posinf : x == -inf ? neginf : x",
                 .dtypes = kNumbersAndBool});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V& out) {
    if constexpr (std::is_integral_v<typename V::Lane>) {
      out = x;
    } else {
      const V below = Select(x == V(-kInfinity), c["neginf"], Select(IsNan(x), c["nan"], x));
      out = Select(x == V(kInfinity), c["posinf"], below);
    }
  }
};

struct AngleV2 {
  static constexpr auto kParams = kUnary;
  static constexpr Definition kDefinition = FloatFunction({.name = "AngleV2",
                                                           .aten = "angle",
                                                           .formula = "out = x < 0 ? pi : 0",
                                                           .notes = "NaN stays."});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& /*c*/, V x, V& out) {
    out = Select(x < V(0), V(kHalfTurn), Select(IsNan(x), x, V(0)));
  }
};

// Not an operator, but the step of Quantize.
struct NearestCode {
  static constexpr auto kParams = Params(kX, Input("inverse", ""), Input("zero", ""),
                                         Double("least", ""), Double("largest", ""), kOut);
  static constexpr Definition kDefinition = Pointwise({.name = "NearestCode"});

  template <class V>
  OPSNN_HOST_DEVICE static void Apply(const auto& c, V x, V inverse, V zero, V& out) {
    out = AtMost(AtLeast(Round(x * inverse + zero), c["least"]), c["largest"]);
  }
};

using Roundings =
    OperatorList<FloorOf, CeilOf, TruncOf, RoundOf, Frac, RoundDecimals, ForeachRoundOffNumberV2,
                 ForeachRoundOffNumber, ReplaceNonFinite, AngleV2>;
using RoundingFormulas = decltype(Roundings() + OperatorList<NearestCode>());

}  // namespace opsnn::ops::elementwise
