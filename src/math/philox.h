// Philox 4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw, "Parallel random
// numbers: as easy as 1, 2, 3" (2011), and the distributions drawn from its words.
// Templates only: compiled per instruction set.
#pragma once

#include <cstdint>

#include "math/elementary.h"

namespace opsnn {

// Turns a counter into four random words, in each lane. Beyond the usual operations, U needs ^
// and MultiplyWide(a, factor, high, low), which gives both halves of a product.
template <class U>
[[gnu::always_inline]] inline void Philox(U (&words)[4], uint64_t key) {
  auto key_low = static_cast<uint32_t>(key), key_high = static_cast<uint32_t>(key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    U high0, low0, high2, low2;
    MultiplyWide(words[0], 0xD2511F53, high0, low0);
    MultiplyWide(words[2], 0xCD9E8D57, high2, low2);
    words[0] = high2 ^ words[1] ^ U(key_low);
    words[1] = low2;
    words[2] = high0 ^ words[3] ^ U(key_high);
    words[3] = low0;
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
}

// Box and Muller's transform: two independent standard normal values, from a `radial` that is
// uniform in (0, 1] and a `turn` that is uniform in [0, 1).
template <class V>
[[gnu::always_inline]] inline void ToNormalPair(V& radial, V& turn) {
  const V radius = Sqrt(V(-2) * Log(radial)), angle = V(6.283185307179586) * turn;
  radial = radius * Cos(angle);
  turn = radius * Sin(angle);
}

}  // namespace opsnn
