#include "api/slots.h"

#include <new>

#include "core/fork.h"

namespace opsnn::slots {
namespace {

constexpr uint64_t kOneGeneration = uint64_t{1} << (kKindBits + kPlaceBits + kChunkBits);

// A thread takes vacant slots from the shared list a batch at a time, and gives all of its own back
// when it has too many.
constexpr int kBatch = 128, kMostOwned = 4 * kBatch;

// TableMutex guards these two.
Slot* shared_vacant = nullptr;
uint64_t chunk_count = 0;

// It has no destructor, so it still serves the client's own static and thread-local destructors.
struct OwnSlots {
  Slot* vacant;
  int room;  // For more of them. It starts at 0, so that a thread's first Vacate sets it up.
};
thread_local OwnSlots own_slots;

Slot* Next(const Slot* slot) { return static_cast<Slot*>(slot->object); }

void GiveBack(OwnSlots& own) {
  own.room = kMostOwned;
  if (own.vacant == nullptr) return;
  Slot* last = own.vacant;
  while (Next(last) != nullptr) last = Next(last);
  const std::lock_guard lock(TableMutex());
  last->object = shared_vacant;
  shared_vacant = own.vacant;
  own.vacant = nullptr;
}

[[gnu::noinline]] void GiveBackNowAndAtThreadExit(OwnSlots& own) {
  struct AtExit {
    ~AtExit() { GiveBack(own_slots); }
  };
  thread_local const AtExit at_exit;
  GiveBack(own);
}

Slot* NewChunk() {
  constexpr uint64_t kSlots = 1 << kPlaceBits;
  if (chunk_count == std::size(chunks)) throw std::bad_alloc();
  Slot* const chunk = new Slot[kSlots];
  for (uint64_t place = 0; place < kSlots; ++place) {
    const uint64_t index = chunk_count * kSlots + place;
    chunk[place].key.store(kOneGeneration + (index << kKindBits), std::memory_order_relaxed);
    chunk[place].object = place + 1 < kSlots ? &chunk[place + 1] : nullptr;
  }
  chunks[chunk_count++].store(chunk, std::memory_order_release);
  return chunk;
}

[[gnu::noinline]] void TakeBatch(OwnSlots& own) {
  GiveBackNowAndAtThreadExit(own);
  const std::lock_guard lock(TableMutex());
  Slot* last = own.vacant = shared_vacant != nullptr ? shared_vacant : NewChunk();
  for (--own.room; own.room > kMostOwned - kBatch && Next(last) != nullptr; --own.room) {
    last = Next(last);
  }
  shared_vacant = Next(last);
  last->object = nullptr;
}

// Spares the later uses a second search for the thread's storage, which compilers would repeat.
OwnSlots& Own() {
  OwnSlots* own = &own_slots;
  asm("" : "+r"(own));
  return *own;
}

}  // namespace

void* Add(void* object, Kind kind) {
  OwnSlots& own = Own();
  if (own.vacant == nullptr) TakeBatch(own);
  Slot& slot = *own.vacant;
  own.vacant = Next(&slot);
  ++own.room;
  slot.object = object;
  void* const handle = std::bit_cast<void*>(slot.key.load(std::memory_order_relaxed));
  slot.key.store(KeyOf(handle, kind), std::memory_order_release);
  return handle;
}

void Vacate(Slot& slot) noexcept {
  uint64_t next_handle =
      (slot.key.load(std::memory_order_relaxed) >> kKindBits << kKindBits) + kOneGeneration;
  // After 2^32 uses the count starts again at 1, so that no handle is null.
  if (next_handle < kOneGeneration) next_handle += kOneGeneration;
  slot.key.store(next_handle, std::memory_order_relaxed);
  OwnSlots& own = Own();
  slot.object = own.vacant;
  own.vacant = &slot;
  if (--own.room < 0) GiveBackNowAndAtThreadExit(own);
}

void ChangeKind(const void* handle, Kind from, Kind to) noexcept {
  uint64_t key = KeyOf(handle, from);
  if (Slot* slot = SlotOf(handle, from)) slot->key.compare_exchange_strong(key, KeyOf(handle, to));
}

}  // namespace opsnn::slots
