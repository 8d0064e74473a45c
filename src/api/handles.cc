#include "api/handles.h"

#include <pthread.h>

#include <atomic>
#include <bit>

namespace opsnn {
namespace {

constinit std::mutex handle_mutex;

[[gnu::constructor]] void HoldAcrossForks() {
  const auto unlock = [] { handle_mutex.unlock(); };
  pthread_atfork([] { handle_mutex.lock(); }, unlock, unlock);
}

}  // namespace

std::mutex& HandleMutex() { return handle_mutex; }

void* FreshHandle() {
  static std::atomic<uintptr_t> last = 0x0acc0000;
  return std::bit_cast<void*>(last += 16);
}

}  // namespace opsnn
