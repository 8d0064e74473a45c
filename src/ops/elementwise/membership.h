// torch.isin, where one side is a number.
#pragma once

#include "ops/compose.h"

namespace opsnn::ops::elementwise {

inline constexpr Param kAssumeUnique = Bool("assumeUnique", "ignored");
inline constexpr Param kInvert = Bool("invert", "gives the opposite answer");

struct IsInTensorScalar {
  static constexpr auto kParams =
      Params(Input("x", "the values to look for").SafeIfSame(),
             Number("member", "the one value in the set").Operand(), kAssumeUnique, kInvert,
             Output("out", "an answer for each element of x").Of({kBool}));
  static constexpr Definition kDefinition = {.name = "IsInTensorScalar",
                                             .aten = "isin.Tensor_Scalar",
                                             .formula = "out = (x == member) != invert",
                                             .notes = "It compares as EqScalar does.",
                                             .dtypes = kNumbers};

  static void Infer(auto& a) { a.Output("out", a.tensor("x").shape(), kBool); }

  static void Compose(const auto& a, Value x, Value& out) {
    const Call::Argument member = a.scalar("member");
    a.on("invert") ? Eval<NeScalar>(x, member, out) : Eval<EqScalar>(x, member, out);
  }
};

struct IsInScalarTensor {
  static constexpr auto kParams = Params(
      Number("x", "the value to look for").Operand(), Input("set", "the values to look among"),
      kAssumeUnique, kInvert, Output("out", "the answer, of rank 0").Of({kBool}));
  static constexpr Definition kDefinition = {.name = "IsInScalarTensor",
                                             .aten = "isin.Scalar_Tensor",
                                             .formula = "out = any(x == set[k], over k) != invert",
                                             .notes = "It compares as EqScalar does.",
                                             .dtypes = kNumbers};

  static void Infer(auto& a) { a.Output("out", {}, kBool); }

  static void Compose(const auto& a, Value set, Value& out) {
    const Value equal = Temporary(set, kFloat32, set.shape());
    Eval<EqScalar>(set, a.scalar("x"), equal);
    const Value count = Eval<ReduceSum>(equal, Dims{(1U << set.rank) - 1});
    a.on("invert") ? Eval<EqScalar>(count, 0, out) : Eval<NeScalar>(count, 0, out);
  }
};

}  // namespace opsnn::ops::elementwise
