// Spreads the prefetching of a block over the microkernel's calls, in proportion to their work.
// At a batch of one, the filters of a deep layer come from memory and meet only a few pixels.
#pragma once

#include "backend/cpu/convolution/image_block.h"

namespace opsnn::cpu {

class Lookahead {
 public:
  // Passes over a block that is scattered too finely.
  void Expect(const ImageBlock& block, int64_t work) {
    Axes<2> axes;
    for (int axis = 0; axis < ImageBlock::kRank; ++axis) {
      axes.Add(block.sizes[axis], {block.strides[axis], 0});
    }
    axes.SortBy(0);
    axes.Merge();
    if (axes[0].strides[0] != 1 || work == 0) return;
    const int64_t size = SizeOf(block.dtype), bytes = axes[0].size * size;
    work_ = work;
    if (axes.rank() == 1) {
      whole_[sheets_++] = {block.data, CeilDiv(bytes, kPiece), kPiece, kPiece};
      return;
    }
    const int slowest = axes.rank() - 1;
    if (axes.size() / axes[0].size / axes[slowest].size > kMostSheets) return;
    ForEachOffset(axes, 0, slowest, [&](int64_t offset, int64_t /*unused*/) {
      whole_[sheets_++] = {block.At(offset), axes[slowest].size, bytes,
                           axes[slowest].strides[0] * size};
    });
  }

  // It lasts until the next call.
  std::span<const GemmRuns> ShareFor(int64_t work) {
    if (sheets_ == 0) return {};
    done_ = std::min(done_ + work, work_);
    const int64_t first = std::exchange(taken_, CeilDiv(whole_[0].count * done_, work_));
    if (first == taken_) return {};
    for (size_t k = 0; k < sheets_; ++k) {
      const GemmRuns& runs = whole_[k];
      share_[k] = {runs.data + first * runs.stride, taken_ - first, runs.bytes, runs.stride};
    }
    return {share_, sheets_};
  }

 private:
  static constexpr int64_t kPiece = 1024;  // One long run is cut into these.
  static constexpr int kMostSheets = 9;

  // Every sheet has as many runs.
  GemmRuns whole_[kMostSheets], share_[kMostSheets];
  size_t sheets_ = 0;
  int64_t work_ = 0, done_ = 0, taken_ = 0;
};

}  // namespace opsnn::cpu
