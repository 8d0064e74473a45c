// How slices are shared over cores, and how many lie in the unified buffer at once.
#pragma once

#include "backend/sim/slices/slicing.h"
#include "tiling/launch.h"
#include "tiling/profile.h"

namespace opsnn::sim::slices {

// Cores get runs of blocks, and compute each block a tile at a time.
struct SlicePlan {
  Counts sizes, block, tile;
  Counts block_step, tile_step;  // Multiples of these keep the copies aligned.
  int64_t cores = 1, buffers = 1;
  // A bit for each operand that is so thin, like a number for each row, that it moves once for a
  // whole block. If there is none, a block is a tile, or the tiles along the carried axis.
  uint64_t held = 0;
  int carried = Dim::kWhole;

  bool Holds(size_t operand) const { return operand < 64 && (held >> operand & 1U) != 0; }
  int64_t block_count() const;
  // Makes the block follow a changed tile.
  void Settle();

  std::vector<PlanEntry> Entries(const Slicing& slicing, const HardwareProfile& profile) const;
  // With these values of its entries.
  SlicePlan With(std::span<const int64_t> values) const;

  int64_t CarryBytes(const Slicing& slicing) const;
  // The queue of an operand.
  int64_t ElementsOf(const Slicing& slicing, size_t operand) const;
  int64_t DepthOf(const Slicing& slicing, size_t operand) const;
};

// How many boxes of `steps` cover `sizes`.
int64_t CountBoxes(const Counts& sizes, const Counts& steps);

// The size of the buffer from which each cleared tensor gets its zeros.
int64_t ZeroBytes(const HardwareProfile& profile);

// Declines a slice that the unified buffer cannot hold.
SlicePlan PlanSlices(const Slicing& slicing, const HardwareProfile& profile, int64_t buffers);

}  // namespace opsnn::sim::slices
