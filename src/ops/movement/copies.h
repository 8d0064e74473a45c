// Operators that copy whole tensors, or views of them.
#pragma once

#include "graph/value.h"
#include "ops/movement/formulas.h"
#include "ops/movement/params.h"

namespace opsnn::ops::movement {

struct Cast {
  static constexpr auto kParams =
      Params(kX.SafeIfSame(), DataType("dtype", "the dtype of out"), kOut);
  static constexpr Definition kDefinition = {
      .name = "Cast",
      .aten = "_to_copy",
      .summary = "Tensor.to(dtype).",
      .formula = "out = x",
      .notes =
          "A floating-point result is rounded once, to nearest even. A float becomes an integer by "
          "cutting toward zero, saturating at 64 bits and then wrapping; NaN gives 0.",
      .dtypes = kReals,
      .trait = Trait::kCopy};

  static void Infer(auto& a) {
    a.Output("out", a.tensor("x").shape(), a.dtype("dtype"));
    a.ExpectDType("out", a.dtype("dtype"));
  }
  static CopyProblem Lower(const auto& a) { return {a.call(), a.tensor("out"), a.tensor("x")}; }
  static void Compose(const auto& /*a*/, Value x, Value& out) { out = x; }  // For other devices.
};

struct InplaceCopy : CopyFormula {
  static CopyProblem Lower(const auto& a) { return {a.call(), a.tensor("dst"), a.tensor("src")}; }
};

struct ForeachCopy : ForeachCopyFormula {
  static CopyProblem Lower(const auto& a) {
    const std::span<const TensorView> src = a.tensors("src"), dst = a.tensors("dst");
    CopyProblem problem(a.call(), src.size());
    for (size_t i = 0; i < src.size(); ++i) problem.Copy(dst[i], src[i]);
    return problem;
  }
};

inline DType PromotedDType(std::span<const TensorView> xs) {
  DType dtype = xs[0].dtype;
  for (const TensorView& x : xs) dtype = Promote(dtype, x.dtype);
  return dtype;
}

inline constexpr auto kJoining =
    Params(Input("xs", "the tensors to join").List(), kDim.LowerHalf().Default(0), kOut);

struct Cat {
  static constexpr auto kParams = kJoining;
  static constexpr Definition kDefinition = {
      .name = "Cat",
      .aten = "cat",
      .formula = "out = xs[0], xs[1], ... along dim",
      .notes =
          "As in PyTorch, a tensor of shape [0] is passed over whatever the others' rank. Each "
          "tensor is converted straight to the dtype of out.",
      .dtypes = kNumbersAndBool};

  static bool IsPassedOver(const TensorView& x) { return x.rank == 1 && x.size == 0; }

  static void Infer(auto& a) {
    a.ExpectLength("xs", 1, SIZE_MAX);
    const std::span<const TensorView> xs = a.tensors("xs");
    const auto first = std::find_if_not(xs.begin(), xs.end() - 1, IsPassedOver);
    const int axis = a.axis("dim", first->rank);
    int64_t length = 0;
    for (size_t i = 0; i < xs.size(); ++i) {
      if (xs[i].rank == 0) Refuse("xs[", i, "]: expected a rank of at least 1, given shape []");
      if (IsPassedOver(xs[i])) continue;
      a.ExpectShape("xs", Resized(*first, axis, DimOf(xs[i], axis)), i);
      length = SizeSum("xs", length, xs[i].dims[axis]);
    }
    a.Output("out", Resized(*first, axis, length), PromotedDType(xs));
  }

  static CopyProblem Lower(const auto& a) {
    const TensorView& out = a.tensor("out");
    const int axis = a.axis("dim", out.rank);
    CopyProblem problem(a.call(), a.tensors("xs").size());
    int64_t start = 0;
    for (const TensorView& x : a.tensors("xs")) {
      if (x.size == 0) continue;
      problem.Copy(Box(out, x).Narrowed(axis, x.dims[axis], start));
      start += x.dims[axis];
    }
    return problem;
  }
};

struct Stack {
  static constexpr auto kParams = kJoining;
  static constexpr Definition kDefinition = {
      .name = "Stack",
      .aten = "stack",
      .formula = "out = xs[0], xs[1], ... along a new axis dim",
      .notes = "Each tensor is converted straight to the dtype of out.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectLength("xs", 1, SIZE_MAX);
    a.ExpectRank("xs", 0, kMaxRank - 1);
    const std::span<const TensorView> xs = a.tensors("xs");
    Shape shape = xs[0].shape();
    for (size_t i = 1; i < xs.size(); ++i) a.ExpectShape("xs", shape, i);
    shape.insert(a.axis("dim", shape.rank() + 1), std::ssize(xs));
    a.Output("out", shape, PromotedDType(xs));
  }

