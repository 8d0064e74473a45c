#include "backend/cpu/rows/labels.h"

#include "core/error.h"

namespace opsnn::rows {

int64_t LabelReader::Check() const {
  int64_t counted = 0;
  for (int64_t row = 0; row < rows(); ++row) {
    const int64_t label = (*this)[row];
    counted += Ignores(label) ? 0 : 1;
    if (IsClass(label) || Ignores(label)) [[likely]]
      continue;
    Refuse("target: expected a class from 0 to ", labels_.classes - 1, " or ignoreIndex (",
           labels_.ignore_index, "), given ", int64_t{label}, " at position ", int64_t{row});
  }
  return counted;
}

double LabelReader::CheckAndWeigh() const {
  const int64_t counted = Check();
  if (!has_weights()) return static_cast<double>(counted);
  LongSum total;
  for (int64_t row = 0; row < rows(); ++row) {
    const int64_t label = (*this)[row];
    if (!Ignores(label)) total += WeightOf(label);
  }
  return total.value();
}

}  // namespace opsnn::rows
