// Finds the few pairs worth comparing among many views whose address ranges all meet, as the
// columns of one matrix do.
#pragma once

#include <functional>
#include <span>

#include "core/tensor.h"

namespace opsnn {

// The first `written` views are written, and none is empty. Calls visit(a, b), once, for each pair
// of indexes with a < b and a < written whose views share a byte, and for some that do not. For
// slices of arrays those are few, and the time is that of a few sorts.
void ForEachPairThatMayMeet(std::span<const TensorView* const> views, size_t written,
                            const std::function<void(size_t, size_t)>& visit);

}  // namespace opsnn
