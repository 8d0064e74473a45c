// Operators that fill a tensor, or some views of it, with a few numbers or with other tensors.
#pragma once

#include "ops/compose.h"

namespace opsnn::ops::movement {

struct InplaceOne {
  static constexpr auto kParams = Params(Overwritten("x", "the tensor to fill"));
  static constexpr Definition kDefinition = {.name = "InplaceOne",
                                             .aten = "fill_.Scalar(value=1)",
                                             .formula = "x' = 1",
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& /*a*/) {}
  static void Compose(const auto& /*a*/, Value& x) { Fill(x, 1); }
};

struct InplaceFillTensor {
  static constexpr auto kParams =
      Params(Overwritten("x", "the tensor to fill"),
             Input("value", "one element, which is converted as by Cast"));
  static constexpr Definition kDefinition = {.name = "InplaceFillTensor",
                                             .aten = "fill_.Tensor",
                                             .formula = "x' = value",
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& a) { a.ExpectCount("value", 1); }

  static void Compose(const auto& /*a*/, Value& x, const Value& value) {
    const Value only = value.With(Restrided(value, {}, {}));
    CopyInto(x, only.dtype == x.dtype ? only : Converted(only, x.dtype));
  }
};

// The elements whose indexes are all equal, from some row on.
inline Value MainDiagonal(const Value& x, int64_t first_row = 0) {
  int64_t length = x.dims[0] - first_row, stride = 0;
  for (int axis = 0; axis < x.rank; ++axis) {
    length = std::min(length, x.dims[axis]);
    stride += StepOf(x, axis);
  }
  return x.With(Restrided(x, {length}, {stride}, length > 0 ? first_row * StepOf(x, 0) : 0));
}

struct Eye {
  static constexpr auto kParams =
      Params(Int("n", "the number of rows"), Int("m", "the number of columns"), kOut);
  static constexpr Definition kDefinition = {.name = "Eye",
                                             .aten = "eye.m",
                                             .summary = "torch.eye, in the dtype of out.",
                                             .formula = "out[i, j] = 1 if i = j, else 0",
                                             .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRange("n", 0);
    a.ExpectRange("m", 0);
    a.Output("out", {a.integer("n"), a.integer("m")}, kFloat32);
  }

  static void Compose(const auto& /*a*/, Value& out) { Fill(MainDiagonal(Fill(out, 0)), 1); }
};

struct InplaceFillDiagonal {
  static constexpr auto kParams =
      Params(InPlace("x", "a matrix, or a tensor whose axes all have one size"),
             Number("value", "what to put there"),
             Bool("wrap", "in a tall matrix, starts again after each gap of one row"));
  static constexpr Definition kDefinition = {
      .name = "InplaceFillDiagonal",
      .aten = "fill_diagonal_",
      .formula = "x'[i, i, ...] = value",
      .notes = "value must fit the dtype of x. For integers, a fraction is cut off.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("x", 2);
    ExpectValueFits(a, x);
    if (x.rank > 2 && std::ranges::count(x.shape(), x.dims[0]) < x.rank) {
      Refuse("x: expected a matrix, or axes of one size, given shape ", x.shape());
    }
  }

  static void Compose(const auto& a, Value& x) {
    if (x.size == 0) return;
    const int64_t period = x.dims[1] + 1, rounds = a.on("wrap") ? x.dims[0] / period : 0;
    if (rounds > 0) {
      const Shape strides = {rounds > 1 ? period * StepOf(x, 0) : 0, StepOf(x, 0) + StepOf(x, 1)};
      Fill(x.With(Restrided(x, {rounds, x.dims[1]}, strides)), a.scalar("value"));
    }
    Fill(MainDiagonal(x, rounds * period), a.scalar("value"));
  }
};

struct RepeatInterleaveInt {
  static constexpr auto kParams = Params(kX, Int("repeats", "the number of copies of each element"),
                                         Int("outputSize", "the length of out"), kOut);
  static constexpr Definition kDefinition = {
      .name = "RepeatInterleaveInt",
      .aten = "repeat_interleave.self_int",
      .header = "aclnn_repeat_interleave.h",
      .summary = "torch.repeat_interleave with one count and no axis.",
      .formula = "out[i] = flatten(x)[i / repeats]",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectRange("repeats", 0);
    const int64_t length = SizeProduct("repeats", a.tensor("x").size, a.integer("repeats"));
    a.ExpectRange("outputSize", length, length);
    a.Output("out", {length}, a.tensor("x").dtype);
  }

