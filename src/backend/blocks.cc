// Writers hold TableMutex, and readers need not: tables and records are reused but never freed, so
// a reader that races with a writer reads stale values at worst. Only an address that no live block
// holds can meet those, and a stale block does not hold it either, which leaves the reader unsure.
#include "backend/blocks.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "core/fork.h"

namespace opsnn {
namespace {

using namespace block_index;

struct Record : Bounds {
  Block block;
  size_t owned;
  std::weak_ptr<std::byte> memory;
  void* allocation;  // Once it is retired.
  Record* next;      // Spare or retired.
};

struct Leaf {
  Entry entries[EntriesAt(kLevels - 1)];
  Leaf* next;
};

Record* spare_records = nullptr;
Leaf* spare_leaves = nullptr;

// Few enough bytes that a program that allocates in a loop still finds them in the cache.
constexpr size_t kMostRetiredBytes = size_t{1} << 20, kLargestRetired = kMostRetiredBytes / 4;
Record* oldest_retired = nullptr;
Record* newest_retired = nullptr;
size_t retired_bytes = 0;

// Zeroed, and kept for good. The allocations are chained by their first words, for leak checkers,
// which do not follow the tree's pointers into the middle of a table.
void* last_permanent = nullptr;

template <class T>
T* Permanent(size_t count) {
  static_assert(alignof(T) <= sizeof(void*));
  auto* link = static_cast<void**>(std::calloc(1, sizeof(void*) + count * sizeof(T)));
  if (link == nullptr) throw std::bad_alloc();
  *link = std::exchange(last_permanent, link);
  auto* memory = reinterpret_cast<T*>(link + 1);
  std::uninitialized_value_construct_n(memory, count);
  return memory;
}

template <class T>
T* Reuse(T*& spare) {
  return spare != nullptr ? std::exchange(spare, spare->next) : Permanent<T>(1);
}

// Tables above the leaves stay for good. They take 0.2% of the addresses that they have covered.
Entry* NewTable(int level) {
  return level == kLevels - 1 ? Reuse(spare_leaves)->entries : Permanent<Entry>(EntriesAt(level));
}

void ReclaimIfEmpty(Entry& parent) {
  auto* leaf = reinterpret_cast<Leaf*>(TableOf(parent));
  if (std::ranges::any_of(leaf->entries, [](const Entry& entry) { return entry != nullptr; }))
    return;
  parent.store(nullptr, std::memory_order_release);
  leaf->next = std::exchange(spare_leaves, leaf);
}

// Points the entries from `begin` to `end` at a record. Clearing them, with null, cannot fail.
void Assign(Entry* table, int level, uintptr_t begin, uintptr_t end, Bounds* record) {
  const uintptr_t span = uintptr_t{1} << kShifts[level + 1];
  for (uintptr_t stop = 0; begin < end; begin = stop) {
    stop = std::min(end, (begin | (span - 1)) + 1);
    Entry& entry = EntryFor(table, level, begin);
    if (!IsTable(entry)) {
      if (record == nullptr || stop - begin == span || level == kLevels - 1) {
        entry.store(reinterpret_cast<std::byte*>(record), std::memory_order_release);
        continue;
      }
      entry.store(reinterpret_cast<std::byte*>(NewTable(level + 1)) + 1, std::memory_order_release);
    }
    Assign(TableOf(entry), level + 1, begin, stop, record);
    if (record == nullptr && level + 1 == kLevels - 1) ReclaimIfEmpty(entry);
  }
}

// With the lock held.
Record* RecordHolding(uintptr_t address) {
  Record* const record = static_cast<Record*>(Lookup(address));
  return record != nullptr && address - record->block.begin < record->owned ? record : nullptr;
}

Record* RecordHolding(const void* address) {
  return RecordHolding(reinterpret_cast<uintptr_t>(address));
}

void Erase(Record& record) {
  record.end.store(0, std::memory_order_relaxed);
  Assign(root, 0, record.block.begin, record.block.begin + record.owned, nullptr);
  record.memory.reset();
  record.next = std::exchange(spare_records, &record);
}

}  // namespace

void AddBlock(const std::shared_ptr<std::byte>& memory, size_t size, size_t owned, bool on_gpu) {
  const auto begin = reinterpret_cast<uintptr_t>(memory.get());
  const std::lock_guard lock(TableMutex());
  Record& record = *Reuse(spare_records);
  record.begin.store(begin, std::memory_order_release);
  record.end.store(begin + size, std::memory_order_release);
  record.fit.store(on_gpu ? Fit::kOnGpu : Fit::kOnHost, std::memory_order_relaxed);
  record.block = {begin, size, on_gpu, false};
  record.owned = owned;
  record.memory = memory;
  try {
    Assign(root, 0, begin, begin + owned, &record);
  } catch (const std::bad_alloc&) {
    Erase(record);
    throw;
  }
  if (!any_blocks) any_blocks = true;
}

void RemoveBlock(const void* begin) noexcept {
  const std::lock_guard lock(TableMutex());
  if (Record* record = RecordHolding(begin)) Erase(*record);
}

void RetireBlock(const void* begin, void* allocation) noexcept {
  std::unique_lock lock(TableMutex());
  Record* const record = RecordHolding(begin);
  if (record == nullptr || record->owned > kLargestRetired) {
    if (record != nullptr) Erase(*record);
    lock.unlock();
    return std::free(allocation);
  }
  record->memory.reset();
  record->allocation = allocation;
  (newest_retired != nullptr ? newest_retired->next : oldest_retired) = record;
  newest_retired = record;
  for (retired_bytes += record->owned; retired_bytes > kMostRetiredBytes;) {
    Record& oldest = *std::exchange(oldest_retired, oldest_retired->next);
    retired_bytes -= oldest.owned;
    Erase(oldest);
    std::free(oldest.allocation);
  }
}

void MarkBlockFreed(const void* begin) noexcept {
  const std::lock_guard lock(TableMutex());
  if (Record* record = RecordHolding(begin)) {
    record->block.freed = true;
    record->end.store(0, std::memory_order_relaxed);
  }
  ++freed_count;
}

std::shared_ptr<std::byte> ShareBlock(const void* address) {
  const std::lock_guard lock(TableMutex());
  const Record* record = RecordHolding(address);
  return record != nullptr ? record->memory.lock() : nullptr;
}

bool FindBlock(uintptr_t address, Block& found) {
  const std::lock_guard lock(TableMutex());
  const Record* record = RecordHolding(address);
  if (record != nullptr) found = record->block;
  return record != nullptr;
}

}  // namespace opsnn
