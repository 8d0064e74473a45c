// The vector loops of Winograd's method: its transforms, and the products between them. All is
// fp32, vectors run along channels, and those come in whole panels. Strides count elements.
#pragma once

#include "backend/cpu/convolution/loops.h"

namespace opsnn::cpu {

// Transformed values. At each point, each panel of channels has dense rows: one for each tile, or
// in filters for each channel of the other kind.
struct Points {
  float* data;
  int64_t point_stride;
  int64_t panel_stride;

  Points From(int64_t elements) const { return {data + elements, point_stride, panel_stride}; }
};

// Rows and columns of tiles over one image. What lies outside it reads as 0, and is not written.
struct TiledImage {
  PixelGrid pixels;
  int64_t height, width;
  int64_t top, left;  // The first tile's first pixel, which for outputs is (0, 0).
  int64_t rows, columns;
};

// The 3 x 3 windows of `count` channels, with a panel of channels of the other kind at each tap.
struct Windows {
  PixelGrid taps;
  int64_t stride;
  int64_t count;
};

// At each point, sums(i, j) = the sum over p < depth of left(i, p) * right(p, j), for one panel of
// j.
struct PointProducts {
  int64_t points, rows, depth;
  Points left, right, sums;
  bool accumulates;
  // Memory that is needed later, and how much of it to prefetch during each point.
  const void* upcoming;
  int64_t upcoming_bytes;
};

// The largest of some results, and the largest sum of the magnitudes of the terms that the last
// transform makes one from. The latter is infinite or NaN if any term is.
struct Magnitudes {
  float results, terms;
};

struct WinogradTileLoops {
  void (*transform_inputs)(const TiledImage& image, int64_t panels, const Points& to);
  void (*transform_filters)(const Windows& windows, const Points& to);
  // Of one panel. The magnitudes leave out the bias and the finish, either of which may be null.
  Magnitudes (*restore_outputs)(const Points& sums, const TiledImage& image, const std::byte* bias,
                                const Finish* finish);
};

struct WinogradLoops {
  int64_t panel;
  WinogradTileLoops small, large;  // For tiles of 2 x 2 and of 4 x 4.

  // The rows of the left operand are tiles, and its depth is whole panels of channels.
  void (*multiply_over_channels)(const PointProducts& products);
  // Its rows are one panel of channels, and its depth is tiles. It prefetches its own operands.
  void (*multiply_over_tiles)(const PointProducts& products);

  // To find filters, with large tiles. The second gives the magnitudes of what it has stored.
  void (*transform_gradients)(const TiledImage& image, int64_t panels, const Points& to);
  Magnitudes (*restore_filters)(const Points& sums, const Windows& windows, bool accumulates);

  const WinogradTileLoops& For(int64_t side) const { return side == 2 ? small : large; }
};
OPSNN_PER_ISA(WinogradLoops, kWinogradLoops, WinogradLoopsFor)

}  // namespace opsnn::cpu
