// How a streaming call is shared among CPU threads.
//
// Each tensor is cut into blocks, and the blocks of a whole list are numbered in one sequence. A
// thread takes one even run of it, whatever tensors that crosses. It gets the same run on every
// step, so state stays in the cache and the memory node of the thread that updates it.
#pragma once

#include <cstdint>

namespace opsnn {

// Whole cache lines and whole vector steps in every dtype.
inline constexpr int64_t kCpuBlockElements = 64;

// Operands that need gathering or converting pass through tiles of at least this many elements,
// and of more while all the tiles fit in this much of L1.
inline constexpr int64_t kCpuTileElements = 256;
inline constexpr int64_t kCpuTileBytes = 8192;

// Operands smaller than this in all are mostly in the cache, where prefetching costs a fifth.
inline constexpr int64_t kCpuPrefetchBytes = 40 << 20;

// Less work than this takes no longer than waking a thread for it.
inline constexpr int64_t kCpuMinBlocksPerThread = 256;

}  // namespace opsnn
