// How one pass of a convolution is cut into blocks. Many threads get smaller tiles, but have no say
// in the blocks of taps or the slices, so every sum is split at the same places.
#pragma once

#include "tiling/window.h"

namespace opsnn {

enum class ConvolutionMethod { kDirect, kImplicitGemm, kIm2col };

// Each output pixel, in each group and output channel, is a sum over taps: the input channels of
// the group times the places in the window.
struct ConvolutionShape {
  RegionSizes inputs;
  RegionSizes pixels;
  RegionSizes taps;
  int64_t groups;
  int64_t channels;
  std::array<Window, 3> windows;
  bool channels_last;  // Of the input.
  bool finds_filters;  // Each tap is then a sum over the pixels.
  bool dense_windows;  // The taps of a window are neighbours in the filters' memory.
  bool plain_filters;  // Their input channels are neighbours, and fp32.
  bool narrow_input;   // It has 16 bits, and is widened a block at a time.
  bool float64;
  // Each output channel counts as a group, and reads the inputs of the taps[0] lanes around its
  // own.
  bool merged = false;

  bool transposed() const { return windows[0].transposed; }
  double Flops() const;
};

// What a method's innermost loop works on, in elements.
struct LaneCounts {
  int64_t vector;
  int64_t panel;
};

struct ConvolutionPlan {
  ConvolutionMethod method;
  BlockGrid pixels;
  BlockGrid taps;
  // The last two axes are groups and channels. Vectors run along the groups in the direct method,
  // and along the channels in the others. A panel may be several of the innermost loop's.
  BlockGrid panels;
  // The runs of pixel tiles whose sums for a filter are made apart, and added at the end.
  int64_t slices = 1;

  // So many neighbouring units share their filters, and differ in their tile. It divides the tiles.
  int64_t band = 1;
  // How much of a block of taps is cut into patches at a time.
  RegionSizes part;
  // The implicit GEMM takes dot products along the input channels, and packs nothing.
  bool dots = false;
  // The direct method slides whole windows along rows, with the sums of several pixels in
  // registers.
  bool slides = false;
  // Filters are found for one place in the window at a time, from a planar block of the input.
  bool tap_by_tap = false;

  // The most elements in a block of each kind.
  int64_t input_elements, output_elements, filter_elements, column_elements;

  // A panel of one tile of pixels, or of one block of taps in one slice.
  int64_t units;

  // Of a unit that finds outputs.
  int64_t TileOf(int64_t unit) const { return unit / (band * panels.count()) * band + unit % band; }
  int64_t PanelOf(int64_t unit) const { return unit / band % panels.count(); }
};

// Whether the direct method can slide over groups of a few channels, as in ResNeXt, with the
// channels of neighbouring groups side by side in its vectors.
bool CanMergeGroups(const ConvolutionShape& shape, LaneCounts lanes);
ConvolutionShape WithMergedGroups(ConvolutionShape shape);

ConvolutionPlan PlanConvolution(const ConvolutionShape& shape, ConvolutionMethod method,
                                LaneCounts lanes, int threads);

}  // namespace opsnn
