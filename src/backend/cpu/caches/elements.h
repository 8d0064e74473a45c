// Single integers of the small tensors that steer a cache.
#pragma once

#include "core/tensor.h"
#include "math/element.h"

namespace opsnn::cpu {

// Of a view of up to two axes.
inline std::byte* AddressIn(const TensorView& view, int64_t i, int64_t j = 0) {
  return ElementAt(view, i * StepOf(view, 0) + j * StepOf(view, 1));
}

inline int64_t IntegerIn(const TensorView& view, int64_t i, int64_t j = 0) {
  return LoadInteger(view.dtype, AddressIn(view, i, j));
}

}  // namespace opsnn::cpu
