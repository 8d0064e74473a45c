// Adds a bias to the thirds of each token's features, and puts each head's part in its place.
#pragma once

#include <string_view>

#include "core/tensor.h"

namespace opsnn {

struct SplitHeadsProblem {
  static constexpr std::string_view kEngine = "split_heads";
  const TensorView *qkv, *bias;  // [B, T, 3 * heads * width], and its last axis.
  const TensorView* thirds[3];   // [B, heads, T, width]
  double query_scale;
};

}  // namespace opsnn
