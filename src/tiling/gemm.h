// Cuts matrix products into blocks for the caches, and into parts for threads.
#pragma once

#include <cstdint>

#include "tiling/even_split.h"

namespace opsnn {

struct GemmSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;

  double Flops() const { return 2.0 * rows * columns * depth; }
};

// A rectangle of the output.
struct GemmPart {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

// What a planner must know of a microkernel.
struct GemmTile {
  int64_t rows;
  int64_t columns;
  int64_t depth_per_word;
};

// Of one core, in bytes.
struct CacheSizes {
  int64_t level1;
  int64_t level2;
};

// With no more rows than this, fetching the right operand is a large part of the work. Its blocks
// are then smaller, which leaves room to prefetch the next.
inline constexpr int64_t kThinRows = 192;

struct GemmBlocking {
  int64_t depth;      // A strip of the left operand this deep stays in L1,
  int64_t columns;    // and this many columns of the right one in L2.
  int64_t rows;       // Of the left operand, packed at a time.
  int64_t held_rows;  // Whose fp32 sums wait between depth blocks, if the output cannot hold them.
};

// The depth of a block follows from the depth of the product alone.
GemmBlocking PlanGemmBlocks(const GemmSize& size, const GemmTile& tile, const CacheSizes& caches,
                            bool packs_left);

// A left operand that needs packing would get it once for each block of columns. This gives how
// many of its rows to pack beforehand, to their whole depth, or 0 if that gains nothing.
int64_t PlanLeftSlab(const GemmSize& size, const GemmTile& tile, const GemmBlocking& blocking);

// A grid over each product of a batch. A unit is one cell of one product; the depth is never cut.
struct GemmGrid {
  int64_t rows, columns;
  int64_t row_step, column_step;  // Cells start at multiples of these.
  EvenSplit down, across;         // In steps.
  EvenSplit split;

  int64_t cells() const { return int64_t{down.parts} * across.parts; }
  GemmPart Cell(int64_t cell) const;
};

// The grid whose slowest thread has least to multiply and pack. `least_work` multiply-adds are
// worth waking a thread for.
GemmGrid PlanGemmGrid(int64_t batch, const GemmSize& size, int64_t row_step, int64_t column_step,
                      int64_t least_work, int threads);

}  // namespace opsnn
