// Each index i, counts[i] times. A core reads the counts as far as its share of the result needs.
#include <utility>

#include "backend/sim/movement/indexed_rows.h"
#include "backend/sim/movement/kernels.h"
#include "core/error.h"
#include "engine/compaction.h"
#include "engine/lowering.h"
#include "math/element.h"

namespace opsnn::sim::movement {
namespace {

void CheckRepetition(const Repetition& problem) {
  ExpectIndicesWithin("repeats", problem.counts, 0, int64_t{1} << 52);
  const GlobalAxis all = RowMajorAxis(problem.counts);
  int64_t sum = 0;
  for (int64_t i = 0; i < problem.counts.size; ++i) {
    sum += LoadInteger(problem.counts.dtype, ElementAt(problem.counts, all.OffsetsOf(i)[0]));
    sum = std::min(sum, kMaxExtentBytes);
  }
  if (sum != problem.out.size) {
    Refuse("outputSize: expected ", sum, ", the sum of repeats, given ", problem.out.size);
  }
}

int64_t CountsToHold(const TileGrid& grid) { return RoundUp(grid.largest(), grid.block_bytes()); }

void RepeatIndexes(Core& core, const TileGrid& grid, int counts) {
  const int64_t size = core.tensor(counts).size();
  const int64_t capacity = CountsToHold(grid);
  Core::Operand held{};
  int64_t first = 0, end = 0;   // The counts in that buffer.
  int64_t next = 0, reach = 0;  // The indexes before `next` fill the result up to `reach`.
  const auto load = [&] {
    if (end > 0) core.Release(held.buffer);
    first = std::exchange(end, std::min(end + capacity, size));
    held = {core.Load(1, {counts, first, end - first})};
    core.Compute({&held, 1}, end - first, 2);
  };
  grid.ForEachTile(core.index(), [&](const Tile& tile) {
    const Span& span = tile.span(0);
    Core::Operand out{core.local().Acquire(0), true};
    if (!core.Compute({&out, 1}, span.count, 2)) {
      // A run without data takes the counts to be equal.
      while (__int128{end} * grid.elements() < __int128{span.first + span.count} * size) load();
      return core.Store(tile.box, out.buffer);
    }
    for (int64_t k = 0; k < span.count; ++k) {
      for (; reach <= span[k]; ++next) {
        if (next == end) load();
        reach += LoadInteger(held.dtype, held.data + (next - first) * SizeOf(held.dtype));
      }
      StoreElement(out.dtype, out.data + k * SizeOf(out.dtype), static_cast<double>(next - 1));
    }
    core.Store(tile.box, out.buffer);
  });
}

}  // namespace

TiledKernel RepetitionKernel(const TiledCall& given) {
  const auto problem = Lower<Repetition>(given.call);
  if (given.with_data) CheckRepetition(problem);
  TiledKernel kernel{"A core reads the counts as far as its share of the result needs."};
  if (problem.out.size == 0) return kernel;
  const int counts =
      kernel.Add(ArgumentOf(given.call, problem.counts, {RowMajorAxis(problem.counts)}));
  const int out = kernel.Add(ArgumentOf(given.call, problem.out, {RowMajorAxis(problem.out)}));
  kernel.stages.push_back(
      {"repeat",
       {{{{out, true}}}},
       [counts](Core& core, const TileGrid& grid) { RepeatIndexes(core, grid, counts); },
       [dtype = problem.counts.dtype](const TileGrid& grid) {
         return std::vector<QueueNeed>{{"repeats", dtype, CountsToHold(grid)}};
       }});
  return kernel;
}

}  // namespace opsnn::sim::movement
