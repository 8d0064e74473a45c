#include "tiling/convolution.h"

#include <bit>
#include <utility>

namespace opsnn {
namespace {

using enum ConvolutionMethod;

bool IsPointwise(const ConvolutionShape& shape) { return VolumeOf(shape.taps) == shape.taps[0]; }

struct BlockLimits {
  int64_t taps, pixels, staged_elements;
};

// A block of filters, a tile of outputs and the inputs that they read fit the L2 cache together.
// The implicit GEMM reads its inputs strip by strip, so they need not fit, and it gains from longer
// runs of channels where those are neighbours.
BlockLimits LimitsFor(const ConvolutionShape& shape, ConvolutionMethod method) {
  if (method != kImplicitGemm) return {576, 512, 128 << 10};
  if (!shape.finds_filters) return {shape.channels_last ? 1152 : 576, 1024, 256 << 10};
  return IsPointwise(shape) ? BlockLimits{192, 256, 128 << 10} : BlockLimits{576, 448, 128 << 10};
}

// In fp32, with one of the windows that the loop is built for.
bool CanSlide(const ConvolutionShape& shape) {
  const auto& [depth, height, width] = shape.windows;
  const auto is_plain = [&](const Window& window) {
    return window.size <= 7 && window.dilation == 1 &&
           window.stride <= (shape.transposed() ? 1 : 2);
  };
  return !shape.finds_filters && !shape.float64 && depth.size == 1 && depth.stride == 1 &&
         depth.padding == 0 && shape.inputs[1] == shape.pixels[1] && is_plain(height) &&
         is_plain(width) && width.size >= 3 && width.size % 2 == 1;
}

// Packing a filter takes about as long as multiplying it by six pixels, and adding up the lanes of
// a dot product as long as twenty of its terms.
bool PrefersDots(const ConvolutionShape& shape, LaneCounts lanes) {
  const int64_t step = std::max<int64_t>(lanes.vector, 4);
  return !shape.finds_filters && shape.plain_filters && shape.channels_last &&
         !shape.narrow_input && shape.taps[0] % step == 0 && shape.channels % step == 0 &&
         shape.taps[0] >= 32 * lanes.vector && VolumeOf(shape.pixels) <= 100;
}

// Filters are packed again for each tile, which costs little from this many pixels up.
constexpr int64_t kFewPixels = 192;
// Tiles are made smaller, or sums sliced, to give threads about this many units.
constexpr int64_t kEnoughTiles = 8;
constexpr int64_t kEnoughSlices = 64;
constexpr int64_t kTilesPerSlice = 2;
// A slice of the implicit GEMM has a large block of sums to clear and to add up.
constexpr int64_t kPixelsPerSlice = 1536;

// In elements: a block of filters that stays for many tiles, one that shares the cache with its
// successor, and a tile of sums that waits for an epilogue.
constexpr int64_t kKeptFilters = 40 << 10;
constexpr int64_t kPassingFilters = 24 << 10;
constexpr int64_t kTileSums = 32 << 10;
// The sliding loop reads its filters again for every few pixels, from the L1 cache.
constexpr int64_t kSlidingFilters = 2560;
// Dot products read their filters once, four at a time, and those must leave room in the L1 cache.
constexpr int64_t kDotFilters = 64 << 10;
constexpr int64_t kDotTaps = 768;
constexpr int64_t kWidestUnit = 512;

// Fewer multiply-adds than these do not repay starting a unit.
constexpr int64_t kGemmUnitWork = 512 << 10;
constexpr int64_t kSlidingUnitWork = 128 << 10;

class Planner {
 public:
  Planner(const ConvolutionShape& shape, ConvolutionMethod method, LaneCounts lanes)
      : shape_(shape),
        limits_(LimitsFor(shape, method)),
        direct_(method == kDirect),
        folds_(method == kIm2col && shape.transposed()),
        lanes_(lanes),
        lane_axis_(direct_ ? 2 : 3),
        plan_{method} {
    plan_.panels = {{1, 1, shape.groups, shape.channels}, {1, 1, 1, 1}};
    width() = std::clamp<int64_t>(plan_.panels.sizes[lane_axis_], 1, lanes.panel);
    plan_.dots = method == kImplicitGemm && PrefersDots(shape, lanes);
    plan_.slides = direct_ && (shape.taps[0] == 1 || shape.merged) && CanSlide(shape);
  }

