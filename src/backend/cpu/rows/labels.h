// Reads and checks the classes of a classification loss.
#pragma once

#include <cmath>

#include "backend/cpu/rows/series.h"
#include "engine/normalization.h"

namespace opsnn::rows {

// Keeps what each addition rounds away, which float64 results would show.
class LongSum {
 public:
  void operator+=(double term) {
    const double sum = sum_ + term, taken = sum - sum_;
    lost_ += (sum_ - (sum - taken)) + (term - taken);
    sum_ = sum;
  }
  double value() const { return std::isfinite(sum_) ? sum_ + lost_ : sum_; }

 private:
  double sum_ = 0, lost_ = 0;
};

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
