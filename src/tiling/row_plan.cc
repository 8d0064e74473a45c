#include "tiling/row_plan.h"

#include <algorithm>
#include <cstddef>

#include "core/error.h"
#include "core/shape.h"

namespace opsnn {
namespace {

// A shorter segment would cost more to merge than to read.
constexpr int64_t kShortestSegment = 1024;
constexpr int64_t kMostResultRows = 1024;

// To a whole number of blocks, where that changes little.
int64_t NearMultiple(int64_t count, int64_t block, bool up) {
  if (count < 8 * block) return count;
  return up ? RoundUp(count, block) : count - count % block;
}

}  // namespace

PlanLayout RowPlan::Layout() {
  const auto field = [](const char* name, size_t offset) {
    return PlanField{name, static_cast<uint32_t>(offset), sizeof(int64_t), 1};
  };
  return {{field("rowsPerCore", offsetof(RowPlan, rowsPerCore)),
           field("coresPerRow", offsetof(RowPlan, coresPerRow)),
           field("segmentLength", offsetof(RowPlan, segmentLength)),
           field("tileLength", offsetof(RowPlan, tileLength)),
           field("resultRows", offsetof(RowPlan, resultRows))},
          sizeof(RowPlan)};
}

int64_t RowPlan::SlotNumbers(const HardwareProfile& profile) {
  return RoundUp(8 * kRowStatistics, profile.block_bytes) / 8;
}

RowPlan RowPlan::Make(const RowTilingProblem& problem, const HardwareProfile& profile) {
  const int64_t block = problem.block_elements, slot = 8 * SlotNumbers(profile);
  const int64_t length = std::max<int64_t>(problem.length, 1);
  int64_t room = profile.ub_bytes - std::min(profile.headroom_bytes, profile.ub_bytes / 8) -
                 problem.buffers * profile.block_bytes - slot;

  // Results and partial results each get at most a quarter of the room.
  RowPlan plan{};
  const int64_t sharers = std::max<int64_t>(
      std::min({profile.cores / problem.rows, length / kShortestSegment, room / 4 / slot}), 1);
  plan.segmentLength = sharers > 1 ? RoundUp(CeilDiv(length, sharers), block) : length;
  plan.coresPerRow = CeilDiv(length, plan.segmentLength);
  if (plan.coresPerRow > 1) room -= plan.coresPerRow * slot;
  plan.rowsPerCore = NearMultiple(CeilDiv(problem.rows, profile.cores), block, true);
  const int64_t per_result = problem.ub_per_result + 8 * kRowStatistics;
  plan.resultRows = std::min(
      plan.rowsPerCore,
      NearMultiple(std::clamp<int64_t>(room / 4 / per_result, 1, kMostResultRows), block, false));
  room -= plan.resultRows * per_result;

  const int64_t longest = room / (problem.ub_per_element + problem.ub_per_column);
  if (longest < block) {
    Refuse("profile: ub_bytes: expected room for a tile of one block and its statistics, given ",
           profile.ub_bytes);
  }
  if (plan.coresPerRow == 1 && length <= longest) {
    const int64_t fitting =
        (room - length * problem.ub_per_column) / (length * problem.ub_per_element);
    plan.tileLength = length * std::min(plan.resultRows, NearMultiple(fitting, block, false));
  } else {
    plan.tileLength = std::min(longest - longest % block, plan.segmentLength);
  }
  return plan;
}

Launch RowPlan::ToLaunch(const RowTilingProblem& problem) const {
  Launch launch(Layout(), this, CeilDiv(problem.rows, rowsPerCore) * coresPerRow);
  launch.tiling_key = coresPerRow > 1 ? kSplitRows : kWholeRows;
  const std::string shape = Concat(problem.rows == 1 ? "There is " : "There are ", problem.rows,
                                   problem.rows == 1 ? " row of " : " rows of ", problem.length);
  if (coresPerRow > 1) {
    launch.notes = {Concat(shape, ", too few for the cores, so ", coresPerRow, " share each."),
                    Concat("Each core leaves a partial result in the workspace. After a barrier, a "
                           "row's ",
                           coresPerRow, " partial results are merged in order.")};
  } else if (tileLength >= problem.length) {
    launch.notes = {Concat(shape, ". A core takes whole rows, and a tile holds ",
                           tileLength / std::max<int64_t>(problem.length, 1), " of them.")};
  } else {
    launch.notes = {Concat(shape, ". A core takes whole rows, each in ",
                           CeilDiv(problem.length, tileLength), " tiles.")};
  }
  return launch;
}

}  // namespace opsnn
