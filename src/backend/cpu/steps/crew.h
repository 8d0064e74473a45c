// The threads that work on one tensor together. That may be the calling thread alone.
#pragma once

#include "backend/cpu/loops.h"
#include "backend/cpu/threads.h"
#include "core/shape.h"
#include "math/float_mode.h"
#include "tiling/even_split.h"

namespace opsnn::cpu {

struct Crew {
  int threads;
  Subnormals subnormals = Subnormals::kKeep;

  // Calls work(part, first unit, end unit) in one parallel region, with at least `least` units to
  // a part. Parts are numbered below `threads`.
  template <class Work>
  void Share(int64_t units, int64_t least, const Work& work) const {
    const EvenSplit split = SplitEvenly(units, least, threads);
    ForEachPart(split.parts, threads, [&](int part) {
      const FloatMode mode(subnormals);
      work(part, split.FirstOf(part), split.FirstOf(part + 1));
    });
  }
};

// Hands out scratch memory, a cache line at a time. Without any, it only counts.
class Allotment {
 public:
  explicit Allotment(std::byte* scratch) : scratch_(scratch) {}

  template <class T = std::byte>
  T* Take(int64_t count) {
    std::byte* const taken = scratch_ != nullptr ? scratch_ + bytes_ : nullptr;
    bytes_ += RoundUp(count * int64_t{sizeof(T)}, kCacheLine);
    return reinterpret_cast<T*>(taken);
  }
  int64_t bytes() const { return bytes_; }

 private:
  std::byte* scratch_;
  int64_t bytes_ = 0;
};

}  // namespace opsnn::cpu
