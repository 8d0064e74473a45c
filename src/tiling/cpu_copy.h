// How copies, gathers and scatters are shared among CPU threads, and when they bypass the cache.
#pragma once

#include "tiling/even_split.h"

namespace opsnn {

// Writing less than this takes no longer than waking a thread for it.
inline constexpr int64_t kCopyBytesPerThread = 48 << 10;

// An output this large has left the cache before anything reads it. Writing around the cache
// saves fetching the lines that are about to be overwritten.
inline constexpr int64_t kStreamingBytes = 16 << 20;

// Boxes that interleave in one output, as in a padding or a Cat along the last axis, advance
// together: each round takes the same fraction of every box, so a line is fetched only once.
constexpr EvenSplit SplitIntoRounds(int64_t bytes, int64_t boxes, int threads) {
  constexpr int64_t kRoundBytes = 128 << 10, kLeastBytesPerBox = 2 << 10;
  const int parts = SplitEvenly(bytes, kCopyBytesPerThread, threads).parts;
  const int64_t rounds = bytes / parts / std::max(kRoundBytes, boxes * kLeastBytesPerBox);
  return {std::max<int64_t>(rounds, 1) * parts, parts};
}

// The part of a table whose sums one thread holds at a time, in a wider type than the table's.
struct SumWindow {
  int64_t rows;
  int64_t lanes;
};

// Each window scans all `picks` indices of its lanes. Giving it at least as many rows keeps the
// whole cost linear. `neighbours` is the number of lanes that lie side by side in memory.
constexpr SumWindow PlanSumWindow(int64_t extent, int64_t picks, int64_t neighbours) {
  constexpr int64_t kSums = 64 << 10, kLeastLanes = 32;
  const int64_t least = std::min(neighbours, kLeastLanes);
  const int64_t rows = std::clamp<int64_t>(extent, 1, std::max(picks, kSums / least));
  return {rows, std::clamp(kSums / rows, least, neighbours)};
}

}  // namespace opsnn
