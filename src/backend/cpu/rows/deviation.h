// The inverse deviation of a row, and the range of it in which the vector loops are right.
#pragma once

#include <bit>
#include <cmath>

#include "backend/cpu/rows/tile.h"

namespace opsnn::rows {

inline double InverseDeviation(double variance, double eps) {
  return 1 / std::sqrt(variance + eps);
}

// From the variance of the elements times `scale`.
inline double InverseDeviation(double variance, double eps, double scale) {
  if (scale == 1) return InverseDeviation(variance, eps);
  const double deviation = std::sqrt(variance) / scale, root = std::sqrt(std::abs(eps));
  if (eps >= 0) return 1 / std::hypot(deviation, root);
  if (scale > 1 && std::isinf(variance)) return HUGE_VAL;  // eps cancelled an ordinary variance.
  return 1 / (std::sqrt(deviation - root) * std::sqrt(deviation + root));
}

// Gathers whether every rstd lies from 2^-96 to 2^32, or for float64 from 2^-256 to 2^256. Squares
// that overflowed leave 0 or NaN, and any that underflowed do not count beside such a deviation.
// It works on the bits, so that a loop that feeds it still vectorises.
class RangeCheck {
 public:
  explicit RangeCheck(const Block& block)
      : least_(BitsOf(block.in_double ? 0x1p-256 : 0x1p-96)),
        width_(uint64_t{block.in_double ? 512U : 128U} << kFractionBits),
        far_(block.in_double ? 0 : 0x1p1019) {}

  RangeCheck& AddRstd(double rstd) {
    seen_ |= BitsOf(rstd) - least_;
    return *this;
  }

  // A sum only has to be finite.
  RangeCheck& AddSum(double sum) {
    seen_ |= BitsOf(sum - sum);  // NOLINT(misc-redundant-expression)
    return *this;
  }

  // From 32 deviations away from zero, what rounding took from a saved mean starts to show. The
  // product overflows just there. Float64 rows have nothing wider to hold a better mean in.
  RangeCheck& AddSavedMean(double mean, double rstd) { return AddSum(mean * rstd * far_); }

  bool passed() const { return seen_ < width_; }

 private:
  static constexpr int kFractionBits = 52;
  static uint64_t BitsOf(double x) { return std::bit_cast<uint64_t>(x); }

  uint64_t least_, width_, seen_ = 0;
  double far_;
};

inline bool IsInRange(const Block& block, double rstd) {
  return RangeCheck(block).AddRstd(rstd).passed();
}

// For a row that takes the wide loop. Double holds the squares of any fp32, and those of any
// float64 that is out of range after one of two powers of two. A tiny deviation beside a mean that
// is not tiny belongs to a constant row.
inline double WideScale(const Block& block, double rstd, double mean) {
  if (!block.in_double) return 1;
  if (!(rstd >= 0x1p256)) return 0x1p-600;
  return std::abs(mean) < 0x1p-100 ? 0x1p600 : 1;
}

// For Program::ScaleFor, where rstd alone decides.
inline double ScaleIfOutOfRange(const Block& block, double rstd, double mean) {
  return IsInRange(block, rstd) ? 0 : WideScale(block, rstd, mean);
}

}  // namespace opsnn::rows
