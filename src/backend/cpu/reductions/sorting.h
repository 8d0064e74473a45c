// What the kernels that order elements share. Each element becomes one unsigned integer, an entry:
// a key that orders as its value does, above its index. So ties need no rule, and comparisons no
// branch.
#pragma once

#include "backend/cpu/reductions/flat.h"
#include "backend/cpu/reductions/rank_keys.h"
#include "core/settings.h"

namespace opsnn::cpu {

// A Key is uint32_t or uint64_t.
template <class Key>
using EntryOf = std::conditional_t<sizeof(Key) == 4, uint64_t, __uint128_t>;

template <class Key>
EntryOf<Key> EntryFor(Key key, int64_t index) {
  return EntryOf<Key>{key} << kKeyBits<Key> | static_cast<Key>(index);
}

template <class Key>
Key KeyIn(EntryOf<Key> entry) {
  return static_cast<Key>(entry >> kKeyBits<Key>);
}

inline bool NeedsWideKeys(DType dtype, int64_t count) {
  return SizeOf(dtype) == 8 || count > UINT32_MAX;
}

// Keys are made in place from elements that have been converted to this.
template <class Key>
constexpr DType KeyDType(DType dtype) {
  if (IsFloat(dtype)) return sizeof(Key) == 4 ? kFloat32 : kFloat64;
  return sizeof(Key) == 4 ? kInt32 : kInt64;
}
void TurnIntoKeys(uint32_t* keys, int64_t count, DType dtype, bool descending, Isa isa);
void TurnIntoKeys(uint64_t* keys, int64_t count, DType dtype, bool descending, Isa isa);

// Among ascending keys of floats.
template <class Key>
inline constexpr Key kKeyOfNan = ~Key{0};

// Sorts entries that are in the order of their indices, on up to `team` threads. Returns which of
// the two arrays holds the result.
template <class Key>
EntryOf<Key>* RadixSort(EntryOf<Key>* entries, EntryOf<Key>* spare, int64_t count, int team);

}  // namespace opsnn::cpu
