// Whether something holds for some element, or for all.
#pragma once

#include "ops/compose.h"
#include "ops/elementwise/comparison.h"

namespace opsnn::ops {

// How many elements pass a comparison with 0. In fp32, the cast and the comparison run in the sum's
// load. A large count is rounded, but never to 0.
template <class Comparison>
Value CountThose(const Value& x, Dims dims, bool keep) {
  const Value passes = x.With(x.graph->AddTemporary(kFloat32, x.shape()));
  Eval<Comparison>(IsFloat(x.dtype) ? x : Converted(x, kFloat32), 0, passes);
  return Eval<ReduceSum>(passes, dims, keep);
}

struct Quantifier {
  static constexpr auto kParams =
      Params(Input("x", "anything but 0 is true").SafeIfSame(), kReducedDims, kKeepDim,
             Output("out", "the answers; uint8 for an x of uint8").Of({kBool, kUint8}));

  static void Infer(auto& a) {
    const DType dtype = a.tensor("x").dtype == kUint8 ? kUint8 : kBool;
    a.Output("out", ReducedShape(a, ReducedAxes(a)), dtype);
  }
};

struct Any : Quantifier {
  static constexpr Definition kDefinition = {
      .name = "Any",
      .aten = "any.dims(dim=None if dims == [] else dims)",
      .summary = "Whether any element is true, over some axes, as torch.any.",
      .formula = "out = count(x != 0, dims) > 0",
      .notes = "An empty list of axes means all of them, where torch.any would reduce none.",
      .dtypes = kNumbersAndBool};

  static void Compose(const auto& a, Value x, Value& out) {
    using elementwise::NeScalar;
    Eval<NeScalar>(CountThose<NeScalar>(x, {ReducedAxes(a)}, a.on("keepDim")), 0, out);
  }
};

struct All : Quantifier {
  static constexpr Definition kDefinition = {
      .name = "All",
      .aten = "all.dims(dim=None if dims == [] else dims)",
      .summary = "Whether every element is true, over some axes, as torch.all.",
      .formula = "out = count(x == 0, dims) == 0",
      .notes = "An empty list of axes means all of them, where torch.all would reduce none.",
      .dtypes = kNumbersAndBool};

  static void Compose(const auto& a, Value x, Value& out) {
    using elementwise::EqScalar;
    Eval<EqScalar>(CountThose<EqScalar>(x, {ReducedAxes(a)}, a.on("keepDim")), 0, out);
  }
};

struct AreEqual {
  static constexpr auto kParams = Params(Input("x", "one tensor"), Input("y", "another"),
                                         Output("out", "the answer, of one element").Of({kBool}));
  static constexpr Definition kDefinition = {
      .name = "Equal",
      .summary = "Whether two tensors have one shape and equal elements, as torch.equal.",
      .formula = "out = shape(x) == shape(y) and all(x == y)",
      .notes = "Dtypes are promoted. A NaN equals nothing.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { a.Output("out", {}, kBool); }

  static void Compose(const auto& /*a*/, Value x, Value y, Value& out) {
    if (!SameShape(x, y)) {
      Fill(out, 0);
      return;
    }
    const Value differs = Eval<elementwise::NeTensor>(x, y, Temporary(x, kFloat32, x.shape()));
    Eval<elementwise::EqScalar>(Eval<ReduceSum>(differs), 0, out);
  }
};

struct IsInTensorTensor {
  static constexpr auto kParams =
      Params(Input("x", "the values to look for"), Input("set", "the values to look among"),
             Bool("assumeUnique", "ignored"), Bool("invert", "gives the opposite answers"),
             Output("out", "an answer for each element of x").Of({kBool}));
  static constexpr Definition kDefinition = {
      .name = "IsInTensorTensor",
      .prefix = "opsnn",
      .aten = "isin.Tensor_Tensor",
      .formula = "out = any(x == set[k], over k) != invert",
      .notes =
          "Compares every pair, as EqTensor does, which suits a short set such as that of the "
          "tokens that end a text. More than 2^26 pairs are refused.",
      .dtypes = kNumbers};

  static void Infer(auto& a) {
    constexpr int64_t kMostPairs = 1 << 26;
    const TensorView &x = a.tensor("x"), &set = a.tensor("set");
    if (x.size > 0 && set.size > kMostPairs / x.size) {
      Refuse("set: expected at most ", kMostPairs / x.size, " elements for the ", x.size,
             " of x, given ", set.size);
    }
    a.Output("out", x.shape(), kBool);
  }

  static void Compose(const auto& a, Value x, Value set, Value& out) {
    using namespace elementwise;
    const Value equal = Eval<EqTensor>(Reshaping(x, {x.size}), Reshaping(set, {set.size, 1}));
    const Value count = Eval<ReduceSum>(Converted(equal, kFloat32), Dims{1});
    const Value shaped = Reshaping(count, x.shape());
    a.on("invert") ? Eval<EqScalar>(shaped, 0, out) : Eval<NeScalar>(shaped, 0, out);
  }
};

}  // namespace opsnn::ops
