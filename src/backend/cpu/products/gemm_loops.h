// The microkernels of matrix products, and the packing that feeds them.
//
// A kernel multiplies 32-bit words and sums in fp32. A word is one fp32, or for the bfloat16 dot
// product the elements at two neighbouring depths, the even one in the lower half. Every Matrix
// here is fp32, fp16 or bf16, with any strides.
#pragma once

#include <span>

#include "backend/cpu/per_isa.h"
#include "engine/matrix.h"

namespace opsnn::cpu {

inline constexpr int64_t kWordBytes = 4;

// out = alpha * sums + beta * addend, rounded once. It is fastest with a column stride of 1.
struct GemmStore {
  Matrix out;
  // Left out if it has no data. A stride of 0 makes it a bias, and `out` itself accumulates.
  Matrix addend;
  float alpha = 1;
  float beta = 1;

  GemmStore From(int64_t row, int64_t column) const {
    return {out.From(row, column), addend.From(row, column), alpha, beta};
  }
};

// Word (i, p) lies i * row_stride + p * depth_stride words on. The kernel broadcasts single words,
// so any fp32 matrix will do unpacked.
struct GemmLeft {
  const std::byte* data;
  int64_t row_stride;
  int64_t depth_stride = 1;
};

// Word (p, j) lies j / w * panel_stride + p * depth_stride + j % w words on, where w is the
// kernel's tile_columns; so with a panel_stride of w it is a plain row-major matrix. The kernel
// reads whole vectors: the columns up to the next multiple of `lanes` must be readable, and what
// they hold reaches no result.
struct GemmRight {
  const std::byte* data;
  int64_t depth_stride;
  int64_t panel_stride;
};

// Offsets in words. They let one sum run over several stretches of memory, such as a filter's taps.
struct GemmSegment {
  int64_t left;
  int64_t right;
};
inline constexpr GemmSegment kOneSegment[] = {{0, 0}};

// `count` runs of `bytes` each, which is not 0, that start `stride` bytes apart.
struct GemmRuns {
  const std::byte* data = nullptr;
  int64_t count = 0;
  int64_t bytes = 1;
  int64_t stride = 0;
};

// sums(i, j) = the sum over segments s, and then over p < depth, of left_s(i, p) * right_s(p, j),
// in that order, so a result's bits do not depend on where in a block it lies. Sizes may be any,
// 0 too, and only rows x columns of the store are touched. Each strip of tile_rows rows meets all
// the panels in turn: a strip should fit the L1 cache, and the right operand the L2.
struct GemmBlock {
  int64_t rows;
  int64_t columns;
  int64_t depth;  // In words.
  GemmLeft left;
  GemmRight right;
  GemmStore store;
  std::span<const GemmSegment> segments = kOneSegment;
  std::span<const GemmRuns> upcoming = {};  // What the caller reads next, to prefetch meanwhile.
};

struct GemmKernel {
  int tile_rows;     // The sums that stay in registers. Smaller tiles have code of their own.
  int tile_columns;  // A multiple of `lanes`.
  int lanes;
  int depth_per_word;

  void (*multiply)(const GemmBlock& block);

  // Both take `depth` in elements, and fill up a last word and a last vector with zeros. They need
  // LeftWords and RightWords of room, best aligned to a cache line.
  GemmLeft (*pack_left)(const Matrix& from, int64_t rows, int64_t depth, std::byte* to);
  GemmRight (*pack_right)(const Matrix& from, int64_t depth, int64_t columns, std::byte* to);

  constexpr int64_t WordsOf(int64_t depth) const {
    return (depth + depth_per_word - 1) >> (depth_per_word - 1);
  }
  // An odd number of cache lines, so that the rows of a strip fall into different sets.
  static constexpr int64_t LeftPitch(int64_t words) { return (words + 15) / 16 * 16 | 16; }
  constexpr int64_t LeftWords(int64_t rows, int64_t depth) const {
    return rows * LeftPitch(WordsOf(depth));
  }
  constexpr int64_t RightWords(int64_t depth, int64_t columns) const {
    return WordsOf(depth) * ((columns + tile_columns - 1) / tile_columns * tile_columns);
  }
};

struct GemmLoops {
  GemmKernel fp32;
  // Packs bfloat16 alone, and counts subnormal operands and sums as zero. Its functions are null
  // where the instruction set has no such thing, and the processor may still lack it: ask
  // GemmKernelFor.
  GemmKernel bf16_dot;
  // Stores, and spoils, sums that were made some other way. Their rows are `pitch` floats apart,
  // and may be used up to a multiple of `lanes`.
  void (*store)(float* sums, int64_t pitch, int64_t rows, int64_t columns, const GemmStore& store);
};
OPSNN_PER_ISA(GemmLoops, kGemmLoops, GemmLoopsFor)

}  // namespace opsnn::cpu
