// The summary from which a variance is found in one pass.
#pragma once

#include <cmath>

#include "core/unaligned.h"
#include "engine/statistics.h"

namespace opsnn::cpu {

// Of some terms, whose number the caller knows.
struct TermSpread {
  double sum;
  double deviation;  // The sum of the squared distances from their mean.

  static TermSpread Of(double count, double shift, double sum, double squares) {
    const double deviation = squares - sum * sum / count;
    return {shift * count + sum, deviation < 0 ? 0 : deviation};
  }

  void Add(double count, const TermSpread& later, double later_count) {
    if (count == 0) {
      *this = later;
      return;
    }
    const double apart = later.sum / later_count - sum / count;
    deviation += later.deviation + apart * apart * (count * later_count / (count + later_count));
    sum += later.sum;
  }

  double Finished(const Variance& problem, double count) const {
    const double variance = deviation / std::max(count - problem.correction, 0.0);
    return problem.root ? std::sqrt(variance) : variance;
  }
};

// An infinite shift would turn an infinite mean into NaN.
inline double ShiftAt(const std::byte* x) {
  const auto first = LoadUnaligned<float>(x);
  return std::isfinite(first) ? first : 0;
}

}  // namespace opsnn::cpu
