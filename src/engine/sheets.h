// A walk in two dimensions at a time, so that short runs do not each pay for finding their place.
#pragma once

#include "engine/axes.h"

namespace opsnn {

template <size_t kOperands>
class Sheets {
 public:
  using Axis = typename Axes<kOperands>::Axis;
  using Offsets = typename Axes<kOperands>::Offsets;

  // Takes merged axes, none empty. The fastest runs along a row, and `down` from row to row.
  explicit Sheets(const Axes<kOperands>& axes, int down = 1) : across_(axes[0]) {
    if (down < axes.rank()) rows_.Add(axes[down].size, axes[down].strides);
    for (int k = 1; k < axes.rank(); ++k) {
      if (k != down) rows_.Add(axes[k].size, axes[k].strides);
    }
    rows_.Merge();
  }

  explicit Sheets(const Axis& only) : across_(only) { rows_.Merge(); }

  const Axis& across() const { return across_; }
  const Axis& down() const { return rows_[0]; }
  const Axes<kOperands>& rows() const { return rows_; }
  int64_t size() const { return across_.size * rows_.size(); }

  // Calls visit(offsets, rows, columns) for rectangles that make up elements [first, end).
  template <class Visit>
  void ForEach(int64_t first, int64_t end, const Visit& visit) const {
    const int64_t width = across_.size;
    if (first == 0 && rows_.rank() == 1 && end == size())
      return visit(Offsets{}, down().size, width);
    while (first < end) {
      const int64_t row = first / width, column = first % width;
      const int64_t columns = std::min(width - column, end - first);
      const int64_t rows = columns == width ? (end - first) / width : 1;
      rows_.ForEachRun(row, rows, [&](Offsets offsets, int64_t /*done*/, int64_t count) {
        for (size_t i = 0; i < kOperands; ++i) offsets[i] += column * across_.strides[i];
        visit(offsets, count, columns);
      });
      first += rows * columns;
    }
  }

 private:
  Axis across_;
  Axes<kOperands> rows_;
};

}  // namespace opsnn
