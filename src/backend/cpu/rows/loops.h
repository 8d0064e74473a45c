// The boundary between the row engine and its loops in isa/.
#pragma once

#include <cstddef>

#include "backend/cpu/per_isa.h"
#include "core/dtype.h"
#include "engine/row_roles.h"

namespace opsnn::rows {

// A tile as the loops see it. The axis that vectors lie on is contiguous.
struct TileView {
  struct Operand {
    std::byte* data;
    int64_t row_pitch, line_pitch;  // In bytes.
    // From an element to the ones worth fetching: soon, for the next tile, and in a pass that
    // writes.
    int64_t near, far, while_writing;
  };
  Operand operands[kKeep + 1];  // By role.
  int64_t rows, lines, length;
  bool prefetches;  // Loops across rows do so regardless.
  bool streams;     // Outputs may go around the cache, and then need a fence.
  Role fetched;  // What a pass that sums fetches for the pass that writes: kOut, or kX for nothing.
};

// `numbers` has an array for each of the pass's row values and totals, in order. The totals are
// overwritten.
using Loop = void (*)(const TileView& tile, double* const* numbers);

// Gives the loop of each pass, in the order of Passes, for lines of at most that length.
using LoopFinder = const Loop* (*)(DType storage, bool across, int64_t length);

}  // namespace opsnn::rows

namespace opsnn::cpu {

OPSNN_PER_ISA(rows::LoopFinder, kRowLoops, RowLoopsFor)

}  // namespace opsnn::cpu
