// Prints the bytes that all threads ask of malloc and its relatives in an optimizer's first step on
// one fp32 tensor. Only a program can replace malloc for every library, so this is one.
// Usage: opsnn_allocations OPTIMIZER DEVICE ELEMENTS
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "workload/workload.h"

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

template <class Work>
size_t BytesAllocatedBy(Work work) {
  requested = 0;
  watching = true;
  work();
  watching = false;
  return requested;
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

int main(int argc, char** argv) try {
  using opsnn::bench::Workload;
  if (argc != 4) throw std::invalid_argument("expected an optimizer, a device and a size");
  // A descriptor must allocate, so this shows that the library's allocations are seen.
  const auto describe = [] { aclDestroyTensor(opsnn::demo::Describe({}, ACL_FLOAT, nullptr)); };
  if (BytesAllocatedBy(describe) == 0) throw std::runtime_error("cannot watch allocations");

  Workload(argv[1], ACL_FLOAT, {{1 << 18}}, argv[2]).Step();  // Starts the threads.
  // The first step on the tensor counts, or a buffer that is grown and then kept would be missed.
  Workload workload(argv[1], ACL_FLOAT, {{std::stoll(argv[3])}}, argv[2]);
  std::printf("%zu\n", BytesAllocatedBy([&] { workload.Step(); }));
  workload.CheckedStep();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
