#include "api/handles.h"

#include <atomic>
#include <bit>

namespace opsnn {

void* FreshHandle() {
  static constinit std::atomic<uintptr_t> last = 0x0acc0000;
  return std::bit_cast<void*>(last += 16);
}

}  // namespace opsnn
