// The loops of few_rows_loops.h.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/products/few_rows_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_words.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// Memory is fastest with a few long streams, each asked for this far ahead.
constexpr int64_t kBytesAhead = 1024;

// The place kBytesAhead on from where a loop reads, which wraps to the lines that it reads next.
class Lookahead {
 public:
  HWY_INLINE Lookahead(int64_t words, int64_t bytes_per_word, int64_t advance)
      : words_(words), advance_(advance) {
    const int64_t ahead = kBytesAhead / bytes_per_word;
    lines_on_ = ahead / words * advance;
    words_on_ = ahead % words;
  }

  template <class Reader>
  HWY_INLINE int64_t BytesFrom(const Reader& reader, int64_t word) const {
    return word + words_on_ < words_ ? reader.BytesTo(lines_on_, words_on_)
                                     : reader.BytesTo(lines_on_ + advance_, words_on_ - words_);
  }

 private:
  int64_t words_, advance_, lines_on_, words_on_;
};

// More rows than there are registers for take further passes over a stretch that L1 still holds.
constexpr int kDotRows = kVectorRegisters == 32 ? 4 : 2;
constexpr int kDotColumns = kVectorRegisters == 32 ? 6 : 4;
constexpr int64_t kStretchWords = 256;
constexpr int64_t kLongColumnBytes = 512;

// Some columns against all the rows. A sum is still spread over the lanes of its vector.
struct Dots {
  int64_t lines[kDotColumns];
  F32 sums[kFewRows * kDotColumns + kWordLanes];
};

template <class Product, class Reader, int kRows = kDotRows>
HWY_INLINE void AddDots(const FewRowsBlock& block, const Reader& right, const Lookahead& ahead,
                        int64_t row, int64_t first, int64_t end, Dots& dots) {
  if constexpr (kRows > 1) {
    if (block.rows - row < kRows) {
      return AddDots<Product, Reader, kRows - 1>(block, right, ahead, row, first, end, dots);
    }
  }
  const int64_t row_bytes = block.left.row_stride * kWordBytes;
  const std::byte* const left = block.left.data + row * row_bytes;
  F32 sums[kRows * kDotColumns];
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kDotColumns; ++t) sums[t] = dots.sums[row * kDotColumns + t];
  for (int64_t word = first; word < end; word += kWordLanes) {
    const int64_t distance = ahead.BytesFrom(right, word);
    F32 a[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) a[i] = LoadVec<float>(left + i * row_bytes + word * kWordBytes);
#pragma GCC unroll 8
    for (int c = 0; c < kDotColumns; ++c) {
      right.Expect(dots.lines[c], word, distance);
      const F32 b = right.Whole(dots.lines[c], word);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) {
        sums[i * kDotColumns + c] = Product::Add(a[i], b, sums[i * kDotColumns + c]);
      }
    }
  }
#pragma GCC unroll 32
  for (int t = 0; t < kRows * kDotColumns; ++t) dots.sums[row * kDotColumns + t] = sums[t];
}

template <class Product, class Reader>
HWY_INLINE void AddDotTails(const FewRowsBlock& block, const Reader& right, Dots& dots) {
  const int64_t word = right.whole_words();
#pragma GCC unroll 1
  for (int c = 0; c < kDotColumns; ++c) {
    const F32 b = right.Some(dots.lines[c], word);
    for (int64_t i = 0; i < block.rows; ++i) {
      F32& sum = dots.sums[i * kDotColumns + c];
      sum = Product::Add(
          LoadVec<float>(block.left.data + (i * block.left.row_stride + word) * kWordBytes), b,
          sum);
    }
  }
}

// Adds up the lanes, and leaves the vectors zero. Only the first `columns` count.
HWY_NOINLINE void FinishDots(const FewRowsBlock& block, int columns, Dots& dots) {
  alignas(kVectorBytes) float totals[kFewRows * kDotColumns + kWordLanes];
  for (int64_t t = 0; t < block.rows * kDotColumns; t += kWordLanes) {
    hn::Store(SumsAcrossLanes(dots.sums + t).raw, F32::Tag(), totals + t);
  }
  for (int64_t i = 0; i < block.rows; ++i) {
#pragma GCC unroll 8
    for (int c = 0; c < kDotColumns; ++c) {
      if (c < columns) block.sums[i * block.pitch + dots.lines[c]] += totals[i * kDotColumns + c];
      dots.sums[i * kDotColumns + c] = F32(0);
    }
  }
}

template <class Product, class Reader>
void ByColumns(const FewRowsBlock& block) {
  const Reader right(block.right.Transposed(), block.columns, block.depth);
  const int64_t rounds = (block.columns + kDotColumns - 1) / kDotColumns;
  // Long columns are taken from far apart, so that each stream runs on into the next column.
  const bool apart = right.words() * Reader::kBytesPerWord >= kLongColumnBytes;
  const int64_t spread = apart ? rounds : 1, advance = apart ? 1 : kDotColumns;
  const Lookahead ahead(right.words(), Reader::kBytesPerWord, advance);
  const int64_t whole = right.whole_words();
  const int64_t stretch = block.rows > kDotRows ? kStretchWords : whole;
  Dots dots;
  for (F32& sum : dots.sums) sum = F32(0);
  for (int64_t round = 0; round < rounds; ++round) {
    int columns = 0;
    for (int c = 0; c < kDotColumns; ++c) {
      const int64_t line = round * advance + c * spread;
      columns += line < block.columns ? 1 : 0;
      dots.lines[c] = Least(line, block.columns - 1);
    }
    for (int64_t word = 0; word < whole; word += stretch) {
      for (int64_t row = 0; row < block.rows; row += kDotRows) {
        AddDots<Product>(block, right, ahead, row, word, Least(word + stretch, whole), dots);
      }
    }
    if (whole < right.words()) AddDotTails<Product>(block, right, dots);
    FinishDots(block, columns, dots);
  }
}

