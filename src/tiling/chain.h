// Chains of convolutions with constant filters, and how they are cut up. Each sum is made in one
// order whatever the cuts are, so these plans may follow the number of threads.
#pragma once

#include <optional>
#include <vector>

#include "tiling/window.h"

namespace opsnn {

struct Activation {
  enum class Kind { kNone, kBounds, kSilu, kSigmoid, kHardswish, kHardsigmoid };
  Kind kind = Kind::kNone;
  float lowest = 0, highest = 0;
};

// activation((bias + the sum over taps) * scale + shift + residual), in fp32.
struct ChainLayer {
  int64_t inputs;  // The channels that an output reads.
  int64_t channels;
  Window down, across;
  int64_t height, width;  // Of the result.
  bool scales = false;    // Unless the filters and the bias hold the scale and the shift.
  Activation activation;

  int64_t depth() const { return inputs * down.size * across.size; }
  bool is_pointwise() const { return depth() == inputs && down.padding + across.padding == 0; }
};

// Some of the three layers of an inverted residual block, in order. Only the last takes a residual.
struct Chain {
  int64_t images;
  std::optional<ChainLayer> opening;  // Pointwise, or a window over the few channels of a picture.
  std::optional<ChainLayer> spatial;  // Depthwise, or of groups that keep their size.
  std::optional<ChainLayer> closing;  // Pointwise.
  int64_t height, width;              // Of the input.

  const ChainLayer& first() const { return opening ? *opening : spatial ? *spatial : *closing; }
  const ChainLayer& last() const { return closing ? *closing : spatial ? *spatial : *opening; }
  double Flops() const;
};

// Cuts a vector of channels, or more, into panels of one vector, or of two that may overlap. So no
// loop needs a mask, and no two panels share a channel.
std::vector<Interval> PanelsOf(int64_t channels, int64_t lanes);

// The channels that pass through the opening and spatial layers together: a panel, or a group that
// is wider than a vector.
std::vector<Interval> BlocksOf(const Chain& chain, int64_t lanes);

// Equal pieces of a count, with the larger ones spread among the others.
constexpr Interval PieceOf(int64_t count, int64_t pieces, int64_t piece) {
  const int64_t first = count * piece / pieces;
  return {first, count * (piece + 1) / pieces - first};
}

// Of a chain with a window. A unit is a band of rows of one image, in all blocks of channels if the
// plan rolls, and otherwise in one.
struct BandPlan {
  int64_t bands;
  // A thread keeps the rows that the windows of its next band share with this one.
  bool rolls;
  int64_t units;
  int threads;
  double cost;  // Of the busiest thread, in multiply-adds.
};

// Empty if the caches cannot hold the work on one row.
std::optional<BandPlan> PlanBands(const Chain& chain, int64_t lanes, int threads);

// Whether the closing layer is better in the others' bands than in a pass of its own.
bool ClosesInBands(const Chain& chain, int64_t lanes, int threads);

// Of a closing layer by itself. A unit is a panel of one tile of the pixels of all images.
struct TilePlan {
  int64_t tiles;
  int64_t units;
  int threads;
  double cost;
};

TilePlan PlanTiles(const Chain& chain, int64_t lanes, int threads);

}  // namespace opsnn
