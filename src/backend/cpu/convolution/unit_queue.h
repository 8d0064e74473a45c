// Hands out the units of a pass. A thread starts on its own run, and then helps with its
// neighbours', so that a core which is slowed down does not hold up every layer.
#pragma once

#include <atomic>
#include <new>

#include "backend/cpu/loops.h"
#include "tiling/even_split.h"
#include "tiling/window.h"

namespace opsnn::cpu {

class UnitQueue {
 public:
  static int64_t BytesFor(const EvenSplit& split) { return split.parts * int64_t{sizeof(Cursor)}; }

  // `room` is aligned to a cache line.
  UnitQueue(const EvenSplit& split, std::byte* room)
      : split_(split), cursors_(reinterpret_cast<Cursor*>(room)) {
    for (int part = 0; part < split.parts; ++part)
      new (cursors_ + part) Cursor{split.FirstOf(part)};
  }

  // Calls work(units) until none are left nearby, with up to together(first) units at a time.
  template <class Together, class Work>
  void Drain(int part, const Together& together, const Work& work) {
    for (int k = 0; k < std::min(split_.parts, 1 + kNeighbours); ++k) {
      const int owner = (part + k) % split_.parts;
      std::atomic<int64_t>& next = cursors_[owner].next;
      const int64_t end = split_.FirstOf(owner + 1);
      for (int64_t unit = next.load(std::memory_order_relaxed); unit < end;) {
        const int64_t count = std::min<int64_t>(together(unit), end - unit);
        if (!next.compare_exchange_weak(unit, unit + count, std::memory_order_relaxed)) continue;
        work(Interval{unit, count});
        unit += count;
      }
    }
  }

 private:
  static constexpr int kNeighbours = 3;

  struct alignas(kCacheLine) Cursor {
    std::atomic<int64_t> next;
  };

  const EvenSplit split_;
  Cursor* const cursors_;
};

}  // namespace opsnn::cpu
