// Boxes of images, resampled to a fixed size, as the heads of detectors take them.
#pragma once

#include "engine/regions.h"
#include "ops/compose.h"

namespace opsnn::ops::regions {

inline constexpr DTypeSet kNarrowFloats = {kFloat32, kFloat16, kBfloat16};
inline constexpr Param kBoxes =
    Input("rois", "[K, 5]: the number of an image, and then left, top, right and bottom");
inline constexpr Param kScale =
    Float("spatialScale", "multiplies the coordinates").In(kFinite).Default(1);
inline constexpr Param kBinRows = Int("pooledHeight", "the rows of bins").Default(1);
inline constexpr Param kBinColumns = Int("pooledWidth", "the columns of bins").Default(1);
inline constexpr Param kSamples =
    Int("sampleNum", "the samples along each axis of a bin; if 0 or less, its length rounded up")
        .Default(2);
inline constexpr Param kEndMode =
    Int("roiEndMode",
        "0 and 3 are torchvision's aligned=False and True; 1 is 0, with boxes that "
        "include their last row and column")
        .Default(1);

// It has no entry point, and trusts its shapes.
template <bool kIsGradient>
struct Bins {
  static constexpr auto kParams =
      Params(Input("from", ""), kBoxes, kScale, kSamples, kEndMode, Output("to", ""));
  static constexpr Definition kDefinition = {.name = kIsGradient ? "BinsGradient" : "Bins",
                                             .prefix = "opsnn"};

  static void Infer(auto& /*a*/) {}
  static RegionsProblem Lower(const auto& a) {
    const TensorView &from = a.tensor("from"), &to = a.tensor("to");
    return {kIsGradient ? to : from,
            kIsGradient ? from : to,
            a.tensor("rois"),
            kIsGradient,
            a.number("spatialScale"),
            a.integer("roiEndMode") == 1 ? 1.0 : 0.0,
            a.integer("roiEndMode") == 3,
            std::max<int64_t>(a.integer("sampleNum"), 0)};
  }
};

void CheckBoxes(const auto& a) {
  constexpr int64_t kMostSamples = 1024;
  a.ExpectRank("rois", 2, 2);
  a.ExpectShape("rois", {a.tensor("rois").dims[0], 5});
  a.ExpectRange("pooledHeight", 1);
  a.ExpectRange("pooledWidth", 1);
  a.ExpectRange("sampleNum", INT64_MIN, kMostSamples);
  if (const int64_t mode = a.integer("roiEndMode"); mode != 0 && mode != 1 && mode != 3) {
    Refuse("roiEndMode: expected 0, 1 or 3, whose meanings a client shows, given ", mode);
  }
}

inline Value ChannelsLast(const Value& x) { return Transposed(Transposed(x, 1, 2), 2, 3); }

// It is a view of a vector, since the passes would lay a temporary out like its source.
inline Value DenseChannelsLast(const Value& like) {
  return Reshaping(Temporary(like, kFloat32, Shape{like.size}), ChannelsLast(like).shape());
}

template <bool kIsGradient>
void ComposeBins(const auto& a, const Value& from, const Value& boxes, const Value& to) {
  const Value source = CopyInto(DenseChannelsLast(from), ChannelsLast(from));
  const Value result = DenseChannelsLast(to);
  Eval<Bins<kIsGradient>>(source, boxes, a.number("spatialScale"), a.integer("sampleNum"),
                          a.integer("roiEndMode"), result);
  CopyInto(ChannelsLast(to), result);
}

struct ROIAlign {
  static constexpr auto kParams =
      Params(Input("x", "the images, [N, C, H, W]"), kBoxes, kScale, kBinRows, kBinColumns,
             kSamples, kEndMode, Output("out", "[K, C, pooledHeight, pooledWidth]"));
  static constexpr Definition kDefinition = {
      .name = "ROIAlign",
      .header = "aclnn_roi_align.h",
      .summary = "Resamples boxes of images to one size, as torchvision.ops.roi_align.",
      .formula =
          "out[k, c, i, j] = the mean of evenly spaced bilinear samples of bin i, j of box k",
      .notes =
          "A sample more than a pixel outside the image is 0. A box that is not finite, or names "
          "no image, is refused.",
      .dtypes = kNarrowFloats};

  static void Infer(auto& a) {
    const TensorView& x = a.tensor("x");
    a.ExpectRank("x", 4, 4);
    CheckBoxes(a);
    a.Output(
        "out",
        {a.tensor("rois").dims[0], x.dims[1], a.integer("pooledHeight"), a.integer("pooledWidth")},
        x.dtype);
  }

  static void Compose(const auto& a, Value x, Value boxes, Value& out) {
    ComposeBins<false>(a, x, boxes, out);
  }
};

struct ROIAlignBackward {
  static constexpr auto kParams =
      Params(Input("dy", "the gradient of out"), kBoxes, IntArray("shape", "that of x"),
             kBinColumns, kBinRows, kScale, kSamples, kEndMode, Output("dx", "the gradient of x"));
  static constexpr Definition kDefinition = {
      .name = "ROIAlignBackward",
      .header = "aclnn_roi_align_backward.h",
      .summary = "The gradient of ROIAlign.",
      .formula = "dx = the sum of dy times the weight that each pixel has in each bin",
      .notes =
          "pooledWidth and pooledHeight may come in either order, since torch_npu's ROIAlign "
          "module "
          "swaps them: the bins are those of dy. Boxes are added in their order.",
      .dtypes = kNarrowFloats};

  static void Infer(auto& a) {
    const TensorView& dy = a.tensor("dy");
    a.ExpectLength("shape", 4, 4);
    a.ExpectRange("shape", 0);
    CheckBoxes(a);
    int64_t rows = a.integer("pooledHeight"), columns = a.integer("pooledWidth");
    if (DimOf(dy, 2) == columns) std::swap(rows, columns);
    a.ExpectShape("dy", {a.tensor("rois").dims[0], a.integers("shape")[1], rows, columns});
    a.Output("dx", a.integers("shape"), dy.dtype);
  }

  static void Compose(const auto& a, Value dy, Value boxes, Value& dx) {
    ComposeBins<true>(a, dy, boxes, dx);
  }
};

}  // namespace opsnn::ops::regions
