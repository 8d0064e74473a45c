// The loops of few_rows_loops.h.
#include <hwy/highway.h>

#include <cstring>

#include "backend/cpu/few_rows_loops.h"

HWY_BEFORE_NAMESPACE();

#include "backend/cpu/isa/gemm_words.h"

namespace opsnn::cpu::OPSNN_ISA {
namespace {

// More rows than a loop has registers for take further passes, which find the matrix in a cache.
constexpr int kDotRows = kVectorRegisters == 32 ? 4 : 2;
constexpr int kDotColumns = kVectorRegisters == 32 ? 6 : 4;

// Rows [row, row + kRows) against kDotColumns lines from `line`. Lines past the last repeat it.
template <class Product, class Reader, int kRows>
HWY_NOINLINE void AddDots(const FewRowsBlock& block, int64_t row, int64_t line) {
  const Reader right(block.right.Transposed(), block.columns, block.depth);
  const int64_t row_bytes = block.left.row_stride * kWordBytes;
  const std::byte* const left = block.left.data + row * row_bytes;
  int64_t lines[kDotColumns];
  F32 sums[kDotColumns][kRows];
#pragma GCC unroll 8
  for (int c = 0; c < kDotColumns; ++c) {
    lines[c] = Least(line + c, block.columns - 1);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) sums[c][i] = F32(0);
  }

  int64_t word = 0;
  for (; word < right.whole_words(); word += kWordLanes) {
    F32 a[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) a[i] = LoadVec<float>(left + i * row_bytes + word * kWordBytes);
#pragma GCC unroll 8
    for (int c = 0; c < kDotColumns; ++c) {
      right.Expect(lines[c] + kDotColumns, word);
      const F32 b = right.Whole(lines[c], word);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) sums[c][i] = Product::Add(a[i], b, sums[c][i]);
    }
  }

  F32 tails[kDotColumns];
  const bool has_tail = word < right.words();
  if (has_tail) {
#pragma GCC unroll 1
    for (int c = 0; c < kDotColumns; ++c) {
      tails[c] = right.Some(Least(line + c, block.columns - 1), word);
    }
  }
#pragma GCC unroll 8
  for (int c = 0; c < kDotColumns; ++c) {
    if (line + c >= block.columns) break;
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      F32 sum = sums[c][i];
      if (has_tail) {
        sum = Product::Add(LoadVec<float>(left + i * row_bytes + word * kWordBytes), tails[c], sum);
      }
      block.sums[(row + i) * block.pitch + line + c] +=
          hn::GetLane(hn::SumOfLanes(F32::Tag(), sum.raw));
    }
  }
}

template <class Product, class Reader, int kRows = kDotRows>
HWY_INLINE void AddDotsOfRows(const FewRowsBlock& block, int64_t row, int64_t line) {
  if (block.rows - row >= kRows) return AddDots<Product, Reader, kRows>(block, row, line);
  if constexpr (kRows > 1) AddDotsOfRows<Product, Reader, kRows - 1>(block, row, line);
}

template <class Product, class Reader>
void ByColumns(const FewRowsBlock& block) {
  for (int64_t line = 0; line < block.columns; line += kDotColumns) {
    for (int64_t row = 0; row < block.rows; row += kDotRows) {
      AddDotsOfRows<Product, Reader>(block, row, line);
    }
  }
}

constexpr int kScaledRows = 4;
constexpr int kScaledVectors = kVectorRegisters == 32 ? 4 : 2;
constexpr int kScaledLines = 8;  // Streams from memory, between two visits to the sums.

// Adds lines [line, end) to kVectors vectors of sums in each of kRows rows.
template <class Product, int kRows, int kVectors, bool kWhole, class Reader>
HWY_INLINE void AddScaledTile(const FewRowsBlock& block, const Reader& right, int64_t row,
                              int64_t line, int64_t end, int64_t word) {
  const int64_t row_bytes = block.left.row_stride * kWordBytes;
  const std::byte* const left = block.left.data + row * row_bytes;
  F32 sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int t = 0; t < kRows * kVectors; ++t) sums[t / kVectors][t % kVectors] = F32(0);
#pragma GCC unroll 1
  for (int64_t p = line; p < end; ++p) {
    F32 b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = word + int64_t{v} * kWordLanes;
      if (v * kWordLanes * Reader::kBytesPerWord % 64 == 0) right.Expect(p + kScaledLines, at);
      b[v] = kWhole ? right.Whole(p, at) : right.Some(p, at);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      const F32 a = BroadcastWord(left + i * row_bytes + p * kWordBytes);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[i][v] = Product::Add(a, b[v], sums[i][v]);
    }
  }
  const int64_t pitch = block.pitch;
  float* const totals = block.sums + row * pitch + word;
#pragma GCC unroll 16
  for (int t = 0; t < kRows * kVectors; ++t) {
    auto* to =
        reinterpret_cast<std::byte*>(totals + t / kVectors * pitch + t % kVectors * kWordLanes);
    StoreVec(LoadVec<float>(to) + sums[t / kVectors][t % kVectors], to);
  }
}

template <class Product, class Reader, int kRows = kScaledRows>
HWY_INLINE void AddScaledRows(const FewRowsBlock& block, const Reader& right, int64_t row,
                              int64_t line, int64_t end, int64_t word, bool whole) {
  if (block.rows - row < kRows) {
    if constexpr (kRows > 1) {
      AddScaledRows<Product, Reader, kRows - 1>(block, right, row, line, end, word, whole);
    }
  } else if (whole) {
    AddScaledTile<Product, kRows, kScaledVectors, true>(block, right, row, line, end, word);
  } else {
    AddScaledTile<Product, kRows, 1, false>(block, right, row, line, end, word);
  }
}

template <class Product, class Reader>
void ByRows(const FewRowsBlock& original) {
  constexpr int64_t kStep = int64_t{kScaledVectors} * kWordLanes;
  const FewRowsBlock block = original;  // Stores of bytes could change the original.
  const Reader right(block.right, block.depth, block.columns);
  for (int64_t line = 0; line < right.lines(); line += kScaledLines) {
    const int64_t end = Least(line + kScaledLines, right.lines());
    const int64_t whole_words = end <= right.whole_lines() ? right.whole_words() : 0;
    for (int64_t word = 0; word < right.words();) {
      const bool whole = word + kStep <= whole_words;
      for (int64_t row = 0; row < block.rows; row += kScaledRows) {
        AddScaledRows<Product>(block, right, row, line, end, word, whole);
      }
      word += whole ? kStep : kWordLanes;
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
