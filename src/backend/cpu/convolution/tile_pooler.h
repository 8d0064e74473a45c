// Pooling runs with a channel in each lane, whatever the layout: windows of any size, stride and
// dilation are then plain loops over pixels. Planar tensors are transposed a tile at a time.
#pragma once

#include "backend/cpu/convolution/planes.h"

namespace opsnn::cpu {

inline Region InImage(Region region, Interval image) {
  region[0] = image;
  return region;
}

// Reduces the windows of one tile of results. Only maxima may have a depth.
class TilePooler {
 public:
  // With `in_place`, the caller will use the rooms below only for tensors that are not ready.
  TilePooler(const PoolingProblem& problem, DType dtype, Isa isa, bool in_place)
      : kind_(problem.kind),
        axes_(problem.axes),
        depth_(WithDepth(problem.depth, problem.axes)[0]),
        counts_padding_(problem.counts_padding),
        divisor_(problem.divisor),
        kernels_(WindowKernelsFor(isa, dtype)),
        stager_(isa, dtype, kChannels, kernels_.lanes.vector),
        index_stager_(isa, dtype == kFloat64 ? kInt64 : kInt32, kChannels, kernels_.lanes.vector) {
    const auto sources = [&](int i) { return backward() ? axes_[i].positions : axes_[i].pixels; };
    const auto results = [&](int i) { return backward() ? axes_[i].pixels : axes_[i].positions; };
    // So that what a tile reads is mostly one block.
    const double read = static_cast<double>(sources(0)) * sources(1);
    const double share = static_cast<double>(results(0)) * results(1) / std::max(read, 1.0);
    tiles_ = BlockGrid::InRows({1, 1, results(0), results(1)},
                               std::min<double>(kTilePixels, 0.875 * kSourcePixels * share));
    tiles_.sizes[1] = depth_.positions;
    const auto shape_of = [&](const TensorView& view) {
      return ImageBlock::ShapeOfPlanes(view, problem.pixel_axes());
    };
    // Wide panels of neighbouring channels are converted in long runs.
    const bool wide =
        in_place && kind_ == Kind::kMax && !IsPlanar(problem.from, problem.pixel_axes());
    in_place = in_place && stager_.IsReady(shape_of(problem.from)) &&
               stager_.IsReady(shape_of(problem.to)) &&
               (problem.indices == nullptr || index_stager_.IsReady(shape_of(*problem.indices)));
    panel_ = std::clamp<int64_t>(shape_of(problem.from).channels(), 1,
                                 in_place ? kChannelsInPlace
                                 : wide   ? kWidestPanel
                                          : kernels_.lanes.panel);
    windows_at_ = own_.Take(2 * (tiles_.steps[2] + tiles_.steps[3]) * sizeof(Interval));
    if (in_place) return;
    const int64_t pixel_bytes = RoundUp(panel_, kernels_.lanes.vector) * SizeOf(dtype);
    source_at_ = own_.Take(std::min<double>(read, kSourcePixels) * pixel_bytes);
    results_at_ = own_.Take(VolumeOf(tiles_.steps) * pixel_bytes);
    indices_at_ = own_.Take(kind_ == Kind::kMax ? VolumeOf(tiles_.steps) * pixel_bytes : 0);
  }

  const BlockGrid& tiles() const { return tiles_; }
  int64_t panel() const { return panel_; }
  int64_t own_bytes() const { return own_.bytes(); }
  const Stager& stager() const { return stager_; }
  const Stager& index_stager() const { return index_stager_; }
  std::byte* ResultRoom(std::byte* own) const { return own + results_at_; }
  std::byte* IndexRoom(std::byte* own) const { return own + indices_at_; }