  static CopyProblem Lower(const auto& a) {
    const std::span<const TensorView> xs = a.tensors("xs");
    const int axis = a.axis("dim", xs[0].rank + 1);
    CopyProblem problem(a.call(), xs.size());
    for (int64_t i = 0; i < std::ssize(xs); ++i) {
      const TensorView layer = Unsqueezed(xs[i], std::min(axis, xs[i].rank));
      problem.Copy(Box(a.tensor("out"), xs[i], layer).Narrowed(axis, 1, i));
    }
    return problem;
  }
};

struct Permute {
  static constexpr auto kParams =
      Params(kX, IntArray("dims", "for each axis of out, the axis of x"), kOut);
  static constexpr Definition kDefinition = {.name = "Permute",
                                             .aten = "permute_copy",
                                             .summary = "A copy of Tensor.permute.",
                                             .formula = "axis k of out = axis dims[k] of x",
                                             .dtypes = kReals};

  static TensorView Permuted(const auto& a) {
    const TensorView& x = a.tensor("x");
    Shape shape, strides;
    for (const int64_t dim : a.integers("dims")) {
      shape.push_back(x.dims[dim < 0 ? dim + x.rank : dim]);
      strides.push_back(x.strides[dim < 0 ? dim + x.rank : dim]);
    }
    return Restrided(x, shape, strides);
  }

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectLength("dims", x.rank, x.rank);
    a.axes("dims", x.rank);
    a.Output("out", Permuted(a).shape(), x.dtype);
  }
  static CopyProblem Lower(const auto& a) {
    return {a.call(), Box(a.tensor("out"), a.tensor("x"), Permuted(a))};
  }
};

struct Slice {
  static constexpr auto kParams =
      Params(kX, kDim, Int("start", "the first index"), Int("end", "the index to stop before"),
             Int("step", "the distance between indexes, at least 1").Default(1), kOut);
  static constexpr Definition kDefinition = {
      .name = "Slice",
      .aten = "slice_copy.Tensor",
      .summary = "A copy of a slice along one axis.",
      .formula = "out = x[start:end:step] along dim",
      .notes = "As in Python, negative ends count from the back, and both are clamped to the axis.",
      .dtypes = kReals};

  static TensorView Taken(const auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = a.axis("dim", x.rank);
    const auto place = [size = x.dims[axis]](int64_t given) {
      return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
    };
    const int64_t start = place(a.integer("start")), end = place(a.integer("end"));
    const int64_t step = a.integer("step");
    return Sliced(x, axis, start, end > start ? (end - start - 1) / step + 1 : 0, step);
  }

  static void Infer(auto& a) {
    a.ExpectRank("x", 1);
    a.ExpectRange("step", 1);
    a.Output("out", Taken(a).shape(), a.tensor("x").dtype);
  }
  static CopyProblem Lower(const auto& a) {
    return {a.call(), Box(a.tensor("out"), a.tensor("x"), Taken(a))};
  }
};

struct Repeat {
  static constexpr auto kParams =
      Params(kX, IntArray("repeats", "the number of copies along each axis of out"), kOut);
  static constexpr Definition kDefinition = {
      .name = "Repeat",
      .aten = "repeat",
      .formula = "out[i, j, ...] = x[i mod x.shape[0], j mod x.shape[1], ...]",
      .notes = "If repeats is longer than the rank of x, x gains leading axes of size 1.",
      .dtypes = kReals};

  static int64_t LengthAlong(const auto& a, int axis) {
    const TensorView& x = a.tensor("x");
    const int64_t own = axis + x.rank - std::ssize(a.integers("repeats"));
    return own < 0 ? 1 : x.dims[own];
  }

