#include "allocations.h"

#include <atomic>
#include <cerrno>
#include <cstdlib>

// glibc's allocator, under the names that stay reachable when a program defines malloc.
void* GlibcMalloc(size_t size) asm("__libc_malloc");
void* GlibcCalloc(size_t count, size_t size) asm("__libc_calloc");
void* GlibcRealloc(void* block, size_t size) asm("__libc_realloc");
void* GlibcMemalign(size_t alignment, size_t size) asm("__libc_memalign");

namespace {

std::atomic<bool> watching = false;
std::atomic<size_t> requested = 0;

size_t Counted(size_t size) {
  if (watching.load(std::memory_order_relaxed)) requested += size;
  return size;
}

}  // namespace

extern "C" {

void* malloc(size_t size) noexcept { return GlibcMalloc(Counted(size)); }

void* calloc(size_t count, size_t size) noexcept {
  Counted(count * size);
  return GlibcCalloc(count, size);
}

void* realloc(void* block, size_t size) noexcept { return GlibcRealloc(block, Counted(size)); }

void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return GlibcMemalign(alignment, Counted(size));
}

int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = GlibcMemalign(alignment, Counted(size));
  return *block == nullptr ? ENOMEM : 0;
}

}  // extern "C"

namespace opsnn::bench {

size_t BytesAllocatedBy(const std::function<void()>& work) {
  requested = 0;
  watching = true;
  work();
  watching = false;
  return requested;
}

void MallocAndFree() { free(GlibcMalloc(64)); }

}  // namespace opsnn::bench
