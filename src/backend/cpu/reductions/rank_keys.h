// The plain loops of the ranking kernel. They are always inlined, so that the compiler vectorises
// them for the instruction set of their caller.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace opsnn::cpu {

template <class Key>
inline constexpr int kKeyBits = 8 * sizeof(Key);

// Turns the bits of floats or signed integers into unsigned keys that rise in the wanted order.
// Both zeros get one key, and so do all NaNs.
template <class Key>
[[gnu::always_inline]] inline void MakeKeys(Key* keys, int64_t count, bool floats,
                                            bool descending) {
  using Signed = std::make_signed_t<Key>;
  using Float = std::conditional_t<sizeof(Key) == 4, float, double>;
  constexpr Key kSign = Key{1} << (kKeyBits<Key> - 1);
  constexpr auto kInfinite = std::bit_cast<Signed>(static_cast<Float>(__builtin_huge_val()));
  const Key flip = descending ? ~kSign : kSign;
  if (!floats) {
    for (int64_t i = 0; i < count; ++i) keys[i] ^= flip;
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const auto magnitude = static_cast<Signed>(keys[i] & ~kSign);
    const Signed negative = static_cast<Signed>(keys[i]) >> (kKeyBits<Key> - 1);
    const Signed ordered = (magnitude ^ negative) - negative;
    keys[i] = (magnitude > kInfinite ? ~kSign : static_cast<Key>(ordered)) ^ flip;
  }
}

inline constexpr int kKeyGroup = 16;

// Gives each key's place in a stable sort, by counting those that come before it. For a few keys
// that is cheaper than mispredicted branches. Both arrays are padded to a multiple of kKeyGroup.
template <class Key>
[[gnu::always_inline]] inline void CountPlaces(const Key* keys, int count, Key* places) {
  for (int group = 0; group < count; group += kKeyGroup) {
    Key before[kKeyGroup] = {};
    for (int j = 0; j < count; ++j) {
#pragma GCC unroll 1
      for (int i = 0; i < kKeyGroup; ++i) {
        const Key own = keys[group + i];
        before[i] += (keys[j] < own) | ((keys[j] == own) & (j < group + i));
      }
    }
    for (int i = 0; i < kKeyGroup; ++i) places[group + i] = before[i];
  }
}

}  // namespace opsnn::cpu
