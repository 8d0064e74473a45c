// The rule for sharing among AI Cores an operator that gathers statistics over each row: a
// reduction, a softmax, a norm or a loss.
#pragma once

#include <vector>

#include "core/dtype.h"
#include "tiling/launch.h"
#include "tiling/profile.h"

namespace opsnn {

// A tensor that passes through the unified buffer.
struct RowOperand {
  // What it has a number for.
  enum Kind {
    kElements,
    kColumns,  // Each place in a row. One that is written gets sums over all rows.
    kRows,
    kScalar,
    kClassPicks,    // Each class; a row reads that of its label.
    kElementPicks,  // Each class of each row; likewise.
  };

  Kind kind;
  int tensor;
  DType dtype;
  bool reads, writes;
  int64_t rows_each = 1;  // So many rows share a number of kRows.

  bool is_by_row() const { return kind == kRows || kind >= kClassPicks; }
};

struct RowProblem {
  int64_t rows = 0;
  int64_t length = 0;
  int64_t group = 1;    // A tile holds a multiple of this many rows.
  int64_t fields = 0;   // The 8-byte numbers that are kept for each row.
  int64_t scratch = 0;  // And those that are needed besides.
  std::vector<RowOperand> operands;
  bool across = false;  // Neighbours in memory, and in a tile, belong to neighbouring rows.
  bool rows_share_blocks = false;  // In some tensor, so that a tile should take several.
  bool gathers = true;             // If not, nothing is summed over a row.
  bool needs_whole_rows = false;

  bool Writes(RowOperand::Kind kind) const;
  // Whether the pieces of a row are visited once its statistics are known.
  bool writes_pieces() const {
    return Writes(RowOperand::kElements) || Writes(RowOperand::kColumns);
  }
};

struct RowPlan {
  enum TilingKey { kWholeRows, kSplitRows };

  int64_t rows_per_core = 1;
  int64_t cores_per_row = 1;   // If rows are split.
  int64_t segment_length = 1;  // What each of those cores takes.
  int64_t tile_length = 1;     // In elements: whole rows if they fit, and otherwise pieces.
  int64_t result_rows = 1;     // How many rows' own numbers move in one copy.
  int64_t piece_rows = 1;      // The rows in a tile of pieces. Any tile has a multiple of them.
  int64_t keep_pieces = 0;     // A row's pieces stay in the buffer until they are written.
  int64_t atomic_merge = 0;

  bool splits_rows = false;
  int64_t buffers = 2;
  int64_t grain = 1;  // The fewest rows that the planner would give a core.

  // Takes `share` of the unified buffer. Fails as unsupported if no tile fits.
  static RowPlan Make(const RowProblem& problem, const HardwareProfile& profile, int64_t buffers,
                      double share = 1);

  Launch ToLaunch(const RowProblem& problem, const HardwareProfile& profile, bool may_add) const;
  // With the fields as a user may have changed them.
  RowPlan As(const Launch& launch) const;

  int64_t CoresFor(int64_t rows) const;
};

// What follows from any plan.
struct RowLayout {
  struct Queue {
    DType dtype;
    int64_t elements, depth;
  };

  RowLayout(const RowProblem& problem, const RowPlan& plan, const HardwareProfile& profile);

  // How many tiles the rows before this one make, if it starts a tile or is the end.
  int64_t TilesBefore(int64_t row) const;
  // A band is the rows whose sums down the columns a core stores together.
  int64_t BandsBefore(int64_t row) const;
  int64_t Bytes(const HardwareProfile& profile) const;

  int64_t core_rows, batch_rows, tile_rows;
  int64_t parts;    // Of a row, each on a core.
  int64_t segment;  // The length of a part.
  int64_t piece;    // What a tile has of it.
  bool merges;      // In a second stage.
  bool keeps;       // Inputs stay in the buffer from their first pass to their second.
  bool columns_stay;
  int64_t slot;            // The numbers of a partial result: whole blocks, so no cores share one.
  int64_t merged_at_once;  // Partial results.
  std::vector<Queue> queues;  // For the operands, the statistics, and any partial results.
};

}  // namespace opsnn
