// Which bytes of a buffer hold something.
#pragma once

#include <algorithm>
#include <map>

#include "backend/sim/findings.h"

namespace opsnn::sim {

class ByteSet {
 public:
  void Add(ByteRange range) {
    for (auto run = runs_.lower_bound(range.begin); run != runs_.end() && run->second <= range.end;
         run = runs_.erase(run)) {
      range = {std::min(range.begin, run->second), std::max(range.end, run->first)};
    }
    runs_.emplace(range.end, range.begin);
  }

  // The first byte of the set at or after `from`, or INT64_MAX.
  int64_t FirstFrom(int64_t from) const {
    const auto run = runs_.upper_bound(from);
    return run != runs_.end() ? std::max(run->second, from) : INT64_MAX;
  }

  bool Contains(ByteRange range) const {
    const auto run = runs_.lower_bound(range.end);
    return run != runs_.end() && run->second <= range.begin;
  }

 private:
  std::map<int64_t, int64_t> runs_;  // From each run's end to its beginning. No two touch.
};

}  // namespace opsnn::sim
