// The complement of bits, which is one formula for booleans and another for integers.
#pragma once

#include "graph/value.h"
#include "ops/catalog.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/logic.h"

namespace opsnn::ops::elementwise {

// Into `out` if that is given, and otherwise into a temporary.
Value Complement(const Value& x, const auto&... out) {
  return x.dtype == kBool ? Eval<LogicalNot>(x, out...) : Eval<Rsubs>(x, -1, 1, out...);
}

struct BitwiseNot {
  static constexpr auto kParams = Params(kX.SafeIfSame(), kOut);
  static constexpr Definition kDefinition = {.name = "BitwiseNot",
                                             .aten = "bitwise_not",
                                             .formula = "out = ~x",
                                             .notes = "A boolean has one bit.",
                                             .dtypes = kIntegersAndBool};

  static void Infer(auto& a) { a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype); }

  static void Compose(const auto& /*a*/, Value x, Value& out) { Complement(x, out); }
};

}  // namespace opsnn::ops::elementwise
