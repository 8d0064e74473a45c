// How rows are cut into tiles and shared among CPU threads.
//
// A tile is a block of neighbouring rows by a piece of each. Where a row has several pieces, runs
// of them make segments, whose summaries are merged in order. Where sums go down the columns, runs
// of blocks make bands, each with its own partial sum. All of these follow from the shape alone, so
// the number of threads decides who computes what, and never the result.
#pragma once

#include <cstdint>

#include "tiling/even_split.h"

namespace opsnn {

// The most segments of a row, and the most bands.
inline constexpr int64_t kMostRowSplits = 64;

struct RowShape {
  int64_t neighbours;   // Rows that are evenly spaced in memory,
  int64_t row_runs;     // and how many such runs there are.
  int64_t length;       // The elements of a line,
  int64_t lines;        // the lines of a stack,
  int64_t stacks;       // and the stacks of a row.
  int64_t group;        // A block holds a multiple of this many rows.
  int64_t input_bytes;  // Of one element, in all inputs together.
  bool across;          // The lanes of a vector are rows.
  bool staged;          // Whole tiles are copied.
  bool keeps;           // A row of one piece saves work.
  bool column_sums;
};

// An axis cut into `count` chunks of `size`. The last may be shorter.
struct Chunks {
  int64_t size, count;
};

struct CpuRowPlan {
  Chunks rows, lines, length;
  int64_t blocks, pieces;
  EvenSplit segments;  // Of the pieces.
  EvenSplit bands;     // Of the blocks, if there are column sums.
  // A column sum moves from fp32 to double after this many blocks.
  int64_t blocks_per_subtotal;
  int threads;
  bool splits_rows;  // Threads share each row, rather than take rows of their own.
};

CpuRowPlan PlanCpuRows(const RowShape& shape, int threads);

}  // namespace opsnn
