// Hands out stretches of scratch memory. Without any memory it only counts.
#pragma once

#include "backend/cpu/loops.h"
#include "core/shape.h"

namespace opsnn::cpu {

class Room {
 public:
  explicit Room(std::byte* start = nullptr) : start_(start) {}

  template <class T>
  T* Take(int64_t count) {
    const int64_t at = bytes_;
    bytes_ += RoundUp(count * static_cast<int64_t>(sizeof(T)), kCacheLine);
    return start_ != nullptr ? reinterpret_cast<T*>(start_ + at) : nullptr;
  }
  int64_t bytes() const { return bytes_; }

 private:
  std::byte* start_;
  int64_t bytes_ = 0;
};

}  // namespace opsnn::cpu
