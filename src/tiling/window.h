// The geometry of a window that slides over an image, and of the blocks that the work is cut into.
#pragma once

#include <array>
#include <numeric>

#include "core/shape.h"

namespace opsnn {

// For a positive divisor, and a dividend of either sign.
constexpr int64_t FloorQuotient(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t CeilQuotient(int64_t a, int64_t b) { return -FloorQuotient(-a, b); }

struct Interval {
  int64_t first = 0;
  int64_t count = 1;

  constexpr int64_t end() const { return first + count; }
  constexpr int64_t last() const { return end() - 1; }
  bool operator==(const Interval&) const = default;

  // What lies in [0, size) of [first, end).
  static constexpr Interval Clipped(int64_t first, int64_t end, int64_t size) {
    first = std::max<int64_t>(first, 0);
    return {first, std::max<int64_t>(std::min(end, size) - first, 0)};
  }
};

// Of images: batch, depth, height and width. Of filters: input channels, then the same three.
using Region = std::array<Interval, 4>;
using RegionSizes = std::array<int64_t, 4>;

constexpr int64_t VolumeOf(const RegionSizes& sizes) {
  return sizes[0] * sizes[1] * sizes[2] * sizes[3];
}
constexpr int64_t VolumeOf(const Region& region) {
  return region[0].count * region[1].count * region[2].count * region[3].count;
}

// A region cut into blocks, which are numbered with the last axis fastest.
struct BlockGrid {
  RegionSizes sizes;
  RegionSizes steps;

  // Blocks of at most `most` elements: whole along the fastest axes, and as equal as can be.
  static BlockGrid InRows(const RegionSizes& sizes, int64_t most) {
    BlockGrid tiling{sizes, {}};
    for (int axis = 3; axis >= 0; --axis) {
      const int64_t size = std::max<int64_t>(sizes[axis], 1);
      tiling.steps[axis] = CeilDiv(size, CeilDiv(size, std::max<int64_t>(most, 1)));
      most = tiling.steps[axis] < size ? 1 : most / size;
    }
    return tiling;
  }

  int64_t CountAlong(int axis) const { return CeilDiv(sizes[axis], steps[axis]); }
  int64_t count() const {
    if (std::ranges::find(sizes, 0) != sizes.end()) return 0;
    return CountAlong(0) * CountAlong(1) * CountAlong(2) * CountAlong(3);
  }

  Region operator[](int64_t block) const {
    Region region;
    for (int axis = 3; axis >= 0; block /= CountAlong(axis--)) {
      const int64_t first = block % CountAlong(axis) * steps[axis];
      region[axis] = {first, std::min(steps[axis], sizes[axis] - first)};
    }
    return region;
  }
};

// Evenly spaced positions that have the same taps inside the image. The padding is never made:
// leaving out the taps that fall on it also saves their arithmetic.
struct Stretch {
  int64_t position, positions, position_step;
  int64_t tap, taps, tap_step;
  int64_t source, source_per_position, source_per_tap;  // The pixel that a tap reads.
};

// Along one axis, tap t of position p reads pixel p * stride - padding + t * dilation. In a
// transposed window that pixel is the position, and reads p.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool transposed = false;

  constexpr int64_t extent() const { return (size - 1) * dilation + 1; }

  // The most pixels between the first and the last that these read.
  constexpr int64_t Reach(int64_t positions, int64_t taps) const {
    const int64_t spread = (taps - 1) * dilation;
    return 1 + (transposed ? (positions - 1 + spread) / stride : (positions - 1) * stride + spread);
  }

  // From the first to the last of the image's `pixels` that these read.
  constexpr Interval Sources(Interval positions, Interval taps, int64_t pixels) const {
    if (transposed) {
      return Interval::Clipped(
          CeilQuotient(positions.first + padding - taps.last() * dilation, stride),
          FloorQuotient(positions.last() + padding - taps.first * dilation, stride) + 1, pixels);
    }
    return Interval::Clipped(positions.first * stride - padding + taps.first * dilation,
                             positions.last() * stride - padding + taps.last() * dilation + 1,
                             pixels);
  }

  // Calls visit(stretch) for all the positions that read anything. No position comes twice.
  template <class Visit>
  void ForEachStretch(Interval positions, Interval taps, int64_t pixels, const Visit& visit) const {
    // Transposed, only every period-th tap meets a position, which makes that many phases.
    const int64_t common = transposed ? std::gcd(stride, dilation) : stride;
    const int64_t period = stride / common;
    for (int64_t phase = 0; phase < std::min(period, taps.count); ++phase) {
      const Stretch whole = transposed ? Phase(positions, {taps.first + phase, taps.count - phase},
                                               period, dilation / common)
                                       : Whole(positions, taps);
      for (int64_t done = 0; done < whole.positions;) {
        const Stretch inside = Inside(whole, done, pixels);
        if (inside.taps > 0) visit(inside);
        done += inside.positions;
      }
    }
  }

 private:
  constexpr Stretch Whole(Interval positions, Interval taps) const {
    const int64_t source = positions.first * stride - padding + taps.first * dilation;
    return {positions.first, positions.count, 1,       taps.first, taps.count, 1,
            source,          stride,          dilation};
  }

  // The positions that meet the first of `taps`. Its taps run backward, so that sources run
  // forward.
  constexpr Stretch Phase(Interval positions, Interval taps, int64_t period, int64_t step) const {
    const int64_t count = CeilDiv(taps.count, period), tap = taps.first + (count - 1) * period;
    const int64_t source = CeilQuotient(positions.first + padding - tap * dilation, stride);
    const int64_t position = source * stride - padding + tap * dilation;
    return {position, CeilQuotient(positions.end() - position, stride),
            stride,   tap,
            count,    -period,
            source,   1,
            step};
  }

  // The longest stretch that starts `skipped` positions into one that ignores the image's edges.
  static constexpr Stretch Inside(Stretch s, int64_t skipped, int64_t pixels) {
    const int64_t source = s.source + skipped * s.source_per_position;
    const int64_t low = std::max<int64_t>(CeilQuotient(-source, s.source_per_tap), 0);
    const int64_t high = std::min(CeilQuotient(pixels - source, s.source_per_tap), s.taps);
    // How many positions pass before a tap reaches a pixel.
    const auto until = [&](int64_t tap, int64_t pixel) {
      return CeilDiv(pixel - source - tap * s.source_per_tap, s.source_per_position);
    };
    s.position += skipped * s.position_step;
    s.positions -= skipped;
    if (low > 0) s.positions = std::min(s.positions, until(std::min(low, s.taps) - 1, 0));
    if (high > 0) s.positions = std::min(s.positions, until(high - 1, pixels));
    s.tap += low * s.tap_step;
    s.taps = high - low;
    s.source = source + low * s.source_per_tap;
    return s;
  }
};

}  // namespace opsnn
