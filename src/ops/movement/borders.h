// Operators that pad a tensor, or blank out a part of it.
#pragma once

#include "ops/movement/params.h"

namespace opsnn::ops::movement {

inline int64_t PaddedSize(int64_t size, int64_t before, int64_t after) {
  return SizeSum("pad", SizeSum("pad", size, before), after);
}

struct ConstantPadNd {
  static constexpr auto kParams =
      Params(kX, IntArray("pad", "pairs of (before, after), for the last axis first"),
             Number("value", "what to pad with").Default(0), kOut);
  static constexpr Definition kDefinition = {
      .name = "ConstantPadNd",
      .aten = "constant_pad_nd",
      .summary = "F.pad with a constant.",
      .formula = "out[i] = x[i - before] where that exists, and value elsewhere",
      .notes = "A negative pad crops. value must fit the dtype of x, and is converted as by Cast.",
      .dtypes = kReals};

  static int64_t Cropped(int64_t pad) { return std::max<int64_t>(-pad, 0); }

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const std::span<const int64_t> pad = a.integers("pad");
    ExpectValueFits(a, x);
    a.ExpectLength("pad", 0, 2 * x.rank);
    a.ExpectRange("pad", -kMaxExtentBytes, kMaxExtentBytes);
    if (pad.size() % 2 != 0) Refuse("pad: expected pairs, given ", pad);
    Shape shape = x.shape();
    for (int k = 0, axis = x.rank - 1; k < std::ssize(pad); k += 2, --axis) {
      if (Cropped(pad[k]) + Cropped(pad[k + 1]) > shape[axis]) {
        Refuse("pad: expected to crop no more than shape ", x.shape(), " has, given ", pad);
      }
      shape[axis] = PaddedSize(shape[axis], pad[k], pad[k + 1]);
    }
    a.Output("out", shape, x.dtype);
  }

  // Peels the borders off, from the outermost axis in.
  static CopyProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    const std::span<const int64_t> pad = a.integers("pad");
    CopyProblem problem(a.call(), pad.size() + 1);
    problem.value = ValueFor(a, x);
    Box box(a.tensor("out"), x);
    for (int k = static_cast<int>(pad.size()) - 2; k >= 0; k -= 2) {
      const int axis = x.rank - 1 - k / 2;
      const int64_t start = std::max<int64_t>(pad[k], 0);
      const int64_t kept = x.dims[axis] - Cropped(pad[k]) - Cropped(pad[k + 1]);
      problem.Fill(box.Narrowed(axis, start, 0));
      problem.Fill(box.Narrowed(axis, pad[k + 1], start + kept));
      box = box.Narrowed(axis, kept, start, Cropped(pad[k]));
    }
    problem.Copy(box);
    return problem;
  }
};

// kSide is 1 to keep the upper triangle, and -1 for the lower.
template <int kSide>
struct Triangle {
  static constexpr auto kParams = Params(
      Input("x", "matrices, in the last two axes").SafeIfSame(),
      Int("diagonal", "the last that is kept, counting up from the main one").Default(0), kOut);

  static void Infer(auto& a) {
    a.ExpectRank("x", 2);
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static CopyProblem Lower(const auto& a) {
    Box box(a.tensor("out"), a.tensor("x"));
    box.KeepTriangle(kSide, a.integer("diagonal"));
    return {a.call(), box};
  }
};

struct Tril : Triangle<-1> {
  static constexpr Definition kDefinition = {
      .name = "Tril",
      .aten = "tril",
      .formula = "out[i, j] = x[i, j] if j - i <= diagonal, else 0",
      .dtypes = kReals};
};

struct Triu : Triangle<1> {
  static constexpr Definition kDefinition = {
      .name = "Triu",
      .aten = "triu",
      .formula = "out[i, j] = x[i, j] if j - i >= diagonal, else 0",
      .dtypes = kReals};
};

struct InplaceIndexFillTensor {
  static constexpr auto kParams =
      Params(InPlace("x", "the tensor to change"), kDim, IntArray("index", "the indexes to fill"),
             Number("value", "what to put there"));
  static constexpr Definition kDefinition = {
      .name = "InplaceIndexFillTensor",
      .aten = "index_fill_.int_Scalar",
      .summary = "Tensor.index_fill_, with the indexes in an array.",
      .formula = "x'[index[k]] = value along dim",
      .notes =
          "Negative indexes count from the back. value must fit the dtype of x, and is converted "
          "as by Cast.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    ExpectValueFits(a, x);
    const int64_t size = DimOf(x, a.axis("dim", x.rank));
    const std::span<const int64_t> index = a.integers("index");
    for (size_t k = 0; k < index.size(); ++k) {
      if (index[k] >= -size && index[k] < size) continue;
      Refuse("index: expected values of at least ", -size, " and below ", size, ", given ",
             index[k], " at position [", k, "]");
    }
  }

  // A box for each run of neighbouring indexes.
  static CopyProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = a.axis("dim", x.rank);
    std::vector<int64_t> index;
    for (const int64_t i : a.integers("index")) index.push_back(i < 0 ? i + DimOf(x, axis) : i);
    std::sort(index.begin(), index.end());
    CopyProblem problem(a.call());
    problem.value = ValueFor(a, x);
    for (size_t first = 0, last = 0; first < index.size(); first = ++last) {
      while (last + 1 < index.size() && index[last + 1] <= index[last] + 1) ++last;
      problem.Fill(Box(x, x).Narrowed(axis, index[last] - index[first] + 1, index[first]));
    }
    return problem;
  }
};

}  // namespace opsnn::ops::movement
