// The sum of a batch of products, as one product of the matrices side by side.
#pragma once

#include "ops/compose.h"
#include "ops/products/matmul.h"

namespace opsnn::ops {

struct Addbmm {
  static constexpr auto kParams = Addmm::kParams;
  static constexpr Definition kDefinition = products::Product(
      {.name = "Addbmm",
       .aten = "addbmm",
       .summary = "The sum of a batch of matrix products plus a term, as torch.addbmm.",
       .formula = "out = beta * c + alpha * sum(a[i] @ b[i])"});

  static void Infer(auto& a) {
    a.ExpectRank("a", 3, 3);
    a.ExpectRank("b", 3, 3);
    const TensorView &left = a.tensor("a"), &right = a.tensor("b");
    a.ExpectShape("b", {left.dims[0], left.dims[2], right.dims[2]});
    products::InferAdded(a, {left.dims[1], right.dims[2]});
  }

  static void Compose(const auto& a, Value c, Value left, Value right, Value& out) {
    if (out.size == 0) return;
    const int64_t depth = right.size / out.dims[1];
    const auto joined = [](const Value& x, const Shape& shape) {
      return x.size > 0 ? Reshaping(x, shape) : x.With(Restrided(x, shape, {0, 0}));
    };
    Eval<Addmm>(c, joined(Transposed(left, 0, 1), {out.dims[0], depth}),
                joined(right, {depth, out.dims[1]}), a.scalar("beta"), a.scalar("alpha"), out);
  }
};

}  // namespace opsnn::ops
