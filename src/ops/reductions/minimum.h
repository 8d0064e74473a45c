// The least elements, as the largest ones of the reversed order.
#pragma once

#include "ops/compose.h"
#include "ops/elementwise/complement.h"

namespace opsnn::ops {

struct Amin {
  static constexpr auto kParams = Params(Input("x", "the candidates").SafeIfSame(), kReducedDims,
                                         kKeepDim, Output("out", "the minima"));
  static constexpr Definition kDefinition = {
      .name = "Amin",
      .aten = "amin",
      .summary = "The minimum over some axes, as torch.amin.",
      .formula = "out = min(x, dims)",
      .notes = "NaN if any candidate is. No reduced axis may be empty.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { Amax::Infer(a); }

  // Negation would leave the lowest integer as it is.
  static Value Reversed(const Value& x, const auto&... out) {
    return IsFloat(x.dtype) ? Eval<elementwise::Neg>(x, out...)
                            : elementwise::Complement(x, out...);
  }

  static void Compose(const auto& a, Value x, Value& out) {
    Reversed(Eval<Amax>(Reversed(x), Dims{ReducedAxes(a)}, a.on("keepDim")), out);
  }
};

}  // namespace opsnn::ops
