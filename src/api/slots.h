// Handles for descriptors and executors, which come and go with every call. A handle is no address:
// it names a slot of a table, and how often that slot has been used. So a stale one stays stale
// whatever takes its place. Looking one up takes no lock, and each thread has slots of its own.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

namespace opsnn::slots {

enum Kind : uint64_t {
  kVacant,
  kTensor,
  kScalar,
  kIntArray,
  kFloatArray,
  kBoolArray,
  kTensorList,
  kScalarList,
  kExecutor,
  kRepeatableExecutor,
};

// A handle has 32 bits of generation, 16 of chunk, 12 of place in the chunk, and 4 zeros.
inline constexpr int kKindBits = 4, kPlaceBits = 12, kChunkBits = 16;

struct Slot {
  std::atomic<uint64_t> key;  // The handle plus the kind.
  void* object;               // Of a vacant slot: the next vacant one.
};

[[gnu::visibility("hidden")]] inline constinit std::atomic<Slot*> chunks[1 << kChunkBits];

inline uint64_t KeyOf(const void* handle, Kind kind) {
  return std::bit_cast<uint64_t>(handle) + kind;
}

// Null unless the handle is live and of this kind. Any value may be passed.
inline Slot* SlotOf(const void* handle, Kind kind) {
  const uint32_t index = static_cast<uint32_t>(std::bit_cast<uint64_t>(handle)) >> kKindBits;
  Slot* const chunk = chunks[index >> kPlaceBits].load(std::memory_order_acquire);
  if (chunk == nullptr) return nullptr;
  Slot& slot = chunk[index % (1 << kPlaceBits)];
  return slot.key.load(std::memory_order_acquire) == KeyOf(handle, kind) ? &slot : nullptr;
}

inline void* Find(const void* handle, Kind kind) {
  const Slot* slot = SlotOf(handle, kind);
  return slot != nullptr ? slot->object : nullptr;
}

// Returns the object's handle, which is never null.
void* Add(void* object, Kind kind);

// Makes the slot's handle stale.
void Vacate(Slot& slot) noexcept;

// Finds and vacates. Of threads that race, one gets the object and the others null.
inline void* Remove(const void* handle, Kind kind) {
  Slot* const slot = SlotOf(handle, kind);
  uint64_t key = KeyOf(handle, kind);
  if (slot == nullptr || !slot->key.compare_exchange_strong(key, KeyOf(handle, kVacant)))
    return nullptr;
  void* const object = slot->object;
  Vacate(*slot);
  return object;
}

// Does nothing unless the handle is live and of kind `from`.
void ChangeKind(const void* handle, Kind from, Kind to) noexcept;

}  // namespace opsnn::slots
