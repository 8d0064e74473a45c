// What lanes other than fp32 do in place of a polynomial. Templates only: compiled per instruction
// set.
#pragma once

#include <cmath>
#include <type_traits>

#include "core/host_device.h"

namespace opsnn {

// Calls a function of the C library for each lane. A tally counts kFlops instead, which is roughly
// what the fp32 form takes.
template <int kFlops, class Function, class V, class... Same>
[[gnu::always_inline]] OPSNN_HOST_DEVICE inline V ByCLibrary(Function function, V x,
                                                             Same... others) {
  if constexpr (std::is_floating_point_v<typename V::Lane>) {
    return MapLanes(function, x, others...);
  } else {
    return V(V::Lane::Spend(kFlops));
  }
}

}  // namespace opsnn
