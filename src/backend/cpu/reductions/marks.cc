#include "backend/cpu/reductions/marks.h"

#include <bit>
#include <cstring>

#include "core/unaligned.h"

namespace opsnn::cpu {

void Marks::Set(int64_t tile, const std::byte* flags) const {
  constexpr uint64_t kOnes = 0x0101010101010101, kLowBits = 0x7f * kOnes;
  // Multiplying by this moves the lowest bit of byte k to bit k of the highest byte.
  constexpr uint64_t kGather = 0x0102040810204080;
  std::byte padded[kFlatTile];
  if (const int64_t length = LengthOf(tile); length < kFlatTile) {
    std::memset(std::copy_n(flags, length, padded), 0, kFlatTile - length);
    flags = padded;
  }
  int64_t count = 0;
  for (int64_t w = 0; w < kWords; ++w) {
    uint64_t word = 0, counts = 0;
    for (int k = 0; k < 64; k += 8) {
      const auto bytes = LoadUnaligned<uint64_t>(flags + 64 * w + k);
      const uint64_t ones = (((bytes & kLowBits) + kLowBits) | bytes) >> 7 & kOnes;
      word |= ones * kGather >> 56 << k;
      counts += ones;
    }
    words_[tile * kWords + w] = word;
    count += static_cast<int64_t>(counts * kOnes >> 56);
  }
  before_[tile + 1] = count;
}

int64_t Marks::Count() const {
  const int64_t tiles = TilesOf(items_);
  before_[0] = 0;
  for (int64_t tile = 0; tile < tiles; ++tile) before_[tile + 1] += before_[tile];
  return before_[tiles];
}

void Marks::Number(int64_t tile, int64_t* numbers) const {
  int64_t last = before_[tile] - 1;
  for (int64_t w = 0; w < kWords; ++w, numbers += 64) {
    uint64_t word = words_[tile * kWords + w];
    if (word == 0) {
      std::fill_n(numbers, 64, last);
      continue;
    }
#pragma GCC unroll 8
    for (int i = 0; i < 64; ++i, word >>= 1) numbers[i] = last += static_cast<int64_t>(word & 1U);
  }
}

int64_t Marks::List(int64_t tile, int64_t origin, int64_t* places) const {
  int64_t count = 0;
  for (int64_t w = 0; w < kWords; ++w) {
    for (uint64_t word = words_[tile * kWords + w]; word != 0; word &= word - 1) {
      places[count++] = origin + 64 * w + std::countr_zero(word);
    }
  }
  return count;
}

int64_t Marks::FirstAfter(int64_t tile) const {
  for (int64_t w = (tile + 1) * kWords; 64 * w < items_; ++w) {
    if (words_[w] != 0) return 64 * w + std::countr_zero(words_[w]);
  }
  return items_;
}

}  // namespace opsnn::cpu
