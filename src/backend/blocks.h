// An index of the memory that devices have allocated: which block, if any, holds an address.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace opsnn {

// Every block starts at a multiple of this.
inline constexpr size_t kBlockAlignment = 128;

struct Block {
  uintptr_t begin;
  size_t size;
  bool on_gpu;
  bool freed;  // By the client. The memory may live on, but not for new work.
};

// `owned` is at least `size` and 1, and counts any padding that no one else can be given. The
// memory's deleter must call RemoveBlock or RetireBlock before the address can be used again.
void AddBlock(const std::shared_ptr<std::byte>& memory, size_t size, size_t owned, bool on_gpu);
void RemoveBlock(const void* begin) noexcept;

// Removes the block, and passes `allocation` to std::free. For a small block both wait until others
// have been retired, so that a stale pointer to it is known for one, and is not some new block's.
void RetireBlock(const void* begin, void* allocation) noexcept;

void MarkBlockFreed(const void* begin) noexcept;

// Keeps the block that holds the address from being released. Null if there is none.
std::shared_ptr<std::byte> ShareBlock(const void* address);

// The exact answer, which takes a lock. Returns false if no block holds the address.
bool FindBlock(uintptr_t address, Block& found);

// What the quick answer says.
enum class Fit {
  kNoBlock,  // No block holds the address.
  kOnHost,   // One does, is not freed, and holds all of the range too.
  kOnGpu,    // Likewise.
  kUnsure,   // Ask FindBlock.
};

// Every call reads the index, so that part of it is in line. Only blocks.cc writes it.
namespace block_index {

// A radix tree over addresses, like a page table. An entry covers 1 GiB, 2 MiB, 4 KiB or 128 bytes.
inline constexpr int kLevels = 4;
inline constexpr int kShifts[kLevels + 1] = {48, 30, 21, 12, 7};
static_assert(size_t{1} << kShifts[kLevels] == kBlockAlignment);

constexpr size_t EntriesAt(int level) { return size_t{1} << (kShifts[level] - kShifts[level + 1]); }

// Null, the Bounds of the one block in its range, or one byte past the start of a finer table.
using Entry = std::atomic<std::byte*>;

struct Bounds {
  std::atomic<uintptr_t> begin;
  std::atomic<uintptr_t> end;  // 0 once the block is freed.
  std::atomic<Fit> fit;
};

[[gnu::visibility("hidden")]] inline constinit Entry root[EntriesAt(0)];
[[gnu::visibility("hidden")]] inline constinit std::atomic<bool> any_blocks;
[[gnu::visibility("hidden")]] inline constinit std::atomic<uint64_t> freed_count;

inline bool IsTable(const std::byte* entry) {
  return (reinterpret_cast<uintptr_t>(entry) & 1) != 0;
}
inline Entry* TableOf(std::byte* entry) { return reinterpret_cast<Entry*>(entry - 1); }

inline Entry& EntryFor(Entry* table, int level, uintptr_t address) {
  return table[(address >> kShifts[level + 1]) % EntriesAt(level)];
}

inline Bounds* Lookup(uintptr_t address) {
  std::byte* entry = EntryFor(root, 0, address).load(std::memory_order_acquire);
#pragma GCC unroll 3
  for (int level = 1; level < kLevels; ++level) {
    if (!IsTable(entry)) break;
    entry = EntryFor(TableOf(entry), level, address).load(std::memory_order_acquire);
  }
  return reinterpret_cast<Bounds*>(entry);
}

}  // namespace block_index

// The quick answer, which takes no lock: how a range fits the block that holds `address`.
inline Fit FitInBlock(uintptr_t address, uintptr_t begin, uintptr_t end) {
  const block_index::Bounds* bounds = block_index::Lookup(address);
  if (bounds == nullptr) return Fit::kNoBlock;
  const uintptr_t first = bounds->begin.load(std::memory_order_acquire);
  const uintptr_t last = bounds->end.load(std::memory_order_acquire);
  // Reading the beginning again shows that both ends are of one block.
  const bool inside = first <= begin && begin < end && end <= last &&
                      first == bounds->begin.load(std::memory_order_relaxed);
  return inside ? bounds->fit.load(std::memory_order_relaxed) : Fit::kUnsure;
}

// False until the first block is added, which spares programs with their own memory all lookups.
inline bool AnyBlocks() { return block_index::any_blocks; }

// How often MarkBlockFreed has been called.
inline uint64_t FreedBlockCount() { return block_index::freed_count; }

}  // namespace opsnn
