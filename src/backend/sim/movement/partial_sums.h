// Sums that all cores contribute to. Each stores its own parts in one stage, and a later stage adds
// them in the order of the cores.
#pragma once

#include "backend/sim/movement/tiled_task.h"

namespace opsnn::sim::movement {

class PartialSums {
 public:
  using Sums = std::array<double, 4>;  // A block of the default profile.

  // Each core has `slots` of them.
  PartialSums(TiledKernel& kernel, int64_t slots, const HardwareProfile& profile);

  // Both take this as the stage's first queue after the lanes'.
  std::vector<QueueNeed> operator()(const TileGrid& grid) const;

  void Store(Core& core, const TileGrid& grid, std::span<const Sums> slots) const;
  // Over the first `cores`. Zeros in a run without data.
  Sums Total(Core& core, const TileGrid& grid, int64_t slot, int64_t cores) const;

 private:
  int tensor_;
  int64_t batch_;  // How many Sums one copy moves.
};

}  // namespace opsnn::sim::movement
