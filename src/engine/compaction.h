// Problems in which data decides which elements reach the output, and how often. The views are
// those of the call, and elements are taken in row-major order.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// What is found wherever a mask is not 0: the element of x, or without x the coordinates.
struct Compaction {
  static constexpr std::string_view kEngine = "compact";

  TensorView mask;
  const TensorView* x;  // It broadcasts to the shape of the mask.
  const TensorView& out;
  int axis = 0;  // Of out, along which the findings follow each other.
};

// One of each run of equal items, which are the elements of x or its slices along an axis. NaN
// equals nothing, and sorts last.
struct Deduplication {
  static constexpr std::string_view kEngine = "unique";
  static constexpr int kElements = -1;

  const TensorView& x;
  int axis;
  bool sorts;  // Before it looks for runs.
  const TensorView& values;
  const TensorView* inverse;  // The run of each item. These two may be null.
  const TensorView* counts;   // The length of each run.
};

// Each index i, counts[i] times. The counts must add up to the length of out.
struct Repetition {
  static constexpr std::string_view kEngine = "repetition";

  const TensorView& counts;
  const TensorView& out;
};

}  // namespace opsnn