constexpr int kScaledRows = kVectorRegisters == 32 ? 8 : 4;
constexpr int64_t kScaledWords = int64_t{2} * kWordLanes;
constexpr int kScaledLines = 8;  // Streams from memory, between two visits to the sums.

// Adds lines [first, end) to the first `words` sums of each row.
template <class Product, class Reader, int kRows = kScaledRows>
HWY_INLINE void AddScaled(const FewRowsBlock& block, const Reader& right, const Lookahead& ahead,
                          int64_t row, int64_t first, int64_t end, int64_t words) {
  if constexpr (kRows > 1) {
    if (block.rows - row < kRows) {
      return AddScaled<Product, Reader, kRows - 1>(block, right, ahead, row, first, end, words);
    }
  }
  const int64_t row_bytes = block.left.row_stride * kWordBytes, pitch = block.pitch * kWordBytes;
  const std::byte* const left = block.left.data + row * row_bytes;
  auto* totals = reinterpret_cast<std::byte*>(block.sums) + row * pitch;
  for (int64_t word = 0; word < words; word += kScaledWords, totals += kScaledWords * kWordBytes) {
    const int64_t distance = ahead.BytesFrom(right, word);
    F32 sums[kRows][2];
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) sums[i][0] = sums[i][1] = F32(0);
#pragma GCC unroll 1
    for (int64_t p = first; p < end; ++p) {
      right.Expect(p, word, distance);
      if (kScaledWords * Reader::kBytesPerWord > 64) right.Expect(p, word, distance + 64);
      const F32 b0 = right.Whole(p, word), b1 = right.Whole(p, word + kWordLanes);
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const F32 a = BroadcastWord(left + i * row_bytes + p * kWordBytes);
        sums[i][0] = Product::Add(a, b0, sums[i][0]);
        sums[i][1] = Product::Add(a, b1, sums[i][1]);
      }
    }
#pragma GCC unroll 16
    for (int t = 0; t < 2 * kRows; ++t) {
      std::byte* const to = totals + t / 2 * pitch + t % 2 * kVectorBytes;
      StoreVec(LoadVec<float>(to) + sums[t / 2][t % 2], to);
    }
  }
}

// The same arithmetic, for one vector that may be cut short or strided.
template <class Product, class Reader>
HWY_NOINLINE void AddScaledTail(const FewRowsBlock& block, const Reader right, int64_t first,
                                int64_t end, int64_t word) {
  F32 b[kScaledLines];
#pragma GCC unroll 1
  for (int64_t p = first; p < end; ++p) b[p - first] = right.Some(p, word);
  for (int64_t i = 0; i < block.rows; ++i) {
    F32 sum(0);
#pragma GCC unroll 1
    for (int64_t p = first; p < end; ++p) {
      const F32 a = BroadcastWord(block.left.data + (i * block.left.row_stride + p) * kWordBytes);
      sum = Product::Add(a, b[p - first], sum);
    }
    auto* const to = reinterpret_cast<std::byte*>(block.sums + i * block.pitch + word);
    StoreVec(LoadVec<float>(to) + sum, to);
  }
}

template <class Product, class Reader>
void ByRows(const FewRowsBlock& block) {
  const Reader right(block.right, block.depth, block.columns);
  const int64_t lines = block.rows > 4 ? kScaledLines : kScaledLines / Reader::kRowsPerLine;
  const Lookahead ahead(right.words(), Reader::kBytesPerWord, lines);
  for (int64_t first = 0; first < right.lines(); first += lines) {
    const int64_t end = Least(first + lines, right.lines());
    const int64_t whole = end <= right.whole_lines() ? right.whole_words() & -kScaledWords : 0;
    for (int64_t row = 0; row < block.rows; row += kScaledRows) {
      AddScaled<Product>(block, right, ahead, row, first, end, whole);
    }
    for (int64_t word = whole; word < right.words(); word += kWordLanes) {
      AddScaledTail<Product>(block, right, first, end, word);
    }
  }
}

FewRowsLoop FindByColumns(DType right, [[maybe_unused]] int depth_per_word) {
#if HWY_TARGET == HWY_AVX3
  if (depth_per_word == 2) return &ByColumns<Bf16Product, PairsAlong>;
#endif
  if (right == kFloat32) return &ByColumns<Fp32Product, WordReader<kFloat32>>;
  if (right == kFloat16) return &ByColumns<Fp32Product, WordReader<kFloat16>>;
  return &ByColumns<Fp32Product, WordReader<kBfloat16>>;
}

FewRowsLoop FindByRows(DType right, [[maybe_unused]] int depth_per_word) {
#if HWY_TARGET == HWY_AVX3
  if (depth_per_word == 2) return &ByRows<Bf16Product, PairsAcross>;
#endif
  if (right == kFloat32) return &ByRows<Fp32Product, WordReader<kFloat32>>;
  if (right == kFloat16) return &ByRows<Fp32Product, WordReader<kFloat16>>;
  return &ByRows<Fp32Product, WordReader<kBfloat16>>;
}

}  // namespace

constinit const FewRowsLoops kFewRowsLoops = {&FindByColumns, &FindByRows};

}  // namespace opsnn::cpu::OPSNN_ISA

HWY_AFTER_NAMESPACE();
