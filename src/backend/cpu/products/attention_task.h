// What the tasks of attention and of its gradients share: scratch memory, and who does which work.
#pragma once

#include <atomic>
#include <new>

#include "backend/cpu/loops.h"
#include "backend/cpu/products/attention_tiling.h"
#include "backend/cpu/room.h"
#include "backend/cpu/task.h"

namespace opsnn::cpu {

class AttentionTaskBase : public CpuTask {
 protected:
  using CpuTask::CpuTask;

  static double ForwardFlops(const AttentionInputs& in) {
    return 2.0 * in.batch * in.heads() * in.queries * in.keys *
           (in.features + in.rope_features + in.value_features);
  }

  // Each unit multiplies so many rows by so many keys, with `depth` terms in all.
  EvenSplit Split(int64_t units, int64_t rows, int64_t keys, int64_t depth) const {
    constexpr double kLeastWork = 1 << 17;  // In multiply-adds, of which a load costs about 16.
    const double work = (rows + 16.0) * (keys + 16.0) * (depth + 16.0);
    return SplitEvenly(units, static_cast<int64_t>(kLeastWork / work), team_);
  }

  // What the threads share comes first in the scratch memory, and then what each has of its own.
  void Reserve(const Room& shared, int threads, const Room& own) {
    shared_bytes_ = shared.bytes();
    bytes_per_thread_ = kCacheLine + own.bytes();
    scratch_bytes_ = shared_bytes_ + threads * bytes_per_thread_;
  }

  Room RoomOf(int part, std::byte* scratch) const {
    return Room(scratch + shared_bytes_ + part * bytes_per_thread_ + kCacheLine);
  }

  // Each thread makes a worker, `start(room)`, and calls it with each unit of its run. Masks make
  // units unequal, so a thread that is done goes on with what its next neighbours have not begun.
  template <class Start>
  void Share(const EvenSplit& split, std::byte* scratch, const Start& start) const {
    if (split.units == 0) return;
    using Ticket = std::atomic<int64_t>;
    const auto place = [&](int part) { return scratch + shared_bytes_ + part * bytes_per_thread_; };
    for (int part = 0; part < split.parts; ++part) new (place(part)) Ticket(split.FirstOf(part));
    InParallel(split, [&](int part, int64_t /*first*/, int64_t /*end*/) {
      Room room = RoomOf(part, scratch);
      auto worker = start(room);
      for (int k = 0; k < std::min(split.parts, 1 + kNeighbours); ++k) {
        const int owner = (part + k) % split.parts;
        Ticket& next = *std::launder(reinterpret_cast<Ticket*>(place(owner)));
        const int64_t end = split.FirstOf(owner + 1);
        for (int64_t unit = 0; (unit = next.fetch_add(1, std::memory_order_relaxed)) < end;) {
          worker(unit);
        }
      }
    });
  }

 private:
  static constexpr int kNeighbours = 3;

  int64_t shared_bytes_ = 0, bytes_per_thread_ = 0;
};

}  // namespace opsnn::cpu
