#include "backend/sim/local_memory.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "core/shape.h"

namespace opsnn::sim {
namespace {

constexpr std::string_view kStepNames[] = {"CopyIn", "Compute", "CopyOut", "Multiply"};
constexpr Problem kOverflows[] = {Problem::kUbOverflow, Problem::kOperandOverflow,
                                  Problem::kAccumulatorOverflow};

// The vector unit reaches everything, so that it can finish sums and prepare operands.
bool Reaches(Unit unit, Space space, bool writes) {
  if (unit == kMatrix) return space == kAccumulators || (space == kOperands && !writes);
  return unit == kCompute || space != (unit == kMoveIn ? kAccumulators : kOperands);
}

}  // namespace

int64_t LocalMemory::MakeQueue(std::string_view name, DType dtype, int64_t elements, int64_t depth,
                               Space space) {
  if (elements < 1 || depth < 1 || depth > kDeepestQueue) {
    findings_.Stop(Problem::kQueueMisuse, {.core = core_, .buffer = std::string(name)},
                   Concat("a queue needs 1 to ", kDeepestQueue,
                          " buffers of at least 1 element, given ", depth, " of ", elements));
  }
  const int64_t whole =
      RoundUp(Tamed(elements), space == kUnified ? 1 : kMatrixBlock * kMatrixBlock);
  const int64_t bytes = RoundUp(whole * SizeOf(dtype), profile_.block_bytes);
  const ByteRange range{used_bytes_[space], used_bytes_[space] + depth * bytes};
  used_bytes_[space] = range.end;
  shapes_.push_back({std::string(name), space, depth, bytes, range.begin});
  queues_.push_back({*names_.emplace(name).first, dtype, std::vector<Slot>(depth)});

  const int64_t capacities[] = {profile_.ub_bytes, profile_.operand_bytes,
                                profile_.accumulator_bytes};
  if (const int64_t capacity = capacities[space]; range.end > capacity) {
    findings_.Stop(kOverflows[space], {core_, 0, std::string(name), range},
                   Concat("this queue's ", depth, " x ", bytes, " bytes end ", range.end - capacity,
                          " bytes past the ", kSpaceNames[space], " buffer's ", capacity));
  }
  return std::ssize(queues_) - 1;
}

Buffer LocalMemory::Acquire(int64_t queue, std::optional<DType> dtype) {
  Queue& from = QueueOf(queue);
  const Buffer buffer{queue, shapes_[queue].acquired++};
  Slot& slot = from.slots[buffer.tile % std::ssize(from.slots)];
  if (slot.state != State::kFree) {
    Stop(Problem::kQueueMisuse, buffer, WholeOf(buffer),
         Concat("Acquire would wait for ever: tile ", slot.tile, " has not released this buffer"));
  }
  slot = {State::kHeld, buffer.tile, dtype.value_or(from.dtype)};
  return buffer;
}

void LocalMemory::Push(int64_t queue, const Buffer& buffer) {
  HeldSlot(queue, buffer, "Push").state = State::kQueued;
  queues_[queue].pushed.push_back(buffer.tile);
}

Buffer LocalMemory::Pop(int64_t queue) {
  Queue& from = QueueOf(queue);
  if (from.pushed.empty()) {
    const Buffer latest{queue, std::max<int64_t>(shapes_[queue].acquired - 1, 0)};
    Stop(Problem::kQueueMisuse, latest, WholeOf(latest),
         "Pop would wait for ever: nothing was pushed");
  }
  const Buffer buffer{queue, from.pushed.front()};
  from.pushed.pop_front();
  Slot& slot = SlotOf(buffer);
  slot.state = State::kHeld;
  slot.writers = slot.readers = 0;
  return buffer;
}

void LocalMemory::Release(int64_t queue, const Buffer& buffer) {
  HeldSlot(queue, buffer, "Release").state = State::kFree;
}

ByteRange LocalMemory::Touch(const Buffer& buffer, int64_t count, Unit unit, bool writes) {
  Slot& slot = SlotOf(buffer);
  const ByteRange whole = WholeOf(buffer);
  const int64_t begin = whole.begin + Tamed(buffer.offset) * SizeOf(slot.dtype);
  const ByteRange range{begin, begin + Tamed(count) * SizeOf(slot.dtype)};
  const auto stop = [&](Problem problem, const auto&... why) {
    Stop(problem, buffer, range, Concat(kStepNames[unit], writes ? " writes " : " reads ", why...));
  };

  const Space space = shapes_[buffer.queue].space;
  if (!Reaches(unit, space, writes)) {
    stop(Problem::kQueueMisuse, "the ", kSpaceNames[space], " buffer, which its unit cannot");
  }
  if (range.begin < whole.begin || range.end < range.begin || range.end > whole.end) {
    stop(Problem::kOutOfBounds, "outside its buffer, which is bytes [", whole.begin, ", ",
         whole.end, ") of the ", kSpaceNames[space], " buffer");
  }
  if (slot.state == State::kFree) {
    stop(Problem::kMissingWait, "a buffer that was released, which the next tile may be filling");
  }
  if (const unsigned others = (slot.writers | (writes ? slot.readers : 0)) & ~(1U << unit)) {
    stop(Problem::kMissingWait, "a buffer without waiting for ",
         kStepNames[std::countr_zero(others)],
         " to finish with it: Push the buffer, and use the one that Pop returns");
  }
  if (slot.state == State::kQueued)
    stop(Problem::kMissingWait, "a buffer that was pushed and not popped");
  if (count == 0) return range;

  if (!writes && !slot.filled.Contains(range)) {
    stop(Problem::kUninitialised, "elements that nothing has written since Acquire");
  }
  if (writes) slot.filled.Add(range);
  (writes ? slot.writers : slot.readers) |= 1U << unit;
  return range;
}

int64_t LocalMemory::PaddingAfter(const Buffer& buffer, int64_t count) {
  const Slot& slot = SlotOf(buffer);
  const int64_t end = WholeOf(buffer).begin + (buffer.offset + count) * SizeOf(slot.dtype);
  const int64_t limit = std::min(RoundUp(end, profile_.block_bytes), slot.filled.FirstFrom(end));
  return (limit - end) / SizeOf(slot.dtype);
}

Mover LocalMemory::MoverOf(const Buffer& buffer) {
  return {core_, buffer.tile, QueueOf(buffer.queue).name};
}

LocalMemory::Queue& LocalMemory::QueueOf(int64_t queue) {
  if (queue < 0 || queue >= std::ssize(queues_)) {
    findings_.Stop(Problem::kQueueMisuse, {.core = core_},
                   Concat("this core has no queue ", queue));
  }
  return queues_[queue];
}

LocalMemory::Slot& LocalMemory::SlotOf(const Buffer& buffer) {
  Queue& queue = QueueOf(buffer.queue);
  if (buffer.tile < 0 || buffer.tile >= shapes_[buffer.queue].acquired) {
    findings_.Stop(Problem::kQueueMisuse, MoverOf(buffer).At({}), "no such buffer was acquired");
  }
  Slot& slot = queue.slots[buffer.tile % std::ssize(queue.slots)];
  if (slot.tile != buffer.tile) {
    Stop(Problem::kMissingWait, buffer, WholeOf(buffer),
         Concat("the buffer is used after tile ", slot.tile, " has taken it over"));
  }
  return slot;
}

LocalMemory::Slot& LocalMemory::HeldSlot(int64_t queue, const Buffer& buffer,
                                         std::string_view action) {
  Slot& slot = SlotOf(buffer);
  if (buffer.queue != queue || slot.state != State::kHeld) {
    Stop(Problem::kQueueMisuse, buffer, WholeOf(buffer),
         Concat(action, " on queue ", QueueOf(queue).name,
                " takes a buffer from its own Acquire or Pop, once"));
  }
  return slot;
}

ByteRange LocalMemory::WholeOf(const Buffer& buffer) const {
  const QueueShape& shape = shapes_[buffer.queue];
  const int64_t begin = shape.address + buffer.tile % shape.depth * shape.bytes;
  return {begin, begin + shape.bytes};
}

void LocalMemory::Stop(Problem problem, const Buffer& buffer, ByteRange bytes,
                       std::string_view what) {
  findings_.Stop(problem, MoverOf(buffer).At(bytes), what);
}

}  // namespace opsnn::sim
