// Operators that pad a tensor with its own elements.
#pragma once

#include "ops/movement/borders.h"

namespace opsnn::ops::movement {

// Along the last kAxes axes, with a mirror image or else with copies of the edge.
template <int kAxes, bool kReflects>
struct EdgePadding {
  static constexpr std::string_view kShapes[3] = {"of shape [C, W] or [N, C, W]",
                                                  "of shape [C, H, W] or [N, C, H, W]",
                                                  "of shape [C, D, H, W] or [N, C, D, H, W]"};
  static constexpr Param kImages = Input("x", kShapes[kAxes - 1]);
  static constexpr Param kPad = IntArray(
      "pad", kReflects
                 ? "pairs of (before, after), for the last axis first, each less than its size"
                 : "pairs of (before, after), for the last axis first");
  static constexpr auto kParams = Params(kImages, kPad, kOut);

  static constexpr Definition Named(std::string_view name, std::string_view aten) {
    return {.name = name,
            .aten = aten,
            .summary = kReflects ? "F.pad with mode reflect." : "F.pad with mode replicate.",
            .formula = kReflects ? "out[i] = x[W - 1 - |W - 1 - |i - before||] along each axis"
                                 : "out[i] = x[clamp(i - before, 0, W - 1)] along each axis",
            .notes = "A negative pad crops.",
            .dtypes = kReals};
  }

  static Shape PaddedShape(const auto& a) {
    const TensorView& x = a.tensor("x");
    const std::span<const int64_t> pad = a.integers("pad");
    a.ExpectRank("x", kAxes + 1, kAxes + 2);
    a.ExpectLength("pad", 2 * kAxes, 2 * kAxes);
    Shape shape = x.shape();
    for (int k = 0, axis = x.rank - 1; k < 2 * kAxes; k += 2, --axis) {
      const int64_t size = x.dims[axis];
      const int64_t most =
          kReflects || size == 0 ? std::min(size - 1, kMaxExtentBytes) : kMaxExtentBytes;
      if (std::min(pad[k], pad[k + 1]) < -kMaxExtentBytes || std::max(pad[k], pad[k + 1]) > most) {
        Refuse("pad: expected values of ", -kMaxExtentBytes, " to ", most, " for an axis of size ",
               size, ", given ", pad);
      }
      shape[axis] = PaddedSize(size, pad[k], pad[k + 1]);
      if (shape[axis] < (kAxes == 1 ? 1 : 0)) {
        Refuse("pad: expected to leave some of an axis of size ", size, ", given ", pad);
      }
    }
    return shape;
  }

  static void Infer(auto& a) { a.Output("out", PaddedShape(a), a.tensor("x").dtype); }

  static CopyProblem Lower(const auto& a) {
    const TensorView &x = a.tensor("x"), &out = a.tensor("out");
    CopyProblem problem(a.call(), kAxes == 1 ? 3 : 9 * kAxes);
    Cut(problem, Box(out, x), x, out, a.integers("pad"));
    return problem;
  }

  // Into the middle and the two borders, along each axis from the outermost in.
  static void Cut(CopyProblem& problem, const Box& box, const TensorView& x, const TensorView& out,
                  std::span<const int64_t> pad) {
    if (pad.empty() || box.empty()) return problem.Copy(box);
    const std::span<const int64_t> inner = pad.first(pad.size() - 2);
    const int axis = x.rank - static_cast<int>(pad.size() / 2);
    const int64_t before = pad[inner.size()], last = x.dims[axis] - 1, length = out.dims[axis];
    const int64_t start = std::clamp<int64_t>(before, 0, length);
    const int64_t end = std::clamp<int64_t>(before + last + 1, 0, length);
    const int64_t front = kReflects ? before : 0, step = kReflects ? -1 : 0;
    const int64_t back = kReflects ? 2 * last - (end - before) : last;
    Cut(problem, box.Narrowed(axis, end - start, start, start - before), x, out, inner);
    Cut(problem, box.Narrowed(axis, start, 0, front, step), x, out, inner);
    Cut(problem, box.Narrowed(axis, length - end, end, back, step), x, out, inner);
  }
};

struct ReflectionPad1d : EdgePadding<1, true> {
  static constexpr Definition kDefinition = Named("ReflectionPad1d", "reflection_pad1d");
};
struct ReflectionPad2d : EdgePadding<2, true> {
  static constexpr Definition kDefinition = Named("ReflectionPad2d", "reflection_pad2d");
};
struct ReflectionPad3d : EdgePadding<3, true> {
  static constexpr Definition kDefinition = Named("ReflectionPad3d", "reflection_pad3d");
};
struct ReplicationPad1d : EdgePadding<1, false> {
  static constexpr Definition kDefinition = Named("ReplicationPad1d", "replication_pad1d");
};
struct ReplicationPad2d : EdgePadding<2, false> {
  static constexpr Definition kDefinition = Named("ReplicationPad2d", "replication_pad2d");
};
struct ReplicationPad3d : EdgePadding<3, false> {
  static constexpr Definition kDefinition = Named("ReplicationPad3d", "replication_pad3d");
};

}  // namespace opsnn::ops::movement
