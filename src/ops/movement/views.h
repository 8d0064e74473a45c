// Operators that copy out views with any steps, or cut a tensor into parts.
#pragma once

#include "ops/movement/params.h"

namespace opsnn::ops::movement {

// x[start:end:step] along an axis, as in Python. The step is not 0.
inline TensorView SlicedAsInPython(const TensorView& x, int axis, int64_t start, int64_t end,
                                   int64_t step) {
  const int64_t size = x.dims[axis], least = step < 0 ? -1 : 0;
  const auto place = [=](int64_t given) {
    return std::clamp(given < 0 ? given + size : given, least, size + least);
  };
  const int64_t first = place(start), span = place(end) - first;
  const bool is_empty = span == 0 || (span < 0) != (step < 0);
  return Sliced(x, axis, first, is_empty ? 0 : (span - (step < 0 ? -1 : 1)) / step + 1, step);
}

// For an operator whose Seen(a) is a view of x.
template <class Op>
struct ViewCopy {
  static void Infer(auto& a) { a.Output("out", Op::Seen(a).shape(), a.tensor("x").dtype); }
  static CopyProblem Lower(const auto& a) {
    return {a.call(), Box(a.tensor("out"), a.tensor("x"), Op::Seen(a))};
  }
};

struct Expand : ViewCopy<Expand> {
  static constexpr auto kParams =
      Params(kX, IntArray("size", "the shape of out, where -1 keeps a size of x"), kOut);
  static constexpr Definition kDefinition = {.name = "Expand",
                                             .aten = "expand_copy",
                                             .summary = "A copy of Tensor.expand.",
                                             .formula = "out = x, broadcast",
                                             .dtypes = kReals};

  static TensorView Seen(const auto& a) {
    const TensorView& x = a.tensor("x");
    const std::span<const int64_t> given = a.integers("size");
    bool fits = std::ssize(given) >= x.rank && given.size() <= kMaxRank;
    Shape shape;
    for (int own = x.rank - static_cast<int>(given.size()); fits && own < x.rank; ++own) {
      const int64_t size =
          given[shape.rank()] == -1 && own >= 0 ? x.dims[own] : given[shape.rank()];
      fits = size >= 0 && (own < 0 || x.dims[own] == 1 || x.dims[own] == size);
      shape.push_back(size);
    }
    if (!fits) Refuse("size: expected one that ", x.shape(), " broadcasts to, given ", given);
    return Expanded(x, shape);
  }
};

struct Flip : ViewCopy<Flip> {
  static constexpr auto kParams = Params(kX, IntArray("dims", "the axes to reverse"), kOut);
  static constexpr Definition kDefinition = {.name = "Flip",
                                             .aten = "flip",
                                             .formula = "out[i] = x[n - 1 - i] along each of dims",
                                             .dtypes = kReals};

  static TensorView Seen(const auto& a) {
    TensorView x = a.tensor("x");
    const uint32_t axes = a.axes("dims", x.rank);
    for (int axis = 0; axis < x.rank; ++axis) {
      if ((axes >> axis & 1U) != 0) x = Sliced(x, axis, x.dims[axis] - 1, x.dims[axis], -1);
    }
    return x;
  }
};

void ExpectStepsToSlice(const auto& a) {
  const std::span<const int64_t> starts = a.integers("starts"), steps = a.integers("steps");
  a.ExpectLength("ends", starts.size(), starts.size());
  a.ExpectLength("steps", starts.size(), starts.size());
  if (std::ranges::count(steps, 0) > 0) Refuse("steps: expected none of 0, given ", steps);
}

inline constexpr Param kSliceStarts = IntArray("starts", "the first indexes");
inline constexpr Param kSliceEnds = IntArray("ends", "the indexes to stop before");
inline constexpr Param kSliceSteps = IntArray("steps", "the distances between indexes, not 0");

struct SliceV2 : ViewCopy<SliceV2> {
  static constexpr auto kParams = Params(kX, kSliceStarts, kSliceEnds,
                                         IntArray("axes", "the axes to slice"), kSliceSteps, kOut);
  static constexpr Definition kDefinition = {
      .name = "SliceV2",
      .summary = "A copy of a slice along several axes.",
      .formula = "out = x[starts[k]:ends[k]:steps[k]] along each axes[k]",
      .notes =
          "As in Python, negative ends count from the back, both are clamped to the axis, and a "
          "negative step goes backward.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    a.ExpectRank("x", 1);
    ExpectStepsToSlice(a);
    a.ExpectLength("axes", a.integers("starts").size(), a.integers("starts").size());
    a.axes("axes", a.tensor("x").rank);
    ViewCopy::Infer(a);
  }

