// Lets a composite refuse an element of its data before it writes anything.
#pragma once

#include "engine/range_check.h"
#include "ops/compose.h"

namespace opsnn::ops {

struct RangeCheck {
  static constexpr auto kParams =
      Params(Input("x", ""), Choice("argument", "the composite's name for x", "x,target,p,std"),
             Double("most", ""), Output("one", ""));
  static constexpr Definition kDefinition = {.name = "RangeCheck", .prefix = "opsnn"};

  static void Infer(auto& a) { a.Output("one", {}, kFloat32); }
  static RangeCheckProblem Lower(const auto& a) {
    return {a.choice("argument"), a.tensor("x"), a.tensor("one"), a.number("most")};
  }
};

// x, whose elements must lie from 0 to `most`. It is multiplied by the 1 that the check gives, so
// no pass can drop the check, or move a write before it.
Value CheckedUpTo(const AValue auto& x, double most) {
  return x * Eval<RangeCheck>(x, x.argument, most);
}

}  // namespace opsnn::ops
