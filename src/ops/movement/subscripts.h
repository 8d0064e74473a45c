// Reading and writing x[i, :, j] as PyTorch does, and other ways to name several axes at once.
#pragma once

#include "engine/joint_indexing.h"
#include "ops/movement/borders.h"

namespace opsnn::ops::movement {

inline constexpr Param kSubscripts =
    Input(
        "indices",
        "for the leading axes: int32 or int64 places, a mask of bool or uint8 for as many axes as "
        "it has, or any tensor of shape [0] for a whole axis")
        .List()
        .Of(kReals);
inline constexpr Param kAccumulate =
    Bool("accumulate", "adds the values, in place of storing them");

// Masks leave one size open, which `dense` then gives.
JointIndices SubscriptsOf(const auto& a, const TensorView& dense, bool is_result) {
  const TensorView& x = a.tensor("x");
  const std::span<const TensorView> indices = a.tensors("indices");
  // A result shows by its own shape whether an index was empty.
  JointIndices joint = JointIndices::Listed(x, indices, is_result ? 0 : EmptyIndices(x, indices));
  joint.TakeLengthFrom(dense, is_result);
  return joint;
}

inline Shape CheckedResultShape(const JointIndices& joint) {
  const Shape shape = joint.ResultShape();
  DenseView(kInt64, shape);  // Refuses a size that overflows.
  return shape;
}

void ExpectSubscripts(const auto& a) {
  a.ExpectRank("x", 1);
  a.ExpectLength("indices", 1, a.tensor("x").rank);
}

ScatterRule RuleToAccumulate(const auto& a) {
  return {a.on("accumulate") ? Merging::kSum : Merging::kLast};
}

struct Index {
  static constexpr auto kParams = Params(kX, kSubscripts, kOut);
  static constexpr Definition kDefinition = {
      .name = "Index",
      .aten = "index.Tensor",
      .summary = "x[indices], for tensors of integers and masks.",
      .formula = "out[k..., :] = x[indices[0][k...], indices[1][k...], :]",
      .notes =
          "The indices broadcast, and their axes take the place of the indexed ones if those are "
          "neighbours, and otherwise come first. A negative index counts from the back, and one "
          "out of range is refused. Integers of shape [0] are an empty index if out is empty, or "
          "if "
          "they come last and every tensor has that shape. A mask stands for the places where it "
          "is "
          "true. Their number depends on data, so out must be given, with the true shape.",
      .dtypes = kReals};

  // A client passes an index that picks nothing just as it skips an axis.
  static bool PicksNothing(const auto& a) {
    const auto is_empty = [](const TensorView& index) {
      return index.rank == 1 && index.size == 0 && kIndexTypes.contains(index.dtype);
    };
    return a.tensor("out").size == 0 && std::ranges::any_of(a.tensors("indices"), is_empty);
  }

  static void Infer(auto& a) {
    ExpectSubscripts(a);
    const Shape shape = CheckedResultShape(SubscriptsOf(a, a.tensor("out"), true));
    a.Output("out", PicksNothing(a) ? Shape(a.tensor("out").shape()) : shape, a.tensor("x").dtype);
  }

  static JointGatherProblem Lower(const auto& a) {
    const TensorView& out = a.tensor("out");
    if (PicksNothing(a))
      return {JointIndices::Flat(a.tensor("x"), DenseView(kInt64, Shape{0})), out};
    return {SubscriptsOf(a, out, true), out};
  }
};

struct IndexPutImpl {
  static constexpr auto kParams =
      Params(InPlace("x", "the tensor to change"), kSubscripts,
             Input("values", "of the dtype of x, broadcast to the shape of x[indices]"),
             kAccumulate, Bool("unsafe", "ignored: the indices are always checked"));
  static constexpr Definition kDefinition = {
      .name = "IndexPutImpl",
      .aten = "index_put_",
      .summary = "x[indices] = values. With accumulate and an x of zeros, the gradient of Index.",
      .formula = "x'[indices] = values, or x'[indices] += values",
      .notes =
          "The indices are as for Index, and masks are counted in phase 2. Integers of shape [0] "
          "that broadcast with the other indices pick nothing, if their dtype is not that of x or "
          "they come last. Any other tensor of that shape stands for a whole axis. The last of "
          "equal indices wins, or their terms are "
          "added in row-major order. 16-bit sums are kept in fp32 and rounded once.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    const TensorView& values = a.tensor("values");
    ExpectSubscripts(a);
    ExpectBroadcastsTo("values", values, CheckedResultShape(SubscriptsOf(a, values, false)));
    a.ExpectDType("values", a.tensor("x").dtype);
  }

  static JointScatterProblem Lower(const auto& a) {
    return {SubscriptsOf(a, a.tensor("values"), false), a.tensor("values"), RuleToAccumulate(a)};
  }
};

inline constexpr Param kElementNumbers =
    Input("index",
          "numbers of elements of x, in row-major order; negative ones count from the back")
        .Of(kIndexTypes);

struct Take {
  static constexpr auto kParams = Params(kX, kElementNumbers, kOut);
  static constexpr Definition kDefinition = {.name = "Take",
                                             .aten = "take",
                                             .formula = "out[k...] = flatten(x)[index[k...]]",
                                             .dtypes = kReals};

  static void Infer(auto& a) { a.Output("out", a.tensor("index").shape(), a.tensor("x").dtype); }

