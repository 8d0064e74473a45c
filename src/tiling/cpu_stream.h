// How a streaming call is shared among CPU threads.
//
// Each tensor is cut into blocks, and the blocks of a whole list are numbered in one sequence. A
// thread takes one even run of it, whatever tensors that crosses. It gets the same run on every
// step, so state stays in the cache and the memory node of the thread that updates it.
#pragma once

#include <algorithm>
#include <cstdint>

namespace opsnn {

// Whole cache lines and whole vector steps in every dtype.
inline constexpr int64_t kCpuBlockElements = 64;

// Operands that need gathering or converting pass through tiles this small, to stay in L1.
inline constexpr int64_t kCpuTileElements = 256;

// Less work than this takes no longer than waking a thread for it.
inline constexpr int64_t kCpuMinBlocksPerThread = 256;

constexpr int64_t CpuBlocksIn(int64_t elements) {
  return (elements + kCpuBlockElements - 1) / kCpuBlockElements;
}

struct CpuStreamPlan {
  int64_t blocks;
  int parts;

  // Part `parts` starts at the end.
  constexpr int64_t FirstBlockOf(int part) const {
    return blocks / parts * part + std::min<int64_t>(part, blocks % parts);
  }
};

constexpr CpuStreamPlan PlanCpuStream(int64_t blocks, int threads) {
  const int64_t parts = std::clamp<int64_t>(blocks / kCpuMinBlocksPerThread, 1, threads);
  return {blocks, static_cast<int>(parts)};
}

}  // namespace opsnn
