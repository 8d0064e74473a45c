// Reads and writes single elements of any real dtype, for scalars, counters and slow paths.
#pragma once

#include <bit>
#include <cfloat>
#include <cmath>
#include <type_traits>

#include "core/dtype.h"
#include "core/host_device.h"
#include "core/unaligned.h"

namespace opsnn {

// Toward zero, saturating. NaN gives 0.
OPSNN_HOST_DEVICE inline int64_t Truncate(double x) {
  if (x >= 0x1p63) return INT64_MAX;
  if (x < -0x1p63) return INT64_MIN;
  return x == x ? static_cast<int64_t>(x) : 0;  // NOLINT(misc-redundant-expression)
}

// Rounding to odd cuts bits off and sets the last one left if any of them was set. A later rounding
// to at least two bits fewer then gives what rounding the original would, where rounding to nearest
// twice may break a tie that the first rounding made.
template <int kCutBits>
OPSNN_HOST_DEVICE uint64_t RoundToOdd(uint64_t bits) {
  constexpr uint64_t kCut = (uint64_t{1} << kCutBits) - 1;
  return (bits | ((bits & kCut) + kCut)) & ~kCut;
}

// A double that rounds to any narrower float as the integer does.
template <class Whole>
OPSNN_HOST_DEVICE double OddDouble(Whole x) {
  if constexpr (sizeof(Whole) == 8) {
    const auto rough = static_cast<double>(x);
    if (rough >= 0x1p53 || rough <= -0x1p53) x = static_cast<Whole>(RoundToOdd<11>(x));
  }
  return static_cast<double>(x);
}

// An fp32 that rounds to 16 bits as x does. It keeps 13 bits, which fp32 holds exactly down to well
// below the least bfloat16.
template <class Number>
OPSNN_HOST_DEVICE float OddFloat(Number x) {
  if constexpr (std::is_same_v<Number, float>) {
    return x;
  } else if constexpr (std::is_integral_v<Number>) {
    return OddFloat(OddDouble(x));
  } else {
    return static_cast<float>(std::bit_cast<double>(RoundToOdd<40>(std::bit_cast<uint64_t>(x))));
  }
}

// Whether a finite number other than 0 would overflow in fp32, or lose digits to underflow.
inline bool IsBeyondFloat32(double number) {
  const double magnitude = std::abs(number);
  if (magnitude < FLT_MIN) return magnitude > 0;
  return magnitude > FLT_MAX && std::isfinite(number) && std::isinf(static_cast<float>(number));
}

// Exact, but for 64-bit integers above 2^53. NaN for a dtype that is not real.
double LoadElement(DType dtype, const void* element);

// Exact for an integer dtype. Anything else is cut toward zero and saturates; NaN gives 0.
int64_t LoadInteger(DType dtype, const void* element);

// Floats are rounded once. Narrow integers wrap.
void StoreElement(DType dtype, void* element, double value);

// What is read back once a value has been stored.
double RoundedTo(DType dtype, double value);

}  // namespace opsnn
