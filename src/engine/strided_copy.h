// Copies a run of elements as they are, between any strides.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opsnn {

// Of 1, 2, 4 or 8 bytes each. Strides count elements.
void CopyElements(int size, std::byte* to, int64_t to_stride, const std::byte* from,
                  int64_t from_stride, int64_t count);

}  // namespace opsnn
