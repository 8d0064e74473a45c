// Reads and writes single elements of any real dtype, for scalars, counters and slow paths.
#pragma once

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

// Exact, but for 64-bit integers above 2^53. NaN for a dtype that is not real.
double LoadElement(DType dtype, const void* element);

// Exact for an integer dtype. Anything else is cut toward zero and saturates; NaN gives 0.
int64_t LoadInteger(DType dtype, const void* element);

// The 16-bit floats are rounded from fp32. Narrow integers wrap.
void StoreElement(DType dtype, void* element, double value);

}  // namespace opsnn
