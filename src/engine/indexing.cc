#include "engine/indexing.h"

#include "core/error.h"
#include "math/element.h"

namespace opsnn {

Indexing::Indexing(Picks kind, const Tensors& tensors, int axis, std::string_view index_argument)
    : table(tensors.table),
      index(tensors.index),
      dense(tensors.dense),
      start(tensors.start != nullptr ? std::optional(*tensors.start) : std::nullopt),
      index_name(index_argument),
      extent(DimOf(table, axis)),
      step(StepOf(table, axis)),
      start_step(start ? StepOf(*start, axis) : 0) {
  const bool slices = kind == Picks::kSlices;
  // The dense tensor has this many axes in place of the indexed one.
  const int pick_rank = slices ? std::max(dense.rank - table.rank + 1, 0) : 1;
  if (empty()) picks.Add(0, {});
  for (int k = pick_rank - 1; k >= 0 && !empty(); --k) {
    const int own = slices ? k : axis;
    picks.Add(DimOf(index, own), {0, StepOf(index, own), StepOf(dense, axis + k), 0});
  }
  for (int k = table.rank - 1; k >= 0 && (slices ? table.size > 0 : !empty()); --k) {
    if (k == axis) continue;
    lanes.Add(DimOf(slices ? table : index, k),
              {StepOf(table, k), slices ? 0 : StepOf(index, k),
               StepOf(dense, k < axis ? k : k + pick_rank - 1), start ? StepOf(*start, k) : 0});
  }
  picks.Merge();
  lanes.SortBy(kTable);
  lanes.Merge();
}

void RefuseIndex(std::string_view name, const TensorView& index, int64_t least, int64_t end) {
  int64_t position[kMaxRank] = {};
  for (int axis = 0; axis >= 0;) {
    int64_t offset = 0;
    for (int k = 0; k < index.rank; ++k) offset += position[k] * StepOf(index, k);
    const int64_t value = LoadInteger(index.dtype, index.data() + offset * SizeOf(index.dtype));
    if (value < least || value >= end) {
      Refuse(name, ": expected values of at least ", least, " and below ", end, ", given ", value,
             " at position ", std::span<const int64_t>(position, index.rank));
    }
    // An axis of stride 0 holds nothing new.
    for (axis = index.rank - 1; axis >= 0; position[axis--] = 0) {
      if (StepOf(index, axis) != 0 && ++position[axis] < index.dims[axis]) break;
    }
  }
  Refuse(name, ": expected values that stay as they are during the call");
}

}  // namespace opsnn