  static void Infer(auto& a) {
    a.ExpectLength("repeats", a.tensor("x").rank, kMaxRank);
    a.ExpectRange("repeats", 0);
    Shape shape = a.integers("repeats");
    for (int axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] = SizeProduct("repeats", LengthAlong(a, axis), shape[axis]);
    }
    a.Output("out", shape, a.tensor("x").dtype);
  }

  static CopyProblem Lower(const auto& a) {
    Box box(a.tensor("out"), a.tensor("x"));
    int axis = 0;
    for (const int64_t times : a.integers("repeats")) {
      box.Tile(axis, LengthAlong(a, axis), times);
      ++axis;
    }
    return {a.call(), box};
  }
};

struct RepeatInterleaveIntWithDim {
  static constexpr auto kParams =
      Params(kX, Int("repeats", "the number of copies of each index"), kDim,
             Int("outputSize", "the length of out along dim"), kOut);
  static constexpr Definition kDefinition = {.name = "RepeatInterleaveIntWithDim",
                                             .aten = "repeat_interleave.self_int",
                                             .header = "aclnn_repeat_interleave.h",
                                             .summary = "torch.repeat_interleave with one count.",
                                             .formula = "out[i] = x[i / repeats] along dim",
                                             .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("x", 1);
    a.ExpectRange("repeats", 0);
    const int axis = a.axis("dim", x.rank);
    const int64_t length = SizeProduct("repeats", x.dims[axis], a.integer("repeats"));
    a.ExpectRange("outputSize", length, length);
    a.Output("out", Resized(x, axis, length), x.dtype);
  }

  static CopyProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = a.axis("dim", x.rank);
    Box box(a.tensor("out"), x);
    box.Interleave(axis, x.dims[axis], a.integer("repeats"));
    return {a.call(), box};
  }
};

struct Roll {
  static constexpr auto kParams =
      Params(kX, IntArray("shifts", "how far to move along each axis"),
             IntArray("dims", "the axes, or none to roll the flattened tensor"), kOut);
  static constexpr Definition kDefinition = {
      .name = "Roll",
      .aten = "roll",
      .formula = "out[(i + shift) mod n] = x[i] along each of dims",
      .notes = "As in PyTorch, the shifts of a repeated axis add up.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    const size_t count = std::max<size_t>(a.integers("dims").size(), 1);
    a.ExpectLength("shifts", count, count);
    for (const int64_t dim : a.integers("dims")) by_number::Axis(kParams[2], dim, x.rank);
    a.Output("out", x.shape(), x.dtype);
  }

  static CopyProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    const std::span<const int64_t> dims = a.integers("dims"), given = a.integers("shifts");
    CopyProblem problem(a.call(), 2);
    if (x.size == 0) return problem;
    const auto wrapped = [](int64_t shift, int64_t size) { return (shift % size + size) % size; };
    int64_t shifts[kMaxRank] = {};
    for (size_t k = 0; k < dims.size(); ++k) {
      const int axis = by_number::Axis(kParams[2], dims[k], x.rank);
      shifts[axis] = (shifts[axis] + wrapped(given[k], DimOf(x, axis))) % DimOf(x, axis);
    }
    // A flat roll adds its shift to each element's number, digit by digit and with carries.
    int64_t flat = dims.empty() ? wrapped(given[0], x.size) : 0;
    for (int axis = x.rank - 1; flat > 0; flat /= x.dims[axis--])
      shifts[axis] = flat % x.dims[axis];
    Cut(problem, Box(a.tensor("out"), x), x, shifts, x.rank - 1, dims.empty(), false);
    return problem;
  }

  // Into what stays before the end of each axis, and what wraps around.
  static void Cut(CopyProblem& problem, const Box& box, const TensorView& x, const int64_t* shifts,
                  int axis, bool carries, bool carried) {
    if (axis < 0 || box.empty()) return problem.Copy(box);
    const int64_t shift = shifts[axis] + (carried ? 1 : 0), rest = x.dims[axis] - shift;
    Cut(problem, box.Narrowed(axis, rest, shift, 0), x, shifts, axis - 1, carries, false);
    Cut(problem, box.Narrowed(axis, shift, 0, rest), x, shifts, axis - 1, carries, carries);
  }
};

}  // namespace opsnn::ops::movement
