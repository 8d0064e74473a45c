// Shares equal units of work among threads.
#pragma once

#include <algorithm>
#include <cstdint>

namespace opsnn {

// Each part takes one run of neighbouring units.
struct EvenSplit {
  int64_t units = 0;
  int parts = 1;

  // Part `parts` starts at the end.
  constexpr int64_t FirstOf(int part) const {
    return units / parts * part + std::min<int64_t>(part, units % parts);
  }
};

// Fewer than `least` units take no longer than waking a thread for them.
constexpr EvenSplit SplitEvenly(int64_t units, int64_t least, int threads) {
  const int64_t parts = std::clamp<int64_t>(units / std::max<int64_t>(least, 1), 1, threads);
  return {units, static_cast<int>(parts)};
}

}  // namespace opsnn
