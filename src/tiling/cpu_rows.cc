#include "tiling/cpu_rows.h"

#include <bit>

#include "core/shape.h"

namespace opsnn {
namespace {

// A block of short rows stays in or near L1 from one pass to the next. At half this size, setting
// up the passes costs a twentieth more.
constexpr int64_t kBlockBytes = 32 << 10;

// In elements. A piece stays in L2.
constexpr int64_t kPiece = 16384;
constexpr int64_t kKeptRow = 65536;
constexpr int64_t kStagedTile = 8192;
constexpr int64_t kLeastPerThread = 16384;
// Short lines of neighbouring rows are read together, in runs of about this length.
constexpr int64_t kRun = 800;

constexpr int64_t kMostRowsAlong = 128;
constexpr int64_t kMostRowsAcross = 512;
constexpr int64_t kMostLinesAcross = 256;
constexpr int64_t kRowsPerSubtotal = 64;
constexpr int64_t kWholeVectors = 32;

// Into even chunks of about `most` or less.
Chunks Cut(int64_t size, int64_t most, int64_t multiple = 1) {
  if (size <= most) return {size, 1};
  const int64_t even = CeilDiv(size, CeilDiv(size, std::max<int64_t>(most, 1)));
  const int64_t chunk = std::min(size, RoundUp(even, multiple));
  return {chunk, CeilDiv(size, chunk)};
}

void TileAlong(const RowShape& shape, CpuRowPlan& plan) {
  int64_t piece = kPiece;
  if (shape.keeps && shape.length <= kKeptRow && shape.neighbours >= 8) piece = kKeptRow;
  if (shape.staged) piece = std::max(kStagedTile / shape.group, kWholeVectors);
  plan.length = Cut(shape.length, piece, kWholeVectors);
  plan.lines = shape.lines == 1 ? Chunks{1, 1} : Cut(shape.lines, piece / plan.length.size);
  int64_t rows =
      kBlockBytes / std::max<int64_t>(shape.input_bytes, 4) / (plan.length.size * plan.lines.size);
  if (!shape.staged) rows = std::max(rows, kRun / plan.length.size);
  plan.rows = Cut(shape.neighbours, std::min(rows, kMostRowsAlong), shape.group);
}

void TileAcross(const RowShape& shape, CpuRowPlan& plan) {
  plan.length = {1, 1};
  plan.lines = Cut(shape.lines, shape.staged ? kMostLinesAcross / 4 : kMostLinesAcross);
  // Long rows leave the cache anyway, and wide tiles read memory in longer runs.
  int64_t rows = plan.lines.count > 1 ? kMostRowsAcross : kPiece / plan.lines.size;
  if (shape.staged) rows = kStagedTile / plan.lines.size;
  plan.rows = Cut(shape.neighbours, std::min(rows, kMostRowsAcross),
                  shape.group > 1 ? shape.group : kWholeVectors);
}

// Each band costs a row of partial sums, which must be little beside its work.
int CountBands(int64_t rows, int64_t elements, const CpuRowPlan& plan) {
  const int64_t worthwhile = std::max(std::min<int64_t>(rows / 16, 8), rows / 128);
  const int64_t most = std::min(
      {worthwhile, plan.blocks, elements / (2 * kLeastPerThread), kMostRowSplits / plan.pieces});
  return static_cast<int>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
}

}  // namespace

CpuRowPlan PlanCpuRows(const RowShape& shape, int threads) {
  CpuRowPlan plan{};
  shape.across ? TileAcross(shape, plan) : TileAlong(shape, plan);
  plan.blocks = plan.rows.count * shape.row_runs;
  plan.pieces = plan.length.count * plan.lines.count * shape.stacks;
  plan.segments = {plan.pieces, static_cast<int>(std::min(plan.pieces, kMostRowSplits))};

  const int64_t rows = shape.neighbours * shape.row_runs;
  const int64_t elements = rows * shape.length * shape.lines * shape.stacks;
  plan.threads = SplitEvenly(elements, kLeastPerThread, threads).parts;
  if (shape.column_sums) {
    plan.bands = {plan.blocks, CountBands(rows, elements, plan)};
    plan.blocks_per_subtotal = CeilDiv(kRowsPerSubtotal, plan.rows.size);
  }
  const bool rows_share_evenly =
      plan.blocks >= int64_t{4} * plan.threads || plan.blocks % plan.threads == 0;
  plan.splits_rows = plan.pieces > 1 && (shape.column_sums || !rows_share_evenly);
  return plan;
}

}  // namespace opsnn
