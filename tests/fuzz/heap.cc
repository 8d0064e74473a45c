#include "fuzz/heap.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace opsnn::test {
namespace {

std::atomic<int64_t> blocks, bytes, allowance;
std::atomic<bool> rationing, for_good;

void* Take(size_t size, size_t alignment) noexcept {
  if (rationing) {
    const int64_t left = allowance--;
    if (left == 0 || (left < 0 && for_good)) return nullptr;
  }
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, alignof(std::max_align_t)),
                     std::max<size_t>(size, 1)) != 0)
    return nullptr;
  ++blocks;
  bytes += static_cast<int64_t>(malloc_usable_size(block));
  return block;
}

void* TakeOrThrow(size_t size, size_t alignment) {
  void* block = Take(size, alignment);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void Give(void* block) noexcept {
  if (block == nullptr) return;
  --blocks;
  bytes -= static_cast<int64_t>(malloc_usable_size(block));
  std::free(block);
}

}  // namespace

HeapUse HeapInUse() { return {blocks, bytes}; }

Shortage::Shortage(int64_t granted, bool lasting) {
  allowance = granted;
  for_good = lasting;
  rationing = true;
}

Shortage::~Shortage() { rationing = false; }

bool Shortage::Struck() { return allowance < 0; }

}  // namespace opsnn::test

// Every form, since a sanitizer's runtime would otherwise supply the missing ones.
using opsnn::test::Give;
using opsnn::test::Take;
using opsnn::test::TakeOrThrow;
using Alignment = std::align_val_t;

void* operator new(size_t size) { return TakeOrThrow(size, 1); }
void* operator new[](size_t size) { return TakeOrThrow(size, 1); }
void* operator new(size_t size, Alignment to) { return TakeOrThrow(size, static_cast<size_t>(to)); }
void* operator new[](size_t size, Alignment to) {
  return TakeOrThrow(size, static_cast<size_t>(to));
}
void* operator new(size_t size, const std::nothrow_t&) noexcept { return Take(size, 1); }
void* operator new[](size_t size, const std::nothrow_t&) noexcept { return Take(size, 1); }
void operator delete(void* block) noexcept { Give(block); }
void operator delete[](void* block) noexcept { Give(block); }
void operator delete(void* block, size_t) noexcept { Give(block); }
void operator delete[](void* block, size_t) noexcept { Give(block); }
void operator delete(void* block, Alignment) noexcept { Give(block); }
void operator delete[](void* block, Alignment) noexcept { Give(block); }
void operator delete(void* block, size_t, Alignment) noexcept { Give(block); }
void operator delete[](void* block, size_t, Alignment) noexcept { Give(block); }
