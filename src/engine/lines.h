// Problems that treat each line along one axis by itself. The views are those of the call.
#pragma once

#include <string_view>

#include "engine/axes.h"

namespace opsnn {

// Running sums or products.
struct Scan {
  static constexpr std::string_view kEngine = "scan";

  const TensorView& x;
  const TensorView& out;
  int axis;
  DType dtype;  // x is converted to this first.
  bool multiplies = false;
};

// The first elements of each line once it is sorted, as many as `indices` has room for. NaN is
// above every number, and equal elements keep their order.
struct Ranking {
  static constexpr std::string_view kEngine = "rank";

  const TensorView& x;
  const TensorView* values;  // May be null.
  const TensorView& indices;
  int axis;
  bool descending;
};

// A line of one element, which is what rank 0 has, counts as contiguous.
inline int64_t StrideAlong(const TensorView& view, int axis) {
  return DimOf(view, axis) > 1 ? view.strides[axis] : 1;
}

// Where the lines start, in views whose shapes differ at most along the axis.
template <size_t kViews>
Axes<kViews> LineStarts(const std::array<const TensorView*, kViews>& views, int axis) {
  Axes<kViews> starts;
  const bool empty = std::ranges::any_of(views, [](auto* view) { return view->size == 0; });
  if (empty) starts.Add(0, {});
  for (int other = views[0]->rank - 1; other >= 0 && !empty; --other) {
    if (other == axis) continue;
    typename Axes<kViews>::Offsets strides;
    for (size_t k = 0; k < kViews; ++k) strides[k] = StrideAlong(*views[k], other);
    starts.Add(views[0]->dims[other], strides);
  }
  starts.SortBy(0);
  starts.Merge();
  return starts;
}

}  // namespace opsnn
