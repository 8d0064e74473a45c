// What a copy between global memory and an AI Core costs. The planners and sim share this model.
#pragma once

#include <span>

#include "tiling/profile.h"

namespace opsnn {

// Below this, the default profile spends twice as long starting a copy as moving its data.
inline constexpr int64_t kSmallCopyBytes = 512;

// `count` elements that lie `stride` elements apart in global memory.
struct Stride {
  int64_t count;
  int64_t stride;
};

// Memory moves in whole blocks, so each contiguous run is rounded up. Along a stride of 0 an
// element is read once. The numbers are doubles, since planners also weigh tiles that are absurd.
struct CopyCost {
  double bytes = 0;  // Those that were asked for.
  double run_bytes = 0;
  double moved_bytes = 0;

  // Whether at least half of each block that it moves is waste.
  bool IsScattered(const HardwareProfile& profile) const {
    return run_bytes < bytes && 2 * run_bytes <= static_cast<double>(profile.block_bytes);
  }
  double Cycles(const HardwareProfile& profile) const;
};

// Of the box that these span, or of its first `most` elements. Sorts `axes`.
CopyCost CostOfCopy(std::span<Stride> axes, int element_bytes, const HardwareProfile& profile,
                    double most = 0x1p100);

}  // namespace opsnn
