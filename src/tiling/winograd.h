// Which passes of a convolution gain from Winograd's method, and how they are cut into units.
//
// A tile of 2 x 2 or 4 x 4 outputs of a 3 x 3 window takes one product at each of 16 or 36
// *points*. The order of every sum follows from the shape, so the threads may have a say in the
// rest of a plan.
#pragma once

#include "tiling/convolution.h"
#include "tiling/even_split.h"

namespace opsnn {

constexpr int64_t PointsOf(int64_t side) { return (side + 2) * (side + 2); }

// The side of the tiles that make the pass fastest, or 0 if a direct method would be about as fast.
// That one makes `direct_speed` multiply-adds in the time of one in fp32.
int64_t PickWinogradSide(const ConvolutionShape& shape, bool has_transformed_filters,
                         double direct_speed);

// Channels come in panels, and are filled up to whole ones with zeros.
struct WinogradPlan {
  int64_t side;
  BlockGrid tiles;     // Blocks of them, over the batch and the three axes.
  int64_t ins, outs;   // The channels of a group.
  int64_t in_step;     // Those of one sum, or for filters those of a unit.
  int64_t out_step;    // Those of a unit.
  int64_t slices = 1;  // As in ConvolutionPlan.
  EvenSplit split;     // Of the units.
  // Whether the threads transform all inputs beforehand, together, and not each what it needs.
  bool shares_inputs = false;

  int64_t points() const { return PointsOf(side); }
  int64_t block_tiles() const { return VolumeOf(tiles.steps); }
  int64_t in_blocks() const { return CeilDiv(ins, in_step); }
  int64_t out_blocks() const { return CeilDiv(outs, out_step); }
};

// A unit is some output channels of one block of tiles in one group.
WinogradPlan PlanWinogradOutputs(const ConvolutionShape& shape, int64_t side, int64_t panel,
                                 bool has_transformed_filters, int threads);

// A unit is a block of one group's filters, summed over one slice of the tiles.
WinogradPlan PlanWinogradFilters(const ConvolutionShape& shape, int64_t panel, int threads);

}  // namespace opsnn
