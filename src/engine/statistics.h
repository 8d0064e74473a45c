// Problems that summarise elements in ways that are no plain reduction. The views are the call's.
#pragma once

#include "engine/reduction.h"

namespace opsnn {

// How the outputs and the terms of x lie, for one or two results with the kept axes in order.
inline ReductionWalk WalkOver(const TensorView& x, uint32_t axes, const TensorView& first,
                              const TensorView* second) {
  return {{.reducer = 0, .x = {&x, 1}, .out = {&first, 1}, .axes = axes, .indices = second}, 0};
}

// spread = sum((x - mean)^2) / max(count - correction, 0), or its root.
struct Variance {
  static constexpr std::string_view kEngine = "variance";

  const TensorView& x;
  const TensorView& spread;
  const TensorView* mean;  // May be null.
  uint32_t axes;
  double correction;
  bool root;
};

// Both extremes of an x that has elements. They are NaN if any element is.
struct WholeRange {
  static constexpr std::string_view kEngine = "range";

  const TensorView& x;
  const TensorView& least;
  const TensorView& largest;
};

// The element that a stable sort, with NaN last, would put at one place.
struct OrderStatistic {
  static constexpr std::string_view kEngine = "order_statistic";

  enum class Place {
    kGiven,
    kMiddle,          // The lower of two. If there is a NaN, the first of those instead.
    kMiddleOfNumbers  // Likewise, unless all are NaN.
  };

  const TensorView& x;
  const TensorView& values;
  const TensorView* indices;  // May be null, and is unless there is one axis.
  uint32_t axes;
  Place place;
  int64_t given = 0;  // From 0.
};

// The running maximum or minimum along an axis, and its last place. A NaN wins.
struct RunningExtreme {
  static constexpr std::string_view kEngine = "running_extreme";

  const TensorView& x;
  const TensorView& values;
  const TensorView& indices;
  int axis;
  bool least;
};

// How many elements fall into each bin, or the sum of their weights.
struct Histogram {
  static constexpr std::string_view kEngine = "histogram";

  const TensorView& x;
  const TensorView* weights;  // May be null.
  const TensorView& out;
  int64_t bins;
  // Bins are equal parts of [low, high], or of the range of x if those two are equal. Otherwise
  // each whole number has a bin, and `bins` is the least number of them.
  bool divides_range = false;
  double low = 0, high = 0;
};

}  // namespace opsnn
