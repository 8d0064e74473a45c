// Fills the places that a mask names from a source, in order. The cores first count their shares of
// the mask, which tells each where in the source it starts.
#include <cstring>

#include "backend/sim/movement/indexed_rows.h"
#include "backend/sim/movement/kernels.h"
#include "backend/sim/movement/partial_sums.h"
#include "core/error.h"
#include "engine/lowering.h"

namespace opsnn::sim::movement {
namespace {

int64_t TruesIn(const Core::Operand& flags, int64_t count) {
  return count - std::count(flags.data, flags.data + count, std::byte{0});
}

// Takes the source's elements from `taken` on, and returns how many.
int64_t FillTile(Core& core, const Region& region, const Tile& tile, int source, int64_t taken) {
  enum { kOut, kOld, kFlags, kSums, kTerms };
  const int64_t count = tile.box.count();
  Core::Operand flags{LoadBox(core, kFlags, tile.Of(region.lanes[kFlags]))};
  int64_t found = 0;
  if (core.Compute({&flags, 1}, count, 1)) {
    found = TruesIn(flags, count);
  } else if (tile.span(0).first < core.tensor(source).size()) {
    // A run without data takes the mask to be true for as long as the source lasts.
    taken = tile.span(0).first;
    found = std::min(count, core.tensor(source).size() - taken);
  }
  Core::Operand all[] = {{AcquireFor(core, kOut, tile.box.tensor), true},
                         {LoadBox(core, kOld, tile.box)},
                         flags,
                         {LoadBox(core, kTerms, {source, taken, found}), false, found}};
  if (core.Compute(all, count, 3)) {
    const int size = SizeOf(all[kOut].dtype);
    std::memcpy(all[kOut].data, all[kOld].data, count * size);
    for (int64_t k = 0, next = 0; k < count; ++k) {
      if (flags.data[k] == std::byte{0}) continue;
      std::memcpy(all[kOut].data + k * size, all[3].data + next++ * size, size);
    }
  }
  core.Store(tile.box, all[kOut].buffer);
  for (const Core::Operand& read : std::span(all).subspan(1)) core.Release(read.buffer);
  return found;
}

}  // namespace

TiledKernel MaskedScatterKernel(const TiledCall& given) {
  const auto problem = Lower<MaskedScatterProblem>(given.call);
  TiledKernel kernel{"The cores count their shares of the mask, and then fill them."};
  if (problem.x.size == 0) return kernel;
  if (const int64_t trues = given.with_data ? CountTrue(problem.mask) : 0;
      trues > problem.source.size) {
    Refuse("source: expected an element for each of the ", trues,
           " that the mask names, given shape ", problem.source.shape());
  }
  const int x = kernel.Add(ArgumentOf(given.call, problem.x, {RowMajorAxis(problem.x)}));
  const int mask =
      kernel.Add("mask", GlobalTensor::Role::kInput, problem.mask, {RowMajorAxis(problem.mask)});
  const int source =
      kernel.Add(ArgumentOf(given.call, problem.source, {RowMajorAxis(problem.source)}));
  const PartialSums counts(kernel, 1, given.profile);

  const auto count = [counts](Core& core, const TileGrid& grid) {
    PartialSums::Sums trues{};
    MapTiles(core, grid, [&](const Tile& tile, std::span<const Core::Operand> lanes) {
      trues[0] += static_cast<double>(TruesIn(lanes[0], tile.box.count()));
    });
    counts.Store(core, grid, {&trues, 1});
  };
  const auto fill = [counts, source](Core& core, const TileGrid& grid) {
    auto taken = static_cast<int64_t>(counts.Total(core, grid, 0, core.index())[0]);
    grid.ForEachTile(core.index(), [&](const Tile& tile) {
      taken += FillTile(core, grid.region(0), tile, source, taken);
    });
  };
  const auto queues = [counts, dtype = problem.source.dtype](const TileGrid& grid) {
    std::vector<QueueNeed> needs = counts(grid);
    needs.push_back({"source", dtype, grid.largest()});
    return needs;
  };
  // The mask has the narrowest elements, so it cuts both stages alike.
  kernel.stages.push_back({"count", {{{{mask}}, 1}}, count, counts});
  kernel.stages.push_back({"fill", {{{{x, true}, {x}, {mask}}}}, fill, queues, true});
  return kernel;
}

}  // namespace opsnn::sim::movement
