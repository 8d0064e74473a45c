#include "backend/cuda/launcher.h"

#include <algorithm>

#include "backend/cuda/queue.h"
#include "core/shape.h"

namespace opsnn::cuda {
namespace {

// Several waves on the largest GPUs, so that the last one matters little.
constexpr int64_t kPlentyOfBlocks = 4096;

// With a partly filled block for each entry, a launch still stays below CUDA's 2^31.
constexpr int64_t kMostBlocks = int64_t{1} << 30;

}  // namespace

Grid::Grid(int64_t units, int64_t most_tiles) {
  const int64_t tiles = CeilDiv(units, kBlockThreads);
  tiles_per_block = std::max(std::clamp<int64_t>(tiles / kPlentyOfBlocks, 1, most_tiles),
                             CeilDiv(tiles, kMostBlocks));
}

int64_t Grid::BlocksFor(int64_t units) const {
  return CeilDiv(units, tiles_per_block * kBlockThreads);
}

Launcher::Launcher(KernelEntry kernel, const Batch::Header& header)
    : kernel_(kernel), batch_{header} {}

void Launcher::Add(int64_t blocks, std::span<const Word> record,
                   std::span<const Word> coefficients) {
  if (blocks == 0) return;
  uint32_t& entries = batch_.header.entries;
  bool shared = entries > 0 &&
                std::equal(coefficients.begin(), coefficients.end(), batch_.words + coefficients_);
  if (1 + record.size() + (shared ? 0 : coefficients.size()) > size_t(free_end_) - entries) {
    Flush();
    shared = false;
  }
  if (!shared) coefficients_ = Push(coefficients);
  batch_.words[entries++] = Batch::DirectoryWord(blocks_, Push(record), coefficients_);
  blocks_ += static_cast<uint32_t>(blocks);
}

void Launcher::Flush() {
  if (batch_.header.entries > 0) Enqueue(kernel_, blocks_, &batch_);
  batch_.header.entries = blocks_ = 0;
  free_end_ = Batch::kWords;
}

int Launcher::Push(std::span<const Word> words) {
  free_end_ -= static_cast<int>(words.size());
  std::ranges::copy(words, batch_.words + free_end_);
  return free_end_;
}

}  // namespace opsnn::cuda
