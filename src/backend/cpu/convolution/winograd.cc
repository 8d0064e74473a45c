// What Winograd's passes share: transforming blocks of tiles, and judging the results.
#include "backend/cpu/convolution/winograd.h"

#include <bit>

namespace opsnn::cpu {
namespace {

// The last transform's terms are about 40 times the results on random data, whose error is then up
// to a third of the bound.
constexpr double kMostCancellation = 80;
// Its sums are up to 225 times these terms, and must not overflow.
constexpr double kLargestTerms = 1e36;

void RaiseTo(std::atomic<uint32_t>& peak, float magnitude) {
  const auto bits = std::bit_cast<uint32_t>(magnitude);
  uint32_t seen = peak.load(std::memory_order_relaxed);
  while (seen < bits && !peak.compare_exchange_weak(seen, bits, std::memory_order_relaxed)) {
  }
}

}  // namespace

WinogradPass::WinogradPass(const WinogradPlan& plan, Isa isa)
    : plan_(plan),
      loops_(WinogradLoopsFor(isa)),
      stager_(isa, kFloat32, ImageBlock::kChannels, loops_.panel) {}

void WinogradPass::Peak::Raise(const Magnitudes& magnitudes) {
  RaiseTo(results_, magnitudes.results);
  RaiseTo(terms_, magnitudes.terms);
}

Magnitudes WinogradPass::Peak::value() const {
  return {std::bit_cast<float>(results_.load()), std::bit_cast<float>(terms_.load())};
}

bool WinogradPass::IsExactEnough(double results, double terms) {
  return terms <= kLargestTerms && terms <= kMostCancellation * results;
}

// Points lie an odd number of cache lines apart, since a transform touches them all at once.
Points WinogradPass::PointsAt(std::byte* room, int64_t panels, int64_t rows) const {
  constexpr int64_t kLineElements = kCacheLine / kWordBytes;
  const int64_t panel_stride = rows * loops_.panel;
  return {reinterpret_cast<float*>(room),
          RoundUp(panels * panel_stride, kLineElements) | kLineElements, panel_stride};
}

int64_t WinogradPass::PointBytes(int64_t panels, int64_t rows) const {
  return plan_.points() * PointsAt(nullptr, panels, rows).point_stride * kWordBytes;
}

Region WinogradPass::PixelsOf(const Region& tiles, const ImageBlock& output) const {
  Region pixels = tiles;
  for (const int axis : {2, 3}) {
    pixels[axis] = Interval::Clipped(tiles[axis].first * plan_.side, tiles[axis].end() * plan_.side,
                                     output.sizes[axis]);
  }
  return pixels;
}

int64_t WinogradPass::StagedBytes(const TensorView& images) const {
  if (stager_.IsReady(ImageBlock::Of(images))) return 0;
  const RegionSizes& tiles = plan_.tiles.steps;
  return tiles[0] * tiles[1] * (tiles[2] * plan_.side + 2) * (tiles[3] * plan_.side + 2) *
         kStagedChannels * kWordBytes;
}

void WinogradPass::TransformInputs(const ConvolutionPass& pass, const Region& tiles, int64_t group,
                                   Interval channels, std::byte* room, const Points& to) const {
  // A transposed window is a plain one with its taps reversed.
  const auto padding = [](const Window& window) {
    return window.transposed ? 2 - window.padding : window.padding;
  };
  Transform(loops_.For(plan_.side).transform_inputs, pass.input, tiles,
            {padding(pass.windows[1]), padding(pass.windows[2])}, 2, group, channels, room, to);
}

void WinogradPass::TransformGradients(const ConvolutionPass& pass, const Region& tiles,
                                      int64_t group, Interval channels, std::byte* room,
                                      const Points& to) const {
  Transform(loops_.transform_gradients, pass.output, tiles, {0, 0}, 0, group, channels, room, to);
}

void WinogradPass::Transform(TileTransform transform, const TensorView& view, const Region& tiles,
                             std::array<int64_t, 2> padding, int64_t overlap, int64_t group,
                             Interval channels, std::byte* room, const Points& to) const {
  const ImageBlock whole = ImageBlock::Of(view);
  Region pixels = tiles;
  int64_t corner[2];
  for (const int axis : {2, 3}) {
    const int64_t first = tiles[axis].first * plan_.side - padding[axis - 2];
    pixels[axis] = Interval::Clipped(first, first + tiles[axis].count * plan_.side + overlap,
                                     whole.sizes[axis]);
    corner[axis - 2] = first - pixels[axis].first;
  }
  const auto part = [&](int64_t first, int64_t end) {
    return whole.Part(pixels, {group, 1},
                      Interval::Clipped(first, end, whole.sizes[ImageBlock::kChannels]));
  };
  const bool ready = stager_.IsReady(part(channels.first, channels.end()));
  const int64_t step = ready ? channels.count : kStagedChannels;
  for (int64_t done = 0; done < channels.count; done += step) {
    const int64_t first = channels.first + done, end = std::min(first + step, channels.end());
    const ImageBlock block = stager_.ToRead(part(first, end), room);
    ForEachImage(block, tiles, [&](TiledImage image, int64_t /*number*/, int64_t tile) {
      image.top = corner[0];
      image.left = corner[1];
      transform(image, (end - first) / loops_.panel,
                to.From(done / loops_.panel * to.panel_stride + tile * loops_.panel));
    });
  }
}

}  // namespace opsnn::cpu
