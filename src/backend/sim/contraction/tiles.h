// The tiles of a contraction's loops, and the part of an operand that each needs.
#pragma once

#include "backend/sim/matrix_unit.h"
#include "tiling/contraction.h"

namespace opsnn::sim {

// Cuts loops [first, end) of some ranges into tiles, numbered with the last loop fastest.
class TileGrid {
 public:
  TileGrid(const LoopRanges& whole, const LoopSizes& tile, int first, int end);
  TileGrid(const LoopRanges& whole, const LoopSizes& tile, const Contraction& problem,
           Contraction::Role role);

  int64_t count() const { return count_; }
  // Narrows those loops of `ranges` to one tile.
  void Place(int64_t number, LoopRanges& ranges) const;

 private:
  LoopRanges whole_;
  LoopSizes tile_;
  int first_, end_;
  int64_t count_ = 1;
};

// Of loops [0, end).
int64_t VolumeOf(const LoopRanges& ranges, int end);

// Elements in a local buffer, by the indexes of the loops.
struct LoopView {
  Buffer buffer;
  int64_t origin = 0;  // Where all the indexes would be 0.
  LoopSizes strides = {};

  // Dense over loops [0, end) of the ranges.
  static LoopView Dense(const Buffer& buffer, const LoopRanges& ranges, int end);

  int64_t OffsetOf(const LoopRanges& ranges) const;
  MatrixOperand AsMatrices(const Contraction& problem, const LoopRanges& ranges,
                           Contraction::Role rows, Contraction::Role columns) const;

  // Converts what the ranges span along `loops` into dense elements. `from` is the buffer's start.
  void Gather(LocalElements from, const LoopRanges& ranges,
              std::span<const Contraction::Index> loops, LocalElements to,
              const Settings& settings) const;
};

// What to copy of an operand, and how it will lie. The view has no buffer yet.
struct OperandTile {
  OperandTile(const Contraction::Operand& operand, int tensor, const LoopRanges& ranges,
              const HardwareProfile& profile);

  GlobalBox box;
  LoopView view;
};

// The size for a queue. One that is absurd becomes a finding there.
int64_t QueueElements(const Contraction::Operand& operand, const LoopSizes& tile,
                      const HardwareProfile& profile);

}  // namespace opsnn::sim
