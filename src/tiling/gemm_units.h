// Cuts the cells of a grid into units that another thread can take over.
#pragma once

#include "core/shape.h"
#include "tiling/gemm.h"

namespace opsnn {

// A cell is some bands of rows, a band some pieces of columns, and a piece some units of rows
// again. A thread takes a whole piece at a time, until it nears the end of the cell.
class GemmUnits {
 public:
  struct Unit {
    int64_t product;
    GemmPart part;  // It may be empty.
  };

  GemmUnits() = default;
  GemmUnits(const GemmGrid& grid, int64_t most_rows, int64_t most_columns, int64_t least_rows = 0)
      : grid_(grid) {
    if (grid.split.units == 0) return;
    const GemmPart largest = grid.Cell(0);
    bands_ = CeilDiv(largest.rows, most_rows);
    pieces_ = CeilDiv(largest.columns, most_columns);
    if (least_rows > 0 && grid.split.parts > 1 && grid.split.units == grid.split.parts) {
      cuts_ = std::clamp<int64_t>(largest.rows / bands_ / least_rows, 1, 8);
    }
  }

  const GemmGrid& grid() const { return grid_; }
  EvenSplit split() const { return {grid_.split.units * InCell(), grid_.split.parts}; }

  int64_t RestOfPiece(int64_t unit) const { return cuts_ - unit % cuts_; }
  // The same, but only half of what is left of a cell's last piece.
  int64_t Tapering(int64_t unit) const {
    const int64_t left = InCell() - unit % InCell();
    return left > cuts_ ? RestOfPiece(unit) : (left + 1) / 2;
  }

  // Neighbouring units of one piece.
  Unit Joined(int64_t first, int64_t count) const {
    const int64_t piece = first / cuts_, band = piece / pieces_, cell = band / bands_;
    GemmPart part = grid_.Cell(cell % grid_.cells());
    Narrow(part.first_row, part.rows, grid_.row_step, band % bands_, 1, bands_);
    Narrow(part.first_column, part.columns, grid_.column_step, piece % pieces_, 1, pieces_);
    Narrow(part.first_row, part.rows, grid_.row_step, first % cuts_, count, cuts_);
    return {cell / grid_.cells(), part};
  }

 private:
  int64_t InCell() const { return bands_ * pieces_ * cuts_; }

  // To `count` of so many even shares, from `share` on.
  static void Narrow(int64_t& first, int64_t& size, int64_t step, int64_t share, int64_t count,
                     int64_t shares) {
    if (count == shares) return;
    const int64_t steps = CeilDiv(size, step);
    const auto start = [&](int64_t k) {
      return std::min((steps / shares * k + std::min(k, steps % shares)) * step, size);
    };
    first += start(share);
    size = start(share + count) - start(share);
  }

  GemmGrid grid_{};
  int64_t bands_ = 1, pieces_ = 1, cuts_ = 1;
};

}  // namespace opsnn
