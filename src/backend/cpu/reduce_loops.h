// The innermost loops of the reduction engine. Unlike the streaming loops, they take any count.
#pragma once

#include "backend/cpu/loops.h"
#include "engine/reduction.h"

namespace opsnn::cpu {

// What an output has gathered so far. Integers use `whole`.
union Total {
  double real;
  int64_t whole;
};

// Some terms of some outputs. In a block of rows an output's terms are neighbours and the pitch
// leads to the next output. In a block of columns it is the other way round.
struct ReductionBlock {
  const std::byte* data[kMaxReducedInputs];  // Null for an input that is absent.
  int64_t pitch[kMaxReducedInputs];          // Bytes.
  int64_t outputs;
  int64_t terms;  // From 1 to kLongestBlock.
  double parameter;
  bool fresh;  // The totals hold nothing yet.
  bool prefetch;
  Total* totals;    // With room up to a multiple of kStripStep.
  int64_t* places;  // Of each maximum, for the loops that locate it.
  int64_t first;    // The place of the block's first term.
};

inline constexpr int64_t kLongestBlock = int64_t{1} << 30;

struct BlockLoops {
  void (*rows)(const ReductionBlock&) = nullptr;
  void (*columns)(const ReductionBlock&) = nullptr;
};

// Whether a later candidate replaces the best so far.
template <class T>
[[gnu::always_inline]] inline bool Beats(T candidate, T best) {
  return best == best && !(candidate <= best);  // NOLINT(misc-redundant-expression)
}

struct ReductionLoops {
  // For inputs of one dtype that computes in fp32. Null where the reducer has none.
  BlockLoops (*find)(int reducer, DType dtype, bool locate);
  // out = total * factor, as fp32.
  void (*scale)(const Total* totals, double factor, std::byte* out, int64_t count);
  // Running sums of fp32 elements, starting from `total`. Returns the last.
  double (*scan)(double total, const std::byte* x, std::byte* out, int64_t count);
};
OPSNN_PER_ISA(ReductionLoops, kReductionLoops, ReductionLoopsFor)

// For float64 and int64, the same on every instruction set.
BlockLoops WideLoops(int reducer, DType dtype, bool locate);

Combine CombineOf(int reducer);

}  // namespace opsnn::cpu
