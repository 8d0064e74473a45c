// A compensated sum of doubles.
#pragma once

#include <cmath>

namespace opsnn {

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

}  // namespace opsnn
