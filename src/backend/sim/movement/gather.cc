// Copies out of a table: each tile of the result is one copy of the rows that its keys pick.
#include "backend/sim/movement/copy.h"
#include "backend/sim/movement/indexed_rows.h"
#include "backend/sim/movement/kernels.h"
#include "engine/lowering.h"

namespace opsnn::sim::movement {
namespace {

IndexedRows RowsToGather(TiledKernel& kernel, const TiledCall& given) {
  constexpr IndexedRows::Use kUse = IndexedRows::Use::kGather;
  if (given.call.op->lowering->engine == GatherProblem::kEngine) {
    return {kernel, given, kUse, Lower<GatherProblem>(given.call).at};
  }
  const auto problem = Lower<JointGatherProblem>(given.call);
  return {kernel, given, kUse, problem.joint, problem.dense};
}

// Enough for several tiles of long rows, so that the copies of the indices are not small.
int64_t KeysToHold(const TileGrid& grid) {
  return std::max(grid.extent(0), std::min(grid.largest(), kSmallCopyBytes / SizeOf(kInt32)));
}

}  // namespace

void AddGather(TiledKernel& kernel, std::string stage, const IndexedRows& rows) {
  kernel.note = "Each tile of the result is one copy, of the rows that its indices pick.";
  const DType dtype = kernel.tensors[rows.table()].dtype;
  const bool converts = dtype != kernel.tensors[rows.dense()].dtype;

  const auto queues = [=](const TileGrid& grid) {
    std::vector<QueueNeed> needs = rows.Queues(KeysToHold(grid));
    if (converts) needs.insert(needs.begin(), {"table", dtype, grid.largest()});
    return needs;
  };
  const auto run = [=](Core& core, const TileGrid& grid) {
    const int64_t picked_queue = converts ? 1 : 0;
    KeyReader reader(core, rows, picked_queue + 1, KeysToHold(grid));
    grid.ForEachTile(core.index(), [&](const Tile& tile) {
      const Span& items = tile.span(0);
      const Span keys = Span::Picked(reader.From(items.first, items.count).data, items.count);
      const Buffer picked = core.Load(picked_queue, {rows.table(), {keys, tile.span(1)}});
      core.Store(tile.box, converts ? Converted(core, picked, tile.box.count(), 0) : picked);
    });
  };
  kernel.stages.push_back({std::move(stage), {{{{rows.dense(), true}}}}, run, queues});
}

TiledKernel GatherKernel(const TiledCall& given) {
  TiledKernel kernel;
  const IndexedRows rows = RowsToGather(kernel, given);
  if (!rows.empty()) AddGather(kernel, "gather", rows);
  return kernel;
}

}  // namespace opsnn::sim::movement