  static TensorView Seen(const auto& a) {
    TensorView x = a.tensor("x");
    for (size_t k = 0; const int64_t axis : a.integers("axes")) {
      x = SlicedAsInPython(x, static_cast<int>(axis < 0 ? axis + x.rank : axis),
                           a.integers("starts")[k], a.integers("ends")[k], a.integers("steps")[k]);
      ++k;
    }
    return x;
  }
};

struct StridedSlice : ViewCopy<StridedSlice> {
  static constexpr auto kParams = Params(
      kX, kSliceStarts, kSliceEnds, kSliceSteps,
      Int("beginMask", "bit k leaves out starts[k]").Default(0),
      Int("endMask", "bit k leaves out ends[k]").Default(0),
      Int("ellipsisMask", "bit k makes entry k an ellipsis").Default(0),
      Int("newAxisMask", "bit k makes entry k a new axis").Default(0),
      Int("shrinkAxisMask", "bit k makes entry k the plain index starts[k]").Default(0), kOut);
  static constexpr Definition kDefinition = {
      .name = "StridedSlice",
      .summary = "A copy of what NumPy's basic indexing gives.",
      .formula = "out = x[starts[0]:ends[0]:steps[0], starts[1]:ends[1]:steps[1], ...]",
      .notes =
          "An ellipsis outranks a new axis, and that a plain index. Bits beyond the last entry are "
          "ignored.",
      .dtypes = kReals};

  static void Infer(auto& a) {
    a.ExpectLength("starts", 0, 2 * kMaxRank + 1);
    ExpectStepsToSlice(a);
    ViewCopy::Infer(a);
  }

  static TensorView Seen(const auto& a) {
    TensorView x = a.tensor("x");
    const int count = static_cast<int>(a.integers("starts").size());
    const auto bits = [count](int64_t mask) {
      return static_cast<uint32_t>(mask) & ((1U << count) - 1);
    };
    const uint32_t ellipses = bits(a.integer("ellipsisMask"));
    const uint32_t added = bits(a.integer("newAxisMask")) & ~ellipses;
    const int spare = x.rank - (count - std::popcount(ellipses | added));
    if (std::popcount(ellipses) > 1)
      Refuse("ellipsisMask: expected at most one bit, given ", ellipses);
    if (spare < 0) {
      Refuse("starts: expected entries for at most ", x.rank, " axes, given ",
             a.integers("starts"));
    }

    Shape shape, strides;
    int axis = 0;
    const auto keep = [&](int axes) {
      for (; axes > 0; --axes, ++axis) {
        shape.push_back(x.dims[axis]);
        strides.push_back(x.strides[axis]);
      }
    };
    for (int k = 0; k < count; ++k) {
      const auto has = [k](int64_t mask) { return (mask >> k & 1) != 0; };
      const int64_t start = a.integers("starts")[k], step = a.integers("steps")[k];
      if (has(ellipses)) {
        keep(spare);
      } else if (has(added)) {
        shape.push_back(1);
        strides.push_back(0);
      } else if (has(a.integer("shrinkAxisMask"))) {
        const int64_t size = x.dims[axis];
        if (start < -size || start >= size) {
          Refuse("starts: expected a plain index of at least ", -size, " and below ", size,
                 ", given ", start, " at position [", k, "]");
        }
        x = Sliced(x, axis++, start < 0 ? start + size : start, 1);
      } else {
        const int64_t back = step < 0 ? INT64_MAX : INT64_MIN,
                      far = step < 0 ? INT64_MIN : INT64_MAX;
        x = SlicedAsInPython(x, axis, has(a.integer("beginMask")) ? back : start,
                             has(a.integer("endMask")) ? far : a.integers("ends")[k], step);
        keep(1);
      }
    }
    keep(x.rank - axis);
    return Restrided(x, shape, strides);
  }
};

inline constexpr Param kSplitParts = Output("out", "the parts").List();

// For an operator whose LengthOf(a, k) is that of part k.
template <class Op>
struct Splitting {
  static void InferParts(auto& a, int64_t count) {
    const TensorView& x = a.tensor("x");
    a.ExpectLength("out", count, count);
    for (int64_t k = 0; k < count; ++k) {
      a.Output("out", Resized(x, a.axis("dim", x.rank), Op::LengthOf(a, k)), x.dtype, k);
    }
  }

