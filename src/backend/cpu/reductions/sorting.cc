#include "backend/cpu/reductions/sorting.h"

#include <utility>

#include "backend/cpu/reductions/loops.h"
#include "backend/cpu/threads.h"
#include "tiling/even_split.h"

namespace opsnn::cpu {

void TurnIntoKeys(uint32_t* keys, int64_t count, DType dtype, bool descending, Isa isa) {
  ReductionLoopsFor(isa).make_keys(keys, count, IsFloat(dtype), descending);
}

void TurnIntoKeys(uint64_t* keys, int64_t count, DType dtype, bool descending, Isa /*isa*/) {
  MakeKeys(keys, count, IsFloat(dtype), descending);
}

// A byte at a time, and only over the bits in which the keys' distances from the least can differ:
// so 16-bit floats and small integers of either sign take two or three passes.
template <class Key>
EntryOf<Key>* RadixSort(EntryOf<Key>* entries, EntryOf<Key>* spare, int64_t count, int team) {
  constexpr int kMostParts = 16;
  constexpr int64_t kLeastEntriesPerThread = 16384;
  struct alignas(kCacheLine) Part {
    Key least, largest, differing;
    Key places[256];
  } parts[kMostParts];
  if (count == 0) return entries;
  const EvenSplit split = SplitEvenly(count, kLeastEntriesPerThread, std::min(team, kMostParts));
  const auto in_parts = [&](const auto& work) {
    ForEachPart(split.parts, team, [&](int p) {
      work(parts[p], entries + split.FirstOf(p), entries + split.FirstOf(p + 1));
    });
  };

  const Key first = KeyIn<Key>(entries[0]);
  in_parts([first](Part& part, const auto* entry, const auto* end) {
    Key least = first, largest = first, differing = 0;
    for (; entry < end; ++entry) {
      const Key key = KeyIn<Key>(*entry);
      least = std::min(least, key);
      largest = std::max(largest, key);
      differing |= key ^ first;
    }
    part.least = least, part.largest = largest, part.differing = differing;
  });
  Key least = first, largest = first, differing = 0;
  for (const Part& part : std::span(parts, split.parts)) {
    least = std::min(least, part.least);
    largest = std::max(largest, part.largest);
    differing |= part.differing;
  }

  const auto width = static_cast<int>(std::bit_width(largest - least));
  for (int shift = std::countr_zero(differing); shift < width; shift += 8) {
    const auto digit = [least, shift](EntryOf<Key> entry) {
      return static_cast<uint8_t>((KeyIn<Key>(entry) - least) >> shift);
    };
    in_parts([digit](Part& part, const auto* entry, const auto* end) {
      std::fill_n(part.places, 256, 0);
      InBatches(
          end - entry, [=](int64_t i) { return digit(entry[i]); },
          [&](int64_t /*i*/, size_t d) { ++part.places[d]; });
    });
    Key next = 0;
    for (int d = 0; d < 256; ++d) {
      for (Part& part : std::span(parts, split.parts)) next += std::exchange(part.places[d], next);
    }
    in_parts([digit, spare](Part& part, const auto* entry, const auto* end) {
      InBatches(
          end - entry, [=, &part](int64_t i) -> size_t { return part.places[digit(entry[i])]++; },
          [entry, to = spare](int64_t i, size_t place) { to[place] = entry[i]; });
    });
    std::swap(entries, spare);
  }
  return entries;
}

template uint64_t* RadixSort<uint32_t>(uint64_t*, uint64_t*, int64_t, int);
template __uint128_t* RadixSort<uint64_t>(__uint128_t*, __uint128_t*, int64_t, int);

}  // namespace opsnn::cpu
