#include "tiling/convolution.h"

#include <bit>

namespace opsnn {
namespace {

struct BlockLimits {
  int64_t taps, pixels, staged_elements;
};

// With panels of 64 floats, a block of filters, a tile of outputs and the inputs that they read
// fit an L2 cache of 1 MB together. The implicit GEMM reads its inputs strip by strip, so they need
// not fit, and it gains from longer runs of channels where those are neighbours.
BlockLimits LimitsFor(const ConvolutionShape& shape, ConvolutionMethod method) {
  if (method != ConvolutionMethod::kImplicitGemm) return {576, 512, 128 << 10};
  return {shape.channels_last ? 1152 : 576, 1024, 256 << 10};
}

// Filters are packed again for each tile, which costs little from this many pixels up.
constexpr int64_t kFewPixels = 192;
// Tiles are made smaller, or sums sliced, to give threads about this many units.
constexpr int64_t kEnoughTiles = 8;
constexpr int64_t kEnoughSlices = 64;
constexpr int64_t kTilesPerSlice = 2;

class Planner {
 public:
  Planner(const ConvolutionShape& shape, ConvolutionMethod method, LaneCounts lanes)
      : shape_(shape),
        limits_(LimitsFor(shape, method)),
        direct_(method == ConvolutionMethod::kDirect),
        folds_(method == ConvolutionMethod::kIm2col && shape.transposed()),
        vector_(lanes.vector),
        plan_{method} {
    const int axis = direct_ ? 2 : 3;
    plan_.panels = {{1, 1, shape.groups, shape.channels}, {1, 1, 1, 1}};
    plan_.panels.steps[axis] = std::clamp<int64_t>(plan_.panels.sizes[axis], 1, lanes.panel);
    pitch_ = RoundUp(plan_.panels.steps[axis], lanes.vector);
  }

  ConvolutionPlan Plan() {
    BlockTaps();
    folds_ ? TileInSquares() : TileInRows();
    plan_.input_elements = InputElements();
    plan_.column_elements = ColumnElements();
    plan_.output_elements = VolumeOf(plan_.pixels.steps) * pitch_;
    plan_.filter_elements = folds_ ? plan_.taps.steps[0] * FoldedWidth() + vector_
                                   : VolumeOf(plan_.taps.steps) * pitch_;
    if (shape_.finds_filters) {
      const int64_t blocks = plan_.panels.count() * plan_.taps.count();
      const int64_t most = std::min(kEnoughSlices / std::max<int64_t>(blocks, 1),
                                    plan_.pixels.count() / kTilesPerSlice);
      plan_.slices = std::bit_floor<uint64_t>(std::max<int64_t>(most, 1));
      plan_.units = blocks * plan_.slices;
    } else {
      plan_.units = plan_.panels.count() * plan_.pixels.count();
    }
    return plan_;
  }

 private:
  // In double, because a huge stride or dilation may have to be ruled out.
  double InputPixels() const {
    double pixels = plan_.pixels.steps[0];
    for (int axis = 1; axis < 4; ++axis) {
      pixels *=
          std::min(shape_.windows[axis - 1].Reach(plan_.pixels.steps[axis], plan_.taps.steps[axis]),
                   shape_.inputs[axis]);
    }
    return pixels;
  }

  double InputElements() const {
    return InputPixels() * plan_.taps.steps[0] * (direct_ ? pitch_ : 1);
  }

  // What one input pixel sends through all the taps. Such rows are read in whole vectors.
  int64_t FoldedWidth() const {
    const RegionSizes& taps = plan_.taps.steps;
    return taps[1] * taps[2] * taps[3] * plan_.panels.steps[3];
  }

  double ColumnElements() const {
    if (plan_.method != ConvolutionMethod::kIm2col) return 0;
    if (!folds_) return VolumeOf(plan_.pixels.steps) * VolumeOf(plan_.taps.steps);
    return InputPixels() * RoundUp(FoldedWidth(), vector_) + pitch_;
  }

  bool Fits() const {
    return std::max(InputElements(), ColumnElements()) <= limits_.staged_elements;
  }

  // Whole windows of as many channels as fit, unless a window reaches too far for a few pixels.
  void BlockTaps() {
    plan_.pixels = BlockGrid::InRows(shape_.pixels, 16);
    const int64_t most = folds_ ? limits_.taps * 64 / plan_.panels.steps[3] : limits_.taps;
    plan_.taps = BlockGrid::InRows(shape_.taps, most);
    RegionSizes& steps = plan_.taps.steps;
    if (steps[0] > 16 && steps[0] < shape_.taps[0]) steps[0] -= steps[0] % 16;
    for (const int axis : {1, 2, 3, 0}) {
      while (steps[axis] > 1 && !Fits()) steps[axis] = CeilDiv(steps[axis], 2);
    }
  }

  void TileInRows() {
    for (int64_t most = limits_.pixels;; most = VolumeOf(plan_.pixels.steps) * 3 / 4) {
      plan_.pixels = BlockGrid::InRows(shape_.pixels, most);
      if (!Fits()) continue;
      if (shape_.finds_filters || plan_.panels.count() * plan_.pixels.count() >= kEnoughTiles ||
          VolumeOf(plan_.pixels.steps) < 2 * kFewPixels) {
        return;
      }
    }
  }

  // Inputs at the edge of a tile are multiplied again for its neighbour, so edges are kept short.
  void TileInSquares() {
    plan_.pixels = BlockGrid::InRows(shape_.pixels, limits_.staged_elements);
    RegionSizes& steps = plan_.pixels.steps;
    while (!Fits() || VolumeOf(steps) * pitch_ > limits_.staged_elements / 2) {
      int64_t& step = steps[0] > 1 ? steps[0] : *std::ranges::max_element(steps);
      step = CeilDiv(step, 2);
    }
  }

  const ConvolutionShape& shape_;
  const BlockLimits limits_;
  const bool direct_, folds_;
  const int64_t vector_;
  ConvolutionPlan plan_;
  int64_t pitch_;
};

}  // namespace

double ConvolutionShape::Flops() const {
  double flops = 2.0 * groups * channels;
  for (int axis = 0; axis < 4; ++axis) {
    flops *= static_cast<double>((transposed() ? inputs : pixels)[axis]) * taps[axis];
  }
  return flops;
}

ConvolutionPlan PlanConvolution(const ConvolutionShape& shape, ConvolutionMethod method,
                                LaneCounts lanes) {
  return Planner(shape, method, lanes).Plan();
}

}  // namespace opsnn
