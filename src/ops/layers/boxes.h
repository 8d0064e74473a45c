// The overlap of boxes, for object detection.
#pragma once

#include "ops/layers/common.h"

namespace opsnn::ops::layers {

struct Iou {
  static constexpr auto kParams =
      Params(Input("boxes", "[M, 4], each as x1, y1, x2, y2"), Input("truths", "[N, 4], likewise"),
             Choice("mode", "whether to divide by the union, or by the truth's area", "iou,iof")
                 .Default(0),
             Float("eps", "added to every width and height").In(kNonNegative).Default(0.01),
             Bool("aligned", "not supported: must be false"), Output("out", "[M, N]"));
  static constexpr Definition kDefinition = {
      .name = "Iou",
      .summary = "Intersection over union, of each box with each true one.",
      .formula =
          "area   = (x2 - x1 + eps) * (y2 - y1 + eps)\n"
          "shared = the area of the intersection, with no side below 0\n"
          "out    = shared / (iof ? area(truth) : area(box) + area(truth) - shared)",
      .notes = "The place of eps is inferred from the values that torch_npu's tests expect.",
      .dtypes = kLayerFloats};

  static void Infer(auto& a) {
    if (a.on("aligned")) Refuse("aligned: expected false, given true, which no client shows");
    const int64_t boxes = DimOf(a.tensor("boxes"), 0), truths = DimOf(a.tensor("truths"), 0);
    a.ExpectShape("boxes", {boxes, 4});
    a.ExpectShape("truths", {truths, 4});
    a.Output("out", {boxes, truths}, a.tensor("boxes").dtype);
  }

  static void Compose(const auto& a, Value boxes, Value truths, Value& out) {
    if (out.size == 0) return;
    const double eps = a.number("eps");
    // Each coordinate is then a dense column of the boxes, or a dense row of the truths.
    boxes = Unsqueezed(Converted(Transposed(boxes, 0, 1), kFloat32), 2);
    truths = Converted(Transposed(truths, 0, 1), kFloat32);
    const auto area = [&](const Value& of) {
      const Value sides = Sliced(of, 0, 2, 2) - Sliced(of, 0, 0, 2) + eps;
      return Selected(sides, 0, 0) * Selected(sides, 0, 1);
    };
    const auto side = [&](int axis) {
      const Value end =
          Eval<elementwise::Minimum>(Selected(boxes, 0, axis + 2), Selected(truths, 0, axis + 2));
      const Value start =
          Eval<elementwise::Maximum>(Selected(boxes, 0, axis), Selected(truths, 0, axis));
      return AtLeast(end - start + eps, 0);
    };
    const Value of_truths = area(truths), of_boxes = a.on("mode") ? Value() : area(boxes);
    const Value width = side(0), shared = width * side(1);
    out = shared / (a.on("mode") ? of_truths : of_boxes + of_truths - shared);
  }
};

}  // namespace opsnn::ops::layers