  static void Compose(const auto& a, const Value& x, Value& out) {
    if (out.size == 0) return;
    Eval<RepeatInterleaveIntWithDim>(Reshaping(x, {x.size}), a.integer("repeats"), 0, out.size,
                                     out);
  }
};

struct ChunkCat {
  static constexpr auto kParams =
      Params(Input("xs", "tensors of one dtype, which agree before dim").List(), kDim,
             Int("numChunks", "the number of chunks to cut each into"), kOut);
  static constexpr Definition kDefinition = {
      .name = "ChunkCat",
      .aten = "_chunk_cat",
      .summary = "Lays out gradients for a reduce-scatter, as torch._chunk_cat.",
      .formula = "out[c, :] = flatten(chunk c of xs[0]), flatten(chunk c of xs[1]), ..., for dim 0",
      .notes =
          "Each tensor is first padded with zeros along dim to a multiple of numChunks. A negative "
          "dim counts from the rank of the first.",
      .dtypes = kNumbersAndBool};

  // The number of elements that a tensor gives each chunk.
  static int64_t ShareOf(const TensorView& x, int axis, int64_t chunks) {
    const int64_t inner = DenseView(kUint8, x.shape().subspan(axis + 1)).size;
    return SizeProduct("xs", CeilDiv(x.dims[axis], chunks), inner);
  }

  static void Infer(auto& a) {
    a.ExpectLength("xs", 1, SIZE_MAX);
    a.ExpectRange("numChunks", 1);
    const std::span<const TensorView> xs = a.tensors("xs");
    const int axis = a.axis("dim", xs[0].rank);
    int64_t width = 0;
    for (size_t i = 0; i < xs.size(); ++i) {
      if (xs[i].rank <= axis || xs[i].rank == kMaxRank) {
        Refuse("xs[", i, "]: expected rank ", axis + 1, " to ", kMaxRank - 1, ", given shape ",
               xs[i].shape());
      }
      Shape shape = xs[i].shape();
      for (int k = 0; k < axis; ++k) shape[k] = xs[0].dims[k];
      a.ExpectShape("xs", shape, i);
      a.ExpectDType("xs", xs[0].dtype, i);
      width = SizeSum("xs", width, ShareOf(xs[i], axis, a.integer("numChunks")));
    }
    Shape shape = xs[0].shape().first(axis);
    shape.push_back(a.integer("numChunks"));
    shape.push_back(width);
    a.Output("out", shape, xs[0].dtype);
  }

  static void Compose(const auto& a, const Value& first, Value& out) {
    const int axis = a.axis("dim", first.rank);
    const int64_t chunks = a.integer("numChunks");
    int64_t column = 0;
    for (const Value& x : Members(first, a.tensors("xs"))) {
      if (x.size == 0) continue;
      const int64_t share = ShareOf(x, axis, chunks), length = CeilDiv(x.dims[axis], chunks);
      const int64_t whole = x.dims[axis] / length, rest = x.dims[axis] % length;
      const auto cut = [&](const Value& from, int64_t count) {
        Shape shape = Resized(x, axis, length);
        shape.insert(axis, count);
        return Reshaping(from, shape);  // Only splits an axis, and so is a view.
      };
      const Value to = cut(Sliced(out, axis + 1, column, share), chunks);
      if (whole < chunks) Fill(Sliced(to, axis, whole, chunks - whole), 0);
      CopyInto(Sliced(to, axis, 0, whole), cut(Sliced(x, axis, 0, whole * length), whole));
      if (rest > 0) {
        CopyInto(Sliced(Selected(to, axis, whole), axis, 0, rest),
                 Sliced(x, axis, whole * length, rest));
      }
      column += share;
    }
  }
};

}  // namespace opsnn::ops::movement
