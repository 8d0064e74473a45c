// Packing: any strides and dtype in, words in the kernel's order out. Include inside the target
// region only.
#pragma once

#include "backend/cpu/isa/gemm_words.h"

namespace opsnn::cpu::OPSNN_ISA {

// With six rows, these sums leave a register for each vector of a panel and one for a broadcast.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kVectorRegisters == 32 || kWordLanes == 1 ? 4 : 2;
inline constexpr int kTileColumns = kTileVectors * kWordLanes;

// Where packing writes: a GemmRight, or a GemmLeft seen as panels that lie side by side.
struct Panels {
  std::byte* data;
  int64_t row_stride;
  int64_t panel_stride;

  HWY_INLINE std::byte* At(int64_t row, uint64_t column) const {
    return data +
           (column / kTileColumns * panel_stride + row * row_stride + column % kTileColumns) *
               kWordBytes;
  }
};

HWY_INLINE void TransposeSquare([[maybe_unused]] F32 (&v)[kWordLanes]) {
#if HWY_TARGET == HWY_AVX2
  // Shuffles across the halves of a vector are slow, so only the last round has any.
  const F32::Tag tag;
#pragma GCC unroll 2
  for (int round = 0; round < 2; ++round) {
#pragma GCC unroll 2
    for (int half = 0; half < 8; half += 4) {
      const F32::Raw a = v[half].raw, b = v[half + 1].raw, c = v[half + 2].raw, d = v[half + 3].raw;
      v[half] = hn::InterleaveLower(tag, a, c);
      v[half + 1] = hn::InterleaveUpper(tag, a, c);
      v[half + 2] = hn::InterleaveLower(tag, b, d);
      v[half + 3] = hn::InterleaveUpper(tag, b, d);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const F32::Raw upper = v[i].raw, lower = v[i + 4].raw;
    v[i] = hn::ConcatLowerLower(tag, lower, upper);
    v[i + 4] = hn::ConcatUpperUpper(tag, lower, upper);
  }
#elif HWY_TARGET != HWY_SCALAR
  // Each round moves one bit of the lane number into the vector number.
#pragma GCC unroll 4
  for (int width = 1; width < kWordLanes; width *= 2) {
    F32 next[kWordLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kWordLanes / 2; ++i) {
      next[i] = hn::ConcatEven(F32::Tag(), v[2 * i + 1].raw, v[2 * i].raw);
      next[i + kWordLanes / 2] = hn::ConcatOdd(F32::Tag(), v[2 * i + 1].raw, v[2 * i].raw);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kWordLanes; ++i) v[i] = next[i];
  }
#endif
}

// A block's lines are too short for the processor's own prefetching to get going.
inline constexpr int kLinesAhead = 16;

template <class Reader>
HWY_NOINLINE void CopyLines(const Reader from, const Panels to) {
  for (int64_t line = 0; line < from.lines(); ++line) {
    const int64_t whole = line < from.whole_lines() ? from.whole_words() : 0;
    int64_t word = 0;
    for (std::byte* panel = to.At(line, 0); word + kTileColumns <= whole;
         word += kTileColumns, panel += to.panel_stride * kWordBytes) {
#pragma GCC unroll 4
      for (int at = 0; at < kTileColumns; at += kWordLanes) {
        if (at * Reader::kBytesPerWord % 64 == 0) from.Expect(line + kLinesAhead, word + at);
        StoreVec(from.Whole(line, word + at), panel + at * kWordBytes);
      }
    }
    for (; word < whole; word += kWordLanes) {
      from.Expect(line + kLinesAhead, word);
      StoreVec(from.Whole(line, word), to.At(line, word));
    }
    from.Expect(line + kLinesAhead, from.words() - 1);
    for (; word < from.words(); word += kWordLanes) {
      StoreVec(from.Some(line, word), to.At(line, word));
    }
  }
}

template <class Reader>
HWY_NOINLINE void TransposeEdge(const Reader& from, int64_t line, int64_t word, const Panels& to) {
  F32 v[kWordLanes];
#pragma GCC unroll 1
  for (int i = 0; i < kWordLanes; ++i) {
    from.Expect(line + kLinesAhead + i, word);
    v[i] = line + i < from.lines() ? from.Some(line + i, word) : F32(0);
  }
  TransposeSquare(v);
  const int64_t words = Least(kWordLanes, from.words() - word);
#pragma GCC unroll 1
  for (int i = 0; i < words; ++i) {
    StoreVec(v[i], to.At(word + i, line));
  }
}

template <class Reader>
HWY_INLINE void TransposeWhole(const Reader& from, int64_t line, int64_t word, const Panels& to) {
  F32 v[kWordLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kWordLanes; ++i) v[i] = from.Whole(line + i, word);
  TransposeSquare(v);
  std::byte* const corner = to.At(word, line);
#pragma GCC unroll 16
  for (int i = 0; i < kWordLanes; ++i) StoreVec(v[i], corner + i * to.row_stride * kWordBytes);
}

// In squares of a cache line each way, so that each line is read, or filled, in one visit.
inline constexpr int64_t kLineWords = 16;

template <class Reader>
HWY_NOINLINE void TransposeLines(const Reader& source, const Panels& target) {
  const Reader from = source;  // Stores of bytes could change the originals.
  const Panels to = target;
  const int64_t bottom = from.whole_lines() & -kLineWords, edge = from.whole_words() & -kLineWords;
  for (int64_t line = 0; line < bottom; line += kLineWords) {
    for (int64_t word = 0; word < edge; word += kLineWords) {
#pragma GCC unroll 16
      for (int i = 0; i < kLineWords; ++i) from.Expect(line + kLinesAhead + i, word);
#pragma GCC unroll 1
      for (int i = 0; i < kLineWords; i += kWordLanes) {
#pragma GCC unroll 1
        for (int k = 0; k < kLineWords; k += kWordLanes)
          TransposeWhole(from, line + i, word + k, to);
      }
    }
  }
  for (int64_t line = 0; line < from.lines(); line += kWordLanes) {
    const int64_t whole = line + kWordLanes <= from.whole_lines() ? from.whole_words() : 0;
    int64_t word = line < bottom ? edge : 0;
    for (; word < whole; word += kWordLanes) TransposeWhole(from, line, word, to);
    for (; word < from.words(); word += kWordLanes) TransposeEdge(source, line, word, target);
  }
}

// `Straight` reads the matrix as it is, and `Turned` its transpose: whichever follows memory.
template <class Straight, class Turned = Straight>
HWY_INLINE void PackWith(const Matrix& from, int64_t rows, int64_t columns, const Panels& to) {
  if (rows > 1 && columns > 1 && from.column_stride != 1 && from.row_stride == 1) {
    TransposeLines(Turned(from.Transposed(), columns, rows), to);
  } else {
    CopyLines(Straight(from, rows, columns), to);
  }
}

inline void PackWidened(const Matrix& from, int64_t rows, int64_t columns, const Panels& to) {
  if (from.dtype == kFloat32) return PackWith<WordReader<kFloat32>>(from, rows, columns, to);
  if (from.dtype == kFloat16) return PackWith<WordReader<kFloat16>>(from, rows, columns, to);
  PackWith<WordReader<kBfloat16>>(from, rows, columns, to);
}

template <int kDepthPerWord>
GemmLeft PackLeft(const Matrix& from, int64_t rows, int64_t depth, std::byte* to) {
  const int64_t pitch = GemmKernel::LeftPitch((depth + kDepthPerWord - 1) / kDepthPerWord);
  const Panels panels{to, pitch, kTileColumns};
  if constexpr (kDepthPerWord == 1) {
    PackWidened(from, rows, depth, panels);
  } else {
    PackWith<PairsAlong, PairsAcross>(from, rows, depth, panels);
  }
  return {to, pitch};
}

template <int kDepthPerWord>
GemmRight PackRight(const Matrix& from, int64_t depth, int64_t columns, std::byte* to) {
  const Panels panels{to, kTileColumns, (depth + kDepthPerWord - 1) / kDepthPerWord * kTileColumns};
  if constexpr (kDepthPerWord == 1) {
    PackWidened(from, depth, columns, panels);
  } else {
    PackWith<PairsAcross, PairsAlong>(from, depth, columns, panels);
  }
  return {to, panels.row_stride, panels.panel_stride};
}

}  // namespace opsnn::cpu::OPSNN_ISA
