// Values at addresses that need not be aligned for their type.
#pragma once

#include <cstring>

namespace opsnn {

template <class T>
T LoadUnaligned(const void* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

template <class T>
void StoreUnaligned(void* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

}  // namespace opsnn
