// The value type of formulas over integers. All widths are computed in 64 bits, and wrap.
#pragma once

#include "math/scalar.h"

namespace opsnn {

using Integer = Scalar<int64_t>;

OPSNN_HOST_DEVICE inline Integer operator+(Integer a, Integer b) {
  return Integer(uint64_t(a.raw) + uint64_t(b.raw));
}
OPSNN_HOST_DEVICE inline Integer operator-(Integer a, Integer b) {
  return Integer(uint64_t(a.raw) - uint64_t(b.raw));
}
OPSNN_HOST_DEVICE inline Integer operator*(Integer a, Integer b) {
  return Integer(uint64_t(a.raw) * uint64_t(b.raw));
}
OPSNN_HOST_DEVICE inline Integer operator-(Integer a) { return Integer(0) - a; }
OPSNN_HOST_DEVICE inline Integer Abs(Integer a) { return a.raw < 0 ? -a : a; }
OPSNN_HOST_DEVICE inline Integer MulAdd(Integer a, Integer b, Integer c) { return a * b + c; }
OPSNN_HOST_DEVICE inline Integer NegMulAdd(Integer a, Integer b, Integer c) { return c - a * b; }
OPSNN_HOST_DEVICE inline bool IsNan(Integer /*a*/) { return false; }

// The true quotient as Cast would convert it: cut toward zero and saturated, with 0 for 0 / 0.
OPSNN_HOST_DEVICE inline Integer operator/(Integer a, Integer b) {
  if (b.raw == 0) return Integer(a.raw > 0 ? INT64_MAX : a.raw < 0 ? INT64_MIN : 0);
  return Integer(a.raw == INT64_MIN && b.raw == -1 ? INT64_MAX : a.raw / b.raw);
}

// x + factor * a / b, exactly, and then converted in the same way.
OPSNN_HOST_DEVICE inline Integer AddQuotient(Integer x, Integer factor, Integer a, Integer b) {
  const __int128 dividend = __int128{factor.raw} * a.raw;
  if (b.raw == 0) return Integer(dividend > 0 ? INT64_MAX : dividend < 0 ? INT64_MIN : 0);
  __int128 sum = x.raw + dividend / b.raw;
  // The fraction that was cut off may lead back toward zero.
  const __int128 fraction = dividend % b.raw * (b.raw < 0 ? -1 : 1);
  if (sum > 0 && fraction < 0) --sum;
  if (sum < 0 && fraction > 0) ++sum;
  return Integer(sum > INT64_MAX   ? INT64_MAX
                 : sum < INT64_MIN ? INT64_MIN
                                   : static_cast<int64_t>(sum));
}

// As C's quotient, but that the lowest number over -1 wraps, and that no divisor traps.
OPSNN_HOST_DEVICE inline Integer TruncatedQuotient(Integer a, Integer b) {
  return b.raw == -1 ? -a : a / b;
}

// A count outside the width shifts every bit out.
OPSNN_HOST_DEVICE inline Integer operator<<(Integer a, Integer count) {
  return Integer(uint64_t(count.raw) < 64 ? uint64_t(a.raw) << count.raw : 0);
}
OPSNN_HOST_DEVICE inline Integer operator>>(Integer a, Integer count) {
  return Integer(a.raw >> (uint64_t(count.raw) < 64 ? count.raw : 63));
}
OPSNN_HOST_DEVICE inline Integer operator^(Integer a, Integer b) { return Integer(a.raw ^ b.raw); }

}  // namespace opsnn