  // `from` is the whole of one image and panel. The other two are the tile's, and ready.
  void Pool(const ImageBlock& from, const Region& tile, const ImageBlock& results,
            const ImageBlock* indices, std::byte* own) const {
    auto* const room = reinterpret_cast<Interval*>(own + windows_at_);
    const int64_t rows = tile[2].count, both = rows + tile[3].count;
    Interval *const windows[2] = {room, room + rows}, *const clipped[2] = {room + both,
                                                                           room + both + rows};
    double divisors[2][kSourcePixels];
    const Interval reach[2] = {FindWindows(0, tile[2], windows[0]),
                               FindWindows(1, tile[3], windows[1])};
    const BlockGrid blocks =
        BlockGrid::InRows({1, 1, reach[0].count, reach[1].count}, kSourcePixels);
    PoolBlock block = {.results = results.Grid(),
                       .indices = indices != nullptr ? indices->Grid() : PixelGrid{},
                       .rows = {clipped[0], static_cast<size_t>(tile[2].count)},
                       .columns = {clipped[1], static_cast<size_t>(tile[3].count)},
                       .row_dilation = axes_[0].window.dilation,
                       .column_dilation = axes_[1].window.dilation,
                       .lanes = stager_.LanesOf(results),
                       .width = from.sizes[3]};
    const Interval layers = depth_.PixelsOf(tile[1].first);
    // A window that misses every layer takes one turn, and reads nothing.
    const int64_t turns = blocks.count() * std::max<int64_t>(layers.count, 1);
    for (int64_t b = 0; b < turns; ++b, block.resumes = true) {
      Region region = blocks[b % blocks.count()];
      if (layers.count > 0)
        region[1].first = layers.first + b / blocks.count() * depth_.window.dilation;
      for (int i = 0; i < 2; ++i) {
        region[2 + i].first += reach[i].first;
        for (int64_t k = 0; k < tile[2 + i].count; ++k) {
          clipped[i][k] = Clip(windows[i][k], axes_[i].window.dilation, region[2 + i]);
          if (layers.count == 0) clipped[i][k].count = 0;
        }
      }
      const ImageBlock part = from.Part(region, {}, {0, from.sizes[kChannels]});
      block.source = stager_.ToRead(part, own + source_at_).Grid();
      block.first_index =
          (region[1].first * from.sizes[2] + region[2].first) * block.width + region[3].first;
      if (backward() || (kind_ == Kind::kAverage && b + 1 == turns)) {
        block.row_divisors = FindDivisors(0, (backward() ? region : tile)[2], divisors[0]);
        block.column_divisors = FindDivisors(1, (backward() ? region : tile)[3], divisors[1]);
      }
      const std::array by_kind = {kernels_.maximum, kernels_.average, kernels_.spread};
      by_kind[static_cast<int>(kind_)](block);
    }
  }

 private:
  using Kind = PoolingProblem::Kind;
  static constexpr int kChannels = ImageBlock::kChannels;

  // The most pixels in a tile of results, and in a block of the pixels that they read.
  static constexpr int64_t kTilePixels = 512;
  static constexpr int64_t kSourcePixels = 1024;
  // The most channels at a time of tensors that need no staging.
  static constexpr int64_t kChannelsInPlace = 512;

  bool backward() const { return kind_ == Kind::kAverageBackward; }

  // Returns the pixels from the first to the last that they read, or any one if they read none.
  Interval FindWindows(int i, Interval results, Interval* windows) const {
    int64_t first = INT64_MAX, last = 0;
    for (int64_t k = 0; k < results.count; ++k) {
      const Interval window = windows[k] = backward() ? axes_[i].PositionsOf(results.first + k)
                                                      : axes_[i].PixelsOf(results.first + k);
      if (window.count == 0) continue;
      first = std::min(first, window.first);
      last = std::max(last, window.first + (window.count - 1) * axes_[i].window.dilation);
    }
    return first <= last ? Interval{first, last - first + 1} : Interval{};
  }

  // The taps that lie in a block, from its start.
  static Interval Clip(Interval window, int64_t dilation, Interval block) {
    const int64_t start = window.first - block.first;
    if (dilation == 1) return Interval::Clipped(start, start + window.count, block.count);
    const Interval taps = Interval::Clipped(
        CeilQuotient(-start, dilation), CeilQuotient(block.count - start, dilation), window.count);
    return {start + taps.first * dilation, taps.count};
  }

  const double* FindDivisors(int i, Interval positions, double* divisors) const {
    const int64_t given = i == 0 ? divisor_ : 1;
    for (int64_t k = 0; k < positions.count; ++k) {
      divisors[k] = divisor_ != 0 ? given : axes_[i].CountOf(positions.first + k, counts_padding_);
    }
    return divisors;
  }

  const Kind kind_;
  const PoolAxes axes_;
  const PoolAxis depth_;
  const bool counts_padding_;
  const int64_t divisor_;
  const WindowKernels& kernels_;
  const Stager stager_, index_stager_;
  BlockGrid tiles_;
  int64_t panel_;
  ScratchLayout own_;
  int64_t windows_at_, source_at_ = 0, results_at_ = 0, indices_at_ = 0;
};

}  // namespace opsnn::cpu
