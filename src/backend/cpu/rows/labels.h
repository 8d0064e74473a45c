// Reads and checks the classes of a classification loss.
#pragma once

#include "backend/cpu/rows/series.h"
#include "engine/normalization.h"

namespace opsnn::rows {

inline int64_t LabelOf(const Labels& labels, int64_t row) {
  const std::byte* label = AddressOf(*labels.target, row);
  return labels.target->dtype == kInt64 ? LoadUnaligned<int64_t>(label)
                                        : LoadUnaligned<int32_t>(label);
}

inline double WeightOf(const Labels& labels, int64_t label) {
  return Read(labels.weight, label, 1);
}

inline bool IsReduced(const Labels& labels) { return labels.reduction != Labels::Reduction::kNone; }

inline double DivisorOf(const Labels& labels, double total_weight) {
  return labels.reduction == Labels::Reduction::kMean ? total_weight : 1;
}

// Refuses a label that is neither a class nor ignored.
void CheckLabels(const Labels& labels);

// Also returns the weight of all rows that count.
double CheckAndWeigh(const Labels& labels);

}  // namespace opsnn::rows
