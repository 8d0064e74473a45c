#include "engine/strided_copy.h"

#include <cstring>

#include "core/unaligned.h"

namespace opsnn {
namespace {

// The constant strides let the compiler use vectors for broadcasts and for interleaved pairs.
template <class T>
void CopyStrided(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride,
                 int64_t count) {
  const auto copy = [=](int64_t to_step, int64_t from_step) {
    constexpr int64_t kSize = sizeof(T);
    // Rolled, it takes twice as long wherever the linker lays it across a cache line.
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      StoreUnaligned(to + i * to_step * kSize, LoadUnaligned<T>(from + i * from_step * kSize));
    }
  };
  if (to_stride != 1) return copy(to_stride, from_stride);
  if (from_stride == 2) return copy(1, 2);
  if (from_stride != 0) return copy(1, from_stride);
  const T value = LoadUnaligned<T>(from);
  for (int64_t i = 0; i < count; ++i) StoreUnaligned(to + i * sizeof(T), value);
}

}  // namespace

void CopyElements(int size, std::byte* to, int64_t to_stride, const std::byte* from,
                  int64_t from_stride, int64_t count) {
  if (count == 0) return;
  if (to_stride == 1 && from_stride == 1) {
    std::memmove(to, from, count * size);
  } else if (size == 1) {
    CopyStrided<uint8_t>(to, to_stride, from, from_stride, count);
  } else if (size == 2) {
    CopyStrided<uint16_t>(to, to_stride, from, from_stride, count);
  } else if (size == 4) {
    CopyStrided<uint32_t>(to, to_stride, from, from_stride, count);
  } else {
    CopyStrided<uint64_t>(to, to_stride, from, from_stride, count);
  }
}

}  // namespace opsnn
