#include "backend/cpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>

#include "backend/blocks.h"
#include "core/error.h"

namespace opsnn::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kLargest = size_t{1} << 40;

// An operator walks many arrays in step. If they all started on a huge page, they would compete
// for the same few sets of every cache.
size_t NextStagger() {
  static std::atomic<size_t> allocations;
  return allocations++ % 16 * (4096 + 2 * kBlockAlignment);
}

}  // namespace

std::shared_ptr<std::byte> Allocate(size_t bytes, bool huge_pages) {
  const bool huge = huge_pages && bytes >= kHugePage;
  const size_t stagger = huge ? NextStagger() : 0;
  // With at least a byte of padding, a pointer just past the end is known to be this block's.
  const size_t owned = (bytes / kBlockAlignment + 1) * kBlockAlignment;
  void* block = nullptr;
  if (bytes >= kLargest ||
      posix_memalign(&block, huge ? kHugePage : kBlockAlignment, owned + stagger) != 0) {
    Fail(Fault::kNoMemory, "size: expected an amount that the system can supply, given ", bytes,
         " bytes");
  }
  // Only advice: ordinary pages serve where there are no huge ones.
  if (huge) madvise(block, bytes + stagger, MADV_HUGEPAGE);
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(block) + stagger,
                                    [block](std::byte* begin) { RetireBlock(begin, block); });
  AddBlock(memory, bytes, owned, false);
  return memory;
}

bool HardwarePrefetchesUpdates() {
#if defined(__x86_64__)
  // Zen 4 is of the same family.
  return __builtin_cpu_is("amdfam19h") && !__builtin_cpu_supports("avx512f");
#else
  return false;
#endif
}

MemoryInfo SystemMemory() {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  MemoryInfo info{.free = page * sysconf(_SC_AVPHYS_PAGES),
                  .total = page * sysconf(_SC_PHYS_PAGES)};
  // Unlike the count of free pages, this includes the file cache, which gives way on demand.
  std::ifstream file("/proc/meminfo");
  std::string key;
  for (size_t kib = 0; file >> key >> kib; file.ignore(std::numeric_limits<int>::max(), '\n')) {
    if (key == "MemAvailable:") info.free = kib * 1024;
  }
  return info;
}

}  // namespace opsnn::cpu
