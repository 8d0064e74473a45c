// One core's memories: the queues carved from them, and the rules for using their buffers.
//
// The core's units run side by side, so what one has done to a buffer is certain to another only
// after a wait: the Pop that follows a Push, or the Acquire that follows a Release. The simulator
// itself does each step at once, and reports any access that lacks its wait.
#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backend/sim/byte_set.h"
#include "backend/sim/global_memory.h"
#include "backend/sim/timing.h"
#include "tiling/profile.h"

namespace opsnn::sim {

// Far beyond any buffer, yet safe to multiply by a size and a depth.
constexpr int64_t Tamed(int64_t elements) {
  return std::clamp(elements, -(int64_t{1} << 50), int64_t{1} << 50);
}

// The buffer that a queue handed out as its number `tile`, from element `offset` on.
struct Buffer {
  int64_t queue;
  int64_t tile;
  int64_t offset = 0;

  Buffer From(int64_t elements) const { return {queue, tile, Tamed(offset) + Tamed(elements)}; }
};

class LocalMemory {
 public:
  // `names` keeps the queues' names for longer than the core lives.
  LocalMemory(int64_t core, const HardwareProfile& profile, Findings& findings,
              std::set<std::string>& names)
      : core_(core), profile_(profile), findings_(findings), names_(names) {}

  // The matrix unit's buffers hold whole blocks of 16 x 16.
  int64_t MakeQueue(std::string_view name, DType dtype, int64_t elements, int64_t depth,
                    Space space = kUnified);

  // A buffer holds its queue's dtype, unless it is acquired for a narrower one.
  Buffer Acquire(int64_t queue, std::optional<DType> dtype = {});
  void Push(int64_t queue, const Buffer& buffer);
  Buffer Pop(int64_t queue);
  void Release(int64_t queue, const Buffer& buffer);

  // Checks that the unit may touch `count` elements now, notes that it has, and returns where
  // they lie.
  ByteRange Touch(const Buffer& buffer, int64_t count, Unit unit, bool writes);

  // How many elements after the first `count` lie in the same block and hold nothing yet.
  int64_t PaddingAfter(const Buffer& buffer, int64_t count);

  DType DTypeOf(const Buffer& buffer) { return SlotOf(buffer).dtype; }
  Mover MoverOf(const Buffer& buffer);
  const std::vector<QueueShape>& queues() const { return shapes_; }
  int64_t used_bytes(Space space) const { return used_bytes_[space]; }

 private:
  enum class State { kFree, kHeld, kQueued };

  struct Slot {
    State state = State::kFree;
    int64_t tile = -1;
    DType dtype;
    ByteSet filled;  // Since it was acquired.
    // The units that have touched it since the last wait, a bit each.
    unsigned writers;
    unsigned readers;
  };

  struct Queue {
    std::string_view name;
    DType dtype;
    std::vector<Slot> slots;
    std::deque<int64_t> pushed;
  };

  Queue& QueueOf(int64_t queue);
  Slot& SlotOf(const Buffer& buffer);
  Slot& HeldSlot(int64_t queue, const Buffer& buffer, std::string_view action);
  ByteRange WholeOf(const Buffer& buffer) const;
  [[noreturn]] void Stop(Problem problem, const Buffer& buffer, ByteRange bytes,
                         std::string_view what);

  int64_t core_;
  const HardwareProfile& profile_;
  Findings& findings_;
  std::set<std::string>& names_;
  std::vector<QueueShape> shapes_;
  std::vector<Queue> queues_;
  int64_t used_bytes_[kSpaces] = {};
};

}  // namespace opsnn::sim
