// The program that computes an input of a reduction, a tile at a time.
#pragma once

#include "backend/cpu/convert.h"
#include "backend/cpu/programs/tile_program.h"
#include "engine/reduction.h"

namespace opsnn::cpu {

// Of an input that the loops cannot read where it lies.
inline constexpr int64_t kReductionTileBytes = 8192;

// What the values that a prologue computes pass through. The input's own dtype does not round them,
// but a narrower one that the call names does.
inline DType RoundingOfPrologue(const Reduction& problem) {
  const DType taken_as = problem.DTypeAt(0);
  return MayChange(problem.input(problem.computed, 0)->dtype, taken_as) ? taken_as : kFloat32;
}

class Prologue {
 public:
  Prologue(const Reduction& problem, bool by_columns, const Settings& settings);

  // If it does not, an fp32 tile may be of any size.
  bool rounds() const { return via_ != kFloat32; }

  // Outputs and terms are numbered as in the problem's walk. The tile is dense, has at most
  // kReductionTileBytes, and is a block of columns or of rows like the walk's.
  void Fill(const Reduction& problem, Interval outputs, Interval terms, Run<std::byte> tile) const;

  const char* note() const { return program_.note(); }

 private:
  const TileProgram program_;
  const Loops& conversions_;
  const bool by_columns_;
  const DType via_;
};

}  // namespace opsnn::cpu