  ConvolutionPlan Plan(int threads) {
    BlockTaps();
    plan_.part = plan_.taps.steps;
    if (folds_) {
      TileInSquares();
    } else if (shape_.finds_filters) {
      TileForFilters();
    } else if (plan_.method == kImplicitGemm) {
      TileForGemm();
    } else if (plan_.slides && shape_.channels_last) {
      TileForSliding();
    } else {
      TileInRows(limits_.pixels);
      Divide(kFewPixels, 0);
    }
    if (shape_.finds_filters) Slice();
    if (2 * threads > kEnoughTiles)
      shape_.finds_filters ? NarrowPanels(threads) : ShortenTiles(threads);
    plan_.input_elements = InputElements();
    plan_.column_elements = ColumnElements();
    plan_.output_elements = VolumeOf(plan_.pixels.steps) * Pitch();
    plan_.filter_elements = folds_ ? plan_.taps.steps[0] * FoldedWidth() + lanes_.vector
                                   : VolumeOf(plan_.taps.steps) * Pitch();
    plan_.units = Units();
    return plan_;
  }

 private:
  int64_t& width() { return plan_.panels.steps[lane_axis_]; }
  int64_t Tiles() const { return plan_.panels.count() * plan_.pixels.count(); }

  int64_t Units() const {
    return shape_.finds_filters ? plan_.panels.count() * plan_.taps.count() * plan_.slices
                                : Tiles();
  }

  int64_t Pitch() const {
    const int64_t lanes = plan_.panels.steps[lane_axis_];
    return RoundUp(lanes, lanes > lanes_.panel && !direct_ ? lanes_.panel : lanes_.vector);
  }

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
    return InputPixels() * (shape_.merged ? 1 : plan_.taps.steps[0]) * (direct_ ? Pitch() : 1);
  }

  // What one input pixel sends through all the taps. Such rows are read in whole vectors.
  int64_t FoldedWidth() const {
    const RegionSizes& taps = plan_.taps.steps;
    return taps[1] * taps[2] * taps[3] * plan_.panels.steps[3];
  }

  double ColumnElements() const {
    if (plan_.method != kIm2col) return 0;
    if (!folds_) return VolumeOf(plan_.pixels.steps) * VolumeOf(plan_.taps.steps);
    return InputPixels() * RoundUp(FoldedWidth(), lanes_.vector) + Pitch();
  }

  bool Fits() const {
    return std::max(InputElements(), ColumnElements()) <= limits_.staged_elements;
  }

  // Whole windows of as many channels as fit, unless a window reaches too far for a few pixels.
  // Where channels are neighbours in both operands, all of them at a part of the window are better:
  // the runs are longer, and no corner of the image is a patch of its own.
  void BlockTaps() {
    plan_.pixels = BlockGrid::InRows(shape_.pixels, 16);
    const int64_t most = folds_       ? limits_.taps * 64 / plan_.panels.steps[3]
                         : plan_.dots ? kDotTaps
                                      : limits_.taps;
    plan_.taps = BlockGrid::InRows(shape_.taps, most);
    RegionSizes& steps = plan_.taps.steps;
    const bool has_runs = plan_.method == kImplicitGemm && !shape_.finds_filters &&
                          shape_.channels_last && !shape_.dense_windows && !shape_.narrow_input &&
                          shape_.taps[0] >= 64;
    if (has_runs || plan_.dots) {
      steps = BlockGrid::InRows({shape_.taps[0], 1, 1, 1}, most).steps;
      for (int axis = 3; axis > 0 && VolumeOf(steps) * shape_.taps[axis] <= most; --axis) {
        steps[axis] = shape_.taps[axis];
      }
    }
    if (steps[0] > 16 && steps[0] < shape_.taps[0]) {
      const int64_t more = RoundUp(steps[0], 16);
      steps[0] = more * (VolumeOf(steps) / steps[0]) <= most ? more : more - 16;
    }
    for (const int axis : {1, 2, 3, 0}) {
      while (steps[axis] > 1 && !Fits()) steps[axis] = CeilDiv(steps[axis], 2);
    }
    plan_.dots &= steps[0] % lanes_.vector == 0;
  }

  // Equal panels of at most so many lanes, in whole steps. A few are best a power of two.
  void SetWidth(int64_t most, int64_t step) {
    const int64_t lanes = std::max<int64_t>(plan_.panels.sizes[lane_axis_], 1);
    int64_t count = CeilDiv(CeilDiv(lanes, step), std::max<int64_t>(most / step, 1));
    if (count < kEnoughTiles) count = std::bit_ceil<uint64_t>(count);
    width() = std::min(RoundUp(CeilDiv(lanes, count), step), lanes);
  }

