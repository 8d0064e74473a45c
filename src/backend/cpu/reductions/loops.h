// The innermost loops of the reduction, scan and ranking engines. Unlike the streaming loops, they
// take any count.
#pragma once

#include "backend/cpu/loops.h"
#include "engine/reduction.h"

namespace opsnn::cpu {

// What an output has gathered so far. Integers use `whole`.
union Total {
  double real;
  int64_t whole;
};

struct Extremes {
  Total least, largest;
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
  int64_t* places;  // Of each maximum that is located. Float64 sums keep what rounding took here.
  int64_t first;    // The place of the block's first term.
};

// How many terms are combined in fp32 before they join a total.
inline constexpr int64_t kGroupedTerms = 8;

inline constexpr int64_t kLongestBlock = int64_t{1} << 30;

struct BlockLoops {
  void (*rows)(const ReductionBlock&) = nullptr;
  void (*columns)(const ReductionBlock&) = nullptr;
  // Columns of fewer than kGroupedTerms, which need no totals: it stores the results as fp32.
  void (*short_columns)(const ReductionBlock&, std::byte* out) = nullptr;
};

// Whether a later candidate replaces the best so far.
template <class T>
[[gnu::always_inline]] inline bool Beats(T candidate, T best) {
  return best == best && !(candidate <= best);  // NOLINT(misc-redundant-expression)
}

struct ScanLoops {
  // Running totals of fp32 elements along neighbouring lines, each from `start`. Returns the last.
  double (*along)(double start, const std::byte* x, std::byte* out, int64_t length, int64_t lines);
  // Joins an fp32 element to each total, and stores the totals as fp32.
  void (*across)(double* totals, const std::byte* x, std::byte* out, int64_t count);
};

struct ReductionLoops {
  // For inputs of one dtype that computes in fp32. Null where the reducer has none.
  BlockLoops (*find)(int reducer, DType dtype, bool locate);
  // out = total * factor, as fp32.
  void (*scale)(const Total* totals, double factor, std::byte* out, int64_t count);
  ScanLoops sums, products;

  // Of fp32 elements, less a shift: adds them to `sums`, and their squares to `squares`. Along a
  // line there is one of each, and across lines one for each element.
  using Deviate = void(const std::byte* x, int64_t count, const double* shifts, double* sums,
                       double* squares);
  Deviate *deviate_along, *deviate_across;

  // These two take elements of float32, float64 or int64. The first, which takes bfloat16 too,
  // widens a range so that it holds them. A NaN makes both its ends NaN.
  void (*extend)(DType dtype, const std::byte* x, int64_t count, Extremes& range);
  // flags[i] = x[i + 1] != x[i]
  void (*find_changes)(DType dtype, const std::byte* x, int64_t count, bool* flags);

  // Those of rank_keys.h.
  void (*make_keys)(uint32_t* keys, int64_t count, bool floats, bool descending);
  void (*count_places)(const uint32_t* keys, int count, uint32_t* places);
};
OPSNN_PER_ISA(ReductionLoops, kReductionLoops, ReductionLoopsFor)

// For float64 and int64, the same on every instruction set.
BlockLoops WideLoops(int reducer, DType dtype, bool locate);

// What a reducer says of itself; see ops/reductions/reducers.h.
struct ReducerTraits {
  Combine combine;
  int degree;
  bool may_underflow;
};

const ReducerTraits& TraitsOf(int reducer);
inline Combine CombineOf(int reducer) { return TraitsOf(reducer).combine; }

}  // namespace opsnn::cpu