  static CopyProblem Lower(const auto& a) {
    const TensorView& x = a.tensor("x");
    const int axis = a.axis("dim", x.rank);
    CopyProblem problem(a.call(), a.tensors("out").size());
    int64_t start = 0;
    for (const TensorView& part : a.tensors("out")) {
      problem.Copy(Box(part, x, Sliced(x, axis, start, DimOf(part, axis))));
      start += DimOf(part, axis);
    }
    return problem;
  }
};

struct SplitTensor : Splitting<SplitTensor> {
  static constexpr auto kParams = Params(
      kX, Int("splitSize", "the length of each part but the last"), kDim.Default(0), kSplitParts);
  static constexpr Definition kDefinition = {
      .name = "SplitTensor",
      .aten = "split_copy.Tensor",
      .summary = "Copies of torch.split's parts of one length.",
      .formula = "out[k] = x[k * splitSize:(k + 1) * splitSize] along dim",
      .notes = "An empty axis gives one empty part.",
      .dtypes = kReals};

  static int64_t LengthOf(const auto& a, int64_t k) {
    const TensorView& x = a.tensor("x");
    const int64_t length = a.integer("splitSize");
    return std::min(length, x.dims[a.axis("dim", x.rank)] - k * length);
  }

  static void Infer(auto& a) {
    a.ExpectRank("x", 1);
    const int64_t size = a.tensor("x").dims[a.axis("dim", a.tensor("x").rank)];
    a.ExpectRange("splitSize", size > 0 ? 1 : 0);
    InferParts(a, size > 0 ? CeilDiv(size, a.integer("splitSize")) : 1);
  }
};

struct SplitWithSize : Splitting<SplitWithSize> {
  static constexpr auto kParams =
      Params(kX, IntArray("splitSizes", "the length of each part"), kDim.Default(0), kSplitParts);
  static constexpr Definition kDefinition = {.name = "SplitWithSize",
                                             .aten = "split_with_sizes_copy",
                                             .summary = "Copies of torch.split's parts.",
                                             .formula = "out[0], out[1], ... = x along dim",
                                             .dtypes = kReals};

  static int64_t LengthOf(const auto& a, int64_t k) { return a.integers("splitSizes")[k]; }

  static void Infer(auto& a) {
    const std::span<const int64_t> lengths = a.integers("splitSizes");
    a.ExpectRank("x", 1);
    const int64_t size = a.tensor("x").dims[a.axis("dim", a.tensor("x").rank)];
    a.ExpectRange("splitSizes", 0);
    int64_t total = 0;
    for (const int64_t length : lengths) total = SizeSum("splitSizes", total, length);
    if (total != size) Refuse("splitSizes: expected a sum of ", size, ", given ", lengths);
    InferParts(a, std::ssize(lengths));
  }
};

}  // namespace opsnn::ops::movement
