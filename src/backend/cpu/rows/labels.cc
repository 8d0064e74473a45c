#include "backend/cpu/rows/labels.h"

#include "backend/cpu/movement/row_major.h"
#include "core/error.h"

namespace opsnn::rows {

// Calls visit(row-major number, label).
template <class Visit>
void LabelReader::ForEachLabel(Visit visit) const {
  const TensorView& target = *labels_.target;
  if (target.size == 0) return;
  Axes<1> axes;
  for (int k = target.rank - 1; k >= 0; --k) axes.Add(target.dims[k], {target.strides[k]});
  axes.Merge();
  axes.ForEachRun(0, target.size, [&](const auto& at, int64_t done, int64_t length) {
    const LabelReader line = Along(at[0], axes[0].strides[0]);
    for (int64_t k = 0; k < length; ++k) visit(done + k, line[k]);
  });
}

int64_t LabelReader::Check() const {
  int64_t counted = 0;
  ForEachLabel([&](int64_t row, int64_t label) {
    counted += Ignores(label) ? 0 : 1;
    if (IsClass(label) || Ignores(label)) [[likely]]
      return;
    const TensorView& target = *labels_.target;
    Refuse("target: expected a class from 0 to ", labels_.classes - 1, " or ignoreIndex (",
           labels_.ignore_index, "), given ", int64_t{label}, " at position ",
           target.rank > 1 ? Concat(cpu::PositionOf(target, row)) : Concat(int64_t{row}));
  });
  return counted;
}

double LabelReader::CheckAndWeigh() const {
  const int64_t counted = Check();
  if (!has_weights()) return static_cast<double>(counted);
  LongSum total;
  ForEachLabel([&](int64_t /*row*/, int64_t label) {
    if (!Ignores(label)) total += WeightOf(label);
  });
  return total.value();
}

}  // namespace opsnn::rows
