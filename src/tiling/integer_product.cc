#include "tiling/integer_product.h"

#include "core/shape.h"

namespace opsnn {
namespace {

// In multiply-adds: quantizing an element, fetching a weight, and waking a thread.
constexpr double kQuantizeCost = 32, kFetchCost = 3, kLeastWork = 1 << 17;

}  // namespace

GemmGrid PlanIntegerGrid(int64_t batch, const GemmSize& size, const GemmTile& tile, int threads) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const auto cost_of = [&](int64_t rows, int64_t columns) {
    return real(rows) * (real(columns) + kQuantizeCost) + real(columns) * kFetchCost;
  };
  const double work = real(batch) * cost_of(size.rows, size.columns) * real(size.depth + 8);
  threads = static_cast<int>(std::clamp(work / kLeastWork, 1.0, real(threads)));

  const int64_t strips = CeilDiv(size.rows, tile.rows),
                panels = CeilDiv(size.columns, tile.columns);
  GemmGrid best{size.rows, size.columns, tile.rows, tile.columns, {strips}, {panels}};
  double least = real(CeilDiv(batch, threads)) * cost_of(size.rows, size.columns);
  for (int down = 1; down <= std::min<int64_t>(threads, strips); ++down) {
    for (int across = 1; across <= std::min<int64_t>(threads / down, panels); ++across) {
      const double cost = real(CeilDiv(batch * down * across, threads)) *
                          cost_of(std::min(CeilDiv(strips, down) * tile.rows, size.rows),
                                  std::min(CeilDiv(panels, across) * tile.columns, size.columns));
      if (cost >= least) continue;
      least = cost;
      best.down.parts = down;
      best.across.parts = across;
    }
  }
  best.split = SplitEvenly(batch * best.cells(), 1, threads);
  return best;
}

IntegerBlocking PlanIntegerBlocks(const GemmPart& cell, const GemmTile& tile, int64_t row_bytes) {
  // Rows are best kept in L2, but the weights are fetched and unpacked again for each block of
  // them.
  constexpr int64_t kLeftBytes = 256 << 10, kFewestRows = 64, kMostRows = 128, kSums = 8192;
  const int64_t most =
      std::clamp(kLeftBytes / std::max<int64_t>(row_bytes, 1), kFewestRows, kMostRows);
  const int64_t all = std::max<int64_t>(cell.rows, 1);
  const int64_t rows = std::min(RoundUp(CeilDiv(all, CeilDiv(all, most)), tile.rows), all);
  const int64_t columns =
      std::clamp<int64_t>(cell.columns, 1, kSums / rows / tile.columns * tile.columns);
  return {rows, RoundUp(columns, tile.columns)};
}

}  // namespace opsnn
