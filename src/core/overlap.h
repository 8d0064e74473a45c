// Decides exactly whether strided views meet in memory. Comparing address ranges is not enough:
// the left and right halves of a matrix interleave and share nothing.
#pragma once

#include "core/tensor.h"

namespace opsnn {

// The question is NP-hard in general, so the search is bounded. Views made by slicing and
// transposing are settled in a few steps.
enum class Overlap { kNo, kYes, kUndecided };

// Whether two indexes of the view name one element.
Overlap RepeatsElements(const TensorView& view);

// Whether the views have a byte in common.
Overlap SharesMemory(const TensorView& a, const TensorView& b);

}  // namespace opsnn
