// The rule for sharing among AI Cores an operator that gathers statistics over each row: a sum, a
// softmax or a norm.
#pragma once

#include <cstdint>

#include "tiling/launch.h"
#include "tiling/profile.h"

namespace opsnn {

// The statistics of a row, or of a part of one, are this many 8-byte numbers.
inline constexpr int64_t kRowStatistics = 3;

struct RowTilingProblem {
  int64_t rows;
  int64_t length;
  int64_t block_elements;  // How many of the narrowest elements fill a block.
  // Bytes of unified buffer, over all the buffers of all the queues, for each
  int64_t ub_per_element;  // element of a tile,
  int64_t ub_per_column;   // place in a row, for a weight and a bias,
  int64_t ub_per_result;   // and row whose results wait to be stored.
  int64_t buffers;         // Each may waste part of a block.
};

struct RowPlan {
  enum TilingKey { kWholeRows, kSplitRows };

  int64_t rowsPerCore;
  int64_t coresPerRow;    // With kSplitRows.
  int64_t segmentLength;  // What each of those cores takes.
  int64_t tileLength;     // Whole rows if one fits; else a row is read twice, tile by tile.
  int64_t resultRows;     // How many rows' results leave in one copy.

  static PlanLayout Layout();
  static RowPlan Make(const RowTilingProblem& problem, const HardwareProfile& profile);
  Launch ToLaunch(const RowTilingProblem& problem) const;

  // Each core's statistics get whole blocks of the workspace, so that no two cores share one.
  static int64_t SlotNumbers(const HardwareProfile& profile);
};

}  // namespace opsnn
