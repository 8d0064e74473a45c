// A limit on the norm of each slice.
#pragma once

#include "ops/compose.h"

namespace opsnn::ops {

struct Renorm {
  static constexpr auto kParams = Params(
      Input("x", "the slices").SafeIfSame(), Number("p", "the order of the norm").In(kPositive),
      Int("dim", "the axis that numbers the slices"),
      Number("maxnorm", "the limit").In({0, kInfinity, "a number of at least 0"}),
      Output("out", "the result, shaped like x"));
  static constexpr Definition kDefinition = {
      .name = "Renorm",
      .aten = "renorm",
      .summary = "Scales down the slices whose norm passes a limit, as torch.renorm.",
      .formula = "out = x * (norm > maxnorm ? maxnorm / (norm + 1e-7) : 1)",
      .notes = "The norm is taken in float64's range, so it cannot overflow for a narrower x."};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("x", 2);
    a.axis("dim", x.rank);
    a.Output("out", x.shape(), x.dtype);
  }

  static void Compose(const auto& a, Value x, Value& out) {
    if (x.size == 0) return;
    const Dims within{~(1U << a.axis("dim", x.rank))};
    const Value norm = Temporary(x, kFloat64, FirstOver(x, within).shape());
    Eval<Norm>(x, a.number("p"), within, true, norm);
    const double limit = a.number("maxnorm");
    const Value shrink = Eval<elementwise::Reciprocal>(norm + 1e-7) * limit;
    const Value factor =
        Where(IsGreater(norm, limit), shrink, Fill(Temporary(x, kFloat64, {}), 1.0));
    Eval<elementwise::Mul>(x, Converted(factor, AtLeastFloat32(x.dtype)), out);
  }
};

}  // namespace opsnn::ops
