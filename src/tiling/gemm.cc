#include "tiling/gemm.h"

#include "core/shape.h"

namespace opsnn {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kDepthStep = 32;
// So few rows are one block, whose strips can then be of about one height. Its panels are over
// quickly, and the first are not prefetched, so they are few.
constexpr int64_t kOneBlockRows = 64;

// The least multiple of `step` that covers `size` in as few blocks as `most` would.
int64_t EvenBlock(int64_t size, int64_t most, int64_t step) {
  size = std::max<int64_t>(size, 1);
  most = std::max(most / step, int64_t{1}) * step;
  return RoundUp(size <= most ? size : CeilDiv(size, CeilDiv(size, most)), step);
}

// Fetching an element of either operand takes about as long as this many multiply-adds.
constexpr double kLeftCost = 8, kRightCost = 16;
// Other kernels share out rows. A tall product that does too finds its left operand, and leaves its
// result, in the cache of the core that uses them, which is worth more than slightly uneven parts.
constexpr double kColumnCutCost = 1.03;

}  // namespace

GemmBlocking PlanGemmBlocks(const GemmSize& size, const GemmTile& tile, const CacheSizes& caches,
                            bool packs_left) {
  // The rest of each cache is for what streams through it, and for the blocks that come next. A
  // left operand that is packed again for each block of columns is worth wider and taller blocks.
  // Narrow panels leave more of L1 to the strip, and their tiles are over sooner.
  const int64_t strip_words = caches.level1 / (tile.columns <= 16 ? 2 : 4) / kWordBytes;
  const bool few = size.rows <= kOneBlockRows;
  const int64_t sixteenths = packs_left && size.rows > kThinRows ? 8 : few ? 3 : 6;
  const int64_t right_words = caches.level2 * sixteenths / 16 / kWordBytes;
  const int64_t words =
      EvenBlock(CeilDiv(size.depth, tile.depth_per_word), strip_words / tile.rows, kDepthStep);
  const int64_t columns = EvenBlock(size.columns, right_words / words, tile.columns);
  const int64_t packed_strips = words * tile.rows * kWordBytes > caches.level1 / 4 ? 8 : 16;
  return {.depth = words * tile.depth_per_word,
          .columns = columns,
          .rows = packs_left ? EvenBlock(size.rows, packed_strips * tile.rows, 8 * tile.rows)
                  : few      ? RoundUp(std::max<int64_t>(size.rows, 1), tile.rows)
                             : 4 * tile.rows,
          .held_rows = EvenBlock(size.rows, 4 * right_words / columns, 8 * tile.rows)};
}

int64_t PlanLeftSlab(const GemmSize& size, const GemmTile& tile, const GemmBlocking& blocking) {
  constexpr int64_t kMostBytes = 2 << 20;
  const int64_t most = kMostBytes / kWordBytes / std::max<int64_t>(size.depth, 1);
  // Each slab packs the right operand anew.
  const bool pays = size.columns > blocking.columns && most >= std::min(size.rows, kThinRows);
  return pays && tile.depth_per_word == 1 ? EvenBlock(size.rows, most, tile.rows) : 0;
}

GemmPart GemmGrid::Cell(int64_t cell) const {
  if (cells() == 1) return {0, rows, 0, columns};
  const int i = static_cast<int>(cell / across.parts), j = static_cast<int>(cell % across.parts);
  const int64_t top = down.FirstOf(i) * row_step, left = across.FirstOf(j) * column_step;
  return {top, std::min(down.FirstOf(i + 1) * row_step, rows) - top, left,
          std::min(across.FirstOf(j + 1) * column_step, columns) - left};
}

GemmGrid PlanGemmGrid(int64_t batch, const GemmSize& size, int64_t row_step, int64_t column_step,
                      int64_t least_work, int threads) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const auto cost_of = [&](int64_t rows, int64_t columns) {
    return real(rows) * (real(columns) + kLeftCost) + real(columns) * kRightCost;
  };
  const double work = real(batch) * cost_of(size.rows, size.columns) * real(size.depth + 8);
  threads = static_cast<int>(std::clamp(work / real(least_work), 1.0, real(threads)));

  const int64_t strips = CeilDiv(size.rows, row_step), panels = CeilDiv(size.columns, column_step);
  GemmGrid best{size.rows, size.columns, row_step, column_step, {strips}, {panels}};
  double least = real(CeilDiv(batch, threads)) * cost_of(size.rows, size.columns);
  for (int down = 1; down <= std::min<int64_t>(threads, strips); ++down) {
    for (int across = 1; across <= std::min<int64_t>(threads / down, panels); ++across) {
      const double cost = real(CeilDiv(batch * down * across, threads)) *
                          (across > 1 && size.rows >= 2 * size.columns ? kColumnCutCost : 1) *
                          cost_of(std::min(CeilDiv(strips, down) * row_step, size.rows),
                                  std::min(CeilDiv(panels, across) * column_step, size.columns));
      if (cost >= least) continue;
      least = cost;
      best.down.parts = down;
      best.across.parts = across;
    }
  }
  best.split =
      SplitEvenly(size.rows > 0 && size.columns > 0 ? batch * best.cells() : 0, 1, threads);
  return best;
}

}  // namespace opsnn
