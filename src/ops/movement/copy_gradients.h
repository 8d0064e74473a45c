// The gradients of copies that read some elements more than once.
#pragma once

#include "ops/compose.h"
#include "ops/movement/generated.h"
#include "ops/movement/paddings.h"
#include "ops/movement/subscripts.h"

namespace opsnn::ops::movement {

inline constexpr Param kCopyGradient = Input("dy", "the gradient of the result");
inline constexpr Param kSourceGradient = Output("dx", "the gradient of the source");

template <int kAxes, bool kReflects>
struct EdgePaddingGradient {
  using Forward = EdgePadding<kAxes, kReflects>;
  static constexpr auto kParams =
      Params(kCopyGradient, Input("x", "what was padded; only its shape counts").SafeIfSame(),
             Forward::kPad, kSourceGradient);

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {.name = name,
            .aten = aten,
            .formula = "dx[i] = sum of dy[j], over the j that are copies of x[i]",
            .notes = "16-bit sums are kept in fp32 and rounded once."};
  }

  static void Infer(auto& a) {
    a.ExpectShape("dy", Forward::PaddedShape(a));
    a.Output("dx", a.tensor("x").shape(), a.tensor("dy").dtype);
  }

  // In a copy that has zeros for what was cropped, each border is added to what it came from.
  static void Compose(const auto& a, const Value& dy, const Value& x, Value& dx) {
    if (x.size == 0) return;
    const std::span<const int64_t> pad = a.integers("pad");
    Shape cropped;
    for (const int64_t each : pad) cropped.push_back(ConstantPadNd::Cropped(each));
    Value sums = Eval<ConstantPadNd>(dy, cropped);
    for (int k = 2 * kAxes - 2; k >= 0; k -= 2) {
      const int axis = x.rank - 1 - k / 2;
      const int64_t before = pad[k] + cropped[k], after = pad[k + 1] + cropped[k + 1];
      const int64_t size = x.dims[axis];
      const Value body = Sliced(sums, axis, before, size);
      const auto fold = [&](int64_t start, int64_t length, int64_t onto) {
        if (length == 0) return;
        Value border = Sliced(sums, axis, start + length - 1, length, -1);
        if (!kReflects && length > 1) {
          border = SumOver(Sliced(sums, axis, start, length), Dims{1U << axis});
        }
        const Value edge = Sliced(body, axis, onto, border.dims[axis]);
        Eval<elementwise::Add>(edge, border, 1, edge);
      };
      fold(0, before, kReflects ? 1 : 0);
      fold(before + size, after, size - 1 - (kReflects ? after : 0));
      sums = body;
    }
    dx = sums;
  }
};

struct ReflectionPad1dBackward : EdgePaddingGradient<1, true> {
  static constexpr Definition kDefinition =
      Named("ReflectionPad1dBackward", "reflection_pad1d_backward");
};
struct ReflectionPad2dBackward : EdgePaddingGradient<2, true> {
  static constexpr Definition kDefinition =
      Named("ReflectionPad2dBackward", "reflection_pad2d_backward");
};
struct ReflectionPad3dBackward : EdgePaddingGradient<3, true> {
  static constexpr Definition kDefinition =
      Named("ReflectionPad3dBackward", "reflection_pad3d_backward");
};
struct ReplicationPad1dBackward : EdgePaddingGradient<1, false> {
  static constexpr Definition kDefinition =
      Named("ReplicationPad1dBackward", "replication_pad1d_backward");
};
struct ReplicationPad2dBackward : EdgePaddingGradient<2, false> {
  static constexpr Definition kDefinition =
      Named("ReplicationPad2dBackward", "replication_pad2d_backward");
};
struct ReplicationPad3dBackward : EdgePaddingGradient<3, false> {
  static constexpr Definition kDefinition =
      Named("ReplicationPad3dBackward", "replication_pad3d_backward");
};