  static JointGatherProblem Lower(const auto& a) {
    return {JointIndices::Flat(a.tensor("x"), a.tensor("index")), a.tensor("out")};
  }
};

struct InplacePut {
  static constexpr auto kParams =
      Params(InPlace("x", "the tensor to change"), kElementNumbers,
             Input("source", "of the dtype of x, with an element for each index"), kAccumulate);
  static constexpr Definition kDefinition = {
      .name = "InplacePut",
      .aten = "put_",
      .formula = "flatten(x')[flatten(index)] = flatten(source), or += flatten(source)",
      .notes =
          "The last of equal indices wins, or their terms are added in row-major order. 16-bit "
          "sums "
          "are kept in fp32 and rounded once.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectCount("source", a.tensor("index").size);
    a.ExpectDType("source", a.tensor("x").dtype);
  }

  static JointScatterProblem Lower(const auto& a) {
    return {JointIndices::Flat(a.tensor("x"), a.tensor("index")), a.tensor("source"),
            RuleToAccumulate(a)};
  }
};

struct IndexFill {
  static constexpr auto kParams =
      Params(kX.SafeIfSame(), kDim,
             Input("index", "places along dim; negative ones count from the back").Of(kIndexTypes),
             Number("value", "what to put there"), kOut);
  static constexpr Definition kDefinition = {
      .name = "IndexFill",
      .aten = "index_fill.int_Scalar",
      .formula = "out = x\nout[index[k]] = value along dim",
      .notes = "value must fit the dtype of x, and is converted as by Cast.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.axis("dim", x.rank);
    a.ExpectRank("index", 0, 1);
    ExpectValueFits(a, x);
    a.Output("out", x.shape(), x.dtype);
  }

  static JointScatterProblem Lower(const auto& a) { return LowerAt(a, a.tensor("index")); }

  static JointScatterProblem LowerAt(const auto& a, const TensorView& index) {
    const TensorView& x = a.tensor("x");
    return {JointIndices::Along(a.tensor("out"), a.axis("dim", x.rank), index),
            DenseView(x.dtype, {}),
            {.value = a.scalar("value")},
            &x};
  }
};

struct IndexFillTensor {
  using Twin = InplaceIndexFillTensor;
  static constexpr auto kParams =
      Params(kX.SafeIfSame(), kDim, Twin::kParams[2], Twin::kParams[3], kOut);
  static constexpr Definition kDefinition = {
      .name = "IndexFillTensor",
      .aten = "index_fill.int_Scalar",
      .summary = "Tensor.index_fill, with the indexes in an array.",
      .formula = IndexFill::kDefinition.formula,
      .notes = Twin::kDefinition.notes,
      .dtypes = kReals};

  static void Infer(auto& a) {
    Twin::Infer(a);
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static JointScatterProblem Lower(const auto& a) {
    const std::span<const int64_t> index = a.integers("index");
    return IndexFill::LowerAt(
        a, DenseView(kInt64, Shape{std::ssize(index)}, const_cast<int64_t*>(index.data())));
  }
};

inline constexpr Param kTuples =
    Input("indices", "in the last axis, a place for each of some leading axes of x")
        .Of(kIndexTypes);

struct GatherNd {
  static constexpr auto kParams = Params(
      kX, kTuples, Bool("negativeIndices", "lets a negative index count from the back"), kOut);
  static constexpr Definition kDefinition = {
      .name = "GatherNd",
      .summary = "Picks slices by tuples of indices.",
      .formula = "out[k..., :] = x[indices[k..., 0], indices[k..., 1], :]",
      .dtypes = kReals};

  static void Infer(auto& a) {
    a.Output("out", CheckedResultShape(Lower(a).joint), a.tensor("x").dtype);
  }

  static JointGatherProblem Lower(const auto& a) {
    JointGatherProblem problem{JointIndices::Tuples(a.tensor("x"), a.tensor("indices")),
                               a.tensor("out")};
    problem.joint.wraps = a.on("negativeIndices");
    return problem;
  }
};

struct TupleWrites {
  static constexpr Param kUpdates = Input("updates", "a slice for each tuple, of the dtype of x");
  static constexpr std::string_view kNotes =
      "A negative index counts from the back. The last of equal tuples wins.";

  static void ExpectUpdates(const auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectShape("updates", JointIndices::Tuples(x, a.tensor("indices")).ResultShape());
    a.ExpectDType("updates", x.dtype);
  }
};

struct ScatterNd : TupleWrites {
  static constexpr auto kParams = Params(kX.SafeIfSame(), kTuples, kUpdates, kOut);
  static constexpr Definition kDefinition = {
      .name = "ScatterNd",
      .summary = "Replaces the slices that tuples of indices pick.",
      .formula = "out = x\nout[indices[k..., 0], indices[k..., 1], :] = updates[k..., :]",
      .notes = kNotes,
      .dtypes = kReals};

  static void Infer(auto& a) {
    ExpectUpdates(a);
    a.Output("out", a.tensor("x").shape(), a.tensor("x").dtype);
  }

  static JointScatterProblem Lower(const auto& a) {
    const TensorView &x = a.tensor("x"), &out = a.tensor("out");
    // An output of shape [] passes for [1].
    return {JointIndices::Tuples(out.rank > 0 ? out : Unsqueezed(out, 0), a.tensor("indices")),
            a.tensor("updates"),
            {},
            &x};
  }
};

struct ScatterNdUpdate : TupleWrites {
  static constexpr auto kParams = Params(InPlace("x", "the tensor to change"), kTuples, kUpdates);
  static constexpr Definition kDefinition = {
      .name = "ScatterNdUpdate",
      .summary = "ScatterNd in place.",
      .formula = "x'[indices[k..., 0], indices[k..., 1], :] = updates[k..., :]",
      .notes = kNotes,
      .dtypes = kReals};

  static void Infer(auto& a) { ExpectUpdates(a); }

  static JointScatterProblem Lower(const auto& a) {
    return {JointIndices::Tuples(a.tensor("x"), a.tensor("indices")), a.tensor("updates")};
  }
};

}  // namespace opsnn::ops::movement
