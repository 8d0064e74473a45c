// Splits a list over as few launches as a kernel's arguments allow.
#pragma once

#include <span>

#include "backend/cuda/batch.h"

namespace opsnn::cuda {

// A tile is a unit of work for each thread of a block.
struct Grid {
  // `units` is the sum over the whole call. Small calls get a block for each tile, to spread over
  // the GPU; large ones up to `most_tiles`, to share the cost of finding the tensor.
  Grid(int64_t units, int64_t most_tiles);

  int64_t BlocksFor(int64_t units) const;

  int64_t tiles_per_block;
};

class Launcher {
 public:
  Launcher(KernelEntry kernel, const Batch::Header& header);

  // Launches first if there is no room. Neighbours with equal coefficients share them.
  void Add(int64_t blocks, std::span<const Word> record, std::span<const Word> coefficients = {});

  // Launches what is left.
  void Flush();

 private:
  int Push(std::span<const Word> words);

  KernelEntry kernel_;
  Batch batch_;
  uint32_t blocks_ = 0;
  int free_end_ = Batch::kWords;
  int coefficients_ = 0;  // Where the latest are.
};

// The first address in a workspace at which words can lie, and what to ask for to be sure of it.
inline constexpr uint64_t kScratchSlack = sizeof(Word) - 1;
inline Word ScratchIn(void* workspace) {
  return (WordOf(workspace) + kScratchSlack) & ~kScratchSlack;
}

}  // namespace opsnn::cuda
