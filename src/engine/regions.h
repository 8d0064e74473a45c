// The mean of bilinear samples in each bin of a box of an image, and its gradient.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

// Both float32 tensors are dense, with the channels last.
struct RegionsProblem {
  static constexpr std::string_view kEngine = "regions";

  const TensorView& images;  // [N, H, W, C]
  const TensorView& bins;    // [K, rows, columns, C]
  const TensorView& boxes;   // [K, 5]: the image, and then left, top, right and bottom.
  bool is_gradient;          // The bins are read, and the images written.
  double scale;
  double end_margin;  // Is added to the right and the bottom, before the scale.
  bool is_centred;    // Pixels lie at halves, and a box may be smaller than one.
  int64_t samples;    // Along each axis of a bin. If 0, its length, rounded up.
};

}  // namespace opsnn
