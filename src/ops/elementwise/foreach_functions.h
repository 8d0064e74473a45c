// Functions of one operand over lists of tensors. They run the code of their formulas.
#pragma once

#include "ops/elementwise/activations.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/functions.h"
#include "ops/elementwise/transcendental.h"

namespace opsnn::ops::elementwise {

struct ForeachAbs : ForeachForm<AbsOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAbs", .aten = "_foreach_abs", .formula = "out = |xs|"});
};

struct ForeachNeg : ForeachForm<Neg> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachNeg", .aten = "_foreach_neg", .formula = "out = -xs"});
};

struct ForeachSign : ForeachForm<Sign> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachSign",
             .aten = "_foreach_sign",
             .formula = "out = xs > 0 ? 1 : xs < 0 ? -1 : 0"});
};

struct ForeachReciprocal : ForeachForm<Reciprocal> {
  static constexpr Definition kDefinition = Named(
      {.name = "ForeachReciprocal", .aten = "_foreach_reciprocal", .formula = "out = 1 / xs"});
};

struct ForeachExp : ForeachForm<ExpOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachExp", .aten = "_foreach_exp", .formula = "out = e^xs"});
};

struct ForeachExpm1 : ForeachForm<Expm1Of> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachExpm1", .aten = "_foreach_expm1", .formula = "out = e^xs - 1"});
};

struct ForeachLog : ForeachForm<LogOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachLog", .aten = "_foreach_log", .formula = "out = ln(xs)"});
};

struct ForeachLog1p : ForeachForm<Log1pOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachLog1p", .aten = "_foreach_log1p", .formula = "out = ln(1 + xs)"});
};

struct ForeachLog2 : ForeachForm<Log2Of> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachLog2", .aten = "_foreach_log2", .formula = "out = ln(xs) / ln(2)"});
};

struct ForeachLog10 : ForeachForm<Log10Of> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachLog10", .aten = "_foreach_log10", .formula = "out = ln(xs) / ln(10)"});
};

struct ForeachSigmoid : ForeachForm<SigmoidOf> {
  static constexpr Definition kDefinition = Named(
      {.name = "ForeachSigmoid", .aten = "_foreach_sigmoid", .formula = "out = 1 / (1 + e^-xs)"});
};

struct ForeachSin : ForeachForm<SinOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachSin", .aten = "_foreach_sin", .formula = "out = sin(xs)"});
};

struct ForeachCos : ForeachForm<CosOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachCos", .aten = "_foreach_cos", .formula = "out = cos(xs)"});
};

struct ForeachTan : ForeachForm<TanOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachTan", .aten = "_foreach_tan", .formula = "out = tan(xs)"});
};

struct ForeachAsin : ForeachForm<AsinOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAsin", .aten = "_foreach_asin", .formula = "out = asin(xs)"});
};

struct ForeachAcos : ForeachForm<AcosOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAcos", .aten = "_foreach_acos", .formula = "out = acos(xs)"});
};

struct ForeachAtan : ForeachForm<AtanOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachAtan", .aten = "_foreach_atan", .formula = "out = atan(xs)"});
};

struct ForeachSinh : ForeachForm<SinhOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachSinh", .aten = "_foreach_sinh", .formula = "out = sinh(xs)"});
};

struct ForeachCosh : ForeachForm<CoshOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachCosh", .aten = "_foreach_cosh", .formula = "out = cosh(xs)"});
};

struct ForeachTanh : ForeachForm<TanhOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachTanh", .aten = "_foreach_tanh", .formula = "out = tanh(xs)"});
};

struct ForeachErf : ForeachForm<ErfOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachErf", .aten = "_foreach_erf", .formula = "out = erf(xs)"});
};

struct ForeachErfc : ForeachForm<ErfcOf> {
  static constexpr Definition kDefinition =
      Named({.name = "ForeachErfc", .aten = "_foreach_erfc", .formula = "out = 1 - erf(xs)"});
};

using ForeachFunctions =
    OperatorList<ForeachAbs, ForeachNeg, ForeachSign, ForeachReciprocal, ForeachExp, ForeachExpm1,
                 ForeachLog, ForeachLog1p, ForeachLog2, ForeachLog10, ForeachSigmoid, ForeachSin,
                 ForeachCos, ForeachTan, ForeachAsin, ForeachAcos, ForeachAtan, ForeachSinh,
                 ForeachCosh, ForeachTanh, ForeachErf, ForeachErfc>;

}  // namespace opsnn::ops::elementwise
