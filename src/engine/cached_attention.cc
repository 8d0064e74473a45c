#include "engine/cached_attention.h"

#include "core/error.h"
#include "core/shape.h"
#include "math/element.h"

namespace opsnn {

Heads HeadAxes::Of(const TensorView& view, int64_t features) const {
  const auto step = [&](int axis) { return axis >= 0 ? StepOf(view, axis) : 0; };
  return {{DataOf(view), view.dtype, step(position), step(rank - 1)},
          step(batch),
          head >= 0 ? step(head) : features * step(rank - 1)};
}

Sequence CachedAttentionProblem::SequenceOf(int64_t entry) const {
  IndexRange rows = key_lengths.Of(entry, keys.TensorOf(entry).dims[keys.axes.position]);
  rows.end += prefix_length;
  return {query_lengths.Of(entry, attention.in.queries), rows};
}

int64_t CachedAttentionProblem::PageOf(int64_t entry, int64_t index) const {
  const TensorView& table = *page_table;
  return LoadInteger(table.dtype,
                     ElementAt(table, entry * StepOf(table, 0) + index * StepOf(table, 1)));
}

void CachedAttentionProblem::CheckPageTable() const {
  for (int64_t entry = 0; page_table != nullptr && entry < attention.in.batch; ++entry) {
    const Sequence sequence = SequenceOf(entry);
    if (sequence.queries.empty() || sequence.keys.empty()) continue;
    const int64_t used = CeilDiv(sequence.keys.size(), page_rows);
    for (int64_t index = 0; index < used; ++index) {
      const int64_t page = PageOf(entry, index);
      if (page >= 0 && page < pages) continue;
      Refuse("blockTable: expected values of at least 0 and below ", pages, ", given ", page,
             " at position [", entry, ", ", index, "]");
    }
  }
}

}  // namespace opsnn
