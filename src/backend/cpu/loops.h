// The boundary between portable code and the code in isa/, which is built per instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/per_isa.h"
#include "engine/operator.h"

namespace opsnn::cpu {

// The loops in isa/ have no tails: they take whole cache lines' worth of elements. A multiple of
// kLoopStep is that in every dtype.
inline constexpr int kCacheLine = 64;
inline constexpr int64_t kLoopStep = 32;

struct LoopArguments {
  std::byte* data[kMaxStreams];  // Contiguous, by slot.
  int64_t count;
  const double* coefficients;
  const Operator* op;
  ParamMask on;
  bool prefetch;
  bool streams;      // Rows of whole, aligned lines may go around the cache, and need a fence.
  bool* not_finite;  // Raised, by an operator with an alarm, on reading such an element.

  // The rest is for formulas with promotion, over floats. If no output is an input, `count` may be
  // anything from one cache line up: the last line is then moved back to overlap the one before.
  uint32_t repeated;  // A bit for each slot whose row is one cache line, to be read over and over.
  int64_t rows;
  int64_t pitches[kMaxStreams];  // In bytes.
};

using Loop = void (*)(const LoopArguments&);

// Gives the loop of one family's formula, or null if it has none with that key and dtype.
using LoopFinder = Loop (*)(uint64_t formula_key, DType dtype);
OPSNN_PER_ISA(LoopFinder, kOptimizerLoops, OptimizerLoopsFor)
OPSNN_PER_ISA(LoopFinder, kElementwiseLoops, ElementwiseLoopsFor)
Loop FindIntegerLoop(uint64_t formula_key);

struct Loops {
  // Between a 16-bit dtype and fp32.
  void (*widen)(DType dtype, const std::byte* from, std::byte* to, int64_t count);
  void (*narrow)(DType dtype, const std::byte* from, std::byte* to, int64_t count);
  // Fills a cache line with each of `count` floats of `size` bytes, which lie `pitch` bytes apart.
  void (*spread)(const std::byte* from, int64_t pitch, int size, std::byte* to, int64_t count);
};
OPSNN_PER_ISA(Loops, kLoops, LoopsFor)

}  // namespace opsnn::cpu
