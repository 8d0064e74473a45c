// What one core does for a job over rows: it gathers each row's statistics, and then uses them.
#pragma once

#include "backend/sim/core.h"
#include "backend/sim/rows/work.h"

namespace opsnn::sim {

struct PlacedRowJob {
  RowJob job;
  RowLayout layout;
  Merge merge;  // Of the results that several cores contribute to.
  int64_t first_core = 0;
  int partials = -1;  // The tensor, if the layout merges.
};

// The jobs of a phase take turns with one set of queues. Those that merge do so if `is_second`.
void RunRowJobs(Core& core, std::span<const PlacedRowJob> jobs, bool is_second);

}  // namespace opsnn::sim