struct UnfoldGrad {
  static constexpr auto kParams =
      Params(kCopyGradient, IntArray("inputSizes", "the shape of what was unfolded"), kDim,
             Int("size", "the length of a window"), Int("step", "the distance between windows"),
             kSourceGradient);
  static constexpr Definition kDefinition = {
      .name = "UnfoldGrad",
      .aten = "unfold_backward",
      .summary = "The gradient of Tensor.unfold.",
      .formula = "dx[i] = sum of dy[w, j] where w * step + j = i, along dim and the last axis",
      .notes = "16-bit sums are kept in fp32 and rounded once.",
      .dtypes = kNumbersAndBool};

  static void Infer(auto& a) {
    a.ExpectLength("inputSizes", 0, kMaxRank - 1);
    a.ExpectRange("inputSizes", 0);
    const TensorView x = DenseView(kInt64, a.integers("inputSizes"));
    const int axis = a.axis("dim", x.rank);
    a.ExpectRange("size", 0, std::min(DimOf(x, axis), kMaxExtentBytes));
    a.ExpectRange("step", 1);
    const int64_t starts = std::min(DimOf(x, axis) - a.integer("size"), INT64_MAX - 1);
    Shape shape = Resized(x, axis, starts / a.integer("step") + 1);
    shape.push_back(a.integer("size"));
    a.ExpectShape("dy", shape);
    a.Output("dx", x.shape(), a.tensor("dy").dtype);
  }

  static void Compose(const auto& a, const Value& dy, Value& dx) {
    const std::span<const int64_t> shape = a.integers("inputSizes");
    if (dy.size == 0 || dx.size == 1) {
      dy.size == 0 ? Fill(dx, 0) : CopyInto(dx, dy.With(Restrided(dy, {}, {})));
      return;
    }
    const int axis = a.axis("dim", dx.rank);
    const int64_t windows = dy.dims[axis], size = a.integer("size");
    const int64_t step = windows > 1 ? a.integer("step") : size;
    // `length` places of every window, from its place `first`.
    const auto part_of = [&](const Value& x, int64_t first, int64_t length) {
      Shape strides = std::span<const int64_t>(x.strides, x.rank);
      strides.push_back(StepOf(x, axis));
      strides[axis] = StepOf(x, axis) * step;
      return x.With(Restrided(x, Resized(dy, x.rank, length), strides, first * StepOf(x, axis)));
    };
    if (step >= size) {
      if (windows * size < shape[axis]) Fill(dx, 0);
      CopyInto(part_of(dx, 0, size), dy);
      return;
    }
    const DType wide = IsHalf(dy.dtype) ? kFloat32 : dy.dtype;
    const Value sums = Fill(dx.dtype == wide ? dx : Temporary(dy, wide, shape), 0);
    // Parts of one step's length do not overlap, and a few of them are added as they are.
    constexpr int64_t kMostParts = 4;
    if (CeilDiv(size, step) <= kMostParts) {
      for (int64_t first = 0; first < size; first += step) {
        const int64_t length = std::min(step, size - first);
        const Value part = part_of(sums, first, length);
        Eval<elementwise::Add>(part, Sliced(dy, sums.rank, first, length), 1, part);
      }
      dx = sums;
      return;
    }
    // Otherwise the windows go where the windows of a ramp say.
    const Value ramp = Eval<Arange>(0, shape[axis], 1, Temporary(dy, kInt64, Shape{shape[axis]}));
    std::vector<Value> indices(axis, Temporary(dy, wide, Shape{0}));
    indices.push_back(ramp.With(Restrided(ramp, {windows, size}, {step, 1})));
    Value terms = dy.dtype == wide ? dy : Converted(dy, wide);
    for (int k = dy.rank - 1; k > axis + 1; --k) terms = Transposed(terms, k, k - 1);
    dx = Eval<IndexPutImpl>(sums, indices, terms, true);
  }
};

}  // namespace opsnn::ops::movement
