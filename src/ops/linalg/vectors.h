// Products of vectors, and the trace.
#pragma once

#include "ops/compose.h"
#include "ops/products/matmul.h"
#include "ops/reductions/sum_of_products.h"

namespace opsnn::ops::linalg {

inline constexpr Param kFirstVector = Input("a", "the first vector");
inline constexpr Param kSecondVector = Input("b", "the second vector");

struct Dot {
  static constexpr auto kParams = Params(kFirstVector, kSecondVector, products::kOut);
  static constexpr Definition kDefinition = {
      .name = "Dot",
      .aten = "dot",
      .summary = "The inner product of two vectors, as torch.dot.",
      .formula = "out = sum(a * b)",
      .notes = "Floats are added as ReduceSum adds them. Integers wrap in the output's dtype.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRank("a", 1, 1);
    a.ExpectRank("b", 1, 1);
    a.ExpectShape("b", a.tensor("a").shape());
    a.Output("out", {}, Promote(a.tensor("a").dtype, a.tensor("b").dtype));
    products::ExpectOneKind(a.call());
  }

  static void Compose(const auto& /*a*/, Value x, Value y, Value& out) {
    const Value sum = out.With(Restrided(out, {1}, {1}));
    if (IsFloat(x.dtype)) {
      Eval<SumOfProducts>(x, y, 1, sum);
    } else {
      const Value wide = SizeOf(x.dtype) < SizeOf(out.dtype) ? Converted(x, out.dtype) : x;
      CopyInto(sum, SumOver(wide * y, Dims{1}));
    }
  }
};

struct Addr {
  static constexpr auto kParams = Params(products::kAddend, kFirstVector, kSecondVector,
                                         products::kBeta, products::kAlpha, products::kOut);
  static constexpr Definition kDefinition = {
      .name = "Addr",
      .aten = "addr",
      .summary = "The outer product of two vectors plus a matrix, as torch.addr.",
      .formula = "out[i, j] = beta * c[i, j] + alpha * a[i] * b[j]",
      .notes = "For integers, a factor's fraction is cut off.",
      .dtypes = kNumbersAndBool};

  static DType ResultDType(const auto& a) {
    const TensorView& c = a.tensor("c");
    const DType product = Promote(a.tensor("a").dtype, a.tensor("b").dtype);
    // A tensor of rank 0 promotes only to a higher kind of number.
    const bool counts = c.rank > 0 || product == kBool || (IsFloat(c.dtype) && !IsFloat(product));
    return counts ? Promote(product, c.dtype) : product;
  }

  static void Infer(auto& a) {
    a.ExpectRank("a", 1, 1);
    a.ExpectRank("b", 1, 1);
    const Shape shape{a.tensor("a").size, a.tensor("b").size};
    ExpectBroadcastsTo("c", a.tensor("c"), shape);
    a.Output("out", shape, ResultDType(a));
  }

  static void Compose(const auto& a, Value c, Value x, Value y, Value& out) {
    const DType dtype = ResultDType(a);
    const auto times = [&](const Value& term, const Call::Argument& factor) {
      // A narrower operand would wrap, or be rounded, before it met the others.
      const Value wide =
          term.dtype != dtype ? Converted(term, IsHalf(dtype) ? kFloat32 : dtype) : term;
      if (factor.number == 1) return wide;
      return IsFloat(dtype)
                 ? wide * factor.number
                 : wide * (dtype == kBool ? int64_t{factor.number != 0} : factor.integer);
    };
    const Value column = times(Unsqueezed(x, 1), a.scalar("alpha"));
    if (a.number("beta") == 0) {
      out = column * y;
    } else if (IsFloat(dtype)) {
      Eval<elementwise::Addcmul>(times(c, a.scalar("beta")), column, y, 1, out);
    } else {
      out = times(c, a.scalar("beta")) + column * y;
    }
  }
};

struct LinalgCross {
  static constexpr auto kParams =
      Params(Input("a", "the first vectors"), Input("b", "the second vectors"),
             Int("dim", "the axis of the vectors, whose size is 3").Default(-1), products::kOut);
  static constexpr Definition kDefinition = {
      .name = "LinalgCross",
      .aten = "linalg_cross",
      .summary = "Cross products of vectors in space, as torch.linalg.cross.",
      .formula = "out[i] = a[i + 1] * b[i + 2] - a[i + 2] * b[i + 1] along dim, counting modulo 3",
      .notes = "The operands have one rank, and their other axes broadcast.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    a.ExpectRank("a", 1);
    const TensorView &x = a.tensor("a"), &y = a.tensor("b");
    const int axis = a.axis("dim", x.rank);
    a.ExpectShape("a", movement::Resized(x, axis, 3));
    if (y.rank != x.rank)
      Refuse("b: expected shape ", x.shape(), " or one of that rank, given ", y.shape());
    a.ExpectShape("b", movement::Resized(y, axis, 3));
    a.Output("out", BroadcastShape(x, "b", y), Promote(x.dtype, y.dtype));
  }

  static void Compose(const auto& a, Value x, Value y, Value& out) {
    const int axis = a.axis("dim", x.rank);
    const auto at = [&](const Value& vectors, int i) { return Sliced(vectors, axis, i % 3, 1); };
    for (int i = 0; i < 3; ++i) {
      Eval<elementwise::Sub>(at(x, i + 1) * at(y, i + 2), at(x, i + 2) * at(y, i + 1), 1,
                             at(out, i));
    }
  }
};

struct Trace {
  static constexpr auto kParams = Params(Input("x", "the matrix"), Output("out", "the sum"));
  static constexpr Definition kDefinition = {.name = "Trace",
                                             .aten = "trace",
                                             .summary = "The sum of the diagonal, as torch.trace.",
                                             .formula = "out = sum(x[i, i])",
                                             .notes = "Integers and bool give int64.",
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRank("x", 2, 2);
    a.Output("out", {}, IsFloat(a.tensor("x").dtype) ? a.tensor("x").dtype : kInt64);
  }

  static void Compose(const auto& /*a*/, Value x, Value& out) {
    const Value diagonal =
        x.With(Restrided(x, {std::min(x.dims[0], x.dims[1])}, {StepOf(x, 0) + StepOf(x, 1)}));
    Eval<ReduceSum>(diagonal, Dims{1}, false, kDefault, out);
  }
};

}  // namespace opsnn::ops::linalg
