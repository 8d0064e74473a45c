// Reads and writes single elements of any real dtype, for scalars, counters and slow paths.
#pragma once

#include "core/dtype.h"

namespace opsnn {

// Exact, but for 64-bit integers above 2^53. NaN for a dtype that is not real.
double LoadElement(DType dtype, const void* element);

// Takes a floating-point dtype, or int64. The 16-bit types are rounded from fp32.
void StoreElement(DType dtype, void* element, double value);

}  // namespace opsnn