  void TileInRows(int64_t most) {
    plan_.pixels = BlockGrid::InRows(shape_.pixels, most);
    while (!Fits()) {
      plan_.pixels = BlockGrid::InRows(shape_.pixels, VolumeOf(plan_.pixels.steps) * 3 / 4);
    }
  }

  // Halves the longer side of the units until threads can share them evenly.
  void Divide(int64_t least_pixels, int64_t least_work) {
    const int64_t least_width = plan_.slides ? 2 * lanes_.panel : lanes_.panel;
    while (Tiles() < kEnoughTiles || (Tiles() < 2 * kEnoughTiles && Tiles() % 2 == 1)) {
      RegionSizes& steps = plan_.pixels.steps;
      const int64_t pixels = VolumeOf(steps);
      const double work = 1.0 * pixels * width() * VolumeOf(shape_.taps);
      if (work < (Tiles() % 2 == 1 ? 0.25 : 2) * least_work) return;
      const bool by_pixels = pixels >= 2 * least_pixels, by_lanes = width() > least_width;
      if (by_pixels && (!by_lanes || pixels >= width())) {
        int64_t& slowest = *std::ranges::find_if(steps, [](int64_t step) { return step > 1; });
        slowest = CeilDiv(slowest, 2);
      } else if (by_lanes) {
        width() = RoundUp(CeilDiv(width(), 2), lanes_.panel);
      } else {
        return;
      }
    }
  }

  // Filters with one block of taps are packed once for many tiles, which may then be small.
  void TileForGemm() {
    const bool one_block = plan_.taps.count() == 1;
    const bool kept = one_block && VolumeOf(shape_.pixels) > kFewPixels * 2;
    const int64_t filters = plan_.dots ? kDotFilters : kept ? kKeptFilters : kPassingFilters;
    SetWidth(std::min(filters / VolumeOf(plan_.taps.steps), kWidestUnit), lanes_.panel);
    TileInRows(one_block ? std::clamp<int64_t>(kTileSums / Pitch(), kept ? 64 : 256, limits_.pixels)
                         : std::min(limits_.pixels, 2 * kTileSums / Pitch()));
    const bool by_halves = one_block && PrefersPixels() && EvenTiles();
    Divide(one_block ? kFewPixels / 2 : kFewPixels, kGemmUnitWork);
    if (one_block && shape_.groups == 1) {
      const int64_t tiles = plan_.pixels.count();
      plan_.band = by_halves && tiles % 2 == 0 ? tiles / 2 : tiles;
    }
    // The four corners of a small image would be patches of a pixel each, which are slow.
    const RegionSizes& tile = plan_.pixels.steps;
    if (tile[0] < 4 && tile[2] * tile[3] <= kFewPixels && plan_.part[0] >= 64) plan_.part[2] = 1;
  }

  // Threads that divide the pixels read what they wrote in the layer before, but each packs all the
  // filters.
  bool PrefersPixels() const {
    return 1.0 * VolumeOf(shape_.pixels) * (shape_.taps[0] + shape_.channels) >=
           1.0 * VolumeOf(shape_.taps) * shape_.channels;
  }

  // Tries for tiles of about the same size, which divide the pixels into two halves.
  bool EvenTiles() {
    if (plan_.pixels.count() % 2 == 0) return true;
    const RegionSizes& sizes = shape_.pixels;
    const auto axis =
        std::ranges::find_if(sizes, [](int64_t size) { return size > 1; }) - sizes.begin();
    if (VolumeOf(sizes) < kFewPixels || sizes[axis] % 2 != 0) return false;
    int64_t& step = plan_.pixels.steps[axis];
    const int64_t before = step;
    for (step = std::min(2 * before, sizes[axis] / 2); 2 * step >= before; --step) {
      if (sizes[axis] / 2 % step == 0 && Fits()) return true;
    }
    step = before;
    return false;
  }

  void TileForSliding() {
    const int64_t most = kSlidingFilters * (shape_.merged ? 2 : 1) / VolumeOf(plan_.taps.steps);
    // A staged tile has more rows if they are narrower, and so shares fewer with its neighbours.
    SetWidth(shape_.narrow_input ? std::min<int64_t>(most, 192) : most,
             std::max(lanes_.panel / 2, shape_.taps[0]));
    TileInRows(kTileSums / Pitch());
    EvenTiles();
    Divide(kFewPixels / 2, kSlidingUnitWork);
  }

