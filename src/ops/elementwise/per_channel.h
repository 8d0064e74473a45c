// Numbers that are given for a whole tensor, or for each index of one of its axes.
#pragma once

#include "core/error.h"
#include "core/shape.h"

namespace opsnn::ops::elementwise {

// A view of `numbers` with the rank of x, to which it broadcasts. A vector lies along `axis`, one
// element serves all, and any other shape is taken as it is. Refuses numbers that do not fit.
inline TensorView AlignedWith(const TensorView& x, int axis, std::string_view name,
                              TensorView numbers) {
  if (numbers.size == 1) {
    numbers = Restrided(numbers, {}, {});
  } else if (numbers.rank == 1 && x.rank > 1) {
    if (numbers.size != x.dims[axis]) {
      Refuse(name, ": expected shape [", x.dims[axis], "], a number for each index of axis ", axis,
             ", given ", numbers.shape());
    }
    while (numbers.rank < x.rank - axis) numbers = Unsqueezed(numbers, numbers.rank);
  }
  ExpectBroadcastsTo(name, numbers, x.shape());
  while (numbers.rank < x.rank) numbers = Unsqueezed(numbers, 0);
  return numbers;
}

}  // namespace opsnn::ops::elementwise
