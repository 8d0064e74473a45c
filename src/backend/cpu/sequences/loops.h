// The vector loops of recurrent cells and of CTC. Each takes a multiple of kSequenceStep elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/cpu/per_isa.h"
#include "engine/cell_operands.h"

namespace opsnn::cpu {

inline constexpr int64_t kSequenceStep = 16;

struct CellTile {
  std::byte* data[cells::kMostSlots];
  int64_t pitches[cells::kMostSlots];  // In bytes.
  int64_t rows, units;
};

// One time step over the states of a CTC lattice, all in logarithms:
//
//   arriving[s] = log(e^before[s] + e^before[s + way] + e^(before[s + 2 * way] + skips[s])) - shift
//   after[s]    = arriving[s] + emitted[s]
struct LatticeStep {
  const std::byte *before, *skips, *emitted;
  std::byte *arriving, *after;
  int64_t states;
  int way;
  double shift;
};

struct SequenceLoopsOfDType {
  void (*cells[4])(const CellTile& tile);  // By cells::Formula.
  // Returns the largest of `after`.
  double (*advance)(const LatticeStep& step);
  // Turns a into e^(a + b - the largest such sum), and returns their total.
  double (*weigh)(std::byte* a, const std::byte* b, int64_t count);
  // x = factor * e^x.
  void (*exponentiate)(std::byte* x, double factor, int64_t count);
};

struct SequenceLoops {
  SequenceLoopsOfDType float32, float64;
};
OPSNN_PER_ISA(SequenceLoops, kSequenceLoops, SequenceLoopsFor)

}  // namespace opsnn::cpu