  void TileForFilters() {
    if (plan_.method == kImplicitGemm) {
      SetWidth(IsPointwise(shape_) ? 128 : 64, lanes_.panel);
      // All the pixels that one place in the window meets are one patch, and so one long sum.
      plan_.tap_by_tap = plan_.taps.steps[0] >= 16;
      if (plan_.tap_by_tap) plan_.part = {plan_.part[0], 1, 1, 1};
    }
    TileInRows(limits_.pixels);
  }

  void Slice() {
    const int64_t blocks = plan_.panels.count() * plan_.taps.count();
    int64_t most = std::min(kEnoughSlices / std::max<int64_t>(blocks, 1),
                            plan_.pixels.count() / kTilesPerSlice);
    if (plan_.tap_by_tap) {
      most = std::min(most, std::max(VolumeOf(shape_.pixels) / kPixelsPerSlice, 1 + blocks % 2));
    }
    plan_.slices = std::bit_floor<uint64_t>(std::max<int64_t>(most, 1));
  }

  bool IsEvenFor(int threads) const { return 7 * RoundUp(Units(), threads) <= 8 * Units(); }

  // The panels stay, since packed filters must suit a plan for any number of threads.
  void ShortenTiles(int threads) {
    // The shape of a staged block may decide the order of a sum, unless its rows are apart anyway.
    const bool has_rows = shape_.channels_last && shape_.taps[1] == 1 &&
                          shape_.inputs[3] > shape_.windows[2].extent();
    const bool keeps_bits =
        plan_.slides || (plan_.method == kImplicitGemm && (!shape_.narrow_input || has_rows));
    const int64_t least_work = (plan_.slides ? kSlidingUnitWork : kGemmUnitWork) / 2;
    RegionSizes& steps = plan_.pixels.steps;
    while (keeps_bits && !IsEvenFor(threads) && VolumeOf(steps) > steps[3] &&
           1.0 * VolumeOf(steps) * width() * VolumeOf(shape_.taps) >= least_work) {
      const auto axis =
          std::ranges::find_if(steps, [](int64_t step) { return step > 1; }) - steps.begin();
      steps[axis] = CeilDiv(shape_.pixels[axis], CeilDiv(shape_.pixels[axis], steps[axis] - 1));
      if (plan_.band > 1) plan_.band = plan_.pixels.count();
    }
  }

  // The tiles and the slices stay, since they cut the sums.
  void NarrowPanels(int threads) {
    while (!IsEvenFor(threads) && width() > lanes_.panel)
      width() = RoundUp(CeilDiv(width(), 2), lanes_.panel);
  }

  // Inputs at the edge of a tile are multiplied again for its neighbour, so edges are kept short.
  void TileInSquares() {
    plan_.pixels = BlockGrid::InRows(shape_.pixels, limits_.staged_elements);
    RegionSizes& steps = plan_.pixels.steps;
    while (!Fits() || VolumeOf(steps) * Pitch() > limits_.staged_elements / 2) {
      int64_t& step = steps[0] > 1 ? steps[0] : *std::ranges::max_element(steps);
      step = CeilDiv(step, 2);
    }
  }

  const ConvolutionShape& shape_;
  const BlockLimits limits_;
  const bool direct_, folds_;
  const LaneCounts lanes_;
  const int lane_axis_;  // Of the panels.
  ConvolutionPlan plan_;
};

}  // namespace

double ConvolutionShape::Flops() const {
  double flops = 2.0 * groups * channels;
  for (int axis = 0; axis < 4; ++axis) {
    flops *= static_cast<double>((transposed() ? inputs : pixels)[axis]) * taps[axis];
  }
  return flops;
}

bool CanMergeGroups(const ConvolutionShape& shape, LaneCounts lanes) {
  const int64_t channels = shape.channels;
  const bool fits =
      channels == 4 || ((channels == 8 || channels == 16) && channels >= lanes.vector);
  return fits && channels == shape.taps[0] && channels <= lanes.panel && shape.groups > 1 &&
         shape.channels_last && !shape.transposed() && shape.windows[2].size == 3 &&
         CanSlide(shape);
}

ConvolutionShape WithMergedGroups(ConvolutionShape shape) {
  shape.groups *= std::exchange(shape.channels, 1);
  shape.merged = true;
  return shape;
}

ConvolutionPlan PlanConvolution(const ConvolutionShape& shape, ConvolutionMethod method,
                                LaneCounts lanes, int threads) {
  return Planner(shape, method, lanes).Plan(threads);
}

}  // namespace opsnn
